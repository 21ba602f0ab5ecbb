"""The metrics, on the device, for many predictions or many resamples at once.

Each takes `predicted` (..., rows, C), which holds a logit for each class or a single number, the
truth `y` (rows,) and row `weights` (..., rows), and gives (...,).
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


def _membership(codes: Tensor, predicted: Tensor) -> Tensor:
    """(..., C, rows)"""
    classes = torch.arange(predicted.shape[-1], device=predicted.device)
    return codes[..., None, :] == classes[:, None]


def _ranked(predicted: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """For each class against the rest, with rows in rising order of score: the weight of each
    positive and each negative, and where each row's run of tied scores starts and ends."""
    positive = _membership(y, predicted)
    if predicted.shape[-1] == 2:
        scores, positive = (predicted[..., 1] - predicted[..., 0])[..., None, :], positive[1:]
    else:
        scores = predicted.log_softmax(-1).mT
    order, start, end, positive, weights = torch.broadcast_tensors(
        *tied_order(scores.contiguous()), positive, weights[..., None, :]
    )
    return (
        (weights * positive).gather(-1, order),
        (weights * ~positive).gather(-1, order),
        start,
        end,
    )


def _before(weights: Tensor, position: Tensor) -> Tensor:
    return torch.nn.functional.pad(weights.cumsum(-1), (1, 0)).gather(-1, position)


def roc_auc(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    positive, negative, start, end = _ranked(predicted, y, weights)
    beaten = (_before(negative, start) + _before(negative, end)) / 2
    return (_mean(beaten, positive) / negative.sum(-1)).nanmean(-1)


def average_precision(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    positive, negative, start, _ = _ranked(predicted, y, weights)
    found, wrong = (w.sum(-1, keepdim=True) - _before(w, start) for w in (positive, negative))
    return _mean(found / (found + wrong).clamp(min=1e-12), positive).nanmean(-1)


def _counts(predicted: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each class, the weight of rows that are in it, are put in it, and both."""
    actual, called = _membership(y, predicted), _membership(predicted.argmax(-1), predicted)
    weights = weights[..., None, :]
    return tuple((rows * weights).sum(-1) for rows in (actual, called, actual & called))  # type: ignore[return-value]


def accuracy(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    return _mean(predicted.argmax(-1) == y, weights)


def balanced_accuracy(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    actual, _, both = _counts(predicted, y, weights)
    return (both / actual).nanmean(-1)


def f1(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Of the positive class; with more than two, the mean over classes."""
    actual, called, both = _counts(predicted, y, weights)
    each = 2 * both / (actual + called)
    return each[..., 1] if predicted.shape[-1] == 2 else each.nanmean(-1)


def log_loss(predicted: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    return _mean(-(predicted.log_softmax(-1).mT * _membership(y, predicted)).sum(-2), weights)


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
    """The metric, negated where lower is better."""
    value = METRICS[metric](predicted, y, torch.ones_like(y) if weights is None else weights)
    return -value if metric in MINIMISED_METRICS else value


def resampled(metric: str, predicted: Tensor, y: Tensor, unit: Tensor, draws: int) -> Tensor:
    """(draws, ...): `score` under the Bayesian bootstrap, which weighs whole units at random."""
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
