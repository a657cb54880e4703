"""Tell a typing error from a long tail."""

import numpy as np

from uelm._typing import Floats

_LEAP = 5.0
_FEWEST_VALUES = 20


def fences(values: Floats) -> tuple[float, float]:
    """The range outside which a value is wild.

    Walking outwards through the last hundredth of the values, a wild one is five times further from
    the median than the one before. A long tail has no such leap.

    >>> fences(np.r_[np.linspace(0, 10, 101), 1000.0, 5.0])
    (-20.0, 30.0)
    """
    ordered = np.sort(values[~np.isnan(values)])
    if len(ordered) < _FEWEST_VALUES:
        return -np.inf, np.inf
    median, tail = float(ordered[len(ordered) // 2]), len(ordered) // 100 + 1
    below, above = median - ordered[tail::-1], ordered[-tail - 1 :] - median
    body = max(below[0], above[0])
    if not body:  # nearly constant: the few other values are the column's whole content
        return -np.inf, np.inf
    return median - _LEAP * _reach(below, body), median + _LEAP * _reach(above, body)


def _reach(distances: Floats, body: float) -> float:
    """The last of these rising distances that comes before any leap."""
    distances = np.maximum(distances, body)
    leaps = np.flatnonzero(distances[1:] / _LEAP > distances[:-1])
    return float(distances[leaps[0] if len(leaps) else -1])
