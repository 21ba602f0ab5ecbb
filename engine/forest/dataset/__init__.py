"""A run's data: its schema and layout, how its rows are split, and the copy that the run keeps."""

from evogrove.engine.forest.dataset.schema import Column, Schema

__all__ = ["Column", "Schema"]  # Stored pickles of estimators name them here.
