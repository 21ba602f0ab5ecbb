"""This module reaches a server over HTTP: it finds the address and token, and explains failures."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from evogrove.client.errors import Refused
from evogrove.client.workspace import default_workspace, read_token
from evogrove.engine.cluster.address import is_loopback

_TIMEOUT = httpx2.Timeout(30, read=300)
_WHERE = "Set EVOGROVE_TOKEN to the text of `http-token` in the server's workspace."
_REFUSALS = {
    401: f"refused the token. {_WHERE}",
    404: "is not an MCP endpoint. Use the address that `evogrove serve --http` printed.",
    421: "does not answer to that name. Start it with --name and the name in this address.",
}


def endpoint(url: str) -> httpx2.URL:
    """Parse a server's address, and add /mcp if it has no path."""
    try:
        parsed = httpx2.URL(url.strip())
    except httpx2.InvalidURL:
        parsed = httpx2.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise Refused(f"{url!r:.200} is not an address such as http://127.0.0.1:8765/mcp.")
    return parsed.copy_with(path="/mcp") if parsed.path == "/" else parsed


def token_for(url: httpx2.URL, token: str | None, workspace: Path | None) -> str:
    """Return the given token, else $EVOGROVE_TOKEN, else the workspace's own.

    The workspace's token is sent only to this machine, since whoever gets it can run code here.
    """
    token = (token or os.environ.get("EVOGROVE_TOKEN", "")).strip()
    if not token and is_loopback(url.host):
        try:
            token = read_token(workspace or default_workspace())
        except OSError as error:
            raise Refused(f"{url} needs a token, and none was found ({error}). {_WHERE}") from error
    if not token:
        raise Refused(f"{url} needs a token. {_WHERE}")
    if not (token.isascii() and token.isprintable()):
        raise Refused(f"The token for {url} has characters that no token has. {_WHERE}")
    return token


@asynccontextmanager
async def http_transport(
    address: str, token: str | None, workspace: Path | None
) -> AsyncIterator[Transport]:
    url = endpoint(address)

    async def explain(response: httpx2.Response) -> None:
        if response.status_code in _REFUSALS:
            raise Refused(f"The server at {url} {_REFUSALS[response.status_code]}")

    async with httpx2.AsyncClient(
        headers={"Authorization": f"Bearer {token_for(url, token, workspace)}"},
        timeout=_TIMEOUT,
        event_hooks={"response": [explain]},
        # HTTP_PROXY would carry a loopback server's token off this machine.
        transport=httpx2.AsyncHTTPTransport() if is_loopback(url.host) else None,
    ) as http:
        try:
            yield streamable_http_client(str(url), http_client=http, max_sse_event_size=None)
        except* httpx2.TransportError as group:
            error = group.exceptions[0]
            raise Refused(
                f"Cannot reach {url} ({error or type(error).__name__}). Check the address, and "
                "that `evogrove serve --http` is running there."
            ) from error
