"""EM works on z-scores, so that no column's units matter; results go back to the data's own."""

from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats, Mask
from uelm.density.mixture import Mixture
from uelm.engine.compiler import kernel

_FARTHEST = 1e100  # z-scores stop here, so that their squares stay finite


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
        return _z_scores(X, self.centres, np.where(self.is_empty, np.nan, 1 / self.scales))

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
