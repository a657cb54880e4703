"""Means and draws of a number that must keep within its range.

A detection limit tells something new about a cell, so its distribution is simply truncated there.
A bound does not: the values that the mean was learnt from already kept it. So a distribution that
is truncated at a bound is also tilted back to its mean, as that of a truncated normal's own fit
would be.

Throughout, n counts rows and K the mixture's components. ``ranges`` has the shape (2, n), and holds
each cell's least and greatest possible value.
"""

import numpy as np
from scipy.special import softmax

from uelm._typing import Floats, Mask
from uelm.cells import Cells
from uelm.density.evidence import truncated_moments, truncated_quantiles
from uelm.encoding.warp import Warp
from uelm.imputation.domains import OPEN, Domain
from uelm.imputation.mixtures import pick

# A mean stays away from a bound by at least this share of the truncated mean's distance from it.
_LEAST_ROOM = 0.25
_TILTING_STEPS = 6  # of Newton's method
_LONGEST_TILT = 1.5  # in one step, in inverse standard deviations
_TILTING_TOLERANCE = 0.005  # of the tilted mean, in standard deviations


def means_in_units(
    warp: Warp, place: int, means: Floats, variances: Floats, *, cells: Cells, domain: Domain
) -> Floats:
    """The means of holes and censored cells in their column's units, from their warped moments.

    A bent warp puts a point mass at the centre of its share of the normal scores. So the scores
    beyond it stand for that point too, and not for values past the column's end.
    """
    ranges = domain.ranges(cells)
    limits = np.where(cells.censored, ranges, np.array(OPEN)[:, None])
    is_bent = not np.isclose(warp.slopes[place, 1], warp.slopes[place, -1], atol=0)
    if domain.has_pile and is_bent:
        limits = ranges
    values = warp.undo_mean(place, means, variances, limits)
    if not domain.is_cut:
        return values
    spreads = np.sqrt(variances)
    lows = warp.undo(place, means - spreads)
    highs = warp.undo(place, means + spreads)
    return inside(values, (highs - lows) / 2, ranges)


def inside(means: Floats, spreads: Floats, ranges: Floats) -> Floats:
    """The means of n normals, moved in wherever they lie beyond a bound or close to it."""
    spreads = spreads + 1e-12 * np.abs(means) + 1e-300
    _, shifts, _ = truncated_moments(*(ranges - means) / spreads)
    return _clear_of_bounds(means, means + spreads * shifts, ranges)


def _clear_of_bounds(means: Floats, truncated_means: Floats, ranges: Floats) -> Floats:
    """Clip the means to their ranges, whose ends are first moved toward the truncated means."""
    lows, highs = (1 - _LEAST_ROOM) * ranges + _LEAST_ROOM * truncated_means
    return np.asarray(means.clip(lows, highs))


def quantiles_within(
    probabilities: Floats,
    means: Floats,
    spreads: Floats,
    *,
    ranges: Floats,
    has_limit: Mask,
    levels: Floats,
) -> Floats:
    """A value from each row's mixture of normals, truncated to the row's range.

    The components' ``probabilities`` and ``means`` have the shape (n, K), and their standard
    deviations ``spreads`` broadcast to it. Of ``levels``, (2, n) or (2, draws, n), the first half
    picks a component and the second a quantile of it, so uniform levels give draws.

    Unless a row ``has_limit``, its density is multiplied by exp(t x), so that after truncation it
    has the mean that it had before, kept clear of the bounds. Such exponential tilting moves a
    component's mean m by t s² and adds t (m + t s² / 2) to its log weight. The derivative of the
    mixture's mean in t is its variance, which gives Newton's steps for t.
    """
    log_weights = np.log(probabilities + 1e-300)
    tilted = means.copy()
    spreads = np.broadcast_to(spreads, means.shape)
    shares, centres, variances = _truncated_mixture(log_weights, tilted, spreads, ranges)
    untruncated = (probabilities * means).sum(axis=1)
    wanted = np.where(has_limit, centres, _clear_of_bounds(untruncated, centres, ranges))
    for _ in range(_TILTING_STEPS):
        gaps = (wanted - centres) / np.sqrt(variances)
        rows = np.flatnonzero(np.abs(gaps) > _TILTING_TOLERANCE)
        if not len(rows):
            break
        tilts = (gaps.clip(-_LONGEST_TILT, _LONGEST_TILT) / np.sqrt(variances))[rows, None]
        moves = tilts * spreads[rows] ** 2
        log_weights[rows] += tilts * (tilted[rows] + moves / 2)
        tilted[rows] += moves
        shares[rows], centres[rows], variances[rows] = _truncated_mixture(
            log_weights[rows], tilted[rows], spreads[rows], ranges[:, rows]
        )
    chosen = (np.arange(len(means)), pick(shares, levels[0]))
    lows, highs = (((end - tilted[chosen]) / spreads[chosen]).ravel() for end in ranges)
    scores = truncated_quantiles(levels[1].ravel(), lows, highs).reshape(levels[1].shape)
    return np.asarray(tilted[chosen] + spreads[chosen] * scores)


def _truncated_mixture(
    log_weights: Floats, means: Floats, spreads: Floats, ranges: Floats
) -> tuple[Floats, Floats, Floats]:
    """Truncate each row's mixture of normals, (n, K), to its range.

    Returns the components' shares of what is left, (n, K), and its mean and variance, (n,).
    """
    lows, highs = ((ranges[..., None] - means) / spreads).reshape(2, -1)
    log_masses, shifts, shrinkages = truncated_moments(lows, highs).reshape(3, *means.shape)
    shares = softmax(log_weights + log_masses, axis=1)
    centres = means + spreads * shifts
    mean = (shares * centres).sum(axis=1)
    variance = (shares * (shrinkages * spreads**2 + (centres - mean[:, None]) ** 2)).sum(axis=1)
    return shares, mean, variance + 1e-300
