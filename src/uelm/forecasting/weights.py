"""Linear maps whose weights vary with the distance ahead.

Weights are set at three distances: one step, the furthest that training tried, and their geometric
mean. Between those they are interpolated on a logarithmic scale, and beyond them they hold.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy

from uelm._shapes import Finite, Positive
from uelm._typing import Floats, Ints
from uelm.logs.blending import convex_weights, nearness

_PENALTIES = np.geomspace(1e-4, 100, 13)  # for each pair, of the ridge regression


def knots_up_to(reach: int, count: int) -> Floats:
    """Distances from one step to ``reach``, which are about evenly spaced in their logarithms."""
    return np.unique(np.geomspace(1, reach, count).round())


@dataclass(frozen=True)
class DistanceWeights:
    """A weighted sum of some columns."""

    knots: Annotated[Floats, Positive("knots")]  # distances
    weights: Annotated[Floats, Finite("knots", "terms")]

    def __call__(self, columns: Floats, distances: Ints) -> Floats:
        return np.asarray((nearness(distances, self.knots) @ self.weights * columns).sum(axis=1))


def fit_mean(errors: Floats, distances: Ints, knots: Floats, shrinkage: float) -> DistanceWeights:
    """Weigh forecasts that have these errors, of shape (pairs, forecasts), for the least squares.

    No weight is negative, and they add up to one. A ridge penalty draws them toward equal ones.
    It is ``shrinkage`` times the distance, as errors so far ahead overlap for so many steps.
    """
    n_forecasts = errors.shape[1]
    weights = []
    for knot, shares in zip(knots, nearness(distances, knots).T, strict=True):
        products = (errors.T * shares) @ errors + 1e-300
        products /= np.diag(products).mean()
        penalty = shrinkage * knot * n_forecasts * np.diag(products).min() + 1e-12
        root = scipy.linalg.cholesky(products + penalty * np.eye(n_forecasts))
        weights.append(convex_weights(root))
    return DistanceWeights(knots, np.array(weights))


def fit_ridge(
    X: Floats, y: Floats, distances: Ints, knots: Floats, folds: Ints
) -> tuple[DistanceWeights, Floats]:
    """Fit a ridge regression, with the penalty that cross-validation chooses.

    An input has one weight for all distances, and a departure from it at each knot. Also returns
    each pair's answer from the other folds.
    """
    shares = np.column_stack([np.ones(len(y)), nearness(distances, knots)])
    design = (shares[:, :, None] * X[:, None]).reshape(len(y), -1)
    gram = design.T @ design
    moments = design.T @ y

    def solutions(gram: Floats, moments: Floats) -> Floats:
        values, vectors = np.linalg.eigh(gram)
        shrunk = (moments @ vectors)[:, None] / (values[:, None] + len(y) * _PENALTIES)
        return np.asarray(vectors @ shrunk)

    answers = np.empty((len(y), len(_PENALTIES)))
    for fold in np.unique(folds):
        held = design[folds == fold]
        others = solutions(gram - held.T @ held, moments - held.T @ y[folds == fold])
        answers[folds == fold] = held @ others
    best = np.argmin(((answers - y[:, None]) ** 2).sum(axis=0))
    weights = solutions(gram, moments)[:, best].reshape(shares.shape[1], -1)
    return DistanceWeights(knots, weights[0] + weights[1:]), answers[:, best]
