"""Infers from its cells whether a column holds numbers, booleans, dates, categories or ids."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Column
from evogrove.engine.forest.runtime.encoding import (
    EXACT_INTEGERS,
    MISSING_WORDS,
    NO_VALUE_WORDS,
    TRUTH_WORDS,
    cell_text,
    column_values,
    loose_text,
    parse_number,
)
from evogrove.engine.text.wording import counted
from evogrove.tasks.data.formats.table import POINT_IF_SEEN, Table, listed
from evogrove.tasks.data.inference.dates import best_date_formats
from evogrove.tasks.data.inference.spellings import best_readings, category_levels, count_cells
from evogrove.tasks.data.settings import MARKS, DataSettings

SAMPLE = 300
STRAY_SHARE = 0.1
"""Up to this share of other text among numbers or dates is taken for typos, not for categories."""
DISTINCT_SHARE = 0.9
MAX_LEVELS = 20_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^index$|^Unnamed: 0$)|[a-z]I[dD]$")
_UNIT = re.compile(
    r"[-+−(]?([$€£¥₹]|[A-Z]{1,2}\$|[A-Z]{3} )?[-+−\d.,'’ ]*\d ?([^\d\s.,)-]{1,8}\d?)?\)?"
)


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


class ColumnReader:
    """A reader infers the kinds of one table's columns, and notes its decisions in the table."""

    def __init__(self, table: Table, settings: DataSettings, *, strict: bool = True) -> None:
        """Unless `strict` is set, ambiguous text becomes a category and is never refused."""
        self.table, self.settings, self.strict = table, settings, strict
        self.notes = table.notes
        self.missing = tuple(map(cell_text, settings.missing))
        self.categories = {table.find(name) for name in settings.categories}
        self.numbers = {table.find(name) for name in settings.numbers}

    def judge(self, name: str) -> Column:
        """Infer the column's kind and how it is written. `with_offset` adds the offset later."""
        cells = self.table.columns[name]
        named_id = is_id_name(name) and name not in self.numbers
        if name in self.categories:
            return self.category(name, count_cells(cells), {"", "nan", "<na>"})
        if cells.dtype.kind in "bM":
            return Column(name=name, kind="boolean" if cells.dtype.kind == "b" else "date")
        if cells.dtype.kind in "iufm":
            may_be_id = named_id and cells.dtype.kind != "m"
            finite = cells[np.isfinite(cells)] if may_be_id else cells[:0]
            if len(finite) and (finite % 1 == 0).all():
                if len(np.unique(finite)) > min(DISTINCT_SHARE * len(finite), MAX_LEVELS):
                    return Column(name=name, kind="id", missing=self.missing)
                return self.category(name, count_cells(cells))
            return Column(name=name, kind="number", missing=self.missing)
        counts = count_cells(cells)
        words = set(map(loose_text, islice(self.present(counts, MISSING_WORDS), 20)))
        if words and words <= TRUTH_WORDS.keys() - {"0", "1"} and name not in self.numbers:
            both = len({TRUTH_WORDS[word] for word in words}) == 2
            if len(words) <= 2 and (both or min(map(len, words)) > 1):
                return Column(name=name, kind="boolean", missing=self.missing)
        column = self.as_date(name, counts)
        if column is None and not (named_id and all(map(str.isdigit, self.present(counts)))):
            column = self.as_number(name, counts)
        if column is not None:
            return column
        present = self.present(counts, MISSING_WORDS)
        most_levels = min(DISTINCT_SHARE * present.total(), MAX_LEVELS)
        if len(present) > most_levels and (named_id or len(present) > 20):
            return Column(name=name, kind="id", missing=self.missing)
        return self.category(name, counts)

    def category(
        self, name: str, counts: Counter[str], absent: Collection[str] = MISSING_WORDS
    ) -> Column:
        levels = category_levels(name, self.present(counts, absent), self.notes)
        return Column(name=name, kind="category", levels=levels, missing=self.missing)

    def as_number(
        self, name: str, counts: Counter[str], like: Column | None = None
    ) -> Column | None:
        """Return how the column's numbers are written, or None if it does not hold numbers.

        `like` is the same column in the training data, which then settles any ambiguity.
        """
        present = self.present(counts, also=like.missing if like else ())
        # Numbers that a sheet or a frame already holds as such say nothing of decimal marks.
        typed = {
            cell_text(cell)
            for cell in set(self.table.columns[name].tolist())
            if isinstance(cell, int | float | Decimal | np.number)
        } & present.keys()
        texts = [text for text in present if text not in typed]
        forced = name in self.numbers or like is not None
        sample = list(islice(present, SAMPLE))
        if not forced and (not sample or _are_codes(sample)):
            return None
        unit = like.unit if like and like.unit else _shared_unit(texts[:SAMPLE], len(typed))
        marks = MARKS[self.settings.decimal] or ".,"
        parsers = {mark: partial(parse_number, decimal=mark, unit=unit) for mark in marks}
        tried = max(map(len, best_readings(parsers, texts[:SAMPLE]).values()))
        if not forced and 2 * (tried + len(typed)) < len(texts[:SAMPLE]) + len(typed):
            return None
        mark, values = self._choose_mark(name, texts, parsers, like)
        strays = [text for text in texts if text not in values]
        missing = self.missing + (like.missing if like else ())
        if strays and name in self.numbers:
            missing += tuple(strays)
            self.notes.append(f"Column {name!r}: read {listed(strays)} as missing.")
        elif strays:
            self._report_strays(name, "number", present, strays, certain=like is not None)
            return None
        if unit or (mark == "," and self.settings.decimal == "auto"):
            example = next(iter(values), "")
            self.notes.append(f"Column {name!r}: read {example!r} as {values.get(example, 0):g}.")
        return Column(name=name, kind="number", decimal=mark, unit=unit, missing=missing)

    def as_date(self, name: str, counts: Counter[str], like: Column | None = None) -> Column | None:
        """Return how the column's dates are written, or None. `like` is as for `as_number`."""
        present = self.present(counts, also=like.missing if like else ())
        if like is None and name in self.numbers:
            return None
        readings = best_date_formats(present, self.settings.day_first, certain=like is not None)
        if not readings:
            return None
        chosen, *rivals = readings
        if strays := [text for text in present if text not in readings[chosen]]:
            self._report_strays(name, "date", present, strays, certain=like is not None)
            return None
        if like and like.date_format in readings:
            chosen = like.date_format
        elif rivals and (unclear := _first_difference(readings[chosen], readings[rivals[0]])):
            if not self.strict:
                return None
            self._refuse(
                name, unclear, "day first or month first. Set `day_first: true` or `false`"
            )
        missing = self.missing + (like.missing if like else ())
        return Column(name=name, kind="date", date_format=chosen, missing=missing)

    def values_like(self, column: Column, name: str) -> np.ndarray:
        """Return column `name` so that `encode` reads it as `column`, however it is written."""
        cells = self.table.columns[name]
        if column.kind not in ("number", "date"):
            return cells
        if cells.dtype.kind in ("M" if column.kind == "date" else "biufm"):
            return cells
        judge = self.as_date if column.kind == "date" else self.as_number
        own = judge(name, count_cells(cells), column)
        assert own is not None
        values = column_values(own.model_dump(), cells)
        if column.kind == "number":
            return values
        return np.datetime64(0, "us") + np.rint(values * 86400e6) * np.timedelta64(1, "us")

    def present(
        self, counts: Counter[str], absent: Collection[str] = NO_VALUE_WORDS, also: tuple = ()
    ) -> Counter[str]:
        """Return the counts of the texts that do not stand for a missing value."""
        skip = {*self.missing, *also}
        kept = {t: n for t, n in counts.items() if t.casefold() not in absent and t not in skip}
        return Counter(kept)

    def _choose_mark(
        self, name: str, texts: list[str], parsers: dict[str, Any], like: Column | None
    ) -> tuple[Any, dict[str, float]]:
        readings = best_readings(parsers, texts)
        marks = list(readings)
        if not (unclear := _first_difference(readings[marks[0]], readings[marks[-1]])):
            return marks[0], readings[marks[0]]
        mark = self.table.decimal
        if mark not in (".", ",") and like:
            mark = like.decimal
        elif mark == POINT_IF_SEEN and "," not in unclear:
            mark = "."
        if mark not in readings:
            self._refuse(name, unclear, "thousands or a fraction. Set `decimal: point` or `comma`")
        return mark, readings[mark]

    def _report_strays(
        self, name: str, kind: str, present: Counter[str], strays: list[str], *, certain: bool
    ) -> None:
        """Refuse text that seems a typo among numbers or dates, or note that all is text."""
        count = sum(present[text] for text in strays)
        typo = count <= max(1, STRAY_SHARE * present.total()) and len(present) - len(strays) > 10
        if not certain and not (typo and self.strict and not is_id_name(name)):
            examples = listed(strays, 3)
            self.notes.append(f"Column {name!r} has {examples} among {kind}s: read as text.")
            return
        option = f"numbers: [{name}]" if kind == "number" else f"missing: [{strays[0][:40]}]"
        options = f", set `{option}` to read them as missing, or `categories: [{name}]`"
        raise UserError(
            f"Column {name!r} holds {kind}s, but also {listed(strays)} ({counted(count, 'cell')}, "
            f"first at {self._where(name, strays[0])}). Mend the cells{'' if certain else options}."
        )

    def _where(self, name: str, text: str) -> str:
        cells = self.table.columns[name].tolist()
        return self.table.where(next(n for n, cell in enumerate(cells) if cell_text(cell) == text))

    def _refuse(self, name: str, text: str, doubt: str) -> NoReturn:
        where = self._where(name, text)
        raise UserError(f"In column {name!r}, {text!r} at {where} may be {doubt}.")


