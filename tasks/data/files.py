"""Chooses the reader for a data file, both for training data and for new rows to predict."""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Column, Dataset, Schema
from evogrove.engine.forest.runtime.encoding import NO_VALUE_WORDS, cell_text, column_values
from evogrove.engine.text.wording import counted
from evogrove.tasks.data import settings as options
from evogrove.tasks.data.formats import series_files
from evogrove.tasks.data.formats.columnar import read_feather, read_parquet
from evogrove.tasks.data.formats.delimited import read_delimited
from evogrove.tasks.data.formats.grid import Request
from evogrove.tasks.data.formats.records import read_arff, read_json_lines
from evogrove.tasks.data.formats.suffixes import FORMATS, data_name, file_format, unpacked
from evogrove.tasks.data.formats.table import Labelled, Omission, Table, listed
from evogrove.tasks.data.formats.workbook import read_workbook
from evogrove.tasks.data.inference import long_tables
from evogrove.tasks.data.inference.series import series_dataset
from evogrove.tasks.data.inference.tables import matching_columns, table_dataset
from evogrove.tasks.data.settings import DataSettings

TABLE_OPTIONS = options.COLUMN_OPTIONS | options.TARGET_OPTIONS | options.LONG_OPTIONS
_FORMAT_OPTIONS = {
    "text": options.TEXT_OPTIONS | options.CELL_OPTIONS,
    "workbook": options.CELL_OPTIONS | {"sheet", "header_row"},
    "parquet": options.CELL_OPTIONS,
    "feather": options.CELL_OPTIONS,
    "jsonl": options.CELL_OPTIONS | {"encoding"},
    "arff": frozenset({"encoding", "day_first"}),
    "ts": frozenset({"encoding"}),
    "npz": frozenset(),
}


def read_table(path: Path, request: Request, settings: DataSettings) -> Table:
    kind = file_format(path)
    if kind == "text":
        table = read_delimited(path, request, settings)
    elif kind == "workbook":
        table = read_workbook(path, request, settings)
    elif kind == "parquet":
        table = read_parquet(path)
    elif kind == "feather":
        table = read_feather(path)
    elif kind == "jsonl":
        table = read_json_lines(path, settings)
    elif kind == "arff":
        table = read_arff(path, settings)
    elif kind == "npz":
        table = _array_table(series_files.read_npz(path, "")[0])
    else:
        raise UserError(f"{path.name} holds series, but a table is needed here.")
    if not len(table):
        raise UserError(f"{path.name} has column names but no rows of data.")
    return table


def _array_table(file: Labelled) -> Table:
    """Return a 2-D array as a table with columns x0, x1 and so on, as for an array in memory."""
    if len({row.shape for row in file.rows}) > 1 or len(file.rows[0]) > 1:
        raise UserError(f"{file.labels.source} holds series, not the 2-D array of a table.")
    columns = {f"x{place}": cells for place, cells in enumerate(np.concatenate(file.rows).T)}
    return replace(file.labels, columns=columns | file.labels.columns)


def file_dataset(
    paths: list[Path], target: str, settings: DataSettings, permit: Callable[[Path], Path]
) -> Dataset:
    """Read the task's file, `paths[0]`, and any test file, `paths[1]`, into one data set."""
    with ExitStack() as stack:
        plain = [stack.enter_context(unpacked(path)) for path in paths]
        kinds = list(map(file_format, plain))
        reading = frozenset().union(*(_FORMAT_OPTIONS[kind] for kind in kinds))
        if kinds[0] in ("ts", "npz") or _is_ucr(plain[0], target, settings):
            dataset = _series_files_dataset(plain, target, settings, reading)
        else:
            settings.allow_only(TABLE_OPTIONS | reading, paths[0].name)
            dataset = _table_files_dataset(plain, paths, target, settings, reading, permit)
    saved = {k: v for k, v in settings.given().items() if k in options.READING_OPTIONS}
    # A file of new rows may have its header on another line, so only `header_row: 0` is saved.
    saved = {k: v for k, v in saved.items() if k != "header_row" or v == 0}
    schema = dataset.schema.model_copy(update={"reading": saved})
    return replace(dataset, name=data_name(paths[0]), schema=schema)


