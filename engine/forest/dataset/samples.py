"""These classes hold a worker's rows as tensors on its device, and the splits of those rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.dataset.splits import INNER_FOLDS, inner_folds
from evogrove.engine.forest.dataset.storage import DataSummary, StoredRows
from evogrove.engine.forest.effort import members_for
from evogrove.engine.forest.runtime.fit_apply import input_tensor


@dataclass(frozen=True)
class Split:
    """A split holds the indices of the rows to train on and of the rows to score."""

    name: str
    copy: int  # The split uses this copy of each global.
    train: Tensor
    test: Tensor
    inner: Tensor  # This is the inner fold of each training row.
    final: bool = False  # What is learned here is exported, or scores the holdout.


@dataclass(frozen=True)
class TrainingRows:
    """This is all that a `fit` helper is told of the rows that it learns from."""

    targets: Tensor  # (rows, T), as the readout fits them
    classes: bool
    inner: Tensor  # each row's inner fold
    weights: Tensor  # how much each row counts; the mean is 1
    zero: float = 0.0  # where a target of 0 lies on the scale of `targets`
    members: int = 4  # A costly learner trains this many models, each without some inner folds.
    cores: int = 1
    check_time: Callable[[], None] = lambda: None  # A long loop calls this, to be stopped in time.

    @cached_property
    def member(self) -> Tensor:
        """Give each row the number, from 0, of the model that must not learn from it."""
        joined = self.inner * self.members // INNER_FOLDS
        present, member = (joined if joined.min() < joined.max() else self.inner).unique(
            return_inverse=True
        )
        if len(present) < 2:
            raise ValueError("this fit helper needs more distinct training rows")
        return member


@dataclass(frozen=True)
class Samples:
    """These are the inputs and the target, with one row per sample."""

    inputs: dict[str, Tensor]
    y: Tensor  # This is the number or the class code, as float64.
    classes: int  # The count is 0 for regression.
    unit: Tensor
    weights: Tensor | None  # Each row counts this much, if the rows are not all alike.
    inner: np.ndarray  # as `Splits.inner`
    in_time: bool

    @classmethod
    def on_device(cls, rows: StoredRows, about: DataSummary, device: torch.device) -> "Samples":
        tensor = partial(torch.as_tensor, device=device)
        return cls(
            {name: input_tensor(values, device) for name, values in rows.inputs.items()},
            tensor(rows.y).double(),
            len(about.data_schema.classes),
            tensor(rows.unit).long(),
            None if rows.weights is None else tensor(rows.weights).double(),
            rows.inner,
            about.in_time,
        )

    def weights_of(self, rows: Tensor) -> Tensor:
        """Return how much each of `rows` counts, with a mean of 1."""
        weights = torch.ones_like(self.y[rows]) if self.weights is None else self.weights[rows]
        return weights / weights.mean()

    @property
    def device(self) -> torch.device:
        return self.y.device

    def split(self, name: str, copy: int, train: np.ndarray, test: np.ndarray) -> Split:
        arrays = (train, test, inner_folds(self.inner[train], self.in_time))
        learned, scored, inner = (torch.as_tensor(a, device=self.device) for a in arrays)
        return Split(name, copy, learned, scored, inner)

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
        targets, known = self.targets(split, split.train), self.y[split.train]
        zero = float(-known.mean() / known.std())
        members = members_for(len(self.y), split.final)
        weights = self.weights_of(split.train)
        return TrainingRows(targets, bool(self.classes), split.inner, weights, zero, members)


def sample_of(x: Tensor, limit: int, seed: int = 0) -> Tensor:
    """Return the indices of up to `limit` random rows of `x`, on its device and in order."""
    return torch.as_tensor(sample_rows(len(x), limit, seed), device=x.device)
