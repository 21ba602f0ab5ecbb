import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from evogrove.engine.forest.runtime.fit_apply import Fit
from evogrove.estimators import MSRFTransformer

WIDTHS = {"temporal": 200, "global": 10, "statistical": 200, "convolutional": 1000}


@pytest.fixture
def waves():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    x = np.sin(np.arange(60) * (0.3 + 0.2 * y[:, None]) + rng.uniform(0, 1, (80, 1)))
    return x + 0.5 * rng.standard_normal(x.shape), y


def test_it_passes_scikit_learns_checks():
    check_estimator(MSRFTransformer("temporal"), on_skip=None)


def test_it_gives_the_four_spaces_of_the_graph_helper(waves):
    x, _ = waves
    parts = [MSRFTransformer(space, 3).fit_transform(x) for space in WIDTHS]
    assert [part.shape[1] for part in parts] == list(WIDTHS.values())
    np.testing.assert_array_equal(np.hstack(parts), Fit().msrf(torch.tensor(x), seed=3))


@pytest.mark.parametrize("space", ["temporal", "statistical", "convolutional", "all"])
def test_a_linear_model_tells_waves_apart_with_it(waves, space):
    x, y = waves
    model = make_pipeline(MSRFTransformer(space), StandardScaler(), RidgeClassifierCV())
    assert model.fit(x[:40], y[:40]).score(x[40:], y[40:]) > 0.9
