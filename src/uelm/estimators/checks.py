"""What every estimator checks: the arguments that all have, and the columns of later tables."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from uelm.columns.schema import Schema
from uelm.columns.table import Table, as_table
from uelm.estimators.arguments import (
    check_index,
    check_not_empty,
)

SHARED_CONSTRAINTS: dict[str, list[Any]] = {
    "random_state": ["random_state", np.random.Generator],
    "n_jobs": [
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
        None,
    ],
}
COLUMN_CONSTRAINTS = SHARED_CONSTRAINTS | {
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "outliers": [StrOptions({"auto", "keep"})],
    "time": [str, Integral, None],
    "series": [str, Integral, None],
    "periods": [dict, None],
}


def remember_columns(estimator: BaseEstimator, schema: Schema, has_names: bool) -> None:
    """Set scikit-learn's ``n_features_in_`` and ``feature_names_in_``."""
    estimator.n_features_in_ = len(schema.given)
    vars(estimator).pop("feature_names_in_", None)
    if has_names:
        estimator.feature_names_in_ = np.array([c.name for c in schema.given], dtype=object)


def checked_table(estimator: Any, X: Any) -> Table:
    """X as a table. Raise unless it has the columns that the estimator was fitted on."""
    check_is_fitted(estimator)
    index_names = estimator._model.schema.index_names if hasattr(estimator, "time") else ()
    check_index(X, index_names)
    table = as_table(X, index_names)
    names = getattr(estimator, "feature_names_in_", ())
    if table.n_given != estimator.n_features_in_ or tuple(names) != (table.names or ()):
        # scikit-learn words the error, or the warning, as its users know it.
        stand_in = X if table.names else np.empty((1, table.n_given))
        validate_data(estimator, stand_in, reset=False, skip_check_array=True)
    return check_not_empty(table)
