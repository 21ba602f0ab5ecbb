"""This module checks that a row's value depends on that row alone."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.execution.invocation import Batch, TermError
from evogrove.engine.forest.execution.terms import Term

_ORDINARY_ROWS = 11
_LONE_ROWS = 6
_MIXES = (
    "mixes rows: a row's value changes with the other rows beside it, as with x - x.mean(0) or "
    "x / x.max(). Reduce over the last dimensions only, and take statistics across rows from fit "
    "(fit.standardise, fit.rank, fit.quantiles, fit.group_mean)"
)


def check_rows(
    term: Term, batch: Batch, value: Tensor, evaluate: Callable[[Batch], Tensor]
) -> None:
    """Evaluate some rows again in other batches, and raise a TermError if `value` changes.

    Extreme and missing values are always among them, since only they show a clip at a quantile
    or a fill with the median.
    """
    arguments = [*map(batch.value_of, term.parents), *batch.input.read.values()]
    unusual = _unusual_rows([*arguments[:64], value])
    ordinary = sample_rows(batch.count, _ORDINARY_ROWS).tolist()
    picked = list(dict.fromkeys(unusual + ordinary))
    # A lone row goes in twice, as in an exported model, so that .squeeze() keeps its meaning.
    groups = [picked[::-1], *([row, row] for row in picked[:_LONE_ROWS])]
    rows = [torch.tensor(group, device=value.device) for group in groups]
    try:
        again = [evaluate(batch.subset(group)) for group in rows]
    except TermError as error:
        raise TermError(f"works only for some numbers of rows: {error}", error.culprits) from None
    culprits = tuple(sorted(a.id for a in term.inlined))
    if any(part.shape[1:] != value.shape[1:] for part in again):
        raise TermError(_MIXES, culprits)

    whole, actual = _as_real(value), _as_real(torch.cat(again))
    expected = whole[torch.cat(rows)]
    finite = whole.nan_to_num(0, 0, 0)
    spread = (finite - finite.mean(0)).abs().mean(0)
    tolerance = 2e-3 * spread + 1e-4 * expected.abs() + 1e-6 * finite.abs().median()
    same = ((actual - expected).abs() <= tolerance) | (actual == expected)
    differs = ~(same | (actual.isnan() & expected.isnan()))
    # Rounding varies with the batch size, and can flip a few comparisons in a wide value.
    if differs.float().mean() > 0.002 or differs[: len(picked)].sum(0).max() > 2:
        raise TermError(_MIXES, culprits)


def _as_real(value: Tensor) -> Tensor:
    columns = (value.abs() if value.is_complex() else value).reshape(len(value), -1)
    return columns[:, sample_rows(columns.shape[1], 512)].double()


def _unusual_rows(tensors: Iterable[Tensor]) -> list[int]:
    missing, extreme = [], []
    for tensor in tensors:
        size = _as_real(tensor).sum(1)
        missing.append(torch.where(size.isfinite().all(), -1, (~size.isfinite()).int().argmax()))
        extreme += [size.nan_to_num(0).argmax(), size.nan_to_num(0).argmin()]
    return [row for row in torch.stack(missing + extreme).tolist() if row >= 0]
