"""This module serves a report to this machine alone, and updates it as the run goes."""

import secrets
import socket
from collections.abc import Callable

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from evogrove.engine.errors import UserError
from evogrove.report.contents import Reporter
from evogrove.report.page import render_page

LOOPBACK = "127.0.0.1"
_HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}


def _application(reporter: Reporter, key: str) -> Starlette:
    turn = anyio.Lock()

    async def page(request: Request) -> Response:
        async with turn:
            report = await reporter.report()
        return HTMLResponse(render_page(report, live=True), headers=_HEADERS)

    async def update(request: Request) -> Response:
        async with turn:
            report = await reporter.report()
        if request.query_params.get("after") == report.version:
            return Response(status_code=204, headers=_HEADERS)
        news = {"version": report.version, "body": report.body, "data": report.data}
        return JSONResponse(news, headers=_HEADERS)

    async def refusal(request: Request, error: Exception) -> Response:
        return PlainTextResponse(str(error), status_code=503)

    return Starlette(
        routes=[Route(f"/{key}/", page), Route(f"/{key}/update", update)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])],
        exception_handlers={UserError: refusal},
    )


async def serve_live(reporter: Reporter, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. The address holds a key, since loopback is open to every user."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UserError(f"Cannot serve on port {port}: {error.strerror}.") from error
    with listener:
        key = secrets.token_urlsafe(12)
        settings = uvicorn.Config(_application(reporter, key), log_level="warning", lifespan="off")
        announce(f"http://{LOOPBACK}:{listener.getsockname()[1]}/{key}/")
        await uvicorn.Server(settings).serve([listener])
