"""Maximum-likelihood EM's z-scores, so that no column's units matter, and its start."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uelm._typing import Floats, Mask
from uelm.censoring import rescaled
from uelm.density.fitting import pairwise_start
from uelm.density.mixture import Mixture
from uelm.kernels.compiler import kernel

_FARTHEST = 1e100  # z-scores stop here, so that their squares stay finite
_ZERO = 1e-9


@dataclass(frozen=True)
class Units:
    """Arrays have one entry a column. One that is empty or constant keeps its units."""

    centres: Floats
    deviations: Floats
    shares: Floats  # of the rows' weight that observes the column

    @property
    def scales(self) -> Floats:
        return np.where(self.deviations > 0, self.deviations, 1.0)

    @property
    def is_empty(self) -> Mask:
        return ~(self.shares > 0)

    def z_scores(self, X: Floats) -> Floats:
        """An empty column stays empty, whatever X holds there."""
        factors = np.where(self.is_empty, np.nan, 1 / self.scales)
        return rescaled(X, lambda values: _z_scores(values, self.centres, factors))

    def log_jacobian(self, observed: Floats | Mask) -> Floats:
        """What a log-density of z-scores gains in the data's units, given the observed columns."""
        return np.asarray(observed @ -np.log(self.scales))


def measure_units(X: Floats, weights: Floats) -> Units:
    centres, variances, totals = _column_moments(X, weights)
    return Units(centres, np.sqrt(variances), totals / weights.sum())


def in_units(mixture: Mixture, units: Units) -> Mixture:
    covariances = mixture.covariances * np.outer(units.scales, units.scales)
    return Mixture(mixture.weights, mixture.means * units.scales + units.centres, covariances)


@kernel
def _z_scores(X: Floats, centres: Floats, factors: Floats) -> Floats:
    Z = np.empty(X.shape)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            z = (X[i, j] - centres[j]) * factors[j]
            Z[i, j] = np.copysign(_FARTHEST, z) if abs(z) > _FARTHEST else z
    return Z


@kernel
def _column_moments(X: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Sums are taken about a column's first value, so a constant one has no variance at all."""
    n, p = X.shape
    origins, totals, sums, squares = np.zeros(p), np.zeros(p), np.zeros(p), np.zeros(p)
    for j in range(p):
        for i in range(n):
            if not np.isnan(X[i, j]):
                origins[j] = X[i, j]
                break
    for i in range(n):
        for j in range(p):
            is_hole = np.isnan(X[i, j])
            weight = 0.0 if is_hole else weights[i]
            offset = 0.0 if is_hole else X[i, j] - origins[j]
            totals[j] += weight
            sums[j] += weight * offset
            squares[j] += weight * offset * offset
    for j in range(p):
        if totals[j]:
            sums[j] /= totals[j]
            squares[j] = abs(squares[j] / totals[j] - sums[j] * sums[j])
            origins[j] += sums[j]
    return origins, squares, totals


def default_start(Z: Floats, units: Units, floor: float) -> Mixture:
    """One Gaussian. A constant column begins at the variance that it will end with."""
    start = pairwise_start(Z)
    covariance = _off_the_saddle(start.covariances[0], Z, units)
    stuck = np.flatnonzero((units.deviations == 0) & ~units.is_empty)
    covariance[stuck, stuck] = floor
    return replace(start, covariances=covariance[None])


def _off_the_saddle(covariance: Floats, Z: Floats, units: Units) -> Floats:
    """Move correlations of exactly zero, as far as keeps the matrix positive definite.

    They come from symmetric data. EM keeps the symmetry, even where the likelihood is higher on
    either side (Murray 1977).
    """
    varies = units.deviations > 0
    pairs = (np.abs(covariance) < _ZERO) & np.outer(varies, varies)
    if pairs.any():  # EM could not undo a move for columns that no row has together
        seen = (~np.isnan(Z)).astype(np.float32)
        pairs &= seen.T @ seen > 0
    room = np.linalg.eigvalsh(covariance)[0] / max(pairs.sum(axis=1).max(), 1)
    return np.asarray(covariance + 0.5 * room * pairs)


def given_parameters(
    weights: Any, means: Any, precisions: Any, n_components: int, units: Units
) -> dict[str, Floats]:
    """Those of a user's starting values that are not None, as fields of a mixture of z-scores."""
    p, given = len(units.centres), {}
    if weights is not None:
        given["weights"] = _array("weights_init", weights, (n_components,))
        if (given["weights"] <= 0).any() or abs(given["weights"].sum() - 1) > 1e-6:
            raise ValueError("weights_init must be positive and sum to 1.")
    if means is not None:
        offsets = _array("means_init", means, (n_components, p)) - units.centres
        given["means"] = offsets / units.scales
    if precisions is not None:
        matrices = _array("precisions_init", precisions, (n_components, p, p))
        matrices *= np.outer(units.scales, units.scales)
        if not np.allclose(matrices, matrices.mT) or (np.linalg.eigvalsh(matrices) <= 0).any():
            raise ValueError("precisions_init must be symmetric and positive definite.")
        given["covariances"] = np.linalg.inv(matrices)
    return given


def _array(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = np.array(values, dtype=np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}; expected {shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return array
