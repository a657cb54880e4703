"""Tell a typing error from a long tail."""

from collections.abc import Iterable, Sequence

import numpy as np

from uelm._typing import Floats, Mask
from uelm.columns.schema import Schema
from uelm.messages import Cell, InputWarning, quoted

_LEAP = 5.0
_FEWEST_VALUES = 20


def fences(values: Floats) -> tuple[float, float]:
    """The range outside which a value is taken for an error.

    Walking outwards through the last hundredth of the values, an error is five times further from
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


def fit_fences(cells: Floats, judged: Mask) -> Floats:
    """Of shape (2, p). A column that is not ``judged`` has none."""
    pairs = zip(cells.T, judged, strict=True)
    return np.array([fences(values) if own else (-np.inf, np.inf) for values, own in pairs]).T


def outside(cells: Floats, limits: Floats) -> Mask:
    return np.asarray((cells < limits[0]) | (cells > limits[1]))


def input_warnings(schema: Schema, outliers: Iterable[Sequence[int]]) -> list[InputWarning]:
    """About unused columns, and about outliers as (row, column), with -1 for the target."""
    names = [quoted(column.name) for column in schema.columns] + ["the target"]
    cells = sorted(Cell(int(i), names[j]) for i, j in outliers)
    problem = "Values far from all others were taken for errors, and nothing was learnt from them:"
    return [*schema.unused_warnings(), *([InputWarning(problem, cells=cells)] if cells else [])]
