"""Dates and times from text, in each of their `spellings`."""

import re
from collections.abc import Callable

import polars as pl

from uelm.columns.spellings import (
    DATE_FORMATS,
    DATE_TIME_JOINS,
    MONTH_FORMATS,
    TIME_FORMATS,
    ZONE_FORMATS,
    ZONED,
)
from uelm.columns.zones import mixed_zones_error
from uelm.messages import InputError, quoted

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
