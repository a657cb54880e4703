"""Several guesses at each hole of a log: from its series' other times, and from its row.

`Guesser.guess` gives them in the order of `GUESSES`. The plain one is the floor, above which the
others must earn their share: see `uelm.imputation.gap_fit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.density.evidence import Evidence
from uelm.density.sources import leave_out
from uelm.engine.threads import ordered_map, row_slices, together
from uelm.imputation.mixtures import ImputationModel
from uelm.logs.clock import Clock, Stamps, Times
from uelm.logs.departures import Departures, fit_departures
from uelm.logs.dynamics import Dynamics, Log, fit_channels, fit_dynamics
from uelm.logs.lines import distances_to_readings, interpolate
from uelm.logs.scales import Scales, Scaling, fit_scales

GUESSES = (
    "plain",  # the line, plus a regression for the departure from it
    "forward smoother",  # on columns whose tails are shortened
    "backward smoother",  # on columns as they are, which keeps their linear relations
    "line",
    "mixtures",  # given the row, and the backward smoother's result as a noisy reading
    "rest of the row",  # with its error interpolated, for an offset that drifts
)
_WARP = 0.3  # the strength with which the forward smoother's tails are shortened


class Scaled(NamedTuple):
    """Rows of a log, with each series' channels in its own scale."""

    cells: Floats
    scaling: Scaling  # of the channels
    times: Times


class Guesses(NamedTuple):
    """Each array has the shape (rows, channels)."""

    candidates: Floats  # in the columns' own units, with a first axis for `GUESSES`
    distances: Floats  # to the readings on both sides, in steps; 0 if the timestamp has one
    deviations: Floats  # of the forward smoother, in its standardised units
    scaling: Scaling


@dataclass(frozen=True)
class Guesser:
    """The models of time. They take each series in its own scale, unlike the mixtures."""

    scales: Scales
    departures: Departures
    forward: Dynamics
    backward: Dynamics

    @property
    def columns(self) -> Ints:
        """The column behind each channel."""
        return self.forward.channels.sources

    def scaled(self, cells: Floats, stamps: Stamps) -> Scaled:
        times = self.forward.clock.times(cells, stamps)
        return _scaled(self.scales, cells, self.columns, times)

    def guess(self, mixtures: Sequence[ImputationModel], cells: Floats, stamps: Stamps) -> Guesses:
        scaled, scaling, times = self.scaled(cells, stamps)
        timeline = times.timeline
        columns = self.columns
        values = cells[:, columns]
        Z = scaled[:, columns]

        def line_through(values: Floats) -> Floats:
            return interpolate(timeline.merged(values), timeline)[timeline.of_row]

        readings = timeline.merged(Z)
        ahead, behind, plain = together(
            partial(_smooth, self.forward, self.forward.log(scaled, stamps, times)),
            partial(_smooth, self.backward, self.backward.log(scaled, stamps, times).reversed()),
            partial(self.departures.fill, readings, times),
        )
        ahead = ahead[:, timeline.of_row]
        behind = behind[:, ::-1][:, timeline.of_row]
        forward = scaling.undo(_unwarped(self.forward, ahead, Z))
        backward = scaling.undo(_unwarped(self.backward, behind, Z))

        evidence = self.backward.evidence(self.backward.channels.read(Cells(scaled)), *behind)
        # The mixtures know only the levels that training saw, so a series is moved back to those.
        unshifted = scaling.unshifted()
        familiar = cells.copy()
        familiar[:, columns] = np.where(scaling.shifts, unshifted.undo(Z), values)
        completed = _from_mixtures(mixtures, familiar, evidence.mapped(unshifted.undo), columns)
        from_row, from_others = (
            scaling.undo(unshifted.apply(each))
            for each in (completed[:, columns], _from_other_cells(mixtures[:2], completed, columns))
        )
        from_others += np.nan_to_num(line_through(values - from_others))
        line = line_through(values)
        line = np.where(np.isnan(line), forward, line)
        others = np.array([forward, backward, line, from_row, from_others])
        # Any of these may go wild, so none may leave the middle ones by more than their own range.
        low, high = np.sort(others, axis=0)[[1, -2]]
        others = others.clip(2 * low - high, 2 * high - low)

        plain = scaling.undo(plain[timeline.of_row])
        plain = np.where(np.isnan(plain), from_row, plain)
        return Guesses(
            candidates=np.concatenate([plain[None], others]),
            distances=distances_to_readings(readings, timeline, times.paces)[timeline.of_row],
            deviations=self.deviations(ahead[1]),
            scaling=scaling,
        )

    def deviations(self, variances: Floats) -> Floats:
        """The forward smoother's deviations or, where it has a reading, those among repeats."""
        return np.sqrt(np.where(variances > 0, variances, self.forward.repeat_variances))

    def spreads(self, k: int, means: Floats, deviations: Floats, scaling: Scaling) -> Floats:
        """Take channel k's ``deviations`` to its own units, at these means in those units."""
        warp = self.forward.channels.warp
        centres = warp.of_column(k, scaling.apply(means))
        lows, highs = scaling.undo(warp.undo(k, centres + np.outer([-1, 1], deviations)))
        return np.asarray((highs - lows) / 2 + 1e-9 * scaling.spreads)

    def validate(self, sizes: Sizes) -> None:
        require(np.array_equal(self.columns, self.backward.channels.sources), "the channels")


