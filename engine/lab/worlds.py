"""This module declares the parameters of a synthetic world, and the named worlds."""

from pydantic import BaseModel, ConfigDict, Field


class World(BaseModel):
    """The defaults are those of CCTS Table 3. Effects that the paper lacks are off by default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    branching: float = Field(default=5.0, ge=1, le=50, description="Mean children of the root.")
    decay: float = Field(default=0.9, ge=0, le=5, description="Decay of branching with depth.")
    max_depth: int = Field(default=10, ge=1, le=20, description="Greatest depth of a concept.")
    max_concepts: int = Field(default=25, ge=2, le=2000, description="Most concepts in the tree.")
    p_keep: float = Field(default=0.75, ge=0, le=1, description="Chance to inherit a concept.")
    new_concepts: float = Field(default=1.5, ge=0, le=20, description="Mean new in a mutation.")
    p_local: float = Field(default=0.65, ge=0, le=1, description="Chance that a new one is near.")
    spread: float = Field(default=1.0, gt=0, le=100, description="Deviation of the utilities.")
    noise: float = Field(default=0.1, ge=0, le=100, description="Deviation of the fitness noise.")
    p_extract: float = Field(default=0.9, ge=0, le=1, description="Chance to report a concept.")
    p_follow: float = Field(default=0.8, ge=0, le=1, description="Chance to follow a directive.")
    p_cross: float = Field(
        default=0, ge=0, le=1, description="Chance to inherit a second parent's concept."
    )
    interactions: float = Field(
        default=0, ge=0, le=10, description="Pairs with a utility of their own, per concept."
    )
    p_outlier: float = Field(
        default=0, ge=0, le=1, description="Chance of a score that is a million too low."
    )
    p_fragile: float = Field(
        default=0, ge=0, le=1, description="Share of concepts that fail a program half the time."
    )
    drift: float = Field(
        default=0,
        ge=0,
        le=100,
        description="Deviation of each mutation's inherited change that no concept explains.",
    )


WORLDS = {
    "default": World(),
    "small": World(branching=3, max_concepts=10),
    "large": World(branching=10, max_concepts=200),
    "interacting": World(interactions=1),
    "noisy": World(noise=1.5),
    "poor-extraction": World(p_extract=0.5),
    "seldom-follows": World(p_follow=0.3),
    "never-follows": World(p_follow=0),
    "outliers": World(p_outlier=0.05),
    "failures": World(p_fragile=0.15),
    "crossover": World(p_cross=0.5),
    # Edits are small, concepts are many and rare, scores are exact, and much is unexplained.
    "lineage": World(
        branching=10, max_concepts=200, p_keep=0.95, new_concepts=0.7, noise=0, drift=1
    ),
}
