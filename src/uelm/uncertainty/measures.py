"""Measures of error on weighted rows, each with what a standard error needs."""

from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Mask

NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "deviance": "deviance",
    "log_loss": "log loss",
    "error_rate": "error rate",
    "brier": "Brier score",
    "auc": "AUC",
    "average_precision": "average precision",
}


class Estimate(NamedTuple):
    value: float
    influence: Floats  # each row's term in the first-order error of the value


def mean_of(losses: Floats, weights: Floats) -> Estimate:
    mean = float(np.average(losses, weights=weights))
    return Estimate(mean, (losses - mean) * weights / weights.sum())


def root_mean_square(errors: Floats, weights: Floats) -> Estimate:
    size = float(np.abs(errors).max()) or 1.0  # or squares overflow
    mean, influence = mean_of((errors / size) ** 2, weights)
    return Estimate(size * mean**0.5, size * influence / (2 * mean**0.5 or 1.0))


class Ranking:
    """Rows in the order of a falling score, of which some are positive and some are not.

    The arrays have an entry for each distinct score, taken as the threshold.

    >>> ranking = Ranking(np.array([0.1, 0.4, 0.35, 0.8]), np.arange(4) > 1, np.ones(4))
    >>> ranking.auc.value, round(ranking.average_precision.value, 3)
    (0.75, 0.833)
    """

    def __init__(self, scores: Floats, is_positive: Mask, weights: Floats) -> None:
        self._ranks = np.unique(-scores, return_inverse=True)[1]
        self._is_positive, self._weights = is_positive, weights
        hits, misses = (
            np.bincount(self._ranks, weights * own) for own in (is_positive, ~is_positive)
        )
        self._totals = hits.sum(), misses.sum()
        self._hits, self._misses = hits / hits.sum(), misses / misses.sum()
        self._called = np.maximum((hits + misses).cumsum(), 1e-300)
        self.recall, self.false_positive_rate = self._hits.cumsum(), self._misses.cumsum()
        self.precision = hits.cumsum() / self._called

    @property
    def auc(self) -> Estimate:
        """With DeLong's influences."""
        negatives_below = 1 - self.false_positive_rate + self._misses / 2
        positives_above, value = self.recall - self._hits / 2, float(self._hits @ negatives_below)
        pairs = zip((negatives_below, positives_above), self._totals, strict=True)
        return self._estimate(value, *((own - value) / total for own, total in pairs))

    @property
    def average_precision(self) -> Estimate:
        value, steps = float(self._hits @ self.precision), self._hits / self._called
        gained, lost = (own[::-1].cumsum()[::-1] for own in (steps, steps * self.precision))
        return self._estimate(
            value, (self.precision - value) / self._totals[0] + gained - lost, -lost
        )

    def _estimate(self, value: float, of_positives: Floats, of_negatives: Floats) -> Estimate:
        each = np.where(self._is_positive, of_positives[self._ranks], of_negatives[self._ranks])
        return Estimate(value, each * self._weights)
