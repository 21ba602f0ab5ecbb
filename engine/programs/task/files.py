"""Reads a task folder's files, within limits, and never through a link."""

import os
from collections.abc import Collection
from pathlib import Path

from evogrove.engine.errors import UserError

_MAX_TEXT_BYTES = 1_000_000
_MAX_FOLDER_BYTES = 4 * 2**30
_MAX_FOLDER_ENTRIES = 50_000
_LEFT_OUT = ("__pycache__", "openevolve_output")


def read_text(path: Path) -> str:
    refuse_link(path)
    try:
        if (size := path.stat().st_size) > _MAX_TEXT_BYTES:
            raise UserError(
                f"{path} takes {size:,} bytes, and the limit is {_MAX_TEXT_BYTES:,}. "
                "Move data into files of its own."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def refuse_link(path: Path) -> None:
    # A link could bring in a file from outside the allowed folders, or make the scorer public.
    if path.is_symlink():
        raise UserError(f"{path} is a symbolic link. Put a copy of what it points to in its place.")


def contents(folder: Path, skip: Collection[Path] = ()) -> list[Path]:
    """Return the relative paths of the files in `folder`, skipping folders that hold a `skip`.

    Virtual environments and hidden names, such as .git and .env, are left out.
    """
    files, size, entries = [], 0, 0
    for root, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and name not in _LEFT_OUT
            and not Path(root, name, "pyvenv.cfg").exists()
            and not any(each.is_relative_to(Path(root, name)) for each in skip)
        ]
        for path in (Path(root, name) for name in folders + names if not name.startswith(".")):
            refuse_link(path)
            entries += 1
            if path.is_file():
                files.append(path.relative_to(folder))
                size += path.stat().st_size
            if size > _MAX_FOLDER_BYTES or entries > _MAX_FOLDER_ENTRIES:
                raise UserError(
                    f"{folder} holds more than {_MAX_FOLDER_BYTES // 2**30} GB or "
                    f"{_MAX_FOLDER_ENTRIES:,} files, and each run keeps a copy of it. "
                    "Give the task a folder of its own."
                )
    return sorted(files)
