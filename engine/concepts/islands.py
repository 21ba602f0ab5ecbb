"""Islands in a ring: who may be a parent where, and the migration of each island's best."""

import math

import numpy as np

from evogrove.engine.concepts.growing_array import GrowingArray
from evogrove.engine.errors import UserError


class _Island:
    def __init__(self) -> None:
        self.scored = GrowingArray(np.intp)
        self.failed = GrowingArray(np.intp)
        self.best: tuple[float, int] | None = None
        self.born = 0

    def admit(self, score: float, row: int) -> None:
        if math.isnan(score):
            self.failed.append(row)
        else:
            self.scored.append(row)
            self.best = max(self.best or (score, row), (score, row))


class IslandRing:
    """After every `interval` programs of its own, an island takes in the best of the one before."""

    def __init__(self, count: int, interval: int) -> None:
        if count < 1:
            raise UserError(f"A run needs at least one island; {count} were asked for.")
        self._islands = [_Island() for _ in range(count)]
        self._interval = interval

    def check(self, island: int) -> None:
        if not 0 <= island < len(self._islands):
            raise UserError(
                f"There is no island {island}. Give one from 0 to {len(self._islands) - 1}."
            )

    def add(self, row: int, score: float, island: int | None) -> None:
        """Places a row on an island, or with None on all of them."""
        if island is None:
            for each in self._islands:
                each.admit(score, row)
            return
        home, neighbour = self._islands[island], self._islands[island - 1]
        home.admit(score, row)
        home.born += 1
        if self._interval and home.born % self._interval == 0 and neighbour.best:
            score, row = neighbour.best
            if neighbour is not home and row not in home.scored.values:
                home.admit(score, row)

    def candidates(self, island: int) -> np.ndarray:
        """The rows that may be a parent: those that scored or, until one has, the failures."""
        self.check(island)
        home = self._islands[island]
        rows = home.scored or home.failed
        if not rows:
            raise UserError(f"Island {island} has no program to build on. Submit one first.")
        return rows.values
