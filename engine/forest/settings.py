"""This module declares the settings of a forest run."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MetricName = Literal[
    "roc_auc",
    "average_precision",
    "accuracy",
    "balanced_accuracy",
    "f1",
    "log_loss",
    "r2",
    "rmse",
    "mae",
]
NUMBER_METRICS = ("r2", "rmse", "mae")
MINIMISED_METRICS = ("log_loss", "rmse", "mae")
SAME_SCORE = 1e-9  # Scores that differ by less than this are equal.
FOLDS = 3


class ForestSettings(BaseModel):
    """These settings control how graphs are evaluated and accepted."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    metric: MetricName | None = Field(
        None, description="By default roc_auc for two classes, accuracy for more, r2 for a number."
    )
    seed_graph: Literal["default", "linear"] = Field(
        "default",
        description="`linear` starts from the columns, or each series' mean and spread, alone. "
        "`default` adds flags for missing values, or a spread of statistics for series.",
    )
    acceptance: Literal["evidence", "any"] = Field(
        "evidence",
        description="`evidence` keeps a gain only if it is unlikely to be noise. `any` keeps "
        "every mutation that does not lower the score, as the paper does.",
    )
    configurations: int = Field(
        64, ge=2, le=256, description="How many configurations a step evaluates."
    )
    migration: bool = Field(
        True, description="Whether a new best graph replaces the weakest island's."
    )
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
        description="`cpu`, `cuda` (islands spread over the GPUs), `cuda:N`, or `auto`.",
    )
    timeout: float = Field(
        60, gt=0, le=86_400, description="Seconds that computing one alternative may take."
    )
    memory: int = Field(8192, ge=512, description="Megabytes that a worker may use.")
    cache: int = Field(
        2048, ge=0, description="Megabytes of computed values that the run keeps between steps."
    )
