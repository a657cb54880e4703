"""Straight lines in time between a series' readings.

Arrays have a row for each timestamp of a `Timeline`, unless a function says that it takes rows.
"""

from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.logs.clock import Stamps, Timeline, nearest_seen

_FAR = 1000.0  # steps, which stand for the distance to a reading where a series has none


class Ends(NamedTuple):
    """For some timestamps, the nearest readings of one column at other times of their series.

    Where only one side has a reading, it is both ends. Where neither has, the share is NaN.
    """

    rows: Ints  # the timestamps
    before: Ints
    after: Ints
    share: Floats  # of the value before, in the line between the two

    @classmethod
    def of(cls, seen: Mask, timeline: Timeline) -> "Ends":
        """Find the ends of every timestamp, given those at which the column is ``seen``."""
        starts = timeline.starts
        before, after = nearest_seen(seen, starts)
        before = np.where(starts, -1, np.roll(before, 1))
        after = np.where(np.roll(starts, -1), -1, np.roll(after, -1))
        share = np.where((before < 0) & (after < 0), np.nan, after < 0)
        inside = (before >= 0) & (after >= 0)
        times = timeline.instants
        until = times[after[inside]]
        share[inside] = (until - times[inside]) / (until - times[before[inside]])
        return cls(
            rows=np.arange(len(seen)),
            before=np.where(before < 0, after, before),
            after=np.where(after < 0, before, after),
            share=share,
        )

    def where(self, chosen: Ints | Mask) -> "Ends":
        return Ends(self.rows[chosen], self.before[chosen], self.after[chosen], self.share[chosen])

    def line(self, values: Floats) -> Floats:
        """Interpolate a column, or each column of a matrix, between these ends."""
        rise = values[self.before] - values[self.after]
        return np.asarray(values[self.after] + (self.share * rise.T).T)

    def departure(self, values: Floats) -> Floats:
        """How far the values lie above their line between these ends."""
        return np.asarray(values[self.rows] - self.line(values))


def interpolate(values: Floats, timeline: Timeline) -> Floats:
    """Fill each column's holes with straight lines. Past a series' last reading, that one holds."""
    result = values.copy()
    for column in result.T:
        holes = np.isnan(column)
        column[holes] = Ends.of(~holes, timeline).where(holes).line(column)
    return result


def distances_to_readings(values: Floats, timeline: Timeline, paces: Floats) -> Floats:
    """For each hole, the harmonic mean of the steps to its two ends. A reading gets 0."""
    times = timeline.instants
    distances = np.zeros(values.shape)
    for column, distance in zip(values.T, distances.T, strict=True):
        holes = np.isnan(column)
        closeness = np.zeros(holes.sum())
        for ends in nearest_seen(~holes, timeline.starts):
            spans = np.where(ends[holes] < 0, np.inf, np.abs(times[ends[holes]] - times[holes]))
            closeness += paces[holes] / spans
        distance[holes] = 2 / np.maximum(closeness, 2 / _FAR)
    return distances


def lone_in_time(marked: Mask, seen: Mask, stamps: Stamps) -> Mask:
    """Of a log's rows, the marked ones whose series' next readings on both sides are not."""
    rows = np.flatnonzero(seen)
    rows = rows[np.lexsort((stamps.instants[rows], stamps.series[rows]))]
    are_a_pair = marked[rows[1:]] & marked[rows[:-1]] & (np.diff(stamps.series[rows]) == 0)
    lone = marked.copy()
    lone[rows[1:][are_a_pair]] = False
    lone[rows[:-1][are_a_pair]] = False
    return lone


def nearest_labels(codes: Floats, stamps: Stamps, rng: np.random.Generator | None = None) -> Floats:
    """Carry labels through their gaps. This takes a log's rows, in any order.

    A gap has the label before it, and then the one after it. The two meet halfway or, given a
    generator, at a random time.
    """
    _, series, instants = stamps
    order = np.lexsort((codes, instants, series))
    known = codes[order]
    times = instants[order]
    before, after = nearest_seen(~np.isnan(known), np.diff(series[order], prepend=-1) != 0)
    shares = rng.random(len(codes))[before] if rng else 0.5
    is_early = times - times[before] <= shares * (times[after] - times[before])
    takes_earlier = (after < 0) | ((before >= 0) & is_early)
    result = np.empty(len(codes))
    result[order] = np.append(known, np.nan)[np.where(takes_earlier, before, after)]
    return np.where(np.isnan(codes), result, codes)
