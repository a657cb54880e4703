"""Series that run side by side: what the others read at the same time, as further columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uelm._shapes import Finite, Indices, Sizes
from uelm._typing import Floats, Ints
from uelm.dynamics.clock import Moments

_LEAST_CORRELATION = 0.15  # between a column's changes and the others'; less does not pay a column
_STANDARD_ERRORS = 4  # that the correlation must also lie above zero


@dataclass(frozen=True)
class Neighbours:
    channels: Annotated[Ints, Indices("shared", into="channels")]  # in which series move together
    names: tuple[str, ...]
    # These are taken off, or the mean would jump when one series has a hole.
    levels: Annotated[Floats, Finite("series", "shared")]

    def centred(self, Z: Floats, names: Sequence[str], series: Ints) -> Floats:
        known = dict(zip(self.names, self.levels, strict=True))
        levels = np.array([known.get(name, np.zeros(len(self.channels))) for name in names])
        return np.asarray(Z[:, self.channels] - levels[series])

    def dimensions(self) -> Sizes:
        return {"series": len(self.names)}


def mean_of_others(values: Floats, instants: Floats) -> Floats:
    """For each moment, over the other moments of its time; a hole where none has a value."""
    when, result = np.unique(instants, return_inverse=True)[1], np.empty(values.shape)
    for others, column in zip(result.T, values.T, strict=True):
        seen, own = ~np.isnan(column), np.nan_to_num(column)
        counts = np.bincount(when, seen)[when] - seen
        others[:] = (np.bincount(when, own)[when] - own) / np.where(counts, counts, np.nan)
    return result


def fit_neighbours(Z: Floats, moments: Moments, names: Sequence[str]) -> Neighbours:
    if len(names) == 1:
        return Neighbours(np.empty(0, np.intp), (), np.empty((0, 0)))
    levels = np.array([_series_means(column, moments.series, len(names)) for column in Z.T]).T
    others = mean_of_others(Z - levels[moments.series], moments.instants)
    pairs = zip(Z.T, others.T, strict=True)
    channels = np.flatnonzero([_move_together(*pair, moments.series) for pair in pairs])
    kept = slice(None if len(channels) else 0)
    return Neighbours(channels, tuple(names[kept]), levels[kept, channels].copy())


def _series_means(column: Floats, series: Ints, count: int) -> Floats:
    sums = np.bincount(series, np.nan_to_num(column), count)
    return np.asarray(sums / (np.bincount(series, ~np.isnan(column), count) + 1))


def _move_together(own: Floats, others: Floats, series: Ints) -> bool:
    seen = ~np.isnan(own + others)
    within = np.diff(series[seen]) == 0
    a, b = np.diff(own[seen])[within], np.diff(others[seen])[within]
    bar = max(_LEAST_CORRELATION, _STANDARD_ERRORS / np.sqrt(len(a) + 1))
    return bool(a @ b > bar * np.sqrt((a @ a) * (b @ b)))
