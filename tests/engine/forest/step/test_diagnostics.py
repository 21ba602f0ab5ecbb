from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toon_format
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score

from evogrove.engine.forest.scoring.ridge import ALPHAS
from evogrove.server.budget import MAX_TOKENS, tokens
from evogrove.server.views import forest_tables
from evogrove.tasks.data.loading import dataset_from_memory


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


@pytest.mark.parametrize("classes", [False, True])
def test_every_figure_is_its_plain_definition(forest, rng, classes):
    x = rng.standard_normal((240, 4)).astype(np.float32).astype(float)
    x[:, 3] = np.float32(x[:, 0] + 0.2 * x[:, 3])
    y = 2 * x[:, 0] - x[:, 1] + x[:, 2] ** 2 + rng.standard_normal(240)
    y = y > 1 if classes else y
    search = forest(x, y)

    values, weights, targets, scores = [], [], [], []
    for split in search.validation.splits:
        train, test = split.train.numpy(), split.test.numpy()
        z = (x - x[train].mean(0)) / x[train].std(0)
        target = 2.0 * y - 1 if classes else (y - y[train].mean()) / y[train].std(ddof=1)
        ridge = RidgeCV(ALPHAS).fit(z[train], target[train])
        values.append(z[test])
        weights.append(ridge.coef_)
        mean, spread = (0, 1) if classes else (y[train].mean(), y[train].std(ddof=1))
        targets.append(target[test] * spread + mean)
        scores.append(ridge.predict(z[test]) * spread + mean)
    parts = np.concatenate([value * weight for value, weight in zip(values, weights, strict=True)])
    z, target, weights = np.concatenate(values), np.concatenate(targets), np.array(weights)
    residual, size = target - np.concatenate(scores), np.sqrt((parts**2).mean(0))
    size *= np.diag(np.linalg.inv(np.corrcoef(z.T) + 1e-3 * np.eye(4))) ** -0.5
    upper = target > (0 if classes else np.median(target))

    for index, row in enumerate(search.state.diagnostics.features):
        own, weight = z[:, index], weights[:, index]
        others = [abs(correlation(own, z[:, j])) * (j != index) for j in range(4)]
        within = sum(own[side].var() * side.sum() for side in (upper, ~upper)) / (len(own) - 2)
        auc = roc_auc_score(upper, own)
        expected = {
            "importance": size[index] / size.sum(),
            "shap": np.abs(parts[:, index]).mean() * (1 if classes else y.std(ddof=1)),
            "standalone": max(auc, 1 - auc) if classes else correlation(own, target) ** 2,
            "sign": np.sign(weight.mean()),
            "max_corr": max(others),
            "high_corrs": sum(other > 0.9 for other in others),
            "residual_corr": correlation(own, residual),
            "residual_corr_sq": correlation((own - own.mean()) ** 2, residual),
            "rank_corr": spearmanr(own, target).statistic,
            "effect_size": (own[upper].mean() - own[~upper].mean()) / np.sqrt(within),
            "stability": abs(weight.mean()) / np.sqrt((weight**2).mean()),
        }
        assert {name: getattr(row, name) for name in expected} == pytest.approx(expected, abs=1e-4)
        assert row.max_corr_with == f"output_{np.argmax(others) + 1}"

    diagnostics = search.state.diagnostics
    first, second = (int(id[-1]) - 1 for id in diagnostics.correlated[:2])
    assert diagnostics.correlations[0][1] == pytest.approx(
        correlation(z[:, first], z[:, second]), abs=1e-4
    )
    assert sorted(diagnostics.truth) == pytest.approx(sorted(y * 1.0))
    assert correlation(diagnostics.truth, diagnostics.predicted) > 0.6


def test_a_node_sums_up_the_outputs_that_use_it(forest, rng):
    x = rng.standard_normal((200, 3))
    graph = """
    shared: ["lambda input: input['a'] * input['b']"]
    output: ["lambda shared: shared", "lambda shared: shared.abs()", "lambda input: input['c']"]
    """
    state = forest(x, x[:, 0] * x[:, 1] + x[:, 2] + rng.standard_normal(200), graph).state
    first, second, third = state.diagnostics.features
    (node,) = forest_tables.report(state, float, {})["nodes"]
    assert (first.depth, third.depth, node["outputs"]) == (2, 1, 2)
    assert node["importance"] == round(first.importance + second.importance, 3)
    assert node["standalone"] == round(first.standalone, 3)
    assert node["stability"] == round((first.stability + second.stability) / 2, 3)


def test_five_hundred_outputs_report_within_the_limit(forest, rng):
    x = rng.standard_normal((120, 2))
    outputs = [f"lambda input: (input['a'] * {k / 50}).sin()" for k in range(1, 501)]
    state = forest(x, np.sin(x[:, 0]) + x[:, 1], f"output: {outputs}").state
    report = forest_tables.report(state, float, {})
    assert len(report["features"]) + report["left_out"]["features"] == 500
    assert tokens(toon_format.encode(report)) < MAX_TOKENS - 1000
    text, left_out = forest_tables.graph_within(state, float, 5000)
    assert tokens(text) <= 5000
    assert text.count("lambda") + left_out == 500


def in_time(frame, y):
    return replace(
        dataset_from_memory(frame, y, classify=False), times=np.arange(len(y), dtype=float)
    )


def test_drift_between_folds_is_not_taken_for_correlation(forest, rng):
    period = np.repeat(np.arange(4), 200)
    x = (
        np.array([0, 3, 3, 0])[period] * 0.5
        + 0.3 * rng.standard_normal(800) * np.array([0.1, 1, 1, 1])[period]
    )
    y = np.array([0, 1, 3, 2])[period] + rng.standard_normal(800) * np.array([0.1, 1, 1, 1])[period]
    (row,) = forest(in_time(pd.DataFrame({"x": x}), y)).state.diagnostics.features
    assert row.rank_corr == pytest.approx(spearmanr(x[200:], y[200:]).statistic, abs=1e-3)


def test_a_rare_holiday_is_never_pruned_as_idle(forest, rng):
    frame = pd.DataFrame(rng.standard_normal((800, 5)), columns=list("abcde"))
    frame["holiday"] = np.isin(np.arange(800), [30, 120]).astype(float)
    y = (frame[list("abcde")] ** 2).sum(axis=1) + 9 * frame.holiday
    search = forest(in_time(frame, y.to_numpy()))
    for name in "abcde":
        assert search.mutate(f"lambda input: input['{name}'] ** 2").kept
    assert "lambda input: input['holiday']" in search.sources()
    assert search.state.records["output_6"].idle == 0 < search.state.records["output_1"].idle


def test_a_sample_sees_both_of_two_alternating_stores(forest, rng):
    frame = pd.DataFrame({"store": ["north", "south"] * 30_000, "x": rng.standard_normal(60_000)})
    search = forest(frame, (frame.store == "north") + 0.1 * rng.standard_normal(60_000))
    assert search.state.score > 0.9 and "store" in search.sources()[0]
