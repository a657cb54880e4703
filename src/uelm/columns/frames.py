"""Making a new frame of the user's own library, with times in the type that theirs had."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from uelm._typing import Floats
from uelm.columns.names import match_names, nearest
from uelm.columns.schema import Column
from uelm.columns.table import index_levels, index_series, without_batch
from uelm.columns.zones import DAY
from uelm.messages import InputError, listed, quoted


def named_levels(X: Any, time: str | int | None, series: str | int | None) -> list[str]:
    """The levels of a frame's pandas index that ``time`` and ``series`` name.

    A column goes before a level of the same name.
    """
    levels = list(index_levels(X))
    if not levels or not hasattr(X, "columns"):
        return []
    columns = [name for name in X.columns if isinstance(name, str)]
    chosen: list[str] = []
    for option, name in ("time", time), ("series", series):
        if not isinstance(name, str) or match_names([name], columns):
            continue
        found = match_names([name], levels)
        if not found and not nearest(name, columns):
            hint = f"the index goes by {listed(levels)}"
            raise InputError(f"{quoted(name)} is not a column; {hint}", option=option)
        chosen += found.values()
    return list(dict.fromkeys(chosen))


def frame_columns(X: Any, index_names: Sequence[str]) -> list[nw.Series[Any]]:
    """A frame's columns and then these levels of its index, in the order that `as_table` has."""
    frame = nw.from_native(without_batch(X), eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"Expected a data frame, such as pandas' or polars'; got {type(X).__name__}."
        )
    return [*map(frame.get_column, frame.columns), *index_series(X, index_names)]


def side_by_side(columns: Sequence[nw.Series[Any]]) -> nw.DataFrame[Any]:
    """Join columns of one length by position, whatever index pandas had given them."""
    return nw.concat([nw.maybe_reset_index(each.to_frame()) for each in columns], how="horizontal")


def times_like(given: nw.Series[Any], column: Column, instants: Floats) -> nw.Series[Any]:
    """Make a column of these instants, with the name, the library and the type of a given one.

    Times that were given as text or as digits become dates.
    """
    backend = given.implementation
    if column.kind == "number":
        is_whole = given.dtype.is_integer() and not (instants % 1).any()
        numbers = instants.astype(np.int64) if is_whole else instants.round(12)
        return nw.new_series(given.name, numbers, backend=backend)
    if column.kind == "time":
        moments = (dt.datetime.min + dt.timedelta(seconds=time) for time in instants % DAY)
        return nw.new_series(given.name, [moment.time() for moment in moments], backend=backend)

    microseconds = (instants * 1e6).round().astype(np.int64).view("M8[us]")
    times = nw.new_series(given.name, microseconds, backend=backend)
    if given.dtype == nw.Date and not (instants % DAY).any():
        return times.cast(nw.Date)
    zone = getattr(given.dtype, "time_zone", None) or column.zone
    if column.zone and zone:
        times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return times.cast(given.dtype) if given.dtype == nw.Datetime and not zone else times
