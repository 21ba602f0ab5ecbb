"""Estimates what each concept, and each pair of concepts, adds to the score.

The model is  y - c·y' = (x - c·x')·w + level + noise,  where x holds a row's concepts and pairs,
y is its scaled score, and a prime marks the parent. With the carry c at 0 a program's concepts
explain its whole score; at 1 only what changed is credited, with the change in score. The carry
and the prior's strength are chosen by the evidence.
"""

import numpy as np

from evogrove.engine.concepts.history import History
from evogrove.engine.concepts.models import regression
from evogrove.engine.concepts.models.sample import Sample
from evogrove.engine.concepts.values import ConceptPair

_CARRIES = np.array([0.0, 0.5, 1.0])
_PENALTIES = np.array([0.3, 1.0, 3.0])
_WIDENING = 2.5  # multiplies the best-fitting prior variance, so that one trial counts for more
_LEVEL_PENALTY = 0.01
_FAILURE_WEIGHT = 0.3  # a failure is often a slip in the code, and no fault of its concepts
_PAIRS_TESTED = 8
_PAIR_SUPPORT = 3  # rows with both concepts, and with each alone
_PAIR_ODDS = 12.0  # the prior odds against a pair, for each pair that was screened
_PAIR_SHOWN = 2.0
_RESIDUAL_ROWS = 4000  # the latest, so that a step costs the same however long the run is


