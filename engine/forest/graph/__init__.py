"""Graphs and mutations as immutable values, with the rules that keep them valid. No torch."""

from evogrove.engine.forest.graph.structure import Alternative

__all__ = ["Alternative"]  # Stored pickles of estimators name it here.
