"""Defines a table as a file holds it, before its cells are given any meaning."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.runtime.encoding import cell_text, loose_text
from evogrove.engine.text.wording import counted

POINT_IF_SEEN = "?"
MAX_COLUMNS = 50_000
MAX_CELLS = 1_000_000_000


class Omission(str):
    """An omission is a note that some rows or a column of a file were not read."""


@dataclass(frozen=True)
class Table:
    source: str
    """Messages call the file by this name."""
    columns: dict[str, np.ndarray]
    """A column holds numbers, booleans or datetime64 values, or objects if it has text."""
    places: np.ndarray
    """This is the number of each row in the source, which messages put after `place_word`."""
    place_word: str = "row"
    decimal: str = "."
    """This decimal mark is assumed where a column's own text is ambiguous. It is empty if unknown,
    and `POINT_IF_SEEN` if 1.234 is a fraction while 1,234 stays ambiguous."""
    notes: list[str] = field(default_factory=list)
    categories: tuple[str, ...] = ()
    """The file itself declares that the numbers in these columns are codes."""

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int | np.integer) -> str:
        return f"{self.place_word} {self.places[row]} of {self.source}"

    def find(self, name: str) -> str | None:
        """Return the column called `name`, or the only one that differs in case or spacing."""
        if cell_text(name) in self.columns:
            return cell_text(name)
        alike = [column for column in self.columns if loose_text(column) == loose_text(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, role: str) -> str:
        """Return what `find` does, or raise an error that lists the nearest names."""
        if (found := self.find(name)) is not None:
            return found
        spelt = {loose_text(column): column for column in self.columns}
        near = [spelt[key] for key in get_close_matches(loose_text(name), spelt, 3, 0.5)]
        hint = f" The nearest: {listed(near)}." if near else ""
        raise UserError(
            f"{self.source} has no column {name[:80]!r} ({role}).{hint} {self.describe_columns()}"
        )

    def describe_columns(self) -> str:
        text = f"Its columns are {listed(self.columns, 30)}."
        if any(re.fullmatch(r"-?[\d.]+", name) for name in self.columns):
            return f"{text} If that is a row of data, set `header_row: 0`."
        if len(self.columns) == 1:
            return f"{text} If that is several, set `separator` or `header_row`."
        return text

    def without(self, unwanted: np.ndarray, why: str = "") -> "Table":
        """Leave out the rows marked True. If `why` is given, add a note that names them."""
        if not unwanted.any():
            return self
        notes = list(self.notes)
        if why:
            rows, first = counted(int(unwanted.sum()), "row"), self.where(unwanted.argmax())
            notes.append(Omission(f"Left out {rows} {why} (first at {first})."))
        # Replace one column at a time, in place, so that a large table is never held twice.
        for name, cells in self.columns.items():
            self.columns[name] = cells[~unwanted]
        return replace(self, places=self.places[~unwanted], notes=notes)


@dataclass(frozen=True)
class Labelled:
    """This holds the series of one file, with their labels."""

    rows: list
    """Each is a (channels, length) array with NaN at gaps, or a (values, boundary) segment."""
    labels: Table
    """This has one row for each series, and no column if the file has no labels."""


def listed(values: Iterable[object], most: int = 5) -> str:
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(cell_text(item)[:60]) for item in items[:most]) + more


def check_size(source: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise UserError(
            f"{source} has {columns:,} columns and at least {rows:,} rows; the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Use a part of it."
        )


def unique_names(header: Sequence[object], notes: list[str]) -> list[str]:
    """Name blank and repeated headers as pandas does, so that its frames match by name."""
    texts = [cell_text(cell) or f"Unnamed: {place}" for place, cell in enumerate(header)]
    taken, repeats, names = set(texts), dict.fromkeys(texts, 0), []
    for text in texts:
        name = text
        while repeats[text] and name in taken:
            name = f"{text}.{repeats[text]}"
            repeats[text] += name in taken
        repeats[text] += 1
        taken.add(name)
        names.append(name)
    if renamed := [name for name, text in zip(names, texts, strict=True) if name != text]:
        notes.append(f"Columns that repeat an earlier name are called {listed(renamed)}.")
    return names
