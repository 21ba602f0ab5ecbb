"""Tells the format of a data file from its suffix."""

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
    """Return the format of a data file, and refuse one that is missing or of no known format."""
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"{path.name} is not a data file: those end in {', '.join(FORMATS)}.")
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    return FORMATS[path.suffix.lower()]
