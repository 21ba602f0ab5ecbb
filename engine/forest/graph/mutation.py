"""This module reads a YAML mutation and applies it to a graph (EvoForest section 3)."""

import keyword
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evogrove.engine.errors import UserError
from evogrove.engine.forest.graph import vocabulary
from evogrove.engine.forest.graph.lambdas import LambdaError, nearest, parse_lambda, parse_start
from evogrove.engine.forest.graph.structure import (
    FITTING,
    PROVIDED,
    REWEIGHT,
    ROOTS,
    WEIGHT,
    Alternative,
    Fate,
    Graph,
)
from evogrove.engine.text.yaml_text import load_yaml

MAX_ADDITIONS = 1000
MAX_ALTERNATIVES = 5000
MAX_CHOICES = 63
MAX_NODES = 250

EXAMPLE = "add:\n  output:\n    - \"lambda input: input['x'].abs()\"\nremove: [output_1]"
_RESERVED = PROVIDED | vocabulary.MODULES


@dataclass(frozen=True)
class Mutation:
    """A mutation adds lambdas by node (`@name` for a callable), removes ids and adds globals."""

    add: dict[str, tuple[str, ...]] = field(default_factory=dict)
    remove: tuple[str, ...] = ()
    globals: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Applied:
    """This is the graph after the valid parts of a mutation were applied, and before upkeep."""

    graph: Graph
    counters: dict[str, int]
    """This holds the last id number given out for each node, so that no id is used twice."""
    fates: tuple[Fate, ...]  # These cover the removals and the parts that could not be applied.


def parse_mutation(text: str) -> Mutation:
    """Parse a mutation, or raise a UserError if it is malformed. Lambdas are checked later."""
    data = load_yaml(text, "The mutation")
    if not isinstance(data, dict):
        raise UserError(f"A mutation is a YAML mapping, such as:\n{EXAMPLE}")
    if unknown := [key for key in data if key not in ("add", "remove", "globals")]:
        raise UserError(
            f"A mutation's keys are add, remove and globals, not {str(unknown[0])[:80]!r}. "
            f"Nodes go under add:\n{EXAMPLE}"
        )
    add = _mapping(data.get("add"), "add", "node names to lists of lambdas")
    starts = _mapping(add.pop("@globals", None), "@globals", "names to starting values")
    starts |= _mapping(data.get("globals"), "globals", "names to starting values")
    mutation = Mutation(
        add={name: tuple(map(_lambda_text, _listed(items))) for name, items in add.items()},
        remove=tuple(str(item).strip() for item in _listed(data.get("remove"))),
        globals={name: str(start) for name, start in starts.items()},
    )
    size = sum(map(len, mutation.add.values())) + len(mutation.globals)
    if not size and not mutation.remove:
        raise UserError(f"The mutation is empty. Add or remove something, such as:\n{EXAMPLE}")
    if size > MAX_ADDITIONS or len(mutation.remove) > MAX_ALTERNATIVES:
        raise UserError(f"A mutation may add at most {MAX_ADDITIONS:,} things. Split it.")
    return mutation


def _mapping(value: Any, key: str, holds: str) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        raise UserError(f"The mutation's {key} must map {holds}, such as:\n{EXAMPLE}")
    return {str(name).strip(): item for name, item in (value or {}).items()}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _lambda_text(item: Any) -> str:
    # YAML reads an unquoted `lambda x: x + 1` as a mapping of one entry.
    if isinstance(item, dict) and len(item) == 1:
        ((head, body),) = item.items()
        if isinstance(body, str):
            return f"{head}: {body}"
    return str(item)


