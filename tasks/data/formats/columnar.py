"""Reads Parquet and Feather files, whose columns have types of their own."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from evogrove.engine.errors import UserError
from evogrove.tasks.data.formats.arrays import may_lose_digits, shared_texts
from evogrove.tasks.data.formats.table import Omission, Table, check_size, unique_names


def read_parquet(path: Path) -> Table:
    try:
        with pa.OSFile(str(path)) as source:
            file = pq.ParquetFile(source, pre_buffer=False)
            check_size(path.name, file.metadata.num_rows, len(file.schema_arrow))
            return _as_table(path.name, file.read(use_threads=False))
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path.name} as Parquet: {str(error).strip()}") from None


def read_feather(path: Path) -> Table:
    try:
        with pa.OSFile(str(path)) as source:
            return _as_table(path.name, feather.read_table(source, use_threads=False))
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path.name} as Feather: {str(error).strip()}") from None


def _as_table(source: str, stored: pa.Table) -> Table:
    check_size(source, *stored.shape)
    table = Table(source, {}, np.arange(1, len(stored) + 1))
    names, columns, notes = stored.column_names, stored.columns, table.notes
    del stored
    for name in unique_names(names, notes):
        # Each column is freed once it is converted, so that the table is never held twice.
        kind = str((cells := columns.pop(0)).type).partition("<")[0]
        if pa.types.is_nested(cells.type) or "binary" in kind:
            notes.append(Omission(f"Left out column {name!r}, whose cells are of type {kind}."))
        elif not name.startswith("__index_level_"):
            table.columns[name] = _as_array(cells)
        pa.default_memory_pool().release_unused()
    return table


def _as_array(cells: pa.ChunkedArray) -> np.ndarray:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        # Arrow cannot look values up in the string views that polars writes.
        plain = pa.large_string() if "string" in str(kind.value_type) else kind.value_type
        return _as_array(cells.cast(pa.dictionary(kind.index_type, plain)).cast(plain))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return cells.to_numpy().astype("datetime64[us]")
    if pa.types.is_duration(kind):
        return cells.to_numpy()
    if pa.types.is_decimal(kind):
        # A direct cast does not always give the nearest float.
        return np.array(cells.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_floating(kind):
        return np.array(cells.cast(pa.float64()))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        values = np.array(cells)
        blurred = values.dtype.kind == "f" and may_lose_digits(values)
        return np.array(cells.to_pylist(), dtype=object) if blurred else values
    if "string" in str(kind):
        return shared_texts(cells.cast(pa.large_string()).combine_chunks())
    return np.array([None if cell is None else str(cell) for cell in cells.to_pylist()], object)
