"""Reads files that hold whole series with their labels: UCR's .tsv, sktime's .ts, and .npz."""

import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Schema
from evogrove.engine.forest.runtime.encoding import (
    NO_VALUE_WORDS,
    cell_text,
    loose_text,
    parse_number,
)
from evogrove.engine.forest.runtime.padding import series_length
from evogrove.engine.text.wording import counted
from evogrove.tasks.data.formats import grid
from evogrove.tasks.data.formats.arrays import plain_numbers
from evogrove.tasks.data.formats.delimited import find_separator, read_lines
from evogrove.tasks.data.formats.table import MAX_CELLS, Labelled, Omission, Table, listed
from evogrove.tasks.data.formats.text_files import open_text
from evogrove.tasks.data.settings import MARKS, DataSettings

_VALUE_KEYS = ("x", "series", "data", "values")
_LABEL_KEYS = ("y", "label", "labels", "target", "targets")


def _labelled(path: Path, rows: list, labels: list[str], lines: list[int]) -> Labelled:
    if not rows:
        raise UserError(f"{path.name} holds no series.")
    columns = {"label": np.array(labels, dtype=object)} if labels else {}
    return Labelled(rows, Table(path.name, columns, np.array(lines), "line"))


def _values(cells: list[str], decimal: str, path: Path, line: int) -> np.ndarray:
    if (values := plain_numbers(cells, decimal)) is not None:
        return values
    values = np.full(len(cells), np.nan)
    for place, text in enumerate(map(cell_text, cells)):
        try:
            if text.casefold() not in NO_VALUE_WORDS:
                values[place] = parse_number(text, decimal)
        except ValueError:
            raise UserError(
                f"{path.name} has {text[:40]!r} on line {line}, where a series needs a number. "
                "Mend it, or write NaN for a gap."
            ) from None
    return values


def _first_series(head: list[grid.Line]) -> grid.Line:
    """Return the first line below any title."""
    filled = [sum(map(bool, row)) for _, row in head]
    least = min(3, max(filled, default=0))
    return next((line for line, n in zip(head, filled, strict=True) if n >= least), (0, []))


def is_ucr(path: Path, settings: DataSettings) -> bool:
    """Tell whether the file starts with a label and numbers, rather than with column names."""
    head = grid.first_lines(read_lines(path, find_separator(path, settings), settings.encoding))
    cells = [cell_text(cell) for cell in _first_series(head)[1][1:]]
    cells = [cell for cell in cells if cell.casefold() not in NO_VALUE_WORDS]
    return len(cells) > 1 and 2 * sum(map(grid.is_figure, cells)) > len(cells)


def read_ucr(path: Path, settings: DataSettings, model: Schema | None = None) -> Labelled:
    """Read a file in which a line holds a label and then the values. Trailing NaN is padding.

    In a file for a `model` to predict, the labels may be absent.
    """
    separator = find_separator(path, settings)
    head = grid.first_lines(read_lines(path, separator, settings.encoding))
    shown = grid.marks_shown(cell.strip() for _, row in head for cell in row)
    decimal = MARKS[settings.decimal] or ("," if shown == {","} else ".")
    start, first = _first_series(head)
    # A frame saved with its default header numbers its columns on the first line.
    numbered = list(map(str, range(len(first) - (first[:1] == [""]))))
    header = start if len(numbered) > 3 and first[-len(numbered) :] == numbered else 0
    rows, labels, lines = [], [], []
    for line, row in read_lines(path, separator, settings.encoding):
        title = line <= header or (line < start and not (row and grid.is_figure(row[0])))
        if not title and any(map(cell_text, row)) and row != ["```"]:
            if len(row) < 2:
                raise UserError(f"{path.name} has {row[0][:40]!r} and no values on line {line}.")
            while len(row) > 2 and not row[-1].strip():
                row.pop()
            rows.append(_values(row[1:], decimal, path, line)[None])
            labels.append(row[0])
            lines.append(line)
    labelled = _labelled(path, rows, labels, lines)
    if head[0][0] < lines[0]:
        note = f"Left out the text above line {lines[0]} of {path.name}."
        labelled.labels.notes.append(Omission(note))
    if model is None or _starts_with_labels(labelled, model, settings.labels):
        return labelled
    for place, (label, line) in enumerate(zip(labels, lines, strict=True)):
        rows[place] = np.append(_values([label], decimal, path, line), rows[place])[None]
    return Labelled(rows, replace(labelled.labels, columns={}))


def _starts_with_labels(file: Labelled, model: Schema, given: bool | None) -> bool:
    """Tell whether the first cells are labels or first values, and refuse if both would fit."""
    if given is not None:
        return given
    texts = set(map(loose_text, file.labels.columns["label"])) - NO_VALUE_WORDS
    if texts and not any(map(grid.is_figure, texts)):
        return True
    # These say whether the longest series has the model's length, without or with its first cell.
    lengths = {max(map(measure, file.rows)) for measure in (np.size, series_length)}
    width = model.shapes["series"][1]
    after, within = width in lengths, width - 1 in lengths
    whole = all(re.fullmatch(r"[-+]?\d+([.,]0*(e\+00)?)?", text) for text in texts)
    # Whole numbers before fractions are labels, unless every series starts from the same value.
    apart = whole and any((row % 1 > 0).any() for row in file.rows)
    classes = set(map(loose_text, model.classes))
    if texts <= classes:
        if not within or (apart and len(texts) > 1):
            return True
    elif classes and not whole:
        return False
    elif after != within:
        return after
    elif apart and not within:
        return True
    found = listed(sorted(texts), 3) or "gaps"
    raise UserError(
        f"The lines of {file.labels.source} start with {found}, which may be "
        "labels or the first values of the series. Set `labels: true` or `labels: false`."
    )


