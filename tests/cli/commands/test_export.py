import runpy

import anyio
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from evogrove.cli.main import main
from evogrove.client.session import connect

CODE = "def solve():\n    return 7\n"


def rows(seed, slope):
    a, b = np.random.default_rng(seed).normal(size=(2, 100))
    return pd.DataFrame({"a": a, "b": b, "y": slope * a * b})


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def runs(home, write_task):
    """An open forest run, and an open and a finished program run."""

    async def make():
        rows(0, 1).to_csv(home / "rows.csv", index=False)
        task = write_task(home / "task")
        async with connect(home / "workspace", allow=[home]) as session:
            forest = (await session.start_run(home / "rows.csv", target="y")).facts.run_id
            mutation = "add: {output: [\"lambda input: input['a'] * input['b']\"]}"
            await session.submit_yaml_mutation(forest, mutation)
            programs = [(await session.start_run(task)).facts.run_id for _ in range(2)]
            for run in programs:
                await session.submit_program(run, "s0", CODE)
            await session.finish_run(programs[1])
        return {"forest": forest, "open": programs[0], "finished": programs[1]}

    return anyio.run(make)


@pytest.fixture
def evogrove(home):
    def run(*arguments):
        environment = {"EVOGROVE_WORKSPACE": str(home / "workspace")}
        return CliRunner().invoke(main, list(map(str, arguments)), env=environment)

    return run


@pytest.mark.parametrize("state", ["open", "finished"])
def test_a_program_run_gives_its_best(evogrove, runs, tmp_path, state):
    result = evogrove("export", runs[state], tmp_path / "new" / "out")
    assert str(tmp_path / "new/out/best.py") in result.stdout.splitlines()
    assert (tmp_path / "new/out/best.py").read_text() == CODE
    assert ("stays open" in result.stderr) == (state == "open")


def test_no_file_is_replaced_unasked(evogrove, runs, tmp_path):
    (tmp_path / "best.py").write_text("mine")
    refused = evogrove("export", runs["finished"], tmp_path)
    assert (refused.exit_code, "--force" in refused.stderr) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert evogrove("export", runs["finished"], tmp_path, "--force").exit_code == 0
    assert evogrove("export", runs["finished"], tmp_path).exit_code == 0
    assert (tmp_path / "best.py").read_text() == CODE


def test_an_open_forest_run_gives_a_model_without_its_holdout(evogrove, runs, home, tmp_path):
    holdout = home / "workspace/runs" / runs["forest"] / "data/holdout.npz"
    holdout.write_bytes(b"unreadable")
    assert evogrove("export", runs["forest"], tmp_path).exit_code == 0
    assert "search's 80 rows" in (tmp_path / "summary.md").read_text()
    new = rows(1, 1)[:10]
    predicted = runpy.run_path(str(tmp_path / "model.py"))["predict"](new)
    np.testing.assert_allclose(predicted, new.y, atol=0.01)
    [line] = [line for line in evogrove("runs").stdout.splitlines() if runs["forest"] in line]
    assert line.endswith("open")


def test_a_graph_is_refitted_on_another_file(evogrove, runs, tmp_path):
    rows(2, -3).to_excel(tmp_path / "later.xlsx", index=False)
    result = evogrove(
        "export", runs["forest"], tmp_path / "out", "--refit", tmp_path / "later.xlsx"
    )
    assert "Holdout r2 1 " in result.stderr
    new = rows(1, -3)[:10]
    predicted = runpy.run_path(str(tmp_path / "out/model.py"))["predict"](new)
    np.testing.assert_allclose(predicted, new.y, atol=0.03)


def test_an_unknown_run_lists_the_known_ones(evogrove, runs, tmp_path):
    result = evogrove("export", "nowhere", tmp_path / "out")
    assert (result.exit_code, runs["forest"] in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()
