"""The Kalman filter and smoother of a vector autoregression whose cells are seen or missing.

Observed cells are exact, so the state is only the holes of the last few rows, held as a precision
matrix. A row adds its term to that matrix, and the oldest row's holes are eliminated from it. That
is a banded Cholesky factorisation, a row at a time, and the smoother is its back substitution. So a
row costs the cube of the holes near it, and not that of the columns times the lags.
"""

from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Shape, Sizes, require, within
from uelm._typing import Floats, Ints
from uelm.kernels.compiler import inlined, kernel, reduction

_MOST_REJECTED = 3  # cells of a row; more are a new state of the plant, and no sensor's fault
_WILD = 30.0  # standard deviations, past which a cell would only poison the averages


class Recursion(NamedTuple):
    """A row's noise is ``weights @ [window, average, level]``; the window ends with the row."""

    weights: Floats  # (p, window + 2p)
    pull: Floats  # (window, p): Wᵀ Q⁻¹, of the window's part W of the weights
    coupling: Floats  # (window, window): Wᵀ Q⁻¹ W
    average_rate: float
    level_rate: float


class State(NamedTuple):
    """All that the rows so far tell about the next one."""

    lags: Annotated[Floats, Finite("lags")]  # the last rows, oldest first, with means at the holes
    holes: Annotated[Ints, Shape("holes")]  # their positions in ``lags``
    precision: Annotated[Floats, Finite("holes", "holes")]  # only the upper triangle counts
    # The two regressors that no hole makes uncertain, each as sums and their weights:
    # a running average of the filtered rows, and a level of observed cells.
    slow: Annotated[Floats, Finite(2, "2 * all_channels")]

    def validate(self, sizes: Sizes) -> None:
        next_holes = np.append(self.holes[1:], self.lags.size)
        require(within(self.holes, 0, next_holes), "a remembered hole")


class Factor(NamedTuple):
    """Hole i, given all later ones, is N(centre - slopes · [the next few holes], variance)."""

    centres: Floats
    variances: Floats
    ends: Ints  # of each hole's slopes, after a leading zero
    slopes: Floats


class Filtered(NamedTuple):
    """Each of shape (n, p), but for the regressors."""

    means: Floats  # given this row and the earlier ones
    variances: Floats
    regressors: Floats  # (n, 2p)
    expected: Floats  # of an observed cell, given all else so far; only where there are limits
    scores: Floats  # its distance from that, in standard deviations


def run_filter(
    recursion: Recursion, state: State, Z: Floats, limits: Floats | None = None
) -> tuple[Filtered, State]:
    """A cell whose score passes its column's limit is treated as a hole."""
    return _run(recursion, state, Z, np.empty(0) if limits is None else limits, _room(0, 0))


class Smoothed(NamedTuple):
    """Given all rows. Means and variances start with the rows of the first state's lags."""

    means: Floats
    variances: Floats
    regressors: Floats
    covariances: Floats  # (window, window), summed over the rows
    factor: Factor

    def deviations(self, scores: Floats) -> Floats:
        """A random path less the mean one, from a standard normal score for each cell."""
        holes, path = self.variances > 0, np.zeros(self.means.shape)
        path[holes] = _substitute(self.factor, np.sqrt(self.factor.variances) * scores[holes])
        return path


def run_smoother(recursion: Recursion, state: State, Z: Floats) -> Smoothed:
    p, lags = Z.shape[1], state.lags.copy()
    lags[state.holes] = np.nan
    means = np.vstack([lags.reshape(-1, p), Z])
    holes = np.isnan(means)
    counts, order = holes.sum(axis=1), len(means) - len(Z)
    in_reach = np.convolve(counts, np.ones(order + 1, np.int64))[order:]
    factor = _room(counts.sum(), counts @ in_reach)
    regressors = _run(recursion, state, Z, np.empty(0), factor)[0].regressors
    means[holes], variances = _substitute(factor, factor.centres), np.zeros(means.shape)
    variances[holes], sums = _covariances(factor, np.flatnonzero(holes), p, order, len(Z))
    return Smoothed(means, variances, regressors, sums, factor)


def _room(n_holes: int, n_slopes: int) -> Factor:
    ends = np.zeros(n_holes + 1, np.int64)
    return Factor(np.empty(n_holes), np.empty(n_holes), ends, np.empty(n_slopes))


