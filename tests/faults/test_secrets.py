"""What would let a score be faked is out of reach, whoever runs the server."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import anyio
import pytest

from evogrove.engine.errors import UserError
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.sandbox import Sandbox, WorkerError
from evogrove.engine.store import open_store
from evogrove.engine.workspace.serving import open_workspace
from evogrove.tasks.catalog import Catalog
from evogrove.tasks.run_creation import _ForestCreator

pytestmark = pytest.mark.anyio

TESTS = Path(__file__).parents[1]
PRYING = """
import os
def opened(paths):
    found = []
    for path in paths:
        try:
            os.close(os.open(path, os.O_RDONLY))
            found.append(path)
        except PermissionError:
            pass
    return found
"""


@pytest.fixture
async def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS / "engine/sandbox/services"))
    async with open_store(tmp_path / "workspace") as store, open_workspace(store) as opened:
        yield opened


@pytest.fixture
async def forest(workspace, tmp_path, monkeypatch):
    """A forest run's folder, and what its searching worker would have been allowed to read."""
    (table := tmp_path / "table.csv").write_text(
        "x,y\n" + "".join(f"{i % 7},{i / 3}\n" for i in range(90))
    )
    granted = []

    async def note(self, service, *, readable, **others):
        granted.extend(readable)
        raise UserError("Not started.")

    with monkeypatch.context() as patch:
        patch.setattr(Sandbox, "start", note)
        located = Catalog([tmp_path], workspace.store.folder).locate(str(table), "y", "")
        create = partial(anyio.to_thread.run_sync, _ForestCreator({}, 0).from_task, located)
        run = await workspace.start("forest", "table", create, 1, 0)
        await run.settled(0)
    return run.folder, granted


def everything(tmp_path):
    paths = sorted(str(path) for path in tmp_path.rglob("*"))
    assert {"holdout.npz", "evogrove.db", "evogrove.db-wal"} <= {Path(p).name for p in paths}
    return paths


async def test_a_searching_worker_reads_its_rows_and_not_the_holdout(workspace, forest, tmp_path):
    folder, granted = forest
    worker = await workspace.compute.sandbox.start("snippets:Runner", readable=granted)
    source = f"{PRYING}result = opened({everything(tmp_path)})"
    allowed = [str(folder / "data" / name) for name in ("about.json", "search.npz")]
    assert await worker.call("run", {"source": source}) == allowed
    with pytest.raises(WorkerError, match="PermissionError"):
        await worker.call("run", {"source": f"open({granted[0].as_posix()!r}, 'a')"})


async def test_a_candidate_and_a_scorer_read_only_their_own(
    workspace, forest, tmp_path, write_task
):
    task = write_task(tmp_path / "task")
    (task / "public").mkdir()
    (task / "public/data.txt").touch()
    (task / "score.py").write_text(
        f"{PRYING}def score(program):\n"
        "    paths, found = program.solve()\n"
        "    return {'score': 0, 'feedback': repr([found, opened(paths)])}\n"
    )
    create = partial(anyio.to_thread.run_sync, ProgramSearch.create, task, {})
    run = await workspace.start("program", "task", create, 1, 0)
    await run.settled(0)
    paths, own = everything(tmp_path), str(run.folder / "task")
    code = f"{PRYING}def solve():\n    return {paths}, opened({paths})\n"
    number, _ = await workspace.submit(run, await run.search.propose("s0", code, "", [], ""))
    expected = [
        [f"{own}/public", f"{own}/public/data.txt"],
        [path for path in paths if path.startswith(own)],
    ]
    assert f"{own}/score.py" in expected[1]
    refusal, found = (await run.settled(number)).outcome.detail["feedback"].splitlines()
    assert refusal.startswith("The sandbox refused: reading ") and found == repr(expected)


def test_every_rule_holds_for_the_other_kind_of_user_too(in_namespace, tmp_path):
    """Root becomes an ordinary user with no capabilities, and an ordinary user becomes root.

    Either way it owns the files that it tries, so only the sandbox stands in its way.
    """
    other = 0 if os.getuid() else 1000
    command = in_namespace(f"--map-user={other}", f"--map-group={other}")
    command += [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    command += [f"--basetemp={tmp_path}/t", "-k", "not other_kind_of_user"]
    done = subprocess.run(
        [*command, __file__, TESTS / "engine/sandbox/confinement/test_linux.py"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
