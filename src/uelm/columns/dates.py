"""Reading dates and times of day from text, with polars.

The module has three parts. The first reads every spelling that `spellings` lists, and finds out
whether a column puts the day or the month first. The second reads dates in a strftime format that
the user gives. The third checks years of two digits, which leave in doubt both their place in a
date and their century.
"""

import re
from collections.abc import Callable, Iterator
from itertools import product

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

_TIMESTAMP = pl.Datetime("us")
# A date that starts with the day and the month in either order, as 03/04/2024 does.
SWAPPABLE = "^([0-9]{1,2})[-/]([0-9]{1,2})[-/][0-9]{2}"

# The directives by which a strftime format shows that it has a year, an hour or a zone.
_YEAR_DIRECTIVE = "%-?[YyFDG]"
_HOUR_DIRECTIVE = "%-?[HIklRT]"
_ZONE_DIRECTIVE = "%[:#]?z"

# Three numbers, of which the first or the last is the year.
_YEAR_AT_EITHER_END = r"^([0-9]{2})([-/.][0-9]{1,2}[-/.])([0-9]{2})([ T,].*)?$"
_FAR_SHORTER = 10  # times, for one reading's steps; a day taken for a year makes that 365
_LONG_RUN = 12  # steps, which are hardly all in order by chance

# Reads the cells that are spelt like the first. It returns a mask of those cells and their values,
# or None if the first cell has no known spelling.
_Reader = Callable[[pl.Series], tuple[pl.Series, pl.Series] | None]


def parse_dates(text: pl.Series, day_first: bool | None) -> pl.Series:
    """Read text as datetimes without a zone. Those that give a zone are converted to UTC.

    Reading stops at the first cell that has no known spelling, so the first null that is not a
    hole marks a bad cell. If ``day_first`` is None, both orders are tried, and a cell that gives
    two different dates raises `InputError`.
    """
    if day_first is not None:
        return _read_each_spelling(
            text, lambda rest: _dates_like_first(rest, day_first), _TIMESTAMP
        )
    with_day_first = parse_dates(text, day_first=True)
    if not text.str.contains(SWAPPABLE).any():
        return with_day_first
    with_month_first = parse_dates(text, day_first=False)
    is_ambiguous = with_day_first != with_month_first
    if is_ambiguous.any():
        row = int(is_ambiguous.arg_true()[0])
        raise InputError(
            f"day and month could swap in {quoted(text[row])}",
            "pass {day_first:True} or {day_first:False}, or give {date_format}",
            row=row,
        )
    return with_day_first.fill_null(with_month_first)


def parse_times(text: pl.Series) -> pl.Series:
    """Read text as times of day. The first null that is not a hole marks a bad cell."""
    return _read_each_spelling(text, _times_like_first, pl.Time())


def order_shown(text: pl.Series) -> bool | None:
    """Whether the day comes first, by a vote of the numbers that are too large to be a month.

    The result is None if there is no such number.
    """
    swappable = text.filter(text.str.contains(SWAPPABLE))

    def count_over_12(group: int) -> int:
        return int((swappable.str.extract(SWAPPABLE, group).cast(pl.Int8) > 12).sum())

    day_first_votes = count_over_12(1)
    month_first_votes = count_over_12(2)
    if not day_first_votes and not month_first_votes:
        return None
    return day_first_votes >= month_first_votes


def zone_shown(text: pl.Series) -> str | None:
    """The zone of a column: UTC if most of its times of day have a zone, and otherwise None."""
    times = text.filter(text.str.contains(":"))
    return "UTC" if times.str.contains(ZONED).sum() > len(times) / 2 else None


def require_zone(text: pl.Series, zone: str | None) -> None:
    """Refuse a time that lacks a zone in a column that has one, or the reverse."""
    unlike = text.str.contains(":") & (text.str.contains(ZONED) != bool(zone))
    if unlike.any():
        row = int(unlike.arg_true()[0])
        raise mixed_zones_error(text[row], row, has_zone=not zone)


