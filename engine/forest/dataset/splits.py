"""This module sets the holdout aside and splits the other rows into cross-validation folds.

Rows with equal inputs, or of one group, form a unit that is never split, so no model is scored on a
copy of a training row. Folds are stratified (EvoForest section 3) or follow time order.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Dataset
from evogrove.engine.forest.runtime.text import texts_of
from evogrove.engine.forest.settings import FOLDS
from evogrove.engine.text.wording import counted

HOLDOUT_PARTS = 5
INNER_FOLDS = 8
HELD_OUT, UNSCORED = -2, -3  # the folds of the holdout's rows; an ancestor searched the latter
_SLACK = 1.25  # A part may be this many times its share of the rows.


@dataclass(frozen=True)
class Splits:
    """Each array has one entry for each row of the data set."""

    holdout: np.ndarray
    unit: np.ndarray
    fold: np.ndarray
    """This fold scores the row. Every fold learns from the rows marked -1, and none scores them:
    the first rows in time order, and otherwise the only unit of a class."""
    inner: np.ndarray
    """This is the inner fold, or in time order the rank in time. `inner_folds` reads it."""
    notes: tuple[str, ...]


def split_rows(
    dataset: Dataset, seed: int, *, sealed: bool = True, searched: np.ndarray | None = None
) -> Splits:
    """Assign each row to the holdout, which depends on the data alone, or to a fold by `seed`.

    If `sealed` is false, no row of the task file is held out. `searched` marks the rows on
    which the starting graph was chosen. The holdout avoids them, and never scores them.
    """
    rows = len(dataset.target)
    searched = np.zeros(rows, bool) if searched is None else searched
    from_test_file = np.arange(rows) >= dataset.task_rows
    unit, notes = _units(dataset, from_test_file)
    labels = _labels(dataset)
    if dataset.test_rows or not sealed:
        holdout = from_test_file
    else:
        holdout = _partition(dataset, unit, ~from_test_file, HOLDOUT_PARTS, 0) == HOLDOUT_PARTS - 1
        uneven = not 1 / _SLACK <= holdout.mean() * HOLDOUT_PARTS <= _SLACK
        if dataset.times is None and (uneven or searched[holdout].any()):
            holdout = _unsearched_fifth(unit, searched, holdout)
        if labels is not None and holdout.any():
            holdout = _with_rare_classes(labels, unit, holdout, searched)
    if 0 < (overlap := int(searched[holdout].sum())) < holdout.sum():
        notes.append(
            f"The holdout's score omits {counted(overlap, 'row')} that an earlier run searched."
        )
    if dataset.times is None:
        alone = _sole_units(labels, unit, ~holdout)
        fold = _partition(dataset, unit, ~holdout & ~alone, FOLDS, seed + 1)
        fold[alone] = -1
    else:
        fold = _partition(dataset, unit, ~holdout, FOLDS + 1, seed + 1) - 1
    notes += _check(dataset, unit, holdout, fold, sealed)
    fold[holdout] = np.where(searched[holdout], UNSCORED, HELD_OUT)
    if dataset.times is None:
        inner = np.random.default_rng(seed).permutation(unit.max() + 1)[unit] % INNER_FOLDS
    else:
        inner = np.unique(_latest(unit, dataset.times), return_inverse=True)[1][unit]
    return Splits(holdout, unit, fold, inner, tuple(notes))


def fold_rows(fold: np.ndarray, index: int, in_time: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the training rows and of the test rows of one fold."""
    return np.flatnonzero(fold < index if in_time else fold != index), np.flatnonzero(fold == index)


def inner_folds(inner: np.ndarray, in_time: bool) -> np.ndarray:
    """Return the inner fold of each training row. In time order they are periods, latest first."""
    if not in_time:
        # A run that was stored with 4 inner folds has its rows in every second one.
        return inner * 2 if inner.max() < INNER_FOLDS // 2 else inner
    few_times = len(np.unique(inner)) < INNER_FOLDS
    periods = time_periods(inner, INNER_FOLDS)
    if few_times or len(np.unique(periods)) < INNER_FOLDS:
        periods = time_periods(inner.argsort(kind="stable").argsort(), INNER_FOLDS)
    return INNER_FOLDS - 1 - periods


def time_periods(times: np.ndarray, parts: int) -> np.ndarray:
    """Cut rows into `parts` periods of about equal size. Rows of one time stay together."""
    _, moment, counts = np.unique(times, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2)[moment] * parts // len(times)).astype(np.int64)


def _latest(unit: np.ndarray, times: np.ndarray) -> np.ndarray:
    latest = np.full(unit.max() + 1, -np.inf)
    np.maximum.at(latest, unit, times)
    return latest


def _labels(dataset: Dataset) -> np.ndarray | None:
    """Return the classes to spread over the parts, or None where time or deciles decide.

    A number that nearly always has one value counts as two classes: that value, and the rest.
    """
    if dataset.times is not None:
        return None
    if dataset.schema.classes:
        return dataset.target.astype(np.int64)
    unusual = dataset.target != np.median(dataset.target)
    return unusual.astype(np.int64) if unusual.mean() < 0.1 else None


