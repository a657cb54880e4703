"""A vector autoregression of a log's channels, and the EM that fits it to rows with holes.

For p standardised channels and L lags::

    z[t] = A₁ z[t - 1] + ... + A_L z[t - L] + B average[t] + C level[t] + noise[t]

The noise is normal, with a full covariance. ``average`` is an exponential average of the earlier
filtered rows, and ``level`` a far slower one of the earlier observed cells; both count as known.
The E-step is the Kalman smoother, and the M-step a ridge regression on its expected moments (after
Shumway and Stoffer, 1982).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.linalg import block_diag

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.density.belief import Mixture
from uelm.density.fitting import pairwise_start
from uelm.engine.threads import ordered_map
from uelm.kernels.lapack import is_definite
from uelm.logs.kalman import Recursion, State, run_smoother

_AVERAGE_RATE = 1 / 40  # two days of hourly rows
_LEVEL_RATE = 1 / 1000  # six weeks of them
_MOST_LAGS = 6
_MOST_HOLES_IN_REACH = 64  # of the lags; a row costs the cube of them
_ROWS_PER_REGRESSOR = 20  # that a lag beyond the first needs
_CROSS_PENALTY = 300  # rows in which a channel's past told nothing about the others
_SELF_PENALTY = 0.01  # the share of that penalty which falls on a channel's own past
_EM_STEPS = 4  # more no longer move a filled cell
_FLOOR = 1e-6  # on the noise's variances, as columns may follow from each other exactly
_MOST_RADIUS = 0.9995  # after damping, so that no belief runs away in a long outage
_AUTOCORRELATIONS = 1 - np.geomspace(1, 1e-4, 25)  # tried for the start


@dataclass(frozen=True)
class Autoregression:
    """The parameters of the module's equation."""

    # Side by side: A_L, ..., A₁, B and C.
    coefficients: Annotated[Floats, Finite("all_channels", "lags + 2 * all_channels")]
    noise: Annotated[Floats, Finite("all_channels", "all_channels")]  # its covariance
    lag_covariance: Annotated[Floats, Finite("lags", "lags")]  # of the rows before a series starts
    average_rate: float = _AVERAGE_RATE
    level_rate: float = _LEVEL_RATE

    @property
    def order(self) -> int:
        """The number of lags, L."""
        return len(self.lag_covariance) // len(self.noise)

    @cached_property
    def recursion(self) -> Recursion:
        """The equation solved for its noise, as the Kalman filter takes it."""
        lagged, slow = np.hsplit(-self.coefficients, [len(self.lag_covariance)])
        window = np.hstack([lagged, np.eye(len(self.noise))])
        pull = np.ascontiguousarray(np.linalg.solve(self.noise, window).T)
        return Recursion(
            weights=np.ascontiguousarray(np.hstack([window, slow])),
            pull=pull,
            coupling=pull @ window,
            average_rate=float(self.average_rate),
            level_rate=float(self.level_rate),
        )

    @cached_property
    def start(self) -> State:
        """The filter's state before a series' first row, when all the lags are holes."""
        n_lagged = len(self.lag_covariance)
        return State(
            lags=np.zeros(n_lagged),
            holes=np.arange(n_lagged),
            precision=np.linalg.inv(self.lag_covariance),
            slow=np.zeros((2, 2 * len(self.noise))),
        )

    @cached_property
    def without_history(self) -> Mixture:
        """The distribution of one row, if nothing is known of the rows before it."""
        p = len(self.noise)
        return Mixture(np.ones(1), np.zeros((1, p)), self.lag_covariance[None, -p:, -p:])

    @cached_property
    def blackout_variances(self) -> Floats:
        """The filter's variance for each channel after 256 steps without any reading.

        It is less than the channel's own, as the filter takes the slow regressors for known.
        """
        p = len(self.noise)
        n_lagged = len(self.lag_covariance)
        transition = np.vstack([np.eye(n_lagged)[p:], self.coefficients[:, :n_lagged]])
        covariance = np.pad(self.noise, (n_lagged - p, 0))
        for _ in range(8):  # each doubles the steps
            covariance = covariance + transition @ covariance @ transition.T
            transition = transition @ transition
        return np.asarray(np.minimum(covariance.diagonal(), self.lag_covariance.diagonal())[-p:])

    def validate(self, sizes: Sizes) -> None:
        require(self.order, "the order of the dynamics")
        require(is_definite(self.noise, 0.0) and is_definite(self.lag_covariance, 0.0), "the noise")
        require(0 < self.average_rate <= 1 and 0 < self.level_rate <= 1, "the dynamics' rates")


def fit_autoregression(stretches: Sequence[Floats], *, has_level: bool = True) -> Autoregression:
    """Fit by EM. Each stretch holds consecutive rows of one series, a step apart.

    Unless the model ``has_level``, C is zero.
    """
    model = _initial_model(stretches)
    for _ in range(_EM_STEPS):
        model = improve(model, stretches, has_level=has_level)
    return model


def improve(
    model: Autoregression, stretches: Sequence[Floats], *, has_level: bool = True
) -> Autoregression:
    """Take one step of EM."""
    p = len(model.noise)
    window_size = len(model.lag_covariance) + p

    def expected_products(Z: Floats) -> Floats:
        """Σ E[u uᵀ] over the rows, for u = (z[t - L], ..., z[t], average[t], level[t])."""
        smoothed = run_smoother(model.recursion, model.start, Z)
        window = [smoothed.means[lag : lag + len(Z)] for lag in range(model.order + 1)]
        rows = np.hstack([*window, smoothed.regressors])
        products = rows.T @ rows
        products[:window_size, :window_size] += smoothed.covariances
        return products

    n_rows = sum(map(len, stretches))
    moments = np.asarray(sum(ordered_map(expected_products, stretches))) / n_rows
    if not has_level:
        moments[-p:] = 0
        moments[:, -p:] = 0
    return _maximise(moments, p, n_rows)


