"""Helps a scorer turn what a candidate returned into numbers that are safe to compute with."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LARGEST = 1e9  # far from overflow, and whole numbers up to it are exact
_TOLERANCE = 1e-6
_ROUNDING = 1e-15  # what computing a depth in the unit square may be off by

Floats = NDArray[np.float64]


def as_rows(result: Any, columns: str, count: int | None = None) -> Floats:
    """Return `result` as an array of shape (count, k). `columns` is k names such as "x, y, r".

    Raises ValueError, with the reason, unless every entry is a real number within ±1e9.
    """
    width = len(columns.split(","))
    wanted = f"The result must be {'' if count is None else f'{count} '}rows of ({columns})"
    try:
        rows = np.asarray(result)
    except ValueError:
        raise ValueError(f"{wanted}, but its rows differ in length.") from None
    if rows.dtype.kind not in "iuf":
        raise ValueError(f"{wanted}, all real numbers, but it is {reprlib.repr(result)}.")
    if rows.ndim != 2 or rows.shape[1] != width or count not in (None, len(rows)):
        raise ValueError(f"{wanted}, but its shape is {rows.shape}.")
    rows = rows.astype(np.float64)
    if not (sound := np.abs(rows) <= _LARGEST).all():
        row = int(np.argmin(sound.all(axis=1)))
        raise ValueError(
            f"Row {row} is {rows[row].tolist()}, but every number must be finite (not NaN) and "
            f"at most {_LARGEST:g} in size."
        )
    return rows


def shrink_to_fit(
    shape: str,
    sizes: Floats,
    overhangs: Callable[[Floats], Floats],
    overlaps: Callable[[Floats], Floats],
    reach: float = 1.0,
) -> Floats:
    """Shrink `sizes` until the shapes neither overlap nor stick out of the unit square.

    For sizes (n,), `overhangs` gives how far each shape sticks out (n,) and `overlaps` how deep
    each pair meets (n, n). A shape's edge moves in by at least `reach` for each unit of size lost.
    Raises ValueError for a negative size, or a depth over 1e-6.
    """
    if (sizes < 0).any():
        raise ValueError(
            f"The {shape} in row {sizes.argmin()} has a negative size, {sizes.min():g}."
        )
    allowed = f"and at most {_TOLERANCE:g} is allowed"
    outside = overhangs(sizes)
    if outside.max() > _TOLERANCE + _ROUNDING:
        raise ValueError(
            f"The {shape} in row {outside.argmax()} sticks out of the unit square by "
            f"{outside.max():.3g}, {allowed}."
        )
    depths = overlaps(sizes)
    np.fill_diagonal(depths, -np.inf)
    if depths.max() > _TOLERANCE + _ROUNDING:
        first, second = sorted(np.unravel_index(depths.argmax(), depths.shape))
        raise ValueError(
            f"The {shape}s in rows {first} and {second} overlap by {depths.max():.3g}, {allowed}."
        )
    # Each of a pair gives way by half, and by all that its partner is too small to give.
    shares = np.maximum(depths / 2, depths - sizes * reach)
    retreats = np.maximum(outside, shares.max(axis=1))
    shrunk = np.where(retreats > 0, sizes - (retreats + _ROUNDING) / reach, sizes)
    return np.maximum(shrunk, 0)
