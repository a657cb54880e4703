"""Expectation-maximisation: the E-step maps chunks to sums, and the M-step sees only the sums.

The E-step of a single Gaussian, which need not multiply a row's observed cells again.

With x set to zero at the holes M, their mean is C (Λμ - Λx)_M, where C is the inverse of Λ_MM. The
sum of x xᵀ never changes, so a step costs |M| · p a row where a mixture's costs p². The rows'
Mahalanobis terms add up to trace(Λ · scatter) less the number of holes.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, HoledRows, Mixture, find_holes
from uelm.density.conditioning import condition, rows_per_belief, sweep
from uelm.engine.threads import ordered_map, row_slices
from uelm.kernels.compiler import inlined, kernel
from uelm.kernels.lanes import aligned_lanes, lane_count, lane_sum, load, splat, store

_WIDTH = lane_count(np.float64)


class _SortedRows(NamedTuple):
    """Standardised rows by rising number of holes."""

    values: Floats  # row after row, and then room for the last one's lanes
    holes: Ints
    n_holes: Ints
    weights: Floats

    @classmethod
    def of(cls, rows: HoledRows, weights: Floats) -> "_SortedRows":
        (n, p), order = rows.values.shape, rows.order
        values = aligned_lanes((n * p // _WIDTH + 2,), np.float64).ravel()
        rows.values.take(order, 0, values[: n * p].reshape(n, p), "clip")
        values[n * p :] = 0
        holes = rows.holes[:, : rows.n_holes.max()].take(order, 0)
        return cls(values, holes, rows.n_holes[order], weights[order])


class OneGaussianStep:
    def __init__(self, chunks: Sequence[tuple[HoledRows, Floats]]) -> None:
        self.chunks = list(ordered_map(lambda chunk: _SortedRows.of(*chunk), chunks))
        self.observed = sum(ordered_map(lambda chunk: _observed_moments(*chunk), chunks))
        self.n_holes = sum(chunk.weights @ chunk.n_holes for chunk in self.chunks)

    def __call__(self, gaussian: Mixture) -> tuple[Floats, float]:
        """Σ weight · E[u uᵀ] where u = (x - μ, 1), and the log-likelihood."""
        (mean,), (precision,), p = gaussian.means, gaussian.precisions, gaussian.means.size
        padded = aligned_lanes((p, -(-p // _WIDTH)), np.float64).reshape(p, -1)
        padded[:, :p], padded[:, p:] = precision, 0
        each = ordered_map(partial(_sums_of_holes, padded, precision @ mean), self.chunks)
        half, logs = map(sum, zip(*each, strict=True))
        shift = np.eye(p + 1)
        shift[:p, p] = -mean
        moments = shift @ (self.observed + half + np.transpose(half)) @ shift.T
        distances = np.vdot(precision, moments[:p, :p]) - self.n_holes
        constant = (p * moments[p, p] - self.n_holes) * math.log(math.tau)
        log_likelihood = moments[p, p] * gaussian.log_scales[0] - (logs + distances + constant) / 2
        return moments[None], float(log_likelihood)


def _observed_moments(rows: HoledRows, weights: Floats) -> Floats:
    sums = (weights @ rows.values)[None]
    return np.block([[(rows.values.T * weights) @ rows.values, sums.T], [sums, weights.sum()]])


def _sums_of_holes(precision: Floats, pulls: Floats, rows: _SortedRows) -> tuple[Floats, float]:
    """What the holes add to the moments, but for its transpose, and Σ weight · log|Λ_MM|."""
    p, d = len(pulls), rows.holes.shape[1]
    with_values, half = (
        aligned_lanes((precision.size // _WIDTH,), np.float64),
        np.zeros((p + 1, p + 1)),
    )
    with_values = with_values.reshape(precision.shape)
    with_values[:] = 0
    swept = aligned_lanes((2, (d + 1) * (d + 2) // 2), np.float64)
    logs = _add_holes(rows, precision, pulls, swept, swept[1], with_values, half)
    half[:p, :p] += with_values[:, :p]
    return half, logs


@kernel
def _add_holes(
    rows: _SortedRows,
    precision: Floats,
    pulls: Floats,
    swept: Floats,
    column: Floats,
    with_values: Floats,
    among_holes: Floats,
) -> float:
    values, holes, n_holes, weights = rows
    n, p, one, start, logs = len(n_holes), len(pulls), np.uint64(1), 0, 0.0
    while start < n:
        d, size = np.uint64(n_holes[start]), 0
        while size < _WIDTH and start + size < n and n_holes[start + size] == n_holes[start]:
            size += 1
        means = d * (d + one) >> one
        for lane in range(np.uint64(_WIDTH)):
            i, cell = np.uint64(start) + (lane if lane < size else one - one), one - one
            for a in range(d):
                j, total = holes[i, a], splat(values, 0.0)
                for c in range(0, p, _WIDTH):
                    total += load(precision, (j, c)) * load(values, (np.int64(i) * p + c,))
                swept[0, means + a, lane] = pulls[j] - lane_sum(total)
                for b in range(a + one):
                    swept[0, cell + b, lane] = precision[j, holes[i, b]]
                cell += a + one
        store(swept, (0, means + d, 0), splat(values, 0.0))
        store(column, (0, 0), sweep(swept, 0, np.int64(d), column))  # type: ignore[arg-type]
        for lane in range(np.uint64(size)):
            i, cell = np.uint64(start) + lane, one - one
            weight = weights[i]
            logs += weight * column[0, lane]
            for a in range(d):
                j, mean = holes[i, a], swept[0, means + a, lane]
                share = weight * mean
                for c in range(0, p, _WIDTH):
                    product = share * load(values, (np.int64(i) * p + c,))
                    store(with_values, (j, c), load(with_values, (j, c)) + product)
                for b in range(a):
                    other, spread = swept[0, means + b, lane], -swept[0, cell + b, lane]
                    among_holes[j, holes[i, b]] += share * other + weight * spread
                among_holes[j, j] += (share * mean - weight * swept[0, cell + a, lane]) / 2
                among_holes[j, np.uint64(p)] += share
                cell += a + one
        start += size
    return logs


_TINY = 1e-12  # keeps a component that no row chose from dividing by zero
_CHUNK_WORK = 4096  # rows times components: enough to pay for a chunk's calls, and to share out
_FEWEST_CHUNK_ROWS = 1024
_QUEUED_ROWS = 128  # whose outer products become one matrix product, within the cache
ROWS_FOR_OWN_KERNEL = 10_000  # of one Gaussian; fewer would never repay its compiling

Parameters = TypeVar("Parameters")


class WeightedRows(NamedTuple):
    rows: HoledRows
    weights: Floats

    def in_order(self) -> "WeightedRows":
        """Laid out as the kernels visit them, so that the processor can read ahead."""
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
    """Weighted sums over rows, taken about each component's current mean."""

    log_likelihood: float
    counts: Floats  # (K,)
    sums: Floats  # (K, p)
    scatters: Floats  # (K, p, p)

    @classmethod
    def of(cls, moments: Floats, log_likelihood: float) -> "Statistics":
        """From each component's Σ weight · E[u uᵀ], where u = (x - μ, 1)."""
        moments = (moments + moments.mT) / 2
        return cls(log_likelihood, moments[:, -1, -1], moments[:, -1, :-1], moments[:, :-1, :-1])

    @property
    def mean_log_likelihood(self) -> float:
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
    """Each covariance also sees ``strength`` rows of ``covariance``, and gains ``floor`` · I."""

    floor: float = 0.0
    strength: float = 0.0
    covariance: Floats | float = 0.0


