"""Program runs, through a real server over stdio."""

import json
import re
import shutil
from pathlib import Path

import anyio
import pytest
import toon_format

from evogrove.client.errors import Refused
from evogrove.engine.runs.kinds import open_run
from evogrove.engine.store import Draw, open_store
from evogrove.server.budget import MAX_TOKENS, tokens
from evogrove.server.views.programs import ProgramView

pytestmark = pytest.mark.anyio


def returning(value):
    return f"def solve():\n    return {value}\n"


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


async def test_a_circle_packing_is_improved_and_written_out(session):
    brief = await session.start_run("circle-packing", options="n: 5")
    run = brief.facts.run_id
    assert (brief.facts.kind, brief.facts.best_score) == ("program", pytest.approx(5 / 6))
    for needed in ("5 circles", "numpy", "get_parent", "submit_program", "<<<<<<< SEARCH", run):
        assert needed in brief.text
    parent = await session.get_parent(run)
    corners = "[[x, y, 0.25] for x in (0.25, 0.75) for y in (0.25, 0.75)] + [[0.5, 0.5, 0.1]]"
    child = await session.submit_program(
        run, parent.facts.parent_id, returning(corners), concepts=["layout/grid"], summary="Fill."
    )
    assert (child.facts.status, child.facts.best_score) == ("scored", pytest.approx(1.1))
    finished = await session.finish_run(run)
    files = {Path(file).name: Path(file).read_text() for file in finished.facts.files}
    assert files["best.py"] == returning(corners)
    assert sum(r for _, _, r in json.loads(files["construction.json"])) == pytest.approx(1.1)
    assert "Fill." in files["summary.md"]
    assert await session.finish_run(run) == finished
    listing = await session.list_tasks()
    assert [(entry.steps, entry.finished) for entry in listing.facts.runs[:1]] == [(1, True)]
    for answer in (brief, parent, child, finished, listing):
        assert "Next: " in answer.text.splitlines()[-1]
        assert tokens(answer.text) < 2000
    with pytest.raises(Refused, match="closed by finish_run"):
        await session.submit_program(run, parent.facts.parent_id, returning(0))


async def test_a_failure_gives_its_cause_and_line_and_can_be_mended(session, new_run):
    run = await new_run()
    failed = await session.submit_program(run, "best", returning("7 / 0"), concepts=["division"])
    assert (failed.facts.status, failed.facts.score, failed.facts.best_score) == ("failed", None, 1)
    assert "ZeroDivisionError" in failed.text
    assert "line 2: return 7 / 0" in failed.text
    assert "ZeroDivisionError" in (await session.get_parent(run)).text
    mended = await session.submit_program(
        run, failed.facts.submission_id, edits=edit("    return 7 / 0", "    return 7 / 2")
    )
    assert (mended.facts.score, mended.facts.concepts) == (3.5, ["division"])
    assert (await session.get_submission(run)).facts.source == returning("7 / 2")


async def test_a_run_whose_initial_program_fails_can_still_be_searched(session, new_run):
    run = await new_run(initial="def solve():\n    raise NotImplementedError\n")
    assert "The initial program fails: NotImplementedError" in (await session.get_brief(run)).text
    parent = (await session.get_parent(run)).facts
    assert parent.score is None
    assert (await session.submit_program(run, parent.parent_id, returning(2))).facts.best_score == 2


async def test_people_see_the_tasks_own_sign(session, new_run):
    run = await new_run("minimise: true", options="policy: greedy\np_exploit: 1")
    await session.submit_program(run, "best", returning(0.25))
    worse = await session.submit_program(run, "best", returning(3))
    assert (worse.facts.score, worse.facts.best_score) == (3, 0.25)
    assert "worse than its parent s1 (+2.75)" in worse.text
    assert (await session.get_parent(run)).facts.score == 0.25
    report = await session.get_toon_report(run)
    assert [row["score"] for row in report.facts.report["archive"]] == [0.25, 1, 3]
    toon = re.search(r"```toon\n(.*)\n```", report.text, re.DOTALL)[1]
    assert toon_format.decode(toon) == report.facts.report
    assert (await session.list_tasks()).facts.runs[0].best_score == 0.25


async def test_a_repeat_is_not_evaluated_again(session, new_run):
    run = await new_run()
    answers = []

    async def submit(code):
        answers.append(await session.submit_program(run, "s0", code))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(submit, returning(2))
        tasks.start_soon(submit, "\ufeff# Faster.\r\ndef solve():\r\n\treturn (2)\r\n")
        tasks.start_soon(submit, f"```python\n{returning(2)}```\n")
    assert {(a.facts.submission_id, a.facts.score, a.facts.steps) for a in answers} == {
        ("s1", 2, 1)
    }
    assert sorted("repeats s1" in a.text and a.facts.repeat for a in answers) == [False, True, True]
    assert "repeats s0" in (await session.submit_program(run, "s1", returning(1))).text


async def test_concepts_are_matched_weighed_and_merged(session, new_run):
    run = await new_run()
    for score, name in [(9, "optimisation/slsqp"), (8, "sqp"), (-5, "noise"), (-6, "noise")]:
        await session.submit_program(run, "s0", returning(score), concepts=[name])
    near = await session.submit_program(run, "s0", returning(10), concepts=["Optimization/SLSQP"])
    assert near.facts.matched == {"Optimization/SLSQP": "optimisation/slsqp"}
    assert "was taken as optimisation/slsqp" in near.text
    await session.move_concept(run, "sqp", "optimisation/slsqp")
    tree = {c.path: c for c in (await session.get_concept_tree(run)).facts.concepts}
    assert {path: c.count for path, c in tree.items()} == {
        "noise": 2,
        "optimisation": 3,
        "optimisation/slsqp": 3,
    }
    assert tree["optimisation/slsqp"].utility > tree["noise"].utility
    assert tree["noise"].uncertainty > 0
    assert (await session.get_concept_tree(run, under="Optimisation")).facts.total == 2
    with pytest.raises(Refused, match="missing"):
        await session.move_concept(run, "missing", "noise")


