"""What the ridge regression and the table model are told of a pair. Holes stay holes."""

from typing import NamedTuple

import numpy as np

from uelm._typing import Floats
from uelm.forecasting.log import Log, LogReader, Pairs
from uelm.forecasting.readings import Readings
from uelm.forecasting.smoothers import Smoothed, smooth
from uelm.forecasting.weights import DistanceWeights

_CHANGE_SPANS = 1, 4
_DEPARTURE_SPANS = 3, 20  # of the averages that another column is compared with


class Inputs(NamedTuple):
    """Matrices with a row for each pair."""

    numbers: Floats
    labels: Floats  # as codes


def pair_inputs(
    reader: LogReader, log: Log, pairs: Pairs, smoothed: Smoothed, plain: DistanceWeights
) -> Inputs:
    """Gather the inputs. ``smoothed`` is of the target, and ``plain`` weighs such forecasts."""
    slopes = log.target.slopes(1)
    latest = slopes.latest(pairs.series, pairs.origins)
    numbers = [
        np.log(smoothed.distances),
        smoothed.last_values,
        np.log(smoothed.roughness),
        plain(smoothed.forecasts, smoothed.distances),
        *smoothed.levels[:, 0, 1:-1].T,
        *smoothed.levels[:, 1:, 0].T,
        *smoothed.levels[:, 1:, -2].T,
        *(slopes.average(span, latest) for span in _CHANGE_SPANS),
    ]
    for cycle in reader.cycles:
        angles = 2 * np.pi * (pairs.seconds - cycle.origin) / cycle.length
        numbers += [np.sin(angles), np.cos(angles)]

    def at_origins(j: int) -> Floats:
        cells = Readings(log.rows.series, log.rows.steps, log.rows.cells[:, j])
        return cells.exactly(pairs.series, pairs.origins)

    labels = [at_origins(j) for j in reader.labels]
    for j in reader.numbers[1:]:
        cells = at_origins(j)
        readings = log.readings(j)
        averages = [readings.recent(span, pairs.series, pairs.origins) for span in _DEPARTURE_SPANS]
        numbers += [cells, *(log.standard(j, cells, pairs.series) - np.array(averages))]

    for j, cells in zip(reader.known_ahead, pairs.ahead.T, strict=True):
        if j in reader.labels:
            labels.append(cells)
            continue
        # The plain forecast holds the effect of the value that it would forecast for this column.
        column = smooth(reader, log, log.readings(j), pairs)
        expected = column.last_values + plain(column.forecasts, smoothed.distances)
        numbers += [cells, log.standard(j, cells, pairs.series) - expected]
    return Inputs(np.column_stack(numbers), np.reshape(labels, (-1, len(latest))).T)
