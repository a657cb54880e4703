"""Inputs that say which cells are holes, for tables where that tells something.

`informative_flags` chooses the `HoleFlags` from the errors of a model that has none. What a flag
told in training holds only for holes that have the same cause. So `fit_patterns` learns training's
`HolePatterns`, and `Trust` weakens the flags of a new row whose holes look unlike them.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import chdtri, softmax

from uelm._shapes import Finite, Positive, Sizes, require
from uelm._typing import Floats, Mask

_FEWEST_ROWS = 5  # with a flag up, and with it down, for a test to mean anything
_TOGETHER = 0.97  # of a column's holes; the rest may be a logger's odd late start
_FALSE_ALARMS = 0.1  # expected, in a table whose holes are random

_MOST_COMPONENTS = 12  # enough for a table's usual patterns of holes
_EM_STEPS = 8  # few, since EM starts on those patterns
_MOST_ROWS = 5000  # from which the patterns are learnt
_LEAST_CHANCE = 0.01  # of a hole, so that one new hole does not make a row strange
_OTHER_CAUSE = 0.01  # the prior odds that a row's holes are not training's kind
_MOST_LOG_ODDS = 100.0  # cut off before they overflow


@dataclass(frozen=True)
class HolePatterns:
    """Training's patterns of holes, as a mixture of products of Bernoulli distributions."""

    weights: Annotated[Floats, Positive("components")]
    chances: Annotated[Floats, Positive("components", "columns")]  # that the cell is a hole
    other_cause: Annotated[float, Positive()] = _OTHER_CAUSE  # its prior odds

    def log_joint(self, holes: Floats) -> Floats:
        """The log-probability of each row's holes and each component, as (rows, components)."""
        log_odds = np.log(self.chances / (1 - self.chances))
        log_no_holes = np.log1p(-self.chances).sum(axis=1)
        return np.asarray(holes @ log_odds.T + log_no_holes + np.log(self.weights))

    def chance_of_other_cause(self, holes: Mask) -> Floats:
        """For each row, the posterior probability that its holes are not of training's kind.

        Under another cause, all patterns are equally likely.
        """
        log_other = np.log(self.other_cause) - holes.shape[1] * np.log(2)
        log_odds = self.log_joint(holes.astype(float)) - log_other
        return np.asarray(1 / (1 + np.exp(np.minimum(log_odds, _MOST_LOG_ODDS)).sum(axis=1)))

    def validate(self, sizes: Sizes) -> None:
        require(sizes["components"] and self.chances.max() < 1 and self.other_cause < 1, "a chance")


@dataclass(frozen=True)
class Trust:
    """Turns a row's flags into the chance that each is up for training's reason."""

    # The level at which each flag says nothing; about its share of training's rows.
    shares: Annotated[Floats, Finite("flags")]
    patterns: HolePatterns | None  # None believes no flag, up or down

    def __call__(self, flags: Floats, holes: Mask) -> Floats:
        if not self.patterns:
            return np.tile(self.shares, (len(flags), 1))
        other_cause = self.patterns.chance_of_other_cause(holes)[:, None]
        # Another cause took about this share of the row, and may have left holes of the old kind.
        hole_share = holes.mean(axis=1, keepdims=True)
        up_anyway = self.shares / (self.shares + (1 - self.shares) * hole_share + 1e-12)
        return np.asarray(flags * (1 - other_cause * (1 - up_anyway)))


@dataclass(frozen=True)
class HoleFlags:
    """A flag is up when all the columns of its group are holes.

    A column's group holds the columns that training nearly always found missing with it. So where
    sensors only ever failed together, one that fails alone raises no flag: nothing was learnt
    about that case.
    """

    groups: Annotated[Floats, Finite("columns", "flags")]  # zeros and ones
    trust: Trust | None = None  # None during training, whose rows are believed

    @classmethod
    def none(cls, n_columns: int) -> "HoleFlags":
        return cls(np.zeros((n_columns, 0), np.float32))

    def __call__(self, holes: Mask) -> Floats:
        """The flags, from 0 to 1, in the shape (rows, flags)."""
        holes_in_group = holes.astype(np.float32) @ self.groups
        flags = np.asarray(holes_in_group == self.groups.sum(axis=0), float)
        return self.trust(flags, holes) if self.trust else flags

    def trained(self, holes: Mask, patterns: HolePatterns | None) -> "HoleFlags":
        """The flags for new rows, given training's holes. Without ``patterns`` none is believed."""
        if not self.groups.size:
            return self
        return replace(self, trust=Trust(self(holes).mean(axis=0), patterns))


def informative_flags(holes: Mask, fitted: Floats, errors: Floats) -> HoleFlags:
    """Choose the flags under which a model without them errs to one side, or with a wrong slope.

    ``fitted`` and ``errors`` are that model's, of shape (rows, outputs). Each flag gets a score
    test against the errors, and against the errors times the centred fitted values. The sum of the
    squared z-scores is compared with a chi-squared quantile, with Bonferroni's correction.
    """
    candidates = _candidates(holes)
    n_flags = candidates.groups.shape[1]
    if not n_flags:
        return candidates
    flags = candidates(holes)
    flags -= flags.mean(axis=0)
    effects = np.hstack([errors, errors * (fitted - fitted.mean(axis=0))])
    # The variances allow for larger errors in the flagged rows, but not for smaller ones: with a
    # rare class, the flagged rows may simply hold none of it.
    pooled = np.outer((flags**2).sum(axis=0), (effects**2).mean(axis=0))
    variances = np.maximum((flags**2).T @ effects**2, pooled) + 1e-300
    chi_squared = ((flags.T @ effects) ** 2 / variances).sum(axis=1)
    critical_value = chdtri(effects.shape[1], _FALSE_ALARMS / n_flags)
    return HoleFlags(candidates.groups[:, chi_squared > critical_value].copy())


def _candidates(holes: Mask) -> HoleFlags:
    """A flag for each distinct group, of the columns that have enough holes and enough values."""
    n_both_missing = holes.T.astype(np.float32) @ holes.astype(np.float32)
    n_missing = np.diag(n_both_missing)
    testable = np.minimum(n_missing, len(holes) - n_missing) >= _FEWEST_ROWS
    groups = (n_both_missing >= _TOGETHER * n_missing)[:, testable] & testable[:, None]
    return HoleFlags(np.unique(groups, axis=1).astype(np.float32))


def fit_patterns(holes: Mask) -> HolePatterns:
    """Fit the mixture by EM, with one component starting at each of the commonest patterns."""
    rows = holes[:: len(holes) // _MOST_ROWS + 1]
    hole_rates = rows.mean(axis=0)
    packed = np.packbits(rows, axis=1)
    keys = packed.view(f"V{packed.shape[1]}")  # each row as one string of bytes
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    distinct = rows[firsts].astype(float)

    commonest = np.argsort(-counts, kind="stable")[:_MOST_COMPONENTS]
    distances = np.abs(distinct[:, None] - distinct[commonest]).sum(axis=2)
    responsibilities = counts[:, None] * softmax(-distances, axis=1)
    for _ in range(_EM_STEPS):
        sizes = responsibilities.sum(axis=0) + 1  # each component is given one average row
        chances = (responsibilities.T @ distinct + hole_rates) / sizes[:, None]
        patterns = HolePatterns(sizes / sizes.sum(), chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
        responsibilities = counts[:, None] * softmax(patterns.log_joint(distinct), axis=1)
    return patterns
