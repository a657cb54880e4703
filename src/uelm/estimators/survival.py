"""The time to an event, on tables with holes."""

import copy
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from uelm._typing import Floats, Seed
from uelm.estimators.arguments import check_has_target, check_lifetimes, check_weights
from uelm.estimators.base import UELM
from uelm.estimators.dask import in_memory, is_dask, lazy_lifetimes
from uelm.estimators.explanation import Explanation
from uelm.model.effects import Effect
from uelm.options import DEFAULT_PRESET
from uelm.targets.lifetimes import Lifetimes, Steps, concordance
from uelm.targets.survival import Survival


@dataclass(frozen=True)
class SurvivalFunction:
    """One row's survival curve, which is called with times.

    Attributes
    ----------
    x, y : arrays of shape (n_times,)
        The times at which the curve steps, and its level from each on. The last time is that of
        the last follow-up.
    """

    x: Floats
    y: Floats

    def __call__(self, times: Any) -> Floats:
        """Give the chance of having had no event by each time."""
        if not np.all(np.less_equal(times, self.x[-1])):
            raise ValueError(f"A time is missing, or past the last follow-up, {self.x[-1]:g}.")
        return Steps(self.x, self.y).at(np.asarray(times, dtype=float))


class UELMSurvival(UELM):
    """Predict survival from right-censored times and a table with missing values.

    No imputation is needed: each risk is averaged over what the row's missing values could be.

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
        Calibrate the risks on these splits. Each costs one more fit.
    categorical_features : list of names or positions, or a mask, optional
        Columns to take as categories, besides those whose type says so.
    informative_holes : bool, default=True
        Whether the fact that a value is missing may serve as a predictor.
    outliers : {"auto", "keep"}, default="auto"
        ``"auto"`` takes a lone input that is far from all others for an error, with a warning.
        ``"keep"`` learns from every value.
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
    unique_times_ : array of shape (n_times,)
        The times at which the curves fall, and the last follow-up.
    held_out_ : Bunch
        The ``brier`` score and the ``concordance`` on held-out rows.
    feature_importances_ : array of shape (n_columns,)
        How much the predictions depend on each column. They sum to 1.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : array of str
        The columns' names, if X had strings for names.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2))
    >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
    >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
    >>> model = UELMSurvival(random_state=0).fit(X, y)
    >>> model.predict_survival([[0, np.nan]], [0, 70]).round(1)
    array([[1. , 0.5]])
    """

    _task = "survival"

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
        informative_holes: bool = True,
        outliers: str = "auto",
        periods: dict[Any, float] | None = None,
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
        self.informative_holes = informative_holes
        self.outliers = outliers
        self.periods = periods
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from a table with missing values, and calibrate the risks on held-out rows.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            What was known of each row at time 0. NaN, None, ``pd.NA`` and masked cells are
            missing. A Dask array or frame stays where it is.
        y : record array of shape (n_rows,), or array or data frame of shape (n_rows, 2)
            The event and the time. The event is 1 or true if it was seen, and else 0 or false; the
            time is that of the event, or else of the last follow-up. The time may come first,
            unless it too holds only 0 and 1.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts. A row of weight 0 is not learnt from.
        groups : array of shape (n_rows,), optional
            Rows with one label, such as a hospital's patients, are held out together.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a time is negative or missing, if the event has other values, or if no row has it.

        Examples
        --------
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
        >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
        >>> model = UELMSurvival("fast", random_state=0).fit(X, y)
        >>> model.held_out_.concordance > 0.7
        True
        """
        check_has_target(y)
        y = lazy_lifetimes(y) if is_dask(y) and is_dask(X) else check_lifetimes(in_memory(y))
        return self._fit(X, y, sample_weight, groups)

    @property
    def _target(self) -> Survival:
        check_is_fitted(self)
        return cast(Survival, self._model.target)

    @property
    def unique_times_(self) -> Floats:
        """The times at which the curves fall, of which there are up to 1,010, and their end."""
        return np.union1d(self._target.event_times, self._target.last_follow_up)

    def _by(self, at: float | None) -> Self:
        """Return the estimator or, given a time, a copy whose score is the risk by then."""
        if at is None:
            return self
        if np.size(at) != 1:
            raise ValueError(f"at takes one time; got {at!r}.")
        estimator = copy.copy(self)
        target = self._target.at(self._target.checked_times(at, "at"))
        estimator._model = self._model.with_target(target)
        return estimator

    def _squeeze(self, result: Floats) -> Floats:
        """Drop the last axis, which holds the one risk score."""
        return result[..., 0]

    def predict(self, X: Any) -> Floats:
        """Predict each row's risk score, which is higher where the event is likely to come sooner.

        It is the chance of the event, averaged over the first eight deciles of training's event
        times.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        array of shape (n_rows,)
            The scores, between 0 and 1.

        Examples
        --------
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
        >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
        >>> model = UELMSurvival("fast", random_state=0).fit(X, y)
        >>> low, high = model.predict([[-1, 0], [1, np.nan]])
        >>> bool(low < high)
        True
        """
        if is_dask(X):
            return self._lazily(self.predict, X)
        return self._squeeze(self._ask(lambda cells: self._model.ensemble.predict(cells), X))

    def predict_survival(self, X: Any, times: Any) -> Floats:
        """Predict each row's chance of having had no event by each of some times.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        times : float or array of shape (n_times,)
            From 0 to the last follow-up of training, in any order.

        Returns
        -------
        array of shape (n_rows, n_times)
            The chances. A row's chance never rises with the time.

        Raises
        ------
        ValueError
            If a time is negative, missing or past the last follow-up.

        Examples
        --------
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
        >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
        >>> model = UELMSurvival("fast", random_state=0).fit(X, y)
        >>> model.predict_survival(X[:3], [30, 90]).shape
        (3, 2)
        """
        target = self._target
        times = target.checked_times(times, "times")
        if is_dask(X):
            return self._lazily(self.predict_survival, X, times)
        return 1 - target.risks(self._ask(self._model.ensemble.outputs, X), times)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> NDArray[Any]:
        """Predict each row's whole curve, in the form that scikit-survival's tools take.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        return_array : bool, default=False
            Return the chances at ``unique_times_``, and no functions.

        Returns
        -------
        array of shape (n_rows,), or (n_rows, n_times) with ``return_array``
            For each row a function of the time, whose ``x`` and ``y`` hold its steps.

        Examples
        --------
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
        >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
        >>> model = UELMSurvival("fast", random_state=0).fit(X, y)
        >>> curve = model.predict_survival_function(X[:1])[0]
        >>> bool(curve(30) > curve(90))
        True
        """
        times = self.unique_times_
        chances = self.predict_survival(X, times)
        if return_array:
            return chances
        return np.array([SurvivalFunction(times, row) for row in in_memory(chances)], object)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the risks by Harrell's concordance.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        y : record array of shape (n_rows,), or array or data frame of shape (n_rows, 2)
            The event and the time, as in `fit`.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts. A pair has the product of its rows' weights.

        Returns
        -------
        float
            Among the pairs of rows whose order is known, the share in which the row with the
            higher risk had its event first. Guessing gives 0.5, and no such pair gives NaN.

        Examples
        --------
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
        >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
        >>> model = UELMSurvival("fast", random_state=0).fit(X, y)
        >>> model.score([[1, 0], [-1, 0]], [[True, 20], [False, 150]])
        1.0
        """
        risks = np.asarray(self.predict(X))
        rows = Lifetimes.read(check_lifetimes(in_memory(y)))
        check_consistent_length(rows.times, risks)
        weights = check_weights(
            1 if sample_weight is None else in_memory(sample_weight), len(risks)
        )
        return concordance(risks, rows, weights).value

    def value_of_measuring(self, X: Any, at: float | None = None) -> Floats:
        """Say how much of a risk's variance measuring each missing cell would remove.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        at : float, optional
            Ask about the chance of the event by this time, and not about the risk score.

        Returns
        -------
        array of shape (n_rows, n_columns)
            For a missing cell j, the variance over ``x_j`` of ``E[risk | observed cells, x_j]``.
            Observed cells get 0.

        Examples
        --------
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
        >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
        >>> model = UELMSurvival("fast", random_state=0).fit(X, y)
        >>> model.value_of_measuring([[np.nan, np.nan]], at=90).argmax(axis=1)
        array([0])
        """
        return UELM.value_of_measuring(self._by(at), X)

    def explain(self, X: Any, at: float | None = None) -> Explanation:
        """Split each row's risk into conditional Shapley values, one for each cell.

        All rows start from one base value. A missing cell is credited with what its being missing
        tells the model.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        at : float, optional
            Explain the chance of the event by this time, and not the risk score.

        Returns
        -------
        Explanation
            ``values`` of shape (n_rows, n_columns) and ``base_values`` of shape (n_rows,). Also
            ``feature_names``, and ``to_shap()`` for shap's plots.

        Examples
        --------
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
        >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
        >>> model = UELMSurvival("fast", random_state=0).fit(X, y)
        >>> values, base_values = model.explain(X[:3], at=90)
        >>> survival = model.predict_survival(X[:3], 90)[:, 0]
        >>> np.allclose(base_values + values.sum(axis=1), 1 - survival)
        True
        """
        return UELM.explain(self._by(at), X)

    def effect(
        self, X: Any, column: str | int, *, at: float | None = None, grid: Any = None
    ) -> Effect:
        """Show how the risk moves with one column, while the others stay as they are.

        This describes the model, and is no proof of a cause.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Each is predicted once for each
            value, so a sample will do for a large table.
        column : str or int
            The name, or the position from 0, of a column of numbers, labels, dates or times.
        at : float, optional
            Show the chance of the event by this time, and not the risk score.
        grid : array of shape (n_points,), optional
            The values to try. By default, all the labels of training, or up to 20 of the column's
            values in X.

        Returns
        -------
        Effect
            A named tuple of the ``grid``, the rows' ``mean`` risk, and its 10% and 90% quantiles
            among the rows, ``lower`` and ``upper``. Each has the shape (n_points,).

        Raises
        ------
        ValueError
            If the column is unknown or unused, or if the grid or the time does not suit.

        Examples
        --------
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> days = rng.exponential(100 * np.exp(-X[:, 0]))
        >>> y = np.column_stack([days < 200, np.minimum(days, 200)])
        >>> model = UELMSurvival("fast", random_state=0).fit(X, y)
        >>> low, high = model.effect(X, 0, at=90, grid=[-1, 1]).mean
        >>> bool(low < 0.5 < high)
        True
        """
        return UELM.effect(self._by(at), X, column, grid=grid)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
