import os
import sys
import time
from pathlib import Path
from typing import Any

import anyio
import click

from evogrove.cli.loop_options import Choices, loop_options
from evogrove.client.settings import DEFAULT_MINUTES, DEFAULT_STEPS
from evogrove.client.unattended.plan import LoopPlan


@click.command(
    epilog=f"With no limit, a run lasts up to {DEFAULT_MINUTES:g} minute without a model, and "
    f"{DEFAULT_STEPS} steps with one."
)
@click.argument("task")
@click.option("--target", default="", metavar="COLUMN", help="For data: the column to predict.")
@click.option("--test", default="", metavar="FILE", help="For data: a file to use as the holdout.")
@click.option("--islands", type=int, default=1, help="Separate populations. Default: 1.")
@click.option("--seed", type=int, default=0, help="Seeds all that is random. Default: 0.")
@click.option("--options", default="", metavar="YAML", help="Rarer settings, such as 'drop: [id]'.")
@loop_options
def run(
    task: str, target: str, test: str, islands: int, seed: int, options: str, **rest: Any
) -> None:
    """Search with nobody watching. TASK is a data file, a task's name or a task folder."""
    began = time.monotonic()
    if sys.stderr.isatty():
        click.echo("Starting.", err=True)
    from evogrove.cli import searching
    from evogrove.client.unattended.supervisor import assemble

    choices = Choices.of(rest)
    plan = choices.amend(LoopPlan(seed=seed))
    # With --server, a path is one on the server's machine.
    paths = {} if choices.server else _existing(task, test)
    # A data file may come with others beside it, such as its labels.
    allow = [path if path.is_dir() else path.parent for path in paths.values()]
    team = assemble(plan, choices.workspace)
    if not team:
        searching.warn_of_short_limit(plan.limits.minutes, paths.values())

    async def main() -> int:
        # With no model, it can only be a forest run.
        async with searching.open_session(
            choices, allow, for_data=not team or bool(target)
        ) as session:
            if not team and task not in paths:
                await searching.check_needs_no_model(session, task)
            brief = await searching.start(
                session,
                choices,
                task=str(paths.get(task, task)),
                target=target,
                test=str(paths.get(test, test)),
                islands=islands,
                seed=seed,
                options=options,
            )
            return await searching.carry_out(session, brief, plan, team, choices, began)

    raise SystemExit(anyio.run(main))


def _existing(*names: str) -> dict[str, Path]:
    """Resolve the `names` that are files or folders. The server looks up the others as tasks."""
    paths = {}
    for name in filter(None, names):
        if os.path.exists(path := os.path.expanduser(name)):  # noqa: PTH110, PTH111 (never raise)
            paths[name] = Path(path).resolve()
        elif "." in name or "/" in name:
            raise click.ClickException(f"There is no file or folder {name}.")
    return paths
