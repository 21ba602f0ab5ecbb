import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score

from evogrove.engine.forest.dataset.samples import Split
from evogrove.engine.forest.execution.cache import Cache
from evogrove.engine.forest.scoring.columns import make_blocks
from evogrove.engine.forest.scoring.gram import GramTable
from evogrove.engine.forest.scoring.readout import Readout
from evogrove.engine.forest.scoring.ridge import ALPHAS


def blocks_of(rng, rows, widths):
    split = Split("fold", 0, torch.arange(rows), torch.arange(rows, rows + 7), None)
    values = [torch.tensor(rng.standard_normal((rows + 7, width))) for width in widths]
    return [next(make_blocks({str(index): value}, split))[0] for index, value in enumerate(values)]


def matrix(design, side):
    return torch.cat([getattr(block, side) for block in design]).double().T.numpy()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    rows=st.integers(12, 60),
    widths=st.lists(st.sampled_from([1, 1, 3, 70]), min_size=2, max_size=5),
    targets=st.sampled_from([1, 3]),
    weighted=st.booleans(),
)
def test_the_readout_is_scikit_learns_ridge(rows, widths, targets, weighted):
    rng = np.random.default_rng(rows)
    blocks = blocks_of(rng, rows, widths)
    y = matrix(blocks, "train")[:, :1] * 2 + rng.standard_normal((rows, targets))
    weights = rng.uniform(0.2, 2, rows) if weighted else np.ones(rows)
    weights /= weights.mean()
    given_weights = torch.tensor(weights) if weighted else None
    readout = Readout(torch.tensor(y), given_weights, Cache(2**24), ("fold",))
    designs = [blocks, blocks[1:], blocks[::-1]]
    for design, fitted in zip(designs, readout.fit(designs), strict=True):
        x = matrix(design, "train")
        expected = RidgeCV(ALPHAS).fit(x, y, sample_weight=weights)
        assert float(fitted.alpha) == pytest.approx(expected.alpha_)
        predicted = expected.predict(matrix(design, "test")).reshape(7, -1)
        np.testing.assert_allclose(fitted.scores, predicted, atol=1e-6)
        others = Ridge(expected.alpha_).fit(x[1:], y[1:], sample_weight=weights[1:])
        np.testing.assert_allclose(fitted.left_out[0], others.predict(x[:1]).ravel(), atol=1e-4)


@pytest.mark.parametrize("metric", [roc_auc_score, r2_score])
def test_the_score_is_that_of_a_plain_loop_over_folds(forest, rng, metric):
    x = rng.standard_normal((300, 5)).astype(np.float32).astype(float)
    y = x[:, 0] - x[:, 1] + rng.standard_normal(300)
    y = y > 0 if metric is roc_auc_score else y
    search, scores = forest(x, y), []
    for split in search.validation.splits:
        z = (x - x[split.train].mean(0)) / x[split.train].std(0)
        ridge = RidgeCV(ALPHAS).fit(z[split.train], y[split.train] * 1.0)
        scores.append(metric(y[split.test], ridge.predict(z[split.test])))
    assert search.state.score == pytest.approx(np.mean(scores), abs=1e-6)


def test_only_unknown_gram_pairs_are_computed(rng):
    a, b, c = blocks_of(rng, 30, [2, 1, 3])
    table, asked = GramTable(), []

    def gram(*design):
        def chunks():
            asked.append(len(design))
            return [torch.tensor(matrix(design, "train").T)]

        x = matrix(design, "train")
        np.testing.assert_allclose(table.gram(design, chunks), x.T @ x, atol=1e-9)

    for design in [(a, b), (b, a), (b, c), (a, b), (a, b, c), (c, a)]:
        gram(*design)
    assert asked == [2, 2, 3]


def test_five_thousand_columns_of_noise_do_not_drown_one_of_signal(forest, rng):
    x = rng.standard_normal((400, 8))
    graph = """output:
      - "lambda input: input['a']"
      - "lambda input: (torch.stack(list(input.values())[1:], 1) @ fit.normal(7, 5000)).sin()"
    """
    search = forest(x, x[:, 0] + 0.3 * rng.standard_normal(400), graph)
    assert [row.width for row in search.state.diagnostics.features] == [1, 5000]
    assert search.state.score > 0.89


def test_near_constant_and_repeated_columns_do_no_harm(forest, rng):
    x = rng.standard_normal((200, 2))
    y = x[:, 0] + 0.1 * rng.standard_normal(200)
    extras = ["1e6 + 1e-3 * input['b']", "input['a'][:, None].expand(-1, 40)", "input['a'] * 0"]
    graph = "output:\n" + "".join(f'  - "lambda input: {text}"\n' for text in extras)
    assert forest(x, y, graph).state.score == pytest.approx(forest(x, y).state.score, abs=2e-3)


@pytest.mark.parametrize("lone", [False, True])
def test_many_rows_get_scikit_learns_alpha_also_beside_a_lone_mark(rng, lone):
    split = Split("fold", 0, torch.arange(5000), torch.arange(5000, 5007), None)
    x = rng.standard_normal((5007, 6)) @ rng.standard_normal((6, 6))
    x[:, 5] = np.arange(5007) == 0 if lone else x[:, 5]
    (design,) = make_blocks({str(i): torch.tensor(x[:, i]) for i in range(6)}, split)
    y = 0.03 * x[:5000, :1] + rng.standard_normal((5000, 1))
    (fitted,) = Readout(torch.tensor(y), None, Cache(2**24), ()).fit([design])
    expected = RidgeCV(ALPHAS, store_cv_results=True).fit(matrix(design, "train"), y)
    assert float(fitted.alpha) == pytest.approx(expected.alpha_)
    errors = expected.cv_results_[:, 0, ALPHAS.index(expected.alpha_)]
    np.testing.assert_allclose((fitted.left_out.numpy() - y)[:, 0] ** 2, errors, atol=1e-4)
