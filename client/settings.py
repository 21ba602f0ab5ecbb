"""These are the settings of an unattended run. The command line's options are made from them."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_MINUTES = 1.0  # the limit of a run without a model
DEFAULT_STEPS = 50  # the limit of a run with a model
MAX_PARALLEL = 256


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, given: dict[str, object]) -> Self:
        """Return a validated copy with `given` applied, ignoring names that are not fields."""
        own = {name: value for name, value in given.items() if name in type(self).model_fields}
        return self.model_validate(dict(self) | own)


class StopLimits(_Settings):
    """The search ends at the first of these that is reached."""

    steps: int | None = Field(default=None, ge=0, description="Stop after this many steps.")
    minutes: float | None = Field(
        default=None,
        ge=0,
        description="Stop after this long. With no model, reading and the final fit count too.",
    )
    tokens: int | None = Field(
        default=None, ge=0, description="Stop once models have read and written this many tokens."
    )
    cost: float | None = Field(
        default=None, ge=0, description="Stop once models have cost this many US dollars."
    )
    target_score: float | None = Field(
        default=None, description="Stop once the search's own score is this good."
    )


class LoopSettings(_Settings):
    """These settings say which models propose, and how they are called."""

    model: tuple[str, ...] = Field(
        default=(),
        description="PROVIDER:NAME, with anthropic, openai or google. Repeat it for an ensemble. "
        "Without it, a forest run uses the built-in proposer.",
    )
    base_url: str | None = Field(
        default=None,
        description="The endpoint of the openai: models, such as http://localhost:11434/v1 for "
        "Ollama. With no such model, that of the others.",
    )
    price: tuple[str, ...] = Field(
        default=(),
        description="PROVIDER:NAME=IN,OUT: a model's dollars per million tokens read and written, "
        "in place of its list price. May be repeated.",
    )
    parallel: int | None = Field(
        default=None,
        ge=1,
        le=MAX_PARALLEL,
        description="Steps under way at once. Default: one an island, and at least 2 for programs.",
    )
    reply_tokens: int | None = Field(
        default=None, ge=1, description="The longest reply. Default: the model's own limit."
    )
    reply_timeout: float = Field(
        default=600, gt=0, description="Seconds to wait for a reply before asking again."
    )
    patience: float = Field(
        default=30, ge=0, description="Minutes to go on retrying a provider that fails."
    )
    prompts: Path | None = Field(
        default=None, description="A folder of templates that replace the built-in prompts."
    )
    memorandum_every: int = Field(
        default=3,
        ge=0,
        description="Steps of an island between rewrites of its memorandum, in a forest run. "
        "0 is never.",
    )
    fill: bool = Field(
        default=False,
        description="In a forest run, let the built-in proposer work while models think.",
    )
