"""Updates of a belief with partial knowledge of its holes: noisy readings, and limits.

`sharpen` takes in a noisy reading of a hole, such as a log's past provides. `truncate` takes in the
range that a censored cell lies in. Both work in place and on one hole at a time: they find its new
mean and variance, carry those to the row's other holes (`_set_marginal`), and finally reweigh the
row's atoms by how well each foresaw the news (`_reweigh`).

The moments and quantiles of a truncated normal, which truncation rests on, are here too.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.density.belief import Belief
from uelm.kernels.compiler import inlined, kernel

_FAR_TAIL = 30.0  # standard deviations, past which a normal's tail is exponential to five digits
_NO_MASS = 9.0  # standard deviations, beyond which a double sees no mass
_LEAST_VARIANCE = 1e-12
_PASSES = 4  # over a row's limits, which settles their moments to about four digits

# The first axis of an array of ranges.
_LOW = 0
_HIGH = 1
# The first axis of the sites in `truncate`: a Gaussian's natural parameters.
_PRECISION = 0
_PRECISION_MEAN = 1


class Evidence(NamedTuple):
    """A noisy reading of each hole, with normal noise."""

    readings: Floats  # (n, p), NaN where there is none
    deviations: Floats  # (n, p): the standard deviation of the noise

    def where(self, rows: Ints | slice) -> "Evidence":
        return Evidence(self.readings[rows], self.deviations[rows])

    def mapped(self, rising: Callable[[Floats], Floats]) -> "Evidence":
        """Change the units by a rising map, whose slope is taken over a deviation to each side."""
        lows = rising(self.readings - self.deviations)
        highs = rising(self.readings + self.deviations)
        readings = rising(self.readings)
        deviations = (highs - lows) / 2
        return Evidence(np.ascontiguousarray(readings), np.ascontiguousarray(deviations))


@kernel
def sharpen(belief: Belief, evidence: Evidence, cutoff: float) -> None:
    """Update a belief in place with readings of its holes, by Bayes' rule.

    Each reading is a scalar Kalman update. If an atom gives the hole the mean m and the variance
    v, and the reading is y with noise of variance s²::

        gain = v / (v + s²)        m ← m + gain · (y - m)        v ← v · (1 - gain)

    The atom's weight is multiplied by N(y; m, v + s²), at the old m and v. Atoms that end lighter
    than ``cutoff`` times their row's heaviest are dropped.
    """
    holes = belief.rows.holes
    n_holes = belief.rows.n_holes
    _, first, count, weight, _, offset, moments, _ = belief
    column = np.empty(holes.shape[1])
    for i in range(len(first)):
        d = n_holes[i]
        for atom in range(first[i], first[i] + count[i]):
            start = offset[atom]
            log_weight = np.log(weight[atom] + 1e-300)
            for a in range(d):
                innovation = evidence.readings[i, holes[i, a]] - moments[start + a]
                if np.isnan(innovation):
                    continue
                variance = max(moments[start + d + a * (a + 3) // 2], 0.0)
                total_variance = variance + evidence.deviations[i, holes[i, a]] ** 2 + 1e-12
                log_weight -= (innovation**2 / total_variance + np.log(total_variance)) / 2
                mean = moments[start + a]
                gain = variance / total_variance
                new_mean = mean + gain * innovation
                new_variance = variance * (1 - gain)
                _set_marginal(moments, start, d, a, new_mean, new_variance, column)
            weight[atom] = log_weight
        _reweigh(belief, i, cutoff)


@kernel
def truncate(belief: Belief, cutoff: float) -> Floats:
    """Cut each atom to its row's ranges in place, and return each row's log mass within them.

    An atom becomes the Gaussian with the truncated mean and covariance, and its weight is
    multiplied by its mass in the ranges. That is exact for one range in a row.

    For several, the moments come from expectation propagation (Minka 2001). Each range is stood in
    for by a Gaussian factor, its *site*. In turn, a hole's site is divided out, which leaves the
    *cavity*; the cavity is truncated; and the site becomes the ratio of the result to the cavity.
    The mass is the product of the cavities' masses in the first pass.

    Atoms that end lighter than ``cutoff`` times their row's heaviest are dropped.
    """
    _, holes, n_holes, _, ranges = belief.rows
    _, first, count, weight, _, offset, moments, _ = belief
    p = holes.shape[1]
    log_masses = np.zeros(len(first))
    limited = np.empty(p, np.int64)  # which of a row's holes have a limit
    column = np.empty(p)
    sites = np.empty((2, p))
    for i in range(len(first)):
        d = n_holes[i]
        n_limited = 0
        for a in range(d):
            limited[n_limited] = a
            n_limited += (
                ranges[_LOW, i, holes[i, a]] > -np.inf or ranges[_HIGH, i, holes[i, a]] < np.inf
            )
        for atom in range(first[i], first[i] + count[i]):
            start = offset[atom]
            log_weight = np.log(weight[atom] + 1e-300)
            for iteration in range(_PASSES if n_limited > 1 else 1):
                for c in range(n_limited):
                    a = limited[c]
                    if not iteration:
                        sites[_PRECISION, a] = 0.0
                        sites[_PRECISION_MEAN, a] = 0.0

                    # The cavity: the hole's distribution without what its own range has added.
                    marginal_variance = max(moments[start + d + a * (a + 3) // 2], _LEAST_VARIANCE)
                    precision = max(1 / marginal_variance - sites[_PRECISION, a], _LEAST_VARIANCE)
                    variance = 1 / precision
                    mean = variance * (
                        moments[start + a] / marginal_variance - sites[_PRECISION_MEAN, a]
                    )
                    deviation = variance**0.5

                    low = ranges[_LOW, i, holes[i, a]]
                    high = ranges[_HIGH, i, holes[i, a]]
                    log_mass, standard_mean, standard_variance = _standard_moments(
                        (low - mean) / deviation, (high - mean) / deviation
                    )
                    log_weight += 0.0 if iteration else log_mass
                    new_mean = mean + deviation * standard_mean
                    new_variance = max(variance * standard_variance, _LEAST_VARIANCE)

                    sites[_PRECISION, a] = 1 / new_variance - 1 / variance
                    sites[_PRECISION_MEAN, a] = new_mean / new_variance - mean / variance
                    _set_marginal(moments, start, d, a, new_mean, new_variance, column)
            weight[atom] = log_weight
        log_masses[i] = _reweigh(belief, i, cutoff)
    return log_masses


@inlined
def _set_marginal(  # noqa: PLR0917
    moments: Floats, start: int, d: int, a: int, mean: float, variance: float, column: Floats
) -> None:
    """Give hole ``a`` of the atom at ``moments[start]`` this mean and variance.

    The other holes follow by their regression on it. With the atom's means m, its covariance C, and
    c the a-th column of C, which is copied to ``column``::

        m ← m + c · (mean - m_a) / C_aa        C ← C - c cᵀ · (C_aa - variance) / C_aa²
    """
    for b in range(d):
        column[b] = moments[start + d + max(a, b) * (max(a, b) + 1) // 2 + min(a, b)]
    old_variance = max(column[a], 1e-150)
    shift = (mean - moments[start + a]) / old_variance
    shrinkage = (old_variance - variance) / old_variance**2
    for b in range(d):
        moments[start + b] += column[b] * shift
        for c in range(b + 1):
            moments[start + d + b * (b + 1) // 2 + c] -= column[b] * column[c] * shrinkage


@inlined
def _reweigh(belief: Belief, i: int, cutoff: float) -> float:
    """Turn row i's weights, which hold logarithms, into weights that sum to one.

    Atoms lighter than ``cutoff`` times the heaviest are dropped, and the others move up. Return the
    logarithm of the kept atoms' total weight before it was normalised.
    """
    _, first, count, weight, component, offset, _, _ = belief
    best = -np.inf
    end = first[i]  # of the atoms kept so far
    total = 0.0
    for atom in range(first[i], first[i] + count[i]):
        best = max(best, weight[atom])
    for atom in range(first[i], first[i] + count[i]):
        relative_weight = np.exp(weight[atom] - best)
        if relative_weight >= cutoff:
            weight[end] = relative_weight
            component[end] = component[atom]
            offset[end] = offset[atom]
            end += 1
            total += relative_weight
    count[i] = end - first[i]
    for atom in range(first[i], end):
        weight[atom] /= total
    return float(best + np.log(total))


def truncated_moments(lows: Floats, highs: Floats) -> Floats:
    """Describe standard normals that are cut to n ranges.

    The result has the shape (3, n): the logarithms of the ranges' masses, the means, and the
    variances.
    """
    out = np.empty((3, len(lows)))
    _moments_of_ranges(np.array([lows, highs], np.float64), out)
    return out


@kernel
def _moments_of_ranges(ranges: Floats, out: Floats) -> None:
    for i in range(out.shape[1]):
        out[0, i], out[1, i], out[2, i] = _standard_moments(ranges[_LOW, i], ranges[_HIGH, i])


@inlined
def _standard_moments(low: float, high: float) -> tuple[float, float, float]:
    """Return a standard normal's log mass in a range, and its mean and variance there.

    With the density φ and the distribution function Φ::

        mass     = Φ(high) - Φ(low)
        mean     = (φ(low) - φ(high)) / mass
        variance = 1 + (low · φ(low) - high · φ(high)) / mass - mean²

    Far out, where those would underflow, the tail is taken to be exponential.
    """
    if low < -_NO_MASS and high > _NO_MASS:
        return 0.0, 0.0, 1.0
    sign = 1.0
    if low + high < 0:  # only the upper tail is computed without cancellation
        sign = -1.0
        low, high = -high, -low
    width = high - low
    if low > _FAR_TAIL:
        rate = low + 2 / low
        log_mass = -low * low / 2 - math.log(low * math.sqrt(math.tau) / -math.expm1(-low * width))
        mean = low + min(1 / rate, width / 2)
        variance = 1 / (rate * rate + 2)
    else:
        mass = max(math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2)), 1e-300) / 2
        finite_low = max(low, -2 * _FAR_TAIL)
        finite_high = min(high, 2 * _FAR_TAIL)
        density_low = math.exp(-finite_low * finite_low / 2) / (math.sqrt(math.tau) * mass)
        density_high = math.exp(-finite_high * finite_high / 2) / (math.sqrt(math.tau) * mass)
        log_mass = math.log(mass)
        mean = density_low - density_high
        variance = 1 + finite_low * density_low - finite_high * density_high - mean * mean
    # The variance cannot exceed that of a uniform distribution on the range.
    variance = max(min(variance, width * width / 12), _LEAST_VARIANCE)
    return max(log_mass, -1e300), sign * min(max(mean, low), high), variance


def truncated_quantiles(levels: Floats, lows: Floats, highs: Floats) -> Floats:
    """Return quantiles of standard normals that are cut to ranges. Uniform levels give draws.

    A quantile is Φ⁻¹(Φ(low) + level · mass), computed in logarithms so that far tails work.

    >>> lows, highs = np.array([0, -np.inf]), np.array([np.inf, -50])
    >>> truncated_quantiles(np.array([0.5, 0.5]), lows, highs).round(3)
    array([  0.674, -50.014])
    """
    is_mirrored = lows > -highs  # only the lower tail has an exact logarithm
    starts = np.where(is_mirrored, -highs, lows)
    levels = np.where(is_mirrored, 1 - levels, levels)
    log_masses, _, _ = truncated_moments(lows, highs)
    log_below = np.logaddexp(log_ndtr(starts), np.log(levels + 1e-300) + log_masses)
    quantiles = ndtri_exp(np.minimum(log_below, -1e-17))
    return np.asarray(np.where(is_mirrored, -quantiles, quantiles).clip(lows, highs))


def settled(Z: Cells) -> Floats:
    """Replace each censored z-score by a standard normal's mean beyond its limit. Holes stay."""
    if not Z.limits:
        return Z.values
    censored = Z.censored
    lows, highs = Z[censored].ranges()
    _, means, _ = truncated_moments(lows, highs)
    result = Z.values.copy()
    result[censored] = means
    return result
