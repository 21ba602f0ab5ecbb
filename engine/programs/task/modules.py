"""Finds the task's own Python files that a program needs beside it."""

import re
from collections.abc import Iterable
from pathlib import Path

from evogrove.engine.programs.task.files import contents

_IMPORT = re.compile(
    r"""(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))"""
    r"""|(?:import_module|__import__)\(\s*["'](\w+)""",
    re.MULTILINE,
)


def _imported(source: str) -> set[str]:
    """Return the top-level names that `source` imports. It need not be valid Python."""
    listed = (name for match in _IMPORT.findall(source) for name in "".join(match).split(","))
    return {re.split(r"[.\s]", name.strip())[0] for name in listed}


def imported_files(home: Path, sources: Iterable[str]) -> list[Path]:
    """Return the modules in `home` that the sources import, directly or not, as relative paths.

    A package comes whole, with its data.
    """
    by_name: dict[str, list[Path]] = {}
    for path in contents(home):
        if len(path.parts) > 1 or path.suffix == ".py":
            by_name.setdefault(path.parts[0].removesuffix(".py"), []).append(path)
    found, unread = [], list(sources)
    while unread:
        for name in _imported(unread.pop()):
            paths = by_name.pop(name, [])
            code = [(home / p).read_text("utf-8", "replace") for p in paths if p.suffix == ".py"]
            found += paths if code else []
            unread += code
    return sorted(found)
