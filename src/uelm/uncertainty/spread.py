"""The variance of a prediction's error, as a sum of parts with fitted weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from uelm._typing import Floats

_KNOT_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
_PRIOR_ROWS = 10.0  # of flat noise and unit weights, which steady a small table's fit
_OUTLIER = 16.0  # a squared error counts as at most this many variances
_FLOOR = 1e-14
_STEPS = 12  # each halves the distance left, on a logarithmic scale
_LEAST_VARIANCE = 1e-4  # of the mean one, so that no row's weight explodes
_LEAST_WEIGHT = 0.05  # of the prior's, so that a part can come back in a later step
_MOST_AUTOCORRELATION = 0.999


class VarianceParts(NamedTuple):
    """Each of shape (n, targets), on the standardised scale."""

    outputs: Floats
    over_holes: Floats  # the network's variance over what the holes could hold
    disagreement: Floats  # the variance between its blocks of neurons
    stretch: Floats | float = 1.0  # of the standard deviation, by the labels that have arrived


@dataclass(frozen=True)
class Spread:
    """variance = noise(output) + a · over_holes + b · disagreement; noise is piecewise linear."""

    knots: Floats  # (targets, knots)
    weights: Floats  # (targets, knots + 2)

    def variance(self, parts: VarianceParts) -> Floats:
        each = [_terms(parts, t, knots) @ self.weights[t] for t, knots in enumerate(self.knots)]
        return np.asarray(np.column_stack(each) * parts.stretch**2).clip(min=_FLOOR)

    def rescaled(self, parts: VarianceParts, errors: Floats) -> "Spread":
        """The same shape, with squared errors that average one variance."""
        ratios = np.mean(errors**2 / self.variance(parts), axis=0)
        return self.times(np.maximum(ratios, _FLOOR))

    def times(self, factors: Floats) -> "Spread":
        return Spread(self.knots, self.weights * factors[:, None])


def fit_spread(parts: VarianceParts, errors: Floats) -> Spread:
    """Fit on rows that the network has not seen."""
    knots = np.quantile(parts.outputs, _KNOT_QUANTILES, axis=0).T.copy()
    weights = [_fit_weights(_terms(parts, t, k), errors[:, t] ** 2) for t, k in enumerate(knots)]
    return Spread(knots, np.array(weights)).rescaled(parts, errors)


def _terms(parts: VarianceParts, target: int, knots: Floats) -> Floats:
    outputs, *others = (part[:, target] for part in parts[:3])
    return np.column_stack([hats(outputs, knots), *others])


def hats(values: Floats, knots: Floats) -> Floats:
    """Each knot's share in a linear interpolation, of shape (values, knots)."""
    return np.column_stack([np.interp(values, knots, hat) for hat in np.eye(len(knots))])


def _fit_weights(terms: Floats, squares: Floats) -> Floats:
    """Gaussian maximum likelihood by reweighted least squares, drawn gently to flat noise and 1."""
    weights, variances = np.ones(terms.shape[1]), np.full(len(terms), squares.mean() + _FLOOR)
    weights[:-2], prior_rows = variances[0], _PRIOR_ROWS * variance_inflation(squares)
    for _ in range(_STEPS):
        variances = np.maximum(terms @ weights, _LEAST_VARIANCE * variances.mean()) + _FLOOR
        noise = np.exp(np.log(weights[:-2] + _FLOOR).mean())
        prior = np.r_[np.full(len(weights) - 2, noise), 1.0, 1.0]
        pull = np.sqrt(prior_rows) * prior / np.maximum(weights, prior)
        design = np.vstack([terms * prior / variances[:, None], np.diag(pull)])
        wanted = np.r_[np.minimum(squares / variances, _OUTLIER), pull]
        weights = np.sqrt(
            weights * np.maximum(scipy.optimize.nnls(design, wanted)[0], _LEAST_WEIGHT) * prior
        )
    return weights


def variance_inflation(values: Floats) -> float:
    """Under drift, neighbouring rows err alike, and many tell no more than one independent row."""
    offsets = values - values.mean()
    correlation = offsets[1:] @ offsets[:-1] / (offsets @ offsets + _FLOOR**2)
    lag_one = np.clip(correlation, 0, _MOST_AUTOCORRELATION)
    return float((1 + lag_one) / (1 - lag_one))
