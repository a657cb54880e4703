"""One in-memory form for arrays and every library's frames, and its columns as floats."""

import datetime as dt
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self
from unicodedata import normalize

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import SIGN, censored
from uelm.columns.kinds import LONG_DIGITS
from uelm.columns.spellings import DATE, LIMIT_FORMS, TIME
from uelm.columns.zones import on_clock, zone_of_cells
from uelm.messages import InputError

_EPOCH = np.datetime64(0, "us")
_LIMIT = re.compile(f"({SIGN})(.*)")


@dataclass(frozen=True)
class Table:
    """Columns of numbers (NaN at holes), dates (NaT) or Python objects (None)."""

    columns: NDArray[Any] | tuple[NDArray[Any], ...]  # a numeric matrix stays whole, transposed
    names: tuple[str, ...] | None = None
    categorical: frozenset[int] = frozenset()  # the columns whose own type says so
    orders: Mapping[int, Sequence[str | None]] = field(default_factory=dict)  # of ordered labels
    zones: Mapping[int, dt.tzinfo] = field(default_factory=dict)  # those columns are held in UTC

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: slice | Ints) -> Self:
        if isinstance(self.columns, np.ndarray):
            return replace(self, columns=self.columns.T[rows].T)
        return replace(self, columns=tuple(column[rows] for column in self.columns))

    def concatenate(self, tables: Sequence[Self]) -> Self:
        pieces = zip(*(table.columns for table in tables), strict=True)
        return replace(self, columns=tuple(map(np.concatenate, pieces)))

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def zone(self, column: int) -> dt.tzinfo | None:
        return self.zones.get(column) or zone_of_cells(self.columns[column])


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if issparse(X):
        raise TypeError(
            "Sparse data is not supported, since its absent entries could be zeros or holes. "
            "Pass X.toarray()."
        )
    X = without_batch(X)
    if hasattr(X, "iloc") and X.ndim == 1:
        raise ValueError(
            "Expected a 2D table, got a Series. Reshape your data: take one row as X.iloc[[0]], "
            'and one column as X[["name"]].'
        )
    if hasattr(X, "columns") and not isinstance(X, np.ndarray):
        _check_unique(getattr(X, "column_names", X.columns))
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame; collect it first.")
        if isinstance(frame, nw.DataFrame):
            return _from_frame(frame)
    return _from_array(as_array(X))


def without_batch(X: Any) -> Any:
    """Arrow's RecordBatch, which narwhals does not know, as its Table."""
    return sys.modules["pyarrow"].table(X) if type(X).__name__ == "RecordBatch" else X


def as_array(values: Any) -> NDArray[Any]:
    """An array or a series of any library as a plain array, its holes NaN, NaT or None."""
    if not isinstance(values, np.ndarray):
        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return _from_series(series)
    array = np.asanyarray(values)
    if array.dtype.kind == "c":
        raise ValueError(
            "Complex data not supported; pass the real and imaginary parts as columns."
        )
    if array.dtype.kind in "UST":  # NumPy turns a list of numbers and strings into strings
        array = array.astype(object) if array is values else np.array(values, dtype=object)
    if isinstance(array, np.ma.MaskedArray):
        hole: Any = {"O": None, "M": np.datetime64("NaT")}.get(array.dtype.kind, np.nan)
        array = np.where(np.ma.getmaskarray(array), hole, array.data)
    return _unify_holes(array) if array.dtype == object else np.asarray(array)


