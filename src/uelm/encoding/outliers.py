"""Tell a typing error from a long tail, or from a rare but real value.

A value is an error only if it is alone, and nothing in its row explains it.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema
from uelm.messages import Cell, InputWarning, quoted

_LEAP = 5.0  # times further from the median than the next value; a slipped digit gives ten
_FEWEST_VALUES = 20  # fewer show no body that a value could lie apart from
_FEW_ROWS, _NEARLY_ALL = 5, 0.9  # so few rows with this share of the variance decide a model
TAIL_VALUES = 32  # at each end, which tell how heavy a tail is
_CHANCE = 0.005  # that a tail as heavy as this one would make the leap by itself


def fences(values: Floats) -> tuple[float, float]:
    """The range outside which a value is alone.

    >>> body = np.linspace(0, 10, 101)
    >>> fences(np.r_[body, 1000.0])[1] < 1000 < fences(np.r_[body, 1000.0, 805.0])[1]
    True
    """
    ordered = np.sort(values[~np.isnan(values)])
    median = float(ordered[len(ordered) // 2]) if len(ordered) else 0.0
    # Where most values are the same, such as no claim, the others are the column's whole content.
    offsets = ordered[ordered != median] - median
    if len(offsets) < _FEWEST_VALUES:
        return -np.inf, np.inf
    n_tail = min(len(offsets) // 4, TAIL_VALUES)
    body = float(np.sort(np.abs(offsets))[-n_tail])
    below, above = (
        _reach(np.maximum(side, body)) for side in (-offsets[n_tail::-1], offsets[-n_tail - 1 :])
    )
    return median - below, median + above


def _reach(distances: Floats) -> float:
    """One leap past the last of these rising distances that is in the company of another."""
    gaps = np.diff(np.log(distances))
    # In a Pareto tail, the k-th gap from the end is exponential with the mean (tail index) / k.
    scaled = gaps * np.arange(len(gaps), 0, -1)
    index = scaled[gaps < np.log(_LEAP)].sum() / max(np.count_nonzero(distances > distances[0]), 1)
    leap = max(_LEAP, float(np.exp(-np.log(_CHANCE) * index)))
    close = np.flatnonzero(gaps <= np.log(leap))
    return leap * float(distances[close[-1] + 1 if len(close) else 0])


def fit_fences(cells: Floats, judged: Mask) -> Floats:
    """Of shape (2, p). A column that is not ``judged`` has none."""
    pairs = zip(cells.T, judged, strict=True)
    return np.array([fences(values) if own else (-np.inf, np.inf) for values, own in pairs]).T


def widened(limits: Floats, rows: Floats) -> Floats:
    every = np.vstack([limits, rows])
    return np.array([np.fmin.reduce(every), np.fmax.reduce(every)])


def outside(cells: Floats, limits: Floats) -> Mask:
    return np.asarray((cells < limits[0]) | (cells > limits[1]))


def outlier_warnings(schema: Schema, outliers: Iterable[Sequence[int]]) -> list[InputWarning]:
    """``outliers`` are (row, column), with -1 for the target."""
    names = [quoted(column.name) for column in schema.columns] + ["the target"]
    cells = sorted(Cell(int(i), names[j]) for i, j in outliers)
    problem = "Lone values, far from all others, were taken for errors and not learnt from:"
    remedy = "if they are true, pass {outliers:'keep'}"
    return [InputWarning(problem, remedy, cells=cells)] if cells else []


def dominance_warnings(Y: Floats, rows: Ints) -> list[InputWarning]:
    """Far targets that keep each other company are believed, though they could all be typos."""
    squares = ((Y - np.median(Y, axis=0)) ** 2).sum(axis=1)
    usual = np.sort(squares)[-_FEW_ROWS - 1 :][0]  # 0 where nearly all are the same
    far = np.flatnonzero(squares > _LEAP**2 * usual)
    if len(Y) < _FEWEST_VALUES or not usual or not squares[far].sum() > _NEARLY_ALL * squares.sum():
        return []
    problem = "A few targets, far from all others, are taken as true and outweigh the rest:"
    cells = [Cell(int(row)) for row in rows[far]]
    return [InputWarning(problem, "correct them if they are errors", cells=cells)]
