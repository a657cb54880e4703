"""Expectation-maximisation for a Gaussian mixture on rows with holes.

The method is EM (Dempster, Laird and Rubin 1977), as Ghahramani and Jordan (1994) apply it to
mixtures with missing values. Let w be a row's weight, r a component's responsibility for it, and μ
the component's current mean. The E-step sums, for each component::

    count = Σ w r        sum = Σ w r E[x - μ]        scatter = Σ w r E[(x - μ)(x - μ)ᵀ]

The expectations are over the row's holes, given its observed cells. With u = (x - μ, 1), all three
are blocks of one matrix of size p + 1, Σ w r E[u uᵀ], which the code calls the *moments*.

`run_em` is the entry. The E-step (`summarise`) maps chunks of rows to `Statistics`, which add up,
and the M-step (`maximise`) sees only their total. `OneGaussianStep` is a quicker E-step for a
single Gaussian on many rows.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.density.belief import Belief, HoledRows, Mixture, find_holes
from uelm.density.conditioning import condition, rows_per_belief, sweep
from uelm.engine.threads import ordered_map, row_slices
from uelm.kernels.compiler import inlined, kernel
from uelm.kernels.lanes import aligned_lanes, lane_count, lane_sum, load, splat, store

_WIDTH = lane_count(np.float64)
_TINY = 1e-12  # keeps a component that no row chose from dividing by zero
_CHUNK_WORK = 4096  # rows times components: enough to pay for a chunk's calls, and to share out
_FEWEST_CHUNK_ROWS = 1024
_QUEUED_ROWS = 128  # whose outer products become one matrix product, within the cache
ONE_GAUSSIAN_STEP_ROWS = 10_000  # fewer would never repay compiling `OneGaussianStep`

Parameters = TypeVar("Parameters")


class WeightedRows(NamedTuple):
    """One chunk of the rows that EM fits."""

    rows: HoledRows
    weights: Floats  # (n,)

    def in_order(self) -> "WeightedRows":
        """Sort the rows as the kernels visit them, so that the processor can read ahead."""
        values, holes, n_holes, order, ranges = self.rows
        rows = HoledRows(
            values=values.take(order, 0),
            holes=holes.take(order, 0),
            n_holes=n_holes[order],
            order=np.arange(len(order)),
            ranges=ranges.take(order, 1) if ranges.size else ranges,
        )
        return WeightedRows(rows, self.weights[order])


@dataclass(frozen=True)
class Statistics:
    """The E-step's weighted sums over rows, taken about each component's current mean."""

    log_likelihood: float
    counts: Floats  # (K,)
    sums: Floats  # (K, p)
    scatters: Floats  # (K, p, p)

    @classmethod
    def of(cls, moments: Floats, log_likelihood: float) -> "Statistics":
        """Symmetrise the moments, of shape (K, p + 1, p + 1), and cut them into their blocks."""
        moments = (moments + moments.mT) / 2
        return cls(
            log_likelihood,
            counts=moments[:, -1, -1],
            sums=moments[:, -1, :-1],
            scatters=moments[:, :-1, :-1],
        )

    @property
    def mean_log_likelihood(self) -> float:
        """The log-likelihood per unit of weight."""
        return float(self.log_likelihood / self.counts.sum())

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.log_likelihood + other.log_likelihood,
            self.counts + other.counts,
            self.sums + other.sums,
            self.scatters + other.scatters,
        )


@dataclass(frozen=True)
class Prior:
    """How the M-step regularises each covariance. The default leaves maximum likelihood."""

    floor: float = 0.0  # added to every variance
    strength: float = 0.0  # how many rows' worth of `covariance` each component also sees
    covariance: Floats | float = 0.0  # (p, p)


@dataclass(frozen=True)
class EMRun(Generic[Parameters]):
    """The parameters that EM ended at, and its path there."""

    mixture: Parameters
    log_likelihoods: list[float]  # per unit of weight, at the start of each step
    converged: bool


def split_rows(X: Cells, weights: Floats, n_components: int) -> list[WeightedRows]:
    """Cut rows into chunks of a size that suits so many components, and list their holes."""

    def prepare(rows: slice) -> WeightedRows:
        return WeightedRows(find_holes(X[rows]), np.array(weights[rows], dtype=np.float64))

    wanted = max(_CHUNK_WORK // n_components, _FEWEST_CHUNK_ROWS)
    size = min(rows_per_belief(X.shape[1], n_components), wanted)
    return list(ordered_map(prepare, row_slices(len(X), size)))


def run_em(
    start: Mixture,
    chunks: list[WeightedRows],
    prior: Prior,
    max_iter: int,
    tol: float,
    *,
    cutoff: float = 0.0,
) -> EMRun[Mixture]:
    """Fit a Gaussian mixture to the chunks that `split_rows` made.

    A row does not count toward a component that has less than ``cutoff`` times the responsibility
    of its likeliest one.
    """
    e_step = _choose_e_step(chunks, len(start.weights), cutoff)

    def step(mixture: Mixture) -> tuple[Mixture, float]:
        statistics = e_step(mixture)
        return maximise(mixture, statistics, prior), statistics.mean_log_likelihood

    return iterate(step, start, max_iter, tol)


def iterate(
    step: Callable[[Parameters], tuple[Parameters, float]],
    start: Parameters,
    max_iter: int,
    tol: float,
) -> EMRun[Parameters]:
    """Run EM for any model, until the mean log-likelihood changes by less than ``tol``.

    ``step`` returns the next parameters, and the mean log-likelihood of those that it was given.
    """
    parameters = start
    path: list[float] = []
    for _ in range(max_iter):
        parameters, log_likelihood = step(parameters)
        path.append(log_likelihood)
        if len(path) > 1 and abs(path[-1] - path[-2]) < tol:
            return EMRun(parameters, path, converged=True)
    return EMRun(parameters, path, converged=False)


def _choose_e_step(
    chunks: list[WeightedRows], n_components: int, cutoff: float
) -> Callable[[Mixture], Statistics]:
    """Prepare the chunks once, and return the function that takes an E-step over all of them."""
    is_long = sum(len(chunk.weights) for chunk in chunks) >= ONE_GAUSSIAN_STEP_ROWS
    has_ranges = any(chunk.rows.ranges.size for chunk in chunks)
    if n_components == 1 and is_long and not has_ranges:
        return OneGaussianStep(chunks)
    sorted_chunks = [chunk.in_order() for chunk in chunks]

    def e_step(mixture: Mixture) -> Statistics:
        def of_chunk(chunk: WeightedRows) -> Statistics:
            belief, log_likelihood = condition(mixture, chunk.rows, cutoff)
            return summarise(mixture, belief, log_likelihood, chunk.weights)

        return reduce(operator.add, ordered_map(of_chunk, sorted_chunks))

    return e_step


def maximise(previous: Mixture, statistics: Statistics, prior: Prior) -> Mixture:
    """Take the M-step, from sums about the means of ``previous``.

    For each component, with shift = sum / count::

        weight ∝ count
        μ ← μ + shift
        Σ ← (scatter - count · shift shiftᵀ + strength · Σ_prior) / (count + strength) + floor · I
    """
    counts = statistics.counts + _TINY * statistics.counts.sum()
    shifts = statistics.sums / counts[:, None]
    scatters = statistics.scatters - counts[:, None, None] * (shifts[..., None] * shifts[:, None])
    pooled = scatters + prior.strength * prior.covariance
    covariances = pooled / (counts + prior.strength)[:, None, None]
    floor = prior.floor * np.eye(shifts.shape[1])
    return Mixture(counts / counts.sum(), previous.means + shifts, covariances + floor)


def summarise(
    mixture: Mixture, belief: Belief, log_likelihood: Floats, weights: Floats
) -> Statistics:
    """Take the E-step on one chunk, given what `condition` returned for it under this mixture."""
    n_components, p = mixture.means.shape
    moments = np.zeros((n_components, p + 1, p + 1))
    queue = np.empty((n_components, _QUEUED_ROWS, p + 1))
    n_queued = np.zeros(n_components, np.uint64)
    products = np.empty((p + 1, p + 1))
    _add_moments(belief, mixture.means, weights, queue, n_queued, products, moments)
    return Statistics.of(moments, float(weights @ log_likelihood))


@kernel
def _add_moments(  # noqa: PLR0917
    belief: Belief,
    means: Floats,
    weights: Floats,
    queue: Floats,
    n_queued: Ints,
    products: Floats,
    result: Floats,
) -> None:
    """Add each component's Σ w r E[u uᵀ] to ``result``, of shape (K, p + 1, p + 1).

    E[u uᵀ] is E[u] E[u]ᵀ plus the covariance of the holes. The vectors √(w r) E[u] wait in their
    component's ``queue`` until one matrix product can add all their outer products. A covariance
    is added twice below the diagonal and not above it, so the result needs symmetrising.
    """
    values, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, component, offset, moments, _ = belief
    p = means.shape[1]
    for i in order:
        d = np.uint64(n_holes[i])  # unsigned indices need no sign tests
        for atom in range(first[i], first[i] + count[i]):
            k = np.uint64(component[atom])
            start = np.uint64(offset[atom])
            row_start = start + d  # of row a of the atom's packed covariance
            share = weights[i] * weight[atom]
            slot = n_queued[k]
            root = np.sqrt(share)
            for j in range(p):
                queue[k, slot, j] = root * (values[i, j] - means[k, j])
            queue[k, slot, p] = root
            for a in range(d):
                column = holes[i, a]
                queue[k, slot, column] = root * (moments[start + a] - means[k, column])
                for b in range(a):
                    result[k, column, holes[i, b]] += 2 * share * moments[row_start + b]
                result[k, column, column] += share * moments[row_start + a]
                row_start += a + np.uint64(1)
            n_queued[k] += 1
            if n_queued[k] == queue.shape[1]:
                _flush_queue(queue, k, n_queued, products, result)
    for leftover in range(np.uint64(len(means))):
        if n_queued[leftover]:
            _flush_queue(queue, leftover, n_queued, products, result)


@inlined
def _flush_queue(queue: Floats, k: Any, n_queued: Ints, products: Floats, result: Floats) -> None:
    """Add the outer products of component k's queued vectors to its result, and empty its queue."""
    rows = queue[k, : n_queued[k]]
    n_queued[k] = 0
    np.dot(rows.T, rows, products)
    for i in range(len(products)):
        for j in range(len(products)):
            result[k, i, j] += products[i, j]


