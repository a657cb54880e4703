"""The distribution of each row's holes given its observed cells (eq. 14 and 15 of the paper).

With precision Λ, holes M, z = x - μ set to zero at the holes, and g = Λz, sweeping the first |M|
pivots of::

    | Λ_MM   g_M |                | -C        C g_M            |
    | g_Mᵀ   z·g |     leaves     | (C g_M)ᵀ  z·g - g_Mᵀ C g_M |

C is the conditional covariance, μ_M - C g_M the conditional mean, the corner the Mahalanobis term
of the observed cells, and the pivots multiply to |Σ_OO| / |Σ|. So a row costs |M|³, not |O|³. Rows
with equally many holes are swept side by side, one in each vector lane.
"""

import math
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, HoledRows, Mixture
from uelm.density.evidence import Evidence, sharpen, truncate
from uelm.kernels.compiler import inlined, kernel
from uelm.kernels.lanes import (
    Lanes,
    aligned_lanes,
    fill_nan,
    gather,
    lane_count,
    load,
    maximum,
    splat,
    store,
)
from uelm.kernels.special import decay, log

_WIDTH = lane_count(np.float64)
_MOST_MOMENTS = 2**23  # numbers in one belief, were every cell of every row a hole
_FEWEST_ROWS, _MOST_ROWS = 256, 4096  # at once: fewer idle the lanes, and more leave the cache
_PIVOTS_PER_LOG = 12  # whose product cannot overflow


def rows_per_belief(n_columns: int, n_components: int) -> int:
    """How many rows to condition at once, so that memory stays bounded on wide tables."""
    room = _MOST_MOMENTS // (n_components * n_columns**2 // 8 + 1)
    return min(max(room, _FEWEST_ROWS), _MOST_ROWS)