def _is_ucr(path: Path, target: str, settings: DataSettings) -> bool:
    if file_format(path) != "text" or settings.layout == "table" or settings.header_row is not None:
        return False
    by_name = path.suffix.lower() != ".csv" or settings.layout == "series"
    return by_name and not target and series_files.is_ucr(path, settings)


def _read_series(
    path: Path, target: str, settings: DataSettings, model: Schema | None = None
) -> tuple[list[Labelled], bool]:
    """Return the sets of series in a file, and whether its format declares labels as classes."""
    kind = file_format(path)
    if kind == "npz":
        return series_files.read_npz(path, target), False
    if kind == "ts":
        labelled, classes = series_files.read_ts(path, settings)
        return [labelled], classes
    if kind == "text":
        return [series_files.read_ucr(path, settings, model)], True
    suffixes = ", ".join(s for s, kind in FORMATS.items() if kind in ("text", "ts", "npz"))
    raise UserError(f"{path.name} holds a table, but series are needed here: one of {suffixes}.")


def _series_files_dataset(
    paths: list[Path], target: str, settings: DataSettings, reading: frozenset[str]
) -> Dataset:
    path, kind = paths[0], file_format(paths[0])
    if target and kind == "ts":
        raise UserError(f"{path.name} holds its own labels, so leave the target out.")
    read = [_read_series(each, target, settings) for each in paths]
    files, labels = [file for parts, _ in read for file in parts], read[0][1]
    if len(files) > 2:
        raise UserError("An .npz file with X_train and X_test is both sets. Give it alone.")
    if kind == "npz" and settings.layout == "table":
        settings.allow_only(TABLE_OPTIONS - {"series_id", "series_time"}, path.name)
        return table_dataset(path.stem, list(map(_array_table, files)), target or "y", settings)
    allowed = options.TARGET_OPTIONS | (reading - {"header_row", "day_first"})
    settings.allow_only(allowed | ({"layout"} if settings.layout == "series" else set()), path.name)
    first = next(iter(files[0].labels.columns), "")
    for place, file in enumerate(files):
        columns = dict(zip([first], file.labels.columns.values(), strict=False))
        files[place] = replace(file, labels=replace(file.labels, columns=columns))
    if kind == "ts" and settings.target_type == "auto":
        settings = settings.model_copy(update={"target_type": "classes" if labels else "number"})
    return series_dataset(path.stem, files, settings, labels=labels)[0]


def _table_files_dataset(
    paths: list[Path],
    originals: list[Path],
    target: str,
    settings: DataSettings,
    reading: frozenset[str],
    permit: Callable[[Path], Path],
) -> Dataset:
    """Read the tables at `paths`, which were unpacked from `originals` if those are compressed."""
    name = paths[0].stem
    text = [*settings.categories, *filter(None, [settings.group])]
    request = Request([target] if target else [], text)
    train = read_table(paths[0], request, settings)
    numbers = {*settings.numbers, *[target] * (settings.target_type == "number"), settings.time}
    if coded := [c for c in train.categories if c not in set(map(train.find, numbers))]:
        settings = settings.model_copy(update={"categories": (*settings.categories, *coded)})
        text += coded
    if len(paths) > 1:
        # A code such as 007 must not turn into a number only because this file has no other text.
        text += [column for column, cells in train.columns.items() if cells.dtype.kind == "O"]
    like_train = Request(list(train.columns), text)
    tables = [train, *(read_table(path, like_train, settings) for path in paths[1:])]
    if settings.layout == "auto" and not settings.series_id and long_tables.has_segments(train):
        settings.allow_only(options.TARGET_OPTIONS | reading, "a structural-break file")

        def read_labels(path: Path) -> Table:
            with unpacked(permit(path)) as plain:
                return read_table(plain, request, settings)

        files = [
            long_tables.labelled_segments(path, table, target, settings, read_labels)
            for path, table in zip(originals, tables, strict=True)
        ]
        return series_dataset(name, files, settings, labels=False)[0]
    if not target:
        raise UserError(
            f"Name the target, the column of {train.source} to predict. {train.describe_columns()}"
        )
    if train.find(target) is None and _is_ucr(paths[0], "", settings):
        raise UserError(
            f"{train.source} has no column names. If each line is a label and then a series, "
            "leave the target out; if it is a table, set `header_row: 0`."
        )
    target = train.require(target, "the target")
    if long := long_tables.long_settings(train, target, settings):
        return long_tables.long_dataset(name, tables, target, long)
    return table_dataset(name, tables, target, settings)


