"""Recognises numbers that measure nothing: codes for categories, and codes for a missing value."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np

from evogrove.engine.forest.runtime.encoding import cell_text
from evogrove.engine.forest.runtime.parsing import parse_number
from evogrove.engine.text.wording import name_words

_CODE_WORDS = {
    "zip",
    "zipcode",
    "postcode",
    "postal",
    "postalcode",
    "plz",
    "pincode",
    "fips",
    "sku",
}
_NINES = re.compile(r"-?9{2,}(\.9+)?")


def are_too_long(texts: list[str]) -> bool:
    """Tell whether the texts are all whole numbers too long to be measurements."""
    return all(t.isdigit() and len(t) > 15 for t in texts) and len(set(map(len, texts))) <= 3


def sign_of_codes(name: str, cells: np.ndarray, numbers: np.ndarray, most: int) -> str:
    """Say what shows that a column's whole `numbers` are up to `most` codes, or return ""."""
    low, high = int(numbers.min()), int(numbers.max())
    words = name_words(name)
    last = "".join(words[-1:])
    named = last in _CODE_WORDS or (last == "code" and "of" not in words)
    one_width = 5 <= len(str(low)) == len(str(high)) <= 8
    if low < 0 or not (named or one_width or cells.dtype.kind in "OUT"):
        return ""
    distinct = np.unique(numbers)
    if not 1 < len(distinct) <= min(most, len(numbers) / 2):
        return ""
    if named:
        return "name"
    texts = {cell.strip() for cell in set(cells.tolist()) if isinstance(cell, str)}
    texts = set(filter(str.isdigit, texts))
    # Padding to two digits is usual for months and hours, and 0730 is a time of day.
    padded = any(len(text) > 2 and text[0] == "0" for text in texts)
    times = all(len(text) == 4 for text in texts) and high <= 2400 and (distinct % 100 < 60).all()
    if padded and len(set(map(len, texts))) == 1 and not times:
        return "leading zeros"
    # Measurements that repeat so much are round or close together. The rest may be dates.
    scattered = 10 <= len(distinct) <= min(len(numbers) / 4, (high - low) / 10)
    rounded = np.isin(distinct % 10, (0, 5, 9)).mean() > 0.6
    dated = (low > 30_000 and high < 50_000) or (low > 1900_00 and high < 2100_00)
    return "fixed width" if one_width and scattered and not (rounded or dated) else ""


def codes_for_missing(numbers: np.ndarray) -> tuple[float, ...]:
    """Return the extremes of a column that are all nines, such as -999, and far from the rest."""
    low, high = float(numbers.min()), float(numbers.max())
    suspects = [value for value in (low, high) if _NINES.fullmatch(f"{value:.7g}")]
    if not suspects:
        return ()
    rest = np.unique(numbers[~np.isin(numbers, suspects)])
    if len(rest) < 5:
        return ()
    spread, found = rest[-1] - rest[0], []
    if low in suspects and low < 0 and (rest[0] >= 0 or rest[0] - low > spread):
        found.append(low)
    if high in suspects and high > 0 and high - rest[-1] > 3 * spread:
        found += [high] * bool((numbers == high).sum() > 1)
    return tuple(found)


def numbers_among(texts: Iterable[str]) -> tuple[float, ...]:
    """Return the values of the texts that are numbers."""
    numbers = []
    for text in texts:
        with suppress(ValueError):
            numbers.append(parse_number(text))
    return tuple(numbers)


def found_nowhere(texts: Collection[str], columns: Iterable[np.ndarray]) -> list[str]:
    """Return the texts that no cell holds, either as written or as the same number."""
    left = {text: numbers_among([text]) for text in texts}
    for cells in columns:
        if not left:
            break
        if cells.dtype.kind in "iuf":
            left = {text: same for text, same in left.items() if not np.isin(same, cells).any()}
        elif cells.dtype.kind == "O":
            held = set(map(cell_text, set(cells.tolist())))
            left = {
                text: same
                for text, same in left.items()
                if cell_text(text) not in held
                and not any(cell_text(abs(n)) in cell for n in same for cell in held)
            }
    return list(left)
