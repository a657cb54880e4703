"""Series that run side by side: what the others read at the same time, as further channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uelm._shapes import Finite, Indices, Sizes
from uelm._typing import Floats, Ints
from uelm.logs.clock import Timeline

_LEAST_CORRELATION = 0.15  # between a series' changes and the others'; less is not worth a channel
_STANDARD_ERRORS = 4  # that the correlation must also lie above zero


@dataclass(frozen=True)
class Neighbours:
    """The channels in which the series move together, and each series' level in them."""

    channels: Annotated[Ints, Indices("shared", into="channels")]
    names: tuple[str, ...]  # of the series
    # These are taken off, or the mean would jump when one series has a hole.
    levels: Annotated[Floats, Finite("series", "shared")]

    def centred(self, Z: Floats, names: Sequence[str], series: Ints) -> Floats:
        """The shared channels of Z, less the level of each row's series. A new series has none."""
        known = dict(zip(self.names, self.levels, strict=True))
        levels = np.array([known.get(name, np.zeros(len(self.channels))) for name in names])
        return np.asarray(Z[:, self.channels] - levels[series])

    def dimensions(self) -> Sizes:
        return {"series": len(self.names)}


def mean_of_others(values: Floats, instants: Floats) -> Floats:
    """For each row, the mean of the other rows of its instant; a hole where none has a value."""
    _, instant_of_row = np.unique(instants, return_inverse=True)
    means = np.empty(values.shape)
    for j, column in enumerate(values.T):
        seen = ~np.isnan(column)
        terms = np.nan_to_num(column)
        counts = np.bincount(instant_of_row, seen)[instant_of_row] - seen
        sums = np.bincount(instant_of_row, terms)[instant_of_row] - terms
        means[:, j] = sums / np.where(counts, counts, np.nan)
    return means


def fit_neighbours(Z: Floats, timeline: Timeline, names: Sequence[str]) -> Neighbours:
    """Find the shared channels of Z, which has a row for each timestamp."""
    none = Neighbours(np.empty(0, np.intp), (), np.empty((0, 0)))
    if len(names) == 1:
        return none
    series = timeline.series
    levels = np.array([_series_means(column, series, len(names)) for column in Z.T]).T
    others = mean_of_others(Z - levels[series], timeline.instants)
    are_shared = [_move_together(Z[:, j], others[:, j], series) for j in range(Z.shape[1])]
    channels = np.flatnonzero(are_shared)
    if not len(channels):
        return none
    return Neighbours(channels, tuple(names), levels[:, channels].copy())


def _series_means(column: Floats, series: Ints, n_series: int) -> Floats:
    """Each series' mean, shrunk by one further value of zero."""
    sums = np.bincount(series, np.nan_to_num(column), n_series)
    counts = np.bincount(series, ~np.isnan(column), n_series)
    return np.asarray(sums / (counts + 1))


def _move_together(column: Floats, others: Floats, series: Ints) -> bool:
    """Whether a column's changes within each series clearly correlate with the others' changes."""
    seen = ~np.isnan(column + others)
    is_within_series = np.diff(series[seen]) == 0
    changes = np.diff(column[seen])[is_within_series]
    other_changes = np.diff(others[seen])[is_within_series]
    least = max(_LEAST_CORRELATION, _STANDARD_ERRORS / np.sqrt(len(changes) + 1))
    norms = np.sqrt((changes @ changes) * (other_changes @ other_changes))
    return bool(changes @ other_changes > least * norms)
