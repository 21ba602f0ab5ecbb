"""The service runs in a forest's worker. It holds the data and the cache, but no island's state."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from evogrove.engine.forest.dataset.samples import Samples
from evogrove.engine.forest.dataset.splits import fold_rows
from evogrove.engine.forest.dataset.storage import (
    HOLDOUT,
    UNSAMPLED,
    DataSummary,
    StoredRows,
    read_run_data,
)
from evogrove.engine.forest.execution.cache import Cache
from evogrove.engine.forest.execution.executor import Executor
from evogrove.engine.forest.execution.invocation import TermError, is_out_of_memory
from evogrove.engine.forest.execution.runner import OutOfTime
from evogrove.engine.forest.execution.terms import Plan, Term, in_order
from evogrove.engine.forest.export.holdout import conclude
from evogrove.engine.forest.graph.island_state import IslandState, Verdict, from_plain, to_plain
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.learners.registry import trains_an_ensemble
from evogrove.engine.forest.scoring.validation import CrossValidation
from evogrove.engine.forest.settings import FOLDS, ForestSettings
from evogrove.engine.forest.step.stepper import Stepper

T = TypeVar("T")
_LATE = "It was stopped, since the time limit left no room for it."
_SECONDS_A_VALUE, _SECONDS_A_PRODUCT = 4e-8, 1e-10  # of scaling and of the readout, in 3 folds


class ForestService:
    """The service's methods take and return plain data. Call `load` first."""

    def __init__(self, report: Callable[[list[str]], None] = lambda ids: None) -> None:
        self._report = report
        self._live: dict[int, list[Term]] = {}

    def has_gpu(self) -> bool:
        return torch.cuda.is_available()

    def load(
        self,
        folder: str,
        settings: dict[str, Any],
        seed: int,
        device: str,
        with_holdout: bool = False,
        cores: int = 1,
    ) -> None:
        self._settings = ForestSettings.model_validate(settings)
        self._about = about = DataSummary.read(Path(folder))
        self._rows = rows = read_run_data(Path(folder), about)
        self._holdout = read_run_data(Path(folder), about, HOLDOUT) if with_holdout else None
        if about.unsampled_rows:
            rows = rows.map(lambda array: array[self._rows.fold != UNSAMPLED])
        self._device = torch.device(device)
        if self._device.type == "cuda":
            # TF32 keeps only three digits, so the GPU's scores would differ from the CPU's.
            torch.backends.cudnn.allow_tf32 = False
        samples, cache = (
            Samples.on_device(rows, about, self._device),
            Cache(self._settings.cache * 2**20),
        )
        self.executor = Executor(samples, cache, self._settings.timeout, self._report)
        self.executor.cores = cores
        splits = [
            samples.split(f"fold {index}", index, *fold_rows(rows.fold, index, about.in_time))
            for index in range(FOLDS)
        ]
        self.validation = CrossValidation(self.executor, splits, about.metric)
        self._stepper = Stepper(self.validation, self._settings, seed)

    def step(
        self, state: dict[str, Any], mutation: dict[str, Any], blamed: dict[str, str]
    ) -> list[Any]:
        """Return the next state and the verdict. `blamed` has the ids that crashed a worker."""
        before, change = from_plain(IslandState, state), from_plain(Mutation, mutation)
        self.executor.deadline = time.monotonic() + (before.seconds_allowed or math.inf)
        before, late = replace(before, seconds_allowed=None), False
        try:
            stepped = self._within_memory(lambda: self._stepper.step(before, change, blamed))
        except OutOfTime:
            stepped, late = None, True
        self.executor.deadline = math.inf
        after, verdict = stepped or (
            replace(before, steps=before.steps + 1),
            Verdict("failed", None, (), reason=_LATE if late else self._out_of_memory),
        )
        plans = self._stepper.plans(after)
        self._live[after.island] = in_order(root for plan in plans for root in plan.roots)
        live = {term.key for terms in self._live.values() for term in terms}
        self.executor.cache.keep_only(live)
        self.executor.seconds = {k: s for k, s in self.executor.seconds.items() if k[0] in live}
        if verdict.kept:
            after = replace(after, finishing_seconds=self._finishing_seconds(plans[0], after))
        return [
            to_plain(after),
            to_plain(replace(verdict, interrupted=late or self.executor.overran)),
        ]

    def _finishing_seconds(self, plan: Plan, state: IslandState) -> float:
        """Estimate the final fit's time from what the plan's terms took in the folds."""
        about, spent = self._about, defaultdict[str, float](float)
        for (key, _), seconds in self.executor.seconds.items():
            spent[key] += seconds
        seconds = sum(
            spent[term.key] * about.finishing_ratio(trains_an_ensemble(term.alternative.source))
            for term in in_order(plan.roots)
        )
        width = sum(row.width for row in state.diagnostics.features)
        readout = (
            about.sampled_rows
            * width
            * (_SECONDS_A_VALUE + _SECONDS_A_PRODUCT * min(width, about.rows))
        )
        return seconds + readout * about.finishing_ratio(ensemble=False)

    def conclude(self, state: dict[str, Any]) -> list[Any] | str:
        """Return the holdout score and the fitted graph, or a message that says why it failed."""
        best = from_plain(IslandState, state)

        def executor_for(rows: StoredRows, about: DataSummary) -> Executor:
            self.executor.cache.clear()
            samples = Samples.on_device(rows, about, self._device)
            executor = Executor(samples, self.executor.cache, self._settings.timeout, self._report)
            executor.begin(self.executor.frugal)
            executor.cores = self.executor.cores
            return executor

        try:
            concluded = self._within_memory(
                lambda: conclude(executor_for, self._about, best, self._rows, self._holdout)
            )
        except TermError as error:
            return f"Every output fails on the holdout's rows: {error.culprits[0]} {error}."
        return list(map(to_plain, concluded)) if concluded else self._out_of_memory

    @property
    def _out_of_memory(self) -> str:
        return (
            f"The evaluation does not fit in memory (option `memory`, {self._settings.memory} MB, "
            "or the GPU's). Use fewer or narrower outputs."
        )

    def _within_memory(self, work: Callable[[], T]) -> T | None:
        """Run `work`. If memory runs out, retry once with an empty cache and small blocks."""
        cache = self.executor.cache
        budget = cache.budget
        try:
            for frugal in (False, True):
                self.executor.begin(frugal)
                try:
                    return work()
                except (MemoryError, RuntimeError) as error:
                    if not is_out_of_memory(error):
                        raise
                cache.budget = min(budget, max(cache.size, budget // 4) // 4)
                cache.clear()
                torch.cuda.empty_cache()
            return None
        finally:
            cache.budget = budget
