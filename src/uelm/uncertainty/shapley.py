"""Shapley values of a function that can itself integrate over unknown cells."""

from collections.abc import Callable
from functools import cache
from math import comb
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_missing
from uelm.density.points import frozen_stream

MOST_EXACT = 9  # players; their 512 coalitions cost about twice what the fixed orders do
_ORDERS = 12  # each also runs backwards, which makes pairwise interactions exact
_CELLS_AT_ONCE = 2**21


class Contributions(NamedTuple):
    """``base_values + values.sum(axis=1)`` is the prediction."""

    values: Floats
    base_values: Floats


class _Design(NamedTuple):
    """Each step adds one player to a coalition. The first coalition is the empty one."""

    coalitions: Mask  # (coalitions, players)
    before: Ints  # (players, steps)
    after: Ints  # (players, steps)
    weights: Floats  # (players, steps)
    n_steps: int = 1  # coalitions in a run


def shapley(
    value: Callable[[Floats, Ints, int], Floats], cells: Floats, n_outputs: int
) -> Contributions:
    """``value(masked, rows, n_steps)`` predicts from copies of these rows with more holes.

    The copies come in runs of so many, in which each shows one cell more than the one before.
    """
    known = ~is_missing(cells)
    values, bases = np.zeros((*cells.shape, n_outputs)), np.zeros((len(cells), n_outputs))
    for n_players in np.unique(known.sum(axis=1)):
        design, alike = _design(int(n_players)), np.flatnonzero(known.sum(axis=1) == n_players)
        size = len(design.coalitions)
        for rows in np.array_split(
            alike, min(len(alike), len(alike) * size * cells.shape[1] // _CELLS_AT_ONCE + 1)
        ):
            players = np.nonzero(known[rows])[1].reshape(len(rows), 1, n_players)
            shown = np.zeros((len(rows), size, cells.shape[1]), bool)
            np.put_along_axis(shown, players, design.coalitions[None], axis=2)
            masked = np.where(shown, cells[rows, None], np.nan).reshape(-1, cells.shape[1])
            worth = value(masked, rows.repeat(size), design.n_steps).reshape(
                len(rows), size, n_outputs
            )
            worth[:, ~design.coalitions.any(axis=1)] = worth[:, :1]  # equal but for rounding
            gains = worth[:, design.after] - worth[:, design.before]
            values[rows[:, None], players[:, 0]] = np.einsum("rpsq,ps->rpq", gains, design.weights)
            bases[rows] = worth[:, 0]
    return Contributions(values, bases)


@cache
def _design(n_players: int) -> _Design:
    return (_all_coalitions if n_players <= MOST_EXACT else _fixed_orders)(n_players)


def _all_coalitions(n_players: int) -> _Design:
    bits = 1 << np.arange(n_players)
    coalitions = np.arange(2**n_players)[:, None] & bits > 0
    before = np.nonzero(~coalitions.T)[1].reshape(n_players, 2**n_players // 2)
    by_size = np.array([1 / (n_players * comb(n_players - 1, k)) for k in range(n_players)])
    return _Design(
        coalitions, before, before + bits[:, None], by_size[coalitions.sum(axis=1)[before]]
    )


def _fixed_orders(n_players: int) -> _Design:
    rng = frozen_stream(0)
    places = np.array([rng.permutation(n_players) for _ in range(_ORDERS)])
    places = np.vstack([places, n_players - 1 - places])
    coalitions = places[:, None, :] < np.arange(n_players + 1)[:, None]
    before = (places + (n_players + 1) * np.arange(len(places))[:, None]).T
    weights = np.full(before.shape, 1 / len(places))
    return _Design(coalitions.reshape(-1, n_players), before, before + 1, weights, n_players + 1)
