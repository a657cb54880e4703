"""Which rows each network is kept from, so that its errors on them are honest."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.columns.table import are_holes, labels
from uelm.encoding.encoder import N_FOLDS
from uelm.engine.rows import Batch
from uelm.messages import InputError

MOST_HELD_ROWS = 2000  # for each network; they tell a 90% quantile to within a point
_SMALL_TABLE = 1000  # up to here, every row is held out by some network
_FOLDS_OF_SMALL_TABLE = 4
_FIRST_PERIOD = 1 / 3  # of the rows; a model of fewer would not be like the finished one
_PERIODS = 4  # each costs a fit


@dataclass(frozen=True)
class Folds:
    """Maps a row's index, or its group's label, to the network that holds it out."""

    count: int
    rows: Ints  # rising
    row_folds: Ints
    group_folds: dict[str | None, int]

    def of(self, indices: Ints, groups: NDArray[Any] | None) -> Ints:
        """-1 for a row that every network learns from."""
        if groups is not None:
            return np.array([self.group_folds.get(label, -1) for label in labels(groups)])
        places = np.searchsorted(self.rows, indices).clip(max=len(self.rows) - 1)
        return np.where(self.rows[places] == indices, self.row_folds[places], -1)


def deal_folds(
    indices: Ints,
    target: Floats,
    groups: NDArray[Any] | None,
    n_networks: int,
    enough: int,
    rng: np.random.Generator,
) -> Folds:
    """Once ``enough`` rows are held out, further networks learn from all. Groups need them all."""
    n = len(indices)
    count = max(n_networks, _FOLDS_OF_SMALL_TABLE if n <= _SMALL_TABLE else 1)
    hands = max(count, _FOLDS_OF_SMALL_TABLE)  # no network gives up more than a quarter
    if groups is not None:
        return Folds(count, indices[:0], indices[:0], _deal_groups(groups, count, hands, rng))
    chosen = rng.permutation(n)[: hands * MOST_HELD_ROWS]
    # In this order, each hand gets its share of a class.
    chosen = chosen[np.argsort(target[chosen], kind="stable")]
    hand = rng.permuted(np.tile(np.arange(hands), (len(chosen) // hands + 1, 1)), axis=1).ravel()
    held = np.flatnonzero(hand[: len(chosen)] < min(count, np.ceil(enough * hands / len(chosen))))
    held = held[np.argsort(chosen[held])]
    return Folds(count, indices[chosen[held]], hand[held], {})


def _deal_groups(
    groups: NDArray[Any], count: int, hands: int, rng: np.random.Generator
) -> dict[str | None, int]:
    names = labels(groups)
    if None in names:
        raise InputError("A row has no group. Give every row one, or leave such rows out.")
    distinct, sizes = np.unique(np.array(names, dtype=object), return_counts=True)
    if len(distinct) < 2:
        raise InputError("All rows are in one group, so none can be held out. Pass no groups.")
    dealt, filled = dict[str | None, int](), np.zeros(hands)
    for group in rng.permutation(len(distinct)):
        hand = int(filled.argmin())
        if filled[hand] >= MOST_HELD_ROWS:
            break
        filled[hand] += sizes[group]
        dealt[distinct[group]] = hand if hand < count else -1
    return dealt


def encoding_folds(indices: Ints) -> Ints:
    """Folds for cross-fitting the categories, from a hash of the index that any worker can redo."""
    mixed = indices.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((mixed >> np.uint64(40)) % np.uint64(N_FOLDS), np.intp)


def forward_splits(times: NDArray[Any], n_splits: int = _PERIODS) -> list[tuple[Ints, Ints]]:
    """Cut the last two thirds of the rows into periods, each predicted from all earlier rows.

    The rows may come in any order, and rows of one time stay on one side.
    """
    if are_holes(times).any():
        raise InputError("A row has no time. Give every row one, or leave such rows out.")
    ranks = np.unique(times, return_inverse=True)[1]
    marks = np.quantile(ranks, np.linspace(_FIRST_PERIOD, 1, n_splits + 1)[:-1], method="higher")
    cuts = [*np.unique(np.maximum(marks, 1)), np.inf]
    periods = [(ranks < low, (low <= ranks) & (ranks < high)) for low, high in pairwise(cuts)]
    splits: list[tuple[Ints, Ints]] = [
        (np.flatnonzero(a), np.flatnonzero(b)) for a, b in periods if a.sum() > 1 and b.any()
    ]
    if not splits:
        raise InputError("Too few different times to predict later rows from earlier ones.")
    return splits


def split_by_time(batch: Batch) -> list[tuple[Ints, Ints]]:
    return forward_splits(batch.times)
