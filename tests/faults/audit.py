"""Holds a workspace against what its agents were told. Each check yields what it finds wrong."""

import math
import sqlite3
import tempfile
from collections import Counter
from contextlib import chdir, closing
from pathlib import Path

from evogrove.engine.runs.kinds import open_run
from evogrove.engine.runs.run import submission_id
from evogrove.engine.store import Settled, open_store


async def pending(workspace):
    async with open_store(workspace) as store:
        return await store.pending()


async def audit(workspace, ledger):
    if problems := list(_check_database(workspace)):
        return problems
    async with open_store(workspace) as store:
        runs = {record.id: await open_run(store, record.id) for record in await store.runs()}
        stored = [
            (run_id, event)
            for run_id in runs
            async for event in store.events(run_id, 0)
            if isinstance(event, Settled)
        ]
        problems += _check_answers(ledger, stored)
        problems += _check_runs(workspace, ledger, runs)
        for run in runs.values():
            if run.best is not None and not math.isclose(
                again := await recomputed_best(run), run.best_score, abs_tol=1e-6
            ):
                problems.append(f"{run.id}: its best, {run.best_score}, is recomputed as {again}")
    return problems


async def recomputed_best(run):
    """The best submission's score, computed anew in this process from what the run has stored."""
    if run.record.kind == "program":
        exec((await run.submission(run.best)).source, names := {})
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            return names["solve"]()
    from evogrove.engine.forest.service import ForestService
    from evogrove.engine.forest.step.stepper import Stepper

    service, settings, seed = ForestService(), run.search.settings, run.record.seed
    service.load(str(run.folder / "data"), settings.model_dump(), seed, "cpu")
    plans = Stepper(service.validation, settings, seed).plans(await run.search.best_state())
    return service.validation.trials(plans[:1])[0].score


def _check_database(workspace):
    with closing(sqlite3.connect(workspace / "evogrove.db")) as database:
        for what, sql in {
            "SQLite finds a fault": "SELECT * FROM pragma_integrity_check "
            "WHERE integrity_check != 'ok'",
            "not logged exactly once": "SELECT submissions.run, number FROM submissions "
            "LEFT JOIN (SELECT run, submission, count(*) AS times FROM log GROUP BY 1, 2) AS log "
            "ON log.run = submissions.run AND submission = number WHERE times IS NOT 1",
            "a gap in the log": "SELECT run FROM log GROUP BY run "
            "HAVING count(*) != max(position) + 1",
            "steps miscounted": "SELECT id FROM runs "
            "WHERE steps != (SELECT count(*) FROM submissions WHERE run = id AND role = 'step')",
        }.items():
            yield from (f"{what}: {row}" for row in database.execute(sql))


def _check_answers(ledger, stored):
    by_id = {(run, submission_id(each.number)): each for run, each in stored}
    for text, facts in ledger.answers:
        name = facts["run_id"], facts["submission_id"]
        if name not in by_id or by_id[name].proposal.text != text:
            yield f"lost: {name}"
        elif facts["status"] != "pending":
            outcome = by_id[name].outcome
            if (outcome.status, outcome.score) != (facts["status"], facts["score"]):
                yield f"changed after it was acknowledged: {name}"

    judged = [(r, s) for r, s in stored if s.proposal.role == "step" and not s.outcome.error]
    times = Counter((run, each.proposal.text) for run, each in judged)
    for name in {*ledger.sent, *times}:
        if times[name] != (name in ledger.sent):
            yield f"judged {times[name]} times: {name}"
    for run, each in judged:
        due = ledger.sent.get((run, each.proposal.text))
        if each.outcome.score is not None and due not in (None, each.outcome.score):
            yield f"scored {each.outcome.score} and not {due}: {run} s{each.number}"
        if due is not None and each.outcome.score is None:
            yield f"a sound program failed: {run} s{each.number}: {each.outcome.detail['cause']}"
    for run, each in stored:
        if "bug in evogrove" in each.outcome.error:
            yield f"{run} s{each.number}: {each.outcome.error}"


def _check_runs(workspace, ledger, runs):
    yield from (f"lost: run {run}" for run in ledger.started - set(runs))
    folders = {folder.name for folder in (workspace / "runs").iterdir()}
    yield from (f"a folder and no run, or the reverse: {name}" for name in folders ^ set(runs))
    for run, facts in ledger.finished.items():
        if not runs[run].finished or runs[run].best_score != facts["best_score"]:
            yield f"changed after it was finished: {run}"
        yield from (f"empty: {file}" for file in facts["files"] if not Path(file).stat().st_size)
