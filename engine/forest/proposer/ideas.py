"""A move of the built-in proposer takes a `MoveContext` and returns an `Idea`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from evogrove.engine.forest.dataset.storage import DataSummary, InputSummary
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.graph.structure import Alternative
from evogrove.engine.forest.learners.registry import HELPERS, calls
from evogrove.engine.forest.proposer import expressions
from evogrove.engine.forest.proposer.series_text import Nodes

T = TypeVar("T")

LARGE_ROWS = 4000
LEARNERS = tuple(name for name, helper in HELPERS.items() if helper.predicts)


@dataclass(frozen=True)
class Idea:
    """An idea adds outputs, with the nodes and globals that they read, or else removes outputs."""

    summary: str
    outputs: Sequence[str]
    nodes: Nodes = field(default_factory=dict)
    globals: dict[str, str] = field(default_factory=dict)
    remove: Sequence[str] = ()
    seconds: float = 0.0  # Its learners should take about this long in the folds, on 2 cores.


@dataclass(frozen=True)
class MoveContext:
    """A move sees the island's graph and diagnostics and a summary of the data, but no rows."""

    about: DataSummary
    state: IslandState
    rng: np.random.Generator
    first_try: bool = True  # The move has not been made in this run yet.

    def one_of(self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]

    def shuffled(self, options: Sequence[T]) -> list[T]:
        return [options[index] for index in self.rng.permutation(len(options))]

    def uses(self, helper: str) -> int:
        """Count the alternatives that call this `fit` helper."""
        return sum(calls(each.source, helper) for each in self.state.graph.alternatives)

    def first_or_any(self, options: Sequence[T]) -> T:
        """Return the first option, which suits most data, on a move's first try, and else any."""
        return options[0] if self.first_try else self.one_of(options)

    @cached_property
    def summaries(self) -> dict[str, InputSummary]:
        return {summary.name: summary for summary in self.about.inputs}

    def numbers(self, least_distinct: int = 2) -> list[str]:
        names = expressions.numbers(self.about)
        return [name for name in names if self.summaries[name].distinct >= least_distinct]

    @cached_property
    def by_importance(self) -> list[Alternative]:
        rows = sorted(self.state.diagnostics.features, key=lambda row: -row.importance)
        return [self.state.graph.by_id[row.id] for row in rows]

    def terms(self, count: int, widest: int, derived: bool = False) -> Nodes:
        """Return the most important narrow outputs, as nodes for other outputs to build on.

        A `derived` one is a number made from more than one column or node.
        """
        by_id = self.state.graph.by_id
        uses = {row.id: row.uses for row in self.state.diagnostics.features}
        widths = {row.id: row.width for row in self.state.diagnostics.features}
        chosen = [
            output
            for output in self.by_importance
            if widths[output.id] <= widest
            and not any(
                calls(by_id[id].source, helper)
                for id in (output.id, *uses[output.id])
                for helper in LEARNERS
            )
            and (not derived or _is_derived(output))
        ]
        return {output.id.replace("output", "term"): (output.source,) for output in chosen[:count]}

    def seed(self) -> int:
        return int(self.rng.integers(1000))

    @cached_property
    def promise(self) -> dict[str, float]:
        """Score each input by its outputs' importance and the curvature left in the residual."""
        promise = {summary.name: 0.0 for summary in self.about.inputs}
        by_id = self.state.graph.by_id
        for row in self.state.diagnostics.features:
            names = {name for id in (row.id, *row.uses) for name in by_id[id].code.inputs}
            for name in names:
                promise[name] += (row.importance + abs(row.residual_corr_sq)) / len(names)
        return promise

    def pick(self, names: Sequence[str], count: int) -> list[str]:
        """Draw up to `count` of `names` without replacement, favouring the promising ones."""
        if not names:
            return []
        weights = np.array([self.promise[name] for name in names])
        weights += 0.3 * weights.mean() + 1e-9
        size = min(count, len(names))
        chosen = self.rng.choice(len(names), size, replace=False, p=weights / weights.sum())
        return [names[index] for index in sorted(chosen)]


def _is_derived(output: Alternative) -> bool:
    arithmetic = "fit." not in output.source and " & " not in output.source
    return arithmetic and len(output.code.inputs) + len(output.reads) > 1


Move = Callable[[MoveContext], Idea | None]
"""A move returns None if it does not suit the data."""