def _check_unique(names: Sequence[Any]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"Column {repeated[0]!r} appears more than once; rename or drop one.")


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table, got the shape {shape}. Reshape your data: X.reshape(-1, 1) "
            "for one column, X.reshape(1, -1) for one row."
        )
    if not shape[1]:
        raise ValueError(f"Found 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _from_array(array: NDArray[Any]) -> Table:
    _check_shape(array.shape)
    return Table(array.T if array.dtype.kind in "fiu" else tuple(array.T))


def _from_frame(frame: nw.DataFrame[Any]) -> Table:
    _check_shape(frame.shape)
    series = [frame.get_column(name) for name in frame.columns]
    categorical = [j for j, s in enumerate(series) if s.dtype in (nw.Categorical, nw.Enum)]
    named = all(isinstance(name, str) for name in frame.columns)
    names = tuple(map(str, frame.columns)) if named else None
    zones = {j: zone for j, own in enumerate(series) if (zone := _zone(own))}
    orders = {j: _order(own) for j, own in enumerate(series) if j in categorical}
    return Table(tuple(map(_from_series, series)), names, frozenset(categorical), orders, zones)


def _order(series: nw.Series[Any]) -> list[str | None]:
    """Of an Enum, an ordered pandas Categorical or an ordered Arrow dictionary; otherwise none."""
    if isinstance(dtype := series.dtype, nw.Enum):
        return list(map(label, dtype.categories))
    native = series.to_native()
    stored = getattr(getattr(native, "dtype", None), "pyarrow_dtype", getattr(native, "type", None))
    is_ordered = getattr(stored, "ordered", False)
    return list(map(label, series.to_arrow().dictionary.to_pylist())) if is_ordered else []


def _zone(series: nw.Series[Any]) -> dt.tzinfo | None:
    """Each library has its own names for zones, but gives a standard object with a cell."""
    if not (isinstance(dtype := series.dtype, nw.Datetime) and dtype.time_zone):
        return None
    seen = np.flatnonzero(~np.isnat(series.to_numpy()))
    return series[int(seen[0]) : int(seen[0]) + 1].to_list()[0].tzinfo if len(seen) else None


def _from_series(series: nw.Series[Any]) -> NDArray[Any]:
    dtype = series.dtype
    if (dtype.is_integer() or dtype == nw.Boolean) and not series.null_count():
        return series.to_numpy()
    if dtype.is_numeric():
        values = np.asarray(series.cast(nw.Float64).to_numpy(), dtype=np.float64)
        if not (dtype.is_integer() and (abs(values) >= LONG_DIGITS).any()):
            return values
    if dtype == nw.Datetime:
        return series.to_numpy().astype("datetime64[us]")
    if (
        dtype in (nw.String, nw.Categorical, nw.Enum)
        and (cells := series.to_numpy()).dtype == object
    ):
        return _unify_holes(np.where(series.is_null().to_numpy(), np.array(None), cells))
    return _unify_holes(np.fromiter(series.to_list(), object, len(series)))


def _unify_holes(array: NDArray[Any]) -> NDArray[Any]:
    if _are_labels(array.ravel().tolist()):
        return array
    cells = (None if _is_hole(cell) else cell for cell in array.flat)
    return np.fromiter(cells, object, array.size).reshape(array.shape)


def _is_hole(cell: object) -> bool:
    if isinstance(cell, str):
        return False
    if isinstance(cell, dict | list | set | tuple | np.ndarray | complex):
        if cell is np.ma.masked:
            return True
        raise TypeError(
            f"A cell holds a {type(cell).__name__}: each argument must be a string, a number, "
            "a date or a hole."
        )
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def label(cell: object) -> str | None:
    """A category's name. 1 and 1.0 share one, since a hole turns a column of integers to floats."""
    if cell is None or cell != cell:
        return None
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def elapsed_text(span: dt.timedelta) -> str:
    """Hours, minutes and seconds, however many hours there are."""
    hours, rest = divmod(abs(span), dt.timedelta(hours=1))
    clock = (dt.datetime.min + rest).strftime(":%M:%S.%f").removesuffix("000").removesuffix(".000")
    return f"{'-' * (span < dt.timedelta())}{hours}{clock}"


def labels(column: NDArray[Any]) -> list[str | None]:
    cells: list[Any] = column.tolist()
    return (
        cells if _are_labels(cells) else [own if type(own) is str else label(own) for own in cells]
    )


def _are_labels(cells: list[Any]) -> bool:
    """As they stand. Most columns are, and then need no loop in Python."""
    return set(map(type, cells)) <= {str, type(None)}


def are_holes(column: NDArray[Any]) -> Mask:
    holes: Mask = np.equal(column, np.array(None)) if column.dtype == object else column != column
    return holes


def numbers(column: NDArray[Any]) -> Floats:
    if column.dtype.kind in "fiub":
        return column.astype(np.float64, copy=False)
    return _each(column, _number, "number")


def dates(
    column: NDArray[Any], zone: dt.tzinfo | None = None, clock: dt.tzinfo | None = None
) -> Floats:
    """Seconds since 1970. Dates with a ``zone`` are read on this ``clock``, or on their own."""
    if column.dtype.kind != "M":
        return _each(column, partial(_date, clock), "date")
    seconds = np.asarray((column.astype("datetime64[us]") - _EPOCH) / np.timedelta64(1, "s"))
    return on_clock(seconds, clock or zone) if zone else seconds


def times(column: NDArray[Any]) -> Floats:
    """Seconds since midnight."""
    return _each(column, _time, "time")


def _each(column: NDArray[Any], convert: Callable[[Any], float], kind: str) -> Floats:
    result = np.full(len(column), np.nan)
    for row, cell in enumerate(column):
        if cell is not None and cell == cell:
            try:
                result[row] = convert(cell)
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"{cell!r} is not a usable {kind}", row=row) from None
    return result


def _number(cell: Any) -> float:
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return float(np.timedelta64(cell) / np.timedelta64(1, "s"))
    if isinstance(cell, np.datetime64):
        raise TypeError
    return _number_from_text(cell.strip()) if isinstance(cell, str) else float(cell)


def _number_from_text(text: str) -> float:
    # Python reads 1_000 and the digits of any script, which a file's reader refuses.
    if "_" in text or not (text.isascii() or re.search("[0-9]", normalize("NFKC", text))):
        raise ValueError
    try:
        return float(text) if text else np.nan
    except ValueError:
        return _limit_from_text(text)


def _limit_from_text(text: str) -> float:
    for pattern, sign in LIMIT_FORMS.items():
        text = re.sub(pattern, sign + r"\1", text)
    found = _LIMIT.fullmatch(text)
    if not found or not np.isfinite(float(found[2])):
        raise ValueError
    return float(censored([float(found[2])], [found[1]])[0])


def _date(clock: dt.tzinfo | None, cell: Any) -> float:
    if isinstance(cell, str):
        cell = dt.datetime.fromisoformat(_spelt_as(DATE, cell))
    if not isinstance(cell, dt.date | np.datetime64):
        raise TypeError
    if isinstance(cell, dt.datetime):
        cell = (cell.astimezone(clock) if clock and cell.tzinfo else cell).replace(tzinfo=None)
    return float((np.datetime64(cell, "us") - _EPOCH) / np.timedelta64(1, "s"))


def _time(cell: Any) -> float:
    if not isinstance(cell, dt.time):
        cell = dt.time.fromisoformat(_spelt_as(TIME, cell))
    return float(cell.hour * 3600 + cell.minute * 60 + cell.second)


def _spelt_as(pattern: str, text: str) -> str:
    """The text, if a file may spell it so. Python alone would also read 2024-W05 or 1230."""
    if not re.search(pattern, text):
        raise ValueError
    return text


READERS = {"number": numbers, "boolean": numbers, "date": dates, "time": times}
