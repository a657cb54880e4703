"""Inputs that are always known: which cells are holes, and which category a cell is."""

from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.encoding.schema import Schema

_FEWEST_ROWS = 5
_TOGETHER = 0.97
_MOST_LEVELS = 256


@dataclass(frozen=True)
class HoleFlags:
    """A flag is up when all the columns of its group are holes.

    A column's group holds the columns that training nearly always found missing with it. So where
    sensors only ever failed together, one that fails alone raises no flag: nothing was learnt
    about that case.
    """

    groups: Floats  # (columns, flags) of zeros and ones

    def __call__(self, holes: Mask) -> Floats:
        counts = holes.astype(np.float32) @ self.groups
        return np.asarray(counts == self.groups.sum(axis=0), dtype=np.float64)


def fit_hole_flags(holes: Mask) -> HoleFlags:
    together = holes.T.astype(np.float32) @ holes.astype(np.float32)
    counts = np.diag(together)
    enough = np.minimum(counts, len(holes) - counts) >= _FEWEST_ROWS
    groups = (together >= _TOGETHER * counts)[:, enough] & enough[:, None]
    return HoleFlags(np.unique(groups, axis=1).astype(np.float32))


@dataclass(frozen=True)
class LevelFlags:
    """One-hot columns for the commonest categories. A hole gets each category's share."""

    sources: Ints
    codes: Floats
    shares: Floats

    def __call__(self, cells: Floats) -> Floats:
        chosen = cells[:, self.sources]
        return np.where(np.isnan(chosen), self.shares, chosen == self.codes)


def fit_level_flags(schema: Schema, cells: Floats) -> LevelFlags:
    found = []
    for j, column in enumerate(schema.columns):
        if len(column.levels) > 2:
            counts = np.bincount(cells[~np.isnan(cells[:, j]), j].astype(np.intp))
            found += [(n, j, code, n / counts.sum()) for code, n in enumerate(counts) if n >= 3]
    _, sources, codes, shares = np.reshape(sorted(found)[-_MOST_LEVELS:], (-1, 4)).T.copy()
    return LevelFlags(sources.astype(np.intp), codes, shares)
