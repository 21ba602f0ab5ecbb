"""Estimates programs' true scores from noisy ones, by generalised least squares.

A reading is its program's true score, plus an effect of its seed that all programs share, plus a
slow drift of the machine, plus noise of its own. The shares of the three in the variance are
learnt by restricted maximum likelihood (REML), so comparisons lean on shared seeds, or on
neighbouring readings, as far as that has been seen to help. A higher score is better.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

# Each row has the seed's share of the variance, the drift's share, and the prior weight of the two.
_SEED_SHARES = np.array([[0, 0, 6], [0.4, 0, 2], [0.8, 0, 1], [0.98, 0, 0.5], [0.9999, 0, 0.5]])
_LEAST_DRIFT = 0.05  # assumed even if none shows, so that timed programs are run in turn
_CLOCK_SHARES = np.array(
    [
        [0, _LEAST_DRIFT, 6],
        [0, 0.5, 2],
        [0, 0.85, 1],
        [0, 0.98, 0.5],
        [0.5, 0.1, 1],
        [0.95, 0.02, 0.5],
    ]
)
_SPREADS = np.array([0.02, 0.5, 12])  # variances of true scores, as multiples of that of a reading
_DRIFT_READINGS = 12  # over which the drift's correlation falls to 1/e
_NEAR = 6  # programs within this many of the leader's deviations are taken to be as noisy as it
_OUTLIER = 2.0  # deviations beyond which a reading loses weight
_STALL = 5.0
_TYPICAL = 2.0  # times the median size of a residual: a little over a normal deviation
_CAUTION = 1
_STEADY = 3  # equal readings which show that a program has no noise
_ROUNDING = 1e-9

# The matrices are small, and BLAS threads would spin on the cores that are being timed.
_on_one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


class Reading(NamedTuple):
    """One evaluation of a program. All programs get the same seed in the same `round`."""

    program: int
    round: int
    score: float


def same(first: float, second: float) -> bool:
    """Say whether two scores differ by no more than rounding."""
    return math.isclose(first, second, rel_tol=_ROUNDING)


class Estimates:
    """The estimates of the `leader`, the `challenger`, and the programs that score near the leader.

    `readings` are in the order taken. With `drifts`, the machine's speed may have changed between
    them. `means` has each program's estimate, `deviation` is that of a reading's own noise,
    `drift` is that of the machine's speed, and `overlap` counts the readings that tell how much of
    a seed's effect programs share.
    """

    @_on_one_thread
    def __init__(
        self, readings: Sequence[Reading], leader: int, challenger: int, *, drifts: bool
    ) -> None:
        scores: dict[int, list[float]] = defaultdict(list)
        for reading in readings:
            scores[reading.program].append(reading.score)
        # A few readings may lie close together by chance, so they are given a longer reach.
        widening = 1 + (6 / len(scores[leader])) ** 3
        centre, reach = np.mean(scores[leader]), _NEAR * widening * np.std(scores[leader])
        near = [
            program
            for program, own in scores.items()
            if program in (leader, challenger) or abs(sum(own) / len(own) - centre) <= reach
        ]
        self.means = {p: scores[p][0] for p in near if _is_steady(scores[p])}
        self._columns = {p: i for i, p in enumerate(p for p in near if p not in self.means)}
        self.deviation, self.drift, self.overlap, self._now = 0.0, 0.0, 0, len(readings)
        self.stalls = False  # some readings lie far from their programs' others
        self._covariance: np.ndarray = np.zeros((len(self._columns),) * 2)
        rows = [(at, *each) for at, each in enumerate(readings) if each.program in self._columns]
        if not rows:
            return
        self._times, programs, self._rounds, values = map(np.array, zip(*rows, strict=True))
        self._design = np.eye(len(self._columns))[[self._columns[p] for p in programs.tolist()]]
        scale = np.abs(values - centre).max() or 1.0
        self._counts = self._design.sum(axis=0)
        self._means = self._fit((values - centre) / scale, drifts) * scale + centre
        self.means |= dict(zip(self._columns, self._means.tolist(), strict=True))
        self.deviation, self.drift = self.deviation * float(scale), self.drift * float(scale)

    def _fit(self, values: np.ndarray, drifts: bool) -> np.ndarray:
        repeated = self._design @ self._counts > 1  # a lone reading says nothing of the noise
        design = self._design[repeated][:, self._counts > 1]
        freedom = len(design) - design.shape[1]
        self.overlap = max(freedom + 1 - len(np.unique(self._rounds[repeated])), 0) * (freedom > 0)
        pairs = np.ix_(repeated, repeated)
        self._shares = self._learn_shares(_CLOCK_SHARES if drifts else _SEED_SHARES, values)
        own = 1 - self._shares.sum()
        correlation = self._correlation(self._shares)
        variance = 0.0
        if freedom:
            projection = _projection(correlation[pairs], design)
            residuals = projection @ values[repeated]
            spread = math.sqrt(max(residuals @ values[repeated] / freedom, 0)) or 1.0
            sizes = residuals / np.sqrt(projection.diagonal()) / spread
            # A stall of the machine is not the program's fault, but a bad seed is.
            if drifts:
                sizes = np.abs(sizes) / np.clip(_TYPICAL * np.median(np.abs(sizes)), 0.25, 1)
                self.stalls = bool(sizes.max() > _STALL)
            excess = np.maximum(sizes / _OUTLIER, 1) ** 4 - 1
            correlation[pairs] += np.diag(own * excess)
            residuals = _projection(correlation[pairs], design) @ values[repeated]
            # The variance is itself uncertain, which widens the errors as in Student's t.
            variance = max(residuals @ values[repeated] / freedom, 0) * (1 + _CAUTION / freedom)
        self._precision = np.linalg.inv(correlation)
        self._covariance = np.linalg.inv(self._design.T @ self._precision @ self._design)
        # Between neighbouring readings, part of the drift acts as noise of their own.
        self._own = own + self._shares[1] * (1 - math.exp(-1 / _DRIFT_READINGS))
        self.deviation = math.sqrt(variance * self._own)
        self.drift = math.sqrt(variance * max(self._shares[1] - _LEAST_DRIFT, 0))
        return self._covariance @ self._design.T @ self._precision @ values

    def _learn_shares(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the posterior mean of the seed's and the drift's shares of the variance.

        Programs' true scores are random effects here. As fixed ones, they would make the first
        seed look easy, since only programs that did well on it are run again.
        """
        same_program = self._design @ self._design.T
        evidence = np.array(
            [
                _likelihoods(
                    self._correlation(row) + _SPREADS[:, None, None] * same_program, values
                )
                for row in table[:, :2]
            ]
        )
        weights = table[:, 2] * np.exp(evidence - evidence.max()).sum(axis=1)
        return weights @ table[:, :2] / weights.sum()

    def _shared(self, shares: np.ndarray, times: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        """Return the correlations of other readings (rows) with these (columns)."""
        drift = np.exp(-np.abs(times[:, None] - self._times) / _DRIFT_READINGS)
        return shares[0] * (rounds[:, None] == self._rounds) + shares[1] * drift

    def _correlation(self, shares: np.ndarray) -> np.ndarray:
        correlation = self._shared(shares, self._times, self._rounds)
        np.fill_diagonal(correlation, 1)
        return correlation

    def _contrast(self, first: int, second: int | None) -> np.ndarray:
        contrast = np.array([(p == first) - (p == second) for p in self._columns], float)
        if second is not None:
            return contrast
        # Programs are measured until they look poor, so only a mean over readings is unbiased.
        others = self._counts * (1 - contrast)
        return contrast - (others / others.sum() if others.any() else contrast)

    def difference(self, first: int, second: int | None) -> tuple[float, float]:
        """Return how far the first program is ahead of the second, and the standard error.

        A `second` of None stands for the field, which is the mean of the other noisy programs.
        """
        contrast, error = self._contrast(first, second), 0.0
        if second is None:
            level = float(-np.minimum(contrast, 0) @ self._means)
            level = level if contrast.any() else self.means[first]
        else:
            level = self.means[second]
        if self.deviation:
            variance = max(contrast @ self._covariance @ contrast, 0) / self._own
            error = self.deviation * math.sqrt(variance)
        return 0.0 if same(self.means[first], level) else self.means[first] - level, error

    def is_noisy(self, program: int) -> bool:
        return program in self._columns

    def worth(self, program: int, round: int, pair: tuple[int, int | None]) -> float:
        """Return how much one more reading would cut the variance of the pair's difference."""
        if program not in self._columns:
            return 0.0
        [shared] = self._shared(self._shares, np.array([self._now]), np.array([round]))
        weights = self._precision @ shared
        news = np.eye(len(self._columns))[self._columns[program]] - self._design.T @ weights
        gain = self._covariance @ news
        return (self._contrast(*pair) @ gain) ** 2 / (1 - shared @ weights + news @ gain)


def _is_steady(scores: Sequence[float]) -> bool:
    return len(scores) >= _STEADY and same(min(scores), max(scores))


def _projection(correlation: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return REML's matrix P, for which y'Py is the weighted sum of squared residuals."""
    precision = np.linalg.inv(correlation)
    weighted = precision @ design
    return precision - weighted @ np.linalg.solve(design.T @ weighted, weighted.T)


def _likelihoods(covariances: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the restricted log likelihood under each matrix, with an unknown mean and scale."""
    both = np.column_stack([np.ones(len(values)), values])
    gram = both.T @ np.linalg.solve(covariances, both[None])
    squares = np.maximum(gram[:, 1, 1] - gram[:, 0, 1] ** 2 / gram[:, 0, 0], _ROUNDING**2)
    volume = np.linalg.slogdet(covariances)[1] + np.log(gram[:, 0, 0])
    return -(volume + (len(values) - 1) * np.log(squares)) / 2
