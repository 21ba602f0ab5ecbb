"""This module does the work of `run` and `resume`, once they have a run to search."""

import json
import shlex
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import anyio
import click

from evogrove.cli.arguments import first_given
from evogrove.cli.display import printable, short_score, showing
from evogrove.cli.loop_options import Choices
from evogrove.client.errors import LoopError
from evogrove.client.session import Answer, Session, connect, connect_http
from evogrove.client.unattended.plan import LoopPlan, PlanFile
from evogrove.client.unattended.progress import Progress
from evogrove.client.unattended.supervisor import search
from evogrove.engine.runs.details import ForestResult, ProgramResult, RunResult
from evogrove.engine.text.wording import counted
from evogrove.server import results

if TYPE_CHECKING:
    from evogrove.client.unattended.loop import Team

INTERRUPTED = 130
_FEATURES = 5
_START_SECONDS, _BYTES_A_SECOND = 5, 12e6
_WAIT_SECONDS = 1  # A call then answers `pending`, which names its run.
_NO_MODEL = (
    "A program task needs a model to write the programs. Pass --model anthropic:NAME, openai:NAME "
    "or google:NAME with its key in the environment, or --model openai:NAME --base-url URL for a "
    "local server."
)


class _KindOfRun(NamedTuple):
    needs_model: bool
    describe: Callable[[results.Finished, str], list[str]]  # takes words for the score's change


def _describe_forest(finished: results.Finished, change: str) -> list[str]:
    result = ForestResult.of(finished)
    lines = [result.headline, f"The search's own cross-validation went {change}.", *result.notes]
    if features := result.top_features[:_FEATURES]:
        lines += ["", "The features that matter most:"]
        lines += [f"  {row.importance:4.0%}  {row.source[:150]}" for row in features]
    return lines


def _describe_program(finished: results.Finished, change: str) -> list[str]:
    result = ProgramResult.of(finished)
    whose = "best" if result.holdout_score == finished.best_score else "search's own"
    return [*filter(None, [result.headline]), f"The {whose} score went {change}.", *result.notes]


_KINDS = {
    "program": _KindOfRun(True, _describe_program),
    "forest": _KindOfRun(False, _describe_forest),
}


def say(text: str) -> None:
    click.echo(printable(text), err=True)


def open_session(
    choices: Choices, allow: Sequence[Path] = (), for_data: bool = False
) -> AbstractAsyncContextManager[Session]:
    if choices.server:
        return connect_http(choices.server, workspace=choices.workspace)
    return connect(
        choices.workspace,
        allow=[*allow, *choices.allow],
        unconfined=choices.unconfined,
        cluster=choices.cluster,
        wait=_WAIT_SECONDS,
        for_data=for_data,
    )


async def check_needs_no_model(session: Session, task: str) -> None:
    """Refuse a program task that the server lists, before it leaves an empty run behind."""
    tasks = (await session.list_tasks()).facts.tasks
    if any(each.name == task and _KINDS[each.kind].needs_model for each in tasks):
        raise LoopError(_NO_MODEL)


def _command(name: str, run_id: str, choices: Choices) -> str:
    """Return the command line that applies the subcommand `name` to the same run."""
    words = ["evogrove", name, run_id]
    if first_given("workspace"):
        words += ["--workspace", str(choices.workspace)]
    if name == "resume":
        words += ["--server", choices.server] if choices.server else []
        words += ["--cluster", choices.cluster] if choices.cluster else []
    words += ["--unconfined"] if choices.unconfined else []
    return shlex.join(words)


async def start(session: Session, choices: Choices, **arguments: object) -> Answer[results.Brief]:
    """Start a run, and give its id as soon as it has one, long before a slow seed is scored."""
    _, facts = await session.call_once("start_run", **arguments)
    say(f"Run {facts['run_id']}")
    if facts["status"] == "pending":
        say("Scoring the starting point.")
    try:
        return await session.get_brief(facts["run_id"])
    except anyio.get_cancelled_exc_class():
        say(f"Stopped. Nothing is lost. To go on: {_command('resume', facts['run_id'], choices)}")
        raise


def warn_of_short_limit(minutes: float | None, files: Iterable[Path]) -> None:
    """Say at once if starting up, reading the data and a first model will take all the time."""
    size = sum(path.stat().st_size for path in files if path.is_file())
    least = _START_SECONDS + size / _BYTES_A_SECOND
    if minutes is not None and 60 * minutes < least:
        say(
            f"--minutes {minutes:g} is too short for any model: a first one takes about "
            f"{least:.0f} s here. That one is fitted, with little or no search."
        )


async def carry_out(
    session: Session,
    brief: Answer[results.Brief],
    plan: LoopPlan,
    team: "Team | None",
    choices: Choices,
    began: float | None = None,
) -> int:
    """Search, finish the run, print its result, and return the exit status.

    A new run's time limit counts from when the command `began`, by `time.monotonic`.
    """
    run_id = brief.facts.run_id
    resume = _command("resume", run_id, choices)
    if _KINDS[brief.facts.kind].needs_model and not team:
        raise LoopError(_NO_MODEL)
    if began is None:
        say(f"Run {run_id}")
    elif not team:
        plan.minutes, plan.origins["minutes"] = (time.monotonic() - began) / 60, 0
    # The notes come before the search too, while there is time to act on them.
    for line in brief.sections.notes.splitlines():
        say(line)
    plan_file, progress = PlanFile(choices.workspace, run_id), Progress(brief.facts, plan)
    with plan_file.held():
        try:
            with showing(progress):
                ended = await search(session, brief, progress, team, plan_file)
        except LoopError as error:
            raise LoopError(f"{error} Then go on with: {resume}") from error
        if not ended:
            say(f"Stopped. Nothing is lost. To go on: {resume}")
            return INTERRUPTED
        say(f"The search is over: {progress.reason.rstrip('.')}. Writing the result.")
        finished = (await session.finish_run(run_id)).facts
    if choices.as_json:
        click.echo(json.dumps(_facts(finished, progress)))
    else:
        click.echo("\n".join(map(printable, _lines(finished, progress, choices))))
    return 0


def _facts(finished: results.Finished, progress: Progress) -> dict[str, object]:
    used = progress.used()
    return {
        "run_id": finished.run_id,
        "metric": progress.brief.metric,
        "steps": finished.steps + progress.unsubmitted,
        "best_score": finished.best_score,
        **finished.model_dump(include=set(RunResult.model_fields)),
        "tokens": used["tokens"],
        "cost": None if progress.unpriced else used["cost"],
        "stopped": progress.reason,
    }


def _lines(finished: results.Finished, progress: Progress, choices: Choices) -> list[str]:
    brief = progress.brief
    steps = counted(finished.steps + progress.unsubmitted, "step")
    change = f"from {short_score(brief.score)} to {short_score(finished.best_score)} in {steps}"
    lines = _KINDS[brief.kind].describe(finished, change)
    lines += ["", "Files:", *(f"  {file}" for file in finished.files)]
    if not choices.server:
        lines += ["", f"To see the report: {_command('report', finished.run_id, choices)}"]
    return lines
