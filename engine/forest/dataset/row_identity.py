"""Recognises the rows that an earlier run searched, in a file that may have changed since.

A row is known by a hash of each of its cells, so the file may have gained or lost rows or columns,
or have been reordered, saved in another format or mended in a few columns.
"""

import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from evogrove.engine.forest.dataset.layouts import layout_of
from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.dataset.schema import Schema
from evogrove.engine.forest.runtime.encoding import cell_text

Cells = dict[str, np.ndarray]  # for each column's kind and name, a uint32 hash of each row's cell
_MAX_COLUMNS = 48
_MAX_KEYS = 3


def hash_cells(schema: Schema, inputs: Mapping[str, np.ndarray], target: np.ndarray) -> Cells:
    """Hash the target and the inputs by their meaning, whatever their codes and offsets."""
    labels = tuple(map(cell_text, schema.classes))
    cells = {f"{'category' if labels else 'number'} {schema.target}": _hashed(target, labels)}
    if not layout_of(schema).has_columns:
        # Padding is zeros, which add nothing to a sum.
        name, series = next(iter(inputs.items()))
        bits = (series + 0).reshape(len(series), -1).view(np.uint32)
        return cells | {name: bits.sum(1, dtype=np.uint32)}
    for column in schema.columns:
        values = inputs[column.name]
        if column.kind == "date":
            cells[f"date {column.name}"] = _hashed(
                np.floor(values + np.float64(column.offset) + 2e-3)
            )
        elif not column.offset and values.ndim == 1:
            cells[f"{column.kind} {column.name}"] = _hashed(values, column.levels)
    return cells


def _hashed(values: np.ndarray, levels: tuple[str, ...] = ()) -> np.ndarray:
    if levels:
        table = np.array([*(zlib.crc32(level.encode()) for level in levels), 0], np.uint32)
        return table[np.nan_to_num(values, nan=-1).astype(int)]
    return np.nan_to_num(values.astype(np.float32) + 0, nan=np.inf).view(np.uint32)


def were_searched(rows: Cells, searched: Cells) -> np.ndarray:
    """Return for each of `rows` whether it is among the `searched` rows of an earlier run."""
    count = len(next(iter(rows.values())))
    common = _most_varied_first({name: searched[name] for name in searched if name in rows})
    if not common:
        return np.zeros(count, bool)
    old = _keys(searched, common)
    distinct = len(np.unique(old))
    found = _matched(_keys(rows, common), old)
    if distinct < 0.9 * len(old):
        # Rows that often coincide match by chance too, as they do in a smaller fresh sample.
        return found if found.sum() == len(old) or found.mean() < 0.9 else np.zeros(count, bool)
    # A mended cell hides its row from the whole key, but not from the columns that lack it.
    names, keys = list[str](), 0
    for name in common:
        names.append(name)
        if len(np.unique(old := _keys(searched, names))) == distinct:
            found |= _matched(_keys(rows, names), old)
            names, keys = [], keys + 1
            if keys == _MAX_KEYS:
                break
    return found


def _most_varied_first(cells: Cells) -> list[str]:
    return sorted(cells, key=lambda n: -len(np.unique(cells[n][sample_rows(len(cells[n]), 5000)])))


def _keys(cells: Cells, names: list[str]) -> np.ndarray:
    key = np.zeros(len(cells[names[0]]), np.uint64)
    for name in names:
        key = (key + cells[name]) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
    return key


def _matched(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Mark as many of the `new` rows with each key as there are `old` rows with it."""
    order, old = np.argsort(new, kind="stable"), np.sort(old)
    ordered = new[order]
    earlier_copies = np.arange(len(new)) - np.searchsorted(ordered, ordered)
    found = np.empty(len(new), bool)
    found[order] = earlier_copies < np.searchsorted(old, ordered, "right") - np.searchsorted(
        old, ordered
    )
    return found


def write_cells(cells: Cells, folder: Path) -> None:
    """Store an ancestor's rows in `folder`, under a name that equal rows share."""
    names = _most_varied_first(cells)[:_MAX_COLUMNS]
    hashes = np.stack([cells[name] for name in names])
    folder.mkdir(exist_ok=True)
    np.savez(folder / f"{zlib.crc32(hashes.data):08x}.npz", names=np.array(names), hashes=hashes)


def read_cells(folder: Path) -> list[Cells]:
    ancestors = []
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as stored:
            ancestors.append(dict(zip(stored["names"].tolist(), stored["hashes"], strict=True)))
    return ancestors
