"""Shapley values of a function that can itself integrate over unknown cells.

The *players* are the cells of a row that tell something. A *coalition* of them is worth the
prediction for the row with all its other cells hidden. A player's value (Shapley 1953) is the mean,
over all orders of the players, of what it adds to the coalition of those before it. That mean is
exact for a few players, and is taken over some fixed orders for more.
"""

from collections.abc import Callable
from functools import cache
from math import comb
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.density.points import frozen_stream

MOST_EXACT = 9  # players; their 512 coalitions cost about twice what the fixed orders do
_ORDERS = 12  # each also runs backwards, which makes pairwise interactions exact
_CELLS_AT_ONCE = 2**21


class Contributions(NamedTuple):
    """``base_values + values.sum(axis=1)`` is the prediction."""

    values: Floats  # (rows, columns, outputs)
    base_values: Floats  # (rows, outputs)


class _Design(NamedTuple):
    """The coalitions to evaluate, of which the first is the empty one, and how to combine them.

    A player's value is a weighted sum over steps, each of which adds it to some coalition.
    """

    coalitions: Mask  # (coalitions, players)
    before: Ints  # (players, steps): the coalition that the player joins
    after: Ints  # (players, steps): that coalition with the player
    weights: Floats  # (players, steps)
    run_length: int = 1  # of consecutive coalitions that each add one player to the last


def shapley(
    value: Callable[[Mask, Ints, int], Floats], is_player: Mask, base_values: Floats
) -> Floats:
    """Share among each row's players how far its prediction lies from its base value.

    ``base_values``, of shape (rows, outputs), are the worth of the empty coalition. The result has
    the shape (rows, columns, outputs), and is 0 for a cell that is no player.

    ``value(shown, rows, run_length)`` predicts from copies of the ``rows``, in each of which only
    the cells that ``shown`` marks are known. The copies come in runs of ``run_length``, in which
    each shows one cell more than the one before.
    """
    n_rows, n_columns = is_player.shape
    n_outputs = base_values.shape[1]
    values = np.zeros((n_rows, n_columns, n_outputs))
    counts = is_player.sum(axis=1)
    for n_players in np.unique(counts[counts > 0]):
        design = _design(int(n_players))
        n_coalitions = len(design.coalitions)
        is_empty = ~design.coalitions.any(axis=1)
        group = np.flatnonzero(counts == n_players)
        n_batches = min(len(group), len(group) * n_coalitions * n_columns // _CELLS_AT_ONCE + 1)
        for rows in np.array_split(group, n_batches):
            players = np.nonzero(is_player[rows])[1].reshape(len(rows), n_players)
            shown = _shown_cells(players, design.coalitions, n_columns)
            worth = value(shown, rows.repeat(n_coalitions), design.run_length)
            worth = worth.reshape(len(rows), n_coalitions, n_outputs)
            worth[:, is_empty] = base_values[rows, None]  # equal but for rounding
            gains = worth[:, design.after] - worth[:, design.before]
            values[rows[:, None], players] = np.einsum("rpsq,ps->rpq", gains, design.weights)
    return values


def _shown_cells(players: Ints, coalitions: Mask, n_columns: int) -> Mask:
    """For each row in turn, a mask of the cells of each coalition.

    ``players`` holds the columns of each row's players, as (rows, players).
    """
    shown = np.zeros((len(players), len(coalitions), n_columns), bool)
    np.put_along_axis(shown, players[:, None], coalitions[None], axis=2)
    return shown.reshape(-1, n_columns)


@cache
def _design(n_players: int) -> _Design:
    return _all_coalitions(n_players) if n_players <= MOST_EXACT else _fixed_orders(n_players)


def _all_coalitions(n_players: int) -> _Design:
    """The exact design. A coalition's number has a bit for each of its players.

    Of n players, one that joins k others does so with the weight 1 / (n · C(n - 1, k)).
    """
    bits = 1 << np.arange(n_players)
    coalitions = (np.arange(2**n_players)[:, None] & bits) > 0
    before = np.nonzero(~coalitions.T)[1].reshape(n_players, 2**n_players // 2)
    after = before + bits[:, None]
    weights_by_size = np.array([1 / (n_players * comb(n_players - 1, k)) for k in range(n_players)])
    sizes = coalitions.sum(axis=1)
    return _Design(coalitions, before, after, weights_by_size[sizes[before]])


def _fixed_orders(n_players: int) -> _Design:
    """The approximate design: random orders, the same at every call, and their reverses.

    Each order gives a run of coalitions, from the empty one to the full one.
    """
    rng = frozen_stream(0)
    forwards = np.array([rng.permutation(n_players) for _ in range(_ORDERS)])
    places = np.vstack([forwards, n_players - 1 - forwards])  # of each player in each order
    run_length = n_players + 1
    coalitions = places[:, None, :] < np.arange(run_length)[:, None]
    run_starts = run_length * np.arange(len(places))
    before = (places + run_starts[:, None]).T
    weights = np.full(before.shape, 1 / len(places))
    return _Design(coalitions.reshape(-1, n_players), before, before + 1, weights, run_length)
