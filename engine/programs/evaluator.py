"""Scores programs, with the candidate in one confined process and its scorer in another."""

from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from evogrove.engine.hardware import cores_present
from evogrove.engine.programs.compat.judging import Initial, judge
from evogrove.engine.programs.evaluation.slots import Slots
from evogrove.engine.programs.evaluation.trials import run_trials
from evogrove.engine.programs.evaluation.verdict import (
    Evaluation,
    read_reply,
    scorer_fault,
    stack_line,
    with_ending,
)
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.programs.task.environment import Environment
from evogrove.engine.programs.task.peer_settings import SHINKA, Peer
from evogrove.engine.sandbox import ResourceLimits, Sandbox, Worker, WorkerError, WorkerLost
from evogrove.engine.sandbox.jobs import MB

__all__ = ["Evaluate", "Evaluation", "ProgramEvaluator"]

Evaluate = Callable[[ProgramTask, str, int], Awaitable[Evaluation]]  # a task, a program, a seed
T = TypeVar("T")

_CANDIDATE = "evogrove.engine.programs.evaluation.candidate:Candidate"
_EXECUTABLE = "evogrove.engine.programs.evaluation.executable:Executable"
_SCORER = "evogrove.engine.programs.evaluation.scoring:Scorer"
_HOST = "evogrove.engine.programs.compat.host:PeerHost"
# With what they import, these cover nearly all of scipy.
_PRELOAD = (
    *(service.partition(":")[0] for service in (_CANDIDATE, _EXECUTABLE, _SCORER, _HOST)),
    "evogrove.engine.programs.checks",
    "numpy.random",
    "scipy.optimize",
    "scipy.signal",
    "scipy.spatial",
    "scipy.stats",
)
_SCORER_USES = 1000  # then it is replaced, in case it leaks
_VERDICT_MB = 4


@dataclass
class _WorkerPair:
    """A pair holds a warm scorer for one task, and the fork that will run its next candidate."""

    key: object
    runtime: Environment
    scorer: Worker
    candidate: Worker
    uses: int = 0

    async def close(self) -> None:
        await self.candidate.close()
        await self.scorer.close()


