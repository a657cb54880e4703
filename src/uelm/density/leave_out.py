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


def leave_out(mixture: Mixture, Z: Floats) -> LeftOut:
    belief = condition(mixture, find_holes(Z).unbounded())[0]
    return _leave_out(mixture.means, mixture.precisions, mixture.log_scales, belief, np.isnan(Z))


@reduction
def _leave_out(
    centres: Floats, precisions: Floats, log_scales: Floats, belief: Belief, is_hole: Floats
) -> LeftOut:
    """With the holes at their means, Λ(x - μ) is the gradient of the observed cells' density."""
    values, holes, n_holes, _, _ = belief.rows
    (n, p), size = values.shape, len(centres)
    out = LeftOut(np.full((n, p), np.nan), np.full((n, p), np.nan))
    z, factor, rests = np.empty(p), np.empty(p * (p + 1) // 2), np.empty((size, p))
    means, wholes, own, spread = np.empty((size, p)), np.empty(size), np.empty(p), np.empty(p)
    for i in range(n):
        d = n_holes[i]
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
                    own[j] -= spread[j] ** 2
            for j in range(p):
                slope = 0.0
                for c in range(p):
                    slope += precisions[k, j, c] * z[c]
                precision = max(own[j], 1e-12)
                whole -= slope * z[j] / 2
                means[k, j] = values[i, j] - slope / precision
                rests[k, j] = (slope**2 / precision - np.log(precision)) / 2
            wholes[k] = whole
        peak, of_row = wholes.max(), 0.0
        for k in range(size):
            of_row += np.exp(wholes[k] - peak)
        for j in range(p):
            if not is_hole[i, j]:
                best, total, mean = -np.inf, 0.0, 0.0
                for k in range(size):
                    best = max(best, wholes[k] + rests[k, j])
                for k in range(size):
                    share = np.exp(wholes[k] + rests[k, j] - best)
                    total, mean = total + share, mean + share * means[k, j]
                out.means[i, j] = mean / total
                out.surprises[i, j] = best - peak + np.log(total / of_row)
    return out
