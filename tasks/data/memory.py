"""Builds a data set from the frames and arrays that a caller already holds."""

from dataclasses import replace
from typing import Any

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Dataset, Schema
from evogrove.engine.forest.runtime.encoding import cell_array, cell_text, named_columns
from evogrove.engine.forest.runtime.series_frames import frame_series, series_frame
from evogrove.tasks.data.formats.table import Table, listed
from evogrove.tasks.data.inference.columns import ColumnReader
from evogrove.tasks.data.inference.series import pad_series
from evogrove.tasks.data.inference.tables import gather_notes, read_column, unused_notes
from evogrove.tasks.data.inference.target_leaks import leak_notes
from evogrove.tasks.data.settings import DataSettings


def memory_dataset(rows: Any, y: Any, classify: bool, name: str) -> Dataset:
    """Build a data set that keeps every row and column and sorts classes, as scikit-learn does."""
    target_name = cell_text(getattr(y, "name", None)) or "y"
    classes, target = _read_target(y, classify)
    headers = list(getattr(series_frame(rows), "columns", ()))
    channels = tuple(headers) if all(isinstance(header, str) for header in headers) else ()
    try:
        rows = frame_series(rows) or rows
    except ValueError as error:
        raise UserError(str(error)) from None
    given = named_columns(rows)
    if given is None and _are_series(rows):
        notes: list[str] = []
        try:
            series = [np.atleast_2d(np.asarray(row, dtype=np.float64)) for row in rows]
        except ValueError as error:
            raise UserError(f"Each series must be an array of numbers: {error}") from None
        _check_rows(len(series), target)
        shapes, inputs = pad_series(series, notes)
        schema = Schema(
            layout="series", target=target_name, classes=classes, shapes=shapes, channels=channels
        )
        return Dataset(name, schema, inputs, target, notes=tuple(notes))
    if given is None:
        array = np.asarray(rows, dtype=None if hasattr(rows, "dtype") else object)
        if array.ndim != 2:
            raise UserError(f"X must be (rows, columns), or series, but has shape {array.shape}.")
        given = {f"x{place}": cells for place, cells in enumerate(array.T)}
    headers = list(getattr(rows, "columns", given))
    named = {cell_text(header): given[header] for header in headers}
    if not named or len(named) < len(headers):
        raise UserError(f"X needs columns with distinct names, but has [{listed(headers, 20)}].")
    cells = {text: cell_array(column) for text, column in named.items()}
    for values in cells.values():
        _check_rows(len(values), target)
    dtypes = {text: str(getattr(column, "dtype", "")).lower() for text, column in named.items()}
    declared = tuple(text for text in named if dtypes[text].startswith(("categor", "enum")))
    table = Table("X", cells, np.arange(len(target)))
    reader = ColumnReader(table, DataSettings(categories=declared), strict=False)
    read = {text: read_column(reader, text) for text in named}
    columns = tuple(column for column, _ in read.values())
    schema = Schema(layout="table", target=target_name, classes=classes, columns=columns)
    inputs = {text: values for text, (_, values) in read.items()}
    dataset = Dataset(name, schema, inputs, target)
    found = [*leak_notes(dataset), *unused_notes(columns, inputs)]
    return replace(dataset, notes=gather_notes(found, [], table.notes))


def _are_series(rows: Any) -> bool:
    """Tell whether `rows` is a 3-D array, a list of arrays, or lists of unequal lengths."""
    if getattr(rows, "ndim", 1) != 1:
        return rows.ndim == 3
    items = list(rows)
    if not items or not all(np.iterable(row) and not isinstance(row, str) for row in items):
        return False
    nested = len(items[0]) > 0 and np.ndim(items[0][:1]) > 1
    return hasattr(items[0], "ndim") or nested or len(set(map(len, items))) > 1


def _check_rows(rows: int, target: np.ndarray) -> None:
    if rows != len(target) or not rows:
        raise UserError(f"X has {rows:,} rows and y has {len(target):,}; give one y for each row.")


def _read_target(y: Any, classify: bool) -> tuple[tuple, np.ndarray]:
    cells = cell_array(y)
    if cells.shape[1:] not in ((), (1,)):
        raise UserError(f"y must hold one value for each row, but has shape {cells.shape}.")
    cells = cells.ravel()
    if cells.dtype.kind == "O":
        # Only None and the NaN of numpy and pandas count as missing here: any text is a label.
        absent = [not isinstance(c, str) and cell_text(c) in ("", "nan", "<NA>") for c in cells]
    else:
        absent = list(~np.isfinite(cells)) if cells.dtype.kind == "f" else []
    if any(absent):
        raise UserError(f"y is NaN or infinite at row {absent.index(True)}. Leave such rows out.")
    try:
        if not classify:
            return (), cells.astype(np.float64)
        labels, codes = np.unique(cells, return_inverse=True)
    except (TypeError, ValueError) as error:
        wanted = "labels of one type" if classify else "numbers"
        raise UserError(f"y must hold {wanted}: {error}") from None
    if len(labels) == 1:
        raise UserError(f"y has one class only, {listed(labels)}, so there is nothing to learn.")
    classes = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    return classes, codes.astype(np.float64)
