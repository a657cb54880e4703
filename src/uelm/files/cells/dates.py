"""Dates and times in their usual spellings.

Each spelling pairs a pattern, which recognises it, with the format that reads it. ``{a}`` and
``{b}`` in a format stand for day and month where either could come first.
"""

import re
from collections.abc import Callable

import polars as pl

from uelm.files.errors import CellError
from uelm.files.names import quoted

_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_MONTH = "(?:0?[1-9]|1[0-2])"
_YEAR = "[12][0-9]{3}"
_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEARS = {_YEAR: "%Y", "[0-9]{2}": "%y"}
_DATES = {
    **{f"{_YEAR}[{s}]{_MONTH}[{s}]{_DAY}": f"%Y{s}%m{s}%d" for s in "-/."},
    **{f"{_DAY}{s}{_DAY}{s}{y}": f"{{a}}{s}{{b}}{s}{f}" for s in "/-" for y, f in _YEARS.items()},
    # Dots always put the day first. A short year needs padding, to differ from version 1.2.10.
    f"{_DAY}[.]{_MONTH}[.]{_YEAR}": "%d.%m.%Y",
    "[0-3][0-9][.](?:0[1-9]|1[0-2])[.][0-9]{2}": "%d.%m.%y",
    **{
        f"{_DAY}{s}{_NAME}{s}{y}": f"%d{s}%B{s}{f}" for s in (*" -/", "") for y, f in _YEARS.items()
    },
    **{f"{_NAME} {_DAY}{s} {_YEAR}": f"%B %d{s} %Y" for s in (",", "")},
}
_MONTHS = {f"{_YEAR}-(?:0[1-9]|1[0-2])": "%Y-%m", f"{_NAME} {_YEAR}": "%B %Y"}

_HOUR, _SIXTY = "(?:[01]?[0-9]|2[0-3])", "[0-5][0-9]"
_TIMES = {
    f"{_HOUR}:{_SIXTY}:{_SIXTY}(?:[.][0-9]{{1,9}})?": "%H:%M:%S%.f",
    f"{_HOUR}:{_SIXTY}": "%H:%M",
    f"(?:[01][0-9]|2[0-3])[.]{_SIXTY}[.]{_SIXTY}": "%H.%M.%S",
    **{f"{_MONTH}:{_SIXTY}:{_SIXTY}{s}[ap]m": f"%I:%M:%S{s}%p" for s in (" ", "")},
    **{f"{_MONTH}:{_SIXTY}{s}[ap]m": f"%I:%M{s}%p" for s in (" ", "")},
}
_JOINS = (" ", "T", ", ")
_ZONES = {
    "": "",
    " UTC": " UTC",
    **{f"{s}(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)": f"{s}%#z" for s in ("", " ")},
}


def _either(patterns: dict[str, str] | tuple[str, ...]) -> str:
    return f"(?:{'|'.join(patterns)})"


_CLOCK = f"{_either(_JOINS)}{_either(_TIMES)}{_either(_ZONES)}"
DATE = f"(?i)^(?:{_either(_DATES)}(?:{_CLOCK})?|{_either(_MONTHS)})$"
TIME = f"(?i)^{_either(_TIMES)}$"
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
        raise CellError(
            index,
            f"day and month could swap in {quoted(text[index])}; "
            "pass --day-first or --no-day-first",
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
    if not (spelling := _date_spelling(text[0])):
        return None
    pattern, template = spelling
    alike = text.str.contains(f"(?i-u)^{pattern}$")
    day, month = ("%d", "%m") if day_first else ("%m", "%d")
    parsed = text.filter(alike).str.to_datetime(
        template.format(a=day, b=month), time_unit="us", strict=False, cache=False
    )
    return alike, parsed.dt.replace_time_zone(None)


def _times_like_first(text: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    for pattern, template in _TIMES.items():
        if _fits(pattern, text[0]):
            alike = text.str.contains(f"(?i)^{pattern}$")
            return alike, text.filter(alike).str.to_time(template, strict=False)
    return None


def _date_spelling(cell: str) -> tuple[str, str] | None:
    for date, date_format in (_DATES | _MONTHS).items():
        if _fits(date, cell):
            return date, date_format
    spellings = (
        (date + join + time + zone, date_format + join + time_format + zone_format)
        for date, date_format in _DATES.items()
        for join in _JOINS
        if _fits(f"{date}{join}.+", cell)
        for time, time_format in _TIMES.items()
        for zone, zone_format in _ZONES.items()
    )
    return next((spelling for spelling in spellings if _fits(spelling[0], cell)), None)


def _fits(pattern: str, cell: str) -> bool:
    return re.fullmatch(pattern, cell, re.IGNORECASE | re.ASCII) is not None
