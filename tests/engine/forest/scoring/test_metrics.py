from functools import partial

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics as reference

from evogrove.engine.forest.scoring.metrics import METRICS


def one_against_rest(score, y, p, sample_weight):
    classes = [1] if p.shape[1] == 2 else range(p.shape[1])
    return np.mean([score(y == c, p[:, c], sample_weight=sample_weight) for c in classes])


def of_labels(score, y, p, sample_weight):
    return score(y, p.argmax(1), sample_weight=sample_weight)


def f1(y, p, sample_weight):
    average = "binary" if p.shape[1] == 2 else "macro"
    return reference.f1_score(y, p.argmax(1), average=average, sample_weight=sample_weight)


CLASS_METRICS = {
    "roc_auc": partial(one_against_rest, reference.roc_auc_score),
    "average_precision": partial(one_against_rest, reference.average_precision_score),
    "accuracy": partial(of_labels, reference.accuracy_score),
    "balanced_accuracy": partial(of_labels, reference.balanced_accuracy_score),
    "f1": f1,
    "log_loss": reference.log_loss,
}
NUMBER_METRICS = {
    "r2": reference.r2_score,
    "rmse": reference.root_mean_squared_error,
    "mae": reference.mean_absolute_error,
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", CLASS_METRICS)
def test_class_metrics_are_scikit_learns_with_ties_and_weights(rng, name, classes):
    y, weights = rng.integers(classes, size=120), rng.uniform(0.1, 2, 120)
    logits = rng.standard_normal((9, classes))[rng.integers(9, size=120)]
    ours = METRICS[name](torch.tensor(logits), torch.tensor(y * 1.0), torch.tensor(weights))
    expected = CLASS_METRICS[name](y, softmax(logits, 1), sample_weight=weights)
    assert float(ours) == pytest.approx(expected)


@pytest.mark.parametrize("name", NUMBER_METRICS)
def test_number_metrics_are_scikit_learns(rng, name):
    y, predicted, weights = rng.uniform(0.1, 2, (3, 50))
    ours = METRICS[name](torch.tensor(predicted[:, None]), torch.tensor(y), torch.tensor(weights))
    assert float(ours) == pytest.approx(NUMBER_METRICS[name](y, predicted, sample_weight=weights))
