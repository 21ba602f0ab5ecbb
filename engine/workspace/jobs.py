"""Do a server's pending work, and take over that of servers that have gone."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Iterator

import anyio
from anyio.abc import TaskGroup

from evogrove.engine.errors import UserError
from evogrove.engine.runs.run import POLL_SECONDS, Run
from evogrove.engine.runs.search import Compute
from evogrove.engine.sandbox import WorkerLost, scratch
from evogrove.engine.store import Pending, Store, StoredOutcome, StoreError
from evogrove.engine.workspace.server_locks import ServerLocks

MAX_CRASHES = 2
SWEEP_SECONDS = 1.0  # how soon a dead server's work is noticed
IDLE_SECONDS = 600.0  # how long a run keeps its workers with nothing to do

logger = logging.getLogger(__name__)


def ready(pending: Iterable[Pending]) -> Iterator[Pending]:
    """Yield the work that can start: the first of each lane, and a finish that is alone."""
    lanes: dict[str, set[str | None]] = {}
    for work in pending:
        earlier = lanes.setdefault(work.run, set())
        waits = bool(earlier) if work.role == "finish" else work.lane in earlier - {None}
        if not waits:
            yield work
        earlier.add(work.lane)


class Jobs:
    """A server's work, which outlives the tool call that brought it."""

    def __init__(
        self, store: Store, locks: ServerLocks, open_run: Callable[[str], Awaitable[Run]]
    ) -> None:
        self._store = store
        self._locks = locks
        self._open_run = open_run
        self._running: set[tuple[str, int]] = set()
        self._rest_at: dict[Run, float] = {}
        self._woken = anyio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def serve(self, compute: Compute) -> None:
        """Work until cancelled, then leave what is pending to the next server."""
        try:
            async with anyio.create_task_group() as tasks:
                await self._clear_drafts()
                while True:
                    self._woken = anyio.Event()
                    pause = SWEEP_SECONDS
                    try:
                        if await self._start_ready(tasks, compute):
                            pause = POLL_SECONDS
                    except (StoreError, OSError) as error:
                        logger.error("%s", error)
                    await self._rest(anyio.current_time())
                    with anyio.move_on_after(pause):
                        await self._woken.wait()
        finally:
            with anyio.CancelScope(shield=True):
                await self._leave()

    async def _clear_drafts(self) -> None:
        """Remove the folders of runs whose servers died before committing them."""
        try:
            for run_id in self._locks.abandoned():
                if not await self._store.has_run(run_id):
                    scratch.remove(self._store.run_folder(run_id))
        except (StoreError, OSError) as error:
            logger.error("%s", error)

    async def _leave(self) -> None:
        try:
            async with self._store.transaction() as transaction:
                await transaction.release(self._locks.name)
        except StoreError as error:
            logger.error("%s", error)
        await self._rest(math.inf)

    async def _start_ready(self, tasks: TaskGroup, compute: Compute) -> bool:
        """Start what can start here. Return whether any of this server's work still waits."""
        me = self._locks.name
        # This is copied first, since work that ends during the query is still listed as pending.
        running = set(self._running)
        pending = await self._store.pending()
        for work in ready(pending):
            if (work.run, work.number) not in running and (mine := await self._claim(work)):
                running.add((work.run, work.number))
                self._running.add((work.run, work.number))
                tasks.start_soon(self._do, mine, compute)
        return any(w.owner == me and (w.run, w.number) not in running for w in pending)

    async def _claim(self, work: Pending) -> Pending | None:
        if work.owner == self._locks.name:
            return work
        if work.owner is not None and self._locks.is_alive(work.owner):
            return None
        async with self._store.transaction() as transaction:
            return await transaction.take_over(work, self._locks.name)

    async def _do(self, work: Pending, compute: Compute) -> None:
        run = None
        try:
            run = await self._open_run(work.run)
            outcome = await self._evaluate(run, work, compute)
        except UserError as error:
            outcome = StoredOutcome(status="failed", error=str(error))
        except (OSError, WorkerLost) as error:
            logger.exception("Submission %d of run %s met a fault", work.number, work.run)
            outcome = StoredOutcome(
                status="failed",
                error=f"The machine stopped this work: {str(error).rstrip('. ')[-300:]}. "
                "Check its free disk space and memory, and that the run's folder is whole.",
            )
        # A bug must not take the other runs down. It is reported as a bug and given no score.
        except Exception as error:
            logger.exception("Submission %d of run %s met a bug", work.number, work.run)
            outcome = StoredOutcome(
                status="failed",
                error=f"A bug in evogrove stopped this work ({error!r:.300}). "
                "The server's log has the traceback.",
            )
        finally:
            if run is not None:
                self._rest_at[run] = anyio.current_time() + IDLE_SECONDS
        await self._settle(work, outcome)
        self._running.remove((work.run, work.number))
        if run is not None:
            run.wake(work.number)
            if work.role == "finish":
                self._rest_at[run] = -math.inf
        self.wake()

    async def _evaluate(self, run: Run, work: Pending, compute: Compute) -> StoredOutcome:
        if work.crashes >= MAX_CRASHES:
            raise UserError(
                f"{work.crashes} servers died while doing this work, so it was given up. "
                "Send it again if they were stopped for another reason."
            )
        if work.role == "finish":
            return await run.search.finish(compute)
        return await run.search.evaluate(await run.submission(work.number), compute)

    async def _settle(self, work: Pending, outcome: StoredOutcome) -> None:
        """Commit an outcome, waiting out a full disk so that it is not lost."""
        while True:
            try:
                async with self._store.transaction() as transaction:
                    return await transaction.settle(work, outcome)
            except StoreError as error:
                logger.error("%s", error)
                await anyio.sleep(SWEEP_SECONDS)

    async def _rest(self, now: float) -> None:
        busy = {run_id for run_id, _ in self._running} if now < math.inf else set()
        for run, deadline in list(self._rest_at.items()):
            if deadline <= now and run.id not in busy:
                del self._rest_at[run]
                await run.search.rest()
