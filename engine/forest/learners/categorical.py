"""These learners handle categories: one-hot encoding, counts, group means and target encoding."""

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.dataset.splits import INNER_FOLDS
from evogrove.engine.forest.runtime.fit_apply import Learned


def one_hot(training: TrainingRows, key: Tensor, levels: int) -> Learned:
    keys, counts = key.unique(return_counts=True)
    return {"keys": keys[counts.argsort(descending=True, stable=True)[:levels]]}


def count(training: TrainingRows, key: Tensor) -> Learned:
    keys, group, counts = key.unique(return_inverse=True, return_counts=True)
    shares = counts[:, None] / len(key)
    return {
        "keys": keys,
        "values": shares,
        "unseen": shares.new_zeros(1),
        # A new row is not among those counted, so a training row must not count itself.
        "out_of_fold": (counts[group, None] - 1) / len(key),
    }


def _group_sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    zeros = values.new_zeros(groups, values.shape[1], dtype=torch.float64)
    return zeros.index_add_(0, group, values.double())


def group_mean(training: TrainingRows, key: Tensor, x: Tensor) -> Learned:
    keys, group = key.unique(return_inverse=True)
    finite = x.isfinite()
    sums = _group_sums(x.masked_fill(~finite, 0), group, len(keys))
    counts = _group_sums(finite, group, len(keys))
    overall = sums.sum(0) / counts.sum(0)
    means = torch.where(counts > 0, sums / counts, overall)
    return {"keys": keys, "values": means.float(), "unseen": overall.float()}


def target_encode(training: TrainingRows, key: Tensor, smoothing: float) -> Learned:
    if not smoothing >= 0:
        raise ValueError(f"smoothing must not be negative, but is {smoothing}")
    keys, group = key.unique(return_inverse=True)
    prior = training.weights @ training.targets / len(key)
    counted = torch.cat([training.targets - prior, torch.ones_like(training.targets[:, :1])], 1)
    cell = group * INNER_FOLDS + training.inner
    cells = _group_sums(counted * training.weights[:, None], cell, len(keys) * INNER_FOLDS)
    totals = cells.view(len(keys), INNER_FOLDS, -1).sum(1)

    def shrunk(sums: Tensor) -> Tensor:
        count = sums[:, -1:]
        return (prior + torch.where(count > 0, sums[:, :-1] / (count + smoothing), 0)).float()

    return {
        "keys": keys,
        "values": shrunk(totals),
        "unseen": prior.float(),
        "out_of_fold": shrunk(totals[group] - cells[cell]),
    }
