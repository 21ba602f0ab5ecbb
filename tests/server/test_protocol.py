"""What MCP clients rely on."""

import json
import subprocess
import sys
from inspect import signature
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from evogrove.client.errors import Refused
from evogrove.client.session import Session
from evogrove.server.tools import TOOLS

pytestmark = pytest.mark.anyio

ROOT = Path(__file__).parents[2]


def sleeping(seconds, value):
    return f"import time\ndef solve():\n    time.sleep({seconds})\n    return {value}\n"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_lists_calls_waits_and_cancels(serve, tmp_path, write_task, mode):
    async with serve(mode=mode, wait=1.2) as session:
        assert 0 < len(session.client.instructions.encode()) < 2000
        for tool in (await session.client.list_tools()).tools:
            schema = json.dumps(tool.input_schema)
            assert "anyOf" not in schema and "$ref" not in schema
            assert tool.input_schema["additionalProperties"] is False
            assert all(each["description"] for each in tool.input_schema["properties"].values())
            assert tool.title and 0 < len(tool.description.encode()) < 2000
            assert tool.output_schema is None
            assert tool.annotations.read_only_hint == (
                tool.name.startswith(("get_", "list_")) and tool.name != "get_parent"
            )

        run = (await session.start_run(write_task(tmp_path / "task"))).facts.run_id
        progress = []

        async def note(value, total, message):
            progress.append((value, message))

        arguments = {"run_id": run, "parent_id": "best", "code": sleeping(2, 5)}
        result = await session.client.call_tool("submit_program", arguments, None, note)
        facts = result.meta["evogrove"]
        assert (facts["status"], facts["run_id"], facts["submission_id"]) == ("pending", run, "s1")
        assert result.structured_content is None
        assert "get_submission" in result.content[0].text
        assert {message for _, message in progress} == {"0 steps, best score 1"}
        assert progress == sorted(set(progress))

        # Work goes on when its caller gives up, and finish_run waits for it.
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(session.submit_program, run, "best", sleeping(1, 6))
            while not await is_stored(session, run, "s2"):
                await anyio.sleep(0.02)
            tasks.cancel_scope.cancel()
        assert (await session.finish_run(run)).facts.best_score == 6
        assert (await session.get_submission(run, "s1")).facts.score == 5


async def is_stored(session, run, submission_id):
    with anyio.move_on_after(0.3):
        try:
            await session.get_submission(run, submission_id)
        except Refused:
            return False
    return True


async def test_mcp_json_starts_a_server(tmp_path):
    entry = json.loads((ROOT / "mcp.json").read_text())["mcpServers"]["evogrove"]
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "table.csv").touch()
    environment = {"EVOGROVE_WORKSPACE": str(tmp_path / "workspace")}
    async with Client(StdioServerParameters(**entry, cwd=tmp_path, env=environment)) as client:
        assert (await Session(client).list_tasks()).facts.files == [str(tmp_path / "table.csv")]


async def test_every_call_names_a_damaged_database(serve, tmp_path):
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace" / "evogrove.db").write_text("not a database, " * 99)
    with pytest.raises(Refused, match=r"evogrove\.db is damaged"):
        async with serve() as session:
            await session.list_tasks()


def test_the_server_imports_nothing_heavy():
    code = "import sys, evogrove.server.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "sklearn", "pyarrow", "matplotlib", "pandas"} & set(loaded)


def test_every_tool_has_a_client_method_with_its_arguments():
    for function in (entry.function for entry in TOOLS):
        method = getattr(Session, function.__name__)
        assert list(signature(method).parameters)[1:] == list(signature(function).parameters)[1:]
