"""What the regressor and the classifier share.

Shapley values with the names of their columns, which shap can plot.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Bunch
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from uelm._typing import Floats
from uelm.censoring import at_limits
from uelm.columns.schema import Schema
from uelm.columns.table import Table, as_table, labels
from uelm.density.points import RULES
from uelm.engine.rows import MemoryRows, Rows
from uelm.engine.threads import threads
from uelm.estimators.arguments import check_not_empty, cv_splits, make_batch, seed_from
from uelm.estimators.dask import Answer, dask_rows, example_of, in_memory, is_dask, lazily
from uelm.messages import warn_about
from uelm.model.drift import drift_warnings
from uelm.model.health import Health
from uelm.model.model import Model
from uelm.network.neurons import ACTIVATIONS
from uelm.options import Options, Task
from uelm.storage.model_file import ModelFile
from uelm.training.fit import fit_model
from uelm.training.presets import PRESETS
from uelm.uncertainty.shapley import Contributions


class Explanation(Contributions):
    """``base_values + values.sum(axis=1)`` is the prediction. It unpacks into those two arrays."""

    feature_names: Sequence[str] = ()
    _labels: dict[str, Any] | None = None  # for shap's plots

    def of(self, model: Model, table: Table | None = None) -> Self:
        """With a model's names, and the cells that were explained."""
        self.feature_names = [column.name for column in model.schema.columns]
        self._labels = {"output_names": labels(model.target.classes) or None}
        if table is not None:
            cells = at_limits(model.schema.read(table))
            shown = cells.astype(object)
            for j in np.flatnonzero(~model.schema.numbers):
                shown[:, j] = [text or np.nan for text in labels(table.columns[j])]
            self._labels |= {"data": cells, "display_data": shown}
        return self

    def to_shap(self) -> Any:
        """A ``shap.Explanation``, for the extra ``shap``. Pick a class with ``[..., k]``."""
        import shap

        values, bases = map(np.asarray, self)
        names = list(self.feature_names) or None
        return shap.Explanation(values, bases, feature_names=names, **self._labels or {})


_COUNT = [Interval(Integral, 1, None, closed="left"), None]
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
    estimator.n_features_in_ = len(schema.columns)
    vars(estimator).pop("feature_names_in_", None)
    if has_names:
        estimator.feature_names_in_ = np.array([c.name for c in schema.columns], dtype=object)


def checked_table(estimator: BaseEstimator, X: Any) -> Table:
    """X as a table, if it has the columns that the estimator was fitted on."""
    check_is_fitted(estimator)
    table, names = as_table(X), getattr(estimator, "feature_names_in_", ())
    if len(table.columns) != estimator.n_features_in_ or tuple(names) != (table.names or ()):
        stand_in = X if table.names else np.empty((1, len(table.columns)))
        validate_data(estimator, stand_in, reset=False, skip_check_array=True)
    return check_not_empty(table)


def save_estimator(estimator: Any, shell: Any, path: str | PathLike[str]) -> None:
    """A subclass loads as the ``shell`` that it derives from, which lacks its own arguments."""
    check_is_fitted(estimator)
    estimator._validate_params()  # `load` does, and must not refuse what was written
    arguments = {name: getattr(estimator, name) for name in shell._get_param_names()}
    has_names = hasattr(estimator, "feature_names_in_")
    ModelFile(estimator._model, arguments, has_names, estimator._notes).save(path)


