"""Builds a data set from the tables of a task."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Column, Dataset, Schema
from evogrove.engine.forest.runtime.encoding import (
    MISSING_WORDS,
    cell_text,
    column_texts,
    column_values,
    encode_column,
)
from evogrove.engine.forest.runtime.text import with_texts
from evogrove.engine.text.wording import Remark, counted
from evogrove.tasks.data.formats.table import Table, listed
from evogrove.tasks.data.inference.columns import ColumnReader, with_offset
from evogrove.tasks.data.inference.target import FOLDS, read_target
from evogrove.tasks.data.inference.target_leaks import check_leaks
from evogrove.tasks.data.settings import DataSettings

MAX_NOTES = 25
_CONSTANT = "the same value in every row"


def table_dataset(name: str, tables: list[Table], target: str, settings: DataSettings) -> Dataset:
    """Build a data set from the task's table and any test table, freeing their columns."""
    target = tables[0].require(target, "the target")
    names = input_names(tables[0], target, settings)
    notes: list[str] = []
    read = read_target(tables, target, settings, notes)
    tables = [table.without(~kept) for table, kept in zip(tables, read.kept, strict=True)]
    train, *tests = tables
    groups, times = read_groups(tables, settings, notes), read_times(tables, settings)
    keep = {train.find(column) for column in settings.keep}
    aside = tuple(_dropped_columns(tables, settings))
    time_column, group_column = (
        train.find(n) if n else "" for n in (settings.time, settings.group)
    )
    remarks: list[str] = []
    reader = ColumnReader(replace(train, notes=remarks), settings)
    columns, inputs, empty = [], {}, []
    for header in names:
        column, values = read_column(reader, header)
        del train.columns[header]
        if np.isnan(values).all():
            empty.append(header)
            continue
        columns.append(column)
        inputs[header] = values
    if not columns:
        raise UserError(f"{train.source} has no column with values to predict {target!r} from.")
    notes += unused_notes(columns, inputs, empty)
    for test in tests:
        raw = matching_columns(replace(test, notes=remarks), columns, settings)
        for column in columns:
            more = encode_column(column.model_dump(), raw[column.name])
            inputs[column.name] = np.concatenate([inputs[column.name], more])
    schema = Schema(layout="table", target=target, classes=read.classes, columns=tuple(columns))
    dataset = Dataset(
        name,
        schema,
        inputs,
        read.values,
        sum(map(len, tests)),
        groups,
        times,
        gather_notes(notes, tables, remarks),
        aside=aside,
        time_column=time_column or "",
        group_column=group_column or "",
    )
    dataset = read.settled(dataset)
    return replace(dataset, notes=(*check_leaks(dataset, keep, settings.drop), *dataset.notes))


def unused_notes(
    columns: Sequence[Column], inputs: dict[str, np.ndarray], empty: Sequence[str] = ()
) -> list[str]:
    """Name the columns that a model has no use for. `empty` names any that `columns` lacks."""
    reasons = dict.fromkeys(empty, "no values")
    for column in columns:
        values = inputs[column.name]
        if np.isnan(values).all():
            reasons[column.name] = "no values"
        elif values.min() == values.max():
            reasons[column.name] = _CONSTANT
        elif column.kind == "id" and not column.text:
            reasons[column.name] = "values that few rows share, as ids do"
    notes = []
    for reason in dict.fromkeys(reasons.values()):
        names = [name for name in reasons if reasons[name] == reason]
        verb = "have" if names[1:] else "has"
        note = f"The model does not use {listed(names, MAX_NOTES)}, which {verb} {reason}."
        notes.append(Remark(note) if reason == _CONSTANT else note)
    return notes


def _dropped_columns(
    tables: list[Table], settings: DataSettings
) -> Iterator[tuple[Column, np.ndarray]]:
    """Read the columns of option `drop` that can be read, since the split may depend on them."""
    quiet = [replace(table, notes=[]) for table in tables]
    for name in settings.drop:
        with suppress(UserError, ValueError), warnings.catch_warnings(action="ignore"):
            reader = ColumnReader(quiet[0], settings)
            column, values = read_column(reader, quiet[0].require(name, "in option drop"))
            more = (matching_columns(test, [column], settings)[column.name] for test in quiet[1:])
            yield (
                column,
                np.concatenate([values, *(encode_column(column.model_dump(), m) for m in more)]),
            )


