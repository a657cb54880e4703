"""Classification on tables with holes."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions

from uelm._typing import Floats, Mask, Seed
from uelm.estimators.dask import is_dask
from uelm.estimators.predictor import Predictor
from uelm.options import DEFAULT_PRESET


class UELMClassifier(ClassifierMixin, Predictor):
    """Predict one of two or more classes from a table with missing values.

    No imputation is needed: each calibrated probability is averaged over what the row's missing
    values could be. Columns may hold numbers, categories, booleans, dates and times.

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
    class_weight : dict or "balanced", optional
        Each class's probability is multiplied by its weight, which is what a loss with these
        weights would ask for.
    monotonic_cst : dict or array of shape (n_columns,), optional
        1 for a column of numbers with which the probability of ``classes_[1]`` may only rise, and
        -1 for one with which it may only fall. It needs two classes, and no ``time``.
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
    classes_ : array of shape (n_classes,)
        The class labels.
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
    >>> x = np.linspace(-1, 1, 200)
    >>> labels = np.where(x > 0, "high", "low")
    >>> model = UELMClassifier(random_state=0).fit(np.column_stack([x, 2 * x]), labels)
    >>> model.predict([[np.nan, 1.5], [-0.7, np.nan]]).tolist()
    ['high', 'low']
    """

    _task = "classification"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = Predictor._parameter_constraints | {
        "class_weight": [dict, StrOptions({"balanced"}), None],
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
        class_weight: dict[Any, float] | str | None = None,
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
        self.class_weight = class_weight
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
    def classes_(self) -> NDArray[Any]:
        """The class labels, in the order of the columns of `predict_proba`."""
        return self._model.target.classes

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's likeliest class.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        array of shape (n_rows,)
            Labels from ``classes_``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMClassifier
        >>> x = np.linspace(-1, 1, 200)
        >>> labels = np.where(x > 0, "high", "low")
        >>> model = UELMClassifier("fast", random_state=0).fit(np.column_stack([x, 2 * x]), labels)
        >>> model.predict([[np.nan, 1.5]]).tolist()
        ['high']
        """
        if is_dask(X):
            return self._lazily(self.predict, X)
        likeliest = self._ask(lambda cells: self._model.ensemble.predict(cells), X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: Any) -> Floats:
        """Predict each class's calibrated probability.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        array of shape (n_rows, n_classes)
            The probabilities, in the order of ``classes_``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMClassifier
        >>> x = np.linspace(-1, 1, 200)
        >>> labels = np.where(x > 0, "high", "low")
        >>> model = UELMClassifier("fast", random_state=0).fit(np.column_stack([x, 2 * x]), labels)
        >>> model.predict_proba([[np.nan, 1.5]]).round()
        array([[1., 0.]])
        """
        if is_dask(X):
            return self._lazily(self.predict_proba, X)
        return self._ask(lambda cells: self._model.ensemble.predict(cells), X)

    def predict_set(self, X: Any, coverage: float = 0.9, per_class: bool = True) -> Mask:
        """Predict label sets that hold the true class with at least a given probability.

        That holds for rows like those of training; if the data drift, see `recalibrate`. A set
        always holds the likeliest class.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        coverage : float, default=0.9
            The probability, between 0 and 1.
        per_class : bool, default=True
            Make it hold for the rows of each class. A class with too few held-out rows to tell
            is in a set unless its probability is far below its share of the training rows. With
            False it holds only over all rows: the sets are smaller, and may miss every row of a
            rare class.

        Returns
        -------
        boolean array of shape (n_rows, n_classes)
            Which classes each row's set holds.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMClassifier
        >>> x = np.linspace(-1, 1, 200)
        >>> labels = np.where(x > 0, "high", "low")
        >>> model = UELMClassifier("fast", random_state=0).fit(np.column_stack([x, 2 * x]), labels)
        >>> model.predict_set([[np.nan, 1.5]]).tolist()
        [[True, False]]
        """
        if is_dask(X):
            return self._lazily(self.predict_set, X, coverage, per_class)
        return self._ask(lambda cells: self._model.region(cells, coverage, per_class), X)