class UELM(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = COLUMN_CONSTRAINTS | {
        "preset": [StrOptions(set(PRESETS))],
        "n_estimators": _COUNT,
        "n_neurons": _COUNT,
        "n_components": _COUNT,
        "activation": [StrOptions(set(ACTIVATIONS)), None],
        "expectation": [StrOptions(set(RULES)), None],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "informative_holes": ["boolean"],
        "cv": ["cv_object"],
        "verbose": ["verbose"],
    }

    _task: ClassVar[Task]
    _model: Model
    _notes: Mapping[str, Any]  # of the model file that it was loaded from

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from a table with holes, and calibrate on held-out rows.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            NaN, None, ``pd.NA`` and masked cells are holes. A Dask array or frame stays where it
            is, and the methods that predict answer one with lazy Dask arrays.
        y : array of shape (n_rows,), or (n_rows, n_targets) for a regressor
            With ``time``, it may have holes.
        sample_weight : array of shape (n_rows,), optional
        groups : array of shape (n_rows,), optional
            Rows with one label, such as a patient's visits, are held out together.
        """
        self._validate_params()
        if not is_dask(X):
            batch = make_batch(X, y, sample_weight, groups, classify=is_classifier(self))
            return self._fit_rows(MemoryRows(batch), check_not_empty(batch.X).names is not None)
        if isinstance(self.cv, Iterable):
            raise ValueError("With a Dask table, cv must be a splitter, which gets a sample.")
        rows = dask_rows(X, y, sample_weight, groups, classify=is_classifier(self))
        return self._fit_rows(rows, as_table(example_of(X)).names is not None)

    def _fit_rows(self, rows: Rows, has_names: bool = False) -> Self:
        splitter = None if self.cv is None else partial(cv_splits, self.cv, is_classifier(self))
        seed = seed_from(self.random_state)
        arguments = self.get_params(deep=False)
        options = Options.from_arguments(arguments, task=self._task, seed=seed, splitter=splitter)
        with threads(self.n_jobs):
            model, findings = fit_model(rows, options, self._report)
        warn_about([*findings, *model.useless_warnings()], depth=2)
        return self._adopt(model, has_names, {})

    def _adopt(self, model: Model, has_names: bool, notes: Mapping[str, Any]) -> Self:
        self._model, self._notes = model, notes
        remember_columns(self, model.schema, has_names)
        return self

    def _report(self, step: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {step}", file=sys.stderr)

    def _ask(self, question: Callable[[Floats], Answer], X: Any) -> Answer:
        """Put a question about the cells of X."""
        table, model = checked_table(self, X), self._model
        signs = model.signs(table, cells := model.schema.read(table))
        warn_about(drift_warnings(model.profile, signs, self._used_names), depth=2)
        with threads(self.n_jobs):
            return question(model.with_past(table, cells))

    @property
    def _used_names(self) -> list[str | None]:
        return [column.name if column.is_used else None for column in self._model.schema.columns]

    def _lazily(self, method: Callable[..., Answer], X: Any, *options: Any) -> Answer:
        return lazily(method, X, checked_table(self, example_of(X)), self._model, *options)

    def _squeeze(self, result: Floats) -> Floats:
        """Drop the last axis if the target was a single column."""
        return result[..., 0] if getattr(self._model.target, "is_vector", False) else result

    @property
    def held_out_(self) -> Bunch:
        """The errors on ``rows`` unseen rows, by measure, and those of a ``constant``.

        ``left_out`` counts the targets that were taken for typos.
        """
        check_is_fitted(self)
        holdout, errors = self._model.calibration.holdout, self._model.held_out_errors
        own, constant = Bunch(rows=holdout.n_rows, left_out=holdout.n_left_out), Bunch()
        for name, both in errors.items():
            own[name], constant[name] = both if both.shape[1] > 1 else both[:, 0].tolist()
        return Bunch(**own, constant=constant)

    @property
    def feature_importances_(self) -> Floats:
        """How far the output moves when a cell gets another row's value or hole. They sum to 1."""
        check_is_fitted(self)
        if self._model.importances is None:
            raise AttributeError("This model's file is too old to hold importances; fit again.")
        return self._model.importances.copy()

    def recalibrate(self, X: Any, y: Any) -> Self:
        """Renew the intervals or sets from fresh labelled rows. Predictions do not change.

        The rows must not have been used in `fit`. They replace the earlier calibration, so a
        coverage c needs at least c / (1 - c) of them.
        """
        y = make_batch(X, y, classify=is_classifier(self)).y
        self._model = self._ask(lambda cells: self._model.recalibrated(cells, y), X)
        return self

    def update(self, X: Any, y: Any = None) -> Self:
        """Remember a log's new rows, and learn from whichever labels they have.

        A label may come late, with its row given again. Rows and labels that the model already has
        count once. The networks stay as they are: labels correct their level and the intervals.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,) or (n_rows, n_targets), optional
            With holes where there is no label.
        """
        table = checked_table(self, in_memory(X))
        y = None if y is None else make_batch(table, in_memory(y), classify=is_classifier(self)).y
        with threads(self.n_jobs):
            self._model, _, findings = self._model.updated(table, y)
        warn_about(findings)
        return self

    def check(self, X: Any) -> Health:
        """Find the cells that disagree with the rest of their row or, in a log, with its past.

        About one healthy row in a hundred has a suspect cell. Only numbers are judged.

        Returns
        -------
        Health
            ``suspect``, ``surprise`` and ``expected``, each of the shape of X, and ``warnings``.
        """
        table, model = checked_table(self, in_memory(X)), self._model
        with threads(self.n_jobs):
            health = model.check(table, cells := model.schema.read(table))
            faults = model.faults(cells, health)
        found = drift_warnings(model.profile, model.signs(table, cells), self._used_names, faults)
        return health._replace(warnings=list(map(str, found)))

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
        values = self._ask(lambda cells: self._model.ensemble.value_of_measuring(cells), X)
        return values[..., 0] if is_classifier(self) else self._squeeze(values)

    def explain(self, X: Any) -> Explanation:
        """Conditional Shapley values: what knowing each cell did to the prediction.

        They are exact for rows of up to nine observed cells, and come from 24 fixed orders of the
        cells beyond. Either way they add up. A hole gets 0; what its being missing tells the model
        is part of the row's base value.

        Returns
        -------
        Explanation
            ``values`` of shape (n_rows, n_columns) and ``base_values`` of shape (n_rows,), each
            with a last axis for several targets, or for the classes' probabilities. Also
            ``feature_names``, and ``to_shap()`` for shap's plots.
        """
        if is_dask(X):
            return Explanation(*self._lazily(self.explain, X)).of(self._model)
        found = self._ask(lambda cells: self._model.ensemble.explain(cells), X)
        return Explanation(*map(self._squeeze, found)).of(self._model, as_table(X))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file for `uelm.load`. An existing file is replaced whole, or not at all."""
        save_estimator(self, next(own for own in type(self).__mro__ if "_task" in vars(own)), path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