def apply_mutation(
    graph: Graph,
    mutation: Mutation,
    counters: Mapping[str, int],
    inputs: Collection[str],
    island: int = 0,
    islands: int = 1,
) -> Applied:
    """Apply each part of `mutation` that is valid on its own.

    No two islands give out the same id number, so an id keeps its meaning when a graph migrates.
    """
    graph, fates = _remove(graph, mutation.remove)
    for name, start in mutation.globals.items():
        try:
            graph = _add_global(graph, name, start)
        except LambdaError as error:
            fates.append(Fate(f"globals.{name}", "failed", str(error), start))
    counters = dict(counters)
    for label, sources in mutation.add.items():
        node = label.removeprefix("@")
        for source in sources:
            least = counters.get(node, 0) + 1
            counters[node] = least + (island - least) % islands
            new = Alternative(f"{node}_{counters[node]}", node, source, label.startswith("@"))
            try:
                new = _checked(new, graph, inputs)
            except LambdaError as error:
                fates.append(Fate(new.id, "failed", str(error), source))
                continue
            if twin := next((a for a in graph.nodes.get(node, ()) if a.source == new.source), None):
                fates.append(Fate(new.id, "dropped", f"duplicate of {twin.id}", new.source))
            else:
                graph = replace(graph, alternatives=(*graph.alternatives, new))
    return Applied(graph, counters, tuple(fates))


def _remove(graph: Graph, names: tuple[str, ...]) -> tuple[Graph, list[Fate]]:
    fates: list[Fate] = []
    for name in dict.fromkeys(names):
        whole_node = graph.nodes.get(name.removeprefix("@"), [])
        found = [graph.by_id[name]] if name in graph.by_id else whole_node
        fates += (Fate(a.id, "removed", source=a.source) for a in found)
        if not found:
            fates.append(Fate(name, "failed", "cannot be removed: the graph has no such id"))
    return graph.without({fate.id for fate in fates}), fates


def _add_global(graph: Graph, name: str, start: str) -> Graph:
    start = parse_start(start)
    if graph.globals.get(name, start) != start:
        raise LambdaError("exists already, and globals are append-only; choose a new name")
    return replace(graph, globals={**graph.globals, name: start})


def _checked(new: Alternative, graph: Graph, inputs: Collection[str]) -> Alternative:
    node = new.node
    if not (node.isidentifier() and node.isascii()) or keyword.iskeyword(node) or node[0] == "_":
        raise LambdaError(f"is in {node!r}, but a node's name must be like binder_ratio")
    if node in _RESERVED or (new.callable and node in ROOTS):
        raise LambdaError(f"is in {node!r}, which is a reserved name")
    code = parse_lambda(new.source)
    siblings = graph.nodes.get(node, [])
    if siblings and new.callable and not siblings[0].callable:
        raise LambdaError(f"is in @{node}, but {node} is not a callable node")
    new = replace(new, source=code.source, callable=(siblings or [new])[0].callable)

    if "y" in code.parameters and node not in FITTING:
        raise LambdaError(
            f"reads y, which only {WEIGHT} and {REWEIGHT} may; to learn from the target use "
            "fit.target_encode, fit.boost or a global"
        )
    if ("residual" in code.parameters) != (node == REWEIGHT):
        raise LambdaError(f"every {REWEIGHT} alternative, and no other, reads residual")
    if roots := [name for name in new.reads if name in ROOTS]:
        raise LambdaError(f"reads {roots[0]}, which no node may; move the shared part to a node")
    if name := min(code.inputs.difference(inputs), default=None):
        raise LambdaError(f"reads input[{name!r}], which is not an input{nearest(name, inputs)}")
    if name := min(code.globals.difference(graph.globals), default=None):
        raise LambdaError(f"reads globals[{name!r}], which is not defined; add it under globals")
    for name in new.reads:
        if node in graph.reached_from([name]):
            route = "itself" if name == node else f"{name}, which depends on {node}"
            raise LambdaError(f"makes a cycle: {node} would read {route}")

    if len(graph.alternatives) >= MAX_ALTERNATIVES:
        raise LambdaError(f"would take the graph past {MAX_ALTERNATIVES:,} alternatives")
    if not siblings and len(graph.nodes) >= MAX_NODES:
        raise LambdaError(f"would take the graph past {MAX_NODES} nodes")
    if node != ROOTS[0] and len(siblings) >= MAX_CHOICES:
        raise LambdaError(f"would take {node} past {MAX_CHOICES} alternatives")
    return new
