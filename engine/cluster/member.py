"""Holds the server's handle on one Dask worker."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio

from evogrove.engine.cluster.address import checked_address
from evogrove.engine.cluster.calls import Calls
from evogrove.engine.cluster.host import HostReply, Piece
from evogrove.engine.errors import UserError

BEAT_SECONDS = 2.0
SILENCE_SECONDS = 30.0  # after this, a server and a worker each take the other for dead
_KEEP_SECONDS = 3600.0  # how long a worker keeps files that nothing uses
_PIECE_BYTES = 8 * 2**20

# Runs `answer_evogrove` on the worker at an address, or raises ConnectionError.
Send = Callable[[str, str, str, tuple[Any, ...]], Awaitable[HostReply]]


class WorkerFault(Exception):
    """The worker failed at this work, and another may not."""


@dataclass
class _FolderCopy:
    """This tracks the worker's copy of one folder."""

    name: str = field(default_factory=lambda: secrets.token_hex(8))
    sending: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    sent: bool = False
    users: int = 0
    last_used: float = 0.0


class Member:
    """A member that is lost stays lost. If its worker comes back, it is a new member."""

    def __init__(self, address: str, send: Send) -> None:
        self.address = address
        self.slots = self.gpus = 0
        self.programs = self.islands = 0  # how many of each this server has placed here
        self.lost = ""  # why the worker was lost, or "" while it is not
        self._send = send
        self._session = secrets.token_hex(8)
        self._copies: dict[Hashable, _FolderCopy] = {}
        self._calls = Calls()

    async def join(self, confined: bool) -> None:
        checked_address(self.address)
        self.slots, self.gpus = await self._call_promptly(
            "open", version("evogrove"), confined, SILENCE_SECONDS
        )

    async def keep_in_touch(self) -> None:
        """Renew the worker's lease at each heartbeat, and raise WorkerFault once it is lost."""
        while True:
            with self._calls.one():
                await anyio.sleep(BEAT_SECONDS)
            stale = anyio.current_time() - _KEEP_SECONDS
            unused = [k for k, p in self._copies.items() if not p.users and p.last_used < stale]
            names = [self._copies.pop(key).name for key in unused]
            await self._call_promptly("renew", SILENCE_SECONDS, names)

    async def leave(self) -> None:
        """Tell the worker to clear up now, and not when its lease runs out."""
        self.lose("the server left it")
        with anyio.move_on_after(BEAT_SECONDS, shield=True), suppress(ConnectionError):
            await self._send(self.address, self._session, "renew", (0, []))

    def lose(self, reason: str) -> None:
        """End the calls in progress, so that no late answer is counted."""
        self.lost = self.lost or reason
        self._calls.cancel()

    async def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the worker's `WorkerHost`."""
        with self._calls.one():
            if not self.lost:
                try:
                    reply = await self._send(self.address, self._session, method, arguments)
                except ConnectionError as error:
                    reply = HostReply("gone", str(error))
                if reply.kind == "gone":
                    self.lose(reply.value)
        if self.lost:
            raise self._fault
        if reply.kind == "refused":
            raise UserError(f"On worker {self.address}: {reply.value}")
        if reply.kind == "fault":
            raise WorkerFault(f"Worker {self.address} failed: {reply.value.rstrip('.')}.")
        if reply.kind == "bug":
            raise RuntimeError(f"On worker {self.address}: {reply.value}")
        return reply.value

    @asynccontextmanager
    async def holding(
        self, folder: Path, files: Callable[[], Iterable[Path]], revision: Hashable = None
    ) -> AsyncIterator[str]:
        """Yield the name of the worker's copy of `folder`, which is sent once per `revision`."""
        if (copy := self._copies.get((folder, revision))) is None:
            copy = self._copies[folder, revision] = _FolderCopy()
        copy.users += 1
        try:
            async with copy.sending:
                if not copy.sent:
                    await self.add(copy.name, folder, await anyio.to_thread.run_sync(files))
                    copy.sent = True
            yield copy.name
        finally:
            copy.users -= 1
            copy.last_used = anyio.current_time()

    async def add(self, copy: str, folder: Path, files: Iterable[Path]) -> None:
        """Send `files`, which are relative to `folder`, a few megabytes at a time."""
        batches = _batches(folder, files)
        while pieces := await anyio.to_thread.run_sync(lambda: next(batches, None)):
            await self.call("store", copy, pieces)

    async def stop_processes(self, folder: Path) -> None:
        """End the processes that work on the copy of `folder`. The copy stays."""
        if copy := self._copies.get((folder, None)):
            with anyio.move_on_after(2 * BEAT_SECONDS), suppress(WorkerFault):
                await self.call("stop_processes", copy.name)

    async def _call_promptly(self, method: str, *arguments: Any) -> Any:
        with anyio.move_on_after(SILENCE_SECONDS):
            return await self.call(method, *arguments)
        self.lose(f"it was silent for {SILENCE_SECONDS:g} s")
        raise self._fault

    @property
    def _fault(self) -> WorkerFault:
        what = "was lost" if self.slots else "could not join"
        return WorkerFault(f"Worker {self.address} {what}: {self.lost}.")


def _batches(folder: Path, files: Iterable[Path]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    size = 0
    for name in files:
        try:
            with (folder / name).open("rb") as file:
                while True:
                    offset, data = file.tell(), file.read(_PIECE_BYTES)
                    batch.append((name.as_posix(), offset, data))
                    size += len(data)
                    if size >= _PIECE_BYTES:
                        yield batch
                        batch, size = [], 0
                    if len(data) < _PIECE_BYTES:
                        break
        except OSError as error:
            raise UserError(f"A file of the run cannot be read ({error}). Restore it.") from None
    yield batch