def _first_difference(one: dict[str, float], other: dict[str, float]) -> str:
    """Return the first text to which two readings give different values, or "" if none."""
    return next((text for text in one if one[text] != other.get(text)), "")


def _are_codes(texts: list[str]) -> bool:
    """Tell whether the texts are all whole numbers too long to be measurements."""
    return all(t.isdigit() and len(t) > 15 for t in texts) and len(set(map(len, texts))) <= 3


def _shared_unit(texts: list[str], bare: int) -> str:
    """Return the symbol or unit beside every number. A currency may be left off some."""
    found = [_UNIT.fullmatch(unicodedata.normalize("NFKC", text)) for text in texts]
    units = {(match[1] or match[2] or "").strip() for match in found if match} | {*[""][:bare]}
    if units - {""} <= set("$€£¥₹"):
        units.discard("")
    return units.pop() if len(units) == 1 else ""


def with_offset(column: Column, values: np.ndarray, notes: list[str]) -> Column:
    """Shift dates, and numbers whose differences float32 would lose, to start near zero."""
    if column.kind not in ("number", "date") or np.isnan(values).all():
        return column
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if column.kind == "date":
        # The first of January 1970 was a Thursday.
        monday = math.floor(low) - (math.floor(low) + 3) % 7
        day = np.datetime64(monday, "D")
        notes.append(
            f"Column {column.name!r} is in days since Monday {day}: "
            "`% 7` gives the weekday and `% 1` the time of day."
        )
        return column.model_copy(update={"offset": float(monday)})
    size = max(abs(low), abs(high))
    coarse = size > EXACT_INTEGERS or size / EXACT_INTEGERS > (high - low) / 1000
    if not (coarse and 0 < 8 * (high - low) < size):
        return column
    offset = float(math.floor(low))
    notes.append(f"Column {column.name!r} has {offset:,.0f} taken off, to fit float32.")
    return column.model_copy(update={"offset": offset})
