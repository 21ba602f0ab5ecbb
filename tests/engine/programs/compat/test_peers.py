"""Folders in OpenEvolve's and ShinkaEvolve's formats, in the real sandbox."""

import pytest

from evogrove.engine.errors import UserError

pytestmark = pytest.mark.anyio

EVALUATOR = """
import os, subprocess, sys
from openevolve.evaluation_result import EvaluationResult

def imported(path):
    sys.path.insert(0, os.path.dirname(path))
    return __import__(os.path.basename(path)[:-3])

def evaluate(path):
    return imported(path).whole()
"""
STAGES = """
def evaluate_stage1(path):
    return EvaluationResult({"combined_score": imported(path).one(), "a": 1}, {"hint": "more"})
def evaluate_stage2(path):
    return {"combined_score": imported(path).two(), "b": 2}
def evaluate_stage3(path):
    return {"combined_score": 99}
"""
CONFIG = """
llm: &llm {api_key: "made-up-key", model: any}
other: *llm
prompt: {system_message: Find a good number.}
evaluator: {timeout: 20, cascade_thresholds: [1, 5]}
"""
SHINKA = """
import argparse
from shinka.core import run_shinka_eval

def aggregate(results):
    return {"combined_score": sum(results), "public": {"runs": len(results)},
            "private": {"hidden": 31337}, "text_feedback": "Go on."}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path")
    parser.add_argument("--results_dir")
    given = parser.parse_args()
    print(run_shinka_eval(given.program_path, given.results_dir, "run", 3,
          aggregate_metrics_fn=aggregate, validate_fn=lambda r: (not r < 0, "It is negative.")))
"""
LAUNCH = '''
raise SystemExit("This script must not be run.")
job = LocalJobConfig(time="00:02:05")
search_task_sys_msg = """Add up """ + "three numbers."
config = EvolutionConfig(task_sys_msg=search_task_sys_msg)
'''


@pytest.fixture
def openevolve(task_of):
    def make(evaluator=EVALUATOR, files=(), **options):
        usual = {"evaluator.py": evaluator, "initial_program.py": "", "config.yaml": CONFIG}
        return task_of(usual | dict(files), **options)

    return make


@pytest.mark.parametrize(
    ("metrics", "score"),
    [
        ("{'combined_score': np.float32(2), 'a': 9}", 2),
        ("{'a': 1, 'b': 2.0, 'ok': True, 'c': np.nan, 'complexity': 50, 'note': 'x'}", 1.5),
        ("{'complexity': 50}", 50),
        ("{'combined_score': np.nan}", None),
        ("{'error': 'No good.'}", None),
    ],
)
async def test_metrics_become_a_score_as_in_openevolve(evaluator, openevolve, metrics, score):
    code = f"import numpy as np\ndef whole():\n    return {metrics}"
    assert (await evaluator.evaluate(openevolve(), code)).score == score


@pytest.mark.parametrize(
    ("initial", "program", "score", "failure", "cause"),
    [
        ((1, 5), (1, 5), 99, "", ""),
        ((3, 7), (1, 5), 99, "", ""),
        ((1, 5), (0.5, 7), None, "stage", "after stage 1, where it scored 0.5 and needed 1 "),
        ((1, 5), (1, 4), None, "stage", "after stage 2, where it scored 4 and needed 5 "),
        ((1, 5), (2, "1 / 0"), None, "error", "In stage 2: ZeroDivisionError"),
        # A threshold that the initial program misses comes down to its figure.
        ((0.2, 3), (0.2, 3), 99, "", ""),
        ((0.2, 3), (0.3, 4), 99, "", ""),
        ((0.2, 3), (0.1, 9), None, "stage", "needed 0.2 "),
        (("1 / 0", 3), (0.3, 9), None, "stage", "needed 1 "),
    ],
)
async def test_only_a_program_that_finishes_the_cascade_has_a_score(
    evaluator, openevolve, initial, program, score, failure, cause
):
    form = "one = lambda: {}\ntwo = lambda: {}"
    task = openevolve(EVALUATOR + STAGES, {"initial_program.py": form.format(*initial)})
    result = await evaluator.evaluate(task, form.format(*program))
    assert (result.score, result.failure, cause in result.cause) == (score, failure, True)
    if failure != "error":
        assert (result.metrics["a"], result.feedback) == (1, "hint: more")


