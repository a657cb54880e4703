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

from uelm._shapes import Finite, Indices, Shape, Sizes, require
from uelm._typing import Floats, Ints
from uelm.messages import InputError
from uelm.uncertainty.spread import Skew, Spread, VarianceParts

_SMALLEST_GROUP = 150  # a smaller group's own quantile is noisier than the pooled one is biased
_RECENT_ROWS = 500  # of a log: they tell a 90% quantile to a point or so, and soon follow a drift
# A log's labels steer the thresholds at these coverages, and those between are interpolated.
_STEERED = np.array([0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99])
_STEERING_RATE = 0.01  # of a threshold's logarithm, for a miss of one standard deviation
_LEAST_STEERING = np.log(0.5)  # where scores are tied, no threshold would ever be low enough
_CLASS_MARGIN = 1.0  # standard errors; each class has few rows, and the worst one is what counts
_FEW_AND_MANY = 0.15, 0.85  # quantiles of the number of holes; coverage strays only at the ends
_N_GROUPS = 3  # rows with few, some and many holes


@dataclass(frozen=True)
class Conformal:
    """How badly the model did on each row that it had not seen, and those rows' hole counts."""

    scores: Annotated[Floats, Shape("rows", "targets")]
    n_holes: Annotated[Ints, Shape("rows")]
    # The logarithms of the factors on the thresholds, once a log's labels have arrived.
    steering: Annotated[Floats | None, Finite(len(_STEERED), "targets")] = None
    # The rows' classes. None for quantities, and in a model from format 1, which did not keep them.
    strata: Annotated[Ints | None, Indices("rows", into="classes")] = None

    def thresholds(self, n_holes: Ints, coverage: float) -> Floats:
        """For each new row, the score that it stays under with this probability, as (n, targets).

        Rows with few, some and many holes have thresholds of their own, where their group has
        enough calibration rows. In a log, the labels steer all of them.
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
        if self.steering is not None:
            by_group *= np.exp([np.interp(coverage, _STEERED, each) for each in self.steering.T])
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
        """Take in the scores of a log's labels, in the order that they came.

        Only the most recent rows are kept. Training's come fold after fold, so they are shuffled to
        be thinned evenly.
        """
        old = np.arange(len(self.scores))
        if len(old) > _RECENT_ROWS:
            old = np.random.default_rng(0).permutation(old)
        all_scores = np.vstack([self.scores[old], scores])
        all_holes = np.r_[self.n_holes[old], n_holes]
        n_rows = len(all_scores)
        steering = (
            np.zeros((len(_STEERED), scores.shape[1])) if self.steering is None else self.steering
        )
        for row in range(max(len(old), n_rows - _RECENT_ROWS), n_rows):
            before = slice(max(row - _RECENT_ROWS, 0), row)
            earlier = Conformal(all_scores[before], all_holes[before])
            steering = earlier._steered(steering, all_scores[row], all_holes[row])
        recent = slice(-_RECENT_ROWS, None)
        return Conformal(
            scores=all_scores[recent],
            n_holes=all_holes[recent],
            steering=steering,
            strata=None if self.strata is None else np.r_[self.strata[old], strata][recent],
        )

    def _steered(self, steering: Floats, score: Floats, n_holes: int) -> Floats:
        """Raise each threshold that one more score has passed, and lower the others a little.

        This is quantile tracking (Angelopoulos, Candès and Tibshirani, 2023). The steps cancel only
        when misses are as rare as was asked. So as long as the scores stay bounded, the long-run
        coverage is at least that, whatever else they do.
        """
        groups = self._groups(np.append(self.n_holes, n_holes))
        peers = self.scores[groups[:-1] == groups[-1]]
        ordered = np.sort(peers if len(peers) >= _SMALLEST_GROUP else self.scores, axis=0)
        ranks = np.ceil((len(ordered) + 1) * _STEERED - 1e-9).astype(np.intp)
        thresholds = np.maximum(ordered[ranks.clip(max=len(ordered)) - 1], 1e-12)
        coverages = _STEERED[:, None]
        misses = (score > thresholds * np.exp(steering)) - (1 - coverages)
        steering = steering + _STEERING_RATE * misses / np.sqrt(coverages * (1 - coverages))
        # No threshold may fall below that of a lower coverage.
        logs = np.log(thresholds)
        return np.asarray(np.maximum.accumulate(logs + steering.clip(min=_LEAST_STEERING)) - logs)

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
