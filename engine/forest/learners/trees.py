"""`fit.leaves` and `fit.boost` use the shallow decision trees that are grown here.

A tree is complete and stored level by level: split `i` sends a row to `2i + 2` if its value in
`column[i]` exceeds `cut[i]`, and otherwise, as also when it is missing, to `2i + 1`.
"""

import math

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows, sample_of
from evogrove.engine.forest.dataset.splits import INNER_FOLDS
from evogrove.engine.forest.runtime.fit_apply import Learned, boosted_prediction, expected_target
from evogrove.engine.forest.runtime.signals import ascending

_ROUNDS, _PATIENCE = 40, 1.5
"""Divided by the learning rate, these give the most rounds, and the most rounds with no gain."""
_MAX_ROWS = 30_000
_MAX_COLUMNS = 16
_MIN_LEAF_ROWS = 4.5


def column_quantiles(x: Tensor, levels: Tensor) -> Tensor:
    """Return the quantiles (k, levels) of the finite values of `x` (rows, k), by nearest rank."""
    x = (x if len(x) <= 100_000 else x[sample_of(x, 100_000)]).T
    finite = x.isfinite()
    ordered = ascending(x.masked_fill(~finite, torch.inf))
    at = (finite.sum(1, keepdim=True) - 1).clamp(min=0) * levels.double()
    return ordered.gather(1, at.round().long()).nan_to_num(posinf=0)


def random_trees(training: TrainingRows, x: Tensor, trees: int, depth: int, seed: int) -> Learned:
    """Grow trees that ignore the target. Each cut is a random point among its node's rows."""
    x, rng = x[sample_of(x, 4096, seed)], np.random.default_rng(seed)
    node = torch.zeros(trees, len(x), dtype=torch.int64, device=x.device)
    columns, cuts = [], []
    for level in range(depth):
        shape = (trees, 2**level)
        column = torch.as_tensor(rng.integers(x.shape[1], size=shape), device=x.device)
        value = x.T.gather(0, column.gather(1, node))
        known = value.isfinite()
        weight = torch.as_tensor(rng.exponential(size=value.shape), device=x.device) ** 8 * known
        empty = weight.new_zeros(shape)
        total = empty.scatter_add(1, node, weight * value.masked_fill(~known, 0))
        # The weights are so uneven that their mean lands near one or two of the node's rows.
        cut = (total / empty.scatter_add(1, node, weight)).nan_to_num(0).float()
        node = 2 * node + (value > cut.gather(1, node))
        columns.append(column)
        cuts.append(cut)
    return {"column": torch.cat(columns, 1), "cut": torch.cat(cuts, 1)}


def boost(training: TrainingRows, x: Tensor, depth: int, rate: float, seed: int) -> Learned:
    """Train one gradient-boosted ensemble for each inner fold, on the rows outside that fold.

    The rows of that fold serve for early stopping, and get their `out_of_fold` values from it.
    """
    if not 0.01 <= rate <= 1:
        raise ValueError(f"rate must be from 0.01 to 1, not {rate!r}")
    targets, classes, inner, _ = training
    rng = np.random.default_rng(seed)
    picked = sample_of(x, _MAX_ROWS)
    sample, y, folds = x[picked], targets[picked].T, inner[picked]
    edges = _bin_edges(sample)
    bins = torch.searchsorted(edges, sample.T.nan_to_num(-torch.inf).contiguous())
    unseen = (folds == torch.arange(INNER_FOLDS, device=x.device)[:, None])[:, None].double()

    start = y.mean(1)
    if classes:
        share = ((start + 1) / 2).clamp(1e-4, 1 - 1e-4)
        start = share.logit() if len(y) == 1 else share.log()
    total = start[:, None].expand(INNER_FOLDS, *y.shape).clone()
    expected = expected_target(total, classes, 1)
    width = min(x.shape[1], max(3, min(_MAX_COLUMNS, math.ceil(0.7 * x.shape[1]))))
    grown: list[tuple[Tensor, Tensor, Tensor]] = []
    best, best_rounds = math.inf, 1
    while len(grown) < min(_ROUNDS / rate, best_rounds + _PATIENCE / rate):
        hessian = (1 - expected.square()).mean(1, keepdim=True) / 2 if classes else 1
        in_bag = torch.as_tensor(rng.random(unseen.shape) < 0.8, device=x.device) * (1 - unseen)
        sums = torch.cat([(y - expected) * in_bag, hessian * in_bag], 1)
        chosen = torch.as_tensor(rng.permutation(x.shape[1])[:width], device=x.device)
        min_leaf = _MIN_LEAF_ROWS * (0.05 if classes else 1)
        column, last_bin, values, leaf = _grow(bins[chosen], edges.shape[1], sums, depth, min_leaf)
        values *= rate
        total += values.gather(2, leaf[:, None].expand_as(total))
        expected = expected_target(total, classes, 1)
        grown.append((chosen[column], last_bin, values.mT))
        loss = float(((expected - y).square() * unseen).sum())
        if loss < best * (1 - 1e-3 * rate):
            best, best_rounds, kept = loss, len(grown), expected.clone()

    column, last_bin, values = map(torch.stack, zip(*grown[:best_rounds], strict=True))
    state = {
        "column": column.flatten(0, 1),
        "cut": edges[column, last_bin].flatten(0, 1),
        "values": values.contiguous(),
        "start": start,
        "classes": torch.tensor(classes, device="cpu"),
    }
    each = kept.permute(2, 0, 1) if len(picked) == len(x) else boosted_prediction(x, state)
    return state | {"out_of_fold": each.take_along_dim(inner[:, None, None], 1)[:, 0].float()}


