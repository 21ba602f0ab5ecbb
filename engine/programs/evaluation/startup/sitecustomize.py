"""Runs first in each Python that confined code starts, to seed it and to note its refusals.

That Python need not have evogrove, so the two modules are loaded by their paths.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def _load(spec: ModuleSpec | None) -> Any:
    if spec is None or spec.loader is None:
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _start() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120
    package = [os.path.dirname(here)]  # noqa: PTH120
    # This file hides the installation's own of the same name.
    _load(PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here]))
    if scratch := os.environ.get("EVOGROVE_SCRATCH"):
        _load(PathFinder.find_spec("seeding", package)).seed_subprocess()
        if os.environ.get("EVOGROVE_WATCH"):
            _load(PathFinder.find_spec("refusals", package)).RefusalLog(scratch).watch()


if __name__ == "sitecustomize":
    _start()
