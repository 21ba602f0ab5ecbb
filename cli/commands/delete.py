import sys
from pathlib import Path

import anyio
import click

from evogrove.cli.arguments import workspace_option
from evogrove.engine.errors import UserError
from evogrove.engine.text.wording import counted


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@workspace_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def delete(runs: tuple[str, ...], workspace: Path, yes: bool) -> None:
    """Delete runs for good, with their result files."""
    from evogrove.client.unattended.plan import PlanFile
    from evogrove.engine.runs.kinds import find_record
    from evogrove.engine.store import RunRecord, open_store
    from evogrove.engine.workspace.deletion import delete_run

    async def find() -> list[RunRecord]:
        async with open_store(workspace) as store:
            return [await find_record(store, run) for run in dict.fromkeys(runs)]

    async def remove() -> None:
        async with open_store(workspace) as store:
            for record in records:
                await delete_run(store, record.id)
                PlanFile(workspace, record.id).remove()
                click.echo(f"Deleted {record.id}.", err=True)

    if not workspace.exists():
        raise UserError(f"There are no runs in {workspace}.")
    records = anyio.run(find)
    if not yes:
        if not sys.stdin.isatty():
            raise UserError("Nothing was deleted: with no terminal to ask on, pass --yes.")
        listed = ", ".join(f"{each.id} ({counted(each.steps, 'step')})" for each in records)
        click.confirm(f"Delete {listed}, with any result files?", abort=True, err=True)
    anyio.run(remove)
