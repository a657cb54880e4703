"""Regression on tables with holes."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, cast, overload

from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from uelm._typing import Floats, Seed
from uelm.estimators.dask import is_dask
from uelm.estimators.predictor import Predictor
from uelm.options import DEFAULT_PRESET
from uelm.targets.log_link import POWERS
from uelm.targets.quantities import Quantities


class UELMRegressor(MultiOutputMixin, RegressorMixin, Predictor):
    """Predict one or several numbers from a table with missing values.

    No imputation is needed: each prediction is averaged over what the row's missing values could
    be. Columns may hold numbers, categories, booleans, dates and times.

    Parameters
    ----------
    preset : {"balanced", "fast", "paper"}, default="balanced"
        The kind of model. ``"fast"`` is smaller and quicker, and ``"paper"`` is U-ELM as it was
        published. The next six arguments override the preset, unless they are None.
    n_estimators : int, optional
        The number of networks in the ensemble.
    n_neurons : int, optional
        The number of hidden neurons in each network.
    n_components : int, optional
        The most components in a Gaussian mixture, which models what the missing values could be.
    activation : {"sigmoid", "probit", "cosine", "relu"}, optional
        The activation of every neuron, in place of the preset's mix.
    expectation : {"exact", "unscented", "mean"}, optional
        How to average over missing values: in closed form, by the paper's unscented transform, or
        not at all (fill in conditional means).
    alpha : float, optional
        Ridge penalty on the summed squared error; 0 is the pseudoinverse. ``balanced`` and
        ``fast`` choose it on held-out rows.
    cv : int, splitter or iterable of splits, optional
        Calibrate on these splits, such as ``TimeSeriesSplit()``. Each costs one more fit.
    categorical_features : list of names or positions, or a mask, optional
        Columns to take as categories, besides those whose type says so.
    loss : {"auto", "squared_error", "poisson", "gamma"}, default="auto"
        The last two give one target a log link, for counts, rates and costs. The exposure of a
        rate is its ``sample_weight``. ``"auto"`` chooses one if it predicts held-out rows better.
    bounds : (low, high), optional
        The range that no prediction or interval leaves. An end that is None is inferred: it is
        zero, a value that the targets pile up on, or open. Several targets may have a pair each.
    monotonic_cst : dict or array of shape (n_columns,), optional
        1 for a column of numbers with which the prediction may only rise, and -1 for one with which
        it may only fall, such as ``{"debt": 1}``. It needs one target, and no ``time``.
    informative_holes : bool, default=True
        Whether the fact that a value is missing may serve as a predictor.
    outliers : {"auto", "keep"}, default="auto"
        ``"auto"`` takes a lone value that is far from all others for an error, with a warning.
        ``"keep"`` learns from every value.
    time : name or position, optional
        The column of dates or numbers that orders the rows of a time series. A prediction then
        also uses the rows before it, and `update` keeps the model current. Like ``series``, it may
        name a level of a pandas index; an unnamed DatetimeIndex is ``"index"``.
    series : name or position, optional
        The column that tells several time series apart, such as a station or a patient.
    periods : dict, optional
        Cyclic columns, such as angles, and their periods, as in ``{"wind": 360}``.
    random_state : int, Generator or RandomState, optional
        Seeds the folds and the neurons.
    n_jobs : int, default=-1
        The number of threads; -1 uses every available core. It never changes a result.
    verbose : int, default=0
        If not 0, name each step on standard error.

    Attributes
    ----------
    loss_ : str
        The loss that was used.
    held_out_ : Bunch
        The errors on held-out rows, beside those of a constant prediction.
    feature_importances_ : array of shape (n_columns,)
        How much the predictions depend on each column. They sum to 1.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : array of str
        The columns' names, if X had strings for names.

    Examples
    --------
    >>> import numpy as np
    >>> a = np.linspace(280, 320, 200)
    >>> model = UELMRegressor(random_state=0).fit(np.column_stack([a, a + 1]), a)
    >>> model.predict([[np.nan, 316.0]]).round()
    array([315.])
    """

    _task = "regression"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = Predictor._parameter_constraints | {
        "loss": [StrOptions({"auto", "squared_error", *POWERS})],
        "bounds": [tuple, list, None],
        "monotonic_cst": [dict, "array-like", None],
    }

    score = Predictor.score  # in place of the mixin's, which takes no missing target

    def __init__(
        self,
        preset: str = DEFAULT_PRESET,
        *,
        n_estimators: int | None = None,
        n_neurons: int | None = None,
        n_components: int | None = None,
        activation: str | None = None,
        expectation: str | None = None,
        alpha: float | None = None,
        cv: Any = None,
        categorical_features: Any = None,
        loss: str = "auto",
        bounds: tuple[float | None, float | None] | None = None,
        monotonic_cst: Any = None,
        informative_holes: bool = True,
        outliers: str = "auto",
        time: str | int | None = None,
        series: str | int | None = None,
        periods: Mapping[Any, float] | None = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        verbose: int = 0,
    ) -> None:
        self.preset = preset
        self.n_estimators = n_estimators
        self.n_neurons = n_neurons
        self.n_components = n_components
        self.activation = activation
        self.expectation = expectation
        self.alpha = alpha
        self.cv = cv
        self.categorical_features = categorical_features
        self.loss = loss
        self.bounds = bounds
        self.monotonic_cst = monotonic_cst
        self.informative_holes = informative_holes
        self.outliers = outliers
        self.time = time
        self.series = series
        self.periods = periods
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def loss_(self) -> str:
        """The loss that was used: "squared_error", "poisson" or "gamma"."""
        check_is_fitted(self)
        return self._model.target.loss

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Floats: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Floats, Floats]: ...
    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Predict each row's expected target, averaged over what its missing cells could hold.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        return_std : bool, default=False
            Also return the standard deviation of each prediction's error. It counts the noise,
            the row's missing cells, the model's own uncertainty and any distance past the range of
            the training rows.

        Returns
        -------
        predictions : array of shape (n_rows,) or (n_rows, n_targets)
            The conditional means.
        std : array of the same shape
            Only with ``return_std``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> x = np.linspace(0, 10, 200)
        >>> X = np.column_stack([x, 2 * x])
        >>> model = UELMRegressor("fast", random_state=0).fit(X, x)
        >>> model.predict([[np.nan, 8.0]]).round()
        array([4.])
        """
        if is_dask(X):
            return self._lazily(self.predict, X, return_std)
        if not return_std:
            return self._squeeze(self._ask(lambda cells: self._model.ensemble.predict(cells), X))
        parts = self._ask(lambda cells: self._model.variance_parts(cells), X)
        target = cast(Quantities, self._model.target)
        deviations = target.deviations(parts, self._model.calibration)
        return self._squeeze(target.decode(parts.outputs)), self._squeeze(deviations)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Predict lower and upper bounds that hold the target with a given probability.

        The tails are equal, except that the prediction always lies inside. The coverage holds for
        rows like the calibration rows; under drift, see `recalibrate` and `update`.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        coverage : float, default=0.9
            The probability, between 0 and 1.

        Returns
        -------
        array of shape (n_rows, 2), or (n_rows, 2, n_targets)
            The lower and the upper bounds.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(500, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=500)
        >>> model = UELMRegressor("fast", random_state=0).fit(X, y)
        >>> complete, incomplete = np.diff(model.predict_interval([[0, 0], [np.nan, 0]]))[:, 0]
        >>> bool(incomplete > complete)
        True
        """
        if is_dask(X):
            return self._lazily(self.predict_interval, X, coverage)
        return self._squeeze(self._ask(lambda cells: self._model.region(cells, coverage), X))

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> Floats:
        """Predict the values that the target stays under with given probabilities.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        quantiles : list of float, default=(0.05, 0.5, 0.95)
            The probabilities, each between 0 and 1.

        Returns
        -------
        array of shape (n_rows, n_quantiles), or (n_rows, n_quantiles, n_targets)
            The quantiles, which never cross.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(500, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=500)
        >>> model = UELMRegressor("fast", random_state=0).fit(X, y)
        >>> model.predict_quantiles([[1, 0]], [0.16, 0.5, 0.84]).round()
        array([[2., 3., 4.]])
        """
        if is_dask(X):
            return self._lazily(self.predict_quantiles, X, quantiles)
        return self._squeeze(self._ask(lambda cells: self._model.quantiles(cells, quantiles), X))
