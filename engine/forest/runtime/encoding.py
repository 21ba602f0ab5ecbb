"""Encoding turns raw rows into the float32 inputs of a graph. It needs only numpy."""

import math
import re
import unicodedata
import warnings
import zlib
from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np

from evogrove.engine.forest.runtime.padding import encode_segments, encode_series
from evogrove.engine.forest.runtime.parsing import (
    SECONDS_IN,
    parse_days,
    parse_number,
    parse_quantity,
    parse_seconds,
)
from evogrove.engine.forest.runtime.series_frames import frame_list, frame_series, series_frame
from evogrove.engine.forest.runtime.text import Texts, with_texts

MISSING_WORDS = frozenset(
    "|?|na|n/a|nan|nat|null|<na>|#n/a|#div/0!|#value!|#ref!|#num!|#name?|#null!".split("|")  # noqa: SIM905
)
# These can be real categories, so they mean missing only among numbers and dates.
NO_VALUE_WORDS = MISSING_WORDS | {"none", "missing", "unknown", "n.a.", "-", "--", "–", "—", "."}
TRUTH_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "0"), 0.0),
}
EXACT_INTEGERS = 2**24  # float32 holds every whole number up to here


def encode(schema: dict, rows: Any) -> dict[str, np.ndarray]:
    """Turn raw rows into named float32 arrays, with one row per sample.

    A table is a pandas or polars frame, a dict of columns, a list of dicts, one dict, or a 2-D
    array in column order. Series are an array or list of (length,) or (channels, length) arrays,
    a list of (length, channels) frames, a nested frame with a channel in each cell, or a long
    table. Segments are (values, boundary) pairs, or frames with `value` and `period`.
    """
    encoders = {
        "table": lambda: encode_table(schema, rows),
        "series": lambda: encode_series(schema["shapes"], series_list(schema, rows)),
        "segments": lambda: encode_segments(schema["shapes"], segment_list(rows)),
    }
    return encoders[schema["layout"]]()


def encode_table(schema: dict, rows: Any) -> dict[str, np.ndarray]:
    columns, every = schema["columns"], list(schema.get("array_columns", ()))
    if every and named_columns(rows) is None and np.shape(rows)[-1:] != (len(columns),):
        rows = dict(zip(every, pick_columns(rows, every), strict=True))
    found = pick_columns(rows, [column["name"] for column in columns])
    return {c["name"]: encode_column(c, cells) for c, cells in zip(columns, found, strict=True)}


def cell_text(cell: Any) -> str:
    """Return a cell as text, with its spaces and accents normalised, and 12.0 written as 12."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    text = "" if cell is None else str(cell)
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", "").split()))


def loose_text(cell: Any) -> str:
    """Return a cell's text in a form that ignores case, a final full stop and number format."""
    text = unicodedata.normalize("NFKC", cell_text(cell)).casefold()
    text = text.removesuffix(".") or text
    if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text):
        return cell_text(float(text))
    return text


def has_no_value(text: str) -> bool:
    """Tell whether the text stands for no number or date. A narrow cell of a sheet shows ####."""
    return text.casefold() in NO_VALUE_WORDS or not text.strip("#")


def read_number(column: dict, cell: Any) -> float:
    """Read a cell as a number in the column's unit. A percentage is the number as written."""
    text, unit = cell_text(cell), column["unit"]
    if column["clock"] and not isinstance(cell, int | float):
        return parse_seconds(text, column["clock"])
    if not isinstance(cell, str):
        return float(cell)
    if "%" in text and not unit and column["largest"] is not None:
        return parse_number(text, column["decimal"], "%")
    return parse_quantity(text, column["decimal"], unit, column["other_units"])


