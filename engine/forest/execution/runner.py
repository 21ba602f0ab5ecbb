"""The runner divides rows into blocks, reports which lambda is running, and records failures."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise

from torch import Tensor

from evogrove.engine.forest.dataset.samples import Samples, Split
from evogrove.engine.forest.execution.cache import Cache
from evogrove.engine.forest.execution.independence import check_rows
from evogrove.engine.forest.execution.invocation import Batch, Rows, TermError, default_device
from evogrove.engine.forest.execution.terms import Term

_BLOCK_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}
_MAX_BLOCK_ROWS = {"cpu": 2**15, "cuda": 2**22}


class OutOfTime(BaseException):
    """The step's deadline has passed. No handler of a lambda's own errors may catch this."""


class TermRunner:
    """This holds what all terms of a step share. A term that fails is noted in `faults`."""

    def __init__(
        self, samples: Samples, cache: Cache, timeout: float, report: Callable[[list[str]], None]
    ) -> None:
        """`report` gets the ids of new alternatives about to run, or no ids as a heartbeat."""
        self.samples = samples
        self.cache = cache
        self.timeout = timeout
        self._report = report
        self._last_report = 0.0
        self.cores = 1  # A learner may train this many models side by side.
        self.deadline = math.inf  # by time.monotonic
        self.seconds: dict[tuple[str, str], float] = {}  # what each term took, by key and split
        self.begin()

    def begin(self, frugal: bool = False) -> None:
        """Start a step. `frugal` makes blocks far smaller, for a retry after memory ran out."""
        self.new: frozenset[str] = frozenset()
        """These alternatives are on trial, so they are timed and checked for row independence."""
        self.frugal = frugal
        self.overran = False  # An alternative was failed for being too slow.
        self.faults: dict[str, TermError] = {}
        self._checked: set[frozenset[str]] = set()

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime

    def beat(self) -> None:
        """Send a heartbeat, unless one was sent recently."""
        self.check_time()
        if time.monotonic() > self._last_report + min(1.0, self.timeout / 4):
            self._last_report = time.monotonic()
            self._report([])

    def broken(self, term: Term) -> bool:
        return bool(self.faults) and (
            term.key in self.faults or any(map(self.broken, term.parents))
        )

    def batch(self, rows: Rows, split: Split, held: dict[str, Tensor]) -> Batch:
        """Return a batch with `rows` of the inputs and of the values in `held`."""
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
        """Report `ids` as running, so that they are blamed if the worker is lost meanwhile."""
        self._report(ids)
        try:
            yield
        finally:
            self._report([])

    @contextmanager
    def running(self, term: Term) -> Iterator[None]:
        """Guard a call of the term's lambda, and record a TermError as the term's fault."""
        self.beat()
        suspects = term.ancestry & self.new
        ids = sorted({a.id for a in term.inlined} & suspects or suspects)
        try:
            with self.announced(ids) if ids else nullcontext(), default_device(self.samples.device):
                yield
        except TermError as error:
            if error.memory and not self.frugal:
                raise MemoryError from None
            self.faults[term.key] = TermError(
                str(error), error.culprits or (term.alternative.id,), error.memory
            )

    def blocks(self, width: int, start: int = 0) -> list[slice]:
        """Divide the rows from `start` on into blocks whose size suits `width` values per row.

        Blocks end at multiples of 32 rows, so that vector instructions round alike in all of them.
        """
        rows, kind = len(self.samples.y), self.samples.device.type
        size = min(_MAX_BLOCK_ROWS[kind], _BLOCK_ELEMENTS[kind] // width)
        size = max(8, min(size, rows) // 32 if self.frugal else size)
        size -= size % 32 if size > 32 else 0
        # The last block takes what is left, so that no row is ever alone.
        starts = range(start, max(start + 1, rows - size // 2), size)
        return [slice(*ends) for ends in pairwise([*starts, rows])]

    def check(
        self, term: Term, batch: Batch, value: Tensor, evaluate: Callable[..., Tensor]
    ) -> None:
        """Check once per step that a new alternative treats each row independently."""
        ids = frozenset(alternative.id for alternative in term.inlined)
        if ids & self.new and ids not in self._checked:
            check_rows(term, batch, value, evaluate)
            self._checked.add(ids)
