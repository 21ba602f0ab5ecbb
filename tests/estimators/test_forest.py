import asyncio
import pickle
import runpy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from evogrove.estimators import EvoForestClassifier, EvoForestRegressor, EvoForestTransformer

ESTIMATORS = [EvoForestClassifier, EvoForestRegressor, EvoForestTransformer]


def product(rows=200, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return X, X[:, 0] * X[:, 1] + 0.1 * X[:, 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_checks(kind):
    random_folds = {"check_sample_weight_equivalence_on_dense_data": "repeats change the folds"}
    estimator_checks.check_estimator(kind(steps=1), expected_failed_checks=random_folds)
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind(steps=0))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_the_transformer_names_its_features(check):
    check("EvoForestTransformer", EvoForestTransformer(steps=0))


@pytest.fixture(scope="module")
def searched():
    async def as_in_a_notebook():
        return EvoForestRegressor(steps=8).fit(*product())

    return asyncio.run(as_in_a_notebook())


def test_a_search_finds_what_a_linear_model_misses(searched):
    assert Ridge().fit(*product()).score(*product(seed=1)) < 0.1
    assert searched.score(*product(seed=1)) > 0.8
    assert (searched.n_steps_, searched.metric_) == (8, "r2")


def test_a_pickle_and_an_export_predict_alike(searched, tmp_path):
    X, _ = product(seed=1)
    assert (pickle.loads(pickle.dumps(searched)).predict(X) == searched.predict(X)).all()
    module, _ = searched.export(tmp_path / "model")
    assert (runpy.run_path(str(module))["predict"](X) == searched.predict(X)).all()


def test_a_graph_is_refitted_with_no_search(searched):
    X, y = product(seed=2)
    refitted = EvoForestRegressor(steps=0, graph=searched.graph_).fit(X, 10 - y)
    X, y = product(seed=3)
    assert refitted.score(X, 10 - y) > 0.8
    assert refitted.n_steps_ == 0
    graph = "output: [\"lambda input: input['x0']\", \"lambda input: input['gone']\"]"
    with pytest.warns(UserWarning, match="Left out .* 'gone'|input\\['gone'\\]"):
        EvoForestRegressor(steps=0, graph=graph).fit(X, y)


def test_pipelines_and_threads():
    X, y = product()
    graph = "output: [\"lambda input: fit.spline(input['x0'] * input['x1'], 4)\"]"
    pipelines = [
        make_pipeline(StandardScaler(), EvoForestClassifier(steps=0, graph=graph)),
        make_pipeline(EvoForestTransformer(steps=0, graph=graph), LogisticRegression()),
    ]
    for pipeline in pipelines:
        scores = cross_val_score(pipeline, X, y > 0, cv=3, scoring="roc_auc")
        assert scores.min() > 0.9
        with joblib.parallel_config("threading"):
            threaded = cross_val_score(pipeline, X, y > 0, cv=3, scoring="roc_auc", n_jobs=3)
        assert threaded == pytest.approx(scores)


def test_features_that_learn_from_y_are_out_of_fold_for_the_training_rows():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"shop": np.arange(300) // 2, "x": rng.random(300)}), rng.normal(size=300)
    graph = "output: [\"lambda input: fit.target_encode(input['shop'])\"]"
    transformer = EvoForestTransformer(steps=0, graph=graph)
    assert abs(np.corrcoef(transformer.fit_transform(X, y)[:, 0], y)[0, 1]) < 0.25
    assert np.corrcoef(transformer.transform(X)[:, 0], y)[0, 1] > 0.5


def test_frames_keep_their_text_dates_and_gaps():
    rng = np.random.default_rng(0)
    columns = {
        "colour": rng.choice(["red", "green", None], 90).tolist(),
        "size": np.where(rng.random(90) < 0.1, np.nan, rng.normal(size=90)),
        "day": np.datetime64("2024-01-01", "ms") + rng.permutation(90).astype("timedelta64[D]"),
    }
    y = np.where(np.array(columns["colour"]) == "red", "stop", "go")
    answers = []
    for X in (pd.DataFrame(columns), pl.DataFrame(columns)):
        classifier = EvoForestClassifier(steps=0).fit(X, y)
        assert classifier.feature_names_in_.tolist() == list(columns)
        assert (classifier.predict(X) == y).all()
        answers.append(classifier.predict_proba(X))
    np.testing.assert_allclose(*answers)


@pytest.mark.parametrize("form", ["3-D", "list", "unequal", "object array"])
def test_series(form):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = rng.normal(size=(60, 2, 30)) * (1 + y[:, None, None])
    if form != "3-D":
        X = [row[:, : 30 - (form != "list") * (index % 7)] for index, row in enumerate(X)]
    if form == "object array":
        X = pd.Series(X).to_numpy()
    classifier = EvoForestClassifier(steps=0).fit(X[:40], y[:40])
    assert classifier.n_features_in_ == 2
    assert classifier.score(X[40:], y[40:]) > 0.85


def test_groups_keep_the_search_honest():
    rng = np.random.default_rng(0)
    groups = np.arange(240) // 8
    X, y = np.column_stack([groups, rng.random(240)]), rng.normal(size=30)[groups]
    regressor = EvoForestRegressor(
        steps=0, graph="output: [\"lambda input: fit.one_hot(input['x0'])\"]", split="random"
    )
    assert regressor.fit(X, y).search_score_ > 0.8
    assert regressor.fit(X, y, groups=groups).search_score_ < 0.1


def test_rows_too_few_for_folds_get_the_seed_graph_and_a_warning():
    with pytest.warns(UserWarning, match="no search"):
        regressor = EvoForestRegressor().fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 2.0])
    assert np.isnan(regressor.search_score_)
    assert np.diff(regressor.predict([[0.0], [2.0]])) > 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"steps": -1}, "steps must be"),
        ({"steps": None}, "never end"),
        ({"minutes": 0}, "minutes must be"),
        ({"metric": "auc"}, "metric cannot be 'auc'"),
        ({"metric": "f1"}, "does not suit"),
        ({"graph": "output: [\"lambda input: open('x')\"]"}, "open"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        EvoForestRegressor(**parameters).fit(*product(30))


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/estimators.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], {})
    assert "input['bmi']" in capsys.readouterr().out
    assert (tmp_path / "diabetes-model/model.py").is_file()


