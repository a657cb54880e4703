"""A log's clock: which series each row belongs to, its order, and the steps between its rows.

`find_clock` finds the columns that the user named, and `Clock.stamps` reads them. A `Timeline`
sorts the rows into *timestamps*, the distinct times of each series. The filters count time in
*steps*, the usual pause between two timestamps, and take a longer pause as rows of holes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import scipy

from uelm._shapes import Indices
from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema, position
from uelm.columns.table import Table, are_holes, labels
from uelm.columns.zones import DAY, from_clock
from uelm.logs.midnights import refuse_unclear_days, whole_days, with_days
from uelm.messages import InputError, InputWarning, counted, quoted
from uelm.options import Options

_SHORT_STEP = 0.25  # the quantile of the pauses that is one step; absent rows make the longer ones
# A step costs as much as a row does. So a pause counts as at most one of these numbers of steps:
# the first that keeps the mean within `_STEPS_PER_ROW`.
LONGEST_PAUSES = 128, 32, 8, 2, 1
_STEPS_PER_ROW = 6
_PACE_WINDOW = 15  # pauses around a timestamp, which tell its pace
_RESTART = 2000  # steps, after which nothing is left of the earlier rows
_MOST_ROWS_A_TIME = 1.5  # on average; more draw a warning


class Stamps(NamedTuple):
    """The series and the time of each row."""

    names: list[str]  # of the series
    series: Ints  # each row's position in ``names``
    instants: Floats  # numbers, or seconds that no change of the clocks disturbs

    def where(self, rows: Ints | slice) -> "Stamps":
        return Stamps(self.names, self.series[rows], self.instants[rows])

    def continuing(self, ends: Mapping[str, float]) -> "Stamps":
        """Move times of day by whole days, to start as near as they can to a log's known rows.

        ``ends`` has the latest instant of each known series. A new one starts near the latest of
        all. A start that is over six hours away draws a warning, as another day is as plausible.
        """
        latest = max(ends.values(), default=0.0)
        starts = np.full(len(self.names), np.inf)
        np.minimum.at(starts, self.series, self.instants)
        pauses = starts - np.array([ends.get(name, latest) for name in self.names])
        shifts = whole_days(-pauses)
        hours = (pauses + shifts)[[name in ends for name in self.names]] / 3600
        for distance in hours[abs(hours) > 6][:1]:
            start = f"{abs(distance):.0f} hours {'after' if distance > 0 else 'before'}"
            problem = f"The rows have no date, and are taken to start {start} the last known row"
            InputWarning(problem, "if that is wrong, fit with dates beside the times").warn()
        return self._replace(instants=self.instants + shifts[self.series])


class Timeline(NamedTuple):
    """The distinct timestamps, sorted by series and then by time. Several rows may share one."""

    series: Ints  # of each timestamp
    instants: Floats  # of each timestamp
    of_row: Ints  # each row's timestamp

    @classmethod
    def of(cls, stamps: Stamps) -> "Timeline":
        order = np.lexsort((stamps.instants, stamps.series))
        series = stamps.series[order]
        instants = stamps.instants[order]
        is_new = np.r_[True, (series[1:] != series[:-1]) | (instants[1:] != instants[:-1])]
        of_row = np.empty(len(order), np.intp)
        of_row[order] = is_new.cumsum() - 1
        return cls(series[is_new], instants[is_new], of_row)

    @property
    def starts(self) -> Mask:
        """A mask of each series' first timestamp."""
        return np.asarray(np.diff(self.series, prepend=-1) != 0)

    @property
    def extents(self) -> tuple[Ints, Ints]:
        """For each timestamp, the first and the last of its series."""
        firsts = np.searchsorted(self.series, self.series)
        return firsts, np.searchsorted(self.series, self.series, "right") - 1

    def one_axis(self, times: Floats, gap: float) -> Floats:
        """Lay the series end to end, at least ``gap`` apart, on an axis that never falls."""
        axis = times - times.min() + self.series * (np.ptp(times) + gap)
        return np.maximum.accumulate(axis)  # a local clock is put back each autumn

    @property
    def pauses(self) -> Floats:
        """The time since the timestamp before, which is infinite at the first of each series."""
        pauses = np.diff(self.instants, prepend=-np.inf)
        pauses[self.starts] = np.inf
        return pauses

    def merged(self, values: Floats) -> Floats:
        """For each timestamp, the mean of its rows' values, leaving out their holes."""
        n_timestamps = len(self.series)
        result = np.empty((n_timestamps, *values.shape[1:]))
        if n_timestamps == len(values):
            result[self.of_row] = values
            return result
        means = result.reshape(n_timestamps, -1)
        for j, column in enumerate(values.reshape(len(values), -1).T):
            counts = np.bincount(self.of_row, ~np.isnan(column))
            sums = np.bincount(self.of_row, np.nan_to_num(column))
            means[:, j] = sums / np.where(counts, counts, np.nan)
        return result

    def any_of(self, values: Floats) -> Floats:
        """For each timestamp, the greatest of its rows' values. This suits codes of labels."""
        order = np.argsort(self.of_row, kind="stable")
        if len(order) == len(self.series):
            return values[order]
        first_rows = np.flatnonzero(np.diff(self.of_row[order], prepend=-1))
        return np.fmax.reduceat(values[order], first_rows)


