"""Migration between islands, and the islands from which a program run draws its parents."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from evogrove.engine.concepts.growing_array import GrowingArray
from evogrove.engine.errors import UserError


class Population(Protocol):
    """An island of programs or of graphs, as migration sees it."""

    steps: int  # how many steps the island has made itself

    @property
    def best(self) -> tuple[float, int] | None:
        """The score and the number of its best member, if any has a score."""

    def receive(self, score: float, member: int) -> None:
        """Take in the best member of another island."""


# A rule is given the islands and the index of the one that has just made a step. It returns the
# indices of the islands that a migrant leaves and reaches, or None if there is no migration.
MigrationRule = Callable[[Sequence[Population], int], tuple[int, int] | None]


def migrate(islands: Sequence[Population], home: int, rule: MigrationRule) -> None:
    """Copy one island's best member to another, if `rule` says so after a step on `home`."""
    if len(islands) > 1 and (route := rule(islands, home)):
        source, destination = route
        if best := islands[source].best:
            islands[destination].receive(*best)


def around_ring(interval: int) -> MigrationRule:
    """Return the rule of CCTS: every `interval` steps, an island receives from the one before."""
    return lambda islands, home: (
        (home - 1, home) if interval and islands[home].steps % interval == 0 else None
    )


def to_weakest(islands: Sequence[Population], home: int) -> tuple[int, int]:
    """Follow the rule of EvoForest: a new best of the run goes to the weakest other island."""
    scores = {i: each.best[0] for i, each in enumerate(islands) if i != home and each.best}
    return home, min(scores, key=scores.__getitem__)


class _ProgramIsland:
    def __init__(self) -> None:
        self.scored = GrowingArray(np.intp)
        self.failed = GrowingArray(np.intp)
        self.best: tuple[float, int] | None = None
        self.steps = 0

    def admit(self, score: float, row: int) -> None:
        if math.isnan(score):
            self.failed.append(row)
        else:
            self.scored.append(row)
            self.best = max(self.best or (score, row), (score, row))

    def receive(self, score: float, member: int) -> None:
        if member not in self.scored.values:
            self.admit(score, member)


class IslandRing:
    """The programs on each island of a ring, as rows of the guide's history."""

    def __init__(self, count: int, interval: int) -> None:
        if count < 1:
            raise UserError(f"A run needs at least one island; {count} were asked for.")
        self._islands = [_ProgramIsland() for _ in range(count)]
        self._rule = around_ring(interval)

    def check(self, island: int) -> None:
        if not 0 <= island < len(self._islands):
            raise UserError(
                f"There is no island {island}. Give one from 0 to {len(self._islands) - 1}."
            )

    def add(self, row: int, score: float, island: int | None) -> None:
        """Place a program on an island, or on all of them if `island` is None."""
        if island is None:
            for each in self._islands:
                each.admit(score, row)
            return
        self._islands[island].admit(score, row)
        self._islands[island].steps += 1
        migrate(self._islands, island, self._rule)

    def revise(self, row: int, scores: np.ndarray) -> None:
        """Find the best again on each island that has `row`, whose score has changed."""
        for island in self._islands:
            if row in (rows := island.scored.values):
                best = int(rows[scores[rows] == scores[rows].max()].max())
                island.best = float(scores[best]), best

    def candidates(self, island: int) -> np.ndarray:
        """Return the rows that may be a parent: those that scored or, if none has, the failures."""
        self.check(island)
        home = self._islands[island]
        rows = home.scored or home.failed
        if not rows:
            raise UserError(f"Island {island} has no program to build on. Submit one first.")
        return rows.values