def cell_reader(column: dict) -> Callable[[Any], float]:
    """Return a function that reads one of the column's cells by itself."""
    kind, levels, missing = column["kind"], column["levels"], set(column["missing"])
    exact = {level: code for code, level in enumerate(levels)}
    loose = {loose_text(level): code for level, code in exact.items()}
    blank = math.nan if column["blank"] is None else column["blank"]

    def read(cell: Any) -> float:
        text = cell_text(cell)
        if text in exact:
            return exact[text]
        if kind == "category" and text not in missing:
            return loose.get(loose_text(text), math.nan)
        if text in missing or text.casefold() in NO_VALUE_WORDS:
            return blank
        if kind == "boolean":
            return TRUTH_WORDS.get(loose_text(text), math.nan)
        if kind == "id":
            text = loose_text(text)
            small = re.fullmatch(r"\d{1,8}", text) and int(text) < EXACT_INTEGERS
            return int(text) if small else zlib.crc32(text.encode()) % EXACT_INTEGERS
        try:
            if kind == "date":
                written = cell.isoformat() if isinstance(cell, date) else text
                return parse_days(written, column["date_format"], column["first_year"])
            return read_number(column, cell)
        except (ValueError, TypeError):
            if has_no_value(text):
                return math.nan
        wanted = f"{'time' if column['clock'] else kind} written as in the training data"
        fault = f"Column {column['name']!r} holds {text[:60]!r}, which is not a {wanted}."
        if not column["lenient"]:
            raise ValueError(fault)
        warnings.warn(f"{fault} It counts as missing.", stacklevel=1)
        return math.nan

    return read


def column_values(column: dict, cells: np.ndarray) -> np.ndarray:
    """Read a column as float64, before its offset is applied. Missing or infinite cells are NaN."""
    kind, numeric = column["kind"], cells.dtype.kind in "biuf"
    if cells.dtype.kind == "M":
        cells = cells.astype("datetime64[us]")
    if kind == "date" and cells.dtype.kind == "M":
        values = (cells - np.datetime64(0, "us")) / np.timedelta64(1, "s") / 86400
    elif kind == "number" and cells.dtype.kind == "m":
        values = cells / np.timedelta64(1, "s") / SECONDS_IN.get(column["unit"].casefold(), 1)
    elif numeric and not column["missing"] and (kind == "number" or are_small_ids(kind, cells)):
        values = cells.astype(np.float64)
    else:
        read, items = cell_reader(column), cells.tolist()
        known = {cell: read(cell) for cell in dict.fromkeys(items)}
        values = np.fromiter(map(known.__getitem__, items), np.float64, len(items))
    values[np.isinf(values) | np.isin(values, column["missing_numbers"])] = np.nan
    if kind == "number":
        match_percentages(column, cells, values)
        if column["blank"] is not None:
            values[np.isnan(values)] = column["blank"]
        values /= column["scale"]
    elif column["lost_level"]:
        restore_level(column, cells.tolist(), values)
    return values


def restore_level(column: dict, cells: list, values: np.ndarray) -> None:
    """Read NaN as the meaning that was commoner in training: the level pandas loses, or a blank."""
    level, share = column["lost_level"]
    if not any(lost := list(map(is_pandas_nan, cells))):
        return
    values[lost] = np.nan if share == "rarer" else column["levels"].index(level)
    if share != "alone":
        warnings.warn(
            f"Column {column['name']!r}: pandas reads both {level!r} and a blank as NaN, which was "
            f"read as {'a blank' if share == 'rarer' else repr(level)}. To tell them apart, read "
            "the file with `keep_default_na=False`.",
            stacklevel=1,
        )


def is_pandas_nan(cell: Any) -> bool:
    return not isinstance(cell, str) and cell_text(cell) in ("nan", "<NA>")


def match_percentages(column: dict, cells: np.ndarray, values: np.ndarray) -> None:
    """Bring to the training data's scale the values that differ from it in having a % sign.

    A spreadsheet shows 5% and holds 0.05, while a person who leaves the sign off writes 5. Each
    value is judged by itself, against the sizes of the training values.
    """
    largest, signed, text = column["largest"], column["unit"] == "%", cells.dtype.kind in "OUT"
    if largest is None or column["unit"] not in ("", "%") or not (signed or text):
        return
    marked = np.array([isinstance(c, str) and "%" in c for c in cells.tolist()] if text else False)
    size = np.abs(values)
    odd = (marked != signed) & (size > 0)
    if signed:
        limit = column["fraction_limit"]
        values[odd & (size < limit)] *= 100
        doubtful = odd & (min(limit, column["smallest"]) <= size) & (size < 2 * limit)
    else:
        values[odd & ((largest <= 1) | (2 * largest < np.minimum(size, 20)))] /= 100
        doubtful = odd & (1 < largest < 10)
    if doubtful.any():
        warnings.warn(
            f"Column {column['name']!r}: read {cell_text(cells[doubtful][0])} as "
            f"{values[doubtful][0]:g}{column['unit']}. If that is wrong, write the values "
            f"{'with' if signed else 'without'} a % sign, as in the training data.",
            stacklevel=1,
        )


