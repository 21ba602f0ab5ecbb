"""Terms bind alternatives to what they read, and are keyed by content (EvoForest section 3)."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.graph.configurations import Configuration
from evogrove.engine.forest.graph.island_state import Trained
from evogrove.engine.forest.graph.structure import REWEIGHT, ROOTS, WEIGHT, Alternative, Graph


@dataclass(frozen=True, eq=False)
class Term:
    """A term is an alternative together with one choice of alternatives for all its ancestors."""

    alternative: Alternative
    reads: dict[str, "Term"]
    globals: dict[str, Tensor]  # It reads these directly. Each has one copy per fold.
    key: str  # This is a digest of its source, its ancestors' keys and its globals' values.
    by_row: bool  # This is true if it reads any rows.
    inline: bool
    """An inline term is a callable or a constant. It has no rows to cache, so readers run it."""
    parents: tuple["Term", ...]  # It needs their rows, directly or through inline terms.
    inlined: frozenset[Alternative]
    """These are its own alternative and those of the inline terms evaluated within it."""
    fits: bool  # This is true if evaluating it calls a helper that learns.
    trainable: frozenset[str]  # Its value depends on these globals, directly or indirectly.
    learned: bool  # This is true if its value differs from fold to fold.
    ancestry: frozenset[str]  # These are the ids of its alternative and of all its ancestors.
    depth: int

    @cached_property
    def predicts(self) -> bool:
        """Return whether it is a learner's prediction of the target, or made of those alone."""
        code, reads = self.alternative.code, self.reads.values()
        return code.predicts or (
            len(reads) == len(code.parameters) > 0 and all(r.predicts for r in reads)
        )

    @cached_property
    def scope(self) -> dict[str, "Term"]:
        """Map each node that it reads, itself or through an inline term, to that node's term."""
        through = (read.scope for read in self.reads.values() if read.inline)
        return self.reads | {name: term for scope in through for name, term in scope.items()}


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan is a configuration that is ready to evaluate."""

    configuration: Configuration
    outputs: tuple[Term, ...]
    weight: Term | None = None
    reweight: Term | None = None

    @property
    def roots(self) -> tuple[Term, ...]:
        return (*self.outputs, *filter(None, (self.weight, self.reweight)))

    def without(self, outputs: Collection[Term]) -> "Plan":
        return replace(self, outputs=tuple(term for term in self.outputs if term not in outputs))


def in_order(roots: Iterable[Term]) -> list[Term]:
    """List `roots` and their ancestors once each, with every term after those that it reads."""
    seen: dict[int, Term] = {}

    def visit(term: Term) -> None:
        if id(term) not in seen:
            for read in term.reads.values():
                visit(read)
            seen[id(term)] = term

    for root in roots:
        visit(root)
    return list(seen.values())


def freeze(copies: Tensor) -> Trained:
    return Trained(tuple(copies.shape), copies.detach().float().cpu().numpy().tobytes())


def thaw(trained: Trained, device: torch.device) -> Tensor:
    values = np.frombuffer(trained.data, np.float32).reshape(trained.shape)
    return torch.tensor(values, device=device)


_LIVE_TERMS: WeakValueDictionary[tuple[object, ...], Term] = WeakValueDictionary()
"""Some plan still holds these terms. The next step's plans reuse most of them."""


class Planner:
    """A planner makes the plans of one graph and its trained globals. They share equal terms."""

    def __init__(self, graph: Graph, trained: Mapping[str, Trained], device: torch.device) -> None:
        self._graph, self._device = graph, device
        self._globals = {name: thaw(trained[name], device) for name in graph.globals}
        self._versions = {
            name: _digest([repr(trained[name].shape).encode(), trained[name].data]).encode()
            for name in graph.globals
        }
        self._terms: dict[tuple[object, ...], Term] = {}

    def plan(self, configuration: Configuration) -> Plan:
        chosen: dict[str, Term] = {}

        def node(name: str) -> Term:
            if name not in chosen:
                chosen[name] = bind(self._graph.by_id[configuration[name]])
            return chosen[name]

        def bind(alternative: Alternative) -> Term:
            reads = [node(name) for name in alternative.reads]
            identity = (alternative.id, *map(id, reads))
            if identity not in self._terms:
                self._terms[identity] = self._shared(alternative, reads)
            return self._terms[identity]

        fitting = (node(name) if name in configuration else None for name in (WEIGHT, REWEIGHT))
        return Plan(configuration, tuple(map(bind, self._graph.outputs)), *fitting)

    def _shared(self, alternative: Alternative, reads: list[Term]) -> Term:
        versions = (self._versions[name] for name in alternative.code.globals)
        identity = (alternative, self._device, *versions, *map(id, reads))
        if (term := _LIVE_TERMS.get(identity)) is None:
            term = _LIVE_TERMS[identity] = self._make(alternative, reads)
        return term

    def _make(self, alternative: Alternative, reads: list[Term]) -> Term:
        code = alternative.code
        names = sorted(code.globals)
        by_row = "input" in code.parameters or any(read.by_row for read in reads)
        inlined = frozenset([alternative]).union(*(read.inlined for read in reads if read.inline))
        trainable = code.globals.union(*(read.trainable for read in reads))
        versions = (self._versions[name] for name in names)
        return Term(
            alternative=alternative,
            reads=dict(zip(alternative.reads, reads, strict=True)),
            globals={name: self._globals[name] for name in names},
            key=_digest([code.source.encode(), *(read.key.encode() for read in reads), *versions]),
            by_row=by_row,
            inline=alternative.callable or not (by_row or alternative.node in ROOTS),
            parents=tuple(
                dict.fromkeys(p for r in reads for p in (r.parents if r.inline else (r,)))
            ),
            inlined=inlined,
            fits=any(a.code.fits for a in inlined),
            trainable=trainable,
            learned=code.fits or bool(trainable) or any(read.learned for read in reads),
            ancestry=frozenset([alternative.id]).union(*(read.ancestry for read in reads)),
            depth=1 + max((read.depth for read in reads), default=0),
        )


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.blake2b(b"\0".join(parts), digest_size=12).hexdigest()
