"""These functions compute features of series, which have shape (rows, channels, steps).

Products are taken in float64 and then rounded, so that a comparison comes out the same for a row
alone as for a row in a batch.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

TAPS = 9
SHAPELET_TAPS = 11
_HYDRA_GROUP = 8


@lru_cache(maxsize=256)
def fixed_normal(shape: tuple[int, ...], seed: int, device: torch.device) -> Tensor:
    """Draw standard normal values from RandomState, whose stream is the same in every numpy."""
    values = np.random.RandomState(seed % 2**32).standard_normal(shape)
    return torch.tensor(values, dtype=torch.float32, device=device)


def as_series(x: Tensor) -> Tensor:
    """Return `x` as (rows, channels, steps) with zeros at gaps. It may also be (rows, steps)."""
    if x.dim() not in (2, 3) or not x.shape[-1]:
        raise ValueError(f"series are (rows, steps) or (rows, channels, steps), not {x.shape}")
    return (x if x.dim() == 3 else x[:, None]).detach().float().nan_to_num(0, 0, 0)


def stretched(x: Tensor, length: Tensor, steps: int) -> Tensor:
    """Resample each row's first `length` values to `steps` values, by linear interpolation."""
    at = (torch.linspace(0, 1, steps, device=x.device) * (length[:, None] - 1))[:, None]
    below, above = (
        x.take_along_dim(index.long().clamp(0, x.shape[-1] - 1), -1)
        for index in (at.floor(), at.ceil())
    )
    return below.lerp(above, at.frac())


def windows(x: Tensor, taps: int, dilation: int, padded: bool) -> Tensor:
    """Return float64 windows (rows, channels * taps, positions). Padding is at the series' mean."""
    x, reach = x.double(), (taps - 1) * dilation
    if padded:
        x = torch.nn.functional.pad(x - x.mean(-1, keepdim=True), (reach // 2, reach - reach // 2))
    return x.unfold(-1, x.shape[-1] - reach, dilation).flatten(1, 2)


def in_parts(x: Tensor, width: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply `compute` to few enough rows at a time that `width` values a step fit in the cache."""
    elements = 2**26 if x.is_cuda else 2**18
    return torch.cat([compute(part) for part in x.split(1 + elements // (width * x.shape[-1]))])


def responses(x: Tensor, kernels: Tensor, dilation: int, padded: bool = True) -> Tensor:
    """Convolve with `kernels` (kernels, channels, taps), and return (rows, kernels, positions)."""
    return (kernels.flatten(1).double() @ windows(x, kernels.shape[2], dilation, padded)).float()


def pooled_responses(
    x: Tensor, kernels: Tensor, thresholds: Tensor, dilation: int, padded: bool
) -> Tensor:
    """Return (rows, 3, features): how often a response passes a threshold, by how much, and where.

    `thresholds` is (count, kernels). The poolings are three of MultiRocket's (Tan et al., 2022).
    """

    def compute(part: Tensor) -> Tensor:
        response = responses(part, kernels, dilation, padded)
        steps = response.shape[-1]
        place = torch.arange(steps, device=x.device) - (steps - 1) / 2
        excess, sums = torch.empty_like(response), []
        for threshold in thresholds:
            total = torch.sub(response, threshold[:, None], out=excess).relu_().sum(-1)
            sums.append(torch.stack([excess.sign_().sum(-1), total, excess @ place], 1))
        count, total, places = torch.cat(sums, 2).unbind(1)
        times = count.clamp(min=1)
        return torch.stack([count / steps, total / times, places / (times * steps)], 1)

    return in_parts(x, len(kernels), compute)


def competing_kernels(x: Tensor, groups: int, seed: int) -> Tensor:
    """Tally each random kernel's wins and losses in its group (Hydra; Dempster et al., 2023)."""
    channels, steps = x.shape[1:]
    features = []
    for power in range(max(1, (steps - 1) // (TAPS - 1)).bit_length()):
        kernels = fixed_normal((_HYDRA_GROUP * groups, channels, TAPS), 64 * seed + power, x.device)
        kernels = kernels - kernels.mean(-1, keepdim=True)
        kernels = kernels / kernels.abs().sum((1, 2), keepdim=True)

        def compute(part: Tensor, kernels: Tensor = kernels, dilation: int = 2**power) -> Tensor:
            rivals = responses(part, kernels, dilation).unflatten(1, (_HYDRA_GROUP, groups))
            most, least = rivals.amax(1, keepdim=True), rivals.amin(1, keepdim=True)
            # Where a series is flat the kernels differ only by rounding, so none wins or loses.
            decided = most - least > 1e-9 * part.abs().amax((1, 2))[:, None, None, None]
            wins = ((rivals - most).sign_().add_(1).mul_(most.relu() * decided)).sum(-1)
            losses = (least - rivals).sign_().add_(1).mul_(decided).sum(-1)
            return torch.cat([wins, losses], 1).flatten(1)

        features.append(in_parts(x, len(kernels), compute))
    return (torch.cat(features, 1) / steps).sqrt()


def shaped_windows(x: Tensor, taps: int, dilation: int) -> Tensor:
    """Return `windows` centred on each channel and scaled to length 1, so only shape remains."""
    parts = windows(x, taps, dilation, False).unflatten(1, (-1, taps))
    parts = (parts - parts.mean(2, keepdim=True)).flatten(1, 2)
    floor = 1e-3 * x.double().std(-1, correction=0).mean(1)[:, None, None] + 1e-30
    return parts / (parts.square().sum(1, keepdim=True) + floor.square()).sqrt()


def shapelet_matches(x: Tensor, shapelets: Tensor, thresholds: Tensor, dilation: int) -> Tensor:
    """Return (rows, 3, shapelets): the best match's distance and position, and the match rate.

    These are the three features of the dilated shapelet transform (Guillaume et al., 2022).
    """

    def compute(part: Tensor) -> Tensor:
        taps = shapelets.shape[1] // x.shape[1]
        similarity = (shapelets @ shaped_windows(part, taps, dilation)).float()
        steps, best = similarity.shape[-1], similarity.amax(-1, keepdim=True)
        match_rate = (similarity - thresholds[:, None]).relu_().sign_().mean(-1)
        at_best = similarity.sub_(best).sign_().add_(1)
        place = at_best @ torch.arange(steps, device=x.device).float() / at_best.sum(-1) / steps
        return torch.stack([(1.001 - best[..., 0]).sqrt(), place, match_rate], 1)

    return in_parts(x, len(shapelets), compute)


def interval_quantiles(x: Tensor, levels: int) -> Tensor:
    """Return quantiles of the whole series, and of overlapping halves, quarters and so on.

    Every other one is taken about its interval's mean, as in QUANT (Dempster et al., 2024).
    """
    features = []
    for level in range(min(levels, max(1, x.shape[-1].bit_length() - 1))):
        size = x.shape[-1] >> level
        parts = x.unfold(-1, size, max(1, size // 2))
        count = min(16, 1 + size // 4)
        ranks = ((torch.arange(count, device=x.device) + 0.5) * size / count).long()
        quantiles = ascending(parts)[..., ranks]
        quantiles[..., 1::2] -= parts.mean(-1, keepdim=True)
        features.append(quantiles.flatten(1))
    return torch.cat(features, 1)


def ascending(x: Tensor) -> Tensor:
    """Sort along the last dimension. On a CPU this uses numpy, which is many times quicker."""
    if type(x) is not Tensor or x.device.type != "cpu" or x.requires_grad:
        return x.sort(-1).values
    return torch.from_numpy(np.sort(x.numpy(), -1))
