"""One or several numbers, under the squared error."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import finite, require, shaped
from uelm._typing import Floats, Mask
from uelm.columns.table import numbers
from uelm.encoding.outliers import TAIL_VALUES, fences, outside, widened
from uelm.messages import InputError
from uelm.targets.base import Target, TargetSample, refuse_missing
from uelm.uncertainty.calibration import Calibration, Conformal, HeldOutAnswers, Holdout
from uelm.uncertainty.spread import Spread, VarianceParts, fit_spread

_LEAST_LEFT = 0.6  # of one network's squared error, however much the networks differ


@dataclass(frozen=True)
class Quantities(Target):
    """Every array has one entry for each target."""

    task = "regression"
    measures = ("rmse",)
    needs_variance, needs_linear_model = True, False

    means: Floats
    scales: Floats
    fences: Floats  # (2, q): a training target outside is an error
    bounds: Floats  # (2, q): no prediction lies outside
    is_vector: bool

    @staticmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        """Each target's least and greatest values, among which a sample might miss a rare kind."""
        ordered = np.sort(quantities(y, start), axis=0)
        return np.delete(ordered, slice(TAIL_VALUES, max(len(ordered) - TAIL_VALUES, 0)), axis=0)

    @classmethod
    def fit(cls, sample: TargetSample, arguments: Mapping[str, Any]) -> Self:
        y, weights, summary, known_true = sample
        values = quantities(y)
        limits: Floats = np.outer([-np.inf, np.inf], np.ones(values.shape[1]))
        keeps_sign = np.array([summary[0] >= 0, summary[-1] <= 0])
        bounds = np.where(keeps_sign & (not arguments.get("as_published")), 0.0, limits)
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
        return cls(means=means, scales=scales, fences=limits, bounds=bounds, is_vector=y.ndim == 1)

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

    def losses(self, answers: Floats, y: NDArray[Any]) -> dict[str, Floats]:
        errors = answers - self.truth(y)
        return {"rmse": errors**2, "mae": np.abs(errors)}

    def calibrate(self, held: HeldOutAnswers, earlier: Calibration | None = None) -> Calibration:
        """An earlier spread keeps its shape, since a few fresh rows can tell only its scale."""
        values, parts = self.truth(held.y), held.parts
        errors = (values - self.decode(held.outputs)) / self._units
        constant = (values - self.means) / self._units
        shape = earlier and earlier.spread
        spread = shape.rescaled(parts, errors) if shape else fit_spread(parts, errors)
        variances = spread.variance(parts)
        # A mean's squared error is its members' less their variance about it.
        left = np.maximum(1 - np.mean(held.averaged_away / variances, axis=0), _LEAST_LEFT)
        means = np.average([errors**2, constant**2], axis=1, weights=held.weights)
        return Calibration(
            spread=spread.times(left),
            conformal=Conformal(np.abs(errors) / np.sqrt(variances), held.n_holes),
            holdout=Holdout(len(values), *(np.sqrt(means) * self._units)),
        )

    def working_deviations(self, parts: VarianceParts, calibration: Calibration) -> Floats:
        return np.sqrt(cast(Spread, calibration.spread).variance(parts))

    def deviations(self, parts: VarianceParts, calibration: Calibration) -> Floats:
        return self.working_deviations(parts, calibration) * self._units

    def scores(self, parts: VarianceParts, y: NDArray[Any], calibration: Calibration) -> Floats:
        errors = self.truth(y) - self.decode(parts.outputs)
        return np.abs(errors) / self.deviations(parts, calibration)

    def region(self, parts: VarianceParts, calibration: Calibration, thresholds: Floats) -> Floats:
        """Lower and upper bounds, of shape (n, 2, targets)."""
        centres = self.decode(parts.outputs)
        reach = thresholds * self.deviations(parts, calibration)
        return np.clip(np.stack([centres - reach, centres + reach], axis=1), *self.bounds)

    def check(self, calibration: Calibration, has_linear_model: bool) -> None:
        n_targets, spread = self.means.size, calibration.spread
        finite(self, (n_targets,), "means", "scales")
        shaped(self, (2, n_targets), "fences", "bounds")
        require(n_targets == 1 or (n_targets and not self.is_vector), "the number of targets")
        require(spread and not has_linear_model, "the spread of the errors")
        n_knots = spread.knots.shape[-1] if spread else 0
        shaped(spread, (n_targets, n_knots), "knots")
        shaped(spread, (n_targets, n_knots + 2), "weights")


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
    refuse_missing(np.asarray(~np.isfinite(values).all(axis=1)), start)
    return values