def test_sample_weights_decide_what_is_learned():
    rng = np.random.default_rng(0)
    x, counted = rng.normal(size=(400, 2)), np.arange(400) % 2 == 0
    y = np.where(counted, 1, -1) * x[:, 0] + 0.1 * rng.normal(size=400)
    model = EvoForestRegressor(3).fit(x, y, sample_weight=counted.astype(float))
    assert model.score(x[counted], y[counted]) > 0.95 and model.search_score_ > 0.95
    coins = EvoForestClassifier(0).fit(x, counted, sample_weight=np.where(counted, 4, 1))
    assert coins.predict_proba(x)[:, 1].mean() == pytest.approx(0.8, abs=0.03)
    with pytest.raises(ValueError, match="sample_weight"):
        EvoForestRegressor(0).fit(x, y, sample_weight=-np.ones(400))


def test_a_stricter_split_is_warned_of_and_arrays_keep_their_columns(tmp_path):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(80), 5)
    x = np.c_[who, rng.normal(size=80)[who], rng.normal(size=400)]
    y = x[:, 2] + rng.normal(size=80)[who]
    with pytest.warns(UserWarning, match="new values of 'x0'"):
        model = EvoForestRegressor(0).fit(x, y)
    assert model.split_ == "group: x0"
    exported = runpy.run_path(str(model.export(tmp_path)[0]))
    np.testing.assert_allclose(exported["predict"](x), model.predict(x))
