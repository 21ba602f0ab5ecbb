"""The rows that a worker holds, on its device, and the ways that they are split."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Split:
    """Rows to learn from and rows to score."""

    name: str
    copy: int
    """Which copy of each global it uses."""
    train: Tensor
    test: Tensor


class TrainingRows(NamedTuple):
    """This is all that a `fit` helper is told of the rows that it learns from."""

    targets: Tensor  # (rows, T), as the readout fits them
    classes: bool
    inner: Tensor  # each row's inner fold


@dataclass(frozen=True)
class Samples:
    """Inputs and target, one row per sample."""

    inputs: dict[str, Tensor]
    y: Tensor
    """float64: the number, or the class's code."""
    classes: int
    """0 for regression."""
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
        return cls(
            {name: torch.as_tensor(values, device=device) for name, values in inputs.items()},
            torch.as_tensor(y, dtype=torch.float64, device=device),
            classes,
            torch.as_tensor(unit, dtype=torch.int64, device=device),
            torch.as_tensor(inner, dtype=torch.int64, device=device),
        )

    @property
    def device(self) -> torch.device:
        return self.y.device

    def split(self, name: str, copy: int, train: np.ndarray, test: np.ndarray) -> Split:
        return Split(name, copy, *(torch.as_tensor(r, device=self.device) for r in (train, test)))

    @cached_property
    def widest(self) -> int:
        """The most values that one input has in a row."""
        return max(values[0].numel() for values in self.inputs.values())

    def targets(self, split: Split, rows: Tensor) -> Tensor:
        """(rows, T): what the readout fits. Classes are ±1, with one column for two of them."""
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
