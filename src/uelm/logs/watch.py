"""Watch each sensor of a log over time, so that its fault shows however the rows are batched.

The checks of a single row name the cells that disagree with the rest of it. A `Watch` remembers
enough of a series' earlier rows to tell what that means:

- A sensor that repeats one reading far longer than it ever did in training is *stuck*.
- One whose disagreement has crept up *drifts*. That is told once, and its cells are not suspect.
- One whose disagreement came at once, and lasts, is *off*.
"""

from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Shape
from uelm._typing import Floats, Ints, Mask
from uelm.kernels.compiler import kernel

_FEWEST_REPEATS = 10  # of a reading, for a sensor to be stuck
_REPEAT_MARGIN = 3  # times training's longest run
_RATE = 1 / 16  # of the running means, so that a lasting fault shows after a dozen readings
_SPREAD_RATE = 1 / 64
_SUDDEN = 5.0  # times the residuals' running mean size, past which one has not crept up
_MOSTLY = 0.5


class Repeats(NamedTuple):
    """For each channel, the number of equal readings in a row that mean a stuck sensor."""

    limits: Annotated[Floats, Shape("channels")]
    # A sensor may rest far longer on one value, such as no rain, which has a limit of its own.
    # That value is NaN for a channel that has none.
    rests: Annotated[Floats, Shape("channels")]
    rest_limits: Annotated[Floats, Shape("channels")]


def fit_repeats(readings: Floats, series: Ints) -> Repeats:
    """Set the limits from rows that are sorted by series and time."""
    found = []
    for column in readings.T:
        seen = ~np.isnan(column)
        is_new = (np.diff(column[seen], prepend=np.nan) != 0) | (
            np.diff(series[seen], prepend=-1) != 0
        )
        values = np.append(column[seen][is_new], np.nan)
        lengths = np.append(np.diff(np.flatnonzero(is_new), append=len(is_new)), 0)
        rest = values[lengths.argmax()]
        longest = np.array([lengths[values != rest].max(), lengths.max()])
        limit, rest_limit = np.maximum(_REPEAT_MARGIN * longest, _FEWEST_REPEATS)
        found.append((limit, rest if rest_limit > limit else np.nan, rest_limit))
    return Repeats(*np.array(found, float).T.copy())


class Watch(NamedTuple):
    """What a series' rows up to an instant have shown of each channel."""

    instant: float
    readings: Annotated[Floats, Shape("channels")]  # the latest
    n_repeats: Annotated[Floats, Finite("channels")]  # of that reading
    # The running mean of the residuals that were not suspect, and their mean size about it.
    offsets: Annotated[Floats, Finite("channels")]
    spreads: Annotated[Floats, Finite("channels")]
    # The running shares of the readings that were suspect, and of those that only drifted.
    suspect_shares: Annotated[Floats, Finite("channels")]
    drift_shares: Annotated[Floats, Finite("channels")]
    n_told: Annotated[Floats, Finite("channels")]  # 1 once its drift has been told

    @classmethod
    def blank(cls, n_channels: int) -> "Watch":
        return cls(-np.inf, np.full(n_channels, np.nan), *np.zeros((6, n_channels)))


class Observed(NamedTuple):
    """What the checks of single rows found. Each array has the shape (rows, channels)."""

    readings: Floats  # NaN where a cell is not judged
    residuals: Floats  # from what the rest of the row suggests, standardised; NaN if unknown
    disagrees: Mask  # with the rest of the row
    jumps: Mask  # further than the filter allows

    def where(self, rows: Ints) -> "Observed":
        return Observed(
            self.readings[rows], self.residuals[rows], self.disagrees[rows], self.jumps[rows]
        )


class Verdicts(NamedTuple):
    """Masks of the shape (rows, channels)."""

    suspect: Mask
    stuck: Mask
    told: Mask  # where a warning is due: of a sensor that is stuck or off, or of a new drift


def follow(
    watch: Watch, repeats: Repeats, observed: Observed, instant: float
) -> tuple[Verdicts, Watch]:
    """Judge consecutive rows of one series, the last of which has this instant."""
    watch = Watch(float(instant), *map(np.copy, watch[1:]))
    return _follow(watch, repeats, observed), watch


@kernel
def _follow(watch: Watch, repeats: Repeats, observed: Observed) -> Verdicts:
    """Judge the rows in turn, and update ``watch`` in place."""
    shape = observed.readings.shape
    found = Verdicts(
        np.zeros(shape, np.bool_), np.zeros(shape, np.bool_), np.zeros(shape, np.bool_)
    )
    for t in range(shape[0]):
        for k in range(shape[1]):
            reading = observed.readings[t, k]
            if np.isnan(reading):
                continue
            watch.n_repeats[k] = watch.n_repeats[k] + 1 if reading == watch.readings[k] else 1
            watch.readings[k] = reading
            limit = repeats.rest_limits[k] if reading == repeats.rests[k] else repeats.limits[k]
            is_stuck = watch.n_repeats[k] >= limit

            change = observed.residuals[t, k] - watch.offsets[k]
            has_crept_up = abs(change) <= _SUDDEN * watch.spreads[k]
            disagrees = observed.disagrees[t, k]
            is_suspect = is_stuck or observed.jumps[t, k] or (disagrees and not has_crept_up)
            drifts = disagrees and not is_suspect
            if not is_suspect and not np.isnan(change):
                watch.offsets[k] += _RATE * change
                watch.spreads[k] += _SPREAD_RATE * (abs(change) - watch.spreads[k])
            watch.suspect_shares[k] += _RATE * (is_suspect - watch.suspect_shares[k])
            watch.drift_shares[k] += _RATE * (drifts - watch.drift_shares[k])

            is_off = is_suspect and watch.suspect_shares[k] > _MOSTLY
            is_new_drift = watch.drift_shares[k] > _MOSTLY and not watch.n_told[k]
            watch.n_told[k] += is_new_drift
            found.suspect[t, k] = is_suspect
            found.stuck[t, k] = is_stuck
            found.told[t, k] = is_stuck or is_off or is_new_drift
    return found
