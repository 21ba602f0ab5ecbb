"""The tools of the search loop that serve every kind of run."""

from typing import Annotated

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from evogrove.engine.errors import UserError
from evogrove.engine.runs.run import MAX_MEMORANDUM
from evogrove.server import results
from evogrove.server.budget import MAX_TOKENS, tokens
from evogrove.server.call import Call, outcome_reply
from evogrove.server.text import source_block
from evogrove.server.tools.arguments import Island, RunId
from evogrove.server.views.interface import Reply
from evogrove.server.views.kinds import view_of


async def get_parent(context: Context, run_id: RunId, island: Island = 0) -> CallToolResult:
    """Get what to build on next: a parent_id, the program or graph, concepts to try or avoid,
    recent outcomes and errors, and the memorandum. Call it before each program, and whenever you
    need to see a forest's graph again."""
    workspace = Call(context).workspace
    run = await workspace.run(run_id)
    drawn = await run.draw(island)
    workspace.compute.machines.warm(run.record.kind)  # after a restart, while the agent thinks
    return (await view_of(run).parent(run, *drawn)).result()


async def get_submission(
    context: Context,
    run_id: RunId,
    submission_id: Annotated[str, Field(description='A submission_id such as "s3", or "best".')],
    from_line: Annotated[
        int, Field(ge=1, description="Where to start, in a source too long for one result.")
    ] = 1,
) -> CallToolResult:
    """Get a submission's outcome and its source. After any call that came back `pending`, this
    waits for the work and gives what that call would have."""
    call = Call(context)
    run = await call.workspace.run(run_id)
    number = run.find_number(submission_id)
    if submission_id.strip().lower() == "best":
        reply = await outcome_reply(run, await call.wait(run, number))
    else:
        reply = await call.answer(run, number)
    source, text = (await run.submission(number)).source, reply.text
    if source and reply.facts.status != "pending":
        if from_line > (lines := len(source.splitlines())):
            raise UserError(f"from_line is {from_line}, but the source has {lines} lines.")
        room = MAX_TOKENS - tokens(text) - 100
        block = source_block(source, view_of(run).language(run), number, room, from_line)
        text = f"Source of {reply.facts.submission_id}:\n{block}\n\n{text}"
    return Reply(text, reply.facts.model_copy(update={"source": source}), reply.sections).result()


async def get_toon_report(context: Context, run_id: RunId, island: Island = 0) -> CallToolResult:
    """Get diagnostics as TOON tables. Forest run: how much each feature and node gives, what is
    redundant and what the residual still holds. Program run: the best programs, the latest ones
    and the failures."""
    run = await Call(context).workspace.run(run_id)
    run.check_island(island)
    await run.check_started()
    return (await view_of(run).report(run, island)).result()


async def update_memorandum(
    context: Context,
    run_id: RunId,
    text: Annotated[
        str, Field(description=f"The whole memorandum, up to {MAX_MEMORANDUM:,} characters.")
    ],
    island: Island = 0,
) -> CallToolResult:
    """Replace an island's memorandum, which get_parent shows at every step and in every chat.
    Write what works, what failed and why. The server keeps the scores and errors itself."""
    run = await Call(context).workspace.run(run_id)
    await run.set_memorandum(island, text.strip())
    return Reply(
        f"The memorandum of island {island} is saved. Next: call get_parent.",
        results.Confirmation(run_id=run.id),
    ).result()
