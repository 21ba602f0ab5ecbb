"""Runs a candidate's or a scorer's source as a module, inside the sandbox."""

import linecache
import random
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_Random_seed = random.Random.seed


def run_module(code: CodeType, source: str, folder: Path | str) -> ModuleType:
    """Run `code` as a new module that is named after its file, and so is not `__main__`."""
    filename = code.co_filename
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = ModuleType(filename.removesuffix(".py"))
    module.__file__ = f"{folder}/{filename}"
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return module


def seed_generators(seed: int) -> None:
    """Seed the global generators, and those that are later made without a seed."""
    entropy = random.Random(f"entropy {seed}")

    def seed_or_draw(self: random.Random, a: Any = None, version: int = 2) -> None:
        _Random_seed(self, entropy.getrandbits(128) if a is None else a, version)

    random.Random.seed = seed_or_draw  # type: ignore[method-assign]
    random.seed(seed)
    with suppress(ImportError):  # a task's own Python may have no numpy
        import numpy as np

        np.random.bit_generator.randbits = entropy.getrandbits  # type: ignore[attr-defined]
        np.random.seed(seed % 2**32)


def describe(error: BaseException, filename: str) -> tuple[str, int | None]:
    """Return the error in words, and the last line of `filename` that led to it."""
    name = next(kind.__name__ for kind in type(error).__mro__ if not kind.__name__.startswith("_"))
    if isinstance(error, SyntaxError) and error.filename == filename:
        return f"{name}: {error.msg}", error.lineno
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == filename]
    text = f"{name}: {error}".removesuffix(": ")[:2000]
    return text.encode(errors="replace").decode(), lines[-1] if lines else None