async def test_islands_have_their_own_programs_and_memoranda(session, new_run):
    run = await new_run(islands=2, options="policy: greedy\np_exploit: 1\nmigration_interval: 0")
    await session.update_memorandum(run, "{{ 6 * 7 }} is only text.", island=1)
    drawn = await session.get_parent(run, island=1)
    assert "{{ 6 * 7 }} is only text." in drawn.text
    await session.submit_program(run, drawn.facts.parent_id, returning(5))
    parents = [(await session.get_parent(run, island)).facts for island in (0, 1)]
    assert [(parent.score, bool(parent.memorandum)) for parent in parents] == [(1, 0), (5, 1)]


async def test_a_second_parent_is_shown_in_the_room_that_the_first_leaves(session, new_run, home):
    run_id = await new_run()
    long = "x = 1\n" * 9000 + returning(3)
    await session.submit_program(run_id, "s0", returning(2), concepts=["short"])
    await session.submit_program(run_id, "s0", long, concepts=["long"])
    async with open_store(home / "workspace") as store:
        run = await open_run(store, run_id)
        for first, second, expected in [(0, 1, returning(2)), (1, 2, "from_line"), (2, 1, "gives")]:
            draw = Draw(island=0, parent=first, second_parent=second)
            reply = await ProgramView().parent(run, "p1", draw)
            assert expected in reply.text.split("## Second parent")[1]
            assert tokens(reply.text) <= MAX_TOKENS
            assert reply.facts.second_source == [None, returning(2), long][second]


async def test_a_run_keeps_its_own_copy_of_the_task(session, home, write_task):
    folder = write_task(home / "short-lived")
    run = (await session.start_run("short-lived")).facts.run_id
    shutil.rmtree(folder)
    assert (await session.submit_program(run, "best", returning(4))).facts.score == 4


async def test_no_result_passes_the_token_limit(session, new_run):
    run = await new_run(options="context: 8")
    table = "".join(f"V{number} = {number / 7}\n" for number in range(3000))
    await session.update_memorandum(run, "漢" * 6000)
    for step in range(12):
        names = [f"{'long-' * 12}{step}/{'name-' * 12}{number}" for number in range(30)]
        body = "print('1,' * 9999)\n" + returning(step + 2 if step % 3 else "{}['7,' * 9999]")
        answer = await session.submit_program(
            run, "best", table + body, concepts=names, summary="1," * 900
        )
        assert tokens(answer.text) < 10_000
    parent = await session.get_parent(run)
    best = await session.get_submission(run)
    report, tree = await session.get_toon_report(run), await session.get_concept_tree(run)
    for answer in (parent, best, report, tree):
        assert tokens(answer.text) < 10_000
        assert "Next: " in answer.text.splitlines()[-1]
    assert best.facts.source.startswith(table)
    line = int(re.search(r"from_line=(\d+)", best.text)[1])
    assert f"```python\nV{line - 1} = " in (await session.get_submission(run, from_line=line)).text


PROGRAM = {"parent_id": "best", "code": returning(2)}


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("get_parent", {"run_id": "nope"}, "no run 'nope'.*latest runs are: task-"),
        ("get_parent", {"island": 1}, "has no island 1"),
        ("get_parent", {"island": "first"}, "island cannot be 'first'"),
        ("get_parent", {"iland": 0}, "no argument 'iland'. It takes run_id, island"),
        ("get_parents", {}, "No tool is called 'get_parents'"),
        ("get_submission", {}, "submission_id is missing"),
        ("get_submission", {"submission_id": "s99"}, "has no submission s99"),
        ("get_submission", {"submission_id": "9" * 30}, "is not a submission_id"),
        ("get_submission", {"submission_id": "s0", "from_line": 9}, "has 2 lines"),
        ("submit_program", {"parent_id": "best", "code": None}, "neither code nor edits"),
        ("submit_program", PROGRAM | {"edits": "x"}, "both code and edits"),
        ("submit_program", PROGRAM | {"parent_id": "p0"}, "not a parent_id"),
        ("submit_program", PROGRAM | {"code": "#" * 200_001}, "limit is 200,000"),
        ("submit_program", PROGRAM | {"summary": "s" * 2001}, "limit is 2,000"),
        ("submit_program", PROGRAM | {"concepts": ["//"]}, "no letter or digit"),
        ("submit_program", {"parent_id": "best", "edits": edit("retrun 1", "")}, "return 1"),
        ("update_memorandum", {"text": "m" * 6001}, "The old one stands"),
    ],
)
async def test_a_senseless_call_says_how_to_mend_it(session, spare_run, tool, arguments, message):
    with pytest.raises(Refused, match=message):
        await session.call_once(tool, **{"run_id": spare_run} | arguments)
    assert (await session.get_brief(spare_run)).facts.steps == 0


@pytest.fixture(scope="module")
async def spare_run(new_run):
    return await new_run()


async def test_an_unknown_option_lists_those_of_the_task_and_of_the_search(session):
    with pytest.raises(Refused, match=r"Unknown option 'size'.* n, .*policy, .*timeout"):
        await session.start_run("circle-packing", options="size: 3")
