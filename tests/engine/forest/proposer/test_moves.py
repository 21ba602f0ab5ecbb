import numpy as np
import pandas as pd
import pytest

from evogrove.engine.forest.graph.mutation import parse_mutation
from evogrove.engine.forest.proposer import choice, segments, series, tables
from evogrove.engine.forest.proposer.ideas import MoveContext
from evogrove.tasks.data.builtin.structural_break import structural_break


def try_every_move(search, moves):
    for concept, move in moves.items():
        context = MoveContext(search.about, search.state, np.random.default_rng(search.state.steps))
        if not (idea := move(context)):
            assert concept == "ensemble/weights"  # The ensemble need not have been kept.
            continue
        verdict = search.step(parse_mutation(choice.written(idea, context)))
        assert [fate for fate in verdict.fates if fate.outcome == "failed"] == [], concept
        assert verdict.status != "failed", concept


def test_every_move_runs_on_an_awkward_table(forest, rng):
    a, b, c = rng.uniform(1, 3, (3, 90))
    frame = pd.DataFrame(
        {
            "it's {x}": a,
            'say "b"\\': b,
            "gappy: #": np.where(c > 2.8, np.nan, c - 2),
            "few": rng.choice(list("xyz"), 90),
            "many": rng.choice([f"k{i}" for i in range(15)], 90),
        }
    )
    try_every_move(
        forest(
            frame, np.exp(2 * a / b) + 5 * np.sin(2 * a * b) ** 2 + 0.1 * rng.standard_normal(90)
        ),
        tables.MOVES,
    )


def test_every_move_runs_on_unequal_series_of_two_channels(forest, rng):
    y = np.arange(105) % 3
    x = [rng.standard_normal((2, rng.integers(9, 14))) * (1 + label) for label in y]
    try_every_move(forest(x, y, seed_graph="linear"), series.MOVES)


def test_every_move_runs_on_segments(forest):
    try_every_move(forest(structural_break(60)), segments.MOVES)


@pytest.mark.parametrize("steps", [1, 2, 5, 48])
def test_the_series_seed_runs_at_any_length(forest, rng, steps):
    y = np.arange(30) % 2
    x = 0.5 * rng.standard_normal((30, 1, steps)) + y[:, None, None] * np.cos(np.arange(steps)) * 2
    search = forest(x, y)
    assert search.notes == []
    assert search.state.score > 0.85


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        (
            lambda a, b, c, d, e, f: a * b + 4 * c / d + 3 * np.sin(3 * e),
            ["input['a'] * input['b']", "input['c'] / input['d']", "fit.spline(input['e'], 8)"],
        ),
        (
            lambda a, b, c, d, e, f: 6 * np.log(a) + b**2 - c * d + 5 * e / f,
            [
                "input['a'].log()",
                "input['b'].square()",
                "input['c'] * input['d']",
                "input['e'] / input['f']",
            ],
        ),
    ],
)
def test_the_top_features_are_a_planted_formulas(forest, rng, formula, terms):
    x = rng.uniform(0.5, 4, (500, 8))
    search = forest(x, formula(*x.T[:6]) + 0.3 * rng.standard_normal(500))
    search.search(steps=4)
    top = [source.removeprefix("lambda input: ") for source in search.sources()[: len(terms)]]
    assert sorted(top) == sorted(terms)


def test_the_seed_graph_knows_the_hour_the_weekday_and_the_season(forest, rng):
    when = pd.Series(pd.date_range("2021-03-03", periods=3000, freq="7h"))
    busy = when.dt.hour.isin([8, 17]) & (when.dt.day_of_week < 5)
    y = 6 * busy + 2 * (when.dt.day_of_week == 2) + np.cos(when.dt.day_of_year / 365 * 2 * np.pi)
    assert (
        forest(pd.DataFrame({"when": when}), y + 0.1 * rng.standard_normal(3000)).state.score > 0.99
    )


def test_the_members_of_an_ensemble_get_their_own_weights(forest, rng):
    x = rng.uniform(-2, 2, (500, 3))
    search = forest(x, np.sin(2 * x[:, 0] * x[:, 1]) + 0.05 * rng.standard_normal(500))
    for concept in ("ensemble/mean", "ensemble/weights"):
        context = MoveContext(search.about, search.state, rng)
        assert search.step(
            parse_mutation(choice.written(tables.MOVES[concept](context), context))
        ).kept
    assert search.state.score > 0.85
