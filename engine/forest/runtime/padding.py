"""Series of any length are padded to the shapes of a graph's inputs, with masks and lengths."""

import warnings

import numpy as np


def fill_gaps(values: np.ndarray) -> np.ndarray:
    """Fill the gaps of a 1-D series by linear interpolation. One with no values becomes zeros."""
    seen = np.isfinite(values)
    if seen.all() or not seen.any():
        return np.where(seen, values, 0)
    return np.interp(np.arange(len(values)), np.flatnonzero(seen), values[seen])


def series_length(values: np.ndarray) -> int:
    """Return the length of a (channels, length) series without its trailing NaN."""
    return int(np.flatnonzero(np.isfinite(values).any(0)).max(initial=-1)) + 1


def encode_series(shapes: dict, series: list[np.ndarray]) -> dict[str, np.ndarray]:
    channels, width = shapes["series"]
    inputs = {name: np.zeros((len(series), *shape), np.float32) for name, shape in shapes.items()}
    inputs["length"] = np.zeros(len(series), np.float32)
    for row, values in enumerate(series):
        if values.shape[:-1] != (channels,):
            raise ValueError(f"Series {row} has shape {values.shape}, not ({channels}, length).")
        length = series_length(values)
        if length > width:
            warnings.warn(f"Longer series are cut to their first {width} steps.", stacklevel=1)
        length = min(length, width)
        inputs["series"][row, :, :length] = [fill_gaps(channel) for channel in values[:, :length]]
        inputs["mask"][row, :length] = 1
        inputs["length"][row] = length
        if "observed" in inputs:
            inputs["observed"][row, :, :length] = np.isfinite(values[:, :length])
    return inputs


def encode_segments(shapes: dict, pairs: list[tuple[np.ndarray, int]]) -> dict[str, np.ndarray]:
    inputs = {name: np.zeros((len(pairs), *shape), np.float32) for name, shape in shapes.items()}
    inputs |= {f"{name}_len": np.zeros(len(pairs), np.float32) for name in ("full", "pre", "post")}
    for row, (values, boundary) in enumerate(pairs):
        if values.ndim != 1 or not 0 <= boundary <= len(values):
            raise ValueError(f"Series {row} has shape {values.shape} and boundary {boundary}.")
        end = min(len(values), boundary + shapes["post"][0])
        start = max(0, boundary - shapes["pre"][0], end - shapes["full"][0])
        if end - start < len(values):
            warnings.warn("Longer series are cut to the steps nearest the boundary.", stacklevel=1)
        filled = fill_gaps(values.astype(np.float64))
        spans = {"full": (start, end), "pre": (start, boundary), "post": (boundary, end)}
        for name, (first, last) in spans.items():
            inputs[name][row, : last - first] = filled[first:last]
            inputs[f"{name}_mask"][row, : last - first] = 1
            inputs[f"{name}_len"][row] = last - first
    return inputs
