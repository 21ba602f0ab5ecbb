"""Builds a data set from the frames and arrays that a caller already holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Dataset, Schema
from evogrove.engine.forest.runtime.encoding import cell_array, cell_text, named_columns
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
    rows = frame_series(rows) or rows
    given = named_columns(rows)
    if given is None and _are_series(rows):
        notes: list[str] = []
        try:
            series = [np.atleast_2d(np.asarray(row, dtype=np.float64)) for row in rows]
        except ValueError as error:
            raise UserError(f"Each series must be an array of numbers: {error}") from None
        _check_rows(len(series), target)
        shapes, inputs = pad_series(series, notes)
        schema = Schema(layout="series", target=target_name, classes=classes, shapes=shapes)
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


def series_frame(rows: Any) -> Any:
    """Return a frame whose columns are the channels, if `rows` holds series as frames, else None.

    That is the first of a list of (steps, channels) frames, or a nested frame as sktime has them,
    in which each cell holds one channel of one series.
    """
    if hasattr(rows, "columns"):
        cells = rows.iloc[0] if hasattr(rows, "iloc") and len(rows) else ()
        return rows if any(getattr(cell, "shape", ()) for cell in cells) else None
    is_list = isinstance(rows, list | tuple) or len(getattr(rows, "shape", ())) == 1
    first = next(iter(rows), None) if is_list else None
    return first if hasattr(first, "columns") else None


def frame_series(rows: Any, channels: Sequence[Any] = ()) -> list[np.ndarray]:
    """Return series that come as frames as (channels, length) arrays, and other rows as none.

    Channels are matched by name: to `channels`, or else to the first frame.
    """
    if (first := series_frame(rows)) is None:
        return []
    names = list(channels) or list(first.columns)
    if not names or len(set(first.columns)) < len(first.columns):
        raise UserError(f"X needs channels with distinct names, not [{listed(first.columns, 20)}].")
    if first is rows:
        frames = [dict(zip(rows.columns, cells, strict=True)) for cells in rows.to_numpy()]
    else:
        frames = list(rows)
    return [_channels(frame, names, place + 1) for place, frame in enumerate(frames)]


def _channels(frame: Any, names: list[Any], number: int) -> np.ndarray:
    given = list(frame) if isinstance(frame, dict) else list(getattr(frame, "columns", ()))
    if len(given) != len(names) or set(given) != set(names):
        raise UserError(
            f"Series {number} has the columns [{listed(given, 20)}], not [{listed(names, 20)}]. "
            "Give each series as a frame with a row for each step and a column for each channel."
        )
    parts = []
    for name in names:
        cells = frame[name]
        try:
            if np.ndim(cells) != 1 or np.asarray(cells).dtype.kind == "M":
                raise TypeError
            parts.append(np.asarray(cells, dtype=np.float64))
        except (TypeError, ValueError):
            raise UserError(
                f"Column {name!r} of series {number} is not a run of numbers. Each column is a "
                "channel, so leave out times, names and single values."
            ) from None
    series = np.full((len(parts), max(map(len, parts))), np.nan)
    for channel, values in zip(series, parts, strict=True):
        channel[: len(values)] = values
    return series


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
