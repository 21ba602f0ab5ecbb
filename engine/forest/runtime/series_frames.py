"""Series may come as frames: a list of (steps, channels) frames, or one nested frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def series_frame(rows: Any) -> Any:
    """Return a frame whose columns are the channels, if `rows` holds series as frames, else None.

    That is the first of a list of (steps, channels) frames, or a nested frame as sktime has them,
    in which each cell holds one channel of one series.
    """
    if hasattr(rows, "columns"):
        cells = rows.iloc[0] if hasattr(rows, "iloc") and len(rows) else ()
        return rows if any(getattr(cell, "shape", ()) for cell in cells) else None
    is_list = isinstance(rows, list | tuple) or len(getattr(rows, "shape", ())) == 1
    first = next(iter(rows), None) if is_list else None
    return first if hasattr(first, "columns") else None


def frame_list(rows: Any) -> list[Any]:
    """Return a frame or a dict of channels for each series, given rows that have `series_frame`."""
    if not hasattr(rows, "columns"):
        return list(rows)
    return [dict(zip(rows.columns, cells, strict=True)) for cells in rows.to_numpy()]


def frame_series(rows: Any, channels: Sequence[Any] = (), count: int = 0) -> list[np.ndarray]:
    """Return series that come as frames as (channels, length) arrays, and other rows as none.

    Channels are matched by name: to `channels`, or else to the first frame. A model that knows only
    the `count` of its channels also takes frames with a channel in each row.
    """
    if (first := series_frame(rows)) is None:
        return []
    if not len(channels) and first is not rows and first.shape[0] == count != first.shape[1]:
        return [np.asarray(frame, np.float64) for frame in rows]
    names = list(channels) or list(first.columns)
    if not names or len(set(first.columns)) < len(first.columns):
        raise ValueError(f"Series need channels with distinct names, not {_few(first.columns)}.")
    return [_channels(frame, names, place + 1) for place, frame in enumerate(frame_list(rows))]


def _channels(frame: Any, names: list[Any], number: int) -> np.ndarray:
    given = list(frame) if isinstance(frame, dict) else list(getattr(frame, "columns", ()))
    if len(given) != len(names) or set(given) != set(names):
        raise ValueError(
            f"Series {number} has the columns {_few(given)}, not {_few(names)}. "
            "Give each series as a frame with a row for each step and a column for each channel."
        )
    parts = []
    for name in names:
        cells = frame[name]
        try:
            if np.ndim(cells) != 1 or np.asarray(cells).dtype.kind == "M":
                raise TypeError
            parts.append(np.asarray(cells, dtype=np.float64))
        except (TypeError, ValueError):
            raise ValueError(
                f"Column {name!r} of series {number} is not a run of numbers. Each column is a "
                "channel, so leave out times, names and single values."
            ) from None
    series = np.full((len(parts), max(map(len, parts))), np.nan)
    for channel, values in zip(series, parts, strict=True):
        channel[: len(values)] = values
    return series


def _few(names: Any) -> list[str]:
    return [str(name)[:60] for name in list(names)[:20]]
