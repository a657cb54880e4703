"""Fill holes once, or several times for multiple imputation."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils._set_output import _get_output_config

from uelm._typing import Seed
from uelm.columns.suspects import suspicions_of_cells
from uelm.columns.table import as_table
from uelm.engine.threads import threads
from uelm.estimators.arguments import check_not_empty, seed_from
from uelm.estimators.base import (
    COLUMN_CONSTRAINTS,
    checked_table,
    remember_columns,
)
from uelm.imputation.fit import MOST_COMPONENTS, N_MODELS, fit_imputer
from uelm.messages import warn_about


class MixtureImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the holes of a table of numbers, categories, booleans, dates and times.

    A table comes back as the type that it came in, with its observed cells and its column types as
    they were. Ids and free text pass through, holes included.

    Parameters
    ----------
    n_estimators : int, default=10
        Mixtures, each fitted on its own bootstrap weights. `transform` averages them, and they
        take turns in `sample`.
    n_components : int, default=32
        The most components in a mixture. Held-out rows decide how many are used.
    categorical_features : list of names or positions, or a mask, optional
        Columns to take as categories, besides those whose type says so.
    outliers : {"auto", "keep"}, default="auto"
        ``"auto"`` takes a lone value that is far from all others for an error, with a warning.
    time : name or position, optional
        The column of dates or numbers that orders the rows. A gap is then filled from the rows
        before and after it too, and draws are whole paths.
    series : name or position, optional
        The column that tells parallel logs apart, such as a station or a patient.
    periods : dict, optional
        Columns that wrap round, such as ``{"wind": 360}``.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, default=-1
        Threads; -1 is the cores that the process may use. It never changes a result.

    Attributes
    ----------
    n_components_ : int
        The components in each mixture.
    n_features_in_ : int
    feature_names_in_ : array of str, if X had string column names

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
    }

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
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the joint distribution of the columns.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            NaN, None, ``pd.NA`` and masked cells are holes.
        y : ignored
            For multiple imputation, make the analysis's outcome a column of X.
        """
        self._validate_params()
        table, seed = check_not_empty(as_table(X)), seed_from(self.random_state)
        with threads(self.n_jobs):
            self._imputer, findings = fit_imputer(table, self.get_params(), seed)
        schema = self._imputer.schema
        warn_about([*findings, *suspicions_of_cells(schema, schema.read(table))])
        self.n_components_ = len(self._imputer.ensemble.members[0].mixture.gaussians.weights)
        remember_columns(self, schema, table.names is not None)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of X whose holes hold their conditional mean, or their likeliest category.

        A mean is rounded only where the column's type asks for it.
        """
        return self._as_output(self._complete(X)[0])

    def sample(self, X: Any, n_draws: int = 5, *, random_state: Seed = None) -> list[Any]:
        """Copies of X whose holes hold random draws, to analyse apart and pool by Rubin's rules.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
        n_draws : int, default=5
        random_state : int, Generator or RandomState, optional
            None takes the imputer's own.

        Returns
        -------
        list of ``n_draws`` tables of the type of X
        """
        if not isinstance(n_draws, Integral) or n_draws < 1:
            raise ValueError(f"n_draws must be a whole number, 1 or more; got {n_draws!r}.")
        seed = seed_from(self.random_state if random_state is None else random_state)
        return self._complete(X, n_draws, seed)

    def _complete(self, X: Any, n_draws: int | None = None, seed: int = 0) -> list[Any]:
        table = checked_table(self, X)
        warn_about(self._imputer.drift_warnings(table), depth=2)
        with threads(self.n_jobs):
            return list(self._imputer.complete(X, table, n_draws, seed))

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
