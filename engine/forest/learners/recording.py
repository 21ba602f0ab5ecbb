"""The learning half of the `fit` helpers. It is only ever handed training rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.splits import INNER_FOLDS
from evogrove.engine.forest.learners import gaussian_process, networks, rocket, trees
from evogrove.engine.forest.runtime.fit_apply import Fit, Learned, scaled
from evogrove.engine.forest.scoring.columns import learn_scaling

_RANK_KNOTS = 512


@dataclass(frozen=True)
class TrainingRows:
    """What is known of the training rows that a helper is called on."""

    targets: Tensor
    """(rows, T), as the readout fits them."""
    classes: bool
    inner: Tensor
    """Each row's inner fold."""


class LearningFit(Fit):
    """The `fit` that lambdas see. It learns while `recording`, and else follows a tape."""

    def __init__(self) -> None:
        self._lesson: TrainingRows | None = None
        self._recorded: list[Learned] = []

    @contextmanager
    def recording(self, lesson: TrainingRows) -> Iterator[list[Learned]]:
        self._lesson, self._recorded = lesson, []
        try:
            yield self._recorded
        finally:
            self._lesson, self._recorded = None, []

    def _learned(self, helper: str, *arguments: Any) -> Learned:
        if self._lesson is None:
            state = next(self.tape, None)
            if state is None:
                raise ValueError("fit helpers must be called in the same order for all rows")
            return state
        if arguments[0].shape[:1] != self._lesson.inner.shape:
            raise ValueError(f"fit.{helper} needs a tensor with one row per sample")
        with torch.no_grad():
            state = _LEARNERS[helper](self._lesson, *arguments)
        self._recorded.append({k: v.detach() for k, v in state.items() if k != "out_of_fold"})
        return state


def _within(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, int) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")


def _sample(x: Tensor, count: int, seed: int) -> Tensor:
    rows = np.random.default_rng(seed).choice(len(x), min(count, len(x)), replace=False)
    return x[torch.as_tensor(rows, device=x.device)]


def _standardise(lesson: TrainingRows, x: Tensor) -> Learned:
    return learn_scaling(x)


def _quantiles(lesson: TrainingRows, x: Tensor, q: int | float | Sequence[float]) -> Learned:
    if isinstance(q, int):
        _within("q", q, 1, 1024)
        q = [(index + 1) / (q + 1) for index in range(q)]
    levels = torch.as_tensor(q, dtype=torch.float64, device=x.device)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError("fit.quantiles takes a count, or levels from 0 to 1")
    values = trees.column_quantiles(x.reshape(len(x), -1).float(), levels.flatten())
    return {"values": values.T.reshape(levels.shape + x.shape[1:])}


def _rank(lesson: TrainingRows, x: Tensor) -> Learned:
    levels = torch.linspace(0, 1, min(_RANK_KNOTS, len(x)), device=x.device)
    return {"knots": trees.column_quantiles(x, levels)}


def _spline(lesson: TrainingRows, x: Tensor, knots: int) -> Learned:
    _within("knots", knots, 1, 256)
    edges = trees.column_quantiles(x, torch.linspace(0, 1, knots + 1, device=x.device))
    gaps = edges.diff(dim=1)
    return {"start": edges[:, :-1].clone(), "slope": torch.where(gaps > 0, 1 / gaps, 0)}


def _one_hot(lesson: TrainingRows, key: Tensor, levels: int) -> Learned:
    _within("levels", levels, 1, 10_000)
    keys, counts = key.unique(return_counts=True)
    return {"keys": keys[counts.argsort(descending=True, stable=True)[:levels]]}


def _count(lesson: TrainingRows, key: Tensor) -> Learned:
    keys, group, counts = key.unique(return_inverse=True, return_counts=True)
    shares = counts[:, None] / len(key)
    return {
        "keys": keys,
        "values": shares,
        "unseen": shares.new_zeros(1),
        # A new row is not among those counted, so a training row must not count itself.
        "out_of_fold": (counts[group, None] - 1) / len(key),
    }


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    zeros = values.new_zeros(groups, values.shape[1], dtype=torch.float64)
    return zeros.index_add_(0, group, values.double())


def _group_mean(lesson: TrainingRows, key: Tensor, x: Tensor) -> Learned:
    keys, group = key.unique(return_inverse=True)
    finite = x.isfinite()
    sums = _sums(x.masked_fill(~finite, 0), group, len(keys))
    counts = _sums(finite, group, len(keys))
    overall = sums.sum(0) / counts.sum(0)
    means = torch.where(counts > 0, sums / counts, overall)
    return {"keys": keys, "values": means.float(), "unseen": overall.float()}


