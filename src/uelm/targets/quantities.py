"""One or several numbers, under the squared error.

The range that no prediction of a quantity leaves.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import finite, require, shaped, within
from uelm._typing import Floats, Ints, Mask
from uelm.columns.table import numbers
from uelm.encoding.outliers import TAIL_VALUES, fences, outside, widened
from uelm.messages import InputError
from uelm.options import Options
from uelm.targets.base import Target, TargetSample, refuse_censored, refuse_missing
from uelm.uncertainty.calibration import (
    Calibration,
    Conformal,
    HeldOutAnswers,
    central_coverage,
    check_coverage,
)
from uelm.uncertainty.measures import Estimate, mean_of, root_mean_square
from uelm.uncertainty.spread import Skew, Spread, VarianceParts, fit_spread

_FEWEST_ROWS, _LEAST_SHARE = 5, 0.01  # of a pile
_PILE = 1.5  # times the rows of the next value, which in a tail would have more


def fit_bounds(values: Floats, ends: Floats, given: Any, *, infers: bool) -> Floats:
    """Of shape (2, targets). ``ends`` holds the whole table's extremes, and ``values`` a sample."""
    ends = np.vstack([ends, values])
    ends = np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)])
    bounds = np.outer([-np.inf, np.inf], np.ones(values.shape[1]))
    if infers:
        bounds[np.array([ends[0] >= 0, ends[1] <= 0])] = 0.0
        piled = np.array([_piles(*own) for own in zip(values.T, ends.T, strict=True)]).T
        bounds[piled] = ends[piled]
    given = _given(given, values.shape[1])
    if len(excluded := ends[(ends < given[0]) | (ends > given[1])]):
        problem = f"excludes {excluded[0]:g}, a value of the target"
        raise InputError(problem, "widen it, or correct that value", option="bounds")
    return np.where(np.isnan(given), bounds, given)


def _piles(values: Floats, ends: Floats) -> list[bool]:
    """Whether the values pile up on their least, and on their greatest, as a cap makes them."""
    distinct, counts = np.unique(values, return_counts=True)
    least = max(_FEWEST_ROWS, _LEAST_SHARE * len(values))
    return [
        len(counts) > 1
        and distinct[k] == ends[k]
        and counts[k] >= max(least, _PILE * counts[inner])
        for k, inner in ((0, 1), (-1, -2))
    ]


def _given(bounds: Any, n_targets: int) -> Floats:
    """One pair for all targets, or one for each. An open end is NaN."""
    with suppress(TypeError, ValueError):
        pairs = np.array((None, None) if bounds is None else bounds, float)
        if pairs.shape in ((2,), (n_targets, 2)) and not (np.diff(pairs) <= 0).any():
            return np.broadcast_to(pairs, (n_targets, 2)).T
    problem = f"needs a low end and a higher one, or None for either; got {bounds!r}"
    raise InputError(problem, option="bounds")


_LEAST_LEFT = 0.6  # of one network's squared error, however much the networks differ


