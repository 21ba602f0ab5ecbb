"""Tells free text and names, whose strings a model can learn from, from ids and short codes."""

import re
import unicodedata
from collections import Counter
from itertools import groupby

from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.dataset.schema import Column
from evogrove.engine.forest.runtime.text import UNSPACED

MANY_VALUES = 30
"""A category with more values than this offers its strings too."""
_SAMPLE, _SAMPLE_CHARACTERS = 200, 200
_SENTENCE_WORDS = 6
_LEAST_WORDS = 4


def with_text(column: Column, counts: Counter[str]) -> Column:
    """Return an id or a category so that it offers its strings, if those are made of words.

    `counts` has the texts that are present. Sentences that many rows have to themselves are no
    category, so they are not kept as levels.
    """
    if column.kind == "category" and len(counts) <= MANY_VALUES:
        return column
    every = list(counts)
    sample = [every[at][:_SAMPLE_CHARACTERS] for at in sample_rows(len(every), _SAMPLE)]
    if not _are_words(sample):
        return column
    # A word of a script without spaces has about two letters.
    words = sum(len(text.split()) + len(UNSPACED.findall(text)) / 2 for text in sample)
    if words < _SENTENCE_WORDS * len(sample):
        return column.model_copy(update={"text": "characters"})
    if column.kind == "category" and list(counts.values()).count(1) < counts.total() / 10:
        return column.model_copy(update={"text": "characters"})
    return Column(name=column.name, kind="id", text="words", missing=column.missing)


def _are_words(sample: list[str]) -> bool:
    """Tell words from hashes, UUIDs, serial codes such as INV-0042, and random letters."""
    joined = "\n".join(sample)
    runs = ["".join(run) for inside, run in groupby(joined, _is_in_word) if inside]
    words = [run for run in runs if UNSPACED.search(run) or (run[1:] and not re.search(r"\d", run))]
    letters = Counter("".join(words).casefold())
    if len({re.sub(r"\d", "", word) for word in words}) < _LEAST_WORDS:
        return False
    if not all(map(str.isascii, letters)):
        return True
    if len(joined) < 5 * len(sample) or letters.keys() <= set("abcdef"):
        return False
    if joined.count(" ") > len(sample) / 4:
        return True
    # Random letters are about equally common, while every language has its favourites.
    repeats = sum(count * (count - 1) for count in letters.values()) / letters.total() ** 2
    return 2 * letters.total() > sum(map(len, runs)) and repeats > 1.25 / 26


def _is_in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"
