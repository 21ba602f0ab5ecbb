"""Computes the contrastive concept model of CCTS, as pure functions on arrays indexed by node."""

import math

import numpy as np

# The Beta prior of CCTS Eq. 21.
ALPHA = 0.1
BETA = 10.0


def good(scores: np.ndarray, fraction: float) -> np.ndarray:
    """Return a mask of the top `fraction` of scores, with ties (CCTS Eq. 6). NaN counts as bad."""
    scored = scores[~np.isnan(scores)]
    if not len(scored):
        return np.zeros(len(scores), bool)
    count = min(math.ceil(fraction * len(scores)), len(scored))
    return scores >= np.partition(scored, -count)[-count]


def activation(counts: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return the smoothed chance that a concept is active when its parent is (CCTS Eq. 21)."""
    return (counts + ALPHA) / (counts[parents] + ALPHA + BETA)


def utility(in_good: np.ndarray, in_bad: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return the log ratio of good to bad activation (CCTS Eq. 23 and 36), from Eq. 18's counts."""
    return np.log(activation(in_good, parents)) - np.log(activation(in_bad, parents))


def uncertainty(in_good: np.ndarray, in_bad: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return the standard deviation of `utility` under the Beta posteriors, to first order."""
    variance = np.zeros(len(parents))
    for counts in (in_good, in_bad):
        mean = activation(counts, parents)
        variance += (1 - mean) / (mean * (counts[parents] + ALPHA + BETA + 1))
    return np.sqrt(variance)


def log_weight_terms(
    in_good: np.ndarray, in_bad: np.ndarray, parents: np.ndarray, live: np.ndarray
) -> np.ndarray:
    """Return terms that sum, over b's active nodes and the root, to log w(b) of CCTS Eq. 9.

    This regroups Eq. 16 and 17. An active node adds the log ratio for the absence of each of its
    children, and an active child swaps that for the log ratio of its presence.
    """
    plus, minus = activation(in_good, parents), activation(in_bad, parents)
    present, absent = np.zeros((2, len(parents)))
    present[live] = np.log(plus[live]) - np.log(minus[live])
    absent[live] = np.log1p(-plus[live]) - np.log1p(-minus[live])
    return present - absent + np.bincount(parents, absent, len(parents))


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def novelty(targeted: np.ndarray, decay: float) -> np.ndarray:
    """Return each concept's novelty (CCTS Eq. 22), normalised to sum to 1."""
    return softmax(-decay * np.log1p(targeted))


def directive_chances(
    utilities: np.ndarray, targeted: np.ndarray, weight: float, decay: float
) -> np.ndarray:
    """Return each concept's chance to be the directive (CCTS Eq. 23)."""
    return (1 - weight) * softmax(utilities) + weight * novelty(targeted, decay)
