"""Refinement trains globals by L-BFGS under a temporary head (EvoForest section 3, phase 1)."""

import hashlib
import math
import threading
import time
from collections.abc import Collection

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Split, sample_of
from evogrove.engine.forest.dataset.splits import INNER_FOLDS
from evogrove.engine.forest.execution.invocation import Batch, TermError, invoke, is_out_of_memory
from evogrove.engine.forest.execution.scope import compiled
from evogrove.engine.forest.execution.terms import Plan, in_order
from evogrove.engine.forest.runtime.fit_apply import Fit
from evogrove.engine.forest.scoring.validation import CrossValidation

COLD_ITERATIONS = 200
WARM_ITERATIONS = 20
MAX_PARAMETERS = 1_000_000

_CHECK_EVERY = 4
_PATIENCE = 5
_MAX_ROWS = 16_384
_MAX_ELEMENTS = 2**22
_MIN_ROWS = 4
_GENERATOR_LOCK = threading.Lock()  # All threads share the generator of starting values.


class NotRefinedError(Exception):
    """Some globals keep the values that they had, and the message says why."""


def starting_value(name: str, source: str, seed: int) -> Tensor:
    """Draw a global's first value, on the CPU so that it is the same for every device."""
    digest = hashlib.blake2b(f"{seed} {name}".encode(), digest_size=7).digest()
    try:
        with _GENERATOR_LOCK, torch.device("cpu"):
            torch.default_generator.manual_seed(int.from_bytes(digest))
            value = torch.as_tensor(compiled(f"lambda: ({source})")(Fit())())
            if (size := value.numel()) > MAX_PARAMETERS:
                raise ValueError(f"{size:,} values are over the limit of {MAX_PARAMETERS:,}")
            value = value.float()
    except Exception as error:
        cause = "ran out of memory" if is_out_of_memory(error) else str(error)[:300]
        raise TermError(f"has no usable starting value: {cause}") from error
    if not value.numel() or not value.isfinite().all():
        raise TermError("has a starting value that is empty or not finite")
    return value


def refine(
    validation: CrossValidation, plan: Plan, names: Collection[str], split: Split, iterations: int
) -> dict[str, Tensor]:
    """Return new values for the globals `names`, trained on the split's training rows alone.

    The linear head is ridge, solved exactly at each point, beside the outputs that stay fixed. A
    quarter of the rows is held back for early stopping, because the readout would otherwise trust a
    feature that has only memorised its rows.
    """
    path = _TrainablePath(validation, plan, frozenset(names), split)
    parameters = list(path.values.values())

    def losses() -> tuple[Tensor, Tensor]:
        columns = path.remainder.of(path.features())
        return _head_losses(columns, path.remainder.targets, path.held_back)

    def closure() -> Tensor:
        loss, _ = losses()
        if not loss.requires_grad:
            raise NotRefinedError("no gradient reaches them")
        try:
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise NotRefinedError(f"they have no gradient ({str(error)[:120]})") from error
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.nan_to_num(0, 0, 0).contiguous()
        return loss.detach().nan_to_num(1e6, 1e6)

    closure()
    if not any(parameter.grad is not None and parameter.grad.any() for parameter in parameters):
        raise NotRefinedError("no gradient reaches them")

    optimiser = torch.optim.LBFGS(
        parameters, max_iter=_CHECK_EVERY, max_eval=25, line_search_fn="strong_wolfe"
    )
    deadline = time.monotonic() + validation.executor.timeout
    best, best_loss, stale = {}, math.inf, 0
    for done in range(0, iterations + 1, _CHECK_EVERY):
        if done:
            optimiser.step(closure)
        with torch.no_grad():
            loss = float(losses()[1])
        stale = 0 if loss < best_loss * (1 - 1e-4) else stale + 1
        if loss < best_loss and all(parameter.isfinite().all() for parameter in parameters):
            best, best_loss = {n: v.detach().clone() for n, v in path.values.items()}, loss
        if stale >= _PATIENCE or time.monotonic() > deadline:
            break
    return best


