"""Finds target leakage: columns from which the target can simply be read off.

A rule is a leak only if a shuffled target would hardly ever obey such a rule, in any column.
"""

import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.column_roles import ENOUGH_VOTES, ColumnSigns
from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.dataset.schema import Column, Dataset
from evogrove.tasks.data.formats.table import listed
from evogrove.tasks.data.inference.columns import is_id_name
from evogrove.tasks.data.inference.target_sums import find_sum, log_orderings

MIN_ROWS = 20
SAMPLE_ROWS = 1000
MAX_CHANCE = 1e-4
"""This bounds the probability that single columns, or sums, stop a run by chance."""
WARNING_CHANCE = 0.01
FEW_LEVELS = 10
MAX_BANDS = 30
"""A number with more values than this is no banding of a column, but a function of it."""
_MAX_SHOWN = 5


@dataclass(frozen=True)
class Leak:
    columns: tuple[str, ...]
    how: str
    """This clause says how the columns give the target away."""
    certain: bool = True

    def sentence(self, target: str) -> str:
        several = len(self.columns) > 1
        subject = f"Column{'s' * several} {listed(self.columns, 20)} give{'s' * (not several)}"
        return f"{subject} the target {target!r} away: {self.how}."


def check_leaks(dataset: Dataset, keep: Collection[str | None], drop: Sequence[str]) -> list[str]:
    """Refuse a table with a leak, and return warnings of what only comes close to one."""
    leaks, target = find_leaks(dataset, keep), dataset.schema.target
    if certain := [leak for leak in leaks if leak.certain]:
        names = [name for leak in certain for name in leak.columns if name not in keep]
        kept = sorted(filter(None, keep))
        found = [leak.sentence(target) for leak in certain[:_MAX_SHOWN]]
        found += [f"There are {len(certain) - _MAX_SHOWN:,} more."] * (len(certain) > _MAX_SHOWN)
        choice = (
            "if they will all be known when you predict. Of a sum, it is enough to drop one column."
            if any(leak.columns[1:] for leak in certain)
            else f"if {'they' if names[1:] else 'it'} will be known when you predict."
        )
        raise UserError(
            f"{' '.join(found)} Set `drop: {_option([*drop, *names])}`, or "
            f"`keep: {_option([*kept, *names])}` {choice}"
        )
    return [
        f"Warning: {leak.columns[0]!r} may give the target away, since {leak.how}. Unless it will "
        f"be known when you predict, start again with `drop: {_option([*drop, *leak.columns])}`."
        for leak in leaks[:_MAX_SHOWN]
    ]


def leak_notes(dataset: Dataset) -> list[str]:
    """Describe the leaks to a caller who has no options, and chooses the columns of X."""
    return [
        f"{leak.sentence(dataset.schema.target)} Leave out of X what will not be known when you "
        "predict."
        for leak in [leak for leak in find_leaks(dataset, ()) if leak.certain][:_MAX_SHOWN]
    ]


def _option(names: list[str]) -> str:
    """Write names as a YAML list that reads back as them."""
    bare = re.compile(r"(?!(yes|no|on|off|true|false|null)$)[^\W\d]\w*", re.IGNORECASE)
    texts = [n if bare.fullmatch(n) else json.dumps(n, ensure_ascii=False) for n in names[:200]]
    return f"[{', '.join(texts)}]"


def find_leaks(dataset: Dataset, keep: Collection[str | None]) -> list[Leak]:
    """Return the leaks in the rows of the task file, other than those that `keep` allows."""
    y = dataset.target[: dataset.task_rows]
    if len(y) < MIN_ROWS or np.ptp(y) == 0:
        return []
    columns = [(c, dataset.inputs[c.name][: len(y)]) for c in dataset.schema.columns]
    columns = [(column, values) for column, values in columns if values.ndim == 1]
    groups = None if dataset.groups is None else dataset.groups[: len(y)]
    classes = dataset.schema.classes
    leaks = list(_single_leaks(columns, y, bool(classes), groups))
    if not any(isinstance(label, str) for label in classes):
        amounts = np.array(classes, np.float64)[y.astype(int)] if classes else y
        alone = {leak.columns[0] for leak in leaks if leak.certain}
        leaks += _sum_leaks([pair for pair in columns if pair[0].name not in alone], amounts)
    return [leak for leak in leaks if not all(name in keep for name in leak.columns)]


def _sum_leaks(columns: list[tuple[Column, np.ndarray]], y: np.ndarray) -> Iterator[Leak]:
    columns = [pair for pair in columns if pair[0].kind in ("number", "date", "boolean")]
    for _ in range(_MAX_SHOWN):
        dates = np.array([column.kind == "date" for column, _ in columns])
        if not (weights := find_sum([values for _, values in columns], dates, y, MAX_CHANCE)):
            return
        added_first = sorted(weights, key=lambda place: weights[place] < 0)
        terms = [f"{'-+'[weights[j] > 0]} {columns[j][0].name!r}" for j in added_first]
        how = f"it follows from {' '.join(terms).removeprefix('+ ')}"
        yield Leak(tuple(columns[place][0].name for place in weights), how)
        columns = [pair for place, pair in enumerate(columns) if place not in weights]


@dataclass(frozen=True)
class _Rule:
    """This is a way in which one column settles the target."""

    how: str
    log_choices: float = math.inf
    """This is the log of the number of such rules. It is infinite for what is never a leak."""
    by_missing: bool = False
    recurs: bool = False  # Rows often share a value, as they do if it names an entity.
    distinct: int = 0
    """This counts the values, if the rule is no more than that each goes with one target."""


