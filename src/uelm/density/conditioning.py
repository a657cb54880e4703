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

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, HoledRows
from uelm.density.evidence import Evidence, sharpen
from uelm.density.mixture import Mixture
from uelm.density.truncation import truncate
from uelm.kernels.compiler import inlined, kernel
from uelm.kernels.lanes import Lanes, fill_nan, lane_count, load, log, maximum, splat, store
from uelm.kernels.special import decay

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
    priors = mixture.log_scales[None] if evidence is None else mixture.log_scales + evidence
    log_likelihood = np.empty(n_rows)
    used_atoms, used_moments = _condition(
        mixture.means,
        mixture.precisions,
        np.ascontiguousarray(priors),
        # What follows may yet favour a component that the observed cells make unlikely.
        0.0 if rows.ranges.size else cutoff**3 if readings else cutoff,
        belief,
        log_likelihood,
    )
    belief = belief._replace(
        weight=belief.weight[:used_atoms], moments=belief.moments[:used_moments]
    )
    if readings:
        sharpen(belief, readings, 0.0 if rows.ranges.size else cutoff)
    if rows.ranges.size:
        log_likelihood += truncate(belief, cutoff)
    return belief, log_likelihood


@kernel
def _condition(
    means: Floats,
    precisions: Floats,
    priors: Floats,
    cutoff: float,
    belief: Belief,
    log_likelihood: Floats,
) -> tuple[int, int]:
    values, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, component, offset, moments, _ = belief
    (n, p), n_components = values.shape, len(means)
    most = n_holes[order[-1]] if n else 0
    x, z, g = np.zeros((p, _WIDTH)), np.empty((p, _WIDTH)), np.empty((p, _WIDTH))
    columns = np.zeros((most, _WIDTH), np.uint64)
    swept = np.empty((n_components, (most + 1) * (most + 2) // 2, _WIDTH))
    scores, peak = np.zeros((n_components, _WIDTH)), np.empty(_WIDTH)
    scratch = np.empty((most + 1, _WIDTH))
    start = atom = used = 0
    while start < n:
        d, size = n_holes[order[start]], 0
        while size < _WIDTH and start + size < n and n_holes[order[start + size]] == d:
            size += 1
        for lane in range(_WIDTH):
            row = order[start + min(lane, size - 1)]  # idle lanes repeat the last row
            for j in range(p):
                x[j, lane] = values[row, j]
            for a in range(d):
                columns[a, lane] = holes[row, a]
                x[holes[row, a], lane] = np.nan
            for k in range(n_components):
                scores[k, lane] = priors[min(row, len(priors) - 1), k]

        corner = d * (d + 3) // 2
        best = splat(x, -np.inf)
        for k in range(n_components):
            store(swept, (k, corner, 0), _project(x, means, precisions, k, z, g))
            _gather(precisions, k, g, columns, d, swept)
            log_determinant = _sweep(swept, k, d, scratch)
            score = load(scores, (k, 0)) - 0.5 * (log_determinant + load(swept, (k, corner, 0)))
            store(scores, (k, 0), score)
            best = maximum(best, score)
        store(peak, (0,), best)
        for k in range(n_components):
            store(scores, (k, 0), decay(best - load(scores, (k, 0))))

        for lane in range(size):
            row = order[start + lane]
            first[row], total, kept = atom, 0.0, 0.0
            for k in range(n_components):
                total += scores[k, lane]
                if scores[k, lane] < cutoff:
                    continue
                kept += scores[k, lane]
                weight[atom], component[atom], offset[atom] = scores[k, lane], k, used
                at, size_of_covariance = np.uint64(used), np.uint64(corner - d)  # no sign tests
                for a in range(np.uint64(d)):
                    shift = swept[k, size_of_covariance + a, lane]
                    moments[at + a] = means[k, columns[a, lane]] - shift
                for cell in range(size_of_covariance):
                    moments[at + np.uint64(d) + cell] = -swept[k, cell, lane]
                atom, used = atom + 1, used + corner
            count[row] = atom - first[row]
            for own in range(first[row], atom):
                weight[own] /= kept
            log_likelihood[row] = peak[lane] + np.log(total) - (p - d) * (math.log(math.tau) / 2)
        start += size
    return atom, used


@inlined
def _project(x: Floats, means: Floats, precisions: Floats, k: int, z: Floats, g: Floats) -> Lanes:
    """Fill z and g = Λz, and return z·g."""
    p = len(x)
    for j in range(p):
        store(z, (j, 0), fill_nan(load(x, (j, 0)) - means[k, j], 0.0))
    total = splat(x, 0.0)
    for i in range(0, p, 2):  # two sums at once share their loads
        second = min(i + 1, p - 1)
        one = two = splat(x, 0.0)
        for j in range(p):
            cell = load(z, (j, 0))
            one += precisions[k, i, j] * cell
            two += precisions[k, second, j] * cell
        store(g, (i, 0), one)
        store(g, (second, 0), two)
    for j in range(p):
        total += load(z, (j, 0)) * load(g, (j, 0))
    return total


@inlined
def _gather(precisions: Floats, k: int, g: Floats, columns: Ints, d: int, out: Floats) -> None:
    """Pack the lower triangle of Λ_MM, and g_M below it."""
    cell = 0
    for a in range(d):
        for b in range(a + 1):
            for lane in range(_WIDTH):
                out[k, cell, lane] = precisions[k, columns[a, lane], columns[b, lane]]
            cell += 1
    for a in range(d):
        for lane in range(_WIDTH):
            out[k, cell + a, lane] = g[columns[a, lane], lane]


@inlined
def _sweep(packed: Floats, k: int, d: int, column: Floats) -> Lanes:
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
    row = max(i, j)
    return row * (row + 1) // 2 + min(i, j)
