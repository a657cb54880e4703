"""Putting a historian's export on a regular grid of times.

An `Export` has each channel's good rows, a `Grid` gives each of those its step, and `gridded` makes
the table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.frames import named_levels, side_by_side, times_like
from uelm.columns.kinds import MOSTLY
from uelm.columns.schema import infer_schema
from uelm.columns.suspects import suspicions_of_cells
from uelm.columns.table import are_holes, as_table, index_levels
from uelm.logs.export import Export
from uelm.logs.steps import Step, read_step
from uelm.messages import InputError, InputWarning, counted, naming, quoted, warn_about
from uelm.options import Options

# A grid may have this many rows for each that was given, within these ends.
_MOST_GROWTH = 100
_MOST_ROWS = 1_000_000, 50_000_000
_JITTER = 0.1  # of a step, by which a logger's clock may be early or late


def on_grid(
    table: Any,
    time: str | int = "time",
    every: Any = "10min",
    series: str | int | None = None,
    *,
    long: Sequence[str] | None = None,
    good: Sequence[Any] | None = None,
    periods: Mapping[str, float] | None = None,
) -> Any:
    """Resample a time series to one row for each step, from its first time to its last.

    Absent times become rows of missing values. A row stands for the step that starts at its time,
    and holds the mean of that step's readings or, of labels and limits, the last. A column that was
    logged once a step, with some jitter, goes to the nearest times instead.

    Parameters
    ----------
    table : data frame
        Rows in any order.
    time : name or position, default="time"
        The column of dates or numbers. Like ``series``, it may name a level of a pandas index. If
        the dates have a time zone, the clocks' changes add or lose no time.
    every : str, timedelta or number, default="10min"
        The step, in ``ms``, ``s``, ``min``, ``h``, ``d``, ``w``, ``mo``, ``q`` or ``y``; or a
        number, if the times are numbers. Days and months follow the local clock.
    series : name or position, optional
        The column that tells several time series apart.
    long : pair of names, optional
        The columns of tags and of their values, as in ``("tag", "value")``. Each tag becomes a
        column, and the table's other columns are left out.
    good : pair, optional
        A column of quality, and its value or list of values for a good reading, as in
        ``("quality", "Good")``. All other readings become missing, and the column is left out.
    periods : dict, optional
        Cyclic columns or tags and their periods, as in ``{"wind": 360}``, to average as angles.

    Returns
    -------
    data frame
        Of the type given, sorted by series and time.

    Raises
    ------
    ValueError
        If a row has no time or no tag, no reading is good, or the step would make over a million
        rows and a hundred for each that was given.

    Examples
    --------
    >>> import polars as pl
    >>> export = pl.DataFrame({
    ...     "time": [0, 5, 0, 20, 20],
    ...     "tag": ["flow", "flow", "level", "flow", "level"],
    ...     "value": [1.0, 2.0, 7.0, 3.0, -1.0],
    ...     "quality": ["Good", "Good", "Good", "Good", "Bad"],
    ... })
    >>> on_grid(export, every=10, long=("tag", "value"), good=("quality", "Good")).rows()
    [(0, 1.5, 7.0), (10, None, None), (20, 3.0, None)]
    """
    levels = named_levels(table, time, series)
    options = Options(time=time, series=series, periods=periods)
    export = Export.of(table, levels, options, long=long, good=good)
    channels = {name: export.columns[j][rows] for name, (j, rows) in export.channels.items()}
    result = gridded(export, channels, every, options).to_native()
    in_order = [name for name in index_levels(table) if name in levels]
    return result.set_index(in_order) if levels else result


class Grid(NamedTuple):
    """The times that lie whole steps after an origin."""

    step: Step
    origin: Floats  # one instant

    @classmethod
    def through(cls, instants: Floats, step: Step, *, has_dates: bool) -> "Grid":
        """The grid that the times lie on already, or else one that starts at a round time."""
        first = instants.min(keepdims=True)
        as_given = cls(step.suiting(instants), first)
        offsets = as_given.offsets(instants)[1]
        if np.ptp(instants) and (np.abs(offsets) < 1e-6).all():
            return as_given
        return cls(step, step.floor(first) if has_dates else np.zeros(1))

    def offsets(self, instants: Floats) -> tuple[Ints, Floats]:
        """Each instant's nearest step, and how many steps it lies after that."""
        nearest = self.step.between(self.origin, instants)
        return nearest, (instants - self.step.after(self.origin, nearest)) / self.step.length

    def steps(self, instants: Floats) -> Ints:
        """The step that each of a channel's readings belongs to."""
        nearest, offsets = self.offsets(instants)
        is_on_time = np.count_nonzero(np.abs(offsets) < _JITTER) >= MOSTLY * len(offsets)
        return nearest if is_on_time else nearest - (offsets < -1e-9)


