"""The tool that makes a program task."""

from itertools import count
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from evogrove.engine.errors import UserError
from evogrove.engine.programs.evaluator import Evaluation
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.text.options import read_options
from evogrove.server.call import PROGRESS_SECONDS, Call
from evogrove.server.results import CreatedTask
from evogrove.server.text import render
from evogrove.server.views.interface import Reply
from evogrove.tasks.data.loading import BUILTIN_DATA
from evogrove.tasks.drafting import write_task
from evogrove.tasks.folders import builtin_tasks, task_name


async def create_task(
    context: Context,
    name: Annotated[str, Field(description="A short name, such as golomb-ruler.")],
    description: Annotated[
        str,
        Field(
            description="The goal, the functions that a program must define, and the rules. It "
            "is all that whoever searches is told."
        ),
    ],
    initial_program: Annotated[str, Field(description="A simple, valid Python program.")],
    scorer: Annotated[
        str,
        Field(
            description="Python that defines score(program). It calls the program's functions, "
            "as in program.solve(), with plain data, checks the result, and raises ValueError "
            "with the reason if that is invalid. It returns a number, or a dict with `score` and "
            "perhaps `feedback` (text) and further numbers."
        ),
    ],
    options: Annotated[
        str,
        Field(
            description="YAML, such as `minimise: true`, `timeout: 5`, `repeats: 3`, "
            "`instances: [10, 50]` (each is passed as score(program, instance)), "
            "`test_instances: [20]` (scored only by finish_run), `files: [PATH]` "
            "(for the scorer alone) or `public: [PATH]` (programs read them as public/NAME)."
        ),
    ] = "",
) -> CallToolResult:
    """Make a program task for the user's own problem, and check it by scoring its initial program.
    A task whose initial program fails is not saved. The same name again replaces the task for
    later runs."""
    call = Call(context)
    name = task_name(name)
    if name in builtin_tasks() or name in BUILTIN_DATA:
        raise UserError(f"{name} is a built-in task. Choose another name.")
    settings = read_options(options) | {"name": name, "description": description.strip()}
    replaced = name in call.catalog.created.folders()
    with call.catalog.created.draft(name) as folder:
        task = await anyio.to_thread.run_sync(
            write_task, folder, settings, initial_program, scorer, call.catalog.open
        )
        evaluation = await _check(context, call, task)
        if evaluation and evaluation.failure:
            raise UserError(render("task_refused", task=task, detail=evaluation, replaced=replaced))
    text = render("task_created", task=task, detail=evaluation, replaced=replaced)
    score = evaluation.score if evaluation else None
    return Reply(text, CreatedTask(task=name, score=score)).result()


async def _check(context: Context, call: Call, task: ProgramTask) -> Evaluation | None:
    """Evaluate the initial program, or return None if the call's time ends first."""

    async def report_progress() -> None:
        for tick in count(1):
            await anyio.sleep(PROGRESS_SECONDS)
            await context.report_progress(tick / (tick + 1), None, "scoring the initial program")

    result: Evaluation | UserError | None = None
    async with anyio.create_task_group() as group:
        group.cancel_scope.deadline = call.deadline
        group.start_soon(report_progress)
        try:
            result = await call.workspace.compute.programs.evaluate(task, task.initial, 0)
        except UserError as error:  # which the group would wrap
            result = error
        group.cancel_scope.cancel()
    if isinstance(result, UserError):
        raise result
    return result
