"""The readout's design matrix is assembled here from blocks."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Literal

import torch
from torch import Tensor

from evogrove.engine.forest.scoring.columns import Block


class Stack:
    """A stack copies only the blocks that differ from the last design, as most are shared."""

    def __init__(self, side: Literal["train", "test"]) -> None:
        self._side = side
        self._single = self._double = torch.empty(0, 0, device="cpu")
        self._placed: set[tuple[str, int]] = set()
        self._part = slice(0)

    def of(self, blocks: Sequence[Block], part: slice) -> tuple[Tensor, Tensor]:
        """Return `part` of the rows as (columns, rows), in both float32 and float64.

        The next call overwrites both tensors, and the caller must not change them.
        """
        ends = [0, *accumulate(block.width for block in blocks)]
        first: Tensor = getattr(blocks[0], self._side)
        shape = (ends[-1], first[:, part].shape[1])
        if self._single.shape != shape:
            self._single = first.new_empty(shape)
            self._double = first.new_empty(shape, dtype=torch.float64)
            self._placed = set()
        wanted = [(block.key, start) for block, start in zip(blocks, ends, strict=False)]
        placed = self._placed if part == self._part else set()
        for in_place, group in groupby(range(len(blocks)), lambda index: wanted[index] in placed):
            if not in_place:
                run = list(group)
                values = [getattr(blocks[index], self._side) for index in run]
                columns = slice(ends[run[0]], ends[run[-1] + 1])
                parts = values if shape[1] == first.shape[1] else [v[:, part] for v in values]
                self._double[columns] = torch.cat(parts, out=self._single[columns])
        self._placed, self._part = set(wanted), part
        return self._single, self._double