def _target_encode(lesson: TrainingRows, key: Tensor, smoothing: float) -> Learned:
    if not smoothing >= 0:
        raise ValueError(f"smoothing must not be negative, but is {smoothing}")
    keys, group = key.unique(return_inverse=True)
    prior = lesson.targets.mean(0)
    counted = torch.cat([lesson.targets - prior, torch.ones_like(lesson.targets[:, :1])], 1)
    cell = group * INNER_FOLDS + lesson.inner
    cells = _sums(counted, cell, len(keys) * INNER_FOLDS)
    totals = cells.view(len(keys), INNER_FOLDS, -1).sum(1)

    def shrunk(sums: Tensor) -> Tensor:
        count = sums[:, -1:]
        return (prior + torch.where(count > 0, sums[:, :-1] / (count + smoothing), 0)).float()

    return {
        "keys": keys,
        "values": shrunk(totals),
        "unseen": prior.float(),
        "out_of_fold": shrunk(totals[group] - cells[cell]),
    }


def _landmarks(lesson: TrainingRows, x: Tensor, count: int, seed: int) -> Learned:
    _within("count", count, 1, 10_000)
    rows = _sample(x, count, seed)
    return {"rows": torch.where(rows.isfinite(), rows, learn_scaling(x)["median"].float())}


def _rbf(lesson: TrainingRows, x: Tensor, count: int, width: float, seed: int) -> Learned:
    """Nyström features of a Gaussian kernel whose width 1 is the typical distance of two rows."""
    _within("count", count, 1, 4096)
    if not width > 0:
        raise ValueError(f"width must be positive, but is {width}")
    state = learn_scaling(x)
    centres = scaled(_sample(x, count, seed), state)
    gamma = 1 / (2 * (state["scale"] > 0).sum().clamp(min=1).double() * width**2)
    values, vectors = torch.linalg.eigh(torch.exp(-gamma * torch.cdist(centres, centres) ** 2))
    whitening = vectors * (values.clamp(min=0) + 1e-8 * values[-1]).rsqrt() @ vectors.T
    return state | {"centres": centres, "gamma": gamma, "whitening": whitening}


def _leaves(lesson: TrainingRows, x: Tensor, count: int, depth: int, seed: int) -> Learned:
    _within("trees", count, 1, 2048)
    _within("depth", depth, 1, 8)
    return trees.random_trees(_sample(x, 4096, seed), count, depth, seed)


def _boost(lesson: TrainingRows, x: Tensor, depth: int, rate: float, seed: int) -> Learned:
    _within("depth", depth, 1, 8)
    if not 0.01 <= rate <= 1:
        raise ValueError(f"rate must be from 0.01 to 1, not {rate!r}")
    return trees.boost(x, lesson.targets, lesson.classes, lesson.inner, depth, rate, seed)


def _kernel(lesson: TrainingRows, x: Tensor, smoothness: float, count: int, seed: int) -> Learned:
    _within("count", count, 1, 4096)
    if smoothness not in (0.5, 1.5, 2.5, math.inf):
        raise ValueError(f"smoothness must be 0.5, 1.5, 2.5 or math.inf, not {smoothness!r}")
    return gaussian_process.gaussian_process(
        x, lesson.targets, lesson.classes, lesson.inner, smoothness, count, seed
    )


def _network(lesson: TrainingRows, x: Tensor, width: int, steps: int, seed: int) -> Learned:
    _within("width", width, 1, 1024)
    _within("steps", steps, 20, 50_000)
    return networks.train_networks(
        x, lesson.targets, lesson.classes, lesson.inner, width, steps, seed
    )


def _convolve(lesson: TrainingRows, x: Tensor, count: int, seed: int) -> Learned:
    _within("count", count, 1, 16_000)
    return rocket.draw_kernels(x, count, seed)


def _shapelets(lesson: TrainingRows, x: Tensor, count: int, seed: int) -> Learned:
    _within("count", count, 1, 16_000)
    return rocket.draw_shapelets(x, count, seed)


_LEARNERS: dict[str, Callable[..., Learned]] = {
    "standardise": _standardise,
    "quantiles": _quantiles,
    "rank": _rank,
    "spline": _spline,
    "one_hot": _one_hot,
    "count": _count,
    "group_mean": _group_mean,
    "target_encode": _target_encode,
    "landmarks": _landmarks,
    "rbf": _rbf,
    "leaves": _leaves,
    "boost": _boost,
    "kernel": _kernel,
    "network": _network,
    "convolve": _convolve,
    "shapelets": _shapelets,
}
