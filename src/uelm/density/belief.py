"""The records that the numerical core passes around: mixtures, rows with holes, and beliefs.

A `Mixture` holds the parameters of a Gaussian mixture, and `HoledRows` holds rows whose holes have
been listed. Conditioning the one on the other (see `conditioning`) gives a `Belief`: for each row,
a distribution of what its holes hold. `Inputs` is a belief as a network's neurons receive it.

Throughout the package, n counts rows, p columns, K components and d the holes of one row.

Kernels store a symmetric or triangular matrix *packed*: its lower triangle, row by row. Entry
(a, b) with b <= a then lies at a(a + 1)/2 + b, and the diagonal entry (a, a) at a(a + 3)/2. They
cast indices to `np.uint64` because numba tests a signed index for a negative value at every use.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Positive, Sizes, require
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.kernels.compiler import kernel
from uelm.kernels.lanes import as_lanes
from uelm.kernels.lapack import is_definite

_NO_RANGES = np.empty((2, 0, 0))


@dataclass(frozen=True)
class Mixture:
    """A mixture of K Gaussians, its components, over p features."""

    weights: Annotated[Floats, Positive("components")]
    means: Annotated[Floats, Finite("components", "features")]
    covariances: Annotated[Floats, Finite("components", "features", "features")]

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
        """The inverse covariances Λ, of shape (K, p, p)."""
        return np.ascontiguousarray(self.precisions_cholesky @ self.precisions_cholesky.mT)

    @cached_property
    def log_scales(self) -> Floats:
        """Each component's log weight - ½ log|Σ|, of shape (K,)."""
        diagonals = np.diagonal(self.precisions_cholesky, axis1=1, axis2=2)
        return np.asarray(np.log(self.weights) + np.log(diagonals).sum(axis=1))

    def only(self, columns: Ints) -> "Mixture":
        """Return the marginal distribution of these columns."""
        covariances = self.covariances.take(columns, 1).take(columns, 2)
        return Mixture(self.weights, self.means.take(columns, 1), covariances)

    def leading(self, n_columns: int) -> "Mixture":
        """Return the marginal distribution of the first ``n_columns`` columns."""
        return self.only(np.arange(n_columns))

    def validate(self, sizes: Sizes) -> None:
        require(sizes["components"], "a weight")
        for covariance in self.covariances:
            require(is_definite(covariance, 0.0), "a covariance matrix")


class HoledRows(NamedTuple):
    """Rows with their holes listed, as the kernels read them. A censored cell counts as a hole."""

    values: Floats  # (n, p), zero at the holes
    holes: Ints  # (n, p): a row starts with the columns of its holes, in rising order
    n_holes: Ints  # (n,)
    order: Ints  # (n,): the rows by rising number of holes
    ranges: Floats  # (2, n, p): each hole's least and greatest value; empty if no cell is censored


def find_holes(cells: Cells) -> HoledRows:
    """List the missing and the censored cells of each row, in a matrix of shape (n, p)."""
    X = np.require(cells.values, np.float64, ["C", "W"])
    values = np.empty(X.shape)
    holes = np.zeros(X.shape, np.uint16)
    n_holes = np.empty(len(X), int)
    _take_out_holes(X, values, holes, n_holes)
    # NumPy sorts 16-bit keys by radix, ten times faster than wider ones.
    order = np.argsort(n_holes.astype(np.uint16), kind="stable")
    ranges = cells.ranges() if cells.limits else _NO_RANGES
    return HoledRows(values, holes, n_holes, order, ranges)


@kernel
def _take_out_holes(X: Floats, values: Floats, holes: Ints, n_holes: Ints) -> None:
    """Fill the arrays of `HoledRows` that have these names. Only a NaN differs from itself."""
    for i in range(len(X)):
        d = 0
        # Without a branch: every column is written to the next slot, and only a hole moves it on.
        for j in range(X.shape[1]):
            holes[i, np.uint64(d)] = j
            d += X[i, j] != X[i, j]
        for j in range(X.shape[1]):
            values[i, j] = X[i, j] if X[i, j] == X[i, j] else 0.0
        n_holes[i] = d


