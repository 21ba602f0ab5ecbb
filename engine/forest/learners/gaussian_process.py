"""`fit.kernel` is a Gaussian process with a Matérn kernel and a length scale for each column."""

import math

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.dataset.splits import INNER_FOLDS
from evogrove.engine.forest.learners.calibration import learn_link
from evogrove.engine.forest.learners.scaling import learn_scaling
from evogrove.engine.forest.runtime.fit_apply import (
    Learned,
    calibrated,
    matern,
    process_prediction,
    scaled,
)

_TUNING_ROWS = 640
_TUNING_STEPS = 25
_MAX_ELEMENTS = 2**24
_PRIOR_SPREAD = 1.0
"""This is the prior standard deviation of the log length scales about their mean."""
_MIN_NOISE = 1e-6


def gaussian_process(
    training: TrainingRows, x: Tensor, smoothness: float, count: int, seed: int
) -> Learned:
    """Fit exactly on up to `count` rows, and on more by the Nyström method with `count` landmarks.

    A training row's `out_of_fold` value is predicted from the other inner folds.
    """
    if smoothness not in (0.5, 1.5, 2.5, math.inf):
        raise ValueError(f"smoothness must be 0.5, 1.5, 2.5 or math.inf, not {smoothness!r}")
    targets, classes, inner = training.targets, training.classes, training.inner
    order = torch.as_tensor(np.random.default_rng(seed).permutation(len(x)), device=x.device)
    used = order[: max(count, _MAX_ELEMENTS // count)]
    state = learn_scaling(x[used])
    z, start = scaled(x[used], state), targets.mean(0)
    y = targets[used] - start
    relevance, noise = _tune_kernel(z[:_TUNING_ROWS], y[:_TUNING_ROWS], smoothness)
    z = z * relevance
    centres = z[:count].clone()
    cross = matern(centres, z, smoothness)
    eye = torch.eye(len(centres), dtype=z.dtype, device=z.device)
    root = torch.linalg.cholesky_ex(cross[:, : len(centres)] + 1e-7 * eye).L
    features = torch.linalg.solve_triangular(root, cross, upper=False)
    factor = torch.linalg.cholesky_ex(features @ features.T + noise * eye).L
    whitened = torch.linalg.solve_triangular(factor, features, upper=False)
    projected = whitened @ y
    left_out = torch.empty_like(y)
    for fold in range(INNER_FOLDS):
        training.check_time()
        in_fold = whitened[:, held := inner[used] == fold]
        rest, size = projected - in_fold @ y[held], in_fold.shape[1]
        if size < len(eye):  # The smaller of two equivalent systems is solved.
            own = torch.linalg.solve_ex(eye[:size, :size] - in_fold.T @ in_fold, in_fold.T @ rest)
            left_out[held] = start + own.result
        else:
            left_out[held] = (
                start + in_fold.T @ torch.linalg.solve_ex(eye - in_fold @ in_fold.T, rest).result
            )
    state |= {
        "scale": state["scale"] * relevance,
        "centres": centres,
        "weights": torch.linalg.solve_triangular((root @ factor).T, projected, upper=True),
        "start": start,
    }
    if classes:
        n_classes = max(2, targets.shape[1])
        labels = targets[used].argmax(1) if n_classes > 2 else (targets[used, 0] > 0).long()
        link = learn_link(left_out, labels, n_classes, "")
        state |= {name: link[name] for name in ("slope", "log_slope", "bias")}
    values = targets.new_empty(targets.shape)
    values[used] = calibrated(left_out, state)
    values[order[len(used) :]] = process_prediction(x[order[len(used) :]], state, smoothness)
    return state | {"out_of_fold": values.float()}


def _tune_kernel(z: Tensor, y: Tensor, smoothness: float) -> tuple[Tensor, Tensor]:
    """Return the inverse length scales and the noise that maximise the marginal likelihood.

    The signal variance is solved for in closed form (Rasmussen and Williams, 2006, Eq. 5.9).
    """
    common = z.new_tensor(-0.5 * math.log(z.shape[1]))
    offsets, log_noise = z.new_zeros(z.shape[1]), z.new_tensor(-2.0)
    parameters = [value.requires_grad_() for value in (common, offsets, log_noise)]
    optimiser = torch.optim.Rprop(parameters, lr=0.2, step_sizes=(1e-3, 0.6))
    eye = torch.eye(len(z), dtype=z.dtype, device=z.device)
    for _ in range(_TUNING_STEPS):
        with torch.enable_grad():
            points = z * (common + offsets).exp()
            kernel = matern(points, points, smoothness) + (log_noise.exp() + _MIN_NOISE) * eye
            inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(kernel.detach()).L)
            solved = inverse @ y
            # The classes' target columns are largely redundant, so together they count as one.
            slope = inverse - solved @ solved.T * len(z) / (solved * y).sum().clamp(min=1e-12)
            optimiser.zero_grad()
            ((slope * kernel).sum() + (offsets / _PRIOR_SPREAD).square().sum()).backward()
        optimiser.step()
    return (common + offsets).exp().detach(), log_noise.exp().detach() + _MIN_NOISE
