"""The tool that serves program runs only."""

from typing import Annotated

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.server.call import Call
from evogrove.server.tools.arguments import RunId, Summary
from evogrove.server.views.kinds import search_of


async def submit_program(
    context: Context,
    run_id: RunId,
    parent_id: Annotated[
        str,
        Field(
            description="The parent_id that get_parent gave. To mend or extend a particular "
            'program, pass its submission_id, or "best".'
        ),
    ],
    code: Annotated[str, Field(description="The whole new program. Give this or edits.")] = "",
    edits: Annotated[
        str,
        Field(
            description="Changes to the parent, as one or more blocks of:\n<<<<<<< SEARCH\n"
            "lines that occur once in the parent\n=======\nnew lines\n>>>>>>> REPLACE"
        ),
    ] = "",
    concepts: Annotated[
        list[str],
        Field(
            description="The ideas that the whole program uses, each a path from general to "
            "specific, such as optimisation/gradient/slsqp. Left out, they are the parent's."
        ),
    ] = [],  # noqa: B006 (the schema shows this default, and pydantic copies it)
    summary: Summary = "",
) -> CallToolResult:
    """Submit a child of a parent program, to be run in the sandbox and scored. The status is
    `scored`, `failed` (with the cause and the line) or `pending` (call get_submission). A program
    that differs from an earlier one only in comments or layout is not evaluated again."""
    call = Call(context)
    run = await call.workspace.run(run_id)
    search = search_of(run, ProgramSearch, "submit_program")
    proposal = await search.propose(parent_id, code, edits, concepts, summary)
    return (await call.submit(run, proposal)).result()
