"""Tasks with instances, another language or a Python of their own, in the real sandbox."""

import shutil
import venv

import pytest

from evogrove.engine.errors import UserError
from evogrove.engine.programs.task.environment import importable_packages

pytestmark = pytest.mark.anyio

C = """\
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    int n, k;
    if (scanf("%d", &n) + fscanf(fopen("public/k.txt", "r"), "%d", &k) != 2) return 3;
    printf("%d", n * k + atoi(words[1]));
}
"""
SHELL = {
    "task.yaml": "description: x\nrun: sh program.sh\n",
    "initial.sh": "echo 1",
    "score.py": "def score(program):\n    return float(program.run())",
}


async def test_each_instance_gets_a_fresh_candidate(evaluator, task_of):
    task = task_of(
        {
            "task.yaml": "description: x\ninstances: [{size: 10}, {size: 20}]\nrepeats: 2",
            "initial.py": "calls = []\ndef solve(n):\n    calls.append(n)\n    return sum(calls)",
            "score.py": "def score(program, instance):\n    return program.solve(instance['size'])",
        }
    )
    assert (await evaluator.evaluate(task, task.initial)).score == 15
    (task.folder / "score.py").write_text("def score(program):\n    return 1")
    assert "needs an argument `instance`" in (await evaluator.evaluate(task, task.initial)).cause


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
async def test_a_c_program_is_built_run_and_explained(evaluator, task_of):
    task = task_of(
        {
            "task.yaml": "description: x\nbuild: cc -o p program.c\nrun: ./p\ninstances: [1, 3]",
            "initial.c": C,
            "public/k.txt": "10",
            "score.py": "def score(program, instance):\n"
            "    return int(program.run(str(instance), [5]))",
        }
    )
    assert (await evaluator.evaluate(task, C)).score == 25
    broken = await evaluator.evaluate(task, C.replace("n * k", "n * missing"))
    assert (broken.failure, broken.line) == ("build", 6)
    assert "missing" in broken.cause
    crashed = await evaluator.evaluate(task, C.replace("int n, k;", "int n, k; abort();"))
    assert (crashed.failure, "signal 6" in crashed.cause) == ("error", True)
    peeking = await evaluator.evaluate(task, f'#include "{task.folder}/score.py"\n')
    assert "Permission denied" in peeking.cause


async def test_one_build_serves_every_trial(evaluator, task_of):
    settings = "build: echo $$ > built\nrepeats: 3\n"
    task = task_of(SHELL | {"task.yaml": SHELL["task.yaml"] + settings})
    assert (await evaluator.evaluate(task, "cat built")).metrics["standard_error"] == 0
    assert (await evaluator.evaluate(task, "echo $SEED", seed=4)).score == 5


@pytest.mark.parametrize(
    ("settings", "failure"),
    [("timeout: 0.3", "timeout"), ("build: sleep 99\nbuild_timeout: 0.3", "build")],
)
async def test_commands_that_never_end_are_stopped(evaluator, task_of, settings, failure):
    task = task_of(SHELL | {"task.yaml": SHELL["task.yaml"] + settings})
    result = await evaluator.evaluate(task, "sleep 99 & sleep 99")
    assert (result.failure, "time limit of 0.3 s" in result.cause) == (failure, True)


async def test_a_toolchain_comes_first_on_the_path(evaluator, task_of, tmp_path):
    tool = tmp_path / "tools/bin/answer"
    tool.parent.mkdir(parents=True)
    tool.touch(0o755)
    tool.write_text("#!/bin/sh\necho 42")
    assert "`environment`" in (await evaluator.evaluate(task_of(SHELL), "answer")).cause
    task = task_of(SHELL, environment="../tools")
    assert (await evaluator.evaluate(task, "answer")).score == 42


async def test_a_tasks_own_python_runs_both_sides_confined(evaluator, task_of, tmp_path):
    venv.create(tmp_path / "task/env", symlinks=True)
    [packages] = tmp_path.glob("task/env/lib/*/site-packages")
    (packages / "only_here.py").write_text("VALUE = 21")
    (packages / "only_here-1.0.dist-info").mkdir()
    task = task_of(
        {
            "task.yaml": "description: x\nenvironment: env",
            "initial.py": "import only_here\ndef solve():\n    return only_here.VALUE",
            "score.py": "from only_here import VALUE\ndef score(p):\n    return VALUE + p.solve()",
        }
    )
    assert not (task.folder / "env").exists()
    assert importable_packages(task.environment) == ["only_here"]
    assert (await evaluator.evaluate(task, task.initial)).score == 42
    assert "No module named 'numpy'" in (await evaluator.evaluate(task, "import numpy")).cause
    peeking = await evaluator.evaluate(task, f"\nopen('{tmp_path}/task/score.py')")
    assert (peeking.line, "PermissionError" in peeking.cause) == (2, True)


def test_an_environment_that_cannot_serve_is_refused(task_of, tmp_path):
    with pytest.raises(UserError, match="no bin folder"):
        task_of(SHELL, environment="absent")
    with pytest.raises(UserError, match="could read the scorer"):
        task_of(SHELL, environment=".")
    (tmp_path / "private.txt").write_text("private")
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/bin/python").symlink_to(tmp_path / "private.txt")
    with pytest.raises(UserError, match="not Python 3"):
        task_of(SHELL, environment="../env")
