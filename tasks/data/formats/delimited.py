"""Reads CSV and similar files, finding the separator, decimal mark and numeric columns."""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from evogrove.engine.errors import UserError
from evogrove.engine.forest.runtime.encoding import loose_text
from evogrove.tasks.data.formats import grid
from evogrove.tasks.data.formats.arrays import plain_numbers, shared_texts
from evogrove.tasks.data.formats.margins import tidy
from evogrove.tasks.data.formats.table import POINT_IF_SEEN, Table, check_size
from evogrove.tasks.data.formats.text_files import open_text
from evogrove.tasks.data.settings import MARKS, DataSettings

BLOCK_CHARACTERS = 4_000_000
_OPEN_QUOTE = "a quote is never closed"
_PADDED = re.compile(r"0\d+")


def read_delimited(path: Path, request: grid.Request, settings: DataSettings) -> Table:
    separator = find_separator(path, settings)
    with closing(read_lines(path, separator, settings.encoding)) as lines:
        head = grid.find_head(path.name, "line", lines, request, settings.header_row)
    sample = [[cell.strip() for cell in row] for row in head.sample if len(row) >= len(head.names)]
    columns = list(zip(*sample, strict=False))[: len(head.names)]
    shown = [grid.marks_shown(cells) for cells in columns]
    marks = set().union(*shown)
    decimal = MARKS[settings.decimal] or (next(iter(marks)) if len(marks) == 1 else "")
    if not decimal and separator == ",":
        decimal = "."
    text = set(map(loose_text, request.text))
    numeric = {}
    for place, cells in enumerate(columns):
        mark = MARKS[settings.decimal] or ("." if "." in shown[place] else decimal)
        if separator == "," and settings.decimal == "auto":
            mark = "."
        unsure = not mark and separator == ";" and any(map(grid.EITHER_MARK.fullmatch, cells))
        if unsure or loose_text(head.names[place]) in text or any(map(_PADDED.fullmatch, cells)):
            continue
        if plain_numbers(cells, mark) is not None:
            numeric[place] = mark or "."
    table = _read_body(path, separator, settings.encoding, head, numeric)
    # Where commas do not separate the cells, only a semicolon makes 1.234 a likely thousand.
    return tidy(replace(table, decimal=decimal or ("" if separator == ";" else POINT_IF_SEEN)))


def _read_body(
    path: Path, separator: str, encoding: str, head: grid.Head, numeric: dict[int, str]
) -> Table:
    """Read the rows below the header into columns, a block at a time.

    `numeric` maps the index of each column that seems to hold numbers to its decimal mark. If one
    turns out to hold text, the file is read again, so that its earlier cells stay as written.
    """
    rules, places, mistaken = grid.RowRules(head), [np.zeros(0, dtype=int)], set()
    parts: list[list] = [[] for _ in head.names]
    with open_text(path, encoding) as file:
        for numbers, block in _blocks(file, separator, rules):
            places.append(numbers)
            check_size(path.name, sum(map(len, places)), rules.width)
            for place, cells in enumerate(column.combine_chunks() for column in block.columns):
                mark = numeric.get(place)
                parts[place].append(plain_numbers(cells, mark) if mark else shared_texts(cells))
                if parts[place][-1] is None:
                    mistaken.add(place)
    if mistaken:
        parts.clear()
        numeric = {place: mark for place, mark in numeric.items() if place not in mistaken}
        return _read_body(path, separator, encoding, head, numeric)
    columns = (np.concatenate(parts.pop(0) or [np.zeros(0)]) for _ in head.names)
    return rules.table(columns, np.concatenate(places))


