"""Turns the rows of a text file or a sheet into a table, by finding the header and the body."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.runtime.encoding import NO_VALUE_WORDS, cell_text, loose_text
from evogrove.engine.text.wording import counted
from evogrove.tasks.data.formats.table import Omission, Table, check_size, unique_names

Line = tuple[int, list[Any]]
"""A line is a row's number in its source, and the row's cells."""

HEAD_ROWS = 200
HEAD_CELLS = 200_000
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
FRACTION = re.compile(r"[-+]?(?:\d*|\d{1,3}(?:[., \xa0]\d{3})+)([.,])\d+")
_FIGURE = re.compile(r"[-+−(]?[$€£]?[\d.,' ]*\d[\d.,]*([eE][-+]?\d+)?[-)%]?")


@dataclass(frozen=True)
class Request:
    """A request holds what the caller knows of a table before it is read."""

    names: Collection[str] = ()
    """The table should have these columns, which tell the header from the lines above it."""
    text: Collection[str] = ()
    """These columns are kept as written, even if they look like numbers."""


@dataclass(frozen=True)
class Head:
    source: str
    place_word: str
    header: list[Any]
    names: list[str]
    last_line: int
    """The body starts after this line."""
    sample: list[list[Any]]
    """These are the first rows of the body."""
    notes: list[str]


def is_figure(cell: Any) -> bool:
    return bool(_FIGURE.fullmatch(cell_text(cell)))


def marks_shown(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks of the cells that can be read only one way, unlike 1,234."""
    return {
        match[1]
        for cell in cells
        if (match := FRACTION.fullmatch(cell))
        and cell.count(match[1]) == 1
        and not EITHER_MARK.fullmatch(cell)
    }


def first_lines(lines: Iterable[Line], after: int = 0) -> list[Line]:
    """Return enough non-empty lines, from line `after` on, to judge the file's layout by."""
    head: list[Line] = []
    cells = 0
    for number, row in lines:
        if number >= after and any(cell_text(cell) for cell in row):
            head.append((number, row))
            cells += len(row)
        if len(head) >= HEAD_ROWS or (cells > HEAD_CELLS and len(head) >= 20):
            break
    return head


def find_head(
    source: str, place_word: str, lines: Iterable[Line], request: Request, header_row: int | None
) -> Head:
    """Find the column names below any title, and the first row of data below any units."""
    head = first_lines(lines, header_row or 0)
    if not head:
        raise UserError(f"{source} is empty{' from `header_row` on' if header_row else ''}.")
    check_size(source, 1, max(len(row) for _, row in head))
    rows = [[cell_text(cell) for cell in row] for _, row in head]
    notes: list[str] = []
    if header_row == 0:
        names = [f"column{place + 1}" for place in range(len(rows[0]))]
        return Head(source, place_word, names, names, 0, [row for _, row in head], notes)
    at = 0 if header_row else _header_index(rows, request.names)
    last_line, header = head[at]
    if at:
        notes.append(
            f"The column names are on {place_word} {last_line} of {source}; what is above them "
            "is not read. `header_row` names another."
        )
    body = rows[at + 1 :]
    # R writes the row names 1, 2, 3 and so on with no header above them.
    one_wider = all(len(row) == len(header) + 1 and row[-1] for row in body)
    if one_wider and [row[0] for row in body[:3]] == ["1", "2", "3"]:
        header = ["", *header]
    if _is_units_row(body):
        at += 1
        last_line = head[at][0]
        notes.append(Omission(f"Left out {place_word} {last_line} of {source}, which holds units."))
    sample = [row for _, row in head[at + 1 :]]
    return Head(source, place_word, header, unique_names(header, notes), last_line, sample, notes)


