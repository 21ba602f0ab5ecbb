"""The end of a run: the final fit, the holdout's score, and the files that the user gets."""

from evogrove.engine.forest.export.model_files import FittedGraph

__all__ = ["FittedGraph"]  # Stored pickles of estimators name it here.
