"""Chooses how a table is split: at random, by a time of record, by an entity, or by both.

A test file settles the question, since the folds then mirror it. Without one, a column that has
enough votes in `column_roles` is used if `split_probes` finds that ignoring it flatters the score.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset import split_probes
from evogrove.engine.forest.dataset.column_roles import ENOUGH_VOTES, ColumnSigns
from evogrove.engine.forest.dataset.layouts import layout_of
from evogrove.engine.forest.dataset.schema import Dataset
from evogrove.engine.forest.dataset.splits import split_rows
from evogrove.engine.forest.runtime.encoding import loose_text

_LEAST_ROWS = 30
_MAX_PROBES = 3
_MAX_CLASSES = 8
_FLATTERS = "because a random split would give too good a score"


def with_fitting_split(
    dataset: Dataset,
    *,
    find_time: bool = True,
    find_group: bool = True,
    keep: tuple[str, ...] = (),
    switch: str = "",
) -> Dataset:
    """Return a table without its row numbers, and with the times and groups that it needs.

    A time or group that the data set already has stays. `keep` names columns that stay inputs.
    Each decision gets a note that names the option which undoes it, or else `switch`.
    """
    rows = dataset.task_rows
    if not layout_of(dataset.schema).has_columns or rows < _LEAST_ROWS:
        return dataset
    table = _Table(dataset, rows)
    keep = tuple(name for name in dataset.inputs if loose_text(name) in map(loose_text, keep))
    clocks = table.clocks()
    clock = table.time_of_record(clocks) if find_time and dataset.times is None else None
    if clock and find_group and clock.days is None and not clock.monotone and not dataset.test_rows:
        # A number that starts again with each individual is that individual's own clock.
        clock = None if table.entity(None, clocks) else clock
    if clock:
        name = clock.column.name
        dataset = _if_splittable(dataset, _by_time(dataset, name, table.whole[name], switch))
    if find_group and dataset.groups is None and (entity := table.entity(dataset.times, clocks)):
        name = entity.column.name
        grouped = _by_group(dataset, name, table.whole[name], switch)
        unused = name not in keep and len(dataset.inputs) > 1
        dataset = _if_splittable(dataset, _without_input(grouped, name) if unused else grouped)
    spared = {dataset.time_column, *keep, *(c.column.name for c in clocks if c.is_clock)}
    for signs in table.signs:
        name = signs.column.name
        others = len(dataset.inputs) > 1 and name in dataset.inputs and name not in spared
        if others and signs.numbers_the_rows:
            note = (
                f"The model does not use {name!r}, which only numbers the rows. If it is a "
                f"measurement, set {switch or f'`keep: [{name}]`'}."
            )
            dataset = replace(_without_input(dataset, name), notes=(*dataset.notes, note))
    return dataset


class _Table:
    """The signs in every column of a data set, dropped ones included."""

    def __init__(self, dataset: Dataset, rows: int) -> None:
        self._dataset, self._rows = dataset, rows
        columns = [(c, dataset.inputs[c.name]) for c in dataset.schema.columns]
        columns = [(c, values) for c, values in (*columns, *dataset.aside) if values.ndim == 1]
        self.whole = {column.name: values for column, values in columns}
        y = dataset.target[:rows, None]
        if dataset.schema.classes:
            common = np.bincount(y[:, 0].astype(int)).argsort()[::-1]
            y = (y == common[: min(_MAX_CLASSES, len(common) - 1)]).astype(float)
        else:
            y = y.clip(*np.quantile(y, [0.001, 0.999]))
        self._targets = (y - y.mean(0)) / max(y.std(), 1e-300)
        self.signs = [ColumnSigns(c, values[:rows], self._targets) for c, values in columns]

    def _inputs(self, without: ColumnSigns) -> list[np.ndarray]:
        return [
            signs.values
            for signs in self.signs
            if signs is not without and signs.column.name in self._dataset.inputs
            if signs.column.kind != "id" and not signs.numbers_the_rows
        ]

    def clocks(self) -> list[ColumnSigns]:
        """Return the columns that look like a time of record, the likeliest first."""
        voted = [
            (signs.time_votes() or 2 * self._steps_a_series(signs), signs) for signs in self.signs
        ]
        likely = [pair for pair in voted if pair[0] >= ENOUGH_VOTES]
        likely.sort(key=lambda pair: (-pair[0], -len(pair[1].counts)))
        return [signs for _, signs in likely]

    def _steps_a_series(self, counter: ColumnSigns) -> bool:
        """Return whether a row number counts the steps of a process, whose inputs all wander."""
        if not (counter.numbers_the_rows and counter.ordered and counter.drifts):
            return False
        smooth = [
            np.nanmean(np.diff(x) ** 2) < 0.2 * np.nanvar(x) and np.mean(np.diff(x) != 0) > 0.5
            for x in self._inputs(counter)
        ]
        return 2 * sum(smooth) > len(smooth)

    def time_of_record(self, clocks: list[ColumnSigns]) -> ColumnSigns | None:
        if self._dataset.test_rows:
            dated = [s for s in self.signs if s.column.kind == "date" or s.time_votes() > 0]
            return next(filter(self._test_is_later, [*clocks, *dated]), None)
        for clock in clocks[:_MAX_PROBES]:
            times = _filled(clock.values)
            if split_probes.later_rows_are_harder(self._inputs(clock), times, self._targets):
                return clock
        return None

    def _test_is_later(self, clock: ColumnSigns) -> bool:
        test, known = self.whole[clock.column.name][self._rows :], _filled(clock.values)
        return len(clock.counts) >= 4 and bool(np.mean(test >= np.quantile(known, 0.99)) > 0.9)

    def entity(self, times: np.ndarray | None, clocks: list[ColumnSigns]) -> ColumnSigns | None:
        """Return the column of the individuals that new rows will not meet again, if any."""
        split_times = None if times is None else times[: self._rows]
        sure = [clock for clock in clocks if clock.days is not None or clock.is_clock]
        record = sure[0].values if sure and times is None else split_times
        time_columns = {clock.column.name for clock in sure}
        voted = [
            (signs.entity_votes([s.values for s in self.signs if s is not signs], record), signs)
            for signs in self.signs
            if signs.repeats and signs.column.name not in time_columns
            if split_times is None or not np.array_equal(signs.values, split_times)
            # A split in time already meets these again, just as later rows will.
            if split_times is None or not signs.persists(split_times)
        ]
        voted.sort(key=lambda pair: (-pair[0], len(pair[1].counts)))
        if self._dataset.test_rows:
            # Later rows bring new months, and rows beyond the range bring new numbers.
            plain = [s for _, s in voted if times is None and s.column.kind != "number"]
            likely = [signs for votes, signs in voted if votes >= ENOUGH_VOTES]
            return next(filter(self._test_is_new, [*likely, *plain]), None)
        for votes, signs in voted[:_MAX_PROBES]:
            inputs = self._inputs(signs) + ([signs.values] * (signs.column.kind == "number"))
            if votes >= ENOUGH_VOTES and split_probes.new_entities_are_harder(
                inputs, signs.levels[1], self._targets
            ):
                return signs
        return None

    def _test_is_new(self, entity: ColumnSigns) -> bool:
        """Return whether the test file's entities are new, where random rows' would not be."""
        test = self.whole[entity.column.name][self._rows :]
        new_by_chance = (entity.counts == 1).sum() / self._rows
        new = np.isin(test, entity.levels[0], invert=True).mean()
        return bool(
            new > 0.9 and 1 - new < 0.2 * (1 - new_by_chance) and new_by_chance ** len(test) < 1e-3
        )


def _filled(times: np.ndarray) -> np.ndarray:
    """Count a row with no time among the earliest, so that it is learned from and not scored."""
    return np.nan_to_num(times.astype(np.float64), nan=np.nanmin(times))


def _by_time(dataset: Dataset, name: str, values: np.ndarray, switch: str) -> Dataset:
    why = "as the test file's are" if dataset.test_rows else _FLATTERS
    note = (
        f"Models are scored on rows later in {name!r} than those that they learned from, {why}. "
        f"If new rows will not be later, start a run with {switch or '`time: none`'}."
    )
    return replace(dataset, times=_filled(values), time_column=name, notes=(note, *dataset.notes))


def _by_group(dataset: Dataset, name: str, values: np.ndarray, switch: str) -> Dataset:
    why = "as in the test file" if dataset.test_rows else _FLATTERS
    levels, groups = np.unique(values, return_inverse=True, equal_nan=False)
    note = (
        f"Models are scored on new values of {name!r}, {why}. The column has {len(levels):,} "
        "values, and is no input of the model. If new rows will have the same values, start a run "
        f"with {switch or '`group: none`'}."
    )
    return replace(dataset, groups=groups, group_column=name, notes=(note, *dataset.notes))


def _if_splittable(dataset: Dataset, stricter: Dataset) -> Dataset:
    """Return `stricter`, unless it leaves nothing to learn from, or nothing to score."""
    with suppress(UserError):
        if np.ptp(stricter.target[split_rows(stricter, 0).holdout]) or stricter.test_rows:
            return stricter
    name = stricter.group_column or stricter.time_column
    note = f"Rows are alike by {name!r}, but too few to split by it, so scores are too high."
    return replace(dataset, notes=(note, *dataset.notes))


def _without_input(dataset: Dataset, name: str) -> Dataset:
    schema = dataset.schema
    fewer = {
        "columns": tuple(column for column in schema.columns if column.name != name),
        "array_columns": schema.array_columns or tuple(column.name for column in schema.columns),
    }
    inputs = {key: values for key, values in dataset.inputs.items() if key != name}
    return replace(dataset, schema=schema.model_copy(update=fewer), inputs=inputs)
