"""Serves calls in a candidate's process. The candidate can tamper with it, so nobody trusts it.

Each method answers {"value": ...}, or {"failure": kind, "cause": text, "line": number}.
"""

import errno
import gc
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evogrove.engine.programs.evaluation import loading, seeding
from evogrove.engine.programs.evaluation.refusals import CONFINED, is_refusal

FILENAME = "program.py"


class Callee:
    """A callee answers a call at once or, after `hold`, in the three steps that `timed` clocks.

    Those are `call`, which only keeps the arguments, then `go`, and then `fetch`.
    """

    _holding = False
    _held: Any = None  # kept until the next `hold`, since freeing it takes time
    _answer: Any = None

    def answer(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not self._holding:
            return self.answer(name, args, kwargs)
        self._holding, self._held = False, (name, args, kwargs)
        gc.freeze()  # or the function would pay for the collector's first look at its arguments
        if self._collecting:
            gc.enable()
        return {"value": None}

    def hold(self) -> dict[str, Any]:
        self._holding, self._held, self._answer = True, None, None
        self._collecting = gc.isenabled()
        gc.collect()
        gc.disable()
        return {"value": None}

    def go(self) -> dict[str, Any]:
        self._answer = answer = self.answer(*self._held)
        return {"value": None} if "value" in answer else answer

    def fetch(self) -> Any:
        return self._answer


class Candidate(Callee):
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
        seeding.seed_everything(seed, os.environ["HOME"])
        try:
            folder = os.getcwd()  # noqa: PTH109 - a fork copies each page that pathlib touches
            self._names = vars(loading.run_module(code, source, folder))
        except BaseException as error:  # noqa: BLE001 - the candidate's own, and its outcome
            return explain(error, FILENAME)
        return {"value": [name for name, value in self._names.items() if callable(value)]}

    def answer(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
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
    elif isinstance(error, OSError) and is_refusal(error):
        cause = f"{cause}. {CONFINED}"
    elif isinstance(error, ModuleNotFoundError | FileNotFoundError) and filename == FILENAME:
        cause = f"{cause}. Of the task's files, a program can use only those in public/."
    return {"failure": kind, "cause": cause, "line": line}
