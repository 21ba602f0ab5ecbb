"""This package holds graphs and mutations as immutable values, and does not import torch.

`structure` defines a graph, `mutation` changes it, and `lambdas` and `upkeep` keep it valid.
"""

from evogrove.engine.forest.graph.structure import Alternative

__all__ = ["Alternative"]  # Stored pickles of estimators name it here.
