"""Reads Parquet files, and large CSV files that are regular throughout, with DuckDB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.runtime.encoding import MISSING_WORDS, cell_text
from evogrove.tasks.data.formats.grid import Head, may_lose_digits, plain_numbers, shared_cells
from evogrove.tasks.data.formats.table import Omission, Table, check_size, unique_names

FETCH_CELLS = 2_000_000
MAX_CSV_COLUMNS = 2000
"""For a wider file, planning the query costs more than it saves."""
_CASTS = {
    **dict.fromkeys(("float", "double", "decimal"), "{}::DOUBLE"),
    **dict.fromkeys(("date", "timestamp", "timestamp_s", "timestamp_ms"), "{}::TIMESTAMP"),
    **dict.fromkeys(("timestamp_ns", "timestamp with time zone"), "{}::TIMESTAMP"),
    **dict.fromkeys(("boolean", "tinyint", "smallint", "integer", "bigint"), "{}"),
    **dict.fromkeys(("utinyint", "usmallint", "uinteger", "ubigint"), "{}"),
    "interval": "epoch({})",
}
_MISSING = ", ".join(f"'{word}'" for word in sorted(MISSING_WORDS))
_NO_NUMBER = f"if(lower(trim(coalesce({{0}}, ''))) IN ({_MISSING}), NULL, error('not a number'))"
_NUMBER = {
    ".": f"coalesce(try_cast({{0}} AS DOUBLE), {_NO_NUMBER})",
    ",": f"coalesce(try_cast(replace(replace({{0}}, '.', '?'), ',', '.') AS DOUBLE), {_NO_NUMBER})",
}


@contextmanager
def _connect(path: Path) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """Yield a connection that loads no extension, and a link to the file that is no glob or URL."""
    with TemporaryDirectory(prefix="evogrove-") as folder:
        link = Path(folder) / "data"
        link.symlink_to(path.resolve())
        config: dict = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(Path(folder) / "spill"),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield connection, str(link)


def _fetch(
    connection: duckdb.DuckDBPyConnection, source: str, params: list, selects: list[str], rows: int
) -> Iterator[np.ndarray]:
    """Fetch a few columns at a time, so that only those hold a separate string for each cell."""
    step = max(1, FETCH_CELLS // max(rows, 1))
    for start in range(0, len(selects), step):
        chosen = ", ".join(f"{sql} AS p{n}" for n, sql in enumerate(selects[start : start + step]))
        result = connection.execute(f"SELECT {chosen} FROM {source}", params)
        yield from map(_unmasked, result.fetchnumpy().values())


def _unmasked(cells: np.ndarray) -> np.ndarray:
    data, absent = np.ma.getdata(cells), np.ma.getmaskarray(cells)
    if data.dtype.kind == "O":
        return shared_cells(np.where(absent, np.array(None), data).tolist())
    if not absent.any():
        return data
    if data.dtype.kind == "M":
        return np.where(absent, np.datetime64("NaT", "us"), data)
    if data.dtype.kind == "b" or (data.dtype.kind in "iu" and may_lose_digits(data[~absent])):
        return np.where(absent, np.array(None), data.astype(object))
    return np.where(absent, np.nan, data)


def read_parquet(path: Path) -> Table:
    source = "read_parquet(?, hive_partitioning = false)"
    notes: list[str] = []
    with _connect(path) as (connection, link):
        try:
            fields = connection.execute(f"SELECT * FROM {source} LIMIT 0", [link]).description
            rows = connection.execute(f"SELECT count(*) FROM {source}", [link]).fetchall()[0][0]
            check_size(path.name, rows, len(fields))
            # DuckDB renames columns that differ only in case; a flat file's schema has them right.
            stored = connection.execute("SELECT name FROM parquet_schema(?)", [link]).fetchall()[1:]
            header = [field[0] for field in (stored if len(stored) == len(fields) else fields)]
            selects = {}
            for place, name in enumerate(unique_names(header, notes)):
                kind = fields[place][1].id
                if kind in ("list", "array", "struct", "map", "union", "blob"):
                    note = f"Left out column {name!r}, whose cells are of type {kind}."
                    notes.append(Omission(note))
                elif not name.startswith("__index_level_"):
                    selects[name] = _CASTS.get(kind, "{}::VARCHAR").format(f"#{place + 1}")
            cells = _fetch(connection, source, [link], list(selects.values()), rows)
            columns = dict(zip(selects, cells, strict=True))
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].replace(link, path.name)
            raise UserError(f"Cannot read {path.name} as Parquet: {cause}") from None
    return Table(path.name, columns, np.arange(1, rows + 1), notes=notes)


def read_regular_csv(
    path: Path, separator: str, head: Head, numeric: dict[int, str]
) -> Table | None:
    """Do the work of `grid.read_body` several times faster, or return None for an odd file."""
    if len(head.names) > MAX_CSV_COLUMNS:
        return None
    types = {f"c{place}": "VARCHAR" for place in range(len(head.names))}
    selects = [
        f"{_NUMBER[numeric[place]].format(name)} AS {name}" if place in numeric else name
        for place, name in enumerate(types)
    ]
    with _connect(path) as (connection, link):
        try:
            connection.execute(
                f"CREATE TABLE body AS SELECT {', '.join(selects)} FROM read_csv(?, delim = ?, "
                "columns = ?, skip = ?, header = false, auto_detect = false, quote = '\"', "
                "escape = '\"', hive_partitioning = false, buffer_size = 8000000)",
                [link, separator, types, head.last_line],
            )
        except duckdb.Error:
            return None
        rows = connection.execute("SELECT count(*) FROM body").fetchall()[0][0]
        check_size(path.name, rows, len(types))
        columns = list(_fetch(connection, "body", [], list(types), rows))
    empty = np.ones(rows, dtype=bool)
    for place in numeric:
        if may_lose_digits(columns[place]):
            return None
        empty &= np.isnan(columns[place])
    others = [columns[place] for place in range(len(columns)) if place not in numeric]
    for row in np.flatnonzero(empty):
        empty[row] = not any(cell_text(cells[row]) for cells in others)
    named = dict(zip(head.names, columns, strict=True))
    del columns, others
    table = Table(path.name, named, np.arange(1, rows + 1), "data row", notes=list(head.notes))
    table = table.without(empty, "of empty cells")
    return table if _starts_alike(table, head, numeric) else None


def _starts_alike(table: Table, head: Head, numeric: dict[int, str]) -> bool:
    """Tell whether DuckDB skipped the same lines, and read quotes the same way, as `csv` did."""
    samples = zip(*head.sample, strict=False)
    for place, (cells, sample) in enumerate(zip(table.columns.values(), samples, strict=False)):
        first = cells[: len(sample)]
        if place in numeric:
            expected = plain_numbers(sample, numeric[place])
            if expected is None or not np.array_equal(first, expected, equal_nan=True):
                return False
        elif list(map(cell_text, first)) != list(map(cell_text, sample)):
            return False
    return True
