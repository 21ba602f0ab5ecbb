"""A forest run's headline is what the next rows will give, and its files are what was scored."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.anyio


@pytest.fixture
def rng():
    return np.random.default_rng(0)


async def finish(session, tmp_path, frame, options="", mutation="", **arguments):
    frame.to_csv(tmp_path / "table.csv", index=False)
    brief = await session.start_run(
        tmp_path / "table.csv", target="y", options=options, **arguments
    )
    if mutation:
        assert (await session.submit_yaml_mutation(brief.facts.run_id, mutation)).facts.score
    return await session.finish_run(brief.facts.run_id)


def model_of(finished):
    return runpy.run_path(str(Path(finished.facts.files[0]).with_name("model.py")))


async def test_the_headline_is_for_new_people_and_gives_the_other_figure(serve, tmp_path, rng):
    who = np.repeat(np.arange(60), 6)
    y = rng.normal(size=60)[who] + 0.1 * rng.normal(size=360)
    frame = pd.DataFrame({"patient": [f"p{i}" for i in who], "x": rng.normal(size=360), "y": y})
    async with serve() as session:
        strict = await finish(session, tmp_path, frame)
        lax = await finish(session, tmp_path, frame, "group: none")
        dropped = await finish(session, tmp_path, frame, "drop: [patient]")
    assert strict.facts.split == dropped.facts.split == "group: patient"
    assert strict.facts.holdout_score < 0.1 and not strict.facts.confirmed
    assert strict.facts.holdout_score == pytest.approx(strict.facts.baseline_score, abs=0.1)
    headline = strict.facts.detail["headline"]
    assert headline.startswith("The model is not clearly better than a constant")
    other = float(headline.partition("(`group: none`) gives ")[2].rstrip("."))
    assert (lax.facts.split, lax.facts.confirmed) == ("random", True)
    assert other == pytest.approx(lax.facts.holdout_score, abs=0.05) and other > 0.9
    assert any("'patient'" in note for note in strict.facts.notes)
    assert len(model_of(strict)["predict"]({"x": [0.5]})) == 1


async def test_the_headline_is_for_later_rows(serve, tmp_path, rng):
    x = rng.normal(size=500)
    days = pd.date_range("2022-01-01", periods=500)
    frame = pd.DataFrame({"day": days, "x": x, "y": 3 * x + rng.normal(size=500).cumsum() / 2})
    async with serve() as session:
        finished = await finish(session, tmp_path, frame)
    assert finished.facts.split == "time: day"
    assert "the latest 100 rows by 'day'" in finished.text and "`time: none`" in finished.text


async def test_the_headline_says_how_far_periods_differ(serve, tmp_path, rng):
    x, day = rng.normal(size=1000), np.arange(1000)
    noise = rng.normal(size=1000) * np.where(day < 800, 3, 0.3)
    frame = pd.DataFrame({"day": day, "x": x, "y": 3 * x + noise})
    async with serve() as session:
        finished = await finish(session, tmp_path, frame, "time: day")
    periods = finished.facts.detail["headline"].partition("earlier periods gave ")[2]
    low, high = map(float, periods.rstrip(".").split(" to "))
    assert 0.3 < low < high < 0.7 and finished.facts.holdout_interval[0] > 0.9


async def test_prices_are_never_negative(serve, tmp_path, rng):
    age = rng.uniform(0, 20, 300)
    frame = pd.DataFrame({"age": age, "y": 3e4 * np.exp(-age / 4) * rng.uniform(0.9, 1.1, 300)})
    async with serve() as session:
        finished = await finish(session, tmp_path, frame, "seed_graph: linear")
    assert model_of(finished)["predict"]({"age": [19.0, 25.0]}).min() > 0


async def test_a_large_test_file_in_tight_memory_loses_no_output(serve, tmp_path, rng):
    def rows(count):
        a, b = rng.normal(size=(2, count))
        return pd.DataFrame({"a": a, "b": b, "y": np.sin(3 * a) * b + rng.normal(0, 0.1, count)})

    rows(150_000).to_parquet(tmp_path / "test.parquet")
    wide = "add: {output: [\"lambda input: fit.rbf([input['a'], input['b']], 1000, 0.3)\"]}"
    async with serve() as session:
        finished = await finish(
            session, tmp_path, rows(400), "memory: 900", wide, test=tmp_path / "test.parquet"
        )
    assert finished.facts.holdout_score > 0.7
    assert len(model_of(finished)["OUTPUTS"]) == len(finished.facts.detail["top_features"]) == 3


async def test_an_output_that_raises_on_new_rows_is_in_no_file(serve, tmp_path, rng):
    def rows(top):
        a = rng.integers(top, size=200)
        return pd.DataFrame(
            {"a": a, "b": rng.normal(size=200), "y": a % 2 + rng.normal(0, 0.1, 200)}
        )

    rows(9).to_csv(tmp_path / "test.csv", index=False)
    marks = "add: {output: [\"lambda input: F.one_hot(input['a'].long(), 6)\"]}"
    async with serve() as session:
        finished = await finish(session, tmp_path, rows(6), "", marks, test=tmp_path / "test.csv")
    assert "failed on the new rows" in finished.facts.notes[0]
    texts = [
        Path(file).read_text() for file in finished.facts.files if file.endswith((".md", ".yaml"))
    ]
    assert len(texts) == 2 and not any("F.one_hot" in text for text in texts)


@pytest.mark.parametrize(("positives", "search_score"), [(2, 0.5), (3, 1)])
async def test_a_rare_class_is_learned_and_scored(serve, tmp_path, rng, positives, search_score):
    y = rng.permutation(np.arange(40 + positives) < positives)
    frame = pd.DataFrame({"a": 3 * y + rng.normal(size=len(y)), "b": rng.normal(size=len(y))})
    async with serve() as session:
        finished = await finish(session, tmp_path, frame.assign(y=y), "seed_graph: linear")
    assert finished.facts.holdout_score > 0.7
    assert finished.facts.best_score == pytest.approx(search_score, abs=0.1)
    assert any("little to go on" in note for note in finished.facts.notes)


async def test_a_metric_of_classes_makes_ratings_classes(serve, tmp_path, rng):
    a = rng.normal(size=300)
    frame = pd.DataFrame({"a": a, "y": np.rint(6 + a + rng.normal(0, 0.2, 300)).clip(4, 8)})
    async with serve() as session:
        number = await finish(session, tmp_path, frame, "seed_graph: linear")
        classes = await finish(session, tmp_path, frame, "{seed_graph: linear, metric: accuracy}")
    assert any("read as a number" in note for note in number.facts.notes)
    assert any("5 classes, since the metric is accuracy" in note for note in classes.facts.notes)
    assert model_of(classes)["predict"]({"a": [-1.2, 1.2]}).tolist() == [5, 7]


async def test_a_refit_on_rows_that_were_all_searched_gives_a_model_and_no_score(
    serve, tmp_path, rng
):
    a = rng.normal(size=150)
    frame = pd.DataFrame({"a": a, "y": 2 * a + rng.normal(0, 0.1, 150)})
    frame[100:].to_csv(test := tmp_path / "test.csv", index=False)
    async with serve() as session:
        first = await finish(session, tmp_path, frame[:100], "seed_graph: linear", test=test)
        again = await finish(session, tmp_path, frame[:100], f"start_from: {first.facts.run_id}")
    assert again.facts.holdout_score is None and "no holdout score" in again.text
    rows = {"a": [-1.0, 1.0]}
    np.testing.assert_allclose(*(model_of(run)["predict"](rows) for run in (first, again)), 1e-4)
