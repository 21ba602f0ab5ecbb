"""A run keeps a copy of its data. The holdout is a separate file that the search cannot read."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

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
from evogrove.engine.forest.settings import NUMBER_METRICS, MetricName

ABOUT, SEARCH, HOLDOUT = "about.json", "search.npz", "holdout.npz"
_ANCESTORS = "ancestors"  # holds the rows that earlier runs of the same line searched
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
    unscored_rows: int = 0  # These are held out as well, but an earlier run searched them.

    @property
    def split(self) -> str:
        """Say how the rows are split, in the words of the options."""
        parts = [f"time: {self.time_column}"] * self.in_time + [
            f"group: {self.group_column}"
        ] * self.grouped
        return ", ".join(part.removesuffix(": ") for part in parts) or "random"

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
    arrays = [dataset.target, splits.unit, splits.fold, splits.inner, *dataset.inputs.values()]
    arrays += [] if dataset.weights is None else [dataset.weights]
    for name, rows in ((SEARCH, ~splits.holdout), (HOLDOUT, splits.holdout)):
        np.savez(folder / name, *(array[rows] for array in arrays))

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
        arrays = [stored[f"arr_{index}"] for index in range(len(stored.files))]
    inputs = dict(zip(names, arrays[4:], strict=False))
    return StoredRows(inputs, *arrays[:4], *arrays[4 + len(names) :])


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
