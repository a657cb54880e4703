"""A model's answers on unseen rows, and the conformal thresholds and errors kept of them.

A target's `calibrate` turns `HeldOutAnswers` into a `Calibration`, which a model keeps. Its
`Conformal` holds a score for each held-out row, so that a threshold can be set later for any
coverage, as in split conformal prediction (Papadopoulos et al. 2002; Lei et al. 2018).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Finite, Indices, Positive, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.uncertainty.measures import as_counts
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
    """How badly the model did on each row that it had not seen, and those rows' hole counts.

    A quantity's scores are positive. Those of classes are minus the true class's probability.
    """

    scores: Annotated[Floats, Shape("rows", "targets")]
    n_holes: Annotated[Ints, Shape("rows")]
    # How far a log's labels have raised the thresholds, on a logarithmic scale.
    steering: Annotated[Floats | None, Finite(len(_STEERED), "targets")] = None
    # The rows' classes. None for quantities, and in a model from format 1, which did not keep them.
    strata: Annotated[Ints | None, Indices("rows", into="classes")] = None
    weights: Annotated[Floats | None, Positive("rows")] = None  # with a mean of 1; None if equal
    # The classes' shares in training, lowered as far as class weights may lower a probability.
    shares: Annotated[Floats | None, Positive("classes")] = None
    class_steering: Annotated[Floats | None, Finite(len(_STEERED), "classes")] = None

    def thresholds(self, n_holes: Ints, coverage: float) -> Floats:
        """For each new row, the score that it stays under with this probability, as (n, targets).

        Rows with few, some and many holes have thresholds of their own, where their group has
        enough calibration rows. In a log, the labels steer all of them.
        """
        self._require_rows(coverage)
        groups = self._groups(n_holes)
        by_group = np.zeros((_N_GROUPS, self.scores.shape[1]))
        for group in np.unique(groups):
            by_group[group] = self._group_thresholds(group, np.array([coverage]))[0]
        return _steered(by_group, self.steering, coverage)[groups]

    def class_thresholds(self, n_classes: int, coverage: float) -> Floats:
        """For each class, the score that its rows stay under with this probability."""
        self._require_rows(coverage)
        thresholds = [self._class_thresholds(k, np.array([coverage]))[0] for k in range(n_classes)]
        return _steered(np.array(thresholds), self.class_steering, coverage)

    def rare_classes(self, n_classes: int, coverage: float) -> Mask:
        """Which classes have too few rows here to set their own threshold for this coverage."""
        strata = np.empty(0, np.intp) if self.strata is None else self.strata
        return np.asarray(np.bincount(strata, minlength=n_classes) < _rows_needed(coverage))

    def followed_by(self, scores: Floats, n_holes: Ints, strata: Ints) -> "Conformal":
        """Take in the scores of a log's labels, in the order that they came.

        Only the most recent rows are kept. Training's come fold after fold, so they are shuffled to
        be thinned evenly. A new row has the mean weight.
        """
        old = np.arange(len(self.scores))
        if len(old) > _RECENT_ROWS:
            old = np.random.default_rng(0).permutation(old)
        joined = replace(
            self,
            scores=np.vstack([self.scores, scores]),
            n_holes=np.r_[self.n_holes, n_holes],
            strata=None if self.strata is None else np.r_[self.strata, strata],
            weights=None if self.weights is None else np.r_[self.weights, np.ones(len(scores))],
        )
        joined = joined._where(np.r_[old, len(old) + np.arange(len(scores))])
        steering = _copy_or_zeros(self.steering, scores.shape[1])
        class_steering = None
        if self.shares is not None:
            class_steering = _copy_or_zeros(self.class_steering, len(self.shares))

        for new in range(max(len(scores) - _RECENT_ROWS, 0), len(scores)):
            row = len(old) + new
            earlier = joined._where(slice(max(row - _RECENT_ROWS, 0), row))
            thresholds = earlier._group_thresholds(earlier._groups(n_holes[new]), _STEERED)
            steering = _tracked(steering, thresholds, scores[new])
            if class_steering is not None:
                k = strata[new]
                thresholds = earlier._class_thresholds(k, _STEERED)[:, None]
                class_steering[:, [k]] = _tracked(class_steering[:, [k]], thresholds, scores[new])
        recent = joined._where(slice(-_RECENT_ROWS, None))
        return replace(recent, steering=steering, class_steering=class_steering)

    def _where(self, rows: Ints | slice) -> "Conformal":
        return replace(
            self,
            scores=self.scores[rows],
            n_holes=self.n_holes[rows],
            strata=None if self.strata is None else self.strata[rows],
            weights=None if self.weights is None else self.weights[rows],
        )

    def _require_rows(self, coverage: float) -> None:
        needed = _rows_needed(check_coverage(coverage))
        if len(self.scores) < needed:
            raise ValueError(
                f"A coverage of {coverage} needs at least {needed} calibration rows, and this "
                f"model has {len(self.scores)}. Ask for less, or recalibrate on more rows."
            )

    def _group_thresholds(self, group: Any, coverages: Floats) -> Floats:
        """One group's thresholds, as (coverages, targets). Where it is too small, all rows'."""
        rows = np.flatnonzero(self._groups(self.n_holes) == group)
        has_enough = self._worth(rows) >= np.maximum(_SMALLEST_GROUP, _odds(coverages))
        thresholds = np.empty((len(coverages), self.scores.shape[1]))
        if has_enough.any():
            thresholds[has_enough] = self._quantiles(rows, coverages[has_enough])
        if not has_enough.all():
            thresholds[~has_enough] = self._quantiles(slice(None), coverages[~has_enough])
        return thresholds

    def _class_thresholds(self, code: int, coverages: Floats) -> Floats:
        """One class's threshold for each coverage c, with a standard error to spare.

        With no rows of the class, the least probability in a set is (1 - c) times the class's share
        π. If the probabilities p are right, that holds the class as often as was asked, since
        P(p < t | the class) = E[p; p < t] / π ≤ t / π. As the class's rows grow to c / (1 - c), the
        threshold moves from there to their own, in even steps of its logarithm.
        """
        without_rows = (1 - coverages) * cast(Floats, self.shares)[code]
        rows = np.flatnonzero(self.strata == code) if self.strata is not None else np.empty(0, int)
        if not len(rows):
            return np.asarray(-without_rows)
        worth = self._worth(rows)
        margins = _CLASS_MARGIN * np.sqrt(coverages * (1 - coverages) / worth)
        by_rows = -self._quantiles(rows, coverages + margins)[:, 0]
        trust = np.minimum(worth / _odds(coverages), 1)
        return np.asarray(-np.minimum(by_rows, by_rows**trust * without_rows ** (1 - trust)))

    def _worth(self, rows: Ints) -> float:
        """The number of equally weighted rows that would tell as much as these."""
        if self.weights is None or not len(rows):
            return len(rows)
        return float(as_counts(self.weights[rows]).sum())

    def _quantiles(self, rows: Ints | slice, coverages: Floats) -> Floats:
        """The conformal quantiles of some rows' scores, as (coverages, targets).

        Each is the ⌈(n + 1) · coverage⌉-th least of the n scores, or else the greatest. With
        weights, ranks and n are sums of them, scaled so that a new row counts 1 on average.
        """
        scores = self.scores[rows]
        if self.weights is None:
            ranks = np.ceil((len(scores) + 1) * coverages - 1e-9).astype(np.intp)
            return np.asarray(np.sort(scores, axis=0)[ranks.clip(1, len(scores)) - 1])
        counts = as_counts(self.weights[rows])
        wanted = (counts.sum() + 1) * coverages - 1e-9
        quantiles = []
        for column in scores.T:
            order = np.argsort(column)
            places = np.searchsorted(counts[order].cumsum(), wanted).clip(max=len(order) - 1)
            quantiles.append(column[order[places]])
        return np.column_stack(quantiles)

    @cached_property
    def _group_starts(self) -> list[int]:
        """The fewest holes that count as some, and as many."""
        places = np.around((len(self.n_holes) - 1) * np.array(_FEW_AND_MANY)).astype(np.intp)
        few, many = np.sort(self.n_holes)[places]
        return [few + 1, max(many, few + 1)]

    def _groups(self, n_holes: Ints) -> Ints:
        """0, 1 or 2 for each row that has few, some or many holes beside the calibration rows."""
        return np.searchsorted(self._group_starts, n_holes, side="right")

    def validate(self, sizes: Sizes) -> None:
        require((self.shares is not None) == bool(sizes["classes"]), "Conformal.shares")


def _odds(coverages: Any) -> Floats:
    """c / (1 - c): the rows that a coverage c needs, before they are rounded up."""
    return np.asarray(np.maximum(coverages / (1 - coverages) - 1e-9, 1e-9))


def _rows_needed(coverage: float) -> int:
    return math.ceil(_odds(coverage))


def _copy_or_zeros(steering: Floats | None, n_columns: int) -> Floats:
    return np.zeros((len(_STEERED), n_columns)) if steering is None else steering.copy()


def _steered(thresholds: Floats, steering: Floats | None, coverage: float) -> Floats:
    """Raise each column of thresholds by its steering. A negative one rises by shrinking."""
    if steering is None:
        return thresholds
    logs = np.array([np.interp(coverage, _STEERED, column) for column in steering.T])
    return np.asarray(thresholds * np.exp(np.sign(thresholds) * logs))


def _tracked(steering: Floats, thresholds: Floats, score: Floats) -> Floats:
    """Raise each threshold that one more score has passed, and lower the others a little.

    This is quantile tracking (Angelopoulos, Candès and Tibshirani, 2023). The steps cancel only
    when misses are as rare as was asked. So as long as the scores stay bounded, the long-run
    coverage is at least that, whatever else they do. ``thresholds`` are those before any steering,
    and have its shape.
    """
    signs = np.where(thresholds[:1] < 0, -1, 1)
    sizes = np.maximum(np.abs(thresholds), 1e-12)
    coverages = _STEERED[:, None]
    misses = (score > signs * sizes * np.exp(signs * steering)) - (1 - coverages)
    steering = steering + _STEERING_RATE * misses / np.sqrt(coverages * (1 - coverages))
    # No threshold may fall below that of a lower coverage.
    logs = signs * np.log(sizes)
    return np.asarray(np.maximum.accumulate(logs + steering.clip(min=_LEAST_STEERING)) - logs)


def unequal_weights(weights: Floats) -> Floats | None:
    """Weights as a `Conformal` keeps them."""
    return np.maximum(weights / weights.mean(), 1e-300) if np.ptp(weights) else None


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


class HeldOutAnswers(NamedTuple):
    """What a model said about rows that it had not seen, beside their true targets.

    ``outputs``, ``over_holes``, ``disagreement``, ``stretch`` and ``cells`` are as in
    `VarianceParts`.
    """

    y: NDArray[Any]
    weights: Floats
    n_holes: Ints
    outputs: Floats
    over_holes: Floats
    disagreement: Floats
    averaged_away: Floats  # the outputs' variance that the ensemble will not have, or NaN
    stretch: Floats
    cells: Floats
    rows: Ints  # among those that were sampled
    folds: Ints  # such that rows of two folds do not err alike, as those of one subject would

    @property
    def parts(self) -> VarianceParts:
        return VarianceParts(
            self.outputs, self.over_holes, self.disagreement, self.stretch, self.cells
        )

    @classmethod
    def join(cls, pieces: Iterable[Self]) -> Self:
        """Concatenate the pieces, field by field."""
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def in_order(self) -> "HeldOutAnswers":
        """Sort the answers, which come fold after fold, by their rows."""
        order = np.argsort(self.rows)
        parts: list[Any] = [part[order] for part in self]
        return HeldOutAnswers(*parts)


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
        if sizes["quantities"]:
            require(self.spread, "the spread of the errors")
            require(len(self.skews) == sizes["targets"], "the errors' skew")
