"""Put the report beside a finished run's result. The engine cannot, as it lies below report/."""

import logging

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.runs.details import RunResult
from evogrove.engine.runs.run import Run
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import Settled
from evogrove.report.contents import Reporter
from evogrove.report.page import write_page

logger = logging.getLogger(__name__)


async def with_report(run: Run, finish: Settled, sandbox: Sandbox) -> Settled:
    """Return `finish` with report.html among its files, writing that page if it is missing."""
    path = run.folder / "result" / "report.html"
    if not path.exists():
        try:
            await anyio.to_thread.run_sync(write_page, await Reporter(run, sandbox).report(), path)
        except UserError as error:
            # The result stands without it, and the next call tries again.
            logger.warning("%s", error)
            return finish
    files = [*RunResult.of(finish.outcome).files, str(path)]
    detail = finish.outcome.detail | RunResult(files=files).stored()
    outcome = finish.outcome.model_copy(update={"detail": detail})
    return finish.model_copy(update={"outcome": outcome})
