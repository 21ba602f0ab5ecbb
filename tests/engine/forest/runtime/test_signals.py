import numpy as np
import pytest
import torch

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.learners.recording import LearningFit
from evogrove.engine.forest.runtime import signals
from evogrove.engine.forest.runtime.fit_apply import Fit


@pytest.fixture
def x(rng):
    return torch.tensor(rng.standard_normal((5, 2, 40)), dtype=torch.float32)


@pytest.mark.parametrize("padded", [False, True])
def test_poolings_are_their_plain_definitions(x, rng, padded):
    kernels, thresholds = (
        torch.tensor(rng.standard_normal(s)).float() for s in ((3, 2, 9), (2, 3))
    )
    pooled = signals.pooled_responses(x, kernels, thresholds, 3, padded)
    centred = x - x.mean(-1, keepdim=True) if padded else x
    responses = torch.conv1d(centred, kernels, dilation=3, padding=12 * padded)
    for row, level, kernel in np.ndindex(5, 2, 3):
        excess = (responses[row, kernel] - thresholds[level, kernel]).numpy()
        (at,), steps = (excess > 0).nonzero(), len(excess)
        expected = [len(at) / steps, excess[at].mean(), (at.mean() - (steps - 1) / 2) / steps]
        assert pooled[row, :, 3 * level + kernel].tolist() == pytest.approx(expected, abs=1e-4)


def test_a_shapelet_finds_its_own_shape_at_any_level_and_scale(x):
    shapelet = signals.shaped_windows(x[:1], 11, 2)[:, 7].T
    matches = signals.shapelet_matches(5 * x + 3, shapelet, torch.tensor([0.99]), 2)[..., 0]
    assert matches[0].tolist() == pytest.approx([0.001**0.5, 7 / 20, 1 / 20], abs=1e-3)
    assert matches[1:, 0].min() > 0.3


def test_each_step_has_one_loser_in_each_group(x):
    counts = signals.competing_kernels(x, 3, 0).square().view(5, -1, 2, 8, 3)
    np.testing.assert_allclose(counts[:, :, 1].sum(2), 1, atol=1e-5)


def test_interval_quantiles_begin_with_the_whole_series(x):
    first = signals.interval_quantiles(x[:, :1], 1)
    expected = np.quantile(x[:, 0], (np.arange(11) + 0.5) / 11, axis=1, method="inverted_cdf").T
    expected[:, 1::2] -= x[:, 0].mean(1, keepdim=True).numpy()
    np.testing.assert_allclose(first[:, :5], expected[:, :5], atol=1e-6)


def test_stretching_ignores_the_padding():
    x = torch.tensor([[[0.0, 2, 4, 0, 0]], [[1, 2, 3, 4, 5]]])
    stretched = signals.stretched(x, torch.tensor([3.0, 5]), 5)
    assert stretched[:, 0].tolist() == [[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]]


@pytest.mark.parametrize("seed", range(3))
def test_a_row_has_the_same_features_alone_as_in_a_batch_of_several_parts(seed):
    rng = np.random.default_rng(seed)
    x = torch.tensor(rng.standard_normal((150, 2, rng.integers(40, 90))).cumsum(-1)).float()
    x[::2, :, :20] = 3  # Flat stretches make ties.
    fit = LearningFit(TrainingRows(x[:, 0, :1], False, torch.zeros(150), torch.ones(150)))

    def features(fit, x):
        banks = fit.convolve(x, 300), fit.shapelets(x, 400), fit.compete(x, 4), fit.msrf(x)
        return torch.cat([bank.flatten(1) for bank in (*banks, fit.rank(fit.intervals(x)))], 1)

    whole = features(fit, x)
    for row in (0, 77, 149):
        alone = features(Fit(fit.tape), x[row : row + 1])
        np.testing.assert_allclose(alone[0], whole[row], rtol=1e-5, atol=1e-6)
