"""The tool that shows a run as a picture."""

from base64 import b64encode
from typing import Annotated, Literal

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, ImageContent
from pydantic import Field

from evogrove.server import results
from evogrove.server.call import Call
from evogrove.server.text import render
from evogrove.server.tools.arguments import RunId
from evogrove.server.views.interface import Reply
from evogrove.server.views.kinds import view_of


async def get_picture(
    context: Context,
    run_id: RunId,
    subject: Annotated[
        Literal["progress", "best", "concepts"],
        Field(
            description="`progress`: scores against step. `best`: the best construction, or the "
            "best graph's outputs. `concepts`: the tree, coloured by utility."
        ),
    ] = "progress",
) -> CallToolResult:
    """Get a picture of a run, to show the user or to see what the best construction lacks."""
    from evogrove.report import pictures  # matplotlib would slow every server's start

    workspace = Call(context).workspace
    run = await workspace.run(run_id)
    await run.check_started()
    if subject == "best":
        png = await pictures.best_picture(run, workspace.compute.sandbox)
    elif subject == "concepts":
        png = await pictures.concepts_picture(run)
    else:
        png = await pictures.progress_picture(run)
    text = render("picture", run=run, subject=subject, best=view_of(run).pictured(run))
    result = Reply(text, results.Confirmation(run_id=run.id)).result()
    result.content.insert(0, ImageContent(data=b64encode(png).decode(), mime_type="image/png"))
    return result
