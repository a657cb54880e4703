"""What the estimators of a target share: the fit, and the questions about rows."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Bunch
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from uelm._typing import Floats
from uelm.cells import Cells
from uelm.columns.schema import position
from uelm.columns.table import as_table
from uelm.density.points import RULES
from uelm.engine.rows import MemoryRows, Rows
from uelm.engine.threads import threads
from uelm.estimators.arguments import (
    check_not_empty,
    cv_splits,
    make_batch,
    seed_from,
    training_table,
)
from uelm.estimators.checks import COLUMN_CONSTRAINTS, checked_table, remember_columns
from uelm.estimators.dask import Answer, dask_rows, example_of, in_memory, is_dask, lazily
from uelm.estimators.explanation import Explanation
from uelm.estimators.saving import save_estimator
from uelm.fitting import fit_model
from uelm.messages import warn_about
from uelm.model.drift import drift_warnings
from uelm.model.effects import Effect, effect
from uelm.model.explaining import explain
from uelm.model.health import Health
from uelm.model.model import Model
from uelm.network.neurons import ACTIVATIONS
from uelm.options import Options, Task
from uelm.training.presets import PRESETS

_COUNT = [Interval(Integral, 1, None, closed="left"), None]


class UELM(BaseEstimator):
    """An estimator around a `Model`. A subclass names its task, and gives the predictions."""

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
        """Learn from a table with missing values, and calibrate on held-out rows.

        With ``time``, the model remembers each series' last row, or up to 64 rows after its last
        known target. `forget` drops them.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            NaN, None, ``pd.NA`` and masked cells are missing. A Dask array or frame stays where it
            is, and the methods that predict answer one with lazy Dask arrays.
        y : array of shape (n_rows,), or (n_rows, n_targets) for a regressor
            The target. A row without one teaches only about the inputs, with a warning that counts
            such rows. Without ``time``, a regressor's target may be censored, as in ``"<0.5"``.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts. A row of weight 0 is not learnt from.
        groups : array of shape (n_rows,), optional
            Rows of one group, such as a patient's visits, are held out together.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a cell or a target cannot be used. The message names its place.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> x = np.linspace(0, 10, 200)
        >>> X = np.column_stack([x, 2 * x])
        >>> model = UELMRegressor("fast", random_state=0).fit(X, x)
        >>> model.n_features_in_
        2
        """
        return self._fit(X, y, sample_weight, groups)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Self:
        self._validate_params()
        if not is_dask(X):
            table = training_table(X, getattr(self, "time", None), getattr(self, "series", None))
            batch = make_batch(table, y, sample_weight, groups, classify=is_classifier(self))
            return self._fit_rows(MemoryRows(batch), check_not_empty(batch.X).names is not None)
        if isinstance(self.cv, Iterable):
            raise ValueError("With a Dask table, cv must be a splitter, which gets a sample.")
        rows = dask_rows(X, y, sample_weight, groups, classify=is_classifier(self))
        return self._fit_rows(rows, as_table(example_of(X)).names is not None)

    def _fit_rows(self, rows: Rows, has_names: bool = False) -> Self:
        """Fit on rows wherever they live. ``has_names`` says that the user named the columns."""
        splitter = None if self.cv is None else partial(cv_splits, self.cv, is_classifier(self))
        seed = seed_from(self.random_state)
        arguments = self.get_params(deep=False)
        options = Options.from_arguments(arguments, task=self._task, seed=seed, splitter=splitter)
        with threads(self.n_jobs):
            model, findings = fit_model(rows, options, self._report)
        warn_about([*findings, *model.useless_warnings()], depth=3)
        return self._adopt(model, has_names, {})

    def _adopt(self, model: Model, has_names: bool, notes: Mapping[str, Any]) -> Self:
        """Become the estimator of this model, whether it was just fitted or loaded."""
        self._model = model
        self._notes = notes
        remember_columns(self, model.schema, has_names)
        return self

    def _report(self, step: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {step}", file=sys.stderr)

    def _ask(self, question: Callable[[Cells], Answer], X: Any) -> Answer:
        """Read the cells of X, warn if they are unlike training's, and call ``question``."""
        table = checked_table(self, X)
        model = self._model
        cells = model.schema.read(table)
        signs = model.signs(table, cells)
        warn_about(drift_warnings(model.profile, signs, self._used_names), depth=2)
        with threads(self.n_jobs):
            return question(model.prepare(table, cells))

    @property
    def _used_names(self) -> list[str | None]:
        return [column.name if column.is_used else None for column in self._model.schema.columns]

    def _lazily(self, method: Callable[..., Answer], X: Any, *options: Any) -> Answer:
        """Call one of this estimator's methods on each block of a Dask table."""
        return lazily(method, X, checked_table(self, example_of(X)), self._model, *options)

    def _squeeze(self, result: Floats) -> Floats:
        """Drop the last axis if the target was a single column."""
        return result[..., 0] if getattr(self._model.target, "is_vector", False) else result

    @property
    def held_out_(self) -> Bunch:
        """The errors on held-out rows, as a Bunch.

        A regressor has ``rmse`` and, with a log link, ``deviance``. A classifier has ``log_loss``,
        ``error_rate``, ``brier``, ``auc`` and ``average_precision``, and a survival model ``brier``
        and ``concordance``. ``constant`` holds the same for a constant prediction, ``rows`` is the
        number of rows, and ``left_out`` that of the targets that were taken for errors.
        """
        check_is_fitted(self)
        holdout = self._model.calibration.holdout
        result = Bunch(rows=holdout.n_rows, left_out=holdout.n_left_out)
        constant = Bunch()
        for measure, errors in self._model.held_out_errors.items():
            has_one_target = errors.shape[1] == 1
            result[measure], constant[measure] = errors[:, 0].tolist() if has_one_target else errors
        return Bunch(**result, constant=constant)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the model's sensitivity, of shape (n_columns,).

        That is the mean absolute change in the output when a training row gets another row's cell
        in that column, be it a value or missing. The shares sum to 1.
        """
        check_is_fitted(self)
        if self._model.importances is None:
            raise AttributeError("This model's file is too old to hold importances; fit again.")
        shares = self._model.importances
        if not self._model.schema.index_names:
            return shares.copy()
        shares = shares[: self.n_features_in_]
        return shares / (shares.sum() or 1.0)

    def check(self, X: Any) -> Health:
        """Find the cells that disagree with the rest of their row or, with ``time``, with its past.

        About one correct row in a hundred has a suspect cell. Only numbers are judged.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        Health
            ``suspect``, ``surprise`` and ``expected``, each of the shape of X, and ``warnings``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> rng = np.random.default_rng(0)
        >>> sensors = rng.normal(size=(500, 1)) + 0.1 * rng.normal(size=(500, 3))
        >>> model = UELMRegressor("fast", random_state=0).fit(sensors, sensors.sum(axis=1))
        >>> model.check([[0.5, 0.5, -1.5]]).suspect.tolist()
        [[False, False, True]]
        """
        table = checked_table(self, in_memory(X))
        model = self._model
        cells = model.schema.read(table)
        with threads(self.n_jobs):
            health, faults = model.check(table, cells)
        found = drift_warnings(model.profile, model.signs(table, cells), self._used_names, faults)
        given = np.s_[:, : table.n_given]
        warnings = list(map(str, found))
        return Health(
            health.suspect[given], health.surprise[given], health.expected[given], warnings
        )

    def value_of_measuring(self, X: Any) -> Floats:
        """Say how much of a prediction's variance measuring each missing cell would remove.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        array of shape (n_rows, n_columns), or (n_rows, n_columns, n_targets)
            For a missing cell j, the variance over ``x_j`` of
            ``E[prediction | observed cells, x_j]``. It is in squared target units or, for classes,
            summed over the probabilities. Observed cells get 0.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(500, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=500)
        >>> model = UELMRegressor("fast", random_state=0).fit(X, y)
        >>> model.value_of_measuring([[np.nan, np.nan]]).argmax(axis=1)
        array([0])
        """
        if is_dask(X):
            return self._lazily(self.value_of_measuring, X)
        values = self._ask(lambda cells: self._model.ensemble.value_of_measuring(cells), X)
        values = values[:, : self.n_features_in_]
        return values[..., 0] if is_classifier(self) else self._squeeze(values)

    def explain(self, X: Any) -> Explanation:
        """Split each prediction into conditional Shapley values, one for each cell.

        All rows start from one base value. A missing cell is credited with what its being missing
        tells the model and, with ``time``, with its column's past; otherwise it gets 0. The values
        are exact for rows of up to nine cells that tell something, and are estimated from 24 fixed
        orders of the cells for wider rows. Either way they add up to the prediction.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        Explanation
            ``values`` of shape (n_rows, n_columns) and ``base_values`` of shape (n_rows,), each
            with a last axis for several targets, or for the classes' probabilities. Also
            ``feature_names``, and ``to_shap()`` for shap's plots. A time or a series that is held
            in a pandas index has a column of values too, after the frame's.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(500, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=500)
        >>> model = UELMRegressor("fast", random_state=0).fit(X, y)
        >>> values, base_values = model.explain(X[:3])
        >>> np.allclose(base_values + values.sum(axis=1), model.predict(X[:3]))
        True
        """
        if is_dask(X):
            return Explanation(*self._lazily(self.explain, X)).of(self._model)
        values, bases = self._ask(lambda cells: explain(self._model, cells), X)
        table = as_table(X, self._model.schema.index_names)
        return Explanation(self._squeeze(values), self._squeeze(bases)).of(self._model, table)

    def effect(self, X: Any, column: str | int, *, grid: Any = None) -> Effect:
        """Show how the prediction moves with one column, while the others stay as they are.

        Each row is predicted with its cell set to each value of a grid, whether it had a value or
        not, as in a partial dependence plot. Its other missing values stay missing, and what they
        are believed to be follows the column. With ``time``, the column is taken to have had that
        value in the earlier rows too. This describes the model, and is no proof of a cause.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing. Each row is
            predicted once for each value, so a sample will do for a large table.
        column : str or int
            The name, or the position from 0, of a column of numbers, labels, dates or times.
        grid : array of shape (n_points,), optional
            The values to try. By default, all the labels of training, or up to 20 of the column's
            values in X, from its 2.5% to its 97.5% quantile if it has more.

        Returns
        -------
        Effect
            A named tuple of the ``grid``, the rows' ``mean`` prediction, and its 10% and 90%
            quantiles among the rows, ``lower`` and ``upper``. Each has the shape (n_points,). The
            last three have a last axis for several targets, or for the classes' probabilities.

        Raises
        ------
        ValueError
            If the column is unknown, unused, or the time or the series, or if the grid does not
            suit it.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(500, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=500)
        >>> model = UELMRegressor("fast", random_state=0).fit(X, y)
        >>> model.effect(X, 0, grid=[-1, 1]).mean.round()
        array([-3.,  3.])
        """
        X = in_memory(X)
        j = position(checked_table(self, X), column, "column")
        found = self._ask(lambda cells: effect(self._model, cells, j, grid), X)
        return Effect(found.grid, *map(self._squeeze, found[1:]))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file for `uelm.load`. An existing file is replaced whole, or not at all.

        Parameters
        ----------
        path : str or path
            The file to write. By custom its name ends in ``.uelm``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> x = np.linspace(0, 10, 200)
        >>> X = np.column_stack([x, 2 * x])
        >>> model = UELMRegressor("fast", random_state=0).fit(X, x)
        >>> import tempfile
        >>> from uelm import load
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/saved.uelm")
        ...     loaded = load(f"{folder}/saved.uelm")
        >>> loaded.predict([[4, 8]]).round()
        array([4.])
        """
        public_class = next(parent for parent in type(self).__mro__ if "_task" in vars(parent))
        save_estimator(self, public_class, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
