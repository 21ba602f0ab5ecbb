"""This module compiles checked lambdas in a scope that holds only the allowed names."""

import builtins
import inspect
import math
from collections.abc import Callable
from functools import lru_cache, wraps
from types import SimpleNamespace
from typing import Any

import torch

from evogrove.engine.forest.graph import vocabulary
from evogrove.engine.forest.runtime.interpreter import Compiled


def _never_in_place(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(torch.nn.functional, name)
    names = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    if "inplace" not in names:
        return function
    position = names.index("inplace")

    @wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if keywords.get("inplace") or any(arguments[position : position + 1]):
            raise ValueError(f"F.{function.__name__} with inplace set writes to its arguments")
        return function(*arguments, **keywords)

    return guarded


_SCOPE = {
    # torch's C++ side imports modules on first use through the calling frame's builtins. A lambda
    # cannot name __import__ itself.
    "__builtins__": {
        name: getattr(builtins, name) for name in (*vocabulary.BUILTINS, "__import__")
    },
    "torch": torch,
    "math": math,
    "F": SimpleNamespace(**{name: _never_in_place(name) for name in vocabulary.FUNCTIONAL}),
}


@lru_cache(maxsize=16384)
def compiled(source: str) -> Compiled:
    """Compile a lambda that `lambdas` has checked. Tracebacks show its source as the file name."""
    return eval(compile(f"lambda fit: {source}", source, "eval"), _SCOPE)
