"""This module draws a forest run's graph as a Sankey diagram, from the inputs to the readout."""

import ast
from collections import Counter, defaultdict
from collections.abc import Collection
from graphlib import TopologicalSorter

from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.graph.structure import FITTING, OUTPUT, Alternative
from evogrove.report.charts.figures import Chart, label, plain
from evogrove.report.charts.model import ranked_features

_OUTPUTS = 24
_INPUTS = 24
_LEAST_FLOW = 0.004  # the least flow, which keeps a link with no importance visible

# A box is its kind ("input", "alternative" or "readout") and its name.
Box = tuple[str, str]
Flows = dict[tuple[Box, Box], float]
_READOUT: Box = ("readout", "readout")


def in_force(state: IslandState) -> set[str]:
    """Return the ids of the alternatives that the best configuration computes."""
    chosen = state.population[0]
    used = {id for row in state.diagnostics.features for id in (row.id, *row.uses)}
    waiting = [chosen.get(node) for node in FITTING]
    while waiting:
        if (
            alternative := state.graph.by_id.get(waiting.pop() or "")
        ) and alternative.id not in used:
            used.add(alternative.id)
            waiting += (chosen.get(n, state.graph.nodes[n][0].id) for n in alternative.reads)
    return used


def _inputs_named(alternative: Alternative, inputs: Collection[str]) -> list[str]:
    """Return the inputs that any string in a lambda names, since it may loop over a list."""
    nodes = ast.walk(ast.parse(alternative.code.source, mode="eval"))
    strings = (node.value for node in nodes if isinstance(node, ast.Constant))
    return [name for name in dict.fromkeys(strings) if isinstance(name, str) and name in inputs]


def flows(state: IslandState, inputs: Collection[str]) -> Flows:
    """Split each top output's importance equally among what it reads, and so on upstream."""
    graph, used = state.graph, in_force(state)
    carried = {row.id: row.importance for row in ranked_features(state)[:_OUTPUTS]}
    carried |= {a.id: 0.0 for node in FITTING for a in graph.nodes.get(node, ())}
    links: Flows = defaultdict(float)
    for id, flow in carried.items():
        links[("alternative", id), _READOUT] = max(flow, _LEAST_FLOW)
    reads = {node: {read for a in own for read in a.reads} for node, own in graph.nodes.items()}
    for node in reversed(list(TopologicalSorter(reads).static_order())):
        for alternative in (a for a in graph.nodes[node] if a.id in carried):
            box, named = ("alternative", alternative.id), _inputs_named(alternative, inputs)
            share = max(carried[alternative.id], _LEAST_FLOW) / max(
                len(named) + len(alternative.reads), 1
            )
            for name in named:
                links[("input", name), box] = share
            for source in (a for read in alternative.reads for a in graph.nodes[read]):
                flow = share if source.id in used else min(share, _LEAST_FLOW)
                links[("alternative", source.id), box] = flow
                carried[source.id] = carried.get(source.id, 0.0) + flow
    return _fewer_inputs(links)


def _fewer_inputs(links: Flows) -> Flows:
    totals: dict[Box, float] = defaultdict(float)
    for (source, _), flow in links.items():
        if source[0] == "input":
            totals[source] += flow
    minor = set(sorted(totals, key=lambda box: -totals[box])[_INPUTS:])
    rest: Box = ("input", f"{len(minor):,} more inputs")
    merged: Flows = defaultdict(float)
    for (source, target), flow in links.items():
        merged[rest if source in minor and len(minor) > 1 else source, target] += flow
    return merged


def graph_chart(state: IslandState, inputs: Collection[str]) -> Chart:
    links, used, graph = flows(state, inputs), in_force(state), state.graph
    boxes = {box: place for place, box in enumerate(dict.fromkeys(b for k in links for b in k))}

    def colour(box: Box) -> str:
        kind, name = box
        if kind != "alternative":
            return "blue" if kind == "input" else "text"
        return "accent" if name in used else "faint"

    tips = [graph.by_id[name].source if kind == "alternative" else name for kind, name in boxes]
    trace = {
        "type": "sankey",
        "arrangement": "fixed",
        "textfont": {"color": "text", "size": 11, "shadow": "none"},
        "node": {
            "label": [label(name, 30) for _, name in boxes],
            "color": list(map(colour, boxes)),
            "customdata": [label(tip, 90) for tip in tips],
            "hovertemplate": "%{customdata}<extra></extra>",
            "line": {"width": 0},
            "align": "right",
            "thickness": 10,
            "pad": 13,
        },
        "link": {
            "source": [boxes[source] for source, _ in links],
            "target": [boxes[target] for _, target in links],
            "value": plain(links.values()),
            "color": [
                "faint 0.35" if "faint" in map(colour, ends) else f"{colour(ends[0])} 0.2"
                for ends in links
            ],
            "hoverinfo": "skip",
        },
    }
    outputs = len(graph.nodes[OUTPUT])
    caption = (
        "From the inputs (blue) to the readout, with widths by importance. "
        "The best configuration is green, and its rivals are grey."
    )
    if outputs > _OUTPUTS:
        caption += f" These are the top {_OUTPUTS} of {outputs:,} outputs."
    tallest = max(Counter(kind for kind, _ in boxes).values())
    columns = 3 + max((row.depth for row in state.diagnostics.features), default=0)
    height = min(180 + 17 * tallest, 900)
    return Chart("The graph", caption, [trace], height=height, width=64 * columns)
