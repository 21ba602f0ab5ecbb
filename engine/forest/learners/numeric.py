"""These learners handle numeric columns: scaling, quantiles, splines and kernel features."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows, sample_of
from evogrove.engine.forest.learners import trees
from evogrove.engine.forest.learners.registry import check_range
from evogrove.engine.forest.learners.scaling import learn_scaling
from evogrove.engine.forest.runtime.fit_apply import Learned, scaled

_RANK_KNOTS = 512


def standardise(training: TrainingRows, x: Tensor) -> Learned:
    return learn_scaling(x)


def quantiles(training: TrainingRows, x: Tensor, q: int | float | Sequence[float]) -> Learned:
    if isinstance(q, int):
        check_range("q", q, 1, 1024)
        q = [(index + 1) / (q + 1) for index in range(q)]
    levels = torch.as_tensor(q, dtype=torch.float64, device=x.device)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError("fit.quantiles takes a count, or levels from 0 to 1")
    values = trees.column_quantiles(x.reshape(len(x), -1).float(), levels.flatten())
    return {"values": values.T.reshape(levels.shape + x.shape[1:])}


def rank(training: TrainingRows, x: Tensor) -> Learned:
    levels = torch.linspace(0, 1, min(_RANK_KNOTS, len(x)), device=x.device)
    return {"knots": trees.column_quantiles(x, levels)}


def spline(training: TrainingRows, x: Tensor, knots: int) -> Learned:
    edges = trees.column_quantiles(x, torch.linspace(0, 1, knots + 1, device=x.device))
    gaps = edges.diff(dim=1)
    return {"start": edges[:, :-1].clone(), "slope": torch.where(gaps > 0, 1 / gaps, 0)}


def landmarks(training: TrainingRows, x: Tensor, count: int, seed: int) -> Learned:
    rows = x[sample_of(x, count, seed)]
    return {"rows": torch.where(rows.isfinite(), rows, learn_scaling(x)["median"].float())}


def rbf(training: TrainingRows, x: Tensor, count: int, width: float, seed: int) -> Learned:
    """Fit Nyström features of a Gaussian kernel. A `width` of 1 is two rows' typical distance."""
    if not width > 0:
        raise ValueError(f"width must be positive, but is {width}")
    state = learn_scaling(x)
    centres = scaled(x[sample_of(x, count, seed)], state)
    gamma = 1 / (2 * (state["scale"] > 0).sum().clamp(min=1).double() * width**2)
    values, vectors = torch.linalg.eigh(torch.exp(-gamma * torch.cdist(centres, centres) ** 2))
    whitening = vectors * (values.clamp(min=0) + 1e-8 * values[-1]).rsqrt() @ vectors.T
    return state | {"centres": centres, "gamma": gamma, "whitening": whitening}
