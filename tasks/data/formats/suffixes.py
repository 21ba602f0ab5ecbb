"""The kinds of data file, by suffix."""

from pathlib import Path

from evogrove.engine.errors import UserError

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    ".ts": "ts",
    ".npz": "npz",
}


def file_format(path: Path) -> str:
    """The format of a data file that exists."""
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"{path.name} is not a data file: those end in {', '.join(FORMATS)}.")
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    return FORMATS[path.suffix.lower()]
