"""Inputs that say which cells are holes, for tables where that tells something.

Whether a row's holes are like training's, and so may tell what they told there.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, softmax

from uelm._shapes import finite, require
from uelm._typing import Floats, Mask

_KINDS, _STEPS = 12, 8  # of rows, enough for a table's usual patterns; of EM, which starts on them
_MOST_ROWS = 5000
_RAREST = 0.01  # chance of a hole, so that one new hole does not make a row strange
_OTHER_CAUSE = 0.01  # the prior odds that a row's holes are not training's kind
_SURE = 100.0  # log odds, cut off before they overflow


@dataclass(frozen=True)
class HolePatterns:
    """Training's patterns as a mixture of kinds of rows, each with its own chance of every hole."""

    weights: Floats
    chances: Floats  # (kinds, columns)
    other_cause: float = _OTHER_CAUSE

    def log_joint(self, holes: Floats) -> Floats:
        odds, none = np.log(self.chances / (1 - self.chances)), np.log1p(-self.chances).sum(axis=1)
        return np.asarray(holes @ odds.T + none + np.log(self.weights))

    def doubts(self, holes: Mask) -> Floats:
        """The chance of the other cause, under which every pattern is as likely as any."""
        other = np.log(self.other_cause) - holes.shape[1] * np.log(2)
        joint = self.log_joint(holes.astype(float)) - other
        return np.asarray(1 / (1 + np.exp(np.minimum(joint, _SURE)).sum(axis=1)))


def fit_patterns(holes: Mask) -> HolePatterns:
    rows = holes[:: len(holes) // _MOST_ROWS + 1]
    keys = np.packbits(rows, axis=1)
    _, firsts, counts = np.unique(keys.view(f"V{keys.shape[1]}"), True, return_counts=True)
    distinct, usual = rows[firsts].astype(float), rows.mean(axis=0)
    commonest = np.argsort(-counts, kind="stable")[:_KINDS]
    shares = counts[:, None] * softmax(-np.abs(distinct[:, None] - distinct[commonest]).sum(2), 1)
    for _ in range(_STEPS):
        sizes = shares.sum(axis=0) + 1  # each kind is given one usual row
        chances = (shares.T @ distinct + usual) / sizes[:, None]
        patterns = HolePatterns(sizes / sizes.sum(), chances.clip(_RAREST, 1 - _RAREST))
        shares = counts[:, None] * softmax(patterns.log_joint(distinct), axis=1)
    return patterns


@dataclass(frozen=True)
class Trust:
    """Turns a row's flags into the chance that each is up for training's reason."""

    shares: Floats  # the level at which each flag says nothing; about its share of training's rows
    patterns: HolePatterns | None  # None believes no flag, up or down

    def __call__(self, flags: Floats, holes: Mask) -> Floats:
        if not self.patterns:
            return np.tile(self.shares, (len(flags), 1))
        # Another cause took about this share of the row, and may have left holes of the old kind.
        taken = holes.mean(axis=1, keepdims=True)
        chances = self.shares / (self.shares + (1 - self.shares) * taken + 1e-12)
        return np.asarray(flags * (1 - self.patterns.doubts(holes)[:, None] * (1 - chances)))

    def check(self, n_columns: int, n_flags: int) -> None:
        finite(self, (n_flags,), "shares")
        if own := self.patterns:
            finite(own, (own.weights.size, n_columns), "chances")
            chances = np.r_[own.chances.ravel(), own.other_cause]
            require(own.weights.min() > 0 and ((chances > 0) & (chances < 1)).all(), "a chance")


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
