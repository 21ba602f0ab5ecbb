"""Computes terms over all rows, doing only what the cache lacks.

A term that calls `fit` is evaluated on the training rows alone, and then on the other rows with
what it learned. All others are swept.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Samples, Split
from evogrove.engine.forest.execution.blockwise import UNEVEN, BlockwisePass, allocate
from evogrove.engine.forest.execution.cache import Cache
from evogrove.engine.forest.execution.independence import check_rows
from evogrove.engine.forest.execution.invocation import (
    Batch,
    Rows,
    TermError,
    default_device,
    invoke,
)
from evogrove.engine.forest.execution.scope import fit
from evogrove.engine.forest.execution.terms import Term
from evogrove.engine.forest.learners.recording import TrainingRows
from evogrove.engine.forest.runtime.fit_apply import Learned

_BLOCK_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}
_MAX_BLOCK_ROWS = {"cpu": 2**15, "cuda": 2**22}


class Executor:
    """Evaluates terms on one set of samples. A term that fails is noted in `faults`."""

    def __init__(
        self, samples: Samples, cache: Cache, timeout: float, report: Callable[[list[str]], None]
    ) -> None:
        """`report` is told which new alternatives are about to run, or only that work goes on."""
        self.samples = samples
        self.cache = cache
        self.timeout = timeout
        self._report = report
        self._last_report = 0.0
        self.begin()

    def begin(self, frugal: bool = False) -> None:
        """Start a step. `frugal` is for a second try after memory ran out: far smaller blocks."""
        self.new: frozenset[str] = frozenset()
        """The alternatives on trial. They are timed, and checked for row independence."""
        self.frugal = frugal
        self.faults: dict[str, TermError] = {}
        self._checked: set[frozenset[str]] = set()

    def beat(self) -> None:
        """Show that work goes on."""
        if time.monotonic() > self._last_report + min(1.0, self.timeout / 4):
            self._last_report = time.monotonic()
            self._report([])

    def broken(self, term: Term) -> bool:
        return bool(self.faults) and (
            term.key in self.faults or any(map(self.broken, term.parents))
        )

    def values(self, terms: Iterable[Term], split: Split) -> dict[str, Tensor]:
        """By key, the values over all rows of those `terms` that can be computed."""
        terms = list(terms)
        held: dict[str, Tensor] = {}
        missing = self._missing(terms, split, held)
        # Computed in one sweep, and kept for the other folds: all that learned terms build on.
        shared = [p for term in missing if term.learned for p in term.parents if not p.learned]
        self._sweep([*shared, *(term for term in terms if not term.learned)], split, held)
        for term in missing:
            if term.fits:
                self._sweep(term.parents, split, held)
                self._fit(term, split, held)
        self._sweep(terms, split, held)
        return {term.key: held[term.key] for term in terms if term.key in held}

    def tape(self, term: Term, split: Split) -> list[Learned]:
        """What the term's `fit` calls learned from the split's training rows."""
        if not term.fits:
            return []
        tape: list[Learned] | None = self.cache.get(("tape", *self._key(term, split)))
        if tape is None:
            tape = self._fit(term, split, self.values(term.parents, split))
        if tape is None:
            raise self.faults[term.key]
        return tape

    def weights(self, term: Term, split: Split, **provided: Tensor) -> Tensor | None:
        """A fitting node's weights for the training rows, with mean 1, or None if it fails."""
        batch = self.batch(split.train, split, self.values(term.parents, split))
        if self.broken(term):
            return None
        with self.running(term), fit.recording(self._lesson(split)):
            value = invoke(term, batch, y=self.samples.y[split.train].float(), **provided)
            weights = value.reshape(-1).double()
            if not (weights.isfinite().all() & (weights >= 0).all() & (weights > 0).any()):
                raise TermError("gave weights that are negative, not finite or all zero")
            if weights.sum() ** 2 < 2 * weights.square().sum():
                raise TermError("put nearly all the weight on one row")
            return weights / weights.mean()
        return None

    def batch(self, rows: Rows, split: Split, held: dict[str, Tensor]) -> Batch:
        """`rows` of the inputs and of the whole values in `held`."""
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        return Batch(
            self.samples.inputs,
            rows,
            count,
            lambda term: held[term.key][rows],
            lambda term, name: term.globals[name][split.copy],
        )

    @contextmanager
    def announced(self, ids: list[str]) -> Iterator[None]:
        """If the worker is lost within this, `ids` are to blame."""
        self._report(ids)
        try:
            yield
        finally:
            self._report([])

    @contextmanager
    def running(self, term: Term) -> Iterator[None]:
        """Around any call of the term's lambda: a `TermError` becomes the term's fault."""
        self.beat()
        suspects = term.ancestry & self.new
        ids = sorted({a.id for a in term.inlined} & suspects or suspects)
        try:
            with self.announced(ids) if ids else nullcontext(), default_device(self.samples.device):
                yield
        except TermError as error:
            if error.memory and not self.frugal:
                raise MemoryError from None
            self.faults[term.key] = TermError(str(error), error.culprits or (term.alternative.id,))

    def _key(self, term: Term, split: Split) -> tuple[str, str]:
        return term.key, split.name if term.learned else ""

    def _missing(self, terms: Iterable[Term], split: Split, held: dict[str, Tensor]) -> list[Term]:
        """What must be computed for `terms`, parents first. What is cached goes into `held`."""
        missing: dict[str, Term] = {}

        def visit(term: Term) -> None:
            if term.key in held or term.key in missing or self.broken(term):
                return
            value = self.cache.get(self._key(term, split))
            if value is not None:
                held[term.key] = value
                return
            for parent in term.parents:
                visit(parent)  # noqa: F821 (it is deleted only after use)
            missing[term.key] = term

        for term in terms:
            visit(term)
        del visit  # It refers to itself, and would hold the values until a collection.
        return list(missing.values())

    def blocks(self, width: int, start: int = 0) -> list[slice]:
        """The rows from `start` on, in blocks that suit `width` values a row.

        They end at multiples of 32 rows, so that vector instructions round alike in any of them.
        """
        rows, kind = len(self.samples.y), self.samples.device.type
        size = min(_MAX_BLOCK_ROWS[kind], _BLOCK_ELEMENTS[kind] // width)
        size = max(8, min(size, rows) // 32 if self.frugal else size)
        size -= size % 32 if size > 32 else 0
        # The last block takes what is left, so that no row is ever alone.
        starts = range(start, max(start + 1, rows - size // 2), size)
        return [slice(*ends) for ends in pairwise([*starts, rows])]

    def _sweep(self, targets: Iterable[Term], split: Split, held: dict[str, Tensor]) -> None:
        wanted = {term.key: term for term in targets}
        if not (missing := self._missing(wanted.values(), split, held)):
            return
        sweep = BlockwisePass(self, missing, wanted, split, held)
        sweep.run()
        for term in missing:
            if term.key in sweep.whole and not self.broken(term):
                value, seconds = sweep.whole[term.key], sweep.seconds[term.key]
                self.cache.put(self._key(term, split), value, value.nbytes, seconds, [term.key])
                if term.key in wanted:
                    held[term.key] = value

    def check(
        self, term: Term, batch: Batch, value: Tensor, evaluate: Callable[..., Tensor]
    ) -> None:
        """Test a new alternative's row independence, once in a step."""
        ids = frozenset(alternative.id for alternative in term.inlined)
        if ids & self.new and ids not in self._checked:
            check_rows(term, batch, value, evaluate)
            self._checked.add(ids)

    def _lesson(self, split: Split) -> TrainingRows:
        samples = self.samples
        targets = samples.targets(split, split.train)
        return TrainingRows(targets, bool(samples.classes), samples.inner[split.train])

    def _fit(self, term: Term, split: Split, held: dict[str, Tensor]) -> list[Learned] | None:
        if self.broken(term):
            return None
        total = len(self.samples.y)
        others = torch.ones(total, dtype=torch.bool, device=self.samples.device)
        others[split.train] = False
        started = time.perf_counter()
        with self.running(term):
            with fit.recording(self._lesson(split)) as tape:
                learned = invoke(term, self.batch(split.train, split, held))
            value = allocate(learned, total)
            value[split.train] = learned

            def replay(batch: Batch) -> Tensor:
                fit.tape = iter(tape)
                return invoke(term, batch)

            rest = others.nonzero()[:, 0]
            parts = -(-len(rest) // self.blocks(self.samples.widest)[0].stop)
            for rows in rest.tensor_split(parts) if parts else ():
                batch = self.batch(rows, split, held)
                part = replay(batch)
                if part.shape[1:] != value.shape[1:]:
                    raise TermError(UNEVEN)
                self.check(term, batch, part, replay)
                value[rows] = part
            seconds, key = time.perf_counter() - started, self._key(term, split)
            size = sum(tensor.nbytes for state in tape for tensor in state.values())
            self.cache.put(("tape", *key), tape, size, seconds, [term.key])
            self.cache.put(key, value, value.nbytes, seconds, [term.key])
            held[term.key] = value
            return tape
        return None
