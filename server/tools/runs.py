"""The tools that list, start, finish and delete runs."""

from dataclasses import asdict
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from evogrove.engine.runs.run import SEED
from evogrove.engine.text.options import read_options
from evogrove.engine.workspace import deletion
from evogrove.server import results
from evogrove.server.call import Call
from evogrove.server.text import render
from evogrove.server.tools.arguments import RunId
from evogrove.server.views.interface import Reply
from evogrove.tasks.run_creation import create_run

LISTED = 30  # of each of tasks, files and runs
MAX_ISLANDS = 64


async def list_tasks(context: Context) -> CallToolResult:
    """List the tasks that can be searched, the data files that may be opened, and the latest runs.
    Start here."""
    call = Call(context)
    tasks, files = await anyio.to_thread.run_sync(call.catalog.tasks_and_files)
    runs = await call.workspace.store.runs(LISTED)
    facts = results.Listing(
        tasks=[results.TaskEntry(**asdict(task)) for task in tasks[:LISTED]],
        runs=[results.RunEntry(**run.overview()) for run in runs],
        files=[str(path) for path in files[:LISTED]],
    )
    more = len(tasks[LISTED:]) + len(files[LISTED:])
    text = render("listing", facts=facts, allowed=call.catalog.allowed, more=more)
    return Reply(text, facts).result()


async def start_run(
    context: Context,
    task: Annotated[
        str,
        Field(
            description="A task's name, the path of a task folder or of a data file, or an "
            "earlier run_id, to go on from that run's best."
        ),
    ],
    target: Annotated[str, Field(description="For a data file: the column to predict.")] = "",
    test: Annotated[
        str, Field(description="For a data file: a second file to use as the holdout.")
    ] = "",
    islands: Annotated[
        int, Field(ge=1, le=MAX_ISLANDS, description="Separate populations; 1 suits a single chat.")
    ] = 1,
    seed: Annotated[int, Field(ge=0, le=2**32 - 1, description="Seeds all that is random.")] = 0,
    options: Annotated[
        str,
        Field(
            description="YAML for rarer settings, one a line, such as `policy: greedy`, "
            "`timeout: 5`, `drop: [id]` or `start_from: RUN_ID` (begin with that run's best). "
            "An unknown name lists the known ones."
        ),
    ] = "",
) -> CallToolResult:
    """Start a search and get its brief: the run_id, the goal, the interface and the rules. A task
    or task folder starts a program run; data starts a forest run."""
    call = Call(context)
    given = read_options(options)
    run = await create_run(call.workspace, call.catalog, task, target, test, given, islands, seed)
    return (await call.answer(run, SEED)).result()


async def get_brief(context: Context, run_id: RunId) -> CallToolResult:
    """Get a run's brief again, with where the run stands. Use it to carry on in a new chat."""
    call = Call(context)
    return (await call.answer(await call.workspace.run(run_id), SEED)).result()


async def finish_run(context: Context, run_id: RunId) -> CallToolResult:
    """Close a run for good and write its result to files. Now, and only now, the best is tested
    on what the search never saw. Call it when the search is over; again, it gives the same."""
    call = Call(context)
    run = await call.workspace.run(run_id)
    return (await call.answer(run, await call.workspace.finish(run))).result()


async def delete_run(context: Context, run_id: RunId) -> CallToolResult:
    """Delete a run for good, with its submissions and its result files. Call it only when the user
    asks for that. A run with work in progress is refused."""
    run_id = run_id.strip()
    await deletion.delete_run(Call(context).workspace.store, run_id)
    return Reply(
        f"Run {run_id} is deleted. Next: call list_tasks to see the runs that remain.",
        results.Confirmation(run_id=run_id),
    ).result()
