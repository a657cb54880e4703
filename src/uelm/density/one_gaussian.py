"""The E-step of a single Gaussian, which need not multiply a row's observed cells again.

With x set to zero at the holes M, their mean is C (Λμ - Λx)_M, where C is the inverse of Λ_MM. The
sum of x xᵀ never changes, so a step costs |M| · p a row where a mixture's costs p². The rows'
Mahalanobis terms add up to trace(Λ · scatter) less the number of holes.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import HoledRows
from uelm.density.conditioning import sweep
from uelm.density.mixture import Mixture
from uelm.engine.threads import ordered_map
from uelm.kernels.compiler import kernel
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
