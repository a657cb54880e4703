"""A log's clock: which series each row belongs to, its order, and the steps between its rows."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from uelm._shapes import Indices
from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema, position
from uelm.columns.table import Table, are_holes, labels
from uelm.columns.zones import DAY, on_clock
from uelm.messages import InputError, InputWarning, counted, quoted
from uelm.options import Options

_SHORT_STEP = 0.25  # the quantile of the steps that counts as one; absent rows make the longer ones
LONGEST_PAUSES = 128, 32, 8, 2, 1  # steps that a pause may count as, for each costs as a row does
_STEPS_PER_ROW = 6  # at most, on average
MANY_SERIES = 12  # or more, of which a new one is likelier to be asked about than an old one
_MOST_ROWS_A_TIME = 1.5  # on average
_RESTART = 2000  # steps, after which nothing is left of the earlier rows


class Stamps(NamedTuple):
    """When and where each row was taken."""

    names: list[str]  # of the series
    series: Ints
    instants: Floats  # numbers, or seconds that no change of the clocks disturbs

    def where(self, rows: Ints | slice) -> "Stamps":
        return Stamps(self.names, self.series[rows], self.instants[rows])


class Moments(NamedTuple):
    """The different times of each series, in order. Rows that share one are a single moment."""

    series: Ints
    instants: Floats
    of_row: Ints

    @classmethod
    def of(cls, stamps: Stamps) -> "Moments":
        order = np.lexsort((stamps.instants, stamps.series))
        series, instants = stamps.series[order], stamps.instants[order]
        is_new = np.r_[True, (series[1:] != series[:-1]) | (instants[1:] != instants[:-1])]
        of_row = np.empty(len(order), np.intp)
        of_row[order] = is_new.cumsum() - 1
        return cls(series[is_new], instants[is_new], of_row)

    @property
    def pauses(self) -> Floats:
        """The time since each series' moment before, which is infinite at its first."""
        pauses = np.diff(self.instants, prepend=-np.inf)
        pauses[1:][self.series[1:] != self.series[:-1]] = np.inf
        return pauses

    def merged(self, values: Floats) -> Floats:
        """From rows to moments: the mean of what is observed."""
        result = np.empty((len(self.series), *values.shape[1:]))
        if len(result) == len(values):
            result[self.of_row] = values
            return result
        for merged, column in zip(
            result.reshape(len(result), -1).T, values.reshape(len(values), -1).T, strict=True
        ):
            counts = np.bincount(self.of_row, ~np.isnan(column))
            merged[:] = np.bincount(self.of_row, np.nan_to_num(column)) / np.where(
                counts, counts, np.nan
            )
        return result

    def any_of(self, values: Floats) -> Floats:
        """From rows to moments, for values that have no mean: the greatest that is observed."""
        order = np.argsort(self.of_row, kind="stable")
        if len(order) == len(self.series):
            return values[order]
        return np.fmax.reduceat(
            values[order], np.flatnonzero(np.diff(self.of_row[order], prepend=-1))
        )


@dataclass(frozen=True)
class Clock:
    time: Annotated[int, Indices(into="columns")]
    series: Annotated[int | None, Indices(into="columns")]
    # Where the time's own column holds whole days.
    time_of_day: Annotated[int | None, Indices(into="columns")] = None
    step: float = 1.0
    longest_pause: int = LONGEST_PAUSES[0]
    restart: int = _RESTART

    @property
    def columns(self) -> list[int]:
        return [j for j in (self.time, self.series, self.time_of_day) if j is not None]

    def seconds(self, cells: Floats) -> Floats:
        """On the local clock, which daily cycles follow."""
        return cells[:, self.time] + (0 if self.time_of_day is None else cells[:, self.time_of_day])

    def stamps(self, schema: Schema, table: Table, first_row: int = 0) -> Stamps:
        instants = _instants(schema, table, self.time, first_row)
        if self.time_of_day is not None:
            instants = instants + _instants(schema, table, self.time_of_day, first_row)
        if self.series is None:
            return Stamps([""], np.zeros(len(table), np.intp), instants)
        return Stamps(*series_of(schema, table, self.series, first_row), instants)

    def steps(self, pauses: Floats) -> tuple[Ints, Mask]:
        """How many steps lead to each moment, and whether it starts afresh."""
        steps = pauses / self.step
        starts = steps > self.restart
        return np.where(starts, 1, steps.round().clip(1, self.longest_pause)).astype(
            np.intp
        ), starts

    def gap_lengths(self, holes: Mask, moments: Moments) -> Floats:
        """For each cell, the steps without a reading in its gap. Those of absent rows count too."""
        starts, now = np.isinf(moments.pauses), moments.instants
        first, last = nearest_seen(starts, starts)[0], nearest_seen(np.roll(starts, -1), starts)[1]
        lengths = np.empty(holes.shape, np.float32)
        for column, own in zip(holes.T, lengths.T, strict=True):
            before, after = nearest_seen(np.bincount(moments.of_row, ~column) > 0, starts)
            since = np.where(before < 0, now[first] - self.step, now[before])
            until = np.where(after < 0, now[last] + self.step, now[after])
            own[:] = (((until - since) / self.step).round() - 1)[moments.of_row]
        return lengths

    def fitted(self, moments: Moments) -> "Clock":
        pauses = moments.pauses
        if not len(finite := pauses[np.isfinite(pauses)]):
            return self
        step = float(np.quantile(finite, _SHORT_STEP, method="lower"))
        clocks = (replace(self, step=step, longest_pause=own) for own in LONGEST_PAUSES)
        return next(own for own in clocks if own.steps(pauses)[0].mean() <= _STEPS_PER_ROW)


