"""The readout and the `fit` helpers standardise their columns with the statistics learned here."""

import torch
from torch import Tensor

from evogrove.engine.forest.runtime.fit_apply import Learned
from evogrove.engine.forest.runtime.signals import ascending

MARGIN = 0.5
"""A new row's value may lie past the training range by this share of it, and is clipped there."""

_PART_ELEMENTS = 2**18


def learn_scaling(x: Tensor, medians: bool = True) -> Learned:
    """Return the state with which `scaled` standardises the columns of `x` (rows, k).

    With `medians` false nothing is imputed, so `x` and all that is scaled later must be finite.
    """
    state = {}
    if medians:
        finite = x.isfinite()
        ordered = ascending(x.T.nan_to_num(torch.inf, torch.inf, torch.inf).contiguous())
        middle = (finite.sum(0) - 1).clamp(min=0) // 2
        median = ordered.gather(1, middle[:, None])[:, 0].nan_to_num(posinf=0)
        x, state["median"] = torch.where(finite, x, median), median.double()
    low, high = x.amin(0).double(), x.amax(0).double()
    x = x.to(torch.float64, copy=True)
    mean = x.mean(0)
    spread = x.sub_(mean).square_().mean(0).sqrt()
    # What varies only by float32 rounding is constant: scaling it up would only amplify noise.
    varies = high - low > 4 * torch.finfo(torch.float32).eps * mean.abs()
    return state | {
        "low": low - MARGIN * (high - low),
        "high": high + MARGIN * (high - low),
        "mean": mean,
        "scale": torch.where(varies, 1 / spread, 0),
    }


def learn_block_scaling(x: Tensor, medians: bool = True) -> Learned:
    """Return a state like that of `learn_scaling`, under which the variances add up to 1."""
    parts = [learn_scaling(part, medians) for part in x.split(part_width(x), 1)]
    state = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    return state | {"scale": state["scale"] / (state["scale"] > 0).sum().clamp(min=1).sqrt()}


def part_width(x: Tensor) -> int:
    return max(16, _PART_ELEMENTS // max(1, len(x)))
