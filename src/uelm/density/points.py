"""Rules that turn a Gaussian belief into the atoms that a network is averaged over.

The unscented transform: a function's mean and covariance from its values at 2d + 1 points.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, cell_moments, find_holes
from uelm.kernels.compiler import inlined, kernel


def exact(belief: Belief) -> Belief:
    """The belief itself; a complete row needs only one of its atoms."""
    complete = belief.rows.n_holes == 0
    weight = belief.weight.copy()
    weight[belief.first[complete]] = 1.0
    return belief._replace(count=np.where(complete, 1, belief.count), weight=weight)


def conditional_mean(belief: Belief) -> Belief:
    """One point a row: conditional mean imputation."""
    holes, n_holes = belief.rows.holes, belief.rows.n_holes
    means = np.take_along_axis(cell_moments(belief)[0], holes, axis=1)
    used = np.arange(holes.shape[1]) < n_holes[:, None]
    return as_points(belief, np.ones_like(n_holes), np.ones(len(holes)), means[used])


def sigma_points(belief: Belief) -> Belief:
    """The paper's 2d + 1 equally weighted points for each atom (eq. 9 to 12)."""
    belief = exact(belief)
    n_holes = belief.rows.n_holes
    count = belief.count * (2 * n_holes + 1)
    weight, moments = np.empty(count.sum()), np.empty(count @ n_holes)
    _place_sigma_points(belief, _symmetric_roots(belief), weight, moments)
    return as_points(belief, count, weight, moments)


RULES: dict[str, Callable[[Belief], Belief]] = {
    "exact": exact,
    "mean": conditional_mean,
    "unscented": sigma_points,
}


def certain(X: Floats) -> Belief:
    """The belief about rows without holes."""
    rows, ones = find_holes(X), np.ones(len(X), np.int64)
    return Belief(rows, rows.order, ones, np.ones(len(X)), 0 * ones, 0 * ones, np.empty(0), False)


def as_points(belief: Belief, count: Ints, weight: Floats, moments: Floats) -> Belief:
    sizes = np.repeat(belief.rows.n_holes, count)
    first, offset = count.cumsum() - count, sizes.cumsum() - sizes
    return Belief(belief.rows, first, count, weight, np.zeros_like(offset), offset, moments, False)


def symmetric_root(covariances: Floats) -> Floats:
    """This root takes singular matrices, and does not depend on the order of the columns."""
    spectrum, axes = np.linalg.eigh(covariances)
    return np.asarray((axes * np.sqrt(np.maximum(spectrum, 0))[..., None, :]) @ axes.mT)


def _symmetric_roots(belief: Belief) -> Floats:
    """The belief's moments, with each covariance replaced by its symmetric root."""
    roots, n_holes, count = belief.moments.copy(), belief.rows.n_holes, belief.count
    sizes = np.repeat(n_holes, count)
    atoms = np.repeat(belief.first - count.cumsum() + count, count) + np.arange(len(sizes))
    for d in np.unique(n_holes[n_holes > 0]):
        lower = np.tril_indices(d)
        cells = belief.offset[atoms[sizes == d], None] + d + np.arange(len(lower[0]))
        covariances = np.zeros((len(cells), d, d))
        covariances[:, *lower] = roots[cells]
        roots[cells] = symmetric_root(covariances)[:, *lower]
    return roots