@reduction
def _run(
    recursion: Recursion, state: State, Z: Floats, limits: Floats, factor: Factor
) -> tuple[Filtered, State]:
    (n, p), size = Z.shape, len(recursion.coupling)
    n_lagged, n_judged = size - p, n if len(limits) else 0
    out = Filtered(
        np.empty((n, p)),
        np.zeros((n, p)),
        np.empty((n, 2 * p)),
        np.full((n_judged, p), np.nan),
        np.full((n_judged, p), np.nan),
    )
    lags, slow, n_old = state.lags.copy(), state.slow.copy(), len(state.holes)
    holes, x, row = np.empty(size, np.int64), np.empty(size + 2 * p), np.empty(p)
    before, after, upper = np.empty((size, size)), np.empty((size, size)), np.empty((size, size))
    noise, shift, inverse, n_kept = np.empty(p), np.empty(size), np.empty((p, p)), 0
    for a in range(n_old):
        holes[a] = state.holes[a]
        for b in range(n_old):
            before[a, b] = state.precision[a, b]
    for t in range(n):
        for j in range(2 * p):
            x[size + j] = out.regressors[t, j] = slow[0, j] / (slow[1, j] + 1)
        for j in range(p):
            row[j] = Z[t, j]
        n_holes = n_leaving = 0
        for attempt in range(_MOST_REJECTED + 1):
            n_holes, n_leaving = _set_up(recursion, lags, row, x, holes, n_old, before, upper)
            _residual(recursion, x, noise)
            for a in range(n_holes):
                shift[a] = -_dot(recursion.pull[holes[a]], noise)
            _solve(upper, shift, n_holes, n_leaving, after)
            for a in range(n_holes):
                x[holes[a]] += shift[a]
            if not n_judged:
                break
            _residual(recursion, x, noise)
            worst = _judge(recursion, row, noise, holes[:n_holes], upper, shift, limits, out, t)
            if worst < 0 or attempt == _MOST_REJECTED:
                break
            row[worst] = np.nan
        _invert_corner(upper, n_old, n_holes, inverse)
        for a in range(n_old, n_holes):
            out.variances[t, holes[a] - n_lagged] = inverse[a - n_old, a - n_old]
        if len(factor.centres):
            for a in range(n_holes if t == n - 1 else n_leaving):
                _keep(factor, n_kept, upper, a, x, holes[:n_holes])
                n_kept += 1
        for j in range(p):
            out.means[t, j] = x[n_lagged + j]
            value, is_seen = min(max(x[n_lagged + j], -_WILD), _WILD), not np.isnan(row[j])
            slow[0, j] += value - recursion.average_rate * slow[0, j]
            slow[1, j] += 1 - recursion.average_rate * slow[1, j]
            slow[0, p + j] += is_seen * value - recursion.level_rate * slow[0, p + j]
            slow[1, p + j] += is_seen - recursion.level_rate * slow[1, p + j]
        n_old, before, after = n_holes - n_leaving, after, before
        for a in range(n_old):
            holes[a] = holes[a + n_leaving] - p
        for j in range(n_lagged):
            lags[j] = x[j + p]
    precision = np.zeros((n_old, n_old))
    for a in range(n_old):
        for b in range(a, n_old):
            precision[a, b] = before[a, b]
    return out, State(lags, holes[:n_old].copy(), precision, slow)


@inlined
def _set_up(  # noqa: PLR0917
    recursion: Recursion,
    lags: Floats,
    row: Floats,
    x: Floats,
    holes: Ints,
    n_old: int,
    before: Floats,
    upper: Floats,
) -> tuple[int, int]:
    """Lay out the window and its holes' precision. Count its holes, and its oldest row's."""
    n_holes, n_leaving = n_old, 0
    for j in range(len(lags)):
        x[j] = lags[j]
    for j in range(len(row)):
        x[len(lags) + j] = row[j]
        if np.isnan(row[j]):
            x[len(lags) + j], holes[n_holes] = 0.0, len(lags) + j
            n_holes += 1
    for a in range(n_holes):
        n_leaving += holes[a] < len(row)
        for b in range(a, n_holes):
            known = before[a, b] if b < n_old else 0.0
            upper[a, b] = known + recursion.coupling[holes[a], holes[b]]
    return n_holes, n_leaving


@reduction
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inlined
def _residual(recursion: Recursion, x: Floats, noise: Floats) -> None:
    for j in range(len(noise)):
        noise[j] = _dot(recursion.weights[j], x)


