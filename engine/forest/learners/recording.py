"""On training rows a lambda gets a `fit` that learns, and records each state on a tape."""

from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.learners.registry import HELPERS, check_range
from evogrove.engine.forest.runtime.fit_apply import Fit, Learned

_LEARNERS = {
    name: resolve_name(f"{__package__}.{helper.learner}")
    for name, helper in HELPERS.items()
    if helper.learner
}


class LearningFit(Fit):
    """Once a lambda has run with this object, `Fit(tape)` applies what it learned to other rows."""

    def __init__(self, training: TrainingRows) -> None:
        self._training = training
        self.tape: list[Learned] = []

    def _learned(self, helper: str, values: Tensor, /, **options: Any) -> Learned:
        if values.shape[:1] != self._training.inner.shape:
            raise ValueError(f"fit.{helper} needs a tensor with one row per sample")
        for name, (low, high) in HELPERS[helper].ranges.items():
            check_range(name, options[name], low, high)
        with torch.no_grad():
            state: Learned = _LEARNERS[helper](self._training, values, **options)
        self.tape.append(
            {
                k: v.detach() if isinstance(v, Tensor) else v
                for k, v in state.items()
                if k != "out_of_fold"
            }
        )
        return state
