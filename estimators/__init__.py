"""These scikit-learn estimators offer the EvoForest search and Multi-Space Random Features."""

from evogrove.estimators.forest import (
    EvoForestClassifier,
    EvoForestRegressor,
    EvoForestTransformer,
)
from evogrove.estimators.msrf import MSRFTransformer

__all__ = ["EvoForestClassifier", "EvoForestRegressor", "EvoForestTransformer", "MSRFTransformer"]
