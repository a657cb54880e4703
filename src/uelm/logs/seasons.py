"""Seasons of any shape: how long they are, and what a column did at the same point of other turns.

`find_periods` gives the calendar's periods, and one more if the readings plainly have it. A
`Season` then estimates the seasonal part of every cell without the cell itself. The arrays have a
row for each timestamp of a `Timeline`.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import scipy

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints
from uelm.columns.zones import DAY, YEAR
from uelm.logs.clock import Times
from uelm.logs.lines import interpolate

_MOST_PHASES = 2048  # and the most steps in a period that is not the calendar's
_MOST_CELLS = 400_000  # that are searched for a period
_CLIP = 4.0  # times the mean size of a change, so that no single one makes a season
_TURNS = 8  # to each side, that tell a cell's seasonal part
_DECAY = 0.75  # of a turn's weight, beside the next nearer one's


class Period(NamedTuple):
    """A length of time, cut into equal phases."""

    length: float
    origin: float  # the middle of a first phase
    n_phases: int

    def phases(self, seconds: Floats) -> Ints:
        turns = (seconds - self.origin) / self.length
        return np.asarray(np.round(turns * self.n_phases) % self.n_phases, np.intp)

    def validate(self, sizes: Sizes) -> None:
        require(0 < self.length < np.inf and np.isfinite(self.origin), "a period")
        require(self.n_phases > 0, "a period")


def find_periods(Z: Floats, times: Times, *, is_calendar: bool) -> list[Period]:
    """The periods of two steps or more that the longest series holds twice."""
    timeline = times.timeline
    steps = (timeline.pauses / times.paces).round()
    single_steps = timeline.pauses[steps == 1]
    if not len(single_steps):
        return []
    usual = np.quantile(single_steps, 0.5, method="lower")
    pace = single_steps[np.abs(single_steps - usual) < usual / 2].mean()  # months differ in length
    firsts, lasts = timeline.extents
    longest = (timeline.instants[lasts] - timeline.instants[firsts]).max() / 2

    calendar = (DAY, 7 * DAY, YEAR) if is_calendar else ()
    lengths = [length for length in calendar if 2 * pace <= length <= longest]
    n_steps = _likeliest_period(Z, steps, most_steps=int(min(longest / pace, _MOST_PHASES)))
    if n_steps and all(abs(n_steps * pace - length) > pace for length in lengths):
        lengths.append(n_steps * pace)
    origin = float(times.seconds.min())
    return [
        Period(float(length), origin, min(round(length / pace), _MOST_PHASES)) for length in lengths
    ]


def _likeliest_period(Z: Floats, steps: Floats, most_steps: int) -> int | None:
    """The number of steps whose phases best explain the changes of Z, if any beats chance.

    A mean for each of P phases lowers a column's deviance by about P (1 + 2 Σ r), where r runs over
    the changes' autocorrelations at the multiples of P. Akaike's criterion charges 2 P for that,
    and the search among m candidates is charged 2 log m.
    """
    places = steps.clip(1, most_steps + 1).astype(np.intp).cumsum()
    places = places[places <= places[0] + _MOST_CELLS // Z.shape[1]]
    if most_steps < 2:
        return None
    grid = np.full((places[-1] + 1, Z.shape[1]), np.nan)
    grid[places] = Z[: len(places)]
    changes = np.ma.masked_invalid(np.diff(grid, axis=0))
    changes -= changes.mean(axis=0)
    scores = (changes / np.abs(changes).mean(axis=0)).filled(0).clip(-_CLIP, _CLIP)

    size = scipy.fft.next_fast_len(len(scores) + 2 * most_steps)
    spectra = np.abs(scipy.fft.rfft(scores, size, axis=0)) ** 2
    products = scipy.fft.irfft(spectra, size, axis=0)[: 2 * most_steps + 1]
    correlations = products / (products[0] + 1e-300)
    search_cost = 2 * np.log(most_steps * Z.shape[1])
    gains = [
        np.maximum(n * (2 * correlations[n::n].sum(axis=0) - 1) - search_cost, 0).sum()
        for n in range(2, most_steps + 1)
    ]
    return int(np.argmax(gains)) + 2 if max(gains) > 0 else None


@dataclass(frozen=True)
class Season:
    """A period, and what each channel had at each phase in training, beside its trend."""

    period: Period
    profile: Annotated[Floats, Finite("phases", "channels")]

    def __call__(self, Z: Floats, lines: Floats, times: Times) -> Floats:
        """Estimate each cell's seasonal part. ``lines`` is Z, with its holes interpolated.

        That part is a weighted mean of the series' detrended readings one, two and more periods
        away, so it follows a shape that changes. Where there is none, the profile stands in.
        """
        length = self.period.length
        detrended = Z - _trend(lines, times, length)
        seen = ~np.isnan(detrended)
        detrended[~seen] = 0
        weights = np.full(Z.shape, _DECAY ** (2 * _TURNS))
        sums = weights * self.profile[self.period.phases(times.seconds)]

        axis = times.timeline.one_axis(times.seconds, gap=(_TURNS + 1) * length)
        tolerances = times.paces / 2
        for turn in *range(-_TURNS, 0), *range(1, _TURNS + 1):
            wanted = axis + turn * length
            others = np.searchsorted(axis, wanted - tolerances).clip(max=len(axis) - 1)
            is_near = np.abs(axis[others] - wanted) <= tolerances
            rows = np.flatnonzero(is_near & (others != np.arange(len(axis))))
            sums[rows] += _DECAY ** abs(turn) * detrended[others[rows]]
            weights[rows] += _DECAY ** abs(turn) * seen[others[rows]]
        return np.asarray(sums / weights)

    def dimensions(self) -> Sizes:
        return {"phases": self.period.n_phases}


def fit_season(Z: Floats, times: Times, period: Period) -> Season:
    """Take the mean of each channel's detrended readings at each phase."""
    detrended = Z - _trend(interpolate(Z, times.timeline), times, period.length)
    phases = period.phases(times.seconds)
    sums, counts = np.zeros((2, period.n_phases, Z.shape[1]))
    np.add.at(sums, phases, np.nan_to_num(detrended))
    np.add.at(counts, phases, ~np.isnan(detrended))
    return Season(period, sums / np.maximum(counts, 1))


def _trend(lines: Floats, times: Times, length: float) -> Floats:
    """The mean over one period about each timestamp, or over a series' first or last period."""
    timeline = times.timeline
    axis = timeline.one_axis(times.seconds, gap=2 * length)
    firsts, lasts = timeline.extents
    reach = (length - times.paces) / 2
    middles = axis.clip(axis[firsts] + reach, axis[lasts] - reach)
    # A quarter of a step keeps the borders off the timestamps.
    starts = np.searchsorted(axis, middles - length / 2 - times.paces / 4).clip(firsts, lasts)
    stops = np.searchsorted(axis, middles + length / 2 - times.paces / 4).clip(
        starts + 1, lasts + 1
    )
    totals = np.vstack([np.zeros(lines.shape[1]), np.nan_to_num(lines).cumsum(axis=0)])
    return np.asarray((totals[stops] - totals[starts]) / (stops - starts)[:, None])
