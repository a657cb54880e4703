"""How a mixture is fitted: its start, its priors, its growth, and the units that it works in.

- `fit_mixture` fits one Gaussian and then splits it into components. Each of the two is a run of
  EM, for which the caller states a `Stage`. `fit_gaussian` is the first of them alone.
- `pairwise_start` starts one Gaussian, and `split_gaussian` starts a mixture from one Gaussian.
- `Units`, `default_start` and `given_parameters` serve the maximum-likelihood fit of
  `IncompleteGaussianMixture`, which runs on z-scores so that no column's units matter.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.density.belief import Mixture, cell_moments, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.em import Prior, WeightedRows, run_em, split_rows
from uelm.density.evidence import settled
from uelm.kernels.compiler import kernel

# Priors.
_PRIOR_SCALE = 0.25  # of the whole covariance, toward which a component is shrunk
_INDEPENDENCE = 50  # times (columns / rows)²: the pull fades fast once rows outnumber columns

# Starts.
_MOST_ROWS_FOR_STARTS = 10_000
_FEWEST_PAIRS = 3  # rows that make a correlation; two always lie on a line
_LEAST_EIGENVALUE = 0.02  # of a start, so that EM can still move in every direction
_K_MEANS_STEPS = 5  # EM does the rest
_PULL_ON_CENTRES = 0.1  # rows, so that a centre which no row chose stays where it is
_WITHIN_SHARE = 0.75  # of a new component's covariance; the whole table's makes up the rest
_ZERO_CORRELATION = 1e-9  # anything smaller counts as exactly zero

_LARGEST_Z_SCORE = 1e100  # so that squares stay finite


class Stage(NamedTuple):
    """The settings of one run of EM. With no floor and no prior rows, it is maximum likelihood."""

    max_steps: int
    tolerance: float  # on the change of a row's mean log-likelihood in one step
    floor: float  # added to every variance
    prior_rows: float = 0.0  # how many rows' worth of the prior's covariance a component also sees
    cutoff: float = 0.0  # of the likeliest component's responsibility; lighter ones are skipped

    def prior_for_gaussian(self, n_columns: int) -> Prior:
        """Shrink one Gaussian of standardised columns toward their independence."""
        return Prior(self.floor, self.prior_rows, np.eye(n_columns))

    def prior_for_components(self, gaussian: Mixture) -> Prior:
        """Shrink each component toward a smaller copy of the Gaussian that it was split from."""
        return Prior(self.floor, self.prior_rows, _PRIOR_SCALE * gaussian.covariances[0])


class MixtureSettings(NamedTuple):
    """All that `fit_mixture` leaves to its caller."""

    n_components: int
    gaussian: Stage
    components: Stage
    trial_steps: int = 0  # if any, they come first, and the components must then beat chance
    n_guides: int = 0  # the last columns, which steer the fit and are then integrated out


def fit_gaussian(Z: Cells, weights: Floats, start: Mixture, stage: Stage) -> Mixture:
    """Fit one Gaussian to standardised columns by EM."""
    chunks = split_rows(Z, weights, n_components=1)
    return _run_stage(start, chunks, stage.prior_for_gaussian(Z.shape[1]), stage)


def fit_mixture(
    Z: Cells, weights: Floats, start: Mixture, settings: MixtureSettings, rng: np.random.Generator
) -> Mixture:
    """Fit one Gaussian to standardised columns from ``start``, split it, and refine the components.

    That Gaussian is the result if, after the trial steps, the components gain no more than chance
    would give.
    """
    n_kept = Z.shape[1] - settings.n_guides
    chunks = split_rows(Z, weights, settings.n_components)
    prior = settings.gaussian.prior_for_gaussian(Z.shape[1])
    gaussian = _run_stage(start, chunks, prior, settings.gaussian)
    if settings.n_components == 1:
        return gaussian.leading(n_kept)

    prior = settings.components.prior_for_components(gaussian)
    mixture = split_gaussian(gaussian, chunks, settings.n_components, rng)
    if settings.trial_steps:
        trial = settings.components._replace(max_steps=settings.trial_steps)
        mixture = _run_stage(mixture, chunks, prior, trial)
        if not _beats_chance(mixture.leading(n_kept), gaussian.leading(n_kept), Z[:, :n_kept]):
            return gaussian.leading(n_kept)
    return _run_stage(mixture, chunks, prior, settings.components).leading(n_kept)


def _run_stage(start: Mixture, chunks: list[WeightedRows], prior: Prior, stage: Stage) -> Mixture:
    run = run_em(start, chunks, prior, stage.max_steps, stage.tolerance, cutoff=stage.cutoff)
    return run.mixture


def independence_rows(n: int, p: int) -> float:
    """Return how many rows of independent columns one Gaussian should see beside its n rows."""
    return p * min(1, _INDEPENDENCE * (p / n) ** 2)


def _beats_chance(mixture: Mixture, gaussian: Mixture, Z: Cells) -> bool:
    """Tell whether a mixture fits Z better than one Gaussian by more than its size explains.

    On normal data, each further parameter adds a little under a half to the log-likelihood. The
    gain is estimated from evenly spaced rows.
    """
    n, p = Z.shape
    n_components = len(mixture.weights)
    stride = n // rows_per_belief(p, n_components) + 1
    rows = find_holes(Z[::stride])
    _, under_mixture = condition(mixture, rows, cutoff=1.0)
    _, under_gaussian = condition(gaussian, rows)
    gain_per_row = np.mean(under_mixture - under_gaussian)
    extra_parameters = (n_components - 1) * p * (p + 3) / 2
    return bool(gain_per_row * n > 0.5 * extra_parameters)


def standard_normal(n_columns: int) -> Mixture:
    return Mixture(np.ones(1), np.zeros((1, n_columns)), np.eye(n_columns)[None])


def pairwise_start(Z: Cells) -> Mixture:
    """Start one Gaussian for standardised columns, from their pairwise-complete correlations.

    A pair that is hardly ever observed together gets the strongest correlation that a third column
    implies. EM cannot learn that entry, and would keep it near its start.
    """
    stride = len(Z) // _MOST_ROWS_FOR_STARTS + 1
    sample = settled(Z[::stride])
    seen = (~np.isnan(sample)).astype(float)
    values = np.nan_to_num(sample)
    squares = (values**2).T @ seen  # (i, j): column i's sum of squares where column j is seen
    scales = np.sqrt(squares * squares.T)
    known = (seen.T @ seen >= _FEWEST_PAIRS) & (scales > 0)
    correlations = np.divide(values.T @ values, scales, out=np.zeros_like(scales), where=known)

    for i in np.flatnonzero(~known.all(axis=1)):
        # For each unknown partner j and each third column k, the product r_ik · r_jk.
        implied = correlations[i] * correlations[~known[i]]
        strongest = np.abs(implied).argmax(axis=1)
        correlations[i, ~known[i]] = implied[np.arange(len(implied)), strongest]
    np.fill_diagonal(correlations, 1.0)

    # Correlations from different rows need not be positive definite, so raise the low eigenvalues.
    eigenvalues, eigenvectors = np.linalg.eigh((correlations + correlations.T) / 2)
    least = _LEAST_EIGENVALUE + abs(min(eigenvalues[0], 0))
    covariance = (eigenvectors * np.maximum(eigenvalues, least)) @ eigenvectors.T
    return Mixture(np.ones(1), np.zeros((1, Z.shape[1])), covariance[None])


def split_gaussian(
    gaussian: Mixture, chunks: list[WeightedRows], n_components: int, rng: np.random.Generator
) -> Mixture:
    """Start a mixture at k-means centres of the rows, with holes at their conditional means."""
    stride = sum(len(chunk.weights) for chunk in chunks) // _MOST_ROWS_FOR_STARTS + 1
    beliefs = (condition(gaussian, chunk.rows)[0] for chunk in chunks)
    points = np.vstack([cell_moments(belief)[0][::stride] for belief in beliefs])
    weights = np.concatenate([chunk.weights[::stride] for chunk in chunks])

    centres = _seed_centres(points, weights, n_components, rng)
    for _ in range(_K_MEANS_STEPS):
        nearest = nearest_centres(points, centres)
        memberships = np.eye(n_components)[nearest] * weights[:, None]
        totals = memberships.sum(axis=0)
        counts = totals + _PULL_ON_CENTRES * weights.mean()
        centres += (memberships.T @ points - totals[:, None] * centres) / counts[:, None]
    covariances = shared_covariances(gaussian, points - centres[nearest], weights, n_components)
    return Mixture(counts / counts.sum(), centres, covariances)


def _seed_centres(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draw ``count`` of the points as in k-means++ (Arthur and Vassilvitskii 2007).

    A point's odds go by its distance from the nearest seed. The usual square of that distance would
    spend components on outliers.
    """
    seeds = []
    distances = np.full(len(points), 1e9)
    squared_norms = (points**2).sum(axis=1)
    for _ in range(count):
        cumulative_odds = np.cumsum(weights * (distances + 1e-9))
        seed = points[np.searchsorted(cumulative_odds, rng.random() * cumulative_odds[-1])]
        seeds.append(seed)
        squared_distances = squared_norms - 2 * points @ seed + seed @ seed
        distances = np.minimum(distances, np.sqrt(np.maximum(squared_distances, 0)))
    return np.array(seeds)


