"""Tilt an equation's draws, so that they have the shapes and the interactions of the known cells.

An equation gets a number's mean right, as far as that is linear. Its spread, its skew and the way
in which two predictors act together come from the mixture, which keeps only a part of them. So the
equation's density q is multiplied by an exponential factor, as by Efron and Tibshirani (1996),
"Using specially designed exponential families for density estimation":

    p(x | row)  ∝  q(x | row) exp(features(row) @ coefficients @ shapes(x))

The *shapes* are x and four powers of its normal score. The *features* are a constant, the
equation's mean, a few other predictors, and the products of their pairs. At the maximum of the
likelihood, each product of a feature and a shape has the same mean in draws as in the known cells.

q is used only through its draws, the *candidates*. The fit is a conditional logistic regression
that tells each known cell from its row's candidates, and a hole picks one of its own candidates.

In shapes, n counts rows, M candidates, B bins, F features and S shapes.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial, ndtr, ndtri

from uelm._shapes import Finite, Positive, Shape, Sizes
from uelm._typing import Floats, Ints, Mask
from uelm.imputation.newton import Derivatives, maximise
from uelm.imputation.regressions import crowding

_N_PREDICTORS = 4
_DEGREE = 4  # so that a mean, a spread, a skew and the weight of the tails are kept
_BORDER_SCORES = np.linspace(-3, 3, 31)  # normal scores; between two, the shapes are constant
_LONGEST_INPUT = 2.0  # in standard deviations, so that a far row is tilted like one at the edge
_LEAST_SHAPE = 0.1  # a variance; a shape of which the others leave less is all but left out
_PENALTY = 10.0  # the precision of a coefficient's prior, where rows are many


@dataclass(frozen=True)
class Tilt:
    """The exponential factor on one number's draws.

    Its *inputs* are the equation's mean and then the ``predictors``.
    """

    borders: Annotated[Floats, Finite("borders")]  # between the bins, in the number's units
    shapes: Annotated[Floats, Finite("borders + 1", "shapes")]  # in each bin
    predictors: Annotated[Ints, Shape("predictors")]  # columns of the design matrix
    centres: Annotated[Floats, Finite("predictors + 1")]
    spreads: Annotated[Floats, Positive("predictors + 1")]
    coefficients: Annotated[Floats, Finite("tilt_features", "shapes")]

    def log_factors(self, candidates: Floats, means: Floats, terms: Floats) -> Floats:
        """The factor's logarithm at the candidates, (n, M), given their rows' means and terms."""
        inputs = np.column_stack([means, terms[:, self.predictors]])
        features = _features((inputs - self.centres) / self.spreads)
        by_bin = features @ self.coefficients @ self.shapes.T
        return np.take_along_axis(by_bin, np.searchsorted(self.borders, candidates), axis=1)

    def dimensions(self) -> Sizes:
        n_inputs = self.predictors.size + 1
        return {"tilt_features": 1 + n_inputs * (n_inputs + 1) // 2}


def fit_tilt(
    values: Floats,
    candidates: Floats,
    means: Floats,
    terms: Floats,
    *,
    are_allowed: Mask,
    weights: Floats,
) -> Tilt:
    """Fit the factor to the known ``values`` of n rows, which must not all be equal.

    ``candidates``, (n, M), and ``means`` are the equation's for these rows. The predictors are
    chosen among those of the ``terms``, (n, T), that ``are_allowed``.
    """
    borders, shapes = _binned_shapes(values)
    bins = np.searchsorted(borders, np.column_stack([values, candidates]))
    slots = bins + len(shapes) * np.arange(len(bins))[:, None]
    counts = np.bincount(slots.ravel(), minlength=len(bins) * len(shapes)).reshape(len(bins), -1)
    seen = shapes[bins[:, 0]]

    misses = seen - counts @ shapes / bins.shape[1]
    allowed = np.flatnonzero(are_allowed)
    predictors = allowed[np.argsort(-_needs(misses, means, terms)[allowed])[:_N_PREDICTORS]]
    inputs = np.column_stack([means, terms[:, predictors]])
    centres = inputs.mean(axis=0)
    spreads = inputs.std(axis=0) + 1e-6  # of standardised inputs, so a constant one stays at zero
    features = _features((inputs - centres) / spreads)

    likelihood = _ConditionalLogit(features, shapes, seen=seen, counts=counts, weights=weights)
    precisions = np.full((features.shape[1], shapes.shape[1]), _PENALTY)
    precisions[2:] += crowding(precisions.size, len(values))  # but for the constant and the mean
    mode, _ = maximise(likelihood.derivatives, precisions.ravel(), tolerance=1.0)
    return Tilt(borders, shapes, predictors, centres, spreads, mode.reshape(precisions.shape))


def _binned_shapes(values: Floats) -> tuple[Floats, Floats]:
    """The borders of B bins, of which none is empty, and the shapes in them, (B, S).

    The shapes are uncorrelated over the values, and have about the variance 1. Those that the
    values cannot have, as when there are only two, are zero.
    """
    distinct = np.unique(values)
    quantiles = np.quantile(values, ndtr(_BORDER_SCORES), method="lower")
    places = np.unique(np.searchsorted(distinct, quantiles).clip(max=len(distinct) - 2))
    borders = distinct[places] / 2 + distinct[places + 1] / 2
    borders = np.where(borders < distinct[places + 1], borders, distinct[places])  # if rounded up
    bins = np.searchsorted(borders, values)
    shares = np.bincount(bins) / len(values)

    centred = (values - values.mean()) / np.ptp(values)
    z_scores = np.bincount(bins, centred / centred.std()) / np.bincount(bins)
    normal_scores = ndtri(shares.cumsum() - shares / 2)
    polynomials = hermevander(normal_scores, _DEGREE) / np.sqrt(factorial(range(_DEGREE + 1)))
    shapes = np.column_stack([z_scores, polynomials[:, 1:]])
    shapes -= shares @ shapes
    variances, directions = np.linalg.eigh((shapes.T * shares) @ shapes)
    return borders, shapes @ directions / np.sqrt(variances + _LEAST_SHAPE)


def _needs(misses: Floats, means: Floats, terms: Floats) -> Floats:
    """For each term, the score statistic for its acting on the shapes, alone or with the mean.

    ``misses``, (n, S), are the known cells' shapes less their candidates'.
    """
    scores = np.hstack([misses, misses * (means - means.mean())[:, None]])
    scores -= scores.mean(axis=0)
    centred = terms - terms.mean(axis=0)
    variances = (scores**2).T @ centred**2
    return np.asarray(((scores.T @ centred) ** 2 / (variances + 1e-12)).sum(axis=0))


def _features(inputs: Floats) -> Floats:
    """A constant, the standardised inputs and the products of their pairs, of shape (n, F)."""
    inputs = inputs.clip(-_LONGEST_INPUT, _LONGEST_INPUT)
    firsts, seconds = np.triu_indices(inputs.shape[1], 1)
    return np.column_stack([np.ones(len(inputs)), inputs, inputs[:, firsts] * inputs[:, seconds]])


class _ConditionalLogit:
    """The likelihood that each row's known cell is the one picked from it and its candidates.

    ``seen``, (n, S), are the known cells' shapes. ``counts``, (n, B), says how many of a row's
    choices lie in each bin.
    """

    def __init__(
        self, features: Floats, shapes: Floats, *, seen: Floats, counts: Ints, weights: Floats
    ) -> None:
        self._features = features
        self._shapes = shapes
        self._seen = seen
        self._counts = counts
        self._weights = weights
        self._feature_products = _outer_products(features * np.sqrt(weights)[:, None])
        self._shape_products = _outer_products(shapes)

    def derivatives(self, coefficients: Floats) -> Derivatives:
        """The log-likelihood, its gradient and its information, at flattened coefficients.

        With a row's features f, and the mean m and covariance C of its choices' shapes under the
        tilt, the row adds f ⊗ (seen - m) to the gradient, and f fᵀ ⊗ C to the information.
        """
        n_features = self._features.shape[1]
        n_shapes = self._shapes.shape[1]
        slopes = self._features @ coefficients.reshape(n_features, n_shapes)
        log_odds = slopes @ self._shapes.T - (slopes * self._seen).sum(axis=1, keepdims=True)
        odds = self._counts * np.exp(log_odds.clip(max=100))
        totals = odds.sum(axis=1)
        chances = odds / totals[:, None]
        means = chances @ self._shapes
        covariances = chances @ self._shape_products - _outer_products(means)

        gradient = (self._features.T * self._weights) @ (self._seen - means)
        blocks = self._feature_products.T @ covariances
        information = blocks.reshape(n_features, n_features, n_shapes, n_shapes).swapaxes(1, 2)
        log_likelihood = -float(self._weights @ np.log(totals))
        return log_likelihood, gradient.ravel(), information.reshape(gradient.size, -1)


def _outer_products(rows: Floats) -> Floats:
    """Each row's outer product with itself, flattened."""
    return np.asarray(np.einsum("ia,ib->iab", rows, rows)).reshape(len(rows), -1)
