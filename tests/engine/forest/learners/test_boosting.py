"""The arrays that a model exports must predict what LightGBM itself does."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.learners.recording import LearningFit
from evogrove.engine.forest.runtime.fit_apply import Fit


def boosted(x, codes, targets, classes=False, zero=0.0, **options):
    """Return the training rows' values, and the predictors of LightGBM and of the export."""
    inner, weights = torch.arange(len(x)) % 8, torch.ones(len(x)).double()
    fit = LearningFit(TrainingRows(targets.double(), classes, inner, weights, zero, cores=2))
    own, (state,) = fit.boost(x, categories=codes, **options), fit.tape
    exported = {k: v for k, v in state.items() if k != "native"} | state["native"].tensors()
    return own, *(
        lambda x, c, s=s: Fit([s]).boost(x, categories=c, **options) for s in (state, exported)
    )


def rows(rng, count, levels):
    x = torch.tensor(rng.normal(size=(count, 3)).round(1), dtype=torch.float32)
    x[rng.random(count) < 0.2, 0] = torch.nan
    return x, torch.tensor(rng.integers(levels, size=(count, 1)), dtype=torch.float32)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    classes=st.sampled_from([0, 2, 4]),
    levels=st.sampled_from([3, 40, 90]),
    depth=st.sampled_from([1, 3, 6]),
    random_cuts=st.booleans(),
)
def test_the_exported_trees_are_lightgbms(seed, classes, levels, depth, random_cuts):
    rng = np.random.default_rng(seed)
    x, codes = rows(rng, 1500, levels)
    y = x.nan_to_num(2).sum(1) + torch.tensor(rng.normal(size=levels))[codes[:, 0].long()]
    label = (
        torch.bucketize(y, y.quantile(torch.linspace(0, 1, classes + 1).double()[1:-1]))
        if classes
        else y
    )
    targets = (
        (label[:, None] == torch.arange(classes == 2, classes)) * 2.0 - 1 if classes else y[:, None]
    )
    _, native, exported = boosted(
        x, codes, targets, bool(classes), depth=depth, rate=0.5, random_cuts=random_cuts
    )
    new, new_codes = rows(rng, 300, levels + 5)
    new[:20, 1], new[20:30, 2], new_codes[30:40] = torch.nan, torch.inf, torch.nan
    assert native(new, new_codes).std() > 0.1
    torch.testing.assert_close(exported(new, new_codes), native(new, new_codes), atol=1e-5, rtol=0)


def test_a_target_that_no_tree_can_split_gives_its_mean(rng):
    x, codes = torch.ones(40, 1), torch.zeros(40, 1)
    y = torch.tensor(rng.normal(size=(40, 1))) + 3
    _, _, exported = boosted(x, codes, y)
    assert exported(x, codes).tolist() == pytest.approx([float(y.mean())] * 40, abs=1e-4)


def test_the_poisson_loss_finds_a_product_with_stumps(rng, capfd):
    x, codes = rows(rng, 3000, 2)
    x = x.nan_to_num()
    mean = (x[:, :2].sum(1) * 0.7 + 2).exp()
    y = torch.tensor(rng.poisson(mean))[:, None] - 5.0
    additive, _, _ = boosted(x, codes, y, zero=-5, depth=1, rate=0.3)
    product, _, exported = boosted(x, codes, y, zero=-5, depth=1, rate=0.3, loss="poisson")
    assert (product + 5 - mean).std() < 0.6 * (additive + 5 - mean).std()
    assert exported(x, codes).min() > -5
    assert capfd.readouterr() == ("", "")
    with pytest.raises(ValueError, match="never negative"):
        boosted(x, codes, y, loss="poisson")