@inlined
def _solve(upper: Floats, right: Floats, size: int, n_leaving: int, rest: Floats) -> None:
    """Gaussian elimination in place. ``rest`` gets the precision without the first few holes."""
    for a in range(size):
        if a == n_leaving:
            for b in range(a, size):
                for c in range(b, size):
                    rest[b - a, c - a] = upper[b, c]
        for b in range(a + 1, size):
            ratio = upper[a, b] / upper[a, a]
            right[b] -= ratio * right[a]
            for k in range(np.uint64(b), np.uint64(size)):  # no sign tests, so it is vectorised
                upper[b, k] -= ratio * upper[a, k]
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            right[a] -= upper[a, b] * right[b]
        right[a] /= upper[a, a]


@inlined
def _invert_corner(upper: Floats, start: int, size: int, inverse: Floats) -> None:
    """The covariance of the holes from ``start`` on, given the eliminated precision."""
    for a in range(size - 1, start - 1, -1):
        for b in range(size - 1, a - 1, -1):
            total = 1.0 * (a == b)
            for c in range(a + 1, size):
                total -= upper[a, c] * inverse[b - start, c - start]
            inverse[a - start, b - start] = inverse[b - start, a - start] = total / upper[a, a]


@inlined
def _judge(  # noqa: PLR0917
    recursion: Recursion,
    row: Floats,
    noise: Floats,
    holes: Ints,
    upper: Floats,
    scratch: Floats,
    limits: Floats,
    out: Filtered,
    t: int,
) -> int:
    """Score each observed cell against all else. Returns the furthest past its limit, or -1."""
    worst, excess = -1, 1.0
    for j in range(len(row)):
        if np.isnan(row[j]):
            continue
        cell = len(recursion.coupling) - len(row) + j
        precision = recursion.coupling[cell, cell]
        for a in range(len(holes)):
            scratch[a] = recursion.coupling[cell, holes[a]]
        for a in range(len(holes)):
            precision -= scratch[a] ** 2 / upper[a, a]
            for b in range(a + 1, len(holes)):
                scratch[b] -= scratch[a] * upper[a, b] / upper[a, a]
        distance = _dot(recursion.pull[cell], noise) / precision
        out.expected[t, j], out.scores[t, j] = row[j] - distance, distance * np.sqrt(precision)
        if abs(out.scores[t, j]) > excess * limits[j]:
            worst, excess = j, abs(out.scores[t, j]) / limits[j]
    return worst


@inlined
def _keep(factor: Factor, hole: int, upper: Floats, a: int, x: Floats, holes: Ints) -> None:  # noqa: PLR0917
    centre, end = x[holes[a]], factor.ends[hole]
    for b in range(a + 1, len(holes)):
        factor.slopes[end] = upper[a, b] / upper[a, a]
        centre += factor.slopes[end] * x[holes[b]]
        end += 1
    factor.centres[hole], factor.variances[hole] = centre, 1 / upper[a, a]
    factor.ends[hole + 1] = end


@kernel
def _substitute(factor: Factor, centres: Floats) -> Floats:
    values = centres.copy()
    for i in range(len(values) - 1, -1, -1):
        values[i] -= _dot(factor.slopes[factor.ends[i] : factor.ends[i + 1]], values[i + 1 :])
    return values


@kernel
def _covariances(
    factor: Factor, cells: Ints, p: int, order: int, n_rows: int
) -> tuple[Floats, Floats]:
    """Takahashi's recursion: each hole's variance, and the sum of the windows' covariances."""
    size = (order + 1) * p
    # Hole i has the line i % size, which holds its covariances with the holes i, i + 1, ...
    band, sums = np.zeros((size, size)), np.zeros((size, size))
    variances, own = np.empty(len(cells)), np.empty(size)
    for i in range(len(cells) - 1, -1, -1):
        slopes = factor.slopes[factor.ends[i] : factor.ends[i + 1]]
        for b in range(len(slopes)):
            own[b] = 0.0
        for b in range(len(slopes)):
            line = band[(i + 1 + b) % size]
            own[b] -= _dot(slopes[b:], line)
            for k in range(np.uint64(1), np.uint64(len(slopes) - b)):
                own[np.uint64(b) + k] -= slopes[b] * line[k]
        line, row = band[i % size], cells[i] // p
        line[0] = variances[i] = factor.variances[i] - _dot(slopes, own)
        for b in range(len(slopes)):
            line[b + 1] = own[b]
        for first in range(max(row - order, 0), min(row, n_rows - 1) + 1):
            for b in range(len(slopes) + 1):
                if cells[i + b] - first * p < size:
                    sums[cells[i] - first * p, cells[i + b] - first * p] += line[b]
    for a in range(size):
        for b in range(a):
            sums[a, b] = sums[b, a]
    return variances, sums
