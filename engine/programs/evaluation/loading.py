"""Runs a candidate's or a scorer's source as a module, inside the sandbox."""

import linecache
import sys
import traceback
from pathlib import Path
from types import CodeType, ModuleType


def run_module(code: CodeType, source: str, folder: Path | str) -> ModuleType:
    """Run `code` as a new module that is named after its file, and so is not `__main__`."""
    filename = code.co_filename
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = ModuleType(filename.removesuffix(".py"))
    module.__file__ = f"{folder}/{filename}"
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return module


def describe(error: BaseException, filename: str) -> tuple[str, int | None]:
    """Return the error in words, and the last line of `filename` that led to it."""
    name = next(kind.__name__ for kind in type(error).__mro__ if not kind.__name__.startswith("_"))
    if isinstance(error, SyntaxError) and error.filename == filename:
        return f"{name}: {error.msg}", error.lineno
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == filename]
    text = f"{name}: {error}".removesuffix(": ")[:2000]
    return text.encode(errors="replace").decode(), lines[-1] if lines else None
