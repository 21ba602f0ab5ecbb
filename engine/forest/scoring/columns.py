"""The readout takes each output's values as a block of standardised columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Split
from evogrove.engine.forest.learners.scaling import learn_block_scaling, learn_scaling, part_width
from evogrove.engine.forest.runtime.fit_apply import Learned, scaled

_GROUP_ELEMENTS = 2**18


@dataclass(frozen=True, eq=False)
class Block:
    """A block holds one output's values on one split, as float32 of shape (columns, rows).

    Its columns' variances on the training rows add up to 1, however many there are, so a wide
    output weighs as much in the ridge penalty as a single column.
    """

    key: str
    train: Tensor
    test: Tensor
    nonfinite: Tensor  # This many values were replaced by their column's training median.

    @cached_property
    def width(self) -> int:
        return self.train.shape[0]

    @property
    def size(self) -> int:
        return self.train.nbytes + self.test.nbytes


def make_blocks(values: Mapping[str, Tensor], split: Split) -> Iterator[list[Block]]:
    """Standardise values of shape (rows,) or (rows, k), using the split's training rows alone.

    Single columns are scaled many at a time, and each yielded list holds one such batch.
    """
    singles = [key for key, value in values.items() if value[0].numel() == 1]
    step = max(1, _GROUP_ELEMENTS // len(split.train))
    for keys in (singles[start : start + step] for start in range(0, len(singles), step)):
        x = torch.stack([values[key].reshape(-1).float() for key in keys])
        nonfinite = _count_nonfinite(x)
        sides = [x.index_select(1, rows).T for rows in (split.train, split.test)]
        state = learn_scaling(sides[0], medians=bool(nonfinite.any()))
        # The training rows lie within their own range, so they need no clipping.
        inside = {name: value for name, value in state.items() if name not in ("low", "high")}
        train, test = scaled(sides[0], inside).T.split(1), scaled(sides[1], state).T.split(1)
        # Each is converted alone, so that the cache can drop one without the others.
        yield [
            Block(key, on_train.float(), on_test.float(), gaps)
            for key, on_train, on_test, gaps in zip(keys, train, test, nonfinite, strict=True)
        ]
    for key, value in values.items():
        if value[0].numel() > 1:
            x = value.reshape(len(value), -1).float()
            nonfinite, rows = _count_nonfinite(x).sum(), x.index_select(0, split.train)
            state = learn_block_scaling(rows, medians=bool(nonfinite))
            scaled_sides = _scaled_transpose(rows, state), _scaled_transpose(x[split.test], state)
            yield [Block(key, *scaled_sides, nonfinite)]


def _count_nonfinite(x: Tensor) -> Tensor:
    """Count the non-finite values in each row. A finite sum shows quickly that there are none."""
    suspect = ~x.sum(1).isfinite()
    return (~x.isfinite()).sum(1) if suspect.any() else suspect.long()


def _scaled_transpose(x: Tensor, state: Learned) -> Tensor:
    result = x.new_empty(x.shape[::-1])
    for start in range(0, x.shape[1], step := part_width(x)):
        part = slice(start, start + step)
        result[part] = scaled(x[:, part], {name: v[part] for name, v in state.items()}).T
    return result
