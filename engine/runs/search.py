"""What each kind of run provides."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evogrove.engine.machines import Machines, Programs
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import Draw, Proposal, Settled, StoredOutcome, Submission

if TYPE_CHECKING:
    from evogrove.engine.runs.run import Run


@dataclass(frozen=True)
class Compute:
    """Where one server evaluates, for all of its runs."""

    sandbox: Sandbox  # always on the server's own machine
    machines: Machines
    submit: Callable[["Run", Proposal], Awaitable[tuple[int, bool]]]  # `Workspace.submit`, for jobs

    @property
    def programs(self) -> Programs:
        return self.machines.programs


class Search(ABC):
    """The part of one run that depends on its kind.

    What it knows must come from the run's record, its folder and `absorb` alone, because every
    server rebuilds it that way. `evaluate` and `finish` may be cut off and called again, here or
    on another server; a UserError from either becomes the outcome's `error`.
    """

    def __init__(self, run: "Run") -> None:
        self.run = run

    @abstractmethod
    async def evaluate(self, submission: Submission, compute: Compute) -> StoredOutcome:
        """Judge the seed, a step or a job. All that is earlier in its lane has been absorbed."""

    @abstractmethod
    def absorb(self, submission: Settled) -> None:
        """Learn from the seed or a step, in the order of the log, and tell the run's guide."""

    def beats(self, score: float, best: float) -> bool:
        """Whether a kept submission takes the lead."""
        return score > best

    @abstractmethod
    def draw(self, rng: np.random.Generator, island: int) -> Draw:
        """Choose what to build on, changing nothing."""

    @abstractmethod
    async def finish(self, compute: Compute) -> StoredOutcome:
        """Write the result, once nothing else is pending. Its `detail` is stored with the run."""

    async def rest(self) -> None:  # noqa: B027
        """Close any workers: the run is finished or idle. It may be evaluated again later."""
