"""The range that no prediction of a quantity leaves."""

from contextlib import suppress
from typing import Any

import numpy as np

from uelm._typing import Floats
from uelm.messages import InputError

_FEWEST_ROWS, _LEAST_SHARE = 5, 0.01  # of a pile
_PILE = 1.5  # times the rows of the next value, which in a tail would have more


def fit_bounds(values: Floats, ends: Floats, given: Any, *, infers: bool) -> Floats:
    """Of shape (2, targets). ``ends`` holds the whole table's extremes, and ``values`` a sample."""
    ends = np.vstack([ends, values])
    ends = np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)])
    bounds = np.outer([-np.inf, np.inf], np.ones(values.shape[1]))
    if infers:
        bounds[np.array([ends[0] >= 0, ends[1] <= 0])] = 0.0
        piled = np.array([_piles(*own) for own in zip(values.T, ends.T, strict=True)]).T
        bounds[piled] = ends[piled]
    given = _given(given, values.shape[1])
    if len(excluded := ends[(ends < given[0]) | (ends > given[1])]):
        problem = f"excludes {excluded[0]:g}, a value of the target"
        raise InputError(problem, "widen it, or correct that value", option="bounds")
    return np.where(np.isnan(given), bounds, given)


def _piles(values: Floats, ends: Floats) -> list[bool]:
    """Whether the values pile up on their least, and on their greatest, as a cap makes them."""
    distinct, counts = np.unique(values, return_counts=True)
    least = max(_FEWEST_ROWS, _LEAST_SHARE * len(values))
    return [
        len(counts) > 1
        and distinct[k] == ends[k]
        and counts[k] >= max(least, _PILE * counts[inner])
        for k, inner in ((0, 1), (-1, -2))
    ]


def _given(bounds: Any, n_targets: int) -> Floats:
    """One pair for all targets, or one for each. An open end is NaN."""
    with suppress(TypeError, ValueError):
        pairs = np.array((None, None) if bounds is None else bounds, float)
        if pairs.shape in ((2,), (n_targets, 2)) and not (np.diff(pairs) <= 0).any():
            return np.broadcast_to(pairs, (n_targets, 2)).T
    problem = f"needs a low end and a higher one, or None for either; got {bounds!r}"
    raise InputError(problem, option="bounds")
