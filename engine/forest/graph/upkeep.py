"""Upkeep keeps a graph valid and small (EvoForest section 3, graph maintenance)."""

from collections.abc import Collection
from dataclasses import replace

from evogrove.engine.forest.graph.lambdas import nearest, rename_parameter
from evogrove.engine.forest.graph.structure import ROOTS, Alternative, Fate, Graph


def tidy(graph: Graph, old: Graph, inputs: Collection[str] = ()) -> tuple[Graph, list[Fate]]:
    """Remove unused globals, and alternatives that read a missing node or that no output reads.

    `old` is the graph before the mutation. Its parts get the fate `pruned`, and new parts get
    `failed` or `dropped`.
    """
    fates = []
    emptied = set(old.nodes)
    while dangling := [
        (a, name) for a in graph.alternatives for name in a.reads if name not in graph.nodes
    ]:
        for a, name in dict(dangling).items():
            if name in emptied:
                reason = f"reads {name}, which has no alternative left"
            elif name in inputs:
                reason = f"reads {name}, which is not a node; the column is input[{name!r}]"
            else:
                hint = nearest(name, {*graph.nodes, "input", "globals"})
                reason = f"reads {name}, but there is no working node of that name{hint}"
            fates.append(Fate(a.id, "pruned" if a.id in old.by_id else "failed", reason, a.source))
        emptied |= set(graph.nodes)
        graph = graph.without({alternative.id for alternative, _ in dangling})

    reached = graph.reached_from(ROOTS)
    unread = [a for a in graph.alternatives if a.node not in reached]
    for a in unread:
        if a.id in old.by_id:
            fates.append(Fate(a.id, "pruned", f"no output reads {a.node} any more", a.source))
        else:
            reason = f"no output reads {a.node}; send it together with an output that does"
            fates.append(Fate(a.id, "dropped", reason, a.source))
    graph = graph.without({a.id for a in unread})

    used = {name for a in graph.alternatives for name in a.code.globals}
    fates += (
        Fate(f"globals.{name}", "pruned" if name in old.globals else "dropped", "nothing reads it")
        for name in graph.globals
        if name not in used
    )
    return replace(graph, globals={n: s for n, s in graph.globals.items() if n in used}), fates


def inline_identities(graph: Graph) -> tuple[Graph, list[Fate]]:
    """Remove each node that only passes another on, and let its readers read that one directly."""
    fates = []
    for node in list(graph.nodes):
        only, *others = graph.nodes[node]
        if others or node in ROOTS or len(only.reads) != 1:
            continue
        (target,) = only.reads
        if only.source == f"lambda {target}: {target}" and (rewired := _bypass(graph, only)):
            graph = rewired
            reason = f"only passed {target} on; its readers now read {target}"
            fates.append(Fate(only.id, "pruned", reason, only.source))
    return graph, fates


def _bypass(graph: Graph, identity: Alternative) -> Graph | None:
    alternatives = []
    for alternative in graph.without({identity.id}).alternatives:
        if identity.node in alternative.reads:
            source = rename_parameter(alternative.source, identity.node, identity.reads[0])
            if source is None:
                return None
            alternative = replace(alternative, source=source)
        alternatives.append(alternative)
    return replace(graph, alternatives=tuple(alternatives))
