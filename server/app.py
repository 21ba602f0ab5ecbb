"""The MCP server: its lifetime, and what is common to all of its tools."""

import inspect
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool
from mcp.types import CallToolResult, InputRequiredResult, Resource, ToolAnnotations
from pydantic import ValidationError

from evogrove.engine.errors import UserError
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import open_store
from evogrove.engine.workspace.serving import open_workspace
from evogrove.server.budget import fit
from evogrove.server.call import Served
from evogrove.server.prompts import add_prompts
from evogrove.server.resources import add_resources, latest_resources
from evogrove.server.text import render
from evogrove.server.tools import TOOLS, ToolSpec
from evogrove.tasks.catalog import Catalog

logger = logging.getLogger(__name__)


def declare(entry: ToolSpec) -> Tool:
    """Build the tool as clients see it."""
    tool = Tool.from_function(
        entry.function,
        title=entry.title,
        description=" ".join(inspect.cleandoc(entry.function.__doc__ or "").split()),
        annotations=ToolAnnotations(
            read_only_hint=entry.read_only,
            idempotent_hint=entry.read_only or entry.idempotent,
            destructive_hint=entry.destructive,
            open_world_hint=False,
        ),
        structured_output=False,
    )
    tool.parameters["additionalProperties"] = False
    return tool


class _Server(MCPServer):
    """A server that shows UserErrors, and refuses the unknown arguments that the SDK ignores."""

    def __init__(self, workspace: Path, **settings: Any) -> None:
        self._workspace = workspace
        tools = [declare(entry) for entry in TOOLS]
        self._arguments = {tool.name: list(tool.parameters["properties"]) for tool in tools}
        super().__init__(tools=tools, **settings)

    async def list_resources(self) -> list[Resource]:
        """List the latest runs' resources by name, as many clients do not show templates."""
        return await latest_resources(self._workspace)

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context | None = None
    ) -> CallToolResult | InputRequiredResult:
        if name not in self._arguments:
            raise ToolError(f"No tool is called {name!r:.80}. Use {', '.join(self._arguments)}.")
        known = self._arguments[name]
        usage = f"It takes {', '.join(known) or 'no arguments'}."
        if unknown := [argument for argument in arguments if argument not in known]:
            raise ToolError(f"{name} has no argument {unknown[0]!r:.80}. {usage}")
        # Some models send null for an argument that they mean to leave out.
        given = {argument: value for argument, value in arguments.items() if value is not None}
        try:
            return await super().call_tool(name, given, context)
        except ToolError as error:
            cause = error.__cause__
            if isinstance(cause, UserError):
                raise ToolError(fit(str(cause))) from cause
            if type(error) is ToolError and isinstance(cause, ValidationError):
                raise ToolError(f"{name}: {_problems(cause)}. {usage}") from cause
            raise


def _problems(error: ValidationError) -> str:
    return "; ".join(
        f"{problem['loc'][0]} is missing"
        if problem["type"] == "missing"
        else f"{problem['loc'][0]} cannot be {problem['input']!r:.80} ({problem['msg']})"
        for problem in error.errors()
    )


def build_server(
    workspace: Path,
    *,
    allow: Sequence[Path] = (),
    unconfined: bool = False,
    cluster: str | None = None,
    sandbox: Sandbox | None = None,
    wait: float,
) -> MCPServer:
    """Build a server whose calls return `pending` after `wait` seconds."""

    @asynccontextmanager
    async def lifespan(_: MCPServer) -> AsyncIterator[Served | UserError]:
        async with AsyncExitStack() as stack:
            try:
                store = await stack.enter_async_context(open_store(workspace))
                opened = await stack.enter_async_context(
                    open_workspace(store, unconfined=unconfined, cluster=cluster, sandbox=sandbox)
                )
            except UserError as error:
                # A desktop client hides why a server exited, so every call gives the reason.
                logger.error("%s", error)
                yield error
                return
            yield Served(opened, Catalog(allow, workspace), wait)

    server = _Server(
        workspace,
        name="evogrove",
        version=version("evogrove"),
        instructions=render("instructions"),
        lifespan=lifespan,
        log_level="WARNING",
    )
    add_prompts(server)
    add_resources(server)
    return server
