"""This module chooses a move by its concept's utility, and writes it as an ordinary mutation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evogrove.engine.concepts import ConceptRow
from evogrove.engine.forest.dataset.layouts import SEGMENTS, SERIES, TABLE, layout_of
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.graph.annotation import quoted
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.graph.lambdas import parse_lambda
from evogrove.engine.forest.learners.registry import trains_an_ensemble
from evogrove.engine.forest.proposer import segments, series, tables
from evogrove.engine.forest.proposer.ideas import Idea, MoveContext

_RANDOM_SHARE = 0.3
_OPENING_MOVES = 10
_ATTEMPTS = 4
_SECONDS_A_STEP, _SECONDS_A_VALUE = 0.05, 5e-8
_MOVES = {TABLE: tables.MOVES, SERIES: series.MOVES, SEGMENTS: segments.MOVES}


@dataclass(frozen=True)
class Suggestion:
    mutation: str
    concept: str
    summary: str
    seconds: float  # The step should take about this long.
    refitted: float  # About this share of that is spent on what the final fit must do again.

    @property
    def ensemble(self) -> bool:
        return trains_an_ensemble(self.mutation)


def suggestions(
    about: DataSummary, state: IslandState, concepts: Sequence[ConceptRow], seed: int
) -> Iterator[Suggestion]:
    """Yield mutations for the island's next step. The caller takes the first that is no repeat."""
    moves, known = _MOVES[layout_of(about.data_schema)], {row.path: row for row in concepts}
    columns = sum(row.width for row in state.diagnostics.features)
    for attempt in range(_ATTEMPTS):
        rng = np.random.default_rng([seed, state.island, state.steps, attempt])
        context = MoveContext(about, state, rng)
        again = replace(context, first_try=False)
        ideas = {c: move(again if attempt or c in known else context) for c, move in moves.items()}
        possible = {concept: idea for concept, idea in ideas.items() if idea}
        seconds = {
            concept: _SECONDS_A_STEP
            + idea.seconds
            + _SECONDS_A_VALUE * about.sampled_rows * (columns + 2 * len(idea.outputs))
            for concept, idea in possible.items()
        }
        for concept in _in_order(seconds, known, rng):
            if mutation := written(idea := possible[concept], context):
                share = max(0.2, idea.seconds / seconds[concept])
                yield Suggestion(mutation, concept, idea.summary, seconds[concept], share)


def _in_order(
    seconds: Mapping[str, float], known: Mapping[str, ConceptRow], rng: np.random.Generator
) -> list[str]:
    """Order the moves by a Thompson sample of their gain for their cost, the untried ones first.

    After the opening moves, the untried ones come first only half the time, so that what has helped
    is soon tried again. The cost counts by its square root, as a cheap move cannot be repeated
    until it has gained as much as a dear one.
    """
    tried = [concept for concept in seconds if concept in known]
    spread = 1e9 if rng.random() < _RANDOM_SHARE else 1
    draws = {c: rng.normal(known[c].utility, spread * known[c].uncertainty) for c in tried}
    least = min(draws.values(), default=0)
    ranked = sorted(tried, key=lambda c: -(draws[c] - least) / seconds[c] ** 0.5)
    untried = [concept for concept in seconds if concept not in known]
    untried_first = len(tried) < _OPENING_MOVES or rng.random() < 0.5
    return untried + ranked if untried_first else ranked + untried


def written(idea: Idea, context: MoveContext) -> str:
    """Write the parts of `idea` that the graph lacks as YAML, or return "" if there are none."""
    if idea.remove:
        return f"remove: [{', '.join(idea.remove)}]\n"
    graph = context.state.graph
    present = {output.source for output in graph.outputs}
    outputs = dict.fromkeys(parse_lambda(output).source for output in idea.outputs)
    if not (fresh := [output for output in outputs if output not in present]):
        return ""
    nodes: dict[str, Sequence[str]] = {"output": fresh}
    # Each node is listed after those that it reads, so readers are met first in reverse.
    for label, sources in reversed(idea.nodes.items()):
        read = {p for texts in nodes.values() for t in texts for p in parse_lambda(t).parameters}
        if (name := label.removeprefix("@")) in read and name not in graph.nodes:
            nodes[label] = sources
    lines = ["add:"]
    for label, texts in reversed(nodes.items()):
        lines += [f"  {quoted(label)}:", *(f"    - {quoted(text)}" for text in texts)]
    if idea.globals:
        lines += ["globals:", *(f"  {n}: {quoted(start)}" for n, start in idea.globals.items())]
    return "\n".join(lines) + "\n"
