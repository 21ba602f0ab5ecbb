"""Shares a machine's cores between programs that need one and timed work that needs them all."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio


class Slots:
    """Slots are given in order of arrival, so work that needs many is never starved."""

    def __init__(self, count: int) -> None:
        self._free = anyio.Semaphore(count, fast_acquire=True)
        self._queue = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def taken(self, count: int) -> AsyncIterator[None]:
        held = 0
        try:
            async with self._queue:
                while held < count:
                    await self._free.acquire()
                    held += 1
            yield
        finally:
            for _ in range(held):
                self._free.release()
