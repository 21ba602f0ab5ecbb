"""These classes describe the data of a forest run, as the file readers return it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict


class _Pickled(BaseModel):
    """Estimators are pickled with their schema, so a field added since then takes its default."""

    model_config = ConfigDict(frozen=True)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        values = dict(self.model_construct(**state["__dict__"]))
        super().__setstate__(state | {"__dict__": values})


class Column(_Pickled):
    """This describes one column of a table, and how its raw values become a float32 input."""

    name: str
    kind: Literal["number", "boolean", "category", "date", "id"]
    """An id is a whole number below 2**24: the value itself, or else a hash of it."""
    levels: tuple[str, ...] = ()
    """These are a category's values, in the order of their codes. Any other value becomes NaN."""
    text: Literal["", "words", "characters"] = ""
    """If this is set, the input also carries its strings, and these tokens suit them best.
    Free text is an id with words. Names are ids or categories with characters."""
    offset: float = 0.0
    """This is subtracted from a number that float32 would blur, or a date's days since 1970."""
    decimal: Literal[".", ","] = "."
    unit: str = ""  # This text stands beside each number, such as `$` or `kg`.
    other_units: tuple[tuple[str, float, float], ...] = ()
    """Each is a text such as `g` or `K`, and the factor and the shift that convert it to `unit`."""
    clock: Literal["", "h:m", "m:s"] = ""
    """This is set for durations and times of day, which are seconds. It says what 2:05 is."""
    largest: float | None = None
    """This is the size of the largest number in training, which tells whether 5% is 5 or 0.05.
    With none, a number is read as it is written."""
    fraction_limit: float = 0.0
    """Among percentages, a number with no % sign is a fraction if its size is below this."""
    smallest: float = 0.0  # Among percentages in training, this is the least size above zero.
    scale: float = 1.0  # Numbers beyond float32's reach are divided by this, before the offset.
    date_format: str = ""  # This starts as a `strptime` format does, to give the order in 01/02/03.
    first_year: int | None = 1969
    """A year of two digits is one of the hundred from this. With none, it is refused."""
    blank: float | None = None  # If this is set, a missing number or boolean has this value.
    lost_level: tuple[str, Literal["alone", "commoner", "rarer"]] | None = None
    """pandas turns this level into NaN. The word compares it with the blanks seen in training."""
    lenient: bool = False  # If this is set, text that cannot be read is missing, and is no error.
    missing_numbers: tuple[float, ...] = ()  # These mean missing, however they are written.
    missing: tuple[str, ...] = ()  # These mean missing here, besides the usual words.


class Schema(_Pickled):
    """A schema holds all that is needed to encode new raw rows and to label a prediction."""

    layout: Literal["table", "series", "segments"]  # `layouts.layout_of` gives its class
    target: str
    classes: tuple[str | int | float | bool, ...] = ()
    """These are the labels, in the order of their codes. Regression has none."""
    columns: tuple[Column, ...] = ()
    """These are a table's inputs, or the channels of series that came as a long table."""
    array_columns: tuple[str, ...] = ()
    """These name the columns of an array of rows, if it has some that are no inputs."""
    shapes: dict[str, tuple[int, ...]] = {}
    """This gives the shape of one row of each input that is not a single number."""
    channels: tuple[str, ...] = ()  # These name the channels of series that came as frames.
    series_id: str = ""  # This column of a long table says which series a row belongs to.
    series_time: Column | None = None  # This column of a long table orders each series.
    series_step: float = 0.0
    """This is the spacing of the times, if it is regular. A time that is absent is then a gap."""
    reading: dict[str, str | int | bool] = {}
    """The task file was read with these options, and new rows are read with them too."""


@dataclass(frozen=True)
class Dataset:
    """A data set holds the rows of the task file, followed by those of the test file."""

    name: str
    schema: Schema
    inputs: dict[str, np.ndarray]  # Each is float32, with one row per sample.
    target: np.ndarray  # This is the number or the class code, as float64 of shape (rows,).
    test_rows: int = 0
    groups: np.ndarray | None = None
    """Rows with the same integer code stay on one side of every split."""
    times: np.ndarray | None = None
    """If these float64 times are given, a model is scored only on rows after its training rows."""
    notes: tuple[str, ...] = ()  # These tell the brief what the reader noticed or decided.
    weights: np.ndarray | None = None  # If given, each row counts this much. All are positive.
    aside: tuple[tuple[Column, np.ndarray], ...] = ()
    """These columns are no inputs, but may still say when a row was recorded, or of whom."""
    time_column: str = ""  # `times` came from this column, and `groups` from the next.
    group_column: str = ""

    @property
    def task_rows(self) -> int:
        """The first this many rows are the task file's."""
        return len(self.target) - self.test_rows
