"""The plain way to fill a gap: a straight line, plus a regression for the departure from it.

Each cell has a line between its series' nearest other readings. A reading's departure from that
line is regressed on:

- the line's distance from the series' centre;
- the mean departure of the other series at that time;
- the departures of the seasonal parts, and of the other columns, between the same two times.

A hole gets its line plus that prediction. There is no intercept, so with nothing to learn the fill
is exactly the line. Z has a row for each timestamp, and each series in its own scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uelm._shapes import Finite, Sizes
from uelm._typing import Floats, Mask
from uelm.logs.clock import Times
from uelm.logs.lines import Ends
from uelm.logs.neighbours import mean_of_others
from uelm.logs.seasons import Season, find_periods, fit_season

_MOST_ROWS = 10_000  # that one regression is fitted to
_PENALTY = 3.0  # rows that speak for no effect, times the root of the number of regressors
_REWEIGHTINGS = 6
_KINK = 0.3  # of the mean residual, below which the loss is squared


@dataclass(frozen=True)
class Departures:
    """The seasons, and each channel's slopes in the module's order. It has none on itself."""

    seasons: tuple[Season, ...]
    slopes: Annotated[Floats, Finite("channels", "2 + seasons + channels")]

    def fill(self, Z: Floats, times: Times) -> Floats:
        """Fill the holes, but for those of a series that has no reading of their column."""
        filled = Z.copy()
        for k, (ends, regressors) in enumerate(_designs(Z, times, self.seasons, np.isnan(Z))):
            filled[ends.rows, k] = ends.line(Z[:, k]) + regressors @ self.slopes[k]
        return filled

    def dimensions(self) -> Sizes:
        return {"seasons": len(self.seasons)}


def fit_departures(Z: Floats, times: Times, *, is_calendar: bool) -> Departures:
    """Find the seasons, and fit each channel's regression to its readings."""
    periods = find_periods(Z, times, is_calendar=is_calendar)
    seasons = tuple(fit_season(Z, times, period) for period in periods)
    is_sampled = np.random.default_rng(0).permutation(len(Z)) < _MOST_ROWS
    designs = _designs(Z, times, seasons, ~np.isnan(Z) & is_sampled[:, None])
    slopes = [
        _least_absolute_deviations(regressors, ends.departure(Z[:, k]))
        for k, (ends, regressors) in enumerate(designs)
    ]
    return Departures(seasons, np.array(slopes))


def _designs(
    Z: Floats, times: Times, seasons: tuple[Season, ...], wanted: Mask
) -> Iterator[tuple[Ends, Floats]]:
    """For each channel, yield the ends and the regressors of its wanted cells that have a line."""
    timeline = times.timeline
    all_ends = [Ends.of(~np.isnan(column), timeline) for column in Z.T]
    lines = np.column_stack([ends.line(column) for ends, column in zip(all_ends, Z.T, strict=True)])
    of_other_series = mean_of_others(Z - lines, timeline.instants)
    interpolated = np.where(np.isnan(Z), lines, Z)
    seasonal_parts = [season(Z, interpolated, times) for season in seasons]
    for k, ends in enumerate(all_ends):
        ends = ends.where(wanted[:, k] & ~np.isnan(ends.share))
        of_other_columns = ends.departure(interpolated)
        of_other_columns[:, k] = 0
        regressors = [
            lines[ends.rows, k],
            of_other_series[ends.rows, k],
            *(ends.departure(part[:, k]) for part in seasonal_parts),
            of_other_columns,
        ]
        yield ends, np.nan_to_num(np.column_stack(regressors))


def _least_absolute_deviations(X: Floats, y: Floats) -> Floats:
    """Minimise the absolute residuals and a small ridge, by reweighted least squares."""
    slopes = np.zeros(X.shape[1])
    if not y.any():
        return slopes
    penalty = _PENALTY * np.sqrt(X.shape[1]) / len(y)
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(y - X @ slopes)
        weighted = X.T / np.maximum(sizes, _KINK * sizes.mean())
        gram = weighted @ X
        # The second term keeps a regressor that is all but zero from getting a huge slope.
        ridge = penalty * np.diag(gram) + 1e-9 * np.trace(gram) + 1e-300
        slopes = np.linalg.solve(gram + np.diag(ridge), weighted @ y)
    return slopes
