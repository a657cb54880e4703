"""Several guesses at each hole of a log: from its past and future, and from its row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.density.evidence import Evidence
from uelm.density.sources import leave_out
from uelm.engine.threads import row_slices
from uelm.imputation.mixtures import ImputationModel
from uelm.logs.clock import Stamps, Timeline, nearest_seen
from uelm.logs.dynamics import Dynamics, Log

N_GUESSES = 5  # that `guess` makes
_FAR = 1000.0  # steps, which stand for a side on which nothing was observed


class Smoothing(NamedTuple):
    """Each row's channels given the whole log, standardised."""

    means: Floats
    variances: Floats


class Guesses(NamedTuple):
    """Each of shape (rows, channels), in the columns' own units."""

    candidates: Floats  # with a first axis of methods
    distances: Floats  # to the observed cells on both sides, in steps; 0 if the timestamp has one
    spreads: Floats  # of the forward smoother, in its standardised units


def smooth(dynamics: Dynamics, log: Log) -> Smoothing:
    """For each timestamp."""
    means, variances = np.empty((2, *log.Z.shape))
    for run, stretch, smoothed, rows in dynamics.smoothed(log):
        means[run], variances[run] = (
            smoothed.means[rows] + stretch.cycles[stretch.places],
            smoothed.variances[rows],
        )
    return Smoothing(means[:, : dynamics.n_channels], variances[:, : dynamics.n_channels])


def guess(
    forward: Dynamics,
    backward: Dynamics,
    mixtures: Sequence[ImputationModel],
    cells: Floats,
    stamps: Stamps,
) -> Guesses:
    timeline, columns = Timeline.of(stamps), forward.channels.sources
    log, values = forward.log(cells, stamps, timeline), cells[:, columns]
    ahead = Smoothing(*(part[timeline.of_row] for part in smooth(forward, log)))
    reverse = backward.log(cells, stamps, timeline).reversed()
    behind = Smoothing(*(part[::-1][timeline.of_row] for part in smooth(backward, reverse)))
    smoothed = [_in_own_units(*pair, values) for pair in ((forward, ahead), (backward, behind))]
    evidence = backward.evidence(backward.channels.read(Cells(cells)), *behind)
    wide = Evidence(*np.full((2, *cells.shape), np.nan))
    wide.readings[:, columns], wide.deviations[:, columns] = evidence
    from_rows = _from_rows(mixtures, cells, wide, columns)
    completed = cells.copy()
    completed[:, columns] = from_rows
    from_others = _from_other_cells(mixtures[:2], completed, columns)
    line, distances = interpolate(values, timeline, log.starts, forward.clock.step)
    # What the rest of the row says, with its error interpolated: for an offset that drifts.
    offsets = interpolate(values - from_others, timeline, log.starts, forward.clock.step)[0]
    line = np.where(np.isnan(line), smoothed[0], line)
    candidates = np.array([*smoothed, line, from_rows, from_others + np.nan_to_num(offsets)])
    # Any one guess may go wild, so none may leave the middle ones by more than their own range.
    low, high = np.sort(candidates, axis=0)[[1, -2]]
    candidates = candidates.clip(2 * low - high, 2 * high - low)
    spreads = np.sqrt(np.where(ahead.variances > 0, ahead.variances, forward.repeat_variances))
    return Guesses(candidates, distances, spreads)


def _in_own_units(dynamics: Dynamics, smoothing: Smoothing, values: Floats) -> Floats:
    result = values.copy()
    for k, holes in enumerate(np.isnan(values).T):
        moments = smoothing.means[holes, k], smoothing.variances[holes, k]
        result[holes, k] = dynamics.channels.warp.undo_mean(k, *moments)
    return result


def _from_rows(
    mixtures: Sequence[ImputationModel], cells: Floats, evidence: Evidence, columns: Ints
) -> Floats:
    """The mixtures' means, with the smoother's as evidence. They know what is not linear."""
    result = np.nan_to_num(cells[:, columns])
    holed = np.flatnonzero(np.isnan(cells[:, columns]).any(axis=1))
    for piece in row_slices(len(holed), mixtures[0].rows_at_once):
        rows = holed[piece]
        for mixture in mixtures:
            means = mixture.expect(cells[rows], evidence.where(rows))
            for k, j in enumerate(columns):
                result[rows[np.isnan(cells[rows, j])], k] += means[j] / len(mixtures)
    return result


def _from_other_cells(mixtures: Sequence[ImputationModel], cells: Floats, columns: Ints) -> Floats:
    result = np.zeros((len(cells), len(columns)))
    for mixture in mixtures:
        places, warp = np.searchsorted(mixture.encoder.numbers, columns), mixture.encoder.warp
        for rows in row_slices(len(cells), mixture.rows_at_once):
            Z = mixture.encoder(Cells(cells[rows])).Z
            means = leave_out(mixture.mixture.gaussians, Z.values).means
            result[rows] += warp.undo_all(means)[:, places] / len(mixtures)
    return result


def interpolate(
    values: Floats, timeline: Timeline, starts: Mask, step: float
) -> tuple[Floats, Floats]:
    """Straight lines in time, and the harmonic mean of the steps to their two ends."""
    merged, now = timeline.merged(values).T.copy(), timeline.instants
    distances = np.zeros(merged.shape)
    for column, distance in zip(merged, distances, strict=True):
        holes = np.isnan(column)
        before, after = (ends[holes] for ends in nearest_seen(~holes, starts))
        since, until = (
            np.where(ends < 0, np.inf, np.abs(now[ends] - now[holes]) / step)
            for ends in (before, after)
        )
        nearness = 1 / since + 1 / until
        known = np.nan_to_num(column)
        column[holes] = (known[before] / since + known[after] / until) / np.where(
            nearness, nearness, np.nan
        )
        distance[holes] = 2 / np.maximum(nearness, 2 / _FAR)
    return merged.T[timeline.of_row], distances.T[timeline.of_row]
