"""Beliefs about a row while its cells are revealed one after another.

Take the Cholesky factor L of a covariance in the order of revealing, and e = L⁻¹(x - μ). After m
cells the row's mean is μ + L[:, :m] e[:m], and its covariance L[:, m:] L[:, m:]ᵀ. So one
factorisation serves every step, where conditioning anew would cost as much for each.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Inputs
from uelm.density.mixture import Mixture
from uelm.density.points import certain

_ANY_CORNER = 1e300  # that keeps a bordered covariance positive definite


class Paths(NamedTuple):
    """Runs of rows, in which each row shows what the one before it showed, and perhaps more."""

    centres: Floats  # (components, inputs)
    moves: Floats  # (runs, components, turns, inputs): the columns of L
    scores: Floats  # (runs, components, turns): e, and 0 for a cell that is never shown
    n_shown: Ints  # (runs, steps)
    weights: Floats  # (runs, components, steps)


@dataclass(frozen=True, kw_only=True)
class Revealed(Inputs):
    """Its belief is one point a row, the mean. The paths hold what lies around that."""

    paths: Paths
    variances: Floats

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        means = self.belief.rows.values
        return means, np.pad(self.variances, ((0, 0), (0, self.n_flags)))


def reveal(mixture: Mixture, cutoff: float, Z: Floats) -> Revealed:
    """Z has the shape (runs, steps, inputs). Light components are cut off as `condition` does."""
    (n_runs, _, p), is_shown = Z.shape, ~np.isnan(Z)
    orders, n_shown = np.argsort(-is_shown.sum(axis=1), axis=1, kind="stable"), is_shown.sum(axis=2)
    bordered = np.zeros((n_runs, len(mixture.weights), p + 1, p + 1))
    for own, order, last in zip(bordered, orders, Z[:, -1], strict=True):
        own[:, :p, :p] = mixture.covariances.take(order, 1).take(order, 2)
        own[:, p, :p], own[:, p, p] = np.nan_to_num(last - mixture.means)[:, order], _ANY_CORNER
    factors = np.linalg.cholesky(bordered)
    scores = factors[..., p, :p] * (np.arange(p) < n_shown[:, -1, None, None])
    moves = np.array(
        [own[:, order.argsort(), :p].mT for own, order in zip(factors, orders, strict=True)]
    )
    surprises = scores**2 / 2 + np.log(np.diagonal(factors, axis1=2, axis2=3)[..., :p])
    is_past = (np.arange(p) < n_shown[..., None]).astype(float)  # (runs, steps, turns)
    odds = np.log(mixture.weights)[:, None] - surprises @ is_past.mT
    weights = np.exp(odds - odds.max(axis=1, keepdims=True))
    weights[weights < cutoff] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    centres = mixture.means[:, None] + (is_past[:, None] * scores[:, :, None]) @ moves
    means = np.einsum("rks,rksp->rsp", weights, centres)
    squares = (centres - means[:, None]) ** 2 + (1 - is_past[:, None]) @ moves**2
    variances = np.einsum("rks,rksp->rsp", weights, squares)
    return Revealed(
        certain(np.where(is_shown, Z, means).reshape(-1, p)),
        paths=Paths(mixture.means, moves, scores, n_shown, weights),
        variances=variances.reshape(-1, p) * ~is_shown.reshape(-1, p),
    )
