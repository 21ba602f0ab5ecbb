"""This module keeps the server's built-in proposer at work."""

import anyio

from evogrove.client.session import Session
from evogrove.client.unattended.progress import Progress
from evogrove.engine.runs.details import JobOutcome

# A job outlives its caller, and the next server would take up a long one unasked. So the work is
# asked for in slices, each short enough to wait for after Ctrl-C.
SLICE_STEPS = 8  # for each island
SLICE_MINUTES = 0.1
PATIENCE = 16  # With no limit given, a search ends after this many rejections in a row.
_NO_TIME_LIMIT = 10_080  # minutes


async def search_alone(session: Session, progress: Progress) -> None:
    """Search until a limit, with no model."""

    def on_progress(steps: int, message: str) -> None:
        progress.steps = max(progress.steps, steps)

    session.on_progress = on_progress
    while progress.may_begin():
        left = progress.left()
        steps = int(min(SLICE_STEPS * progress.brief.islands, left.get("steps", float("inf"))))
        minutes = max(min(SLICE_MINUTES, left.get("minutes", SLICE_MINUTES)), 1e-6)
        within = min(max(left.get("minutes", _NO_TIME_LIMIT), 1e-6), _NO_TIME_LIMIT)
        patience = 0 if progress.limits == progress.plan.limits else PATIENCE
        answer = await session.auto_search(
            progress.brief.run_id, steps, minutes, finish_within=within, patience=patience
        )
        job = answer.facts
        progress.steps = job.steps
        progress.see(job)
        if stopped := job.error or JobOutcome.of(job).stopped:
            progress.halt(stopped)


async def fill_time(session: Session, progress: Progress, over: anyio.Event) -> None:
    """Search beside the models until they are done. These steps count against no limit."""
    with progress.halting_on_failure():
        while progress.may_call() and not over.is_set():
            run = progress.brief
            job = (await session.auto_search(run.run_id, run.islands, SLICE_MINUTES)).facts
            progress.see(job)
            if job.error or JobOutcome.of(job).stopped:
                return
