"""Slow, literal versions of the kernels: one row at a time, straight from the formulas."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import expit, logsumexp, ndtr

from uelm.density.belief import Mixture

ACTIVATIONS = {
    "sigmoid": expit,
    "probit": ndtr,
    "cosine": np.cos,
    "relu": lambda x: np.maximum(x, 0),
}


class Posterior(NamedTuple):
    """A row under each of K components. Observed cells have their value and no variance."""

    weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, p)
    covariances: np.ndarray  # (K, p, p)
    log_likelihood: float


def random_problem(seed, n_columns, n_components, rate, n_rows=40, smallest=0.1):
    """A mixture whose eigenvalues run from ``smallest`` to 2, and rows of it with holes."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(n_components, n_columns, n_columns)))[0]
    roots = axes * np.sqrt(np.geomspace(2, smallest, n_columns))
    means = rng.normal(size=(n_components, n_columns)) / np.sqrt(n_columns)
    mixture = Mixture(rng.dirichlet(np.full(n_components, 3)), means, roots @ roots.mT)
    chosen = rng.integers(n_components, size=n_rows)
    X = means[chosen] + (roots[chosen] @ rng.normal(size=(n_rows, n_columns, 1)))[..., 0]
    return mixture, np.where(rng.random(X.shape) < rate, np.nan, X)


problems = st.builds(
    random_problem,
    seed=st.integers(0, 2**32),
    n_columns=st.integers(1, 9),
    n_components=st.integers(1, 4),
    rate=st.sampled_from([0.3, 0.0, 0.05, 0.7, 1.0]),
    n_rows=st.sampled_from([9, 1, 33, 70]),
)
# Each has the absolute error allowed: the precision form loses digits with the condition number.
HARD_PROBLEMS = {
    "70 columns": (random_problem(0, 70, 2, 0.3, n_rows=12), 1e-9),
    "70 columns, most missing": (random_problem(1, 70, 2, 0.9, n_rows=6), 1e-9),
    "nearly singular": (random_problem(2, 6, 2, 0.4, smallest=1e-8), 1e-6),
    "70 columns, nearly singular": (random_problem(3, 70, 1, 0.5, 6, smallest=1e-7), 1e-6),
}


def posterior(mixture, row, evidence=0.0):
    """Eq. 14 and 15 of the paper, in the covariance form."""
    seen = ~np.isnan(row)
    scores = []
    means = []
    covariances = []
    for mean, covariance in zip(mixture.means, mixture.covariances, strict=True):
        inner = covariance[np.ix_(seen, seen)]
        offset = row[seen] - mean[seen]
        slopes = np.linalg.solve(inner, covariance[seen]).T
        means.append(np.where(seen, row, mean + slopes @ offset))
        covariances.append((covariance - slopes @ covariance[seen]) * np.outer(~seen, ~seen))
        distance = offset @ np.linalg.solve(inner, offset)
        scores.append(-(distance + np.linalg.slogdet(2 * np.pi * inner)[1]) / 2)
    scores = np.log(mixture.weights) + scores + evidence
    total = logsumexp(scores)
    return Posterior(np.exp(scores - total), np.array(means), np.array(covariances), total)


def unpack(belief, i):
    """Row i's atoms as weights (A,), means (A, p) and covariances (A, p, p)."""
    holes = belief.rows.holes[i, : belief.rows.n_holes[i]]
    atoms = belief.first[i] + np.arange(belief.count[i])
    d = len(holes)
    p = belief.rows.values.shape[1]
    a, b = np.tril_indices(d)
    means = np.tile(belief.rows.values[i], (len(atoms), 1))
    covariances = np.zeros((len(atoms), p, p))
    for mean, covariance, start in zip(means, covariances, belief.offset[atoms], strict=True):
        mean[holes] = belief.moments[start : start + d]
        if belief.has_covariance:
            triangle = belief.moments[start + d : start + d + len(a)]
            covariance[holes[a], holes[b]] = triangle
            covariance[holes[b], holes[a]] = triangle
    return belief.weight[atoms], means, covariances


def moments(row):
    """The mean (p,) and the covariance (p, p) of a posterior, over all its components."""
    mean = row.weights @ row.means
    offsets = row.means - mean
    return mean, np.tensordot(row.weights, row.covariances, 1) + (offsets.T * row.weights) @ offsets


def em_step(mixture, X, weights, evidence=None):
    """The next mixture, the responsibilities (n, K) and the mean log-likelihood."""
    evidence = np.zeros(len(X)) if evidence is None else evidence
    rows = [posterior(mixture, *pair) for pair in zip(X, evidence, strict=True)]
    responsibilities, filled, covariances, scores = map(np.array, zip(*rows, strict=True))
    shares = responsibilities * weights[:, None]
    counts = shares.sum(axis=0)
    means = np.einsum("nk,nkp->kp", shares, filled) / counts[:, None]
    offsets = filled - means
    second_moments = covariances + offsets[..., None] * offsets[:, :, None]
    scatters = np.einsum("nk,nkpq->kpq", shares, second_moments)
    following = Mixture(counts / counts.sum(), means, scatters / counts[:, None, None])
    return following, responsibilities, np.average(scores, weights=weights)


def sigma_points(mixture, row):
    """Eq. 9 to 12 for each component: weights (points,) and completed rows (points, p)."""
    shares, means, covariances, _ = posterior(mixture, row)
    holes = np.isnan(row)
    d = holes.sum()
    points = []
    for mean, covariance in zip(means, covariances, strict=True):
        left, singular, _ = np.linalg.svd(d * covariance[np.ix_(holes, holes)])
        steps = np.zeros((d, len(row)))
        steps[:, holes] = left * np.sqrt(singular) @ left.T
        points.append(mean)
        for step in steps:
            points += [mean + step, mean - step]
    return np.repeat(shares / (2 * d + 1), 2 * d + 1), np.array(points)


def expected_activation(name, mean, variance):
    """E[φ(u)] for a normal u, by adaptive quadrature."""
    activation = ACTIVATIONS[name]
    deviation = np.sqrt(max(variance, 0))
    if not deviation:
        return activation(mean)

    def integrand(z):
        return activation(mean + deviation * z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    bends = np.clip((np.array([-20, 0, 20]) - mean) / deviation, -8, 8)
    return quad(integrand, -9, 9, points=np.unique(bends), epsabs=1e-10, limit=500)[0]


def expected_outputs(mixture, row, weights, biases, name):
    """Each neuron's expectation over the row's holes."""
    shares, means, covariances, _ = posterior(mixture, row)
    variances = np.einsum("pm,kpq,qm->km", weights, covariances, weights)
    return shares @ np.vectorize(expected_activation)(name, means @ weights + biases, variances)
