import sys
from pathlib import Path
from typing import Any

import click

from evogrove.cli.arguments import (
    allow_option,
    cluster_option,
    first_given,
    unconfined_option,
    workspace_option,
)
from evogrove.cli.client_files import merged, write_entry
from evogrove.cli.clients import CLIENTS, McpClient
from evogrove.cli.wsl import distribution, wsl_command
from evogrove.client.launch import Launch
from evogrove.engine.errors import UserError


@click.command()
@click.argument("client", type=click.Choice(list(CLIENTS)))
@allow_option
@click.option(
    "--write", is_flag=True, help="Merge the entry into the client's file, with a backup."
)
@click.option(
    "--file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Another file than the client's own for this user, such as a project's .mcp.json.",
)
@workspace_option
@unconfined_option
@cluster_option
@click.option(
    "--server", metavar="URL", help="Point the client at a running `evogrove serve --http` instead."
)
@click.option(
    "--windows/--no-windows",
    default=None,
    help="Whether the client runs on Windows, and so starts the server through wsl.exe. "
    "Default: yes on Windows, and in WSL for all but claude-code and codex.",
)
def connect(
    client: str,
    allow: list[Path],
    write: bool,
    file: Path | None,
    workspace: Path,
    unconfined: bool,
    cluster: str | None,
    server: str | None,
    windows: bool | None,
) -> None:
    """Print the entry that adds evogrove to an MCP client, or write it."""
    chosen = CLIENTS[client]
    if windows is None:
        windows = sys.platform == "win32" or (chosen.desktop and bool(distribution()))
    for path in allow:
        if not path.exists():
            raise UserError(f"--allow names {path}, which does not exist.")
    if server:
        entry = _http_entry(chosen, server)
    else:
        # The entry names the workspace, since a desktop program lacks the shell's variables.
        # The default folder on Windows is left out, since it does not suit a server in WSL.
        named = workspace if sys.platform != "win32" or first_given("workspace") else None
        entry = _stdio_entry(chosen, Launch(named, allow, unconfined, cluster), windows)

    if not write:
        click.echo(merged("", chosen.form, chosen.section, entry), nl=False)
    path = file.expanduser() if file else chosen.file(windows)
    if write:
        done = write_entry(path, chosen.form, chosen.section, entry)
        click.echo(f"{done} Restart {chosen.title} to use it.", err=True)
    else:
        click.echo(f"This belongs in {path}. Add --write to merge it there.", err=True)
    if server:
        click.echo(f"Start {chosen.title} with the server's token in EVOGROVE_TOKEN.", err=True)
    elif not allow:
        click.echo("Agents can open none of your files until you add --allow DIR.", err=True)


def _stdio_entry(client: McpClient, launch: Launch, windows: bool) -> dict[str, Any]:
    command, *arguments = wsl_command(launch) if windows else launch.command()
    variables = {} if windows else launch.cluster_environment()
    entry = {"command": command, "args": arguments, **client.stdio}
    return entry | ({"env": variables} if variables else {})


def _http_entry(client: McpClient, server: str) -> dict[str, Any]:
    from evogrove.client.remote import endpoint

    if option := first_given("allow", "workspace", "unconfined", "cluster"):
        raise UserError(f"With --server, --{option} is an option of that `evogrove serve --http`.")
    if client.http is None:
        raise UserError(f"{client.title}'s file takes only servers that it starts itself.")
    return {"url": str(endpoint(server)), **client.http}
