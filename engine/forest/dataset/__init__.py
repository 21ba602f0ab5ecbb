"""This package holds a run's data, which `schema` and `layouts` describe.

`splits` assigns the holdout and folds, `storage` saves the rows, and `samples` has them as tensors.
"""

from evogrove.engine.forest.dataset.schema import Column, Schema

__all__ = ["Column", "Schema"]  # Stored pickles of estimators name them here.
