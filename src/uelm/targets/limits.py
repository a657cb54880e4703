"""Quantities of which some are only limits, such as ``<0.5``: reading them, and their normal fits.

A *range* is the least and the greatest value that a target may have. Ranges come as an array of
shape (2, n, targets), and the two ends of an exact target are equal.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats
from uelm.cells import Cells
from uelm.columns.table import numbers
from uelm.messages import InputError, quoted
from uelm.targets.base import refuse_missing
from uelm.uncertainty.truncated import Truncated

_EM_STEPS = 30
_LEAST_NOISE = 1e-4  # of the target's standard deviation


def quantity_cells(y: NDArray[Any], start: int = 0) -> Cells:
    """Read the targets' values and limits, as (n, targets). An error counts rows from ``start``."""
    try:
        columns = [numbers(column) for column in y.reshape(len(y), -1).T]
    except InputError as error:
        remedy = "correct it or, for labels, use {UELMClassifier}"
        row = start + (error.row or 0)
        raise InputError(f"the target {error.problem}", remedy, row=row) from None
    values = np.column_stack([column.at_limits() for column in columns])
    refuse_missing(np.asarray(~np.isfinite(values).all(axis=1)), start)
    if not any(column.limits for column in columns):
        return Cells(values)
    return Cells.of(values, np.column_stack([column.signs for column in columns]))


def refuse_limits_in_log(known: Cells) -> None:
    """Raise for the first target that is a limit, since a log's memory holds only values."""
    if known.limits:
        problem = (
            f"{quoted(known.limit_texts()[0])} is a limit, and a time series needs exact targets"
        )
        row = int(np.nonzero(known.censored)[0][0])
        raise InputError(problem, "fit without {time:...}", row=row)


def inside_limits(cells: Cells) -> Floats:
    """The values, with each censored one at the nearest float beyond its limit."""
    if not cells.limits:
        return cells.values
    beyond = np.nextafter(cells.at_limits(), np.copysign(np.inf, cells.signs))
    return np.where(cells.censored, beyond, cells.values)


def ranges_within(cells: Cells, bounds: Floats) -> Floats:
    """The cells' ranges. A limit gives one end, and ``bounds``, as (2, targets), the other."""
    near = inside_limits(cells)
    lows = np.where(cells.signs < 0, np.minimum(bounds[0], near), near)
    highs = np.where(cells.signs > 0, np.maximum(bounds[1], near), near)
    return np.array([lows, highs])


def fit_normal(
    cells: Cells, bounds: Floats, weights: Floats, means: Floats, deviations: Floats
) -> tuple[Floats, Floats]:
    """Fit each column's mean and standard deviation by EM, from those of its values at limits."""
    if cells.censored[weights > 0].all(axis=0).any():
        raise InputError(
            "The target holds only limits, such as <0.5", "a fit needs some exact values too"
        )
    units = np.where(deviations > 0, deviations, 1.0)
    ranges = (ranges_within(cells, bounds) - means) / units
    centres = np.zeros(len(means))
    spreads: Floats = np.ones(len(means))
    for _ in range(_EM_STEPS):
        belief = Truncated(centres, spreads, ranges)
        centres = np.average(belief.mean, axis=0, weights=weights)
        spreads = _root_mean((belief.mean - centres) ** 2 + belief.variance, weights)
    return means + deviations * centres, deviations * spreads


def expected_errors(ranges: Floats, noise: Floats, curvature: float) -> Truncated:
    """The belief about normal errors that lie in these ranges.

    Errors that are logarithms of ratios have a ``curvature``. Their centre then lies below zero by
    curvature · noise² / 2, so that the mean ratio is 1.
    """
    return Truncated(-curvature * noise**2 / 2, noise, ranges)


def fit_noise(ranges: Floats, weights: Floats, curvature: float) -> Floats:
    """Fit the standard deviation of `expected_errors` for each target, by EM."""
    noise = _root_mean(np.clip(0, *ranges) ** 2, weights)
    for _ in range(_EM_STEPS):
        belief = expected_errors(ranges, noise, curvature)
        offsets = belief.mean - np.average(belief.mean, axis=0, weights=weights)
        noise = _root_mean(offsets**2 + belief.variance, weights)
    return noise


def _root_mean(squares: Floats, weights: Floats) -> Floats:
    return np.maximum(np.sqrt(np.average(squares, axis=0, weights=weights)), _LEAST_NOISE)
