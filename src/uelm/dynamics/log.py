"""A log's measured columns as *channels*, and all that is learnt of how they move in time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema
from uelm.density.belief import Mixture, cell_moments, find_holes
from uelm.density.conditioning import condition
from uelm.density.evidence import Evidence, settled
from uelm.dynamics.autoregression import Autoregression, fit_autoregression
from uelm.dynamics.clock import LONGEST_PAUSES, Clock, Moments, Stamps, on_grid, runs
from uelm.dynamics.cycles import Cycles, fit_cycles, no_cycles
from uelm.dynamics.kalman import Smoothed, run_smoother
from uelm.dynamics.neighbours import Neighbours, fit_neighbours, mean_of_others
from uelm.encoding.encoder import N_FOLDS, Encoder, extract, measured_features
from uelm.encoding.outliers import outside
from uelm.encoding.warp import fit_reversible_warp

_MOST_FITTED_CELLS = 400_000  # which settle the dynamics; EM then takes a second or so
_STRETCH = 2048  # moments that are smoothed in one piece while fitting
_LEAST_GAIN = 0.02  # of a hole's variance; a past that removes less of it says nothing
_WILD = 10.0  # standard deviations past the training range
_WIDEST_READING = 3.0  # standard deviations of a column


@dataclass(frozen=True)
class Channels(Encoder):
    """The filters take no ranges, so a censored cell enters the past at its column's mean there."""

    def __call__(self, cells: Floats, folds: Ints | int = N_FOLDS) -> Floats:
        return settled(super().__call__(cells, folds))


