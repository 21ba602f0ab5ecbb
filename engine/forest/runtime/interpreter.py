"""The search and exported models both call a graph's lambdas through this interpreter."""

from collections.abc import Callable, Mapping
from typing import Any

from evogrove.engine.forest.runtime.fit_apply import Fit

Compiled = Callable[[Fit], Callable[..., Any]]  # It takes a `fit` and returns the lambda.


class Interpreter:
    """An interpreter evaluates one lambda, with the inline nodes (callables, constants) it reads.

    They all share `fit`. `value_of` supplies every other parameter, such as `input` or a node.
    """

    def __init__(
        self, fit: Fit, inline: Mapping[str, Compiled], value_of: Callable[[str], Any]
    ) -> None:
        self._fit, self._inline, self._value_of = fit, inline, value_of
        self.inlined: dict[str, Any] = {}  # It holds the inline nodes evaluated so far.

    def call(self, compiled: Compiled) -> Any:
        function = compiled(self._fit)
        code = function.__code__
        return function(*map(self._argument, code.co_varnames[: code.co_argcount]))

    def _argument(self, name: str) -> Any:
        if name not in self._inline:
            return self._value_of(name)
        if name not in self.inlined:
            self.inlined[name] = self.call(self._inline[name])
        return self.inlined[name]
