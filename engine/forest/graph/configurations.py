"""This module chooses which configurations of a graph to evaluate (EvoForest section 3)."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from evogrove.engine.forest.graph.structure import FITTING, OUTPUT, Alternative, Graph

Configuration = dict[str, str]
"""This maps each node in use to its chosen alternative's id. A fitting node may be left out."""

EXPLORERS = 2


def resolve(graph: Graph, preferred: Mapping[str, str]) -> Configuration:
    """Return the configuration with the `preferred` alternatives, and elsewhere the oldest."""
    chosen: Configuration = {}
    waiting = [name for output in graph.outputs for name in output.reads]
    waiting += (name for name in FITTING if preferred.get(name) in graph.by_id)
    while waiting:
        name = waiting.pop()
        if name not in chosen:
            alternative = graph.by_id.get(preferred.get(name, ""), graph.nodes[name][0])
            chosen[name] = alternative.id
            waiting += alternative.reads
    return chosen


def every_configuration(graph: Graph) -> Iterator[Configuration]:
    """Yield each distinct configuration once, ignoring the choices at nodes that are not in use."""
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
    """Return the fewest changes to `base` that put `alternative` in use."""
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
    """Return the configurations to evaluate, which are all of them if there are at most `limit`.

    The best so far comes first. If there are too many, it is followed by copies with each `new`
    alternative swapped in, and then by the last step's, best first, since their values are cached.
    Swaps of the least tried alternatives fill the rest. The list exceeds `limit` only if the new
    alternatives cannot all be tried within it.
    """
    best = resolve(graph, population[0] if population else {})
    every = list(islice(every_configuration(graph), limit + 1))
    if len(every) <= limit:
        return _distinct(chain([best], every), limit)

    unused = [a for a in graph.alternatives if a.node != OUTPUT and best.get(a.node) != a.id]
    fresh = [a for a in unused if a.id in new]
    required = _distinct(chain([best], _covering(graph, best, fresh, limit - 1)), None)
    least_tried = sorted((a for a in unused if a.id not in new), key=lambda a: trials.get(a.id, 0))
    swaps = (resolve(graph, best | through(graph, best, a)) for a in least_tried)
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


def _covering(
    graph: Graph, best: Configuration, fresh: list[Alternative], room: int
) -> Iterator[Configuration]:
    """Yield a configuration for each `fresh` alternative, or share them if `room` is too small."""
    covered: set[str] = set()
    if len(fresh) > room:
        for together in zip_longest(*Graph(tuple(fresh)).nodes.values()):
            configuration = resolve(graph, best | {a.node: a.id for a in together if a})
            covered.update(configuration.values())
            yield configuration
    for alternative in fresh:
        if alternative.id not in covered:
            yield resolve(graph, best | through(graph, best, alternative))


def combine(graph: Graph, base: Configuration, better: Sequence[Configuration]) -> Configuration:
    """Apply the changes of each of `better` to `base`. Where they clash, the earlier one wins."""
    preferred = dict(base)
    for configuration in reversed(better):
        preferred |= {node: id for node, id in configuration.items() if base.get(node) != id}
    return resolve(graph, preferred)


def _distinct(candidates: Iterator[Configuration], limit: int | None) -> list[Configuration]:
    found: dict[frozenset[str], Configuration] = {}
    for configuration in candidates:
        found.setdefault(frozenset(configuration.values()), configuration)
        if len(found) == limit:
            break
    return list(found.values())