class Times(NamedTuple):
    """A log's timestamps, with all that is known of their times."""

    timeline: Timeline
    seconds: Floats  # on the local clock, or the times themselves if they are numbers
    paces: Floats  # the length of a step


@dataclass(frozen=True)
class Clock:
    """The positions of the columns that hold a log's time and series, and its pace."""

    time: Annotated[int, Indices(into="columns")]
    series: Annotated[int | None, Indices(into="columns")]
    # A second column, for a logger whose ``time`` holds whole days.
    time_of_day: Annotated[int | None, Indices(into="columns")] = None
    step: float = 1.0  # in the units of the instants
    longest_pause: int = LONGEST_PAUSES[0]  # the most steps that a pause counts as
    restart: int = _RESTART  # after a pause of more steps, a series starts afresh
    counts_days: bool = False  # ``time`` is a time of day alone, so the rows' order tells the day

    @property
    def columns(self) -> list[int]:
        return [j for j in (self.time, self.series, self.time_of_day) if j is not None]

    def seconds(self, cells: Floats) -> Floats:
        """Each row's time on the local clock, which daily cycles follow."""
        if self.counts_days:
            series = np.zeros(len(cells)) if self.series is None else cells[:, self.series]
            return with_days(cells[:, self.time], series)
        time_of_day = 0 if self.time_of_day is None else cells[:, self.time_of_day]
        return cells[:, self.time] + time_of_day

    def stamps(self, schema: Schema, table: Table, first_row: int = 0) -> Stamps:
        """Read each row's series and time. Errors count the rows from ``first_row``."""
        instants = _instants(schema, table, self.time, first_row)
        if self.time_of_day is not None:
            instants = instants + _instants(schema, table, self.time_of_day, first_row)
        names = [""]
        series: Ints = np.zeros(len(table), np.intp)
        if self.series is not None:
            names, series = series_of(schema, table, self.series, first_row)
        if self.counts_days:
            refuse_unclear_days(instants, series, schema.columns[self.time].name, first_row)
            instants = with_days(instants, series)
        return Stamps(names, series, instants)

    def times(self, cells: Floats, stamps: Stamps, *, at_own_pace: bool = True) -> Times:
        """Sort rows into timestamps, each with the pace of its stretch or else the clock's step.

        A stretch's pace is the lower quartile of the pauses nearby, if that is longer than a step.
        Of two consecutive pauses only the longer counts, so that two loggers which write a second
        apart are not taken for one fast one.
        """
        timeline = Timeline.of(stamps)
        paces = np.full(len(timeline.series), self.step)
        if at_own_pace:
            pauses = np.where(timeline.starts, 0, timeline.pauses)
            longer = np.maximum(pauses, np.roll(pauses, -1))
            paces = np.maximum(scipy.ndimage.percentile_filter(longer, 25, _PACE_WINDOW), paces)
        return Times(timeline, timeline.merged(self.seconds(cells)), paces)

    def steps(self, pauses: Floats, paces: Floats | None = None) -> tuple[Ints, Mask]:
        """The number of steps that each pause counts as, and whether a fresh start follows it.

        ``paces`` are the lengths of a step at each pause, if those are not the clock's.
        """
        exact = pauses / (self.step if paces is None else paces)
        starts = exact > self.restart
        counts = np.where(starts, 1, exact.round().clip(1, self.longest_pause))
        return counts.astype(np.intp), starts

    def gap_lengths(self, holes: Mask, timeline: Timeline) -> Floats:
        """For each cell, the steps without a reading in its gap. Those of absent rows count too."""
        instants = timeline.instants
        starts = timeline.starts
        series_first, _ = nearest_seen(starts, starts)
        _, series_last = nearest_seen(np.roll(starts, -1), starts)
        lengths = np.empty(holes.shape, np.float32)
        for j, is_hole in enumerate(holes.T):
            has_reading = np.bincount(timeline.of_row, ~is_hole) > 0
            before, after = nearest_seen(has_reading, starts)
            since = np.where(before < 0, instants[series_first] - self.step, instants[before])
            until = np.where(after < 0, instants[series_last] + self.step, instants[after])
            n_steps = ((until - since) / self.step).round() - 1
            lengths[:, j] = n_steps[timeline.of_row]
        return lengths

    def fitted(self, timeline: Timeline) -> "Clock":
        """The same clock, with the step and the longest pause that suit these timestamps."""
        pauses = timeline.pauses
        finite = pauses[np.isfinite(pauses)]
        if not len(finite):
            return self
        step = float(np.quantile(finite, _SHORT_STEP, method="lower"))
        for longest_pause in LONGEST_PAUSES:
            clock = replace(self, step=step, longest_pause=longest_pause)
            counts, _ = clock.steps(pauses)
            if counts.mean() <= _STEPS_PER_ROW:
                break
        return clock


