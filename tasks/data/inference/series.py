"""Pads series, or series with a boundary (segments), to one length to make a data set."""

from typing import Literal

import numpy as np

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Dataset, Schema
from evogrove.engine.forest.runtime.padding import encode_segments, encode_series, series_length
from evogrove.engine.text.wording import Remark, counted
from evogrove.tasks.data.formats.table import MAX_CELLS, Labelled
from evogrove.tasks.data.inference.tables import gather_notes
from evogrove.tasks.data.inference.target import read_target
from evogrove.tasks.data.settings import DataSettings

Segment = tuple[np.ndarray, int]


def check_padded(rows: int, channels: int, width: int) -> None:
    if rows * channels * width > MAX_CELLS:
        raise UserError(
            f"{rows:,} series of {counted(channels, 'channel')}, padded to the longest at "
            f"{width:,} steps, pass the limit of {MAX_CELLS:,} values. Shorten the longest."
        )


def pad_series(series: list[np.ndarray], notes: list[str]) -> tuple[dict, dict[str, np.ndarray]]:
    """Pad (channels, length) series, and return the shapes and the values of the inputs."""
    channels = len(series[0])
    for row, values in enumerate(series):
        if values.shape[:-1] != (channels,):
            raise UserError(
                f"Series {row + 1} has shape {values.shape}, but the first has "
                f"{counted(channels, 'channel')}. Give each as (channels, length)."
            )
    lengths = [series_length(values) for values in series]
    if not (width := max(lengths)):
        raise UserError("The series hold no values.")
    check_padded(len(series), channels, width)
    shapes: dict = {"series": (channels, width), "mask": (width,)}
    gaps = sum(int((~np.isfinite(s[:, :n])).sum()) for s, n in zip(series, lengths, strict=True))
    if gaps:
        shapes["observed"] = (channels, width)
        notes.append(
            Remark(f"Interpolated {counted(gaps, 'missing value')}; `observed` is 0 at them.")
        )
    if min(lengths) < width:
        notes.append(
            Remark(f"Lengths run from {min(lengths):,} to {width:,}; `mask` is 0 on the padding.")
        )
    return shapes, encode_series(shapes, series)


def segment_shapes(full: int, pre: int, post: int) -> dict[str, tuple[int, ...]]:
    widths = {"full": full, "pre": pre, "post": post}
    return {name + end: (width,) for name, width in widths.items() for end in ("", "_mask")}


def pad_segments(pairs: list[Segment], notes: list[str]) -> tuple[dict, dict[str, np.ndarray]]:
    full, pre, post = np.max([(len(v), cut, len(v) - cut) for v, cut in pairs], axis=0).tolist()
    check_padded(len(pairs), 1, full + pre + post)
    if gaps := sum(int((~np.isfinite(values)).sum()) for values, _ in pairs):
        notes.append(f"Interpolated {counted(gaps, 'missing value')}.")
    shapes = segment_shapes(full, pre, post)
    return shapes, encode_segments(shapes, pairs)


def series_dataset(
    name: str, files: list[Labelled], settings: DataSettings, *, labels: bool
) -> tuple[Dataset, np.ndarray]:
    """Return the data set and a mask of the series it kept. `labels` is as for `read_target`."""
    tables = [file.labels for file in files]
    for table in tables:
        if not table.columns:
            raise UserError(f"{table.source} has no labels to learn from.")
    target = next(iter(tables[0].columns))
    notes: list[str] = []
    read = read_target(tables, target, settings, notes, labels=labels)
    kept = np.concatenate(read.kept)
    every = [row for file in files for row in file.rows]
    rows = [row for row, keep in zip(every, kept, strict=True) if keep]
    segments = isinstance(rows[0], tuple)
    shapes, inputs = (pad_segments if segments else pad_series)(rows, notes)
    layout: Literal["series", "segments"] = "segments" if segments else "series"
    schema = Schema(layout=layout, target=target, classes=read.classes, shapes=shapes)
    test_rows = len(rows) - int(read.kept[0].sum())
    gathered = gather_notes(notes, tables)
    return read.settled(Dataset(name, schema, inputs, read.values, test_rows, notes=gathered)), kept
