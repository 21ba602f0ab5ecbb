"""X is checked as in scikit-learn, but frames keep their types and series their lengths."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from evogrove.engine.forest.dataset.layouts import layout_of
from evogrove.engine.forest.dataset.schema import Schema
from evogrove.engine.forest.runtime.series_frames import series_frame


def training_rows(estimator: BaseEstimator, X: Any) -> Any:
    """Return X as the readers take it, and set `n_features_in_` and `feature_names_in_`."""
    if (frame := series_frame(X)) is not None:
        validate_data(estimator, frame, skip_check_array=True)
        return X
    rows = _checked(estimator, X)
    # As for a 3-D array, the features of series are their channels.
    counted = np.atleast_2d(rows[0]).T if isinstance(rows, list) else rows
    validate_data(estimator, counted, skip_check_array=True)
    return rows


def new_rows(estimator: BaseEstimator, X: Any, schema: Schema) -> Any:
    """Check that X is like the training rows, and return it in a form that `encode` takes."""
    is_table = layout_of(schema).has_columns
    if series_frame(X) is not None:
        if is_table:
            raise ValueError("X holds series, but the estimator was fitted on a table.")
        return X
    rows = _checked(estimator, X)
    if not is_table:
        return rows
    validate_data(estimator, rows, skip_check_array=True, reset=False)
    if not hasattr(rows, "columns"):
        return rows
    every = schema.array_columns or [column.name for column in schema.columns]
    headers = dict(zip(every, rows.columns, strict=True))
    return {column.name: rows[headers[column.name]] for column in schema.columns}


def check_feature_names(estimator: BaseEstimator, names: Any) -> None:
    """Check that the `input_features` given to `get_feature_names_out` are those of the fit."""
    if names is None:
        return
    if not np.array_equal(names, getattr(estimator, "feature_names_in_", names)):
        raise ValueError("input_features is not equal to feature_names_in_")
    if len(names) != estimator.n_features_in_:
        raise ValueError(
            f"input_features should have length equal to number of features "
            f"({estimator.n_features_in_}), got {len(names)}"
        )


def _checked(estimator: BaseEstimator, X: Any) -> Any:
    if hasattr(X, "columns"):
        return X
    if isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1:
        rows = list(X)
        if rows and all(hasattr(row, "ndim") and row.ndim for row in rows):
            return rows
        # Without this, numpy would turn numbers that stand beside text into text.
        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
    return check_array(X, dtype=None, allow_nd=True, ensure_all_finite=False, estimator=estimator)
