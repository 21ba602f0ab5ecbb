"""Computes Bayesian linear regression with unknown noise, as pure functions on arrays."""

from typing import NamedTuple

import numpy as np

# The noise variance's prior: this many imagined rows, of this variance.
_PRIOR_ROWS = 2
_PRIOR_VARIANCE = 0.25


class Posterior(NamedTuple):
    """The weights are normal, with this mean and the covariance `noise * root @ root.T`."""

    mean: np.ndarray
    root: np.ndarray
    noise: float

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.noise * np.square(self.root).sum(1))

    def error(self, rng: np.random.Generator) -> np.ndarray:
        """Return a draw of the weights, less their mean."""
        return np.sqrt(self.noise) * (self.root @ rng.standard_normal(len(self.mean)))


def factorise(tables: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor of [X y]ᵀ[X y] with the priors on its diagonal.

    `tables` is (..., rows, k + 1), with y last. `penalties` is (..., k): each weight's prior
    precision, in units of the noise's. The leading axes broadcast.
    """
    size = tables.shape[-1]
    priors = np.full((*penalties.shape[:-1], size), _PRIOR_ROWS * _PRIOR_VARIANCE)
    priors[..., :-1] = penalties
    return np.linalg.cholesky(tables.mT @ tables + priors[..., None] * np.eye(size))


def log_evidence(factors: np.ndarray, penalties: np.ndarray, rows: int) -> np.ndarray:
    """Return the log marginal likelihood, up to a constant that depends on `rows` alone."""
    logs = np.log(factors.diagonal(axis1=-2, axis2=-1))
    occam = np.log(penalties).sum(-1) / 2 - logs[..., :-1].sum(-1)
    return occam - (rows + _PRIOR_ROWS) * logs[..., -1]


def posterior(factor: np.ndarray, rows: int) -> Posterior:
    root = np.linalg.inv(factor[:-1, :-1]).T
    return Posterior(root @ factor[-1, :-1], root, factor[-1, -1] ** 2 / (rows + _PRIOR_ROWS))


def significance(
    fitted: Posterior, table: np.ndarray, extra: np.ndarray, penalty: float
) -> np.ndarray:
    """Return the z-score that each column of `extra` would have if it alone were added."""
    design, target = table[:, :-1], table[:, -1]
    explained = np.square(extra.T @ design @ fitted.root).sum(1)
    precision = np.square(extra).sum(0) + penalty - explained
    return extra.T @ (target - design @ fitted.mean) / np.sqrt(precision * fitted.noise)
