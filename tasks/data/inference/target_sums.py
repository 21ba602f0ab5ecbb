"""Finds a set of columns whose sum, with a sign for each, is the target to within rounding.

Cheap searches on a sample propose sets, and `_chance` then judges each on all rows. Only weights
of 1 and -1 count, apart from a date's unit of time, so a weighted law is never found.
"""

import math
from collections.abc import Iterator

import numpy as np

from evogrove.engine.forest.dataset.sampling import sample_rows

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 4_000_000
_MAX_POOL = 120
_PAIR_DRAWS, _PAIR_ROWS = 12, 8
_UNEXPLAINED = 0.03
"""Rounding may account for this share of the target's variance. More makes the sum a predictor."""
_PER_DAY = np.array([1 / 365.25, 12 / 365.25, 1 / 7, 1, 24, 1440, 86_400, 86_400_000])

Weights = dict[int, float]


def log_orderings(y: np.ndarray) -> float:
    """Return the log of the number of distinct orders of `y`. A shuffle gives any one as rarely."""
    counts = np.unique(y, return_counts=True)[1]
    return math.lgamma(len(y) + 1) - sum(math.lgamma(count + 1) for count in counts[counts > 1])


def find_sum(
    columns: list[np.ndarray], dates: np.ndarray, y: np.ndarray, max_chance: float
) -> Weights:
    """Return the weight of each column in a sum that gives `y`, or nothing if there is none.

    `dates` marks the columns that are in days. A target that has nothing to do with the columns
    gives a sum with a probability below `max_chance`.
    """
    if len(columns) < 2:
        return {}
    rows = sample_rows(len(y), min(_SAMPLE_ROWS, max(200, _SAMPLE_CELLS // len(columns))))
    x = np.stack([column[rows] for column in columns], 1, dtype=np.float64)
    # An amount that is mostly blank, such as a fee, is added as zero.
    sparse = (np.isnan(x).mean(0) > 0.5) & ~dates
    x[:, sparse] = np.nan_to_num(x[:, sparse])
    if np.ptp(y[rows]) == 0:
        return {}
    for weights in _proposals(x, dates, y[rows]):
        rest = y[rows] - x[:, list(weights)] @ list(weights.values())
        rest = rest[~np.isnan(rest)]
        if not rest.size or np.quantile(np.abs(rest - np.median(rest)), 0.9) > y[rows].std():
            continue
        terms = [np.nan_to_num(columns[j]) if sparse[j] else columns[j] for j in weights]
        searched = len(weights) * math.log(2 * len(columns) + len(_PER_DAY) * dates.sum())
        if _chance(terms, list(weights.values()), y) + searched < math.log(max_chance):
            return dict(sorted(weights.items()))
    return {}


def _proposals(x: np.ndarray, dates: np.ndarray, y: np.ndarray) -> Iterator[Weights]:
    known = ~np.isnan(x)
    means = np.nansum(x, 0) / known.sum(0).clip(1)
    centred = np.where(known, x - means, 0)
    spreads = np.sqrt(np.square(centred).sum(0))
    varied = np.flatnonzero(spreads > 1e-12 * np.abs(means))
    if len(varied) < 2:
        return
    paired: list[int] = []
    for pair in _nearest_pairs(x[:, varied], y):
        yield {int(varied[j]): sign for j, sign in pair.items()}
        paired += pair
    scaled = centred[:, varied] / spreads[varied]
    pool = np.arange(len(varied))
    if len(pool) > (room := min(_MAX_POOL, len(y) // 2)):
        first = [*np.flatnonzero(dates[varied])[: room // 4], *paired[: room // 4]]
        pool = _pursued(scaled, y - y.mean(), list(dict.fromkeys(first)), room)
    for kept, slopes in _eliminations(scaled[:, pool], known[:, varied[pool]], y):
        chosen = varied[pool[kept]]
        slopes = slopes / spreads[chosen]
        nearest = _PER_DAY[np.abs(np.abs(slopes)[:, None] / _PER_DAY - 1).argmin(1)]
        weights = np.copysign(np.where(dates[chosen], nearest, 1), slopes)
        if (np.abs(slopes / weights - 1) < 0.25).all():
            yield dict(zip(chosen.tolist(), weights.tolist(), strict=True))


def _nearest_pairs(x: np.ndarray, y: np.ndarray) -> Iterator[Weights]:
    """Propose the pair of columns that comes nearest to the target, on each of a few draws of rows.

    Two close columns, such as a start and an end, may each be uncorrelated with their difference.
    A neighbour search finds them without trying every pair, and a draw may miss gaps and typos.
    """
    from scipy.spatial import KDTree

    for seed in range(_PAIR_DRAWS):
        rows = sample_rows(len(y), _PAIR_ROWS, seed)
        wanted, steps = np.diff(y[rows]), np.diff(x[rows], axis=0).T
        usable = np.flatnonzero(np.isfinite(steps).all(1) & steps.any(1))
        if not (wanted.any() and usable.size):
            continue
        points, first = np.unique(np.r_[steps[usable], -steps[usable]], axis=0, return_index=True)
        reach = 0.25 * float(np.linalg.norm(wanted))
        distance, other = KDTree(points).query(wanted - points, distance_upper_bound=reach)
        if np.isfinite(distance[best := distance.argmin()]):
            negated, places = np.divmod(first[[best, other[best]]], len(usable))
            if places[0] != places[1]:
                yield dict(zip(usable[places].tolist(), (1.0 - 2 * negated).tolist(), strict=True))


def _pursued(x: np.ndarray, y: np.ndarray, chosen: list[int], room: int) -> np.ndarray:
    """Add to `chosen` the columns that best explain what is left of `y`, a few at a time."""
    while len(chosen) < room:
        basis = np.linalg.qr(x[:, chosen])[0]
        rest = y - basis @ (basis.T @ y)
        unexplained = (1 - np.square(basis.T @ x).sum(0)).clip(1e-12)
        gains = np.square(rest @ x) / unexplained
        gains[chosen] = -1
        chosen += np.argsort(-gains)[: min(2 + len(chosen) // 4, room - len(chosen))].tolist()
    return np.array(chosen)


def _eliminations(
    x: np.ndarray, known: np.ndarray, y: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield least-squares fits as (columns, slopes), each without the last one's idlest column.

    A fit uses the rows with no gap, once there are enough. Until then gaps hold the column's mean.
    """
    kept, gaps, fitted = np.arange(x.shape[1]), (~known).sum(1), -1
    gram = np.empty(0)
    while len(kept) > 1:
        exact = (gaps == 0).sum() >= len(kept) + 10
        rows = (gaps == 0) | (not exact)
        if rows.sum() != fitted:
            both, fitted = np.c_[x[rows], y[rows]], rows.sum()
            both -= both.mean(0)
            gram = both.T @ both
        # The ridge lets columns that repeat each other be fitted, and marks them as idle.
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)] + 1e-12 * np.eye(len(kept)))
        slopes = inverse @ gram[kept, -1]
        if exact and slopes @ gram[kept, -1] < 0.5 * gram[-1, -1]:
            return
        yield kept, slopes
        idlest = np.argmin(np.square(slopes) / np.abs(inverse.diagonal()))
        gaps -= ~known[:, kept[idlest]]
        kept = np.delete(kept, idlest)


def _chance(terms: list[np.ndarray], weights: list[float], y: np.ndarray) -> float:
    """Return the log probability that a shuffled `y` would be this near the sum, or 0 if it is far.

    One row in a hundred may be off, as a typo or a correction would be.
    """
    rest = y - sum(w * term.astype(np.float64) for w, term in zip(weights, terms, strict=True))
    rows = np.flatnonzero(~np.isnan(rest))
    if 2 * len(rows) < len(y):
        return 0
    error = np.abs(rest[rows] - np.median(rest[rows]))
    rows = rows[error <= np.quantile(error, 0.99, method="higher")]
    rows = rows[sample_rows(len(rows), 10 * _SAMPLE_ROWS)]
    x, y, rest = np.stack([term[rows] for term in terms], 1), y[rows], rest[rows]
    step = _rounding_step(y)
    steps = np.abs(weights) * [_rounding_step(column) for column in x.T]
    # Whole numbers beside a finer target are counts, which were never rounded.
    steps = np.r_[step, steps[(steps < 1) | (steps <= step)]]
    blur = 2.0**-22 * (np.abs(x).max(0) @ np.abs(weights) + np.abs(y).max())
    rounding = np.ptp(rest) <= steps.sum() + blur and rest.var() <= steps @ steps / 6 + blur**2
    needed = (rest[:, None] + x * weights).var(0).min() > 2 * rest.var()
    if not (rounding and needed and rest.var() < _UNEXPLAINED * y.var()):
        return 0
    # A row that is repeated is no further evidence.
    y = np.unique(np.c_[y, x], axis=0)[:, 0] if len(np.unique(y)) > 10 else y
    closeness = (len(y) - 1) / 2 * math.log(max(rest.var() / y.var(), 1e-30))
    return max(closeness, -log_orderings(y))


def _rounding_step(values: np.ndarray) -> float:
    """Return the largest round step, such as 0.01, 0.5 or 100, that divides every value, or 0."""
    values = np.unique(values).astype(np.float64)
    if len(values) < 3:
        return 0
    blur = 2.0**-23 * np.abs(values).max()
    for power in range(math.floor(math.log10(np.ptp(values))), -12, -1):
        for step in (5 * 10.0**power, 2.5 * 10.0**power, 10.0**power):
            if step < 4 * blur:
                return 0
            if np.abs(values - step * np.rint(values / step)).max() <= blur:
                return step
    return 0
