import numpy as np
import pytest

PRODUCT = "lambda input: input['a'] * input['b']"


@pytest.fixture
def x(rng):
    return rng.standard_normal((600, 8))


@pytest.fixture
def search(forest, x, rng):
    """The truth is a * b + |c| + sin(3 d), of which the seed graph finds nothing."""
    y = x[:, 0] * x[:, 1] + np.abs(x[:, 2]) + np.sin(3 * x[:, 3]) + 0.3 * rng.standard_normal(600)
    return forest(x, y)


def fates(verdict, outcome):
    return [fate for fate in verdict.fates if fate.outcome == outcome]


def test_a_gain_is_accepted_and_noise_rejected(search):
    assert search.mutate(PRODUCT).status == "accepted"
    before = search.state
    assert search.mutate("lambda input: input['g'] * input['h']").status == "rejected"
    assert (search.state.graph, search.state.score) == (before.graph, before.score)


def test_of_fifty_ideas_the_three_that_help_are_kept(search):
    good = [PRODUCT, "lambda input: input['c'].abs()", "lambda input: (3 * input['d']).sin()"]
    noise = [f"lambda input: ({k} * input['e'] + input['f']).cos()" for k in range(1, 48)]
    verdict = search.mutate(*noise[:20], *good, *noise[20:])
    assert verdict.status == "salvaged"
    assert [fate.source for fate in fates(verdict, "kept")] == good
    assert len(fates(verdict, "dropped")) == 47


def test_a_harmful_removal_is_undone_and_the_addition_kept(search):
    (product,) = fates(search.mutate(PRODUCT), "kept")
    verdict = search.mutate("lambda input: input['c'].abs()", remove=[product.id])
    assert verdict.status == "salvaged"
    assert product.id in search.state.graph.by_id


def test_the_best_alternative_of_a_node_is_chosen(search):
    options = [f"lambda input: input['a'] * input['{c}']" for c in "ebf"]
    verdict = search.mutate("lambda pair: pair", pair=options)
    assert search.state.population[0] == {"pair": "pair_2"}
    assert [fate.id for fate in fates(verdict, "reserve")] == ["pair_1", "pair_3"]
    records = search.state.records
    assert records["pair_2"].best > records["pair_1"].best


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("lambda input: input['a'] - input['a'].mean(0)", "mixes rows"),
        ("lambda input: input['a'] / input['a'].max()", "mixes rows"),
        ("lambda input: input['a'].cumsum(0)", "mixes rows"),
        ("lambda input: input['a'].roll(1)", "mixes rows"),
        ("lambda input: input['a'].argsort().float()", "mixes rows"),
        ("lambda input: input['a'].clamp(max=input['a'].quantile(0.99))", "mixes rows"),
        ("lambda input: torch.arange(len(input['a']))", "mixes rows"),
        ("lambda input: fit.rank(input['a']) - input['b'].mean()", "mixes rows"),
        ("lambda input: torch.rand_like(input['a'])", "random"),
        ("lambda input: F.relu(input['a'], True)", "writes to its arguments"),
        ("lambda input: input['a'].add_(1)", "writes to its arguments"),
        ("lambda input, y: y", "reads y"),
        ("lambda input: input['a'].sum()", "one row per sample"),
        ("lambda input: input['a'].__class__", "not allowed"),
        ("lambda input: input['aa']", "did you mean 'a'"),
        ("lambda ghost: ghost", "no working node"),
    ],
)
def test_an_unsound_alternative_fails_beside_a_sound_one(search, source, cause):
    verdict = search.mutate(source, PRODUCT)
    (failed,) = fates(verdict, "failed")
    assert cause in failed.reason
    assert [fate.source for fate in fates(verdict, "kept")] == [PRODUCT]


def test_upkeep_says_what_went_and_why(search):
    verdict = search.mutate(
        "lambda alias: alias",
        "lambda input: input['a']",
        "lambda input: 2 * input['b'] + 1",
        "lambda input: input['a'] * 0",
        pair=[PRODUCT],
        alias=["lambda pair: pair"],
        unread=["lambda input: input['c']"],
        globals={"unused": "torch.ones(1)"},
    )
    reasons = {fate.id: fate.reason for fate in verdict.fates}
    assert "only passed pair on" in reasons["alias_1"]
    assert "no output reads unread" in reasons["unread_1"]
    assert reasons["globals.unused"] == "nothing reads it"
    assert reasons["output_10"] == "duplicate of output_1"
    assert reasons["output_11"] == "has the same values as output_2"
    assert reasons["output_12"] == "is constant"
    assert set(search.state.graph.nodes) == {"pair", "output"}
    assert search.state.graph.by_id["output_9"].source == "lambda pair: pair"


