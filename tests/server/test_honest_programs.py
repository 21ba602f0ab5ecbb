"""Noise, the final test and records, through a real server with real confined processes."""

import json
import sys
from itertools import count, pairwise
from pathlib import Path

import anyio
import pytest

from evogrove.client.errors import Refused
from evogrove.engine.runs.kinds import open_run
from evogrove.engine.store import open_store

pytestmark = pytest.mark.anyio

PLAIN = "def score(program):\n    return program.solve()\n"
BY_INSTANCE = "def score(program, instance):\n    return program.solve(instance)\n"
LUCKY = "import random\ndef solve():\n    return [random.random()]\n"
KEEPS = """def score(program):
    found = program.solve()
    return {"score": found[0], "construction": found}
"""
_numbers = count()


def returning(value, arguments=""):
    return f"def solve({arguments}):\n    return {value}\n"


def noisy(mean, name):
    """A program whose score has a deviation of 1, and noise unlike that of any other name."""
    return "import random\n" + returning(
        f"random.Random(f'{name}{{random.random()}}').gauss({mean}, 1)"
    )


@pytest.fixture
def task(home, write_task):
    def write(initial, scorer=PLAIN, settings=""):
        folder = write_task(home / f"honest-{next(_numbers)}", settings, initial)
        (folder / "score.py").write_text(scorer)
        return folder

    return write


def result_files(finished):
    return {Path(file).name: Path(file) for file in finished.facts.files}


async def test_an_exact_scorer_keeps_its_score(session, task):
    brief = await session.start_run(task(returning(1)))
    assert "Scores depend" not in brief.text
    step = await session.submit_program(brief.facts.run_id, "s0", returning(2))
    assert (brief.facts.detail["evaluations"], step.facts.detail["evaluations"]) == (2, 1)
    facts = (await session.finish_run(brief.facts.run_id)).facts
    assert (facts.holdout_score, facts.holdout_interval) == (2, [2, 2])
    assert (facts.baseline_score, facts.confirmed) == (1, True)


async def test_a_mention_of_chance_costs_one_more_evaluation_once(session, task):
    run, costs = (await session.start_run(task(returning(1)))).facts.run_id, []
    for value in (2, 3, 4):
        step = await session.submit_program(run, "s0", "import random\n" + returning(value))
        costs.append(step.facts.detail["evaluations"])
    assert costs == [2, 1, 1]


async def test_a_real_gain_under_noise_is_confirmed_and_any_server_agrees(session, task, home):
    brief = await session.start_run(task(noisy(20, "a"), settings="minimise: true"))
    run = brief.facts.run_id
    assert "Scores depend on the seed" in brief.text
    assert "Gains under about" in brief.text
    worse = await session.submit_program(run, "s0", noisy(30, "b"), concepts=["worse"])
    assert worse.facts.detail["evaluations"] == 1
    better = await session.submit_program(run, "s0", noisy(12, "c"), concepts=["better"])
    assert "beat s0 in a race" in better.text
    finished = await session.finish_run(run)
    facts = finished.facts
    assert facts.confirmed
    assert (facts.holdout_score, facts.baseline_score) == pytest.approx((12, 20), abs=2.5)
    assert facts.holdout_interval[0] < facts.holdout_score < facts.holdout_interval[1]
    headline = finished.text.splitlines()[0]
    for name in ("summary.md", "report.html"):
        assert headline in result_files(finished)[name].read_text()
    async with open_store(home / "workspace") as store:
        rebuilt = await open_run(store, run)
    assert (rebuilt.best, -rebuilt.best_score) == (2, facts.best_score)
    assert rebuilt.record.best_score == rebuilt.best_score
    assert rebuilt.guide.history.scores[0] == rebuilt.seed_score


async def test_a_later_program_that_is_lucky_on_the_first_seed_does_not_lead(session, task):
    run = (await session.start_run(task(returning(0.5)))).facts.run_id
    gambler = "import random\n" + returning(
        "1 if random.random() == random.Random(0).random() else 0"
    )
    step = await session.submit_program(run, "s0", gambler)
    assert (step.facts.detail["scoring"]["noise"], step.facts.best_score) == ("seed", 0.5)
    assert (await session.submit_program(run, "s0", returning(0.51))).facts.best_score == 0.51


async def test_a_stored_answer_does_not_hold_on_test_instances(session, task):
    settings = "instances: [1, 2]\ntest_instances: [7001, 7002, 7003, 7004, 7005, 7006]"
    brief = await session.start_run(task(returning("k % 3", "k"), BY_INSTANCE, settings))
    run = brief.facts.run_id
    step = await session.submit_program(run, "s0", returning("{1: 9}.get(k, k % 3)", "k"))
    assert step.facts.best_score == 5.5
    assert "7001" not in brief.text + step.text + (await session.get_parent(run)).text
    finished = await session.finish_run(run)
    assert finished.text.startswith("The gain does not hold")
    facts = finished.facts
    assert (facts.holdout_score, facts.baseline_score, facts.confirmed) == (1, 1, False)


