"""Ridge and logistic regression on a sparse matrix, with many folds or penalties fitted at once.

One pass over the matrix serves all the models, and that pass is most of the cost.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

_PENALTIES = np.float32([0.03, 0.12, 0.5, 2, 8, 64])
_ITERATIONS = 20
_TOLERANCE = 1e-3
_MAX_ELEMENTS = 2**22
_MAX_COLUMNS = 64


class Totals(NamedTuple):
    """For each row of the matrix and each model, these sum the training rows that it stands for."""

    weights: np.ndarray  # (rows, models, 1)
    targets: np.ndarray  # (rows, models, T), weighted


def cross_fitted(
    matrix: sparse.csr_array,
    group: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    inner: np.ndarray,
    classes: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the coefficients (columns, T), the bias (T,) and out-of-fold scores (samples, T).

    Sample i has row `group[i]` of `matrix`. For classes the targets are ±1 and the scores are
    logits. The result is the mean of the folds' models, with the penalty that suits the first fold.
    """
    rows, width = matrix.shape[0], targets.shape[1]
    targets = ((targets + 1) / 2 if classes else targets).astype(np.float32)
    inner = np.unique(inner, return_inverse=True)[1]
    folds = min(int(inner.max()) + 1, max(3, _MAX_COLUMNS // width))
    inner = inner % folds

    def totals(chosen: np.ndarray) -> Totals:
        """Sum the samples that are `chosen` (samples, models) for each model."""
        summing = sparse.csr_array(
            (weights.astype(np.float32), (group, np.arange(len(group)))), (rows, len(group))
        )
        sums = summing @ (chosen[:, :, None] * targets[:, None]).reshape(len(group), -1)
        counts = summing @ chosen.astype(np.float32)
        return Totals(counts[:, :, None], sums.reshape(rows, -1, width))

    step = max(1, _MAX_ELEMENTS // (max(len(group), matrix.shape[1]) * width))
    penalties = _PENALTIES / (4 if classes else 1)
    held, losses = totals(inner[:, None] == 0), []
    for start in range(0, len(penalties), step):
        tried = penalties[start : start + step]
        scores = solve(matrix, totals(inner[:, None] != 0 * tried), tried, classes)[2]
        losses += _loss(scores, held, classes).tolist()
    penalty = penalties[np.argmin(losses)]

    coefficients, bias = np.zeros((matrix.shape[1], width), np.float32), np.zeros(width, np.float32)
    left_out = np.zeros_like(targets)
    for start in range(0, folds, step):
        some = np.arange(start, min(folds, start + step))
        fitted = solve(matrix, totals(inner[:, None] != some), penalty.repeat(len(some)), classes)
        coefficients += fitted[0].sum(1) / folds
        bias += fitted[1].sum(0) / folds
        own = np.isin(inner, some)
        left_out[own] = fitted[2][group[own], inner[own] - start]
    return coefficients, bias, left_out


def solve(
    matrix: sparse.csr_array, totals: Totals, penalties: np.ndarray, classes: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Minimise each model's loss plus penalty / 2 * |coefficients|² by conjugate gradients.

    Return the coefficients (columns, models, T), the biases (models, T) and the scores
    (rows, models, T). Each step goes as far as one Newton step along its direction says.
    """
    weights, targets = totals
    shape = targets.shape[1:]
    total = weights.sum(0) + 1e-6
    bias = targets.sum(0) / total
    if classes:
        bias = (targets.sum(0) + 0.5) / (total + 1)
        bias = np.log(bias / (1 - bias) if shape[1] == 1 else bias)
    # The last row is the bias, as the coefficient of a small constant column with no penalty.
    constant = np.float32(0.05)
    matrix = sparse.hstack([matrix, np.full((len(weights), 1), constant)], format="csr")
    coefficients = np.zeros((matrix.shape[1], *shape), np.float32)
    scores = np.zeros_like(targets) + bias
    direction, previous, before = np.zeros_like(coefficients), np.zeros_like(coefficients), np.inf
    penalties = penalties[:, None]
    for iteration in range(_ITERATIONS):
        means = _means(scores, classes)
        residuals = (targets - weights * means).reshape(len(means), -1)
        descent = (matrix.T @ residuals).reshape(coefficients.shape)
        descent[:-1] -= penalties * coefficients[:-1]
        size = _dot(descent, descent)
        if not iteration:
            goal = _TOLERANCE**2 * size
        if (size <= goal).all():
            break
        direction *= np.maximum(size - _dot(descent, previous), 0) / (before + 1e-30)
        direction += descent
        previous, before = descent, size
        change = (matrix @ direction.reshape(len(direction), -1)).reshape(scores.shape)
        curvature = _curvature(change, means, weights, classes)
        curvature += penalties * _dot(direction[:-1], direction[:-1])
        length = _dot(descent, direction) / (curvature + 1e-30)
        coefficients += length * direction
        scores += length * change
    return coefficients[:-1], bias + constant * coefficients[-1], scores


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return each model's inner product, as (models, 1)."""
    flat = (
        np.einsum(
            "rc,rc->c",
            a.reshape(len(a), a[0].size if len(a) else 0),
            b.reshape(len(b), b[0].size if len(b) else 0),
        )
        if len(a)
        else np.zeros(a.shape[1:], np.float32)
    )
    return flat.reshape(a.shape[1:]).sum(1, keepdims=True)


def _means(scores: np.ndarray, classes: bool) -> np.ndarray:
    if not classes:
        return scores
    if scores.shape[2] == 1:
        return (np.tanh(scores / 2) + 1) / 2
    odds = np.exp(scores - scores.max(2, keepdims=True))
    return odds / odds.sum(2, keepdims=True)


def _curvature(
    change: np.ndarray, means: np.ndarray, weights: np.ndarray, classes: bool
) -> np.ndarray:
    """Return the loss's second derivative along a `change` of the scores, as (models, 1)."""
    if not classes:
        return _dot(weights * change, change)
    expected = (means * change).sum(2, keepdims=True)
    return _dot(weights * means * change, change) - _dot(weights * expected, expected)


def _loss(scores: np.ndarray, totals: Totals, classes: bool) -> np.ndarray:
    """Return each model's loss, up to a constant."""
    if not classes:
        partition = scores**2 / 2
    elif scores.shape[2] == 1:
        partition = np.logaddexp(0, scores)
    else:
        partition = np.logaddexp.reduce(scores, 2, keepdims=True)
    return (totals.weights * partition).sum((0, 2)) - (totals.targets * scores).sum((0, 2))
