"""Reads series written one step to a row: long tables, and structural-break competition files."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Column, Dataset, Schema
from evogrove.engine.forest.runtime.encoding import (
    cell_text,
    rows_by_series,
    segment_list,
    series_list,
)
from evogrove.tasks.data.formats.table import Labelled, Table, listed
from evogrove.tasks.data.inference.columns import ColumnReader, is_id_name
from evogrove.tasks.data.inference.series import series_dataset
from evogrove.tasks.data.inference.tables import (
    cell_codes,
    gather_notes,
    input_names,
    matching_columns,
    read_clock,
    read_column,
    read_groups,
    read_times,
)
from evogrove.tasks.data.settings import DataSettings

SEGMENT_COLUMNS = ("id", "time", "value", "period")
SEGMENT_TARGET = "structural_breakpoint"
MIN_STEPS = 5
MAX_STRETCH = 3
"""Times count as regular while marking their gaps makes the series at most this much longer."""
_SERIES_NAME = re.compile(r"series|item|sample|instance|case", re.IGNORECASE)
_TIME_NAME = re.compile(r"t|ds|time|date|step|time_?(stamp|step|idx)|date_?time", re.IGNORECASE)


def long_settings(table: Table, target: str, settings: DataSettings) -> DataSettings | None:
    """Return the settings with the series' id and time filled in, or None for a plain table.

    Unless an option asks for series, a table is long only if it has an id and a time by name,
    nothing else but numbers, and a target that is the same throughout each id.
    """
    asked = bool(settings.layout == "series" or settings.series_id or settings.series_time)
    if settings.layout == "table":
        settings.allow_only(settings.given().keys() - {"series_id", "series_time"}, "a plain table")
        return None
    if not asked and (settings.group or settings.time):
        return None
    names = input_names(table, target, settings)
    ids = [name for name in names if is_id_name(name) or _SERIES_NAME.fullmatch(name)]
    clocks = [name for name in names if _TIME_NAME.fullmatch(name) and name != settings.time]
    ids = [name for name in ids if name != "Unnamed: 0"]
    if settings.series_id:
        ids = [table.require(settings.series_id, "in option series_id")]
    if settings.series_time:
        clocks = [table.require(settings.series_time, "in option series_time")]
    if asked and (len(ids) != 1 or len(clocks) > 1):
        raise UserError(
            f"Say which columns of {table.source} name and order a series, as in `series_id: id` "
            f"and `series_time: time`. {table.describe_columns()}"
        )
    if not asked and not (len(ids) == len(clocks) == 1 and _seems_long(table, ids[0], target)):
        return None
    if not asked:
        trial = ColumnReader(replace(table, notes=[]), settings, strict=False)
        others = [n for n in names if n not in (*ids, *clocks) and trial.judge(n).kind != "number"]
        if others:
            table.notes.append(
                f"Warning: the rows of each {ids[0]!r} share one target, so a score on single rows "
                f"is too kind. Set `group: {ids[0]}`, or drop {listed(others)} to get series."
            )
            return None
    return settings.model_copy(update={"series_id": ids[0], "series_time": "".join(clocks)})


def _seems_long(table: Table, series_id: str, target: str) -> bool:
    ids = cell_codes(table.columns[series_id].tolist())
    if ids.min() < 0 or MIN_STEPS * (ids.max() + 1) > len(table):
        return False
    return not _per_series(table.columns[target], ids)[1].any()


def _per_series(cells: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row that holds each series' value, and a mask of non-blank rows that differ."""
    codes = cell_codes(cells.tolist())
    rows = np.zeros(ids.max() + 1, dtype=int)
    for chosen in (np.arange(len(ids)), np.flatnonzero(codes >= 0)):
        found, first = np.unique(ids[chosen], return_index=True)
        rows[found] = chosen[first]
    return rows, (codes >= 0) & (codes != codes[rows][ids])


def _series_codes(table: Table, name: str) -> np.ndarray:
    ids = cell_codes(table.columns[table.require(name, "which names the series")].tolist())
    if ids.min() < 0:
        raise UserError(
            f"Column {name!r} names no series at {table.where(ids.argmin())}. Fill it in."
        )
    return ids


def _one_row_each(table: Table, ids: np.ndarray, names: list[str]) -> Table:
    """Return one row for each series, with the columns `names`, which must not vary within one."""
    columns, rows = {}, ids
    for name in reversed(names):
        cells = table.columns[table.require(name, "which the training data has")]
        rows, differing = _per_series(cells, ids)
        if differing.any():
            raise UserError(
                f"Column {name!r} changes within a series, at {table.where(differing.argmax())}. "
                "The target, `group` and `time` need one value per series. `series_time` orders "
                "the steps of a series, and `layout: table` predicts row by row."
            )
        columns[name] = cells[rows]
    return replace(table, columns={n: columns[n] for n in names}, places=table.places[rows])


def _regular_step(
    tables: list[Table], ids: list[np.ndarray], times: np.ndarray
) -> tuple[float, int]:
    """Return the spacing that all times keep to, or 0, and the longest length at that spacing."""
    gaps, spans = [], []
    clocks = np.split(times, [len(tables[0])])
    for table, codes, clock in zip(tables, ids, clocks, strict=False):
        for part in rows_by_series(codes, clock):
            gaps.append(np.diff(clock[part]))
            spans.append(gaps[-1].sum())
            if not gaps[-1].all():
                raise UserError(
                    f"A series repeats a time, at {table.where(part[gaps[-1].argmin() + 1])}. "
                    "Give each channel a column of its own, or set `layout: table`."
                )
    every = np.concatenate(gaps)
    if not len(every):
        return 0.0, 1
    steps = np.rint(every / every.min())
    step = float(every.sum() / steps.sum())
    regular = np.abs(every / step - steps).max() < 0.01 and steps.mean() <= MAX_STRETCH
    return (step, round(max(spans) / step) + 1) if regular else (0.0, 1)


