"""These classes hold a worker's rows as tensors on its device, and the splits of those rows."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Split:
    """A split holds the indices of the rows to train on and of the rows to score."""

    name: str
    copy: int  # The split uses this copy of each global.
    train: Tensor
    test: Tensor


class TrainingRows(NamedTuple):
    """This is all that a `fit` helper is told of the rows that it learns from."""

    targets: Tensor  # (rows, T), as the readout fits them
    classes: bool
    inner: Tensor  # each row's inner fold


@dataclass(frozen=True)
class Samples:
    """These are the inputs and the target, with one row per sample."""

    inputs: dict[str, Tensor]
    y: Tensor  # This is the number or the class code, as float64.
    classes: int  # The count is 0 for regression.
    unit: Tensor
    inner: Tensor

    @classmethod
    def on_device(
        cls,
        inputs: dict[str, np.ndarray],
        y: np.ndarray,
        classes: int,
        unit: np.ndarray,
        inner: np.ndarray,
        device: torch.device,
    ) -> "Samples":
        tensor = partial(torch.as_tensor, device=device)
        tensors = {name: tensor(values) for name, values in inputs.items()}
        return cls(tensors, tensor(y).double(), classes, tensor(unit).long(), tensor(inner).long())

    @property
    def device(self) -> torch.device:
        return self.y.device

    def split(self, name: str, copy: int, train: np.ndarray, test: np.ndarray) -> Split:
        return Split(name, copy, *(torch.as_tensor(r, device=self.device) for r in (train, test)))

    @cached_property
    def widest(self) -> int:
        """Return the largest number of values that one input has in a row."""
        return max(values[0].numel() for values in self.inputs.values())

    def targets(self, split: Split, rows: Tensor) -> Tensor:
        """Return the (rows, T) targets to fit: z-scores, or ±1 per class (one column for two)."""
        y = self.y[rows, None]
        if not self.classes:
            known = self.y[split.train]
            return (y - known.mean()) / known.std()
        codes = torch.arange(1 if self.classes == 2 else 0, self.classes, device=self.device)
        return (y == codes).double() * 2 - 1

    def training_rows(self, split: Split) -> TrainingRows:
        targets = self.targets(split, split.train)
        return TrainingRows(targets, bool(self.classes), self.inner[split.train])


def random_rows(x: Tensor, count: int, seed: int) -> Tensor:
    """Return up to `count` rows of `x`, drawn without replacement."""
    rows = np.random.default_rng(seed).choice(len(x), min(count, len(x)), replace=False)
    return x[torch.as_tensor(rows, device=x.device)]
