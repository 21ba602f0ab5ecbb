"""A workspace as one server has it open: its runs, and the work being done for them."""

import logging
import os
import re
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from pathlib import Path

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.machines import Machines, this_machine
from evogrove.engine.runs.kinds import open_run
from evogrove.engine.runs.run import Run
from evogrove.engine.runs.search import Compute
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import Proposal, RunRecord, Setup, Store
from evogrove.engine.workspace.jobs import Jobs
from evogrove.engine.workspace.server_locks import ServerLocks

logger = logging.getLogger(__name__)

# This copies the task into a new run's empty folder, and checks the options.
Create = Callable[[Path], Awaitable[Setup]]


def _flush(folder: Path) -> None:
    """Put a new folder on the disk before a commit refers to it."""
    for path in (*folder.rglob("*"), folder, folder.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _folder_kept_on_success(folder: Path) -> Iterator[None]:
    """Make a folder, and keep it only if the block succeeds."""
    folder.mkdir(parents=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder)
        raise


class Workspace:
    def __init__(self, store: Store, sandbox: Sandbox, machines: Machines) -> None:
        self.store = store
        self.locks = ServerLocks(store.folder / "servers")
        self.compute = Compute(sandbox, machines, self.submit)
        self.jobs = Jobs(store, self.locks, self.run)
        self._runs: dict[str, Run] = {}
        self._opening = anyio.Lock()

    async def run(self, run_id: str) -> Run:
        """Return a run, up to date with what every server has logged."""
        run_id = run_id.strip()
        if run_id in self._runs and not await self.store.has_run(run_id):
            self._runs.pop(run_id, None)  # deleted, perhaps by another server
        if (run := self._runs.get(run_id)) is None:
            async with self._opening:
                run = self._runs.get(run_id) or await open_run(self.store, run_id)
                self._runs[run_id] = run
        await run.catch_up()
        return run

    async def start(self, kind: str, task: str, create: Create, islands: int, seed: int) -> Run:
        """Commit a new run, whose seed is then pending."""
        self.compute.machines.warm(kind)
        await self.compute.machines.check()
        stem = "-".join(re.findall("[a-z0-9]+", task.lower()))[:24].strip("-") or kind
        run_id = f"{stem}-{secrets.token_hex(3)}"
        folder = self.store.run_folder(run_id)
        try:
            with self.locks.drafting(run_id), _folder_kept_on_success(folder):
                setup = await create(folder)
                await anyio.to_thread.run_sync(_flush, folder)
                record = RunRecord(
                    id=run_id,
                    kind=kind,
                    task=task,
                    islands=islands,
                    seed=seed,
                    setup=setup,
                    created=time.time(),
                )
                async with self.store.transaction() as transaction:
                    await transaction.add_run(record)
                    seeding = Proposal(role="seed", key=setup.seed_key)
                    await transaction.add_submission(run_id, seeding, self.locks.name)
        except OSError as error:
            raise UserError(
                f"Cannot copy the task into {folder}: {error}. Check the disk's free space and "
                "the files' permissions."
            ) from error
        self.jobs.wake()
        return await self.run(run_id)

    async def submit(self, run: Run, proposal: Proposal) -> tuple[int, bool]:
        """Commit work and start it. Return its number, and whether it repeats earlier work."""
        added = await run.add(proposal, self.locks.name)
        self.jobs.wake()
        return added

    async def finish(self, run: Run) -> int:
        """Close the run. Return the number of the work that writes its result."""
        number, _ = await self.submit(run, Proposal(role="finish", key="finish"))
        return number

    async def warm(self) -> None:
        try:
            await self.compute.machines.check()
        except UserError as error:
            logger.warning("%s", error)


def _machines(sandbox: Sandbox, cluster: str | None) -> AbstractAsyncContextManager[Machines]:
    if cluster is None:
        return this_machine(sandbox)
    from evogrove.engine.cluster.connection import open_cluster  # Dask is optional, and slow

    return open_cluster(cluster, sandbox.confined)


@asynccontextmanager
async def open_workspace(
    store: Store,
    *,
    unconfined: bool = False,
    cluster: str | None = None,
    sandbox: Sandbox | None = None,
) -> AsyncIterator[Workspace]:
    """Serve the store's runs. Pending work resumes at once, and the sandbox warms meanwhile.

    `cluster` is the address of a Dask scheduler, whose workers then do the evaluating.
    `sandbox` is a sandbox for this workspace that the caller has already begun to warm.
    """
    sandbox = sandbox or Sandbox(unconfined=unconfined, hidden=[store.folder])
    async with sandbox, _machines(sandbox, cluster) as machines:
        workspace = Workspace(store, sandbox, machines)
        with workspace.locks.held():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(workspace.warm)
                tasks.start_soon(workspace.jobs.serve, workspace.compute)
                yield workspace
                tasks.cancel_scope.cancel()