def gridded(
    export: Export, channels: Mapping[str, nw.Series[Any]], every: Any, options: Options
) -> nw.DataFrame[Any]:
    """Make the regular table. ``channels`` has the values at each channel's rows of the export."""
    _, series, instants = export.stamps
    step = read_step(every, export.time)
    grid = Grid.through(instants, step, has_dates=export.time.kind != "number")
    by_channel = {name: grid.steps(instants[rows]) for name, (_, rows) in export.channels.items()}
    firsts, lasts = _spans(export, grid, by_channel)
    lengths = lasts - firsts + 1
    _refuse_absurd_size(int(lengths.sum(dtype=float)), n_given=len(series))
    for name in set(options.periods or ()) - channels.keys():
        raise InputError(f"names {quoted(name)}, which is no column or tag", option="periods")

    shifts = lengths.cumsum() - lengths - firsts  # step s of a series has the row s + its shift
    columns = _clock_columns(export, grid, lengths, shifts)
    n_rows = len(columns[0])
    for name, values in channels.items():
        _, rows = export.channels[name]
        places = by_channel[name] + shifts[series[rows]]
        with naming("", rows.item):
            columns.append(_placed(values.alias(name), places, instants[rows], n_rows, options))
    _warn_of_repeats(export)
    return side_by_side(columns)


def _refuse_absurd_size(n_rows: int, n_given: int) -> None:
    if n_rows > np.clip(_MOST_GROWTH * n_given, *_MOST_ROWS):
        problem = f"would make {n_rows:,} rows out of {n_given:,}"
        raise InputError(problem, "take a longer step, or look for a mistyped time", option="every")


def _clock_columns(export: Export, grid: Grid, lengths: Ints, shifts: Ints) -> list[nw.Series[Any]]:
    """The regular table's series, if it has any, and its times."""
    clock = export.clock
    steps = np.arange(lengths.sum()) - shifts.repeat(lengths)
    times = times_like(export.columns[clock.time], export.time, grid.step.after(grid.origin, steps))
    if clock.series is None:
        return [times]
    _, first_rows = np.unique(export.stamps.series, return_index=True)
    return [export.columns[clock.series][first_rows.repeat(lengths)], times]


def _spans(export: Export, grid: Grid, by_channel: Mapping[str, Ints]) -> tuple[Ints, Ints]:
    """Each series' first and last step. A row of no channel, such as a bad reading, counts too."""
    names, series, instants = export.stamps
    steps = grid.steps(instants)
    firsts = np.full(len(names), np.iinfo(np.intp).max)
    lasts = -firsts
    for name, (_, rows) in export.channels.items():
        steps[rows] = by_channel[name]
        np.minimum.at(firsts, series[rows], by_channel[name])
        np.maximum.at(lasts, series[rows], by_channel[name])
    np.minimum.at(firsts, series, steps)
    np.maximum.at(lasts, series, steps)
    return firsts, lasts


def _placed(
    values: nw.Series[Any], places: Ints, instants: Floats, n_rows: int, options: Options
) -> nw.Series[Any]:
    """Put a channel's values in their rows. Numbers are averaged, and of others the last counts."""
    name = values.name
    backend = values.implementation
    table = replace(as_table(values.to_frame().to_native()), names=(str(name),))
    seen = np.flatnonzero(~are_holes(table.columns[0]))
    if not len(seen):
        return nw.new_series(name, np.full(n_rows, np.nan), backend=backend).fill_nan(None)
    is_declared = name in (options.categorical_features or ())
    schema = infer_schema(table, Options(categorical_features=[0] if is_declared else None))
    counts = np.bincount(places[seen], minlength=n_rows)
    cells = schema.read(table) if schema.numbers.all() else None
    if cells and not cells.limits and (counts.max() > 1 or not values.dtype.is_numeric()):
        if options.checks_cells:  # a mean would hide a value such as -999
            warn_about(suspicions_of_cells(schema, cells.values))
        means = _means(cells.values[:, 0], places, n_rows, (options.periods or {}).get(name))
        return nw.new_series(name, means, backend=backend).fill_nan(None)

    by_time = seen[np.argsort(instants[seen], kind="stable")]
    latest = np.zeros(n_rows, np.intp)
    latest[places[by_time]] = by_time
    has_reading = nw.new_series("seen", counts > 0, backend=backend)
    frame = side_by_side([values[latest].alias("value"), has_reading])
    masked: nw.Series[Any] = frame.select(nw.when(nw.col("seen")).then(nw.col("value")))["value"]
    return masked.alias(name)


def _means(values: Floats, places: Ints, n_rows: int, period: float | None) -> Floats:
    """The mean of the values at each place. With a ``period``, it is their mean direction."""
    places = places[~np.isnan(values)]
    values = values[~np.isnan(values)]
    counts = np.bincount(places, minlength=n_rows)
    means = np.bincount(places, values, n_rows) / np.where(counts, counts, np.nan)
    if not period:
        return np.asarray(means)
    angles = 2 * np.pi * values / period
    sines, cosines = (np.bincount(places, wave(angles), n_rows) for wave in (np.sin, np.cos))
    directions = (np.arctan2(sines, cosines) * period / (2 * np.pi)).round(9) % period
    return np.where(counts > 1, directions, means)


def _warn_of_repeats(export: Export) -> None:
    """Warn if a channel has a time twice, as it has where a clock without a zone was put back."""
    _, series, instants = export.stamps
    _, rows = max(export.channels.values(), key=lambda channel: len(channel[1]), default=(0, []))
    n_repeats = len(rows) - len(np.unique(series[rows] + 1j * instants[rows]))
    if n_repeats:
        problem = f"{counted(n_repeats, 'reading')} had the time of another, and joined its row"
        remedy = "for several series pass {series}, and if the clocks went back give a time zone"
        InputWarning(problem, remedy).warn()
