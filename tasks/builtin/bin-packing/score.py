"""Online bin packing. The bins stay here, and a program never gets an item early."""

import math
import reprlib
from typing import Any

import numpy as np

CAPACITY = 100
_HIDDEN = 0x5C1F_93A7_0B6E_D248_71E4  # a program can guess the seed, but cannot read this file


def draw_sizes(instance: int, items: int, seed: int = 0) -> np.ndarray:
    sizes = 45 * np.random.default_rng([_HIDDEN, seed << 32 | instance]).weibull(3, items)
    return np.ceil(sizes).clip(1, CAPACITY).astype(int)


def score(program: Any, instance: int, items: int, seed: int) -> dict[str, Any]:
    sizes = draw_sizes(instance, items, seed)
    room, used = np.full(items, CAPACITY), 0
    for size in sizes.tolist():
        offered = (room[: used + 1] >= size).nonzero()[0]
        chosen = int(offered[_choice(program.priority(size, room[offered]), len(offered))])
        room[chosen] -= size
        used = max(used, chosen + 1)
    bound = math.ceil(sizes.sum() / CAPACITY)
    return {"score": 100 * (used - bound) / bound, "bins": used, "lower_bound": bound}


def _choice(result: Any, count: int) -> int:
    priorities = np.asarray(result)
    sound = priorities.shape == (count,) and priorities.dtype.kind in "biuf"
    best = int(priorities.argmax()) if sound else 0  # the first NaN, if there is one
    if not sound or math.isnan(priorities[best]):
        raise ValueError(
            f"priority() must return one number (not NaN) for each bin, here {count}, but it gave "
            f"{reprlib.repr(result)}."
        )
    return best
