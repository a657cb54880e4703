"""Classification on tables with holes."""

from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions

from uelm._typing import Floats, Mask, Seed
from uelm.encoding.targets import Classes
from uelm.engine.threads import threads
from uelm.estimators.base import UELM
from uelm.estimators.dask_input import is_dask


class UELMClassifier(ClassifierMixin, UELM):
    """Predict one of two or more classes, with calibrated probabilities.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        Each class's probability is multiplied by its weight, which is what a loss with these
        weights would ask for.

    The other parameters are those of `UELMRegressor`.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = UELM._parameter_constraints | {
        "class_weight": [dict, StrOptions({"balanced"}), None]
    }

    def __init__(
        self,
        preset: str = "balanced",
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
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def classes_(self) -> NDArray[Any]:
        return cast(Classes, self._model.ensemble.target).labels

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        if is_dask(X):
            return self._lazily(self.predict, X)
        likeliest = self._probabilities(self._cells(X)).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n_rows, n_classes), in the order of ``classes_``."""
        if is_dask(X):
            return self._lazily(self.predict_proba, X)
        return self._probabilities(self._cells(X))

    def predict_set(self, X: Any, coverage: float = 0.9) -> Mask:
        """Label sets that hold the true class with at least this probability.

        That holds for rows like the calibration rows; drift voids it. See `recalibrate`. A set
        always holds the likeliest class.

        Returns
        -------
        boolean array of shape (n_rows, n_classes)
        """
        if is_dask(X):
            return self._lazily(self.predict_set, X, coverage)
        cells = self._cells(X)
        least = -self._model.calibration.conformal.thresholds(np.isnan(cells).sum(axis=1), coverage)
        probabilities = self._probabilities(cells)
        likeliest = probabilities.max(axis=1, keepdims=True)
        return np.asarray(probabilities >= np.minimum(least, likeliest))

    def _probabilities(self, cells: Floats) -> Floats:
        with threads(self.n_jobs):
            return self._model.ensemble.predict(cells)

    def _class_weights(self, classes: Classes) -> Floats | None:
        if not isinstance(self.class_weight, dict):
            return None if self.class_weight is None else 1 / classes.shares
        labels = classes.labels.tolist()
        unknown = [label for label in self.class_weight if label not in labels]
        if unknown and not all(label in self.class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown[0]!r}; the classes are {labels}.")
        weights = np.array([self.class_weight.get(label, 1.0) for label in labels], dtype=float)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise ValueError("class_weight needs finite weights, none negative and one positive.")
        return weights
