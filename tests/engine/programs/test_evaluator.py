import os
import re
import shutil
import signal
import socket
from pathlib import Path

import anyio
import pytest

from evogrove.engine.programs.evaluator import Evaluation
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.programs.task.environment import importable_packages

pytestmark = pytest.mark.anyio

ECHO = "def score(program):\n    return {'score': 0, 'construction': program.solve()}"
VALUE = "def score(program):\n    return float(program.solve())"


@pytest.fixture
def make_task(tmp_path):
    def make(scorer=VALUE, settings=""):
        folder = tmp_path / "task"
        folder.mkdir(exist_ok=True)
        (folder / "task.yaml").write_text(f"description: A test.\nmemory: 256\n{settings}")
        (folder / "initial.py").write_text("def solve():\n    return 1")
        (folder / "score.py").write_text(scorer)
        return ProgramTask.read(folder)

    return make


def solving(body):
    """A program whose `solve` has this body, starting on line 3."""
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return f"import os, sys, time, subprocess, numpy as np\ndef solve():\n{lines}"


async def test_a_scorer_calls_as_often_as_it_likes_and_gives_a_full_verdict(evaluator, make_task):
    scorer = """
import numpy as np
def score(program, size, seed):
    totals = [program.add(np.arange(size), scale=k) for k in range(3)]
    return {"score": np.float32(totals[-1]), "seed": seed, "metrics": {"calls": program.calls()},
            "feedback": f"hint: {hasattr(program, 'hint')}", "construction": np.array(totals)}
"""
    program = """
seen = []
def add(values, scale):
    print("adding")
    seen.append(scale)
    return values.sum() * scale
def calls():
    return len(seen)
if __name__ == "__main__":
    raise SystemExit
"""
    task = make_task(scorer, "minimise: true\nparameters: {size: 4, unused: 1}")
    evaluation = await evaluator.evaluate(task, program, seed=5)
    assert evaluation.seconds > 0
    assert evaluation == Evaluation(
        score=12,
        metrics={"seed": 5, "calls": 3},
        feedback="hint: False",
        construction=[0, 6, 12],
        output="adding\n" * 3,
        seconds=evaluation.seconds,
    )
    assert Evaluation.model_validate_json(evaluation.model_dump_json()) == evaluation


@pytest.mark.parametrize(
    ("body", "failure", "cause", "line"),
    [
        ("x = 1\nreturn x / 0", "error", "ZeroDivisionError", 4),
        ("raise ValueError('mine')", "error", "ValueError: mine", 3),
        ("return np.linalg.inv(np.zeros((2, 2)))", "error", "Singular", 3),
        ("return solve()", "error", "RecursionError", 3),
        ("import absent", "error", "No module named 'absent'", 3),
        ("return input()", "error", "EOFError", 3),
        ("return (1 +", "syntax", "never closed", 3),
        ("sys.exit(0)", "crash", "exited", 3),
        ("os._exit(0)", "crash", "exited with status 0", None),
        ("import ctypes\nctypes.string_at(0)", "crash", "Segmentation fault", 4),
        ("return np.ones(10**9)", "memory", "limit is 256 MB", 3),
        ("x = []\nwhile True: x.append(bytes(10**7))", "memory", "limit is 256 MB", 4),
        ("while True: print('x' * 999)", "output", "more than 4 MB", None),
        ("print('x' * 5_000_000)\nreturn 1", "output", "more than 4 MB", None),
        ("open('f', 'wb').truncate(2**30)", "disk", "too large", 3),
        ("return float('nan')", "invalid", "not finite", None),
        ("return 'text'", "invalid", "could not convert", None),
        ("return lambda: 1", "invalid", "type function", None),
        ("return np.zeros(9_000_000)", "invalid", "limit is 67,108,864", None),
        ("os.write(3, bytes(7) + b'\\x01\\x05')", "invalid", "channel", None),
    ],
)
async def test_a_bad_program_fails_with_its_cause(evaluator, make_task, body, failure, cause, line):
    task = make_task()
    evaluation = await evaluator.evaluate(task, solving(body))
    assert (evaluation.score, evaluation.failure, evaluation.line) == (None, failure, line)
    assert cause in evaluation.cause
    assert len(evaluation.output) <= 2000
    assert (await evaluator.evaluate(task, task.initial)).score == 1


