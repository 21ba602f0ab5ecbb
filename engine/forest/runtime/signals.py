"""These functions compute features of series, which have shape (rows, channels, steps).

Products are taken in float64 and then rounded, so that a comparison comes out the same for a row
alone as for a row in a batch. Responses have positions as their first dimension, so that pooling
runs along long contiguous stretches of memory however short the series are.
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
    """Return float64 windows (channels * taps, positions, rows). Padding is at the series' mean."""
    x, reach = x.double(), (taps - 1) * dilation
    if padded:
        x = torch.nn.functional.pad(x - x.mean(-1, keepdim=True), (reach // 2, reach - reach // 2))
    shifted = x.permute(1, 2, 0).contiguous().unfold(1, x.shape[-1] - reach, dilation)
    return shifted.mT.contiguous().flatten(0, 1)


def in_parts(x: Tensor, width: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply `compute` to few enough rows at a time that `width` values a step fit in the cache."""
    elements = 2**26 if x.is_cuda else 2**18
    parts = min(len(x), 1 + len(x) * width * x.shape[-1] // elements)
    return torch.cat([compute(part) for part in x.tensor_split(max(1, parts))])


def responses(patches: Tensor, kernels: Tensor) -> Tensor:
    """Return the product of each of the `windows` with each kernel: (positions, rows, kernels)."""
    products = patches.flatten(1).T @ kernels.flatten(1).double().T.contiguous()
    return products.float().unflatten(0, patches.shape[1:])


def _ones_and_places(steps: int, device: torch.device) -> Tensor:
    """Return the (2, steps) matrix that counts marked positions, and sums them about the middle."""
    place = torch.arange(steps, device=device) - (steps - 1) / 2
    return torch.stack([torch.ones_like(place), place])


def pooled_responses(
    x: Tensor, kernels: Tensor, thresholds: Tensor, dilation: int, padded: bool
) -> Tensor:
    """Return (rows, 3, features): how often a response passes a threshold, by how much, and where.

    `thresholds` is (count, kernels). The poolings are three of MultiRocket's (Tan et al., 2022).
    """
    steps = x.shape[-1] - (0 if padded else (kernels.shape[2] - 1) * dilation)
    tally = _ones_and_places(steps, x.device)

    def compute(part: Tensor) -> Tensor:
        response = responses(windows(part, kernels.shape[2], dilation, padded), kernels).flatten(1)
        excess = torch.empty_like(response)
        sums = response.new_empty(len(thresholds), 3, response.shape[1])
        for threshold, into in zip(thresholds.repeat(1, len(part)), sums, strict=True):
            torch.sum(torch.sub(response, threshold, out=excess).relu_(), 0, out=into[2])
            torch.mm(tally, excess.sign_(), out=into[:2])
        count, places, total = sums.unbind(1)
        times = count.clamp(min=1)
        pooled = torch.stack([count / steps, total / times, places / (times * steps)])
        return pooled.unflatten(2, (len(part), -1)).permute(2, 0, 1, 3).flatten(2)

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
            # Kernels come first here, since it is across them that the extremes are taken.
            patches = windows(part, TAPS, dilation, True).mT.flatten(1)
            rivals = (kernels.flatten(1).double() @ patches).float()
            rivals = rivals.view(_HYDRA_GROUP, groups, len(part), steps)
            most, least = rivals.amax(0), rivals.amin(0)
            # Where a series is flat the kernels differ only by rounding, so none wins or loses.
            decided = (most - least).gt_(1e-9 * part.abs().amax((1, 2))[:, None])
            wins = torch.eq(rivals, most, out=torch.empty_like(rivals)).mul_(most.relu_() * decided)
            losses = rivals.eq_(least).mul_(decided)
            return torch.cat([wins.sum(-1), losses.sum(-1)]).flatten(0, 1).T

        features.append(in_parts(x, len(kernels), compute))
    return (torch.cat(features, 1) / steps).sqrt()


def shaped_windows(x: Tensor, taps: int, dilation: int) -> Tensor:
    """Return `windows` centred on each channel and scaled to length 1, so only shape remains."""
    parts = windows(x, taps, dilation, False).unflatten(0, (-1, taps))
    parts = (parts - parts.mean(1, keepdim=True)).flatten(0, 1)
    floor = 1e-3 * x.double().std(-1, correction=0).mean(1) + 1e-30
    return parts.div_((parts.square().sum(0) + floor.square()).sqrt())


def shapelet_matches(x: Tensor, shapelets: Tensor, thresholds: Tensor, dilation: int) -> Tensor:
    """Return (rows, 3, shapelets): the best match's distance and position, and the match rate.

    These are the three features of the dilated shapelet transform (Guillaume et al., 2022).
    """
    taps = shapelets.shape[1] // x.shape[1]
    steps = x.shape[-1] - (taps - 1) * dilation
    tally = _ones_and_places(steps, x.device)

    def compute(part: Tensor) -> Tensor:
        similarity = responses(shaped_windows(part, taps, dilation), shapelets).flatten(1)
        best, marks = similarity.amax(0), torch.empty_like(similarity)
        match_rate = torch.gt(similarity, thresholds.repeat(len(part)), out=marks).mean(0)
        ties, places = tally @ similarity.eq_(best)
        place = (places + ties * ((steps - 1) / 2)) / ties / steps
        features = torch.stack([(1.001 - best).sqrt(), place, match_rate])
        return features.unflatten(1, (len(part), -1)).transpose(0, 1)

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
