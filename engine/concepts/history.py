"""Stores everything that has been observed, as arrays with one row per observation."""

import math
from array import array
from collections.abc import Mapping, Sequence

import numpy as np

from evogrove.engine.concepts.growing_array import GrowingArray
from evogrove.engine.concepts.settings import MAX_DIRECTIVES
from evogrove.engine.concepts.tree import GrowingTree

NO_PARENT = -1
_MAX_METRICS = 16


class History:
    """A history holds each observation's score and concepts. A failure's score is NaN.

    With `differences`, a score is the change that a mutation made, not a whole program's score.
    """

    def __init__(self, tree: GrowingTree, *, differences: bool = False) -> None:
        self.tree = tree
        self.differences = differences
        self._named, self._named_starts = array("i"), array("q", [0])
        # A directive is stored as its node to try, its negated node to avoid, or 0 for none.
        self._asked = GrowingArray(np.int32)
        self.metrics: dict[str, GrowingArray] = {}
        self._scores = GrowingArray(float)
        self._parents = GrowingArray(np.intp)
        self._counts: np.ndarray
        self._counted: int
        self._forget_closures()

    def __len__(self) -> int:
        return len(self._named_starts) - 1

    def named(self, row: int) -> tuple[int, ...]:
        """Return the nodes that a row named, as they were before any later merge."""
        return tuple(self._named[self._named_starts[row] : self._named_starts[row + 1]])

    @property
    def scores(self) -> np.ndarray:
        return self._scores.values

    @property
    def parents(self) -> np.ndarray:
        """Return the row of each row's parent, or NO_PARENT."""
        return self._parents.values

    def add(
        self,
        concepts: Sequence[str],
        score: float | None,
        parent: int = NO_PARENT,
        asked: tuple[tuple[int, bool], ...] = (),
        metrics: Mapping[str, float] | None = None,
    ) -> int:
        """Append an observation and return its row."""
        row = len(self)
        self._named.extend([self.tree.add(concept) for concept in concepts])
        self._named_starts.append(len(self._named))
        signed = [node if present else -node for node, present in asked]
        self._asked.extend((signed + [0] * MAX_DIRECTIVES)[:MAX_DIRECTIVES])
        self._scores.append(_finite(score))
        self._parents.append(parent)
        metrics = metrics or {}
        for name in sorted(metrics.keys() - self.metrics.keys()):
            if len(self.metrics) < _MAX_METRICS:
                self.metrics[name] = GrowingArray(float)
                self.metrics[name].extend(np.full(row, np.nan))
        for name, column in self.metrics.items():
            column.append(_finite(metrics.get(name)))
        if self._moves == self.tree.moves:
            self._extend_closures()
        return row

    def active(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's concepts and their ancestors, as nodes[starts[i]:starts[i + 1]].

        Each row has the root, so none is empty.
        """
        if self._moves != self.tree.moves:
            self._forget_closures()
            self._extend_closures()
        return self._nodes.values, self._starts.values

    def nodes_of(self, row: int) -> np.ndarray:
        nodes, starts = self.active()
        return nodes[starts[row] : starts[row + 1]]

    def entries(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return two arrays over these rows' active concepts: the index in `rows`, and the node."""
        nodes, starts = self.active()
        lengths = starts[rows + 1] - starts[rows]
        places = np.repeat(np.arange(len(rows)), lengths)
        shifts = starts[rows] - (np.cumsum(lengths) - lengths)
        return places, nodes[np.arange(len(places)) + shifts[places]]

    def directives(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, for each directive, its index in `rows`, its node, and 1 (try) or -1 (avoid)."""
        asked = self._asked.values.reshape(-1, MAX_DIRECTIVES)[rows]
        signed = asked[asked != 0]
        nodes = np.abs(signed)
        if self.tree.moves:
            nodes = np.fromiter(map(self.tree.current, nodes.tolist()), np.intp)
        return np.nonzero(asked)[0], nodes, np.sign(signed)

    def counts(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Count, for each node, the `rows` (by default all) where it is active (CCTS Eq. 18)."""
        if rows is not None:
            return np.bincount(self.entries(rows)[1], minlength=self.tree.size)
        nodes = self.active()[0]
        counts = np.bincount(nodes[self._counted :], minlength=self.tree.size)
        counts[: len(self._counts)] += self._counts
        self._counts, self._counted = counts, len(nodes)
        return counts.copy()

    def totals(self, by_node: np.ndarray) -> np.ndarray:
        """Sum `by_node` over each row's active nodes."""
        nodes, starts = self.active()
        return np.add.reduceat(by_node[nodes], starts[:-1])

    def _forget_closures(self) -> None:
        self._moves = self.tree.moves
        self._nodes = GrowingArray(np.int32)
        self._starts = GrowingArray(np.intp)
        self._starts.append(0)
        self._counts, self._counted = np.zeros(0, np.intp), 0

    def _extend_closures(self) -> None:
        for row in range(len(self._starts) - 1, len(self)):
            self._nodes.extend(self.tree.closure(self.named(row)))
            self._starts.append(len(self._nodes))


def top(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` largest values, largest first. Later ones win ties."""
    places = np.arange(len(values))
    if len(values) > count:
        places = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return places[np.argsort(values[places], kind="stable")[::-1][:count]]


def _finite(value: float | None) -> float:
    return value if value is not None and math.isfinite(value) else math.nan
