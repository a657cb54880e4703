"""Starting points for EM, and the mixture that a network is given."""

from functools import partial

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import cell_moments, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.em import Prior, WeightedRows, run_em, split_rows
from uelm.density.mixture import Mixture
from uelm.density.truncation import settled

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
