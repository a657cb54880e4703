"""Find the cells of a log that disagree with the rows before them.

`judge_steps` compares each cell with the Kalman filter's belief about it. `fit_step_limits` sets
the distances, in standard deviations, that healthy rows seldom pass.
"""

from dataclasses import replace

import numpy as np

from uelm._typing import Floats
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.logs.clock import Stamps
from uelm.logs.memory import Memory
from uelm.model.health import Health, nothing_found

_STEP_ALARMS = 0.003  # the share of a log's healthy rows that its filter may reject
_LEAST_STEP_LIMIT = 5.0  # standard deviations
_STEP_LIMIT_GROWTH = 1.25  # the factor by which limits that reject too much are raised
_MOST_STEP_ROWS = 6000  # that set the limits of steps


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

    judged = [
        channel
        for channel, feature in enumerate(memory.dynamics.channels.features)
        if feature.kind == "plain" and schema.numbers[feature.source]
    ]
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
