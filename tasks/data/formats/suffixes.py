"""Tells the format of a data file from its suffix, and unpacks a file that is compressed."""

import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath, PureWindowsPath
from tempfile import TemporaryDirectory

from evogrove.engine.errors import UserError

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    ".arff": "arff",
    ".ts": "ts",
    ".npz": "npz",
}
PACKED = (".gz", ".zip")
MAX_UNPACKED_BYTES = 8_000_000_000
MAX_RATIO = 100
"""A file may unpack to this many times its size, or to `SMALL_BYTES` if that is more."""
SMALL_BYTES = 200_000_000
# An encrypted zip gives RuntimeError, and so does an unknown method of compression.
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def file_format(path: PurePath) -> str:
    """Return the format of a data file that is not compressed, and refuse an unknown one."""
    if path.suffix.lower() not in FORMATS:
        raise UserError(
            f"{path.name} is not a data file: those end in {', '.join(FORMATS)}, and may be "
            "compressed, as in sales.csv.gz or sales.zip."
        )
    return FORMATS[path.suffix.lower()]


def data_name(path: Path) -> str:
    """Return a file's name without the suffixes of its format and its compression."""
    inner = PurePath(path.stem)
    return inner.stem if path.suffix.lower() in PACKED and _is_plain(inner) else path.stem


def is_data_file(path: Path) -> bool:
    """Tell whether a file is named as data, or is a zip that holds one data file."""
    if path.suffix.lower() == ".zip":
        with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
            return len(_data_members(archive)) == 1
    return _is_plain(PurePath(path.stem) if path.suffix.lower() == ".gz" else path)


def _is_plain(path: PurePath) -> bool:
    return path.suffix.lower() in FORMATS


def _data_members(archive: zipfile.ZipFile) -> list[str]:
    """Return the data files, ignoring hidden ones, and text files that only accompany others."""
    paths = {name: PureWindowsPath(name) for name in archive.namelist() if name[-1:] != "/"}
    names = [name for name, path in paths.items() if _is_plain(path) and path.name[0] != "."]
    return [name for name in names if not name.lower().endswith(".txt")] or names


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield the path itself, or a temporary copy of the data file that a .gz or a .zip holds."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.suffix.lower() not in PACKED:
        yield path
        return
    with TemporaryDirectory(prefix="evogrove-") as folder:
        try:
            copy = _unpack(path, Path(folder))
        except _DAMAGE as error:
            raise UserError(
                f"Cannot unpack {path.name}: {error}. Unpack it yourself, and give the data file."
            ) from None
        yield copy


def _unpack(path: Path, folder: Path) -> Path:
    limit = min(MAX_UNPACKED_BYTES, max(SMALL_BYTES, MAX_RATIO * path.stat().st_size))
    with ExitStack() as stack:
        if path.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            if len(names := _data_members(archive)) != 1:
                found = ", ".join(repr(name[:60]) for name in names[:5]) or "none"
                raise ValueError(f"a zip must hold one data file, and this holds {found}")
            copy, read = (
                folder / PureWindowsPath(names[0]).name,
                stack.enter_context(archive.open(names[0])).read,
            )
        else:
            copy, read = folder / path.stem, stack.enter_context(gzip.open(path)).read
        file_format(copy)
        with copy.open("wb") as file:
            while block := read(2**20):
                if file.tell() + len(block) > limit:
                    raise ValueError(
                        f"it holds over {limit:,} bytes, the limit for a file of its size"
                    )
                file.write(block)
    return copy
