"""The time to an event, as the chances of having had it by a few *horizons*.

The working response says whether a row had its event by each horizon. For a row that was lost to
follow-up before one, that is unknown, and its chance stands in: at first under the Kaplan-Meier
curve, and in a step of EM under the row's own. So the networks fit several numbers by least
squares, as they do for classes. The first column is another: the martingale residual, the row's
events less those that the Kaplan-Meier curve expects in its follow-up. Its linear model is the
first step of a Cox regression, up to a factor.

A `RiskLink`, fitted on held-out rows, turns the estimates into risks by the horizons. Within each
*period* between two horizons, a row's hazard is a multiple of the Kaplan-Meier curve's. So its
curve never rises.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NoReturn, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Finite, Positive, Sizes, require
from uelm._typing import Floats, Ints
from uelm.cells import SIGN_CODES, Cells
from uelm.messages import InputError
from uelm.options import Options
from uelm.targets.base import Guides, Target, TargetSample
from uelm.targets.lifetimes import Lifetimes, concordance, kaplan_meier, outcomes_by
from uelm.targets.risk_link import RiskLink, Terms, fit_risk_link
from uelm.uncertainty.calibration import Calibration, Conformal, HeldOutAnswers
from uelm.uncertainty.inputs import Layout
from uelm.uncertainty.measures import Estimate, mean_of
from uelm.uncertainty.spread import VarianceParts

_HORIZONS = np.arange(1, 11) / 10  # quantiles of the events' times
_SCORED = _HORIZONS[:8]  # past which too few rows are followed for a steady Brier score
_MOST_STEPS = 1000  # of a curve
_LEAST_HAZARD = 1e-12
_LINK_ROUNDS = 4  # of EM


@dataclass(frozen=True)
class Survival(Target):
    """A censored time. Its one answer is the risk of the event, averaged over `times`."""

    task = "survival"
    measures = ("brier", "concordance")
    main_measure = "brier"
    may_be_missing = False
    needs_variance = False
    needs_linear_model = True
    most_guides = Guides(density=1, neurons=2)  # further components of the horizons are noise

    event_times: Annotated[Floats, Finite("steps")]  # rising; the curves fall at these
    hazards: Annotated[Floats, Positive("steps")]  # minus the logarithm of the share that goes on
    horizons: Annotated[Floats, Finite("horizons")]  # some of the event times, and the last
    last_follow_up: Annotated[float, Finite()]
    times: Annotated[Floats, Finite("times")]  # the first horizons, unless a user asks otherwise
    link: RiskLink | None = None  # once tuned

    @staticmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        """Check the events and the times, and return the greatest of each."""
        return np.array([np.column_stack(Lifetimes.read(y, start)).max(axis=0)])

    @classmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        rows = Lifetimes.read(sample.y)
        weights = sample.weights
        is_event = rows.events & (weights > 0)
        if not is_event.any():
            problem = "No row in use has an event, so every time is censored"
            raise InputError(problem, "check that the event is 1 or true where it was seen")

        def quantiles(levels: Floats) -> Floats:
            times = rows.times[is_event]
            return np.unique(
                np.quantile(times, levels, weights=weights[is_event], method="inverted_cdf")
            )

        curve, _ = kaplan_meier(rows, weights)
        horizons = quantiles(_HORIZONS)
        event_times = curve.times
        if len(event_times) > _MOST_STEPS:
            event_times = np.union1d(quantiles(np.linspace(0, 1, _MOST_STEPS)), horizons)
        # Half a row outlives all others, so that no hazard is endless.
        levels = np.r_[1.0, np.maximum(curve.at(event_times), 0.5 / len(weights))]
        hazards = np.maximum(-np.diff(np.log(levels)), _LEAST_HAZARD)
        last_follow_up = float(sample.summary[0, 1])
        return cls(event_times, hazards, horizons, last_follow_up, times=quantiles(_SCORED))

    def at(self, times: Floats) -> Self:
        """Return the target that answers for these times."""
        return replace(self, times=times)

    def checked_times(self, given: Any, option: str) -> Floats:
        """Read the times that a user asks about, and refuse one that training says nothing of."""
        try:
            times = np.atleast_1d(np.asarray(given, dtype=float))
        except (TypeError, ValueError):
            times = np.empty(0)
        if times.ndim != 1 or not len(times) or not (times >= 0).all():
            raise InputError("takes times, none of them negative or missing", option=option)
        if times.max() > self.last_follow_up:
            problem = (
                f"holds {times.max():g}, which is past the last follow-up of training, "
                f"{self.last_follow_up:g}"
            )
            raise InputError(problem, "nothing is known of later times", option=option)
        return times

    @property
    def n_outputs(self) -> int:
        return self.horizons.size + 1

    @property
    def n_newton_steps(self) -> int:
        return 1

    @cached_property
    def _sums(self) -> Floats:
        """The Kaplan-Meier curve's cumulative hazard after 0, 1, 2, ... of its steps."""
        return np.append(0, self.hazards.cumsum())

    def _hazard_by(self, times: Floats) -> Floats:
        return self._sums[np.searchsorted(self.event_times, times, side="right")]

    @cached_property
    def _shares(self) -> Floats:
        """The Kaplan-Meier risk by each horizon."""
        return np.asarray(-np.expm1(-self._hazard_by(self.horizons)))

    @cached_property
    def _scales(self) -> Floats:
        return np.sqrt(self._shares * (1 - self._shares) + 1e-12)

    def _by_period(self, times: Floats) -> Floats:
        """The share of each period's hazard that has passed by each time, as (times, periods)."""
        ends = np.r_[0, self._hazard_by(self.horizons)]
        passed = self._hazard_by(times)[:, None] - ends[:-1]
        return np.asarray(np.clip(passed / np.diff(ends), 0, 1))

    def _terms(self, outputs: Floats) -> Terms:
        """Pick the link's terms from a network's outputs, which a linear model's may follow."""
        estimates = outputs[:, 1 : self.n_outputs] * self._scales + self._shares
        has_linear_model = outputs.shape[1] > self.n_outputs
        trend = outputs[:, [self.n_outputs]] if has_linear_model else np.zeros((len(outputs), 1))
        return Terms.of(estimates, trend, self._shares)

    def _period_hazards(self, link: RiskLink, outputs: Floats) -> Floats:
        """Each row's hazard in each period, as (n, periods)."""
        return np.diff(link.cumulative_hazards(self._terms(outputs)), prepend=0)

    def known(self, y: NDArray[Any]) -> Cells:
        events, times = Lifetimes.read(y)
        return Cells.of(times[:, None], SIGN_CODES[">"] * ~events[:, None])

    def _expected(self, known: Cells, hazards: Floats, times: Floats) -> Floats:
        """Each row's chance of the event by each time, given its follow-up and periods' hazards."""
        ends = known.at_limits()
        until_end = (hazards * self._by_period(ends[:, 0])).sum(axis=1, keepdims=True)
        after_end = np.maximum(hazards @ self._by_period(times).T - until_end, 0)
        return np.where(known.censored, -np.expm1(-after_end), ends <= times)

    def _expected_by_curve(self, y: NDArray[Any], times: Floats) -> Floats:
        """`_expected` under the Kaplan-Meier curve."""
        hazards = np.diff(self._hazard_by(self.horizons), prepend=0)[None]
        return self._expected(self.known(y), hazards, times)

    def truth(self, y: NDArray[Any]) -> Floats:
        return np.asarray(self._expected_by_curve(y, self.times).mean(axis=1, keepdims=True))

    def identity(self, y: NDArray[Any]) -> Floats:
        return np.column_stack(Lifetimes.read(y))

    def strata(self, y: NDArray[Any]) -> Ints:
        return Lifetimes.read(y).events.astype(np.intp)

    def encode(self, y: NDArray[Any]) -> Floats:
        events, times = Lifetimes.read(y)
        residuals = (events - self._hazard_by(times)) / np.sqrt(self._shares[-1])
        risks = self._expected_by_curve(y, self.horizons)
        return np.column_stack([residuals, (risks - self._shares) / self._scales])

    def respond(self, Y: Floats, outputs: Floats, known: Cells) -> tuple[Floats, Floats]:
        """A step of EM: each censored row gets the chances that its own outputs give."""
        hazards = self._period_hazards(RiskLink.plain(self._shares), outputs)
        risks = self._expected(known, hazards, self.horizons)
        return np.column_stack([Y[:, 0], (risks - self._shares) / self._scales]), np.ones(len(Y))

    def risks(self, outputs: Floats, times: Floats) -> Floats:
        """Each row's chance of the event by each time, as (n, times)."""
        hazards = self._period_hazards(cast(RiskLink, self.link), outputs)
        # Summed period by period, so that not even rounding lets a later risk be lower.
        sums = np.zeros((len(outputs), len(times)))
        for hazard, passed in zip(hazards.T, self._by_period(times).T, strict=True):
            sums += np.outer(hazard, passed)
        return np.asarray(-np.expm1(-sums))

    def decode(self, outputs: Floats) -> Floats:
        return np.asarray(self.scored_answers(outputs).mean(axis=1, keepdims=True))

    def scored_answers(self, outputs: Floats) -> Floats:
        """The risk by each of `times`."""
        return self.risks(outputs, self.times)

    def tuned(self, held: HeldOutAnswers) -> Self:
        """Fit the link by EM, in which a censored row gets the chances that the last link gave."""
        known = self.known(held.y)
        terms = self._terms(held.outputs)
        weights = held.weights / held.weights.mean()
        link = RiskLink.plain(self._shares)
        for _ in range(_LINK_ROUNDS):
            outcomes = self._expected(
                known, self._period_hazards(link, held.outputs), self.horizons
            )
            link = fit_risk_link(terms, outcomes, weights, self._shares)
        return replace(self, link=link)

    def constant(self, y: NDArray[Any], weights: Floats) -> Floats:
        """The risks by the Kaplan-Meier curve of these rows."""
        return 1 - kaplan_meier(Lifetimes.read(y), weights)[0].at(self.times)

    def squared_errors(self, answers: Floats, y: NDArray[Any], weights: Floats) -> Floats:
        had_event, counts = outcomes_by(Lifetimes.read(y), weights, self.times)
        return np.asarray(counts * (answers - had_event) ** 2)

    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        """The Brier score and the concordance of the risk, each averaged over the times."""
        return {
            "brier": [mean_of(self.squared_errors(answers, y, weights).mean(axis=1), weights)],
            "concordance": [concordance(answers.mean(axis=1), Lifetimes.read(y), weights)],
        }

    def calibrate(self, held: HeldOutAnswers, start: Layout | Calibration) -> Calibration:
        """Keep only the errors. A curve is calibrated by its link, and has no interval."""
        if isinstance(start, Calibration):
            _refuse_intervals()
        no_scores = Conformal(np.empty((0, 1)), np.empty(0, np.intp))
        holdout = self.holdout(held, -np.expm1(-self._hazard_by(self.times)))
        return Calibration(spread=None, conformal=no_scores, holdout=holdout, skews=())

    def region(
        self, parts: VarianceParts, calibration: Calibration, n_holes: Ints, coverage: float
    ) -> NDArray[Any]:
        _refuse_intervals()

    def scores(
        self, parts: VarianceParts, y: NDArray[Any], calibration: Calibration, keys: Ints
    ) -> Floats:
        _refuse_intervals()

    def dimensions(self) -> Sizes:
        return {"horizons": self.horizons.size}

    def validate(self, sizes: Sizes) -> None:
        are_rising = all((np.diff(times) > 0).all() for times in (self.event_times, self.horizons))
        are_steps = np.isin(self.horizons, self.event_times).all()
        require(sizes["horizons"] and sizes["times"] and are_rising and are_steps, "the horizons")
        require(self.link and (np.diff(self._sums) > 0).all(), "the hazards")


def _refuse_intervals() -> NoReturn:
    raise InputError("A survival model has no intervals to give or to renew")
