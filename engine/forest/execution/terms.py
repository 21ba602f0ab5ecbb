"""Binds a configuration's alternatives to what they read, and keys each by its content."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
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
    """An alternative under one choice of its ancestors."""

    alternative: Alternative
    reads: dict[str, "Term"]
    globals: dict[str, Tensor]
    """Those that it reads itself, with one copy for each fold."""
    key: str
    """A digest of its source, its ancestors' keys and its globals' values."""
    by_row: bool
    """Whether it reads any rows."""
    inline: bool
    """A callable or a constant: it has no rows to cache, and is evaluated within each reader."""
    parents: tuple["Term", ...]
    """The terms whose rows it needs, also through inline ones."""
    inlined: frozenset[Alternative]
    """Its own alternative and those of the inline terms evaluated within it."""
    fits: bool
    """Whether evaluating it calls a helper that learns."""
    trainable: frozenset[str]
    """Every global that its value depends on."""
    learned: bool
    """Whether its value differs from fold to fold."""
    ancestry: frozenset[str]
    """Its alternative's id and its ancestors'."""
    depth: int

    @cached_property
    def scope(self) -> dict[str, "Term"]:
        """Map each node that it reads, itself or through an inline term, to that node's term."""
        through = (read.scope for read in self.reads.values() if read.inline)
        return self.reads | {name: term for scope in through for name, term in scope.items()}


@dataclass(frozen=True, eq=False)
class Plan:
    """A configuration, ready to evaluate."""

    configuration: Configuration
    outputs: tuple[Term, ...]
    weight: Term | None = None
    reweight: Term | None = None

    @property
    def roots(self) -> tuple[Term, ...]:
        return (*self.outputs, *filter(None, (self.weight, self.reweight)))


def in_order(roots: Iterable[Term]) -> list[Term]:
    """`roots` and their ancestors, each once and after all that it reads."""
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


_ALIVE: WeakValueDictionary[tuple[object, ...], Term] = WeakValueDictionary()
"""Terms that some plan still holds. The next step's plans are mostly made of the same ones."""


class Planner:
    """Makes the plans of one graph with one set of trained globals. They share equal terms."""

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
        if (term := _ALIVE.get(identity)) is None:
            term = _ALIVE[identity] = self._make(alternative, reads)
        return term

    def _make(self, alternative: Alternative, reads: list[Term]) -> Term:
        code = alternative.code
        names = sorted(code.globals)
        by_row = "input" in code.parameters or any(read.by_row for read in reads)
        inlined = frozenset([alternative]).union(*(read.inlined for read in reads if read.inline))
        trainable = code.globals.union(*(read.trainable for read in reads))

        def content() -> Iterator[bytes]:
            yield code.source.encode()
            yield from (read.key.encode() for read in reads)
            yield from (self._versions[name] for name in names)

        return Term(
            alternative=alternative,
            reads=dict(zip(alternative.reads, reads, strict=True)),
            globals={name: self._globals[name] for name in names},
            key=_digest(content()),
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
