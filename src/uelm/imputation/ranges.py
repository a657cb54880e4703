"""Draws within a range, by truncation.

A limit tells something new about a cell, so its distribution is simply cut there. A bound does
not: the values that the mean was learnt from already kept it. So a distribution that is cut at a
bound is also tilted back to its mean, as that of a truncated normal's own fit would be.
"""

import numpy as np
from scipy.special import softmax

from uelm._typing import Floats, Mask
from uelm.censoring import is_censored
from uelm.density.truncation import truncated_moments, truncated_quantiles
from uelm.encoding.warp import Warp
from uelm.imputation.domains import OPEN, Domain
from uelm.imputation.mixtures import pick

_LEAST_ROOM = 0.25  # of the truncated mean's distance from a bound: the nearest that a mean comes
_TILTING_STEPS, _LONGEST_TILT = 6, 1.5  # of Newton's method; in inverse standard deviations
_CLOSE_ENOUGH = 0.005  # standard deviations


def inside(means: Floats, spreads: Floats, ranges: Floats) -> Floats:
    """These normals' means, moved in wherever they lie beyond a bound or close to it."""
    spreads = spreads + 1e-12 * np.abs(means) + 1e-300
    return _with_room(
        means, means + spreads * truncated_moments(*(ranges - means) / spreads)[1], ranges
    )


def mean_within(
    warp: Warp, place: int, means: Floats, variances: Floats, cells: Floats, domain: Domain
) -> Floats:
    """Of holes and censored cells in their own units, given the moments of their images."""
    ranges = domain.ranges(cells)
    limits = np.where(is_censored(cells), ranges, np.array(OPEN)[:, None])
    values = warp.undo_mean(place, means, variances, limits)
    if not domain.is_cut:
        return values
    lows, highs = (warp.undo(place, means + side * np.sqrt(variances)) for side in (-1, 1))
    return inside(values, (highs - lows) / 2, ranges)


def _with_room(means: Floats, truncated: Floats, ranges: Floats) -> Floats:
    return np.asarray(means.clip(*(1 - _LEAST_ROOM) * ranges + _LEAST_ROOM * truncated))


def quantiles_within(
    odds: Floats, means: Floats, spreads: Floats, ranges: Floats, has_limit: Mask, levels: Floats
) -> Floats:
    """Of each row's mixture of normals, (n, K). ``levels`` (2, n) pick a component and a value."""
    scores, shifted = np.log(odds + 1e-300), means.copy()
    spreads = np.broadcast_to(spreads, means.shape)
    shares, centres, variances = _cut(scores, shifted, spreads, ranges)
    wanted = np.where(has_limit, centres, _with_room((odds * means).sum(axis=1), centres, ranges))
    for _ in range(_TILTING_STEPS):
        gaps = (wanted - centres) / np.sqrt(variances)
        if not len(own := np.flatnonzero(np.abs(gaps) > _CLOSE_ENOUGH)):
            break
        tilts = (gaps.clip(-_LONGEST_TILT, _LONGEST_TILT) / np.sqrt(variances))[own, None]
        moves = tilts * spreads[own] ** 2
        scores[own] += tilts * (shifted[own] + moves / 2)
        shifted[own] += moves
        shares[own], centres[own], variances[own] = _cut(
            scores[own], shifted[own], spreads[own], ranges[:, own]
        )
    chosen = np.arange(len(means)), pick(shares, levels[0])
    ends = (ranges - shifted[chosen]) / spreads[chosen]
    return np.asarray(shifted[chosen] + spreads[chosen] * truncated_quantiles(levels[1], *ends))


def _cut(
    scores: Floats, means: Floats, spreads: Floats, ranges: Floats
) -> tuple[Floats, Floats, Floats]:
    """The components' shares of what is left within the range, and its mean and variance."""
    ends = ((ranges[..., None] - means) / spreads).reshape(2, -1)
    masses, shifts, rests = truncated_moments(*ends).reshape(3, *means.shape)
    shares, centres = softmax(scores + masses, axis=1), means + spreads * shifts
    mean = (shares * centres).sum(axis=1)
    variance = (shares * (rests * spreads**2 + (centres - mean[:, None]) ** 2)).sum(axis=1)
    return shares, mean, variance + 1e-300