def _head_losses(columns: Tensor, targets: Tensor, held_back: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ridge objective on the rows that train the head, and the error on the others."""
    z, y = columns[:, ~held_back], targets[:, ~held_back]
    alpha = 0.1 + 1e-4 * z.shape[1]
    with torch.no_grad():
        # At the optimum the loss is flat in the head, so the head needs no gradient.
        primal = len(z) <= z.shape[1]
        matrix = z @ z.T if primal else z.T @ z
        matrix.diagonal().add_(alpha)
        solved = torch.linalg.solve_ex(matrix, z @ y.T if primal else y.T).result
        head = (solved if primal else z @ solved).T
    objective = (head @ z - y).square().sum() + alpha * head.square().sum()
    error = (head @ columns[:, held_back] - targets[:, held_back]).square().mean()
    return objective / y.square().sum().clamp(min=1e-12), error


class _TrainablePath:
    """This is the part of a plan that depends on some globals, on a sample of training rows."""

    def __init__(
        self, validation: CrossValidation, plan: Plan, names: frozenset[str], split: Split
    ) -> None:
        self._executor = executor = validation.executor
        self._split = split
        self._outputs = [term for term in plan.outputs if term.trainable & names]
        if not self._outputs:
            raise NotRefinedError("no output depends on them")
        terms = in_order(self._outputs)
        self.values = {
            name: copies[split.copy].clone().requires_grad_()
            for term in terms
            for name, copies in term.globals.items()
            if name in names
        }
        self._trainable = [term for term in terms if term.trainable & names and not term.inline]
        self._tapes = {term: executor.tape(term, split) for term in self._trainable}
        fixed = [p for term in self._trainable for p in term.parents if p not in self._trainable]
        whole = executor.values(fixed, split)

        picked = self._usable_rows(whole)
        self._select_rows(split.train[picked], whole)
        self.held_back = split.inner[picked] < INNER_FOLDS // 4
        if not _MIN_ROWS <= int(self.held_back.sum()) <= len(picked) - _MIN_ROWS:
            raise NotRefinedError("too few rows are free of missing values")
        self.remainder = validation.remainder(plan.without(self._outputs), split, picked)

    def features(self) -> Tensor:
        """Return the trainable outputs as (columns, rows), scaled as the readout scales them."""
        blocks = []
        for value in self._evaluate():
            x = value.reshape(len(value), -1).double().T
            x = torch.where(x.isfinite(), x, 0)
            x = x - x.mean(1, keepdim=True)
            blocks.append(x * ((x.square().mean(1, keepdim=True) + 1e-18) * len(x)).rsqrt())
        return torch.cat(blocks)

    def _select_rows(self, rows: Tensor, whole: dict[str, Tensor]) -> None:
        self._current = {key: value[rows] for key, value in whole.items()}
        # The lambdas capture these and not self, so that no reference cycle outlives the step.
        current, values, copy = self._current, self.values, self._split.copy
        self._batch = Batch(
            self._executor.samples.inputs,
            rows,
            len(rows),
            lambda term: current[term.key],
            lambda term, name: values.get(name, term.globals[name][copy]),
        )

    def _evaluate(self) -> list[Tensor]:
        for term in self._trainable:
            with self._executor.running(term):
                try:
                    self._current[term.key] = invoke(term, self._batch, Fit(self._tapes[term]))
                except TermError as error:
                    raise NotRefinedError(f"{term.alternative.id} {error} in training") from None
        return [self._current[term.key] for term in self._outputs]

    def _usable_rows(self, whole: dict[str, Tensor]) -> Tensor:
        """Pick positions of training rows with no missing value, as one would void the gradient."""
        train = self._split.train
        self._select_rows(train[:2], whole)
        with torch.no_grad():
            self._evaluate()
        read = [self._executor.samples.inputs[name] for name in self._batch.input.read]
        widest = max(v[0].numel() for v in (*self._current.values(), *read))
        limit = min(_MAX_ROWS, max(1024, _MAX_ELEMENTS // widest))
        picked = sample_of(train, limit)
        self._select_rows(train[picked], whole)
        with torch.no_grad():
            self._evaluate()
        seen = [*self._batch.input.read.values(), *self._current.values()]
        finite = torch.stack([v.isfinite().reshape(len(v), -1).all(1) for v in seen]).all(0)
        # If most rows have a missing value, keep them all and rely on the lambdas to handle it.
        return picked[finite] if 4 * int(finite.sum()) >= len(picked) else picked
