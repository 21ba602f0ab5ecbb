"""This module offers Multi-Space Random Features as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from evogrove.engine.forest.runtime.msrf import multi_space_features
from evogrove.engine.forest.runtime.signals import as_series


class MSRFTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """This transformer gives the random features of `fit.msrf`, in four spaces (EvoForest App. I).

    `X` is (rows, steps) or (rows, channels, steps), with equal lengths and no gaps. The features
    differ in scale, so standardise them before a linear model.

    Parameters
    ----------
    space : "all" (1,410 columns), "temporal" (200), "global" (10), "statistical" (200) or
        "convolutional" (1,000).
    random_state : int, RandomState or None. An int is the `seed` of `fit.msrf`.
    """

    def __init__(self, space: str = "all", random_state: Any = 0) -> None:
        self.space = space
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the series' shape. Nothing is learned from their values."""
        X = validate_data(self, X, allow_nd=True, dtype=np.float32)
        self.shape_ = X.shape[1:]
        given = self.random_state
        self.seed_ = given if isinstance(given, int) else check_random_state(given).randint(2**20)
        self._n_features_out = self._features(X[:1]).shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, allow_nd=True, dtype=np.float32, reset=False)
        if X.shape[1:] != self.shape_:
            raise ValueError(f"Each series must have shape {self.shape_}, not {X.shape[1:]}.")
        return self._features(X)

    def _features(self, X: np.ndarray) -> np.ndarray:
        series = as_series(torch.from_numpy(X.copy()))
        return multi_space_features(series, self.space, self.seed_).numpy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
