import json
import subprocess
import sys

import anyio
from click.testing import CliRunner

from evogrove.cli.main import main
from evogrove.engine.store import Proposal, RunRecord, Setup, StoredOutcome, open_store


def test_help_loads_neither_torch_nor_mcp():
    command = [sys.executable, "-X", "importtime", "-m", "evogrove.cli.main", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not {"torch", "mcp"} & loaded
    assert "serve" in result.stdout


def test_without_unix_modules_help_works_and_serve_points_to_wsl(tmp_path):
    def without(*arguments):
        code = "import sys; sys.modules['fcntl'] = sys.modules['resource'] = None\n"
        code += "from evogrove.cli.main import main; main()"
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, input="", capture_output=True, text=True)

    assert "connect" in without("--help").stdout
    [line] = without("serve", f"--workspace={tmp_path}").stderr.splitlines()
    assert "WSL2" in line


def test_runs_are_listed_in_the_tasks_own_sign(tmp_path):
    async def fill():
        setup = Setup(settings={}, minimise=True)
        run = RunRecord(
            id="r1", kind="program", task="t", islands=1, seed=0, setup=setup, created=0
        )
        async with open_store(tmp_path) as store:
            async with store.transaction() as transaction:
                await transaction.add_run(run)
                await transaction.add_submission("r1", Proposal(), "me")
            async with store.transaction() as transaction:
                [work] = await store.pending()
                await transaction.settle(
                    work, StoredOutcome(status="scored", score=-2.5, kept=True)
                )

    anyio.run(fill)
    table = CliRunner().invoke(main, ["runs"], env={"EVOGROVE_WORKSPACE": str(tmp_path)})
    assert table.stdout.splitlines()[1].split()[-3:] == ["1", "2.5", "open"]
    listed = CliRunner().invoke(main, ["runs", "--json", "--workspace", str(tmp_path)])
    assert [(run["run_id"], run["best_score"]) for run in json.loads(listed.stdout)] == [
        ("r1", 2.5)
    ]


def test_a_users_mistake_is_one_line(tmp_path):
    (tmp_path / "evogrove.db").write_text("not a database, " * 99)
    result = CliRunner().invoke(main, ["runs", "--workspace", str(tmp_path)])
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert "is damaged" in line