def _maximise(moments: Floats, p: int, n_rows: int) -> Autoregression:
    """Regress z[t] on the rest of u, given E[u uᵀ]. A channel's own past is hardly penalised."""
    now = np.arange(p) + len(moments) - 3 * p
    past = np.delete(np.arange(len(moments)), now)
    gram = moments[np.ix_(past, past)]
    cross = moments[np.ix_(past, now)]

    # The penalty is on the variance that a channel contributes, so smooth ones' slopes count too.
    is_same_channel = np.equal.outer(past % p, past % p)
    penalty = (gram * is_same_channel + _FLOOR * np.eye(len(gram))) * _CROSS_PENALTY / n_rows
    inverse = np.linalg.inv(gram + penalty)
    slopes = inverse @ cross
    for j in range(p):  # Woodbury's identity takes the penalty off channel j's own past
        terms = slice(j, None, p)
        relief = penalty[terms, terms] * (1 - _SELF_PENALTY)
        capacitance = np.linalg.inv(relief) - inverse[terms, terms]
        slopes[:, j] += inverse[:, terms] @ np.linalg.solve(capacitance, slopes[terms, j])

    # The noise comes last, since it must hold whatever the damping leaves unexplained.
    slopes = _stable(slopes.T).T
    with_fitted = cross.T @ slopes
    noise = moments[np.ix_(now, now)] - with_fitted - with_fitted.T + slopes.T @ gram @ slopes
    last_lags = slice(p, now[-1] + 1)
    return Autoregression(
        coefficients=slopes.T.copy(),
        # Few rows beside the channels make the noise look too small.
        noise=_regularised(noise, inflation=(p / n_rows) ** 2),
        lag_covariance=_regularised(moments[last_lags, last_lags], inflation=0.0),
    )


def _regularised(covariance: Floats, *, inflation: float) -> Floats:
    """Symmetrise a covariance, and raise its variances by a floor and by a share of themselves."""
    symmetric = (covariance + covariance.T) / 2
    return np.asarray(symmetric + np.diag(_FLOOR + inflation * np.diag(symmetric)))


def _stable(coefficients: Floats) -> Floats:
    """Damp the coefficients until their companion matrix has a spectral radius of at most 1.

    The running average and the level feed back, so they are part of that matrix's state.
    """
    p, size = coefficients.shape
    n_lagged = size - 2 * p
    ages = np.repeat([*range(n_lagged // p, 0, -1), 1, 1], p)  # of the regressors, in steps
    rates = np.repeat([_AVERAGE_RATE, _LEVEL_RATE], p)[:, None]
    old_averages = np.eye(2 * p, size, n_lagged)
    while True:
        companion = np.eye(size, k=p)
        companion[n_lagged - p : n_lagged] = coefficients
        companion[n_lagged:] = rates * np.tile(coefficients, (2, 1)) + (1 - rates) * old_averages
        radius = np.abs(np.linalg.eigvals(companion)).max()
        if radius <= 1:
            return coefficients
        coefficients = coefficients * (_MOST_RADIUS / radius) ** ages


def _initial_model(stretches: Sequence[Floats]) -> Autoregression:
    """Choose the number of lags, and start each channel as an AR(1) process of its own."""
    Z = np.vstack(stretches)
    n, p = Z.shape
    holes_in_a_row = np.isnan(Z).sum(axis=1).mean()
    affordable_lags = _MOST_HOLES_IN_REACH // (holes_in_a_row + 1) - 1
    learnable_lags = n // (_ROWS_PER_REGRESSOR * p)
    order = int(np.clip(min(affordable_lags, learnable_lags), 1, _MOST_LAGS))

    stretch_of_row = np.repeat(np.arange(len(stretches)), list(map(len, stretches)))
    autocorrelations = np.array([_autocorrelation(column, stretch_of_row) for column in Z.T])
    noise_scales = np.sqrt(1 - autocorrelations**2)
    covariance = pairwise_start(Cells(Z)).covariances[0]
    first_lag = np.eye(p, (order + 2) * p, (order - 1) * p)
    return Autoregression(
        coefficients=first_lag * autocorrelations[:, None],
        noise=covariance * np.outer(noise_scales, noise_scales),
        lag_covariance=block_diag(*[covariance] * order),
    )


def _autocorrelation(column: Floats, stretch_of_row: Ints) -> float:
    """The likeliest φ of an AR(1) process with variance 1, however far apart its readings are.

    A reading b that comes g steps after a reading a is N(φᵍ a, 1 - φ²ᵍ).
    """
    seen = np.flatnonzero(~np.isnan(column))
    is_pair = stretch_of_row[seen[1:]] == stretch_of_row[seen[:-1]]
    earlier = seen[:-1][is_pair]
    later = seen[1:][is_pair]
    a = column[earlier]
    b = column[later]
    gaps, gap_of_pair = np.unique(later - earlier, return_inverse=True)
    counts = np.bincount(gap_of_pair)
    aa, ab, bb = (np.bincount(gap_of_pair, products) for products in (a * a, a * b, b * b))

    slopes = _AUTOCORRELATIONS[:, None] ** gaps
    variances = 1 - slopes**2
    deviances = (bb - 2 * slopes * ab + slopes**2 * aa) / variances + counts * np.log(variances)
    return float(_AUTOCORRELATIONS[deviances.sum(axis=1).argmin()])
