"""Decides which parts of the Python installation and the system a confined process may read."""

import csv
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

_ENGINE = Path(__file__).resolve().parents[1]
_SYSTEM = (
    "/bin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/share/zoneinfo",
    "/etc/ld.so.cache",
    "/etc/localtime",
)


@dataclass(frozen=True)
class Access:
    """This is all that a process sees of the file system. A path stands for all beneath it."""

    runnable: tuple[str, ...]  # may be read and executed
    listable: tuple[str, ...]  # names may be listed, as imports need, but no file opened
    readable: tuple[str, ...]
    scratch: str
    gpu: bool


@lru_cache(maxsize=64)
def installation(
    hidden: tuple[str, ...], further: tuple[str, ...] = ()
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the runnable and the listable paths that cover the installation but not `hidden`."""
    # Of evogrove itself only the engine shows: the built-in scorers lie beside it.
    return carve([*_roots(), *map(Path, further)], [_ENGINE.parent, *map(Path, hidden)])


def carve(roots: Iterable[Path], hidden: list[Path]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return whole and listable paths that cover `roots` but not `hidden`. Rules can only allow.

    A folder with something hidden beneath it is replaced by its entries, and is listable only.
    A root that lies beneath something hidden is still covered.
    """
    whole: set[Path] = set()
    opened: set[Path] = set()
    pending = list(roots)
    while pending:
        path = pending.pop()
        if path in hidden or path in opened:
            continue
        if any(secret.is_relative_to(path) for secret in hidden):
            opened.add(path)
            pending += [entry for entry in path.iterdir() if not entry.is_symlink()]
        else:
            whole.add(path)
    return _outermost(whole), _outermost(opened)


def _outermost(paths: set[Path]) -> tuple[str, ...]:
    return tuple(sorted(str(path) for path in paths if paths.isdisjoint(path.parents)))


@cache
def _roots() -> list[Path]:
    # The prefix and the rest of sys.path are left out, since they may hold the user's own files.
    named: list[str | Path] = [
        *_SYSTEM,
        *site.getsitepackages(),
        *([site.getusersitepackages()] if site.ENABLE_USER_SITE else []),
        sysconfig.get_path("stdlib"),
        sys.executable,
        Path(sys.base_prefix, "lib"),
        Path(sys.prefix, "pyvenv.cfg"),
        _ENGINE,
        *(path for entry in sys.path for path in installed_in(Path(entry))),
    ]
    return [Path(name).resolve() for name in named if Path(name).exists()]


def installed_in(folder: Path) -> Iterator[Path]:
    """Yield what an installer put in a folder that a .pth file or PYTHONPATH made importable.

    Anything else there, such as the source of an editable install, is the user's own.
    """
    if folder.name in ("site-packages", "dist-packages"):
        yield folder
        prefix = folder.parent.parent.parent
        if (prefix / "conda-meta").is_dir():  # its packages link to libraries kept there
            yield prefix / "lib"
        return
    for record in folder.glob("*.dist-info/RECORD"):
        rows = csv.reader(record.read_text(errors="replace").splitlines())
        names = {row[0].partition("/")[0] for row in rows if row}
        # Installers share the last two with whatever else is in the folder.
        yield from (folder / name for name in names - {"", ".", "..", "bin", "__pycache__"})
