"""Chooses which configurations of a graph to evaluate."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from evogrove.engine.forest.graph.structure import FITTING, OUTPUT, Alternative, Graph

Configuration = dict[str, str]
"""The chosen alternative's id for each node in use. A fitting node may be left out."""

EXPLORERS = 2


def resolve(graph: Graph, wishes: Mapping[str, str]) -> Configuration:
    """The configuration that follows `wishes` where it can, and else takes the oldest."""
    chosen: Configuration = {}
    waiting = [name for output in graph.outputs for name in output.reads]
    waiting += (name for name in FITTING if wishes.get(name) in graph.by_id)
    while waiting:
        name = waiting.pop()
        if name not in chosen:
            alternative = graph.by_id.get(wishes.get(name, ""), graph.nodes[name][0])
            chosen[name] = alternative.id
            waiting += alternative.reads
    return chosen


def every_configuration(graph: Graph) -> Iterator[Configuration]:
    """Each distinct configuration once. A node that is not in use makes no new one."""
    start = [name for output in graph.outputs for name in output.reads]
    start += (name for name in FITTING if name in graph.nodes)
    stack: list[tuple[Configuration, list[str]]] = [({}, start)]
    while stack:
        chosen, waiting = stack.pop()
        waiting = [name for name in dict.fromkeys(waiting) if name not in chosen]
        if not waiting:
            yield chosen
            continue
        name, *rest = waiting
        for alternative in reversed(graph.nodes[name]):
            stack.append(({**chosen, name: alternative.id}, [*rest, *alternative.reads]))
        if name in FITTING:
            stack.append((chosen, rest))


def through(graph: Graph, base: Configuration, alternative: Alternative) -> Configuration:
    """The fewest changes to `base` that put `alternative` in use."""
    routes = [{alternative.node: alternative.id}]
    seen = {alternative.node}
    for route in routes:
        node = next(reversed(route))
        readers = [a for a in graph.alternatives if node in a.reads]
        read = node in FITTING or any(a.node == OUTPUT or base.get(a.node) == a.id for a in readers)
        if read and alternative.id in resolve(graph, base | route).values():
            return route
        for reader in readers:
            if reader.node not in seen and reader.node != OUTPUT:
                seen.add(reader.node)
                routes.append({**route, reader.node: reader.id})
    raise AssertionError(f"upkeep left {alternative.id} unreachable")


def choose(
    graph: Graph,
    population: Sequence[Configuration],
    new: Collection[str],
    trials: Mapping[str, int],
    limit: int,
    rng: random.Random,
) -> list[Configuration]:
    """Configurations to evaluate, the best so far first.

    All of them if there are no more than `limit`. Otherwise the best so far, each `new`
    alternative swapped into it, then those of the last step in order of merit, since their
    values are cached. Swaps of the least tried alternatives fill what is left. The list passes
    `limit` only if the new alternatives cannot all be tried within it.
    """
    best = resolve(graph, population[0] if population else {})
    every = list(islice(every_configuration(graph), limit + 1))
    if len(every) <= limit:
        return _distinct(chain([best], every), limit)

    unused = [a for a in graph.alternatives if a.node != OUTPUT and best.get(a.node) != a.id]
    fresh = [a for a in unused if a.id in new]
    required = _distinct(chain([best], _trying(graph, best, fresh, limit - 1)), None)
    rested = sorted((a for a in unused if a.id not in new), key=lambda a: trials.get(a.id, 0))
    swaps = (resolve(graph, best | through(graph, best, a)) for a in rested)
    unweighted = (resolve(graph, {**best, name: ""}) for name in FITTING if name in best)
    draws = (
        resolve(graph, {name: rng.choice(options).id for name, options in graph.nodes.items()})
        for _ in range(4 * limit)
    )
    # A step that adds only outputs explores nothing, so that it computes only those outputs.
    explorers = list(islice(swaps, EXPLORERS if fresh else 0))
    earlier = (resolve(graph, configuration) for configuration in population)
    candidates = chain(required, explorers, earlier, unweighted, swaps, draws)
    return _distinct(candidates, max(limit, len(required)))


def _trying(
    graph: Graph, best: Configuration, fresh: list[Alternative], room: int
) -> Iterator[Configuration]:
    """One configuration for each of `fresh`, or as few as cover them if that takes too many."""
    covered: set[str] = set()
    if len(fresh) > room:
        by_node: dict[str, list[Alternative]] = {}
        for alternative in fresh:
            by_node.setdefault(alternative.node, []).append(alternative)
        for together in zip_longest(*by_node.values()):
            configuration = resolve(graph, best | {a.node: a.id for a in together if a})
            covered.update(configuration.values())
            yield configuration
    for alternative in fresh:
        if alternative.id not in covered:
            yield resolve(graph, best | through(graph, best, alternative))


def combine(graph: Graph, base: Configuration, better: Sequence[Configuration]) -> Configuration:
    """`base` with the changes of each of `better`; where they clash, the earlier one's."""
    wishes = dict(base)
    for configuration in reversed(better):
        wishes |= {node: id for node, id in configuration.items() if base.get(node) != id}
    return resolve(graph, wishes)


def _distinct(candidates: Iterator[Configuration], limit: int | None) -> list[Configuration]:
    found: dict[frozenset[str], Configuration] = {}
    for configuration in candidates:
        found.setdefault(frozenset(configuration.values()), configuration)
        if len(found) == limit:
            break
    return list(found.values())