def nearest_centres(points: Floats, centres: Floats) -> Ints:
    """Return the index of the nearest of the centres (K, p) for each of the points (n, p)."""
    return np.asarray(((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1))


def shared_covariances(whole: Mixture, residuals: Floats, weights: Floats, count: int) -> Floats:
    """Return one starting covariance for ``count`` components, of shape (count, p, p).

    It blends the covariance of the ``residuals`` about the clusters' centres with that of the
    single Gaussian ``whole``.
    """
    within = (residuals.T * weights) @ residuals / weights.sum()
    shared = _WITHIN_SHARE * within + (1 - _WITHIN_SHARE) * whole.covariances
    return np.repeat(shared, count, axis=0)


@dataclass(frozen=True)
class Units:
    """Each column's weighted mean and standard deviation, which turn its values into z-scores."""

    centres: Floats  # (p,)
    deviations: Floats  # (p,)
    shares: Floats  # (p,): of the rows' weight that observes the column

    @property
    def scales(self) -> Floats:
        """The divisors of the z-scores. A column that is empty or constant keeps its units."""
        return np.where(self.deviations > 0, self.deviations, 1.0)

    @property
    def is_empty(self) -> Mask:
        return ~(self.shares > 0)

    def z_scores(self, X: Cells) -> Cells:
        """Standardise X and its limits. A column that was empty stays so, whatever X holds."""
        factors = np.where(self.is_empty, np.nan, 1 / self.scales)
        return X.rescaled(lambda values: _z_scores(values, self.centres, factors))

    def log_jacobian(self, observed: Floats | Mask) -> Floats:
        """Return what to add to a log-density of z-scores to have it in the data's units.

        ``observed``, of shape (p,) or (n, p), says whether or how often each column is observed.
        """
        return np.asarray(observed @ -np.log(self.scales))


def measure_units(X: Floats, weights: Floats) -> Units:
    """Measure each column of X on its observed cells."""
    means, variances, totals = _column_moments(X, weights)
    return Units(means, np.sqrt(variances), totals / weights.sum())


def in_units(mixture: Mixture, units: Units) -> Mixture:
    """Convert a mixture of z-scores to the data's units."""
    covariances = mixture.covariances * np.outer(units.scales, units.scales)
    return Mixture(mixture.weights, mixture.means * units.scales + units.centres, covariances)


@kernel
def _z_scores(X: Floats, centres: Floats, factors: Floats) -> Floats:
    Z = np.empty(X.shape)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            z = (X[i, j] - centres[j]) * factors[j]
            Z[i, j] = np.copysign(_LARGEST_Z_SCORE, z) if abs(z) > _LARGEST_Z_SCORE else z
    return Z


@kernel
def _column_moments(X: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the weighted mean, the variance and the total weight of each column's observed cells.

    Sums are taken about a column's first value, so a constant one has no variance at all.
    """
    n, p = X.shape
    origins = np.zeros(p)
    totals = np.zeros(p)
    sums = np.zeros(p)
    squares = np.zeros(p)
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
    # In place, the squares become the variances and the origins the means.
    for j in range(p):
        if totals[j]:
            sums[j] /= totals[j]
            squares[j] = abs(squares[j] / totals[j] - sums[j] * sums[j])
            origins[j] += sums[j]
    return origins, squares, totals


def default_start(Z: Cells, units: Units, floor: float) -> Mixture:
    """Start one Gaussian for a maximum-likelihood fit.

    A constant column begins at ``floor``, the variance that it will end with.
    """
    start = pairwise_start(Z)
    covariance = _off_the_saddle(start.covariances[0], Z.values, units)
    constant = np.flatnonzero((units.deviations == 0) & ~units.is_empty)
    covariance[constant, constant] = floor
    return replace(start, covariances=covariance[None])


def _off_the_saddle(covariance: Floats, Z: Floats, units: Units) -> Floats:
    """Move correlations of exactly zero, as far as keeps the matrix positive definite.

    They come from symmetric data. EM keeps the symmetry, even where the likelihood is higher on
    either side (Murray 1977).
    """
    varies = units.deviations > 0
    is_moved = (np.abs(covariance) < _ZERO_CORRELATION) & np.outer(varies, varies)
    if is_moved.any():  # EM could not undo a move for columns that no row has together
        seen = (~np.isnan(Z)).astype(np.float32)
        is_moved &= seen.T @ seen > 0
    least_eigenvalue = np.linalg.eigvalsh(covariance)[0]
    room = least_eigenvalue / max(is_moved.sum(axis=1).max(), 1)
    return np.asarray(covariance + np.where(is_moved, 0.5 * room, 0.0))


def given_parameters(
    weights: Any, means: Any, precisions: Any, n_components: int, units: Units
) -> dict[str, Floats]:
    """Check a user's starting values, and return them as fields of a `Mixture` of z-scores.

    A value of None is left out.
    """
    p = len(units.centres)
    given = {}
    if weights is not None:
        given["weights"] = _checked_array("weights_init", weights, (n_components,))
        if (given["weights"] <= 0).any() or abs(given["weights"].sum() - 1) > 1e-6:
            raise ValueError("weights_init must be positive and sum to 1.")
    if means is not None:
        offsets = _checked_array("means_init", means, (n_components, p)) - units.centres
        given["means"] = offsets / units.scales
    if precisions is not None:
        matrices = _checked_array("precisions_init", precisions, (n_components, p, p))
        matrices *= np.outer(units.scales, units.scales)
        if not np.allclose(matrices, matrices.mT) or (np.linalg.eigvalsh(matrices) <= 0).any():
            raise ValueError("precisions_init must be symmetric and positive definite.")
        given["covariances"] = np.linalg.inv(matrices)
    return given


def _checked_array(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    """Copy the argument called ``name`` into an array, which must be finite and of this shape."""
    array = np.array(values, dtype=np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}; expected {shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return array