@pytest.mark.parametrize(
    "loop", ["while True: pass", "subprocess.run('while :; do sleep 1; done', shell=True)"]
)
async def test_a_timeout_names_the_line_and_keeps_the_output(evaluator, make_task, loop):
    task = make_task(settings="timeout: 1")
    evaluation = await evaluator.evaluate(task, solving(f"print('begun')\n{loop}"))
    assert (evaluation.failure, evaluation.line, evaluation.output) == ("timeout", 4, "begun\n")


async def test_the_time_limit_covers_all_calls_and_cannot_be_caught(evaluator, make_task):
    scorer = """
def score(program):
    for _ in range(50):
        try:
            program.solve()
        except BaseException:
            pass
    return 1
"""
    task = make_task(scorer, "timeout: 0.5")
    assert (await evaluator.evaluate(task, solving("time.sleep(0.1)"))).failure == "timeout"


async def test_a_scorer_may_forgive_an_error(evaluator, make_task):
    scorer = "def score(p):\n try:\n  return p.solve()\n except Exception:\n  return p.spare()"
    program = solving("1 / 0") + "def spare(): return 2"
    assert (await evaluator.evaluate(make_task(scorer), program)).score == 2


async def test_a_missing_function_or_a_wrong_signature_is_named(evaluator, make_task):
    missing = await evaluator.evaluate(make_task(), "def run(): return 1")
    assert missing.failure == "invalid" and "`solve`" in missing.cause
    wrong = await evaluator.evaluate(make_task(), "\ndef solve(n): return 1")
    assert (wrong.failure, wrong.line) == ("error", 2) and "'n'" in wrong.cause


async def test_a_candidate_reads_public_and_nothing_else(evaluator, make_task):
    task = make_task("from rules import BONUS\ndef score(p): return p.solve() + BONUS")
    (task.folder / "rules.py").write_text("BONUS = int(open('bonus.txt').read())")
    (task.folder / "bonus.txt").write_text("100")
    (task.folder / "public").mkdir()
    (task.folder / "public/data.txt").write_text("20")
    (task.folder / "public/tools.py").write_text("EXTRA = 3")
    fair = solving("import tools\nreturn int(open('public/data.txt').read()) + tools.EXTRA")
    assert (await evaluator.evaluate(task, fair)).score == 123
    for path in (task.folder / "score.py", "public/../bonus.txt"):
        refused = await evaluator.evaluate(task, solving(f"open('{path}')"))
        assert (refused.failure, refused.line) == ("error", 3) and "sandbox" in refused.cause


async def test_neither_side_has_the_network(evaluator, make_task):
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempt = f"import socket; socket.create_connection({server.getsockname()})"
        candidate = await evaluator.evaluate(make_task(), solving(attempt))
        scorer = await evaluator.evaluate(make_task(attempt), solving("return 1"))
    assert candidate.failure == "error" and "no network" in candidate.cause
    assert scorer.failure == "scorer" and "PermissionError" in scorer.cause


@pytest.mark.parametrize(
    ("scorer", "cause"),
    [
        ("def score(program):\n    return program.solve()['total']", "line 2 of score.py"),
        ("def score(program):\n    return program.solve()['total']", "had returned 1"),
        ("def score(program) return 1", "SyntaxError"),
        ("int('one')", "ValueError"),
        ("x = 1", "must define a function"),
        ("def score(program): return {'total': 1}", "dict holding `score`"),
        ("def score(program): return {'score': 1, 'construction': {1}}", "plain data"),
        ("import os\ndef score(program): os._exit(4)", "exited with status 4"),
        ("def score(program):\n    while True: pass", "line 2 of score.py"),
    ],
)
async def test_a_scorers_fault_is_its_own(evaluator, make_task, scorer, cause):
    task = make_task(scorer, "timeout: 1\nscorer_timeout: 1")
    evaluation = await evaluator.evaluate(task, task.initial)
    assert (evaluation.failure, evaluation.line) == ("scorer", None)
    assert cause in evaluation.cause