def series_of(schema: Schema, table: Table, j: int, first_row: int = 0) -> tuple[list[str], Ints]:
    """The names in column j, new ones too, and each row's code among them."""
    given = labels(table.columns[j])
    names = sorted(set(filter(None, given)))
    codes: dict[str | None, int] = {name: code for code, name in enumerate(names)}
    series = np.array([codes.get(name, -1) for name in given], np.intp)
    _refuse(series < 0, "series", schema.columns[j].name, first_row)
    return names, series


def _instants(schema: Schema, table: Table, j: int, first_row: int) -> Floats:
    column, zone = schema.columns[j], table.zone(j)
    try:
        instants = (replace(column, zone="UTC") if column.zone else column).read(
            table.columns[j], zone
        )
    except InputError as error:
        raise replace(error, column=column.name, row=first_row + (error.row or 0)) from None
    _refuse(~np.isfinite(instants), "time", column.name, first_row)
    if zone or not column.zone:
        return instants
    clock = ZoneInfo(column.zone)  # times without a zone follow training's clock
    guess = 2 * instants - on_clock(instants, clock)
    return guess + instants - on_clock(guess, clock)


def _refuse(lacking: Mask, what: str, column: str, first_row: int) -> None:
    if lacking.any():
        remedy, row = (
            "give every row one, or leave such rows out",
            first_row + int(lacking.argmax()),
        )
        raise InputError(f"the row has no {what}", remedy, column=column, row=row)


def shared_time_warnings(stamps: Stamps) -> list[InputWarning]:
    """A few repeats are a logger's slip. Many are parallel logs, or a clock that is too coarse."""
    n_rows, n_times = len(stamps.series), len(Moments.of(stamps).series)
    problem = f"The {n_rows:,} rows have only {counted(n_times, 'different time')}"
    remedy = "if they are parallel logs, name the column that tells them apart in {series}"
    return [InputWarning(problem, remedy)] if n_rows > _MOST_ROWS_A_TIME * n_times else []


def on_grid(values: Floats, places: Ints) -> Floats:
    """A row for each step, with holes at the steps that no moment takes."""
    if places[-1] + 1 == len(places):
        return values
    grid = np.full((places[-1] + 1, values.shape[1]), np.nan)
    grid[places] = values
    return grid


def runs(starts: Mask) -> list[slice]:
    """From each start to the next.

    >>> runs(np.array([True, False, True]))
    [slice(0, 2, None), slice(2, 3, None)]
    """
    edges = [0, *(np.flatnonzero(starts[1:]) + 1).tolist(), len(starts)]
    return list(map(slice, edges[:-1], edges[1:]))


def find_clock(schema: Schema, table: Table, options: Options) -> Clock | None:
    """The clock that the options name, with no step yet."""
    if options.time is None:
        return None
    time = position(table, options.time, "time")
    series = None if options.series is None else position(table, options.series, "series")
    column = schema.columns[time]
    if time == series or column.kind not in ("date", "time", "number", "empty"):
        raise InputError(f"needs dates or numbers, unlike {quoted(column.name)}", option="time")
    days, hours = _day_and_hour(schema, table)
    return Clock(days, series, hours) if time in (days, hours) else Clock(time, series)


def _day_and_hour(schema: Schema, table: Table) -> tuple[int, int]:
    """The columns of a logger that writes the date and the time of day apart, or -1."""
    days, hours = (
        [j for j, own in enumerate(schema.columns) if own.kind == kind] for kind in ("date", "time")
    )
    if len(days) == len(hours) == 1 and not schema.columns[days[0]].zone:
        seconds = schema.columns[days[0]].read(table.columns[days[0]])
        if (
            not (seconds % DAY > 0).any()
            and (are_holes(table.columns[hours[0]]) <= np.isnan(seconds)).all()
        ):
            return days[0], hours[0]
    return -1, -1


def nearest_seen(seen: Mask, starts: Mask) -> tuple[Ints, Ints]:
    """For each moment, the seen one at or before it, and at or after it, in its run; or -1."""
    moments, run = np.arange(len(seen)), starts.cumsum()
    before = np.maximum.accumulate(np.where(seen, moments, -1))
    after = np.minimum.accumulate(np.where(seen, moments, len(seen))[::-1])[::-1]
    after[after == len(seen)] = -1
    return np.where(run[before] == run, before, -1), np.where(run[after] == run, after, -1)
