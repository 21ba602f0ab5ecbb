"""Tracks the workers that can be used now, and retries work on another when one fails."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

import anyio

from evogrove.engine.cluster.member import BEAT_SECONDS, Member, WorkerFault
from evogrove.engine.errors import UserError

ATTEMPTS = 4  # so that work which brings down its worker does not go on to end them all
_ARRIVAL_SECONDS = 30.0  # how long a new run waits for a first worker

T = TypeVar("T")
# Reserves a member for some work, passing over the addresses that have already failed at it.
Place = Callable[[set[str]], AbstractAsyncContextManager[Member]]

logger = logging.getLogger(__name__)


class WorkerPool:
    def __init__(self, address: str) -> None:
        self.unreachable = ""  # why the scheduler cannot be used
        self.workers: dict[str, Member | str] = {}  # a member, why it failed, or "" if joining
        self._address = address
        self._changed = anyio.Event()
        self._warned = False

    def notify(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    async def changed(self) -> None:
        await self._changed.wait()

    @property
    def members(self) -> list[Member]:
        return [
            each for each in self.workers.values() if isinstance(each, Member) and not each.lost
        ]

    async def check(self) -> None:
        with anyio.move_on_after(_ARRIVAL_SECONDS):
            while not (self.members or self.unreachable or self._all_refused):
                await self.changed()
        if not self.members:
            raise UserError(self._problem)

    async def candidates(self, failed: set[str]) -> list[Member]:
        """Wait for at least one member, and return them. Those that `failed` are a last resort."""
        while not (members := self.members):
            with anyio.move_on_after(5 * BEAT_SECONDS) as wait:
                while not self.members:
                    await self.changed()
            if wait.cancelled_caught and not self._warned:
                self._warned = True
                logger.warning("Work is waiting. %s", self._problem)
        self._warned = False
        return [each for each in members if each.address not in failed] or members

    async def carry_out(self, place: Place, work: Callable[[Member], Awaitable[T]]) -> T:
        """Do `work` on a member, and again on another if that one fails."""
        failed: set[str] = set()
        for attempt in range(ATTEMPTS):
            if attempt:
                # Workers often go together, and each dead one would cost an attempt.
                await anyio.sleep(BEAT_SECONDS)
            async with place(failed) as member:
                try:
                    return await work(member)
                except WorkerFault as fault:
                    failed.add(member.address)
                    cause = str(fault)
        raise UserError(
            f"The cluster failed at this work {ATTEMPTS} times, so it was given up. {cause} "
            "Send it again if it was not itself the cause."
        )

    @property
    def _all_refused(self) -> bool:
        return bool(self.workers) and all(isinstance(w, str) and w for w in self.workers.values())

    @property
    def _problem(self) -> str:
        if self.unreachable:
            return self.unreachable
        if reasons := [each for each in self.workers.values() if isinstance(each, str) and each]:
            return f"No worker of the cluster at {self._address} can be used. {reasons[0]}"
        return (
            f"The cluster at {self._address} has no workers. Start some with "
            f"`dask worker {self._address}`, or wait for those that are queued."
        )