@dataclass(frozen=True)
class Quantities(Target):
    """Every array has one entry for each target."""

    task = "regression"
    measures: ClassVar[tuple[str, ...]] = ("rmse",)
    main_measure = "rmse"
    needs_variance, needs_linear_model = True, False

    means: Floats
    scales: Floats
    fences: Floats  # (2, q): a training target outside is an error
    bounds: Floats  # (2, q): no prediction lies outside
    is_vector: bool
    counts: tuple[int, ...] = field(default=(), kw_only=True)  # targets of whole numbers from 0 on

    @staticmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        """Each target's least and greatest values, among which a sample might miss a rare kind."""
        ordered = np.sort(quantities(y, start), axis=0)
        return np.delete(ordered, slice(TAIL_VALUES, max(len(ordered) - TAIL_VALUES, 0)), axis=0)

    @classmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        y, weights, summary, known_true, infers_bounds = sample
        values = quantities(y)
        limits: Floats = np.outer([-np.inf, np.inf], np.ones(values.shape[1]))
        if known_true is not None:
            true = quantities(known_true) if len(known_true) else values[:0]
            limits = widened(_fit_fences(values, summary), true)
        tame = ~outside(values, limits).any(axis=1)
        values, weights = values[tame], weights[tame]
        sizes = np.maximum(np.abs(values - values[0]).max(axis=0), 1e-300)  # or squares overflow
        unit = (values - values[0]) / sizes
        centres = np.average(unit, axis=0, weights=weights)
        scales = np.sqrt(np.average((unit - centres) ** 2, axis=0, weights=weights)) * sizes
        means = values[0] + centres * sizes
        believed = np.where(outside(summary, limits), np.nan, summary)
        bounds = fit_bounds(values, believed, options.bounds, infers=infers_bounds)
        are_counts = (values == values.round()).all(axis=0) & (values.min(axis=0) == 0)
        return cls(
            means=means,
            scales=scales,
            fences=limits,
            bounds=bounds,
            is_vector=y.ndim == 1,
            counts=tuple(np.flatnonzero(are_counts).tolist()),
        )

    @property
    def n_outputs(self) -> int:
        return self.means.size

    @property
    def _units(self) -> Floats:
        return np.where(self.scales > 0, self.scales, 1.0)

    def truth(self, y: NDArray[Any]) -> Floats:
        if (values := quantities(y)).shape[1] != len(self.means):
            raise InputError("y has another number of targets than the model was fitted on")
        return values

    def outliers(self, y: NDArray[Any]) -> Mask:
        return np.asarray(outside(self.truth(y), self.fences).any(axis=1))

    def encode(self, y: NDArray[Any]) -> Floats:
        return (self.truth(y) - self.means) / self._units

    def decode(self, outputs: Floats) -> Floats:
        return np.clip(outputs * self.scales + self.means, *self.bounds)

    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        errors = (answers - self.truth(y)).T
        return {
            "rmse": [root_mean_square(own, weights) for own in errors],
            "mae": [mean_of(np.abs(own), weights) for own in errors],
        }

    def errors(self, values: Floats, answers: Floats) -> Floats:
        """On the scale of the working response."""
        return (values - answers) / self._units

    def with_errors(self, answers: Floats, errors: Floats) -> Floats:
        """The inverse of `errors`."""
        return answers + errors * self._units

    def error_units(self, answers: Floats) -> Floats:
        """What a small error of one is worth in the target's own units."""
        return self._units

    def calibrate(self, held: HeldOutAnswers, earlier: Calibration | None = None) -> Calibration:
        """An earlier spread keeps its shape, since a few fresh rows can tell only its scale."""
        values, parts, answers = self.truth(held.y), held.parts, self.decode(held.outputs)
        errors, shape = self.errors(values, answers), earlier and earlier.spread
        spread = shape.rescaled(parts, errors) if shape else fit_spread(parts, errors)
        deviations = np.sqrt(spread.variance(parts))
        if earlier:
            skews = earlier.skews
        else:
            plain = (values - answers) / self.error_units(answers) / deviations
            skews = tuple(
                Skew.fit(
                    outputs=parts.outputs[:, t],
                    errors=errors[:, t] / deviations[:, t],
                    knots=spread.knots[t],
                    on_bounds=values[:, t] == self.bounds[:, t, None],
                    std_ratio=float(np.sqrt(np.mean(plain[:, t] ** 2))),
                )
                for t in range(self.n_outputs)
            )
        # A mean's squared error is its members' less their variance about it.
        left = np.maximum(1 - np.nanmean(held.averaged_away / deviations**2, axis=0), _LEAST_LEFT)
        return Calibration(
            spread=spread.times(left),
            conformal=Conformal(_scores(skews, parts, errors / deviations), held.n_holes),
            holdout=self.holdout(held, self.means),
            skews=skews,
        )

    def deviations(self, parts: VarianceParts, calibration: Calibration) -> Floats:
        units = self.error_units(self.decode(parts.outputs))
        ratios = np.array([skew.std_ratio for skew in calibration.skews] or 1.0)
        return np.asarray(self.working_deviations(parts, calibration) * units * ratios)

    def scores(self, parts: VarianceParts, y: NDArray[Any], calibration: Calibration) -> Floats:
        errors = self.errors(self.truth(y), self.decode(parts.outputs))
        return _scores(
            calibration.skews, parts, errors / self.working_deviations(parts, calibration)
        )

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
        """Of shape (n, levels, targets). Each is an end of an interval with equal tails."""
        answers, (floor, ceiling) = self.decode(parts.outputs), self.bounds
        deviations = self.working_deviations(parts, calibration)

        def at(level: float) -> Floats:
            errors = np.zeros(answers.shape)
            if coverage := central_coverage(level):
                errors += np.sign(level - 0.5) * calibration.conformal.thresholds(n_holes, coverage)
            on_floor, on_ceiling = np.zeros((2, *answers.shape))
            for t, skew in enumerate(calibration.skews):
                errors[:, t] = skew.to_errors(parts.outputs[:, t], errors[:, t])
                on_floor[:, t], on_ceiling[:, t] = skew.chances_on_bounds(parts.outputs[:, t])
            values = self.with_errors(answers, errors * deviations)
            values[:, self.counts] = values[:, self.counts].round()
            values = np.clip(values, floor, ceiling)
            values = np.where(1 - level < on_ceiling, ceiling, values)
            return np.where(level <= on_floor, floor, values)

        rising, places = np.unique(levels, return_inverse=True)
        values = np.stack(list(map(at, rising.tolist())), axis=1)
        return np.asarray(np.maximum.accumulate(values, axis=1)[:, places])

    def working_deviations(self, parts: VarianceParts, calibration: Calibration) -> Floats:
        return np.sqrt(cast(Spread, calibration.spread).variance(parts))

    def check(self, calibration: Calibration, has_linear_model: bool) -> None:
        n_targets, spread = self.means.size, calibration.spread
        finite(self, (n_targets,), "means", "scales")
        shaped(self, (2, n_targets), "fences", "bounds")
        require(n_targets == 1 or (n_targets and not self.is_vector), "the number of targets")
        within(np.array(self.counts), 0, n_targets, "a target of counts")
        require(spread and not has_linear_model, "the spread of the errors")
        n_knots = spread.knots.shape[-1] if spread else 0
        shaped(spread, (n_targets, n_knots), "knots")
        shaped(spread, (n_targets, n_knots + 2), "weights")
        require(len(calibration.skews) in (0, n_targets), "the errors' skew")
        for skew in calibration.skews:
            skew.check()


def _scores(skews: Sequence[Skew], parts: VarianceParts, errors: Floats) -> Floats:
    each = map(Skew.to_scores, skews, parts.outputs.T, errors.T)
    return np.asarray(np.abs(np.column_stack(list(each)) if skews else errors))


def _fit_fences(values: Floats, summary: Floats) -> Floats:
    """From the middle of the sample and the ends of the whole table."""
    half = len(summary) // 2
    inside = (summary[half - 1] < values) & (values < summary[half])
    both = np.vstack([np.where(inside, values, np.nan), summary])
    return np.array([fences(column) for column in both.T]).T


def quantities(y: NDArray[Any], start: int = 0) -> Floats:
    """The targets as finite floats of shape (n, q)."""
    try:
        values = np.column_stack([numbers(column) for column in y.reshape(len(y), -1).T])
    except InputError as error:
        remedy, row = "correct it or, for labels, use {UELMClassifier}", start + (error.row or 0)
        raise InputError(f"the target {error.problem}", remedy, row=row) from None
    refuse_censored(values, start)
    refuse_missing(np.asarray(~np.isfinite(values).all(axis=1)), start)
    return values
