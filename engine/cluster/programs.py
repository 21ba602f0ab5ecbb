"""Spreads programs over the cluster's slots."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from evogrove.engine.cluster.member import Member
from evogrove.engine.cluster.worker_pool import WorkerPool
from evogrove.engine.programs.evaluator import Evaluation
from evogrove.engine.programs.task.definition import ProgramTask

# Each takes a connection through the scheduler, which keeps 512; heartbeats need the rest.
MAX_AT_ONCE = 400


class ClusterPrograms:
    """Programs run in order of arrival, each on the worker with the largest share of free slots."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._queue = anyio.Lock(fast_acquire=True)
        self._connections = anyio.Semaphore(MAX_AT_ONCE, fast_acquire=True)

    async def evaluate(self, task: ProgramTask, code: str, seed: int = 0) -> Evaluation:
        async def work(member: Member) -> Evaluation:
            async with member.holding(task.folder, task.files, task.version()) as copy:
                return await member.call("evaluate", copy, task, code, seed)

        async with self._connections:
            return await self._pool.carry_out(self._slot, work)

    @asynccontextmanager
    async def _slot(self, failed: set[str]) -> AsyncIterator[Member]:
        async with self._queue:
            while True:
                members = await self._pool.candidates(failed)
                member = min(members, key=lambda each: each.programs / each.slots)
                if member.programs < member.slots:
                    break
                await self._pool.changed()
            member.programs += 1
        try:
            yield member
        finally:
            member.programs -= 1
            self._pool.notify()
