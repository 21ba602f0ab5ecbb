"""Keeps a server connected to a Dask cluster, and its pool of workers up to date.

Dask supplies the workers, the transport and TLS. Work is placed by the server, and sent with
`Client.run`: a Dask task could neither be stopped nor be kept beside a warm process.
"""

import logging
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from evogrove.engine.cluster.address import checked_address
from evogrove.engine.cluster.host import HostReply, answer_evogrove
from evogrove.engine.cluster.islands import ClusterIslands
from evogrove.engine.cluster.member import BEAT_SECONDS, SILENCE_SECONDS, Member, Send, WorkerFault
from evogrove.engine.cluster.programs import ClusterPrograms
from evogrove.engine.cluster.worker_pool import WorkerPool
from evogrove.engine.errors import UserError
from evogrove.engine.forest.settings import ForestSettings

try:
    from distributed import Client, Security
    from distributed.comm.core import CommClosedError, FatalCommClosedError
    from distributed.versions import VersionMismatchWarning
except ImportError as error:
    raise UserError(
        f"A cluster needs Dask ({error}). Install it with: pip install 'evogrove[cluster]'"
    ) from None

_CONNECT_SECONDS = 10.0
_POLL_SECONDS = 0.5
_TLS_ADVICE = (
    "Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and "
    "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, or the same in Dask's configuration "
    "(see docs/cluster.md)."
)

logger = logging.getLogger(__name__)


class Cluster:
    """A cluster stands in for this machine. While it has no worker, work waits."""

    def __init__(self, address: str, confined: bool) -> None:
        self._address = checked_address(address)
        self._security = _security(self._address)
        self._confined = confined
        self.pool = WorkerPool(self._address)
        self.programs = ClusterPrograms(self.pool)

    def islands(
        self, data: Path, settings: ForestSettings, seed: int, count: int
    ) -> ClusterIslands:
        return ClusterIslands(self.pool, data, settings, seed, count)

    async def check(self) -> None:
        await self.pool.check()

    def warm(self, kind: str) -> None:
        """Do nothing, since it is not yet known which workers a run will get."""

    async def stay_connected(self) -> None:
        while True:
            client = Client(
                self._address,
                asynchronous=True,
                security=self._security,
                timeout=_CONNECT_SECONDS,
                set_as_default=False,
            )
            try:
                async with anyio.create_task_group() as tasks:
                    cause = await self._follow(client, tasks)
                    self.pool.unreachable = (
                        f"The Dask scheduler at {self._address} cannot be reached ({cause}). Start "
                        "it, or check the address and any certificates."
                    )
                    self.pool.notify()
                    tasks.cancel_scope.cancel()
            finally:
                with anyio.move_on_after(BEAT_SECONDS, shield=True):
                    await client.close()
            await anyio.sleep(_POLL_SECONDS)

    async def _follow(self, client: Client, tasks: TaskGroup) -> str:
        """Attend to each worker that the scheduler lists. When the scheduler fails, return why."""
        try:
            with anyio.fail_after(SILENCE_SECONDS):
                await client
            self.pool.unreachable = ""
            while client.status == "running":
                with anyio.fail_after(SILENCE_SECONDS):
                    listed = await client.nthreads()
                for address in listed.keys() - self.pool.workers.keys():
                    self.pool.workers[address] = ""
                    tasks.start_soon(self._attend, address, partial(_send, client))
                for address, member in self.pool.workers.items():
                    if address not in listed and isinstance(member, Member):
                        member.lose("it left the cluster")
                await anyio.sleep(_POLL_SECONDS)
        except Exception as error:  # noqa: BLE001 - whatever is at the address may say anything
            return _describe(error)
        return "the connection was lost"

    async def _attend(self, address: str, send: Send) -> None:
        """Join a worker and keep in touch until it is lost. The next poll may try it again."""
        workers, member = self.pool.workers, Member(address, send)
        try:
            try:
                await member.join(self._confined)
                workers[address] = member
                self.pool.notify()
                await member.keep_in_touch()
            except (WorkerFault, UserError) as error:
                logger.warning("%s", error)
                if workers[address] is not member:
                    workers[address] = str(error)
            finally:
                self.pool.notify()
                await member.leave()
            if workers[address] is not member:
                await anyio.sleep(SILENCE_SECONDS)
        finally:
            del workers[address]


@asynccontextmanager
async def open_cluster(address: str, confined: bool = True) -> AsyncIterator[Cluster]:
    """Connect in the background. Raise UserError at once for a setting that cannot work."""
    cluster = Cluster(address, confined)
    # We report what matters in these logs in our own words, without Dask's tracebacks.
    logging.getLogger("distributed").handlers = [logging.NullHandler()]
    logging.getLogger("distributed").propagate = False
    warnings.simplefilter("ignore", VersionMismatchWarning)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cluster.stay_connected)
        yield cluster
        tasks.cancel_scope.cancel()


async def _send(
    client: Client, address: str, session: str, method: str, arguments: tuple[Any, ...]
) -> HostReply:
    try:
        replies = await client.run(answer_evogrove, session, method, arguments, workers=[address])
    except Exception as error:  # never the work's own, which comes back as a HostReply
        raise ConnectionError(_describe(error)) from error
    return replies[address]


def _describe(error: Exception) -> str:
    if isinstance(error, CommClosedError) and not isinstance(error, FatalCommClosedError):
        return "the connection was closed"
    return str(error).strip().rstrip(".")[:300] or "it gave no answer"


def _security(address: str) -> Security:
    """Read Dask's security settings. With TLS, both sides need a certificate from one authority."""
    if not address.startswith("tls://"):
        return Security(require_encryption=False)
    try:
        security = Security(require_encryption=True)
        context = security.get_connection_args("client")["ssl_context"]
    except (OSError, ValueError) as error:
        raise UserError(f"The TLS files cannot be used ({error}). {_TLS_ADVICE}") from None
    if context is None:
        raise UserError(f"{address} needs a certificate and its authority. {_TLS_ADVICE}")
    return security
