"""Spreads programs over the cluster's slots."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import anyio

from evogrove.engine.cluster.member import Member
from evogrove.engine.cluster.worker_pool import WorkerPool
from evogrove.engine.programs.evaluator import Evaluate, Evaluation
from evogrove.engine.programs.task.definition import ProgramTask

# Each takes a connection through the scheduler, which keeps 512; heartbeats need the rest.
MAX_AT_ONCE = 400

T = TypeVar("T")


class ClusterPrograms:
    """Programs run in order of arrival, each on the worker with the largest share of free slots."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._queue = anyio.Lock(fast_acquire=True)
        self._connections = anyio.Semaphore(MAX_AT_ONCE, fast_acquire=True)

    async def evaluate(self, task: ProgramTask, code: str, seed: int = 0) -> Evaluation:
        return await self._carry_out(lambda evaluate: evaluate(task, code, seed), alone=False)

    async def alone(self, work: Callable[[Evaluate], Awaitable[T]]) -> T:
        return await self._carry_out(work, alone=True)

    async def _carry_out(self, work: Callable[[Evaluate], Awaitable[T]], *, alone: bool) -> T:
        async def evaluate(member: Member, task: ProgramTask, code: str, seed: int) -> Evaluation:
            async with member.holding(task.folder, task.files, task.version()) as copy:
                return await member.call("evaluate", copy, task, code, seed, alone)

        async with self._connections:
            place = partial(self._slots, alone)
            return await self._pool.carry_out(place, lambda member: work(partial(evaluate, member)))

    @asynccontextmanager
    async def _slots(self, alone: bool, failed: set[str]) -> AsyncIterator[Member]:
        """Reserve one of a worker's slots, or all of them."""
        async with self._queue:
            while True:
                members = await self._pool.candidates(failed)
                member = min(members, key=lambda each: each.programs / each.slots)
                count = member.slots if alone else 1
                if member.programs + count <= member.slots:
                    break
                await self._pool.changed()
            member.programs += count
        try:
            yield member
        finally:
            member.programs -= count
            self._pool.notify()
