"""Counts a column's distinct texts, tries parsers on them, and merges spellings into levels."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

import numpy as np

from evogrove.engine.forest.runtime.encoding import TRUTH_WORDS, cell_text, loose_text
from evogrove.engine.text.wording import Remark
from evogrove.tasks.data.formats.table import listed


def count_cells(cells: np.ndarray) -> Counter[str]:
    """Count how often each text occurs."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells.tolist()).items():
        counts[cell_text(cell)] += count
    return counts


def best_readings(
    parsers: Mapping[str, Callable[[str], float]], texts: Collection[str]
) -> dict[str, dict[str, float]]:
    """Try each parser on the texts, and return the values found by those that parse the most."""
    readings: dict[str, dict[str, float]] = {key: {} for key in parsers}
    for key, parse in parsers.items():
        for text in texts:
            with suppress(ValueError):
                readings[key][text] = parse(text)
    most = max(map(len, readings.values()))
    return {key: values for key, values in readings.items() if len(values) == most}


def first_difference(one: dict[str, float], other: dict[str, float]) -> str:
    """Return the first text to which two readings give different values, or "" if none."""
    return next((text for text in one if one[text] != other.get(text)), "")


def category_levels(name: str, counts: Counter[str], notes: list[str]) -> tuple[str, ...]:
    """Return a column's sorted levels. Male and MALE are one, while Aa and AA are two codes."""
    alike: dict[str, list[str]] = defaultdict(list)
    for text, _ in counts.most_common():
        alike[loose_text(text)].append(text)
    levels: set[str] = set()
    merged = []
    for key, texts in alike.items():
        plain = [unicodedata.normalize("NFKC", text) for text in texts]
        cased = all(t in (t.lower(), t.upper(), t.title(), t.capitalize()) for t in plain)
        word = key in TRUTH_WORDS or (len(key) > 2 and key[0].isalpha())
        if len(texts) > 1 and cased and word:
            merged.append(f"{listed(texts[1:])} as {texts[0]!r}")
        levels.update(texts[:1] if cased and word else texts)
    if merged:
        notes.append(
            Remark(f"Column {name!r}: read {'; '.join(merged[:3])}{'; …' * (len(merged) > 3)}.")
        )
    return tuple(sorted(levels, key=lambda text: (_natural_order(text), text)))


def _natural_order(text: str) -> list[tuple[str, float]]:
    """Return a sort key that puts 2 before 10."""
    return [(word, float(digits or -1)) for word, digits in re.findall(r"(\D*)(\d*)", text)]
