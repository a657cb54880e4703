"""An interval for each hole of a table, from the most extreme of many draws."""

from collections.abc import Iterable

import numpy as np

from uelm._typing import Floats

_FEWEST_DRAWS = 99
_FEWEST_IN_TAIL = 5  # so that no single draw is an end


def n_draws_for(coverage: float) -> int:
    """The number of draws that an interval of this coverage needs."""
    return max(round(2 * _FEWEST_IN_TAIL / (1 - coverage)) - 1, _FEWEST_DRAWS)


def central_range(draws: Iterable[Floats], coverage: float) -> Floats:
    """The lower and upper ends for some holes, of shape (2, holes), from `n_draws_for` draws.

    One more draw lies between the k-th least and the k-th greatest of n with the chance
    1 - 2k / (n + 1). So only those 2k values need be kept.

    >>> central_range((np.array([value]) for value in range(1, 100)), 0.9).tolist()
    [[5], [95]]
    """
    n_kept = max(round((n_draws_for(coverage) + 1) * (1 - coverage) / 2), 1)
    tails: list[Floats] = []  # the least values, and the negatives of the greatest, each rising
    for draw in draws:
        values = np.array([draw, -draw])
        for rank, kept in enumerate(tails):
            tails[rank] = np.minimum(kept, values)
            values = np.maximum(kept, values)
        if len(tails) < n_kept:
            tails.append(values)
    return np.asarray(tails[-1] * [[1], [-1]])
