"""Classification on tables with holes."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions

from uelm._typing import Floats, Mask, Seed
from uelm.estimators.base import UELM
from uelm.estimators.dask import is_dask
from uelm.options import DEFAULT_PRESET


class UELMClassifier(ClassifierMixin, UELM):
    """Predict one of two or more classes, with calibrated probabilities.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        Each class's probability is multiplied by its weight, which is what a loss with these
        weights would ask for.

    The other parameters are those of `UELMRegressor`, but for ``loss`` and ``bounds``.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    held_out_ : Bunch
        The errors on rows that the networks had not seen.
    feature_importances_ : array of shape (n_columns,)
    n_features_in_ : int
    feature_names_in_ : array of str, if X had string column names

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> labels = np.where(x > 0, "high", "low")
    >>> model = UELMClassifier(random_state=0).fit(np.column_stack([x, 2 * x]), labels)
    >>> model.predict([[np.nan, 1.5], [-0.7, np.nan]]).tolist()
    ['high', 'low']
    """

    _task = "classification"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = UELM._parameter_constraints | {
        "class_weight": [dict, StrOptions({"balanced"}), None]
    }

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
        return self._model.target.classes

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        if is_dask(X):
            return self._lazily(self.predict, X)
        likeliest = self._ask(lambda cells: self._model.ensemble.predict(cells), X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n_rows, n_classes), in the order of ``classes_``."""
        if is_dask(X):
            return self._lazily(self.predict_proba, X)
        return self._ask(lambda cells: self._model.ensemble.predict(cells), X)

    def predict_set(self, X: Any, coverage: float = 0.9, per_class: bool = False) -> Mask:
        """Label sets that hold the true class with at least this probability.

        That holds for rows like the calibration rows; drift voids it. See `recalibrate`. A set
        always holds the likeliest class.

        The probability is over all rows, so the sets may miss every row of a rare class. With
        ``per_class`` it holds for each class, and one with too few rows to tell is in every set.

        Returns
        -------
        boolean array of shape (n_rows, n_classes)
        """
        if is_dask(X):
            return self._lazily(self.predict_set, X, coverage, per_class)
        return self._ask(lambda cells: self._model.region(cells, coverage, per_class), X)
