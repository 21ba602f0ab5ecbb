"""`fit.convolve` and `fit.shapelets` draw ROCKET kernels and shapelets, without the target."""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.runtime import signals
from evogrove.engine.forest.runtime.fit_apply import Learned

_MAX_DILATIONS = 8
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# These are MiniRocket's kernels (Dempster et al., 2021). Three taps are 2 and six are -1.
_KERNELS = np.array(
    [[3 * (tap in high) - 1 for tap in range(9)] for high in combinations(range(9), 3)]
)


def _dilations(steps: int, taps: int, count: int) -> dict[int, int]:
    """Return how many of `count` draws go to each dilation, spread evenly on a log scale."""
    widest = max(1, (steps - 1) / max(1, taps - 1))
    levels = min(count, _MAX_DILATIONS)
    level = np.arange(count) * levels // count / max(1, levels - 1)
    dilations, counts = np.unique((widest**level).astype(int), return_counts=True)
    return dict(zip(dilations.tolist(), counts.tolist(), strict=True))


def _channel_masks(rng: np.random.Generator, count: int, channels: int) -> np.ndarray:
    """Draw (count, channels, 1) masks that pick 1 to 9 channels each, few more often than many."""
    sizes = np.floor((min(channels, 9) + 1) ** rng.random((count, 1)))
    return (rng.random((count, channels)).argsort(1) < sizes)[..., None]


def draw_kernels(training: TrainingRows, x: Tensor, count: int, seed: int) -> Learned:
    """Draw groups of kernels. Each threshold is a quantile of one training series' responses."""
    rng = np.random.default_rng(seed)
    channels, steps = x.shape[1:]
    half = len(_KERNELS) // 2
    state, plan = {}, list[list[int]]()
    slack = 1e-6 * x.std(-1, correction=0).mean()
    for dilation, each in _dilations(steps, signals.TAPS, max(1, count // len(_KERNELS))).items():
        for padded, chosen in enumerate(np.split(rng.permutation(_KERNELS), 2)):
            padded = padded or steps - (signals.TAPS - 1) * dilation < 2
            weights = chosen[:, None] * _channel_masks(rng, half, channels)
            kernels = torch.as_tensor(weights, dtype=torch.float32, device=x.device)
            rows = torch.as_tensor(rng.integers(len(x), size=half), device=x.device)
            taps = signals.windows(x[rows], signals.TAPS, dilation, bool(padded)).permute(2, 0, 1)
            ordered = signals.ascending((kernels.flatten(1)[:, None].double() @ taps)[:, 0].float())
            levels = (rng.random(half)[:, None] + _GOLDEN_RATIO * np.arange(each)) % 1
            ranks = torch.as_tensor((levels * ordered.shape[1]).astype(int), device=x.device)
            state[f"kernels {len(plan)}"] = kernels
            # The slack keeps the responses to a flat stretch on one side of a threshold.
            state[f"thresholds {len(plan)}"] = ordered.gather(1, ranks).T.contiguous() + slack
            plan.append([dilation, int(padded)])
    return state | {"plan": torch.tensor(plan, device="cpu")}


def draw_shapelets(training: TrainingRows, x: Tensor, count: int, seed: int) -> Learned:
    """Cut shapelets out of the training series.

    A window matches a shapelet if it is as similar as the best tenth of a random series' windows.
    """
    rng = np.random.default_rng(seed)
    channels, steps = x.shape[1:]
    taps = min(signals.SHAPELET_TAPS, steps)
    state, plan = {}, list[int]()
    for dilation, each in _dilations(steps, taps, count).items():
        rows = torch.as_tensor(rng.integers(len(x), size=min(each, 64)), device=x.device)
        shapes = signals.shaped_windows(x[rows], taps, dilation).permute(2, 0, 1).contiguous()
        source, other, place, rank = (
            torch.as_tensor(draws, device=x.device)
            for draws in (
                *rng.integers(len(rows), size=(2, each)),
                rng.integers(shapes.shape[2], size=each),
                (rng.uniform(0.9, 0.95, (each, 1)) * shapes.shape[2]).astype(int),
            )
        )
        masks = torch.as_tensor(_channel_masks(rng, each, channels), device=x.device)
        shapelets = (shapes[source, :, place].unflatten(1, (channels, taps)) * masks).flatten(1)
        batches = zip(shapelets.split(64), other.split(64), strict=True)
        similarity = torch.cat([(batch[:, None] @ shapes[at])[:, 0] for batch, at in batches])
        state[f"shapelets {len(plan)}"] = shapelets
        ordered = signals.ascending(similarity.float())
        state[f"thresholds {len(plan)}"] = ordered.gather(1, rank)[:, 0] + 1e-6
        plan.append(dilation)
    return state | {"plan": torch.tensor(plan, device="cpu")}
