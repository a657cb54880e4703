"""Starting points for EM, and the mixture that a network is given.

Maximum-likelihood EM's z-scores, so that no column's units matter, and its start.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import rescaled
from uelm.density.belief import Mixture, cell_moments, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.em import Prior, WeightedRows, run_em, split_rows
from uelm.density.evidence import settled
from uelm.kernels.compiler import kernel

_MOST_ROWS_FOR_STARTS = 10_000
_FEWEST_PAIRS = 3  # rows; two always lie on a line
_LEAST_EIGENVALUE = 0.02  # of a start, so that EM can still move in every direction
_K_MEANS_STEPS = 5  # EM does the rest
_PULL_ON_CENTRES = 0.1  # rows, so that a centre which no row chose stays where it is
_WITHIN_SHARE = 0.75  # of a new component's covariance; the whole table's makes up the rest
_FLOOR = 2e-5  # on each variance
_PRIOR_ROWS = 0.4  # for each column
PRIOR_SCALE = 0.25  # of the whole covariance, toward which a component is shrunk
_INDEPENDENCE = 50  # times (columns / rows)²: the pull fades fast once rows outnumber columns
# A belief needs no converged fit: later steps cost time, and no longer move a prediction.
TOLERANCE, _SINGLE_TOLERANCE = 3e-3, 2e-3
_SINGLE_STEPS, _EARLY_STEPS, _LATE_STEPS = 15, 5, 10
FITTING_CUTOFF = 1e-3  # of the likeliest component's responsibility; the others are skipped


def standard_normal(n_columns: int) -> Mixture:
    return Mixture(np.ones(1), np.zeros((1, n_columns)), np.eye(n_columns)[None])


def pairwise_start(Z: Floats) -> Mixture:
    """One Gaussian for standardised columns, from each pair's correlation where both are observed.

    A pair that is never observed together gets the strongest correlation that a third column
    implies. EM cannot learn that entry, and would keep it near its start.
    """
    Z = settled(Z[:: len(Z) // _MOST_ROWS_FOR_STARTS + 1])
    seen, values = (~np.isnan(Z)).astype(float), np.nan_to_num(Z)
    squares = (values**2).T @ seen
    scales = np.sqrt(squares * squares.T)
    known = (seen.T @ seen >= _FEWEST_PAIRS) & (scales > 0)
    correlations = np.divide(values.T @ values, scales, out=np.zeros_like(scales), where=known)
    for i in np.flatnonzero(~known.all(axis=1)):
        paths = correlations[i] * correlations[~known[i]]
        correlations[i, ~known[i]] = paths[np.arange(len(paths)), np.abs(paths).argmax(axis=1)]
    np.fill_diagonal(correlations, 1.0)
    spectrum, axes = np.linalg.eigh((correlations + correlations.T) / 2)
    least = _LEAST_EIGENVALUE + abs(min(spectrum[0], 0))
    covariance = (axes * np.maximum(spectrum, least)) @ axes.T
    return Mixture(np.ones(1), np.zeros((1, Z.shape[1])), covariance[None])


def split_gaussian(
    gaussian: Mixture, chunks: list[WeightedRows], n_components: int, rng: np.random.Generator
) -> Mixture:
    """Place components at k-means centres of the rows as one Gaussian completes them."""
    step = sum(len(chunk.weights) for chunk in chunks) // _MOST_ROWS_FOR_STARTS + 1
    completed = [cell_moments(condition(gaussian, chunk.rows)[0])[0][::step] for chunk in chunks]
    points, weights = np.vstack(completed), np.concatenate([c.weights[::step] for c in chunks])
    centres = _spread_seeds(points, weights, n_components, rng)
    for _ in range(_K_MEANS_STEPS):
        nearest = nearest_centres(points, centres)
        shares = np.eye(n_components)[nearest] * weights[:, None]
        counts = shares.sum(axis=0) + _PULL_ON_CENTRES * weights.mean()
        centres += (shares.T @ points - shares.sum(axis=0)[:, None] * centres) / counts[:, None]
    covariances = shared_covariances(gaussian, points - centres[nearest], weights, n_components)
    return Mixture(counts / counts.sum(), centres, covariances)


def nearest_centres(points: Floats, centres: Floats) -> Ints:
    return np.asarray(((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1))


def shared_covariances(whole: Mixture, residuals: Floats, weights: Floats, count: int) -> Floats:
    within = (residuals.T * weights) @ residuals / weights.sum()
    shared = _WITHIN_SHARE * within + (1 - _WITHIN_SHARE) * whole.covariances
    return np.repeat(shared, count, axis=0)


def independence_rows(n: int, p: int) -> float:
    """How many rows of independent columns one Gaussian should also see."""
    return p * min(1, _INDEPENDENCE * (p / n) ** 2)


def _spread_seeds(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """k-means++, with odds by distance: its square would spend components on outliers."""
    seeds, distances, norms = [], np.full(len(points), 1e9), (points**2).sum(axis=1)
    for _ in range(count):
        odds = np.cumsum(weights * (distances + 1e-9))
        seeds.append(points[np.searchsorted(odds, rng.random() * odds[-1])])
        squares = norms - 2 * points @ seeds[-1] + seeds[-1] @ seeds[-1]
        distances = np.minimum(distances, np.sqrt(np.maximum(squares, 0)))
    return np.array(seeds)


def fit_shrunk_mixture(
    Z: Floats,
    weights: Floats,
    start: Mixture,
    n_components: int,
    n_inputs: int,
    rng: np.random.Generator,
) -> Mixture:
    """Fit standardised columns, and return the distribution of the first ``n_inputs`` of them.

    Each component is shrunk toward a scaled copy of one Gaussian. That Gaussian is the result if
    the components gain no more than chance would give.
    """
    (n, p), chunks = Z.shape, split_rows(Z, weights, n_components)
    independence = Prior(_FLOOR / 10, min(independence_rows(n, p), p**3 / n), np.eye(p))
    whole = run_em(start, chunks, independence, _SINGLE_STEPS, _SINGLE_TOLERANCE).mixture
    gaussian = whole.leading(n_inputs)
    if n_components == 1:
        return gaussian
    prior = Prior(_FLOOR, _PRIOR_ROWS * p, PRIOR_SCALE * whole.covariances[0])
    em = partial(run_em, chunks=chunks, prior=prior, tol=TOLERANCE, cutoff=FITTING_CUTOFF)
    early = em(split_gaussian(whole, chunks, n_components, rng), max_iter=_EARLY_STEPS).mixture
    if not _beats_chance(early.leading(n_inputs), gaussian, Z[:, :n_inputs]):
        return gaussian
    return em(early, max_iter=_LATE_STEPS).mixture.leading(n_inputs)


def _beats_chance(mixture: Mixture, gaussian: Mixture, Z: Floats) -> bool:
    """On normal data, each further parameter adds a little under a half to the log-likelihood."""
    (n, p), extra = Z.shape, len(mixture.weights) - 1
    rows = find_holes(Z[:: n // rows_per_belief(p, extra + 1) + 1])
    gain = np.mean(condition(mixture, rows, 1.0)[1] - condition(gaussian, rows)[1])
    return bool(gain * n > 0.5 * extra * p * (p + 3) / 2)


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
