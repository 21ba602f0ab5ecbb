"""This module packs each submission's code as edits to its parent, within a budget of bytes."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rapidfuzz.distance import Indel

# An edit (start, end, lines) replaces the parent's lines from `start` to `end`.
Edit = tuple[int, int, list[str]]


def edits_between(parent: list[str], child: list[str]) -> list[Edit]:
    edits: list[Edit] = []
    for change in Indel.opcodes(parent, child):
        if change.tag != "equal":
            start, lines = change.src_start, child[change.dest_start : change.dest_end]
            if edits and edits[-1][1] == start:
                start, _, earlier = edits.pop()
                lines = earlier + lines
            edits.append((start, change.src_end, lines))
    return edits


def _deflate(value: Any) -> bytes:
    return zlib.compress(json.dumps(value).encode(), 1)


def _inflate(packed: bytes) -> Any:
    return json.loads(zlib.decompress(packed))


@dataclass(frozen=True, slots=True)
class _Held:
    parent: int | None
    whole: bytes
    changed: bytes


class Sources:
    """This holds the sources compressed, which also tells how much each would add to the page."""

    def __init__(self) -> None:
        self._held: dict[int, _Held] = {}

    def add(self, number: int, source: str, parent: int | None, notes: dict[str, Any]) -> None:
        """Add a submission's source. Its `notes` are shown with it, and left out if it is."""
        lines = source.removesuffix("\n").split("\n")
        whole = changed = _deflate({"lines": lines, **notes})
        if parent is not None:
            edits = edits_between(_inflate(self._held[parent].whole)["lines"], lines)
            changed = _deflate({"edits": edits, **notes})
        self._held[number] = _Held(parent, whole, changed)

    def pack(self, first: Iterable[int], budget: int) -> dict[int, dict[str, Any]]:
        """Return the sources that fit in `budget` compressed bytes, trying `first` before the rest.

        Each has `edits` if its parent is among them, and otherwise `lines`.
        """
        chosen: set[int] = set()

        def form(number: int) -> bytes:
            held = self._held[number]
            return held.changed if held.parent in chosen else held.whole

        for number in dict.fromkeys([*first, *self._held]):
            if (cost := len(form(number))) <= budget:
                chosen.add(number)
                budget -= cost
        return {number: _inflate(form(number)) for number in sorted(chosen)}
