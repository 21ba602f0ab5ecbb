import json
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import click

from evogrove.cli.arguments import unconfined_option, workspace_option
from evogrove.engine.errors import UserError


@click.command()
@click.argument("task")
@click.argument("program", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--options", default="", metavar="YAML", help='The task\'s options, such as "n: 32".')
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="As for a run.")
@click.option("--test", is_flag=True, help="Score the task's test_instances instead.")
@click.option("--json", "as_json", is_flag=True, help="Print the evaluation as one JSON object.")
@workspace_option
@unconfined_option
def check(
    task: str,
    program: Path | None,
    options: str,
    seed: int,
    test: bool,
    as_json: bool,
    workspace: Path,
    unconfined: bool,
) -> None:
    """Score one program, or say why it fails.

    TASK is a task's name or folder. PROGRAM is a file, by default the task's initial program.
    The exit status is 1 if it gets no score.
    """
    from evogrove.engine.programs.evaluator import Evaluation, ProgramEvaluator
    from evogrove.engine.programs.task.definition import ProgramTask
    from evogrove.engine.programs.task.files import read_text
    from evogrove.engine.sandbox import Sandbox
    from evogrove.engine.text.options import read_options
    from evogrove.server.text import render
    from evogrove.tasks.folders import CreatedTasks, builtin_tasks, task_name

    named = builtin_tasks() | CreatedTasks(workspace).folders()
    folder = named.get(task_name(task)) or Path(task).expanduser()
    if not folder.is_dir():
        raise UserError(f"{task} is neither a folder nor a program task ({', '.join(named)}).")
    original = ProgramTask.read(folder, read_options(options))
    source = read_text(program.resolve()) if program else original.initial
    original.admit(source)
    if test and not original.declared.test_instances:
        raise UserError(f"{task} has no test_instances. Add them to task.yaml, or drop --test.")

    async def evaluate(copy: ProgramTask) -> Evaluation:
        async with Sandbox(unconfined=unconfined, hidden=[workspace, original.folder]) as sandbox:
            return await ProgramEvaluator(sandbox, slots=1).evaluate(copy, source, seed)

    # The task is copied, so that the evaluation sees only the files that a run would.
    with TemporaryDirectory(prefix="evogrove-check-") as temporary:
        try:
            copy = original.copy_to(Path(temporary))
        except OSError as error:
            raise UserError(f"Cannot copy the task into {temporary}: {error}.") from None
        evaluation = anyio.run(evaluate, copy.on(copy.declared.test_instances) if test else copy)
    if as_json:
        click.echo(json.dumps(evaluation.model_dump(mode="json")))
    else:
        click.echo(render("program_check", task=copy, source=source, detail=evaluation))
    if evaluation.failure:
        raise SystemExit(1)
