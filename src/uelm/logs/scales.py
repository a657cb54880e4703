"""Bring each series of a log to its own scale, so that a small one counts as much as a large one.

A column that grows is first taken to its logarithm. Then each series is centred and divided by its
spread. Both are estimated from the series' own readings, and shrunk toward what training's series
had in common, by empirical Bayes (Efron and Morris, 1975). So series that were alike in training
share one scale, and a series with few readings borrows most of its own.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.logs.clock import Timeline

_READINGS_PER_DRAW = 2  # neighbouring readings are alike, so it takes more to tell as much
_LEAST_TREND = 0.5  # the share of a logarithm's variance that time explains, in a column that grows


class Scaling(NamedTuple):
    """A rising map for each cell of a matrix, or for some cells of one column."""

    knees: Floats  # above which a column's logarithm is taken
    centres: Floats
    spreads: Floats
    shifts: Floats  # of the centres, where a series has moved beyond what training saw

    def at(self, rows: Ints | Mask | slice, column: int | slice = slice(None)) -> "Scaling":
        return Scaling(self.knees[column], *(part[rows, column] for part in self[1:]))

    def unshifted(self) -> "Scaling":
        """The map that the series would have, had they stayed within what training saw."""
        return self._replace(centres=self.centres - self.shifts, shifts=0 * self.shifts)

    def apply(self, values: Floats) -> Floats:
        return np.asarray((_straightened(values, self.knees) - self.centres) / self.spreads)

    def undo(self, scaled: Floats) -> Floats:
        values = scaled * self.spreads + self.centres
        is_above = values > self.knees
        knees = np.broadcast_to(self.knees, values.shape)[is_above]
        values[is_above] = knees * np.exp(np.minimum(values[is_above] / knees - 1, 100))
        return values

    def in_own_units(self, values: Floats) -> Floats:
        """The size of one spread at these values."""
        return np.asarray(self.spreads * np.maximum(values / self.knees, 1))


def _straightened(values: Floats, knees: Floats) -> Floats:
    """Leave x as it is up to the knee k, and go on smoothly from there as k (1 + log(x / k))."""
    result = values.copy()
    is_above = (values > knees) & np.isfinite(values)
    knees = np.broadcast_to(knees, values.shape)[is_above]
    result[is_above] = knees * (1 + np.log(values[is_above] / knees))
    return result


@dataclass(frozen=True)
class Scales:
    """For each channel, the distribution of its series' centres and of their variances' logs."""

    knees: Annotated[Floats, Shape("channels")]  # infinite, unless the column grows
    centres: Annotated[Floats, Finite("channels")]
    centre_variances: Annotated[Floats, Finite("channels")]
    log_variances: Annotated[Floats, Finite("channels")]
    log_variance_variances: Annotated[Floats, Finite("channels")]
    # Spreads, within which a centre is kept of its series' mean, however far the log has moved.
    reach: float = 2.0

    def of(self, values: Floats, series: Ints) -> Scaling:
        """Estimate the scale of each row's series from these values."""
        counts, means, variances = _series_moments(_straightened(values, self.knees), series)
        # A series that never moves counts as one of the steadiest, whose variance has a logarithm.
        least = np.exp(self.log_variances - 3 * np.sqrt(self.log_variance_variances))
        excess = np.log(np.maximum(variances, least)) - self.log_variances
        evidence = self.log_variance_variances * _log_variance_precisions(counts)
        variances = np.exp(self.log_variances + excess * evidence / (1 + evidence))

        evidence = self.centre_variances * counts / (_READINGS_PER_DRAW * variances)
        centres = self.centres + (means - self.centres) * evidence / (1 + evidence)
        # What is unknown of the centre adds to the spread, most of all where there is no reading.
        spreads = np.sqrt(variances + self.centre_variances / (1 + evidence))
        reach = np.where(counts > 0, self.reach * spreads, np.inf)
        moved = centres.clip(means - reach, means + reach)
        return Scaling(self.knees, moved[series], spreads[series], (moved - centres)[series])

    def validate(self, sizes: Sizes) -> None:
        least_variance = min(self.centre_variances.min(), self.log_variance_variances.min())
        require(
            (self.knees > 0).all() and least_variance >= 0 and self.reach > 0, "the series' scales"
        )


