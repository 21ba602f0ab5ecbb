"""Defines the interface that every selection policy has."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from evogrove.engine.concepts.history import History
from evogrove.engine.concepts.settings import SelectionSettings
from evogrove.engine.directive import Directive


class Choice(NamedTuple):
    """A choice holds directives, and parents that are given as rows of the history."""

    parent: int
    second_parent: int | None
    directives: tuple[Directive, ...]


class Policy(ABC):
    """A policy chooses parents (CCTS Eq. 5). Its answer depends on the arguments alone.

    `targeted` counts, by node, how often a concept has been a directive.
    """

    def __init__(self, settings: SelectionSettings) -> None:
        self.settings = settings

    @abstractmethod
    def choose(
        self, history: History, rows: np.ndarray, targeted: np.ndarray, rng: np.random.Generator
    ) -> Choice:
        """Choose a parent from among `rows`, with directives."""

    @abstractmethod
    def direct(
        self, history: History, targeted: np.ndarray, rng: np.random.Generator
    ) -> tuple[Directive, ...]:
        """Choose directives with no parent in view."""

    @abstractmethod
    def utilities(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's utility and its standard deviation."""
