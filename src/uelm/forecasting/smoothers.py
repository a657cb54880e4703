"""Simple forecasts by exponential smoothing, many at once.

Each is a level, perhaps a season, and perhaps a drift. Its smoothing is fixed, so there is nothing
to fit but the weights of their mean. Such a mean is hard to beat (Bates and Granger, 1969), and it
can go no further astray than its members do.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.columns.zones import YEAR
from uelm.forecasting.log import Log, LogReader, Pairs
from uelm.forecasting.readings import Readings
from uelm.logs.seasons import Period

_LEVEL_SPANS = 1, 3, 10, 40, 300
_DRIFTING_SPANS = 1, 3  # of those levels, which also come with each drift
_DRIFT_SPANS = 8, 40
_TURNS = 6  # the span of a season's shape, in turns of its cycle
_ROUGHNESS_SPANS = 10, 300
_LEAST_ROUGHNESS = 0.03  # in standard units, as a steady series may yet move
_WEEKS = 52  # the most phases of a year; each day alone would be seen too seldom


class Smoothed(NamedTuple):
    """For each pair, the simple forecasts of one column, as changes from its last value."""

    last_values: Floats
    distances: Ints  # from the last value to the wanted step
    last_seasons: Floats  # (pairs, cycles): the latest reading at the wanted point of each cycle
    levels: Floats  # (pairs, 1 + cycles, spans), with none of the seasons and then ever more
    drifting: Floats  # (pairs, forecasts)
    lacks_season: Mask  # the series has not yet passed the wanted point of its shortest cycle
    roughness: Floats  # the recent size of the readings' departures from their level and season

    @property
    def forecasts(self) -> Floats:
        """All of them, of shape (pairs, forecasts). The first is the last value."""
        levels = self.levels.reshape(len(self.levels), -1)
        return np.hstack([levels, self.drifting, self.last_seasons])


def n_forecasts(n_cycles: int) -> int:
    """The width of `Smoothed.forecasts`."""
    for_each_season = len(_LEVEL_SPANS) + len(_DRIFTING_SPANS) * len(_DRIFT_SPANS)
    return (1 + n_cycles) * for_each_season + n_cycles


def smooth(reader: LogReader, log: Log, readings: Readings, pairs: Pairs) -> Smoothed:
    """Forecast a column for each pair. Where it has no reading yet, the changes are zero."""
    latest = readings.latest(pairs.series, pairs.origins)
    last_values = readings.average(1, latest)
    lengths = [reader.n_steps(cycle) for cycle in reader.cycles]

    # A change over a whole cycle is free of its season.
    slopes = readings.slopes(min(lengths, default=1))
    drifts = [slopes.recent(span, pairs.series, pairs.origins) for span in _DRIFT_SPANS]
    steps = readings.steps.astype(float)
    delays = {span: pairs.steps - readings.average(span, latest, steps) for span in _DRIFTING_SPANS}

    levels = []
    drifting = []
    seasons = list(_seasons(reader, log, readings, pairs))
    for adjusted, wanted_season in seasons:
        for span in _LEVEL_SPANS:
            level = readings.average(span, latest, adjusted) + np.nan_to_num(wanted_season)
            levels.append(level)
            if span in delays:
                drifting += [level + np.nan_to_num(drift) * delays[span] for drift in drifts]
    last_seasons = [_last_season(readings, n_steps, pairs) for n_steps in lengths]

    def as_changes(forecasts: Sequence[Floats]) -> Floats:
        return np.nan_to_num(np.reshape(forecasts, (-1, len(latest))) - last_values).T

    _, first_season = seasons[min(len(lengths), 1)]
    without_seasons, _ = seasons[-1]
    return Smoothed(
        last_values=last_values,
        distances=pairs.steps - np.append(readings.steps, 0)[latest],
        last_seasons=as_changes(last_seasons),
        levels=as_changes(levels).reshape(len(latest), len(seasons), -1),
        drifting=as_changes(drifting),
        lacks_season=np.isnan(first_season),
        roughness=_roughness(readings, without_seasons, latest),
    )


def _roughness(readings: Readings, values: Floats, positions: Ints) -> Floats:
    """The mean distance of the values from the average of the few before, up to each position."""
    earlier = readings.average(5, readings.latest(readings.groups, readings.steps - 1), values)
    sizes = np.nan_to_num(np.abs(values - earlier), nan=1)  # a first reading's is the usual one
    means = [readings.average(span, positions, sizes) for span in _ROUGHNESS_SPANS]
    return np.asarray(np.mean(means, axis=0) + _LEAST_ROUGHNESS)


def _last_season(readings: Readings, n_steps: int, pairs: Pairs) -> Floats:
    """The latest reading that lies a whole number of cycles before each wanted step."""
    groups = pairs.series * n_steps + pairs.steps % n_steps
    return readings.by_phase(n_steps).recent(1, groups, pairs.origins)


def _seasons(
    reader: LogReader, log: Log, readings: Readings, pairs: Pairs
) -> Iterator[tuple[Floats, Floats]]:
    """Take out one cycle's season after another, starting with none.

    Yields the readings that are left, and the seasons' sum at each wanted time. That is NaN if the
    latest cycle's phase has no reading yet.
    """
    adjusted = readings.values
    wanted = np.zeros(len(pairs.steps))
    yield adjusted, wanted
    seconds = reader.step.local(log.rows.instants[readings.rows])
    for cycle in reader.cycles:
        if cycle.length == YEAR:
            cycle = cycle._replace(n_phases=min(cycle.n_phases, _WEEKS))
        seen, ahead = _season(
            readings, adjusted, seconds, pairs, cycle, n_steps=reader.n_steps(cycle)
        )
        adjusted = adjusted - seen
        wanted = np.nan_to_num(wanted) + ahead
        yield adjusted, wanted


def _season(
    readings: Readings,
    values: Floats,
    seconds: Floats,
    pairs: Pairs,
    cycle: Period,
    *,
    n_steps: int,
) -> tuple[Floats, Floats]:
    """The seasonal part of the values at each reading, and at each wanted time.

    It is the running average, within a phase, of the values less their mean over the last cycle.
    A gap leaves part of the cycle out of that mean, so it is taken once more without the season.
    """
    groups = readings.groups * cycle.n_phases + cycle.phases(seconds)
    by_phase = Readings(groups, readings.steps, values)
    positions = np.argsort(by_phase.rows)
    span = _TURNS * max(n_steps / cycle.n_phases, 1)
    season: Floats = np.zeros(len(values))
    for _ in range(2):
        detrended = (values - readings.trailing_means(n_steps, values - season))[by_phase.rows]
        season = by_phase.average(span, positions, detrended)
    wanted_groups = pairs.series * cycle.n_phases + cycle.phases(pairs.seconds)
    return season, by_phase.average(span, by_phase.latest(wanted_groups, pairs.origins), detrended)