def fit_guesser(
    schema: Schema, cells: Floats, stamps: Stamps, clock: Clock, columns: Ints
) -> Guesser:
    """Fit the models of time to these columns."""
    times = clock.times(cells, stamps)
    timeline = times.timeline
    scales = fit_scales(timeline.merged(cells[:, columns]), timeline)
    scaled = _scaled(scales, cells, columns, times).cells

    def fit_smoother(backwards: bool) -> Dynamics:
        channels = fit_channels(schema, Cells(scaled), columns, 0.0 if backwards else _WARP)
        return fit_dynamics(
            schema,
            Cells(scaled),
            stamps,
            clock,
            channels,
            times=times,
            backwards=backwards,
            is_centred=True,
        )

    is_calendar = schema.columns[clock.time].kind == "date"
    Z = timeline.merged(scaled[:, columns])
    parts = together(
        partial(fit_departures, Z, times, is_calendar=is_calendar),
        partial(fit_smoother, backwards=False),
        partial(fit_smoother, backwards=True),
    )
    return Guesser(scales, *parts)


def _scaled(scales: Scales, cells: Floats, columns: Ints, times: Times) -> Scaled:
    timeline = times.timeline
    values = cells[:, columns]
    scaling = scales.of(timeline.merged(values), timeline.series).at(timeline.of_row)
    scaled = cells.copy()
    scaled[:, columns] = scaling.apply(values)
    return Scaled(scaled, scaling, times)


def _smooth(dynamics: Dynamics, log: Log) -> Floats:
    """The channels' means and variances given the whole log: (2, timestamps, channels)."""
    moments = np.empty((2, *log.Z.shape))
    for run, stretch, smoothed, rows in dynamics.smoothed(log):
        moments[0, run] = smoothed.means[rows] + stretch.cycles[stretch.places]
        moments[1, run] = smoothed.variances[rows]
    return moments[..., : dynamics.n_channels]


def _unwarped(dynamics: Dynamics, moments: Floats, Z: Floats) -> Floats:
    """Fill the holes of Z with a smoother's means, taken back through its warp."""
    result = Z.copy()
    for k, holes in enumerate(np.isnan(Z).T):
        result[holes, k] = dynamics.channels.warp.undo_mean(k, *moments[:, holes, k])
    return result


def _from_mixtures(
    mixtures: Sequence[ImputationModel], cells: Floats, evidence: Evidence, columns: Ints
) -> Floats:
    """Fill these columns with the mixtures' means, given ``evidence`` about their holes."""
    wide = Evidence(*np.full((2, *cells.shape), np.nan))
    wide.readings[:, columns] = evidence.readings
    wide.deviations[:, columns] = evidence.deviations
    holes = np.isnan(cells)
    result = cells.copy()
    result[:, columns] = np.nan_to_num(cells[:, columns])
    holed = np.flatnonzero(holes[:, columns].any(axis=1))
    for piece in row_slices(len(holed), mixtures[0].rows_at_once):
        rows = holed[piece]
        expect = methodcaller("expect", cells[rows], wide.where(rows))
        for means in ordered_map(expect, mixtures):
            for j in columns.tolist():
                result[rows[holes[rows, j]], j] += means[j] / len(mixtures)
    return result


def _from_other_cells(mixtures: Sequence[ImputationModel], cells: Floats, columns: Ints) -> Floats:
    """What the mixtures expect of each cell of these columns, given the rest of its row."""
    result = np.zeros((len(cells), len(columns)))
    for mixture in mixtures:
        encoder = mixture.encoder
        places = np.searchsorted(encoder.numbers, columns)
        for rows in row_slices(len(cells), mixture.rows_at_once):
            means = leave_out(mixture.mixture.gaussians, encoder(Cells(cells[rows])).Z.values).means
            result[rows] += encoder.warp.undo_all(means)[:, places] / len(mixtures)
    return result