async def test_the_seed_decides_every_generator(evaluator, make_task):
    task = make_task(ECHO)
    program = solving(
        "import random, scipy.stats\n"
        "return [random.random(), random.Random().random(), np.random.rand(),\n"
        "        np.random.default_rng().random(), scipy.stats.qmc.Sobol(1).random().item()]"
    )
    first, again, other = [
        (await evaluator.evaluate(task, program, seed)).construction for seed in (1, 1, 2)
    ]
    assert first == again
    assert all(a != b for a, b in zip(first, other, strict=True))


async def test_nothing_carries_over_between_candidates(evaluator, make_task):
    task = make_task("seen = []\ndef score(p):\n seen.append(1)\n return p.solve() + len(seen)")
    program = solving("was = np.pi\nnp.pi = 0\nopen('mark', 'x')\nreturn int(was)")
    assert [(await evaluator.evaluate(task, program)).score for _ in range(3)] == [4, 4, 4]


async def test_linear_algebra_runs_on_one_thread_within_the_least_memory(evaluator, make_task):
    program = solving(
        "import scipy.linalg\n"
        "scipy.linalg.inv(np.eye(400) @ np.eye(400))\n"
        "return len(os.listdir('/proc/self/task'))"
    )
    assert (await evaluator.evaluate(make_task(), program)).score == 1


async def test_a_task_written_again_in_place_is_scored_anew(evaluator, make_task):
    for value in (1, 2):
        task = make_task("from rules import VALUE\ndef score(program): return VALUE")
        (task.folder / "rules.py").write_text(f"VALUE = {value}")
        assert (await evaluator.evaluate(task, task.initial)).score == value
        shutil.rmtree(task.folder)


async def test_evaluations_run_side_by_side(evaluator, make_task):
    task = make_task(ECHO)
    (public := task.folder / "public").mkdir()
    waits = solving("while not os.path.exists('public/go'): time.sleep(0.01)\nreturn 'waited'")
    results = []

    async def evaluate(program):
        results.append((await evaluator.evaluate(task, program)).construction)
        (public / "go").touch()

    async with anyio.create_task_group() as group:
        group.start_soon(evaluate, waits)
        group.start_soon(evaluate, solving("return 'quick'"))
    assert results == ["quick", "waited"]


async def test_a_cancelled_evaluation_frees_its_slot(evaluator, make_task):
    task = make_task()
    for _ in range(3):
        with anyio.move_on_after(0.2):
            await evaluator.evaluate(task, solving("time.sleep(60)"))
    assert (await evaluator.evaluate(task, task.initial)).score == 1


async def test_losing_the_warm_parent_does_not_fail_the_candidate(evaluator, make_task):
    task = make_task(ECHO)
    where = solving("return [os.getppid(), os.path.dirname(os.getcwd())]")
    parent, scratch = (await evaluator.evaluate(task, where)).construction
    program = solving(f"open('begun', 'w')\nwhile os.getppid() == {parent}: time.sleep(0.01)")

    async def kill_once_begun():
        while not any(Path(scratch).glob("*/begun")):
            await anyio.sleep(0.01)
        os.kill(parent, signal.SIGKILL)

    async with anyio.create_task_group() as group:
        group.start_soon(kill_once_begun)
        assert (await evaluator.evaluate(task, program)).score == 0


async def test_the_task_in_the_manual_works(evaluator, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/tasks.md").read_text()
    for name, text in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(text)
    task = ProgramTask.read(tmp_path)
    best = await evaluator.evaluate(task, solving("return 0, 1, 4, 9, 15, 22, 32, 34"))
    assert best.score == task.best_known
    task = ProgramTask.read(tmp_path, {"n": 5})
    assert (await evaluator.evaluate(task, task.initial)).score == 15


def test_numpy_and_scipy_head_the_importable_packages():
    assert importable_packages()[:2] == ["numpy", "scipy"]
