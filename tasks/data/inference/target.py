"""Reads the target as classes or a number, picks the positive class, and checks it is learnable."""

import re
from dataclasses import dataclass, replace

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Column
from evogrove.engine.forest.runtime.encoding import (
    MISSING_WORDS,
    TRUTH_WORDS,
    cell_text,
    column_values,
    loose_text,
)
from evogrove.engine.text.wording import counted
from evogrove.tasks.data.formats.table import Table, listed
from evogrove.tasks.data.inference.columns import ColumnReader
from evogrove.tasks.data.inference.spellings import count_cells
from evogrove.tasks.data.settings import DataSettings

FOLDS = 3
MIN_ROWS = 10
FEW_VALUES = 10
MANY_CLASSES = 30
"""Between these two counts, whole numbers are classes only if consecutive and none is rare."""
MERGED = "(other)"
_NEGATIVE = re.compile(r"(no|not|non)\b.*|neg(ative)?|normal|benign|healthy|absent|ham|<.*")

Label = str | int | float | bool


@dataclass(frozen=True)
class Target:
    classes: tuple[Label, ...]
    values: np.ndarray
    """This is the number or the class's code, as float64, for the rows of each table in turn."""
    kept: list[np.ndarray]
    """For each table, a mask matches the rows that `values` covers."""


