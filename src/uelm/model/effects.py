"""How a model's answers move with one column, while a row's other cells stay as they are.

Each row is predicted with its cell set to each value of a grid. That gives a curve for each row,
its individual conditional expectation (Goldstein and others, 2015). The mean of the curves is the
partial dependence (Friedman, 2001).
"""

import datetime as dt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats
from uelm.cells import Cells
from uelm.columns.schema import Column
from uelm.columns.table import as_array, labels
from uelm.messages import InputError, listed, quoted
from uelm.model.explaining import hidden
from uelm.model.model import Model

SPREAD = (0.1, 0.9)  # the quantiles of the rows' curves that are given
_GRID_POINTS = 20


class Effect(NamedTuple):
    """What `effect` returns. All but the grid have a last axis for several targets or for classes.

    Attributes
    ----------
    grid : array of shape (n_points,)
        The values that the column was set to.
    mean : array of shape (n_points,)
        The rows' mean prediction at each of them.
    lower, upper : arrays of shape (n_points,)
        The 10% and the 90% quantile of the rows' predictions. They show how the rows differ, and
        are no confidence interval.
    """

    grid: NDArray[Any]
    mean: Floats
    lower: Floats
    upper: Floats


def effect(model: Model, cells: Cells, j: int, grid: Any = None) -> Effect:
    """Give the effect of column ``j`` on these rows, over the user's grid or a default one."""
    column = model.schema.columns[j]
    name = quoted(column.name)
    if not column.is_used:
        raise InputError(f"The model does not use column {name}, so it has no effect")
    if j in model.clock_columns:
        raise InputError(f"Column {name} is the time or the series, and cannot be changed alone")
    if grid is None:
        grid = default_grid(column, cells[:, j])
    else:
        # As an array, a series of dates would lose its time zone.
        grid = as_array(grid.to_list() if hasattr(grid, "to_list") else grid)
    curves = row_curves(model, cells, j, _read_grid(column, grid))
    return summarised(grid, curves, np.ones(len(cells)))


def default_grid(column: Column, cells: Cells) -> NDArray[Any]:
    """Choose the values to try in a column, as a user would write them, given its cells.

    A category gets all its labels: in their order if they have one, and else the commonest first.
    Any other column gets its distinct values or, if they are many, the medians of equal shares of
    them. So the grid is dense where the rows are, and leaves out the far ends.
    """
    if column.kind == "category":
        levels = np.array(column.levels, object)
        return levels[np.argsort(column.ranks)] if column.ranks else levels
    if column.kind == "boolean":
        return np.array([False, True])
    values = cells.at_limits()
    seen = values[~np.isnan(values)]
    if not len(seen):
        problem = f"Column {quoted(column.name)} has no value in these rows"
        raise InputError(problem, "give the values to try as {grid}")
    points = np.unique(seen)
    if len(points) > _GRID_POINTS:
        middles = (np.arange(_GRID_POINTS) + 0.5) / _GRID_POINTS
        points = np.unique(np.quantile(seen, middles, method="inverted_cdf"))
    if column.kind == "number":
        return points
    timestamps = (1e6 * points).round().astype("datetime64[us]")
    if column.kind == "date":
        return timestamps
    return np.array([dt.datetime.time(timestamp) for timestamp in timestamps.tolist()], object)


def row_curves(model: Model, cells: Cells, j: int, points: Floats) -> Floats:
    """Predict each row with its cell in column ``j`` at each point: (rows, points, answers).

    In a log, the column is taken to have stood at that point in the earlier rows too.
    """
    is_moved = np.broadcast_to(np.arange(cells.shape[1]) == j, cells.shape)
    others = hidden(model.ensemble, cells, is_moved)
    answers = [
        model.ensemble.predict(others.with_values(np.where(is_moved, point, others.values)))
        for point in points
    ]
    return np.stack(answers, axis=1)


def summarised(grid: NDArray[Any], curves: Floats, weights: Floats) -> Effect:
    """Sum up the rows' curves, of shape (rows, points, answers), by their mean and their spread."""
    mean = np.average(curves, axis=0, weights=weights)
    lower, upper = np.quantile(curves, SPREAD, axis=0, weights=weights, method="inverted_cdf")
    return Effect(grid, mean, lower, upper)


def _read_grid(column: Column, grid: NDArray[Any]) -> Floats:
    """Convert a grid to its column's cells. Refuse a value that is no exact one of that column."""
    if grid.ndim != 1 or not len(grid):
        raise InputError("must be a list of one value or more", option="grid")
    try:
        points = column.read(grid).values
    except InputError as error:
        raise InputError(
            f"does not suit {quoted(column.name)}: {error.problem}", option="grid"
        ) from None
    unusable = labels(grid[~np.isfinite(points)])
    if unusable:
        value = "a missing value" if unusable[0] is None else quoted(unusable[0])
        wanted = f"one of {listed(column.levels)}" if column.levels else f"an exact {column.kind}"
        raise InputError(
            f"holds {value}, where {quoted(column.name)} needs {wanted}", option="grid"
        )
    return points
