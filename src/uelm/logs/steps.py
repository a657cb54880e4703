"""The step of a regular log, on the calendar: how many lie between two times, and which come next.

Times are *instants*, as `Clock.stamps` reads them: numbers, or seconds since 1970 that are in UTC
if the log has a time zone. Steps under a day ignore a change of the clocks. Days and months follow
the local clock, so a day may have 23 or 25 hours.
"""

import datetime as dt
import re
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints
from uelm.columns.schema import Column
from uelm.columns.zones import DAY, YEAR, from_clock, is_zone_name, on_clock
from uelm.logs.clock import Timeline
from uelm.messages import InputError

_MONTH = YEAR / 12
_EVERY_DAY = "1111111"
_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_SECONDS |= {"mo": _MONTH, "q": 3 * _MONTH, "y": YEAR}
_WORDS = {"sec": "s", "second": "s", "minute": "min", "hour": "h", "day": "d", "week": "w"}
_WORDS |= {"month": "mo", "quarter": "q", "year": "y"}
_UNIT = f"(?P<unit>{'|'.join(_SECONDS)})|(?P<word>{'|'.join(_WORDS)})s?"
_DURATION = re.compile(rf"\s*(?P<number>[0-9]*\.?[0-9]+)?\s*(?:{_UNIT})?\s*")


@dataclass(frozen=True)
class Step:
    """A fixed length of time, or a whole number of days or of months."""

    size: float
    unit: Literal["fixed", "day", "month", "month_end"]
    zone: str = ""
    weekdays: str = _EVERY_DAY  # from Monday, with 0 for each day that a daily log skips

    @property
    def length(self) -> float:
        """The mean time from one step to the next."""
        days = DAY * 7 / self.weekdays.count("1")
        return self.size * {"fixed": 1, "day": days}.get(self.unit, _MONTH)

    def local(self, instants: Floats) -> Floats:
        """What the local clock shows at these instants."""
        return on_clock(instants, ZoneInfo(self.zone)) if self.zone else instants

    def between(self, starts: Floats, ends: Floats) -> Ints:
        """The nearest whole number of steps from each start to its end."""
        if self.weekdays != _EVERY_DAY:
            days = [_as_days(self.local(instants)) for instants in (starts, ends)]
            return np.asarray(np.busday_count(days[0], days[1], self.weekdays), np.intp)
        return np.asarray(np.floor((ends - starts) / self.length + 0.5), np.intp)

    def after(self, starts: Floats, counts: Ints) -> Floats:
        """The instants that lie so many steps after these."""
        if self.unit == "fixed":
            return starts + counts * self.size
        seconds = self.local(starts)
        days = _as_days(seconds)
        offsets = counts * int(self.size)
        if self.unit == "day":
            later_days = np.busday_offset(days, offsets, "backward", self.weekdays)
        else:
            months = days.astype("M8[M]")
            last_days = (months + offsets + 1).astype("M8[D]") - 1
            same_days = (months + offsets).astype("M8[D]") + (days - months)
            later_days = last_days if self.unit == "month_end" else np.minimum(same_days, last_days)
        later = seconds + (later_days - days).astype(float) * DAY
        return from_clock(later, ZoneInfo(self.zone)) if self.zone else later

    def floor(self, instants: Floats) -> Floats:
        """The last midnight before each instant or, for months, the start of its year."""
        days = _as_days(self.local(instants))
        if self.unit.startswith("month"):
            days = days.astype("M8[Y]").astype("M8[D]")
        seconds = days.astype(float) * DAY
        return from_clock(seconds, ZoneInfo(self.zone)) if self.zone else seconds

    def text(self, column: Column) -> str:
        """Write the step as a user would ask for it, for this column of times."""
        if column.kind == "number":
            return f"{self.size:g}"
        length = self.size * DAY if self.unit == "day" else self.length
        units = [unit for unit, seconds in _SECONDS.items() if not length % seconds]
        unit = units[-1] if units else "s"
        return f"{length / _SECONDS[unit]:g}{unit}"

    def suiting(self, instants: Floats) -> "Step":
        """Count months by their last days, if these instants all lie on those."""
        if self.unit != "month" or (_days_of_month(self.local(instants) + DAY) > 0).any():
            return self
        return replace(self, unit="month_end")

    def validate(self, sizes: Sizes) -> None:
        require(0 < self.size < np.inf and (not self.zone or is_zone_name(self.zone)), "the step")
        require(re.fullmatch("[01]{7}", self.weekdays) and "1" in self.weekdays, "the step")


