"""The context that goes with a parent: g in CCTS Eq. 3, built with no model call."""

import marshal
import zlib
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from itertools import islice
from operator import attrgetter

LATEST = 8
_BLOCK = 32


@dataclass(frozen=True, slots=True)
class Change:
    """One evaluated program, as a change to its parent. A higher score is better."""

    number: int
    parent: int | None
    island: int
    score: float | None
    gain: float | None
    summary: str
    cause: str


@dataclass(frozen=True)
class Context:
    """Each list has the latest first, and no change is in two of them."""

    lineage: list[Change]  # the changes that led to the parent
    children: list[Change]  # what has been tried on the parent
    improvements: list[Change]  # on the parent's island, like the next two
    setbacks: list[Change]
    failures: list[Change]


def describe_difference(parent: str, child: str) -> str:
    """Stands in for a summary that the agent left out."""
    before, after = (Counter(map(str.strip, code.splitlines())) for code in (parent, child))
    del before[""], after[""]
    added, removed = after - before, before - after
    first = "".join(f", first `{line}`" for line in islice(added, 1))
    return f"lines +{added.total()} -{removed.total()}{first}"


_values = attrgetter(*(field.name for field in fields(Change)))


@lru_cache(maxsize=64)
def _unpacked(block: bytes) -> list[Change]:
    return [Change(*values) for values in marshal.loads(zlib.decompress(block))]


class _Packed:
    """Changes by number, in compressed blocks: as objects they would fill a long run's memory."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        self._latest: list[Change] = []
        # By number, with -1 for none: its place in the blocks, its latest child, its elder sibling.
        self._places, self._child, self._sibling = array("i"), array("i"), array("i")

    def __getitem__(self, number: int) -> Change:
        if number >= len(self._places) or self._places[number] < 0:
            raise KeyError(number)
        block, place = divmod(self._places[number], _BLOCK)
        return (_unpacked(self._blocks[block]) if block < len(self._blocks) else self._latest)[
            place
        ]

    def add(self, change: Change) -> None:
        number, parent = change.number, change.parent
        for column in (self._places, self._child, self._sibling):
            column.extend([-1] * (number + 1 - len(column)))
        self._places[number] = len(self._blocks) * _BLOCK + len(self._latest)
        if parent is not None:
            self._sibling[number], self._child[parent] = self._child[parent], number
        self._latest.append(change)
        if len(self._latest) == _BLOCK:
            self._blocks.append(zlib.compress(marshal.dumps(list(map(_values, self._latest)))))
            self._latest = []

    def children(self, parent: int) -> Iterator[Change]:
        """The latest first."""
        number = self._child[parent]
        while number >= 0:
            yield self[number]
            number = self._sibling[number]


class Changes:
    """Answers in a time that does not depend on the length of the run."""

    def __init__(self, length: int) -> None:
        self._length = length
        self.by_number = _Packed()
        # Longer than what is shown, as the lineage and the children may claim some of each.
        self._recent: dict[tuple[int, str], deque[Change]] = defaultdict(
            partial(deque, maxlen=max(3 * length, LATEST))
        )

    def add(self, change: Change) -> None:
        self.by_number.add(change)
        if change.parent is None:
            return
        if change.score is None:
            group = "failures"
        else:
            group = "improvements" if change.gain is None or change.gain > 0 else "setbacks"
        self._recent[change.island, group].append(change)

    def ancestry(self, number: int) -> Iterable[Change]:
        """The changes that led to a program, from its own back to the first after the seed."""
        change = self.by_number[number]
        while change.parent is not None:
            yield change
            change = self.by_number[change.parent]

    def latest(self, island: int, *, failed: bool) -> list[Change]:
        groups = ["failures"] if failed else ["improvements", "setbacks"]
        changes = (change for group in groups for change in self._recent[island, group])
        return sorted(changes, key=lambda change: -change.number)[:LATEST]

    def context(self, parent: int, island: int) -> Context:
        shown: set[int] = set()

        def take(changes: Iterable[Change]) -> list[Change]:
            taken = list(islice((c for c in changes if c.number not in shown), self._length))
            shown.update(change.number for change in taken)
            return taken

        return Context(
            lineage=take(self.ancestry(parent)),
            children=take(self.by_number.children(parent)),
            improvements=take(reversed(self._recent[island, "improvements"])),
            setbacks=take(reversed(self._recent[island, "setbacks"])),
            failures=take(reversed(self._recent[island, "failures"])),
        )
