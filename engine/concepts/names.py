"""Normalises a concept's name, and decides when two spellings name one idea."""

import re
import unicodedata
from functools import lru_cache

from rapidfuzz.distance import OSA

from evogrove.engine.errors import UserError

MAX_CONCEPTS = 32
MAX_DEPTH = 8
MAX_LENGTH = 160

_EXAMPLE = "such as optimisation/gradient/slsqp"
_FILLERS = frozenset({"a", "an", "the", "of"})
_LOOSE_HYPHEN = re.compile(r"(?<!\d)-|-(?!\d)")  # between digits it keeps numbers apart
_SHORTEST_WITH_TYPO = 7
_SPELLINGS = (
    (re.compile(r"(?<=..[iy])z(?=e|ing|ation)"), "s"),
    (re.compile(r"(?<=...)our"), "or"),
    (re.compile(r"(?<=..[tb])re(?=s?$)"), "er"),
    (re.compile(r"(?<=..)ies$"), "y"),
    (re.compile(r"(?<=ch|sh|ss)es$"), ""),
    (re.compile(r"(?<=..[^sui])s$"), ""),
    (re.compile(r"(?<=....)(?:ation|ing|ed)$|(?<=.....)e$"), ""),
    (re.compile(r"(?<=...)ll$"), "l"),
)


def _is_kept(character: str) -> bool:
    # The signs tell apart names such as a*, c++, k-means++ and 0.5.
    return character in "+*.#" or unicodedata.category(character)[0] in "LNM"


def split(name: str) -> tuple[str, ...]:
    """Return a path's segments, in lower case and with hyphens between words."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    segments = []
    for part in re.split(r"[/\\]", folded):
        words = "".join(c if _is_kept(c) else " " for c in part).split()
        if any(c.isalnum() for c in part):
            segments.append("-".join(words).strip(".-"))
    if not segments:
        raise UserError(
            f"The concept {name[:40]!r} has no letter or digit. Give a path, {_EXAMPLE}."
        )
    return tuple(segments)


def checked(name: str) -> tuple[str, ...]:
    """Split a name that comes from outside, and refuse one that is too long or too deep."""
    check_length(name.strip())
    segments = split(name)
    check_path("/".join(segments))
    return segments


def check_length(path: str) -> None:
    if len(path) > MAX_LENGTH:
        raise UserError(
            f"The concept {path[:40]!r}... has {len(path)} characters; the limit is {MAX_LENGTH}. "
            f"Give a short path, {_EXAMPLE}."
        )


def check_path(path: str) -> None:
    """Refuse a canonical path that is too long or too deep."""
    check_length(path)
    if (depth := path.count("/") + 1) > MAX_DEPTH:
        raise UserError(
            f"The concept {path!r} is {depth} levels deep; the limit is {MAX_DEPTH}. "
            "Leave out some levels."
        )


def _words(segment: str) -> list[str]:
    words = segment.split("-")
    # A last word is never a filler: variant-a is not variant.
    return [word for word in words[:-1] if word not in _FILLERS] + words[-1:]


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    for pattern, replacement in _SPELLINGS:
        word = pattern.sub(replacement, word)
    return word


def key(segment: str) -> str:
    """Reduce a segment to a key that ignores hyphens, endings, and British or American spelling."""
    return _LOOSE_HYPHEN.sub("", "-".join(_stem(word) for word in _words(segment)))


def alike(first: str, second: str) -> bool:
    """Say whether two segments differ only in hyphens, in word order or by one typing error."""
    if _LOOSE_HYPHEN.sub("", first) == _LOOSE_HYPHEN.sub("", second):
        return True
    ours, theirs = _words(first), _words(second)
    if len(ours) != len(theirs):
        return False
    if len(ours) == 2 and all(word.isalpha() for word in ours) and _reordered(ours, theirs):
        return True
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if _stem(a) != _stem(b)]
    return len(differing) == 1 and _is_typo(*differing[0])


def _reordered(ours: list[str], theirs: list[str]) -> bool:
    # Order carries the meaning in short pairs such as min-max, and in longer phrases such as
    # coarse-to-fine.
    stems = [_stem(word) for word in ours]
    return sum(map(len, ours)) > 8 and stems[::-1] == [_stem(word) for word in theirs]


def _is_typo(first: str, second: str) -> bool:
    """Say whether one letter after the first was dropped, added or swapped with its neighbour.

    A replaced letter or a new first letter too often makes another word: quantile and quartile,
    symmetric and asymmetric.
    """
    return (
        min(len(first), len(second)) >= _SHORTEST_WITH_TYPO
        and (first + second).isalpha()
        and first[0] == second[0]
        and (len(first) != len(second) or sorted(first) == sorted(second))
        and OSA.distance(first, second, score_cutoff=1) == 1
    )