def _single_leaks(
    columns: list[tuple[Column, np.ndarray]], y: np.ndarray, classes: bool, units: np.ndarray | None
) -> Iterator[Leak]:
    # Rows off the commonest value join the sample, so that it has positives however rare they are.
    sample = sample_rows(len(y), SAMPLE_ROWS)
    unusual = np.flatnonzero(y != np.median(y[sample]))
    sample = np.union1d(sample, unusual[sample_rows(len(unusual), SAMPLE_ROWS // 10)])
    rules = []
    for column, x in columns:
        if not _rule(column, x[sample], y[sample], classes):
            continue
        if not (rule := _rule(column, x, y, classes)):
            continue
        signs = ColumnSigns(column, x, (y - y.mean())[:, None])
        if rule.recurs and _names_entities(signs, rule, len(np.unique(y)) * classes):
            if units is None or len(signs.counts) < units.max() + 1:
                units = signs.levels[1]
        elif rule.by_missing or not signs.numbers_the_rows:
            rules.append((column.name, x, rule))
    for name, x, rule in rules:
        # An entity's rows are one piece of evidence, as far as the column is the same in them.
        rows = np.arange(len(y))
        if units is not None:
            cells = units * len(y) + np.unique(x, return_inverse=True)[1]
            rows = np.unique(cells, return_index=True)[1]
        gaps = np.isnan(x[rows])
        orderings = log_orderings(gaps if rule.by_missing else y[rows][~gaps])
        chance = rule.log_choices + math.log(len(columns)) - orderings
        if chance < math.log(WARNING_CHANCE) or math.isinf(rule.log_choices):
            yield Leak((name,), rule.how, chance < math.log(MAX_CHANCE))


def _names_entities(signs: ColumnSigns, rule: _Rule, classes: int) -> bool:
    """Tell a column of patients, whose rows share a label, from the label under finer names."""
    if signs.entity_votes([], None) >= ENOUGH_VOTES:
        return True
    if rule.distinct <= max(FEW_LEVELS, 2 * classes):
        return False
    column = signs.column
    numbered = len({re.sub(r"\d+", "", level) for level in column.levels}) <= 1
    return numbered or is_id_name(column.name) or rule.distinct**2 > len(signs.values)


def _rule(column: Column, values: np.ndarray, target: np.ndarray, classes: bool) -> _Rule | None:
    """Return the rule by which the column settles the target on these rows, if there is one."""
    known = ~np.isnan(values)
    if not known.any():
        return None
    present, absent = target[known], target[~known]
    if absent.size:
        if classes and not np.isin(absent, present).any():
            choices = len(np.unique(target)) * math.log(2)
            return _Rule("the class decides whether it is missing", choices, by_missing=True)
        if absent.max() < present.min() or present.max() < absent.min():
            how = "it is missing exactly where the target is past a threshold"
            return _Rule(how, math.log(2), by_missing=True)
        if absent.size > present.size and np.ptp(absent):
            return None
    x, y = values[known].astype(np.float64), present
    if column.kind == "id" or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    order = np.lexsort((y, x))
    x, y = x[order], y[order]
    new_x, new_y = np.diff(x) != 0, np.diff(y) != 0
    distinct, outcomes = int(new_x.sum()) + 1, len(np.unique(y))
    determines, recurs = not (new_y & ~new_x).any(), 1.5 * distinct <= len(x)
    ordered = column.kind != "category"
    correlation = abs(np.corrcoef(x, y)[0, 1]) if ordered and not classes else 0
    orders = math.lgamma(outcomes + 1) if classes else math.log(2)
    if (classes and determines and distinct == outcomes) or correlation > 1 - 1e-12:
        return _Rule("it is the same values under other names or units", orders)
    monotone = ordered and ((np.diff(y) >= 0).all() or (np.diff(y[np.lexsort((-y, x))]) <= 0).all())
    banded = classes or (monotone and outcomes <= min(MAX_BANDS, distinct / 3))
    if determines and ordered and banded and new_y.sum() == outcomes - 1:
        how = "a threshold on it settles" if outcomes == 2 else "thresholds on it settle"
        return _Rule(f"{how} the target", orders, recurs=recurs)
    # A law gives one number for each value of another, so that alone is no leak.
    if determines and recurs and (classes or not ordered):
        choices = distinct * math.log(outcomes)
        how = f"each of its values goes with one {'class' if classes else 'number'}"
        return _Rule(how, choices, recurs=True, distinct=distinct)
    if classes:
        close = 5 * distinct <= len(x) and distinct <= 2 * outcomes and _nearly(new_x, new_y, y)
        return _Rule("its values go with one class in over 99% of rows") if close else None
    if monotone and distinct > MIN_ROWS:
        return _Rule("it puts the rows in the target's own order")
    return _Rule(f"their correlation is {correlation:.5f}") if correlation > 0.9999 else None


def _nearly(new_x: np.ndarray, new_y: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether each value's commonest class makes under 1% of a constant guess's errors."""
    starts = np.flatnonzero(np.r_[True, new_x | new_y])
    runs = np.diff(starts, append=len(y))
    right = np.maximum.reduceat(runs, np.flatnonzero(np.r_[True, new_x][starts])).sum()
    return bool(len(y) - right < 0.01 * (len(y) - np.bincount(y.astype(int)).max()))