def _header_index(rows: list[list[str]], wanted: Collection[str]) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filled[len(rows) // 2 :]).most_common(1)[0][0]
    wide = [at for at, count in enumerate(filled[:50]) if 2 * count > usual] or [0]
    names = {loose_text(name) for name in wanted}

    def matches(at: int) -> int:
        """Count the wanted names in row `at`, except those that recur in their column as data."""
        others = [row for row in rows if row != rows[at]]
        return sum(
            at == wide[0] or sum(row[place : place + 1] == [cell] for row in others) < 2
            for place, cell in enumerate(rows[at])
            if loose_text(cell) in names
        )

    # Everything after the first full row with numbers in it is data.
    data = [at for at in wide[1:] if filled[at] >= usual and any(map(is_figure, rows[at]))]
    above = [at for at in wide if not data or at <= data[0]]
    best = max(above, key=lambda at: (matches(at), -at)) if names else 0
    if names and matches(best):
        return best
    worded = [at for at in above if filled[at] >= usual and not any(map(is_figure, rows[at]))]
    return worded[0] if worded and filled[wide[0]] < usual - (not rows[wide[0]][0]) else wide[0]


def _is_units_row(body: list[list[str]]) -> bool:
    """Tell whether the first row has words, and no number, above the columns of numbers."""
    if len(body) < 3 or any(map(is_figure, body[0])):
        return False
    if not "".join(body[0]).strip("-"):
        return True
    words = 0
    for place, cell in enumerate(body[0]):
        below = [row[place] for row in body[1:20] if place < len(row)]
        if cell.casefold() in NO_VALUE_WORDS:
            continue
        if any(row[place : place + 1] == [cell] for row in body[1:]):
            return False
        below = [text for text in below if text.casefold() not in NO_VALUE_WORDS]
        words += bool(below) and all(map(is_figure, below))
    others = sum(cell.casefold() not in NO_VALUE_WORDS for cell in body[0]) - words
    return words > 1 or (words == 1 and (not others or "-" in body[0]))


class RowRules:
    """These rules tell a body's rows of data from its empty rows, repeated headers and remarks."""

    def __init__(self, head: Head) -> None:
        self.head, self.width = head, len(head.names)
        self.named = len(np.trim_zeros([len(cell_text(cell)) for cell in head.header], "b"))
        self.empty: list[int] = []
        self.repeats: list[int] = []
        self.remarks: list[Line] = []

    def data(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Yield those of the lines that are data, each as wide as the header."""
        for number, row in lines:
            # In a table of one column, "" is a missing value while a blank line is not a row.
            if not (any(map(cell_text, row)) or (self.width == 1 and row == [""])):
                self.empty += [number] * (len(row) > 1)
            elif row == self.head.header:
                self.repeats.append(number)
            elif len(row) == 1 < self.named and not is_figure(row[0]):
                self.remarks.append((number, row))
            elif len(row) < self.named or any(map(cell_text, row[self.width :])):
                self._refuse(*(self.remarks[0] if self.remarks else (number, row)))
            else:
                yield number, (row + [""] * self.width)[: self.width]

    def table(self, columns: Iterable[np.ndarray], places: np.ndarray) -> Table:
        """Return the table of the rows of data, with a note on each kind of row left out."""
        source, last, notes = self.head.source, places.max(initial=0), list(self.head.notes)
        if self.remarks and self.remarks[0][0] < last:
            self._refuse(*self.remarks[0])
        last = max([last, *self.repeats, *(number for number, _ in self.remarks)])
        empty, repeats = sum(number < last for number in self.empty), len(self.repeats)
        for count, noun, what in ((empty, "row", "empty cells"), (repeats, "repeat", "the header")):
            if count:
                notes.append(Omission(f"Left out {counted(count, noun)} of {what} in {source}."))
        if self.remarks:
            what = f"{counted(len(self.remarks), 'line')} of text below the table in {source}"
            number, row = self.remarks[0]
            notes.append(Omission(f"Left out {what}, from line {number} ({row[0][:60]!r})."))
        named = dict(zip(self.head.names, columns, strict=True))
        return Table(source, named, places, self.head.place_word, notes=notes)

    def _refuse(self, number: int, row: list[Any]) -> NoReturn:
        word = self.head.place_word
        raise UserError(
            f"{self.head.source} has {counted(len(row), 'cell')} on {word} {number} "
            f"({' | '.join(map(str, row))[:80]!r}), but {self.width} column names. Mend that "
            f"{word}, quote text that holds the separator, or set `separator` or `header_row`."
        )
