"""The executor computes the terms that the cache lacks (EvoForest section 3, shared computation).

A term that learns with `fit` is evaluated on the training rows alone, and then on the other rows
with what it learned. Every other term is computed over all rows, block by block.
"""

import time
from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Split
from evogrove.engine.forest.execution.blockwise import UNEVEN, BlockwisePass, allocate
from evogrove.engine.forest.execution.invocation import Batch, TermError, invoke
from evogrove.engine.forest.execution.runner import TermRunner
from evogrove.engine.forest.execution.terms import Term
from evogrove.engine.forest.learners.recording import LearningFit
from evogrove.engine.forest.runtime.fit_apply import Fit, Learned


class Executor(TermRunner):
    """An executor evaluates terms on one set of samples, and caches their values."""

    def values(self, terms: Iterable[Term], split: Split) -> dict[str, Tensor]:
        """Compute `terms` over all rows, and return by key the values of those that succeed."""
        terms = list(terms)
        held: dict[str, Tensor] = {}
        missing = self._missing(terms, split, held)
        # What learned terms build on is computed in one pass, and cached for the other folds.
        shared = [p for term in missing if term.learned for p in term.parents if not p.learned]
        self._blockwise([*shared, *(term for term in terms if not term.learned)], split, held)
        for term in missing:
            if term.fits:
                self._blockwise(term.parents, split, held)
                self._fit(term, split, held)
        self._blockwise(terms, split, held)
        return {term.key: held[term.key] for term in terms if term.key in held}

    def tape(self, term: Term, split: Split) -> list[Learned]:
        """Return what the term's `fit` calls learned from the split's training rows."""
        if not term.fits:
            return []
        tape: list[Learned] | None = self.cache.get(("tape", *self._key(term, split)))
        if tape is None:
            tape = self._fit(term, split, self.values(term.parents, split))
        if tape is None:
            raise self.faults[term.key]
        return tape

    def weights(self, term: Term, split: Split, **provided: Tensor) -> Tensor | None:
        """Return a fitting node's training-row weights, scaled to mean 1, or None if it fails."""
        batch = self.batch(split.train, split, self.values(term.parents, split))
        if self.broken(term):
            return None
        with self.running(term):
            fit = self._learning_fit(split)
            value = invoke(term, batch, fit, y=self.samples.y[split.train].float(), **provided)
            weights = value.reshape(-1).double()
            if not (weights.isfinite().all() & (weights >= 0).all() & (weights > 0).any()):
                raise TermError("gave weights that are negative, not finite or all zero")
            if weights.sum() ** 2 < 2 * weights.square().sum():
                raise TermError("put nearly all the weight on one row")
            return weights / weights.mean()
        return None

    def _key(self, term: Term, split: Split) -> tuple[str, str]:
        return term.key, split.name if term.learned else ""

    def _missing(self, terms: Iterable[Term], split: Split, held: dict[str, Tensor]) -> list[Term]:
        """List the uncached terms that `terms` need, parents first. Put cached values in `held`."""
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
        del visit  # It refers to itself, so it would hold the values until garbage collection.
        return list(missing.values())

    def _blockwise(self, targets: Iterable[Term], split: Split, held: dict[str, Tensor]) -> None:
        wanted = {term.key: term for term in targets}
        if not (missing := self._missing(wanted.values(), split, held)):
            return
        blockwise = BlockwisePass(self, missing, wanted, split, held)
        blockwise.run()
        for term in missing:
            if term.key in blockwise.whole and not self.broken(term):
                value, seconds = blockwise.whole[term.key], blockwise.seconds[term.key]
                self.cache.put(self._key(term, split), value, value.nbytes, seconds, [term.key])
                self.seconds[self._key(term, split)] = seconds
                if term.key in wanted:
                    held[term.key] = value

    def _learning_fit(self, split: Split) -> LearningFit:
        training = self.samples.training_rows(split)
        return LearningFit(replace(training, cores=self.cores, check_time=self.check_time))

    def _fit(self, term: Term, split: Split, held: dict[str, Tensor]) -> list[Learned] | None:
        if self.broken(term):
            return None
        total = len(self.samples.y)
        others = torch.ones(total, dtype=torch.bool, device=self.samples.device)
        others[split.train] = False
        started = time.perf_counter()
        with self.running(term):
            fit = self._learning_fit(split)
            learned, tape = invoke(term, self.batch(split.train, split, held), fit), fit.tape
            value = allocate(learned, total)
            value[split.train] = learned

            def replay(batch: Batch) -> Tensor:
                return invoke(term, batch, Fit(tape))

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
            held[term.key], self.seconds[key] = value, seconds
            return tape
        return None
