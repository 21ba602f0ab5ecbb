"""One tool call: what it may use, how long it may wait, and its answer about a submission."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import anyio
from mcp.server.mcpserver import Context

from evogrove.engine.errors import UserError
from evogrove.engine.runs.details import RunResult
from evogrove.engine.runs.run import Run, submission_id
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import Proposal, Settled, Submission
from evogrove.engine.workspace.serving import Workspace
from evogrove.server import results
from evogrove.server.finishing import with_report
from evogrove.server.text import number as shown_number
from evogrove.server.text import render, render_sections
from evogrove.server.views.interface import Reply
from evogrove.server.views.kinds import view_of
from evogrove.tasks.catalog import Catalog

PROGRESS_SECONDS = 0.5


@dataclass(frozen=True)
class Served:
    """What one server holds for all of its calls."""

    workspace: Workspace
    catalog: Catalog
    wait: float


class Call:
    def __init__(self, context: Context) -> None:
        served: Served | UserError = context.request_context.lifespan_context  # type: ignore[assignment]
        if isinstance(served, UserError):
            raise UserError(str(served))
        self.workspace = served.workspace
        self.catalog = served.catalog
        self._context = context
        self.deadline = anyio.current_time() + served.wait

    async def wait(self, run: Run, number: int) -> Submission:
        """Return a submission once it is settled, or as it is when the call's time is up.

        The whole part of each notification's `progress` is the number of steps the run has made.
        """
        with anyio.CancelScope(deadline=self.deadline):
            for tick in count(1):
                with anyio.move_on_after(PROGRESS_SECONDS):
                    return await run.settled(number)
                await run.catch_up()
                best = shown_number(run.record.shown(run.best_score))
                message = f"{run.steps} steps, best {run.record.setup.metric} {best}"
                # MCP wants each notification's progress to be above the last one's.
                await self._context.report_progress(run.steps + tick / (tick + 1), None, message)
        submission = await run.submission(number)
        await run.catch_up()
        return submission

    async def submit(self, run: Run, proposal: Proposal) -> Reply[results.Outcome]:
        """Commit a step or a job, and answer with its outcome or with `pending`."""
        number, repeat = await self.workspace.submit(run, proposal)
        return await outcome_reply(run, await self.wait(run, number), repeat)

    async def answer(self, run: Run, number: int) -> Reply[results.Outcome]:
        """Wait for a submission, and answer as the call that made it would."""
        submission = await self.wait(run, number)
        if submission.proposal.role == "seed":
            return await self._brief_reply(run, submission)
        if submission.proposal.role == "finish":
            return await _result_reply(run, submission, self.workspace.compute.sandbox)
        return await outcome_reply(run, submission)

    async def _brief_reply(self, run: Run, seed: Submission) -> Reply[results.Brief]:
        if seed.outcome:
            await run.check_started()
            text, sections = await view_of(run).brief(run, self.workspace.compute.sandbox.confined)
        else:
            text, sections = render_sections("pending", run=run, submission=seed)
        record = run.record
        facts = results.Brief(
            **_facts(run, seed),
            kind=record.kind,
            metric=record.setup.metric,
            minimise=record.setup.minimise,
            islands=record.islands,
            finished=run.finished,
        )
        return Reply(text, facts, sections)


def _facts(run: Run, submission: Submission, repeat: bool = False) -> dict[str, Any]:
    proposal, outcome = submission.proposal, submission.outcome
    return {
        "role": proposal.role,
        "run_id": run.id,
        "submission_id": submission_id(submission.number),
        "status": outcome.status if outcome else "pending",
        "score": run.record.shown(outcome.score) if outcome else None,
        "best_score": run.record.shown(run.best_score),
        "steps": run.steps,
        "repeat": repeat,
        "concepts": proposal.concepts,
        "matched": proposal.matched,
        "error": outcome.error if outcome else "",
        "detail": outcome.detail if outcome else {},
    }


async def outcome_reply(
    run: Run, submission: Submission, repeat: bool = False
) -> Reply[results.Outcome]:
    if not isinstance(submission, Settled):
        text, sections = render_sections("pending", run=run, submission=submission)
    elif submission.outcome.error:
        text, sections = render_sections("not_evaluated", run=run, submission=submission)
    else:
        text, sections = await view_of(run).outcome(run, submission)
    if repeat:
        text = f"{render('repeat', submission=submission)}\n{text}"
    return Reply(text, results.Outcome(**_facts(run, submission, repeat)), sections)


async def _result_reply(run: Run, finish: Submission, sandbox: Sandbox) -> Reply[results.Finished]:
    if not isinstance(finish, Settled):
        text = render("pending", run=run, submission=finish)
    elif finish.outcome.error:
        raise UserError(
            f"The result of run {run.id} was not written. {finish.outcome.error} "
            "Its submissions are safe; finish_run can be called again."
        )
    else:
        finish = await with_report(run, finish, sandbox)
        text = await view_of(run).result(run, finish)
    result = RunResult.of(finish.outcome) if finish.outcome else RunResult()
    return Reply(text, results.Finished(**_facts(run, finish), **dict(result)))
