"""This package ends a run, and writes the files that the user gets.

`final_fit` scores the holdout and fits the model, and `model_files` and `result` write it out.
"""

from evogrove.engine.forest.export.model_files import FittedGraph

__all__ = ["FittedGraph"]  # Stored pickles of estimators name it here.