@pytest.mark.parametrize(
    ("second", "score"),
    [
        ("{'error': 'It crashed.'}", None),
        ("{'error': 0.0, 'stage2_passed': 0.0}", None),
        ("{}", None),
        ("{'error': 'It crashed.', 'combined_score': 0}", 0),
        ("{'size': 3}", 2),
    ],
)
async def test_a_caught_crash_does_not_keep_the_earlier_score(evaluator, openevolve, second, score):
    stages = (
        f"evaluate_stage1 = lambda _: dict(combined_score=2)\nevaluate_stage2 = lambda _: {second}"
    )
    assert (await evaluator.evaluate(openevolve(stages), "")).score == score


async def test_another_config_can_turn_the_cascade_off(evaluator, openevolve):
    files = {"config_2.yaml": "evaluator: {cascade_evaluation: false}"}
    task = openevolve(EVALUATOR + STAGES, files, config="config_2.yaml")
    assert (await evaluator.evaluate(task, "whole = lambda: {'a': 3}")).score == 3
    assert task.timeout == 300


async def test_an_evaluator_has_its_files_modules_and_subprocesses(evaluator, openevolve):
    body = """
def evaluate(path):
    import shutil
    shutil.copy("data/n.txt", os.path.join(os.path.dirname(__file__), "n.txt"))
    return {"a": float(subprocess.check_output([sys.executable, "-c", open(path).read()]))}
"""
    initial = "import helper, openevolve\nprint(helper.K * int(open('n.txt').read()))"
    files = {"data/n.txt": "6", "helper.py": "K = 7", "initial_program.py": initial}
    task = openevolve(EVALUATOR + body, files)
    assert (await evaluator.evaluate(task, task.initial)).score == 42
    assert list(task.modules()) == ["helper.py"]


@pytest.mark.parametrize(
    ("code", "failure", "line"),
    [
        ("\ndef whole(:", "syntax", 2),
        ("\n\nwhole = lambda: 1 / 0", "error", 3),
        ("import os\nos._exit(0)", "crash", None),
        ("open('{outside}', 'w')", "error", 1),
    ],
)
async def test_a_failure_is_no_score(evaluator, openevolve, tmp_path, code, failure, line):
    result = await evaluator.evaluate(openevolve(), code.format(outside=tmp_path / "outside"))
    assert (result.score, result.failure, result.line) == (None, failure, line)
    assert not (tmp_path / "outside").exists()


async def test_a_loop_is_stopped(evaluator, openevolve):
    result = await evaluator.evaluate(openevolve(timeout=0.5), "while True: pass")
    assert result.failure == "timeout"


def test_the_config_is_read_and_its_key_is_not_copied(openevolve):
    task = openevolve()
    assert (task.description, task.timeout) == ("Find a good number.", 20)
    assert task.peer is not None
    assert not any("made-up-key" in path.read_text() for path in task.folder.iterdir())
    with pytest.raises(UserError, match="sets instances"):
        openevolve(files={"task.yaml": "instances: [1]"})


async def test_a_shinka_folder_keeps_its_private_metrics(evaluator, task_of):
    initial = "def run(seed):\n    return seed"
    task = task_of({"evaluate.py": SHINKA, "initial.py": initial, "run_evo.py": LAUNCH})
    assert (task.description, task.timeout) == ("Add up three numbers.", 125)
    result = await evaluator.evaluate(task, initial)
    assert (result.score, result.metrics, result.feedback) == (6, {"runs": 3}, "Go on.")
    assert "31337" not in result.model_dump_json()
    for value, cause in (("-1", "negative"), ("float('nan')", "nan"), ("1 / 0", "(line 2)")):
        result = await evaluator.evaluate(task, initial.replace("return seed", f"return {value}"))
        assert (result.failure, cause in result.cause) == ("invalid", True)
    assert (await evaluator.evaluate(task, "raise SystemExit")).score is None
