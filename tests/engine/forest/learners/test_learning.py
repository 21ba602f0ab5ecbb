import math

import numpy as np
import pytest
import torch

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.learners.recording import LearningFit
from evogrove.engine.forest.runtime.fit_apply import Fit, matern, scaled


def learn(call, x, y, classes=False):
    """The helper's values for its training rows, its state, and a function of new rows."""
    fit = LearningFit(
        TrainingRows(
            y[:, None].double(), classes, torch.arange(len(x)) % 4 * 2, torch.ones(len(x)).double()
        )
    )
    own = call(fit, x)
    return own, fit.tape[0], lambda rows: call(Fit(fit.tape), rows)


@pytest.fixture
def x(rng):
    return torch.tensor(rng.standard_normal((600, 4)), dtype=torch.float32)


LEARNERS = {
    "boost": lambda fit, x: fit.boost(x, 4, 0.2),
    "kernel": lambda fit, x: fit.kernel(x),
    "landmarks": lambda fit, x: fit.kernel(x, math.inf, 100),
    "network": lambda fit, x: fit.network(x, 32, 200),
}


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("name", LEARNERS)
def test_training_rows_look_no_better_than_new_ones(x, rng, name, classes):
    truth = x[:, 0].sin() + x[:, 1].abs() - 0.8
    y = truth + 0.5 * torch.tensor(rng.standard_normal(600)).float()
    y = y.sign() if classes else y
    x[::17, 3] = torch.nan
    own, _, predict = learn(LEARNERS[name], x[:300], y[:300], classes)
    old, new = (own - y[:300]).square().mean(), (predict(x[300:]) - y[300:]).square().mean()
    assert new < 0.62 * y.var()
    assert old > 0.75 * new


def test_the_process_gives_irrelevant_columns_long_scales(x):
    _, state, _ = learn(LEARNERS["kernel"], x[:200], (2 * x[:200, 0]).sin())
    assert state["scale"][0] > 10 * state["scale"][1:].max()


def test_the_processs_own_rows_get_out_of_fold_values(x):
    x, y = x[:60], x[:60, 0].double() * x[:60, 1] + 0.3 * x[60:120, 0]
    own, state, predict = learn(LEARNERS["kernel"], x, y)
    z, centred = scaled(x, state), y - y.mean()
    kernel = matern(z, z, 1.5)
    fitted = predict(x).double() - y.mean()
    noise = ((centred - fitted) / torch.linalg.solve(kernel, fitted)).median()
    rest = torch.arange(60) % 4 > 0
    weights = torch.linalg.solve(kernel[rest][:, rest] + noise * torch.eye(45), centred[rest])
    assert float(own[0]) == pytest.approx(float(y.mean() + kernel[0, rest] @ weights), abs=1e-2)


def test_target_encoding_is_out_of_fold_and_an_unseen_key_gets_the_mean():
    keys, y = torch.tensor([1.0, 1, 2, 3]), torch.tensor([1.0, 3, 5, 7])
    own, _, predict = learn(lambda fit, k: fit.target_encode(k, smoothing=0), keys, y)
    assert own.tolist() == [3, 1, 4, 4]
    np.testing.assert_allclose(predict(torch.tensor([1.0, 3, 9, torch.nan])), [2, 7, 4, 4])
