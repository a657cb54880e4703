"""One or several numbers, under the squared error.

`Quantities` standardises each target, and has two ranges for it. A training target outside its
*fences* is taken for an error, and no prediction leaves its *bounds*.

An interval comes from three fitted parts. An error is divided by the standard deviation that the
`Spread` gives its row, a `Skew` maps the result to a normal score, and the `Conformal` threshold is
on the size of that score. `Quantities.quantiles` takes those steps backwards.

A target that is a limit is fitted by its likelihood under normal errors (Tobin, 1958). For the
intervals it is drawn from its belief, with the variance that the `Spread` gives its row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Finite, Indices, Positive, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.density.points import golden_fractions
from uelm.encoding.outliers import TAIL_VALUES, open_bounds, outside, widened
from uelm.messages import InputError
from uelm.options import Options
from uelm.targets.base import Target, TargetSample
from uelm.targets.limits import (
    expected_errors,
    fit_noise,
    fit_normal,
    inside_limits,
    quantity_cells,
    ranges_within,
)
from uelm.targets.ranges import fit_bounds, fit_target_fences, parse_bounds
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
from uelm.uncertainty.spread import Skew, Spread, VarianceParts, fit_spread, mean_variance_ratio
from uelm.uncertainty.truncated import Truncated

_LEAST_VARIANCE_LEFT = 0.6  # of one network's squared error, however much the networks differ
_STEPS_FOR_LIMITS = 4
_LEAST_INFORMATION = 1e-6  # of a limit, as a share of a value's, since a step is divided by it
_DRAWING_ROUNDS = 4  # of stochastic EM, for the spread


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
    # The standard deviations of `errors` that the fit of limits assumed. None without limits.
    noise: Annotated[Floats | None, Positive("targets")] = field(default=None, kw_only=True)

    @staticmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        """Each target's least and greatest values, among which a sample might miss a rare kind."""
        ordered = np.sort(quantities(y, start), axis=0)
        middle = slice(TAIL_VALUES, max(len(ordered) - TAIL_VALUES, 0))
        return np.delete(ordered, middle, axis=0)

    @classmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        cells = quantity_cells(sample.y)
        values = inside_limits(cells)
        fences = open_bounds(values.shape[1])
        if sample.known_true is not None:
            known_true = quantities(sample.known_true) if len(sample.known_true) else values[:0]
            fences = widened(fit_target_fences(values, sample.summary), known_true)
        kept = ~outside(values, fences).any(axis=1)
        cells = cells[kept]
        means, scales = _means_and_deviations(values[kept], sample.weights[kept])
        extremes = np.where(outside(sample.summary, fences), np.nan, sample.summary)
        bounds = fit_bounds(cells.values, extremes, options.bounds, infers=sample.infers_bounds)
        if cells.limits:
            means, scales = fit_normal(cells, bounds, sample.weights[kept], means, scales)
        are_whole = (cells.censored | (cells.values == cells.values.round())).all(axis=0)
        are_counts = are_whole & (np.nanmin(cells.values, axis=0) == 0)
        return cls(
            means=means,
            scales=scales,
            fences=fences,
            bounds=bounds,
            given_bounds=np.array(parse_bounds(options.bounds, values.shape[1])),
            is_vector=sample.y.ndim == 1,
            counts=tuple(np.flatnonzero(are_counts).tolist()),
            noise=np.ones(len(means)) if cells.limits else None,
        )

    @property
    def n_outputs(self) -> int:
        return self.means.size

    @property
    def _units(self) -> Floats:
        """The scales, with 1 for a constant target, so that they can be divided by."""
        return np.where(self.scales > 0, self.scales, 1.0)

    def known(self, y: NDArray[Any]) -> Cells:
        cells = quantity_cells(y)
        if cells.shape[1] != len(self.means):
            raise InputError("y has another number of targets than the model was fitted on")
        return cells

    def truth(self, y: NDArray[Any]) -> Floats:
        cells = self.known(y)
        if not cells.limits:
            return cells.values
        ranges = ranges_within(cells, self.bounds)
        return np.clip(Truncated(self.means, self._units, ranges).mean, *ranges)

    def nearest_truth(self, answers: Floats, y: NDArray[Any]) -> Floats:
        cells = self.known(y)
        return np.where(cells.censored, np.clip(answers, *cells.ranges()), self.truth(y))

    def outliers(self, y: NDArray[Any]) -> Mask:
        return np.asarray(outside(inside_limits(self.known(y)), self.fences).any(axis=1))

    def giving_way(self, y: NDArray[Any], calibration: Calibration) -> tuple[Self, Calibration]:
        """Open each bound that was only inferred, and that these targets pass."""
        values = self.truth(y)
        exact = np.nan_to_num(self.known(y).values)
        floors, ceilings = self.bounds
        is_passed = np.array([values.min(axis=0) < floors, values.max(axis=0) > ceilings])
        is_opened = is_passed & np.isnan(self.given_bounds)
        target = replace(
            self,
            bounds=np.where(is_opened, open_bounds(self.n_outputs), self.bounds),
            counts=tuple(t for t in self.counts if not (exact[:, t] % 1).any()),
        )
        skews = tuple(
            replace(skew, piles=skew.piles * ~ends[:, None])
            for skew, ends in zip(calibration.skews, is_opened.T, strict=True)
        )
        return target, replace(calibration, skews=skews)

    def encode(self, y: NDArray[Any]) -> Floats:
        return (self.truth(y) - self.means) / self._units

    def decode(self, outputs: Floats) -> Floats:
        return np.clip(self._means(outputs), *self.bounds)

    def _means(self, outputs: Floats) -> Floats:
        """The means that these outputs stand for, whatever the bounds."""
        return outputs * self.scales + self.means

    @property
    def n_newton_steps(self) -> int:
        return _STEPS_FOR_LIMITS if self.needs_noise else 0

    @property
    def needs_noise(self) -> bool:
        return self.noise is not None

    @property
    def curvature(self) -> float:
        """The ratio of the second to the first derivative of `with_errors`."""
        return 0.0

    def _error_ranges(self, known: Cells, means: Floats) -> Floats:
        """The least and the greatest error that each target allows, of shape (2, n, targets)."""
        return self.errors(ranges_within(known, self.bounds), means)

    def with_noise(self, known: Cells, outputs: Floats, weights: Floats) -> Self:
        ranges = self._error_ranges(known, self._means(outputs))
        return replace(self, noise=fit_noise(ranges, weights, self.curvature))

    def expected(self, known: Cells, outputs: Floats) -> tuple[Floats, Floats]:
        """Each target's mean given its limit and its outputs, and the information in that limit.

        The information is the share of the error's variance that the limit removes: 1 for a value,
        and 0 for a limit that was sure to hold.
        """
        means = self._means(outputs)
        noise = cast(Floats, self.noise)
        belief = expected_errors(self._error_ranges(known, means), noise, self.curvature)
        values = self.with_errors(means, belief.mean + self.curvature * belief.variance / 2)
        values = np.clip(values, *ranges_within(known, self.bounds))
        return values, np.where(known.censored, 1 - belief.variance / noise**2, 1.0)

    def log_likelihoods(self, known: Cells, outputs: Floats) -> Floats:
        """The logarithm of each value's density and of each limit's chance, under `noise`."""
        noise = cast(Floats, self.noise)
        ranges = self._error_ranges(known, self._means(outputs))
        scores = ranges[0] / noise + self.curvature * noise / 2
        widths = np.sqrt(2 * np.pi) * noise * self.error_units(known.at_limits())
        chances = expected_errors(ranges, noise, self.curvature).log_chance
        densities = -(scores**2) / 2 - np.log(widths)
        return np.asarray(np.where(known.censored, chances, densities))

    def respond(self, Y: Floats, outputs: Floats, known: Cells) -> tuple[Floats, Floats]:
        """Take the step toward a censored target's mean, which is that of EM, and lengthen it.

        Dividing the step by the limit's information, and multiplying the weight by it, keeps the
        gradient and gives the curvature of the censored likelihood. A row has one weight, so
        several targets share the greatest information.
        """
        if not (known.limits and self.needs_noise):
            return self._respond_to_values(Y, outputs)
        values, information = self.expected(known, outputs)
        Y = np.where(known.censored, self.encode(values), Y)
        response, weights = self._respond_to_values(Y, outputs)
        shares = np.maximum(information.max(axis=1), _LEAST_INFORMATION)
        # Where a step starts: at the outputs, unless their means are held back.
        starts, _ = self._respond_to_values(self.encode(self._means(outputs)), outputs)
        return starts + (response - starts) / shares[:, None], weights * shares

    def _respond_to_values(self, Y: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        """`respond` for targets that are known exactly."""
        return Y, np.ones(len(Y))

    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        errors = (answers - self.nearest_truth(answers, y)).T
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
        known = self.known(held.y)
        if known.limits:
            held = held._replace(y=self._drawn(held, known, start))
        spread, deviations, skews = self._fit_errors(held, start)
        values = self.truth(held.y)
        scores = self._scores(skews, held.outputs, values, deviations, np.arange(len(values)))
        # A mean's squared error is its members' less their variance about it.
        share_averaged_away = mean_variance_ratio(held.averaged_away, deviations)
        share_left = np.maximum(1 - share_averaged_away, _LEAST_VARIANCE_LEFT)
        return Calibration(
            spread=spread.times(share_left),
            conformal=Conformal(scores, held.n_holes, weights=unequal_weights(held.weights)),
            holdout=self.holdout(held, self.means),
            skews=skews,
        )

    def _fit_errors(
        self, held: HeldOutAnswers, start: Layout | Calibration
    ) -> tuple[Spread, Floats, tuple[Skew, ...]]:
        """Fit the spread and the skews to exact targets. The rows' deviations come between them."""
        parts = held.parts
        errors = self.errors(self.truth(held.y), self.decode(held.outputs))
        if isinstance(start, Calibration):
            spread = cast(Spread, start.spread).renewed(parts, errors, held.weights)
            return spread, spread.deviations(parts), start.skews
        spread, deviations = fit_spread(parts, errors, held.weights, held.folds, start)
        trend = Trend.fit(held.cells, self.encode(held.y), held.weights, start)
        skews = self._fit_skews(held, deviations, spread.knots)
        return replace(spread, trend=trend), deviations, skews

    def _drawn(self, held: HeldOutAnswers, known: Cells, start: Layout | Calibration) -> Floats:
        """Replace each censored target of unseen rows by a draw from its belief.

        The errors are taken for normal. They have one variance at first, and in each later round
        that of the spread which the last draws gave. Their shape is not learnt in this way: no row
        shows it beyond the limit, so it would drift.
        """
        answers = self.decode(held.outputs)
        ranges = ranges_within(known, self.bounds)
        error_ranges = self.errors(ranges, answers)
        rng = np.random.default_rng(0)

        def draw(deviations: Floats) -> Floats:
            levels = golden_fractions(rng.permutation(len(answers)) + 1)[:, None]
            errors = expected_errors(error_ranges, deviations, self.curvature).quantile(levels)
            return np.asarray(np.clip(self.with_errors(answers, errors), *ranges))

        values = draw(fit_noise(error_ranges, held.weights, self.curvature))
        for _ in range(_DRAWING_ROUNDS):
            _, deviations, _ = self._fit_errors(held._replace(y=values), start)
            values = draw(deviations)
        return values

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
        uniforms = golden_fractions(keys + 1)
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
    """The targets as finite floats of shape (n, q), with a censored one just inside its limit."""
    return inside_limits(quantity_cells(y, start))


def _means_and_deviations(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation, scaled so that no square overflows."""
    offsets = values - values[0]
    sizes = np.maximum(np.abs(offsets).max(axis=0), 1e-300)
    scaled = offsets / sizes
    centres = np.average(scaled, axis=0, weights=weights)
    variances = np.average((scaled - centres) ** 2, axis=0, weights=weights)
    return values[0] + centres * sizes, np.sqrt(variances) * sizes
