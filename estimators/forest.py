"""These scikit-learn estimators grow a graph of features as they fit."""

import math
import time
import warnings
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
)

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.split_choice import with_fitting_split
from evogrove.engine.forest.export.final_fit import live_model
from evogrove.engine.forest.export.model_files import write_model
from evogrove.engine.forest.in_process import InProcessSearch
from evogrove.engine.forest.runtime.prediction import Model
from evogrove.engine.forest.settings import NUMBER_METRICS, ForestSettings
from evogrove.engine.forest.warm_start import graph_in_force
from evogrove.engine.text.options import pick_settings
from evogrove.engine.text.wording import Remark
from evogrove.estimators.rows import check_feature_names, new_rows, training_rows
from evogrove.estimators.upgrades import upgraded
from evogrove.tasks.data.loading import dataset_from_memory


class _EvoForest(BaseEstimator):
    """The three estimators share these parameters and attributes.

    Parameters
    ----------
    steps : int or None
        The number of mutations to try. With 0 there is no search; with None, `minutes` ends it.
    minutes : float or None
        The search stops after this long. A fit that it cuts short is not repeatable.
    metric : str or None
        The metric to improve. It defaults to roc_auc for two classes, accuracy for more, else r2.
    graph : str or None
        The YAML of a graph to start from, such as `graph_` or a run's graph.yaml. Its lambdas run
        in this process.
    split : str
        `auto` makes the search's folds follow a time of record or repeated individuals where random
        ones would flatter, and leaves out row numbers. `random` does neither.
    device : str
        The device for fitting: `auto`, `cpu`, `cuda` or `cuda:N`. Prediction runs on the CPU.
    random_state : int, RandomState or None
        The seed of the folds and the proposals.

    Attributes
    ----------
    graph_ : str
        The graph that was found, as YAML.
    search_score_ : float
        The search's own cross-validated `metric_`, which is optimistic. It is NaN with no folds.
    split_ : str
        How the search split the rows: `random`, `time: COLUMN`, `group: COLUMN`, or both.
    n_steps_ : int
        The number of mutations that were tried.
    """

    split = "auto"  # for estimators that were pickled before they had it

    def __init__(
        self,
        steps: int | None = 24,
        *,
        minutes: float | None = None,
        metric: str | None = None,
        graph: str | None = None,
        split: str = "auto",
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.steps = steps
        self.minutes = minutes
        self.metric = metric
        self.graph = graph
        self.split = split
        self.device = device
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fitted" in state:
            self._fitted = upgraded(state["_fitted"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.three_d_array = True
        return tags

    def export(self, folder: str | Path) -> list[Path]:
        """Write model.py and weights.npz, which predict with only torch and numpy."""
        check_is_fitted(self)
        Path(folder).mkdir(parents=True, exist_ok=True)
        headline = f"It was fitted by {type(self).__name__}, with no holdout."
        return write_model(self._fitted, self._schema, headline, Path(folder))

    def _limits(self) -> tuple[float, float]:
        steps, minutes = self.steps, self.minutes
        if steps is not None and not (isinstance(steps, Integral) and int(steps) >= 0):
            raise ValueError(f"steps must be a whole number from 0 up, or None, not {steps!r}.")
        if minutes is not None and not (isinstance(minutes, Real) and float(minutes) > 0):
            raise ValueError(f"minutes must be a positive number, or None, not {minutes!r}.")
        if self.split not in ("auto", "random"):
            raise ValueError(f"split must be 'auto' or 'random', not {self.split!r}.")
        if steps is None and minutes is None:
            raise ValueError("steps and minutes are both None, so the search would never end.")
        return math.inf if steps is None else steps, minutes or math.inf

    def _search(
        self, X: Any, y: np.ndarray, groups: Any, weights: Any, classify: bool
    ) -> list[torch.Tensor]:
        """Search and fit, and return each output's features for the training rows."""
        (steps, minutes), seed, began = self._limits(), self.random_state, time.monotonic()
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        rows = training_rows(self, X)
        check_consistent_length(rows, y, groups)
        if weights is not None:
            weights = _checked_weights(weights, len(y))
        if len(y) < 2 or (y == y[0]).all():
            found = "one class" if classify else "one value"
            raise ValueError(f"y has {found} in {len(y)} sample(s), so there is nothing to learn.")
        try:
            settings = pick_settings(ForestSettings, {"metric": self.metric, "device": self.device})
            dataset = dataset_from_memory(rows, y, classify=classify)
            if groups is not None:
                codes = np.unique(column_or_1d(groups), return_inverse=True)[1]
                dataset = replace(dataset, groups=codes)
            if weights is not None:
                # A row of weight 0 still gets its features, so it stays, and counts for nothing.
                dataset = replace(dataset, weights=weights.clip(min=1e-12 * weights.max()))
            if self.split == "auto":
                named = tuple(name for name in dataset.inputs if repr(name) in (self.graph or ""))
                dataset = with_fitting_split(dataset, keep=named, switch="split='random'")
            search = InProcessSearch(dataset, settings, int(seed), self.graph or "")
        except UserError as error:
            raise ValueError(str(error)) from None
        search.search(steps, minutes - (time.monotonic() - began) / 60)
        self._fitted, features = search.fitted()
        self._schema = dataset.schema
        self.graph_ = graph_in_force(search.state, search.shown)
        self.metric_, self.split_ = search.about.metric, search.about.split
        self.search_score_ = search.shown(search.state.score)
        self.n_steps_ = max(0, search.state.steps - 1)
        if search.unsplit and self.steps != 0:
            search.notes.append(f"{search.unsplit}. The seed graph was fitted with no search.")
        for note in (*dataset.notes, *search.notes):
            if not isinstance(note, Remark):
                warnings.warn(note, stacklevel=3)
        return features

    def _model_and_rows(self, X: Any) -> tuple[Model, Any]:
        check_is_fitted(self)
        rows = new_rows(self, X, self._schema)
        return live_model(self._fitted, self._schema.model_dump()), rows


def _checked_weights(weights: Any, rows: int) -> np.ndarray:
    weights = np.full(rows, weights) if isinstance(weights, Real) else weights
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, and its weights cannot all be zero.")
    return weights


def _checked_target(y: Any, numeric: bool) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = check_array(y, ensure_2d=False, dtype=np.float64 if numeric else None, input_name="y")
    return column_or_1d(y, warn=True)


class EvoForestClassifier(ClassifierMixin, _EvoForest):
    """This classifier evolves features for a calibrated ridge readout.

    X is a table (a frame or a 2-D array; text, dates and missing values are welcome) or series (a
    (rows, channels, length) array, or a list of arrays).
    """

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Search and fit. Rows that share a value of `groups` stay on one side of every fold."""
        y = _checked_target(y, numeric=False)
        check_classification_targets(y)
        self._search(X, y, groups, sample_weight, classify=True)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label. Under f1 and balanced_accuracy, rare classes are favoured."""
        model, rows = self._model_and_rows(X)
        model.classes = self.classes_
        return model.predict(rows)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities (rows, classes), in the order of `classes_`."""
        model, rows = self._model_and_rows(X)
        return model.predict_proba(rows)


class EvoForestRegressor(RegressorMixin, _EvoForest):
    """This regressor evolves features for ridge regression. X is as for `EvoForestClassifier`."""

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Search and fit. Rows that share a value of `groups` stay on one side of every fold."""
        self._search(X, _checked_target(y, numeric=True), groups, sample_weight, classify=False)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a number for each row. It stays near the range of the training target."""
        model, rows = self._model_and_rows(X)
        return model.predict(rows)


class EvoForestTransformer(TransformerMixin, _EvoForest):
    """This transformer evolves features that predict y, for use by another estimator.

    y is read as classes if `metric` is a classification metric. With no metric, it is read so if it
    is text, takes two values, or takes up to 30 whole numbers that mostly repeat.
    """

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Search and fit. Rows that share a value of `groups` stay on one side of every fold."""
        self._fit(X, y, groups, sample_weight)
        return self

    def fit_transform(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """Fit, and return the features of the training rows.

        As in `TargetEncoder`, those that learn from y are out of fold, unlike in `transform`.
        """
        return torch.cat(self._fit(X, y, groups, sample_weight), 1).double().numpy(force=True)

    def transform(self, X: Any) -> np.ndarray:
        """Return finite, centred features (rows, features). Each output's variances sum to 1."""
        model, rows = self._model_and_rows(X)
        return model.transform(rows)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the ids that `graph_` shows, numbered where an output has several columns."""
        check_is_fitted(self)
        check_feature_names(self, input_features)
        return self._names.copy()

    def _fit(self, X: Any, y: Any, groups: Any, weights: Any) -> list[torch.Tensor]:
        y = _checked_target(y, numeric=False)
        features = self._search(X, y, groups, weights, self._holds_classes(y))
        names = [
            output.id if part.shape[1] == 1 else f"{output.id}_{column}"
            for output, part in zip(self._fitted.outputs, features, strict=True)
            for column in range(part.shape[1])
        ]
        self._names = np.array(names, dtype=object)
        return features

    def _holds_classes(self, y: np.ndarray) -> bool:
        if self.metric is not None:
            return self.metric not in NUMBER_METRICS
        if y.dtype.kind not in "iuf":
            return isinstance(y[0], str | bool | np.bool_)
        distinct = len(np.unique(y))
        return distinct == 2 or (
            type_of_target(y) == "multiclass" and distinct <= min(30, len(y) / 4)
        )
