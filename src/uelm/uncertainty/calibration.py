"""A model's answers on unseen rows, and the conformal thresholds and errors kept of them.

A target's `calibrate` turns `HeldOutAnswers` into a `Calibration`, which a model keeps. Its
`Conformal` holds a score for each held-out row, so that a threshold can be set later for any
coverage, as in split conformal prediction (Papadopoulos et al. 2002; Lei et al. 2018).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Indices, Shape, Sizes, require
from uelm._typing import Floats, Ints
from uelm.messages import InputError
from uelm.uncertainty.spread import Skew, Spread, VarianceParts

_SMALLEST_GROUP = 150  # a smaller group's own quantile is noisier than the pooled one is biased
_RECENT_ROWS = 500  # of a log: they tell a 90% quantile to a point or so, and soon follow a drift
# No threshold leaves so many of the latest labels over a standard error short of their coverage.
_LATEST_ROWS = np.array([12, 25, 50, 100, 200])
_CLASS_MARGIN = 1.0  # standard errors; each class has few rows, and the worst one is what counts
_FEW_AND_MANY = 0.15, 0.85  # quantiles of the number of holes; coverage strays only at the ends
_N_GROUPS = 3  # rows with few, some and many holes


@dataclass(frozen=True)
class Conformal:
    """How badly the model did on each row that it had not seen, and those rows' hole counts."""

    scores: Annotated[Floats, Shape("rows", "targets")]
    n_holes: Annotated[Ints, Shape("rows")]
    n_arrived: int = 0  # of the last rows, which are a log's labels in the order that they came
    # The rows' classes. None for quantities, and in a model from format 1, which did not keep them.
    strata: Annotated[Ints | None, Indices("rows", into="classes")] = None

    def thresholds(self, n_holes: Ints, coverage: float) -> Floats:
        """For each new row, the score that it stays under with this probability, as (n, targets).

        Rows with few, some and many holes have thresholds of their own, where their group has
        enough calibration rows. In a log, the latest labels may raise all of them.
        """
        pooled = _conformal_quantile(self.scores, check_coverage(coverage))
        if pooled is None:
            needed = math.ceil(coverage / (1 - coverage) - 1e-9)
            raise ValueError(
                f"A coverage of {coverage} needs at least {needed} calibration rows, and this "
                f"model has {len(self.scores)}. Ask for less, or recalibrate on more rows."
            )
        by_group = np.tile(pooled, (_N_GROUPS, 1))
        groups = self._groups(self.n_holes)
        for group in np.flatnonzero(np.bincount(groups) >= _SMALLEST_GROUP):
            threshold = _conformal_quantile(self.scores[groups == group], coverage)
            if threshold is not None:
                by_group[group] = threshold
        for count in _LATEST_ROWS[self.n_arrived >= _LATEST_ROWS]:
            least_coverage = max(coverage - _standard_error(coverage, count), 0)
            least_threshold = np.quantile(self.scores[-count:], least_coverage, axis=0)
            by_group = np.maximum(by_group, least_threshold)
        return by_group[self._groups(n_holes)]

    def class_thresholds(self, n_classes: int, coverage: float) -> Floats:
        """For each class, the score that its rows stay under; infinite where they are too few."""
        if self.strata is None:
            problem = "The model's file does not hold the classes of its calibration rows"
            raise InputError(problem, "use {recalibrate}, or fit again")
        check_coverage(coverage)
        by_class = [self.scores[self.strata == k, 0] for k in range(n_classes)]
        return np.array([_cautious_quantile(scores, coverage) for scores in by_class])

    def followed_by(self, scores: Floats, n_holes: Ints, strata: Ints) -> "Conformal":
        """Append the scores of labels that have arrived, and keep only the most recent rows.

        Training's rows come fold after fold, so they are shuffled to be thinned evenly.
        """
        old = np.arange(len(self.scores))
        if len(old) > _RECENT_ROWS:
            old = np.random.default_rng(0).permutation(old)
        recent = slice(-_RECENT_ROWS, None)
        return Conformal(
            scores=np.vstack([self.scores[old], scores])[recent],
            n_holes=np.r_[self.n_holes[old], n_holes][recent],
            n_arrived=min(self.n_arrived + len(scores), _RECENT_ROWS),
            strata=None if self.strata is None else np.r_[self.strata[old], strata][recent],
        )

    def _groups(self, n_holes: Ints) -> Ints:
        """0, 1 or 2 for each row that has few, some or many holes beside the calibration rows."""
        few, many = np.quantile(self.n_holes, _FEW_AND_MANY, method="nearest")
        return np.searchsorted([few + 1, max(many, few + 1)], n_holes, side="right")


