"""A graph consists of named nodes, each with competing alternatives (EvoForest section 3)."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from evogrove.engine.forest.graph.lambdas import Lambda, parse_lambda

OUTPUT = "output"
WEIGHT = "ridge_w"
REWEIGHT = "ridge_g"
FITTING = (WEIGHT, REWEIGHT)
ROOTS = (OUTPUT, *FITTING)
PROVIDED = frozenset({"input", "globals", "y", "residual"})
"""The engine supplies these parameters of a lambda. Any other parameter names a node."""


@dataclass(frozen=True)
class Alternative:
    """An alternative is one implementation of a node, written as a lambda."""

    id: str
    node: str
    source: str
    callable: bool = False

    @property
    def code(self) -> Lambda:
        return parse_lambda(self.source)

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """Return the names of the nodes that the lambda reads."""
        return tuple(name for name in self.code.parameters if name not in PROVIDED)


@dataclass(frozen=True)
class Graph:
    """A graph holds its alternatives, oldest first, and each trainable global's starting value."""

    alternatives: tuple[Alternative, ...] = ()
    globals: dict[str, str] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> dict[str, list[Alternative]]:
        nodes: dict[str, list[Alternative]] = {}
        for alternative in self.alternatives:
            nodes.setdefault(alternative.node, []).append(alternative)
        return nodes

    @cached_property
    def by_id(self) -> dict[str, Alternative]:
        return {alternative.id: alternative for alternative in self.alternatives}

    @property
    def outputs(self) -> list[Alternative]:
        return self.nodes.get(OUTPUT, [])

    def without(self, ids: Collection[str]) -> "Graph":
        return replace(self, alternatives=tuple(a for a in self.alternatives if a.id not in ids))

    def reached_from(self, names: Iterable[str]) -> set[str]:
        """Return `names` and every node that their alternatives read, directly or indirectly."""
        reached: set[str] = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in reached:
                reached.add(name)
                waiting += (read for a in self.nodes.get(name, ()) for read in a.reads)
        return reached


@dataclass(frozen=True)
class Fate:
    """A fate records what a step did with one alternative or global."""

    id: str
    outcome: Literal["kept", "reserve", "dropped", "failed", "removed", "pruned"]
    """A `reserve` is in the graph but not its best configuration. Upkeep took what is `pruned`."""
    reason: str = ""
    source: str = ""