def are_small_ids(kind: str, cells: np.ndarray) -> bool:
    return kind == "id" and bool(np.all((cells >= 0) & (cells < EXACT_INTEGERS) & (cells % 1 == 0)))


def encode_column(column: dict, cells: np.ndarray) -> np.ndarray:
    largest = np.finfo(np.float32).max
    values = column_values(column, cells) - column["offset"]
    codes = values.clip(-largest, largest).astype(np.float32)
    return with_texts(codes, column_texts(column, cells))


def column_texts(column: dict, cells: np.ndarray) -> Texts | None:
    """Return the strings of a column that offers them. A missing cell is the empty string."""
    if not column["text"]:
        return None
    items, absent = cells.tolist(), NO_VALUE_WORDS | set(map(str.casefold, column["missing"]))
    known = {cell: cell_text(cell) for cell in dict.fromkeys(items)}
    known |= {cell: "" for cell, text in known.items() if text.casefold() in absent}
    return Texts.of([known[cell] for cell in items])


def cell_array(cells: Any) -> np.ndarray:
    """Return a column as a 1-D array. Whole numbers beside missing values keep all their digits."""
    if not hasattr(cells, "dtype"):
        return np.atleast_1d(np.array(cells, dtype=object))
    array = np.atleast_1d(np.asarray(cells))
    if array.dtype.kind == "f" and "int" in str(cells.dtype).lower() and (abs(array) > 2**52).any():
        return np.array(list(cells), dtype=object)
    return array


def named_columns(rows: Any) -> dict[Any, Any] | None:
    """Return the columns of a frame, a dict or a list of dicts, or None if they have no names."""
    if hasattr(rows, "columns"):
        levels = [name for name in getattr(getattr(rows, "index", None), "names", ()) if name]
        index = {name: rows.index.get_level_values(name) for name in levels}
        return index | {name: rows[name] for name in rows.columns}
    if hasattr(rows, "keys"):
        return dict(rows)
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], dict):
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}
    return None


def pick_columns(rows: Any, names: list[str]) -> list[np.ndarray]:
    """Return the named columns of any form of table, ignoring case and stray spaces in names."""
    given = named_columns(rows)
    if given is None:
        array = np.asarray(rows, dtype=None if hasattr(rows, "dtype") else object)
        array = np.atleast_2d(array) if array.size else array.reshape(0, len(names))
        if array.shape[1:] != (len(names),):
            raise ValueError(f"Expected rows of {len(names)} columns, got shape {array.shape}.")
        return list(array.T)
    exact = {cell_text(name): name for name in given}
    taken = set(names)
    loose = {loose_text(text): name for text, name in exact.items() if text not in taken}
    keys = [exact.get(name, loose.get(loose_text(name))) for name in names]
    if absent := [name for name, key in zip(names, keys, strict=True) if key is None]:
        raise ValueError(f"The rows lack the column {', '.join(map(repr, absent[:20]))}.")
    columns = [cell_array(given[key]) for key in keys]
    if len(shapes := {column.shape for column in columns}) > 1 or columns[0].ndim > 1:
        raise ValueError(f"Columns must be flat and of one length, got shapes {sorted(shapes)}.")
    return columns


def rows_by_series(ids: np.ndarray, times: np.ndarray | None) -> list[np.ndarray]:
    """Return each series' row numbers in time order. Series come in order of first appearance."""
    if ids.dtype.kind not in "iuf":
        codes: dict[str, int] = {}
        known = {c: codes.setdefault(cell_text(c), len(codes)) for c in dict.fromkeys(ids)}
        ids = np.array([known[cell] for cell in ids])
    order = np.argsort(ids, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(ids[order])) + 1) if len(ids) else []
    parts.sort(key=lambda part: part[0])
    return parts if times is None else [p[np.argsort(times[p], kind="stable")] for p in parts]


