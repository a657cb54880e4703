"""A log as the forecaster sees it: at most one row for each step of a series, in standard units.

A column is centred and scaled within each series, after a logarithm if it grows. The target's unit
is then the usual size of its changes, so that a steady trend counts for as much as a noisy level.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Indices, Positive, Sizes, require, within
from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema, infer_schema, position
from uelm.columns.table import Table
from uelm.encoding.outliers import fit_fences, outlier_warnings, outside
from uelm.forecasting.readings import Readings
from uelm.logs.clock import Clock, Stamps, Timeline, Times, find_clock, shared_time_warnings
from uelm.logs.lines import lone_in_time
from uelm.logs.scales import Scales, Scaling, fit_scales
from uelm.logs.seasons import Period, find_periods
from uelm.logs.steps import Step, find_step
from uelm.messages import InputError, InputWarning, listed, quoted
from uelm.options import ForecastOptions

_PRIOR_READINGS = 5  # that speak for the size of changes that training's series had


class Pairs(NamedTuple):
    """Origins, each with a later step of its series that is wanted."""

    series: Ints
    origins: Ints
    steps: Ints  # that are wanted
    seconds: Floats  # the wanted time, on the local clock
    ahead: Floats  # (pairs, columns known ahead): their cells at the wanted time

    def followed_by(self, others: "Pairs") -> "Pairs":
        return Pairs._make(map(np.concatenate, zip(self, others, strict=True)))


class Rows(NamedTuple):
    """A log's rows, sorted by series and step. Rows that share a step have been averaged."""

    names: list[str]  # of the series
    series: Ints
    steps: Ints  # from each series' first row
    instants: Floats
    cells: Floats  # (rows, columns), with a censored one at its limit
    last_given: Ints  # each series' last row, by its position in the user's table
    warnings: list[InputWarning]

    @property
    def lasts(self) -> Ints:
        """The position of each series' last row."""
        return np.searchsorted(self.series, np.arange(len(self.names)), "right") - 1


@dataclass(frozen=True)
class Log:
    """Rows, with the map of each series' numbers to standard units."""

    rows: Rows
    numbers: Ints  # the columns that have such a map, of which the target is the first
    scaling: Scaling  # (series, numbers)

    def standard(self, j: int, values: Floats, series: Ints) -> Floats:
        """Bring values of column j to the standard units of their series."""
        return self.scaling.at(series, self.numbers.tolist().index(j)).apply(values)

    def readings(self, j: int) -> Readings:
        """Column j's readings, in standard units."""
        rows = self.rows
        return Readings(rows.series, rows.steps, self.standard(j, rows.cells[:, j], rows.series))

    @cached_property
    def target(self) -> Readings:
        """The target's readings, in standard units."""
        return self.readings(self.numbers[0])


