"""One or several numbers, under the squared error.

`Quantities` standardises each target, and has two ranges for it. A training target outside its
*fences* is taken for an error, and no prediction leaves its *bounds*.

An interval comes from three fitted parts. An error is divided by the standard deviation that the
`Spread` gives its row, a `Skew` maps the result to a normal score, and the `Conformal` threshold is
on the size of that score. `Quantities.quantiles` takes those steps backwards.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Finite, Indices, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.columns.table import numbers
from uelm.encoding.outliers import TAIL_VALUES, fences, open_bounds, outside, widened
from uelm.messages import InputError
from uelm.options import Options
from uelm.targets.base import Target, TargetSample, refuse_censored, refuse_missing
from uelm.uncertainty.calibration import (
    Calibration,
    Conformal,
    HeldOutAnswers,
    central_coverage,
    check_coverage,
    unequal_weights,
)
from uelm.uncertainty.inputs import Layout, Trend
from uelm.uncertainty.measures import Estimate, mean_of, root_mean_square
from uelm.uncertainty.spread import Skew, Spread, VarianceParts, fit_spread

# A target's least or greatest value is a bound if it is a point mass, which takes all of these.
_POINT_MASS_ROWS = 5
_POINT_MASS_SHARE = 0.01
_POINT_MASS_RATIO = 1.5  # times the rows of the next value, which in a tail would have more

_LEAST_VARIANCE_LEFT = 0.6  # of one network's squared error, however much the networks differ
_GOLDEN_FRACTION = np.uint64(0x9E3779B97F4A7C15)  # 0.618..., in units of 2⁻⁶⁴


@dataclass(frozen=True)
class Quantities(Target):
    """A target of q numbers, whose working response is their z-scores."""

    task = "regression"
    measures: ClassVar[tuple[str, ...]] = ("rmse",)
    main_measure = "rmse"
    needs_variance = True
    needs_linear_model = False

    means: Annotated[Floats, Finite("targets")]
    scales: Annotated[Floats, Finite("targets")]  # standard deviations
    fences: Annotated[Floats, Shape(2, "targets")]  # a training target outside is an error
    bounds: Annotated[Floats, Shape(2, "targets")]  # no prediction lies outside
    given_bounds: Annotated[Floats, Shape(2, "targets")]  # by the user; NaN where none was
    is_vector: bool  # whether training's y had one dimension
    # The targets that are whole numbers from 0 on.
    counts: Annotated[tuple[int, ...], Indices("counts", into="targets")]

    @staticmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        """Each target's least and greatest values, among which a sample might miss a rare kind."""
        ordered = np.sort(quantities(y, start), axis=0)
        middle = slice(TAIL_VALUES, max(len(ordered) - TAIL_VALUES, 0))
        return np.delete(ordered, middle, axis=0)

    @classmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        values = quantities(sample.y)
        limits = open_bounds(values.shape[1])
        if sample.known_true is not None:
            known_true = quantities(sample.known_true) if len(sample.known_true) else values[:0]
            limits = widened(_fit_fences(values, sample.summary), known_true)
        kept = ~outside(values, limits).any(axis=1)
        values = values[kept]
        means, scales = _means_and_deviations(values, sample.weights[kept])
        extremes = np.where(outside(sample.summary, limits), np.nan, sample.summary)
        bounds = _fit_bounds(values, extremes, options.bounds, infers=sample.infers_bounds)
        are_counts = (values == values.round()).all(axis=0) & (values.min(axis=0) == 0)
        return cls(
            means=means,
            scales=scales,
            fences=limits,
            bounds=bounds,
            given_bounds=np.array(_parse_bounds(options.bounds, values.shape[1])),
            is_vector=sample.y.ndim == 1,
            counts=tuple(np.flatnonzero(are_counts).tolist()),
        )

    @property
    def n_outputs(self) -> int:
        return self.means.size

    @property
    def _units(self) -> Floats:
        """The scales, with 1 for a constant target, so that they can be divided by."""
        return np.where(self.scales > 0, self.scales, 1.0)

    def truth(self, y: NDArray[Any]) -> Floats:
        values = quantities(y)
        if values.shape[1] != len(self.means):
            raise InputError("y has another number of targets than the model was fitted on")
        return values

    def outliers(self, y: NDArray[Any]) -> Mask:
        return np.asarray(outside(self.truth(y), self.fences).any(axis=1))

    def giving_way(self, y: NDArray[Any], calibration: Calibration) -> tuple[Self, Calibration]:
        """Open each bound that was only inferred, and that these targets pass."""
        values = self.truth(y)
        floors, ceilings = self.bounds
        is_passed = np.array([values.min(axis=0) < floors, values.max(axis=0) > ceilings])
        is_opened = is_passed & np.isnan(self.given_bounds)
        target = replace(
            self,
            bounds=np.where(is_opened, open_bounds(self.n_outputs), self.bounds),
            counts=tuple(t for t in self.counts if not (values[:, t] % 1).any()),
        )
        skews = tuple(
            replace(skew, piles=skew.piles * ~ends[:, None])
            for skew, ends in zip(calibration.skews, is_opened.T, strict=True)
        )
        return target, replace(calibration, skews=skews)

    def encode(self, y: NDArray[Any]) -> Floats:
        return (self.truth(y) - self.means) / self._units

    def decode(self, outputs: Floats) -> Floats:
        return np.clip(outputs * self.scales + self.means, *self.bounds)

    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        errors = (answers - self.truth(y)).T
        return {
            "rmse": [root_mean_square(column, weights) for column in errors],
            "mae": [mean_of(np.abs(column), weights) for column in errors],
        }

    def errors(self, values: Floats, answers: Floats) -> Floats:
        """How far the true values lie above the answers, on the scale of the working response."""
        return (values - answers) / self._units

    def with_errors(self, answers: Floats, errors: Floats) -> Floats:
        """The values that have these errors: the inverse of `errors`."""
        return answers + errors * self._units

    def error_units(self, answers: Floats) -> Floats:
        """The target's own units in one unit of `errors`, near these answers."""
        return self._units

    def calibrate(self, held: HeldOutAnswers, start: Layout | Calibration) -> Calibration:
        """Fit the spread, the skews and the conformal scores on unseen rows.

        An earlier spread and its skews keep their shape, since a few fresh rows can tell only the
        scale.
        """
        parts = held.parts
        values = self.truth(held.y)
        errors = self.errors(values, self.decode(held.outputs))
        if isinstance(start, Calibration):
            spread = cast(Spread, start.spread).renewed(parts, errors, held.weights)
            deviations = spread.deviations(parts)
            skews = start.skews
        else:
            spread, deviations = fit_spread(parts, errors, held.weights, held.folds, start)
            trend = Trend.fit(held.cells, self.encode(held.y), held.weights, start)
            spread = replace(spread, trend=trend)
            skews = self._fit_skews(held, deviations, spread.knots)
        scores = self._scores(skews, held.outputs, values, deviations, np.arange(len(values)))
        # A mean's squared error is its members' less their variance about it.
        share_averaged_away = np.nanmean(held.averaged_away / deviations**2, axis=0)
        share_left = np.maximum(1 - share_averaged_away, _LEAST_VARIANCE_LEFT)
        return Calibration(
            spread=spread.times(share_left),
            conformal=Conformal(scores, held.n_holes, weights=unequal_weights(held.weights)),
            holdout=self.holdout(held, self.means),
            skews=skews,
        )

    def _fit_skews(
        self, held: HeldOutAnswers, deviations: Floats, knots: Floats
    ) -> tuple[Skew, ...]:
        """Fit each target's `Skew` to its errors, divided by these standard deviations."""
        values = self.truth(held.y)
        answers = self.decode(held.outputs)
        errors = self.errors(values, answers)
        # Under a log link the errors are ratios, but a standard deviation is that of differences.
        differences = (values - answers) / self.error_units(answers) / deviations
        return tuple(
            Skew.fit(
                outputs=held.outputs[:, t],
                errors=errors[:, t] / deviations[:, t],
                weights=held.weights,
                knots=knots[t],
                on_bounds=values[:, t] == self.bounds[:, t, None],
                std_ratio=float(np.sqrt(np.average(differences[:, t] ** 2, weights=held.weights))),
            )
            for t in range(self.n_outputs)
        )

    def working_deviations(self, parts: VarianceParts, calibration: Calibration) -> Floats:
        return cast(Spread, calibration.spread).deviations(parts)

    def deviations(self, parts: VarianceParts, calibration: Calibration) -> Floats:
        """The standard deviations of the answers' errors, in the targets' own units."""
        units = self.error_units(self.decode(parts.outputs))
        ratios = np.array([skew.std_ratio for skew in calibration.skews])
        return np.asarray(self.working_deviations(parts, calibration) * units * ratios)

    def scores(
        self, parts: VarianceParts, y: NDArray[Any], calibration: Calibration, keys: Ints
    ) -> Floats:
        deviations = self.working_deviations(parts, calibration)
        return self._scores(calibration.skews, parts.outputs, self.truth(y), deviations, keys)

    def _scores(
        self, skews: Sequence[Skew], outputs: Floats, values: Floats, deviations: Floats, keys: Ints
    ) -> Floats:
        """The sizes of the standardised errors, as normal scores."""
        errors = self.errors(values, self.decode(outputs)) / deviations
        # Multiples of the golden ratio fill the range from 0 to 1 evenly.
        uniforms = (keys.astype(np.uint64) + np.uint64(1)) * _GOLDEN_FRACTION / 2.0**64
        scores = np.empty(errors.shape)
        for t, skew in enumerate(skews):
            plain = skew.to_scores(outputs[:, t], errors[:, t])
            on_bounds = values[:, t] == self.bounds[:, t, None]
            scores[:, t] = skew.with_point_masses(outputs[:, t], plain, on_bounds, uniforms)
        return np.abs(scores)

    def region(
        self, parts: VarianceParts, calibration: Calibration, n_holes: Ints, coverage: float
    ) -> Floats:
        """Lower and upper bounds, of shape (n, 2, targets). The prediction lies between them."""
        tails = (1 + np.array([-1, 1]) * check_coverage(coverage)) / 2
        lower, upper = self.quantiles(parts, calibration, n_holes, tails).swapaxes(0, 1)
        answers = self.decode(parts.outputs)
        return np.stack([np.minimum(lower, answers), np.maximum(upper, answers)], axis=1)

    def quantiles(
        self, parts: VarianceParts, calibration: Calibration, n_holes: Ints, levels: Floats
    ) -> Floats:
        """The targets' quantiles, of shape (n, levels, targets).

        Each is an end of an interval with equal tails, and none lies below that of a lower level.
        """
        answers = self.decode(parts.outputs)
        floor, ceiling = self.bounds
        deviations = self.working_deviations(parts, calibration)

        @cache
        def thresholds(coverage: float) -> Floats:
            return calibration.conformal.thresholds(n_holes, coverage)

        def quantile_at(level: float) -> Floats:
            scores = np.zeros(answers.shape)
            coverage = central_coverage(level)
            if coverage:
                scores += np.sign(level - 0.5) * thresholds(coverage)
            errors, chance_of_floor, chance_of_ceiling = np.empty((3, *answers.shape))
            for t, skew in enumerate(calibration.skews):
                outputs = parts.outputs[:, t]
                errors[:, t] = skew.to_errors(outputs, scores[:, t])
                chance_of_floor[:, t], chance_of_ceiling[:, t] = skew.chances_on_bounds(outputs)
            values = self.with_errors(answers, errors * deviations)
            values[:, self.counts] = values[:, self.counts].round()
            values = np.clip(values, floor, ceiling)
            values = np.where(1 - level < chance_of_ceiling, ceiling, values)
            return np.where(level <= chance_of_floor, floor, values)

        rising, places = np.unique(levels, return_inverse=True)
        values = np.stack([quantile_at(level) for level in rising.tolist()], axis=1)
        return np.asarray(np.maximum.accumulate(values, axis=1)[:, places])

    def validate(self, sizes: Sizes) -> None:
        n_targets = sizes["targets"]
        require(n_targets == 1 or (n_targets and not self.is_vector), "the number of targets")
        require(not sizes["linear_models"], "the set of blocks")


