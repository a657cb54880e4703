"""Patterns in time that a log never broke, and that its fills and draws therefore keep.

- A *counter* never falls, or never rises.
- A *held* value, such as a set point, stays between two equal readings that are near enough.
- A *fixed phase* of a season always has one value, as solar power has 0 at night.

Each gives way where the table that is being filled breaks it.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uelm._shapes import Finite, Shape, Sizes
from uelm._typing import Floats, Mask
from uelm.logs.clock import Timeline, Times, nearest_seen
from uelm.logs.seasons import Period

_CHANCE = 0.01  # below which a pattern counts as no accident
_CHANCE_OF_A_PHASE = 0.1  # that any phase of a period seems fixed by accident
_FEWEST_PAIRS = 20  # of equal readings, that must show that a value is held


@dataclass(frozen=True)
class FixedPhases:
    """For each phase of a period, the value that a channel always had, or NaN."""

    period: Period
    values: Annotated[Floats, Shape("phases", "channels")]

    def of(self, k: int, column: Floats, seconds: Floats) -> Floats:
        """Channel k's value at each of these times, unless a reading of that phase differs."""
        phases = self.period.phases(seconds)
        values = self.values[:, k].copy()
        values[phases[np.abs(column - values[phases]) > 0]] = np.nan
        return values[phases]

    def dimensions(self) -> Sizes:
        return {"phases": self.period.n_phases}


@dataclass(frozen=True)
class Patterns:
    """What each channel never did."""

    directions: Annotated[Floats, Finite("channels")]  # 1 if it only rises, -1 if it only falls
    holds: Annotated[Floats, Finite("channels")]  # the longest time over which a value is held
    fixed_phases: tuple[FixedPhases, ...]

    def keep(self, k: int, column: Floats, filled: Floats, times: Times) -> Floats:
        """Move the fills of channel k so that they keep its patterns. Both arrays are by row."""
        timeline = times.timeline
        holes = np.flatnonzero(np.isnan(column))
        holes = holes[np.argsort(timeline.of_row[holes], kind="stable")]
        timestamps = timeline.of_row[holes]
        readings = timeline.merged(column)
        values = filled[holes]

        direction = self.directions[k]
        if direction and (direction * _changes(readings, timeline) >= 0).all():
            before, after = nearest_seen(~np.isnan(readings), timeline.starts)
            least = np.where(before < 0, -np.inf, direction * readings[before])[timestamps]
            most = np.where(after < 0, np.inf, direction * readings[after])[timestamps]
            rising = (direction * values).clip(least, most)
            in_order = np.lexsort((rising, before[timestamps], timeline.series[timestamps]))
            values = direction * rising[in_order]

        settled = self.settled(k, readings, times)[timestamps]
        result = filled.copy()
        result[holes] = np.where(np.isnan(settled), values, settled)
        return result

    def settled(self, k: int, readings: Floats, times: Times) -> Floats:
        """For each timestamp, the value that a hold or a fixed phase gives channel k, or NaN."""
        timeline = times.timeline
        values = np.full(len(readings), np.nan)
        hold = self.holds[k]
        while hold and not _is_held(readings, timeline, hold, fewest_pairs=0):
            hold /= 2
        if hold:
            before, after = nearest_seen(~np.isnan(readings), timeline.starts)
            is_near = timeline.instants[after] - timeline.instants[before] <= hold
            is_held = (before >= 0) & (after >= 0) & is_near & (readings[before] == readings[after])
            values[is_held] = readings[before[is_held]]
        for fixed in self.fixed_phases:
            values = np.where(np.isnan(values), fixed.of(k, readings, times.seconds), values)
        return values


def find_patterns(values: Floats, times: Times, periods: list[Period]) -> Patterns:
    """Find the patterns of each column, given a row of values for each timestamp."""
    timeline = times.timeline
    fixed_phases = [_find_fixed_phases(values, times.seconds, period) for period in periods]
    two_steps = 2 * float(np.median(times.paces))
    return Patterns(
        directions=np.array([_direction(column, timeline) for column in values.T]),
        holds=np.array([_longest_hold(column, timeline, two_steps) for column in values.T]),
        fixed_phases=tuple(fixed for fixed in fixed_phases if not np.isnan(fixed.values).all()),
    )


def _changes(readings: Floats, timeline: Timeline) -> Floats:
    """The change from each reading to the next of its series."""
    seen = ~np.isnan(readings)
    return np.asarray(np.diff(readings[seen])[np.diff(timeline.series[seen]) == 0])


def _direction(readings: Floats, timeline: Timeline) -> float:
    """The sign of all changes, if they are too many to share one by chance, and else 0."""
    signs = np.sign(_changes(readings, timeline))
    signs = signs[signs != 0]
    is_counter = 0.5 ** (len(signs) - 1) < _CHANCE and (signs == signs[0]).all()
    return float(signs[0]) if is_counter else 0.0


def _longest_hold(readings: Floats, timeline: Timeline, shortest: float) -> float:
    """Double a span of time for as long as values are held over it. The result may be 0."""
    hold = 0.0
    while _is_held(readings, timeline, 2 * hold or shortest, _FEWEST_PAIRS):
        hold = 2 * hold or shortest
    return hold


def _is_held(readings: Floats, timeline: Timeline, span: float, fewest_pairs: int) -> bool:
    """Whether equal readings that are up to ``span`` apart all but never have another between."""
    seen = ~np.isnan(readings)
    readings = readings[seen]
    axis = timeline.one_axis(timeline.instants, gap=2 * span)[seen]
    later = np.searchsorted(axis, axis + span, "right") - 1
    has_readings_between = later > np.arange(len(axis)) + 1
    is_pair: Mask = has_readings_between & (axis[later] - axis > span / 2)
    is_pair &= readings[later] == readings
    n_changes = (np.diff(readings, prepend=np.nan) != 0).cumsum()
    n_broken = np.count_nonzero(is_pair & (n_changes[later] > n_changes))
    return bool(is_pair.sum() >= fewest_pairs and n_broken <= _CHANCE * is_pair.sum())


def _find_fixed_phases(values: Floats, seconds: Floats, period: Period) -> FixedPhases:
    """Find the phases whose readings agree in too many turns for chance.

    Among values with the shares q, n readings agree by chance with the probability Σ qⁿ.
    """
    phases = period.phases(seconds)
    turns = ((seconds - period.origin) // period.length).astype(np.intp)
    found = np.full((period.n_phases, values.shape[1]), np.nan)
    for k, column in enumerate(values.T):
        seen = ~np.isnan(column)
        least, greatest = np.full((2, period.n_phases), np.nan)
        np.fmin.at(least, phases[seen], column[seen])
        np.fmax.at(greatest, phases[seen], column[seen])
        agreeing = np.flatnonzero(least == greatest)
        if not len(agreeing):
            continue
        visits = np.unique(turns[seen] * period.n_phases + phases[seen])
        n_turns = np.bincount(visits % period.n_phases)[agreeing]
        shares = np.unique(column[seen], return_counts=True)[1] / seen.sum()
        chances = np.array([np.sum(shares**n) for n in range(min(n_turns.max(), 200) + 1)])
        fixed = agreeing[chances.take(n_turns, mode="clip") * period.n_phases < _CHANCE_OF_A_PHASE]
        found[fixed, k] = least[fixed]
    return FixedPhases(period, found)