class Belief(NamedTuple):
    """For each row, a weighted set of Gaussian *atoms* over its d holes.

    Row i has the ``count[i]`` atoms from ``first[i]`` on. An atom's numbers start at
    ``moments[offset[atom]]``::

        | d means | the packed covariance: d(d + 1)/2 numbers, only if has_covariance |

    Without a covariance an atom is a point. Space that belongs to no row holds nothing meaningful.
    """

    rows: HoledRows
    first: Ints  # (n,)
    count: Ints  # type: ignore[assignment]  # (n,); it hides tuple.count
    weight: Floats  # (atoms,), summing to one over a row
    component: Ints  # (atoms,): the mixture's component that the atom came from; 0 for a point
    offset: Ints  # (atoms,)
    moments: Floats  # flat
    has_covariance: bool


def cell_moments(belief: Belief) -> tuple[Floats, Floats]:
    """Return the mean and the variance of every cell, each of shape (n, p).

    An observed cell has its value and no variance. Over atoms with weights w, means m and
    variances v, a hole has the mean Σ w m and the variance Σ w (m² + v) - (Σ w m)².
    """
    means = belief.rows.values.copy()
    variances = np.zeros(belief.rows.values.shape)
    _moments_of_holes(belief, means, variances)
    return means, variances


@kernel
def _moments_of_holes(belief: Belief, means: Floats, variances: Floats) -> None:
    _, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, _, offset, moments, has_covariance = belief
    for i in order:
        d = n_holes[i]
        for a in range(d):
            mean = 0.0
            square = 0.0
            for atom in range(np.uint64(first[i]), np.uint64(first[i] + count[i])):
                atom_mean = moments[np.uint64(offset[atom] + a)]
                diagonal = np.uint64(offset[atom] + d + (a * (a + 3) >> 1))
                mean += weight[atom] * atom_mean
                square += weight[atom] * (
                    atom_mean * atom_mean + (moments[diagonal] if has_covariance else 0.0)
                )
            means[i, holes[i, a]] = mean
            variances[i, holes[i, a]] = square - mean * mean if square > mean * mean else 0.0


@kernel
def responsibilities(belief: Belief, n_components: int) -> Floats:
    """Return the probability of each component given a row's observed cells, of shape (n, K)."""
    result = np.zeros((len(belief.first), n_components))
    for i in range(len(result)):
        for atom in range(belief.first[i], belief.first[i] + belief.count[i]):
            result[i, belief.component[atom]] += belief.weight[atom]
    return result


@dataclass(frozen=True)
class Inputs:
    """What a network's neurons receive: a belief, and the probabilities of some binary inputs.

    The inputs come in this order::

        | numbers | n_flags hole flags | indicators |

    The numbers and the flags are the belief's columns. The indicators are not in the belief:
    ``indicators(means, variances)`` computes them from its moments, laid out as in `lanes`.

    Inputs with a monotone effect are holes to the belief. Their values are ``withheld``, and only
    the boosted trees read them.
    """

    belief: Belief
    n_flags: int = 0
    indicators: Callable[[Floats, Floats], Floats] | None = None
    withheld: Floats | None = None  # (n, leading inputs), with NaN for every other cell

    def __len__(self) -> int:
        return len(self.belief.first)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance of each of the belief's cells, each of shape (n, p)."""
        return cell_moments(self.belief)

    @cached_property
    def lanes(self) -> tuple[Floats, Floats]:
        """The means of all inputs, and the variances of the numbers alone, for vector kernels.

        Both are in single precision, of shape (inputs, n padded to a whole number of lanes).
        """
        means, variances = map(as_lanes, self.moments)
        if self.indicators:
            means = np.vstack([means, self.indicators(means, variances)])
        n_numbers = len(variances) - self.n_flags
        return means, variances[:n_numbers]

    def beside(self, known: Floats) -> "Inputs":
        """Append columns without holes, of shape (n, columns), to the belief's rows."""
        if not known.shape[1]:
            return self
        values = np.ascontiguousarray(np.hstack([self.belief.rows.values, known]))
        rows = self.belief.rows._replace(values=values)
        return replace(self, belief=self.belief._replace(rows=rows))
