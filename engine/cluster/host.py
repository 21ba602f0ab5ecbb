"""Runs in a Dask worker, and keeps a sandbox and a folder of files for each server that uses it.

It lives on the worker's event loop, which only waits: the work is done by confined processes.
"""

import asyncio
import logging
import shutil
import tempfile
import traceback
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import anyio

from evogrove.engine.cluster.calls import Calls
from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.storage import HOLDOUT
from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph.island_state import HoldoutScore, IslandState, Verdict
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.hardware import gpus_present
from evogrove.engine.machines import IslandWorkers, Machines, this_machine
from evogrove.engine.programs.evaluation.slots import Slots
from evogrove.engine.programs.evaluator import Evaluation
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.sandbox import Sandbox, WorkerLost

Piece = tuple[str, int, bytes]  # a file's relative path, an offset, and the bytes there
ForestShare = tuple[ForestSettings, int, int]  # a run's settings, its seed, and its islands here

_hosts: dict[str, "WorkerHost"] = {}
_slots: dict[str, Slots] = {}  # by worker, and shared by all of its servers

# Dask would log a line for every call.
logging.getLogger("distributed.worker").addFilter(
    lambda record: record.args != ("answer_evogrove",)
)


@dataclass(frozen=True)
class HostReply:
    """Any worker would give the same `refused` reply, while a `fault` is this worker's own."""

    kind: Literal["result", "refused", "fault", "gone", "bug"]
    value: Any


async def answer_evogrove(
    session: str, method: str, arguments: tuple[Any, ...], dask_worker: Any
) -> HostReply:
    """Call a method of the `WorkerHost` for `session`. A server runs no other function here."""
    if method == "open":
        _hosts[session] = WorkerHost(session, dask_worker)
    gone = HostReply("gone", "it stopped working for this server")
    if (host := _hosts.get(session)) is None:
        return gone
    reply = gone
    with host.calls.one():
        try:
            reply = HostReply("result", await getattr(host, method)(*arguments))
        except UserError as error:
            reply = HostReply("refused", str(error))
        except (OSError, WorkerLost) as error:
            reply = HostReply("fault", str(error))
        except Exception:  # noqa: BLE001 - raised again in the server
            reply = HostReply("bug", traceback.format_exc())
    # A worker that is closing deletes its files, which is no failure of the candidate's.
    return gone if dask_worker.status.name in ("closing", "closed", "failed") else reply


class WorkerHost:
    """A host ends when its server stops renewing its lease, and leaves no process or file."""

    _folder: Path
    _machine: Machines

    def __init__(self, session: str, dask_worker: Any) -> None:
        self._session = session
        self._scratch = dask_worker.local_directory
        self._cores: int = dask_worker.state.nthreads
        self._slots = _slots.setdefault(dask_worker.id, Slots(self._cores))
        self._forests: dict[str, IslandWorkers] = {}
        self.calls = Calls()
        self._lease = anyio.CancelScope()

    async def open(self, wanted: str, confined: bool, seconds: float) -> tuple[int, int]:
        """Prove that code can run here, and return the numbers of slots and of GPUs."""
        ready = anyio.Event()
        try:
            if (found := version("evogrove")) != wanted:
                raise UserError(f"It has evogrove {found}, and the server {wanted}.")
            self._folder = Path(tempfile.mkdtemp(prefix="evogrove-", dir=self._scratch)).resolve()
        except (UserError, OSError):
            del _hosts[self._session]
            raise
        self._lease.deadline = anyio.current_time() + seconds
        self._holding = asyncio.create_task(self._hold(confined, ready))
        await ready.wait()
        await self._machine.check()
        return self._cores, gpus_present()

    async def renew(self, seconds: float, unwanted: list[str]) -> None:
        self._lease.deadline = anyio.current_time() + seconds
        for copy in unwanted:
            await self.stop_processes(copy)
            await anyio.to_thread.run_sync(shutil.rmtree, self._folder / copy, True)

    async def store(self, copy: str, pieces: list[Piece]) -> None:
        await anyio.to_thread.run_sync(_write, self._folder / copy, pieces)

    async def evaluate(
        self, copy: str, task: ProgramTask, code: str, seed: int, alone: bool
    ) -> Evaluation:
        task = replace(task, folder=self._stored(copy))
        async with self._slots.taken(self._cores if alone else 1):
            return await self._machine.programs.evaluate(task, code, seed)

    async def step(
        self, copy: str, share: ForestShare, state: IslandState, mutation: Mutation
    ) -> tuple[IslandState, Verdict]:
        return await self._islands(copy, share).step(state, mutation)

    async def conclude(
        self, copy: str, share: ForestShare, state: IslandState, with_holdout: bool
    ) -> tuple[HoldoutScore, FittedGraph]:
        try:
            return await self._islands(copy, share).conclude(state, with_holdout=with_holdout)
        finally:
            (self._folder / copy / HOLDOUT).unlink(missing_ok=True)

    async def stop_processes(self, copy: str) -> None:
        if islands := self._forests.pop(copy, None):
            await islands.close()

    def _stored(self, copy: str) -> Path:
        return (self._folder / copy).resolve(strict=True)

    def _islands(self, copy: str, share: ForestShare) -> IslandWorkers:
        if copy not in self._forests:
            self._forests[copy] = self._machine.islands(self._stored(copy), *share)
        return self._forests[copy]

    async def _hold(self, confined: bool, ready: anyio.Event) -> None:
        try:
            async with (
                Sandbox(unconfined=not confined, hidden=[self._folder]) as sandbox,
                this_machine(sandbox, self._cores) as self._machine,
            ):
                ready.set()
                try:
                    with self._lease:
                        await anyio.sleep_forever()
                finally:
                    del _hosts[self._session]
                    self.calls.cancel()
                while self.calls:
                    await anyio.sleep(0.01)
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)


def _write(folder: Path, pieces: list[Piece]) -> None:
    for name, offset, data in pieces:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