def find_clock(schema: Schema, table: Table, options: Options) -> Clock | None:
    """The clock that the options name, with no step yet. None if they name no time."""
    if options.time is None:
        return None
    time = position(table, options.time, "time")
    series = None if options.series is None else position(table, options.series, "series")
    column = schema.columns[time]
    if time == series or column.kind not in ("date", "time", "number", "empty"):
        raise InputError(f"needs dates or numbers, unlike {quoted(column.name)}", option="time")
    pair = _date_and_time_of_day(schema, table)
    if pair and time in pair:
        date, time_of_day = pair
        return Clock(date, series, time_of_day)
    return Clock(time, series, counts_days=column.kind == "time")


def _date_and_time_of_day(schema: Schema, table: Table) -> tuple[int, int] | None:
    """The two columns of a logger that writes the date and the time of day apart, if it does."""
    dates = [j for j, column in enumerate(schema.columns) if column.kind == "date"]
    times = [j for j, column in enumerate(schema.columns) if column.kind == "time"]
    if len(dates) != 1 or len(times) != 1:
        return None
    (date,) = dates
    (time,) = times
    if schema.columns[date].zone:
        return None
    seconds = schema.columns[date].read(table.columns[date]).values
    if (seconds % DAY > 0).any():
        return None
    has_date_only = are_holes(table.columns[time]) & ~np.isnan(seconds)
    return None if has_date_only.any() else (date, time)


def series_of(schema: Schema, table: Table, j: int, first_row: int = 0) -> tuple[list[str], Ints]:
    """The names in column j, new ones too, and each row's code among them."""
    given = labels(table.columns[j])
    names = sorted(set(filter(None, given)))
    codes: dict[str | None, int] = {name: code for code, name in enumerate(names)}
    series = np.array([codes.get(name, -1) for name in given], np.intp)
    _refuse_lacking(series < 0, "series", schema.columns[j].name, first_row)
    return names, series


def _instants(schema: Schema, table: Table, j: int, first_row: int) -> Floats:
    """Read column j as numbers or seconds; in UTC, if training's times had a zone."""
    column = schema.columns[j]
    zone = table.zone(j)
    in_utc = replace(column, zone="UTC") if column.zone else column
    try:
        instants = in_utc.read(table.columns[j], zone).values
    except InputError as error:
        raise replace(error, column=column.name, row=first_row + (error.row or 0)) from None
    _refuse_lacking(~np.isfinite(instants), "time", column.name, first_row)
    if zone or not column.zone:
        return instants
    return from_clock(instants, ZoneInfo(column.zone))  # they follow training's clock


def _refuse_lacking(is_lacking: Mask, what: str, column: str, first_row: int) -> None:
    if is_lacking.any():
        remedy = "give every row one, or leave such rows out"
        row = first_row + int(is_lacking.argmax())
        raise InputError(f"the row has no {what}", remedy, column=column, row=row)


def shared_time_warnings(stamps: Stamps) -> list[InputWarning]:
    """Warn if many rows share their timestamps.

    A few repeats are a logger's slip. Many are parallel logs, or a clock that is too coarse.
    """
    n_rows = len(stamps.series)
    n_times = len(Timeline.of(stamps).series)
    if n_rows <= _MOST_ROWS_A_TIME * n_times:
        return []
    problem = f"The {n_rows:,} rows have only {counted(n_times, 'different time')}"
    remedy = "if they are several series, name the column that tells them apart in {series}"
    return [InputWarning(problem, remedy)]


def runs(starts: Mask) -> list[slice]:
    """Cut the positions into runs, each from one start to the next.

    >>> runs(np.array([True, False, True]))
    [slice(0, 2, None), slice(2, 3, None)]
    """
    edges = [0, *(np.flatnonzero(starts[1:]) + 1).tolist(), len(starts)]
    return list(map(slice, edges[:-1], edges[1:]))


def nearest_seen(seen: Mask, starts: Mask) -> tuple[Ints, Ints]:
    """For each position, the seen one at or before it and that at or after it, within its run.

    Where there is none, the result is -1.
    """
    n = len(seen)
    positions = np.arange(n)
    before = np.maximum.accumulate(np.where(seen, positions, -1))
    after = np.minimum.accumulate(np.where(seen, positions, n)[::-1])[::-1]
    after[after == n] = -1
    run = starts.cumsum()
    return np.where(run[before] == run, before, -1), np.where(run[after] == run, after, -1)
