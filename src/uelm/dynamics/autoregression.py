"""How a standardised row follows from the rows before it, and the EM that learns this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.linalg import block_diag

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints
from uelm.density.belief import Mixture
from uelm.density.fitting import pairwise_start
from uelm.dynamics.kalman import Recursion, State, run_smoother
from uelm.engine.threads import ordered_map
from uelm.kernels.lapack import is_definite

_AVERAGE_RATE, _LEVEL_RATE = 1 / 40, 1 / 1000  # two days, and six weeks, of hourly rows
_MOST_LAGS = 6
_MOST_HOLES_IN_REACH = 64  # a row costs the cube of them
_ROWS_PER_REGRESSOR = 20  # that a lag beyond the first needs
_CROSS_PENALTY = 300  # rows in which a column's past told nothing about the others
_OWN_PENALTY = 0.01  # of that
_STEPS = 4  # of EM; more no longer move a filled cell
_FLOOR = 1e-6  # on the noise's variances, as columns may follow from each other exactly
_MOST_RADIUS = 0.9995  # so that no belief runs away in a long outage
_PERSISTENCES = 1 - np.geomspace(1, 1e-4, 25)  # tried for the start


@dataclass(frozen=True)
class Autoregression:
    """row = coefficients @ [earlier rows, their running average, the series' level] + noise."""

    # From the oldest row to the level.
    coefficients: Annotated[Floats, Finite("all_channels", "lags + 2 * all_channels")]
    noise: Annotated[Floats, Finite("all_channels", "all_channels")]
    lag_covariance: Annotated[Floats, Finite("lags", "lags")]  # of the rows before a series starts
    average_rate: float = _AVERAGE_RATE
    level_rate: float = _LEVEL_RATE

    @property
    def order(self) -> int:
        return len(self.lag_covariance) // len(self.noise)

    @cached_property
    def recursion(self) -> Recursion:
        lagged, slow = np.hsplit(-self.coefficients, [len(self.lag_covariance)])
        window = np.hstack([lagged, np.eye(len(self.noise))])
        pull = np.ascontiguousarray(np.linalg.solve(self.noise, window).T)
        rates = float(self.average_rate), float(self.level_rate)
        return Recursion(
            np.ascontiguousarray(np.hstack([window, slow])), pull, pull @ window, *rates
        )

    @cached_property
    def start(self) -> State:
        size, slow = len(self.lag_covariance), np.zeros((2, 2 * len(self.noise)))
        return State(np.zeros(size), np.arange(size), np.linalg.inv(self.lag_covariance), slow)

    @cached_property
    def without_history(self) -> Mixture:
        """The distribution of one row."""
        p = len(self.noise)
        return Mixture(np.ones(1), np.zeros((1, p)), self.lag_covariance[None, -p:, -p:])

    def validate(self, sizes: Sizes) -> None:
        require(self.order, "the order of the dynamics")
        require(is_definite(self.noise, 0.0) and is_definite(self.lag_covariance, 0.0), "the noise")
        require(0 < self.average_rate <= 1 and 0 < self.level_rate <= 1, "the dynamics' rates")


def fit_autoregression(stretches: Sequence[Floats]) -> Autoregression:
    """Each stretch holds consecutive rows of one series, a step apart."""
    model = _start(stretches)
    for _ in range(_STEPS):
        model = improve(model, stretches)
    return model


def improve(model: Autoregression, stretches: Sequence[Floats]) -> Autoregression:
    """One step of EM."""
    p, n_lagged = len(model.noise), len(model.lag_covariance)

    def expect(Z: Floats) -> Floats:
        smoothed = run_smoother(model.recursion, model.start, Z)
        window = [smoothed.means[lag : lag + len(Z)] for lag in range(model.order + 1)]
        rows = np.hstack([*window, smoothed.regressors])
        products = rows.T @ rows
        products[: n_lagged + p, : n_lagged + p] += smoothed.covariances
        return products

    n_rows = sum(map(len, stretches))
    return _stable(_maximise(np.asarray(sum(ordered_map(expect, stretches))) / n_rows, p, n_rows))


def _maximise(moments: Floats, p: int, n_rows: int) -> Autoregression:
    """Ridge regression, in which a column's own past is all but free."""
    now = np.arange(p) + len(moments) - 3 * p
    past = np.delete(np.arange(len(moments)), now)
    gram, right = moments[np.ix_(past, past)], moments[np.ix_(past, now)]
    # The penalty is on the variance that a column contributes, so smooth columns' slopes count too.
    is_own = np.equal.outer(past % p, past % p)
    penalty = (gram * is_own + _FLOOR * np.eye(len(gram))) * _CROSS_PENALTY / n_rows
    inverse = np.linalg.inv(gram + penalty)
    slopes = inverse @ right
    for j in range(p):  # Woodbury's identity takes the penalty off the column's own past
        own = slice(j, None, p)
        lifted = np.linalg.inv(penalty[own, own] * (1 - _OWN_PENALTY)) - inverse[own, own]
        slopes[:, j] += inverse[:, own] @ np.linalg.solve(lifted, slopes[own, j])
    missed = right.T @ slopes
    noise = moments[np.ix_(now, now)] - missed - missed.T + slopes.T @ gram @ slopes
    lagged = slice(p, now[-1] + 1)
    return Autoregression(
        slopes.T.copy(), _shrunk(noise, n_rows), _shrunk(moments[lagged, lagged], n_rows, 0)
    )


def _shrunk(covariance: Floats, n_rows: int, pull: float = 1) -> Floats:
    """The diagonal grows where the rows are few beside the columns."""
    symmetric, p = (covariance + covariance.T) / 2, len(covariance)
    return np.asarray(symmetric + np.diag(_FLOOR + pull * (p / n_rows) ** 2 * np.diag(symmetric)))


def _stable(model: Autoregression) -> Autoregression:
    """Damp the coefficients until a forecast dies away. The running average feeds back too."""
    p, n_lagged, rate = len(model.noise), len(model.lag_covariance), model.average_rate
    ages = np.repeat([*range(model.order, 0, -1), 1, 0], p)
    while True:
        step = np.eye(n_lagged + p, k=p)
        step[n_lagged - p : n_lagged] = model.coefficients[:, :-p]
        step[n_lagged:] = rate * model.coefficients[:, :-p] + (1 - rate) * np.eye(
            p, len(step), n_lagged
        )
        if (radius := np.abs(np.linalg.eigvals(step)).max()) <= 1:
            return model
        model = replace(model, coefficients=model.coefficients * (_MOST_RADIUS / radius) ** ages)


def _start(stretches: Sequence[Floats]) -> Autoregression:
    """Each column alone decays at the rate that its observed cells show, however far apart."""
    Z = np.vstack(stretches)
    series = np.repeat(np.arange(len(stretches)), list(map(len, stretches)))
    (n, p), holes_in_a_row = Z.shape, np.isnan(Z).sum(axis=1).mean()
    affordable = min(
        _MOST_HOLES_IN_REACH // (holes_in_a_row + 1) - 1, n // (_ROWS_PER_REGRESSOR * p)
    )
    order = int(np.clip(affordable, 1, _MOST_LAGS))
    persistence = np.array([_persistence(column, series) for column in Z.T])
    covariance, fresh = pairwise_start(Z).covariances[0], np.sqrt(1 - persistence**2)
    coefficients = np.eye(p, (order + 2) * p, (order - 1) * p) * persistence[:, None]
    return Autoregression(
        coefficients, covariance * np.outer(fresh, fresh), block_diag(*[covariance] * order)
    )


def _persistence(column: Floats, series: Ints) -> float:
    seen = np.flatnonzero(~np.isnan(column))
    pairs = series[seen[1:]] == series[seen[:-1]]
    first, second = seen[:-1][pairs], seen[1:][pairs]
    gaps, which = np.unique(second - first, return_inverse=True)
    a, b = column[first], column[second]
    counts, aa, ab, bb = (np.bincount(which, own) for own in (None, a * a, a * b, b * b))
    kept = _PERSISTENCES[:, None] ** gaps
    deviance = (bb - 2 * kept * ab + kept**2 * aa) / (1 - kept**2) + counts * np.log(1 - kept**2)
    return float(_PERSISTENCES[deviance.sum(axis=1).argmin()])
