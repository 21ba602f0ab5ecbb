"""Serves calls in a candidate's process. The candidate can tamper with it, so nobody trusts it.

Each method answers {"value": ...}, or {"failure": kind, "cause": text, "line": number}.
"""

import errno
import inspect
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evogrove.engine.programs.evaluation import loading

FILENAME = "program.py"
_CONFINED = (
    "Programs run in a sandbox with no network and no process pools, and can use only their "
    "working folder, the task's public/ folder and the installed packages."
)


class Candidate:
    def __init__(self, report: Callable[[Any], None]) -> None:
        self._names: dict[str, Any] = {}

    def load(self, source: str, seed: int, public: str, path: str) -> dict[str, Any]:
        """Run the program's top level, and answer with the names that can be called."""
        try:
            code = compile(source, FILENAME, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return explain(error, FILENAME) | {"failure": "syntax"}
        if public:
            Path("public").symlink_to(public)
            sys.path.append(public)
        sys.argv = [FILENAME]
        os.environ["PATH"] = path
        loading.seed_generators(seed)
        try:
            folder = os.getcwd()  # noqa: PTH109 - a fork copies each page that pathlib touches
            self._names = vars(loading.run_module(code, source, folder))
        except BaseException as error:  # noqa: BLE001 - the candidate's own, and its outcome
            return explain(error, FILENAME)
        return {"value": [name for name, value in self._names.items() if callable(value)]}

    def call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        function = self._names[name]
        try:
            return {"value": function(*args, **kwargs)}
        except BaseException as error:  # noqa: BLE001 - the candidate's own, and its outcome
            failure = explain(error, FILENAME)
            if failure["line"] is None and inspect.isfunction(function):  # a wrong signature
                failure["line"] = function.__code__.co_firstlineno
            return failure


def explain(error: BaseException, filename: str) -> dict[str, Any]:
    """Return the failure that `error` means, with its line in `filename`."""
    kind = "error"
    cause, line = loading.describe(error, filename)
    if isinstance(error, MemoryError):
        kind = "memory"
    elif isinstance(error, SystemExit):
        kind, cause = "crash", f"The program exited ({cause}). It must return its result."
    elif isinstance(error, OSError) and error.errno == errno.EFBIG:
        kind, cause = "disk", f"{cause}. The program's working folder is limited in size."
    elif isinstance(error, OSError) and _is_refusal(error):
        cause = f"{cause}. {_CONFINED}"
    elif isinstance(error, ModuleNotFoundError | FileNotFoundError) and filename == FILENAME:
        cause = f"{cause}. Of the task's files, a program can use only those in public/."
    return {"failure": kind, "cause": cause, "line": line}


def _is_refusal(error: OSError) -> bool:
    causes = (error, error.__context__)  # urllib wraps the error that it met
    return any(
        isinstance(cause, PermissionError | socket.gaierror)
        or getattr(cause, "errno", None) == errno.ENOSYS
        for cause in causes
    )
