"""The variance of a prediction's error, as a sum of parts with fitted weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from uelm._typing import Floats

_KNOT_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
_PRIOR_ROWS = 10.0
_OUTLIER = 16.0  # a squared error counts as at most this many variances
_FLOOR = 1e-14


class Doubts(NamedTuple):
    """Each of shape (n, targets), on the standardised scale."""

    outputs: Floats
    over_holes: Floats  # the network's variance over what the holes could hold
    disagreement: Floats  # the variance between its blocks of neurons: the readout's own doubt


@dataclass(frozen=True)
class Spread:
    """variance = noise(output) + a · over_holes + b · disagreement; noise is piecewise linear."""

    knots: Floats  # (targets, knots)
    weights: Floats  # (targets, knots + 2)

    def variance(self, doubts: Doubts) -> Floats:
        each = [_parts(doubts, t, knots) @ self.weights[t] for t, knots in enumerate(self.knots)]
        return np.column_stack(each).clip(min=_FLOOR)

    def rescaled(self, doubts: Doubts, errors: Floats) -> "Spread":
        """The same shape, with squared errors that average one variance."""
        ratios = np.mean(errors**2 / self.variance(doubts), axis=0)
        return self.times(np.maximum(ratios, _FLOOR))

    def times(self, factors: Floats) -> "Spread":
        return Spread(self.knots, self.weights * factors[:, None])


def fit_spread(doubts: Doubts, errors: Floats) -> Spread:
    """Fit on rows that the network has not seen."""
    knots = np.quantile(doubts.outputs, _KNOT_QUANTILES, axis=0).T.copy()
    weights = [_fit_parts(_parts(doubts, t, k), errors[:, t] ** 2) for t, k in enumerate(knots)]
    return Spread(knots, np.array(weights)).rescaled(doubts, errors)


def _parts(doubts: Doubts, target: int, knots: Floats) -> Floats:
    outputs, *others = (part[:, target] for part in doubts)
    return np.column_stack(
        [*(np.interp(outputs, knots, hat) for hat in np.eye(len(knots))), *others]
    )


def _fit_parts(parts: Floats, squares: Floats) -> Floats:
    """Gaussian maximum likelihood by reweighted least squares, drawn gently to flat noise and 1."""
    weights, variances = np.ones(parts.shape[1]), np.full(len(parts), squares.mean() + _FLOOR)
    weights[:-2], prior_rows = variances[0], _PRIOR_ROWS * _rows_per_fact(squares)
    for _ in range(12):
        variances = np.maximum(parts @ weights, 1e-4 * variances.mean()) + _FLOOR
        noise = np.exp(np.log(weights[:-2] + _FLOOR).mean())
        prior = np.r_[np.full(len(weights) - 2, noise), 1.0, 1.0]
        pull = np.sqrt(prior_rows) * prior / np.maximum(weights, prior)
        design = np.vstack([parts * prior / variances[:, None], np.diag(pull)])
        wanted = np.r_[np.minimum(squares / variances, _OUTLIER), pull]
        weights = np.sqrt(weights * np.maximum(nnls(design, wanted)[0], 0.05) * prior)
    return weights


def _rows_per_fact(squares: Floats) -> float:
    """Under drift, neighbouring rows err alike, and many tell no more than one independent row."""
    offsets = squares - squares.mean()
    echo = np.clip(offsets[1:] @ offsets[:-1] / (offsets @ offsets + _FLOOR**2), 0, 0.999)
    return float((1 + echo) / (1 - echo))
