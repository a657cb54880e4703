"""The Kalman filter and smoother of a vector autoregression whose cells are seen or missing.

Observed cells are exact, so the state is only the holes of the last few rows, held as a precision
matrix. A row adds its term to that matrix, and the oldest row's holes are eliminated from it. That
is a banded Cholesky factorisation, a row at a time, and the smoother is its back substitution (Rue
and Held, 2005). So a row costs the cube of the holes near it, and not that of the columns times the
lags.

There are p channels. A row's *window* is its lags and then the row itself, as one vector x. With
the running average and the level as s, the autoregression says::

    noise = W x + V s,  which is N(0, Q)

So the row adds Wᵀ Q⁻¹ W to the precision of its window. If the window's holes M hold their means
so far, and P is their precision with that term, the row moves those means by::

    -P⁻¹ (Wᵀ Q⁻¹ noise)_M
"""

from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Shape, Sizes, require, within
from uelm._typing import Floats, Ints
from uelm.kernels.compiler import inlined, kernel, reduction

_MOST_REJECTED = 3  # cells of a row; more are a new state of the plant, and no sensor's fault
_WILD = 30.0  # standard deviations, past which a cell would only poison the averages
# The rows of `State.slow`.
_SUMS = 0
_WEIGHTS = 1


class Recursion(NamedTuple):
    """An autoregression in the form that the filter takes."""

    weights: Floats  # (p, window + 2p): W and V side by side
    pull: Floats  # (window, p): Wᵀ Q⁻¹
    coupling: Floats  # (window, window): Wᵀ Q⁻¹ W
    average_rate: float
    level_rate: float


class State(NamedTuple):
    """All that the rows so far tell about the next one."""

    lags: Annotated[Floats, Finite("lags")]  # the last rows, oldest first, with means at the holes
    holes: Annotated[Ints, Shape("holes")]  # their positions in ``lags``
    precision: Annotated[Floats, Finite("holes", "holes")]  # only the upper triangle counts
    # The two regressors that no hole makes uncertain, as a row of sums and a row of their weights:
    # a running average of the filtered rows, and a level of observed cells.
    slow: Annotated[Floats, Finite(2, "2 * all_channels")]

    def validate(self, sizes: Sizes) -> None:
        next_holes = np.append(self.holes[1:], self.lags.size)
        require(within(self.holes, 0, next_holes), "a remembered hole")


class Factor(NamedTuple):
    """Hole i, given all later ones, is N(centre - slopes · [the next few holes], variance)."""

    centres: Floats
    variances: Floats
    ends: Ints  # hole i has the slopes from ends[i] to ends[i + 1]
    slopes: Floats


class Filtered(NamedTuple):
    """What the filter finds at each of n rows."""

    means: Floats  # (n, p), given this row and the earlier ones
    variances: Floats  # (n, p)
    regressors: Floats  # (n, 2p): the running average and the level
    # These two have no rows unless the filter is given limits.
    expected: Floats  # (n, p): an observed cell's mean, given all else so far
    scores: Floats  # (n, p): the cell's distance from that, in standard deviations


class Smoothed(NamedTuple):
    """What all rows together tell. Means and variances start with the first state's lags."""

    means: Floats  # (lags + n, p)
    variances: Floats  # (lags + n, p)
    regressors: Floats  # (n, 2p)
    covariances: Floats  # (window, window), summed over the rows
    factor: Factor

    def deviations(self, scores: Floats) -> Floats:
        """A random path less the mean one, from a standard normal score for each cell."""
        holes = self.variances > 0
        path = np.zeros(self.means.shape)
        path[holes] = _substitute(self.factor, np.sqrt(self.factor.variances) * scores[holes])
        return path


def run_filter(
    recursion: Recursion, state: State, Z: Floats, limits: Floats | None = None
) -> tuple[Filtered, State]:
    """Filter the rows Z from this state, and return the state after them too.

    With ``limits``, a cell whose score passes its column's limit is treated as a hole.
    """
    if limits is None:
        limits = np.empty(0)
    return _filter(recursion, state, Z, limits, _empty_factor(0, 0))


