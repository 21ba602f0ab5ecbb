import os
import shlex
import shutil
from pathlib import Path

import click

from evogrove.engine.errors import UserError


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--language",
    type=click.Choice(["python", "c"]),
    default="python",
    show_default=True,
    help="The language of the programs. The one for C shows how to build any other.",
)
def new(folder: Path, language: str) -> None:
    """Write a working task folder, to be changed into your own problem."""
    from evogrove.tasks.folders import STARTERS

    folder = folder.expanduser()
    files = sorted(path for path in (STARTERS / language).iterdir() if path.is_file())
    try:
        if taken := [file.name for file in files if os.path.lexists(folder / file.name)]:
            raise UserError(f"{folder} already has {', '.join(taken)}. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, folder / file.name)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None
    click.echo(f"Wrote {', '.join(file.name for file in files)} in {folder}.")
    click.echo(f"Edit them, then try the task with: evogrove check {shlex.quote(str(folder))}")
    click.echo("If programs must work on unseen inputs, give test_instances: task.yaml shows how.")