class UtilityModel:
    """This is the posterior for a history. Weights are in standard deviations of the score."""

    def __init__(self, history: History) -> None:
        self.sample = sample = Sample(history)
        self.width = len(sample.nodes)
        self.pairs = np.zeros((2, 0), np.intp)
        failed = np.isnan(history.scores[sample.rows])
        self._root_weights = np.sqrt(np.where(failed, _FAILURE_WEIGHT, 1.0))[:, None]

        count = len(sample.rows)
        tables, penalties = self._tables(_CARRIES), self._penalties(_PENALTIES)
        factors = regression.factorise(tables[:, None], penalties)
        evidence = regression.log_evidence(factors, penalties, count)
        i, j = np.unravel_index(evidence.argmax(), evidence.shape)
        self.carry, self.penalty = float(_CARRIES[i]), float(_PENALTIES[j])
        self.posterior = regression.posterior(factors[i, j], count)

        self.pairs = self._find_pairs(tables[i])
        table = self._tables(_CARRIES[[i]]) if self.pairs.size else tables[[i]]
        factors = regression.factorise(table, self._penalties(_PENALTIES[[j]] / _WIDENING))
        self.posterior = regression.posterior(factors[0], count)

    def predict(self, active: np.ndarray) -> np.ndarray:
        """Return the part of the score that concepts explain, up to a constant."""
        return self._features(active) @ self.posterior.mean[:-2]

    def effects(self, weights: np.ndarray, active: np.ndarray) -> np.ndarray:
        """Return each concept's worth beside each program's others, as (programs, columns)."""
        effects = weights[: self.width] + np.zeros_like(active)
        for first, second, weight in zip(*self.pairs, weights[self.width : -2], strict=True):
            effects[:, first] += weight * active[:, second]
            effects[:, second] += weight * active[:, first]
        return effects

    def utilities(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's utility and its standard deviation.

        A concept outside the sample gets its share of what the model leaves unexplained.
        """
        sample, history = self.sample, self.sample.history
        mean = np.zeros(history.tree.size)
        mean[sample.nodes] = self.posterior.mean[: self.width]
        evidence = history.counts() + self.penalty
        outside = (sample.columns == self.width) & history.tree.live()
        if len(history) and outside.any():
            rows = np.arange(max(len(history) - _RESIDUAL_ROWS, 0), len(history))
            places, nodes = history.entries(rows)
            residuals = sample.scaled(rows) - np.bincount(places, mean[nodes])
            if not history.differences:
                residuals -= residuals.mean()
            shares = residuals / np.maximum(np.bincount(places, outside[nodes]), 1)
            sums = np.bincount(nodes, shares[places], len(mean))
            evidence = np.bincount(nodes, minlength=len(mean)) + self.penalty
            mean[outside] = (sums / evidence)[outside]
        deviation = np.sqrt(max(self.posterior.noise, 1.0) / evidence)
        deviation[sample.nodes] = self.posterior.deviation[: self.width]
        # A concept of a pair is worth more or less with its partner: give its mean worth.
        usual = sample.active.sum(0, keepdims=True) / max(len(sample.rows), 1)
        mean[sample.nodes] = self.effects(self.posterior.mean, usual)[0]
        return mean, deviation

    def synergies(self) -> list[ConceptPair]:
        """Return the pairs that give more together than apart, the surest first."""
        sample, paths = self.sample, self.sample.history.tree.paths
        means = self.posterior.mean[self.width : -2]
        deviations = self.posterior.deviation[self.width : -2]
        found = [
            ConceptPair(
                first=paths[sample.nodes[first]],
                second=paths[sample.nodes[second]],
                utility=mean,
                uncertainty=deviation,
                count=int(sample.active[:, first] @ sample.active[:, second]),
            )
            for first, second, mean, deviation in zip(*self.pairs, means, deviations, strict=True)
            if mean > _PAIR_SHOWN * deviation
        ]
        return sorted(found, key=lambda pair: -pair.utility / pair.uncertainty)

    def _features(self, active: np.ndarray) -> np.ndarray:
        if not self.pairs.size:
            return active
        return np.hstack([active, _products(active, self.pairs)])

    def _tables(self, carries: np.ndarray) -> np.ndarray:
        """Build a table for each carry: the features, two columns for the level, and the target."""
        sample = self.sample
        own, parents = np.zeros((2, len(sample.rows), self.width + self.pairs.shape[1] + 3))
        own[:, :-3], parents[:, :-3] = map(self._features, (sample.active, sample.inherited))
        # A gain has no level: no change is worth nothing.
        own[:, -3] = not sample.history.differences
        parents[:, -2] = sample.has_parent
        own[:, -1], parents[:, -1] = sample.values, sample.parent_values
        return (own - carries[:, None, None] * parents) * self._root_weights

    def _penalties(self, strengths: np.ndarray) -> np.ndarray:
        penalties = np.repeat(strengths[:, None], self.width + self.pairs.shape[1] + 2, axis=1)
        penalties[:, -2:] = _LEVEL_PENALTY
        return penalties

    def _find_pairs(self, table: np.ndarray) -> np.ndarray:
        """Screen every pair against the residuals at once, and then test the likeliest exactly."""
        active, inherited = self.sample.active, self.sample.inherited
        both = active.T @ active
        # This also rules out a concept and its ancestor, as the first is never alone.
        alone = both.diagonal() - both >= _PAIR_SUPPORT
        first, second = np.nonzero(alone & alone.T & (both >= _PAIR_SUPPORT))
        candidates = np.stack([first, second])[:, first < second]
        if not candidates.size:
            return candidates
        residuals = (
            table[:, -1:] - table[:, :-1] @ self.posterior.mean[:, None]
        ) * self._root_weights
        usual = active.mean(0)
        own, parents = active - usual, inherited - usual
        moments = own.T @ (own * residuals) - self.carry * parents.T @ (parents * residuals)
        spreads = np.square(own).T @ np.square(own)
        promise = np.square(moments[*candidates]) / spreads[*candidates]
        candidates = candidates[:, np.argsort(-promise.round(9), kind="stable")[:_PAIRS_TESTED]]
        extra = _products(active, candidates) - self.carry * _products(inherited, candidates)
        scores = regression.significance(
            self.posterior, table, extra * self._root_weights, self.penalty
        )
        return candidates[:, np.square(scores) > 2 * np.log(_PAIR_ODDS * len(promise))]


def _products(active: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return active[:, pairs[0]] * active[:, pairs[1]]