def run_smoother(recursion: Recursion, state: State, Z: Floats) -> Smoothed:
    """Find the distribution of all the holes of Z, and of the state's, given all the rows."""
    n, p = Z.shape
    lags = state.lags.copy()
    lags[state.holes] = np.nan
    means = np.vstack([lags.reshape(-1, p), Z])
    order = len(means) - n
    holes = np.isnan(means)

    # A hole has at most one slope for each hole of its row and of the next `order` rows.
    counts = holes.sum(axis=1)
    in_reach = np.convolve(counts, np.ones(order + 1, np.int64))[order:]
    factor = _empty_factor(counts.sum(), counts @ in_reach)
    filtered, _ = _filter(recursion, state, Z, np.empty(0), factor)

    means[holes] = _substitute(factor, factor.centres)
    variances = np.zeros(means.shape)
    variances[holes], covariances = _covariances(factor, np.flatnonzero(holes), p, order, n)
    return Smoothed(means, variances, filtered.regressors, covariances, factor)


def _empty_factor(n_holes: int, n_slopes: int) -> Factor:
    ends = np.zeros(n_holes + 1, np.int64)
    return Factor(np.empty(n_holes), np.empty(n_holes), ends, np.empty(n_slopes))


@reduction
def _filter(
    recursion: Recursion, state: State, Z: Floats, limits: Floats, factor: Factor
) -> tuple[Filtered, State]:
    """Run the filter. It judges cells if there are ``limits``, and fills a nonempty ``factor``."""
    n, p = Z.shape
    size = len(recursion.coupling)  # of the window
    n_lagged = size - p
    n_judged = n if len(limits) else 0
    out = Filtered(
        np.empty((n, p)),
        np.zeros((n, p)),
        np.empty((n, 2 * p)),
        np.full((n_judged, p), np.nan),
        np.full((n_judged, p), np.nan),
    )

    # The state, in arrays with room for a window of nothing but holes.
    lags = state.lags.copy()
    slow = state.slow.copy()
    n_old = len(state.holes)
    holes = np.empty(size, np.int64)
    prior = np.empty((size, size))  # the precision of the old holes
    for a in range(n_old):
        holes[a] = state.holes[a]
        for b in range(n_old):
            prior[a, b] = state.precision[a, b]

    # Scratch space.
    row = np.empty(p)
    x = np.empty(size + 2 * p)  # the window, and then s
    noise = np.empty(p)
    shift = np.empty(size)  # of the holes' means
    upper = np.empty((size, size))  # P, and then its triangular factor
    next_prior = np.empty((size, size))
    covariance = np.empty((p, p))  # of the row's holes
    n_factored = 0

    for t in range(n):
        for j in range(2 * p):
            x[size + j] = out.regressors[t, j] = slow[_SUMS, j] / (slow[_WEIGHTS, j] + 1)
        for j in range(p):
            row[j] = Z[t, j]

        # Update the holes. If a cell is then rejected, do so again without it.
        n_holes = n_leaving = 0
        for attempt in range(_MOST_REJECTED + 1):
            n_holes, n_leaving = _set_up(recursion, lags, row, x, holes, n_old, prior, upper)
            _residual(recursion, x, noise)
            for a in range(n_holes):
                shift[a] = -_dot(recursion.pull[holes[a]], noise)
            _solve(upper, shift, n_holes, n_leaving, next_prior)
            for a in range(n_holes):
                x[holes[a]] += shift[a]
            if not n_judged:
                break
            _residual(recursion, x, noise)
            worst = _judge(recursion, row, noise, holes[:n_holes], upper, shift, limits, out, t)
            if worst < 0 or attempt == _MOST_REJECTED:
                break
            row[worst] = np.nan

        # Record the row's results.
        _invert_corner(upper, n_old, n_holes, covariance)
        for a in range(n_old, n_holes):
            out.variances[t, holes[a] - n_lagged] = covariance[a - n_old, a - n_old]
        for j in range(p):
            out.means[t, j] = x[n_lagged + j]
        if len(factor.centres):
            for a in range(n_holes if t == n - 1 else n_leaving):
                _add_to_factor(factor, n_factored, upper, a, x, holes[:n_holes])
                n_factored += 1

        # Move on by one row.
        for j in range(p):
            value = min(max(x[n_lagged + j], -_WILD), _WILD)
            is_seen = not np.isnan(row[j])
            slow[_SUMS, j] += value - recursion.average_rate * slow[_SUMS, j]
            slow[_WEIGHTS, j] += 1 - recursion.average_rate * slow[_WEIGHTS, j]
            slow[_SUMS, p + j] += is_seen * value - recursion.level_rate * slow[_SUMS, p + j]
            slow[_WEIGHTS, p + j] += is_seen - recursion.level_rate * slow[_WEIGHTS, p + j]
        n_old = n_holes - n_leaving
        prior, next_prior = next_prior, prior
        for a in range(n_old):
            holes[a] = holes[a + n_leaving] - p
        for j in range(n_lagged):
            lags[j] = x[j + p]

    precision = np.zeros((n_old, n_old))
    for a in range(n_old):
        for b in range(a, n_old):
            precision[a, b] = prior[a, b]
    return out, State(lags, holes[:n_old].copy(), precision, slow)


