"""A run keeps a copy of its data. The holdout is a separate file that the search cannot read."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.row_identity import (
    Cells,
    hash_cells,
    read_cells,
    were_searched,
    write_cells,
)
from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.dataset.schema import Dataset, Schema
from evogrove.engine.forest.dataset.splits import HELD_OUT, Splits, split_rows
from evogrove.engine.forest.effort import finishing_ratio
from evogrove.engine.forest.runtime.text import Corpus, Texts, texts_of, with_texts
from evogrove.engine.forest.settings import NUMBER_METRICS, MetricName

ABOUT, SEARCH, HOLDOUT = "about.json", "search.npz", "holdout.npz"
_ANCESTORS = "ancestors"  # holds the rows that earlier runs of the same line searched
MAX_SAMPLED_ROWS = 60_000
UNSAMPLED = -4  # the fold of the rows that the search leaves to the final fit
_SUMMARY_VALUES = 50_000


class InputSummary(BaseModel):
    """This summarises one input, or the target, over a sample of the search's rows."""

    model_config = ConfigDict(frozen=True)

    name: str
    shape: tuple[int, ...]
    low: float
    median: float
    high: float
    missing: float
    distinct: int


class DataSummary(BaseModel):
    """This is all that may be told about a run's data before its holdout is opened."""

    model_config = ConfigDict(frozen=True)

    name: str
    data_schema: Schema
    metric: MetricName
    rows: int
    holdout_rows: int
    holdout_is_test_file: bool
    holdout_key: str
    in_time: bool
    grouped: bool
    inputs: tuple[InputSummary, ...]
    target: InputSummary
    class_counts: tuple[int, ...]
    notes: tuple[str, ...]
    time_column: str = ""
    group_column: str = ""
    unsampled_rows: int = 0  # Only the final fit uses these of `rows`, since there are so many.
    unscored_rows: int = 0  # These are held out as well, but an earlier run searched them.

    @property
    def split(self) -> str:
        """Say how the rows are split, in the words of the options."""
        parts = [f"time: {self.time_column}"] * self.in_time + [
            f"group: {self.group_column}"
        ] * self.grouped
        return ", ".join(part.removesuffix(": ") for part in parts) or "random"

    @property
    def sampled_rows(self) -> int:
        return self.rows - self.unsampled_rows

    def finishing_ratio(self, ensemble: bool) -> float:
        """Return how long finishing takes for each second that the search spent on a term."""
        fits = [(self.rows, True)]
        if self.holdout_rows and not self.holdout_is_test_file:
            fits += [(self.rows + self.holdout_rows, True)]
            fits += [(self.rows, False)] * (self.in_time or self.grouped)
        return finishing_ratio(self.sampled_rows, fits, ensemble)

    @classmethod
    def read(cls, folder: Path) -> "DataSummary":
        return cls.model_validate_json((folder / ABOUT).read_bytes())


@dataclass(frozen=True)
class StoredRows:
    inputs: dict[str, np.ndarray]
    y: np.ndarray
    unit: np.ndarray
    fold: np.ndarray
    inner: np.ndarray
    weights: np.ndarray | None = None

    def map(self, change: Callable[..., np.ndarray], *others: "StoredRows") -> "StoredRows":
        """Apply `change` to each array, together with the same array of each of `others`."""
        every = (self, *others)
        inputs = {name: change(*(rows.inputs[name] for rows in every)) for name in self.inputs}
        names = ["y", "unit", "fold", "inner", *["weights"] * (self.weights is not None)]
        return StoredRows(inputs, *(change(*(getattr(r, name) for r in every)) for name in names))


def searched_rows(folder: Path) -> list[Cells]:
    """Return the rows that the run with this data searched, and those that its ancestors did."""
    about = DataSummary.read(folder)
    rows = read_run_data(folder, about)
    return [hash_cells(about.data_schema, rows.inputs, rows.y), *read_cells(folder / _ANCESTORS)]


def write_run_data(
    dataset: Dataset,
    metric: MetricName | None,
    seed: int,
    folder: Path,
    ancestors: Sequence[Cells] = (),
) -> DataSummary:
    """Split the data and store it. No row that is among `ancestors` is scored in the holdout."""
    searched = np.zeros(len(dataset.target), bool)
    cells = hash_cells(dataset.schema, dataset.inputs, dataset.target) if ancestors else {}
    for earlier in ancestors:
        searched |= were_searched(cells, earlier)
    about = write_split_data(dataset, metric, split_rows(dataset, seed, searched=searched), folder)
    for earlier in ancestors:
        write_cells(earlier, folder / _ANCESTORS)
    return about


