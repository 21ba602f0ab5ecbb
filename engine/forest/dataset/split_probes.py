"""Tests whether a random split would flatter the score, with a quick forest on a sample."""

from collections.abc import Sequence

import numpy as np

from evogrove.engine.forest.dataset.sampling import sample_rows

_MAX_ROWS = 6000
_MAX_COLUMNS = 40
_RUN = 25  # rows of one entity, or in a row in time, that a sample keeps together
_LEAST_SHARE = 0.08  # of the squared error; a smaller flattery is not worth a stricter split
_LEAST_Z = 3.0


def later_rows_are_harder(
    inputs: Sequence[np.ndarray], times: np.ndarray, targets: np.ndarray
) -> bool:
    """Return whether rows are predicted worse from earlier rows than from as many of any time.

    `inputs` are the columns other than the time, and `targets` is (rows, T).
    """
    order = np.argsort(times, kind="stable")
    runs = sample_rows(-(-len(order) // _RUN), _MAX_ROWS // _RUN)
    rows = order[np.isin(np.arange(len(order)) // _RUN, runs)]
    x, y = np.column_stack([_matrix(inputs, rows), times[rows]]), targets[rows]
    # Equal rows stay together under any split, so they must not count for the random one.
    distinct = np.sort(np.unique(np.nan_to_num(x), axis=0, return_index=True)[1])
    x, y, rng = x[distinct], y[distinct], np.random.default_rng(0)
    strict, lax = [], []
    fifths = np.array_split(np.arange(len(y)), 5)
    for block in fifths[2 if len(y) < _MAX_ROWS // 3 else 3 :]:
        if len(block) < 4:
            return False
        test = rng.permutation(block)[: len(block) // 2]
        anywhere = rng.permutation(np.setdiff1d(np.arange(len(y)), test))[: block[0]]
        strict.append(_residuals(x[:, :-1], y, np.arange(block[0]), test))
        lax.append(_residuals(x, y, anywhere, test))
    return _is_flattery(np.concatenate(strict), np.concatenate(lax))


def new_entities_are_harder(
    inputs: Sequence[np.ndarray], entity: np.ndarray, targets: np.ndarray
) -> bool:
    """Return whether the errors on a new entity's rows could be cut by knowing its other rows.

    `entity` holds codes from 0.
    """
    rows = _whole_entities(entity, targets)
    x, y = _matrix(inputs, rows), targets[rows]
    distinct = np.unique(np.c_[np.nan_to_num(x), entity[rows], y], axis=0, return_index=True)[1]
    x, y, codes = (
        x[distinct],
        y[distinct],
        np.unique(entity[rows][distinct], return_inverse=True)[1],
    )
    fold = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % 3
    errors = np.empty_like(y)
    for index in range(3):
        own = _residuals(x, y, np.flatnonzero(fold != index), np.flatnonzero(fold == index))
        errors[fold == index] = own - own.mean(0)
    sums = np.stack([np.bincount(codes, error) for error in errors.T], 1)
    siblings = (sums[codes] - errors) / np.bincount(codes)[codes, None]
    slope = (siblings * errors).sum() / max(np.square(siblings).sum(), 1e-300)
    return slope > 0 and _is_flattery(errors, errors - slope * siblings)


def _whole_entities(entity: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Sample some rows of each of many entities. Those of a rare class come up more often."""
    rng = np.random.default_rng(0)
    counts = np.bincount(entity)
    unusual = np.bincount(entity, np.abs(targets).sum(1)) / counts
    turn = rng.exponential(size=len(counts)) / (unusual + 1e-9)
    order = np.lexsort((rng.random(len(entity)), turn[entity]))
    first = np.flatnonzero(np.r_[True, np.diff(entity[order]) != 0])
    place = np.arange(len(order)) - np.repeat(first, np.diff(first, append=len(order)))
    return order[place < _RUN][:_MAX_ROWS]


def _matrix(inputs: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    chosen = [inputs[index][rows] for index in sample_rows(len(inputs), _MAX_COLUMNS)]
    return np.column_stack([np.zeros(len(rows), np.float32), *chosen]).clip(-1e30, 1e30)


def _residuals(x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesRegressor  # It takes a second to import.

    trees = int(np.clip(60_000 // len(train), 16, 64))
    forest = ExtraTreesRegressor(trees, min_samples_leaf=3, max_features=0.6, random_state=0)
    forest.fit(x[train], y[train] if y.shape[1] > 1 else y[train, 0])
    return y[test] - forest.predict(x[test]).reshape(len(test), -1)


def _is_flattery(strict: np.ndarray, lax: np.ndarray) -> bool:
    """Return whether the `lax` residuals of the same rows are smaller, by more than noise."""
    loss = np.square(strict).sum(1)
    saved = loss - np.square(lax).sum(1)
    noise = saved.std() / np.sqrt(len(saved))
    return bool(saved.mean() > max(_LEAST_SHARE * loss.mean(), _LEAST_Z * noise))
