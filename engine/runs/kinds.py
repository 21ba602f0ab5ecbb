"""The registry of the kinds of run, through which a stored run is opened."""

from evogrove.engine.errors import UserError
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.runs.run import Run
from evogrove.engine.runs.search import Search
from evogrove.engine.store import RunRecord, Store

KINDS: dict[str, type[Search]] = {"program": ProgramSearch, "forest": ForestSearch}


async def find_record(store: Store, run_id: str) -> RunRecord:
    record = await store.run(run_id)
    if record is None:
        recent = ", ".join(run.id for run in await store.runs(5))
        raise UserError(
            f"There is no run {run_id[:80]!r} in {store.folder}. "
            + (f"The latest runs are: {recent}." if recent else "No run has been started there.")
        )
    return record


async def open_run(store: Store, run_id: str) -> Run[Search]:
    """Rebuild a stored run in memory. This writes nothing and needs no sandbox."""
    record = await find_record(store, run_id)
    run = Run(store, record, KINDS[record.kind])
    await run.catch_up()
    return run
