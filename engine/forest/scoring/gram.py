"""The Gram matrices of blocks are cached here between configurations and steps."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.scoring.columns import Block

_MIN_CAPACITY = 2048
_STRIP_HEIGHT = 32


class GramTable:
    """The table holds the inner products of the blocks met so far, for one split and weighting.

    Only pairs that some configuration uses are ever computed. When the table is full it starts
    afresh with the blocks in use, so its size stays within a multiple of one Gram matrix.
    """

    def __init__(self) -> None:
        self._place: dict[str, tuple[int, int]] = {}  # A key gives a number and a first column.
        self._used = 0
        self._known = np.zeros((0, 0), bool)
        self._products = torch.empty(0, 0, device="cpu")

    @property
    def size(self) -> int:
        return self._products.nbytes

    def gram(self, blocks: Sequence[Block], chunks: Callable[[], Iterable[Tensor]]) -> Tensor:
        """Return Z Zᵀ for `blocks`. `chunks` yields Z (columns, rows) in float64, in row ranges."""
        self._make_room(blocks)
        numbers, firsts = np.array([self._place[block.key] for block in blocks]).T
        widths = np.array([block.width for block in blocks])
        columns = _ranges(firsts, widths)
        device = self._products.device
        every = torch.as_tensor(columns, device=device)
        pairs = np.ix_(numbers, numbers)
        unknown = ~self._known[pairs]
        if unknown.any():
            # Each unknown pair is computed from the side of the block that has more of them.
            lacking = unknown.sum(1)
            stale = (unknown & (lacking[:, None] >= lacking)).any(1)
            stale_at = torch.as_tensor(np.flatnonzero(np.repeat(stale, widths)), device=device)
            if 3 * len(stale_at) > 2 * len(every):
                products = self_products(chunks())
                self._products[every[:, None], every], self._known[pairs] = products, True
                return products
            products = reduce(torch.add, (z[stale_at] @ z.T for z in chunks()))
            self._products[every[stale_at, None], every] = products
            self._products[every[:, None], every[stale_at]] = products.T
            self._known[pairs] = True
        return self._products[every[:, None], every]

    def _make_room(self, blocks: Sequence[Block]) -> None:
        new = {block.key: block.width for block in blocks if block.key not in self._place}
        if self._used + sum(new.values()) > len(self._products) or (
            len(self._place) + len(new) > len(self._known)
        ):
            self._start_afresh(blocks)
        for key, width in new.items():
            self._place[key] = (len(self._place), self._used)
            self._used += width

    def _start_afresh(self, blocks: Sequence[Block]) -> None:
        width = sum(block.width for block in blocks)
        capacity = max(min(_MIN_CAPACITY, 40 * width), width + width // 2)
        products = blocks[0].train.new_empty(capacity, capacity, dtype=torch.float64)
        slots = min(capacity, max(_MIN_CAPACITY, 2 * len(blocks)))
        known = np.zeros((slots, slots), bool)
        kept = {block.key: block.width for block in blocks if block.key in self._place}
        widths = np.array(list(kept.values()), int)
        if kept:
            numbers, firsts = np.array([self._place[key] for key in kept]).T
            old = torch.as_tensor(_ranges(firsts, widths), device=products.device)
            products[: len(old), : len(old)] = self._products[old[:, None], old]
            known[: len(kept), : len(kept)] = self._known[np.ix_(numbers, numbers)]
        starts = (np.cumsum(widths) - widths).tolist()
        self._place = dict(zip(kept, enumerate(starts), strict=True))
        self._used, self._known, self._products = int(widths.sum()), known, products


def self_products(chunks: Iterable[Tensor]) -> Tensor:
    """Return the sum of x xᵀ over `chunks`. Its lower half is computed in strips, and mirrored."""
    products = None
    for x in chunks:
        height = max(_STRIP_HEIGHT, -(-len(x) // 8))
        products = x.new_zeros(len(x), len(x)) if products is None else products
        for start in range(0, len(x), height):
            end = start + height
            products[start:end, :end].addmm_(x[start:end], x[:end].T)
    assert products is not None
    return products.tril_().add_(products.tril(-1).T)


def _ranges(firsts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Concatenate `arange(first, first + width)` over the pairs of `firsts` and `widths`."""
    return np.repeat(firsts - (np.cumsum(widths) - widths), widths) + np.arange(widths.sum())
