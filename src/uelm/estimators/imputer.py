"""Fill holes once, or several times for multiple imputation."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils._set_output import _get_output_config

from uelm._typing import Seed
from uelm.columns.suspects import suspicions_of_cells
from uelm.engine.threads import threads
from uelm.estimators.arguments import check_not_empty, check_weights, seed_from, training_table
from uelm.estimators.checks import COLUMN_CONSTRAINTS, checked_table, remember_columns
from uelm.estimators.saving import save_estimator
from uelm.imputation.delta import read_delta
from uelm.imputation.ensemble import DrawKey
from uelm.imputation.fit import MOST_COMPONENTS, N_MODELS, fit_imputer
from uelm.imputation.imputer import Imputer
from uelm.messages import warn_about
from uelm.options import Options


class MixtureImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the missing values in a table of numbers, categories, booleans, dates and times.

    A table comes back as the type that it came in, with its observed cells and its column types as
    they were. Ids and free text pass through unfilled. A censored value such as ``"<0.5"`` is
    filled within its limit, and its column comes back as floats.

    Parameters
    ----------
    n_estimators : int, default=10
        The number of Gaussian mixtures, each fitted on its own bootstrap weights. `transform`
        averages them, and they take turns in `sample`, so make it at least the number of draws.
    n_components : int, default=32
        The most components in a mixture. Held-out rows decide how many are used.
    categorical_features : list of names or positions, or a mask, optional
        Columns to take as categories, besides those whose type says so.
    outliers : {"auto", "keep"}, default="auto"
        ``"auto"`` takes a lone value that is far from all others for an error, with a warning.
        ``"keep"`` learns from every value.
    time : name or position, optional
        The column of dates or numbers that orders the rows. A gap is then filled from the rows
        before and after it too, and draws are whole paths. Like ``series``, it may name a level of
        a pandas index; an unnamed DatetimeIndex is ``"index"``.
    series : name or position, optional
        The column that tells subjects or time series apart, such as a patient or a station. A
        subject's rows share a level, and a trait that never varies among them is filled exactly.
    periods : dict, optional
        Cyclic columns, such as angles, and their periods, as in ``{"wind": 360}``.
    bounds : dict, optional
        The ranges that columns never leave, such as ``{"spo2": (0, 100)}``. None is an open end.
    analysis : str, optional
        The formula of the model that will be fitted to the draws, such as
        ``"died ~ lab * arm + I(weight / height**2)"``. `sample` then keeps its interactions and
        curves. It is logistic for an outcome of two values, Cox's for ``"Surv(days, died) ~ ..."``,
        and otherwise linear. For visits in long format, give both ``series`` and ``time``.
    random_state : int, Generator or RandomState, optional
        Seeds the fit, and `sample` unless that gets its own.
    n_jobs : int, default=-1
        The number of threads; -1 uses every available core. It never changes a result.

    Attributes
    ----------
    n_components_ : int
        The components in each mixture.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : array of str
        The columns' names, if X had strings for names.

    Examples
    --------
    >>> import numpy as np
    >>> celsius = np.linspace(-10, 30, 100)
    >>> imputer = MixtureImputer(random_state=0).fit(np.column_stack([celsius, 1.8 * celsius + 32]))
    >>> imputer.transform([[np.nan, 68.0]]).round()
    array([[20., 68.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = COLUMN_CONSTRAINTS | {
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "bounds": [dict, None],
        "analysis": [str, None],
    }

    _model: Imputer
    _notes: Mapping[str, Any]  # of the file that it was loaded from

    def __init__(
        self,
        *,
        n_estimators: int = N_MODELS,
        n_components: int = MOST_COMPONENTS,
        categorical_features: Any = None,
        outliers: str = "auto",
        time: str | int | None = None,
        series: str | int | None = None,
        periods: Mapping[Any, float] | None = None,
        bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
        analysis: str | None = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_components = n_components
        self.categorical_features = categorical_features
        self.outliers = outliers
        self.time = time
        self.series = series
        self.periods = periods
        self.bounds = bounds
        self.analysis = analysis
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the joint distribution of the columns.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            NaN, None, ``pd.NA`` and masked cells are missing.
        y : None
            Ignored. For multiple imputation, make the analysis's outcome a column of X.
        sample_weight : array of shape (n_rows,), optional
            Such as a survey's. Only their ratios count, and a row with 0 is not learnt from.

        Returns
        -------
        self
            The fitted imputer.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import MixtureImputer
        >>> celsius = np.linspace(-10, 30, 100)
        >>> table = np.column_stack([celsius, 1.8 * celsius + 32])
        >>> imputer = MixtureImputer(random_state=0).fit(table)
        >>> imputer.n_features_in_
        2
        """
        self._validate_params()
        table = check_not_empty(training_table(X, self.time, self.series))
        seed = seed_from(self.random_state)
        options = Options.from_arguments(self.get_params(), seed=seed)
        weights = None if sample_weight is None else check_weights(sample_weight, len(table))
        with threads(self.n_jobs):
            imputer, findings = fit_imputer(table, options, weights)
        values = imputer.schema.read(table).values
        warn_about([*findings, *suspicions_of_cells(imputer.schema, values)])
        return self._adopt(imputer, table.names is not None, {})

    def _adopt(self, imputer: Imputer, has_names: bool, notes: Mapping[str, Any]) -> Self:
        """Become the estimator of this imputer, whether it was just fitted or loaded."""
        self._model = imputer
        self._notes = notes
        self.n_components_ = imputer.n_components
        remember_columns(self, imputer.schema, has_names)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file for `uelm.load`. An existing file is replaced whole, or not at all.

        Parameters
        ----------
        path : str or path
            The file to write. By custom its name ends in ``.uelm``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import MixtureImputer
        >>> celsius = np.linspace(-10, 30, 100)
        >>> table = np.column_stack([celsius, 1.8 * celsius + 32])
        >>> imputer = MixtureImputer(random_state=0).fit(table)
        >>> import tempfile
        >>> from uelm import load
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     imputer.save(f"{folder}/saved.uelm")
        ...     loaded = load(f"{folder}/saved.uelm")
        >>> loaded.transform([[np.nan, 68.0]]).round()
        array([[20., 68.]])
        """
        save_estimator(self, MixtureImputer, path)

    def transform(self, X: Any) -> Any:
        """Fill each missing cell with its conditional mean, or its likeliest category.

        A mean is rounded only where the column's type asks for it.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        array or data frame
            A filled copy of X, of the same type.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import MixtureImputer
        >>> celsius = np.linspace(-10, 30, 100)
        >>> table = np.column_stack([celsius, 1.8 * celsius + 32])
        >>> imputer = MixtureImputer(random_state=0).fit(table)
        >>> imputer.transform([[10.0, np.nan]]).round()
        array([[10., 50.]])
        """
        return self._as_output(self._complete(X)[0])

    def sample(
        self,
        X: Any,
        n_draws: int = 5,
        *,
        delta: Mapping[Any, Any] | None = None,
        random_state: Seed = None,
    ) -> list[Any]:
        """Fill the missing cells with random draws, for multiple imputation.

        Analyse each filled table, and combine the results with `uelm.pool`.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        n_draws : int, default=5
            The number of completed tables.
        delta : dict, optional
            Shifts for values that may not be missing at random, such as ``{"score": 2.0}``. A
            column, by name or position, gets one number or one for each row, in its own units. A
            row's draws in later columns, a subject's later visits, and totals follow the shift.
        random_state : int, Generator or RandomState, optional
            Seeds the draws. None takes the imputer's own.

        Returns
        -------
        list of arrays or data frames
            ``n_draws`` filled copies of X, of the same type.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import MixtureImputer
        >>> celsius = np.linspace(-10, 30, 100)
        >>> table = np.column_stack([celsius, 1.8 * celsius + 32])
        >>> imputer = MixtureImputer(random_state=0).fit(table)
        >>> [draw.shape for draw in imputer.sample([[10.0, np.nan]], n_draws=2)]
        [(1, 2), (1, 2)]
        """
        if not isinstance(n_draws, Integral) or n_draws < 1:
            raise ValueError(f"n_draws must be a whole number, 1 or more; got {n_draws!r}.")
        seed = seed_from(self.random_state if random_state is None else random_state)
        return self._complete(X, [DrawKey(seed, draw) for draw in range(n_draws)], delta)

    def _complete(
        self, X: Any, keys: Sequence[DrawKey] = (), delta: Mapping[Any, Any] | None = None
    ) -> list[Any]:
        """One completed table for each key or, with no key, one of best guesses."""
        table = checked_table(self, X)
        warn_about(self._model.drift_warnings(table).values(), depth=2)
        shifts = None if delta is None else read_delta(self._model.schema, table, delta)
        with threads(self.n_jobs):
            return list(self._model.complete(X, table, keys, shifts=shifts))

    def _as_output(self, table: Any) -> Any:
        """Give a frame the names of `get_feature_names_out`, and the library of `set_output`."""
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            return table
        if not hasattr(self, "feature_names_in_") and isinstance(frame.columns[0], str):
            names = self.get_feature_names_out()
            frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
        # scikit-learn's own conversion would turn a mixed frame's columns into objects.
        wanted = _get_output_config("transform", self)["dense"]
        return frame.to_native() if wanted == "default" else getattr(frame, f"to_{wanted}")()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
