"""Defines the immutable values that selection hands out."""

from pydantic import BaseModel, ConfigDict

from evogrove.engine.directive import Directive


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Selection(_Value):
    """A selection says what to build on. A second parent has useful concepts the first lacks."""

    parent: int
    second_parent: int | None = None
    directives: tuple[Directive, ...] = ()


class Resolution(_Value):
    """This gives canonical paths for some names, and which names matched an existing concept."""

    paths: tuple[str, ...]
    matched: dict[str, str]


class ConceptRow(_Value):
    """A row gives a concept's utility (higher is better), its standard deviation and its uses."""

    path: str
    utility: float
    uncertainty: float
    count: int


class ConceptPair(_Value):
    """`utility` is what two concepts give together beyond their sum, over `count` uses."""

    first: str
    second: str
    utility: float
    uncertainty: float
    count: int