class OneGaussianStep:
    """The E-step of a single Gaussian, which multiplies a row's observed cells only once.

    Let x be a row, set to zero at its holes M, and Λ the precision. The holes have::

        covariance C = Λ_MM⁻¹        mean m = C (Λμ - Λx)_M

    With m set to zero at the observed cells, the whole row's second moment is
    x xᵀ + m xᵀ + x mᵀ + m mᵀ + C. The sum of x xᵀ never changes, so a step costs |M| · p a row
    where a mixture's costs p². The rows' Mahalanobis terms add up to trace(Λ · scatter) less the
    number of holes, so the log-likelihood needs no work of p² a row either.
    """

    def __init__(self, chunks: Sequence[WeightedRows]) -> None:
        self.chunks = list(ordered_map(_SortedRows.of, chunks))
        self.observed_moments = sum(ordered_map(_observed_moments, chunks))
        self.n_holes = sum(chunk.weights @ chunk.n_holes for chunk in self.chunks)

    def __call__(self, gaussian: Mixture) -> Statistics:
        (mean,) = gaussian.means
        (precision,) = gaussian.precisions
        p = len(mean)
        padded = aligned_lanes((p, math.ceil(p / _WIDTH)), np.float64).reshape(p, -1)
        padded[:, :p] = precision
        padded[:, p:] = 0
        sums = ordered_map(partial(_sums_of_holes, padded, precision @ mean), self.chunks)
        halves, log_determinants = zip(*sums, strict=True)
        half = sum(halves)

        # So far the moments are those of (x, 1). This matrix maps that to u = (x - μ, 1).
        centring = np.eye(p + 1)
        centring[:p, p] = -mean
        moments = centring @ (self.observed_moments + half + np.transpose(half)) @ centring.T

        total_weight = moments[p, p]
        distances = np.vdot(precision, moments[:p, :p]) - self.n_holes
        constant = (p * total_weight - self.n_holes) * math.log(math.tau)
        deviance = sum(log_determinants) + distances + constant
        log_likelihood = total_weight * gaussian.log_scales[0] - deviance / 2
        return Statistics.of(moments[None], float(log_likelihood))


