import json

import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from evogrove.cli.main import main
from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.lab import WORLDS, Experiment
from evogrove.engine.lab.comparison import Comparison

SMALL = ["--steps", "6", "--seeds", "3", "--jobs", "1"]


def lab(*arguments):
    return CliRunner().invoke(main, ["lab", *map(str, arguments)], catch_exceptions=False)


def test_json_gives_the_mean_curve_of_each_policy():
    options = ["--world", "large", "--options", "{noise: 2, p_exploit: 0.5}"]
    result = lab(*SMALL, "--policies", "default, Greedy", "--json", *options)
    experiment = Experiment(WORLDS["large"].model_copy(update={"noise": 2}), 6, range(3), jobs=1)
    names = ["default", "greedy"]
    comparison = Comparison(
        run.trace
        for name in names
        for run in experiment.run(SelectionSettings(policy=name, p_exploit=0.5))
    )
    assert json.loads(result.stdout) == {
        "curves": {name: comparison.curve(name).mean.tolist() for name in names}
    }


def test_every_plot_is_written(tmp_path):
    result = lab(*SMALL, "--policies", "default,ccts", "--out", tmp_path / "plots", "--sweep")
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["POLICY", "default", "ccts"]
    images = {path.stem: imread(path) for path in (tmp_path / "plots").iterdir()}
    assert set(images) == {
        *("best-scores", "final-scores", "concept-growth"),
        *("teacher-student", "utility-heat-map", "exploit-sweep"),
    }
    assert all((image[..., 0] != image[..., 2]).any() for image in images.values())


def test_one_step_of_one_seed_with_no_concept_still_plots(tmp_path):
    options = ["--options", "p_extract: 0", "--policies", "default", "--out", tmp_path]
    assert lab("--steps", 1, "--seeds", 1, "--jobs", 1, *options).exit_code == 0
    assert len(list(tmp_path.glob("*.png"))) == 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--policies", "best"], "no policy 'best'"),
        (["--policies", ","], "--policies is empty"),
        (["--world", "mars"], "no world 'mars'"),
        (["--options", "nois: 1"], "Did you mean noise"),
        (["--options", "noise: -1"], "noise cannot be -1"),
        (["--sweep"], "--out"),
        (["--steps", 100_000], "the limit is"),
        (["--runs", "a", "--steps", 5], "--steps is for simulated runs"),
        (["--runs", "a", "--workspace", "absent"], "no workspace"),
        (["--runs", "a", "--workspace", "."], "no run 'a'"),
    ],
)
def test_a_mistake_is_one_line(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = lab(*arguments)
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert cause in line
