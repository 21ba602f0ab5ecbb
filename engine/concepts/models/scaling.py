"""Puts scores on a common scale, whatever their units, outliers and size of gains."""

import numpy as np

# A failure counts as a poor result, but not as an outlier.
FAILURE = -1.5

_TIE = 1e-12  # relative differences below this are rounding error
_LOGIT_PER_DEVIATION = 1.7
_IQR_PER_DEVIATION = 1.35
_RANK_SHARE = 0.25
_LEEWAY = 1.0


def standardise(scores: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return scores in robust standard deviations of the reference scores. NaN is a failure.

    Ranks alone would lose the sizes that let effects add up, and sizes alone would let one outlier
    or one early leap hide all else. So a size may stray only `_LEEWAY` from what its rank implies,
    and the rank keeps a share of its own, by which the smallest gain still counts.
    """
    ordered = np.sort(reference[~np.isnan(reference)])
    values = np.zeros(len(scores))
    if len(ordered):
        share = _share_below(scores, ordered)
        values = np.log(share / (1 - share)) / _LOGIT_PER_DEVIATION
        low, middle, high = ordered[np.arange(1, 4) * len(ordered) // 4]
        with np.errstate(over="ignore"):
            if _TIE * abs(middle) < high - low < np.inf:
                sizes = (scores - middle) / (high - low) * _IQR_PER_DEVIATION
                values += (1 - _RANK_SHARE) * np.clip(sizes - values, -_LEEWAY, _LEEWAY)
    return np.where(np.isnan(scores), FAILURE, values)


def standardise_gains(gains: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Scale changes in score to between -2 and 2, by the rank of their size. Zero stays zero."""
    sizes = np.abs(reference)
    share = _share_below(np.abs(gains), np.sort(sizes[sizes > 0]))
    return np.where(np.isnan(gains), FAILURE / 2, 2 * np.sign(gains) * share)


def _share_below(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Return each value's mid-rank in `ordered`, as a share strictly between 0 and 1."""
    slack = _TIE * np.abs(values)
    with np.errstate(over="ignore"):
        below = np.searchsorted(ordered, values - slack, "left")
        through = np.searchsorted(ordered, values + slack, "right")
    return (below + through + 0.5) / (2 * len(ordered) + 1)
