"""The job behind auto_search: the built-in proposer at work on every island."""

import math
import time
from typing import TYPE_CHECKING

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.forest.proposer.choice import suggestions
from evogrove.engine.runs.search import Compute
from evogrove.engine.store import Draw, Proposal, StoredOutcome, Submission

if TYPE_CHECKING:
    from evogrove.engine.runs.forest_search import ForestSearch


def job_proposal(steps: int, minutes: float) -> Proposal:
    if not steps and not minutes:
        raise UserError("steps and minutes are both 0, so the search would never end. Set one.")
    detail = {"steps": steps, "minutes": minutes}
    return Proposal(role="job", detail=detail, lane="auto_search", key=f"auto {steps} {minutes}")


async def auto_search(search: "ForestSearch", job: Submission, compute: Compute) -> StoredOutcome:
    """After a crash it goes on with the steps that are left, and the time starts again."""
    run, limits = search.run, job.proposal.detail
    deadline = time.monotonic() + (60 * limits["minutes"] or math.inf)
    left = (limits["steps"] or math.inf) - search.job_statuses[job.number].total()
    stopped = ""

    async def step(island: int) -> str:
        """Returns why the island must stop, if it must."""
        state, version = await search.state(island)
        for found in suggestions(search.about, state, run.guide.table(), run.record.seed):
            draw = Draw(island=island, parent=version)
            proposal = search.proposal(
                found.mutation, island, draw, [found.concept], found.summary, job.number
            )
            number, repeat = await compute.submit(run, proposal)
            if not repeat:
                return (await run.settled(number)).outcome.error
        return "The proposer has no new idea for this graph."

    async def work(island: int) -> None:
        nonlocal left, stopped
        while left > 0 and time.monotonic() < deadline and not stopped:
            left -= 1
            try:
                stopped = await step(island) or stopped
            except UserError as error:
                stopped = str(error)

    async with anyio.create_task_group() as tasks:
        for island in range(run.record.islands):
            tasks.start_soon(work, island)

    statuses, gains = search.job_statuses[job.number], search.job_gains[job.number]
    return StoredOutcome(
        status="accepted" if gains else "rejected",
        score=run.best_score,
        detail={"statuses": dict(statuses), "stopped": stopped},
    )
