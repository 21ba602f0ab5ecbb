"""The interface that each kind of run implements."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evogrove.engine.machines import Machines, Programs
from evogrove.engine.runs.run import Run
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import Draw, Proposal, Settled, StoredOutcome, Submission


@dataclass(frozen=True)
class Compute:
    """The places where one server evaluates, for all of its runs."""

    sandbox: Sandbox  # always on the server's own machine
    machines: Machines
    submit: Callable[[Run, Proposal], Awaitable[tuple[int, bool]]]  # `Workspace.submit`, for jobs

    @property
    def programs(self) -> Programs:
        return self.machines.programs


class Search(ABC):
    """The part of one run that depends on its kind.

    What it knows must come from the run's record, its folder and `absorb` alone, because every
    server rebuilds it that way. `evaluate` and `finish` may be cut off and called again, here or
    on another server; a UserError from either becomes the outcome's `error`.
    """

    guide_has_scores = True
    """The run's guide holds each step's score, and not only the gain that the step made."""
    interim_caveat = ""
    """A clause that tells the user how `write_interim` differs from the final result."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @property
    def best_known(self) -> float | None:
        """The best score that anyone has reached on the task, in the task's own sign."""
        return None

    def scoring_terms(self) -> dict[str, object]:
        """Return, by name, what else must be equal for two runs of a task to be compared."""
        return {"data": self.run.record.setup.holdout}

    @abstractmethod
    async def evaluate(self, submission: Submission, compute: Compute) -> StoredOutcome:
        """Judge the seed, a step or a job. All earlier work in its lane has been absorbed."""

    @abstractmethod
    def absorb(self, submission: Settled) -> None:
        """Learn from the seed or a step, in the order of the log, and tell the run's guide."""

    def revise(self, estimates: dict[int, float]) -> None:  # noqa: B027
        """Learn an outcome's `revised` scores, of submissions that have all been absorbed."""

    def beats(self, score: float, best: float) -> bool:
        """Return whether a kept submission with this score takes the lead."""
        return score > best

    @abstractmethod
    def draw(self, rng: np.random.Generator, island: int) -> Draw:
        """Choose what to build on, without changing any state."""

    @abstractmethod
    async def finish(self, compute: Compute) -> StoredOutcome:
        """Write the result, once nothing else is pending. Its `detail` is stored with the run."""

    @abstractmethod
    async def write_interim(self, machines: Machines, folder: Path) -> list[str]:
        """Write the best result so far to `folder`, and return the paths. The run stays open."""

    async def rest(self) -> None:  # noqa: B027
        """Close any workers, as the run is finished or idle. It may be evaluated again later."""