def _sole_units(labels: np.ndarray | None, unit: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Mark those of `rows` whose unit holds all of some class, unless most of them do."""
    if labels is None:
        return np.zeros_like(rows)
    some = np.zeros(labels.max() + 1, np.int64)
    some[labels[rows]] = unit[rows]
    elsewhere = np.bincount(labels[rows], unit[rows] != some[labels[rows]])
    sole = rows & np.isin(unit, unit[rows][elsewhere[labels[rows]] == 0])
    return sole & (2 * sole.sum() <= rows.sum())


def _with_rare_classes(
    labels: np.ndarray, unit: np.ndarray, holdout: np.ndarray, searched: np.ndarray
) -> np.ndarray:
    """Leave the search a unit of every class, and give the holdout two classes if it can."""
    held = np.flatnonzero(holdout & ~np.isin(labels, labels[~holdout]))
    returned = np.isin(unit, unit[held[np.unique(labels[held], return_index=True)[1]]])
    if (holdout & ~returned & ~searched).any():
        holdout = holdout & ~returned
    scored = labels[holdout & ~searched]
    if len(np.unique(scored)) == 1:
        spare = ~holdout & ~searched & (labels != scored[0]) & ~_sole_units(labels, unit, ~holdout)
        if len(rows := np.random.RandomState(0).permutation(np.flatnonzero(spare))):
            holdout = holdout | (unit == unit[rows[np.bincount(unit)[unit[rows]].argmin()]])
    return holdout


def _unsearched_fifth(unit: np.ndarray, searched: np.ndarray, preferred: np.ndarray) -> np.ndarray:
    """Choose whole units that hold about a fifth of the rows, the least searched first."""
    sizes, wanted = np.bincount(unit), len(unit) / HOLDOUT_PARTS
    share = np.bincount(unit, searched) / sizes
    clean = sizes[share == 0].sum()
    if wanted / 2 <= clean <= wanted * _SLACK:
        return (share == 0)[unit]
    tiebreak = np.random.RandomState(0).random_sample(len(sizes))
    order = np.lexsort((tiebreak, np.bincount(unit, preferred) == 0, share))
    order = order[share[order] < 1] if share.min() < 1 else order
    chosen, total = np.zeros(len(sizes), bool), 0
    for index, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if total >= wanted:
            break
        if total + size <= wanted * _SLACK:
            chosen[index], total = True, total + size
    if not total:
        chosen[order[sizes[order].argmin()]] = True
    return chosen[unit]


def _row_hashes(dataset: Dataset) -> np.ndarray:
    hashed = {column.name: column.text for column in dataset.schema.columns if column.kind == "id"}
    ids = {name for name, text in hashed.items() if not text}
    names = [name for name in dataset.inputs if name not in ids] or list(dataset.inputs)
    rng = np.random.default_rng(0)
    hashes = np.zeros(len(dataset.target), np.uint64)
    for name in names:
        values = dataset.inputs[name]
        if name in hashed and (texts := texts_of(values)):
            values = texts.index.astype(np.float32)  # Unlike their hashes, these never collide.
        values = values.reshape(len(hashes), -1)
        factors = rng.integers(2**63, size=values.shape[1], dtype=np.uint64) * 2 + 1
        step = max(1, 2**20 // values.shape[1])
        for start in range(0, len(hashes), step):
            part = values[start : start + step]
            bits = np.where(np.isnan(part), np.float32("nan"), part + 0).view(np.uint32)
            mixed = bits * np.uint64(0x9E3779B97F4A7C15)
            hashes[start : start + step] += (mixed ^ (mixed >> 29)) @ factors
    return hashes


def _units(dataset: Dataset, from_test_file: np.ndarray) -> tuple[np.ndarray, list[str]]:
    hashes = _row_hashes(dataset)
    rows, task_rows = len(hashes), int((~from_test_file).sum())
    distinct = len(np.unique(hashes[~from_test_file]))
    notes = []
    repeated = (
        f"{task_rows - distinct:,} {'rows repeat' if task_rows - distinct > 1 else 'row repeats'} "
        "another row's inputs. Equal rows stay on one side of every split."
    )
    ties = [] if dataset.groups is None else [dataset.groups]
    if distinct < 200 and task_rows >= 10 * distinct:
        notes.append(
            f"The inputs take only {distinct} distinct values, so equal rows count as separate "
            "samples and may fall on both sides of a split."
        )
    else:
        # In time order a later repeat of the inputs is a new event, not a copy.
        ties.append(hashes if dataset.times is None else hashes + dataset.times.view(np.uint64))
        if distinct < task_rows and dataset.times is None:
            notes.append(repeated)
        if copies := int(np.isin(hashes[from_test_file], hashes[~from_test_file]).sum()):
            notes.append(
                f"The test file has {counted(copies, 'row')} with the same inputs as a row of the "
                "task file, which may flatter the holdout score."
            )
    unit = _joined(rows, ties)
    if dataset.groups is not None:
        # Equal rows can chain most groups into one. They are then taken for separate samples.
        groups = _joined(rows, [dataset.groups])
        if np.bincount(unit).max() > max(np.bincount(groups).max(), rows / 20):
            return groups, [note for note in notes if note != repeated]
    return unit, notes


def _joined(rows: int, ties: list[np.ndarray]) -> np.ndarray:
    """Number the sets of rows that are linked by equal values in any of `ties`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    every = np.arange(rows)
    firsts = [every]
    for tie in ties:
        _, first, inverse = np.unique(tie, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    links = (np.ones(rows * len(firsts), bool), (np.tile(every, len(firsts)), np.hstack(firsts)))
    return connected_components(coo_array(links, (rows, rows)), directed=False)[1]


def _partition(
    dataset: Dataset, unit: np.ndarray, rows: np.ndarray, parts: int, seed: int
) -> np.ndarray:
    """Assign the selected `rows` to `parts` parts, keeping units whole."""
    target = dataset.target[rows]
    _, first, inverse, sizes = np.unique(
        unit[rows], return_index=True, return_inverse=True, return_counts=True
    )
    if dataset.times is not None:
        part = time_periods(_latest(inverse, dataset.times[rows])[inverse], parts)[first]
    else:
        if (labels := _labels(dataset)) is None:
            stratum = np.digitize(target[first], np.quantile(target, np.linspace(0.1, 0.9, 9)))
            rare = np.zeros(len(first), bool)
        else:
            # A unit of several classes counts for the rarest of them.
            labels = labels[rows]
            counts = np.bincount(labels)
            stratum = labels[np.lexsort((counts[labels], inverse))[np.cumsum(sizes) - sizes]]
            rare = (np.bincount(stratum) <= 2 * parts)[stratum] & (sizes * 4 * parts <= len(target))
        # RandomState's stream is frozen, so the holdout is the same under every numpy.
        tiebreak = np.random.RandomState(seed % 2**32).random_sample(len(unit))[rows][first]
        # Units of similar size go to the parts in turn, so each part gets its share of rows.
        order = np.lexsort((tiebreak, -np.log2(sizes).astype(int), stratum))
        part = np.argsort(order) % parts
        if np.bincount(part, sizes).max() * parts > _SLACK * len(target) and sizes.max() > 1:
            part = _evenly(sizes, order[~rare[order]], part, parts)
    assigned = np.full(len(unit), HELD_OUT)
    assigned[rows] = part[inverse]
    return assigned


def _evenly(sizes: np.ndarray, order: np.ndarray, part: np.ndarray, parts: int) -> np.ndarray:
    """Deal the units in `order` again, the largest first, each to the part with the fewest rows."""
    part = part.copy()
    part[order] = parts
    loads = sorted((int(sizes[part == index].sum()), index) for index in range(parts))
    for unit in order[np.argsort(-sizes[order], kind="stable")].tolist():
        load, part[unit] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[unit]), loads[0][1]))
    return part


