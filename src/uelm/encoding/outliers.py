"""Tell a typing error from a long tail, or from a rare but real value.

A value is an error only if it is alone, and nothing in its row explains it. This module answers
the first question, with a pair of *fences* for each column, and words the warnings.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema
from uelm.messages import Cell, InputWarning, quoted

_LEAP = 5.0  # times further from the median than the next value; a slipped digit gives ten
_FEWEST_VALUES = 20  # fewer show no body that a value could lie apart from
# So few rows, with this share of the target's variance, decide a model.
_FEW_ROWS = 5
_NEARLY_ALL = 0.9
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
    body_radius = float(np.sort(np.abs(offsets))[-n_tail])
    lower_tail = -offsets[n_tail::-1]
    upper_tail = offsets[-n_tail - 1 :]
    below = _fence_distance(np.maximum(lower_tail, body_radius))
    above = _fence_distance(np.maximum(upper_tail, body_radius))
    return median - below, median + above


def _fence_distance(distances: Floats) -> float:
    """How far from the median the fence of one tail lies, given the tail's rising distances.

    A *leap* is a ratio of consecutive distances that this tail is unlikely to make by itself. The
    fence is one leap past the last value that is within a leap of the value before it. The tail's
    weight comes from a form of Hill's estimator (1975) that leaves out the widest gaps.
    """
    gaps = np.diff(np.log(distances))
    # In a Pareto tail, the k-th gap from the end is exponential with the mean (tail index) / k.
    scaled_gaps = gaps * np.arange(len(gaps), 0, -1)
    n_beyond_body = np.count_nonzero(distances > distances[0])
    tail_index = scaled_gaps[gaps < np.log(_LEAP)].sum() / max(n_beyond_body, 1)
    leap = max(_LEAP, float(np.exp(-np.log(_CHANCE) * tail_index)))
    short_gaps = np.flatnonzero(gaps <= np.log(leap))
    last_in_company = short_gaps[-1] + 1 if len(short_gaps) else 0
    return leap * float(distances[last_in_company])


def open_bounds(n_columns: int) -> Floats:
    """Bounds or fences of shape (2, columns) that rule nothing out."""
    return np.outer([-np.inf, np.inf], np.ones(n_columns))


def fit_fences(cells: Floats, judged: Mask) -> Floats:
    """The lower and upper fences, of shape (2, columns). They are infinite unless ``judged``."""
    limits = open_bounds(len(judged))
    for j in np.flatnonzero(judged):
        limits[:, j] = fences(cells[:, j])
    return limits


def widened(limits: Floats, rows: Floats) -> Floats:
    """The narrowest limits, as (2, columns), that hold these and the rows. NaNs are ignored."""
    both = np.vstack([limits, rows])
    return np.array([np.fmin.reduce(both), np.fmax.reduce(both)])


def outside(cells: Floats, limits: Floats) -> Mask:
    """Which cells lie beyond limits of shape (2, columns). A hole never does."""
    return np.asarray((cells < limits[0]) | (cells > limits[1]))


def outlier_warnings(schema: Schema, outliers: Iterable[Sequence[int]]) -> list[InputWarning]:
    """Name the values that were taken for errors. Each is (row, column), with -1 for the target."""
    names = [quoted(column.name) for column in schema.columns] + ["the target"]
    cells = sorted(Cell(int(i), names[j]) for i, j in outliers)
    problem = "Lone values, far from all others, were taken for errors and not learnt from:"
    remedy = "if they are true, pass {outliers:'keep'}"
    return [InputWarning(problem, remedy, cells=cells)] if cells else []


def dominance_warnings(Y: Floats, rows: Ints) -> list[InputWarning]:
    """Warn if a few far targets hold nearly all the variance. ``rows`` are the rows' numbers.

    Far targets that keep each other company are believed, though they could all be typos.
    """
    squares = ((Y - np.median(Y, axis=0)) ** 2).sum(axis=1)
    # The greatest square but for a few. It is 0 where nearly all targets are the same.
    usual = np.sort(squares)[-_FEW_ROWS - 1 :][0]
    if len(Y) < _FEWEST_VALUES or not usual:
        return []
    far = np.flatnonzero(squares > _LEAP**2 * usual)
    dominate = squares[far].sum() > _NEARLY_ALL * squares.sum()
    if not dominate:
        return []
    problem = "A few targets, far from all others, are taken as true and outweigh the rest:"
    cells = [Cell(int(row)) for row in rows[far]]
    return [InputWarning(problem, "correct them if they are errors", cells=cells)]
