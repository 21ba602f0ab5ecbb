"""`evogrove run`, `evogrove resume` and the examples, as processes."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from rich.console import Console

from evogrove.cli.display import view
from evogrove.cli.main import main
from evogrove.client.errors import LoopError
from evogrove.client.settings import LoopSettings
from evogrove.client.unattended.plan import LoopPlan, PlanFile
from evogrove.client.unattended.progress import Progress
from evogrove.server.results import Brief

KEY = "sk-test-0123456789abcdef"
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def workspace(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVOGROVE_WORKSPACE", str(tmp_path / "workspace"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path / "workspace"


@pytest.fixture
def start():
    processes = []

    def start(*words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(["evogrove", *words], text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def invoke(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def rows(workspace, sql):
    with closing(sqlite3.connect(workspace / "evogrove.db")) as database:
        return database.execute(sql).fetchall()


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_killed_run_resumes_and_pays_for_no_reply_twice(
    provider, workspace, write_task, tmp_path, start
):
    write_task(tmp_path / "task")
    slow = "```python\nimport time\ndef solve():\n    time.sleep(1)\n    return 50\n```"
    spy = "import os\ndef solve():\n    print(dict(os.environ))\n    return 3"
    provider.script += [{"status": 500, "text": f"Key {KEY}"}, f"```\n{spy}\n```", slow]
    provider.script += [{"hang": 1}]
    model = ("--model", "openai:mock", "--base-url", provider.url, "--parallel", "1")
    process = start("run", "task", *model, "--steps", "4")
    until(lambda: len(provider.requests) >= 3)
    until(lambda: len(rows(workspace, "SELECT * FROM exchanges")) == 2)
    process.kill()
    said = process.communicate()[1]
    provider.script.clear()
    provider.requests.clear()

    [(run_id,)] = rows(workspace, "SELECT id FROM runs")
    result = invoke("resume", run_id, "--json")
    facts = json.loads(result.stdout)
    assert len(provider.requests) == 2
    assert (facts["run_id"], facts["steps"], facts["best_score"]) == (run_id, 4, 50)
    assert (facts["tokens"], facts["cost"], facts["holdout_score"]) == (4400, None, 50)
    kept = [path.read_bytes() for path in workspace.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in each for each in [*kept, (said + result.stderr).encode()])

    again = json.loads(invoke("resume", run_id, "--steps", "1", "--json").stdout)
    assert again["run_id"] != run_id
    assert (again["steps"], again["best_score"]) == (1, 50)
    assert "return 50" in provider.requests[-1].messages[-1]


def test_ctrl_c_stops_the_proposer_and_resume_goes_on(workspace, tmp_path, start):
    lines = (f"{i % 17},{i % 23},{(i % 17) * (i % 23)}\n" for i in range(120))
    (tmp_path / "data.csv").write_text("a,b,y\n" + "".join(lines) + "0,0,0\n")
    process = start("run", "data.csv", "--target", "y", "--minutes", "60")
    run_id = re.fullmatch(r"Run (\S+)\n", process.stderr.readline())[1]
    until(lambda: rows(workspace, "SELECT * FROM submissions WHERE role = 'step'"))
    with pytest.raises(LoopError, match="Another"), PlanFile(workspace, run_id).held():
        pass
    process.send_signal(signal.SIGINT)
    said = process.stderr.read()
    assert process.wait() == 130 and f"evogrove resume {run_id}" in said
    assert "Note: " in said and "Traceback" not in said
    [(steps, closed)] = rows(workspace, "SELECT steps, closed FROM runs")
    assert not closed

    result = invoke("resume", run_id, "--steps", "1")
    assert result.stdout.startswith("Holdout r2 ")
    assert all(part in result.stdout for part in ("input['a']", "model.py", "evogrove report"))
    assert rows(workspace, "SELECT steps FROM runs")[0][0] > steps


def test_a_server_that_dies_is_one_line(provider, write_task, tmp_path):
    before = set(psutil.Process().children())
    answer = provider.answer

    def kill_then_answer(request):
        for server in set(psutil.Process().children()) - before:
            with suppress(psutil.NoSuchProcess):
                server.kill()
        return answer(request)

    provider.answer = kill_then_answer
    task = str(write_task(tmp_path / "task"))
    result = invoke("run", task, "--model", "openai:mock", "--base-url", provider.url)
    assert result.exit_code == 1 and "server" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["circle-packing"], "needs a model"),
        (["missing.csv", "--target", "y"], "no file or folder missing.csv"),
        (["digits", "--minutes", "nan"], "--minutes cannot be nan"),
        (["digits", "--cost", "5"], "Add --model"),
        (["digits", "--model", "google:any"], "GEMINI_API_KEY"),
    ],
)
def test_a_mistake_is_one_line(words, cause):
    result = invoke("run", *words)
    [line] = result.output.splitlines()
    assert result.exit_code == 1 and cause in line


def test_the_live_view_shows_each_island():
    brief = Brief.model_construct(
        islands=2, steps=4, best_score=7.5, metric="score", minimise=False
    )
    progress = Progress(brief, LoopPlan(settings=LoopSettings(model=["openai:mock"])))
    progress.spend(1, 1200, 0.25, priced=True)
    progress.end(1, "led", 1, 7.5)
    progress.end(1, "failed", 3, None)
    progress.notice = "[bold]\x1b[2J trouble"
    console = Console(width=100, color_system=None)
    with console.capture() as shown:
        console.print(view(progress))
    assert ["1", "4", "7.5", "25%", "1,200", "$0.2500"] in map(str.split, shown.get().splitlines())
    assert "[bold] [2J trouble" in shown.get()


@pytest.mark.parametrize("example", ["typed_client.py", "bare_mcp.py"])
def test_an_example_improves_its_task(example, provider, write_task, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.script.append("No code.")
    command = [sys.executable, EXAMPLES / example, "mock", write_task(tmp_path / "task"), "3"]
    assert subprocess.check_output(command, text=True).endswith("best 3.0\n")
