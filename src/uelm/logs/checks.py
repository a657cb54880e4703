"""Find the cells of a log that disagree with the rows before them.

`judge_steps` compares each cell with the Kalman filter's belief about it. `fit_step_limits` sets
the distances, in standard deviations, that healthy rows seldom pass. `watch_sensors` then weighs
what that check and the rows' own have found by what each series' earlier rows showed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.logs.clock import Stamps, runs
from uelm.logs.memory import Memory
from uelm.logs.watch import Observed, Repeats, Verdicts, Watch, follow
from uelm.model.health import Health, nothing_found

_STEP_ALARMS = 0.003  # the share of a log's healthy rows that its filter may reject
_LEAST_STEP_LIMIT = 5.0  # standard deviations
_STEP_LIMIT_GROWTH = 1.25  # the factor by which limits that reject too much are raised
_MOST_STEP_ROWS = 6000  # that set the limits of steps


class Watched(NamedTuple):
    """What the watches make of some rows. The masks have the shape of the cells."""

    health: Health
    jumps: Mask  # the cells that the filter rejects
    stuck: Mask
    told: Mask  # where a warning is due
    watches: dict[str, Watch]  # of all series, after these rows


def _judged_channels(memory: Memory, schema: Schema) -> Mask:
    """The channels that are plain numbers."""
    channels = memory.dynamics.channels
    is_plain = np.array([feature.kind == "plain" for feature in channels.features])
    is_clock = np.isin(channels.sources, memory.dynamics.clock.columns)
    return np.asarray(is_plain & schema.numbers[channels.sources] & ~is_clock)


def judged_readings(memory: Memory, schema: Schema, cells: Cells) -> Floats:
    """The value behind each channel, with holes in the channels that are not judged."""
    values = cells.values[:, memory.dynamics.channels.sources]
    return np.where(_judged_channels(memory, schema), values, np.nan)


def fit_step_limits(memory: Memory, schema: Schema, cells: Cells, stamps: Stamps) -> Floats:
    """Set each channel's limit from a log's last rows. It is infinite for one that is no number.

    A rejected cell makes the next one look wrong too. So the limits start from quantiles of the
    unfiltered scores, and are raised until the filter that applies them rejects few enough rows.
    """
    last = slice(-_MOST_STEP_ROWS, None)
    cells = cells[last]
    stamps = stamps.where(last)
    blank = replace(memory, series={})

    def distances(limits: Floats) -> Floats:
        return np.abs(blank.judge(cells, stamps, limits).scores)

    judged = np.flatnonzero(_judged_channels(memory, schema))
    limits = np.full(memory.dynamics.n_all_channels, np.inf)
    level = 1 - _STEP_ALARMS / max(len(judged), 1)
    usual = np.quantile(np.nan_to_num(distances(limits)[:, judged]), level, axis=0, method="higher")
    limits[judged] = np.maximum(usual, _LEAST_STEP_LIMIT)
    while (distances(limits) > limits).any(axis=1).mean() > _STEP_ALARMS:
        limits *= _STEP_LIMIT_GROWTH
    return limits


def judge_steps(memory: Memory, cells: Cells, stamps: Stamps, limits: Floats) -> Health:
    """Make a `Health` that holds only the cells which a log's filter rejects."""
    channels = memory.dynamics.channels
    n_channels = len(channels.features)
    judged = memory.judge(cells, stamps, limits)
    is_rejected = (np.abs(judged.scores) > limits)[:, :n_channels]
    rows, rejected = np.nonzero(is_rejected & ~np.isnan(cells.values[:, channels.sources]))
    columns = channels.sources[rejected]
    expected = channels.warp.undo_all(judged.expected[:, :n_channels])

    health = nothing_found(cells.values)
    health.suspect[rows, columns] = True
    health.surprise[rows, columns] = judged.scores[rows, rejected] ** 2 / 2
    health.expected[rows, columns] = expected[rows, rejected]
    return health


def watch_sensors(
    memory: Memory,
    repeats: Repeats,
    readings: Floats,
    stamps: Stamps,
    *,
    health: Health,
    jumps: Mask,
) -> Watched:
    """Follow each series' watch through its rows, in order of time.

    ``readings`` has a column for each channel, with holes in those that are not judged. ``health``
    holds what all checks of single rows found, and ``jumps`` the filter's part of that.
    """
    channels = memory.dynamics.channels
    sources = channels.sources
    warp = channels.warp
    residuals = warp(readings) - warp(health.expected[:, sources])
    observed = Observed(readings, residuals, health.suspect[:, sources], jumps[:, sources])

    verdicts = np.zeros((len(Verdicts._fields), *readings.shape), bool)
    watches = dict(memory.watches)
    order = np.lexsort((stamps.instants, stamps.series))
    for run in runs(np.diff(stamps.series[order], prepend=-1) != 0):
        rows = order[run]
        name = stamps.names[stamps.series[rows[0]]]
        watch = watches.get(name) or Watch.blank(len(sources))
        # Rows that the watch has passed already are judged apart, and leave it as it is.
        is_new = stamps.instants[rows] > watch.instant
        for part in rows[~is_new], rows[is_new]:
            if len(part):
                instant = stamps.instants[part[-1]]
                verdicts[:, part], later = follow(watch, repeats, observed.where(part), instant)
                watches[name] = later if instant > watch.instant else watch

    suspect, stuck, told = by_column = np.zeros((len(verdicts), *jumps.shape), bool)
    by_column[:, :, sources] = verdicts
    # Of a column that has no channel, what the row's check found stands.
    suspect |= health.suspect & ~np.isin(np.arange(jumps.shape[1]), sources)
    return Watched(health._replace(suspect=suspect), jumps, stuck, told, watches)