def _bin_edges(x: Tensor) -> Tensor:
    """Return the upper edges (columns, bins) of non-empty histogram bins. The last is infinite."""
    bins = 256 if len(x) > 4000 else 48
    edges = column_quantiles(x, torch.linspace(0, 1, bins + 1, device=x.device)[:-1])
    repeated = torch.nn.functional.pad(edges.diff(dim=1) == 0, (1, 0))
    edges = ascending(edges.masked_fill(repeated, torch.inf))[:, : int((~repeated).sum(1).max())]
    return torch.nn.functional.pad(edges, (0, 1), value=torch.inf)


def _grow(
    bins: Tensor, count: int, sums: Tensor, depth: int, min_hessian: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Grow one tree for each ensemble, with a Hessian sum of at least `min_hessian` in each leaf.

    `bins` (columns, rows) holds bin numbers below `count`. `sums` (ensembles, T + 1, rows) holds
    the gradients and then the Hessian. Return each split's column, the last bin that it sends left,
    the leaves' values, and each row's leaf.
    """
    ensembles, channels, rows = sums.shape
    shape = (ensembles, channels, len(bins), rows)
    node = bins.new_zeros(ensembles, rows)
    columns, last_bins = [], []
    for level in range(depth):
        cell = (node[:, None] * count + bins)[:, None].expand(shape)
        left = sums.new_zeros(*shape[:3], count << level)
        left.scatter_add_(3, cell, sums[:, :, None].expand(shape))
        # The sums are rounded, so that the order of summation on a device cannot break a tie.
        left = left.unflatten(3, (-1, count)).cumsum_(4).float()
        right = left[..., -1:] - left
        allowed = (torch.minimum(left[:, -1], right[:, -1]) - min_hessian).sign_()
        allowed[..., -1] = 1  # The last bin sends every row left: no split.
        gains = [side[:, :-1].square_().sum(1).div_(side[:, -1].add_(1)) for side in (left, right)]
        gain = gains[0].add_(gains[1]).add_(1e-12).mul_(allowed)
        column = gain.amax(3).argmax(1)
        last_bin = gain.take_along_dim(column[:, None, :, None], 1)[:, 0].argmax(2)
        node = 2 * node + (bins.gather(0, column.gather(1, node)) > last_bin.gather(1, node))
        columns.append(column)
        last_bins.append(last_bin)
    leaves = sums.new_zeros(ensembles, channels, 2**depth)
    leaves.scatter_add_(2, node[:, None].expand_as(sums), sums)
    values = leaves[:, :-1] / (leaves[:, -1:] + 1)
    return torch.cat(columns, 1), torch.cat(last_bins, 1), values, node
