"""Rows with holes, and what a mixture believes that the holes hold.

The parameters of a Gaussian mixture.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import any_censored, ranges_of
from uelm.kernels.compiler import kernel
from uelm.kernels.lanes import as_lanes


@dataclass(frozen=True)
class Mixture:
    """K Gaussians over p columns."""

    weights: Floats  # (K,)
    means: Floats  # (K, p)
    covariances: Floats  # (K, p, p)

    @cached_property
    def precisions_cholesky(self) -> Floats:
        """Upper triangular U of shape (K, p, p), with U Uᵀ the inverse covariance."""
        try:
            lower = np.linalg.cholesky(self.covariances)
        except np.linalg.LinAlgError:
            raise ValueError(
                "A covariance matrix became singular: a column is constant or follows from "
                "others, or a component has too few rows. Raise reg_covar or lower n_components."
            ) from None
        return np.triu(np.linalg.inv(lower).mT)

    @cached_property
    def precisions(self) -> Floats:
        return np.ascontiguousarray(self.precisions_cholesky @ self.precisions_cholesky.mT)

    @cached_property
    def log_scales(self) -> Floats:
        """log weight - ½ log|Σ| of each component."""
        diagonals = np.diagonal(self.precisions_cholesky, axis1=1, axis2=2)
        return np.asarray(np.log(self.weights) + np.log(diagonals).sum(axis=1))

    def only(self, columns: Ints) -> "Mixture":
        """The marginal distribution of these columns."""
        covariances = self.covariances.take(columns, 1).take(columns, 2)
        return Mixture(self.weights, self.means.take(columns, 1), covariances)

    def leading(self, n_columns: int) -> "Mixture":
        return self.only(np.arange(n_columns))


_NO_RANGES = np.empty((2, 0, 0))


class HoledRows(NamedTuple):
    """n rows of p cells, taken apart for the kernels."""

    values: Floats  # (n, p), zero at the holes
    holes: Ints  # (n, p): a row starts with the columns of its holes, in rising order
    n_holes: Ints  # (n,)
    order: Ints  # (n,): the rows by rising number of holes
    ranges: Floats  # (2, n, p): the least and greatest value of each hole; empty if none has any

    def unbounded(self) -> "HoledRows":
        return self._replace(ranges=_NO_RANGES)


class Belief(NamedTuple):
    """For each row, a weighted set of Gaussian *atoms* over its d holes.

    Row i owns the atoms ``first[i]`` to ``first[i] + count[i]``. An atom's numbers start at
    ``moments[offset[atom]]``: d means and then, unless the atoms are mere points, the lower
    triangle of the covariance, row by row. Space that no row owns holds nothing meaningful.
    """

    rows: HoledRows
    first: Ints  # (n,)
    count: Ints  # type: ignore[assignment]  # (n,); it hides tuple.count
    weight: Floats  # (atoms,), summing to one over a row
    component: Ints  # (atoms,)
    offset: Ints  # (atoms,)
    moments: Floats
    has_covariance: bool


def find_holes(X: Floats) -> HoledRows:
    X = np.require(X, np.float64, ["C", "W"])
    values, holes, n_holes = np.empty(X.shape), np.zeros(X.shape, np.uint16), np.empty(len(X), int)
    _take_out_holes(X, values, holes, n_holes)
    # NumPy sorts 16-bit keys by radix, ten times faster than wider ones.
    order = np.argsort(n_holes.astype(np.uint16), kind="stable")
    return HoledRows(values, holes, n_holes, order, ranges_of(X) if any_censored(X) else _NO_RANGES)


@kernel
def _take_out_holes(X: Floats, values: Floats, holes: Ints, n_holes: Ints) -> None:
    for i in range(len(X)):
        d = 0
        for j in range(X.shape[1]):
            holes[i, np.uint64(d)] = j
            d += X[i, j] != X[i, j]
        for j in range(X.shape[1]):
            values[i, j] = X[i, j] if X[i, j] == X[i, j] else 0.0
        n_holes[i] = d


def cell_moments(belief: Belief) -> tuple[Floats, Floats]:
    """The mean and the variance of every cell, each of shape (n, p)."""
    means, variances = belief.rows.values.copy(), np.zeros(belief.rows.values.shape)
    _moments_of_holes(belief, means, variances)
    return means, variances


@kernel
def _moments_of_holes(belief: Belief, means: Floats, variances: Floats) -> None:
    _, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, _, offset, moments, has_covariance = belief
    for i in order:
        d = n_holes[i]
        for a in range(d):
            mean = square = 0.0
            for atom in range(np.uint64(first[i]), np.uint64(first[i] + count[i])):
                centre = moments[np.uint64(offset[atom] + a)]
                corner = np.uint64(offset[atom] + d + (a * (a + 3) >> 1))
                mean += weight[atom] * centre
                square += weight[atom] * (
                    centre * centre + (moments[corner] if has_covariance else 0.0)
                )
            means[i, holes[i, a]] = mean
            variances[i, holes[i, a]] = square - mean * mean if square > mean * mean else 0.0


@kernel
def responsibilities(belief: Belief, n_components: int) -> Floats:
    """The probability of each component given a row's observed cells, of shape (n, K)."""
    result = np.zeros((len(belief.first), n_components))
    for i in range(len(result)):
        for atom in range(belief.first[i], belief.first[i] + belief.count[i]):
            result[i, belief.component[atom]] += belief.weight[atom]
    return result


@dataclass(frozen=True)
class Inputs:
    """A belief, and the chances of some inputs that are zero or one.

    Those are the belief's last ``n_flags`` columns, and the ``indicators``, which it lacks: they
    are a function of the other inputs' `lanes`.
    """

    belief: Belief
    n_flags: int = 0
    indicators: Callable[[Floats, Floats], Floats] | None = None

    def __len__(self) -> int:
        return len(self.belief.first)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance of each of the belief's columns."""
        return cell_moments(self.belief)

    @cached_property
    def lanes(self) -> tuple[Floats, Floats]:
        """A row for each input: the means of all, and the variances of those before the chances."""
        means, variances = map(as_lanes, self.moments)
        if self.indicators:
            means = np.vstack([means, self.indicators(means, variances)])
        return means, variances[: len(variances) - self.n_flags]

    def beside(self, known: Floats) -> "Inputs":
        """With further columns, which have no holes."""
        if not known.shape[1]:
            return self
        values = np.ascontiguousarray(np.hstack([self.belief.rows.values, known]))
        rows = self.belief.rows._replace(values=values)
        return replace(self, belief=self.belief._replace(rows=rows))
