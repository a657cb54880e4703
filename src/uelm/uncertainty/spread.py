"""The variance of a prediction's error, as a sum of parts with fitted weights.

The shape of the errors' distribution, which may change with the prediction.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy.special import ndtr

from uelm._shapes import finite, require
from uelm._typing import Floats, Mask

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


# Normal scores: the median, the quartiles, and the ends of 90% and 98% intervals. Two lie beyond.
_SCORES = np.array([-4, -2.326, -1.645, -0.674, 0, 0.674, 1.645, 2.326, 4])
_SYMMETRIC_ROWS = 40.0  # that the errors are given besides; fewer tell little of a skew
_POOLED_ROWS = 150.0  # of all predictions, that the errors near one knot are given besides
_LEAST_SLOPE = 0.05  # so that tied errors leave the map rising
_PILE_BINS = 24  # a pile's share can fall from all to nothing within a tenth of the rows


@dataclass(frozen=True)
class Skew:
    """A rising, piecewise linear map between one target's standardised errors and normal scores.

    Conformal prediction sets a threshold on the size of the score, so each tail gets half.
    """

    knots: Floats  # outputs
    errors: Floats  # (knots, scores)
    pile_knots: Floats  # outputs
    piles: Floats  # (2, pile knots): the chance that the target lies on its floor; on its ceiling
    std_ratio: float  # of the target's own standard deviation, to the one that the errors imply
    scores: Floats = field(default_factory=_SCORES.copy)

    @classmethod
    def fit(
        cls, outputs: Floats, errors: Floats, knots: Floats, on_bounds: Mask, std_ratio: float
    ) -> Self:
        """On rows that the network has not seen. ``on_bounds`` has the shape (2, rows)."""
        inner, order = _SCORES[1:-1], np.argsort(errors)
        worth = 1 / variance_inflation(errors)  # of a row

        def drawn_to(prior: Floats, n_prior: float, weights: Floats) -> Floats:
            shares = weights[order].cumsum() - weights[order] / 2
            own = np.interp(ndtr(inner) * weights.sum(), shares, errors[order])
            return np.asarray(own + (prior - own) * n_prior / (n_prior + worth * weights.sum()))

        symmetric = np.sign(inner) * np.quantile(np.abs(errors), 2 * ndtr(np.abs(inner)) - 1)
        pooled = drawn_to(symmetric, _SYMMETRIC_ROWS, np.ones(len(errors)))
        table = [_completed(drawn_to(pooled, _POOLED_ROWS, hat)) for hat in hats(outputs, knots).T]
        return cls(knots, np.array(table), *_piles(outputs, on_bounds), std_ratio)

    def to_scores(self, outputs: Floats, errors: Floats) -> Floats:
        return _through(errors, *np.broadcast_arrays(self._table(outputs), self.scores))

    def to_errors(self, outputs: Floats, scores: Floats) -> Floats:
        return _through(scores, *np.broadcast_arrays(self.scores, self._table(outputs)))

    def chances_on_bounds(self, outputs: Floats) -> list[Floats]:
        return [np.interp(outputs, self.pile_knots, own) for own in self.piles]

    def _table(self, outputs: Floats) -> Floats:
        return np.column_stack([np.interp(outputs, self.knots, own) for own in self.errors.T])

    def check(self) -> None:
        finite(self, (self.knots.size, self.scores.size), "errors")
        finite(self, (2, self.pile_knots.size), "piles")
        rise = np.diff(np.vstack([self.errors, self.scores]))
        require(self.knots.size and self.pile_knots.size and rise.min() > 0, "the errors' skew")


def _completed(inner: Floats) -> Floats:
    """Past the rows' reach a tail is no lighter than a normal one, which drift may well find."""
    gaps = np.diff(_SCORES)
    slopes = np.maximum(np.diff(inner) / gaps[1:-1], _LEAST_SLOPE)
    rises = np.r_[0, max(slopes[0], 1), slopes, max(slopes[-1], 1)] * np.r_[0, gaps]
    return np.asarray(rises.cumsum() - rises.cumsum()[len(rises) // 2] + inner[len(inner) // 2])


def _piles(outputs: Floats, on_bounds: Mask) -> tuple[Floats, Floats]:
    bins = np.array_split(np.argsort(outputs), min(_PILE_BINS, len(outputs)))
    shares = np.array([on_bounds[:, rows].mean(axis=1) for rows in bins]).T
    piles = [
        scipy.optimize.isotonic_regression(own, increasing=bool(k)).x
        for k, own in enumerate(shares)
    ]
    return np.array([np.median(outputs[rows]) for rows in bins]), np.array(piles)


def _through(values: Floats, starts: Floats, ends: Floats) -> Floats:
    """Each row's value through its own map, whose first and last pieces go on."""
    rows, pieces = np.arange(len(values)), (values[:, None] > starts[:, 1:-1]).sum(axis=1)
    low, high = (rows, pieces), (rows, pieces + 1)
    slopes = (ends[high] - ends[low]) / (starts[high] - starts[low])
    return np.asarray(ends[low] + slopes * (values - starts[low]))