@dataclass(frozen=True, kw_only=True)
class LogReader:
    """What training found of a log's columns, steps and cycles. It reads any later log alike."""

    schema: Schema
    clock: Clock
    step: Step
    horizon: int
    # The columns of numbers, from the target on; those of labels; and those known ahead.
    numbers: Annotated[Ints, Indices("channels", into="columns")]
    labels: Annotated[Ints, Indices("labels", into="columns")]
    known_ahead: Annotated[Ints, Indices("known", into="columns")]
    keeps_outliers: bool
    scales: Scales
    usual_change: Annotated[float, Positive()]  # of the target, in its series' spreads
    cycles: tuple[Period, ...]  # from the shortest

    @property
    def target(self) -> int:
        return int(self.numbers[0])

    def n_steps(self, cycle: Period) -> int:
        return max(round(cycle.length / self.step.length), 1)

    def read(self, table: Table) -> Log:
        """Read a log. Every series must have a reading of the target."""
        stamps = self.clock.stamps(self.schema, table)
        rows = _on_steps(
            self.schema, table, stamps, self.step, self.numbers, keeps_outliers=self.keeps_outliers
        )
        return self.standardised(rows)

    def standardised(self, rows: Rows) -> Log:
        """Find each series' standard units, from its own rows."""
        scaling = self.scales.of(rows.cells[:, self.numbers], rows.series).at(rows.lasts)
        log = Log(rows, self.numbers, scaling)
        sums, counts = _sizes_of_changes(log.target, self.horizon)
        spreads = scaling.spreads.copy()
        spreads[:, 0] *= (sums + _PRIOR_READINGS * self.usual_change) / (counts + _PRIOR_READINGS)
        return replace(log, scaling=scaling._replace(spreads=spreads))

    def reaches(self, log: Log) -> Ints:
        """For each reading of the target, the most steps ahead at which a trial may forecast it.

        An origin lies past its series' first two turns of each cycle, or else past its first
        quarter. A reading that has no such origin gets 0.
        """
        readings = log.target
        counts = np.bincount(readings.groups)
        longest_cycle = max(map(self.n_steps, self.cycles), default=2)
        firsts = counts.cumsum() - counts + np.minimum(counts // 4, 2 * longest_cycle)
        rooms = readings.steps - readings.steps[firsts][readings.groups]
        return np.asarray(rooms.clip(0, self.horizon))

    def trials(self, log: Log, wanted: Ints, n_ahead: Ints) -> Pairs:
        """The pairs that want these readings of the target, each from so many steps before."""
        readings = log.target
        rows = readings.rows[wanted]
        return Pairs(
            series=readings.groups[wanted],
            origins=readings.steps[wanted] - n_ahead,
            steps=readings.steps[wanted],
            seconds=self.step.local(log.rows.instants[rows]),
            ahead=log.rows.cells[rows][:, self.known_ahead],
        )

    def validate(self, sizes: Sizes) -> None:
        require(within(self.clock.columns, 0, sizes["columns"]), "a column")
        require(sizes["channels"] and self.horizon > 0, "the target")


def fit_log_reader(table: Table, options: ForecastOptions) -> tuple[LogReader, Log]:
    """Learn how to read a log, and return this one as it is read."""
    schema = infer_schema(table, options)
    clock = find_clock(schema, table, options)
    if not clock:
        raise InputError(
            "must name the column of dates or numbers that orders the rows", option="time"
        )
    target = position(table, options.target, "target")
    known_ahead = [position(table, name, "known_ahead") for name in options.known_ahead]
    schema = _without_names(schema, clock)
    kinds = {j: c.kind for j, c in enumerate(schema.columns) if j not in clock.columns}
    numbers = [j for j, kind in kinds.items() if kind in ("number", "boolean")]
    labels = [j for j, kind in kinds.items() if kind == "category"]
    if target not in numbers:
        problem = (
            f"needs a column of numbers that is not the time, unlike {quoted(table.name(target))}"
        )
        raise InputError(problem, option="target")
    numbers.remove(target)
    for j in set(known_ahead) - {*numbers, *labels}:
        problem = f"needs numbers or labels beside the target, unlike {quoted(table.name(j))}"
        raise InputError(problem, option="known_ahead")
    channels = np.array([target, *numbers])

    stamps = clock.stamps(schema, table)
    timeline = Timeline.of(stamps)
    if timeline.starts.all():
        raise InputError("No series has two different times, so there is nothing to learn from")
    step = find_step(timeline, schema.columns[clock.time])
    rows = _on_steps(schema, table, stamps, step, channels, keeps_outliers=options.keeps_outliers)
    timeline = Timeline(rows.series, rows.instants, np.arange(len(rows.series)))
    scales = fit_scales(rows.cells[:, channels], timeline)
    # However alike training's series were, a later one may be of any size.
    scales = replace(scales, log_variance_variances=scales.log_variance_variances.clip(min=1))

    scaled = scales.of(rows.cells[:, channels], rows.series).at(slice(None), 0)
    readings = scaled.apply(rows.cells[:, target])
    sums, counts = _sizes_of_changes(Readings(rows.series, rows.steps, readings), options.horizon)
    times = Times(timeline, step.local(rows.instants), np.full(len(readings), step.length))
    is_calendar = schema.columns[clock.time].kind != "number"
    reader = LogReader(
        schema=schema,
        clock=clock,
        step=step,
        horizon=options.horizon,
        numbers=channels,
        labels=np.array(labels, np.intp),
        known_ahead=np.unique(np.array(known_ahead, np.intp)),
        keeps_outliers=options.keeps_outliers,
        scales=scales,
        usual_change=float(sums.sum() / counts.sum()) or 1.0,
        cycles=tuple(sorted(find_periods(readings[:, None], times, is_calendar=is_calendar))),
    )
    return reader, reader.standardised(rows)


def _without_names(schema: Schema, clock: Clock) -> Schema:
    """Drop the series' names. They are no input, so a new series is served as any other is."""
    columns = list(schema.columns)
    if clock.series is not None:
        columns[clock.series] = replace(columns[clock.series], levels=(), ranks=())
    return Schema(tuple(columns))


def _on_steps(
    schema: Schema,
    table: Table,
    stamps: Stamps,
    step: Step,
    numbers: Ints,
    *,
    keeps_outliers: bool,
) -> Rows:
    """Put each row on its nearest step, counted from the last row of its series.

    The first of the columns of ``numbers`` is the target.
    """
    cells = schema.read(table).at_limits().copy()
    is_number = np.isin(np.arange(cells.shape[1]), numbers)
    are_lone = outside(cells, fit_fences(cells, is_number & (not keeps_outliers)))
    for j in np.flatnonzero(are_lone.any(axis=0)):
        are_lone[:, j] = lone_in_time(are_lone[:, j], ~np.isnan(cells[:, j]), stamps)
    cells[are_lone] = np.nan
    _refuse_unread_series(stamps, cells[:, numbers[0]], table.name(numbers[0]))

    order = np.lexsort((stamps.instants, stamps.series))
    last_given = order[np.bincount(stamps.series).cumsum() - 1]
    ends = stamps.instants[last_given]
    steps = -step.between(stamps.instants, ends[stamps.series])
    on_steps = stamps._replace(instants=steps.astype(float))
    timeline = Timeline.of(on_steps)
    firsts, _ = timeline.extents
    merged = timeline.any_of(cells)
    merged[:, is_number] = timeline.merged(cells[:, is_number])
    return Rows(
        names=stamps.names,
        series=timeline.series,
        steps=(timeline.instants - timeline.instants[firsts]).astype(np.intp),
        instants=timeline.any_of(stamps.instants),
        cells=merged,
        last_given=last_given,
        warnings=[*outlier_warnings(schema, np.argwhere(are_lone)), *shared_time_warnings(stamps)],
    )


def _refuse_unread_series(stamps: Stamps, target: Floats, name: str) -> None:
    n_readings = np.bincount(stamps.series, ~np.isnan(target))
    unread = [stamps.names[series] for series in np.flatnonzero(n_readings == 0)]
    if unread == [""]:
        raise InputError(f"{quoted(name)} has no value, so there is nothing to forecast from")
    if unread:
        problem = f"{quoted(name)} has no value in the series {listed(unread)}"
        raise InputError(problem, "give each series a value, or leave its rows out")


def _sizes_of_changes(readings: Readings, span: int) -> tuple[Floats, Ints]:
    """For each series, the sum and the count of its readings' distances from their recent mean."""
    sizes = np.abs(readings.values - readings.recent(span, readings.groups, readings.steps - 1))
    sums = np.bincount(readings.groups, np.nan_to_num(sizes)).astype(float)
    return sums, np.bincount(readings.groups) - 1
