"""What a mixture expects of each observed cell, given the rest of its row."""

from typing import NamedTuple

import numpy as np

from uelm._typing import Floats
from uelm.density.belief import Belief, find_holes
from uelm.density.conditioning import condition
from uelm.density.mixture import Mixture
from uelm.density.points import packed_cholesky
from uelm.kernels.compiler import reduction


class LeftOut(NamedTuple):
    """Each of shape (n, p), with NaN at the holes."""

    means: Floats
    surprises: Floats  # negative log densities, less that of a normal at its centre


class _Scratch(NamedTuple):
    z: Floats  # (p,), like the next two
    own: Floats
    spread: Floats
    means: Floats  # (components, p), like the next
    rests: Floats
    wholes: Floats  # (components,)
    factor: Floats  # a packed triangle


def leave_out(mixture: Mixture, Z: Floats) -> LeftOut:
    belief, (size, p) = condition(mixture, find_holes(Z).unbounded())[0], mixture.means.shape
    shapes = p, p, p, (size, p), (size, p), size, p * (p + 1) // 2
    scratch, out = _Scratch(*map(np.empty, shapes)), np.empty((2, *Z.shape))
    _leave_out(mixture.means, mixture.precisions, mixture.log_scales, belief, scratch, out)
    return LeftOut(*np.where(np.isnan(Z), np.nan, out))


@reduction
def _leave_out(
    centres: Floats,
    precisions: Floats,
    log_scales: Floats,
    belief: Belief,
    scratch: _Scratch,
    out: Floats,
) -> None:
    """With the holes at their means, Λ(x - μ) is the gradient of the observed cells' density."""
    values, holes, n_holes, _, _ = belief.rows
    (n, p), size = values.shape, len(centres)
    z, own, spread, means, rests, wholes, factor = scratch
    for i in range(n):
        d, peak = n_holes[i], -np.inf
        for k in range(size):
            at, whole = belief.offset[belief.first[i] + k], log_scales[k]
            packed_cholesky(belief.moments, at + d, d, factor)
            for j in range(p):
                z[j], own[j] = values[i, j] - centres[k, j], precisions[k, j, j]
            for b in range(d):
                z[holes[i, b]] = belief.moments[at + b] - centres[k, holes[i, b]]
                whole += np.log(factor[b * (b + 3) // 2] + 1e-300)
                for j in range(p):
                    spread[j] = 0.0
                for a in range(b, d):
                    for j in range(p):
                        spread[j] += factor[a * (a + 1) // 2 + b] * precisions[k, holes[i, a], j]
                for j in range(p):
                    own[j] -= spread[j] * spread[j]
            for j in range(p):
                slope = 0.0
                for c in range(p):
                    slope += precisions[k, j, c] * z[c]
                precision = own[j] if own[j] > 1e-12 else 1e-12
                whole -= slope * z[j] / 2
                means[k, j] = values[i, j] - slope / precision
                rests[k, j] = (slope * slope / precision - np.log(precision)) / 2
            wholes[k], peak = whole, whole if whole > peak else peak
        of_row = 0.0
        for k in range(size):
            of_row += np.exp(wholes[k] - peak)
        for j in range(p):
            best, total, mean = -np.inf, 0.0, 0.0
            for k in range(size):
                rests[k, j] += wholes[k]
                best = rests[k, j] if rests[k, j] > best else best
            for k in range(size):
                share = np.exp(rests[k, j] - best)
                total, mean = total + share, mean + share * means[k, j]
            out[0, i, j], out[1, i, j] = mean / total, best - peak + np.log(total / of_row)
