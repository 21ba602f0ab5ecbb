"""Finds target leakage: columns from which the target can simply be read off."""

from collections.abc import Collection

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Column, Schema

MIN_ROWS = 20
SAMPLE_ROWS = 2000


def check_leaks(
    schema: Schema, inputs: dict[str, np.ndarray], target: np.ndarray, keep: Collection[str | None]
) -> list[str]:
    """Refuse a copy of the target, and warn of a column that determines it in another way.

    `target` covers the first rows of `inputs`, those of the task file.
    """
    notes: list[str] = []
    if len(target) < MIN_ROWS:
        return notes
    sample = np.arange(0, len(target), max(1, len(target) // SAMPLE_ROWS))
    sample = np.union1d(sample, [target.argmin(), target.argmax()])
    for column in schema.columns:
        values = inputs[column.name][: len(target)]
        if column.name in keep or not _relation(column, values[sample], target[sample], schema):
            continue
        relation = _relation(column, values, target, schema)
        if relation == "copy":
            raise UserError(
                f"Column {column.name!r} gives the target {schema.target!r} away: it is the same "
                f"values under other names or units. Set `drop: [{column.name}]`, or "
                f"`keep: [{column.name}]` if it will be known when you predict."
            )
        if relation:
            notes.append(
                f"Warning: column {column.name!r} gives the target away, since {relation}. Unless "
                f"it will be known when you predict, start again with `drop: [{column.name}]`."
            )
    return notes


def _relation(column: Column, values: np.ndarray, target: np.ndarray, schema: Schema) -> str:
    """Return "copy", or a clause that says how the column determines the target, or ""."""
    known = ~np.isnan(values)
    if len(schema.classes) == 2 and (np.all(known == target) or np.all(known != target)):
        return "it is missing for exactly one class"
    if 2 * known.sum() < len(values):
        return ""
    x, y = values[known].astype(np.float64), target[known]
    if x.min() == x.max() or y.min() == y.max():
        return ""
    order = np.lexsort((y, x))
    x, y = x[order], y[order]
    new_x, new_y = np.diff(x) != 0, np.diff(y) != 0
    distinct, outcomes = new_x.sum() + 1, len(np.unique(y))
    determines = not (new_y & ~new_x).any()
    recurring = 5 * distinct <= len(x)
    if schema.classes:
        if determines and distinct == outcomes == len(schema.classes):
            return "copy"
        if determines and recurring:
            return "each of its values goes with one class"
        if determines and column.kind != "category" and new_y.sum() == outcomes - 1:
            return "its ranges tell the classes apart without error"
        if recurring and distinct <= 2 * outcomes and _nearly_determines(new_x, new_y, y):
            return "its values go with one class in over 99% of rows"
        return ""
    if column.kind == "category":
        return "each of its values goes with one number" if determines and recurring else ""
    correlation = abs(np.corrcoef(x, y)[0, 1])
    if correlation > 1 - 1e-12:
        return "copy"
    rising, falling = np.diff(y) >= 0, np.diff(y[np.lexsort((-y, x))]) <= 0
    if distinct > MIN_ROWS and (rising.all() or falling.all()):
        return "it puts the rows in the target's own order"
    return f"their correlation is {correlation:.5f}" if correlation > 0.9999 else ""


def _nearly_determines(new_x: np.ndarray, new_y: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether each value's commonest class makes under 1% of a constant guess's errors."""
    starts = np.flatnonzero(np.r_[True, new_x | new_y])
    runs = np.diff(starts, append=len(y))
    right = np.maximum.reduceat(runs, np.flatnonzero(np.r_[True, new_x][starts])).sum()
    return bool(len(y) - right < 0.01 * (len(y) - np.bincount(y.astype(int)).max()))
