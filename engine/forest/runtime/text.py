"""A column of text keeps its strings beside its codes, and turns them into sparse TF-IDF rows.

A token is a 32-bit hash of its characters, so it is the same in every batch and needs no
dictionary. This module needs only numpy.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\u2e80-\u9fff\ua000-\ua4cf\ua980-\ua9ff"
    "\uf900-\ufaff\U00020000-\U0003ffff]"
)
"""These scripts, such as Chinese, Japanese and Thai, put no spaces between words."""
_SPACE, _LETTER, _SYMBOL, _UNSPACED_LETTER = range(4)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CHUNK_CHARACTERS = 2**18


class SparseRows(NamedTuple):
    """This is a matrix in CSR form: row i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray) -> "SparseRows":
        sizes = self.starts[rows + 1] - self.starts[rows]
        starts = np.r_[0, sizes.cumsum()]
        at = np.repeat(self.starts[rows] - starts[:-1], sizes) + np.arange(starts[-1])
        return SparseRows(starts, self.columns[at], self.values[at])


class Corpus:
    """A corpus holds a column's distinct strings, and tokenises them once for all folds."""

    def __init__(self, strings: Sequence[str]) -> None:
        self.strings = strings
        self._counted: dict[str, tuple[np.ndarray, SparseRows]] = {}

    def counted(self, tokens: str) -> tuple[np.ndarray, SparseRows]:
        """Return the sorted hashes of all tokens, and how often each string has each of them."""
        if tokens not in TOKENISERS:
            raise ValueError(f"tokens must be 'words' or 'characters', not {tokens!r}")
        if tokens not in self._counted:
            parts = [_count_tokens(chunk, tokens) for chunk in _chunks(self.strings)]
            sizes, own, places, counts = zip(*parts, strict=True)
            ordered = np.sort(np.concatenate(own))
            known = ordered[np.diff(ordered, prepend=-1) > 0]
            columns = [
                np.searchsorted(known, hashes).astype(np.int32)[at]
                for hashes, at in zip(own, places, strict=True)
            ]
            starts = np.r_[0, np.concatenate(sizes).cumsum()]
            rows = SparseRows(starts, np.concatenate(columns), np.concatenate(counts))
            self._counted[tokens] = known, rows
        return self._counted[tokens]


class Texts:
    """These are the strings of some rows: row i has `corpus.strings[index[i]]`."""

    def __init__(self, corpus: Corpus, index: np.ndarray) -> None:
        self.corpus, self.index = corpus, index

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Texts":
        places: dict[str, int] = {}
        index = np.array([places.setdefault(text, len(places)) for text in strings], np.int32)
        return cls(Corpus(list(places)), index)

    def __getitem__(self, rows: Any) -> "Texts":
        return Texts(self.corpus, self.index[rows])

    def tolist(self) -> list[str]:
        return [self.corpus.strings[at] for at in self.index.tolist()]

    def distinct(self) -> tuple["Texts", np.ndarray]:
        """Return each string once, and the place of each row's string among those."""
        index, inverse = np.unique(self.index, return_inverse=True)
        return Texts(self.corpus, index), inverse


class TextCodes(np.ndarray):
    """This is a column's float32 input with its strings, which follow it as rows are selected.

    They also survive `np.concatenate`. Any other operation gives plain numbers.
    """

    texts: Texts | None = None

    def __getitem__(self, rows: Any) -> Any:
        part = np.asarray(self)[rows]
        if self.texts is None or np.ndim(part) != 1:
            return part
        return with_texts(part, self.texts[rows])

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        parts = list(map(texts_of, args[0])) if function is np.concatenate else [None]
        if None in parts:
            return result
        return with_texts(result, Texts.of([s for part in parts if part for s in part.tolist()]))


def with_texts(codes: np.ndarray, texts: Texts | None) -> np.ndarray:
    if texts is None:
        return codes
    both = codes.view(TextCodes)
    both.texts = texts
    return both


def texts_of(values: Any) -> Texts | None:
    """Return the strings that an input carries, as an array or as a tensor, if it has any."""
    return getattr(values, "texts", None)


def tf_idf(counts: SparseRows, places: np.ndarray, idf: np.ndarray) -> SparseRows:
    """Weigh counts by (1 + log count) * idf, and scale each row to length 1.

    `places` gives each entry's column in the result, or -1 to leave it out.
    """
    kept = np.flatnonzero(places >= 0)
    starts, columns = np.searchsorted(kept, counts.starts), places[kept]
    values = (1 + np.log(counts.values[kept], dtype=np.float32)) * idf[columns]
    row = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    lengths = np.sqrt(np.bincount(row, values * values)).astype(np.float32)
    return SparseRows(starts, columns, values / lengths[row])


