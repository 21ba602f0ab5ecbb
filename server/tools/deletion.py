"""The tool that deletes a run."""

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult

from evogrove.engine.workspace import deletion
from evogrove.server import results
from evogrove.server.call import Call
from evogrove.server.tools.arguments import RunId
from evogrove.server.views.interface import Reply


async def delete_run(context: Context, run_id: RunId) -> CallToolResult:
    """Delete a run for good, with its submissions and its result files. Call it only when the user
    asks for that. A run with work in progress is refused."""
    run_id = run_id.strip()
    await deletion.delete_run(Call(context).workspace.store, run_id)
    return Reply(
        f"Run {run_id} is deleted. Next: call list_tasks to see the runs that remain.",
        results.Confirmation(run_id=run_id),
    ).result()
