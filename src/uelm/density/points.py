"""Points that stand for a Gaussian.

- The expectation rules in `RULES` turn a belief into the atoms that a network is averaged over:
  the Gaussians themselves, one point at the mean, or sigma points.
- `complete_rows` fills a row's holes with draws from its belief. `fixed_design` gives it evenly
  spread numbers in place of random ones, and `golden_fractions` gives one such number for any key.
- `unscented_transform`, which is public, estimates the mean and the covariance of any function of
  a normal vector from its values at 2d + 1 points.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.density.belief import Belief, cell_moments, find_holes
from uelm.kernels.compiler import inlined, kernel

_ROUNDING = 1e-8  # asymmetry or negative variance, relative to the largest entry, that is let pass
_GOLDEN_FRACTION = np.uint64(0x9E3779B97F4A7C15)  # 0.618..., in units of 2⁻⁶⁴


def exact(belief: Belief) -> Belief:
    """Keep the Gaussian atoms, except that a row without holes needs only one of them."""
    is_complete = belief.rows.n_holes == 0
    weight = belief.weight.copy()
    weight[belief.first[is_complete]] = 1.0
    return belief._replace(count=np.where(is_complete, 1, belief.count), weight=weight)


def conditional_mean(belief: Belief) -> Belief:
    """Give each row one point, at its mean. This is conditional mean imputation."""
    holes = belief.rows.holes
    n_holes = belief.rows.n_holes
    cell_means, _ = cell_moments(belief)
    hole_means = np.take_along_axis(cell_means, holes, axis=1)
    is_used = np.arange(holes.shape[1]) < n_holes[:, None]
    return as_points(belief, np.ones_like(n_holes), np.ones(len(holes)), hole_means[is_used])


def sigma_points(belief: Belief) -> Belief:
    """Replace each atom by the paper's 2d + 1 equally weighted points (eq. 9 to 12).

    For an atom with the mean m and the covariance C they are m, and m ± √d times each column of the
    symmetric root of C.
    """
    belief = exact(belief)
    n_holes = belief.rows.n_holes
    count = belief.count * (2 * n_holes + 1)
    weight = np.empty(count.sum())
    points = np.empty(count @ n_holes)
    _place_sigma_points(belief, _symmetric_roots(belief), weight, points)
    return as_points(belief, count, weight, points)


RULES: dict[str, Callable[[Belief], Belief]] = {
    "exact": exact,
    "mean": conditional_mean,
    "unscented": sigma_points,
}


def certain(X: Floats) -> Belief:
    """Return the belief about rows without holes: one point for each, with no coordinates."""
    rows = find_holes(Cells(X))
    n_rows = len(X)
    return Belief(
        rows,
        first=rows.order,  # which is 0, 1, 2, ... where no row has a hole
        count=np.ones(n_rows, np.int64),
        weight=np.ones(n_rows),
        component=np.zeros(n_rows, np.int64),
        offset=np.zeros(n_rows, np.int64),
        moments=np.empty(0),
        has_covariance=False,
    )


def as_points(belief: Belief, count: Ints, weight: Floats, moments: Floats) -> Belief:
    """Make a belief about the same rows, in which row i has ``count[i]`` points.

    ``weight`` holds a number for each point, and ``moments`` each point's values for its row's
    holes. Both are flat, and go row after row.
    """
    sizes = np.repeat(belief.rows.n_holes, count)
    offset = sizes.cumsum() - sizes
    return Belief(
        belief.rows,
        first=count.cumsum() - count,
        count=count,
        weight=weight,
        component=np.zeros_like(offset),
        offset=offset,
        moments=moments,
        has_covariance=False,
    )


def symmetric_root(covariances: Floats) -> Floats:
    """Return the symmetric S with S S = C, for each C of shape (..., d, d), from its lower half.

    Unlike a Cholesky factor, it exists for singular matrices, and does not depend on the order of
    the columns.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    roots = np.sqrt(np.maximum(eigenvalues, 0))
    return np.asarray((eigenvectors * roots[..., None, :]) @ eigenvectors.mT)