def date_spelling(cell: str) -> tuple[str, str] | None:
    """The pattern that a cell fits, and the strftime format that reads it; None if it is no date.

    Where day and month could swap, the format has ``{a}`` and ``{b}`` in their places.
    """
    for date, date_format in (DATE_FORMATS | MONTH_FORMATS).items():
        if _fits(date, cell):
            return date, date_format
    for (date, date_format), join in product(DATE_FORMATS.items(), DATE_TIME_JOINS):
        if not _fits(f"{date}{join}.+", cell):
            continue
        for time, zone in product(TIME_FORMATS, ZONE_FORMATS):
            pattern = date + join + time + zone
            if _fits(pattern, cell):
                return pattern, date_format + join + TIME_FORMATS[time] + ZONE_FORMATS[zone]
    return None


def _read_each_spelling(text: pl.Series, read_like_first: _Reader, dtype: pl.DataType) -> pl.Series:
    """Read all cells spelt like the first unread one, and repeat. Mostly, once is enough."""
    values = pl.repeat(None, len(text), dtype=dtype, eager=True)
    unread = text.is_not_null().arg_true()
    while len(unread):
        found = read_like_first(text.gather(unread))
        if found is None:
            break
        alike, parsed = found
        if len(parsed) == len(text):
            return parsed
        values = values.scatter(unread.filter(alike), parsed)
        unread = unread.filter(~alike)
    return values


def _dates_like_first(text: pl.Series, day_first: bool) -> tuple[pl.Series, pl.Series] | None:
    spelling = date_spelling(text[0])
    if spelling is None:
        return None
    pattern, template = spelling
    alike = text.str.contains(f"(?i-u)^{pattern}$")
    date_format = template.format(a="%d", b="%m") if day_first else template.format(a="%m", b="%d")
    parsed = _with_points(text.filter(alike)).str.to_datetime(
        date_format, time_unit="us", strict=False, cache=False
    )
    return alike, parsed.dt.replace_time_zone(None)


