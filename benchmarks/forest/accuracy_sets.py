"""The accuracy benchmark's data sets, each split into files that every method reads alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

SMALL_ROWS = 5000
_BUNDLED = {
    "breast-cancer": datasets.load_breast_cancer,
    "diabetes": datasets.load_diabetes,
    "digits": datasets.load_digits,
    "wine": datasets.load_wine,
}


@dataclass(frozen=True)
class Split:
    name: str
    index: int
    train: Path
    test: Path
    target: str = ""
    """Empty for series, whose files say where the label is."""
    classify: bool = True

    @property
    def kind(self) -> str:
        return "tables" if self.target else "series"

    def read(self, path: Path) -> tuple[pd.DataFrame | np.ndarray, np.ndarray]:
        """A frame, or series padded with zeros to the longest in either file, and the target."""
        if self.target:
            frame = pd.read_csv(path)
            return frame.drop(columns=self.target), frame[self.target].to_numpy()
        length = max(x.shape[1] for file in (self.train, self.test) for x in _series(file)[0])
        series, labels = _series(path)
        return np.stack([np.pad(x, ((0, 0), (0, length - x.shape[1]))) for x in series]), labels

    def error(self, predicted: np.ndarray) -> float:
        """Return RMSE, 1 - AUC or log loss for a table, and 1 - accuracy for series.

        For a table's classes, `predicted` has their probabilities, in the order of the labels.
        """
        truth = self.read(self.test)[1]
        if not self.classify:
            return float(np.sqrt(np.mean((truth - predicted) ** 2)))
        if not self.target:
            return float(np.mean(_labels(truth) != _labels(predicted)))
        two = predicted.shape[1] == 2
        return float(
            1 - roc_auc_score(truth, predicted[:, 1]) if two else log_loss(truth, predicted)
        )


def _labels(values: np.ndarray) -> np.ndarray:
    """So that 1, 1.0 and "1" are one label."""
    return np.array([str(value).removesuffix(".0") for value in values])


def _series(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    from aeon.datasets import load_from_ts_file, load_from_tsv_file

    series, labels = (load_from_ts_file if path.suffix == ".ts" else load_from_tsv_file)(str(path))
    return list(series), labels


def _tables(data: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    for path in sorted([*data.glob("tables/*.csv"), *data.glob("messy/*.csv")]):
        yield path.stem, pd.read_csv(path)
    for name, load in _BUNDLED.items():
        yield name, load(as_frame=True).frame


def splits(data: Path, repeats: int, scratch: Path) -> Iterator[Split]:
    """Tables are split 75/25, `repeats` times if they are small. Series come split."""
    for name, frame in _tables(data):
        y = frame.iloc[:, -1]
        classify = not pd.api.types.is_numeric_dtype(y) or y.nunique() <= 10
        for index in range(repeats if len(frame) < SMALL_ROWS else 1):
            files = [scratch / f"{name}-{index}-{side}.csv" for side in ("train", "test")]
            sides = train_test_split(frame, random_state=index, stratify=y if classify else None)
            for file, rows in zip(files, sides, strict=True):
                rows.to_csv(file, index=False)
            yield Split(name, index, *files, frame.columns[-1], classify)
    for train in sorted((data / "series").glob("*_TRAIN.*")):
        test = train.with_name(train.name.replace("_TRAIN", "_TEST"))
        yield Split(train.stem.removesuffix("_TRAIN"), 0, train, test)
