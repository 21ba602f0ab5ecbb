"""Delete a run safely while other servers may be using the workspace."""

import shutil
from contextlib import suppress

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.runs.kinds import find_record
from evogrove.engine.store import Store
from evogrove.engine.workspace.server_locks import ServerLocks


async def delete_run(store: Store, run_id: str) -> None:
    """Remove a run's records and its folder, unless a live server has work of it to do.

    Work is added and taken over only under the write lock, so none can begin meanwhile.
    """
    await find_record(store, run_id)
    locks, folder = ServerLocks(store.folder / "servers"), store.run_folder(run_id)
    try:
        # Were this process killed halfway, the mark has the next server remove the folder.
        with anyio.CancelScope(shield=True), locks.held(), locks.drafting(run_id):
            async with store.transaction() as transaction:
                owners = {work.owner for work in await store.pending() if work.run == run_id}
                if any(owner and locks.is_alive(owner) for owner in owners):
                    raise UserError(
                        f"Run {run_id} was not deleted, since a server is working on it. Wait for "
                        "that work, end it with finish_run, or stop the server; then try again."
                    )
                await transaction.delete_run(run_id)
            with suppress(FileNotFoundError):
                await anyio.to_thread.run_sync(shutil.rmtree, folder)
    except OSError as error:
        raise UserError(f"Cannot delete all of run {run_id} in {folder}: {error}.") from error
