import anyio
import pytest
from click.testing import CliRunner

from evogrove.cli.main import main
from evogrove.client.errors import Refused
from evogrove.engine.store import Proposal, RunRecord, Setup, StoredOutcome, open_store
from evogrove.engine.workspace.deletion import delete_run

pytestmark = pytest.mark.anyio


async def delete(home, *arguments):
    """From outside the server, as another process would."""
    command = ["delete", *arguments, f"--workspace={home / 'workspace'}"]
    return await anyio.to_thread.run_sync(CliRunner().invoke, main, command)


async def listed(session):
    return {run.run_id for run in (await session.list_tasks()).facts.runs}


async def test_a_deleted_run_is_gone_and_the_others_stay(session, new_run, home):
    kept, by_tool, by_command = [await new_run() for _ in range(3)]
    await session.get_parent(by_tool)
    await session.delete_run(by_tool)
    assert "--yes" in (await delete(home, by_command)).stderr
    assert "There is no run '..'" in (await delete(home, by_command, "..", "--yes")).stderr
    assert await listed(session) == {kept, by_command}
    assert (await delete(home, by_command, "--yes")).exit_code == 0

    assert await listed(session) == {kept}
    assert [folder.name for folder in (home / "workspace" / "runs").iterdir()] == [kept]
    for run in (by_tool, by_command):
        for tool in (session.get_brief, session.get_concept_tree, session.delete_run):
            with pytest.raises(Refused, match="There is no run"):
                await tool(run)
    assert (await session.submit_program(kept, "best", "def solve(): return 2")).facts.score == 2


async def test_a_run_is_kept_while_a_server_works_on_it(serve, tmp_path, write_task):
    async with serve(wait=0) as session:
        slow = "import time\ndef solve():\n    time.sleep(500)\n"
        task = write_task(tmp_path / "task", "timeout: 600", slow)
        run = (await session.call_once("start_run", task=str(task)))[1]["run_id"]
        with pytest.raises(Refused, match="a server is working on it"):
            await session.delete_run(run)
        assert "a server is working on it" in (await delete(tmp_path, run, "--yes")).stderr
    assert (await delete(tmp_path, run, "--yes")).exit_code == 0
    async with open_store(tmp_path / "workspace") as store:
        assert await store.pending() == []


async def test_deleting_does_not_reset_how_often_a_holdout_was_opened(tmp_path):
    setup = Setup(settings={}, holdout="rows")
    async with open_store(tmp_path) as store:
        for name in ("finished", "open"):
            record = RunRecord(
                id=name, kind="forest", task="t", islands=1, seed=0, setup=setup, created=0
            )
            async with store.transaction() as transaction:
                await transaction.add_run(record)
                await transaction.add_submission(name, Proposal(role="finish"), "gone")
        async with store.transaction() as transaction:
            await transaction.settle((await store.pending())[0], StoredOutcome(status="done"))
        for name in ("finished", "open"):
            await delete_run(store, name)
            assert await store.times_opened("rows") == 1
        assert await store.runs() == []