def series_list(schema: dict, rows: Any) -> list[np.ndarray]:
    """Convert any form of series to a list of (channels, length) arrays, with NaN at gaps."""
    count, names = schema["shapes"]["series"][0], schema["channels"]
    if names and series_frame(rows) is None and set(getattr(rows, "columns", ())) == set(names):
        rows = [rows]
    if (first := series_frame(rows)) is not None:
        headers = set(map(loose_text, first.columns))
        if not any(loose_text(column["name"]) in headers for column in schema["columns"]):
            return frame_series(rows, names, count)
        return [_long_frame(schema, named_columns(frame) or {}) for frame in frame_list(rows)]
    if schema["series_id"] and named_columns(rows) is not None:
        return _long_series(schema, rows)
    rows = np.asarray(rows) if hasattr(rows, "columns") else rows
    alone = len(rows) > 0 and np.ndim(rows[0]) < (2 if count > 1 else 1)
    return [np.atleast_2d(np.asarray(row, np.float64)) for row in ([rows] if alone else rows)]


def _long_frame(schema: dict, given: dict) -> np.ndarray:
    """Read one series with the columns of the task's long table. It needs no id and no times."""
    clock = schema["series_time"]
    if clock and loose_text(clock["name"]) not in map(loose_text, given):
        schema = schema | {"series_time": None}
    if not (steps := len(next(iter(given.values()), ()))):
        raise ValueError("Give each series as a frame with a row for each of its steps.")
    return _long_series(schema, given | {schema["series_id"]: np.zeros(steps)})[0]


def _long_series(schema: dict, rows: Any) -> list[np.ndarray]:
    clock, step = schema["series_time"], schema["series_step"]
    columns = [*schema["columns"], *([clock] if clock else [])]
    ids, *found = pick_columns(rows, [schema["series_id"], *(c["name"] for c in columns)])
    values = [
        column_values(c, cells) - c["offset"] for c, cells in zip(columns, found, strict=True)
    ]
    times = values.pop() if clock else None
    if times is not None and np.isnan(times).any():
        raise ValueError(f"Column {clock['name']!r} has missing times.")
    series = []
    for part in rows_by_series(ids, times):
        places = np.arange(len(part))
        if times is not None and step:
            places = np.rint((times[part] - times[part[0]]) / step)
            if not np.diff(places).all():
                raise ValueError(f"Series {ids[part[0]]} has times less than {step:g} apart.")
            # Whatever lies past the width is cut later, so a distant time need not cost memory.
            places = places.clip(max=schema["shapes"]["series"][1]).astype(int)
        series.append(np.full((len(values), places[-1] + 1), np.nan))
        series[-1][:, places] = [channel[part] for channel in values]
    return series


def segment_list(rows: Any) -> list[tuple[np.ndarray, int]]:
    """Convert any form of segments to (values, boundary) pairs, where `post` starts at boundary."""
    given = named_columns(rows)
    if given is None:
        rows = list(rows)
        if len(rows) == 2 and isinstance(rows[1], int | np.integer):
            return [(np.asarray(rows[0]), int(rows[1]))]
        return [pair for row in rows for pair in segment_list(row)]
    given = {loose_text(name): cells for name, cells in given.items()}
    values, period = (np.asarray(c, np.float64) for c in pick_columns(given, ["value", "period"]))
    ids = cell_array(given["id"]) if "id" in given else np.zeros(len(values))
    parts = rows_by_series(ids, cell_array(given["time"]) if "time" in given else None)
    pairs = [(values[part], int((period[part] == 0).sum())) for part in parts]
    for part, (_, boundary) in zip(parts, pairs, strict=True):
        if (period[part[boundary:]] != 1).any():
            raise ValueError(f"The period of series {ids[part[0]]} does not go from 0 to 1 once.")
    return pairs
