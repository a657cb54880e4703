"""What only the regressor and the classifier share: they score, recalibrate and follow a log."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from uelm.engine.threads import threads
from uelm.estimators.arguments import (
    check_targets,
    check_weights,
    make_batch,
    with_absent_columns,
)
from uelm.estimators.base import UELM
from uelm.estimators.checks import checked_table
from uelm.estimators.dask import in_memory
from uelm.logs.model import as_log_model
from uelm.messages import warn_about
from uelm.targets.base import has_label


class Predictor(UELM):
    """An estimator whose answers can be held against later labels, row by row."""

    def recalibrate(self, X: Any, y: Any) -> Self:
        """Renew the intervals or sets from fresh labelled rows. Predictions do not change.

        The rows must not have been used in `fit`. They replace the earlier calibration, so a
        coverage c needs at least c / (1 - c) of them.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        y : array of shape (n_rows,) or (n_rows, n_targets)
            The true targets, with none missing. A regressor's may be censored, as in ``"<0.5"``.

        Returns
        -------
        self
            The recalibrated estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(500, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=500)
        >>> model = UELMRegressor("fast", random_state=0).fit(X, y)
        >>> later = rng.normal(size=(200, 2))
        >>> noisier = 3 * later[:, 0] + 5 * rng.normal(size=200)
        >>> lower, upper = model.recalibrate(later, noisier).predict_interval([[0, 0]])[0]
        >>> bool(upper - lower > 12)
        True
        """
        y = make_batch(X, y, classify=is_classifier(self)).y
        self._model = self._ask(lambda cells: self._model.recalibrated(cells, y), X)
        return self

    def update(self, X: Any, y: Any = None) -> Self:
        """Remember new rows of a time series, and learn from any labels that they have.

        A label is a known value of the target, and the model must have been fitted with ``time``.
        A label may come late, with its row given again. Rows and labels that the model already has
        count once. The networks stay as they are: labels correct their level and the intervals.
        A label that lies very far from its prediction is held back with a warning, until two more
        agree with it. So is an input that seems broken.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing. For late
            labels, a frame of only the time and the series will do.
        y : array of shape (n_rows,) or (n_rows, n_targets), optional
            The targets, missing where there is no label.

        Returns
        -------
        self
            The updated estimator.

        Raises
        ------
        ValueError
            If the model was fitted without ``time``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> step = np.arange(400)
        >>> log = np.column_stack([step, np.sin(step / 9)])
        >>> y = 2 * log[:, 1]
        >>> model = UELMRegressor("fast", time=0, random_state=0).fit(log[:390], y[:390])
        >>> model.update(log[390:398], y[390:398]).predict(log[398:]).shape
        (2,)
        """
        check_is_fitted(self)
        model = as_log_model(self._model)
        table = checked_table(
            self, with_absent_columns(in_memory(X), model.schema, model.clock_columns)
        )
        y = None if y is None else make_batch(table, in_memory(y), classify=is_classifier(self)).y
        with threads(self.n_jobs):
            self._model, _, findings = model.updated(table, y)
        warn_about(findings)
        return self

    def forget(self) -> Self:
        """Drop the remembered rows and the names of the series, as before sharing the model.

        Every series then starts afresh, and what its labels had corrected is lost.

        Returns
        -------
        self
            The estimator, which holds no row any more.

        Raises
        ------
        ValueError
            If the model was fitted without ``time``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> step = np.arange(400)
        >>> log = np.column_stack([step, np.sin(step / 9)])
        >>> model = UELMRegressor("fast", time=0, random_state=0).fit(log, 2 * log[:, 1])
        >>> model.forget().predict([[400, 0.5]]).round()
        array([1.])
        """
        check_is_fitted(self)
        self._model, findings = as_log_model(self._model).forgotten()
        warn_about(findings)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions: R² for a regressor, and accuracy for a classifier.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        y : array of shape (n_rows,) or (n_rows, n_targets)
            The true targets. A row without one is not scored, but with ``time`` it informs the
            others. The error at a censored target is the distance by which the prediction passes
            its limit.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The score, of which 1 is the best.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> x = np.linspace(0, 10, 200)[:, None]
        >>> model = UELMRegressor("fast", random_state=0).fit(x, 2 * x[:, 0])
        >>> round(model.score([[1], [2], [3]], [2, np.nan, 6]), 1)
        1.0
        """
        predictions = np.asarray(self.predict(X))
        y = check_targets(in_memory(y), is_classifier(self))
        weights = check_weights(1 if sample_weight is None else in_memory(sample_weight), len(y))
        check_consistent_length(y, predictions)
        rows = has_label(y)
        if is_classifier(self):
            # The holes may have made objects of the labels.
            truth = np.array(y[rows].tolist())
            return float(
                accuracy_score(truth, predictions[rows].tolist(), sample_weight=weights[rows])
            )
        answers = predictions[rows].reshape(rows.sum(), -1)
        known = self._model.target.known(y[rows])
        nearest = np.where(known.censored, np.clip(answers, *known.ranges()), known.values)
        # R² compares with the spread of the targets at their limits, which no answer moves.
        shifted = answers + (known.at_limits() - nearest)
        return float(r2_score(known.at_limits(), shifted, sample_weight=weights[rows]))
