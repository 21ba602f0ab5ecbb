"""The context that goes with a parent program: g in CCTS Eq. 3, built with no model call."""

import math
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from evogrove.engine.runs.details import ProgramStep
from evogrove.engine.store import Submission

LATEST = 8
_NOTE = 200  # characters that are shown of a summary or a cause
_NONE = -1  # stands for no submission in an array of their numbers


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
    """The changes shown with a parent. Each list has the latest first, and none overlap."""

    lineage: list[Change]  # the changes that led to the parent
    children: list[Change]  # what has been tried on the parent
    improvements: list[Change]  # on the parent's island, like the next two
    setbacks: list[Change]
    failures: list[Change]


def brief_note(text: str) -> str:
    """Shorten a summary or a cause to one line."""
    return " ".join(text.split())[:_NOTE]


def describe_difference(parent: str, child: str) -> str:
    """Count the lines added and removed, in place of a summary that the agent left out."""
    before, after = (Counter(map(str.strip, code.splitlines())) for code in (parent, child))
    del before[""], after[""]
    added, removed = after - before, before - after
    first = "".join(f", first `{line}`" for line in islice(added, 1))
    return f"lines +{added.total()} -{removed.total()}{first}"


class Changes:
    """A run's programs as a family tree, in which a look-up takes the same time at any length.

    Memory holds 20 bytes for each submission. Its texts stay in the store, and `read` fetches
    them. Each list of a `Context` has up to `length` changes.
    """

    def __init__(self, length: int, read: Callable[[int], Awaitable[Submission]]) -> None:
        self._length, self._read = length, read
        # These are indexed by submission number. A failed program's score is NaN.
        self._scores = array("d")
        self._parent, self._last_child, self._elder_sibling = array("i"), array("i"), array("i")
        # More are kept than are shown, as the lineage and the children may claim some of each.
        self._recent: dict[tuple[int, str], deque[Change]] = defaultdict(
            partial(deque, maxlen=max(3 * length, LATEST))
        )

    def score(self, number: int) -> float | None:
        """Return the latest estimate of a program's score, or None if it has none."""
        score = self._scores[number] if number < len(self._scores) else math.nan
        return None if math.isnan(score) else score

    def revise(self, number: int, score: float) -> None:
        self._scores[number] = score

    def describe(self, submission: Submission) -> Change:
        """Return a settled submission as a change to its parent, which must have been added."""
        proposal, outcome = submission.proposal, submission.outcome
        assert outcome is not None
        parent = proposal.draw.parent if proposal.draw else None
        before = None if parent is None else self.score(parent)
        if (score := self.score(submission.number)) is None:
            score = outcome.score
        return Change(
            number=submission.number,
            parent=parent,
            island=proposal.island,
            score=score,
            gain=None if score is None or before is None else score - before,
            summary=brief_note(proposal.summary) or "the initial program",
            cause=brief_note(outcome.error or ProgramStep.of(outcome).cause),
        )

    async def get(self, number: int) -> Change:
        return self.describe(await self._read(number))

    def add(self, change: Change) -> None:
        """Record a change. Changes come in the order settled, which may not be that of numbers."""
        number, parent = change.number, change.parent
        self._scores.extend([math.nan] * (number + 1 - len(self._scores)))
        for column in (self._parent, self._last_child, self._elder_sibling):
            column.extend([_NONE] * (number + 1 - len(column)))
        self._scores[number] = math.nan if change.score is None else change.score
        if parent is None:
            return
        self._parent[number] = parent
        self._elder_sibling[number], self._last_child[parent] = self._last_child[parent], number
        if change.score is None:
            group = "failures"
        else:
            group = "improvements" if change.gain is None or change.gain > 0 else "setbacks"
        self._recent[change.island, group].append(change)

    def ancestry(self, number: int) -> Iterator[int]:
        """Yield a program's number and then its ancestors', leaving out the initial program."""
        while self._parent[number] != _NONE:
            yield number
            number = self._parent[number]

    def _children(self, parent: int) -> Iterator[int]:
        number = self._last_child[parent]
        while number != _NONE:
            yield number
            number = self._elder_sibling[number]

    def latest(self, island: int, *, failed: bool) -> list[Change]:
        groups = ["failures"] if failed else ["improvements", "setbacks"]
        changes = (change for group in groups for change in self._recent[island, group])
        return sorted(changes, key=lambda change: -change.number)[:LATEST]

    async def context(self, parent: int, island: int) -> Context:
        async def first(numbers: Iterable[int]) -> list[Change]:
            return [await self.get(number) for number in islice(numbers, self._length)]

        lineage, children = await first(self.ancestry(parent)), await first(self._children(parent))
        shown = {change.number for change in lineage + children}

        def recent(group: str) -> list[Change]:
            others = (c for c in reversed(self._recent[island, group]) if c.number not in shown)
            return list(islice(others, self._length))

        return Context(lineage, children, *map(recent, ("improvements", "setbacks", "failures")))
