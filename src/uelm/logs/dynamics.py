"""All that is learnt of how a log's measured columns move in time.

Those columns are standardised into *channels*. Where series move together, the mean of the other
series adds further channels. A channel is then the sum of its cycles and of an autoregression,
which runs on a grid with a row for every step.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.density.belief import Mixture, cell_moments, find_holes
from uelm.density.conditioning import condition
from uelm.density.evidence import Evidence, settled
from uelm.encoding.encoder import Encoder, extract, measured_features
from uelm.encoding.outliers import outside
from uelm.encoding.warp import fit_reversible_warp
from uelm.logs.autoregression import Autoregression, fit_autoregression
from uelm.logs.clock import LONGEST_PAUSES, Clock, Stamps, Timeline, Times, runs
from uelm.logs.cycles import Cycles, fit_cycles, no_cycles
from uelm.logs.kalman import Smoothed, run_smoother
from uelm.logs.neighbours import Neighbours, fit_neighbours, mean_of_others

_MOST_FITTED_CELLS = 400_000  # which settle the dynamics; EM then takes a second or so
_MOST_WARP_CELLS = 2_000_000  # which settle the channels' scales
_STRETCH = 2048  # timestamps in each piece of a log that is too long to fit whole
_LEAST_GAIN = 0.02  # of a hole's variance; a past that removes less of it says nothing
_WILD = 10.0  # standard deviations past the training range
_WIDEST_READING = 3.0  # standard deviations of a column


@dataclass(frozen=True)
class Channels(Encoder):
    """Turns cells into channels."""

    def read(self, cells: Cells) -> Floats:
        """The channels as the filters take them: a censored cell is its mean beyond the limit."""
        return settled(self(cells))


def measured_columns(schema: Schema, cells: Floats, clock: Clock) -> Ints:
    """The numbers and the two-valued columns that vary, but for the clock's."""
    measured = [
        j
        for j, column in enumerate(schema.columns)
        if column.kind in ("number", "boolean") or len(column.levels) == 2
        if j not in clock.columns and np.fmax.reduce(cells[:, j]) > np.fmin.reduce(cells[:, j])
    ]
    return np.array(measured, np.intp)


