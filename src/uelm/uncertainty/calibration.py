"""A model's answers on unseen rows, and the conformal thresholds and errors kept of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.messages import InputError
from uelm.uncertainty.spread import Skew, Spread, VarianceParts

_SMALLEST_GROUP = 150  # a smaller group's own quantile is noisier than the pooled one is biased
_RECENT_ROWS = 500  # of a log: they tell a 90% quantile to a point or so, and soon follow a drift
# No threshold leaves so many of the latest labels over a standard error short of their coverage.
_LATEST_ROWS = np.array([12, 25, 50, 100, 200])
_CLASS_MARGIN = 1.0  # standard errors; each class has few rows, and the worst one is what counts
_FEW_AND_MANY = 0.15, 0.85  # quantiles of the number of holes; coverage strays only at the ends


@dataclass(frozen=True)
class Conformal:
    """How badly the model did on each row that it had not seen, and those rows' hole counts."""

    scores: Floats  # (rows, targets)
    n_holes: Ints
    n_arrived: int = 0  # of the last rows, which are a log's labels in the order that they came
    strata: Ints | None = None  # the rows' classes

    def thresholds(self, n_holes: Ints, coverage: float) -> Floats:
        """For each new row, the score that it stays under with this probability."""
        pooled = _quantile(self.scores, check_coverage(coverage))
        if pooled is None:
            needed = math.ceil(coverage / (1 - coverage) - 1e-9)
            raise ValueError(
                f"A coverage of {coverage} needs at least {needed} calibration rows, and this "
                f"model has {len(self.scores)}. Ask for less, or recalibrate on more rows."
            )
        own, table = self._groups(self.n_holes), np.tile(pooled, (3, 1))
        for group in np.flatnonzero(np.bincount(own) >= _SMALLEST_GROUP):
            if (threshold := _quantile(self.scores[own == group], coverage)) is not None:
                table[group] = threshold
        for count in _LATEST_ROWS[self.n_arrived >= _LATEST_ROWS]:
            surely = coverage - math.sqrt(coverage * (1 - coverage) / count)
            table = np.maximum(table, np.quantile(self.scores[-count:], max(surely, 0), axis=0))
        return table[self._groups(n_holes)]

    def class_thresholds(self, n_classes: int, coverage: float) -> Floats:
        """For each class, the score that its rows stay under; infinite where they are too few."""
        if self.strata is None:
            problem = "The model's file does not hold the classes of its calibration rows"
            raise InputError(problem, "use {recalibrate}, or fit again")
        check_coverage(coverage)
        return np.array(
            [_sure_quantile(self.scores[self.strata == k, 0], coverage) for k in range(n_classes)]
        )

    def followed_by(self, scores: Floats, n_holes: Ints, strata: Ints) -> "Conformal":
        """The latest rows' scores. Training's come fold after fold, so they are thinned evenly."""
        old = np.arange(len(self.scores))
        if len(old) > _RECENT_ROWS:
            old = np.random.default_rng(0).permutation(old)
        both = np.vstack([self.scores[old], scores]), np.r_[self.n_holes[old], n_holes]
        n_arrived = min(self.n_arrived + len(scores), _RECENT_ROWS)
        classes = None if self.strata is None else np.r_[self.strata[old], strata][-_RECENT_ROWS:]
        return Conformal(both[0][-_RECENT_ROWS:], both[1][-_RECENT_ROWS:], n_arrived, classes)

    def _groups(self, n_holes: Ints) -> Ints:
        few, many = np.quantile(self.n_holes, _FEW_AND_MANY, method="nearest")
        return np.searchsorted([few + 1, max(many, few + 1)], n_holes, side="right")


def check_coverage(coverage: float) -> float:
    if not isinstance(coverage, Real) or not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
    return float(coverage)


def central_coverage(level: float) -> float:
    """Of the interval with equal tails that ends at this quantile. 0.05 gives 0.9 exactly."""
    return round(abs(2 * level - 1), 12)


def check_levels(quantiles: Any) -> Floats:
    levels = np.atleast_1d(np.asarray(quantiles))
    are_numbers = levels.ndim == 1 and levels.size and levels.dtype.kind == "f"
    if not (are_numbers and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(f"quantiles must lie between 0 and 1, such as 0.05; got {quantiles!r}.")
    return levels.astype(float)


def _quantile(scores: Floats, coverage: float) -> Floats | None:
    rank = max(math.ceil((len(scores) + 1) * coverage - 1e-9), 1)
    return np.partition(scores, rank - 1, axis=0)[rank - 1] if rank <= len(scores) else None


def _sure_quantile(scores: Floats, coverage: float) -> float:
    if _quantile(scores, coverage) is None:
        return np.inf
    margin = _CLASS_MARGIN * math.sqrt(coverage * (1 - coverage) / len(scores))
    threshold = _quantile(scores, coverage + margin)
    return float(scores.max() if threshold is None else threshold)


class HeldOutAnswers(NamedTuple):
    """What a model said about rows that it had not seen, beside their true targets."""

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
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


@dataclass(frozen=True)
class Holdout:
    """Errors on unseen rows, beside a constant's: each of the target's measures, of each target."""

    n_rows: int
    errors: Floats
    baselines: Floats
    n_left_out: int = 0  # rows whose target was taken for an error


@dataclass(frozen=True)
class Calibration:
    spread: Spread | None  # for quantities
    conformal: Conformal
    holdout: Holdout
    skews: tuple[Skew, ...] = ()  # of each quantity; without them, errors are taken as symmetric