def _symmetric_roots(belief: Belief) -> Floats:
    """Copy the belief's moments, with each covariance replaced by its symmetric root."""
    roots = belief.moments.copy()
    n_holes = belief.rows.n_holes
    count = belief.count
    # The atoms of all rows, row after row, and how many holes each has.
    sizes = np.repeat(n_holes, count)
    atoms = np.repeat(belief.first - count.cumsum() + count, count) + np.arange(len(sizes))
    for d in np.unique(n_holes[n_holes > 0]):
        rows, columns = np.tril_indices(d)
        cells = belief.offset[atoms[sizes == d], None] + d + np.arange(len(rows))
        covariances = np.zeros((len(cells), d, d))
        covariances[:, rows, columns] = roots[cells]
        roots[cells] = symmetric_root(covariances)[:, rows, columns]
    return roots


@kernel
def _place_sigma_points(belief: Belief, roots: Floats, weight: Floats, out: Floats) -> None:
    """Write each atom's points to ``out``, and their weights to ``weight``.

    Point 0 is the mean. Points 2b + 1 and 2b + 2 lie on either side, along column b of the root.
    """
    point = 0
    used = 0
    for i in range(len(belief.first)):
        d = belief.rows.n_holes[i]
        for atom in range(belief.first[i], belief.first[i] + belief.count[i]):
            start = belief.offset[atom]
            for k in range(2 * d + 1):
                b = (k - 1) // 2
                step = 0.0 if k == 0 else np.sqrt(d) * (1 if k % 2 else -1)
                for a in range(d):
                    row = max(a, b)
                    column = max(min(a, b), 0)  # b is -1 for the mean, which takes no step
                    root = roots[start + d + row * (row + 1) // 2 + column]
                    out[used + a] = roots[start + a] + step * root
                weight[point] = belief.weight[atom] / (2 * d + 1)
                point += 1
                used += d


def frozen_stream(seed: int) -> np.random.RandomState:
    """Return random numbers that no release of NumPy will change, for a saved model's answers.

    NumPy makes that promise for a `RandomState`, and not for a `Generator`.
    """
    return np.random.RandomState(np.random.PCG64(seed))


def golden_fractions(keys: Ints | int) -> Floats:
    """Map whole numbers to [0, 1), as the fractions of their multiples of the golden ratio.

    Those fill the interval evenly, and keep step with no cycle in the keys.
    """
    return np.asarray(np.multiply(np.asarray(keys).astype(np.uint64), _GOLDEN_FRACTION) / 2.0**64)


@cache
def fixed_design(n_points: int, n_columns: int, seed: int) -> tuple[Floats, Floats]:
    """Return quantiles (1, points) and normal scores (1, points, columns) for `complete_rows`.

    Points come in antithetic pairs, which share a quantile, and the quantiles are evenly spaced.
    Each column has variance one, and is uncorrelated with its neighbours as far as the number of
    pairs allows, so a linear function's variance is exact.
    """
    rng = frozen_stream(seed)
    n_pairs = n_points // 2
    positive_scores = ndtri((np.arange(2 * n_pairs) + 0.5) / (2 * n_pairs))[n_pairs:]
    blocks = []
    for _ in range(0, n_columns, n_pairs):
        # Give each column the scores in a random order and with random signs. Then take the
        # nearest orthogonal matrix, which is U Vᵀ of the singular value decomposition.
        shuffled = np.array([rng.permutation(positive_scores) for _ in range(n_pairs)]).T
        top_bits = rng.randint(2**32, size=shuffled.shape, dtype=np.uint32) >> 31
        signs = np.where(top_bits, 1, -1)
        left, _, right = np.linalg.svd(shuffled * signs)
        blocks.append(left @ right * np.sqrt(n_pairs))
    half = np.hstack(blocks)[:, :n_columns]
    quantiles = (np.arange(n_pairs) + rng.random_sample()) / n_pairs
    return np.tile(quantiles, 2)[None], np.vstack([half, -half])[None]


def complete_rows(belief: Belief, quantiles: Floats, scores: Floats) -> Floats:
    """Fill each row's holes once for each point, giving the shape (n, points, p).

    ``quantiles``, of shape (n or 1, points), choose the atom by its cumulative weight. ``scores``,
    of shape (n or 1, points, p), are standard normal. The d holes become m + L s, where m is the
    atom's mean, L the Cholesky factor of its covariance, and s the first d scores.
    """
    n, p = belief.rows.values.shape
    factor = np.empty(p * (p + 1) // 2)
    out = np.empty((n, quantiles.shape[1], p))
    _complete_rows(belief, quantiles, scores, factor, out)
    return out


@kernel
def _complete_rows(
    belief: Belief, quantiles: Floats, scores: Floats, factor: Floats, out: Floats
) -> None:
    values, holes, n_holes, _, _ = belief.rows
    n, n_points, p = out.shape
    for i in range(n):
        d = n_holes[i]
        design_row = i if len(quantiles) > 1 else 0
        factored_atom = -1
        for point in range(n_points):
            atom = belief.first[i]
            remaining = quantiles[design_row, point]
            while remaining >= belief.weight[atom] and atom < belief.first[i] + belief.count[i] - 1:
                remaining -= belief.weight[atom]
                atom += 1
            start = belief.offset[atom]
            if atom != factored_atom:
                packed_cholesky(belief.moments, start + d, d, factor)
                factored_atom = atom
            for j in range(p):
                out[i, point, j] = values[i, j]
            for a in range(d):
                value = belief.moments[start + a]
                for b in range(a + 1):
                    value += factor[a * (a + 1) // 2 + b] * scores[design_row, point, b]
                out[i, point, holes[i, a]] = value


@inlined
def packed_cholesky(packed: Floats, start: int, d: int, factor: Floats) -> None:
    """Write the Cholesky factor of the d by d matrix at ``packed[start]`` to ``factor``, packed.

    The matrix may be singular: a pivot that is not positive gives a column of zeros.
    """
    for a in range(d):
        row_a = a * (a + 1) // 2
        for b in range(a + 1):
            row_b = b * (b + 1) // 2
            rest = packed[start + row_a + b]
            for c in range(b):
                rest -= factor[row_a + c] * factor[row_b + c]
            if a == b:
                factor[row_a + b] = np.sqrt(rest) if rest > 0 else 0.0
            else:
                factor[row_a + b] = rest / factor[row_b + b] if factor[row_b + b] > 0 else 0.0


class _SigmaRule(NamedTuple):
    """Where the unscented transform puts its points, and how it weights them."""

    distance: float  # of the outer points from the centre, in standard deviations
    mean_weights: Floats  # (2d + 1,), the centre first
    covariance_weights: Floats  # (2d + 1,)


def _scaled_rule(d: int) -> _SigmaRule:
    """Return the scaled points (Julier 2002) at alpha = 1, kappa = max(3 - d, 0), beta = 2 - kappa.

    No weight is negative, so the covariance cannot be either. Up to three dimensions the points
    also match each axis's fourth moment. Beta makes the variance of a square exact in one.
    """
    kappa = max(3 - d, 0)
    mean_weights = np.r_[kappa, np.full(2 * d, 0.5)] / (d + kappa)
    covariance_weights = np.r_[mean_weights[0] + 2 - kappa, mean_weights[1:]]
    return _SigmaRule(np.sqrt(d + kappa), mean_weights, covariance_weights)


def _paper_rule(d: int) -> _SigmaRule:
    """Return the paper's equally weighted points, which `sigma_points` also places."""
    weights = np.full(2 * d + 1, 1 / (2 * d + 1))
    return _SigmaRule(np.sqrt(d), weights, weights)


_SIGMA_RULES = {"scaled": _scaled_rule, "paper": _paper_rule}


def unscented_transform(
    f: Callable[[Floats], ArrayLike],
    mean: ArrayLike,
    covariance: ArrayLike,
    *,
    rule: Literal["scaled", "paper"] = "scaled",
) -> tuple[Floats, Floats]:
    """Estimate the mean and the covariance of f(x), for a normal x.

    The function is called at 2d + 1 *sigma points*: the mean, and one point to each side of it
    along each of d directions. It needs no derivatives, and nothing is random.

    Parameters
    ----------
    f : callable
        Takes one point of shape (d,), and returns a number or an array of shape (m,).
    mean : array-like of shape (d,)
        The mean of x. A number counts as d = 1.
    covariance : array-like of shape (d, d)
        The covariance of x: symmetric and positive semi-definite. It may be singular.
    rule : {"scaled", "paper"}, default="scaled"
        How the points are placed and weighted. ``"scaled"`` matches the covariance, so it is exact
        for a linear f, and for the mean of a quadratic one. ``"paper"`` weights the mean and the
        points mean ± sqrt(d · covariance) equally, which carries only 2d / (2d + 1) of the
        covariance.

    Returns
    -------
    mean : ndarray of shape (m,)
        The estimated mean of f(x). If f returns a number, m is 1.
    covariance : ndarray of shape (m, m)
        The estimated covariance of f(x), which is positive semi-definite.

    Raises
    ------
    ValueError
        If the rule is unknown, if ``mean`` and ``covariance`` do not describe a normal
        distribution, or if f returns anything but a finite number or vector at a sigma point.

    Notes
    -----
    With S the symmetric square root of the covariance, the points x_i are the mean, and the mean
    ± c times each column of S. The estimates are::

        mean       = Σ w_i f(x_i)
        covariance = Σ v_i (f(x_i) - mean)(f(x_i) - mean)ᵀ

    For ``"scaled"`` [1]_, let k = max(3 - d, 0). Then c = sqrt(d + k), the outer points have
    w = v = 1 / (2(d + k)), and the centre has w = k / (d + k) and v = w + 2 - k. For ``"paper"``
    [2]_, c = sqrt(d) and every weight is 1 / (2d + 1).

    References
    ----------
    .. [1] S. J. Julier, "The scaled unscented transformation", 2002.
    .. [2] D. P. P. Mesquita, J. P. P. Gomes and L. R. Rodrigues, "Extreme Learning Machines for
       Datasets with Missing Values Using the Unscented Transform".

    Examples
    --------
    The square of a normal number with mean 0 and variance 4 has mean 4 and variance 32:

    >>> import numpy as np
    >>> from uelm import unscented_transform
    >>> mean, covariance = unscented_transform(np.square, [0.0], [[4.0]])
    >>> mean.round(9), covariance.round(9)
    (array([4.]), array([[32.]]))

    The mean area of a rectangle whose sides were measured with correlated errors:

    >>> mean, _ = unscented_transform(np.prod, [3.0, 2.0], [[0.04, 0.01], [0.01, 0.09]])
    >>> mean.round(9)
    array([6.01])
    """
    if rule not in _SIGMA_RULES:
        raise ValueError(f"rule must be 'scaled' or 'paper', got {rule!r}.")
    mean, covariance = _checked_normal(mean, covariance)
    distance, mean_weights, covariance_weights = _SIGMA_RULES[rule](len(mean))
    steps = distance * symmetric_root(covariance)
    points = np.vstack([mean, mean + steps, mean - steps])

    images = np.array([np.atleast_1d(f(point)) for point in points], dtype=np.float64)
    if images.ndim != 2:
        raise ValueError(f"f must return a number or a vector, got the shape {images.shape[1:]}.")
    is_finite = np.isfinite(images).all(axis=1)
    if not is_finite.all():
        raise ValueError(f"f is not finite at {points[is_finite.argmin()]}.")

    image_mean = mean_weights @ images
    offsets = np.sqrt(covariance_weights)[:, None] * (images - image_mean)
    return image_mean, offsets.T @ offsets


def _checked_normal(mean: ArrayLike, covariance: ArrayLike) -> tuple[Floats, Floats]:
    """Return a normal's parameters as arrays (d,) and (d, d), or raise a ValueError."""
    vector = np.atleast_1d(np.asarray(mean, dtype=np.float64))
    matrix = np.atleast_2d(np.asarray(covariance, dtype=np.float64))
    d = len(vector)
    if vector.ndim != 1 or d == 0 or matrix.shape != (d, d):
        raise ValueError(
            "mean and covariance must have the shapes (d,) and (d, d); "
            f"got {vector.shape} and {matrix.shape}."
        )
    if not (np.isfinite(vector).all() and np.isfinite(matrix).all()):
        raise ValueError("mean and covariance must be finite.")
    slack = _ROUNDING * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix)[0] < -slack:
        raise ValueError("covariance must be symmetric and positive semi-definite.")
    return vector, matrix