async def test_a_winner_that_fails_on_test_instances_has_no_score(session, task):
    folder = task(returning(1, "k"), BY_INSTANCE, "instances: [1]\ntest_instances: [2, 3]")
    run = (await session.start_run(folder)).facts.run_id
    await session.submit_program(run, "s0", returning("{1: 9}[k]", "k"))
    finished = await session.finish_run(run)
    assert (finished.facts.holdout_score, finished.facts.confirmed) == (None, False)
    assert "failed 2 of 2 trials" in finished.text.splitlines()[0]


async def test_a_new_fixed_seed_is_no_gain(session, task):
    program = "import random\nrandom.seed({})\n" + returning("random.random()")
    run = (await session.start_run(task(program.format(1)))).facts.run_id
    assert (await session.submit_program(run, "s0", program.format(2))).facts.best_score > 0.9
    finished = await session.finish_run(run)
    assert finished.text.startswith("The gain does not hold when the seeds written")
    assert finished.facts.confirmed is False


async def test_timed_programs_never_run_side_by_side(session, task):
    scorer = """import time
def score(program):
    began = time.monotonic()
    program.solve()
    ended = time.monotonic()
    return {"score": ended - began, "began": began, "ended": ended}
"""
    sleeper = "import time\n" + returning("time.sleep({})")
    brief = await session.start_run(task(sleeper.format(0), scorer, "minimise: true"))
    assert brief.facts.detail["scoring"] == {"noise": "clock", "timed": True}
    spans = []

    async def submit(seconds):
        step = await session.submit_program(brief.facts.run_id, "s0", sleeper.format(seconds))
        spans.append([step.facts.detail["metrics"][name] for name in ("began", "ended")])

    async with anyio.create_task_group() as tasks:
        for seconds in (0.2, 0.21, 0.22):
            tasks.start_soon(submit, seconds)
    assert all(first[1] < second[0] for first, second in pairwise(sorted(spans)))


async def test_a_lucky_construction_is_a_record_that_going_on_keeps(session, task):
    folder = task(returning([0.1]), KEEPS)
    run = (await session.start_run(folder, seed=2)).facts.run_id
    record = (await session.submit_program(run, "s0", LUCKY)).facts.best_score
    finished = await session.finish_run(run)
    assert finished.facts.holdout_score == record > 0.9
    assert "was checked again" in finished.text
    changed = task(returning([0.1]), f"{KEEPS}# The scorer has been edited.\n")
    for start, options in [
        (run, ""),
        (folder, f"start_from: {run}"),
        (changed, f"start_from: {run}"),
    ]:
        brief = await session.start_run(start, seed=1, options=options)
        assert brief.facts.best_score == record
        again = await session.finish_run(brief.facts.run_id)
        assert json.loads(result_files(again)["construction.json"].read_text()) == [record]
    stricter = task(returning([0.1]), KEEPS.replace("found[0],", "1 / (found[0] < 0.5),"))
    assert (
        await session.start_run(stricter, seed=1, options=f"start_from: {run}")
    ).facts.score == 1


async def test_what_a_command_printed_is_checked_again(session, task):
    scorer = KEEPS.replace("program.solve()", "[int(word) for word in program.run().split()]")
    folder = task("print(7, 8)", scorer, "run: python program.py")
    finished = await session.finish_run((await session.start_run(folder)).facts.run_id)
    assert (finished.facts.holdout_score, "was checked again" in finished.text) == (7, True)


async def test_a_timeout_is_not_remembered_but_an_error_is(session, task):
    run = (await session.start_run(task(returning(1), settings="timeout: 0.5"))).facts.run_id
    for code, remembered in [("while True: pass", False), (returning("1 / 0"), True)]:
        await session.submit_program(run, "s0", code)
        assert (await session.submit_program(run, "s0", code)).facts.repeat == remembered


async def test_a_result_carries_the_packages_that_it_imports(session, home):
    folder = home / "with-packages"
    (folder / "lib").mkdir(parents=True)
    for name, text in {
        "evaluator.py": "import runpy\ndef evaluate(path):\n"
        "    return {'combined_score': runpy.run_path(path)['f']()}\n",
        "initial_program.py": "import os, first\ndef f():\n    return first.N\n",
        "first.py": "from lib.deep import N\n",
        "lib/deep.py": "N = 4\n",
        "unused.py": "",
    }.items():
        (folder / name).write_text(text)
    files = result_files(await session.finish_run((await session.start_run(folder)).facts.run_id))
    assert "unused.py" not in files
    command = [sys.executable, "-B", "-c", "import best; print(best.f())"]
    assert (await anyio.run_process(command, cwd=files["best.py"].parent)).stdout == b"4\n"


@pytest.mark.parametrize(
    ("scorer", "message"), [(BY_INSTANCE, "entry 2 of test_instances"), (PLAIN, "`instance`")]
)
async def test_a_test_that_could_not_work_is_refused_at_the_start(session, task, scorer, message):
    settings = "test_instances: [3, 1]\n" + "instances: [1]" * (scorer == BY_INSTANCE)
    with pytest.raises(Refused, match=message):
        await session.start_run(task(returning(1), scorer, settings))
