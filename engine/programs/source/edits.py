"""Applies SEARCH/REPLACE blocks to a program."""

import re
from collections import deque
from collections.abc import Iterator

from rapidfuzz import fuzz, process

from evogrove.engine.errors import UserError
from evogrove.engine.text.fences import fenced_body, without_fence

_FORMAT = (
    "Write each edit as:\n"
    "<<<<<<< SEARCH\nlines copied from the program\n=======\nthe new lines\n>>>>>>> REPLACE"
)
_WIDEN = "Add neighbouring lines to SEARCH until it matches one place."
_MARKERS = (
    re.compile(r"\s*<{4,}\s*SEARCH\s*", re.IGNORECASE),
    re.compile(r"\s*={4,}\s*"),
    re.compile(r"\s*>{4,}\s*REPLACE\s*", re.IGNORECASE),
)
_MAX_BLOCKS = 200
_MAX_SHOWN_LINES = 20


def apply_edits(source: str, edits: str) -> str:
    """Apply each block to `source` in turn. A block's SEARCH text must match in just one place.

    Whole lines are tried first, ignoring spaces at their ends, and then any part of a line.
    """
    original = text = _normalised(source)
    blocks = list(_blocks(_normalised(edits)))
    if not 0 < len(blocks) <= _MAX_BLOCKS:
        raise UserError(
            f"The edits hold {len(blocks)} SEARCH/REPLACE blocks, and need 1 to {_MAX_BLOCKS}. "
            + _FORMAT
        )
    for number, (search, replace) in enumerate(blocks, 1):
        label = f"Edit {number}" + (" (applied after those before it)" if number > 1 else "")
        text = _apply(text, search, replace, label)
    if text == original:
        raise UserError("The edits change nothing: the program is the same after them.")
    return text


def clean_program(code: str) -> str:
    """Undo what editors and chat models put around a program."""
    code = _normalised(code)
    return fenced_body(code) or code


def _normalised(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _blocks(edits: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each block's two sides, as lines. Prose and fences between blocks are skipped."""
    opening, divider, closing = _MARKERS
    body: list[str] | None = None
    for number, line in enumerate(edits.split("\n"), 1):
        if opening.fullmatch(line) and body is None:
            body = []
        elif opening.fullmatch(line) or (closing.fullmatch(line) and body is None):
            raise UserError(f"Line {number} of the edits has a marker out of turn. {_FORMAT}")
        elif body is not None and closing.fullmatch(line):
            cuts = [index for index, each in enumerate(body) if divider.fullmatch(each)]
            if len(cuts) > 1:  # the others may underline a heading in a docstring
                cuts = [index for index in cuts if body[index].rstrip() == "======="]
            if len(cuts) != 1:
                raise UserError(
                    f"The block that ends at line {number} of the edits needs exactly one "
                    f"======= line. {_FORMAT}"
                )
            yield without_fence(body[: cuts[0]]), without_fence(body[cuts[0] + 1 :])
            body = None
        elif body is not None:
            body.append(line)
    if body is not None:
        raise UserError(f"The last block has no >>>>>>> REPLACE line. {_FORMAT}")


def _apply(text: str, search: list[str], replace: list[str], label: str) -> str:
    if not any(line.strip() for line in search):
        raise UserError(
            f"{label} has nothing to search for. To add lines, search for a line beside them and "
            "repeat it in the replacement."
        )
    lines = text.split("\n")
    bare = "\n".join(["", *(line.rstrip(" \t") for line in lines), ""])
    for old, new in ((search, replace), _without_blank_edges(search, replace)):
        if places := list(_places("\n".join(["", *map(str.rstrip, old), ""]), bare, label)):
            first = _only_match(places, bare, len(old), label, lines)
            kept = new or ([""] if first + len(old) == len(lines) else [])
            return "\n".join([*lines[:first], *kept, *lines[first + len(old) :]])
    part = "\n".join(old)
    # A match may not begin inside indentation, nor begin or end inside a name or a number.
    before = r"(?<![ \t])" if part[0] in " \t" else r"(?<!\w)" if re.match(r"\w", part) else ""
    after = r"(?!\w)" if re.match(r"\w", part[-1]) else ""
    begins, ends = re.compile(before).match, re.compile(after).match
    places = [
        p for p in _places(part, text, label) if begins(text, p) and ends(text, p + len(part))
    ]
    if places:
        _only_match(places, text, len(old), label, lines)
        return text[: places[0]] + "\n".join(new) + text[places[0] + len(part) :]
    raise UserError(
        f"{label} matches nowhere in the program. The closest lines are:\n{_closest(text, old)}\n"
        "Copy the SEARCH lines exactly, with their indentation, or send the whole program."
    )


def _without_blank_edges(search: list[str], replace: list[str]) -> tuple[list[str], list[str]]:
    """Drop the blank lines around `search`, and as many around `replace`."""
    old, new = deque(search), deque(replace)
    for edge in (0, -1):
        while not old[edge].strip():
            del old[edge]
            if new and not new[edge].strip():
                del new[edge]
    return list(old), list(new)


def _places(part: str, text: str, label: str) -> Iterator[int]:
    """Yield each offset at which `part` begins in `text`, counting matches that overlap."""
    place, compared = -1, 0
    while (place := text.find(part, place + 1)) >= 0:
        if (compared := compared + len(part)) > 20 * len(text):
            raise UserError(f"{label} matches many places in the program. {_WIDEN}")
        yield place


def _only_match(places: list[int], text: str, length: int, label: str, lines: list[str]) -> int:
    """Return the line index of the one match in `text`, or raise UserError if there are more."""
    firsts = [text.count("\n", 0, place) for place in places[:3]]
    if len(places) == 1:
        return firsts[0]
    shown = (_show(lines, max(0, first - 1), min(length, 4) + 2) for first in dict.fromkeys(firsts))
    examples = "\n...\n".join(shown)
    raise UserError(
        f"{label} matches {len(places)} places in the program, such as:\n{examples}\n{_WIDEN}"
    )


def _closest(text: str, search: list[str]) -> str:
    lines = text.split("\n")
    length = min(len(search), _MAX_SHOWN_LINES)

    def window(source: list[str], first: int) -> str:
        return "\n".join(line.strip()[:200] for line in source[first : first + length])

    windows = [window(lines, first) for first in range(len(lines))]
    nearest = process.extractOne(window(search, 0), windows, scorer=fuzz.ratio)
    return _show(lines, nearest[2] if nearest else 0, length)


def _show(lines: list[str], first: int, count: int) -> str:
    shown = enumerate(lines[first : first + count], first + 1)
    return "\n".join(f"{number:4} | {line[:200]}" for number, line in shown)
