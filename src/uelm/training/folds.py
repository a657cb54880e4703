"""Divide the training rows, so that a model is judged on rows that it has not seen.

`deal_folds` chooses the rows that each network of an ensemble is kept from. `encoding_folds` makes
the folds in which categories are cross-fitted, and `forward_splits` the splits that predict later
rows from earlier ones.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.columns.table import are_holes, labels
from uelm.encoding.encoder import N_FOLDS
from uelm.engine.rows import Batch
from uelm.messages import InputError
from uelm.targets.base import has_label

MOST_HELD_ROWS = 2000  # for each network; they tell a 90% quantile to within a point
_SMALL_TABLE = 1000  # up to here, every row is held out by some network
_FEWEST_FOLDS = 4  # so that no network gives up more than a quarter of the rows
_NO_FOLD = -1  # of a row that every network learns from
_FIRST_PERIOD = 1 / 3  # of the rows; a model of fewer would not be like the finished one
_PERIODS = 4  # each costs a fit
# Rows take these folds in turn. The length is a prime, so that no cycle in a table keeps step. The
# seed is an unlikely one: a table simulated from the same seed would put a category in one fold.
_ENCODING_FOLDS = np.random.default_rng(7_316_402_958).integers(N_FOLDS, size=65_521, dtype=np.intp)


@dataclass(frozen=True)
class Folds:
    """Maps a row's index, or its group's label, to the network that holds it out."""

    count: int  # of networks to fit; a small table may need more than the ensemble keeps
    rows: Ints  # the indices of the held-out rows, rising
    row_folds: Ints  # the fold of each of those
    group_folds: dict[str | None, int]  # used instead, where there are groups

    def of(self, indices: Ints, groups: NDArray[Any] | None) -> Ints:
        """Look up each row's fold, which is -1 for a row that every network learns from."""
        if groups is not None:
            return np.array([self.group_folds.get(label, _NO_FOLD) for label in labels(groups)])
        places = np.searchsorted(self.rows, indices).clip(max=len(self.rows) - 1)
        return np.where(self.rows[places] == indices, self.row_folds[places], _NO_FOLD)


def deal_folds(
    indices: Ints,
    target: Floats,
    groups: NDArray[Any] | None,
    *,
    n_networks: int,
    enough: int,
    rng: np.random.Generator,
) -> Folds:
    """Give each network a fold to hold out, of whole groups or else stratified by ``target``.

    Once ``enough`` rows are held out, further networks learn from all. With groups, every network
    holds out a fold.
    """
    n_rows = len(indices)
    n_fitted = max(n_networks, _FEWEST_FOLDS if n_rows <= _SMALL_TABLE else 1)
    n_folds = max(n_fitted, _FEWEST_FOLDS)
    if groups is not None:
        group_folds = _deal_groups(groups, n_fitted, n_folds, rng)
        return Folds(n_fitted, indices[:0], indices[:0], group_folds)

    chosen = rng.permutation(n_rows)[: n_folds * MOST_HELD_ROWS]
    # The rows are dealt in the target's order, one to each fold in every round, so that each fold
    # gets its share of a class.
    chosen = chosen[np.argsort(target[chosen], kind="stable")]
    rounds = np.tile(np.arange(n_folds), (len(chosen) // n_folds + 1, 1))
    folds = rng.permuted(rounds, axis=1).ravel()[: len(chosen)]
    n_held_folds = min(n_fitted, np.ceil(enough * n_folds / len(chosen)))
    held = np.flatnonzero(folds < n_held_folds)
    held = held[np.argsort(chosen[held])]
    return Folds(n_fitted, indices[chosen[held]], folds[held], {})


def _deal_groups(
    groups: NDArray[Any], n_networks: int, n_folds: int, rng: np.random.Generator
) -> dict[str | None, int]:
    """Put each group, in a random order, into the smallest fold, until all folds are full."""
    names = labels(groups)
    if None in names:
        raise InputError("A row has no group. Give every row one, or leave such rows out.")
    distinct, group_sizes = np.unique(np.array(names, dtype=object), return_counts=True)
    if len(distinct) < 2:
        raise InputError("All rows are in one group, so none can be held out", "leave out {groups}")
    group_folds: dict[str | None, int] = {}
    fold_sizes = np.zeros(n_folds)
    for group in rng.permutation(len(distinct)):
        fold = int(fold_sizes.argmin())
        if fold_sizes[fold] >= MOST_HELD_ROWS:
            break
        fold_sizes[fold] += group_sizes[group]
        group_folds[distinct[group]] = fold if fold < n_networks else _NO_FOLD
    return group_folds


def encoding_folds(indices: Ints) -> Ints:
    """Give each row a random fold for cross-fitting categories, which only its index decides."""
    return _ENCODING_FOLDS[indices % len(_ENCODING_FOLDS)]


def forward_splits(times: NDArray[Any], n_splits: int = _PERIODS) -> list[tuple[Ints, Ints]]:
    """Cut the last two thirds of the rows into periods, each predicted from all earlier rows.

    The rows may come in any order, and rows of one time stay on one side.
    """
    if are_holes(times).any():
        raise InputError("A row has no time. Give every row one, or leave such rows out.")
    _, ranks = np.unique(times, return_inverse=True)
    shares = np.linspace(_FIRST_PERIOD, 1, n_splits + 1)[:-1]
    starts = np.quantile(ranks, shares, method="higher")
    splits: list[tuple[Ints, Ints]] = []
    for start, end in pairwise([*np.unique(np.maximum(starts, 1)), np.inf]):
        train = np.flatnonzero(ranks < start)
        test = np.flatnonzero((start <= ranks) & (ranks < end))
        if len(train) > 1 and len(test):
            splits.append((train, test))
    if not splits:
        raise InputError("Too few different times to predict later rows from earlier ones.")
    return splits


def among_labelled(
    splits: Iterable[tuple[Ints, Ints]], is_labelled: Mask
) -> list[tuple[Ints, Ints]]:
    """Keep the labelled rows of some splits, and number them among themselves."""
    places = is_labelled.cumsum() - 1
    return [
        (places[train[is_labelled[train]]], places[test[is_labelled[test]]])
        for train, test in splits
    ]


def split_by_time(batch: Batch) -> list[tuple[Ints, Ints]]:
    """Split a batch's labelled rows forward in time. This is a `Splitter`, for a fit's options."""
    rows = np.flatnonzero(has_label(batch.y))
    return [(rows[train], rows[test]) for train, test in forward_splits(batch.times[rows])]
