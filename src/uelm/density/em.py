"""Expectation-maximisation: the E-step maps chunks to sums, and the M-step sees only the sums."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, HoledRows, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.mixture import Mixture
from uelm.density.one_gaussian import OneGaussianStep
from uelm.engine.threads import ordered_map, row_slices
from uelm.kernels.compiler import inlined, kernel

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
