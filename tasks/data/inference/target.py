"""Reads the target as classes or a number, picks the positive class, and checks it is learnable."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Column, Dataset
from evogrove.engine.forest.runtime.encoding import (
    MISSING_WORDS,
    TRUTH_WORDS,
    cell_text,
    column_values,
    loose_text,
)
from evogrove.engine.text.wording import counted
from evogrove.tasks.data.formats.table import Table, listed
from evogrove.tasks.data.inference.codes import codes_for_missing
from evogrove.tasks.data.inference.columns import ColumnReader
from evogrove.tasks.data.inference.spellings import count_cells
from evogrove.tasks.data.inference.whole_targets import may_be_codes, with_target_decided
from evogrove.tasks.data.settings import DataSettings

FOLDS = 3
MIN_ROWS = 10
FEW_VALUES = 10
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
    undecided: bool
    """These whole numbers may be codes or a quantity, and the inputs help to tell which."""

    def settled(self, dataset: Dataset) -> Dataset:
        """Return the data set that was built on this target, with classes if it holds codes."""
        return with_target_decided(dataset) if self.undecided else dataset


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
    if values is not None and not labels and settings.target_type != "classes":
        values = _without_codes_for_missing(reader, name, values)
    kind = "classes" if values is None else _kind(values[training], settings, labels)
    classes: list[Label] = []
    if values is None or kind == "classes":
        classes, values = _classes(reader, name, values, sizes[0])
    elif settings.positive != "" or settings.rare_classes in ("drop", "merge"):
        others = settings.given().keys() - {"positive", "rare_classes"}
        settings.allow_only(others, "a number target")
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
        classes, values = _handle_unseen(tables[-1], classes, values, training, notes)
        classes, values = _handle_rare(name, classes, values, training, least, settings, notes)
        classes, values = _positive_last(classes, values, training, settings, notes)
    kept = np.split(~np.isnan(values), np.cumsum(sizes)[:-1])
    if not kept[-1].any():
        raise UserError(f"The test file {tables[-1].source} has no row with a value for {name!r}.")
    return Target(tuple(classes), values[~np.isnan(values)], kept, kind == "auto")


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


def _without_codes_for_missing(reader: ColumnReader, name: str, values: np.ndarray) -> np.ndarray:
    seen = values[~np.isnan(values)]
    if name in reader.numbers or not len(seen) or not (found := codes_for_missing(seen)):
        return values
    reader.notes.append(
        f"The target {name!r} has {listed(found)}, which was read as a code for missing. "
        f"`numbers: [{name}]` keeps it as a value."
    )
    return np.where(np.isin(values, found), np.nan, values)


def _kind(values: np.ndarray, settings: DataSettings, labels: bool) -> str:
    """Return the `target_type` of numbers. It stays `auto` if that takes a look at the inputs."""
    if settings.target_type != "auto":
        return settings.target_type
    values = values[~np.isnan(values)]
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2 or (labels and np.median(counts) > 1 and not (distinct % 1).any()):
        return "classes"
    if not may_be_codes(values):
        return "number"
    return "classes" if settings.rare_classes in ("drop", "merge") else "auto"


def _classes(
    reader: ColumnReader, name: str, numbers: np.ndarray | None, task_rows: int
) -> tuple[list[Label], np.ndarray]:
    if numbers is not None:
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if len(distinct) > 2 and reader.settings.target_type == "auto":
            reader.notes.append(
                f"The target {name!r} is read as classes; "
                "`target_type: number` predicts it as a number."
            )
        codes = np.where(np.isnan(numbers), np.nan, np.searchsorted(distinct, numbers))
        return [int(value) if value % 1 == 0 else value for value in distinct.tolist()], codes
    cells = reader.table.columns[name]
    if cells.dtype.kind == "b":
        return [False, True], cells.astype(np.float64)
    absent = {"", "nan"} if name in reader.categories else MISSING_WORDS
    # A column matches its levels loosely, so a spelling that is left out here joins its label.
    counts = count_cells(cells[:task_rows])
    stopped = {text for text in counts if text[1:] and text[-1] == "." and text[:-1] in counts}
    labels = Counter({text: count for text, count in counts.items() if text not in stopped})
    known = set(map(loose_text, labels))
    more = count_cells(cells[task_rows:])
    labels.update({text: count for text, count in more.items() if loose_text(text) not in known})
    if stopped := stopped | {text for text in more if text.endswith(".") and text not in labels}:
        reader.notes.append(f"Ignored the full stop in the labels {listed(sorted(stopped))}.")
    column = reader.category(name, labels, absent)
    return list(column.levels), column_values(column.model_dump(), cells)


def _recode(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.append(codes, np.nan)[np.nan_to_num(values, nan=-1).astype(int)]


def _count(values: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(values[~np.isnan(values)].astype(int), minlength=classes)


def _handle_unseen(
    test: Table, classes: list[Label], values: np.ndarray, training: np.ndarray, notes: list[str]
) -> tuple[list[Label], np.ndarray]:
    """Deal with the labels that only the test file has, which no model can predict."""
    unseen = _count(values[training], len(classes)) == 0
    if not unseen.any():
        return classes, values
    counts = _count(values[~training], len(classes))
    known = [label for label, new in zip(classes, unseen, strict=True) if not new]
    found = (
        f"The test file {test.source} has labels that the task file lacks, in "
        f"{counts[unseen].sum():,} of its {counted(counts.sum(), 'row')}: "
        f"{listed(classes[code] for code in np.flatnonzero(unseen))}."
    )
    if 2 * counts[unseen].sum() > counts.sum():
        raise UserError(f"{found} Write them as the task file does, which has {listed(known, 10)}.")
    if len(known) > 2:
        notes.append(f"{found} No model can predict them, so they count as errors.")
        return classes, values
    notes.append(f"{found} Those rows are left out, since the score is of two classes.")
    return known, _recode(values, np.where(unseen, np.nan, np.cumsum(~unseen) - 1.0))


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
    if settings.rare_classes == "keep":
        if 2 * (alone := int((counts == 1).sum())) > counts.sum():
            remedy = "" if isinstance(classes[0], str) else ", or set `target_type: number`"
            raise UserError(
                f"The target {name!r} has {alone:,} classes of one row each, in {counts.sum():,} "
                f"rows, so there is too little to learn from. Name another target{remedy}."
            )
        if counts[rare].any():
            notes.append(
                f"Some classes have too few rows to be in every fold, so the score says little of "
                f"them: {shown}. `rare_classes` can drop or merge them."
            )
        return classes, values
    common = [label for label, few in zip(classes, rare, strict=True) if not few]
    can_drop, can_merge = len(common) > 1, bool(common) and counts[rare].sum() >= least
    if not {"drop": can_drop, "merge": can_merge}.get(settings.rare_classes):
        remedies = {
            "set `rare_classes: keep` to use them as they are": True,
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
        notes.append(f"The positive class is {classes[not flip]!r}. Option `positive` changes it.")
    return (classes[::-1], 1 - values) if flip else (classes, values)
