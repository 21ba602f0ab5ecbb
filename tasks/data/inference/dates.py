"""Recognises a column of dates, and finds the `strptime` format in which they are written.

A single date is parsed by `parse_days` in `engine/forest/runtime/encoding.py`, which exported
models carry, so that a date means the same at prediction as in training.
"""

import re
from collections.abc import Collection
from functools import partial
from itertools import islice

from evogrove.engine.forest.runtime.encoding import parse_days
from evogrove.tasks.data.inference.spellings import best_readings

SAMPLE = 20
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DAYS = (
    *(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%b %Y", "%B %Y"),
)
_DATE_FORMATS = ("", *(day + clock for day in _DAYS for clock in _CLOCKS))
_DATE_SHAPE = re.compile(r"\d{1,4}[-/. ]\w{1,9}([-/. ]\d{2,4}|$)|\d{4}[-/.]\d|[A-Za-z]{3,9} \d")


def best_date_formats(
    texts: Collection[str], day_first: bool | None, *, certain: bool
) -> dict[str, dict[str, float]]:
    """Map each format that parses the most texts to its reading of them, in days since 1970.

    The format "" is ISO 8601. The result is empty if at most half of a sample are dates, unless
    the caller is `certain` that the column holds dates.
    """
    sample = list(islice(texts, SAMPLE))
    if not certain and 2 * sum(bool(_DATE_SHAPE.match(text)) for text in sample) < len(sample):
        return {}
    barred = () if day_first is None else ("%m",) if day_first else ("%d/%m", "%d-%m")
    formats = [f for f in _DATE_FORMATS if not f.startswith(barred)]
    parsers = {f: partial(parse_days, date_format=f) for f in formats}
    best = best_readings(parsers, sample)
    if not certain and 2 * max(map(len, best.values())) <= len(sample):
        return {}
    return best_readings({f: parsers[f] for f in ([""] if "" in best else best)}, texts)
