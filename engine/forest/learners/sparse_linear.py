"""Ridge and logistic regression on a sparse matrix, with many folds or penalties fitted at once.

One pass over the matrix serves all the models, and that pass is most of the cost.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

_PENALTIES = np.array([0.03, 0.12, 0.5, 2, 8, 64], np.float32)  # A logistic loss takes a quarter.
_TUNING_SAMPLES = 1000
_ITERATIONS = 15, 50  # A small problem gets the latter, so that it takes about `_WORK` products.
_WORK = 10_000_000
_TOLERANCE = 1e-3
_MAX_ELEMENTS = 2**22
_MAX_COLUMNS = 64
_CONSTANT = 0.05
_MAX_LOGIT_STEP = 8


class Totals(NamedTuple):
    """For each row of the matrix and each model, these sum the samples that the row stands for."""

    weights: np.ndarray  # (rows, models, 1)
    targets: np.ndarray  # (rows, models, T), weighted


class Fitted(NamedTuple):
    coefficients: np.ndarray  # (columns, models, T)
    bias: np.ndarray  # (models, T)
    scores: np.ndarray  # (rows, models, T)


def cross_fitted(
    matrix: sparse.csr_array,
    group: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    inner: np.ndarray,
    classes: bool,
    check_time: Callable[[], None],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the coefficients (columns, T), the bias (T,) and out-of-fold scores (samples, T).

    Sample i has row `group[i]` of `matrix`. For classes the targets are ±1 and the scores are
    logits. The result is the mean of the folds' models, with the penalty that suits the first few.
    """
    (rows, columns), (samples, width) = matrix.shape, targets.shape
    targets = ((targets + 1) / 2 if classes else targets).astype(np.float32)
    inner = np.unique(inner, return_inverse=True)[1]
    folds = min(int(inner.max()) + 1, max(3, _MAX_COLUMNS // width))
    inner = inner % folds
    summing = sparse.csr_array(
        (weights.astype(np.float32), (group, np.arange(samples))), (rows, samples)
    )

    def totals(chosen: np.ndarray) -> Totals:
        sums = summing @ (chosen[:, :, None] * targets[:, None]).reshape(samples, -1)
        return Totals((summing @ chosen)[:, :, None], sums.reshape(rows, -1, width))

    def models(left_out: np.ndarray, penalties: np.ndarray) -> Iterator[tuple[np.ndarray, Fitted]]:
        """Fit a model without each of the folds `left_out`, as many at a time as memory allows."""
        step = max(1, _MAX_ELEMENTS // (max(samples, columns) * width))
        for start in range(0, len(left_out), step):
            some = left_out[start : start + step]
            known = totals(inner[:, None] != some)
            yield some, solve(matrix, known, penalties[start : start + step], classes, check_time)

    penalties = _PENALTIES / (4 if classes else 1)
    tuning = min(folds, -(-_TUNING_SAMPLES * folds // samples))
    tried = models(np.arange(tuning).repeat(len(penalties)), np.tile(penalties, tuning))
    losses = [_loss(fit.scores, totals(inner[:, None] == some), classes) for some, fit in tried]
    penalty = penalties[np.concatenate(losses).reshape(tuning, -1).sum(0).argmin()]

    coefficients, bias = np.zeros((columns, width), np.float32), np.zeros(width, np.float32)
    scores = np.zeros_like(targets)
    for some, fit in models(np.arange(folds), penalty.repeat(folds)):
        coefficients += fit.coefficients.sum(1) / folds
        bias += fit.bias.sum(0) / folds
        own = np.isin(inner, some)
        scores[own] = fit.scores[group[own], inner[own] - some[0]]
    return coefficients, bias, scores


def solve(
    matrix: sparse.csr_array,
    totals: Totals,
    penalties: np.ndarray,
    classes: bool,
    check_time: Callable[[], None] = lambda: None,
) -> Fitted:
    """Minimise each model's loss plus penalty / 2 * |coefficients|² by conjugate gradients.

    Directions follow Polak and Ribière, and each step is one Newton step along its direction.
    """
    weights, targets = totals
    shape, total = targets.shape[1:], weights.sum(0)
    bias = targets.sum(0) / (total + 1e-6)
    if classes:
        share = (targets.sum(0) + 0.5) / (total + 1)
        bias = np.log(share / (1 - share) if shape[1] == 1 else share)
    # The last coefficient moves the bias: it has a small constant column, and no penalty.
    constant = np.full((len(weights), 1), _CONSTANT, np.float32)
    matrix = sparse.hstack([matrix, sparse.csr_array(constant)], format="csr")
    coefficients = np.zeros((matrix.shape[1], *shape), np.float32)
    scores = np.zeros_like(targets) + bias
    direction, previous = np.zeros_like(coefficients), np.zeros_like(coefficients)
    before = np.ones(1, np.float32)
    penalties = penalties[:, None]
    for iteration in range(np.clip(_WORK // (matrix.nnz * shape[1]), *_ITERATIONS)):
        check_time()
        means = _means(scores, classes)
        descent = _product(matrix.T, targets - weights * means)
        descent[:-1] -= penalties * coefficients[:-1]
        size = _dot(descent, descent)
        if not iteration:
            goal = _TOLERANCE**2 * size
        if (size <= goal).all():
            break
        direction *= np.maximum(size - _dot(descent, previous), 0) / (before + 1e-20)
        direction += descent
        previous, before = descent, size
        change = _product(matrix, direction)
        curvature = _curvature(change, means, weights, classes)
        curvature += penalties * _dot(direction[:-1], direction[:-1])
        length = _dot(descent, direction) / np.maximum(curvature, 1e-12)
        if classes:
            # Where the loss is nearly flat, a Newton step would go far too far.
            length = np.minimum(
                length, _MAX_LOGIT_STEP / (abs(change).max(0).max(1)[:, None] + 1e-12)
            )
        coefficients += length * direction
        scores += length * change
    return Fitted(coefficients[:-1], bias + _CONSTANT * coefficients[-1], scores)


def _product(matrix: sparse.sparray, x: np.ndarray) -> np.ndarray:
    return (matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return each model's inner product, as (models, 1)."""
    return np.einsum("rmt,rmt->mt", a, b).sum(1, keepdims=True)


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