class _SortedRows(NamedTuple):
    """A chunk's rows, sorted by rising number of holes."""

    values: Floats  # flat: row after row, and then zeros, so that lanes may read past the last one
    holes: Ints  # (n, the most holes in a row)
    n_holes: Ints  # (n,)
    weights: Floats  # (n,)

    @classmethod
    def of(cls, chunk: WeightedRows) -> "_SortedRows":
        rows, weights = chunk
        n, p = rows.values.shape
        values = aligned_lanes((n * p // _WIDTH + 2,), np.float64).ravel()
        rows.values.take(rows.order, axis=0, out=values[: n * p].reshape(n, p), mode="clip")
        values[n * p :] = 0
        holes = rows.holes[:, : rows.n_holes.max()].take(rows.order, axis=0)
        return cls(values, holes, rows.n_holes[rows.order], weights[rows.order])


def _observed_moments(chunk: WeightedRows) -> Floats:
    """Return Σ w (x, 1)(x, 1)ᵀ, of shape (p + 1, p + 1), with x zero at the holes."""
    rows, weights = chunk
    sums = (weights @ rows.values)[None]
    products = (rows.values.T * weights) @ rows.values
    return np.block([[products, sums.T], [sums, weights.sum()]])


def _sums_of_holes(
    precision: Floats, precision_mean: Floats, rows: _SortedRows
) -> tuple[Floats, float]:
    """Return a matrix H such that the holes add H + Hᵀ to the moments, and Σ w log|Λ_MM|.

    ``precision`` is Λ with its rows padded to whole lanes, and ``precision_mean`` is Λμ.
    """
    p = len(precision_mean)
    most_holes = rows.holes.shape[1]
    with_observed = aligned_lanes((precision.size // _WIDTH,), np.float64).reshape(precision.shape)
    with_observed[:] = 0
    half = np.zeros((p + 1, p + 1))
    # The first of these two holds the matrix to sweep, and the second is room for its column.
    swept = aligned_lanes((2, (most_holes + 1) * (most_holes + 2) // 2), np.float64)
    log_determinants = _add_holes(
        rows, precision, precision_mean, swept, swept[1], with_observed, half
    )
    half[:p, :p] += with_observed[:, :p]
    return half, log_determinants


@kernel
def _add_holes(  # noqa: PLR0917
    rows: _SortedRows,
    precision: Floats,
    precision_mean: Floats,
    swept: Floats,
    column: Floats,
    with_observed: Floats,
    among_holes: Floats,
) -> float:
    """Add up the holes' part of the moments, and return Σ w log|Λ_MM|.

    ``with_observed``, shaped as the padded precision, gains Σ w m xᵀ. ``among_holes``, of shape
    (p + 1, p + 1), gains the lower triangle of Σ w (m mᵀ + C) with its diagonal halved, and Σ w m
    in its last column.
    """
    values, holes, n_holes, weights = rows
    n = len(n_holes)
    p = len(precision_mean)
    one = np.uint64(1)  # a plain 1 or 0 would make the indices signed, so zero is `one - one`
    start = 0
    log_determinants = 0.0
    while start < n:
        # Take a batch: the next rows that have equally many holes, at most one for each lane.
        d = np.uint64(n_holes[start])
        size = 0
        while size < _WIDTH and start + size < n and n_holes[start + size] == n_holes[start]:
            size += 1

        # Pack Λ_MM, bordered by (Λμ - Λx)_M, into each lane. Idle lanes repeat the first row.
        border = d * (d + one) >> one
        for lane in range(np.uint64(_WIDTH)):
            i = np.uint64(start) + (lane if lane < size else one - one)
            row_start = one - one
            for a in range(d):
                j = holes[i, a]
                total = splat(values, 0.0)
                for c in range(0, p, _WIDTH):
                    total += load(precision, (j, c)) * load(values, (np.int64(i) * p + c,))
                swept[0, border + a, lane] = precision_mean[j] - lane_sum(total)
                for b in range(a + one):
                    swept[0, row_start + b, lane] = precision[j, holes[i, b]]
                row_start += a + one
        store(swept, (0, border + d, 0), splat(values, 0.0))

        # Sweeping leaves -C, bordered by m. Each lane's log|Λ_MM| is kept in column[0].
        store(column, (0, 0), sweep(swept, 0, np.int64(d), column))  # type: ignore[arg-type]
        for lane in range(np.uint64(size)):
            i = np.uint64(start) + lane
            row_start = one - one
            weight = weights[i]
            log_determinants += weight * column[0, lane]
            for a in range(d):
                j = holes[i, a]
                mean = swept[0, border + a, lane]
                weighted_mean = weight * mean
                for c in range(0, p, _WIDTH):
                    product = weighted_mean * load(values, (np.int64(i) * p + c,))
                    store(with_observed, (j, c), load(with_observed, (j, c)) + product)
                for b in range(a):
                    other_mean = swept[0, border + b, lane]
                    covariance = -swept[0, row_start + b, lane]
                    among_holes[j, holes[i, b]] += weighted_mean * other_mean + weight * covariance
                square = weighted_mean * mean - weight * swept[0, row_start + a, lane]
                among_holes[j, j] += square / 2
                among_holes[j, np.uint64(p)] += weighted_mean
                row_start += a + one
        start += size
    return log_determinants
