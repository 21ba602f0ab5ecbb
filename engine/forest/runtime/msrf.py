"""This module computes Multi-Space Random Features (EvoForest App. I).

The paper names the four spaces and their sizes. The distributions of the draws are ours.
"""

import math

import torch
from torch import Tensor

from evogrove.engine.forest.runtime.signals import (
    ascending,
    fixed_normal,
    in_parts,
    responses,
    windows,
)

_PROJECTIONS = 200
_MATRICES, _EMBEDDING = 5, 128
_HIDDEN = 64
_KERNEL_GROUPS, _GROUP_KERNELS = 25, 20


def _uniform(count: int, seed: int, device: torch.device) -> Tensor:
    return torch.special.ndtr(fixed_normal((count,), seed, device))


def _normalised(x: Tensor) -> Tensor:
    x = x.double() - x.double().mean(-1, keepdim=True)
    return x / (x.square().mean(-1, keepdim=True).sqrt() + 1e-12)


def temporal_space(x: Tensor, seed: int) -> Tensor:
    """Project onto 200 waves under Gaussian windows, so that position in the series matters."""
    channels, steps = x.shape[1:]
    centre, size, cycles, phase = (
        _uniform(_PROJECTIONS, seed + index, x.device)[:, None] for index in range(4)
    )
    width = (2 * steps) ** -size / 2
    offset = (torch.linspace(0, 1, steps, device=x.device) - centre) / (width + 0.5 / steps)
    waves = torch.exp(-offset.square() / 2) * torch.cos(3 * cycles * offset + math.tau * phase)
    mixture = fixed_normal((_PROJECTIONS, channels, 1), seed + 4, x.device)
    filters = torch.nn.functional.normalize((mixture * waves[:, None]).flatten(1).double())
    return (_normalised(x).flatten(1) @ filters.T).asinh()


def global_space(x: Tensor, seed: int) -> Tensor:
    """Pool the whole series' random Fourier features, at 5 scales, to their mean and spread."""
    z = _normalised(x).flatten(1) / math.sqrt(x[0].numel())
    matrices = fixed_normal((_MATRICES, z.shape[1], _EMBEDDING), seed, x.device).double()
    scales = 2.0 ** torch.arange(-2, _MATRICES - 2, device=x.device)[:, None, None]
    embedding = torch.cos(scales * (z @ matrices) + math.tau * _uniform(_EMBEDDING, seed, x.device))
    return torch.cat([embedding.mean(-1), embedding.std(-1)]).T


def statistical_space(x: Tensor, seed: int) -> Tensor:
    """Return 200 two-layer random projections of moments, quantiles and autocorrelations."""
    z, steps = _normalised(x), x.shape[-1]
    moments = [x.mean(-1), x.std(-1, correction=0), z.pow(3).mean(-1), z.pow(4).mean(-1) - 3]
    lags = [(z[..., lag:] * z[..., :-lag]).sum(-1) / steps for lag in (1, 2, 3, 5, 8, 13, 21)]
    ranks = torch.linspace(0, steps - 1, 9, device=x.device).round().long()
    summary = torch.cat([torch.stack(moments + lags, -1).asinh(), ascending(z)[..., ranks]], -1)
    hidden = summary.flatten(1)
    for layer, width in enumerate((_HIDDEN, _PROJECTIONS)):
        weights = fixed_normal((hidden.shape[1] + 1, width), seed + layer, x.device).double()
        hidden = torch.tanh(hidden @ weights[1:] * 2 / math.sqrt(len(weights)) + weights[0] / 2)
    return hidden


def convolutional_space(x: Tensor, seed: int) -> Tensor:
    """Apply 500 ROCKET kernels, and pool each to its share of positive values and its maximum."""
    z, features = _normalised(x), []
    for group in range(_KERNEL_GROUPS):
        taps = (7, 9, 11)[group % 3]
        dilation = int(max(1, (x.shape[-1] - 1) / (taps - 1)) ** (group / _KERNEL_GROUPS))
        kernels = fixed_normal((_GROUP_KERNELS, x.shape[1], taps), seed + group, x.device)
        kernels = (kernels - kernels.mean(-1, keepdim=True)) / math.sqrt(x.shape[1])
        bias = 2 * _uniform(_GROUP_KERNELS, seed + _KERNEL_GROUPS + group, x.device) - 1
        patches = windows(z, taps, dilation, group % 2 == 0 or x.shape[-1] < taps)
        response = responses(patches, kernels).add_(bias)
        highest = response.amax(0)
        features += [response.gt_(0).mean(0), highest]
    return torch.cat(features, 1)


SPACES = {
    "temporal": temporal_space,
    "global": global_space,
    "statistical": statistical_space,
    "convolutional": convolutional_space,
}


def multi_space_features(x: Tensor, space: str, seed: int) -> Tensor:
    """Return one space's features of `x` (rows, channels, steps), or all 1,410 for `all`."""
    if space not in (*SPACES, "all"):
        raise ValueError(f"space must be all, {', '.join(SPACES)}, not {space!r}")
    chosen = [
        (compute, 256 * seed + 64 * index)
        for index, (name, compute) in enumerate(SPACES.items())
        if space in (name, "all")
    ]
    return in_parts(
        x, 4, lambda part: torch.cat([compute(part, own).float() for compute, own in chosen], 1)
    )
