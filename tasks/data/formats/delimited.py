"""Reads CSV and similar files, finding the separator, decimal mark and numeric columns."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from evogrove.engine.errors import UserError
from evogrove.tasks.data.formats import grid
from evogrove.tasks.data.formats.table import POINT_IF_SEEN, Table, tidy
from evogrove.tasks.data.formats.text_files import open_text, text_encoding
from evogrove.tasks.data.settings import MARKS, DataSettings

LARGE_BYTES = 4_000_000
"""For a larger file, starting DuckDB costs less than it saves."""
_PADDED = re.compile(r"0\d+")


def read_delimited(path: Path, request: grid.Request, settings: DataSettings) -> Table:
    separator = find_separator(path, settings)
    lines = partial(read_lines, path, separator, settings.encoding)
    head = grid.find_head(path.name, "line", lines(), request, settings.header_row)
    sample = [[cell.strip() for cell in row] for row in head.sample if len(row) >= len(head.names)]
    columns = list(zip(*sample, strict=False))[: len(head.names)]
    shown = [grid.marks_shown(cells) for cells in columns]
    marks = set().union(*shown)
    decimal = MARKS[settings.decimal] or (next(iter(marks)) if len(marks) == 1 else "")
    if not decimal and separator == ",":
        decimal = "."
    text = grid.text_places(head, request)
    numeric = {}
    for place, cells in enumerate(columns):
        mark = MARKS[settings.decimal] or ("." if "." in shown[place] else decimal)
        if separator == "," and settings.decimal == "auto":
            mark = "."
        unsure = not mark and separator == ";" and any(map(grid.EITHER_MARK.fullmatch, cells))
        if unsure or place in text or any(map(_PADDED.fullmatch, cells)):
            continue
        if grid.plain_numbers(cells, mark) is not None:
            numeric[place] = mark or "."
    table = None
    unicode = text_encoding(path, settings.encoding) in ("utf-8", "utf-8-sig")
    if path.stat().st_size > LARGE_BYTES and unicode and separator != " " and numeric:
        from evogrove.tasks.data.formats.columnar import read_regular_csv

        table = read_regular_csv(path, separator, head, numeric)
    if table is None:
        table = grid.read_body(head, lines, numeric)
    # Where commas do not separate the cells, only a semicolon makes 1.234 a likely thousand.
    return tidy(replace(table, decimal=decimal or ("" if separator == ";" else POINT_IF_SEEN)))


def read_lines(path: Path, separator: str, encoding: str) -> Iterator[grid.Line]:
    with open_text(path, encoding) as file:
        ended = False

        def texts() -> Iterator[str]:
            nonlocal ended
            yield from map(str.strip, file) if separator == " " else file
            ended = True

        reader = csv.reader(texts(), delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                # The reader looks past the last line only for a quote that is still open.
                if ended:
                    raise csv.Error("a quote is never closed")
                yield reader.line_num, row
        except csv.Error as error:
            raise UserError(
                f"Cannot read {path.name} as far as line {reader.line_num}: {error}. "
                'Look for a stray " at the start of a cell.'
            ) from None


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
