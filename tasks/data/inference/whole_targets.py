"""Decides whether a target of whole numbers holds codes of classes or a quantity.

No one sign tells digits from ratings, so three signs vote: whether neighbouring values have
neighbouring inputs, the shape of the frequencies, and the name. A vote above 0 is for a quantity.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evogrove.engine.forest.dataset.column_roles import ColumnSigns
from evogrove.engine.forest.dataset.layouts import layout_of
from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.dataset.schema import Dataset
from evogrove.engine.forest.settings import NUMBER_METRICS
from evogrove.engine.text.wording import name_words

MAX_CLASSES = 1000
_FEW, _MANY = 10, 30
_ROWS_PER_VALUE = 200
_SAMPLE_CELLS = 4_000_000
_MAX_LEVELS, _MAX_STEPS, _MAX_FEATURES = 20, 50, 200
_CODE_NAME = re.compile(
    r"class|label|category|cat|code|id|type|kind|species|digit|cluster|group|segment|zip|postcode"
)
_QUANTITY_NAME = re.compile(
    r"(rating|star|score|quality|grade|count|cnt|quantity|qty|amount|total|age|year|day|hour"
    r"|minute|price|cost|sale|unit|visit)s?"
)

Vote = tuple[int, str]


class TargetGuess(str):
    """This note says how a target was read that could be read either way."""


def may_be_codes(values: np.ndarray) -> bool:
    """Tell whether the values are whole numbers that recur as often as classes do."""
    distinct, counts = np.unique(values, return_counts=True)
    whole = len(distinct) <= MAX_CLASSES and not (distinct % 1).any()
    return bool(whole and ((counts == 1).sum() <= 0.1 * len(values) or np.median(counts) > 2))


def with_target_decided(dataset: Dataset) -> Dataset:
    """Take a data set whose target `may_be_codes` and is a number so far, and decide what it is."""
    y = dataset.target[: dataset.task_rows]
    distinct, ranks, counts = np.unique(y, return_inverse=True, return_counts=True)
    signs = [_input_vote(dataset, distinct, ranks, counts), _frequency_vote(distinct, counts)]
    if not layout_of(dataset.schema).has_columns and len(distinct) <= _MANY:
        # Archives of series number their classes, often by size or by frequency.
        signs = [sign for sign in signs if sign[0] < 0]
    signs.append(_name_vote(dataset.schema.target))
    votes = sum(vote for vote, _ in signs)
    if len(distinct) <= _FEW:
        # Three or four classes are often in some order by chance, and cost little as classes.
        classes = votes < {3: 3, 4: 2}.get(len(distinct), 1)
    else:
        # With no votes either way, a short and well-filled run of numbers is classes.
        full = len(distinct) <= _MANY and counts.min() >= 4 and (np.diff(distinct) == 1).all()
        classes = votes < full
    reasons = [reason for vote, reason in signs if vote and (vote < 0) == classes]
    why = (
        " and ".join(reasons[:2]) or f"little says that it is {'ordered' if classes else 'a code'}"
    )
    return _read_as(dataset, classes, why)


def suited_to_metric(dataset: Dataset, metric: str | None) -> Dataset:
    """Let the user's metric overrule a guess of whether the target holds classes or a number."""
    guessed = any(isinstance(note, TargetGuess) for note in dataset.notes)
    classes = metric not in NUMBER_METRICS
    if metric is None or not guessed or classes == bool(dataset.schema.classes):
        return dataset
    return _read_as(dataset, classes, f"the metric is {metric}")


def _read_as(dataset: Dataset, classes: bool, why: str) -> Dataset:
    schema, target = dataset.schema, dataset.target
    if schema.classes:
        target = np.array(schema.classes, np.float64)[target.astype(int)]
    labels: tuple[int, ...] = ()
    if classes:
        distinct, codes = np.unique(target, return_inverse=True)
        labels, target = tuple(map(int, distinct)), codes.astype(np.float64)
    read, other = (f"{len(labels)} classes", "number") if classes else ("a number", "classes")
    note = TargetGuess(
        f"The target {schema.target!r} is read as {read}, since {why}. "
        f"`target_type: {other}` switches that."
    )
    notes = (note, *(old for old in dataset.notes if not isinstance(old, TargetGuess)))
    schema = schema.model_copy(update={"classes": labels})
    return replace(dataset, schema=schema, target=target, notes=notes)


def _name_vote(name: str) -> Vote:
    """Go by the last word that says anything, so that `store_count` is a count."""
    for word in reversed(name_words(name)):
        if _CODE_NAME.fullmatch(word):
            return -2, "its name suggests a code"
        if _QUANTITY_NAME.fullmatch(word):
            return 2, "its name suggests a quantity"
    return 0, ""