class ProgramEvaluator:
    """An evaluator runs as many programs at once as there are `slots`, or else cores."""

    def __init__(self, sandbox: Sandbox, slots: int | None = None) -> None:
        self._sandbox = sandbox
        self._size = slots or cores_present()
        self._slots = Slots(self._size)
        self._idle: deque[_WorkerPair] = deque()
        self._timing = False

    async def evaluate(self, task: ProgramTask, code: str, seed: int = 0) -> Evaluation:
        """Score `code`. If no program can run, raise UserError, or WorkerLost once closed."""
        async with self._slots.taken(1):
            return await self._evaluate_now(task, code, seed)

    async def alone(self, work: Callable[[Evaluate], Awaitable[T]]) -> T:
        """Do `work`, whose evaluations are timed, while no other program runs here."""
        async with self._slots.taken(self._size):
            self._timing = True
            try:
                return await work(self._evaluate_now)
            finally:
                self._timing = False

    async def _evaluate_now(self, task: ProgramTask, code: str, seed: int) -> Evaluation:
        """Score `code` in a slot that the caller holds."""
        source = code.removeprefix("\ufeff").encode(errors="replace").decode()
        return await run_trials(task.declared, seed, partial(self._trial, task, source))

    def warm(self) -> None:
        self._sandbox.warm(_PRELOAD)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    async def _trial(
        self, task: ProgramTask, source: str, seed: int, required: dict[str, Any]
    ) -> Evaluation:
        """Run the program once, and once more if something outside ended the first attempt."""
        attempt = partial(self._with_scorer, task, source, seed, required)
        if task.peer:
            attempt = partial(self._with_peer, task, task.peer, source, seed)
        evaluation, interrupted = await attempt()
        if interrupted and evaluation.score is None:
            evaluation, _ = await attempt()
        return evaluation

    async def _with_scorer(
        self, task: ProgramTask, source: str, seed: int, required: dict[str, Any]
    ) -> tuple[Evaluation, bool]:
        pair = await self._take_pair(task)
        candidate = pair.candidate
        try:
            # The next candidate gets ready while this one runs, unless that would disturb a clock.
            if not self._timing:
                pair.candidate = await self._fork_candidate(task, pair.runtime)
            evaluation = await _score(pair, candidate, task, source, seed, required)
            if pair.candidate is candidate:
                pair.candidate = await self._fork_candidate(task, pair.runtime)
        except BaseException:
            await candidate.close()
            await pair.close()
            raise
        ending = await candidate.close(show_stack=evaluation.failure in ("timeout", "lost"))
        interrupted = ending.interrupted or (
            not pair.scorer.alive and (await pair.scorer.close()).interrupted
        )
        pair.uses += 1
        if evaluation.failure == "scorer" or ending.orphaned or pair.uses >= _SCORER_USES:
            await pair.close()
        else:
            self._idle.append(pair)
        if len(self._idle) > 2 * self._size:
            await self._idle.popleft().close()
        return with_ending(evaluation, ending, task.memory_mb), interrupted

    async def _with_peer(
        self, task: ProgramTask, peer: Peer, source: str, seed: int
    ) -> tuple[Evaluation, bool]:
        runtime = task.runtime()
        start = partial(self._start_judge, _HOST, task, runtime, task.memory_mb, wait=False)
        host, initial = await start(), Initial(task.initial, start)
        arguments = {
            "folder": str(task.folder),
            "evaluator": peer.evaluator,
            "source": source,
            "suffix": task.suffix,
            "seed": seed,
            "path": runtime.path,
        }
        try:
            evaluation = await judge(host, peer, arguments, task.timeout, initial)
        finally:
            ending = await host.close()
        evaluation = with_ending(evaluation, ending, task.memory_mb)
        if peer.name == SHINKA:  # its evaluators print their private metrics too
            evaluation = evaluation.model_copy(update={"output": ""})
        return evaluation, ending.interrupted

    async def _take_pair(self, task: ProgramTask) -> _WorkerPair:
        key = (task.folder, task.memory_mb, task.environment, task.version())
        while pair := next((each for each in self._idle if each.key == key), None):
            self._idle.remove(pair)
            if pair.scorer.alive and pair.candidate.alive:
                return pair
            await pair.close()
        runtime = task.runtime()
        memory = max(task.memory_mb, ResourceLimits.memory_mb)
        # Without the wait, a Python of the task's own that does not start is the task's fault.
        scorer = await self._start_judge(_SCORER, task, runtime, memory, wait=not runtime.python)
        return _WorkerPair(key, runtime, scorer, await self._fork_candidate(task, runtime))

    async def _start_judge(
        self, service: str, task: ProgramTask, runtime: Environment, memory_mb: int, *, wait: bool
    ) -> Worker:
        """Start a scorer or a peer's evaluator, either of which may read the task's folder."""
        return await self._sandbox.start(
            service,
            limits=ResourceLimits(memory_mb=memory_mb, message_mb=_VERDICT_MB),
            preload=_PRELOAD,
            readable=[task.folder],
            runnable=runtime.runnable,
            python=runtime.python,
            wait=wait,
        )

    async def _fork_candidate(self, task: ProgramTask, runtime: Environment) -> Worker:
        return await self._sandbox.start(
            _EXECUTABLE if task.declared.run else _CANDIDATE,
            limits=ResourceLimits(memory_mb=task.memory_mb),
            preload=_PRELOAD,
            readable=[task.public] if task.public else [],
            hidden=[task.folder],
            runnable=runtime.runnable,
            python="" if task.declared.run else runtime.python,
            wait=False,
        )


async def _score(
    pair: _WorkerPair,
    candidate: Worker,
    task: ProgramTask,
    source: str,
    seed: int,
    required: dict[str, Any],
) -> Evaluation:
    timeout, commands = task.timeout + task.scorer_timeout, None
    if task.declared.run:
        commands = task.declared.model_dump(include={"build", "build_timeout", "run"})
        commands["filename"] = f"program{task.suffix}"
        timeout += task.declared.build_timeout
    arguments = {
        "folder": str(task.folder),
        "candidate": {
            "source": source,
            "seed": seed,
            "public": str(task.public or ""),
            "path": pair.runtime.path,
        },
        "commands": commands,
        "parameters": dict(task.parameters),
        "required": required,
        "timeout": task.timeout,
        "message_bytes": ResourceLimits.message_mb * MB,
    }
    try:
        reply = await pair.scorer.call("evaluate", arguments, timeout, peer=candidate)
    except WorkerLost as lost:
        line = stack_line(lost.output, "score.py")
        where = f" It was at line {line} of score.py." if line else ""
        if pair.runtime.python and not pair.uses and not line:
            where = f" It ran in {pair.runtime.python}, and printed: {lost.output[-500:]}"
        return scorer_fault(f"The scorer {lost.reason}.{where}")
    except WorkerError as error:
        return scorer_fault(f"The scorer failed: {str(error).strip()[-500:]}")
    return read_reply(reply)
