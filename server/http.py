"""Streamable HTTP, for several agents that share one machine. A caller can run code here."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Iterable
from pathlib import Path

import psutil
import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.provider import AccessToken
from mcp.server.transport_security import TransportSecuritySettings
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from evogrove.engine.errors import UserError

PATH = "/mcp"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EVERY_INTERFACE = ("0.0.0.0", "::")
_SHUTDOWN_SECONDS = 2  # calls that wait are cut off; their work is in the store


class _OneToken:
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def verify_token(self, token: str) -> AccessToken | None:
        if not secrets.compare_digest(token.encode(), self._token):
            return None
        return AccessToken(token=token, client_id="evogrove", scopes=[])


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def own_names(host: str) -> list[str]:
    """Return the names by which callers may know a server that listens on `host`."""
    names = [*_LOOPBACK, host]
    if host not in _LOOPBACK:
        names.append(socket.gethostname())
    if host in _EVERY_INTERFACE:
        names += [
            each.address.partition("%")[0]
            for interface in psutil.net_if_addrs().values()
            for each in interface
            if each.family in (socket.AF_INET, socket.AF_INET6)
        ]
    return names


def http_app(server: MCPServer, token: str, names: Iterable[str]) -> ASGIApp:
    """Build an app that answers only requests with `token`, and a Host and Origin in `names`."""
    # Any port will do, since a tunnel or a proxy changes it.
    hosts = [_in_url(name) + port for name in names for port in ("", ":*")]
    security = TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts],
    )
    # Every call names its run, so there is no session for a restart to lose.
    app = server.streamable_http_app(
        streamable_http_path=PATH, stateless_http=True, transport_security=security
    )
    # The SDK's own `auth` setting would advertise an OAuth server, and there is none.
    guarded = AuthenticationMiddleware(
        RequireAuthMiddleware(app, required_scopes=[]), BearerAuthBackend(_OneToken(token))
    )

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        await (app if scope["type"] == "lifespan" else guarded)(scope, receive, send)

    return route


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {_in_url(host)}:{port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from error


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Filter out the traceback of a waiting call that the shutdown cut off."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


class HttpListener:
    """A server on a bound port."""

    def __init__(
        self, app: ASGIApp, host: str, port: int, certificate: Path | None, key: Path | None
    ) -> None:
        self._config = uvicorn.Config(
            app,
            lifespan="on",
            log_level="warning",
            ws="none",
            ssl_certfile=certificate,
            ssl_keyfile=key,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        try:
            self._config.load()
        except OSError as error:
            raise UserError(
                f"Cannot use the certificate {certificate}: {error}. --certificate and --key must "
                "be PEM files that belong together."
            ) from error
        self._socket = _listen(host, port)
        name = socket.gethostname() if host in _EVERY_INTERFACE else _in_url(host)
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://{name}:{self._socket.getsockname()[1]}{PATH}"

    def serve(self) -> None:
        """Serve until interrupted."""
        logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
        uvicorn.Server(self._config).run([self._socket])
