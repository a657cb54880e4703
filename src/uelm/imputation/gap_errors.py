"""How far the truth lies from the fill of a log's hole, as cells that were hidden again showed it.

A draw is the fill plus such an error. An error is measured in its cell's *spread*, which is the
smoother's standard deviation in the column's own units, and has three parts:

- a width, by the distance to the next readings;
- a shape, by the level of the fill, so that skew, heavy tails and noise that grows are kept;
- a chance of lying exactly on an end of the column's range, as a dry day's rain does. It goes by
  the fill's *room*, which is its distance from that end in spreads.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from uelm._shapes import Finite
from uelm._typing import Floats, Ints, Mask
from uelm.logs.blending import nearness

# Steps to the next readings, at which widths and weights are set. A half is the same timestamp.
DISTANCES = np.array([0.5, 1, 3, 24])
_ROOMS = np.geomspace(1 / 32, 8, 9)
_SCORES = np.linspace(-3, 3, 25)  # the normal scores at which a shape is kept
_N_LEVELS = 6
_FEWEST_ERRORS = 200  # that make the shape at one level
_PRIOR = 30  # errors that speak for the width of all channels, and for a normal shape
# The blend was fitted to these errors, and the quantiles of a few dozen draws lie inside the true.
_MARGIN = 1.1


class Fills(NamedTuple):
    """The fills of some holes in one channel."""

    means: Floats
    spreads: Floats
    distances: Floats

    def where(self, chosen: Ints | Mask) -> "Fills":
        return Fills(*(part[chosen] for part in self))

    def units(self, widths: Floats) -> Floats:
        """Each spread times the width at its distance, given the widths at `DISTANCES`."""
        return np.asarray(self.spreads * (nearness(self.distances, DISTANCES) @ widths))

    def rooms(self, ends: Floats) -> Floats:
        """The nearness to each of `_ROOMS`, for the low and the high end: (2, holes, rooms)."""
        return np.array([nearness(np.abs(self.means - end) / self.spreads, _ROOMS) for end in ends])


@dataclass(frozen=True)
class GapErrors:
    """The distribution of one channel's errors."""

    widths: Annotated[Floats, Finite(len(DISTANCES))]
    levels: Annotated[Floats, Finite("levels")]  # of the fill, rising
    shapes: Annotated[Floats, Finite("levels", len(_SCORES))]  # quantiles, in widths
    end_chances: Annotated[Floats, Finite(2, len(_ROOMS))]  # of the low end and of the high one

    def draw(self, fills: Fills, ends: Floats, scores: Floats) -> Floats:
        """The values that have the quantiles of these normal scores, of shape (draws, holes)."""
        on_low, on_high = np.einsum("ehr,er->eh", fills.rooms(ends), self.end_chances)
        quantiles = (ndtr(scores) - on_low) / np.maximum(1 - on_low - on_high, 1e-12)
        scores = ndtri(quantiles.clip(0, 1))
        errors = np.zeros(scores.shape)
        for hat, shape in zip(np.eye(len(self.levels)), self.shapes, strict=True):
            errors += np.interp(fills.means, self.levels, hat) * np.interp(scores, _SCORES, shape)
        values = fills.means + fills.units(self.widths) * errors
        # A value past an end is reflected, so that only the chances put any on the end itself.
        values = (2 * values.clip(*ends) - values).clip(*ends)
        return np.select([quantiles < 0, quantiles > 1], list(ends), values)


class Outcomes(NamedTuple):
    """The fills of one channel's hidden cells, their true values, and the ends of its range."""

    fills: Fills
    truths: Floats
    ends: Floats


def fit_gap_errors(channels: list[Outcomes]) -> tuple[GapErrors, ...]:
    """Fit each channel's distribution. Its widths are shrunk toward those of all channels."""
    sums = np.array([_sizes_by_distance(outcomes) for outcomes in channels])
    sizes, counts = sums.sum(axis=0)
    pooled = (sizes + _PRIOR) / (counts + _PRIOR)
    return tuple(
        _fit_channel(outcomes, widths=(sizes + _PRIOR * pooled) / (counts + _PRIOR))
        for outcomes, (sizes, counts) in zip(channels, sums, strict=True)
    )


def _sizes_by_distance(outcomes: Outcomes) -> Floats:
    """At each distance, the errors' total size, which is 1 for each normal one, and their count."""
    fills = outcomes.fills
    sizes = np.abs(outcomes.truths - fills.means) / fills.spreads * np.sqrt(np.pi / 2)
    # One wild error would widen every draw, where it should only lengthen their tail.
    sizes = sizes.clip(max=np.quantile(sizes, 0.98) if len(sizes) else 0)
    return np.asarray(np.array([sizes, np.ones(len(sizes))]) @ nearness(fills.distances, DISTANCES))


def _fit_channel(outcomes: Outcomes, widths: Floats) -> GapErrors:
    fills, truths, ends = outcomes
    is_on_end = truths == ends[:, None]
    rooms = fills.rooms(ends)
    end_chances = np.einsum("ehr,eh->er", rooms, is_on_end) / (rooms.sum(axis=1) + 1)
    if not len(truths):
        return GapErrors(widths, np.zeros(1), _SCORES[None], end_chances)

    errors = (truths - fills.means) / fills.units(widths)
    order = np.argsort(fills.means, kind="stable")
    n_levels = int(np.clip(len(order) // _FEWEST_ERRORS, 1, _N_LEVELS))
    groups = np.array_split(order, n_levels)
    return GapErrors(
        widths=widths,
        levels=np.array([np.median(fills.means[group]) for group in groups]),
        shapes=np.array([_shape(errors[group], is_on_end[:, group].any(0)) for group in groups]),
        end_chances=end_chances,
    )


def _shape(errors: Floats, is_on_end: Mask) -> Floats:
    """The quantiles of the errors that lie on no end, moved so that a draw's mean is its fill."""
    inner = errors[~is_on_end]
    if not len(inner):
        return _SCORES
    quantiles = np.quantile(inner, ndtr(_SCORES), method="weibull")
    shape = (len(inner) * quantiles + _PRIOR * _SCORES) / (len(inner) + _PRIOR)
    densities = np.exp(-(_SCORES**2) / 2)
    centred = shape - np.average(shape, weights=densities)
    return np.asarray(_MARGIN * centred - errors[is_on_end].sum() / len(inner))
