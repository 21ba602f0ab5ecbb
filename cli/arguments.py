"""These options are shared by several commands."""

from pathlib import Path

import click
from click.core import ParameterSource

from evogrove.client.workspace import default_workspace

workspace_option = click.option(
    "--workspace",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    default=default_workspace,
    # Desktop clients pass arguments with no shell to expand them.
    callback=lambda context, option, path: path.expanduser().resolve(),
    help="The folder that holds all runs. Default: $EVOGROVE_WORKSPACE, else your data folder.",
)

unconfined_option = click.option(
    "--unconfined",
    is_flag=True,
    help="Run submitted code with no sandbox. It can then read your files and use the network.",
)

allow_option = click.option(
    "--allow",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="DIR",
    callback=lambda context, option, paths: [path.expanduser().resolve() for path in paths],
    help="A folder whose data files and tasks agents may open. May be repeated.",
)

cluster_option = click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Evaluate on the Dask cluster whose scheduler is at ADDRESS, such as "
    "tcp://127.0.0.1:8786. Beyond this machine it must be tls://.",
)


def first_given(*options: str) -> str | None:
    """Return the first of `options` that the user typed on the command line, if any."""
    source = click.get_current_context().get_parameter_source
    return next((name for name in options if source(name) is ParameterSource.COMMANDLINE), None)
