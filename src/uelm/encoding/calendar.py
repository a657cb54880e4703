"""Dates and times as positions in the day, the week and the year."""

from collections.abc import Callable

import numpy as np

from uelm._typing import Floats
from uelm.encoding.cells import DAY

_YEAR = 365.2425 * DAY
_MONDAY = 4 * DAY  # 1970 began on a Thursday


def _wave(function: np.ufunc, period: float) -> Callable[[Floats], Floats]:
    return lambda seconds: function(2 * np.pi * (seconds % period) / period)


CALENDAR: dict[str, Callable[[Floats], Floats]] = {
    "day sine": _wave(np.sin, DAY),
    "day cosine": _wave(np.cos, DAY),
    "weekday": lambda seconds: np.floor((seconds - _MONDAY) / DAY) % 7,
    "year sine": _wave(np.sin, _YEAR),
    "year cosine": _wave(np.cos, _YEAR),
}


def calendar_features(kind: str, seconds: Floats) -> list[str]:
    """The features that the training dates support.

    Within less than a year, the season and the date itself would only memorise a drift that later
    rows do not follow. ``"era"`` is the date itself, held within the training range.
    """
    features = ["day sine", "day cosine"]
    seen = seconds[~np.isnan(seconds)]
    if kind == "date" and len(seen):
        span = np.ptp(seen)
        features += ["weekday"] * int(span >= 13 * DAY)
        features += ["year sine", "year cosine"] * int(span >= 0.9 * _YEAR)
        features += ["era"] * int(span >= 1.5 * _YEAR)
    return features
