"""Read one column's cells as floats, with NaN at the holes."""

import datetime as dt
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats

DAY = 86_400.0
_EPOCH = np.datetime64(0, "us")


class BadCellError(ValueError):
    """Carries the position, so that the caller can name the column and the table's row."""

    def __init__(self, row: int, value: object) -> None:
        super().__init__(row, value)
        self.row, self.value = row, value


def label(cell: object) -> str | None:
    """A category's name. 1 and 1.0 share one, since a hole turns a column of integers to floats."""
    if cell is None or cell != cell:
        return None
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def labels(column: NDArray[Any]) -> list[str | None]:
    return [cell if type(cell) is str else label(cell) for cell in column.tolist()]


def numbers(column: NDArray[Any]) -> Floats:
    if column.dtype.kind in "fiub":
        return column.astype(np.float64, copy=False)
    return _each(column, _number)


def dates(column: NDArray[Any]) -> Floats:
    """Seconds since 1970."""
    if column.dtype.kind == "M":
        return np.asarray((column.astype("datetime64[us]") - _EPOCH) / np.timedelta64(1, "s"))
    return _each(column, _date)


def times(column: NDArray[Any]) -> Floats:
    """Seconds since midnight."""
    return _each(column, _time)


def _each(column: NDArray[Any], convert: Callable[[Any], float]) -> Floats:
    result = np.full(len(column), np.nan)
    for row, cell in enumerate(column):
        if cell is not None and cell == cell:
            try:
                result[row] = convert(cell)
            except (TypeError, ValueError, OverflowError):
                raise BadCellError(row, cell) from None
    return result


def _number(cell: Any) -> float:
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return float(np.timedelta64(cell) / np.timedelta64(1, "s"))
    if isinstance(cell, np.datetime64):
        raise TypeError
    return np.nan if isinstance(cell, str) and not cell.strip() else float(cell)


def _date(cell: Any) -> float:
    if isinstance(cell, str):
        cell = dt.datetime.fromisoformat(cell)
    if not isinstance(cell, dt.date | np.datetime64):
        raise TypeError
    if isinstance(cell, dt.datetime):
        cell = cell.replace(tzinfo=None)
    return float((np.datetime64(cell, "us") - _EPOCH) / np.timedelta64(1, "s"))


def _time(cell: Any) -> float:
    if not isinstance(cell, dt.time):
        cell = dt.time.fromisoformat(cell)
    return float(cell.hour * 3600 + cell.minute * 60 + cell.second)


READERS = {"number": numbers, "boolean": numbers, "date": dates, "time": times}
