"""A run's best program, graph, memoranda and report, as MCP resources."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ResourceNotFoundError
from mcp.types import Resource

from evogrove.engine.errors import UserError
from evogrove.engine.forest.graph.annotation import annotate
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.run import Run
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import StoreError, open_store
from evogrove.report.contents import Reporter
from evogrove.report.page import render_page
from evogrove.server.call import Call
from evogrove.server.text import fenced

LISTED_RUNS = 10


async def _program(run: Run, sandbox: Sandbox) -> str:
    return (await run.submission(run.find_number("best"))).source


async def _graph(run: Run[ForestSearch], sandbox: Sandbox) -> str:
    return annotate(await run.search.best_state(), run.record.shown)


async def _memoranda(run: Run, sandbox: Sandbox) -> str:
    texts = [await run.memorandum(island) for island in range(run.record.islands)]
    parts = [f"# Island {i}\n\n{fenced(text)}\n" for i, text in enumerate(texts) if text]
    return "\n".join(parts) or "No memorandum has been written.\n"


async def _report(run: Run, sandbox: Sandbox) -> str:
    return await anyio.to_thread.run_sync(render_page, await Reporter(run, sandbox).report())


@dataclass(frozen=True)
class _RunResource:
    name: str
    title: str
    description: str
    mime_type: str
    read: Callable[[Run, Sandbox], Awaitable[str]]
    only: str = ""  # the one kind of run that has it

    def uri(self, run_id: str) -> str:
        return f"evogrove://runs/{run_id}/{self.name}"

    def serves(self, kind: str) -> bool:
        return self.only in ("", kind)


_RESOURCES = (
    _RunResource("program", "Best program", "Its source.", "text/plain", _program, "program"),
    _RunResource("graph", "Best graph", "As annotated YAML.", "application/yaml", _graph, "forest"),
    _RunResource(
        "memorandum", "Memorandum", "The lessons of each island.", "text/markdown", _memoranda
    ),
    _RunResource(
        "report",
        "Report",
        "A page of 5 MB or more, to save and open in a browser. Too large for a chat.",
        "text/html",
        _report,
    ),
)


def _add(server: MCPServer, resource: _RunResource) -> None:
    @server.resource(
        resource.uri("{run_id}"),
        name=resource.name,
        title=resource.title,
        description=resource.description,
        mime_type=resource.mime_type,
    )
    async def read(run_id: str, context: Context) -> str:
        try:
            workspace = Call(context).workspace
            run = await workspace.run(run_id)
            if not resource.serves(run.record.kind):
                raise UserError(f"{run.id} is a {run.record.kind} run, and has no {resource.name}.")
            await run.check_started()
            return await resource.read(run, workspace.compute.sandbox)
        except UserError as error:
            raise ResourceNotFoundError(str(error)) from error


def add_resources(server: MCPServer) -> None:
    for resource in _RESOURCES:
        _add(server, resource)


async def latest_resources(workspace: Path) -> list[Resource]:
    """Return the resources of the latest runs, or none if the store cannot be opened."""
    try:
        async with open_store(workspace) as store:
            runs = await store.runs(LISTED_RUNS)
    except StoreError:
        return []  # every call says what is wrong
    return [
        Resource(
            uri=resource.uri(run.id),
            name=f"{run.id}/{resource.name}",
            title=f"{resource.title} of {run.id}",
            description=resource.description,
            mime_type=resource.mime_type,
        )
        for run in runs
        for resource in _RESOURCES
        if resource.serves(run.kind)
    ]
