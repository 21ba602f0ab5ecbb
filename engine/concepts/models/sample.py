"""Selects the bounded part of a history that is modelled jointly, as dense matrices."""

import numpy as np

from evogrove.engine.concepts.history import NO_PARENT, History, top
from evogrove.engine.concepts.models import scaling

# These bound the cost of a draw, however long the run.
RECENT_ROWS = 256
BEST_ROWS = 64
COLUMNS = 96

_FOREMOST = 8  # the concepts of this many latest and best rows come first, however rare


class Sample:
    """A sample holds the latest and the best rows, with a column for each much-used concept.

    `active` and `inherited` are (rows, columns), for each row and for its parent. Column j is the
    concept `nodes[j]`, and `lineage[i, j]` is 1 where j is i or an ancestor of it.
    """

    def __init__(self, history: History) -> None:
        self.history = history
        tree, count = history.tree, len(history)
        self.rows = np.arange(max(count - RECENT_ROWS, 0), count)
        if count > RECENT_ROWS:
            self.rows = np.union1d(self._best(BEST_ROWS), self.rows)
        uses = history.counts(self.rows)
        if np.count_nonzero(uses[1:]) > COLUMNS:
            foremost = np.union1d(self._best(_FOREMOST), self.rows[-_FOREMOST:])
            uses += len(self.rows) * history.counts(foremost)
        used = np.flatnonzero(uses[1:]) + 1
        self.nodes = used[np.argsort(-uses[used], kind="stable")[:COLUMNS]]

        # A concept with no column goes to a spare last one, which is cut off.
        width = len(self.nodes)
        self.columns = np.full(tree.size, width)
        self.columns[self.nodes] = np.arange(width)
        lineages = [tree.lineages[node] for node in self.nodes.tolist()]
        places = np.repeat(np.arange(width), [len(lineage) for lineage in lineages])
        self.lineage = self._dense(width, places, [node for each in lineages for node in each])

        parents = history.parents[self.rows]
        self.has_parent = parents != NO_PARENT
        both = np.concatenate([self.rows, np.maximum(parents, 0)])
        present = np.stack([np.ones(len(parents)), self.has_parent])
        active = self.design(both).reshape(2, len(parents), width) * present[..., None]
        self.active, self.inherited = active
        self.values, self.parent_values = self.scaled(both).reshape(2, len(parents)) * present

    def design(self, rows: np.ndarray) -> np.ndarray:
        """Return the design matrix of any rows of the history, with 1 where a column is active."""
        return self._dense(len(rows), *self.history.entries(rows))

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        """Return the scores of any rows of the history, on the sample's scale."""
        scale = scaling.standardise_gains if self.history.differences else scaling.standardise
        return scale(self.history.scores[rows], self.history.scores[self.rows])

    def directed(self) -> np.ndarray:
        """Return (rows, columns), with 1 where a row was told to try a concept and -1 to avoid."""
        places, nodes, signs = self.history.directives(self.rows)
        return self._dense(len(self.rows), places, nodes, signs)

    def _best(self, count: int) -> np.ndarray:
        return top(np.fmax(self.history.scores, -np.inf), count)

    def _dense(
        self,
        height: int,
        places: np.ndarray,
        nodes: np.ndarray | list[int],
        values: np.ndarray | float = 1.0,
    ) -> np.ndarray:
        matrix = np.zeros((height, len(self.nodes) + 1))
        matrix[places, self.columns[nodes]] = values
        return matrix[:, :-1]
