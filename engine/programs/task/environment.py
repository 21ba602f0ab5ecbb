"""Finds where a task's programs run: in the task's own Python or toolchain, or the server's."""

import importlib.util
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from evogrove.engine.errors import UserError

_OLDEST_MINOR = 10
_WELL_KNOWN = "numpy scipy sklearn torch networkx sympy mpmath pandas numba cvxpy shapely jax"
_TOOLING = ("pip", "setuptools", "wheel")
# What the system's compilers and interpreters read, beyond its programs and libraries.
_SYSTEM_TOOLS = (
    "/usr/include",
    "/usr/libexec",
    "/usr/share",
    "/usr/local/bin",
    "/usr/local/include",
    "/usr/local/go",
    "/etc/ssl/openssl.cnf",
    "/Library/Developer/CommandLineTools",
)


@dataclass(frozen=True)
class Environment:
    """`python` is the interpreter, or "" for the server's own. `path` is the value of PATH."""

    python: str
    path: str
    runnable: tuple[Path, ...]

    @classmethod
    def at(cls, prefix: Path | None, *, tools: bool) -> "Environment":
        """Describe the installation in `prefix`, if any. `tools` adds the system's compilers."""
        runnable = [Path(name) for name in _SYSTEM_TOOLS if tools and Path(name).exists()]
        folders = [str(Path(sys.executable).parent), "/usr/local/bin", "/usr/local/go/bin"]
        python = ""
        if prefix is not None:
            if not (prefix / "bin").is_dir():
                raise UserError(
                    f"The task's environment, {prefix}, has no bin folder. It must be a virtual "
                    "environment, a conda environment or a toolchain's installation."
                )
            runnable.append(prefix)
            folders.insert(0, str(prefix / "bin"))
            if os.path.lexists(prefix / "bin/python"):
                python = str(prefix / "bin/python")
                runnable += _base_installation(prefix)
        return cls(python, os.pathsep.join([*folders, os.defpath]), tuple(runnable))


def importable_packages(prefix: Path | None = None) -> list[str]:
    """List what a program can import: all of an environment, or the server's known packages."""
    if prefix is None or not (prefix / "bin/python").exists():
        return [name for name in _WELL_KNOWN.split() if importlib.util.find_spec(name)]
    records = prefix.glob("lib/python3*/site-packages/*.dist-info")
    return sorted({record.name.partition("-")[0] for record in records}.difference(_TOOLING))


def _base_installation(prefix: Path) -> list[Path]:
    """Return the interpreter and standard library that the environment was made from.

    They lie outside what the user allowed, so only what is plainly a Python is given.
    """
    interpreter = (prefix / "bin/python").resolve()
    bases = [interpreter.parent.parent]
    if (settings := prefix / "pyvenv.cfg").is_file():  # for one that was made with --copies
        homes = re.findall(r"(?m)^home *= *(.+)", settings.read_text("utf-8", "replace"))
        bases += [Path(home).parent for home in homes]
    libraries = [(base / "lib").resolve() for base in bases]
    libraries = [library for library in libraries if any(library.glob("python3*/os.py"))]
    if not (libraries and interpreter.is_file() and interpreter.name.startswith("python")):
        raise UserError(
            f"The Python that {prefix} was made from is gone, or is not Python 3. "
            "Make the environment again."
        )
    minors = [re.findall(r"\d+", each.name)[-1] for each in prefix.glob("lib/python3.[0-9]*")]
    if minors and max(map(int, minors)) < _OLDEST_MINOR:
        raise UserError(
            f"{prefix} has Python 3.{minors[0]}, and a task needs 3.{_OLDEST_MINOR} or later."
        )
    return [interpreter, *libraries]
