"""Measures of error on weighted rows, each with what a standard error needs.

A measure comes as an `Estimate`: its value, and each row's influence on it. Two methods that were
scored on the same rows can then be compared by the differences of their influences.
"""

from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Mask

# Each measure's name as it is shown.
NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "deviance": "deviance",
    "log_loss": "log loss",
    "error_rate": "error rate",
    "brier": "Brier score",
    "concordance": "concordance",
    "auc": "AUC",
    "average_precision": "average precision",
}
HIGHER_IS_BETTER = ("concordance", "auc", "average_precision")


class Estimate(NamedTuple):
    """A measure's value. For independent rows, its standard error is the norm of ``influence``."""

    value: float
    influence: Floats  # each row's term in the first-order error of the value


def as_counts(weights: Floats) -> Floats:
    """Scale weights to add up to Kish's effective number of rows, (Σw)² / Σw². Equal ones are 1."""
    scaled = weights / weights.max()
    return np.asarray(scaled * scaled.sum() / (scaled @ scaled))


def mean_of(losses: Floats, weights: Floats) -> Estimate:
    mean = float(np.average(losses, weights=weights))
    return Estimate(mean, (losses - mean) * weights / weights.sum())


def root_mean_square(errors: Floats, weights: Floats) -> Estimate:
    """The weighted root mean square of the errors, with influences by the delta method."""
    size = float(np.abs(errors).max()) or 1.0  # or squares overflow
    mean_square, influence = mean_of((errors / size) ** 2, weights)
    root = mean_square**0.5
    return Estimate(size * root, size * influence / (2 * root or 1.0))


class Ranking:
    """Rows in the order of a falling score, of which some are positive and some are not.

    ``recall``, ``precision`` and ``false_positive_rate`` have an entry for each distinct score,
    taken as the threshold.

    >>> ranking = Ranking(np.array([0.1, 0.4, 0.35, 0.8]), np.arange(4) > 1, np.ones(4))
    >>> ranking.auc.value, round(ranking.average_precision.value, 3)
    (0.75, 0.833)
    """

    def __init__(self, scores: Floats, is_positive: Mask, weights: Floats) -> None:
        _, self._ranks = np.unique(-scores, return_inverse=True)
        self._is_positive = is_positive
        self._weights = weights
        # The weight of the positive rows, and of the negative ones, at each distinct score.
        positives = np.bincount(self._ranks, weights * is_positive)
        negatives = np.bincount(self._ranks, weights * ~is_positive)
        self._total_positive = positives.sum()
        self._total_negative = negatives.sum()
        self._positive_shares = positives / self._total_positive
        self._negative_shares = negatives / self._total_negative
        self._called_positive = np.maximum((positives + negatives).cumsum(), 1e-300)
        self.recall = self._positive_shares.cumsum()
        self.false_positive_rate = self._negative_shares.cumsum()
        self.precision = positives.cumsum() / self._called_positive

    @property
    def auc(self) -> Estimate:
        """The area under the ROC curve, with the influences of DeLong et al. (1988).

        It is the chance that a positive row outranks a negative one, with ties counted as half.
        """
        negatives_below = 1 - self.false_positive_rate + self._negative_shares / 2
        positives_above = self.recall - self._positive_shares / 2
        value = float(self._positive_shares @ negatives_below)
        return self._estimate(
            value,
            of_positives=(negatives_below - value) / self._total_positive,
            of_negatives=(positives_above - value) / self._total_negative,
        )

    @property
    def average_precision(self) -> Estimate:
        """The mean over the positive rows of the precision at their score.

        A row counts in the precision at its own threshold and at every lower one: in the
        denominator, and in the numerator too if it is positive. Those give its influence.
        """
        value = float(self._positive_shares @ self.precision)
        steps = self._positive_shares / self._called_positive
        by_numerators = _sums_to_end(steps)
        by_denominators = _sums_to_end(steps * self.precision)
        as_a_term = (self.precision - value) / self._total_positive
        return self._estimate(
            value,
            of_positives=as_a_term + by_numerators - by_denominators,
            of_negatives=-by_denominators,
        )

    def _estimate(self, value: float, of_positives: Floats, of_negatives: Floats) -> Estimate:
        """Give each row its influence, from that of a unit of weight at each distinct score."""
        by_row = np.where(self._is_positive, of_positives[self._ranks], of_negatives[self._ranks])
        return Estimate(value, by_row * self._weights)


def _sums_to_end(values: Floats) -> Floats:
    return values[::-1].cumsum()[::-1]