def read_ts(path: Path, settings: DataSettings) -> tuple[Labelled, bool]:
    """Return the series of a .ts file, and whether it declares its labels to be classes."""
    tags: dict[str, list[str]] = {}
    rows: list[np.ndarray] = []
    labels: list[str] = []
    lines = []
    with open_text(path, settings.encoding) as file:
        for line, text in enumerate(map(str.strip, file), 1):
            if not text or text.startswith(("#", "%", "```")):
                continue
            if "data" not in tags:
                if not text.startswith("@"):
                    raise UserError(f"{path.name} has {text[:40]!r} on line {line}, before @data.")
                tag, *words = cell_text(text).casefold().split()
                tags[tag[1:]] = words
                continue
            enabled = {tag for tag, words in tags.items() if words[:1] == ["true"]}
            if "timestamps" in enabled:
                # Each value is written (time,value), and a time may hold colons of its own.
                text = re.sub(r"\([^(),]*,([^(),]*)\)", r"\1", text)
            parts = text.split(":")
            # A file to predict may keep the header of the training file, and yet have no labels.
            if enabled & {"classlabel", "targetlabel"} and (
                labels or not (rows or "," in parts[-1])
            ):
                labels.append(cell_text(parts.pop()))
                declared = tags["classlabel"][1:] if "classlabel" in enabled else []
                if not parts or (declared and labels[-1].casefold() not in [*declared, "?"]):
                    raise UserError(
                        f"Line {line} of {path.name} ends in {labels[-1][-40:]!r}, not in a colon "
                        f"and {f'one of the labels {listed(declared)}' if declared else 'a label'}."
                    )
            channels = [_values(part.split(","), ".", path, line) for part in parts]
            rows.append(np.full((len(channels), max(map(len, channels))), np.nan))
            for padded, channel in zip(rows[-1], channels, strict=True):
                padded[: len(channel)] = channel
            if len(channels) != len(rows[0]):
                raise UserError(
                    f"{path.name} has {counted(len(channels), 'channel')} on line {line}, "
                    f"but {len(rows[0])} in its first series."
                )
            lines.append(line)
    labelled = _labelled(path, rows, labels, lines)
    if tags.get("timestamps") == ["true"]:
        labelled.labels.notes.append("Values are taken in the order written; times are not used.")
    return labelled, tags.get("classlabel", [])[:1] == ["true"]


def read_npz(path: Path, target: str) -> list[Labelled]:
    """Read `X` with any `y` and `lengths`, or two such sets ending in `_train` and `_test`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 8 * MAX_CELLS:
                raise UserError(f"{path.name} unpacks to over {8 * MAX_CELLS:,} bytes. Use a part.")
        with np.load(path, allow_pickle=False) as arrays:
            ends = ("_train", "_test") if "x_train" in map(str.casefold, arrays.files) else ("",)
            found = [_npz_part(path, arrays, target, end) for end in ends]
            if found[0] is None:
                raise UserError(
                    f"{path.name} has the arrays {listed(arrays.files, 20)}. Save the series as X, "
                    "(rows, length) or (rows, channels, length), and their targets as y."
                )
            return [part for part in found if part is not None]
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise UserError(
            f"Cannot read {path.name}: {error}. Save plain arrays with numpy.savez, "
            "padding unequal lengths with NaN."
        ) from None


def _npz_part(path: Path, arrays: np.lib.npyio.NpzFile, target: str, end: str) -> Labelled | None:
    keys = {key.casefold(): key for key in arrays.files}

    def find(*names: str) -> np.ndarray | None:
        return next((arrays[keys[name + end]] for name in names if name + end in keys), None)

    values, lengths = find(*_VALUE_KEYS), find("lengths", "length")
    labels = find(*([target.casefold().removesuffix("_train")] if target else _LABEL_KEYS))
    if values is None:
        return None
    if target and labels is None:
        raise UserError(f"{path.name} has no array {target!r}, only {listed(arrays.files, 20)}.")
    if values.ndim not in (2, 3) or values.dtype.kind not in "biuf" or not values.size:
        raise UserError(
            f"The series in {path.name} are {values.dtype} of shape {values.shape}; they must be "
            "numbers of shape (rows, length) or (rows, channels, length)."
        )
    for what, array in (("targets", labels), ("lengths", lengths)):
        if array is not None and array.shape not in ((len(values),), (len(values), 1)):
            raise UserError(
                f"{path.name} has {len(values):,} series, but {what} of shape {array.shape}."
            )
    steps = values.shape[-1]
    rows = list(values.reshape(len(values), -1, steps))
    if lengths is not None:
        if lengths.dtype.kind not in "iuf" or not all(0 <= n <= steps for n in lengths.flat):
            raise UserError(f"The lengths in {path.name} must lie from 0 to {steps}.")
        rows = [row[:, : int(length)] for row, length in zip(rows, lengths.ravel(), strict=True)]
    if labels is not None and labels.dtype.kind == "S":
        labels = labels.astype(str)
    columns = {} if labels is None else {target or "y": labels.ravel()}
    table = Table(path.name, columns, np.arange(1, len(rows) + 1))
    if values.ndim == 3 and values.shape[1] > values.shape[2]:
        table.notes.append(
            f"Warning: read as {values.shape[1]} channels of {values.shape[2]} steps. If it is the "
            "other way round, save X.transpose(0, 2, 1)."
        )
    return Labelled(rows, table)
