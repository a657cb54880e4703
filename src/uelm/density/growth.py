"""Starting points for EM, and the mixture that a network is given."""

import numpy as np

from uelm._tune import TUNE
from uelm._typing import Floats
from uelm.density.belief import cell_moments, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.em import Prior, WeightedRows, run_em, split_rows
from uelm.density.mixture import Mixture

_MOST_ROWS_FOR_STARTS = 20_000


def standard_normal(n_columns: int) -> Mixture:
    return Mixture(np.ones(1), np.zeros((1, n_columns)), np.eye(n_columns)[None])


def pairwise_start(Z: Floats) -> Mixture:
    """One Gaussian for standardised columns, from each pair's correlation where both are observed.

    A pair that is never observed together gets the strongest correlation that a third column
    implies. EM cannot learn that entry, and would keep it near its start.
    """
    Z = Z[:: len(Z) // _MOST_ROWS_FOR_STARTS + 1]
    seen, values = (~np.isnan(Z)).astype(float), np.nan_to_num(Z)
    squares = (values**2).T @ seen
    scales = np.sqrt(squares * squares.T)
    known = (seen.T @ seen >= 3) & (scales > 0)
    correlations = np.divide(values.T @ values, scales, out=np.zeros_like(scales), where=known)
    for i in np.flatnonzero(~known.all(axis=1)):
        paths = correlations[i] * correlations[~known[i]]
        correlations[i, ~known[i]] = paths[np.arange(len(paths)), np.abs(paths).argmax(axis=1)]
    np.fill_diagonal(correlations, 1.0)
    spectrum, axes = np.linalg.eigh((correlations + correlations.T) / 2)
    covariance = (axes * np.maximum(spectrum, 0.02 + abs(min(spectrum[0], 0)))) @ axes.T
    return Mixture(np.ones(1), np.zeros((1, Z.shape[1])), covariance[None])


def split_gaussian(
    gaussian: Mixture, chunks: list[WeightedRows], n_components: int, rng: np.random.Generator
) -> Mixture:
    """Place components at k-means centres of the rows as one Gaussian completes them."""
    step = sum(len(chunk.weights) for chunk in chunks) // _MOST_ROWS_FOR_STARTS + 1
    completed = [cell_moments(condition(gaussian, chunk.rows)[0])[0][::step] for chunk in chunks]
    points, weights = np.vstack(completed), np.concatenate([c.weights[::step] for c in chunks])
    centres = _spread_seeds(points, weights, n_components, rng)
    for _ in range(5):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        shares = np.eye(n_components)[nearest] * weights[:, None]
        counts = shares.sum(axis=0) + 0.1 * weights.mean()
        centres += (shares.T @ points - shares.sum(axis=0)[:, None] * centres) / counts[:, None]
    residuals = points - centres[nearest]
    within = (residuals.T * weights) @ residuals / weights.sum()
    covariance = 0.75 * within + 0.25 * gaussian.covariances
    return Mixture(counts / counts.sum(), centres, np.repeat(covariance, n_components, axis=0))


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
    Z: Floats, weights: Floats, start: Mixture, n_components: int, rng: np.random.Generator, steps: int = 15
) -> Mixture:
    """Fit standardised columns, each component shrunk toward a scaled copy of one Gaussian."""
    (n, p), floor = Z.shape, TUNE.get("floor", 1e-4)
    chunks = split_rows(Z, weights, n_components)
    # One Gaussian needs pulling toward independence only when rows are few beside the columns.
    independence = Prior(
        floor / 10, TUNE.get("ind", 1) * min(p, p**3 / n, 50 * (p / n) ** 2 * p), np.eye(p)
    )
    gaussian = run_em(
        start, chunks, independence, max_iter=steps, tol=TUNE.get("tol1", 2e-3)
    ).mixture
    if n_components == 1:
        return gaussian
    prior = Prior(floor, TUNE.get("nu", 1) * p, TUNE.get("sc", 0.25) * gaussian.covariances[0])
    start = split_gaussian(gaussian, chunks, n_components, rng)
    return run_em(
        start, chunks, prior, max_iter=TUNE.get("it", steps), tol=3e-3, cutoff=1e-3
    ).mixture


def simplest(mixture: Mixture, Z: Floats) -> Mixture:
    """One Gaussian of the same moments, if the components gain no more than chance would give."""
    (n, p), extra = Z.shape, len(mixture.weights) - 1
    if not extra:
        return mixture
    mean = mixture.weights @ mixture.means
    offsets = mixture.means - mean
    spreads = mixture.covariances + offsets[:, :, None] * offsets[:, None, :]
    gaussian = Mixture(np.ones(1), mean[None], np.tensordot(mixture.weights, spreads, 1)[None])
    rows = find_holes(Z[:: n // rows_per_belief(p, extra + 1) + 1])
    gain = np.mean(condition(mixture, rows, 1.0)[1] - condition(gaussian, rows)[1])
    return mixture if gain * n > TUNE.get("aic", 0.6) * extra * p * (p + 3) / 2 else gaussian
