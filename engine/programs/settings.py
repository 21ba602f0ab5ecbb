"""Declares the settings of a program run that belong neither to the task nor to selection."""

from pydantic import BaseModel, ConfigDict, Field


class ProgramSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    context: int = Field(
        default=4,
        ge=0,
        le=8,
        description="Entries in each list of recent changes and failures shown with a parent.",
    )