def fit_channels(schema: Schema, cells: Floats, clock: Clock, strength: float) -> Channels | None:
    """The numbers and two-valued columns that vary, standardised; None if there are none."""
    features = tuple(
        feature
        for j, column in enumerate(schema.columns)
        if column.kind in ("number", "boolean") or len(column.levels) == 2
        if j not in clock.columns and np.fmax.reduce(cells[:, j]) > np.fmin.reduce(cells[:, j])
        for feature in measured_features(j, column)
    )
    some = cells[:: cells.size // (5 * _MOST_FITTED_CELLS) + 1]
    return (
        Channels(features, fit_reversible_warp(extract(features, some), strength))
        if features
        else None
    )


class Stretch(NamedTuple):
    """Consecutive moments of one series, with a row for every step between them."""

    Z: Floats  # less the cycles
    cycles: Floats
    places: Ints  # of the moments among the rows


class Log(NamedTuple):
    """Moments in order, with their channels and then those of their neighbours."""

    Z: Floats
    seconds: Floats  # on the clock that the cycles follow
    steps: Ints
    starts: Mask

    def where(self, moments: slice | Ints) -> "Log":
        return Log(*(part[moments] for part in self))  # type: ignore[arg-type]

    def reversed(self) -> "Log":
        steps, starts = np.roll(self.steps, -1)[::-1], np.roll(self.starts, -1)[::-1]
        return Log(self.Z[::-1], -self.seconds[::-1], steps, starts)

    def stretch(self, cycles: Cycles, step: float) -> Stretch:
        """The first moment's steps count too, as they lead on from whatever came before."""
        places = self.steps.cumsum() - 1
        seconds = np.repeat(self.seconds + step * -places, self.steps) + step * np.arange(
            places[-1] + 1
        )
        waves = cycles(seconds)
        return Stretch(on_grid(self.Z, places) - waves, waves, places)


@dataclass(frozen=True)
class Dynamics:
    clock: Clock
    channels: Encoder
    neighbours: Neighbours
    cycles: Cycles
    repeat_variances: Annotated[Floats, Finite("channels")]  # among the rows of one moment
    autoregression: Autoregression

    @property
    def n_channels(self) -> int:
        return len(self.channels.features)

    @property
    def side_by_side(self) -> bool:
        """Whether the series inform each other."""
        return len(self.neighbours.channels) > 0

    def credible(self, cells: Floats) -> Floats:
        """The channels, with holes for values so wild that they would spoil the rows after them."""
        Z, images = self.channels(cells), self.channels.warp.images
        return np.where(
            outside(Z, np.array([images[:, 0] - _WILD, images[:, -1] + _WILD])), np.nan, Z
        )

    def log(self, cells: Floats, stamps: Stamps, moments: Moments) -> Log:
        Z = moments.merged(self.channels(cells))
        return _assemble(Z, cells, stamps, moments, clock=self.clock, neighbours=self.neighbours)

    def stretches(self, log: Log) -> Iterator[tuple[slice, Stretch]]:
        """Each run of moments that starts afresh."""
        for run in runs(log.starts):
            yield run, log.where(run).stretch(self.cycles, self.clock.step)

    def smoothed(self, log: Log) -> Iterator[tuple[slice, Stretch, Smoothed, Ints]]:
        """Each stretch given all its rows, and its moments' places in that result."""
        model = self.autoregression
        for run, stretch in self.stretches(log):
            smoothed = run_smoother(model.recursion, model.start, stretch.Z)
            yield run, stretch, smoothed, stretch.places + model.order

    def evidence(self, Z: Floats, means: Floats, variances: Floats) -> Evidence:
        """What these moments' beliefs add to what each row alone says, in the columns' own units.

        ``Z`` holds the rows' own channels, and the beliefs may have the neighbours' too.
        """
        means, variances = means[:, : self.n_channels], variances[:, : self.n_channels]
        alone = cell_moments(condition(self._one_row, find_holes(Z))[0])[1]
        variances = np.where(variances > 0, variances, self.repeat_variances)
        gains = np.where(alone > 0, 1 - variances / np.maximum(alone, 1e-300), 0)
        deviations = np.sqrt(variances / np.maximum(gains, _LEAST_GAIN)).clip(max=_WIDEST_READING)
        readings = np.where(gains > _LEAST_GAIN, means, np.nan)
        return Evidence(readings, deviations).mapped(self.channels.warp.undo_all)

    @cached_property
    def _one_row(self) -> Mixture:
        one = self.autoregression.without_history
        waves = self.cycles.weights.T @ self.cycles.weights / 2
        return replace(one, covariances=one.covariances + waves).leading(self.n_channels)

    def dimensions(self) -> Sizes:
        n_all = self.n_channels + self.neighbours.channels.size
        return {
            "channels": self.n_channels,
            "all_channels": n_all,  # with the neighbours'
            "lags": self.autoregression.order * n_all,
        }

    def validate(self, sizes: Sizes) -> None:
        clock = self.clock
        require(
            0 < clock.step < np.inf and clock.longest_pause in LONGEST_PAUSES, "the clock's step"
        )
        require(self.n_channels and clock.restart > 0, "the dynamics")


def _assemble(
    Z: Floats,
    cells: Floats,
    stamps: Stamps,
    moments: Moments,
    *,
    clock: Clock,
    neighbours: Neighbours,
) -> Log:
    if len(neighbours.channels):
        centred = neighbours.centred(Z, stamps.names, moments.series)
        Z = np.hstack([Z, mean_of_others(centred, moments.instants)])
    return Log(Z, moments.merged(clock.seconds(cells)), *clock.steps(moments.pauses))


def fit_dynamics(
    schema: Schema,
    cells: Floats,
    stamps: Stamps,
    clock: Clock,
    channels: Encoder,
    *,
    backwards: bool = False,
) -> Dynamics:
    moments, rows = Moments.of(stamps), channels(cells)
    Z = moments.merged(rows)
    repeats = _repeat_variances(rows, Z, moments)
    neighbours = fit_neighbours(Z, moments, stamps.names)
    log = _assemble(Z, cells, stamps, moments, clock=clock, neighbours=neighbours)
    is_dated = schema.columns[clock.time].kind == "date"
    log = log.reversed() if backwards else log
    cycles = fit_cycles(log.Z, log.seconds, clock.step) if is_dated else no_cycles(log.Z.shape[1])
    starts = (
        log.starts | (np.arange(len(Z)) % _STRETCH == 0)
        if log.Z.size > _MOST_FITTED_CELLS
        else log.starts
    )
    pieces, share = runs(starts), _MOST_FITTED_CELLS / (log.steps.sum() * log.Z.shape[1])
    chosen = np.unique(np.linspace(0, len(pieces) - 1, int(share * len(pieces)) + 2).astype(int))
    autoregression = fit_autoregression(
        [log.where(pieces[k]).stretch(cycles, clock.step).Z for k in chosen]
    )
    return Dynamics(clock, channels, neighbours, cycles, repeats, autoregression)


def _repeat_variances(rows: Floats, Z: Floats, moments: Moments) -> Floats:
    """Where no moment has two values of a channel, each value is taken as exact."""
    if len(rows) == len(Z):
        return np.zeros(Z.shape[1])
    n_spare = (~np.isnan(rows)).sum(axis=0) - (~np.isnan(Z)).sum(axis=0)
    return np.asarray(np.nansum((rows - Z[moments.of_row]) ** 2, axis=0) / np.maximum(n_spare, 1))