def long_dataset(name: str, tables: list[Table], target: str, settings: DataSettings) -> Dataset:
    """Build a data set of series from long tables, with the settings from `long_settings`."""
    train = tables[0]
    ids = [_series_codes(table, settings.series_id) for table in tables]
    constant = [target, *(train.require(n, "") for n in (settings.group, settings.time) if n)]
    summaries = [_one_row_each(t, codes, constant) for t, codes in zip(tables, ids, strict=True)]
    remarks: list[str] = []
    reader = ColumnReader(replace(train, notes=remarks), settings)
    others = {settings.series_id, settings.series_time, *constant}
    names = [n for n in input_names(train, target, settings) if n not in others]
    channels = [read_column(reader, channel)[0] for channel in names]
    if wrong := [c.name for c in channels if c.kind not in ("number", "boolean")]:
        raise UserError(
            f"A channel holds numbers, unlike {listed(wrong)}. Set `drop: [{wrong[0]}]`."
        )
    if not channels:
        raise UserError(f"{train.source} has no column of values beside its id, time and target.")
    notes = [
        f"Read as one series for each {settings.series_id!r}, with the channels "
        f"{listed(names, 20)}; `layout: table` predicts row by row."
    ]
    clock, step, width = None, 0.0, 1
    if settings.series_time:
        clock, times = read_clock(tables, settings.series_time, settings)
        step, width = _regular_step(tables, ids, times)
        if not step:
            notes.append("The times are unevenly spaced, so they only order the steps.")
    long: dict = {"columns": tuple(channels), "series_id": settings.series_id}
    long |= {"series_time": clock, "series_step": step}
    schema = Schema(layout="series", target=target, shapes={"series": (len(channels), width)})
    schema = schema.model_copy(update=long)
    files = [
        Labelled(series_list(schema.model_dump(), long_rows(table, schema, settings)), summary)
        for table, summary in zip(tables, summaries, strict=True)
    ]
    dataset, kept = series_dataset(name, files, settings, labels=False)
    groups, order = read_groups(summaries, settings, notes), read_times(summaries, settings)
    return replace(
        dataset,
        schema=dataset.schema.model_copy(update=long),
        groups=None if groups is None else groups[kept],
        times=None if order is None else order[kept],
        notes=gather_notes([*notes, *dataset.notes], tables, remarks),
    )


def long_rows(table: Table, schema: Schema, settings: DataSettings) -> dict[str, np.ndarray]:
    """Return a long table's columns in a form that `encode` takes."""
    columns = [*schema.columns, *([schema.series_time] if schema.series_time else [])]
    ids = _series_codes(table, schema.series_id)
    return {schema.series_id: ids, **matching_columns(table, columns, settings)}


def series_names(table: Table, name: str, ids: np.ndarray) -> list[str]:
    """Return the text of column `name` for each series in `ids`, in order of first appearance."""
    first = np.sort(np.unique(ids, return_index=True)[1])
    return list(map(cell_text, table.columns[table.require(name, "")][first].tolist()))


def has_segments(table: Table) -> bool:
    names = {name.casefold() for name in table.columns} - {"unnamed: 0"}
    if not (names >= set(SEGMENT_COLUMNS) and len(names) <= 5):
        return False
    period = table.columns[table.require("period", "")]
    return period.dtype.kind in "biuf" and bool(np.isin(period, (0, 1)).all())


def read_segments(table: Table, settings: DataSettings) -> tuple[list, list[str]]:
    """Return the (values, boundary) pairs of a structural-break table, and the id of each."""
    role = "which a structural-break file has"
    rows = {name: table.columns[table.require(name, role)] for name in SEGMENT_COLUMNS}
    if rows["id"].dtype.kind not in "iu":
        rows["id"] = _series_codes(table, "id")
    if rows["time"].dtype.kind not in "iu":
        rows["time"] = read_clock([table], "time", settings)[1]
    if rows["value"].dtype.kind not in "iuf":
        rows |= matching_columns(table, [Column(name="value", kind="number")], settings)
    try:
        pairs = segment_list(rows)
    except ValueError as error:
        raise UserError(f"In {table.source}: {error}") from None
    return pairs, series_names(table, "id", rows["id"])


def labelled_segments(
    path: Path, table: Table, target: str, settings: DataSettings, read: Callable[[Path], Table]
) -> Labelled:
    """Return segments with labels from a column, or else from the y file beside an X file."""
    pairs, wanted = read_segments(table, settings)
    target = target or SEGMENT_TARGET
    if found := table.find(target):
        return Labelled(pairs, _one_row_each(table, _series_codes(table, "id"), [found]))
    if not path.name.startswith(("X", "x")):
        raise UserError(
            f"{path.name} has no column {target!r}. Add it, or name the file X_train{path.suffix} "
            f"and put the labels in y_train{path.suffix} beside it."
        )
    labels = read(path.with_name("y" + path.name[1:]))
    found = labels.require(target, "the target")
    ids = labels.columns[labels.require("id", "which names the series")].tolist()
    row_of = {cell_text(cell): place for place, cell in enumerate(ids)}
    if len(row_of) < len(ids):
        raise UserError(f"{labels.source} labels some series twice. Keep one row for each id.")
    if absent := [key for key in wanted if key not in row_of]:
        raise UserError(f"{labels.source} has no label for the series {listed(absent)}.")
    rows = [row_of[key] for key in wanted]
    columns, places = {found: labels.columns[found][rows]}, labels.places[rows]
    notes = table.notes + labels.notes
    return Labelled(pairs, replace(labels, columns=columns, places=places, notes=notes))