def known_tf_idf(texts: Texts, tokens: str, vocabulary: np.ndarray, idf: np.ndarray) -> SparseRows:
    """Return the TF-IDF rows over a sorted `vocabulary` of hashes. Other tokens are left out."""
    known, counts = texts.corpus.counted(tokens)
    counts = counts.take(texts.index)
    hashes = known[counts.columns]
    places = np.searchsorted(vocabulary, hashes)
    return tf_idf(counts, np.where(np.r_[vocabulary, -1][places] == hashes, places, -1), idf)


def count_matches(texts: Texts, pattern: str) -> np.ndarray:
    """Count the matches of a regular expression in each row, as float32."""
    try:
        find = re.compile(pattern).findall
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    distinct, inverse = texts.distinct()
    return np.array([len(find(text)) for text in distinct.tolist()], np.float32)[inverse]


def _chunks(strings: Sequence[str]) -> Iterator[Sequence[str]]:
    """Divide the strings, so that the arrays for their characters stay small."""
    ends = np.cumsum([len(text) + 3 for text in strings]) // _CHUNK_CHARACTERS
    cuts = (np.flatnonzero(np.diff(ends)) + 1).tolist()
    return (strings[a:b] for a, b in zip([0, *cuts], [*cuts, len(strings)], strict=True))


def _count_tokens(strings: Sequence[str], tokens: str) -> tuple[np.ndarray, ...]:
    """Return each string's number of tokens, all hashes, and each token's place and count."""
    folded = [f" {unicodedata.normalize('NFKC', text).casefold()} " for text in strings]
    points = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), "<u4")
    row = np.repeat(np.arange(len(folded), dtype=np.uint64), list(map(len, folded)))
    present = np.flatnonzero(np.bincount(points))
    kinds = np.zeros(present.max(initial=0) + 1, np.uint8)
    kinds[present] = [_character_kind(chr(point)) for point in present.tolist()]
    half = np.uint64(32)
    found = TOKENISERS[tokens](points.astype(np.uint64), kinds[points], row)
    keys = np.concatenate([rows << half | hashes >> half for rows, hashes in found])
    keys, counts = np.unique(keys, return_counts=True)
    sizes = np.bincount((keys >> half).astype(np.int64), minlength=len(strings))
    known, places = np.unique(keys.astype(np.uint32), return_inverse=True)
    return sizes, known, places.astype(np.int32), counts.clip(max=255).astype(np.uint8)


def _character_kind(character: str) -> int:
    if character.isspace():
        return _SPACE
    # Marks count as letters, since Indic and Arabic scripts write their vowels with them.
    if unicodedata.category(character)[0] not in "LMN":
        return _SYMBOL
    return _UNSPACED_LETTER if UNSPACED.match(character) else _LETTER


def _mixed(values: np.ndarray) -> np.ndarray:
    values = values * _MIXER
    return (values ^ values >> np.uint64(29)) * _MIXER


def _runs(
    units: np.ndarray, row: np.ndarray, wanted: Sequence[Any]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the rows and hashes of the runs of 1, 2, ... units that lie within one row.

    `wanted` has an entry for each length: whether to take the run that starts at each unit.
    """
    hashes = np.zeros_like(units)
    for last, take in enumerate(wanted):
        count = max(0, len(units) - last)
        hashes = _mixed(hashes[:count] + units[last:])
        chosen = (row[:count] == row[last:]) & np.broadcast_to(take, row.shape)[:count]
        yield row[:count][chosen], hashes[chosen]


def _word_tokens(points: np.ndarray, kinds: np.ndarray, row: np.ndarray) -> Iterator:
    """Find words and pairs. A symbol is a word, as is each letter of a script without spaces."""
    continues = (kinds == _LETTER) & (np.roll(kinds, 1) == _LETTER)
    first = np.flatnonzero(~continues)
    place = np.arange(len(points)) - np.repeat(first, np.diff(first, append=len(points)))
    words = np.add.reduceat(_mixed(points + (place.astype(np.uint64) << np.uint64(21))), first)
    real = kinds[first] != _SPACE
    first = first[real]
    return _runs(words[real], row[first], [True, True, kinds[first] == _UNSPACED_LETTER])


def _character_tokens(points: np.ndarray, kinds: np.ndarray, row: np.ndarray) -> Iterator:
    """Find runs of 3 and 4 characters, and also of 1 and 2 in a script without spaces."""
    unspaced = kinds == _UNSPACED_LETTER
    return _runs(points, row, [unspaced, unspaced, True, True])


TOKENISERS = {"words": _word_tokens, "characters": _character_tokens}
