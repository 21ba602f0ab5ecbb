"""Declares the options that say how to read a task's data."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from evogrove.engine.errors import UserError


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]

MARKS = {"auto": "", "point": ".", "comma": ","}
TEXT_OPTIONS = frozenset({"encoding", "separator", "decimal", "header_row"})
CELL_OPTIONS = frozenset({"decimal", "day_first"})
TARGET_OPTIONS = frozenset({"target_type", "positive", "rare_classes"})
LONG_OPTIONS = frozenset({"layout", "series_id", "series_time"})
COLUMN_OPTIONS = frozenset({"drop", "keep", "group", "time", "categories", "numbers", "missing"})
READING_OPTIONS = TEXT_OPTIONS | CELL_OPTIONS | {"sheet"}


class DataSettings(BaseModel):
    """How to read a task's data. An option that does not apply to the task is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    drop: Names = Field(default=(), description="Columns to leave out.")
    keep: Names = Field(
        default=(),
        description="Columns to use although they give the target away, or number the rows.",
    )
    group: str = Field(
        default="",
        description="A column whose equal values stay on one side of every split; no input. "
        "`none` asks for no such column. Left out, the engine decides.",
    )
    time: str = Field(
        default="",
        description="A column that orders the rows, so that models are scored on later ones. "
        "`none` asks for no such column. Left out, the engine decides.",
    )
    categories: Names = Field(default=(), description="Columns to read as categories.")
    numbers: Names = Field(
        default=(), description="Columns to read as numbers; other text is missing."
    )
    missing: Names = Field(default=(), description="More values that mean missing, such as -999.")
    target_type: Literal["auto", "classes", "number"] = Field(
        default="auto", description="Whether the target holds classes or a number."
    )
    positive: str | bool = Field(default="", description="The positive one of two classes.")
    rare_classes: Literal["keep", "refuse", "drop", "merge"] = Field(
        default="keep", description="What becomes of classes with too few rows for every fold."
    )
    layout: Literal["auto", "table", "series"] = Field(
        default="auto", description="Whether a file that could be either holds a table or series."
    )
    series_id: str = Field(
        default="", description="In a long table, the column that names the series."
    )
    series_time: str = Field(
        default="", description="In a long table, the column that orders a series."
    )
    encoding: str = Field(
        default="", description="A text file's encoding, if it is not Unicode, such as cp1252."
    )
    separator: str = Field(
        default="",
        pattern=r'^(tab|[^"\r\n])?$',
        description="The character between cells, or `tab`.",
    )
    decimal: Literal["auto", "point", "comma"] = Field(
        default="auto", description="The decimal mark."
    )
    day_first: bool | None = Field(
        default=None, description="Whether 01/02/2024 is the first of February."
    )
    header_row: int | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="The line of the column names, from 1; 0 if there is none.",
    )
    labels: bool | None = Field(
        default=None,
        description="In a text file of series to predict, whether each line starts with a label.",
    )
    sheet: str = Field(default="", description="The sheet of a workbook.")
    rows: int | None = Field(
        default=None, ge=20, le=50_000, description="The number of series in a generated task."
    )

    def given(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)

    def allow_only(self, names: Collection[str], what: str) -> None:
        """Refuse any given option that is not in `names`, as one that does not apply to `what`."""
        for name in self.given():
            if name not in names:
                raise UserError(
                    f"Option {name} does not apply to {what}; remove it. "
                    f"The data options that do: {', '.join(sorted(names))}."
                )
