"""The data of a forest run, as the readers hand it over."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict


class Column(BaseModel):
    """One column of a table, and how its raw values become a float32 input."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Literal["number", "boolean", "category", "date", "id"]
    """An id is a whole number below 2**24: the value itself, or else a hash of it."""
    levels: tuple[str, ...] = ()
    """A category's values; a value's code is its position here. Any other value is NaN."""
    offset: float = 0.0
    """Taken off a number that float32 would blur, and off a date's days since 1970."""
    decimal: Literal[".", ","] = "."
    unit: str = ""
    """Text that stands beside each number, such as `$` or `kg`."""
    date_format: str = ""
    """For `strptime`. ISO 8601 is always read."""
    missing: tuple[str, ...] = ()
    """Values that mean missing here, besides the usual words."""


class Schema(BaseModel):
    """All that is needed to encode new raw rows and to name a prediction."""

    model_config = ConfigDict(frozen=True)

    layout: Literal["table", "series", "segments"]  # `layouts.layout_of` gives its class
    target: str
    classes: tuple[str | int | float | bool, ...] = ()
    """The labels, in the order of their codes. Empty for regression."""
    columns: tuple[Column, ...] = ()
    """A table's inputs, or the channels of series that came as a long table."""
    shapes: dict[str, tuple[int, ...]] = {}
    """The shape of one row of each input that is not a single number."""
    series_id: str = ""
    """In a long table, the column that says which series a row belongs to."""
    series_time: Column | None = None
    """In a long table, the column that orders a series."""
    series_step: float = 0.0
    """The spacing of those times where it is regular, so that an absent time is a gap."""
    reading: dict[str, str | int | bool] = {}
    """The options that the task file was read with, for reading new rows alike."""


@dataclass(frozen=True)
class Dataset:
    """Every row of a task: those of the task file, then those of the test file."""

    name: str
    schema: Schema
    inputs: dict[str, np.ndarray]
    """float32, one row per sample."""
    target: np.ndarray
    """float64, shape (rows,): the number, or the class's code."""
    test_rows: int = 0
    groups: np.ndarray | None = None
    """Integer codes. Rows that share one stay on one side of every split."""
    times: np.ndarray | None = None
    """float64. Where given, a model is only ever scored on later rows than it learned from."""
    notes: tuple[str, ...] = ()
    """What the reader noticed or decided, for the brief."""
