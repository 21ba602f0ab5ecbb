"""Infers from its cells whether a column holds numbers, booleans, dates, categories or ids."""

import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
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
    has_no_value,
    is_pandas_nan,
    loose_text,
)
from evogrove.engine.text.wording import Remark, counted
from evogrove.tasks.data.formats.table import POINT_IF_SEEN, Table, listed
from evogrove.tasks.data.inference import codes, dates, quantities
from evogrove.tasks.data.inference.spellings import category_levels, count_cells, first_difference
from evogrove.tasks.data.inference.text import with_text
from evogrove.tasks.data.settings import MARKS, DataSettings

SAMPLE = 300
STRAY_SHARE = 0.1
"""Up to this share of other text among numbers or dates is taken for typos, not for categories."""
DISTINCT_SHARE = 0.9
MAX_LEVELS = 20_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^index$|^Unnamed: 0$)|[a-z]I[dD]$")
FEW_VALUES = 10
"""Up to this many texts make good categories, so sizes such as 5 kg and 300 g are left as such."""
_LOST_IN_PANDAS = frozenset({"None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "#N/A"})


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


class ColumnReader:
    """A reader infers the kinds of one table's columns, and notes its decisions in the table."""

    def __init__(self, table: Table, settings: DataSettings, *, strict: bool = True) -> None:
        """Unless `strict` is set, doubtful text is never refused, but read in the likeliest way."""
        self.table, self.settings, self.strict = table, settings, strict
        self.notes = table.notes
        self.missing_numbers = codes.numbers_among(settings.missing)
        self.missing = tuple(dict.fromkeys(map(cell_text, settings.missing + self.missing_numbers)))
        self.categories = {table.find(name) for name in settings.categories}
        self.numbers = {table.find(name) for name in settings.numbers}
        self._unchecked = settings.missing

    def judge(self, name: str) -> Column:
        """Infer the column's kind and how it is written. `with_offset` adds the offset later."""
        if idle := codes.found_nowhere(self._unchecked, self.table.columns.values()):
            self.notes.append(f"Option missing lists {listed(idle)}, which no cell holds.")
        self._unchecked = ()
        cells = self.table.columns[name]
        if name in self.categories:
            counts, absent = count_cells(cells), {"", "nan", "<na>"}
            column = self.category(name, counts, absent)
            if not is_id_name(name):
                text = with_text(column, self.present(counts, absent)).text
                column = column.model_copy(update={"text": text})
        elif cells.dtype.kind == "b":
            column = Column(name=name, kind="boolean")
        elif cells.dtype.kind == "M":
            days = column_values(Column(name=name, kind="date").model_dump(), cells)
            column = Column(name=name, kind="date", first_year=dates.century_around(days))
        elif cells.dtype.kind in "iufm":
            column = self._plain(name, clock="h:m" if cells.dtype.kind == "m" else "")
        else:
            column = self._judge_text(name, count_cells(cells))
        if column.kind == "number":
            column = self._judge_numbers(column, cells)
        return self._with_lost_level(column, cells)

    def _plain(self, name: str, **fields: Any) -> Column:
        fields |= {"missing": self.missing, "missing_numbers": self.missing_numbers}
        return Column(name=name, kind="number", **fields)

    def _judge_text(self, name: str, counts: Counter[str]) -> Column:
        present = self.present(counts, MISSING_WORDS)
        words = set(map(loose_text, islice(present, 20)))
        if words and words <= TRUTH_WORDS.keys() - {"0", "1"} and name not in self.numbers:
            truths = {TRUTH_WORDS[word] for word in words}
            initials = {word[0] for word in words}
            if len(initials) == len(truths) and (len(truths) == 2 or max(map(len, words)) > 1):
                blank = None
                if len(truths) == 1 and present.total() < counts.total():
                    blank = 1 - truths.pop()
                    self.notes.append(
                        Remark(f"Column {name!r}: read a blank as {'yes' if blank else 'no'}.")
                    )
                return Column(name=name, kind="boolean", missing=self.missing, blank=blank)
        named_id = is_id_name(name) and name not in self.numbers
        column = self.as_date(name, counts)
        if column is None and not (named_id and all(map(str.isdigit, self.present(counts)))):
            column = self.as_number(name, counts)
        if column is not None:
            return column
        most_levels = min(DISTINCT_SHARE * present.total(), MAX_LEVELS)
        if len(present) > most_levels and (named_id or len(present) > 20):
            column = Column(name=name, kind="id", missing=self.missing)
        else:
            column = self.category(name, counts)
        return column if named_id else with_text(column, present)

    def _judge_numbers(self, column: Column, cells: np.ndarray) -> Column:
        """Tell ids, codes and dates from measurements, and record the size of the latter."""
        name, values = column.name, column_values(column.model_dump(), cells)
        seen = values[~np.isnan(values)]
        if not len(seen):
            return column
        if name in self.numbers:
            return quantities.with_size(column, seen, self.notes)
        bare = not (column.unit or column.other_units or column.clock or column.lenient)
        if bare and (seen == np.rint(seen)).all():
            if is_id_name(name) and cells.dtype.kind != "O":
                if len(np.unique(seen)) > min(DISTINCT_SHARE * len(seen), MAX_LEVELS):
                    return Column(name=name, kind="id", missing=self.missing)
                return self.category(name, count_cells(cells))
            if dates.are_compact_dates(seen) and not self.settings.series_id:
                like = Column(name=name, kind="date", first_year=None)
                return self.as_date(name, count_cells(cells), like) or column
            # Times and the channels of series are numbers, whatever they look like.
            measured = self.settings.series_id or name == self.table.find(self.settings.time)
            if not measured and (sign := codes.sign_of_codes(name, cells, seen, MAX_LEVELS)):
                self.notes.append(f"Column {name!r}: read as categories, for its {sign}.")
                return self.category(name, count_cells(cells), NO_VALUE_WORDS)
            if len(seen) < len(values) and (seen == 1).all():
                self.notes.append(Remark(f"Column {name!r}: read a blank as 0."))
                column = column.model_copy(update={"blank": 0.0})
        if not column.clock and (found := codes.codes_for_missing(seen)):
            self.notes.append(f"Column {name!r}: read {listed(found)} as a code for missing.")
            column = column.model_copy(update={"missing_numbers": column.missing_numbers + found})
            seen = seen[~np.isin(seen, found)]
        return quantities.with_size(column, seen, self.notes)

    def _with_lost_level(self, column: Column, cells: np.ndarray) -> Column:
        """Record what NaN means beside a level such as None, which pandas reads as NaN."""
        lost = next((level for level in column.levels if level in _LOST_IN_PANDAS), None)
        if lost is None:
            return column
        values, code = column_values(column.model_dump(), cells), column.levels.index(lost)
        blanks = np.isnan(values).sum()
        if blanks and (not self.strict or any(map(is_pandas_nan, cells.tolist()))):
            return column  # This frame tells the two apart, so the next one will too.
        share = "rarer" if (values == code).sum() < blanks else "commoner" if blanks else "alone"
        return column.model_copy(update={"lost_level": (lost, share)})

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
        if not forced and (not sample or codes.are_too_long(sample)):
            return None
        search = quantities.Notations(
            like or self._plain(name),
            marks=MARKS[self.settings.decimal] or ".,",
            bare=len(typed),
            trained=like is not None,
            varied=forced or len(present) > FEW_VALUES,
        )
        if not forced:
            tried = max(map(len, search.best(texts[:SAMPLE])[1].values()))
            if 2 * (tried + len(typed)) < len(texts[:SAMPLE]) + len(typed):
                return None
        column, readings = search.best(texts)
        mark = self._choose_mark(name, readings, like)
        values = readings[mark]
        column = column.model_copy(update={"decimal": mark})
        if column.unit == "%" and like is None:
            column = with_percent_scale(column, values | {text: float(text) for text in typed})
        read = self._with_strays(column, present, typed | values.keys(), like)
        unusual = column.unit or column.other_units or column.clock
        if read and (unusual or (mark == "," and self.settings.decimal == "auto")):
            self.notes.append(Remark(quantities.describe(column, values)))
        return read

    def as_date(self, name: str, counts: Counter[str], like: Column | None = None) -> Column | None:
        """Return how the column's dates are written, or None. `like` is as for `as_number`."""
        present = self.present(counts, also=like.missing if like else ())
        if like is None and (name in self.numbers or not dates.look_like_dates(present)):
            return None
        known = like.date_format if like else ""
        order, unclear = dates.find_order(present, self.settings.day_first, known)
        if unclear and self.strict:
            self._refuse(
                name, unclear, "day first or month first. Set `day_first: true` or `false`"
            )
        if unclear:
            self.notes.append(
                f"Column {name!r}: {unclear!r} may be day first, and was read month first. "
                "To choose, convert the column to dates, as `pandas.to_datetime` does."
            )
        days = dates.read_days(present, order)
        first_year = like.first_year if like else dates.find_century(name, days, order, self.notes)
        if like and first_year is None and (short := dates.short_year(days, order)):
            self._refuse(name, short, "in either of two centuries. Write its year in full")
        column = Column(name=name, kind="date", date_format=order, first_year=first_year)
        return self._with_strays(column, present, days.keys(), like)

    def values_like(self, column: Column, name: str) -> np.ndarray:
        """Return column `name` so that `encode` reads it as `column`, however it is written.

        Text becomes plain values, which the runtime of an older exported model reads too.
        """
        cells = self.table.columns[name]
        if column.kind not in ("number", "date"):
            return cells
        if cells.dtype.kind in ("M" if column.kind == "date" else "biufm"):
            return cells
        judge = self.as_date if column.kind == "date" else self.as_number
        own = judge(name, count_cells(cells), column)
        assert own is not None
        values = column_values(own.model_dump() | {"scale": 1.0}, cells)
        if column.kind == "date":
            return np.datetime64(0, "us") + np.rint(values * 86400e6) * np.timedelta64(1, "us")
        if column.unit == "%" and column.largest is not None:
            # Without their sign, small percentages would be taken for fractions.
            texts = (f"{value!r}%".replace(".", column.decimal) for value in values.tolist())
            return np.array([None if text == "nan%" else text for text in texts], dtype=object)
        return values

    def present(
        self, counts: Counter[str], absent: Collection[str] | None = None, also: tuple = ()
    ) -> Counter[str]:
        """Return the counts of the texts that do not stand for a missing value.

        `absent` holds the words that do, and by default all that do so among numbers and dates.
        """
        skip = {*self.missing, *also}
        gap = has_no_value if absent is None else lambda text: text.casefold() in absent
        return Counter({t: n for t, n in counts.items() if t not in skip and not gap(t)})

    def _choose_mark(
        self, name: str, readings: dict[str, dict[str, float]], like: Column | None
    ) -> str:
        marks = list(readings)
        if not (unclear := first_difference(readings[marks[0]], readings[marks[-1]])):
            return marks[0]
        mark = self.table.decimal
        if mark not in (".", ",") and like:
            mark = like.decimal
        elif mark == POINT_IF_SEEN and "," not in unclear:
            mark = "."
        if mark not in readings:
            self._refuse(name, unclear, "thousands or a fraction. Set `decimal: point` or `comma`")
        return mark

    def _with_strays(
        self, column: Column, present: Counter[str], read: Collection[str], like: Column | None
    ) -> Column | None:
        """Settle the texts that were not `read`: they are missing, or typos, or all is text."""
        name, kind = column.name, column.kind
        strays = [text for text in present if text not in read]
        missing = (*self.missing, *(like.missing if like else ()), *strays)
        lenient = name in self.numbers or bool(strays) or bool(like and like.lenient)
        column = column.model_copy(update={"missing": missing, "lenient": lenient})
        if not strays:
            return column
        count, examples = sum(present[text] for text in strays), listed(strays)
        if name in self.numbers and not read:
            raise UserError(
                f"Option numbers names {name!r}, but none of its cells is a number: it holds "
                f"{examples}. Take it out of the option."
            )
        measured = len(read) > FEW_VALUES and not is_id_name(name) and like is None
        typos = measured and count <= max(1, STRAY_SHARE * present.total())
        # A few words that fill many cells, such as "pending", say that there is no value.
        words = len(strays) <= STRAY_SHARE * len(present) and not re.search(r"\d", "".join(strays))
        if like and like.lenient:
            warnings.warn(f"Column {name!r}: read {examples} as missing.", stacklevel=1)
            return column
        if name in self.numbers or (not self.strict if typos else measured and words):
            self.notes.append(f"Column {name!r}: read {examples} as missing.")
            return column
        if not typos and like is None:
            self.notes.append(
                f"Column {name!r} has {listed(strays, 3)} among {kind}s: read as text."
            )
            return None
        quoted = json.dumps(strays[:20], ensure_ascii=False)
        option = f"numbers: [{name}]" if kind == "number" else f"missing: {quoted}"
        options = f", set `{option}` to read them as missing, or `categories: [{name}]`"
        raise UserError(
            f"Column {name!r} holds {kind}s, but also {examples} ({counted(count, 'cell')}, "
            f"first at {self._where(name, strays[0])}). Mend the cells{'' if like else options}."
        )

    def _where(self, name: str, text: str) -> str:
        cells = self.table.columns[name].tolist()
        return self.table.where(next(n for n, cell in enumerate(cells) if cell_text(cell) == text))

    def _refuse(self, name: str, text: str, doubt: str) -> NoReturn:
        where = self._where(name, text)
        raise UserError(f"In column {name!r}, {text!r} at {where} may be {doubt}.")


def with_offset(column: Column, values: np.ndarray, notes: list[str]) -> Column:
    """Shift dates, and numbers whose differences float32 would lose, to start near zero."""
    if column.kind not in ("number", "date") or np.isnan(values).all():
        return column
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if column.kind == "date":
        # The first of January 1970 was a Thursday.
        monday = math.floor(low) - (math.floor(low) + 3) % 7
        day = np.datetime64(monday, "D")
        use = "`% 7` gives the weekday and `% 1` the time of day"
        notes.append(Remark(f"Column {column.name!r} is in days since Monday {day}: {use}."))
        return column.model_copy(update={"offset": float(monday)})
    size = max(abs(low), abs(high))
    coarse = size > EXACT_INTEGERS or size / EXACT_INTEGERS > (high - low) / 1000
    if not (coarse and 0 < 8 * (high - low) < size):
        return column
    digits = max(0, -math.floor(math.log10(high - low)))
    offset = math.floor(low * 10**digits) / 10**digits
    notes.append(
        Remark(f"Column {column.name!r} has {offset:,.{digits}f} taken off, to fit float32.")
    )
    return column.model_copy(update={"offset": offset})


def with_percent_scale(column: Column, values: dict[str, float]) -> Column:
    """Record which numbers without a % sign are fractions, given each training text's value."""
    signed = [abs(value) for text, value in values.items() if "%" in text and value]
    bare = [abs(v) for text, v in values.items() if "%" not in text and v and math.isfinite(v)]
    smallest, largest = min(signed, default=0.0), max(signed, default=0.0)
    # A hundred times a fraction may pass the training values, but not by far. A number of 2 or
    # more that lies among them is as written.
    limit = min(max(min(largest / 40, 1), largest / 80), max(2, smallest))
    if bare:  # Those in training are all read alike.
        limit = max(limit, 1.01 * max(bare)) if np.median(bare) < limit else min(limit, *bare)
    found = {"largest": largest, "smallest": smallest, "fraction_limit": limit}
    return column.model_copy(update=found)
