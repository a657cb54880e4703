"""Counting the days of a log whose rows have a time of day, but no date.

Only the order of a series' rows tells their days: a fall of the clock by half a day or more is a
midnight. In a series that is written newest first, such a rise is one.
"""

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.kinds import MOSTLY
from uelm.columns.zones import DAY
from uelm.messages import InputError

_HALF_DAY = DAY / 2


def with_days(seconds: Floats, series: Floats | Ints) -> Floats:
    """Turn times of day into seconds since one midnight for all rows.

    A series starts within half a day of the first row or, if it joins among the rows of another
    series, of the row before it.

    >>> with_days(np.array([85800.0, 0.0, 600.0]), np.zeros(3)).tolist()
    [85800.0, 86400.0, 87000.0]
    """
    instants = seconds.copy()
    has_sequel = np.zeros(len(seconds), bool)  # a later row of the same series
    for rows in _rows_by_series(series):
        first = rows[0]
        steps = np.diff(seconds[rows])
        if _is_newest_first(steps):
            instants[rows[1:]] -= DAY * np.cumsum(steps > 0)
        else:
            instants[rows[1:]] += DAY * np.cumsum(steps <= -_HALF_DAY)
        neighbour = first - 1 if has_sequel[first - 1] else 0
        instants[rows] += whole_days(instants[neighbour] - seconds[first])
        has_sequel[rows[:-1]] = True
    return instants


def whole_days(seconds: Floats) -> Floats:
    """Round durations to whole days, in seconds. Half a day is rounded up."""
    return DAY * ((seconds + _HALF_DAY) // DAY)


def refuse_unclear_days(seconds: Floats, series: Ints, column: str, first_row: int) -> None:
    """Refuse times of day whose order does not tell their days.

    Rows in any order are of one day if they span less than half of it, unless they mostly rise and
    then start again, as the shifts of several days do.
    """
    for rows in _rows_by_series(series):
        steps = np.diff(seconds[rows])
        goes_back = (steps < 0) & (steps > -_HALF_DAY)
        if not goes_back.any() or _is_newest_first(steps):
            continue
        span = np.ptp(seconds[rows])
        starts_again = np.mean(steps >= 0) >= MOSTLY and steps.min() < -span / 2
        if span >= _HALF_DAY or starts_again:
            raise InputError(
                "the time of day goes back, and with no date it is unclear which day the row is of",
                "add the date, put the rows in order, or tell several series apart with {series}",
                column=column,
                row=first_row + int(rows[1 + goes_back.argmax()]),
            )


def _is_newest_first(steps: Floats) -> bool:
    """Whether the clock runs backwards, and rises only at a midnight."""
    short_steps = steps[abs(steps) < _HALF_DAY]
    return bool((short_steps < 0).any() and (short_steps <= 0).all())


def _rows_by_series(series: Floats | Ints) -> list[Ints]:
    """The rows of each series, with the series in the order of their first rows."""
    _, codes, counts = np.unique(series, return_inverse=True, return_counts=True)
    groups = np.split(np.argsort(codes, kind="stable"), counts.cumsum())[:-1]
    return sorted(groups, key=lambda rows: int(rows[0]))