def write_split_data(
    dataset: Dataset, metric: MetricName | None, splits: Splits, folder: Path
) -> DataSummary:
    schema = dataset.schema
    metric = _checked_metric(metric, schema)
    folder.mkdir(parents=True)
    fold = _with_sample(splits)
    arrays = [dataset.target, splits.unit, fold, splits.inner, *dataset.inputs.values()]
    arrays += [] if dataset.weights is None else [dataset.weights]
    for name, rows in ((SEARCH, ~splits.holdout), (HOLDOUT, splits.holdout)):
        texts = _packed_texts(dataset.inputs.values(), rows)
        np.savez(folder / name, *(array[rows] for array in arrays), **texts)

    seen = np.flatnonzero(~splits.holdout)
    codes = dataset.target[seen].astype(int) if schema.classes else np.empty(0, int)
    # The key omits the inputs, because a run that drops a column still has the same holdout.
    kind = repr((dataset.test_rows, dataset.times is None, dataset.groups is None))
    about = DataSummary(
        name=dataset.name,
        data_schema=schema,
        metric=metric,
        rows=len(seen),
        holdout_rows=int((splits.fold == HELD_OUT).sum()),
        unscored_rows=int((splits.fold < HELD_OUT).sum()),
        unsampled_rows=int((fold == UNSAMPLED).sum()),
        time_column=dataset.time_column,
        group_column=dataset.group_column,
        holdout_is_test_file=bool(dataset.test_rows),
        holdout_key=hashlib.sha256(kind.encode() + dataset.target.tobytes()).hexdigest(),
        in_time=dataset.times is not None,
        grouped=dataset.groups is not None,
        inputs=tuple(_summary(name, values, seen) for name, values in dataset.inputs.items()),
        target=_summary(schema.target, dataset.target, seen),
        class_counts=tuple(np.bincount(codes, minlength=len(schema.classes)).tolist()),
        notes=(*dataset.notes, *splits.notes),
    )
    (folder / ABOUT).write_text(about.model_dump_json(), encoding="utf-8")
    return about


def _with_sample(splits: Splits) -> np.ndarray:
    """Return the folds, with a random sample of them alone left to the search of a large table."""
    fold, rows = splits.fold.copy(), np.flatnonzero(~splits.holdout)
    fold[np.delete(rows, sample_rows(len(rows), MAX_SAMPLED_ROWS))] = UNSAMPLED
    return fold


def copy_run_data(source: Path, metric: MetricName | None, folder: Path) -> DataSummary:
    """Copy the rows, folds and holdout for a new run, which may use another metric."""
    about = DataSummary.read(source)
    about = about.model_copy(update={"metric": _checked_metric(metric, about.data_schema)})
    shutil.copytree(source, folder)
    (folder / ABOUT).write_text(about.model_dump_json(), encoding="utf-8")
    return about


def read_run_data(folder: Path, about: DataSummary, file: str = SEARCH) -> StoredRows:
    """Read the search's rows, or those of the file HOLDOUT."""
    names = [summary.name for summary in about.inputs]
    with np.load(folder / file) as stored:
        arrays = [stored[key] for key in stored.files if key.startswith("arr_")]
        inputs = {
            name: with_texts(arrays[4 + at], _unpacked_texts(stored, at))
            for at, name in enumerate(names)
        }
    return StoredRows(inputs, *arrays[:4], *arrays[4 + len(names) :])


def _packed_texts(inputs: Iterable[np.ndarray], rows: np.ndarray) -> dict[str, Any]:
    """Return arrays that hold the strings of `rows` and no others, each once, as lines of UTF-8."""
    arrays = {}
    for at, texts in enumerate(map(texts_of, inputs)):
        if texts:
            distinct, arrays[f"index_{at}"] = texts[rows].distinct()
            lines = "\n".join(distinct.tolist()).encode(errors="surrogatepass")
            arrays[f"strings_{at}"] = np.frombuffer(lines, np.uint8)
    return arrays


def _unpacked_texts(stored: Mapping[str, np.ndarray], at: int) -> Texts | None:
    if f"index_{at}" not in stored:
        return None
    lines = stored[f"strings_{at}"].tobytes().decode(errors="surrogatepass")
    return Texts(Corpus(lines.split("\n")), stored[f"index_{at}"])


def _checked_metric(metric: MetricName | None, schema: Schema) -> MetricName:
    if metric is None:
        return "r2" if not schema.classes else "roc_auc" if len(schema.classes) == 2 else "accuracy"
    if (metric in NUMBER_METRICS) == bool(schema.classes):
        holds, other = ("classes", "number") if schema.classes else ("a number", "classes")
        raise UserError(
            f"The metric {metric} does not suit {schema.target!r}, which holds {holds}. Choose "
            f"another metric, or set `target_type: {other}`."
        )
    return metric


def _summary(name: str, values: np.ndarray, rows: np.ndarray) -> InputSummary:
    sample = values[rows[sample_rows(len(rows), 1 + _SUMMARY_VALUES // values[0].size)]].ravel()
    finite = sample[np.isfinite(sample)]
    low, median, high = np.quantile(finite, [0, 0.5, 1]) if len(finite) else (0, 0, 0)
    return InputSummary(
        name=name,
        shape=values.shape[1:],
        low=low,
        median=median,
        high=high,
        missing=1 - len(finite) / len(sample),
        distinct=len(np.unique(finite)),
    )
