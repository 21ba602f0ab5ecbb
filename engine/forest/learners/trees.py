"""`fit.leaves` uses the shallow random trees that are grown here.

A tree is complete and stored level by level: split `i` sends a row to `2i + 2` if its value in
`column[i]` exceeds `cut[i]`, and otherwise, as also when it is missing, to `2i + 1`.
"""

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows, sample_of
from evogrove.engine.forest.runtime.fit_apply import Learned
from evogrove.engine.forest.runtime.signals import ascending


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
