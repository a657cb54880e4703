"""Counts, rates and costs, whose inputs multiply: the output is the logarithm of their mean.

This is a generalised linear model on the hidden outputs, with a variance that grows as the mean μ
to the power 1 (Poisson) or 2 (gamma). An output z stands for μ = exp(z · unit + centre + lift).
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel, xlogy

from uelm._shapes import Finite, Positive, Sizes, require
from uelm._typing import Floats
from uelm.messages import InputError
from uelm.options import Options
from uelm.targets.base import TargetSample
from uelm.targets.quantities import Quantities
from uelm.uncertainty.calibration import Calibration, HeldOutAnswers
from uelm.uncertainty.measures import Estimate, mean_of

POWERS = {"poisson": 1, "gamma": 2}  # of the mean, as which the variance grows
_NEWTON_STEPS = 2
_POISSON_OFFSET = 0.25  # of the mean: the deviance hardly tells smaller values apart
_GAMMA_OFFSET = 0.02  # a quantile, so that a few tiny values do not shape the network
_LEAST_MEAN = 1e-4  # times the offset
_ASKED_HEADROOM = 3.0  # times the greatest target, which a link that the user asks for may reach
_LEAST_RATIO = 0.02  # by which labels that arrive may lower a prediction
_MOST_LIFT = 1.25  # as a factor; a greater one comes from a few wild rows


@dataclass(frozen=True)
class LogLink(Quantities):
    """One target that is never negative, under the Poisson or the gamma deviance.

    Least squares on log(y + offset) shapes the network, and starts Newton's method on the deviance.
    """

    measures = ("rmse", "deviance")
    main_measure = "deviance"

    power: int  # a value in POWERS
    offset: float  # added to the target before its logarithm is taken
    centre: float  # the mean of those logarithms
    unit: float  # their standard deviation
    reach: Annotated[Floats, Finite(2)]  # the least and the greatest logarithm of a prediction
    was_asked: bool = False  # by the user; a link that the fit chose takes any later label
    lift: float = 0.0  # of the logarithms, by which the predictions of unseen rows add up

    @staticmethod
    def suits(options: Options) -> bool:
        return options.loss in POWERS

    @classmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        loss = options.loss
        plain = Quantities.fit(sample, options)
        if plain.n_outputs > 1:
            raise InputError(f"{loss} takes one target", "fit a model for each", option="loss")
        _refuse_values(sample.summary, POWERS[loss])
        if not plain.means[0]:
            raise InputError(f"{loss} needs a target that is not always 0", option="loss")
        link = cls.beside(plain, sample.y, sample.weights, POWERS[loss])
        return replace(link, reach=link.reach + np.log([1, _ASKED_HEADROOM]), was_asked=True)

    @classmethod
    def beside(cls, plain: Quantities, y: NDArray[Any], weights: Floats, power: int) -> Self:
        """Fit a log link to the rows of ``plain``. Its means stop at their greatest target.

        Held-out rows can show that the inputs multiply within the data, but not beyond it, where
        the exponential turns a small error into a huge one. Only a limit such as ``>260`` shows
        that there is more.
        """
        kept = ~plain.outliers(y) & (weights > 0)
        values = plain.truth(y[kept])[:, 0]
        weights = weights[kept]
        if power == POWERS["poisson"]:
            offset = float(_POISSON_OFFSET * plain.means[0])
        else:
            offset = float(np.quantile(values, _GAMMA_OFFSET))
        logs = np.log(values + offset)
        centre = float(np.average(logs, weights=weights))
        unit = float(np.sqrt(np.average((logs - centre) ** 2, weights=weights))) or 1.0
        headroom = _ASKED_HEADROOM if (plain.known(y[kept]).signs > 0).any() else 1
        reach = np.log([_LEAST_MEAN * offset, headroom * values.max()])
        not_negative = replace(plain, bounds=np.maximum(plain.bounds, 0))
        return cls(
            **vars(not_negative), power=power, offset=offset, centre=centre, unit=unit, reach=reach
        )

    @property
    def _is_poisson(self) -> bool:
        return self.power == POWERS["poisson"]

    @property
    def n_newton_steps(self) -> int:
        return max(_NEWTON_STEPS, super().n_newton_steps)

    @property
    def curvature(self) -> float:
        return self.unit

    @property
    def loss(self) -> str:
        return next(name for name, power in POWERS.items() if power == self.power)

    def truth(self, y: NDArray[Any]) -> Floats:
        values = super().truth(y)
        if self.was_asked:
            _refuse_values(values, self.power)
        return np.maximum(values, 0)

    def encode(self, y: NDArray[Any]) -> Floats:
        return np.asarray((np.log(self.truth(y) + self.offset) - self.centre) / self.unit)

    def giving_way(self, y: NDArray[Any], calibration: Calibration) -> tuple[Self, Calibration]:
        """Also let the means reach the greatest of these targets."""
        target, calibration = super().giving_way(y, calibration)
        greatest = np.log(max(self.truth(y).max(), np.exp(self.reach[1])))
        return replace(target, reach=np.array([self.reach[0], greatest])), calibration

    def _means(self, outputs: Floats) -> Floats:
        """The means μ that these outputs stand for, held within the link's reach."""
        log_means = outputs * self.unit + self.centre + self.lift
        return np.asarray(np.exp(np.clip(log_means, *self.reach)))

    def tuned(self, held: HeldOutAnswers) -> Self:
        """Set the lift, since the exponential of averaged logarithms falls short of the mean.

        The factor is Σ w y / √μ over Σ w √μ. With roots, one network's own scatter cancels out.
        They also give much weight to counts that are surely zero, so Poisson means are never
        lowered.
        """
        roots = np.sqrt(self._means(held.outputs))[:, 0]
        known = self.known(held.y)
        values = self.expected(known, held.outputs)[0] if known.limits else self.truth(held.y)
        factor = held.weights @ (values[:, 0] / roots) / (held.weights @ roots)
        least = 1 if self._is_poisson else 1 / _MOST_LIFT
        return replace(self, lift=float(np.log(np.clip(factor, least, _MOST_LIFT))))

    def _values(self, Y: Floats) -> Floats:
        """The targets that have this working response: the inverse of `encode`."""
        return np.maximum(np.exp(Y * self.unit + self.centre) - self.offset, 0)

    def _respond_to_values(self, Y: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        """The response and the weights of one step of iteratively reweighted least squares.

        With r = y / μ, the response is log μ + (r - 1) / s, standardised, and the weight goes as
        s · μ^(2 - power). The textbook has s = 1. A row above its mean gets the secant's slope
        s = (r - 1) / log r instead, so that no step overshoots it.
        """
        means = self._means(outputs)
        ratios = self._values(Y) / means
        secants = exprel(np.log(np.maximum(ratios, 1)))
        response = (np.log(means) + (ratios - 1) / secants - self.centre) / self.unit
        weights = secants * (means / self.means) ** (2 - self.power)
        return response, weights[:, 0]

    def tracked(self, Y: Floats, outputs: Floats) -> Floats:
        """The gap to the outputs is the relative error y / μ - 1, over ``unit``."""
        return outputs + (self._values(Y) / self._means(outputs) - 1) / self.unit

    def closing(self, gaps: Floats) -> Floats:
        return np.log(np.maximum(1 + gaps * self.unit, _LEAST_RATIO)) / self.unit

    def hole_shifts(self, slopes: Floats) -> Floats:
        """Holes add half their variance to log μ, since E exp(x) = exp(mean + variance / 2)."""
        return slopes * self.unit / 2

    @property
    def _error_offset(self) -> float:
        """What is added to a target and to its answer before their ratio is taken.

        A gamma target's errors are ratios all the way down, so that no bound of it is zero.
        """
        return self.offset if self._is_poisson else self.offset * _LEAST_MEAN

    def errors(self, values: Floats, answers: Floats) -> Floats:
        """The errors as logarithms of ratios, on the scale of the working response."""
        offset = self._error_offset
        return np.log((np.maximum(values, 0) + offset) / (answers + offset)) / self.unit

    def with_errors(self, answers: Floats, errors: Floats) -> Floats:
        offset = self._error_offset
        return np.asarray((answers + offset) * np.exp(errors * self.unit) - offset)

    def error_units(self, answers: Floats) -> Floats:
        return (answers + self._error_offset) * self.unit

    def deviances(self, answers: Floats, y: NDArray[Any]) -> Floats:
        """Each row's deviance.

        With r = y / μ, it is 2μ (r log r - r + 1) for Poisson, and 2 (r - log r - 1) for gamma.
        """
        least_mean = np.exp(self.reach[0])
        means = np.maximum(answers, least_mean)
        values = self.nearest_truth(means, y)
        if self._is_poisson:
            ratios = values / means
            halves = means * (xlogy(ratios, ratios) - ratios + 1)
        else:
            ratios = np.maximum(values, least_mean) / means
            halves = ratios - np.log(ratios) - 1
        return np.asarray(2 * halves[:, 0])

    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        deviance = mean_of(self.deviances(answers, y), weights)
        return {"deviance": [deviance], **super().measure(answers, y, weights)}

    def validate(self, sizes: Sizes) -> None:
        super().validate(sizes)
        scales = [self.offset, self.unit, np.exp(self.centre + self.lift)]
        is_sound = self.power in POWERS.values() and Positive(3).fits(scales, sizes)
        require(is_sound and self.n_outputs == 1, "the log link")


def _refuse_values(values: Floats, power: int) -> None:
    """Raise if a target lies where the loss of this power is not defined."""
    if power == POWERS["poisson"]:
        bad = values[values < 0]
        needs = "poisson needs targets of 0 or more"
    else:
        bad = values[values <= 0]
        needs = "gamma needs targets above 0"
    if len(bad):
        remedy = (
            "pass {loss:'squared_error'}" if bad.min() < 0 else "for zeros, pass {loss:'poisson'}"
        )
        raise InputError(f"{needs}, unlike {bad.min():g}", remedy, option="loss")
