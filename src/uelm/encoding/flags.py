"""Inputs that say which cells are holes, for tables where that tells something."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from uelm._shapes import finite
from uelm._typing import Floats, Mask
from uelm.encoding.trust import HolePatterns, Trust

_FEWEST_ROWS = 5  # with a flag up, and with it down, for a test to mean anything
_TOGETHER = 0.97  # of a column's holes; the rest may be a logger's odd late start
_FALSE_ALARMS = 0.1  # expected, in a table whose holes are random


@dataclass(frozen=True)
class HoleFlags:
    """A flag is up when all the columns of its group are holes.

    A column's group holds the columns that training nearly always found missing with it. So where
    sensors only ever failed together, one that fails alone raises no flag: nothing was learnt
    about that case.
    """

    groups: Floats  # (columns, flags) of zeros and ones
    trust: Trust | None = None  # training's own rows are believed

    @classmethod
    def none(cls, n_columns: int) -> "HoleFlags":
        return cls(np.zeros((n_columns, 0), np.float32))

    def __call__(self, holes: Mask) -> Floats:
        holes = holes[:, : len(self.groups)]
        flags = np.asarray(holes.astype(np.float32) @ self.groups == self.groups.sum(axis=0), float)
        return self.trust(flags, holes) if self.trust else flags

    def trained(self, holes: Mask, patterns: HolePatterns | None) -> "HoleFlags":
        """For new rows, given the holes of training's. Without ``patterns`` no flag is believed."""
        if not self.groups.size:
            return self
        return replace(self, trust=Trust(self(holes).mean(axis=0), patterns))

    def check(self, n_columns: int) -> None:
        finite(self, (n_columns, n_flags := self.groups.shape[-1]), "groups")
        if self.trust:
            self.trust.check(n_columns, n_flags)


def informative_flags(holes: Mask, fitted: Floats, errors: Floats) -> HoleFlags:
    """The flags under which a model without them errs to one side, or with a wrong slope."""
    candidates = _candidates(holes)
    if not (n_flags := candidates.groups.shape[1]):
        return candidates
    flags, effects = candidates(holes), np.hstack([errors, errors * (fitted - fitted.mean(axis=0))])
    flags -= flags.mean(axis=0)
    # Score tests. Their variances allow for larger errors in the flagged rows, but not for smaller
    # ones: with a rare class, the flagged rows may simply hold none of it.
    pooled = np.outer((flags**2).sum(axis=0), (effects**2).mean(axis=0))
    variances = np.maximum((flags**2).T @ effects**2, pooled) + 1e-300
    evidence = ((flags.T @ effects) ** 2 / variances).sum(axis=1)
    bar = chdtri(effects.shape[1], _FALSE_ALARMS / n_flags)
    return HoleFlags(candidates.groups[:, evidence > bar].copy())


def _candidates(holes: Mask) -> HoleFlags:
    together = holes.T.astype(np.float32) @ holes.astype(np.float32)
    counts = np.diag(together)
    enough = np.minimum(counts, len(holes) - counts) >= _FEWEST_ROWS
    groups = (together >= _TOGETHER * counts)[:, enough] & enough[:, None]
    return HoleFlags(np.unique(groups, axis=1).astype(np.float32))
