"""Sharpen a belief with what something else, such as a log's past, says about the holes.

Normal distributions that are cut to a range, and beliefs that are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from uelm._typing import Floats, Ints
from uelm.censoring import is_censored, ranges_of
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


_FAR_TAIL = 30.0  # standard deviations, past which a normal's tail is exponential to five digits
_NO_MASS = 9.0  # standard deviations, beyond which a double sees none
_LEAST_VARIANCE = 1e-12
_PASSES = 4  # over a row's limits, which settles their moments to about four digits


@inlined
def _standard_moments(low: float, high: float) -> tuple[float, float, float]:
    """A standard normal's mass in a range, as a logarithm, and its mean and variance there."""
    if low < -_NO_MASS and high > _NO_MASS:
        return 0.0, 0.0, 1.0
    side = 1.0
    if low + high < 0:  # only the upper tail is computed without cancellation
        side, low, high = -1.0, -high, -low
    width = high - low
    if low > _FAR_TAIL:
        rate = low + 2 / low
        log_mass = -low * low / 2 - math.log(low * math.sqrt(math.tau) / -math.expm1(-low * width))
        mean, variance = low + min(1 / rate, width / 2), 1 / (rate * rate + 2)
    else:
        mass = max(math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2)), 1e-300) / 2
        near, far = max(low, -2 * _FAR_TAIL), min(high, 2 * _FAR_TAIL)
        at_near = math.exp(-near * near / 2) / (math.sqrt(math.tau) * mass)
        at_far = math.exp(-far * far / 2) / (math.sqrt(math.tau) * mass)
        log_mass, mean = math.log(mass), at_near - at_far
        variance = 1 + near * at_near - far * at_far - mean * mean
    variance = max(min(variance, width * width / 12), _LEAST_VARIANCE)
    return max(log_mass, -1e300), side * min(max(mean, low), high), variance


def truncated_moments(lows: Floats, highs: Floats) -> Floats:
    """Of standard normals, of shape (3, n): the logarithms of the masses, means and variances."""
    _each_range(np.array([lows, highs], np.float64), out := np.empty((3, len(lows))))
    return out


@kernel
def _each_range(ends: Floats, out: Floats) -> None:
    for i in range(out.shape[1]):
        out[0, i], out[1, i], out[2, i] = _standard_moments(ends[0, i], ends[1, i])


def truncated_quantiles(levels: Floats, lows: Floats, highs: Floats) -> Floats:
    """Of standard normals. Uniform levels give draws.

    >>> lows, highs = np.array([0, -np.inf]), np.array([np.inf, -50])
    >>> truncated_quantiles(np.array([0.5, 0.5]), lows, highs).round(3)
    array([  0.674, -50.014])
    """
    flip = lows > -highs  # only the lower tail has an exact logarithm
    starts, levels = np.where(flip, -highs, lows), np.where(flip, 1 - levels, levels)
    below = np.logaddexp(
        log_ndtr(starts), np.log(levels + 1e-300) + truncated_moments(lows, highs)[0]
    )
    scores = ndtri_exp(np.minimum(below, -1e-17))
    return np.asarray(np.where(flip, -scores, scores).clip(lows, highs))


def settled(Z: Floats) -> Floats:
    """Standardised cells, in which a censored one stands at a normal's mean beyond its limit."""
    if not (where := is_censored(Z)).any():
        return Z
    result = Z.copy()
    result[where] = truncated_moments(*ranges_of(Z[where]))[1]
    return result


@kernel
def truncate(belief: Belief, cutoff: float) -> Floats:
    """Cut each atom to its row's ranges in place, and return the logarithm of the mass within them.

    An atom becomes the Gaussian with the truncated mean and covariance. That is exact for one
    range in a row, and is found by expectation propagation for several.
    """
    _, holes, n_holes, _, ranges = belief.rows
    _, first, count, weight, _, offset, moments, _ = belief
    p, masses = holes.shape[1], np.zeros(len(first))
    cut, column, sites = np.empty(p, np.int64), np.empty(p), np.empty((2, p))
    for i in range(len(first)):
        d, n_cut = n_holes[i], 0
        for a in range(d):
            cut[n_cut] = a
            n_cut += ranges[0, i, holes[i, a]] > -np.inf or ranges[1, i, holes[i, a]] < np.inf
        for atom in range(first[i], first[i] + count[i]):
            at, score = offset[atom], np.log(weight[atom] + 1e-300)
            for turn in range(_PASSES if n_cut > 1 else 1):
                for c in range(n_cut):
                    a = cut[c]
                    if not turn:
                        sites[0, a] = sites[1, a] = 0.0
                    # The cavity: the hole's distribution without what its own range has added.
                    own = max(moments[at + d + a * (a + 3) // 2], _LEAST_VARIANCE)
                    variance = 1 / max(1 / own - sites[0, a], _LEAST_VARIANCE)
                    mean, spread = variance * (moments[at + a] / own - sites[1, a]), variance**0.5
                    low, high = ranges[0, i, holes[i, a]], ranges[1, i, holes[i, a]]
                    log_mass, shift, share = _standard_moments(
                        (low - mean) / spread, (high - mean) / spread
                    )
                    score += 0.0 if turn else log_mass
                    centre, left = mean + spread * shift, max(variance * share, _LEAST_VARIANCE)
                    sites[0, a] = 1 / left - 1 / variance
                    sites[1, a] = centre / left - mean / variance
                    set_marginal(moments, at, d, a, centre, left, column)
            weight[atom] = score
        masses[i] = reweigh(belief, i, cutoff)
    return masses
