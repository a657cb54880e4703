"""The distribution of each row's holes given its observed cells (eq. 14 and 15 of the paper).

Take one component, with mean μ, covariance Σ and precision Λ = Σ⁻¹, and a row x with holes M and
observed cells O. Let z = x - μ, set to zero at the holes, and g = Λz. The sweep operator (see
Goodnight 1979), applied to the first |M| pivots of::

    | Λ_MM   g_M |                | -C        C g_M            |
    | g_Mᵀ   z·g |     leaves     | (C g_M)ᵀ  z·g - g_Mᵀ C g_M |

and everything can be read off this bordered matrix::

    Cov[x_M | x_O] = C = Λ_MM⁻¹
    E[x_M | x_O]   = μ_M - C g_M
    -2 log p(x_O)  = (z·g - g_Mᵀ C g_M) + log|Σ| + log|Λ_MM| + |O| log 2π

The corner is the Mahalanobis term of the observed cells, and the pivots multiply to
|Λ_MM| = |Σ_OO| / |Σ|. So a row costs |M|³, not |O|³. A component's responsibility for the row is
proportional to its weight times p(x_O).

Rows with equally many holes are swept side by side, one in each vector lane.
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
_MOST_MOMENTS = 2**23  # numbers in one belief, were half of every row's cells holes
_FEWEST_ROWS = 256  # in one belief: fewer idle the lanes
_MOST_ROWS = 4096  # in one belief: more leave the cache
_PIVOTS_PER_LOG = 12  # whose product cannot overflow


def rows_per_belief(n_columns: int, n_components: int) -> int:
    """Return how many rows to condition at once, so that memory stays bounded on wide tables."""
    moments_per_row = n_components * n_columns**2 // 8 + 1
    return min(max(_MOST_MOMENTS // moments_per_row, _FEWEST_ROWS), _MOST_ROWS)


def condition(
    mixture: Mixture,
    rows: HoledRows,
    cutoff: float = 0.0,
    evidence: Floats | None = None,
    readings: Evidence | None = None,
) -> tuple[Belief, Floats]:
    """Return the belief about the holes, and each row's log-likelihood, of shape (n,).

    A row gets one atom for each component, in the components' order, except that those with less
    than ``cutoff`` times the responsibility of its likeliest one are left out.

    ``evidence``, of shape (n, K), adds log-likelihoods from other sources, such as categories.
    ``readings`` of the holes sharpen the belief, and the rows' ranges then truncate it. The
    log-likelihood includes the evidence and the ranges, but not the readings.
    """
    n_rows, n_columns = rows.values.shape
    n_components = len(mixture.weights)
    has_ranges = rows.ranges.size > 0

    log_priors = mixture.log_scales[None]
    if evidence is not None:
        log_priors = np.vstack([log_priors, evidence])
    # Ranges and readings may yet favour a component that the observed cells make unlikely.
    if has_ranges:
        first_cutoff = 0.0
    elif readings is not None:
        first_cutoff = cutoff**3
    else:
        first_cutoff = cutoff

    belief = _empty_belief(rows, n_components)
    log_likelihood = np.empty(n_rows)
    most_holes = int(rows.n_holes[rows.order[-1]]) if n_rows else 0
    used_atoms, used_moments = _condition(
        mixture.means,
        mixture.precisions,
        np.ascontiguousarray(log_priors),
        first_cutoff,
        belief,
        log_likelihood,
        _Scratch.of(n_columns, n_components, most_holes),
    )
    belief = belief._replace(
        weight=belief.weight[:used_atoms], moments=belief.moments[:used_moments]
    )

    if readings is not None:
        sharpen(belief, readings, 0.0 if has_ranges else cutoff)
    if has_ranges:
        log_likelihood += truncate(belief, cutoff)
    return belief, log_likelihood


def _empty_belief(rows: HoledRows, n_components: int) -> Belief:
    """Allocate a belief with room for every component in every row."""
    n_rows = len(rows.values)
    n_atoms = n_rows * n_components
    return Belief(
        rows,
        first=np.empty(n_rows, np.int64),
        count=np.empty(n_rows, np.int64),
        weight=np.empty(n_atoms),
        component=np.empty(n_atoms, np.int64),
        offset=np.empty(n_atoms, np.int64),
        moments=np.empty(n_components * int(rows.n_holes @ (rows.n_holes + 3)) // 2),
        has_covariance=True,
    )


class _Scratch(NamedTuple):
    """The working space for one batch of rows. Each array has a further, last axis of lanes."""

    x: Floats  # (p,): the rows, with NaN at the holes
    z: Floats  # (p,)
    g: Floats  # (p,)
    offsets: Ints  # where each lane gathers its numbers; see `_take_rows`
    swept: Floats  # (K, cells): each component's bordered matrix, packed
    scores: Floats  # (K + 1,): one for each component, and last the log-likelihood
    column: Floats  # (d + 1,): for `sweep`

    @classmethod
    def of(cls, n_columns: int, n_components: int, most_holes: int) -> "_Scratch":
        """Cut all the arrays from one allocation."""
        n_cells = (most_holes + 1) * (most_holes + 2) // 2
        sizes = [
            n_columns,  # x
            n_columns,  # z
            n_columns,  # g
            n_cells + most_holes,  # offsets
            n_components * n_cells,  # swept
            n_components + 1,  # scores
            most_holes + 1,  # column
        ]
        ends = list(accumulate(sizes, initial=0))
        room = aligned_lanes((ends[-1],), np.float64)
        x, z, g, offsets, swept, scores, column = (room[start:end] for start, end in pairwise(ends))
        swept = swept.reshape(n_components, -1, _WIDTH)
        return cls(x, z, g, offsets.view(np.int64), swept, scores, column)


@kernel
def _condition(  # noqa: PLR0917
    means: Floats,
    precisions: Floats,
    log_priors: Floats,
    cutoff: float,
    belief: Belief,
    log_likelihood: Floats,
    scratch: _Scratch,
) -> tuple[int, int]:
    """Fill ``belief`` and ``log_likelihood``, and return how many atoms and moments were used.

    ``log_priors`` has the shape (1, K) or (1 + n, K): the mixture's `log_scales`, and then any
    evidence for each row. The packed bordered matrix of a row with d holes is laid out as::

        | Λ_MM: d(d + 1)/2 cells | g_M: d cells | z·g, at `corner` |
    """
    values, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, component, offset, moments, _ = belief
    x, z, g, offsets, swept, scores, column = scratch
    n, p = values.shape
    n_components = len(means)
    start: Any = np.int64(0)  # a plain 0 would have `_take_rows` compiled twice
    atom = start
    used = start
    while start < n:
        # Take a batch: the next rows that have equally many holes, at most one for each lane.
        d = n_holes[order[start]]
        size = 0
        while size < _WIDTH and start + size < n and n_holes[order[start + size]] == d:
            size += 1
        _take_rows(values, holes, order, start, size, d, offsets, x)
        corner = d * (d + 3) // 2
        best = splat(x, -np.inf)

        for k in range(n_components):
            # Build the bordered matrix, and sweep it.
            store(swept, (k, corner, 0), _project(x, means, precisions, k, z, g))
            for cell in range(corner - d):
                precision = gather(precisions, (k, 0, 0), offsets, (1 + 2 * d + cell, 0))
                store(swept, (k, cell, 0), precision)
            for a in range(d):
                store(swept, (k, corner - d + a, 0), gather(g, (0, 0), offsets, (1 + d + a, 0)))
            score = -0.5 * (sweep(swept, k, d, column) + load(swept, (k, corner, 0)))
            # Replace the border, C g_M, by the conditional means.
            for a in range(d):
                shift = load(swept, (k, corner - d + a, 0))
                mean = gather(means, (k, 0), offsets, (1 + a, 0)) - shift
                store(swept, (k, corner - d + a, 0), mean)
            store(scores, (k, 0), score + log_priors[0, k])
            for lane in range(size if len(log_priors) > 1 else 0):
                scores[k, lane] += log_priors[1 + order[start + lane], k]
            best = maximum(best, load(scores, (k, 0)))

        # Log-sum-exp. Each score becomes a responsibility relative to the likeliest component's.
        total = splat(x, 0.0)
        for k in range(n_components):
            store(scores, (k, 0), decay(best - load(scores, (k, 0))))
            total += load(scores, (k, 0))
        store(scores, (n_components, 0), best + log(total) - (p - d) * (math.log(math.tau) / 2))

        # Copy each lane's components that pass the cutoff to its row's atoms.
        n_means = np.uint64(d)  # unsigned indices need no sign tests
        n_pairs = np.uint64(corner - d)
        for lane in range(np.uint64(size)):
            row = order[start + np.int64(lane)]
            first_atom = atom
            kept_weight = 0.0
            for k in range(np.uint64(n_components)):
                if scores[k, lane] < cutoff:
                    continue
                kept_weight += scores[k, lane]
                weight[atom] = scores[k, lane]
                component[atom] = k
                offset[atom] = used
                at = np.uint64(used)
                for a in range(n_means):
                    moments[at + a] = swept[k, n_pairs + a, lane]
                for cell in range(n_pairs):
                    moments[at + n_means + cell] = -swept[k, cell, lane]
                atom += 1
                used += corner  # which is also the number of an atom's moments
            for kept_atom in range(first_atom, atom):
                weight[kept_atom] /= kept_weight
            first[row] = first_atom
            count[row] = atom - first_atom
            log_likelihood[row] = scores[n_components, lane]
        start += size
    return atom, used


@inlined
def _take_rows(  # noqa: PLR0917
    values: Floats,
    holes: Ints,
    order: Ints,
    start: int,
    size: int,
    d: int,
    offsets: Ints,
    x: Floats,
) -> None:
    """Load ``size`` rows of d holes, from ``order[start]`` on, into the lanes of x.

    Idle lanes repeat the last row. ``offsets`` receives, for each lane, the flat position of::

        offsets[0]                its row, in `values`
        offsets[1 + a]            its a-th hole, in a component's mean
        offsets[1 + d + a]        its a-th hole, in the lanes of g
        offsets[1 + 2d + cell]    that cell of its packed Λ_MM, in a component's precision
    """
    p = values.shape[1]
    for lane in range(_WIDTH):
        offsets[0, lane] = order[start + (lane if lane < size else size - 1)] * p
    for j in range(p):
        store(x, (j, 0), gather(values, (0, j), offsets, (0, 0)))
    for lane in range(_WIDTH):
        row = order[start + (lane if lane < size else size - 1)]
        for a in range(d):
            j = holes[row, a]
            offsets[1 + a, lane] = j
            offsets[1 + d + a, lane] = j * _WIDTH + lane
            x[j, lane] = np.nan
    cell = 1 + 2 * d
    for a in range(d):
        for b in range(a + 1):
            for lane in range(_WIDTH):
                offsets[cell, lane] = offsets[1 + a, lane] * p + offsets[1 + b, lane]
            cell += 1


@inlined
def _project(x: Floats, means: Floats, precisions: Floats, k: int, z: Floats, g: Floats) -> Lanes:  # noqa: PLR0917
    """For component k, fill z = x - μ (zero at the holes) and g = Λz, and return z·g."""
    p = len(x)
    for j in range(p):
        store(z, (j, 0), fill_nan(load(x, (j, 0)) - means[k, j], 0.0))
    total = splat(x, 0.0)
    # Three sums at once share their loads, and hide each other's latency. Where the second or
    # the third would lie past the last row of Λ, it repeats the first.
    for first in range(0, p, 3):
        second = first + (first + 1 < p)
        third = first + 2 * (first + 2 < p)
        first_sum = splat(x, 0.0)
        second_sum = first_sum
        third_sum = first_sum
        for j in range(p):
            cell = load(z, (j, 0))
            first_sum += precisions[k, first, j] * cell
            second_sum += precisions[k, second, j] * cell
            third_sum += precisions[k, third, j] * cell
        store(g, (first, 0), first_sum)
        store(g, (second, 0), second_sum)
        store(g, (third, 0), third_sum)
    for j in range(p):
        total += load(z, (j, 0)) * load(g, (j, 0))
    return total


@inlined
def sweep(packed: Floats, k: int, d: int, column: Floats) -> Lanes:
    """Sweep the first d pivots of a matrix in place, and return the logarithm of their product.

    ``packed[k]`` holds a symmetric matrix A of size d + 1 in each lane, and ``column`` is room for
    one of its columns. Sweeping pivot q sets, for i and j other than q::

        A_ij ← A_ij - A_iq A_qj / A_qq        A_iq ← A_iq / A_qq        A_qq ← -1 / A_qq
    """
    log_product = splat(packed, 0.0)
    product = splat(packed, 1.0)
    for pivot in range(d):
        for i in range(d + 1):
            store(column, (i, 0), load(packed, (k, _packed_index(i, pivot), 0)))
        inverse = 1.0 / load(column, (pivot, 0))
        for i in range(d + 1):
            factor = load(column, (i, 0)) * inverse
            row_start = _packed_index(i, 0)
            if i != pivot:
                for j in range(i + 1):
                    updated = load(packed, (k, row_start + j, 0)) - factor * load(column, (j, 0))
                    store(packed, (k, row_start + j, 0), updated)
            store(packed, (k, _packed_index(i, pivot), 0), factor)
        store(packed, (k, _packed_index(pivot, pivot), 0), -inverse)
        product *= load(column, (pivot, 0))
        if (pivot + 1) % _PIVOTS_PER_LOG == 0 or pivot == d - 1:
            log_product += log(product)
            product = splat(packed, 1.0)
    return log_product


@inlined
def _packed_index(i: int, j: int) -> int:
    """Return where a packed symmetric matrix keeps its entry (i, j)."""
    return (i * (i + 1) >> 1) + j if i > j else (j * (j + 1) >> 1) + i
