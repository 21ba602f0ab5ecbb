"""The immutable values that selection hands out."""

from pydantic import BaseModel, ConfigDict

from evogrove.engine.directive import Directive


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Selection(_Value):
    """What to build on next. A second parent holds useful concepts that the first lacks."""

    parent: int
    second_parent: int | None = None
    directives: tuple[Directive, ...] = ()


class Resolution(_Value):
    """Canonical paths for some names, and which names were taken for an existing concept."""

    paths: tuple[str, ...]
    matched: dict[str, str]


class ConceptRow(_Value):
    """A concept's utility (higher is better), its standard deviation, and how often it was used."""

    path: str
    utility: float
    uncertainty: float
    count: int


class ConceptPair(_Value):
    """What two concepts give together beyond the sum of their utilities, over `count` uses."""

    first: str
    second: str
    utility: float
    uncertainty: float
    count: int
