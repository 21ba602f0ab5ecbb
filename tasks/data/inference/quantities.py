"""Finds how a column writes its numbers: bare, with one unit or several, or as durations.

Pint gives the factors between units. The column records them, so that the runtime needs no library.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from evogrove.engine.forest.dataset.schema import Column
from evogrove.engine.forest.runtime.encoding import read_number
from evogrove.engine.forest.runtime.parsing import BOUND_PATTERN, parse_number
from evogrove.engine.text.wording import Remark
from evogrove.tasks.data.inference.spellings import best_readings

MAX_UNITS = 12
SAFE_SIZE = 1e15
"""Float32 holds the square of a number up to this size, or down to its inverse."""
MULTIPLES = {
    **dict.fromkeys(("k", "K", "thousand"), 1e3),
    **dict.fromkeys(("M", "m", "mn", "MM", "million", "Million"), 1e6),
    **dict.fromkeys(("B", "b", "bn", "billion", "Billion"), 1e9),
    **dict.fromkeys(("T", "tn", "trillion"), 1e12),
    **{"lakh": 1e5, "Lakh": 1e5, "crore": 1e7, "Crore": 1e7, "Cr": 1e7},
}
_SIGNS = "$€£¥₹₩₽₺₪₫₱฿"
_QUANTITY = re.compile(
    rf"[-+−(]?(?P<before>[{_SIGNS}]|[A-Z]{{1,2}}\$|[A-Z]{{3}} |Rs\.?|kr\.?)?[-+−\d.,'’ ]*\d"
    rf"(?:[eE][-+]?\d+)? ?(?P<after>[^\d\s.,){_SIGNS}-][^\d,(){_SIGNS}-]{{0,14}}?\d?)??"
    rf" ?(?P<sign>[{_SIGNS}])?[-)]?"
)
_UNIT_NAME = re.compile(r"°?[^\W\d_]+[23]?([ /][^\W\d_]+[23]?)?")
Readings = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Notations:
    """This tries each way in which a column might write its numbers."""

    column: Column
    marks: str  # These are the decimal marks to try.
    bare: int  # This many distinct cells are numbers already, and are not among the texts.
    trained: bool  # If this is set, `column` is the training data's, and its unit must stay.
    varied: bool  # Unless this is set, only plain numbers with one unit are read.

    def best(self, texts: list[str]) -> tuple[Column, Readings]:
        """Return the notation that reads the most texts, and its values under each best mark."""
        tried = []
        for column in self._candidates(texts):
            parsers = {mark: self._parser(column, mark) for mark in self.marks}
            readings = best_readings(parsers, texts)
            tried.append((max(map(len, readings.values())), column, readings))
            if tried[-1][0] == len(texts):
                break
        return max(tried, key=lambda trial: trial[0])[1:]

    def _parser(self, column: Column, mark: str) -> Any:
        if self.varied:
            return partial(read_number, column.model_dump() | {"decimal": mark})
        return partial(parse_number, decimal=mark, unit=column.unit)

    def _candidates(self, texts: list[str]) -> Iterator[Column]:
        column = self.column
        yield column
        if column.clock:
            return
        currencies, units = _count_affixes(texts, self.bare)
        currency = next((text for text, _ in currencies.most_common() if text), "")
        named = [unit for unit, _ in units.most_common(MAX_UNITS) if unit]
        # Alone, K may be kelvin and m metres. Beside money or one another they are multiples.
        multiples = [unit for unit in named if unit in MULTIPLES]
        large = self.trained and (column.largest or 0) >= 1000
        mixed = len(multiples) + bool(units[""]) > 1 or large
        money = currency or column.unit in set(_SIGNS)
        counts = money or (mixed and not {"k", "K", "M"}.isdisjoint(multiples))
        if self.varied and multiples and counts and (money or not column.unit):
            others = tuple((text, factor, 0.0) for text, factor in MULTIPLES.items())
            yield column.model_copy(update={"unit": column.unit or currency, "other_units": others})
        main = column.unit or currency or "".join(named[:1])
        # Beside bare numbers, one letter is more often part of a code, as in 12A, than a unit.
        alone = not units[""] or (self.varied and len(main) > 1 and units[main] > units[""] / 10)
        if not column.unit and (currency or main == "%" or alone):
            yield column.model_copy(update={"unit": main})
        if not self.varied:
            return
        if not self.trained:
            yield column.model_copy(update={"clock": _short_clock(texts)})
        # Where training had no unit, nothing says which of several its numbers were in.
        if main and (column.unit or (alone and not self.trained)):
            found = [(unit, *way) for unit in named if (way := _conversion(unit, main))]
            yield column.model_copy(update={"unit": main, "other_units": tuple(found)})


def _count_affixes(texts: list[str], bare: int) -> tuple[Counter[str], Counter[str]]:
    """Count the currencies and the units beside the numbers. A number with none counts for ""."""
    currencies: Counter[str] = Counter()
    units = Counter({"": bare})
    for text in texts:
        plain = BOUND_PATTERN.sub("", unicodedata.normalize("NFKC", text), 1)
        if len(plain) < 60 and (found := _QUANTITY.fullmatch(plain)):
            currencies[(found["before"] or found["sign"] or "").strip()] += 1
            units[(found["after"] or "").strip()] += 1
    return currencies, units


def _short_clock(texts: list[str]) -> str:
    """Tell whether 2:05 is minutes and seconds, as among times of a race, or hours and minutes."""
    short = [int(found[1]) for text in texts if (found := re.fullmatch(r"(\d+):\d\d", text))]
    long = any(re.fullmatch(r"[1-9]:\d\d:\d\d|\d+:\d\d[.,]\d+", text) for text in texts)
    return "m:s" if long and short and max(short) < 60 else "h:m"


@cache
def _conversion(unit: str, main: str) -> tuple[float, float] | None:
    """Return the factor and the shift that convert a number in `unit` to `main`, if any do."""
    if unit == main:
        return None
    stems = {text.casefold().rstrip(".").removesuffix("s") for text in (unit, main)}
    # Case matters in a short symbol, as in mW and MW.
    spelt_alike = len(stems) == 1 and (len(min(stems)) > 2 or stems <= {"kg", "km", "cm", "ml"})
    if spelt_alike or {unit, main} <= {"st", "nd", "rd", "th"}:
        return 1.0, 0.0
    names = [text.rstrip(".").replace("KB", "kB").replace("Kg", "kg") for text in (unit, main)]
    if not all(map(_UNIT_NAME.fullmatch, names)):
        return None
    from pint import PintError

    source, target = (re.sub(r"([23])", r"**\1", name) for name in names)
    try:
        zero, one, two = (_registry().Quantity(x, source).m_as(target) for x in (0.0, 1.0, 2.0))
    except (PintError, ValueError):
        return None
    return (one - zero, zero) if math.isclose(two - one, one - zero) else None


@cache
def _registry() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()


def describe(column: Column, values: dict[str, float]) -> str:
    """Return a note that shows how the column's first text, and one in another unit, were read."""
    others = (t for t in values if any(t.endswith(unit) for unit, _, _ in column.other_units))
    texts = dict.fromkeys(filter(None, (next(iter(values), ""), next(others, ""))))
    shown = " and ".join(f"{text!r} as {values[text]:g}" for text in texts)
    return f"Column {column.name!r}: read {shown or 'numbers'}{' seconds' * bool(column.clock)}."


def with_size(column: Column, numbers: np.ndarray, notes: list[str]) -> Column:
    """Record the largest of the numbers, and scale them if their usual size is beyond float32."""
    sizes, scale = np.abs(numbers), 1.0
    largest = float(sizes.max())
    if largest and not 1 / SAFE_SIZE < largest < SAFE_SIZE:
        usual = float(np.median(sizes[sizes > 0]))
        if not 1 / SAFE_SIZE < usual < SAFE_SIZE:
            scale = 10.0 ** max(-300, math.floor(math.log10(usual)))
            notes.append(Remark(f"Column {column.name!r} is divided by {scale:g}, to fit float32."))
        if largest / scale > float(np.finfo(np.float32).max):
            notes.append(f"Column {column.name!r}: {largest:g} is cut to the limit of float32.")
    return column.model_copy(update={"largest": largest, "scale": scale})