def condition(
    mixture: Mixture,
    rows: HoledRows,
    cutoff: float = 0.0,
    evidence: Floats | None = None,
    readings: Evidence | None = None,
) -> tuple[Belief, Floats]:
    """Return the belief about the holes, and each row's log-likelihood.

    Components with less than ``cutoff`` times the responsibility of a row's likeliest one are left
    out of its belief. ``evidence``, of shape (n, K), adds log-likelihoods from other sources.
    ``readings`` of the holes sharpen the belief, and the rows' ranges then truncate it.
    """
    n_rows, n_components = len(rows.values), len(mixture.weights)
    n_atoms = n_rows * n_components
    belief = Belief(
        rows,
        first=np.empty(n_rows, np.int64),
        count=np.empty(n_rows, np.int64),
        weight=np.empty(n_atoms),
        component=np.empty(n_atoms, np.int64),
        offset=np.empty(n_atoms, np.int64),
        moments=np.empty(n_components * int(rows.n_holes @ (rows.n_holes + 3)) // 2),
        has_covariance=True,
    )
    priors = mixture.log_scales[None]
    priors = priors if evidence is None else np.vstack([priors, evidence])
    most_holes = int(rows.n_holes[rows.order[-1]]) if n_rows else 0
    log_likelihood = np.empty(n_rows)
    used_atoms, used_moments = _condition(
        mixture.means,
        mixture.precisions,
        np.ascontiguousarray(priors),
        # What follows may yet favour a component that the observed cells make unlikely.
        0.0 if rows.ranges.size else cutoff**3 if readings else cutoff,
        belief,
        log_likelihood,
        _Scratch.of(rows.values.shape[1], n_components, most_holes),
    )
    belief = belief._replace(
        weight=belief.weight[:used_atoms], moments=belief.moments[:used_moments]
    )
    if readings:
        sharpen(belief, readings, 0.0 if rows.ranges.size else cutoff)
    if rows.ranges.size:
        log_likelihood += truncate(belief, cutoff)
    return belief, log_likelihood


class _Scratch(NamedTuple):
    """Each has a last axis of lanes."""

    x: Floats  # (p,), with NaN at the holes
    z: Floats
    g: Floats
    places: Ints  # where each lane finds its row; its holes' columns, their g, and Λ_MM
    swept: Floats  # (components, cells)
    scores: Floats  # of the components, and last the log-likelihood
    column: Floats

    @classmethod
    def of(cls, n_columns: int, n_components: int, most_holes: int) -> "_Scratch":
        n_cells = (most_holes + 1) * (most_holes + 2) // 2
        sizes = n_columns, n_columns, n_columns, n_cells + most_holes, n_components * n_cells
        ends = list(accumulate([0, *sizes, n_components + 1, most_holes + 1]))
        room = aligned_lanes((ends[-1],), np.float64)
        x, z, g, places, swept, *rest = (room[start:end] for start, end in pairwise(ends))
        return cls(x, z, g, places.view(np.int64), swept.reshape(n_components, -1, _WIDTH), *rest)


@kernel
def _condition(
    means: Floats,
    precisions: Floats,
    priors: Floats,
    cutoff: float,
    belief: Belief,
    log_likelihood: Floats,
    scratch: _Scratch,
) -> tuple[int, int]:
    values, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, component, offset, moments, _ = belief
    x, z, g, places, swept, scores, column = scratch
    (n, p), n_components = values.shape, len(means)
    start: Any = np.int64(0)  # a plain 0 would have `_take_rows` compiled twice
    atom = used = start
    while start < n:
        d, size = n_holes[order[start]], 0
        while size < _WIDTH and start + size < n and n_holes[order[start + size]] == d:
            size += 1
        _take_rows(values, holes, order, start, size, d, places, x)
        corner, best = d * (d + 3) // 2, splat(x, -np.inf)
        for k in range(n_components):
            store(swept, (k, corner, 0), _project(x, means, precisions, k, z, g))
            for cell in range(corner - d):
                store(
                    swept,
                    (k, cell, 0),
                    gather(precisions, (k, 0, 0), places, (1 + 2 * d + cell, 0)),
                )
            for a in range(d):
                store(swept, (k, corner - d + a, 0), gather(g, (0, 0), places, (1 + d + a, 0)))
            score = -0.5 * (sweep(swept, k, d, column) + load(swept, (k, corner, 0)))
            for a in range(d):
                shift = load(swept, (k, corner - d + a, 0))
                store(
                    swept, (k, corner - d + a, 0), gather(means, (k, 0), places, (1 + a, 0)) - shift
                )
            store(scores, (k, 0), score + priors[0, k])
            for lane in range(size if len(priors) > 1 else 0):
                scores[k, lane] += priors[1 + order[start + lane], k]
            best = maximum(best, load(scores, (k, 0)))
        total = splat(x, 0.0)
        for k in range(n_components):
            store(scores, (k, 0), decay(best - load(scores, (k, 0))))
            total += load(scores, (k, 0))
        store(scores, (n_components, 0), best + log(total) - (p - d) * (math.log(math.tau) / 2))

        n_means, n_pairs = np.uint64(d), np.uint64(corner - d)  # which need no sign tests
        for lane in range(np.uint64(size)):
            row, begin, kept = order[start + np.int64(lane)], atom, 0.0
            for k in range(np.uint64(n_components)):
                if scores[k, lane] < cutoff:
                    continue
                kept += scores[k, lane]
                weight[atom], component[atom], offset[atom] = scores[k, lane], k, used
                at = np.uint64(used)
                for a in range(n_means):
                    moments[at + a] = swept[k, n_pairs + a, lane]
                for cell in range(n_pairs):
                    moments[at + n_means + cell] = -swept[k, cell, lane]
                atom, used = atom + 1, used + corner
            for own in range(begin, atom):
                weight[own] /= kept
            first[row], count[row] = begin, atom - begin
            log_likelihood[row] = scores[n_components, lane]
        start += size
    return atom, used


@inlined
def _take_rows(
    values: Floats, holes: Ints, order: Ints, start: int, size: int, d: int, places: Ints, x: Floats
) -> None:
    """Fill the lanes with rows of d holes each. Idle lanes repeat the last row."""
    p = values.shape[1]
    for lane in range(_WIDTH):
        places[0, lane] = order[start + (lane if lane < size else size - 1)] * p
    for j in range(p):
        store(x, (j, 0), gather(values, (0, j), places, (0, 0)))
    for lane in range(_WIDTH):
        row = order[start + (lane if lane < size else size - 1)]
        for a in range(d):
            j = holes[row, a]
            places[1 + a, lane], places[1 + d + a, lane] = j, j * _WIDTH + lane
            x[j, lane] = np.nan
    cell = 1 + 2 * d
    for a in range(d):
        for b in range(a + 1):
            for lane in range(_WIDTH):
                places[cell, lane] = places[1 + a, lane] * p + places[1 + b, lane]
            cell += 1


@inlined
def _project(x: Floats, means: Floats, precisions: Floats, k: int, z: Floats, g: Floats) -> Lanes:
    """Fill z and g = Λz, and return z·g."""
    p = len(x)
    for j in range(p):
        store(z, (j, 0), fill_nan(load(x, (j, 0)) - means[k, j], 0.0))
    total = splat(x, 0.0)
    for i in range(0, p, 3):  # three sums at once share their loads, and hide each other's latency
        second, third = i + (i + 1 < p), i + 2 * (i + 2 < p)
        one = two = three = splat(x, 0.0)
        for j in range(p):
            cell = load(z, (j, 0))
            one += precisions[k, i, j] * cell
            two += precisions[k, second, j] * cell
            three += precisions[k, third, j] * cell
        store(g, (i, 0), one)
        store(g, (second, 0), two)
        store(g, (third, 0), three)
    for j in range(p):
        total += load(z, (j, 0)) * load(g, (j, 0))
    return total


@inlined
def sweep(packed: Floats, k: int, d: int, column: Floats) -> Lanes:
    """Sweep the first d pivots in place, and return the logarithm of their product."""
    log_product, product = splat(packed, 0.0), splat(packed, 1.0)
    for pivot in range(d):
        for i in range(d + 1):
            store(column, (i, 0), load(packed, (k, _cell(i, pivot), 0)))
        inverse = 1.0 / load(column, (pivot, 0))
        for i in range(d + 1):
            factor, base = load(column, (i, 0)) * inverse, _cell(i, 0)
            if i != pivot:
                for j in range(i + 1):
                    updated = load(packed, (k, base + j, 0)) - factor * load(column, (j, 0))
                    store(packed, (k, base + j, 0), updated)
            store(packed, (k, _cell(i, pivot), 0), factor)
        store(packed, (k, _cell(pivot, pivot), 0), -inverse)
        product *= load(column, (pivot, 0))
        if (pivot + 1) % _PIVOTS_PER_LOG == 0 or pivot == d - 1:
            log_product += log(product)
            product = splat(packed, 1.0)
    return log_product


@inlined
def _cell(i: int, j: int) -> int:
    return (i * (i + 1) >> 1) + j if i > j else (j * (j + 1) >> 1) + i
