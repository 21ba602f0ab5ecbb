"""Recognises a column of dates, and finds what no single cell shows: the order and the century.

A single date is parsed by `parse_days` in `engine/forest/runtime/parsing.py`, which exported
models carry, so that a date means the same at prediction as in training.
"""

import re
from collections.abc import Collection
from datetime import date
from functools import partial
from itertools import islice

import numpy as np

from evogrove.engine.forest.runtime.parsing import parse_days
from evogrove.tasks.data.inference.spellings import best_readings, first_difference

SAMPLE = 20
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d"
YEARS_AHEAD = 5
"""Most dates with a year of two digits are taken to be no further ahead than this."""
_NEEDS_ORDER = re.compile(r"(?<![-/.:\d])(\d\d?)([-/. ])\d\d?[-/. ](\d{2,4})(?![\d:])")


def read_days(
    texts: Collection[str], order: str, first_year: int | None = 1969
) -> dict[str, float]:
    """Map each text that is a date to its days since 1970."""
    parse = partial(parse_days, date_format=order, first_year=first_year)
    return best_readings({order: parse}, texts)[order]


def look_like_dates(texts: Collection[str]) -> bool:
    """Tell whether over half of the first texts are dates."""
    sample = list(islice(texts, SAMPLE))
    written = [text for text in sample if not re.fullmatch(r"\d+\.?\d*", text)]
    for order in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST):
        years = _years(list(read_days(written, order).values()))
        if 2 * len(years) > len(sample) and 1500 < np.median(years) < 2200:
            return True
    return False


def are_compact_dates(numbers: np.ndarray) -> bool:
    """Tell whether whole numbers are all dates such as 20240131."""
    if numbers.min() < 1900_01_01 or numbers.max() > 2099_12_31:
        return False
    texts = [str(int(number)) for number in np.unique(numbers)]
    return len(texts) > 2 and len(read_days(texts, "")) == len(texts)


def find_order(texts: Collection[str], day_first: bool | None, known: str) -> tuple[str, str]:
    """Return the order of dates such as 01/02/03, and a text that leaves it in doubt, if any.

    `known` is the training data's order, which holds unless another reads more of the texts.
    """
    shapes = {text: found for text in texts if (found := _NEEDS_ORDER.search(text))}
    if day_first is not None and not known.startswith("%y"):
        return DAY_FIRST if day_first else MONTH_FIRST, ""
    orders = (MONTH_FIRST, DAY_FIRST, YEAR_FIRST)
    short = all(len(found[3]) == 2 for found in shapes.values())
    readings = best_readings(
        {order: partial(parse_days, date_format=order) for order in orders[: 2 + short]}, shapes
    )
    for order in readings:
        if (order[:2], order[3:5]) == (known[:2], known[3:5]):
            return order, ""
    # 24/01/31 is also a date day first, but days vary more than years that end in 01 to 31.
    firsts, lasts = ({int(found[n]) for found in shapes.values()} for n in (1, 3))
    if YEAR_FIRST in readings and len(readings) > 1:
        if len(lasts) > max(20, 2 * len(firsts)):
            return YEAR_FIRST, ""
        del readings[YEAR_FIRST]
    order, *rivals = readings
    if not rivals:
        return order, ""
    if shapes and all(found[2] == "." for found in shapes.values()):
        return DAY_FIRST, ""
    if not (unclear := first_difference(readings[order], readings[rivals[0]])):
        return "", ""
    monthly = [order for order, days in readings.items() if _are_months(list(days.values()))]
    return (monthly[0], "") if monthly else (order, unclear)


def _are_months(days: list[float]) -> bool:
    """Tell whether the days are firsts of the month, of over a year and with few left out."""
    moments = np.array(days).astype(int).astype("datetime64[D]")
    months = np.unique(moments.astype("datetime64[M]")).astype(int)
    firsts = (moments.astype("datetime64[M]") == moments).all()
    return bool(firsts and len(months) > 12 and len(np.unique(months % 12)) > 6)


def short_year(days: dict[str, float], order: str) -> str:
    """Return the first of the dates whose year has two digits, or "" if there is none."""
    unsure = [text for text in days if not re.search(r"(?<![-+\d])\d{4}|[-/]\d{4}(?![\d:])", text)]
    return next((text for text in unsure if not read_days([text], order, None)), "")


def find_century(name: str, days: dict[str, float], order: str, notes: list[str]) -> int | None:
    """Return the first of the hundred years that a year of two digits can mean in this column."""
    if not short_year(days, order):
        return century_around(np.array(list(days.values())))
    # The years are one run, which starts after the longest stretch that none falls in.
    years, now = _years(list(days.values())) % 100, date.today().year
    distinct = np.array(sorted(set(years.tolist()), key=lambda year: (year - now - 1) % 100))
    start = distinct[((distinct - np.roll(distinct, 1) - 1) % 100).argmax()]
    years = start + (years - start) % 100
    years += (now + YEARS_AHEAD - int(np.median(years))) // 100 * 100
    notes.append(f"Column {name!r}: read its years as {years.min()} to {years.max()}.")
    return int(years.min() + years.max() + 1) // 2 - 50


def century_around(days: np.ndarray) -> int | None:
    """Return the first of the hundred years around the days, or None if they span more."""
    years = _years(days[np.isfinite(days)])
    if not len(years):
        return None
    low, high = np.quantile(years, [0.01, 0.99], method="nearest")
    return int(low + high + 1) // 2 - 50 if high - low < 100 else None


def _years(days: list[float] | np.ndarray) -> np.ndarray:
    return (
        np.floor(days).astype(int).astype("datetime64[D]").astype("datetime64[Y]").astype(int)
        + 1970
    )
