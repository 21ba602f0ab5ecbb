"""Where submitted code is evaluated: this machine, or a cluster that stands in for it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph.island_state import HoldoutScore, IslandState, Verdict
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.forest.workers import SERVICE_MODULE, ForestWorkers
from evogrove.engine.hardware import cores_present
from evogrove.engine.programs.evaluator import Evaluate, Evaluation, ProgramEvaluator
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.sandbox import Sandbox

T = TypeVar("T")


class Programs(Protocol):
    async def evaluate(self, task: ProgramTask, code: str, seed: int = 0) -> Evaluation:
        """Wait for a free slot, and score the program there."""

    async def alone(self, work: Callable[[Evaluate], Awaitable[T]]) -> T:
        """Do `work` on one machine that runs no other program meanwhile.

        If that machine is lost, `work` is begun again on another.
        """


class IslandWorkers(Protocol):
    """The workers of one forest run."""

    async def step(self, state: IslandState, mutation: Mutation) -> tuple[IslandState, Verdict]:
        """Judge a mutation in the worker that holds the island's cache."""

    async def conclude(
        self, state: IslandState, *, with_holdout: bool = True
    ) -> tuple[HoldoutScore, FittedGraph]:
        """Score the holdout, which no other call can read, and fit the final model."""

    async def close(self) -> None:
        """End the processes. The next call starts others."""


class Machines(Protocol):
    @property
    def programs(self) -> Programs: ...

    def islands(self, data: Path, settings: ForestSettings, seed: int, count: int) -> IslandWorkers:
        """Return workers for the `count` islands of the run whose data is in the folder `data`."""

    async def check(self) -> None:
        """Raise a UserError if no code can be run."""

    def warm(self, kind: str) -> None:
        """Begin loading the libraries that a run of this kind will need, and return at once."""


class ThisMachine:
    """A server's own machine, or the one that a cluster's worker runs on."""

    def __init__(self, sandbox: Sandbox, cores: int) -> None:
        self._sandbox, self._cores = sandbox, cores
        self.programs = ProgramEvaluator(sandbox, cores)

    def islands(self, data: Path, settings: ForestSettings, seed: int, count: int) -> IslandWorkers:
        return ForestWorkers(self._sandbox, data, settings, seed, count, self._cores)

    async def check(self) -> None:
        await self._sandbox.check()

    def warm(self, kind: str) -> None:
        if kind == "forest":
            self._sandbox.warm((SERVICE_MODULE,))
        else:
            self.programs.warm()


def forest_sandbox(workspace: Path, unconfined: bool) -> Sandbox:
    """Return a sandbox that imports torch while the server is still importing the MCP SDK."""
    sandbox = Sandbox(unconfined=unconfined, hidden=[workspace])
    sandbox.warm((SERVICE_MODULE,))
    return sandbox


@asynccontextmanager
async def this_machine(sandbox: Sandbox, cores: int | None = None) -> AsyncIterator[ThisMachine]:
    machine = ThisMachine(sandbox, cores or cores_present())
    async with aclosing(machine.programs):
        yield machine
