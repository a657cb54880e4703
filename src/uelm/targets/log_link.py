"""Counts, rates and costs, whose inputs multiply: the output is the logarithm of their mean."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel, xlogy

from uelm._shapes import finite, require
from uelm._typing import Floats
from uelm.messages import InputError
from uelm.options import Options
from uelm.targets.base import TargetSample
from uelm.targets.quantities import Quantities, quantities
from uelm.uncertainty.calibration import Calibration, HeldOutAnswers
from uelm.uncertainty.measures import Estimate, mean_of

POWERS = {"poisson": 1, "gamma": 2}  # of the mean, as which the variance grows
_POISSON_OFFSET = 0.25  # of the mean: the deviance hardly tells smaller values apart
_GAMMA_OFFSET = 0.02  # a quantile, so that a few tiny values do not shape the network
_LEAST_MEAN = 1e-4  # times the offset
_ASKED_HEADROOM = 3.0  # times the greatest target, which a link that the user asks for may reach
_LEAST_RATIO = 0.02  # by which labels that arrive may lower a prediction
_MOST_RATIO = 1.25  # of the lift; a greater one comes from a few wild rows


@dataclass(frozen=True)
class LogLink(Quantities):
    """Least squares on log(y + offset) shapes the network, and starts Newton's method."""

    measures = ("rmse", "deviance")
    main_measure = "deviance"
    n_newton_steps = 2

    power: int
    offset: float
    centre: float  # of the logarithms
    unit: float
    reach: Floats  # the least and the greatest logarithm of a prediction
    was_asked: bool = False  # by the user; a link that the fit chose takes any later label
    lift: float = 0.0  # of the logarithms, by which the predictions of unseen rows add up

    @staticmethod
    def suits(options: Options) -> bool:
        return options.loss in POWERS

    @classmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        loss, plain = options.loss, Quantities.fit(sample, options)
        if plain.n_outputs > 1:
            raise InputError(f"{loss} takes one target", "fit a model for each", option="loss")
        _refuse_values(sample.summary, POWERS[loss])
        if not plain.means[0]:
            raise InputError(f"{loss} needs a target that is not always 0", option="loss")
        link = cls.beside(plain, sample.y, sample.weights, POWERS[loss])
        return replace(link, reach=link.reach + np.log([1, _ASKED_HEADROOM]), was_asked=True)

    @classmethod
    def beside(cls, plain: Quantities, y: NDArray[Any], weights: Floats, power: int) -> Self:
        """A log link for the same rows. Its means stop at their greatest target.

        Held-out rows can show that the inputs multiply within the data, but not beyond it, where
        the exponential turns a small error into a huge one.
        """
        tame = ~plain.outliers(y) & (weights > 0)
        values, weights = quantities(y[tame])[:, 0], weights[tame]
        offset = float(
            _POISSON_OFFSET * plain.means[0] if power == 1 else np.quantile(values, _GAMMA_OFFSET)
        )
        centre = float(np.average(logs := np.log(values + offset), weights=weights))
        unit = float(np.sqrt(np.average((logs - centre) ** 2, weights=weights))) or 1.0
        reach = np.log([_LEAST_MEAN * offset, values.max()])
        positive = replace(plain, bounds=np.maximum(plain.bounds, 0))
        return cls(
            **vars(positive), power=power, offset=offset, centre=centre, unit=unit, reach=reach
        )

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

    def decode(self, outputs: Floats) -> Floats:
        return np.clip(self._means(outputs), *self.bounds)

    def _means(self, outputs: Floats) -> Floats:
        return np.asarray(
            np.exp(np.clip(outputs * self.unit + self.centre + self.lift, *self.reach))
        )

    def tuned(self, held: HeldOutAnswers) -> Self:
        """With a lift, since the exponential of averaged logarithms falls short of the mean.

        With roots, one network's own scatter cancels out. They also give much weight to counts
        that are surely zero, so Poisson means are never lowered.
        """
        roots, values = np.sqrt(self._means(held.outputs))[:, 0], self.truth(held.y)[:, 0]
        ratio = held.weights @ (values / roots) / (held.weights @ roots)
        least = 1 if self.loss == "poisson" else 1 / _MOST_RATIO
        return replace(self, lift=float(np.log(np.clip(ratio, least, _MOST_RATIO))))

    def _values(self, Y: Floats) -> Floats:
        """The inverse of `encode`."""
        return np.maximum(np.exp(Y * self.unit + self.centre) - self.offset, 0)

    def respond(self, Y: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        """A row far above its mean gets the secant's weight, so that no step overshoots it."""
        means = self._means(outputs)
        ratios = self._values(Y) / means
        secants = exprel(np.log(np.maximum(ratios, 1)))
        response = (np.log(means) + (ratios - 1) / secants - self.centre) / self.unit
        return response, (secants * (means / self.means) ** (2 - self.power))[:, 0]

    def tracked(self, Y: Floats, outputs: Floats) -> Floats:
        return outputs + (self._values(Y) / self._means(outputs) - 1) / self.unit

    def closing(self, gaps: Floats) -> Floats:
        return np.log(np.maximum(1 + gaps * self.unit, _LEAST_RATIO)) / self.unit

    def hole_shifts(self, slopes: Floats) -> Floats:
        """The mean of an exponential lies above the exponential of the mean."""
        return slopes * self.unit / 2

    @property
    def _error_offset(self) -> float:
        """A positive target's errors are ratios all the way down, so no bound of it is zero."""
        return self.offset * (1 if self.power == 1 else _LEAST_MEAN)

    def errors(self, values: Floats, answers: Floats) -> Floats:
        return np.log((values + self._error_offset) / (answers + self._error_offset)) / self.unit

    def with_errors(self, answers: Floats, errors: Floats) -> Floats:
        return np.asarray(
            (answers + self._error_offset) * np.exp(errors * self.unit) - self._error_offset
        )

    def error_units(self, answers: Floats) -> Floats:
        return (answers + self._error_offset) * self.unit

    def deviances(self, answers: Floats, y: NDArray[Any]) -> Floats:
        means = np.maximum(answers, np.exp(self.reach[0]))
        ratios = np.maximum(self.truth(y), (self.power - 1) * np.exp(self.reach[0])) / means
        halves = (
            means * (xlogy(ratios, ratios) - ratios + 1)
            if self.power == 1
            else ratios - np.log(ratios) - 1
        )
        return np.asarray(2 * halves[:, 0])

    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        deviance = mean_of(self.deviances(answers, y), weights)
        return {"deviance": [deviance], **super().measure(answers, y, weights)}

    def check(self, calibration: Calibration, has_linear_model: bool) -> None:
        super().check(calibration, has_linear_model)
        finite(self, (2,), "reach")
        sizes = np.array([self.offset, self.unit, np.exp(self.centre + self.lift)])
        is_sound = self.power in POWERS.values() and ((sizes > 0) & (sizes < np.inf)).all()
        require(is_sound and self.n_outputs == 1, "the log link")


def _refuse_values(values: Floats, power: int) -> None:
    if len(bad := values[values < 0 if power == 1 else values <= 0]):
        needs = (
            "poisson needs targets of 0 or more" if power == 1 else "gamma needs targets above 0"
        )
        remedy = "pass {loss:squared_error}" if bad.min() < 0 else "for zeros, pass {loss:poisson}"
        raise InputError(f"{needs}, unlike {bad.min():g}", remedy, option="loss")
