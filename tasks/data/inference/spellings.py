"""A column's texts as levels: how often each occurs, which are one word, and their order."""

import re
import unicodedata
from collections import Counter, defaultdict

import numpy as np

from evogrove.engine.forest.runtime.encoding import TRUTH_WORDS, cell_text, loose_text
from evogrove.tasks.data.formats.table import listed


def count_cells(cells: np.ndarray) -> Counter[str]:
    """How often each text occurs."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells.tolist()).items():
        counts[cell_text(cell)] += count
    return counts


def merge_spellings(name: str, counts: Counter[str], notes: list[str]) -> dict[str, str]:
    """Map each text to its level: Male and MALE are one word, while Aa and AA are two codes."""
    alike: dict[str, list[str]] = defaultdict(list)
    for text, _ in counts.most_common():
        alike[loose_text(text)].append(text)
    levels: dict[str, str] = {}
    merged = []
    for key, texts in alike.items():
        plain = [unicodedata.normalize("NFKC", text) for text in texts]
        cased = all(t in (t.lower(), t.upper(), t.title(), t.capitalize()) for t in plain)
        word = key in TRUTH_WORDS or (len(key) > 2 and key[0].isalpha())
        if len(texts) > 1 and cased and word:
            merged.append(f"{listed(texts[1:])} as {texts[0]!r}")
        levels |= {text: texts[0] if cased and word else text for text in texts}
    if merged:
        notes.append(f"Column {name!r}: read {'; '.join(merged[:3])}{'; …' * (len(merged) > 3)}.")
    return levels


def natural_order(text: str) -> list[tuple[str, float]]:
    """Sorts 2 before 10."""
    return [(word, float(digits or -1)) for word, digits in re.findall(r"(\D*)(\d*)", text)]