def quantities(y: NDArray[Any], start: int = 0) -> Floats:
    """The targets as finite floats of shape (n, q). An error counts rows from ``start``."""
    try:
        columns = [numbers(column) for column in y.reshape(len(y), -1).T]
    except InputError as error:
        remedy = "correct it or, for labels, use {UELMClassifier}"
        row = start + (error.row or 0)
        raise InputError(f"the target {error.problem}", remedy, row=row) from None
    for column in columns:
        refuse_censored(column, start)
    values = np.column_stack([column.values for column in columns])
    refuse_missing(np.asarray(~np.isfinite(values).all(axis=1)), start)
    return values


def _means_and_deviations(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation, scaled so that no square overflows."""
    offsets = values - values[0]
    sizes = np.maximum(np.abs(offsets).max(axis=0), 1e-300)
    scaled = offsets / sizes
    centres = np.average(scaled, axis=0, weights=weights)
    variances = np.average((scaled - centres) ** 2, axis=0, weights=weights)
    return values[0] + centres * sizes, np.sqrt(variances) * sizes


def _fit_fences(values: Floats, summary: Floats) -> Floats:
    """Each target's fences, from the middle of the sample and the ends of the whole table."""
    half = len(summary) // 2  # the summary holds the least values, and then the greatest
    in_middle = (summary[half - 1] < values) & (values < summary[half])
    both = np.vstack([np.where(in_middle, values, np.nan), summary])
    return np.array([fences(column) for column in both.T]).T


def _fit_bounds(values: Floats, extremes: Floats, given: Any, *, infers: bool) -> Floats:
    """Each target's floor and ceiling, of shape (2, targets).

    ``values`` is a sample, and ``extremes`` holds the whole table's least and greatest values. A
    bound that the user has ``given`` comes first. If ``infers``, the others are an end on which
    the values have a point mass, or else zero for a target that keeps one sign.
    """
    n_targets = values.shape[1]
    ends = widened(extremes, values)
    bounds = open_bounds(n_targets)
    if infers:
        least, greatest = ends
        bounds[np.array([least >= 0, greatest <= 0])] = 0.0
        by_target = [_ends_are_point_masses(values[:, t], ends[:, t]) for t in range(n_targets)]
        is_point_mass = np.array(by_target).T
        bounds[is_point_mass] = ends[is_point_mass]
    given_bounds = _parse_bounds(given, n_targets)
    excluded = ends[outside(ends, given_bounds)]
    if len(excluded):
        problem = f"excludes {excluded[0]:g}, a value of the target"
        raise InputError(problem, "widen it, or correct that value", option="bounds")
    return np.where(np.isnan(given_bounds), bounds, given_bounds)


def _ends_are_point_masses(values: Floats, ends: Floats) -> tuple[bool, bool]:
    """Whether many values lie on the lower end, and on the upper one, as a cap makes them."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return False, False
    fewest = max(_POINT_MASS_ROWS, _POINT_MASS_SHARE * len(values))

    def is_point_mass(end: int, neighbour: int) -> bool:
        enough = max(fewest, _POINT_MASS_RATIO * counts[neighbour])
        return bool(distinct[end] == ends[end] and counts[end] >= enough)

    return is_point_mass(0, 1), is_point_mass(-1, -2)


def _parse_bounds(bounds: Any, n_targets: int) -> Floats:
    """Read one pair for all targets, or one for each, as (2, targets). An open end is NaN."""
    with suppress(TypeError, ValueError):
        pairs = np.array((None, None) if bounds is None else bounds, float)
        if pairs.shape in ((2,), (n_targets, 2)) and not (np.diff(pairs) <= 0).any():
            return np.broadcast_to(pairs, (n_targets, 2)).T
    problem = f"needs a low end and a higher one, or None for either; got {bounds!r}"
    raise InputError(problem, option="bounds")
