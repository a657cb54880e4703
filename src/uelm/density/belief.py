"""Rows with holes, and what a mixture believes that the holes hold."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from uelm._typing import Floats, Ints
from uelm.censoring import is_censored, ranges_of
from uelm.kernels.compiler import kernel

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
    values = np.array(X, dtype=np.float64, order="C")
    ranges = ranges_of(values) if is_censored(values).any() else _NO_RANGES
    holes, n_holes = _take_out_holes(values)
    # NumPy sorts 16-bit keys by radix, ten times faster than wider ones.
    order = np.argsort(n_holes.astype(np.uint16), kind="stable")
    return HoledRows(values, holes, n_holes, order, ranges)


@kernel
def _take_out_holes(values: Floats) -> tuple[Ints, Ints]:
    n, p = values.shape
    holes = np.zeros((n, p), np.uint16)
    n_holes = np.zeros(n, np.int64)
    for i in range(n):
        d = 0
        for j in range(p):
            is_hole = np.isnan(values[i, j])
            holes[i, d] = j
            d += is_hole
            values[i, j] = 0.0 if is_hole else values[i, j]
        n_holes[i] = d
    return holes, n_holes


@kernel
def cell_moments(belief: Belief) -> tuple[Floats, Floats]:
    """The mean and the variance of every cell, each of shape (n, p)."""
    values, holes, n_holes, _, _ = belief.rows
    _, first, count, weight, _, offset, moments, has_covariance = belief
    means, variances = values.copy(), np.zeros(values.shape)
    for i in range(len(values)):
        d = n_holes[i]
        for a in range(d):
            mean = square = 0.0
            for atom in range(first[i], first[i] + count[i]):
                centre = moments[offset[atom] + a]
                spread = moments[offset[atom] + d + a * (a + 3) // 2] if has_covariance else 0.0
                mean += weight[atom] * centre
                square += weight[atom] * (centre * centre + spread)
            means[i, holes[i, a]] = mean
            variances[i, holes[i, a]] = max(square - mean * mean, 0.0)
    return means, variances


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

    Those are the belief's last ``n_flags`` columns, and the ``indicators``, which it lacks.
    """

    belief: Belief
    n_flags: int = 0
    indicators: Floats | None = None

    def __len__(self) -> int:
        return len(self.belief.first)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance of each of the belief's columns."""
        return cell_moments(self.belief)

    @cached_property
    def all_moments(self) -> tuple[Floats, Floats]:
        """With the indicators too. A chance gets the variance that puts as much above a half."""
        means, variances = self.moments
        first = means.shape[1] - self.n_flags
        if self.indicators is not None:
            means = np.hstack([means, self.indicators])
        if first == means.shape[1]:
            return means, variances
        variances = np.hstack(
            [variances[:, :first], np.zeros((len(means), means.shape[1] - first))]
        )
        is_open = (means[:, first:] > 0) & (means[:, first:] < 1)
        margins = np.maximum(np.abs(means[:, first:][is_open] - 0.5), 1e-6)
        variances[:, first:][is_open] = (margins / ndtri(0.5 + margins)) ** 2
        return means, variances

    def beside(self, known: Floats) -> "Inputs":
        """With further columns, which have no holes."""
        if not known.shape[1]:
            return self
        rows = self.belief.rows._replace(values=np.hstack([self.belief.rows.values, known]))
        return replace(self, belief=self.belief._replace(rows=rows))