def _times_like_first(text: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    for pattern, template in TIME_FORMATS.items():
        if _fits(pattern, text[0]):
            alike = text.str.contains(f"(?i)^{pattern}$")
            return alike, _with_points(text.filter(alike)).str.to_time(template, strict=False)
    return None


def _with_points(text: pl.Series) -> pl.Series:
    """Replace a decimal comma in the seconds by a point."""
    has_commas = text.str.contains(",", literal=True).any()
    return text.str.replace("(:[0-9]{2}),", "${1}.") if has_commas else text


def _fits(pattern: str, cell: str) -> bool:
    return re.fullmatch(pattern, cell, re.IGNORECASE | re.ASCII) is not None


def check_format(date_format: str) -> None:
    """Refuse a format that no date can be read with."""
    remedy = "give a strftime format with a year, as in {date_format:'%y/%m/%d %H:%M'}"
    if not re.search(_YEAR_DIRECTIVE, date_format):
        raise InputError(f"cannot be {quoted(date_format)}", remedy, option="date_format")
    try:
        _parse_with_format(pl.Series([""]), date_format)
    except pl.exceptions.PolarsError as error:
        problem = f"cannot be {quoted(date_format)} ({first_line(error)})"
        raise InputError(problem, remedy, option="date_format") from None


def fits_format(text: pl.Series, date_format: str) -> bool:
    """Whether most cells are in this format. Others in ISO form count neither way."""
    fits = _parse_with_format(text, date_format).is_not_null()
    misfits = ~fits & ~text.str.contains(ISO_DAY)
    return bool(fits.sum() > misfits.sum())


def as_iso(text: pl.Series, date_format: str) -> pl.Series:
    """Each date in ISO form, and null for a cell that is neither in that form nor in this format.

    No other spelling is tried, since it could put day, month and year in another order.
    """
    clock = " %H:%M:%S%.f" if re.search(_HOUR_DIRECTIVE, date_format) else ""
    zone = "Z" if re.search(_ZONE_DIRECTIVE, date_format) else ""
    rewritten = _parse_with_format(text, date_format).dt.to_string(f"%Y-%m-%d{clock}{zone}")
    return rewritten.fill_null(text.set(~text.str.contains(ISO_DAY), None))


def order_of_format(date_format: str) -> bool | None:
    """Whether the day comes before the month, where the format starts with the two."""
    found = re.match("%-?([dm])[-/]%-?[dm]", date_format)
    return found[1] == "d" if found else None


def polars_format(date_format: str) -> str:
    """Translate a strftime format for polars, which writes Python's ``.%f`` as ``%.f``."""
    return date_format.replace(".%f", "%.f")


def _parse_with_format(text: pl.Series, date_format: str) -> pl.Series:
    """Read datetimes in a strftime format, with null for each cell that does not fit."""
    dialect = polars_format(date_format)
    dates = text.str.to_datetime(dialect, time_unit="us", strict=False, cache=False)
    # polars accepts 24 where a year of four digits is asked for, and 10101 where six digits are.
    is_ancient = dates.dt.year() < 1000
    is_short = text.str.contains("^[0-9]+$") & (dates.dt.to_string(dialect) != text)
    return dates.set(is_ancient | is_short, None)


def check_year_is_last(text: pl.Series, column: str, remedy: str) -> None:
    """Refuse dates such as 24/07/20 whose rows run more evenly if the year comes first."""
    text = text.filter(text.str.contains(_YEAR_AT_EITHER_END))
    year_last = parse_dates(text, day_first=True)
    ends_swapped = text.str.replace(_YEAR_AT_EITHER_END, "${3}${2}${1}${4}")
    year_first = parse_dates(ends_swapped, day_first=True)
    if not year_first.has_nulls() and _runs_more_evenly(year_first, year_last.drop_nulls()):
        problem = f"dates such as {quoted(text[0])} run more evenly if the year comes first"
        raise InputError(problem, remedy, column=column)


def check_single_day(text: pl.Series, column: str, remedy: str) -> None:
    """Refuse a column whose only day, such as 24/07/20, is another one if the year comes first.

    No step from day to day tells the two readings apart.
    """
    if text.is_empty() or not text.str.contains(_YEAR_AT_EITHER_END).all():
        return
    days = text.str.replace(_YEAR_AT_EITHER_END, "${1}${2}${3}").unique()
    if len(days) > 1:
        return
    ends_swapped = days.str.replace(_YEAR_AT_EITHER_END, "${3}${2}${1}")
    if (parse_dates(days, day_first=True) != parse_dates(ends_swapped, day_first=True)).any():
        problem = f"{quoted(days[0])} is the only day, and does not show if the year comes first"
        raise InputError(problem, remedy, column=column)


def century_warnings(text: pl.Series, dates: pl.Series, column: str) -> Iterator[InputWarning]:
    """Warn if neighbouring years such as 69 and 70 were put a century apart.

    ``dates`` are what the ``text`` was read as. On a circle of a hundred years, the century should
    turn in the widest gap between the column's years.
    """
    years = dates.dt.year()
    is_spelt_out = pl.lit(text).str.contains(pl.lit(years).cast(pl.String), literal=True)
    is_short = ~pl.select(is_spelt_out).to_series()
    short_years = years.filter(is_short).unique().sort().to_numpy()
    if len(short_years) < 2:
        return
    first = int(short_years[0])
    last = int(short_years[-1])
    gap_at_turn = first + 100 - last
    if np.diff(short_years).max() > gap_at_turn:
        yield InputWarning(
            f"years of two digits run from 1970 to 2069, so {first % 100:02} is read as {first} "
            f"and {last % 100:02} as {last}",
            "if that is wrong, write the years with four digits",
            column=column,
        )


def _runs_more_evenly(dates: pl.Series, others: pl.Series) -> bool:
    """Whether ``dates`` are a likelier reading of a column than ``others``.

    They are if they take far shorter steps from row to row, or if they alone are in order.
    """
    steps = np.diff(dates.dt.epoch("s").to_numpy())
    other_steps = np.diff(others.dt.epoch("s").to_numpy())
    if _FAR_SHORTER * abs(steps).sum() < abs(other_steps).sum():
        return True
    is_long = np.count_nonzero(steps) >= _LONG_RUN
    return bool(is_long and _is_monotonic(steps) and not _is_monotonic(other_steps))


def _is_monotonic(steps: Ints) -> bool:
    return bool((steps >= 0).all() or (steps <= 0).all())
