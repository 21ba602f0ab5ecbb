"""Assigns each island of a forest run to a worker of the cluster."""

import math
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path

import anyio

from evogrove.engine.cluster.host import ForestShare
from evogrove.engine.cluster.member import Member
from evogrove.engine.cluster.worker_pool import WorkerPool
from evogrove.engine.forest.dataset.storage import ABOUT, HOLDOUT, SEARCH
from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph.island_state import HoldoutScore, IslandState, Verdict
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.forest.workers import wanted_gpus


class ClusterIslands:
    """An island stays with its worker, which holds its cache, until that worker fails."""

    def __init__(
        self, pool: WorkerPool, data: Path, settings: ForestSettings, seed: int, count: int
    ) -> None:
        self._pool, self._data = pool, data
        self._settings, self._seed, self._count = settings, seed, count
        self._homes: dict[int, Member] = {}
        self._visited: set[Member] = set()

    async def step(self, state: IslandState, mutation: Mutation) -> tuple[IslandState, Verdict]:
        async def work(member: Member) -> tuple[IslandState, Verdict]:
            async with self._data_on(member) as copy:
                return await member.call("step", copy, self._share(member), state, mutation)

        return await self._pool.carry_out(partial(self._home, state.island), work)

    async def conclude(
        self, state: IslandState, *, with_holdout: bool = True
    ) -> tuple[HoldoutScore, FittedGraph]:
        """Fit the final model. Only now is the holdout sent, to one worker that deletes it."""

        async def work(member: Member) -> tuple[HoldoutScore, FittedGraph]:
            async with self._data_on(member) as copy:
                if with_holdout:
                    await member.add(copy, self._data, [Path(HOLDOUT)])
                share = self._share(member)
                return await member.call("conclude", copy, share, state, with_holdout)

        await self._stop_processes()
        return await self._pool.carry_out(partial(self._home, state.island), work)

    async def close(self) -> None:
        for member in self._homes.values():
            member.islands -= 1
        self._homes.clear()
        await self._stop_processes()

    async def _stop_processes(self) -> None:
        visited, self._visited = self._visited, set()
        async with anyio.create_task_group() as tasks:
            for member in visited:
                tasks.start_soon(member.stop_processes, self._data)

    def _data_on(self, member: Member) -> AbstractAsyncContextManager[str]:
        self._visited.add(member)
        return member.holding(self._data, lambda: [Path(ABOUT), Path(SEARCH)])

    @asynccontextmanager
    async def _home(self, island: int, failed: set[str]) -> AsyncIterator[Member]:
        home = self._homes.get(island)
        if home is None or home.lost or home.address in failed:
            members = self._suitable(await self._pool.candidates(failed))
            if earlier := self._homes.get(island):
                earlier.islands -= 1
            home = min(members, key=lambda each: (each.islands + 1) / self._capacity(each))
            home.islands += 1
            self._homes[island] = home
        yield home

    def _suitable(self, members: list[Member]) -> list[Member]:
        """Return the members with the wanted GPU, or all if none has it, so that one says why."""
        return [each for each in members if self._gpus(each)] or members

    def _gpus(self, member: Member) -> int:
        return len(wanted_gpus(self._settings.device, member.gpus))

    def _capacity(self, member: Member) -> int:
        return self._gpus(member) or member.slots

    def _share(self, member: Member) -> ForestShare:
        """Describe the run to a worker, which splits its cores over its share of the islands."""
        total = sum(map(self._capacity, {member, *self._suitable(self._pool.members)}))
        return self._settings, self._seed, math.ceil(self._count * self._capacity(member) / total)
