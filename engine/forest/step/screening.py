"""Screening picks the few new outputs that help, from one fold's training rows alone."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Split, sample_of
from evogrove.engine.forest.execution.terms import Plan, Term
from evogrove.engine.forest.scoring import ridge
from evogrove.engine.forest.scoring.ridge import Spectrum
from evogrove.engine.forest.scoring.validation import CrossValidation, FoldResult, joined_scores

_MAX_ROWS = 30_000
_MIN_GAIN = 0.5
_MIN_SHARE = 1e-3
_COSTLY_COLUMNS = 128
_SAMPLE_ROWS = 4000
_SAMPLE_ROWS_PER_COLUMN = 4
_BATCH_ELEMENTS = 2**20


@dataclass(frozen=True)
class Screened:
    """This is what screening leaves of a plan."""

    plan: Plan  # Of the candidates, it has those that most folds pick.
    nested: Tensor
    """These are the out-of-fold scores of each fold's own picks. They are unbiased, because no
    fold's test rows had a say in its picks."""


def output_cost(rows: int) -> float:
    """Return the nats that an output must add. On many rows that is 0.1% of the error left."""
    return max(_MIN_GAIN, _MIN_SHARE * rows / 2)


def price(rows: int, outputs: int) -> float:
    """Return the nats that outputs which screening passed over must add, to be kept together."""
    return 2 * output_cost(rows) * outputs


def screen(validation: CrossValidation, plan: Plan, candidates: Sequence[Term]) -> Screened | None:
    """Let each fold pick from the `candidates`. Return None if that leaves all or nothing."""
    picks = [_pick(validation, plan, candidates, split) for split in validation.splits]
    losers = [t for t in candidates if 2 * sum(t in picked for picked in picks) < len(picks)]
    if not 0 < len(losers) < len(plan.outputs):
        return None
    results: list[FoldResult | None] = []
    for split, picked in zip(validation.splits, picks, strict=True):
        own = plan.without([term for term in candidates if term not in picked])
        results += validation.results([own], split) if own.outputs else [None]
    if not all(results):
        return None
    return Screened(plan.without(losers), joined_scores(filter(None, results)))


def screen_early(
    validation: CrossValidation, plan: Plan, candidates: Sequence[Term]
) -> Screened | None:
    """Screen many columns before they are fitted together, which costs their number squared.

    Return None if the whole plan should be fitted after all: because that is cheap, or because on
    a sample of training rows the outputs passed over look worth their price.
    """
    if len(candidates) < 2:
        return None
    split = max(validation.splits, key=lambda split: len(split.train))
    width = sum(block.width for block in validation.blocks(candidates, split).values())
    rows = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * width)
    if width < _COSTLY_COLUMNS or 2 * rows > len(split.train):
        return None
    if any(len(validation.blocks(candidates, s)) < len(candidates) for s in validation.splits):
        return None
    if not (screened := screen(validation, plan, candidates)):
        return None
    rest = [term for term in candidates if term not in screened.plan.outputs]
    (result,) = validation.results([screened.plan], split)
    if result is None:
        return None
    picked = sample_of(split.train, rows)
    columns, _ = _unexplained(validation, plan, rest, split, picked)
    residual = validation.samples.targets(split, split.train) - result.fitted.left_out
    size = validation.targets.numel()
    gain = ridge.explainable(columns, residual[picked].T) * size / 2
    return None if gain > price(size, len(rest)) else screened


def _unexplained(
    validation: CrossValidation,
    plan: Plan,
    candidates: Sequence[Term],
    split: Split,
    picked: Tensor,
) -> tuple[Tensor, Tensor]:
    """Partial the plan's other outputs out of the candidates and the targets, on `picked` rows."""
    remainder = validation.remainder(plan.without(candidates), split, picked)
    blocks = validation.design(candidates, split)
    columns = remainder.targets.new_empty(sum(block.width for block in blocks), len(picked))
    step = max(1, _BATCH_ELEMENTS // len(picked) * len(blocks) // len(columns))
    start = 0
    for first in range(0, len(blocks), step):
        x = torch.cat([b.train.index_select(1, picked) for b in blocks[first : first + step]])
        columns[start : start + len(x)] = remainder.of(x.double())
        start += len(x)
    return columns, remainder.targets


def _pick(
    validation: CrossValidation, plan: Plan, candidates: Sequence[Term], split: Split
) -> set[Term]:
    """Return the `candidates` that forward selection adds to the other outputs of `plan`."""
    terms = [term.key for term in plan.outputs]
    key = ("picks", split.name, tuple(terms), *(term.key for term in candidates))
    if (chosen := validation.cache.get(key)) is None:
        started = time.perf_counter()
        picked = sample_of(split.train, _MAX_ROWS)
        columns, residual = _unexplained(validation, plan, candidates, split, picked)
        widths = [block.width for block in validation.design(candidates, split)]
        chosen = forward_selection(columns, widths, residual, validation.executor.beat)
        validation.cache.put(key, chosen, 0, time.perf_counter() - started, terms)
    return {candidates[index] for index in chosen}


def forward_selection(
    columns: Tensor, widths: list[int], residual: Tensor, beat: Callable[[], None]
) -> list[int]:
    """Return the places of the blocks of `columns` (k, rows) that explain `residual` (T, rows).

    Each round takes the one that raises the marginal likelihood most, so a wide output pays for its
    width. It must gain more than the luck of being the best of those left would explain. It is then
    partialled out of the inner products, by a step of block Cholesky, and the rows stay unchanged.
    """
    rows, parts = columns.shape[1], columns.split(widths)
    if max(widths) > rows:
        # A block's rotation has its kernel, and no more columns than there are rows.
        parts = tuple(Spectrum.of(part).rotated if len(part) > rows else part for part in parts)
        columns, widths = torch.cat(parts), [len(part) for part in parts]
    places = torch.arange(len(columns), device=columns.device).split(widths)
    by_width = defaultdict(list)
    for index, width in enumerate(widths):
        by_width[width].append(index)
    groups = [
        (
            same,
            torch.stack([places[i] for i in same]),
            torch.stack([parts[i] @ parts[i].T for i in same]),
        )
        for same in by_width.values()
    ]
    cross, total = columns @ residual.T, residual.square().sum()
    factors = columns.new_empty(len(columns), 0)
    gains = columns.new_empty(len(parts), len(ridge.ALPHAS))
    chosen: list[int] = []
    while waiting := len(parts) - len(chosen):
        for same, at, grams in groups:
            gains[same] = ridge.evidence(grams, cross[at], total, rows)
        gains[chosen] = -math.inf
        index, step = divmod(int(gains.argmax()), gains.shape[1])
        luck = math.log(waiting / (len(chosen) + 1))
        if gains[index, step] <= max(output_cost(residual.numel()), luck):
            break
        chosen.append(index)
        own = places[index]
        products = columns @ parts[index].T - factors @ factors[own].T
        values, vectors = ridge.eigen(products[own])
        root = vectors / (values + ridge.ALPHAS[step]).sqrt()
        factor, explained = products @ root, root.T @ cross[own]
        cross, total = cross - factor @ explained, total - explained.square().sum()
        for _, at, grams in groups:
            grams.baddbmm_(factor[at], factor[at].mT, alpha=-1)
        factors = torch.cat([factors, factor], 1)
        beat()
    return chosen
