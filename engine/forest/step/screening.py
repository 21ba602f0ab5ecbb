"""Screening picks the few new outputs that help, from one fold's training rows alone."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Split, sample_of
from evogrove.engine.forest.execution.terms import Plan, Term
from evogrove.engine.forest.scoring import ridge
from evogrove.engine.forest.scoring.ridge import Spectrum
from evogrove.engine.forest.scoring.validation import CrossValidation

_MAX_ROWS = 30_000
_MIN_GAIN = 0.5
_MIN_SHARE = 1e-3


def output_cost(rows: int) -> float:
    """Return the nats that an output must add. On many rows that is 0.1% of the error left."""
    return max(_MIN_GAIN, _MIN_SHARE * rows / 2)


def screen(
    validation: CrossValidation, plan: Plan, candidates: Sequence[Term], split: Split
) -> set[Term]:
    """Return the `candidates` that forward selection adds to the other outputs of `plan`.

    Each round takes the one that raises the marginal likelihood most, so a wide output pays for its
    width. It must gain more than the luck of being the best of those left would explain.
    """
    picked = sample_of(split.train, _MAX_ROWS)
    base = replace(plan, outputs=tuple(t for t in plan.outputs if t not in candidates))
    remainder = validation.remainder(base, split, picked)
    blocks = validation.design(candidates, split)
    columns = remainder.of(torch.cat([block.train[:, picked] for block in blocks]).double())
    residual = remainder.targets
    widths = [block.width for block in blocks]
    waiting = list(range(len(candidates)))
    chosen: set[Term] = set()
    cost = output_cost(residual.numel())
    while waiting:
        parts = columns.split(widths)
        gains = _gains([parts[index] for index in waiting], residual)
        place, step = divmod(int(gains.argmax()), gains.shape[1])
        if gains[place, step] <= max(cost, math.log(len(waiting) / (len(chosen) + 1))):
            break
        index = waiting.pop(place)
        chosen.add(candidates[index])
        spectrum, alpha = Spectrum.of(parts[index]), ridge.ALPHAS[step]
        columns, residual = (spectrum.partial_out(x, alpha) for x in (columns, residual))
        validation.executor.beat()
    return chosen


def _gains(parts: list[Tensor], residual: Tensor) -> Tensor:
    """Return the log marginal likelihood gains (parts, alphas), batching parts of equal width."""
    by_width = defaultdict(list)
    for index, part in enumerate(parts):
        by_width[len(part)].append(index)
    gains = residual.new_empty(len(parts), len(ridge.ALPHAS))
    for indices in by_width.values():
        gains[indices] = Spectrum.of(torch.stack([parts[i] for i in indices])).evidence(residual)
    return gains