def read_target(
    tables: list[Table],
    name: str,
    settings: DataSettings,
    notes: list[str],
    *,
    labels: bool = False,
) -> Target:
    """Read column `name` of the task's table and of any test table.

    `labels` says that the format itself calls the values classes.
    """
    sizes = [len(table) for table in tables]
    parts = [table.columns[table.require(name, "the target")] for table in tables]
    if len({part.dtype.kind for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    cells = np.concatenate(parts)
    places = np.concatenate([table.places for table in tables])
    source = " or ".join(table.source for table in tables)
    whole = replace(tables[0], source=source, columns={name: cells}, places=places, notes=notes)
    reader = ColumnReader(whole, settings)
    least = FOLDS + (len(tables) == 1)
    training = np.arange(len(cells)) < sizes[0]

    values = _numbers(reader, name)
    if values is not None and not _are_classes(values[training], settings, least, labels):
        others = settings.given().keys() - {"positive", "rare_classes"}
        settings.allow_only(others, "a number target")
        classes: list[Label] = []
    else:
        classes, values = _classes(reader, name, values)
    if (unknown := np.isnan(values)).any():
        notes.append(
            f"Left out {counted(int(unknown.sum()), 'row')} with no value for {name!r} "
            f"(first at {whole.where(unknown.argmax())})."
        )
    if (rows := int((training & ~unknown).sum())) < MIN_ROWS:
        raise UserError(
            f"{tables[0].source} has {counted(rows, 'row')} with a value for {name!r}; "
            f"a search needs at least {MIN_ROWS}."
        )
    if (first := values[training & ~unknown]).min() == first.max():
        only = classes[int(first[0])] if classes else first[0]
        raise UserError(
            f"The target {name!r} has one class only, {cell_text(only)!r}, so there is nothing to "
            "learn. Name another target, or add rows with another value."
        )
    if classes:
        classes, values = _handle_rare(name, classes, values, training, least, settings, notes)
        classes, values = _positive_last(classes, values, training, settings, notes)
    kept = np.split(~np.isnan(values), np.cumsum(sizes)[:-1])
    if not kept[-1].any():
        raise UserError(f"The test file {tables[-1].source} has no row with a value for {name!r}.")
    return Target(tuple(classes), values[~np.isnan(values)], kept)


def _numbers(reader: ColumnReader, name: str) -> np.ndarray | None:
    """Return the target as numbers, or None if it is text."""
    cells, wanted = reader.table.columns[name], reader.settings.target_type
    column: Column | None = Column(name=name, kind="number", missing=reader.missing)
    if cells.dtype.kind == "M":
        raise UserError(f"The target {name!r} holds dates. Predict a number, such as days elapsed.")
    if name in reader.categories or (cells.dtype.kind == "b" and wanted != "number"):
        return None
    if cells.dtype.kind not in "biufm":
        counts = count_cells(cells)
        # Among a few values, "none" or "unknown" is a class and 01 is its name.
        words = reader.present(counts, MISSING_WORDS)
        worded = any(re.fullmatch(r"0\d+|[^\d]+", text) for text in words)
        if wanted != "number" and worded and (wanted == "classes" or len(words) <= FEW_VALUES):
            return None
        column = reader.as_number(name, counts, column if wanted == "number" else None)
    return None if column is None else column_values(column.model_dump(), cells)


def _are_classes(values: np.ndarray, settings: DataSettings, least: int, labels: bool) -> bool:
    if settings.target_type != "auto":
        return settings.target_type == "classes"
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= 2:
        return True
    if (distinct % 1).any():
        return False
    if labels:
        return bool(np.median(counts) > 1)
    if len(distinct) <= FEW_VALUES:
        return bool(np.median(counts) >= least)
    consecutive = (np.diff(distinct) == 1).all()
    return len(distinct) <= MANY_CLASSES and counts.min() >= least and consecutive


def _classes(
    reader: ColumnReader, name: str, numbers: np.ndarray | None
) -> tuple[list[Label], np.ndarray]:
    if numbers is not None:
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if len(distinct) > 2 and reader.settings.target_type == "auto":
            reader.notes.append(
                f"The target {name!r} is read as {len(distinct)} classes; "
                "`target_type: number` predicts it as a number."
            )
        codes = np.where(np.isnan(numbers), np.nan, np.searchsorted(distinct, numbers))
        return [int(value) if value % 1 == 0 else value for value in distinct.tolist()], codes
    cells = reader.table.columns[name]
    if cells.dtype.kind == "b":
        return [False, True], cells.astype(np.float64)
    absent = {"", "nan"} if name in reader.categories else MISSING_WORDS
    column = reader.category(name, count_cells(cells), absent)
    return list(column.levels), column_values(column.model_dump(), cells)


def _recode(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.append(codes, np.nan)[np.nan_to_num(values, nan=-1).astype(int)]


def _count(values: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(values[~np.isnan(values)].astype(int), minlength=classes)


def _handle_rare(
    name: str,
    classes: list[Label],
    values: np.ndarray,
    training: np.ndarray,
    least: int,
    settings: DataSettings,
    notes: list[str],
) -> tuple[list[Label], np.ndarray]:
    counts = _count(values[training], len(classes))
    rare = counts < least
    if not rare.any():
        return classes, values
    which = [
        f"{cell_text(classes[n])[:40]!r} ({counted(counts[n], 'row')})" for n in rare.nonzero()[0]
    ]
    shown = ", ".join(which[:5]) + (f" and {len(which) - 5:,} more" if len(which) > 5 else "")
    common = [label for label, few in zip(classes, rare, strict=True) if not few]
    can_drop, can_merge = len(common) > 1, bool(common) and counts[rare].sum() >= least
    if not {"drop": can_drop, "merge": can_merge}.get(settings.rare_classes):
        remedies = {
            "set `rare_classes: drop` to leave those rows out": can_drop,
            "set `rare_classes: merge` to make them one class": can_merge,
            "set `target_type: number`": not isinstance(classes[0], str | bool),
            "add rows of it (`rare_classes: drop` would leave too few classes)": not can_drop,
        }
        raise UserError(
            f"The target {name!r} has a class too rare to split: {shown}. Each needs {least} "
            f"training rows, for {FOLDS} folds{' and the holdout' * (least > FOLDS)}. "
            f"To go on, {', or '.join(text for text, works in remedies.items() if works)}."
        )
    codes = np.cumsum(~rare) - 1.0
    if settings.rare_classes == "merge":
        notes.append(f"Merged the rare classes {shown} into {MERGED!r}.")
        merged = _recode(values, np.where(rare, len(common), codes))
        return [*map(cell_text, common), MERGED], merged
    rows = counted(int(_count(values, len(classes))[rare].sum()), "row")
    notes.append(f"Left out {rows} of the rare classes {shown}.")
    return common, _recode(values, np.where(rare, np.nan, codes))


def _positive_last(
    classes: list[Label],
    values: np.ndarray,
    training: np.ndarray,
    settings: DataSettings,
    notes: list[str],
) -> tuple[list[Label], np.ndarray]:
    if len(classes) != 2:
        settings.allow_only(settings.given().keys() - {"positive"}, f"{len(classes)} classes")
        return classes, values
    keys = [loose_text(label) for label in classes]
    if settings.positive != "":
        # YAML turns a bare `yes` into True.
        wanted = loose_text(settings.positive)
        matches = [
            (cell_text(label) == cell_text(settings.positive))
            + (key == wanted)
            + (TRUTH_WORDS.get(key, -1) == TRUTH_WORDS.get(wanted))
            for label, key in zip(classes, keys, strict=True)
        ]
        if not any(matches):
            raise UserError(
                f"Option positive cannot be {settings.positive!r}. Use one of {listed(classes)}."
            )
        flip = matches[0] > matches[1]
    else:
        leaning = [TRUTH_WORDS.get(key, 0.25 if _NEGATIVE.fullmatch(key) else 0.5) for key in keys]
        counts = _count(values[training], 2)
        by_name = leaning[0] > leaning[1] if leaning[0] != leaning[1] else counts[0] < counts[1]
        flip = isinstance(classes[0], str) and bool(by_name)
        notes.append(f"The positive class is {classes[not flip]!r}; `positive` names the other.")
    return (classes[::-1], 1 - values) if flip else (classes, values)
