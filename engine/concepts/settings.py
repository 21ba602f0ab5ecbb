"""Declares the settings of parent selection and directives."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

PolicyName = Literal["default", "thompson", "ccts", "greedy", "k-elite", "uniform"]
POLICY_NAMES: tuple[str, ...] = get_args(PolicyName)
DEFAULT_POLICY = "thompson"
MAX_DIRECTIVES = 3


class SelectionSettings(BaseModel):
    """These settings say how parents and directives are chosen. CCTS's defaults are kept."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    policy: PolicyName = Field(
        default="default",
        description=f"How parents and directives are chosen; default is {DEFAULT_POLICY}.",
    )
    p_exploit: float = Field(
        default=0.85, ge=0, le=1, description="Share of draws that exploit; the rest explore."
    )
    directives: int = Field(
        default=MAX_DIRECTIVES,
        ge=0,
        le=MAX_DIRECTIVES,
        description="Most directives in a draw. Only thompson gives more than one.",
    )
    p_crossover: float = Field(
        default=0.25,
        ge=0,
        le=1,
        description="Share of thompson's draws that offer a second parent, if one complements.",
    )
    elites: int = Field(
        default=5, ge=1, le=1000, description="How many of the best programs k-elite draws from."
    )
    good_fraction: float = Field(
        default=0.25, gt=0, lt=1, description="Share of the archive that CCTS counts as good."
    )
    novelty_weight: float = Field(
        default=0.05, ge=0, le=1, description="Share of directives chosen for novelty alone."
    )
    novelty_decay: float = Field(
        default=1.0,
        gt=0,
        le=10,
        description="How fast a concept's novelty fades as it is targeted.",
    )
    migration_interval: int = Field(
        default=20,
        ge=0,
        le=1_000_000,
        description="An island takes in its neighbour's best after this many programs; 0 is never.",
    )

    @property
    def resolved_policy(self) -> str:
        """Return the policy's own name, with `default` spelled out."""
        return DEFAULT_POLICY if self.policy == "default" else self.policy