def gather_notes(
    first: Sequence[str], tables: list[Table], remarks: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return each note once. `remarks` are on single columns, so they come last and are limited."""
    remarks = sorted(dict.fromkeys(remarks), key=lambda note: isinstance(note, Remark))
    if hidden := remarks[MAX_NOTES:]:
        more = f"{len(hidden):,} more notes on columns are not shown."
        remarks[MAX_NOTES:] = [Remark(more) if isinstance(hidden[0], Remark) else more]
    return tuple(dict.fromkeys(chain(first, *(table.notes for table in tables), remarks)))


def input_names(table: Table, target: str, settings: DataSettings) -> list[str]:
    """Check every column that an option names, and return the names of the input columns."""
    named = {
        option: {
            table.require(name, f"in option {option}")
            for name in ([value] if isinstance(value, str) else value)
        }
        for option, value in settings.given().items()
        if option in ("drop", "keep", "group", "time", "categories", "numbers")
    }
    for option in ("drop", "keep", "group", "time"):
        if target in named.get(option, ()):
            raise UserError(f"Option {option} names the target {target!r}; take it out.")
    for one, other in (("drop", "keep"), ("categories", "numbers")):
        if both := named.get(one, set()) & named.get(other, set()):
            raise UserError(f"Options {one} and {other} both name {listed(both)}; choose one.")
    unused = {target, *named.get("drop", ()), *named.get("group", ())}
    return [name for name in table.columns if name not in unused]


def read_column(reader: ColumnReader, name: str) -> tuple[Column, np.ndarray]:
    """Infer the kind of a column of the training table, and encode it as float32."""
    column, cells = reader.judge(name), reader.table.columns[name]
    values = column_values(column.model_dump(), cells)
    if cells.dtype.kind == "f" and (infinite := int(np.isinf(cells).sum())):
        reader.notes.append(
            f"Column {name!r}: read {counted(infinite, 'infinite value')} as missing."
        )
    column = with_offset(column, values, reader.notes)
    # The cells are read already, so only the offset and the cast remain.
    plain = Column(name=name, kind="number", offset=column.offset)
    codes = encode_column(plain.model_dump(), values)
    return column, with_texts(codes, column_texts(column.model_dump(), cells))


def matching_columns(table: Table, columns: list[Column], settings: DataSettings) -> dict[str, Any]:
    """Return another table's cells for the training columns, in a form that `encode` takes."""
    reader = ColumnReader(table, settings)
    role = "which the training data has"
    return {c.name: reader.values_like(c, table.require(c.name, role)) for c in columns}


def cell_codes(cells: list[Any]) -> np.ndarray:
    """Number the distinct texts in order of appearance, and give a missing cell the code -1."""
    codes: dict[str, int] = {}
    known = {
        cell: -1 if text.casefold() in MISSING_WORDS else codes.setdefault(text, len(codes))
        for cell in dict.fromkeys(cells)
        for text in [cell_text(cell)]
    }
    return np.fromiter(map(known.__getitem__, cells), np.int64, len(cells))


def read_groups(tables: list[Table], settings: DataSettings, notes: list[str]) -> np.ndarray | None:
    if not settings.group:
        return None
    parts = [table.columns[table.require(settings.group, "in option group")] for table in tables]
    codes = cell_codes([cell for part in parts for cell in part.tolist()])
    if (absent := codes < 0).any():
        notes.append(f"The {counted(int(absent.sum()), 'row')} with no group form one group.")
        codes[absent] = codes.max() + 1
    train, test = np.split(codes, [len(tables[0])])
    least = FOLDS + (len(tables) == 1)
    if (count := len(np.unique(train))) < least:
        raise UserError(
            f"Column {settings.group!r} makes {counted(count, 'group')}, and splitting needs "
            f"{least}. Set `group` to a finer column, or remove it."
        )
    if shared := len(np.intersect1d(train, test)):
        notes.append(f"Warning: {counted(shared, 'group')} in both files.")
    return codes


def read_clock(tables: list[Table], name: str, settings: DataSettings) -> tuple[Column, np.ndarray]:
    """Read a column of numbers or dates with none missing, as float64 over all the tables."""
    name = tables[0].require(name, "which should hold times")
    reader = ColumnReader(tables[0], settings)
    column = reader.judge(name)
    if column.kind not in ("number", "date"):
        if tables[0].columns[name].dtype.kind not in "iuf":
            raise UserError(
                f"Column {name!r} should hold times, not {listed(tables[0].columns[name][:3])}. "
                "Write numbers, or dates such as 2024-01-31."
            )
        column = Column(name=name, kind="number")
    parts = [tables[0].columns[name]]
    parts += [matching_columns(table, [column], settings)[name] for table in tables[1:]]
    times = [column_values(column.model_dump(), cells) for cells in parts]
    for table, values in zip(tables, times, strict=True):
        if np.isnan(values).any():
            raise UserError(
                f"Column {name!r} has no time at {table.where(np.isnan(values).argmax())}. "
                "Fill it in or delete the row."
            )
    return column, np.concatenate(times)


def read_times(tables: list[Table], settings: DataSettings) -> np.ndarray | None:
    if not settings.time:
        return None
    _, times = read_clock(tables, settings.time, settings)
    train, test = np.split(times, [len(tables[0])])
    least = FOLDS + 1 + (len(tables) == 1)
    if (count := len(np.unique(train))) < least:
        raise UserError(
            f"Column {settings.time!r} has {counted(count, 'distinct time')}, and splitting in "
            f"time order needs {least}. Set `time` to a finer column, or remove it."
        )
    if len(test) and test.min() < train.max():
        tables[0].notes.append("Warning: the test file starts before the task file ends.")
    return times
