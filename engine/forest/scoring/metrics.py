"""The metrics run on the device, for many predictions or many resamples at once.

Each takes `predicted` (..., rows, C), which holds a logit for each class or a single number, the
truth `y` (rows,) and row `weights` (..., rows). It returns a tensor of shape (...,).
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.scoring.ranking import tied_order
from evogrove.engine.forest.settings import MINIMISED_METRICS

Metric = Callable[[Tensor, Tensor, Tensor], Tensor]


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(-1) / weights.sum(-1)


def _one_hot(codes: Tensor, predicted: Tensor) -> Tensor:
    """Return the class `codes` in one-hot form, with shape (..., C, rows)."""
    classes = torch.arange(predicted.shape[-1], device=predicted.device)
    return codes[..., None, :] == classes[:, None]


def _ranked(predicted: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """Sort the rows by rising score, for each class against the rest.

    Return the positives' weights, the negatives' weights, and where each row's ties start and end.
    """
    positive = _one_hot(y, predicted)
    if predicted.shape[-1] == 2:
        scores, positive = (predicted[..., 1] - predicted[..., 0])[..., None, :], positive[1:]
    else:
        scores = predicted.log_softmax(-1).mT
    order, start, end, positive, weights = torch.broadcast_tensors(
        *tied_order(scores.contiguous()), positive, weights[..., None, :]
    )
    positives, negatives = ((weights * side).gather(-1, order) for side in (positive, ~positive))
    return positives, negatives, start, end


def _weight_before(weights: Tensor, position: Tensor) -> Tensor:
    return torch.nn.functional.pad(weights.cumsum(-1), (1, 0)).gather(-1, position)


def roc_auc(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    positive, negative, start, end = _ranked(predicted, y, weights)
    beaten = (_weight_before(negative, start) + _weight_before(negative, end)) / 2
    return (_mean(beaten, positive) / negative.sum(-1)).nanmean(-1)


def average_precision(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    positive, negative, start, _ = _ranked(predicted, y, weights)
    found, wrong = (
        w.sum(-1, keepdim=True) - _weight_before(w, start) for w in (positive, negative)
    )
    return _mean(found / (found + wrong).clamp(min=1e-12), positive).nanmean(-1)


def _counts(predicted: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """Return, for each class, the weight of its actual, predicted and true positives."""
    actual, called = _one_hot(y, predicted), _one_hot(predicted.argmax(-1), predicted)
    weights = weights[..., None, :]
    return tuple((rows * weights).sum(-1) for rows in (actual, called, actual & called))


def accuracy(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    return _mean(predicted.argmax(-1) == y, weights)


def balanced_accuracy(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    actual, _, both = _counts(predicted, y, weights)
    return (both / actual).nanmean(-1)


def f1(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Return the positive class's F1, or the macro average if there are more than two classes."""
    actual, called, both = _counts(predicted, y, weights)
    each = 2 * both / (actual + called)
    return each[..., 1] if predicted.shape[-1] == 2 else each.nanmean(-1)


def log_loss(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    return _mean(-(predicted.log_softmax(-1).mT * _one_hot(y, predicted)).sum(-2), weights)


def rmse(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    return _mean((predicted[..., 0] - y).square(), weights).sqrt()


def r2(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    variance = _mean((y - _mean(y, weights)[..., None]).square(), weights)
    return 1 - rmse(predicted, y, weights).square() / variance


def mae(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    return _mean((predicted[..., 0] - y).abs(), weights)


METRICS: dict[str, Metric] = {
    metric.__name__: metric
    for metric in (
        *(roc_auc, average_precision, accuracy, balanced_accuracy, f1, log_loss),
        *(r2, rmse, mae),
    )
}


def score(metric: str, predicted: Tensor, y: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the metric, negated if lower is better, so that a higher score is always better."""
    value = METRICS[metric](predicted, y, torch.ones_like(y) if weights is None else weights)
    return -value if metric in MINIMISED_METRICS else value


def resampled(metric: str, predicted: Tensor, y: Tensor, unit: Tensor, draws: int) -> Tensor:
    """Return scores (draws, ...) under the Bayesian bootstrap, which reweights whole units."""
    _, unit = unit.unique(return_inverse=True)
    units = int(unit.max()) + 1
    rng = np.random.default_rng(0)
    step = max(1, 2**22 // predicted.numel())
    scores = []
    for start in range(0, draws, step):
        shape = (min(step, draws - start), *[1] * (predicted.dim() - 2), units)
        weights = torch.as_tensor(rng.exponential(size=shape), device=y.device)
        scores.append(score(metric, predicted, y, weights[..., unit]))
    return torch.cat(scores)
