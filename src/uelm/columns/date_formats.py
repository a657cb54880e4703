"""Dates in a strftime format that the user gives."""

import re

import polars as pl

from uelm.columns.spellings import ISO_DAY
from uelm.messages import InputError, first_line, quoted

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
