"""Sharpen a belief with what something else, such as a log's past, says about the holes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief
from uelm.kernels.compiler import inlined, kernel


class Evidence(NamedTuple):
    """A noisy reading of each hole, or NaN, and the standard deviation of its noise."""

    readings: Floats
    deviations: Floats

    def where(self, rows: Ints | slice) -> "Evidence":
        return Evidence(self.readings[rows], self.deviations[rows])

    def mapped(self, rising: Callable[[Floats], Floats]) -> "Evidence":
        """In other units, by the map's slope over a deviation to each side."""
        lows, highs = (rising(self.readings + side * self.deviations) for side in (-1, 1))
        parts = rising(self.readings), (highs - lows) / 2
        return Evidence(*map(np.ascontiguousarray, parts))


@kernel
def sharpen(belief: Belief, evidence: Evidence, cutoff: float) -> None:
    """Bayes' rule in place. Atoms lighter than ``cutoff`` times the heaviest are dropped."""
    holes, n_holes = belief.rows.holes, belief.rows.n_holes
    _, first, count, weight, _, offset, moments, _ = belief
    column = np.empty(holes.shape[1])
    for i in range(len(first)):
        d = n_holes[i]
        for atom in range(first[i], first[i] + count[i]):
            at, score = offset[atom], np.log(weight[atom] + 1e-300)
            for a in range(d):
                surprise = evidence.readings[i, holes[i, a]] - moments[at + a]
                if np.isnan(surprise):
                    continue
                own = max(moments[at + d + a * (a + 3) // 2], 0.0)
                variance = own + evidence.deviations[i, holes[i, a]] ** 2 + 1e-12
                score -= (surprise**2 / variance + np.log(variance)) / 2
                mean, gain = moments[at + a], own / variance
                set_marginal(moments, at, d, a, mean + gain * surprise, own * (1 - gain), column)
            weight[atom] = score
        reweigh(belief, i, cutoff)


@inlined
def set_marginal(
    moments: Floats, at: int, d: int, a: int, mean: float, variance: float, column: Floats
) -> None:
    """Give an atom's hole ``a`` this mean and variance. The others follow by their regression."""
    for b in range(d):
        column[b] = moments[at + d + max(a, b) * (max(a, b) + 1) // 2 + min(a, b)]
    own = max(column[a], 1e-150)
    shift, loss = (mean - moments[at + a]) / own, (own - variance) / own**2
    for b in range(d):
        moments[at + b] += column[b] * shift
        for c in range(b + 1):
            moments[at + d + b * (b + 1) // 2 + c] -= column[b] * column[c] * loss


@inlined
def reweigh(belief: Belief, i: int, cutoff: float) -> float:
    """From the logarithms of row i's weights to weights, and the logarithm of their sum."""
    _, first, count, weight, component, offset, _, _ = belief
    best, kept, total = -np.inf, first[i], 0.0
    for atom in range(first[i], first[i] + count[i]):
        best = max(best, weight[atom])
    for atom in range(first[i], first[i] + count[i]):
        share = np.exp(weight[atom] - best)
        if share >= cutoff:
            weight[kept], component[kept], offset[kept] = share, component[atom], offset[atom]
            kept, total = kept + 1, total + share
    count[i] = kept - first[i]
    for atom in range(first[i], kept):
        weight[atom] /= total
    return float(best + np.log(total))