@inlined
def _set_up(  # noqa: PLR0917
    recursion: Recursion,
    lags: Floats,
    row: Floats,
    x: Floats,
    holes: Ints,
    n_old: int,
    prior: Floats,
    upper: Floats,
) -> tuple[int, int]:
    """Write the window into ``x``, the row's holes after the old ``holes``, and P into ``upper``.

    Returns the number of the window's holes, and that of its oldest row's, which then leave.
    """
    n_holes = n_old
    for j in range(len(lags)):
        x[j] = lags[j]
    for j in range(len(row)):
        x[len(lags) + j] = row[j]
        if np.isnan(row[j]):
            x[len(lags) + j] = 0.0
            holes[n_holes] = len(lags) + j
            n_holes += 1
    n_leaving = 0
    for a in range(n_holes):
        n_leaving += holes[a] < len(row)
        for b in range(a, n_holes):
            known = prior[a, b] if b < n_old else 0.0
            upper[a, b] = known + recursion.coupling[holes[a], holes[b]]
    return n_holes, n_leaving


@reduction
def _dot(a: Floats, b: Floats) -> float:
    """The inner product of ``a`` with the start of ``b``."""
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inlined
def _residual(recursion: Recursion, x: Floats, noise: Floats) -> None:
    """Set ``noise`` to W x + V s."""
    for j in range(len(noise)):
        noise[j] = _dot(recursion.weights[j], x)


