"""Times a function from outside its process, on inputs that it cannot know beforehand.

The score is a time and not a ratio to a reference, which a program could slow by loading the
machine.
"""

import hashlib
from statistics import median
from typing import Any

import numpy as np

from evogrove.engine.programs.timing import timed

_HIDDEN = 0x93E4_1B7D_60AF_C825_D31A  # a program can guess the seed, but cannot read this file
_UNTIMED = (0, 1, 2, 7, 65)
_TIMED = 5


def draw_points(rng: np.random.Generator, count: int) -> np.ndarray:
    # Close pairs of large values, which a conversion to floats would merge.
    values = rng.integers(-(2**62), 2**62, count // 4 + 1)[:, None] + np.arange(2)
    points = rng.choice(values.ravel(), (count, 3))
    return points[rng.permutation(np.arange(count) % (count - count // 10 or 1))]


def true_counts(points: np.ndarray) -> np.ndarray:
    x, y, z = np.ascontiguousarray(points.T)
    counts = [np.count_nonzero((x <= a) & (y <= b) & (z <= c)) for a, b, c in points]
    return np.array(counts, dtype=int) - 1


def draw_inputs(n: int, instance: int, seed: int) -> list[np.ndarray]:
    """Give each input a generator of its own, so that none tells anything of the next."""
    inputs = []
    for place, count in enumerate([*_UNTIMED, *[n] * _TIMED]):
        key = hashlib.sha256(f"{_HIDDEN} {instance} {seed} {place}".encode()).digest()
        inputs.append(draw_points(np.random.default_rng(int.from_bytes(key, "big")), count))
    return inputs


def score(program: Any, n: int, seed: int, instance: int = 0) -> dict[str, Any]:
    times = [_milliseconds(program, points) for points in draw_inputs(n, instance, seed)][-_TIMED:]
    return {"score": median(times), "fastest_ms": min(times), "slowest_ms": max(times)}


def _milliseconds(program: Any, points: np.ndarray) -> float:
    result, elapsed = timed(program.count_dominated, points)
    counts, wanted = np.asarray(result), true_counts(points)
    if counts.shape != wanted.shape or counts.dtype.kind not in "iuf":
        raise ValueError(
            f"For {len(points)} rows the result must be {len(points)} whole numbers, but it has "
            f"shape {counts.shape} and type {counts.dtype}."
        )
    if (wrong := np.flatnonzero(counts != wanted)).size:
        row = wrong[0]
        shown = f" The rows were {points.tolist()}." if len(points) < 10 else ""
        raise ValueError(
            f"For {len(points)} rows, {wrong.size} counts are wrong: row {row} dominates "
            f"{wanted[row]}, not {counts[row]}.{shown}"
        )
    return 1000 * elapsed
