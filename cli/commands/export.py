import filecmp
import json
import shutil
import tempfile
from pathlib import Path

import anyio
import click

from evogrove.cli.arguments import unconfined_option, workspace_option
from evogrove.engine.errors import UserError


async def _refit(workspace: Path, run_id: str, data: Path, options: str, unconfined: bool) -> str:
    """Start a run on `data` from the graph of `run_id`, finish it at once, and return its id."""
    from evogrove.client.session import connect
    from evogrove.engine.runs.details import ForestResult
    from evogrove.engine.text.options import read_options

    given = json.dumps(read_options(options) | {"start_from": run_id}, default=str)
    # The whole folder is allowed, since the labels of a structural-break file lie beside it.
    async with connect(workspace, allow=[data.parent], unconfined=unconfined) as session:
        started = await session.start_run(data, options=given)
        result = ForestResult.of((await session.finish_run(started.facts.run_id)).facts)
    for line in (f"Refitted as run {started.facts.run_id}.", result.headline, *result.notes):
        click.echo(line, err=True)
    return started.facts.run_id


async def _result_folder(workspace: Path, run_id: str, scratch: Path, unconfined: bool) -> Path:
    """Return the folder of a run's result. An open run's best is first written to `scratch`."""
    from evogrove.engine.machines import this_machine
    from evogrove.engine.runs.kinds import open_run
    from evogrove.engine.sandbox import Sandbox
    from evogrove.engine.store import open_store

    async with open_store(workspace) as store:
        run = await open_run(store, run_id)
        await run.check_started()
        if run.finished:
            return run.folder / "result"
        sandbox = Sandbox(unconfined=unconfined, hidden=[store.folder])
        async with sandbox, this_machine(sandbox) as machines:
            await run.search.write_interim(machines, scratch)
        best = f"its best after {run.steps} steps{run.search.interim_caveat}"
        click.echo(f"Run {run.id} stays open. This is {best}.", err=True)
        return scratch


def _copy(source: Path, folder: Path, force: bool) -> list[Path]:
    names = sorted(path.relative_to(source) for path in source.rglob("*") if path.is_file())
    names = [name for name in names if "__pycache__" not in name.parts]
    if not names:
        raise UserError(
            f"The run's result is gone from {source}. `evogrove resume` makes a new one."
        )
    for name in names:
        if not force and (folder / name).exists() and not filecmp.cmp(source / name, folder / name):
            raise UserError(
                f"{folder / name} exists and differs. Choose another folder, or pass --force."
            )
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not ((folder / name).exists() and (folder / name).samefile(source / name)):
            shutil.copyfile(source / name, folder / name)
    return [folder / name for name in names]


@click.command()
@click.argument("run")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--refit",
    metavar="DATA",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="First fit the run's best graph to this file, with no search.",
)
@click.option("--options", default="", help="With --refit: YAML, as for `evogrove run`.")
@click.option("--force", is_flag=True, help="Replace files that DIR holds already.")
@workspace_option
@unconfined_option
def export(
    run: str,
    folder: Path,
    refit: Path | None,
    options: str,
    force: bool,
    workspace: Path,
    unconfined: bool,
) -> None:
    """Write a run's best program, or its model, to DIR.

    An open run gives its best so far. It stays open, and its holdout stays sealed.
    """
    if options and not refit:
        raise click.UsageError("--options goes with --refit.")
    if not workspace.exists():
        raise UserError(f"There is no run {run!r}: no run has been started in {workspace}.")
    run = run.strip()
    if refit:
        run = anyio.run(_refit, workspace, run, refit, options, unconfined)
    with tempfile.TemporaryDirectory(prefix="evogrove-") as scratch:
        source = anyio.run(_result_folder, workspace, run, Path(scratch), unconfined)
        try:
            written = _copy(source, folder, force)
        except OSError as error:
            raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None
    for path in written:
        click.echo(path)