def _frequency_vote(distinct: np.ndarray, counts: np.ndarray) -> Vote:
    from scipy.stats import chi2

    steps = np.diff(distinct).astype(np.int64)
    if np.median(steps) >= 3 * np.gcd.reduce(steps) and np.median(counts) >= 5:
        return -1, "its values recur with uneven gaps between them"
    evenness = chi2.cdf(np.square(counts - counts.mean()).sum() / counts.mean(), len(counts) - 1)
    if evenness < 0.001:
        return -1, "its values are equally frequent"
    # The square root of a count has a standard error of one half.
    roots, peak = np.sqrt(counts), counts.argmax()
    slopes = (roots[peak:], roots[peak::-1])
    rebound = max((side - np.minimum.accumulate(side)).max() for side in slopes)
    if evenness > 0.999 and rebound < min(0.25 * np.ptp(roots), 3):
        return 1, "its frequencies fall away from one peak"
    return 0, ""


def _input_vote(
    dataset: Dataset, distinct: np.ndarray, ranks: np.ndarray, counts: np.ndarray
) -> Vote:
    """Compare the distance between the mean inputs of neighbouring values with that of any two.

    The ratio is near 1 for codes, and falls with the number of values for a quantity.
    """
    from scipy.stats import f as fisher

    # In a count, the rows with none may be a kind of their own.
    skipped = int(distinct[0] == 0 and len(distinct) > 4 and counts[0] > 2 * counts[1:].max())
    values = len(distinct) - skipped
    most = int(np.clip(_SAMPLE_CELLS // (len(dataset.inputs) * values), 3, _ROWS_PER_VALUE))
    parts = np.split(np.argsort(ranks, kind="stable"), np.cumsum(counts)[:-1])[skipped:]
    rows = np.concatenate([part[sample_rows(len(part), most)] for part in parts])
    sizes = counts[skipped:].clip(max=most)
    features = list(_features(dataset, rows))
    if not features or len(rows) < values + 5:
        return 0, ""
    x = np.stack(features, 1, dtype=np.float64)
    x = (x - x.mean(0)) / x.std(0)
    means = np.add.reduceat(x, np.cumsum(sizes) - sizes) / sizes[:, None]
    between = sizes @ np.square(means)
    noise = ((len(rows) - between) / (len(rows) - values)).clip(1e-9)
    chances = fisher.sf(between / (values - 1) / noise, values - 1, len(rows) - values)
    telling = np.argsort(-between)[: min((chances < 0.01 / len(features)).sum(), _MAX_FEATURES)]
    trend = _has_trend(means, sizes)
    if not telling.size:
        return trend, "it rises or falls with the inputs"
    means, noise = means[:, telling], noise[telling].sum()
    lengths = np.square(means).sum(1)
    # With these weights, sampling adds `noise` to every squared distance.
    weights = np.triu(1 / np.add.outer(1 / sizes, 1 / sizes), 1)
    distances = np.triu(weights * (np.add.outer(lengths, lengths) - 2 * means @ means.T) - noise, 1)
    on_a_line = weights * np.square(np.subtract.outer(range(values), range(values)))
    near, typical = weights.trace(1), distances.sum() / weights.sum()
    ratio = distances.trace(1) / near / typical
    error = noise * math.sqrt(3 * (values - 1) / len(telling)) / near / abs(typical)
    limit = max(0.25, math.sqrt(weights.sum() / on_a_line.sum()))
    if typical > 0 and ratio + error < limit:
        return 1 + (len(distinct) > 4), "neighbouring values have neighbouring inputs"
    if typical > 0 and ratio - 2 * error > limit and not trend:
        return -3, "neighbouring values have unrelated inputs"
    return trend, "it rises or falls with the inputs"


def _has_trend(means: np.ndarray, sizes: np.ndarray) -> int:
    """Return 1 if some input's means follow the values' order beyond what shuffled codes would."""
    from scipy.stats import f as fisher

    if (values := len(sizes)) < 5:
        return 0
    place = np.arange(values) - np.average(np.arange(values), weights=sizes)
    scale = (sizes @ np.square(place)) * (sizes @ np.square(means))
    share = min((np.square((sizes * place) @ means) / scale.clip(1e-300)).max(), 1 - 1e-12)
    effective = sizes.sum() ** 2 / (sizes @ sizes)
    freedom = max(effective - 2, 1)
    return int(fisher.sf(freedom * share / (1 - share), 1, freedom) < 0.001 / means.shape[1])


def _features(dataset: Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the columns of a table as ranks, or as marks of levels, or some steps of series."""
    if not layout_of(dataset.schema).has_columns:
        for series in dataset.inputs.values():
            flat = series.reshape(len(series), -1)
            steps = flat[np.ix_(rows, sample_rows(flat.shape[1], _MAX_STEPS))].T
            yield from steps[np.ptp(steps, axis=1) > 0]
        return
    for column in dataset.schema.columns:
        if column.kind == "id" or dataset.inputs[column.name].ndim > 1:
            continue
        values = dataset.inputs[column.name][rows]
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        # In a file sorted by its target, a row number would put any codes in order.
        signs = ColumnSigns(column, dataset.inputs[column.name][: dataset.task_rows], np.empty(0))
        if len(counts) == 1 or (len(counts) == len(rows) and signs.numbers_the_rows):
            continue
        if column.kind == "category":
            yield from (codes == level for level in np.argsort(-counts)[:_MAX_LEVELS])
        else:
            yield (np.cumsum(counts) - counts / 2)[codes]
