"""The two ranges of a quantity: the *fences* of its training values, and its answers' *bounds*."""

from contextlib import suppress
from typing import Any

import numpy as np

from uelm._typing import Floats
from uelm.encoding.outliers import fences, open_bounds, outside, widened
from uelm.messages import InputError

# A target's least or greatest value is a bound if it is a point mass, which takes all of these.
_POINT_MASS_ROWS = 5
_POINT_MASS_SHARE = 0.01
_POINT_MASS_RATIO = 1.5  # times the rows of the next value, which in a tail would have more


def fit_target_fences(values: Floats, summary: Floats) -> Floats:
    """Each target's fences, from the middle of the sample and the ends of the whole table."""
    half = len(summary) // 2  # the summary holds the least values, and then the greatest
    in_middle = (summary[half - 1] < values) & (values < summary[half])
    both = np.vstack([np.where(in_middle, values, np.nan), summary])
    return np.array([fences(column) for column in both.T]).T


def fit_bounds(values: Floats, extremes: Floats, given: Any, *, infers: bool) -> Floats:
    """Each target's floor and ceiling, of shape (2, targets).

    ``values`` is a sample, with NaN for a limit. ``extremes`` holds the whole table's least and
    greatest values. A bound that the user has ``given`` comes first. If ``infers``, the others are
    an end on which the values have a point mass, or else zero for a target that keeps one sign.
    """
    n_targets = values.shape[1]
    ends = widened(extremes, values)
    bounds = open_bounds(n_targets)
    if infers:
        least, greatest = ends
        bounds[np.array([least >= 0, greatest <= 0])] = 0.0
        by_target = [_ends_are_point_masses(values[:, t], ends[:, t]) for t in range(n_targets)]
        is_point_mass = np.array(by_target).T
        bounds[is_point_mass] = ends[is_point_mass]
    given_bounds = parse_bounds(given, n_targets)
    excluded = ends[outside(ends, given_bounds)]
    if len(excluded):
        problem = f"excludes {excluded[0]:g}, a value of the target"
        raise InputError(problem, "widen it, or correct that value", option="bounds")
    return np.where(np.isnan(given_bounds), bounds, given_bounds)


def _ends_are_point_masses(values: Floats, ends: Floats) -> tuple[bool, bool]:
    """Whether many values lie on the lower end, and on the upper one, as a cap makes them."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 2:
        return False, False
    fewest = max(_POINT_MASS_ROWS, _POINT_MASS_SHARE * len(values))

    def is_point_mass(end: int, neighbour: int) -> bool:
        enough = max(fewest, _POINT_MASS_RATIO * counts[neighbour])
        return bool(distinct[end] == ends[end] and counts[end] >= enough)

    return is_point_mass(0, 1), is_point_mass(-1, -2)


def parse_bounds(bounds: Any, n_targets: int) -> Floats:
    """Read one pair for all targets, or one for each, as (2, targets). An open end is NaN."""
    with suppress(TypeError, ValueError):
        pairs = np.array((None, None) if bounds is None else bounds, float)
        if pairs.shape in ((2,), (n_targets, 2)) and not (np.diff(pairs) <= 0).any():
            return np.broadcast_to(pairs, (n_targets, 2)).T
    problem = f"needs a low end and a higher one, of which either may be open; got {bounds!r}"
    raise InputError(problem, option="bounds")