@kernel
def _place_sigma_points(belief: Belief, roots: Floats, weight: Floats, out: Floats) -> None:
    point = used = 0
    for i in range(len(belief.first)):
        d = belief.rows.n_holes[i]
        for atom in range(belief.first[i], belief.first[i] + belief.count[i]):
            start = belief.offset[atom]
            for k in range(2 * d + 1):
                b, step = (k - 1) // 2, 0.0 if k == 0 else np.sqrt(d) * (1 if k % 2 else -1)
                for a in range(d):
                    high, low = max(a, b), max(min(a, b), 0)
                    root = roots[start + d + high * (high + 1) // 2 + low]
                    out[used + a] = roots[start + a] + step * root
                weight[point] = belief.weight[atom] / (2 * d + 1)
                point, used = point + 1, used + d


def frozen_stream(seed: int) -> np.random.RandomState:
    """Random numbers for a saved model's answers. NumPy may change a `Generator`'s, not these."""
    return np.random.RandomState(np.random.PCG64(seed))


@cache
def fixed_design(n_points: int, n_columns: int, seed: int) -> tuple[Floats, Floats]:
    """Quantiles (points,) that choose a component, and normal scores (points, columns).

    Points come in opposite pairs. Each column has variance one, and is uncorrelated with its
    neighbours as far as the number of pairs allows, so a linear function's variance is exact.
    """
    rng, pairs = frozen_stream(seed), n_points // 2
    scores = ndtri((np.arange(2 * pairs) + 0.5) / (2 * pairs))
    blocks = []
    for _ in range(0, n_columns, pairs):
        shuffled = np.array([rng.permutation(scores[pairs:]) for _ in range(pairs)]).T
        signs = np.where(rng.randint(2**32, size=shuffled.shape, dtype=np.uint32) >> 31, 1, -1)
        left, _, right = np.linalg.svd(shuffled * signs)
        blocks.append(left @ right * np.sqrt(pairs))
    half = np.hstack(blocks)[:, :n_columns]
    quantiles = (np.arange(pairs) + rng.random_sample()) / pairs
    return np.tile(quantiles, 2)[None], np.vstack([half, -half])[None]


def complete_rows(belief: Belief, quantiles: Floats, scores: Floats) -> Floats:
    """Fill each row's holes once for each point, giving the shape (n, points, p).

    ``quantiles`` (n or 1, points) choose the atom, and ``scores`` (n or 1, points, p) are standard
    normal: a row's a-th hole reads column a.
    """
    n, p = belief.rows.values.shape
    out = np.empty((n, quantiles.shape[1], p))
    _complete_rows(belief, quantiles, scores, np.empty(p * (p + 1) // 2), out)
    return out


@kernel
def _complete_rows(
    belief: Belief, quantiles: Floats, scores: Floats, factor: Floats, out: Floats
) -> None:
    values, holes, n_holes, _, _ = belief.rows
    n, n_points, p = out.shape
    for i in range(n):
        d, own, factored = n_holes[i], i if len(quantiles) > 1 else 0, -1
        for s in range(n_points):
            atom, left = belief.first[i], quantiles[own, s]
            while left >= belief.weight[atom] and atom < belief.first[i] + belief.count[i] - 1:
                atom, left = atom + 1, left - belief.weight[atom]
            start = belief.offset[atom]
            if atom != factored:
                packed_cholesky(belief.moments, start + d, d, factor)
                factored = atom
            for j in range(p):
                out[i, s, j] = values[i, j]
            for a in range(d):
                value = belief.moments[start + a]
                for b in range(a + 1):
                    value += factor[a * (a + 1) // 2 + b] * scores[own, s, b]
                out[i, s, holes[i, a]] = value


@inlined
def packed_cholesky(packed: Floats, start: int, d: int, factor: Floats) -> None:
    for a in range(d):
        row = a * (a + 1) // 2
        for b in range(a + 1):
            other, rest = b * (b + 1) // 2, packed[start + row + b]
            for c in range(b):
                rest -= factor[row + c] * factor[other + c]
            if a == b:
                factor[row + b] = np.sqrt(rest) if rest > 0 else 0.0
            else:
                factor[row + b] = rest / factor[other + b] if factor[other + b] > 0 else 0.0


_ROUNDING = 1e-8  # asymmetry or negative variance, relative to the largest entry, that is let pass


class _Rule(NamedTuple):
    reach: float  # of the outer points, in standard deviations
    mean_weights: Floats  # (2d + 1,), the centre first
    covariance_weights: Floats


def _scaled(d: int) -> _Rule:
    """The scaled points with alpha = 1, kappa = max(3 - d, 0) and beta = 2 - kappa.

    No weight is negative, so the covariance cannot be either. Up to three dimensions the points
    also match each axis's fourth moment. Beta makes the variance of a square exact in one.
    """
    kappa = max(3 - d, 0)
    mean_weights = np.r_[kappa, np.full(2 * d, 0.5)] / (d + kappa)
    covariance_weights = np.r_[mean_weights[0] + 2 - kappa, mean_weights[1:]]
    return _Rule(np.sqrt(d + kappa), mean_weights, covariance_weights)


def _paper(d: int) -> _Rule:
    weights = np.full(2 * d + 1, 1 / (2 * d + 1))
    return _Rule(np.sqrt(d), weights, weights)


_RULES = {"scaled": _scaled, "paper": _paper}


def unscented_transform(
    f: Callable[[Floats], ArrayLike],
    mean: ArrayLike,
    covariance: ArrayLike,
    *,
    rule: Literal["scaled", "paper"] = "scaled",
) -> tuple[Floats, Floats]:
    """Estimate the mean and the covariance of f(x), for a normal x.

    Parameters
    ----------
    f : callable
        Takes one point of shape (d,), and returns a number or an array of shape (m,).
    mean : array of shape (d,)
    covariance : array of shape (d, d)
        Symmetric and positive semi-definite; it may be singular.
    rule : {"scaled", "paper"}, default="scaled"
        ``"scaled"`` matches the covariance, so it is exact for a linear f, and for the mean of a
        quadratic one. ``"paper"`` weights the mean and the points mean ± sqrt(d · covariance)
        equally, which carries only 2d / (2d + 1) of the covariance.

    Returns
    -------
    mean : array of shape (m,)
    covariance : array of shape (m, m)
        A number counts as m = 1.

    Examples
    --------
    >>> mean, covariance = unscented_transform(np.square, [0.0], [[4.0]])
    >>> mean.round(9), covariance.round(9)
    (array([4.]), array([[32.]]))
    """
    if rule not in _RULES:
        raise ValueError(f"rule must be 'scaled' or 'paper', got {rule!r}.")
    centre, spread = _checked(mean, covariance)
    reach, mean_weights, covariance_weights = _RULES[rule](len(centre))
    steps = reach * symmetric_root(spread)
    points = np.vstack([centre, centre + steps, centre - steps])
    images = np.array([np.atleast_1d(f(point)) for point in points], dtype=np.float64)
    if images.ndim != 2:
        raise ValueError(f"f must return a number or a vector, got the shape {images.shape[1:]}.")
    if not np.isfinite(images).all():
        raise ValueError(f"f is not finite at {points[np.isfinite(images).all(axis=1).argmin()]}.")
    average = mean_weights @ images
    offsets = np.sqrt(covariance_weights)[:, None] * (images - average)
    return average, offsets.T @ offsets


def _checked(mean: ArrayLike, covariance: ArrayLike) -> tuple[Floats, Floats]:
    centre = np.atleast_1d(np.asarray(mean, dtype=np.float64))
    spread = np.atleast_2d(np.asarray(covariance, dtype=np.float64))
    if centre.ndim != 1 or not len(centre) or spread.shape != 2 * centre.shape:
        raise ValueError(
            "mean and covariance must have the shapes (d,) and (d, d); "
            f"got {centre.shape} and {spread.shape}."
        )
    if not (np.isfinite(centre).all() and np.isfinite(spread).all()):
        raise ValueError("mean and covariance must be finite.")
    slack = _ROUNDING * np.abs(spread).max()
    if np.abs(spread - spread.T).max() > slack or np.linalg.eigvalsh(spread)[0] < -slack:
        raise ValueError("covariance must be symmetric and positive semi-definite.")
    return centre, spread