def _blocks(
    file: TextIO, separator: str, rules: grid.RowRules
) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """Yield the body's rows of data in blocks of text cells, with the line on which each ends."""
    source, done = rules.head.source, len(list(islice(file, rules.head.last_line)))
    size = max(BLOCK_CHARACTERS, BLOCK_CHARACTERS * rules.width // 2000)
    while lines := file.readlines(size):
        while (split := _split(lines, separator, rules.width)) is None:
            if not (more := file.readlines(sum(map(len, lines)))):
                raise _unreadable(source, done + len(lines), _OPEN_QUOTE)
            lines += more
        block, regular, ends = split
        # Only a row of another width, or of blanks and column names, can be other than data.
        suspect = np.ones(len(block), dtype=bool)
        for cells, name in zip(block.columns, rules.head.header, strict=True):
            if suspect.any():
                words = pa.array(["", name.strip()])
                suspect &= np.array(pc.is_in(pc.utf8_trim_whitespace(cells), words))
        regular[regular] = ~suspect
        block, numbers = block.filter(~suspect), done + ends[1:][regular]
        odd = (ends[row : row + 2] for row in np.flatnonzero(~regular))
        rows = (next(_rows(source, lines[a:b], separator, done + a)) for a, b in odd)
        if kept := list(rules.data(rows)):
            mended = list(map(pa.array, zip(*(row for _, row in kept), strict=True)))
            numbers = np.append(numbers, [number for number, _ in kept])
            block = pa.concat_tables([block, pa.table(mended, block.column_names)])
            block, numbers = block.take(numbers.argsort()), np.sort(numbers)
        yield numbers, block
        done += len(lines)


def _split(
    lines: list[str], separator: str, width: int
) -> tuple[pa.Table, np.ndarray, np.ndarray] | None:
    """Split lines into cells, or return None if they end inside quotes.

    The result holds the rows that have `width` cells, a mask of those among all the rows, and the
    number of lines before each row and after the last.
    """
    text = "".join(lines).replace("\0", "").removesuffix("\n")
    # Arrow takes only an ASCII separator, and allows no spaces before an opening quote.
    if separator == " ":
        text = "\n".join(" ".join(filter(None, line.strip().split(" "))) for line in lines)
    elif ' "' in text:
        quoted = rf'(?:^|(?<=[\n{re.escape(separator)}])) *("[^"]*(?:""[^"]*)*"?)'
        text = re.sub(quoted, r"\1", text)
    mark = separator if separator.isascii() else "\x1f"
    # A last row that is too wide reaches the handler alone, unless an open quote swallows it.
    data = f"{text.replace(separator, mark)}\n{mark * width}\n".encode()
    names, ragged = list(map(str, range(width))), dict[int, str]()

    def set_aside(row: pa.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    read = pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
    parse = pa.csv.ParseOptions(delimiter=mark, newlines_in_values=True, ignore_empty_lines=False)
    parse.invalid_row_handler = set_aside
    convert = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    block = pa.csv.read_csv(pa.py_buffer(data), read, parse, convert)
    rows = len(block) + len(ragged) - 1
    if ragged.pop(rows, None) != mark * width:
        return None
    if mark != separator:
        block = pa.table([pc.replace_substring(c, mark, separator) for c in block.columns], names)
    regular, heights = np.ones(rows, dtype=bool), np.ones(rows, dtype=int)
    regular[list(ragged)] = False
    if rows < len(lines):
        heights[regular] += sum(np.array(pc.count_substring(c, "\n")) for c in block.columns)
        heights[~regular] = [row.count("\n") + 1 for row in ragged.values()]
    return block, regular, np.append(0, heights.cumsum())


def read_lines(path: Path, separator: str, encoding: str) -> Generator[grid.Line, None, None]:
    with open_text(path, encoding) as file:
        yield from _rows(path.name, file, separator, 0)


def _rows(source: str, lines: Iterable[str], separator: str, before: int) -> Iterator[grid.Line]:
    """Yield rows of any width, one by one, numbered as if `before` lines came first."""
    ended = False

    def texts() -> Iterator[str]:
        nonlocal ended
        yield from map(str.strip, lines) if separator == " " else lines
        ended = True

    reader = csv.reader(texts(), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            # The reader looks past the last line only for a quote that is still open.
            if ended:
                raise csv.Error(_OPEN_QUOTE)
            yield before + reader.line_num, row
    except csv.Error as error:
        raise _unreadable(source, before + reader.line_num, str(error)) from None


def _unreadable(source: str, line: int, cause: str) -> UserError:
    remedy = 'Look for a stray " at the start of a cell.'
    return UserError(f"Cannot read {source} as far as line {line}: {cause}. {remedy}")


def find_separator(path: Path, settings: DataSettings) -> str:
    """Return the separator that gives most lines one width, or in a tie the rarest in prose."""
    if settings.separator:
        return "\t" if settings.separator == "tab" else settings.separator
    with open_text(path, settings.encoding) as file:
        first = max(0, (settings.header_row or 0) - 1)
        lines = [line for line in islice(file, first, first + 100) if line.strip()]
    if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?\s*', lines[0])):
        return declared[1]
    unquoted = re.sub(r'"[^"]*"', "x", "".join(lines)).split("\n")

    def agreement(separator: str) -> int:
        widths = Counter(line.count(separator) for line in unquoted if separator in line)
        return max(widths.values(), default=0)

    best = max("\t;|,", key=agreement)
    # A single column of numbers with decimal commas has no comma in its header.
    if best == "," and settings.header_row != 0 and unquoted and "," not in unquoted[0]:
        figures = all(grid.FRACTION.fullmatch(line.strip()) for line in unquoted[1:] if "," in line)
        if figures and agreement(","):
            return ";"
    if agreement(best):
        return best
    return " " if path.suffix.lower() == ".txt" else ","
