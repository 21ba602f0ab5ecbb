"""This module writes a graph as YAML, with each alternative's id and statistics in a comment."""

import json
from collections.abc import Callable, Collection

from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.graph.structure import FITTING, OUTPUT, ROOTS, Alternative
from evogrove.engine.text.wording import counted


def annotate(
    state: IslandState, shown: Callable[[float], float | None], only: Collection[str] | None = None
) -> str:
    """Return the YAML of all alternatives, or `only` some. `shown` gives scores the task's sign."""
    graph, best = state.graph, set(state.population[0].values())
    features = {row.id: row for row in state.diagnostics.features}

    def comment(alternative: Alternative) -> str:
        record = state.records[alternative.id]
        facts = [f"{counted(state.steps - record.born, 'step')} old"]
        if row := features.get(alternative.id):
            facts += [f"importance {row.importance:.3f}"]
            facts += [f"{row.width} columns"] if row.width > 1 else []
        elif len(graph.nodes[alternative.node]) > 1 or alternative.node in FITTING:
            facts += ["chosen"] if alternative.id in best else []
            facts += [f"{record.trials} trials"]
            if record.trials:
                facts += [f"mean {shown(record.mean):.4g}", f"best {shown(record.best):.4g}"]
        return f"{alternative.id}: {', '.join(facts)}"

    lines = ['"@globals":'] if graph.globals else []
    for name, start in graph.globals.items():
        shape = "x".join(map(str, state.trained[name].shape[1:])) or "scalar"
        lines.append(f"  {quoted(name)}: {quoted(start)}  # {shape}, trained")
    for node in sorted(graph.nodes, key=lambda node: (node in ROOTS, node != OUTPUT)):
        alternatives = [a for a in graph.nodes[node] if only is None or a.id in only]
        if alternatives:
            lines.append(f'"@{node}":' if alternatives[0].callable else f"{node}:")
            lines += (f"  - {quoted(a.source)}  # {comment(a)}" for a in alternatives)
    return "\n".join(lines) + "\n"


def quoted(text: str) -> str:
    """Quote `text` for YAML, which accepts any JSON string."""
    return json.dumps(text, ensure_ascii=not text.isprintable())
