"""The model of an analysis's outcome: its likelihood, and a draw of its parameters.

With the linear predictor h, a row's log-likelihood is, up to terms without h:

    linear    -(y - h)² / (2 s²)
    logistic  y h - log(1 + exp(h))
    cox       d h - H(t) exp(h), for the time t, the event d and the baseline cumulative hazard H

The coefficients are drawn from the normal approximation to their posterior, s² from its scaled
inverse chi-squared distribution, and H is Breslow's estimate at the drawn coefficients.

``responses`` has the shape (1, n), or (2, n) for times and events. T counts the design's columns.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from scipy.special import expit

from uelm._shapes import Finite, Positive
from uelm._typing import Floats
from uelm.imputation.newton import Derivatives, maximise

Family = Literal["linear", "logistic", "cox"]

_WEAK_PRECISION = 0.5  # of a standardised effect's prior, which keeps it finite under separation
_LEAST_EIGENVALUE = 1e-11  # of the terms' correlations; a direction with less is redundant
_LONGEST_PREDICTOR = 200.0  # whose exponential can be squared


@dataclass(frozen=True)
class OutcomeModel:
    """One draw of the parameters."""

    family: Family
    coefficients: Annotated[Floats, Finite("design_columns")]
    intercept: Annotated[float, Finite()]
    deviation: Annotated[float, Positive()]  # of a linear model's residuals
    times: Annotated[Floats, Finite("event_times")]  # of a Cox model's events, rising
    hazards: Annotated[Floats, Finite("event_times + 1")]  # cumulative: 0, and then at each time

    def log_likelihoods(self, responses: Floats, linear: Floats) -> Floats:
        """Each row's log-likelihood at linear predictors of shape (candidates, n)."""
        if self.family == "linear":
            return np.asarray(-(((responses[0] - linear) / self.deviation) ** 2) / 2)
        if self.family == "logistic":
            return np.asarray(responses[0] * linear - np.logaddexp(0, linear))
        times, events = responses
        hazards = self.hazards[np.searchsorted(self.times, times, "right")]
        return np.asarray(events * linear - hazards * _risks(linear))

    def draw(self, linear: Floats, rng: np.random.Generator) -> Floats:
        """Responses of a linear or a logistic model, at these linear predictors."""
        if self.family == "linear":
            return rng.normal(linear, self.deviation)
        return np.asarray(rng.random(linear.shape) < expit(linear), float)


def draw_outcome_model(
    family: Family,
    design: Floats,
    responses: Floats,
    *,
    n_auxiliary: int,
    weights: Floats,
    rng: np.random.Generator,
) -> OutcomeModel:
    """Draw the parameters given completed rows, whose ``design`` is (n, T) with no intercept.

    Its last ``n_auxiliary`` columns are no part of the analysis. Their prior lets all of them
    together explain a variance of 1, so that many of them do not fit the noise.
    """
    centres = design.mean(axis=0)
    basis = _basis(design - centres, n_auxiliary)
    X = np.column_stack([np.ones(len(design)), (design - centres) @ basis])
    precisions = np.full(X.shape[1], _WEAK_PRECISION)
    precisions[X.shape[1] - n_auxiliary :] = n_auxiliary

    level = 0.0
    deviation = 1.0
    if family == "linear":
        level = float(np.average(responses[0], weights=weights))
        y = responses[0] - level
        information = (X.T * weights) @ X + np.diag(precisions)
        mode = np.linalg.solve(information, (weights * y) @ X)
        squares = weights @ (y - X @ mode) ** 2
        df = len(y) - np.trace(np.linalg.solve(information, information - np.diag(precisions)))
        deviation = float(np.sqrt(squares / rng.chisquare(max(df, 1))))
    elif family == "logistic":
        mode, information = maximise(partial(_logistic, X, responses[0], weights), precisions)
    else:
        order = np.argsort(responses[0])
        X = X[order]
        risk_sets = _RiskSets(responses[:, order], weights[order])
        mode, information = maximise(partial(risk_sets.derivatives, X), precisions)
    root = np.linalg.cholesky(information)
    drawn = mode + deviation * np.linalg.solve(root.T, rng.normal(size=len(mode)))

    coefficients = basis @ drawn[1:]
    intercept = float(level + drawn[0] - centres @ coefficients)
    times, hazards = risk_sets.breslow(X @ drawn) if family == "cox" else (np.empty(0), np.zeros(1))
    return OutcomeModel(family, coefficients, intercept, deviation, times, hazards)


def _basis(centred: Floats, n_auxiliary: int) -> Floats:
    """A matrix that whitens the analysis's columns of the design, and standardises the others.

    Whitening drops the redundant dummies, and makes the prior blind to how terms are centred.
    """
    spreads = centred.std(axis=0)
    scaling = np.diag(np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0))
    of_analysis, of_auxiliary = np.hsplit(scaling, [len(spreads) - n_auxiliary])
    scores = centred @ of_analysis
    eigenvalues, eigenvectors = np.linalg.eigh(scores.T @ scores / len(scores))
    kept = eigenvalues > _LEAST_EIGENVALUE
    whitening = eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])
    return np.hstack([of_analysis @ whitening, of_auxiliary])


def _logistic(X: Floats, y: Floats, weights: Floats, coefficients: Floats) -> Derivatives:
    linear = X @ coefficients
    chances = expit(linear)
    log_likelihood = float(weights @ (y * linear - np.logaddexp(0, linear)))
    information = (X.T * (weights * chances * (1 - chances))) @ X
    return log_likelihood, (weights * (y - chances)) @ X, information


def _risks(linear: Floats) -> Floats:
    return np.asarray(np.exp(linear.clip(-_LONGEST_PREDICTOR, _LONGEST_PREDICTOR)))


class _RiskSets:
    """Cox's partial likelihood, with Breslow's rule for ties, for rows in the order of time."""

    def __init__(self, responses: Floats, weights: Floats) -> None:
        times, events = responses
        self._weights = weights
        self._events = weights * events
        self._times, of_event = np.unique(times[events > 0], return_inverse=True)
        self._deaths = np.bincount(of_event, weights[events > 0])
        self._first_at_risk = np.searchsorted(times, self._times)
        self._n_passed = np.searchsorted(self._times, times, "right")  # event times, by each row's

    def _at_risk(self, values: Floats) -> Floats:
        """For each time of an event, the sum of the values of the rows that are still at risk."""
        return values[::-1].cumsum(axis=0)[::-1][self._first_at_risk]

    def breslow(self, linear: Floats) -> tuple[Floats, Floats]:
        """The events' times, and the baseline cumulative hazard before the first and at each."""
        totals = self._at_risk(self._weights * _risks(linear))
        return self._times, np.append(0.0, (self._deaths / totals).cumsum())

    def derivatives(self, X: Floats, coefficients: Floats) -> Derivatives:
        linear = X @ coefficients
        risks = self._weights * _risks(linear)
        totals = self._at_risk(risks)
        means = self._at_risk(risks[:, None] * X) / totals[:, None]
        expected = risks * self.breslow(linear)[1][self._n_passed]
        log_likelihood = float(self._events @ linear - self._deaths @ np.log(totals))
        information = (X.T * expected) @ X - (means.T * self._deaths) @ means
        return log_likelihood, (self._events - expected) @ X, information
