"""Calibration turns the readout's scores into predictions. It uses only the training rows."""

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import sample_of
from evogrove.engine.forest.learners.scaling import MARGIN
from evogrove.engine.forest.runtime.fit_apply import Learned, log_shares, to_logits

_NEWTON_STEPS = 16
_MAX_ROWS = 20_000
_MIN_SLOPE = 1e-3
_PRIOR_POWER = {"balanced_accuracy": 1.0, "f1": 0.5}
"""These metrics favour rare classes, so a decision divides by this power of the class prior."""


def learn_link(
    left_out: Tensor, y: Tensor, classes: int, metric: str, weights: Tensor | None = None
) -> Learned:
    """Fit the state of `linked_prediction` to leave-one-out scores of shape (..., rows, T)."""
    if not classes:
        low, high = y.min(), y.max()
        margin = MARGIN * (high - low)
        # A target that never changed its sign is not predicted to.
        return {
            "mean": y.mean(),
            "spread": y.std(),
            "low": torch.where(low >= 0, (low - margin).maximum(low / 2), low - margin),
            "high": torch.where(high <= 0, (high + margin).minimum(high / 2), high + margin),
        }
    one_hot = (y[:, None] == torch.arange(classes, device=y.device)).double()
    weights = torch.ones_like(one_hot[:, 0]) if weights is None else weights
    log_prior = ((weights @ one_hot + 0.5) / (len(y) + 0.5 * classes)).log()
    rows = sample_of(y, _MAX_ROWS)
    # The only row of a class was scored by a fit that never saw that class, so it tells nothing.
    weights = weights * (one_hot @ one_hot.sum(0) > 1)
    link = _platt(left_out[..., rows, :], one_hot[rows], weights[rows, None], log_prior)
    return link | {"lean": -_PRIOR_POWER.get(metric, 0.0) * log_prior}


def _platt(left_out: Tensor, one_hot: Tensor, weights: Tensor, log_prior: Tensor) -> Learned:
    """Fit Platt calibration by Newton's method: two slopes, and a bias for each class.

    One slope is of the scores, which suits a linear model. The other is of their logarithms, which
    suits scores that are probabilities already.
    """
    rows, classes = one_hot.shape
    # As in Platt's method, softened labels keep the slopes finite where classes separate. With
    # many small classes that would drown the labels, so the share is as for two classes.
    smoothing = 1 / (one_hot @ one_hot.sum(0) * classes / 2 + 2)[:, None]
    soft_labels = one_hot * (1 - smoothing) + (1 - one_hot) * smoothing / (classes - 1)
    x = torch.stack([to_logits(left_out, 1, 0), log_shares(left_out)], -3)
    centre = x.mean(-2, keepdim=True)
    x = x - centre
    point = torch.cat([log_prior.new_zeros(2), log_prior]).expand(*x.shape[:-3], -1)
    # A weak prior holds each bias near its class's share, which a class of few rows cannot tell.
    anchor = torch.cat(
        [
            log_prior.new_full((2,), 1e-6 * rows),
            1e-6 * rows + 0.3 / (weights * one_hot).sum(0).clamp(min=3e-4, max=1),
        ]
    )
    lengths = 0.25 ** torch.arange(3, device=x.device).view(-1, *[1] * point.dim())
    start = point

    def log_probabilities(at: Tensor) -> Tensor:
        return ((x * at[..., :2, None, None]).sum(-3) + at[..., None, 2:]).log_softmax(-1)

    for _ in range(_NEWTON_STEPS):
        p = log_probabilities(point).exp()
        error, mass = (p - soft_labels) * weights, p * weights
        gradient = torch.cat([(error[..., None, :, :] * x).sum((-2, -1)), error.sum(-2)], -1)
        gradient = gradient + anchor * (point - start)
        deviation = x - (p[..., None, :, :] * x).sum(-1, keepdim=True)
        weighted = mass[..., None, :, :] * deviation
        mixed = weighted.sum(-2)
        top = torch.cat([weighted.flatten(-2) @ deviation.flatten(-2).mT, mixed], -1)
        rest = torch.cat([mixed.mT, torch.diag_embed(mass.sum(-2)) - p.mT @ mass], -1)
        hessian = torch.cat([top, rest], -2) + anchor.diag()
        # A slope that would turn negative stays at 0, so that a higher score is never less likely.
        free = (point > 0) | (gradient < 0) | (torch.arange(classes + 2, device=x.device) > 1)
        hessian = torch.where(free[..., None] & free[..., None, :], hessian, anchor.diag())
        step = torch.linalg.solve_ex(hessian, (gradient * free)[..., None]).result[..., 0]
        # A full step can overshoot with rare classes, so take the best of three lengths.
        tried = point - lengths * step
        tried[..., :2].clamp_(min=0)
        likelihood = (weights * soft_labels * log_probabilities(tried)).sum((-2, -1))
        likelihood = likelihood - (anchor * (tried - start).square()).sum(-1) / 2
        point = tried.take_along_dim(likelihood.argmax(0)[None, ..., None], 0)[0]
        if not x.is_cuda and float((step * gradient).sum(-1).max()) < 1e-6 * rows:
            break

    # With no signal both slopes are 0, and the least one keeps the order of the rows.
    slopes = point[..., :2, None, None].clone()
    slopes[..., 0, :, :].clamp_(min=_MIN_SLOPE)
    bias = point[..., None, 2:] - (slopes * centre).sum(-3)
    return {"slope": slopes[..., 0, :, :], "log_slope": slopes[..., 1, :, :], "bias": bias}
