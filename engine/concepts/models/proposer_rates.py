"""Estimates how often the proposer keeps a concept, adds one unasked, and follows a directive."""

import numpy as np

from evogrove.engine.concepts.models.sample import Sample

# Each prior is a rate, and the number of observations that it weighs as.
_KEEP = (0.9, 5)
_ADD = (0.05, 10)
_FOLLOW = (0.7, 3)
_POOLING = 10  # a concept's own rates start from the common ones, at this weight
_LEAST_FOLLOW = 0.05


class ProposerRates:
    """The rates are estimated from parents and children. `add` and `follow` are by concept."""

    def __init__(self, sample: Sample) -> None:
        self._lineage = lineage = sample.lineage
        child, parent = sample.active, sample.inherited
        directed = sample.directed()
        tried, avoided = directed > 0, directed < 0
        free = (tried @ lineage + avoided @ lineage.T == 0) & sample.has_parent[:, None]

        tips, absent = free & (parent @ lineage == 1), free & (parent == 0)
        self.keep = _rate(child[tips].sum(), tips.sum(), *_KEEP)
        self.add = _pooled((child * absent).sum(0), absent.sum(0), _ADD)

        # The follow rate is the change that directives made, over the most that they could make.
        expected = self.unprompted(parent)
        room = tried * (1 - expected) + avoided * expected
        moved = directed * (child - expected)
        self.follow = np.clip(_pooled(moved.sum(0), room.sum(0), _FOLLOW), _LEAST_FOLLOW, 1)

    def unprompted(self, parents: np.ndarray) -> np.ndarray:
        """Return each concept's chance to be in an undirected child, as (parents, columns).

        A concept is lost only if it and everything active beneath it are all dropped.
        """
        return np.where(parents > 0, 1 - (1 - self.keep) ** (parents @ self._lineage), self.add)


def _rate(
    hits: np.ndarray, trials: np.ndarray, prior: np.ndarray | float, weight: int
) -> np.ndarray:
    return (hits + prior * weight) / (trials + weight)


def _pooled(hits: np.ndarray, trials: np.ndarray, prior: tuple[float, int]) -> np.ndarray:
    return _rate(hits, trials, _rate(hits.sum(), trials.sum(), *prior), _POOLING)
