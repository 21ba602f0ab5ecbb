"""Reads JSON Lines and ARFF, the text formats in which each line is a record of typed values."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import arff
import numpy as np

from evogrove.engine.errors import UserError
from evogrove.tasks.data.formats.arrays import typed_cells
from evogrove.tasks.data.formats.grid import is_figure
from evogrove.tasks.data.formats.table import (
    POINT_IF_SEEN,
    Omission,
    Table,
    check_size,
    unique_names,
)
from evogrove.tasks.data.formats.text_files import open_text
from evogrove.tasks.data.settings import DataSettings

BLOCK_ROWS = 2000
Record = tuple[int, dict[str, Any]]
"""A record is a line's number, and its values by name."""
_QUOTED = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_WORD = rf"""(?:{_QUOTED}|[^\s,{{}}"'][^\s,{{}}]*+)"""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_WORD})\s*(.*)")
_NOMINAL = re.compile(rf"\{{\s*{_WORD}(?:\s*,\s*{_WORD})*\s*\}}")
_ARFF_LAYOUT = (
    "ARFF needs @relation, @attribute lines, @data, and then on each line one value for each "
    "attribute, with commas between"
)
_ARFF_FAULTS: dict[type, str] = {
    arff.BadAttributeName: "an earlier attribute has this name",
    arff.BadAttributeType: "the type must be numeric, string, date, or a list such as {a, 'b c'}. "
    "Save the series of a relational attribute as a .ts file",
    arff.BadNominalValue: "a value is not among those that its @attribute line lists",
    arff.BadNumericalValue: "a numeric attribute has no number. Write ? for a missing one",
}


def read_json_lines(path: Path, settings: DataSettings) -> Table:
    with open_text(path, settings.encoding) as file:
        return _as_table(path.name, _json_records(path.name, file))


def _json_records(source: str, lines: Iterable[str]) -> Iterator[Record]:
    for number, text in enumerate(lines, 1):
        if (text := text.lstrip("\ufeff").strip()) and not text.startswith("```"):
            try:
                if not isinstance(record := json.loads(text), dict):
                    raise ValueError("it is no object")
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f"Cannot read line {number} of {source} ({text[:40]!r}): "
                    f"{str(error).partition(':')[0]}. Write one JSON object on each line, such as "
                    '{"size": 3, "kind": "a"}.'
                ) from None
            yield number, record


def _as_table(source: str, records: Iterator[Record]) -> Table:
    """Gather records into columns, a block at a time. A name that a record lacks is missing."""
    parts: dict[str, list[np.ndarray]] = {}
    places: list[int] = []
    nested: set[str] = set()
    while block := list(islice(records, BLOCK_ROWS)):
        names = dict.fromkeys(parts) | {name: None for _, record in block for name in record}
        check_size(source, len(places) + len(block), len(names))
        for name in names:
            cells = [record.get(name) for _, record in block]
            if name in nested or {list, dict} & set(map(type, cells)):
                nested.add(name)
                cells = []
            if name not in parts:
                parts[name] = [np.full(len(places), np.nan)]
            parts[name].append(typed_cells(cells))
        places += [number for number, _ in block]
    if not places:
        raise UserError(f"{source} has no rows of data.")
    table = Table(source, {}, np.array(places), "line", POINT_IF_SEEN)
    for key, name in zip(list(parts), unique_names(list(parts), table.notes), strict=True):
        if key in nested:
            table.notes.append(Omission(f"Left out column {name!r}, which holds lists or objects."))
        else:
            table.columns[name] = np.concatenate(parts.pop(key))
    return table


def read_arff(path: Path, settings: DataSettings) -> Table:
    """Read a dense or sparse ARFF file. Numbers that it declares as nominal are categories."""
    number, text = 0, ""

    def lines(file: Iterable[str]) -> Iterator[str]:
        nonlocal number, text
        for text in map(str.strip, file):
            number += 1
            yield _plain_declaration(text) if text.startswith("@") else text.removeprefix("```")

    with open_text(path, settings.encoding) as file:
        try:
            content = arff.load(lines(file), return_type=arff.DENSE_GEN)
            kinds = dict(content["attributes"])
            records = ((number, dict(zip(kinds, row, strict=True))) for row in content["data"])
            table = _as_table(path.name, records)
        except UnicodeError:
            raise
        except (arff.ArffException, ValueError) as error:
            if not number:
                raise UserError(f"{path.name} is empty.") from None
            fault = _ARFF_FAULTS.get(type(error), _ARFF_LAYOUT)
            raise UserError(
                f"Cannot read line {number} of {path.name} ({text[:60]!r}): {fault}."
            ) from None
    coded = [
        name
        for name, kind in zip(table.columns, kinds.values(), strict=True)
        if isinstance(kind, list) and all(map(is_figure, kind))
    ]
    return replace(table, categories=tuple(coded))


def _plain_declaration(text: str) -> str:
    """Rewrite a header line in the form that the library reads correctly.

    It takes no tab after a keyword and no dates, cuts the fraction off an `integer`, and needs
    exponential time to refuse a malformed list of values.
    """
    if not (match := _ATTRIBUTE.fullmatch(text)):
        return "@relation data" if text.lower().startswith("@relation") else text
    name, kind = match.groups()
    if kind.startswith("{"):
        return f"@attribute {name} {values[0] if (values := _NOMINAL.match(kind)) else '?'}"
    kind = re.split(r"\W", kind.lower())[0]
    kind = {"date": "string", "integer": "numeric"}.get(kind, kind)
    return f"@attribute {name} {kind}"
