"""Parquet's types as polars can work with them, and as several files can share them."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import polars as pl
from polars.datatypes import DataTypeClass

_Type = pl.DataType | DataTypeClass
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ENVIRONMENT_LOCK = threading.Lock()
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_MICROSECONDS_IN = {"h": 3600 * 10**6, "min": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
_OLD_UNITS = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


@contextmanager
def any_zone() -> Iterator[None]:
    """Let polars open a zone that it lacks, such as +05:30. It panics otherwise, and says so."""
    with _ENVIRONMENT_LOCK:
        before = os.environ.get(_ANY_ZONE)
        os.environ[_ANY_ZONE] = "1"
        try:
            yield
        finally:
            if before is None:
                del os.environ[_ANY_ZONE]
            else:
                os.environ[_ANY_ZONE] = before


def with_known_zones(dtype: _Type) -> _Type:
    """The same type, with UTC for any zone that polars lacks."""
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return dtype if _is_known(dtype.time_zone) else pl.Datetime(dtype.time_unit, "UTC")
    if isinstance(dtype, pl.List):
        return pl.List(with_known_zones(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: with_known_zones(field.dtype) for field in dtype.fields})
    return dtype


@cache
def _is_known(zone: str) -> bool:
    try:
        with _ENVIRONMENT_LOCK:
            pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dt.hour()
    except pl.exceptions.PolarsError:
        return False
    return True


def unwrapped(column: pl.Series) -> pl.Series:
    """An extension's values in a plain type. polars can hardly do more than hold the extension."""
    if not isinstance(dtype := column.dtype, pl.BaseExtension):
        return column
    values = column.ext.storage()
    if dtype.ext_name() == "pandas.period":
        frequency = json.loads(dtype.ext_metadata() or "{}").get("freq", "")
        return pl.select(_period_starts(pl.lit(values), frequency)).to_series()
    return values != 0 if dtype.ext_name() == "arrow.bool8" else values


def _period_starts(ordinal: pl.Expr, frequency: str) -> pl.Expr:
    """pandas counts periods from 1970. An anchor is the month or weekday on which they end."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    unit = _OLD_UNITS.get(unit, unit)
    if unit in _MONTHS_IN:
        months = ordinal * _MONTHS_IN[unit] + _MONTHS.index(anchor or "DEC") - 11
        return pl.date(1970 + months // 12, months % 12 + 1, 1)
    if unit in _MICROSECONDS_IN:
        return (ordinal * _MICROSECONDS_IN[unit]).cast(pl.Datetime("us"))
    if unit == "W":  # Week 1 ends on Sunday, 4 January.
        return (ordinal * 7 + _WEEKDAYS.index(anchor or "SUN") - 10).cast(pl.Date)
    if unit == "B":  # Business day 0 is a Thursday, three days after a Monday.
        return ((ordinal + 3) // 5 * 7 + (ordinal + 3) % 5 - 3).cast(pl.Date)
    if unit == "ns":
        return ordinal.cast(pl.Datetime("ns"))
    return ordinal.cast(pl.Date) if unit == "D" else ordinal


def mixes_zones(one: pl.DataType, other: pl.DataType) -> bool:
    """Whether both types hold dates, and only one of them has a time zone."""
    both = (one, other)
    zoned = [dtype for dtype in both if getattr(dtype, "time_zone", None)]
    return len(zoned) == 1 and all(dtype in (pl.Date, pl.Datetime) for dtype in both)


def common_type(one: pl.DataType, other: pl.DataType) -> pl.DataType | None:
    """The type that holds both, if there is one."""
    both = (one, other)
    if mixes_zones(one, other):
        return None
    if one == other or pl.Null in both:
        return other if one == pl.Null else one
    if one.is_integer() and other.is_integer():
        return pl.Int128() if {pl.Int128(), pl.UInt128(), pl.UInt64()} & set(both) else pl.Int64()
    if isinstance(one, pl.Decimal) and isinstance(other, pl.Decimal):
        return pl.Decimal(scale=max(one.scale, other.scale))
    if one.is_numeric() and other.is_numeric():
        return pl.Float64()
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in both):
        return pl.Categorical()
    if all(dtype in (pl.Date, pl.Datetime) for dtype in both):
        zones = {getattr(dtype, "time_zone", None) for dtype in both}
        return pl.Datetime("us", "UTC" if len(zones) > 1 else zones.pop())
    return pl.Duration("us") if all(dtype == pl.Duration for dtype in both) else None
