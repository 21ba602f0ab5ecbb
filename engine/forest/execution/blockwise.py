"""This module computes terms over all rows, one block of rows at a time.

Rows are independent, so every term is computed for one block before the next block starts.
Intermediate values then stay in the processor's cache, and are stored whole only where that pays.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Split
from evogrove.engine.forest.execution.invocation import Batch, TermError, invoke
from evogrove.engine.forest.execution.runner import TermRunner
from evogrove.engine.forest.execution.terms import Term

UNEVEN = "gives a different number of columns for different rows"

_STORING_SECONDS_PER_BYTE = 1e-9
_NARROW = 16


class BlockwisePass:
    """A pass computes `terms`, given parents first. Any other value that they read is in `held`."""

    def __init__(
        self,
        runner: TermRunner,
        terms: Sequence[Term],
        wanted: Collection[str],
        split: Split,
        held: dict[str, Tensor],
    ) -> None:
        self._runner, self._terms, self._wanted = runner, terms, wanted
        self._split, self._held = split, held
        self._total = len(runner.samples.y)
        self._room = 0 if runner.frugal else runner.cache.budget - runner.cache.size
        self._shapes: dict[str, torch.Size] = {}
        self._narrow_inputs: set[str] = set()
        self.whole: dict[str, Tensor] = {}  # These values are worth storing for all rows.
        self.seconds: dict[str, float] = defaultdict(float)

    def run(self) -> None:
        first, *others = self._runner.blocks(self._runner.samples.widest)
        self._block(self._terms, first)
        later = self._narrow_tail() if others else {}
        now = [term for term in self._terms if term not in later]
        for rows in others if now else ():
            self._block(now, rows)
        for rows in self._runner.blocks(_NARROW, first.stop) if later else ():
            self._block(list(later), rows)
        for term in self._terms:
            # A value that is not stored must be recomputed, so its time counts for its readers.
            unstored = (parent for parent in term.parents if parent.key not in self.whole)
            self.seconds[term.key] += sum(self.seconds[parent.key] for parent in unstored)

    def _narrow_tail(self) -> dict[Term, None]:
        """Return the terms that handle only a few numbers per row and feed only other such terms.

        They get larger blocks. In blocks that suit long series, calls would cost more than the
        arithmetic.
        """
        stored = self._held | self.whole
        narrow = {key for key, value in stored.items() if value[0].numel() <= _NARROW}
        tail, needed_now = [], set[str]()
        for term in reversed(self._terms):
            own = {term.key, *(parent.key for parent in term.parents)}
            if own <= narrow and term.key in self._narrow_inputs and term.key not in needed_now:
                tail.append(term)
            else:
                needed_now |= own
        return dict.fromkeys(reversed(tail))

    def _block(self, terms: Sequence[Term], rows: slice) -> None:
        runner, current = self._runner, dict[str, Tensor]()
        unread = Counter(parent.key for term in terms for parent in term.parents)
        stored = self._held | self.whole
        batch = runner.batch(rows, self._split, stored)
        batch.value_of = lambda t: current[t.key] if t.key in current else stored[t.key][rows]
        for term in terms:
            if runner.broken(term):
                continue
            with runner.running(term):
                value = self._value(term, batch, rows)
                if term.key in self.whole:
                    self.whole[term.key][rows] = value
                if unread[term.key]:
                    current[term.key] = value
            for parent in term.parents:
                unread[parent.key] -= 1
                if not unread[parent.key]:
                    current.pop(parent.key, None)

    def _value(self, term: Term, batch: Batch, rows: slice) -> Tensor:
        runner, key = self._runner, term.key
        batch.input.read.clear()
        started = time.perf_counter()
        value = invoke(term, batch)
        self.seconds[key] += time.perf_counter() - started
        done, limit = rows.stop / self._total, runner.timeout
        if self.seconds[key] > limit * max(done, 0.1) and term.ancestry & runner.new:
            runner.overran = True
            raise TermError(
                f"would take about {self.seconds[key] / done:.0f} s for all rows; the limit is "
                f"{limit:g} s"
            )
        if self._shapes.setdefault(key, value.shape[1:]) != value.shape[1:]:
            raise TermError(UNEVEN)
        if rows.start == 0:
            if all(read[0].numel() <= _NARROW for read in batch.input.read.values()):
                self._narrow_inputs.add(key)
            runner.check(term, batch, value, lambda part: invoke(term, part))
            size = value.nbytes * self._total // batch.count
            small = size < runner.cache.budget // 512
            costly = self.seconds[key] > value.nbytes * _STORING_SECONDS_PER_BYTE
            if key in self._wanted or small or (costly and size < self._room):
                self._room -= size
                self.whole[key] = allocate(value, self._total)
        return value


def allocate(part: Tensor, rows: int) -> Tensor:
    """Allocate a tensor of `rows` rows, with the type and row shape of `part`."""
    try:
        return part.new_empty((rows, *part.shape[1:]))
    except RuntimeError:
        size = part[0].nbytes * rows / 2**30
        raise TermError(f"ran out of memory: its values take {size:.1f} GB", memory=True) from None
