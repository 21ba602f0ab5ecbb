from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from evogrove.engine.forest.dataset.splits import fold_rows, split_rows
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.warm_start import graph_as_seed
from evogrove.tasks.data.loading import dataset_from_memory

_X = "list(input.values())"
_SERIES = f"torch.stack({_X}, 1)"
LEARNERS = {
    "globals": f"(fit.standardise({_X}) @ globals['w']).tanh()",
    "standardise": f"fit.standardise({_X}).tanh()",
    "quantiles": "input['a'][:, None] > fit.quantiles(input['a'])",
    "rank": f"fit.rank({_X})",
    "spline": f"fit.spline({_X})",
    "one_hot": "fit.one_hot(input['a'].round(), levels=3)",
    "count": "fit.count(input['a'].round())",
    "group_mean": "fit.group_mean(input['b'], input['a'].round())",
    "target_encode": "fit.target_encode(input['a'].round())",
    "landmarks": f"torch.cdist({_SERIES}, fit.landmarks({_X}, 5))",
    "rbf": f"fit.rbf({_X}, 8)",
    "leaves": f"fit.leaves({_X})",
    "boost": f"fit.boost({_X}, 2, 0.3)",
    "kernel": f"fit.kernel({_X})",
    "network": f"fit.network({_X}, 8, 40)",
    "convolve": f"fit.convolve({_SERIES}, 84).flatten(1)",
    "shapelets": f"fit.shapelets({_SERIES}, 9).flatten(1)",
}


@pytest.mark.parametrize("name", LEARNERS)
def test_a_fold_learns_nothing_from_its_test_rows(forest, rng, name):
    """Changing the test rows' labels, and all but one of their inputs, changes nothing."""
    x = rng.standard_normal((150, 4))
    y = x[:, 0] * x[:, 1] + x[:, 0] + rng.standard_normal(150)
    graph = f"""
    "@globals": {{w: "torch.randn(4, 3)"}}
    output: ["lambda input, globals: {LEARNERS[name]}"]
    """
    scores = []
    for tampered in (False, True):
        search = forest(x, y, seed_graph="linear")
        samples, test = search.validation.samples, search.validation.splits[0].test
        if tampered:
            samples.y[test] = -samples.y[test] + 5
            for values in samples.inputs.values():
                values[test[1:]] = 3 * values[test[1:]] + 1
        search.validation.cache.clear()
        search.state = IslandState()
        assert search.step(graph_as_seed(graph)).kept
        scores.append(search.trial().results[0].fitted.scores)
    assert torch.equal(scores[0][0], scores[1][0])
    assert not torch.equal(scores[0], scores[1])


@pytest.fixture
def flips(rng):
    frame = pd.DataFrame(rng.standard_normal((4000, 8)), columns=list("abcdefgh"))
    return frame.assign(key=rng.integers(3000, size=4000)), rng.random(4000) < 0.5


@pytest.mark.parametrize(
    "output",
    [
        f"(fit.standardise({_X}) @ globals['w']).tanh() @ globals['v']",
        "fit.target_encode(input['key'], smoothing=0)",
        f"fit.boost({_X}, 6)",
    ],
)
def test_what_can_memorise_scores_nothing_on_coin_flips(forest, flips, output):
    graph = f"""
    "@globals": {{w: "torch.randn(9, 256)", v: "torch.randn(256, 2) / 16"}}
    output: ["lambda input, globals: {output}"]
    """
    assert abs(forest(*flips, graph).state.score - 0.5) < 0.035


def test_the_default_rule_does_not_climb_on_noise_where_the_papers_does(forest, flips):
    frame, y = flips
    kept = {}
    for rule in ("evidence", "any"):
        search = forest(frame[:600], y[:600], acceptance=rule)
        start = search.state.score
        for step in range(40):
            search.mutate(
                *(
                    f"lambda input: ({step + 3} * input['a'] + {k} * input['b']).sin()"
                    for k in range(5)
                )
            )
        kept[rule] = search.state.score - start
    assert kept["evidence"] < 0.02
    assert kept["any"] > 0.06


@pytest.fixture
def table(rng):
    x = rng.standard_normal((300, 3))
    return dataset_from_memory(np.vstack([x, x[:100]]), rng.standard_normal(400), classify=False)


def sides(splits):
    return np.where(splits.holdout, 3, splits.fold)


def test_equal_rows_stay_on_one_side(table):
    side = sides(split_rows(table, 0))
    assert (side[:100] == side[300:]).all()
    assert np.bincount(side).min() > 70


def test_groups_stay_on_one_side(table):
    groups = np.arange(400) % 50
    side = sides(split_rows(replace(table, groups=groups), 0))
    assert all(len(set(side[groups == group])) == 1 for group in range(50))


def test_in_time_order_only_later_rows_are_scored(table, rng):
    times = rng.integers(90, size=400).astype(float)
    splits = split_rows(replace(table, times=times), 0)
    assert times[splits.holdout].min() > times[~splits.holdout].max()
    for index in range(3):
        train, test = fold_rows(splits.fold[~splits.holdout], index, True)
        assert times[~splits.holdout][train].max() < times[~splits.holdout][test].min()


def test_the_seed_changes_the_folds_and_not_the_holdout(table):
    first, second = split_rows(table, 0), split_rows(table, 1)
    assert (first.holdout == second.holdout).all()
    assert (first.fold != second.fold).mean() > 0.3