def _check(
    dataset: Dataset, unit: np.ndarray, holdout: np.ndarray, fold: np.ndarray, sealed: bool
) -> list[str]:
    """Refuse a split that leaves nothing to learn from, and note folds that cannot be scored."""
    what = "distinct rows" if dataset.groups is None else "groups"
    count = len(np.unique(unit[~holdout]))
    in_time = dataset.times is not None
    searched = dataset.target[~holdout]
    sides = [
        searched[side]
        for index in range(FOLDS)
        for side in fold_rows(fold[~holdout], index, in_time)
    ]
    if (sealed and not holdout.any()) or min(map(len, sides)) < 2 or count < FOLDS:
        unit_name = "distinct times" if in_time else what
        raise UserError(
            f"The data has too few {unit_name} to set a holdout aside and split the rest into "
            f"{FOLDS} folds. Give more rows, or a finer `group` or `time` column."
        )
    flat = np.array([np.ptp(side) == 0 for side in sides]).reshape(FOLDS, 2)
    found = (
        f"The target {dataset.schema.target!r} has a single value in {flat.any(1).sum()} of the "
        f"{FOLDS} folds"
    )
    # A number is standardised by its training rows, so they must vary in every fold.
    unlearnable = flat[:, 0].all() if dataset.schema.classes else flat[:, 0].any()
    if unlearnable or (flat.any(1).all() and not sealed):
        options = ["`time: none`"] * in_time + ["`group: none`"] * (dataset.groups is not None)
        other = f", or set {' and '.join(options)}" * bool(options)
        raise UserError(
            f"{found}, which leaves too little to learn from. Give more {what} with its rarer "
            f"values{other}."
        )
    return [f"{found}, so the search has little to go on."] if flat.any() else []