def file_rows(path: Path, schema: Schema, settings: DataSettings) -> tuple[Any, list[str]]:
    """Return a file's rows in a form that `encode` takes, and the ids of a long table's series."""
    readers = {"table": _table_rows, "series": _series_rows, "segments": _segment_rows}
    with unpacked(path) as plain:
        return readers[schema.layout](plain, schema, settings)


def _table_rows(path: Path, schema: Schema, settings: DataSettings) -> tuple[Any, list[str]]:
    columns = matching_columns(_read_like(path, schema, settings), list(schema.columns), settings)
    for column in schema.columns:
        if column.kind in ("category", "boolean"):
            _warn_of_unseen(column, columns[column.name])
    return columns, []


def _series_rows(path: Path, schema: Schema, settings: DataSettings) -> tuple[Any, list[str]]:
    if schema.series_id and file_format(path) not in ("ts", "npz"):
        table = _read_like(path, schema, settings)
        steps = long_tables.long_rows(table, schema, settings)
        return steps, long_tables.series_names(table, schema.series_id, steps[schema.series_id])
    files = _read_series(path, "", settings, schema)[0]
    _warn_of_omissions(files[0].labels)
    rows = [row for file in files for row in file.rows]
    if len(rows[0]) != (channels := schema.shapes["series"][0]):
        raise UserError(f"{path.name} has {len(rows[0])} channels, and the model {channels}.")
    return rows, []


def _segment_rows(path: Path, _: Schema, settings: DataSettings) -> tuple[Any, list[str]]:
    table = read_table(path, Request(long_tables.SEGMENT_COLUMNS), settings)
    return long_tables.read_segments(table, settings)


def _read_like(path: Path, schema: Schema, settings: DataSettings) -> Table:
    """Read a table with the training data's columns, and warn of whatever is left out."""
    # Whether 1.234 is a thousand may depend on the training data, so such columns stay text too.
    text = [
        c.name
        for c in schema.columns
        if c.kind not in ("number", "id") or c.decimal == "," or c.text
    ]
    text += filter(None, [schema.series_id])
    table = read_table(path, Request([c.name for c in schema.columns], text), settings)
    _warn_of_omissions(table)
    # A model with no `largest` was saved when a file's durations were counted in its own unit.
    for name in (table.find(c.name) for c in schema.columns if c.largest is None):
        if name and (cells := table.columns[name]).dtype.kind == "m":
            table.columns[name] = np.where(np.isnat(cells), np.nan, cells.astype(np.int64))
    return table


def _warn_of_omissions(table: Table) -> None:
    for note in table.notes:
        if isinstance(note, Omission):
            warnings.warn(str(note), stacklevel=1)


def _warn_of_unseen(column: Column, cells: np.ndarray) -> None:
    texts = Counter(map(cell_text, cells[np.isnan(column_values(column.model_dump(), cells))]))
    absent = {*NO_VALUE_WORDS, *map(str.casefold, column.missing)}
    unseen = {text: count for text, count in texts.items() if text.casefold() not in absent}
    if unseen and not column.text:  # The words of an unseen name still count.
        warnings.warn(
            f"Column {column.name!r} has values that the model never saw, which count as missing: "
            f"{listed(unseen)} ({counted(sum(unseen.values()), 'row')}).",
            stacklevel=1,
        )