def fit_channels(schema: Schema, cells: Cells, columns: Ints, strength: float) -> Channels:
    """The channels of these columns, with a warp of this strength."""
    features = [f for j in columns.tolist() for f in measured_features(j, schema.columns[j])]
    sample = cells[:: cells.values.size // _MOST_WARP_CELLS + 1]
    values = extract(tuple(features), sample)
    return Channels(tuple(features), fit_reversible_warp(values, strength))


class Stretch(NamedTuple):
    """Consecutive timestamps of one series, on a grid with a row for every step."""

    Z: Floats  # the channels less their cycles, with holes at the steps that have no timestamp
    cycles: Floats
    places: Ints  # each timestamp's row


class Log(NamedTuple):
    """A row for each timestamp, in order."""

    Z: Floats  # the channels, and then those of the neighbours
    seconds: Floats  # on the clock that the cycles follow
    steps: Ints  # since the timestamp before
    starts: Mask  # where the filters start afresh

    def where(self, rows: slice | Ints) -> "Log":
        return Log(self.Z[rows], self.seconds[rows], self.steps[rows], self.starts[rows])

    def reversed(self) -> "Log":
        """The same log, with time running backward."""
        steps = np.roll(self.steps, -1)[::-1]
        starts = np.roll(self.starts, -1)[::-1]
        return Log(self.Z[::-1], -self.seconds[::-1], steps, starts)

    def stretch(self, cycles: Cycles, step: float) -> Stretch:
        """Put the rows on a grid. It begins with the steps that lead to the first of them."""
        places = self.steps.cumsum() - 1
        n_steps = places[-1] + 1
        grid = self.Z
        if n_steps > len(places):
            grid = np.full((n_steps, self.Z.shape[1]), np.nan)
            grid[places] = self.Z
        # A step without a timestamp counts its time back from the next that has one.
        origins = np.repeat(self.seconds - step * places, self.steps)
        waves = cycles(origins + step * np.arange(n_steps))
        return Stretch(grid - waves, waves, places)


@dataclass(frozen=True)
class Dynamics:
    """The fitted parts, from reading a log's cells to predicting its next row."""

    clock: Clock
    channels: Channels
    neighbours: Neighbours
    cycles: Cycles
    repeat_variances: Annotated[Floats, Finite("channels")]  # among the rows of one timestamp
    autoregression: Autoregression

    @property
    def n_channels(self) -> int:
        """The number of channels, without the neighbours'."""
        return len(self.channels.features)

    @property
    def n_all_channels(self) -> int:
        """The number of channels, with the neighbours'."""
        return self.n_channels + self.neighbours.channels.size

    @property
    def side_by_side(self) -> bool:
        """Whether the series inform each other."""
        return len(self.neighbours.channels) > 0

    def credible(self, cells: Cells) -> Floats:
        """The channels, with holes for values so wild that they would spoil the rows after them."""
        Z = self.channels.read(cells)
        images = self.channels.warp.images
        fences = np.array([images[:, 0] - _WILD, images[:, -1] + _WILD])
        return np.where(outside(Z, fences), np.nan, Z)

    def log(self, cells: Floats, stamps: Stamps, times: Times) -> Log:
        """Turn rows without limits, in any order, into the log that the filters take."""
        Z = times.timeline.merged(self.channels.read(Cells(cells)))
        return _assemble(Z, stamps.names, times, self.clock, self.neighbours)

    def stretches(self, log: Log) -> Iterator[tuple[slice, Stretch]]:
        """Yield each run of timestamps from one fresh start to the next, and its grid."""
        for run in runs(log.starts):
            yield run, log.where(run).stretch(self.cycles, self.clock.step)

    def smoothed(self, log: Log) -> Iterator[tuple[slice, Stretch, Smoothed, Ints]]:
        """Yield each run, its grid, the smoother's result, and its timestamps' rows in that."""
        model = self.autoregression
        for run, stretch in self.stretches(log):
            smoothed = run_smoother(model.recursion, model.start, stretch.Z)
            yield run, stretch, smoothed, stretch.places + model.order

    def evidence(self, Z: Floats, means: Floats, variances: Floats) -> Evidence:
        """What the filter knows of each hole beyond its row, as a noisy reading in its units.

        ``Z`` holds the rows' channels. The filter's ``means`` and ``variances`` may have the
        neighbours' too. If a hole has the variance V given its row alone, and v given the past as
        well, the past is worth a reading with the variance 1 / (1/v - 1/V) = v / (1 - v/V).
        """
        means = means[:, : self.n_channels]
        variances = variances[:, : self.n_channels]
        # The filter takes a cell as exact if another row of its timestamp has it.
        variances = np.where(variances > 0, variances, self.repeat_variances)
        belief, _ = condition(self._one_row, find_holes(Cells(Z)))
        _, row_variances = cell_moments(belief)
        gains = np.where(row_variances > 0, 1 - variances / np.maximum(row_variances, 1e-300), 0)
        deviations = np.sqrt(variances / np.maximum(gains, _LEAST_GAIN)).clip(max=_WIDEST_READING)
        readings = np.where(gains > _LEAST_GAIN, means, np.nan)
        return Evidence(readings, deviations).mapped(self.channels.warp.undo_all)

    @cached_property
    def _one_row(self) -> Mixture:
        """The distribution of a row's channels, if neither its past nor its time is known."""
        gaussian = self.autoregression.without_history
        cycles_covariance = self.cycles.weights.T @ self.cycles.weights / 2
        with_cycles = replace(gaussian, covariances=gaussian.covariances + cycles_covariance)
        return with_cycles.leading(self.n_channels)

    def dimensions(self) -> Sizes:
        return {
            "channels": self.n_channels,
            "all_channels": self.n_all_channels,
            "lags": self.autoregression.order * self.n_all_channels,
        }

    def validate(self, sizes: Sizes) -> None:
        clock = self.clock
        is_paced = 0 < clock.step < np.inf and clock.longest_pause in LONGEST_PAUSES
        require(is_paced, "the clock's step")
        require(self.n_channels and clock.restart > 0, "the dynamics")


def fit_dynamics(
    schema: Schema,
    cells: Cells,
    stamps: Stamps,
    clock: Clock,
    channels: Channels,
    *,
    times: Times,
    backwards: bool = False,
    is_centred: bool = False,
) -> Dynamics:
    """Fit the neighbours, the cycles and the autoregression, in that order.

    If each series ``is_centred`` already, the autoregression does without its level.
    """
    timeline = times.timeline
    rows = channels.read(cells)
    Z = timeline.merged(rows)
    neighbours = fit_neighbours(Z, timeline, stamps.names)
    log = _assemble(Z, stamps.names, times, clock, neighbours)
    if backwards:
        log = log.reversed()
    if schema.columns[clock.time].kind == "date":
        cycles = fit_cycles(log.Z, log.seconds, clock.step)
    else:
        cycles = no_cycles(log.Z.shape[1])
    stretches = [log.where(run).stretch(cycles, clock.step).Z for run in _fitted_runs(log)]
    return Dynamics(
        clock=clock,
        channels=channels,
        neighbours=neighbours,
        cycles=cycles,
        repeat_variances=_repeat_variances(rows, Z, timeline),
        autoregression=fit_autoregression(stretches, has_level=not is_centred),
    )


def _assemble(
    Z: Floats, names: list[str], times: Times, clock: Clock, neighbours: Neighbours
) -> Log:
    """Make a log of Z, which holds the channels of each timestamp."""
    timeline = times.timeline
    if len(neighbours.channels):
        centred = neighbours.centred(Z, names, timeline.series)
        Z = np.hstack([Z, mean_of_others(centred, timeline.instants)])
    return Log(Z, times.seconds, *clock.steps(timeline.pauses, times.paces))


def _fitted_runs(log: Log) -> list[slice]:
    """The runs of timestamps that EM sees: all of them or, of a long log, evenly spaced pieces."""
    starts = log.starts
    if log.Z.size > _MOST_FITTED_CELLS:
        starts = starts | (np.arange(len(starts)) % _STRETCH == 0)
    pieces = runs(starts)
    share = _MOST_FITTED_CELLS / (log.steps.sum() * log.Z.shape[1])
    spaced = np.linspace(0, len(pieces) - 1, int(share * len(pieces)) + 2)
    return [pieces[k] for k in np.unique(spaced.astype(int))]


def _repeat_variances(rows: Floats, means: Floats, timeline: Timeline) -> Floats:
    """Each channel's pooled variance among the rows of one timestamp; 0 if none has two values."""
    if len(rows) == len(means):
        return np.zeros(means.shape[1])
    squares = np.nansum((rows - means[timeline.of_row]) ** 2, axis=0)
    degrees_of_freedom = (~np.isnan(rows)).sum(axis=0) - (~np.isnan(means)).sum(axis=0)
    return np.asarray(squares / np.maximum(degrees_of_freedom, 1))
