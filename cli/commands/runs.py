import json
from datetime import datetime
from pathlib import Path

import anyio
import click

from evogrove.cli.arguments import workspace_option
from evogrove.cli.columns import aligned


@click.command()
@workspace_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list instead of a table.")
def runs(workspace: Path, as_json: bool) -> None:
    """List the runs in the workspace, newest first."""
    from evogrove.engine.store import RunRecord, open_store

    async def read() -> list[RunRecord]:
        async with open_store(workspace) as store:
            return await store.runs()

    records = anyio.run(read) if workspace.exists() else []
    if as_json:
        click.echo(json.dumps([record.overview() for record in records]))
    elif not records:
        click.echo(f"There are no runs in {workspace}.", err=True)
    else:
        rows = [("RUN", "KIND", "STARTED", "STEPS", "BEST", "STATE")] + [
            (
                record.id,
                record.kind,
                f"{datetime.fromtimestamp(record.created):%Y-%m-%d %H:%M}",
                str(record.steps),
                "-" if record.best_score is None else f"{record.shown(record.best_score):.8g}",
                "open" if record.result is None else "finished",
            )
            for record in records
        ]
        click.echo(aligned(rows))
