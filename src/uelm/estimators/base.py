"""What the regressor and the classifier share."""

import sys
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from uelm._typing import Floats
from uelm.density.points import RULES
from uelm.encoding.table import Table, as_table
from uelm.encoding.targets import Classes
from uelm.engine.rows import MemoryRows, Rows
from uelm.engine.threads import threads
from uelm.estimators.arguments import (
    categorical_positions,
    check_not_empty,
    cv_splits,
    make_batch,
    seed_from,
)
from uelm.estimators.dask_input import dask_rows, example_of, is_dask
from uelm.estimators.dask_output import Answer, lazily
from uelm.estimators.presets import PRESETS, recipe_for
from uelm.network.activations import ACTIVATIONS
from uelm.training.calibration import calibrate, try_out
from uelm.training.examples import survey, weights_of
from uelm.training.fit import Plan, Splitter, fit_model
from uelm.training.model import Model
from uelm.uncertainty.shapley import Explanation

_COUNT = [Interval(Integral, 1, None, closed="left"), None]
SHARED_CONSTRAINTS: dict[str, list[Any]] = {
    "random_state": ["random_state", np.random.Generator],
    "n_jobs": [
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
        None,
    ],
}


def remember_columns(estimator: BaseEstimator, table: Table) -> None:
    """Set scikit-learn's ``n_features_in_`` and ``feature_names_in_``."""
    estimator.n_features_in_ = len(table.columns)
    if table.names:
        estimator.feature_names_in_ = np.array(table.names, dtype=object)
    else:
        vars(estimator).pop("feature_names_in_", None)


def checked_table(estimator: BaseEstimator, X: Any) -> Table:
    """X as a table, if it has the columns that the estimator was fitted on."""
    check_is_fitted(estimator)
    table, names = as_table(X), getattr(estimator, "feature_names_in_", ())
    if len(table.columns) != estimator.n_features_in_ or tuple(names) != (table.names or ()):
        stand_in = X if table.names else np.empty((1, len(table.columns)))
        validate_data(estimator, stand_in, reset=False, skip_check_array=True)
    return check_not_empty(table)


class UELM(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = SHARED_CONSTRAINTS | {
        "preset": [StrOptions(set(PRESETS))],
        "n_estimators": _COUNT,
        "n_neurons": _COUNT,
        "n_components": _COUNT,
        "activation": [StrOptions(set(ACTIVATIONS)), None],
        "expectation": [StrOptions(set(RULES)), None],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "cv": ["cv_object"],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "verbose": ["verbose"],
    }

    _model: Model
    _notes: dict[str, Any]  # of the model file that it was loaded from

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from a table with holes, and calibrate on held-out rows.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            NaN, None, ``pd.NA`` and masked cells are holes. A Dask array or frame stays where it
            is, and the methods that predict answer one with lazy Dask arrays.
        y : array of shape (n_rows,), or (n_rows, n_targets) for a regressor
        sample_weight : array of shape (n_rows,), optional
        groups : array of shape (n_rows,), optional
            Rows with one label, such as a patient's visits, are held out together.
        """
        if is_dask(X):
            if isinstance(self.cv, Iterable):
                raise ValueError("With a Dask table, cv must be a splitter, which gets a sample.")
            rows = dask_rows(X, y, sample_weight, groups, classify=is_classifier(self))
            return self._fit_rows(rows)
        batch = make_batch(X, y, sample_weight, groups, classify=is_classifier(self))
        check_not_empty(batch.X)
        return self._fit_rows(MemoryRows(batch))

    def _fit_rows(
        self,
        rows: Rows,
        splitter: Splitter | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Self:
        """Fit on any source of rows. ``splitter`` replaces ``cv``; ``progress`` hears each step."""
        self._validate_params()
        if splitter is None and self.cv is not None:
            splitter = partial(cv_splits, self.cv, is_classifier(self))
        plan = Plan(
            recipe_for(self.get_params(deep=False)),
            is_classifier(self),
            seed_from(self.random_state),
            lambda sample: categorical_positions(self.categorical_features, sample.X),
            self._class_weights,
            splitter,
            progress or self._report,
        )
        with threads(self.n_jobs):
            self._model, sample = fit_model(rows, plan)
        remember_columns(self, sample.X)
        self.__dict__.pop("_notes", None)  # they described the earlier fit
        return self

    def _report(self, step: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {step}", file=sys.stderr)

    def _class_weights(self, classes: Classes) -> Floats | None:
        return None

    def _cells(self, X: Any) -> Floats:
        table = checked_table(self, X)
        for name, labels in self._model.schema.new_labels(table).items():
            shown = ", ".join(map(repr, labels[:3])) + (", ..." if len(labels) > 3 else "")
            warnings.warn(
                f"Column {name!r} has categories that training never saw ({shown}); "
                "they count as missing.",
                stacklevel=3,
            )
        return self._model.schema.read(table)

    def _lazily(self, method: Callable[..., Answer], X: Any, *options: Any) -> Answer:
        return lazily(method, X, checked_table(self, example_of(X)), *options)

    def _squeeze(self, result: Floats) -> Floats:
        """Drop the last axis if the target was a single column."""
        return (
            result[..., 0] if getattr(self._model.ensemble.target, "is_vector", False) else result
        )

    def recalibrate(self, X: Any, y: Any) -> Self:
        """Renew the intervals or sets from fresh labelled rows. Predictions do not change.

        The rows must not have been used in `fit`. They replace the earlier calibration, so a
        coverage c needs at least c / (1 - c) of them.
        """
        cells, model = self._cells(X), self._model
        batch = make_batch(X, y, classify=is_classifier(self))
        with threads(self.n_jobs):
            survey(MemoryRows(batch), is_classifier(self))
            trial = try_out(model.ensemble, cells, batch.y, weights_of(batch))
            if not is_classifier(self) and batch.y[:1].size != trial.outputs.shape[1]:
                raise ValueError("y has another number of targets than the model was fitted on.")
            calibration = calibrate(model.ensemble, trial, model.calibration.spread)
        self._model = replace(model, calibration=calibration)
        return self

    def value_of_measuring(self, X: Any) -> Floats:
        """For each hole, the variance of the prediction that measuring it would remove.

        Returns
        -------
        array of shape (n_rows, n_columns), or (n_rows, n_columns, n_targets)
            Var over x_j of E[prediction | observed cells, x_j], in squared target units; for
            classes, summed over the probabilities. Observed cells get 0.
        """
        if is_dask(X):
            return self._lazily(self.value_of_measuring, X)
        cells = self._cells(X)
        with threads(self.n_jobs):
            values = self._model.ensemble.value_of_measuring(cells)
        return values.sum(axis=-1) if is_classifier(self) else self._squeeze(values)

    def explain(self, X: Any) -> Explanation:
        """Conditional Shapley values: what knowing each cell did to the prediction.

        They are exact for rows of up to nine observed cells, and come from 24 fixed orders of the
        cells beyond. Either way they add up. A hole gets 0; what its being missing tells the model
        is part of the row's base value.

        Returns
        -------
        Explanation
            ``values`` of shape (n_rows, n_columns) and ``base_values`` of shape (n_rows,), each
            with a last axis for several targets, or for the classes' probabilities.
        """
        if is_dask(X):
            return self._lazily(self.explain, X)
        cells = self._cells(X)
        with threads(self.n_jobs):
            return Explanation(*map(self._squeeze, self._model.ensemble.explain(cells)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file for `uelm.load`. An existing file is replaced whole, or not at all."""
        from uelm.estimators.model_file import save  # which imports the estimators

        save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