@dataclass(frozen=True)
class EMRun(Generic[Parameters]):
    mixture: Parameters
    log_likelihoods: list[float]  # per unit of weight, at the start of each step
    converged: bool


def split_rows(X: Floats, weights: Floats, n_components: int) -> list[WeightedRows]:
    def prepare(rows: slice) -> WeightedRows:
        return WeightedRows(find_holes(X[rows]), np.array(weights[rows], dtype=np.float64))

    wanted = max(_CHUNK_WORK // n_components, _FEWEST_CHUNK_ROWS)
    size = min(rows_per_belief(X.shape[1], n_components), wanted)
    return list(ordered_map(prepare, row_slices(len(X), size)))


def iterate(
    step: Callable[[Parameters], tuple[Parameters, float]],
    start: Parameters,
    max_iter: int,
    tol: float,
) -> EMRun[Parameters]:
    """EM for any model: step until the mean log-likelihood changes by less than ``tol``."""
    parameters, path = start, list[float]()
    for _ in range(max_iter):
        parameters, log_likelihood = step(parameters)
        path.append(log_likelihood)
        if len(path) > 1 and abs(path[-1] - path[-2]) < tol:
            return EMRun(parameters, path, converged=True)
    return EMRun(parameters, path, converged=False)


def run_em(
    start: Mixture,
    chunks: list[WeightedRows],
    prior: Prior,
    max_iter: int,
    tol: float,
    cutoff: float = 0.0,
) -> EMRun[Mixture]:
    expect = _e_step(chunks, len(start.weights), cutoff)

    def step(mixture: Mixture) -> tuple[Mixture, float]:
        statistics = expect(mixture)
        return maximise(mixture, statistics, prior), statistics.mean_log_likelihood

    return iterate(step, start, max_iter, tol)


def _e_step(
    chunks: list[WeightedRows], n_components: int, cutoff: float
) -> Callable[[Mixture], Statistics]:
    is_long = sum(len(chunk.weights) for chunk in chunks) >= ROWS_FOR_OWN_KERNEL
    if n_components == 1 and is_long and not any(chunk.rows.ranges.size for chunk in chunks):
        quick = OneGaussianStep(chunks)
        return lambda gaussian: Statistics.of(*quick(gaussian))
    chunks = [chunk.in_order() for chunk in chunks]

    def expect(mixture: Mixture, chunk: WeightedRows) -> Statistics:
        return summarise(mixture, *condition(mixture, chunk.rows, cutoff), chunk.weights)

    return lambda mixture: reduce(operator.add, ordered_map(partial(expect, mixture), chunks))


def summarise(
    mixture: Mixture, belief: Belief, log_likelihood: Floats, weights: Floats
) -> Statistics:
    n_components, p = mixture.means.shape
    moments = np.zeros((n_components, p + 1, p + 1))
    queue, queued = np.empty((n_components, _QUEUED_ROWS, p + 1)), np.zeros(n_components, np.uint64)
    _moments(belief, mixture.means, weights, queue, queued, np.empty_like(moments[0]), moments)
    return Statistics.of(moments, float(weights @ log_likelihood))


def maximise(previous: Mixture, statistics: Statistics, prior: Prior) -> Mixture:
    counts = statistics.counts + _TINY * statistics.counts.sum()
    shifts = statistics.sums / counts[:, None]
    scatters = statistics.scatters - counts[:, None, None] * (shifts[..., None] * shifts[:, None])
    pooled = scatters + prior.strength * prior.covariance
    covariances = pooled / (counts + prior.strength)[:, None, None]
    floor = prior.floor * np.eye(shifts.shape[1])
    return Mixture(counts / counts.sum(), previous.means + shifts, covariances + floor)


@kernel
def _moments(
    belief: Belief,
    means: Floats,
    weights: Floats,
    queue: Floats,
    queued: Ints,
    products: Floats,
    result: Floats,
) -> None:
    """Σ weight · E[u uᵀ] for each component, where u = (x - μ, 1), up to symmetrising."""
    values, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, component, offset, moments, _ = belief
    p = means.shape[1]
    for i in order:
        d = np.uint64(n_holes[i])  # unsigned indices need no sign tests
        for atom in range(first[i], first[i] + count[i]):
            k, start = np.uint64(component[atom]), np.uint64(offset[atom])
            cell = start + d
            share, slot = weights[i] * weight[atom], queued[k]
            root = np.sqrt(share)
            for j in range(p):
                queue[k, slot, j] = root * (values[i, j] - means[k, j])
            queue[k, slot, p] = root
            for a in range(d):
                column = holes[i, a]
                queue[k, slot, column] = root * (moments[start + a] - means[k, column])
                for b in range(a):
                    result[k, column, holes[i, b]] += 2 * share * moments[cell + b]
                result[k, column, column] += share * moments[cell + a]
                cell += a + np.uint64(1)
            queued[k] += 1
            if queued[k] == queue.shape[1]:
                _add_products(queue, k, queued, products, result)
    for own in range(np.uint64(len(means))):
        if queued[own]:
            _add_products(queue, own, queued, products, result)


@inlined
def _add_products(queue: Floats, k: Any, queued: Ints, products: Floats, result: Floats) -> None:
    rows, queued[k] = queue[k, : queued[k]], 0
    np.dot(rows.T, rows, products)
    for i in range(len(products)):
        for j in range(len(products)):
            result[k, i, j] += products[i, j]
