"""Applies boosted trees, which are stored as flat arrays with one entry for each node.

A row at node `i` goes to `child[i, 1]` if its value in `column[i]` exceeds `cut[i]`, unless that
value is a category whose bit is set in `mask[i]`. Otherwise it goes to `child[i, 0]`. A leaf is
its own child. The columns come twice: with missing values below every cut, and then above.
"""

import torch
from torch import Tensor

MAX_LEVELS = 63  # A tree tells this many categories of a column apart, and pools the rarer ones.


def tree_columns(x: Tensor, categories: Tensor, levels: Tensor) -> Tensor:
    """Append each category's place among its row of `levels` to `x`. What is unknown is NaN."""
    codes = []
    for values, known in zip(categories.unbind(1), levels, strict=True):
        at = torch.searchsorted(known, values.contiguous()).clamp(max=len(known) - 1)
        codes.append(torch.where(known[at] == values, at, torch.nan)[:, None])
    columns = torch.cat([x, *codes], 1)
    return columns.masked_fill(columns.isinf(), torch.nan)


def tree_sums(columns: Tensor, trees: dict[str, Tensor]) -> Tensor:
    """Return the sum of each ensemble's leaves, as (rows, ensembles, targets)."""
    root, child, start = trees["root"], trees["child"].flatten(), trees["start"]
    categorical, sums = bool(trees["mask"].any()), []
    for part in columns.split(max(1, 2**17 // len(root))):
        values = torch.cat([part.nan_to_num(-torch.inf), part.nan_to_num(torch.inf)], 1)
        places = torch.arange(len(part) * len(root), dtype=torch.int32, device=part.device)
        first, node = places // len(root) * values.shape[1], root.repeat(len(part))
        leaf, values = torch.empty_like(node), values.flatten()
        while len(node):
            for _ in range(3):
                value = values.index_select(0, trees["column"].index_select(0, node).add_(first))
                right = value > trees["cut"].index_select(0, node)
                if categorical:
                    bits = trees["mask"].index_select(0, node) >> value.clamp(0, MAX_LEVELS).long()
                    right &= bits.bitwise_and_(1) == 0
                node = child.index_select(0, (node * 2).add_(right))
            leaf[places] = node
            going = (child.index_select(0, node * 2) != node).nonzero()[:, 0]
            node, first, places = (a.index_select(0, going) for a in (node, first, places))
        reached = trees["value"].index_select(0, leaf).view(len(part), -1).double()
        sums.append(start.flatten().repeat(len(part), 1).index_add_(1, trees["slot"], reached))
    return torch.cat(sums).view(len(columns), *start.shape)