def check_coverage(coverage: float) -> float:
    if not isinstance(coverage, Real) or not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
    return float(coverage)


def central_coverage(level: float) -> float:
    """The coverage of the interval with equal tails that ends at this quantile.

    It is rounded, so that 0.05 gives 0.9 exactly.
    """
    return round(abs(2 * level - 1), 12)


def check_levels(quantiles: Any) -> Floats:
    """Check the levels of quantiles that a user asks for, and return them as a vector."""
    levels = np.atleast_1d(np.asarray(quantiles))
    are_numbers = levels.ndim == 1 and levels.size and levels.dtype.kind == "f"
    if not (are_numbers and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(f"quantiles must lie between 0 and 1, such as 0.05; got {quantiles!r}.")
    return levels.astype(float)


def _conformal_quantile(scores: Floats, coverage: float) -> Floats | None:
    """The ⌈(n + 1) · coverage⌉-th least of n scores in each column, or None if n is too small."""
    rank = max(math.ceil((len(scores) + 1) * coverage - 1e-9), 1)
    if rank > len(scores):
        return None
    return np.asarray(np.partition(scores, rank - 1, axis=0)[rank - 1])


def _cautious_quantile(scores: Floats, coverage: float) -> float:
    """The conformal quantile at a margin above the coverage, but at most the greatest score.

    It is infinite if the scores are too few for the coverage itself.
    """
    if _conformal_quantile(scores, coverage) is None:
        return np.inf
    margin = _CLASS_MARGIN * _standard_error(coverage, len(scores))
    threshold = _conformal_quantile(scores, coverage + margin)
    return float(scores.max() if threshold is None else threshold)


def _standard_error(coverage: float, n_rows: int) -> float:
    """The binomial standard error of the share that is covered, among so many rows."""
    return math.sqrt(coverage * (1 - coverage) / n_rows)


class HeldOutAnswers(NamedTuple):
    """What a model said about rows that it had not seen, beside their true targets.

    ``outputs``, ``over_holes``, ``disagreement`` and ``stretch`` are as in `VarianceParts`.
    """

    y: NDArray[Any]
    weights: Floats
    n_holes: Ints
    outputs: Floats
    over_holes: Floats
    disagreement: Floats
    averaged_away: Floats  # the outputs' variance that the ensemble will not have, or NaN
    stretch: Floats
    rows: Ints  # among those that were sampled

    @property
    def parts(self) -> VarianceParts:
        return VarianceParts(self.outputs, self.over_holes, self.disagreement, self.stretch)

    @classmethod
    def join(cls, pieces: Iterable[Self]) -> Self:
        """Concatenate the pieces, field by field."""
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


@dataclass(frozen=True)
class Holdout:
    """A model's errors on unseen rows, beside those of a constant answer.

    Both arrays run over `Target.measures` and, within each measure, over the targets.
    """

    n_rows: int
    errors: Annotated[Floats, Shape("measures * targets")]
    baselines: Annotated[Floats, Shape("measures * targets")]
    n_left_out: int = 0  # rows whose target was taken for an error


@dataclass(frozen=True)
class Calibration:
    """All that a model keeps of its answers on unseen rows."""

    spread: Spread | None  # for quantities
    conformal: Conformal
    holdout: Holdout
    skews: tuple[Skew, ...]  # one for each quantity

    def validate(self, sizes: Sizes) -> None:
        if not sizes["classes"]:
            require(self.spread, "the spread of the errors")
            require(len(self.skews) == sizes["targets"], "the errors' skew")
