from contextlib import suppress
from pathlib import Path

import anyio
import click

from evogrove.cli.arguments import unconfined_option, workspace_option
from evogrove.engine.errors import UserError


@click.command()
@click.argument("run", required=False)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Where to write it. Default: RUN.html in this folder.",
)
@click.option("--live", is_flag=True, help="Serve it on this machine, updating as the run goes.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="For --live. Default: any free port."
)
@workspace_option
@unconfined_option
def report(
    run: str | None, out: Path | None, live: bool, port: int, workspace: Path, unconfined: bool
) -> None:
    """Write a run's report as one HTML file. RUN defaults to the latest."""
    if live and out:
        raise click.UsageError("--live serves the report and writes no file. Leave --out out.")
    if port and not live:
        raise click.UsageError("--port is for --live.")

    from evogrove.engine.runs.kinds import open_run
    from evogrove.engine.sandbox import Sandbox
    from evogrove.engine.store import open_store
    from evogrove.report.contents import Reporter
    from evogrove.report.page import write_page

    nothing = UserError(f"There are no runs in {workspace}. Start one with `evogrove run`.")
    if not workspace.exists():
        raise nothing

    def announce(address: str) -> None:
        click.echo(address)
        click.echo("Open that address in a browser. Ctrl+C stops the server.", err=True)

    async def show() -> None:
        async with open_store(workspace) as store, Sandbox(unconfined, [workspace]) as sandbox:
            if not (latest := await store.runs(1)):
                raise nothing
            opened = await open_run(store, (run or latest[0].id).strip())
            reporter = Reporter(opened, sandbox)
            if live:
                from evogrove.report.live import serve_live

                await serve_live(reporter, port, announce)
            else:
                path = (out or Path(f"{opened.id}.html")).expanduser().resolve()
                write_page(await reporter.report(), path)
                click.echo(path)

    with suppress(*([KeyboardInterrupt] if live else [])):
        anyio.run(show)
