"""Dates and times from text, in each of their `spellings`.

Dates in a strftime format that the user gives.

Years of two digits, which leave in doubt both their place in a date and their century.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from uelm._typing import Ints
from uelm.columns.spellings import (
    DATE_FORMATS,
    DATE_TIME_JOINS,
    ISO_DAY,
    MONTH_FORMATS,
    TIME_FORMATS,
    ZONE_FORMATS,
    ZONED,
)
from uelm.columns.zones import mixed_zones_error
from uelm.messages import InputError, InputWarning, first_line, quoted

_SWAPPABLE = "^([0-9]{1,2})[-/]([0-9]{1,2})[-/][0-9]{2}"
_MOMENT = pl.Datetime("us")


def parse_dates(text: pl.Series, day_first: bool | None) -> pl.Series:
    """Datetimes, in UTC where a zone is given, with null from the first cell that is no date."""
    if day_first is not None:
        return _by_spelling(text, lambda rest: _dates_like_first(rest, day_first), _MOMENT)
    one_way = parse_dates(text, True)
    if not text.str.contains(_SWAPPABLE).any():
        return one_way
    other_way = parse_dates(text, False)
    if (unsettled := one_way != other_way).any():
        index = int(unsettled.arg_true()[0])
        raise InputError(
            f"day and month could swap in {quoted(text[index])}",
            "pass {day_first:True} or {day_first:False}, or give {date_format}",
            row=index,
        )
    return one_way.fill_null(other_way)


def parse_times(text: pl.Series) -> pl.Series:
    """Times of day, with null from the first cell that is no time."""
    return _by_spelling(text, _times_like_first, pl.Time())


def order_shown(text: pl.Series) -> bool | None:
    """Whether the day comes first, if some number is too large to be a month."""
    swappable = text.filter(text.str.contains(_SWAPPABLE))
    first, second = (
        int((swappable.str.extract(_SWAPPABLE, group).cast(pl.Int8) > 12).sum()) for group in (1, 2)
    )
    return first >= second if first or second else None


def zone_shown(text: pl.Series) -> str | None:
    """UTC, if most of the dates that have a time of day have a zone too."""
    times = text.filter(text.str.contains(":"))
    return "UTC" if times.str.contains(ZONED).sum() > len(times) / 2 else None


def require_zone(text: pl.Series, zone: str | None) -> None:
    """Refuse a time that lacks a zone in a column that has one, or the reverse."""
    unlike = text.str.contains(":") & (text.str.contains(ZONED) != bool(zone))
    if unlike.any():
        row = int(unlike.arg_true()[0])
        raise mixed_zones_error(text[row], row, has_zone=not zone)


_Reader = Callable[[pl.Series], tuple[pl.Series, pl.Series] | None]


def _by_spelling(text: pl.Series, read_like_first: _Reader, dtype: pl.DataType) -> pl.Series:
    """Read all cells spelt like the first unread one, and repeat: mostly, once is enough."""
    values = pl.repeat(None, len(text), dtype=dtype, eager=True)
    left = text.is_not_null().arg_true()
    while len(left) and (found := read_like_first(text.gather(left))):
        alike, parsed = found
        if len(parsed) == len(text):
            return parsed
        values = values.scatter(left.filter(alike), parsed)
        left = left.filter(~alike)
    return values


def _dates_like_first(text: pl.Series, day_first: bool) -> tuple[pl.Series, pl.Series] | None:
    if not (spelling := date_spelling(text[0])):
        return None
    pattern, template = spelling
    alike = text.str.contains(f"(?i-u)^{pattern}$")
    day, month = ("%d", "%m") if day_first else ("%m", "%d")
    parsed = text.filter(alike).str.to_datetime(
        template.format(a=day, b=month), time_unit="us", strict=False, cache=False
    )
    return alike, parsed.dt.replace_time_zone(None)


def _times_like_first(text: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    for pattern, template in TIME_FORMATS.items():
        if _fits(pattern, text[0]):
            alike = text.str.contains(f"(?i)^{pattern}$")
            return alike, text.filter(alike).str.to_time(template, strict=False)
    return None


def date_spelling(cell: str) -> tuple[str, str] | None:
    """The pattern that a cell fits, and the format that reads it; None if it is no date."""
    for date, date_format in (DATE_FORMATS | MONTH_FORMATS).items():
        if _fits(date, cell):
            return date, date_format
    spellings = (
        (date + join + time + zone, date_format + join + time_format + zone_format)
        for date, date_format in DATE_FORMATS.items()
        for join in DATE_TIME_JOINS
        if _fits(f"{date}{join}.+", cell)
        for time, time_format in TIME_FORMATS.items()
        for zone, zone_format in ZONE_FORMATS.items()
    )
    return next((spelling for spelling in spellings if _fits(spelling[0], cell)), None)


def _fits(pattern: str, cell: str) -> bool:
    return re.fullmatch(pattern, cell, re.IGNORECASE | re.ASCII) is not None


_YEAR = "%-?[YyFDG]"
_CLOCK = "%-?[HIklRT]"
_ZONE = "%[:#]?z"


def check_format(date_format: str) -> None:
    """Refuse a format that no date can be read with."""
    remedy = "give a strftime format with a year, as in {date_format:'%y/%m/%d %H:%M'}"
    if not re.search(_YEAR, date_format):
        raise InputError(f"cannot be {quoted(date_format)}", remedy, option="date_format")
    try:
        _parse(pl.Series([""]), date_format)
    except pl.exceptions.PolarsError as error:
        problem = f"cannot be {quoted(date_format)} ({first_line(error)})"
        raise InputError(problem, remedy, option="date_format") from None


def fits_format(text: pl.Series, date_format: str) -> bool:
    """Whether most cells are in this format. Others in ISO form count neither way."""
    fits = _parse(text, date_format).is_not_null()
    misfits = ~fits & ~text.str.contains(ISO_DAY)
    return bool(fits.sum() > misfits.sum())


def as_iso(text: pl.Series, date_format: str) -> pl.Series:
    """Each date in ISO form, and null for a cell that is neither in that form nor in this format.

    No other spelling is tried, since it could put day, month and year in another order.
    """
    clock = " %H:%M:%S%.f" if re.search(_CLOCK, date_format) else ""
    zone = "Z" if re.search(_ZONE, date_format) else ""
    rewritten = _parse(text, date_format).dt.to_string(f"%Y-%m-%d{clock}{zone}")
    return rewritten.fill_null(text.set(~text.str.contains(ISO_DAY), None))


def order_of_format(date_format: str) -> bool | None:
    """Whether the day comes before the month, where the format starts with the two."""
    found = re.match("%-?([dm])[-/]%-?[dm]", date_format)
    return found[1] == "d" if found else None


def polars_format(date_format: str) -> str:
    """A format in polars' dialect, which writes Python's fraction of a second otherwise."""
    return date_format.replace(".%f", "%.f")


def _parse(text: pl.Series, date_format: str) -> pl.Series:
    """Datetimes, with null for each cell that does not fit."""
    dialect = polars_format(date_format)
    dates = text.str.to_datetime(dialect, time_unit="us", strict=False, cache=False)
    # polars takes 24 for a year of four digits, and 10101 for six digits.
    is_ancient = dates.dt.year() < 1000
    is_short = text.str.contains("^[0-9]+$") & (dates.dt.to_string(dialect) != text)
    return dates.set(is_ancient | is_short, None)


# Three numbers, of which the first or the last is the year.
_EITHER_END = r"^([0-9]{2})([-/.][0-9]{1,2}[-/.])([0-9]{2})([ T,].*)?$"
_FAR_SHORTER = 10  # times, for one reading's steps; a day taken for a year makes that 365
_LONG_RUN = 12  # steps, which are hardly all in order by chance


def check_year_is_last(text: pl.Series, column: str, remedy: str) -> None:
    """Refuse dates such as 24/07/20 whose rows run more evenly if the year comes first."""
    text = text.filter(text.str.contains(_EITHER_END))
    year_last = parse_dates(text, day_first=True)
    year_first = parse_dates(text.str.replace(_EITHER_END, "${3}${2}${1}${4}"), day_first=True)
    if not year_first.has_nulls() and _runs_more_evenly(year_first, year_last.drop_nulls()):
        problem = f"dates such as {quoted(text[0])} run more evenly if the year comes first"
        raise InputError(problem, remedy, column=column)


def century_warnings(text: pl.Series, dates: pl.Series, column: str) -> Iterator[InputWarning]:
    """Warn if neighbouring years such as 69 and 70 were put a century apart.

    ``dates`` are what the ``text`` was read as. On a circle of a hundred years, the century should
    turn in the widest gap between the column's years.
    """
    years = dates.dt.year()
    is_spelt_out = pl.lit(text).str.contains(pl.lit(years).cast(pl.String), literal=True)
    is_short = ~pl.select(is_spelt_out).to_series()
    found = years.filter(is_short).unique().sort().to_numpy()
    if len(found) > 1 and np.diff(found).max() > found[0] + 100 - found[-1]:
        first, last = int(found[0]), int(found[-1])
        yield InputWarning(
            f"years of two digits run from 1970 to 2069, so {first % 100:02} is read as {first} "
            f"and {last % 100:02} as {last}",
            "if that is wrong, write the years with four digits",
            column=column,
        )


def _runs_more_evenly(dates: pl.Series, others: pl.Series) -> bool:
    """Whether one reading takes far shorter steps than another, or alone is in order."""
    steps = np.diff(dates.dt.epoch("s").to_numpy())
    other_steps = np.diff(others.dt.epoch("s").to_numpy())
    if _FAR_SHORTER * abs(steps).sum() < abs(other_steps).sum():
        return True
    is_long = np.count_nonzero(steps) >= _LONG_RUN
    return bool(is_long and _is_one_way(steps) and not _is_one_way(other_steps))


def _is_one_way(steps: Ints) -> bool:
    return bool((steps >= 0).all() or (steps <= 0).all())
