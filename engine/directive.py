"""Defines `Directive` apart from `concepts`, so that the store can be read without numpy."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Directive(BaseModel):
    """A directive asks the proposer to work a concept in, or to leave it out."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    action: Literal["try", "avoid"]
    concept: str
