"""Turns a column of cells, from Arrow or from Python, into the numpy array that a table holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.engine.forest.runtime.encoding import MISSING_WORDS

EXACT_FLOATS = 2**53
_MISSING = pc.SetLookupOptions(pa.array(sorted(MISSING_WORDS)))
_NULL = pa.scalar(None, pa.string())


def may_lose_digits(values: np.ndarray) -> bool:
    """Tell whether any value is so large that float64 may have dropped its last digits."""
    return bool((np.isfinite(values) & (np.abs(values) >= EXACT_FLOATS)).any())


def plain_numbers(cells: Sequence[str] | pa.Array, decimal: str) -> np.ndarray | None:
    """Return the texts as float64, or None unless each is missing or a bare number that fits."""
    texts = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    texts = pc.if_else(pc.is_in(pc.ascii_lower(texts), options=_MISSING), _NULL, texts)
    if decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
    try:
        values = np.array(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return None if may_lose_digits(values) else values


def shared_texts(cells: pa.Array) -> np.ndarray:
    """Return an object array in which equal texts are one object, so a repeat costs 8 bytes."""
    coded = cells.dictionary_encode(null_encoding="encode")
    return np.array(coded.dictionary.to_pylist(), dtype=object)[np.asarray(coded.indices)]


def typed_cells(cells: Sequence[Any]) -> np.ndarray:
    """Return Python's values as float64 if all are numbers that fit or blank, else as objects."""
    numbers = all(type(cell) in (float, int) or cell in ("", None) for cell in cells)
    if numbers and not any(EXACT_FLOATS <= abs(cell) < np.inf for cell in cells if cell):
        return np.array([None if cell == "" else cell for cell in cells], dtype=np.float64)
    seen: dict[object, object] = {}
    return np.fromiter(map(seen.setdefault, cells, cells), object, len(cells))
