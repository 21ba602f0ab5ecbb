"""This module calls one term's lambda on a set of rows, and explains any failure."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from evogrove.engine.forest.execution.scope import compiled
from evogrove.engine.forest.execution.terms import Term
from evogrove.engine.forest.graph.lambdas import nearest
from evogrove.engine.forest.graph.structure import FITTING, OUTPUT
from evogrove.engine.forest.runtime.fit_apply import Fit, input_rows
from evogrove.engine.forest.runtime.interpreter import Interpreter

MAX_WIDTH = 50_000
_IS_FUNCTION = "returns a function; put @ before the node's name to make it a callable node"
Rows = slice | Tensor


class TermError(Exception):
    """A term cannot be evaluated. `culprits` are the alternatives that ran, innermost first."""

    def __init__(self, reason: str, culprits: tuple[str, ...] = (), memory: bool = False) -> None:
        super().__init__(reason)
        self.culprits = culprits
        self.memory = memory


def is_out_of_memory(error: BaseException) -> bool:
    # On the CPU, torch raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError)
        and ("DefaultCPUAllocator" in str(error) or "bad_alloc" in str(error))
    )


class InputView(Mapping[str, Tensor]):
    """This mapping gives some rows of every input, and gathers an input only when it is read."""

    def __init__(self, whole: Mapping[str, Tensor], rows: Rows) -> None:
        self._whole = whole
        self._rows = rows
        self.read: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.read:
            if name not in self._whole:
                hint = nearest(str(name), self._whole)
                raise KeyError(f"input[{name!r}] does not exist{hint}")
            self.read[name] = input_rows(self._whole[name], self._rows)
        return self.read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole)

    def __len__(self) -> int:
        return len(self._whole)


class Batch:
    """A batch is a set of rows, with every value that a lambda may be given for them."""

    def __init__(
        self,
        inputs: Mapping[str, Tensor],
        rows: Rows,
        count: int,
        value_of: Callable[[Term], Tensor],
        global_of: Callable[[Term, str], Tensor],
    ) -> None:
        self.input = InputView(inputs, rows)
        self.count = count
        self.value_of = value_of
        self.global_of = global_of

    def subset(self, rows: Tensor) -> "Batch":
        return Batch(
            self.input, rows, len(rows), lambda term: self.value_of(term)[rows], self.global_of
        )


def default_device(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context in which a lambda creates tensors, such as `torch.ones(3)`, on `device`."""
    return nullcontext() if torch.empty(0).device == device else device


def invoke(term: Term, batch: Batch, fit: Fit | None = None, **provided: Tensor) -> Tensor:
    """Return the term's value for the batch, or raise a TermError.

    A term that learns needs a `fit`. `provided` holds `y` and `residual` for the fitting nodes.
    """
    inline = {name: read for name, read in term.scope.items() if read.inline}

    def value_of(name: str) -> Any:
        if name == "input":
            return batch.input
        if name == "globals":
            return {
                key: batch.global_of(t, key) for t in (term, *inline.values()) for key in t.globals
            }
        return batch.value_of(term.scope[name]) if name in term.scope else provided[name]

    functions = {name: compiled(read.alternative.code.source) for name, read in inline.items()}
    interpreter = Interpreter(fit or Fit(), functions, value_of)
    try:
        value = interpreter.call(compiled(term.alternative.code.source))
    except Exception as error:
        raise _blamed(term, error) from error
    finally:
        # An inline node that is wrongly marked as callable, or not, caused its reader's error.
        for name, given in interpreter.inlined.items():
            if (alternative := inline[name].alternative).callable != callable(given):
                advice = "must return a function" if alternative.callable else _IS_FUNCTION
                raise TermError(advice, (alternative.id,))
    if fault := _shape_fault(term.alternative.node, value, batch.count):
        raise TermError(fault, (term.alternative.id,))
    return value


def _blamed(term: Term, error: Exception) -> TermError:
    by_source = {alternative.source: alternative.id for alternative in term.inlined}
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    culprits = tuple(by_source[name] for name in reversed(files) if name in by_source)
    if is_out_of_memory(error):
        return TermError("ran out of memory", culprits, memory=True)
    return TermError(describe_error(error), culprits)


def describe_error(error: Exception) -> str:
    message = str(error.args[0] if isinstance(error, KeyError) else error).strip()
    return f"raised {type(error).__name__}: {message.partition(chr(10))[0][:300]}"


def _shape_fault(node: str, value: Any, rows: int) -> str:
    if callable(value):
        return _IS_FUNCTION
    if not isinstance(value, Tensor):
        hint = "; take .values" if hasattr(value, "indices") else ""
        return f"returned a {type(value).__name__}, not a tensor{hint}"
    shape = tuple(value.shape)
    if shape[:1] != (rows,):
        return (
            f"gave shape {shape} for {rows} rows, but needs one row per sample. Reduce over the "
            "last dimensions only; for a statistic across rows use a fit helper in the same lambda"
        )
    if node in FITTING and (value.numel() != rows or value.is_complex()):
        return f"gave shape {shape} for {rows} rows, but weights must be real, of shape (rows,)"
    if node == OUTPUT:
        if value.is_complex():
            return "gave complex numbers; take .abs(), .real or .angle()"
        if len(shape) > 2 or 0 in shape:
            return f"gave shape {shape} for {rows} rows, but an output is (rows,) or (rows, k)"
        if value[0].numel() > MAX_WIDTH:
            return f"gave {shape[1]:,} columns; the limit is {MAX_WIDTH:,}"
    return ""