def test_a_removal_takes_what_it_leaves_empty_or_unread(search):
    search.mutate("lambda top: top", top=["lambda low: low.tanh()"], low=[PRODUCT])
    verdict = search.mutate(PRODUCT, remove=["top_1"])
    assert {fate.id: fate.reason for fate in fates(verdict, "pruned")} == {
        "output_9": "reads top, which has no alternative left",
        "low_1": "no output reads low any more",
    }
    assert "output_10" in search.state.graph.by_id


def test_an_output_that_stays_idle_is_pruned(forest, x):
    search = forest(x, 9 * x[:, 0] + sum(np.abs(x[:, i]) / 5**i for i in range(1, 5)))
    verdicts = [search.mutate(f"lambda input: input['{c}'].abs()") for c in "bcde"]
    pruned = {fate.id for verdict in verdicts for fate in fates(verdict, "pruned")}
    assert pruned >= {"output_6", "output_7", "output_8"}
    assert "output_1" in search.state.graph.by_id


def test_weights_are_a_searched_choice(forest, x, rng):
    noise = np.where(x[:, 7] > 0, 6, 0.05) * rng.standard_normal(600)
    search = forest(x[:150], (x.sum(1) + noise)[:150], metric="mae")
    weights = ["lambda input: 1 + (input['h'] > 0)", "lambda input: 1 + 999 * (input['h'] <= 0)"]
    assert search.mutate(ridge_w=weights).kept
    assert search.state.population[0] == {"ridge_w": "ridge_w_2"}


def test_reweighting_resists_outliers(forest, x, rng):
    search = forest(x, x.sum(1) + 60 * (rng.random(600) < 0.08), metric="mae")
    before = search.state.score
    assert search.mutate(ridge_g=["lambda residual: 1 / (0.05 + residual.abs())"]).kept
    assert search.state.score > 0.7 * before


def test_a_step_computes_only_what_changed(search, monkeypatch):
    from evogrove.engine.forest.execution import blockwise

    search.mutate(
        "lambda pair: pair",
        "lambda input: fit.spline(input['c'])",
        pair=[PRODUCT, "lambda input: input['a'] * input['e']"],
    )
    calls, invoke = [], blockwise.invoke

    def counted(term, batch, **provided):
        calls.append((term.alternative.id, batch.count))
        return invoke(term, batch, **provided)

    monkeypatch.setattr(blockwise, "invoke", counted)
    search.mutate("lambda input, pair: pair * input['d']")
    # Once for each alternative of `pair`, for all folds. The small calls check independence.
    assert [call for call in calls if call[1] > 100] == [("output_11", 600)] * 2


def test_a_tiny_cache_changes_no_result(forest, x):
    y = x[:, 0] * x[:, 1] + np.abs(x[:, 2]) > 0.7
    searches = [forest(x, y, cache=megabytes) for megabytes in (0, 100)]
    for search in searches:
        search.mutate("lambda p: p", "lambda input: fit.spline(input['c'])", p=[PRODUCT])
    assert searches[0].state.graph == searches[1].state.graph
    assert searches[0].trial().loss == pytest.approx(searches[1].trial().loss, rel=1e-12)
    assert searches[0].state.score > 0.95


def test_running_out_of_memory_empties_the_cache_and_tries_in_blocks(search, monkeypatch):
    import torch

    from evogrove.engine.forest.execution import invocation

    compiled, sizes = invocation.compiled, []

    def cramped(source):
        def call(input):
            sizes.append(len(input["a"]))
            if sizes[-1] > 100:
                raise torch.OutOfMemoryError
            return compiled(source)(None)(input)

        return lambda fit: call

    monkeypatch.setattr(invocation, "compiled", cramped)
    assert search.mutate(PRODUCT).status == "accepted"
    assert sizes[0] == 600


def test_long_series_in_blocks_give_the_values_of_one_plain_pass(forest, rng):
    x = rng.standard_normal((330, 1, 8000)).astype(np.float32)
    graph = """
    level: ["lambda input: input['series'][:, 0].mean(1)"]
    doubled: ["lambda level: 2 * level"]
    spread: ["lambda input, doubled: (input['series'][:, 0] - doubled[:, None]).abs().amax(1)"]
    ratio: ["lambda spread, doubled: doubled / spread"]
    output: ["lambda input, ratio: ratio * input['length']"]
    """
    search = forest(x, rng.standard_normal(330), graph)
    validation, (term,) = search.validation, search.trial().plan.outputs
    assert len(validation.executor.blocks(8000)) == 5
    doubled = 2 * x[:, 0].mean(1)
    expected = doubled / np.abs(x[:, 0] - doubled[:, None]).max(1) * 8000
    values = validation.executor.values([term], validation.splits[0])[term.key]
    np.testing.assert_allclose(values, expected, atol=1e-3)
