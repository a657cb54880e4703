"""Folds that leak neither between subjects nor from the future."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from uelm._typing import Ints
from uelm.encoding.cells import labels
from uelm.encoding.targets import Classes
from uelm.estimators.arguments import forward_splits
from uelm.evaluation.study import Study

_PERIODS = 20  # long enough to be nearly independent, and enough of them to tell a spread


class Split(NamedTuple):
    train: Ints
    test: Ints


def make_splits(study: Study, n_folds: int) -> list[Split]:
    """Each row is tested once; with times, only the last two thirds of the rows are."""
    rows = study.rows
    if len(rows) < 2 * n_folds:
        raise ValueError(f"{len(rows)} rows are too few for {n_folds} folds. Ask for fewer folds.")
    if rows.times is not None:
        return [Split(*sides) for sides in forward_splits(rows.times, n_folds)]
    if rows.groups is not None:
        return _by_group(_group_codes(study), n_folds, study.seed)
    order = np.random.default_rng(study.seed).permutation(len(rows))
    if isinstance(study.target, Classes):  # dealt out in turn, each fold gets its share of a class
        order = order[np.argsort(study.target.codes(rows.y)[order], kind="stable")]
    hands = (np.sort(order[fold::n_folds]) for fold in range(n_folds))
    return [Split(np.setdiff1d(order, test), test) for test in hands]


def independent_units(study: Study, tested: Ints) -> Ints:
    """For standard errors: each tested row's group, its period, or else the row itself."""
    if study.rows.times is not None:
        ranks = np.unique(study.rows.times[tested], return_inverse=True)[1]
        return np.asarray(ranks * _PERIODS // (ranks.max() + 1))
    return tested if study.rows.groups is None else _group_codes(study)[tested]


def _group_codes(study: Study) -> Ints:
    return np.unique(np.array(labels(study.rows.groups), dtype=object), return_inverse=True)[1]


def _by_group(groups: Ints, n_folds: int, seed: int) -> list[Split]:
    n_groups = groups.max() + 1
    if n_groups < max(n_folds, 4 if n_folds == 2 else 3):
        raise ValueError(
            f"Too few groups ({n_groups}) for {n_folds} folds: each fold needs its own to test on, "
            "and two others to train on. Change the number of folds, or pass no groups."
        )
    splitter = GroupKFold(n_folds, shuffle=True, random_state=seed)
    return [Split(*sides) for sides in splitter.split(groups, groups=groups)]