def find_step(timeline: Timeline, column: Column) -> Step:
    """Find the step of a log in which some series has two times or more.

    It is the short pause that is usual, since absent rows make the longer ones.
    """
    pauses = timeline.pauses[~timeline.starts]
    usual = float(np.quantile(pauses, 0.25, method="lower"))
    single = pauses[np.abs(pauses - usual) < usual / 2]
    if column.kind == "number":  # the mean undoes rounding, as of twelfths of a year
        return Step(float(single.mean()), "fixed")

    pause = float(np.quantile(single, 0.5, method="lower"))
    step = Step(pause, "fixed", column.zone or "")
    seconds = step.local(timeline.instants)
    if pause >= 28 * DAY and (np.ptp(single) >= DAY or not np.ptp(_days_of_month(seconds))):
        return replace(step, size=round(pause / _MONTH), unit="month").suiting(timeline.instants)
    n_days = round(pause / DAY)
    if not n_days or abs(pause - n_days * DAY) > 3600:
        return step
    step = replace(step, size=n_days, unit="day")
    if n_days > 1 or np.ptp(seconds) < 28 * DAY:  # too short a log to show a day's absence
        return step
    weekdays = (seconds // DAY + 3).astype(np.intp) % 7  # 1970 began on a Thursday
    return replace(step, weekdays="".join("1" if day in weekdays else "0" for day in range(7)))


def count_absent(timeline: Timeline, step: Step) -> int:
    """Count the steps within the series that have no row. An irregular log has none."""
    rows = np.flatnonzero(~timeline.starts)
    counts = step.between(timeline.instants[rows - 1], timeline.instants[rows])
    is_regular = np.mean(counts == 1) > 0.5
    return int((counts - 1).clip(min=0).sum()) if is_regular else 0


def read_duration(given: object, option: str) -> tuple[float, bool]:
    """Read a number, a timedelta or text such as "10min". Also says whether it is in seconds.

    >>> read_duration("10 minutes", "every"), read_duration("5", "every")
    ((600.0, True), (5.0, False))
    """
    found = _DURATION.fullmatch(given.lower()) if isinstance(given, str) else None
    if found and any(found.groups()):
        unit = _WORDS.get(found["word"], found["unit"])
        return float(found["number"] or 1) * _SECONDS.get(unit, 1), bool(unit)
    if isinstance(given, dt.timedelta | np.timedelta64):
        return float(np.timedelta64(given) / np.timedelta64(1, "s")), True
    if isinstance(given, Real):
        return float(given), False
    problem = f"takes a number, or a time in {', '.join(_SECONDS)}, such as 6h; got {given!r}"
    raise InputError(problem, option=option)


def read_step(every: object, column: Column) -> Step:
    """The step that a user asks for, for this column of times."""
    length, in_seconds = read_duration(every, "every")
    if not 0 < length < np.inf:
        raise InputError(f"must be more than zero; got {every!r}", option="every")
    if in_seconds == (column.kind == "number"):
        wanted = "a number where the times are numbers" if in_seconds else "a unit, as in 10min"
        raise InputError(f"needs {wanted}; got {every!r}", option="every")
    zone = column.zone or ""
    if in_seconds and not length % _MONTH:
        return Step(length // _MONTH, "month", zone)
    if in_seconds and not length % DAY:
        return Step(length // DAY, "day", zone)
    return Step(length, "fixed", zone)


def _as_days(seconds: Floats) -> NDArray[np.datetime64]:
    return (seconds // DAY).astype(np.int64).astype("M8[D]")


def _days_of_month(seconds: Floats) -> Ints:
    """Each time's day of the month, from 0."""
    days = _as_days(seconds)
    return np.asarray(days - days.astype("M8[M]"), np.intp)
