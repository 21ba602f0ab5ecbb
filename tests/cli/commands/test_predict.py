import io
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from evogrove.cli.main import main
from evogrove.engine.forest.export.model_files import write_model
from evogrove.engine.forest.in_process import InProcessSearch
from evogrove.engine.forest.settings import ForestSettings
from evogrove.estimators import EvoForestClassifier, EvoForestRegressor
from evogrove.tasks.data.loading import load_dataset


def sample(seed, rows):
    """`size` gives the chance of being late, and `area` says nothing."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=rows).round(2)
    X = pd.DataFrame({"size": size, "area": rng.choice(["north", "south"], rows)})
    return X, 1 / (1 + np.exp(1 - 1.5 * size))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    X, chance = sample(0, 3000)
    late = np.random.default_rng(1).random(3000) < chance
    folder = tmp_path_factory.mktemp("model")
    EvoForestClassifier(steps=0).fit(X, np.where(late, "late", "on time")).export(folder)
    return folder


@pytest.fixture
def predict(tmp_path):
    def run(folder, rows, *options, name="rows.csv"):
        text = rows if isinstance(rows, str) else rows.to_csv(index=False)
        (tmp_path / name).write_text(text)
        return CliRunner().invoke(main, ["predict", str(folder), str(tmp_path / name), *options])

    return run


def table(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


def test_labels_come_with_calibrated_probabilities(model, predict):
    X, chance = sample(2, 200)
    printed = table(predict(model, X))
    assert list(printed) == ["prediction", "probability_late", "probability_on time"]
    assert abs(printed.probability_late - chance).max() < 0.06
    assert ((printed.prediction == "late") == (printed.probability_late > 0.5)).all()


def test_a_file_saved_another_way_gives_the_same(model, predict):
    clean = predict(model, "size,area\n1.5,north\n-0.25,east\n,south\n")
    assert len(table(clean).dropna()) == 3
    assert "never saw, which count as missing: 'east' (1 row)" in clean.stderr
    other = "Orders\n\nid;AREA ;Size\r\n1;North;1,5\r\n2;west;-0,25\r\n3;south;n/a\r\n"
    assert predict(model, other).stdout == clean.stdout


def test_a_line_that_is_left_out_is_named(model, predict):
    result = predict(model, "area,size\nnorth,1\nsouth,2\nnorth,3\nTotal,6\n")
    assert len(table(result)) == 3
    assert result.stderr.startswith("Warning: Left out")


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ("size,other\n1,2\n", (), "'area'"),
        ("size,area\nbig,north\n", (), "'big'"),
        ("size,area\n1,north\n", ("--options", "sheets: 1"), "Did you mean sheet"),
    ],
)
def test_a_mistake_is_one_line(model, predict, rows, options, cause):
    result = predict(model, rows, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_folder_without_a_whole_model_is_refused(model, predict, tmp_path):
    assert "has no model.py and no weights.npz" in predict(tmp_path, "a\n1\n").stderr
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "weights.npz").write_bytes((model / "weights.npz").read_bytes()[:300])
    assert "is damaged" in predict(copy, "a\n1\n").stderr


def test_labels_stay_text_in_a_spreadsheet(predict, tmp_path):
    labels = {"=1+1": "'=1+1", "@A1": "'@A1", "-A1": "'-A1", "-1": "-1", "+": "+", 'a,"b': 'a,"b'}
    X = pd.DataFrame({"kind": np.tile(list("uvwxyz"), 10), "n": np.arange(60.0)})
    EvoForestClassifier(steps=0).fit(X, np.tile(list(labels), 10)).export(tmp_path)
    assert table(predict(tmp_path, X[:6])).prediction.tolist() == list(labels.values())


def test_series_that_are_too_long_get_a_warning(predict, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 1, 8))
    EvoForestRegressor(steps=0).fit(X, X.mean((1, 2))).export(tmp_path)
    result = predict(tmp_path, "\t".join(["0", *["0.1", "0.3"] * 6]) + "\n", name="new.tsv")
    assert table(result).to_dict("list") == {"prediction": [pytest.approx(0.2, abs=0.05)]}
    assert "first 8 steps" in result.stderr


@pytest.mark.parametrize("more", [{}, {"period": np.arange(240) % 8 // 4}])
def test_the_series_of_a_long_table_keep_their_ids(predict, tmp_path, more):
    number, time = np.divmod(np.arange(240), 8)
    value = 5 * (number % 2) + np.random.default_rng(0).normal(size=240)
    rows = pd.DataFrame({"id": [f"s{99 - n}" for n in number], "time": time, "value": value} | more)
    rows.assign(y=number % 2).to_csv(tmp_path / "task.csv", index=False)
    dataset = load_dataset(tmp_path / "task.csv", "y")
    assert dataset.schema.layout == ("segments" if more else "series")
    fitted, _ = InProcessSearch(dataset, ForestSettings(seed_graph="linear"), 0).fitted()
    write_model(fitted, dataset.schema, "", tmp_path)
    printed = table(predict(tmp_path, rows[:24].sort_values("time", kind="stable")))
    assert (printed.id.tolist(), printed.prediction.tolist()) == (["s99", "s98", "s97"], [0, 1, 0])
