"""What the sandbox refuses is reported, even when the scorer or the evaluator catches the error."""

import pytest

from evogrove.client.session import Refused, connect

pytestmark = pytest.mark.anyio

CATCHING = """
import multiprocessing, os, socket, subprocess, sys
def attempt():
    try:
        {attempt}
    except Exception:
        return 0
    return 1
score = lambda program: attempt()
evaluate = lambda path: dict(combined_score=attempt())
"""
LAYOUTS = {
    "score.py": {"task.yaml": "description: x", "initial.py": ""},
    "evaluator.py": {"initial_program.py": ""},
}


@pytest.mark.parametrize("judge", LAYOUTS)
@pytest.mark.parametrize(
    ("attempt", "refused"),
    [
        ("open('{folder}/private.txt')", "reading {folder}/private.txt"),
        ("open('{folder}/new.txt', 'w')", "writing {folder}/new.txt"),
        ("os.makedirs('{folder}/cache')", "writing {folder}/cache"),
        ("socket.socket()", "the network"),
        ("multiprocessing.Pool(2)", "a process pool"),
        (
            "subprocess.run([sys.executable, '-c', 'open(\"{folder}/private.txt\")'], check=True)",
            "reading {folder}/private.txt",
        ),
    ],
)
async def test_a_caught_refusal_is_named(evaluator, task_of, tmp_path, judge, attempt, refused):
    (tmp_path / "private.txt").write_text("private")
    source = CATCHING.format(attempt=attempt.format(folder=tmp_path))
    result = await evaluator.evaluate(task_of(LAYOUTS[judge] | {judge: source}), "")
    assert result.score == 0
    assert result.refused.startswith(refused.format(folder=tmp_path))
    assert result.refused in result.feedback


@pytest.mark.parametrize("judge", LAYOUTS)
async def test_what_is_allowed_or_merely_missing_is_no_refusal(evaluator, task_of, judge):
    attempt = (
        "import joblib, tempfile; tempfile.mkdtemp(); socket.socketpair(); open(__file__); "
        "subprocess.run([sys.executable, '-c', 'import csv'], check=True); open('/absent')"
    )
    task = task_of(LAYOUTS[judge] | {judge: CATCHING.format(attempt=attempt)})
    result = await evaluator.evaluate(task, "")
    assert (result.score, result.refused) == (0, "")


async def test_a_programs_refusal_that_the_scorer_forgives_is_named(evaluator, task_of):
    scorer = "def score(p):\n try:\n  return p.solve()\n except Exception:\n  return 0"
    task = task_of(LAYOUTS["score.py"] | {"score.py": scorer})
    result = await evaluator.evaluate(task, f"solve = lambda: open('{task.folder}/score.py')")
    assert (result.score, "score.py" in result.refused) == (0, True)
    assert (await evaluator.evaluate(task, "solve = lambda: 1 / 0")).refused == ""


async def test_a_run_that_would_collect_zeros_does_not_start(tmp_path):
    (tmp_path / "cases.csv").write_text("1")

    def folder(name, judge, attempt, more=()):
        files = LAYOUTS[judge] | {judge: CATCHING.format(attempt=attempt)} | dict(more)
        (tmp_path / name).mkdir()
        for file, text in files.items():
            (tmp_path / name / file).write_text(text)
        return tmp_path / name

    outside = f"open('{tmp_path}/cases.csv')"
    twice = {"task.yaml": "description: x\nrepeats: 2"}
    refused = [folder("a", "evaluator.py", outside), folder("b", "score.py", outside, twice)]
    async with connect(tmp_path / "workspace", allow=[tmp_path]) as session:
        for task in refused:
            with pytest.raises(Refused, match=f"refused: reading {tmp_path}/cases.csv"):
                await session.start_run(task)
        honest_zero = await session.start_run(folder("c", "evaluator.py", "1 / 0"))
        assert honest_zero.facts.run_id