@inlined
def _solve(upper: Floats, right: Floats, size: int, n_leaving: int, rest: Floats) -> None:
    """Solve P y = ``right`` in place, by Gaussian elimination of P's ``upper`` triangle.

    On the way, ``rest`` gets the precision that is left once the first ``n_leaving`` holes are
    integrated out, which is their Schur complement.
    """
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
def _invert_corner(upper: Floats, start: int, size: int, covariance: Floats) -> None:
    """Write the covariance of the holes from ``start`` on, given the eliminated precision."""
    for a in range(size - 1, start - 1, -1):
        for b in range(size - 1, a - 1, -1):
            total = 1.0 if a == b else 0.0
            for c in range(a + 1, size):
                total -= upper[a, c] * covariance[b - start, c - start]
            entry = total / upper[a, a]
            covariance[a - start, b - start] = entry
            covariance[b - start, a - start] = entry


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
    """Score each observed cell of row t as if it were one more hole.

    Returns the column that is furthest past its limit, or -1 if none is past it.
    """
    worst = -1
    excess = 1.0
    for j in range(len(row)):
        if np.isnan(row[j]):
            continue
        # The cell's precision once the holes are integrated out.
        cell = len(recursion.coupling) - len(row) + j
        precision = recursion.coupling[cell, cell]
        for a in range(len(holes)):
            scratch[a] = recursion.coupling[cell, holes[a]]
        for a in range(len(holes)):
            precision -= scratch[a] ** 2 / upper[a, a]
            for b in range(a + 1, len(holes)):
                scratch[b] -= scratch[a] * upper[a, b] / upper[a, a]

        distance = _dot(recursion.pull[cell], noise) / precision
        out.expected[t, j] = row[j] - distance
        out.scores[t, j] = distance * np.sqrt(precision)
        if abs(out.scores[t, j]) > excess * limits[j]:
            worst = j
            excess = abs(out.scores[t, j]) / limits[j]
    return worst


@inlined
def _add_to_factor(  # noqa: PLR0917
    factor: Factor, hole: int, upper: Floats, a: int, x: Floats, holes: Ints
) -> None:
    """Record the window's hole ``a``, given its later holes, as the factor's entry ``hole``."""
    centre = x[holes[a]]
    end = factor.ends[hole]
    for b in range(a + 1, len(holes)):
        factor.slopes[end] = upper[a, b] / upper[a, a]
        centre += factor.slopes[end] * x[holes[b]]
        end += 1
    factor.centres[hole] = centre
    factor.variances[hole] = 1 / upper[a, a]
    factor.ends[hole + 1] = end


@kernel
def _substitute(factor: Factor, centres: Floats) -> Floats:
    """From the last hole to the first, set value = centre - slopes · [the next few values]."""
    values = centres.copy()
    for i in range(len(values) - 1, -1, -1):
        values[i] -= _dot(factor.slopes[factor.ends[i] : factor.ends[i + 1]], values[i + 1 :])
    return values


@kernel
def _covariances(
    factor: Factor, cells: Ints, p: int, order: int, n_rows: int
) -> tuple[Floats, Floats]:
    """Each hole's variance, and the sum of the windows' covariances, by Takahashi's recursion.

    ``cells`` holds each hole's flat position. For hole i and the holes J after it, with its slopes
    b and its conditional variance v::

        Σ[i, J] = -b Σ[J, J]        Σ[i, i] = v - b · Σ[i, J]
    """
    size = (order + 1) * p
    # Hole i has the line i % size, which holds its covariances with the holes i, i + 1, ...
    band = np.zeros((size, size))
    with_later = np.empty(size)  # Σ[i, J]
    variances = np.empty(len(cells))
    sums = np.zeros((size, size))
    for i in range(len(cells) - 1, -1, -1):
        slopes = factor.slopes[factor.ends[i] : factor.ends[i + 1]]
        for b in range(len(slopes)):
            with_later[b] = 0.0
        for b in range(len(slopes)):
            line = band[(i + 1 + b) % size]
            with_later[b] -= _dot(slopes[b:], line)
            for k in range(np.uint64(1), np.uint64(len(slopes) - b)):
                with_later[np.uint64(b) + k] -= slopes[b] * line[k]
        line = band[i % size]
        line[0] = variances[i] = factor.variances[i] - _dot(slopes, with_later)
        for b in range(len(slopes)):
            line[b + 1] = with_later[b]

        # Add the line to each window that holds hole i. `first` is that window's first row.
        row = cells[i] // p
        for first in range(max(row - order, 0), min(row, n_rows - 1) + 1):
            for b in range(len(slopes) + 1):
                if cells[i + b] - first * p < size:
                    sums[cells[i] - first * p, cells[i + b] - first * p] += line[b]
    for a in range(size):
        for b in range(a):
            sums[a, b] = sums[b, a]
    return variances, sums
