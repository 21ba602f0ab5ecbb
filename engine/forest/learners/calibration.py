"""Calibration turns the readout's scores into predictions. It uses only the training rows."""

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import sample_of
from evogrove.engine.forest.learners.scaling import MARGIN
from evogrove.engine.forest.runtime.fit_apply import Learned, to_logits

_NEWTON_STEPS = 12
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
    slope, bias = _platt(left_out[..., rows, :], one_hot[rows], weights[rows, None], log_prior)
    return {"slope": slope, "bias": bias, "lean": -_PRIOR_POWER.get(metric, 0.0) * log_prior}


def _platt(
    left_out: Tensor, one_hot: Tensor, weights: Tensor, log_prior: Tensor
) -> tuple[Tensor, Tensor]:
    """Fit Platt calibration, with one slope and a bias for each class, by Newton's method."""
    rows, classes = one_hot.shape
    # As in Platt's method, softened labels keep the slope finite where classes separate.
    smoothing = 1 / (one_hot @ one_hot.sum(0) + 2)[:, None]
    soft_labels = one_hot * (1 - smoothing) + (1 - one_hot) * smoothing / (classes - 1)
    x = to_logits(left_out, log_prior.new_ones(()), log_prior.new_zeros(()))
    centre = x.mean(-2, keepdim=True)
    x = x - centre
    point = torch.cat([log_prior.new_zeros(1), log_prior]).expand(*x.shape[:-2], -1)
    damping = 1e-6 * rows * torch.eye(classes + 1, dtype=x.dtype, device=x.device)
    lengths = 0.25 ** torch.arange(3, device=x.device).view(-1, *[1] * point.dim())

    def log_probabilities(at: Tensor) -> Tensor:
        return (x * at[..., None, :1] + at[..., None, 1:]).log_softmax(-1)

    for _ in range(_NEWTON_STEPS):
        p = log_probabilities(point).exp()
        error, mass = (p - soft_labels) * weights, p * weights
        gradient = torch.cat([(error * x).sum((-2, -1))[..., None], error.sum(-2)], -1)
        deviation = x - (p * x).sum(-1, keepdim=True)
        mixed = (mass * deviation).sum(-2)
        top = torch.cat([(mass * deviation.square()).sum((-2, -1))[..., None], mixed], -1)
        rest = torch.cat([mixed[..., None], torch.diag_embed(mass.sum(-2)) - p.mT @ mass], -1)
        hessian = torch.cat([top[..., None, :], rest], -2) + damping
        step = torch.linalg.solve_ex(hessian, gradient[..., None]).result[..., 0]
        # A full step can overshoot with rare classes, so take the best of three lengths.
        tried = point - lengths * step
        likelihood = (weights * soft_labels * log_probabilities(tried)).sum((-2, -1))
        point = tried.take_along_dim(likelihood.argmax(0)[None, ..., None], 0)[0]

    # With no signal, leave-one-out scores oppose the truth. A negative slope would flip the ranks.
    useful = point[..., None, :1] > _MIN_SLOPE
    slope = point[..., None, :1].clamp(min=_MIN_SLOPE)
    return slope, torch.where(useful, point[..., None, 1:], log_prior) - slope * centre
