"""The MCP prompts, which start a search from a client's menu.

They hold the advice that the built-in loop gives its models, from the same files.
"""

from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import Field

from evogrove.server.call import Call
from evogrove.server.prompt_templates import prompt_environment

_STEPS = "20"

Steps = Annotated[str, Field(description=f"How many submissions to make. Default: {_STEPS}.")]


def _render(context: Context, name: str, steps: str, **values: str) -> str:
    own = Call(context).workspace.store.folder / "prompts"
    template = prompt_environment([own]).get_template(f"{name}.jinja")
    return template.render(values, steps=steps.strip() or _STEPS).strip()


def add_prompts(server: MCPServer) -> None:
    @server.prompt(title="Search for a better program")
    async def search_program(
        context: Context,
        task: Annotated[str, Field(description="A task's name or folder.")] = "",
        steps: Steps = "",
    ) -> str:
        """Evolve a program against a task's scorer."""
        return _render(context, "chat_program", steps, task=task.strip())

    @server.prompt(title="Search for a model of your data")
    async def search_forest(
        context: Context,
        data: Annotated[str, Field(description="A data file, or `digits`.")] = "",
        target: Annotated[str, Field(description="The column to predict.")] = "",
        steps: Steps = "",
    ) -> str:
        """Evolve a graph of features that predicts a target."""
        return _render(context, "chat_forest", steps, data=data.strip(), target=target.strip())
