"""Chooses a move, guided by the concept tree, and writes it as an ordinary mutation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evogrove.engine.concepts import ConceptRow
from evogrove.engine.forest.dataset.layouts import SEGMENTS, SERIES, TABLE, layout_of
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.graph.annotation import quoted
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.graph.lambdas import parse_lambda
from evogrove.engine.forest.proposer import segments, series, tables
from evogrove.engine.forest.proposer.ideas import Idea, Move, MoveContext

_AT_RANDOM = 0.3
_OPENING = 6
_ATTEMPTS = 4
_MOVES = {TABLE: tables.MOVES, SERIES: series.MOVES, SEGMENTS: segments.MOVES}


@dataclass(frozen=True)
class Suggestion:
    mutation: str
    concept: str
    summary: str


def suggestions(
    about: DataSummary, state: IslandState, concepts: Sequence[ConceptRow], seed: int
) -> Iterator[Suggestion]:
    """For the island's next step. Take the first that repeats no earlier submission."""
    for attempt in range(_ATTEMPTS):
        rng = np.random.default_rng([seed, state.island, state.steps, attempt])
        scene, moves = MoveContext(about, state, rng), _MOVES[layout_of(about.data_schema)]
        for concept in _in_order(moves, {row.path: row for row in concepts}, rng):
            if (idea := moves[concept](scene)) and (mutation := written(idea, scene)):
                yield Suggestion(mutation, concept, idea.summary)


def _in_order(
    moves: Mapping[str, Move], known: Mapping[str, ConceptRow], rng: np.random.Generator
) -> list[str]:
    """By a draw from each concept's utility. Untried moves go first, in the order given.

    Once the opening moves are made they do so only half the time, so that what has helped is
    soon tried again.
    """
    tried = [concept for concept in moves if concept in known]
    spread = 1e9 if rng.random() < _AT_RANDOM else 1
    draws = {c: rng.normal(known[c].utility, spread * known[c].uncertainty) for c in tried}
    untried, ranked = [c for c in moves if c not in known], sorted(tried, key=lambda c: -draws[c])
    return untried + ranked if len(tried) < _OPENING or rng.random() < 0.5 else ranked + untried


def written(idea: Idea, scene: MoveContext) -> str:
    """As YAML, with only what the graph lacks. Empty if it lacks nothing."""
    if idea.remove:
        return f"remove: [{', '.join(idea.remove)}]\n"
    graph = scene.state.graph
    present = {output.source for output in graph.outputs}
    outputs = dict.fromkeys(parse_lambda(output).source for output in idea.outputs)
    if not (fresh := [output for output in outputs if output not in present]):
        return ""
    nodes: dict[str, Sequence[str]] = {"output": fresh}
    # The nodes come with each one after those that it reads.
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
