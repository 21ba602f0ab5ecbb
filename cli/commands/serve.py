from contextlib import suppress
from pathlib import Path

import click

from evogrove.cli.arguments import (
    allow_option,
    cluster_option,
    first_given,
    unconfined_option,
    workspace_option,
)
from evogrove.client.workspace import ensure_token, token_path
from evogrove.engine.errors import UserError

MIN_TOKEN = 16  # characters
_PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@workspace_option
@allow_option
@unconfined_option
@cluster_option
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=45,
    show_default=True,
    metavar="SECONDS",
    help="How long a call waits for its work before it returns `pending`.",
)
@click.option("--http", is_flag=True, help="Serve Streamable HTTP, to callers that have the token.")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="With --http: the address to listen on."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    show_default=True,
    metavar="PORT",
    help="With --http: the port to listen on; 0 takes a free one.",
)
@click.option(
    "--name",
    multiple=True,
    metavar="HOST",
    help="With --http: a further name by which callers reach this machine. May be repeated.",
)
@click.option("--certificate", type=_PEM_FILE, help="With --http: serve HTTPS with this PEM file.")
@click.option("--key", type=_PEM_FILE, help="The certificate's private key, if it is kept apart.")
@click.option("--for-data", is_flag=True, hidden=True)  # `run` passes it to load torch early
def serve(
    workspace: Path,
    allow: list[Path],
    unconfined: bool,
    cluster: str | None,
    wait: float,
    http: bool,
    host: str,
    port: int,
    name: tuple[str, ...],
    certificate: Path | None,
    key: Path | None,
    for_data: bool,
) -> None:
    """Serve the MCP tools, over stdio or HTTP."""
    if not http and (option := first_given("host", "port", "name", "certificate")):
        raise UserError(f"--{option} has no effect without --http.")
    if key and not certificate:
        raise UserError("--key has no effect without --certificate.")
    if not host.strip():
        raise UserError("--host is empty. Give an address, or 0.0.0.0 for every interface.")
    for path in allow:
        if not path.exists():
            click.echo(f"Warning: --allow names {path}, which does not exist.", err=True)

    from evogrove.engine.machines import forest_sandbox

    sandbox = forest_sandbox(workspace, unconfined) if for_data and not cluster else None

    from evogrove.server.app import build_server

    server = build_server(
        workspace, allow=allow, unconfined=unconfined, cluster=cluster, sandbox=sandbox, wait=wait
    )
    if not http:
        return server.run()

    from evogrove.client.remote import is_loopback
    from evogrove.server.http import HttpListener, http_app, own_names

    app = http_app(server, _token(workspace), [*own_names(host), *name])
    endpoint = HttpListener(app, host, port, certificate, key)
    click.echo(f"Serving {endpoint.url}", err=True)
    click.echo(f"Callers need the bearer token in {token_path(workspace)}", err=True)
    if not certificate and not is_loopback(host):
        click.echo(
            "Warning: the token and the data cross the network unencrypted. Pass --certificate, "
            "or listen on loopback behind an SSH tunnel.",
            err=True,
        )
    with suppress(KeyboardInterrupt):
        endpoint.serve()


def _token(workspace: Path) -> str:
    try:
        token = ensure_token(workspace)
    except OSError as error:
        raise UserError(f"Cannot keep a token in {workspace}: {error}.") from error
    if len(token) < MIN_TOKEN or not (token.isascii() and token.isprintable()):
        raise UserError(
            f"{token_path(workspace)} must hold one line of {MIN_TOKEN} or more ASCII characters. "
            "Delete it, and a new token will be made."
        )
    return token