def fit_scales(values: Floats, timeline: Timeline) -> Scales:
    """Fit each column's distributions by the method of moments, to a row for each timestamp."""
    knees = np.array([_knee(column, timeline) for column in values.T])
    straightened = _straightened(values, knees)
    counts, means, variances = _series_moments(straightened, timeline.series)
    fitted = []
    for k, column in enumerate(straightened.T):
        seen = counts[:, k] > 0
        moves = variances[:, k] > 0
        if not moves.any():
            readings = column[~np.isnan(column)] if seen.any() else np.zeros(1)
            fitted.append((readings.mean(), 0.0, np.log(readings.var() or 1.0), 0.0))
            continue
        mean_noises = _READINGS_PER_DRAW * variances[seen, k] / counts[seen, k]
        log_noises = 1 / _log_variance_precisions(counts[moves, k])
        centre = _between_series(means[seen, k], mean_noises)
        fitted.append((*centre, *_between_series(np.log(variances[moves, k]), log_noises)))
    return Scales(knees, *np.array(fitted).T.copy())


def _between_series(estimates: Floats, noises: Floats) -> tuple[float, float]:
    """The mean of the series' estimates, and their variance less that of their ``noises``."""
    return float(estimates.mean()), max(float(estimates.var() - noises.mean()), 0.0)


def _log_variance_precisions(counts: Floats) -> Floats:
    """One over the sampling variance of the logarithm of a variance, from so many readings."""
    return np.asarray(np.maximum(counts - 1, 0) / (2 * _READINGS_PER_DRAW))


def _series_moments(values: Floats, series: Ints) -> Floats:
    """Each series' count, mean and variance, of shape (3, series, columns). Unknown ones are 0."""
    moments = []
    for column in values.T:
        seen = ~np.isnan(column)
        counts = np.bincount(series, seen)
        means = np.bincount(series, np.nan_to_num(column)) / np.maximum(counts, 1)
        squares = np.bincount(series, np.where(seen, column - means[series], 0) ** 2)
        variances = squares / np.maximum(counts - 1, 1)
        is_rounding = variances < (1e-12 * means) ** 2
        moments.append((counts, means, np.where(is_rounding, 0, variances)))
    return np.moveaxis(np.array(moments), 0, -1)


def _knee(column: Floats, timeline: Timeline) -> float:
    """The least value of a column that grows, and infinity for any other.

    A positive column grows if, within its series, its logarithm mostly follows the time, and its
    changes are likelier as ratios than as differences (Box and Cox, 1964). So does one that decays.
    """
    seen = ~np.isnan(column)
    if not seen.any() or column[seen].min() <= 0:
        return np.inf
    series = timeline.series[seen]
    values = column[seen]
    logs = np.log(values)
    pairs = np.column_stack([timeline.instants[seen], logs])
    counts, means, variances = _series_moments(pairs, series)
    scores = (pairs - means[series]) / np.sqrt(np.where(variances > 0, variances, np.inf))[series]
    correlations = np.bincount(series, scores.prod(axis=1)) / np.maximum(counts[:, 0] - 1, 1)
    if np.average(correlations**2, weights=counts[:, 0]) < _LEAST_TREND:
        return np.inf

    def log_sizes(values: Floats) -> Floats:
        """The logarithm of each series' total absolute change."""
        changes = np.abs(np.diff(values)) * (np.diff(series) == 0)
        return np.asarray(np.log(np.bincount(series[1:], changes) + 1e-300))

    # Under Laplace changes, with the logarithm's Jacobian.
    gains = log_sizes(values) - log_sizes(logs) - means[:, 1]
    return float(values.min()) if gains @ (counts[:, 0] * (variances[:, 1] > 0)) > 0 else np.inf
