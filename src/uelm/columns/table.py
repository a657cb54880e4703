"""One form in memory for arrays and every library's frames, and its columns as floats.

The first half builds a `Table` of NumPy columns from whatever the user passed, going through
narwhals for frames. The second half converts one such column: `labels` gives its text,
`numbers` gives values and limits, and `dates` and `times` give seconds. Which of them suits a
column is for `schema` to decide.

Nothing here imports polars.
"""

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
from uelm.cells import SIGN, SIGN_CODES, Cells, limit_text
from uelm.columns.kinds import LONG_DIGITS
from uelm.columns.spellings import DATE, LIMIT_FORMS, TIME
from uelm.columns.zones import on_clock, zone_of_cells
from uelm.messages import InputError

_EPOCH = np.datetime64(0, "us")
_LIMIT = re.compile(f"(?P<sign>{SIGN})(?P<limit>.*)")
# The type of a file's column that has limits. A number is a limit unless its sign's code is 0.
_WITH_LIMITS = np.dtype([("number", np.float64), ("limit_sign", np.int8)])


@dataclass(frozen=True)
class Table:
    """Columns of numbers (NaN at holes), dates (NaT) or Python objects (None).

    A limit is text such as "<0.5" or, from a file, a pair of a number and a sign's code.

    The length of a table is its number of rows, and indexing it selects rows.
    """

    columns: NDArray[Any] | tuple[NDArray[Any], ...]  # a numeric matrix stays whole, transposed
    names: tuple[str, ...] | None = None  # None unless every column's name is a string
    categorical: frozenset[int] = frozenset()  # the columns whose type in the frame says so
    # By position: the labels of a categorical column in their order, or none if it has no order.
    orders: Mapping[int, Sequence[str | None]] = field(default_factory=dict)
    # By position: the zone of each datetime column that has one. Those columns are held in UTC.
    zones: Mapping[int, dt.tzinfo] = field(default_factory=dict)
    # The last columns may be levels of a pandas index. These are their names, which `names` lacks.
    index_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: slice | Ints) -> Self:
        if isinstance(self.columns, np.ndarray):
            return replace(self, columns=self.columns.T[rows].T)
        return replace(self, columns=tuple(column[rows] for column in self.columns))

    def concatenate(self, tables: Sequence[Self]) -> Self:
        """Stack the rows of ``tables``. This table gives only the columns' names and types."""
        pieces = zip(*(table.columns for table in tables), strict=True)
        return replace(self, columns=tuple(np.concatenate(in_one_type(piece)) for piece in pieces))

    @property
    def n_given(self) -> int:
        """The number of columns, not counting those that come from an index."""
        return len(self.columns) - len(self.index_names)

    def name(self, column: int) -> str:
        if column >= self.n_given:
            return self.index_names[column - self.n_given]
        return self.names[column] if self.names else f"x{column}"

    def zone(self, column: int) -> dt.tzinfo | None:
        return self.zones.get(column) or zone_of_cells(self.columns[column])


def in_one_type(pieces: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
    """Pieces of one column, ready to be joined: if any has pairs for its limits, all get pairs."""
    if all(piece.dtype != _WITH_LIMITS for piece in pieces):
        return pieces
    return [_pairs(cells.at_limits(), cells.signs) for cells in map(numbers, pieces)]


def without_limits(column: NDArray[Any]) -> NDArray[Any]:
    """A column of pairs as its values, with NaN for the limits. Any other stays as it is."""
    return numbers(column).values if column.dtype == _WITH_LIMITS else column


def _pairs(values: NDArray[Any], signs: NDArray[Any]) -> NDArray[Any]:
    pairs = np.empty(values.shape, _WITH_LIMITS)
    pairs["number"] = values
    pairs["limit_sign"] = signs
    return pairs


def as_table(X: Any, index_names: Sequence[str] = ()) -> Table:
    """Convert a matrix, a list of rows or an eager frame of any library to a `Table`.

    The levels of a pandas index that ``index_names`` lists follow the frame's columns.
    """
    if isinstance(X, Table):
        return X
    if issparse(X):
        raise TypeError(
            "Sparse data is not supported, since its absent entries could be zeros or missing. "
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
            return _from_frame(frame, index_series(X, index_names))
    return _from_array(as_array(X))


def index_levels(X: Any) -> dict[str, int]:
    """The position of each named level of a pandas index. Unnamed dates are called "index"."""
    index = getattr(X, "index", None)
    names = list(getattr(index, "names", ()))
    if names == [None] and hasattr(index, "year"):
        return {"index": 0}
    return {name: level for level, name in enumerate(names) if isinstance(name, str)}


def index_series(X: Any, names: Sequence[str]) -> list[nw.Series[Any]]:
    """Some levels of a pandas index, as series. A period counts as its start."""
    found = []
    for name in names:
        level = X.index.get_level_values(index_levels(X)[name])
        if hasattr(level, "to_timestamp"):
            level = level.to_timestamp()
        found.append(nw.from_native(level.to_series(name=name), series_only=True))
    return found


def without_batch(X: Any) -> Any:
    """Convert Arrow's RecordBatch, which narwhals does not know, to an Arrow Table.

    Anything else is returned as it is.
    """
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


def _from_frame(frame: nw.DataFrame[Any], index: Sequence[nw.Series[Any]]) -> Table:
    _check_shape(frame.shape)
    columns = [*map(frame.get_column, frame.columns), *index]
    zones = {}
    orders = {}
    for j, series in enumerate(columns):
        zone = _zone_of_series(series)
        if zone:
            zones[j] = zone
        if series.dtype in (nw.Categorical, nw.Enum):
            orders[j] = _label_order(series)
    is_named = all(isinstance(name, str) for name in frame.columns)
    return Table(
        columns=tuple(map(_from_series, columns)),
        names=tuple(map(str, frame.columns)) if is_named else None,
        categorical=frozenset(orders),
        orders=orders,
        zones=zones,
        index_names=tuple(series.name for series in index),
    )


def _label_order(series: nw.Series[Any]) -> list[str | None]:
    """The labels of a categorical series in their order, or none if it is unordered.

    An Enum, an ordered pandas Categorical and an ordered Arrow dictionary have an order.
    """
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return list(map(label, dtype.categories))
    # pandas keeps an Arrow type in `dtype.pyarrow_dtype`, and Arrow itself in `type`.
    native = series.to_native()
    pandas_dtype = getattr(native, "dtype", None)
    arrow_type = getattr(pandas_dtype, "pyarrow_dtype", getattr(native, "type", None))
    if not getattr(arrow_type, "ordered", False):
        return []
    return list(map(label, series.to_arrow().dictionary.to_pylist()))


def _zone_of_series(series: nw.Series[Any]) -> dt.tzinfo | None:
    """The time zone of a series of datetimes, taken from its first observed cell.

    Each library names zones in its own way, but gives a standard object with a cell.
    """
    dtype = series.dtype
    if not (isinstance(dtype, nw.Datetime) and dtype.time_zone):
        return None
    seen = np.flatnonzero(~np.isnat(series.to_numpy()))
    if not len(seen):
        return None
    first = int(seen[0])
    timestamp: dt.datetime = series[first : first + 1].to_list()[0]
    return timestamp.tzinfo


def _from_series(series: nw.Series[Any]) -> NDArray[Any]:
    """Convert a series to NumPy, with NaN, NaT or None at its holes.

    Integers with holes become floats, unless they are so long that a float would lose digits.
    """
    dtype = series.dtype
    if isinstance(dtype, nw.Struct) and tuple(dtype.to_schema()) == _WITH_LIMITS.names:
        signs = series.struct.field("limit_sign").fill_null(0)
        return _pairs(series.struct.field("number").to_numpy(), signs.to_numpy())
    if (dtype.is_integer() or dtype == nw.Boolean) and not series.null_count():
        return series.to_numpy()
    if dtype.is_numeric():
        values = np.asarray(series.cast(nw.Float64).to_numpy(), dtype=np.float64)
        if not (dtype.is_integer() and (abs(values) >= LONG_DIGITS).any()):
            return values
    if dtype == nw.Datetime:
        return series.to_numpy().astype("datetime64[us]")
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        cells = series.to_numpy()
        if cells.dtype == object:
            return _unify_holes(np.where(series.is_null().to_numpy(), np.array(None), cells))
    return _unify_holes(np.fromiter(series.to_list(), object, len(series)))


def _unify_holes(array: NDArray[Any]) -> NDArray[Any]:
    """Replace each kind of hole in an array of objects (NaN, NaT, NA, masked) by None."""
    if _are_labels(array.ravel().tolist()):
        return array
    cells = (None if _is_hole(cell) else cell for cell in array.flat)
    return np.fromiter(cells, object, array.size).reshape(array.shape)


def _is_hole(cell: object) -> bool:
    """Whether a Python object is a hole. A container or a complex number raises TypeError."""
    if isinstance(cell, str):
        return False
    if isinstance(cell, dict | list | set | tuple | np.ndarray | complex):
        if cell is np.ma.masked:
            return True
        raise TypeError(
            f"A cell holds a {type(cell).__name__}: each argument must be a string, a number, "
            "a date or a missing value."
        )
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def are_holes(column: NDArray[Any]) -> Mask:
    holes: Mask = np.equal(column, np.array(None)) if column.dtype == object else column != column
    return holes


def label(cell: object) -> str | None:
    """The text that names a cell's category, or None for a hole.

    1 and 1.0 share a name, since a hole turns a column of integers to floats.
    """
    if cell is None or cell != cell:
        return None
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def labels(column: NDArray[Any]) -> list[str | None]:
    """The `label` of each cell, with None at the holes."""
    cells: list[Any] = column.tolist()
    if column.dtype == _WITH_LIMITS:
        return [limit_text(number, sign) if sign else label(number) for number, sign in cells]
    if _are_labels(cells):
        return cells
    return [cell if type(cell) is str else label(cell) for cell in cells]


def _are_labels(cells: list[Any]) -> bool:
    """Whether all cells are strings or None. Most columns are, and need no loop in Python."""
    return set(map(type, cells)) <= {str, type(None)}


def numbers(column: NDArray[Any]) -> Cells:
    """Convert a column to values and limits. Durations become seconds."""
    if column.dtype.kind in "fiub":
        return Cells(column.astype(np.float64, copy=False))
    if column.dtype != _WITH_LIMITS:
        hole = np.array((np.nan, 0), _WITH_LIMITS)
        column = _convert_cells(column, _number_from_cell, "number", hole)
    return Cells.of(column["number"], column["limit_sign"])


def dates(
    column: NDArray[Any], zone: dt.tzinfo | None = None, clock: dt.tzinfo | None = None
) -> Floats:
    """Convert a column of dates to seconds since 1970, as a wall clock shows them.

    ``zone`` is the zone of a datetime64 column, which is held in UTC; Python objects carry theirs.
    Dates with a zone are read on ``clock`` or, if that is None, in that zone. Dates without one
    stay as they are.
    """
    if column.dtype.kind != "M":
        return _convert_cells(column, partial(_date_from_cell, clock), "date")
    seconds = np.asarray((column.astype("datetime64[us]") - _EPOCH) / np.timedelta64(1, "s"))
    return on_clock(seconds, clock or zone) if zone else seconds


def times(column: NDArray[Any]) -> Floats:
    """Convert a column of times of day to seconds since midnight."""
    return _convert_cells(column, _time_from_cell, "time")


def elapsed_text(span: dt.timedelta) -> str:
    """Write a duration as hours, minutes and seconds, however many hours there are: 25:30:00."""
    hours, rest = divmod(abs(span), dt.timedelta(hours=1))
    clock = (dt.datetime.min + rest).strftime(":%M:%S.%f")
    clock = clock.removesuffix("000").removesuffix(".000")
    sign = "-" if span < dt.timedelta() else ""
    return f"{sign}{hours}{clock}"


def _convert_cells(
    column: NDArray[Any], convert: Callable[[Any], Any], kind: str, hole: Any = np.nan
) -> NDArray[Any]:
    """Convert each cell that is no hole, and raise `InputError` at the first that fails."""
    result = np.full(len(column), hole)
    for row, cell in enumerate(column):
        if cell is not None and cell == cell:
            try:
                result[row] = convert(cell)
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"{cell!r} is not a usable {kind}", row=row) from None
    return result


def _number_from_cell(cell: Any) -> tuple[float, int]:
    """A cell's number, and the code of its sign if that number is a limit, or else 0."""
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return float(np.timedelta64(cell) / np.timedelta64(1, "s")), 0
    if isinstance(cell, np.datetime64):
        raise TypeError
    return _number_from_text(cell.strip()) if isinstance(cell, str) else (float(cell), 0)


def _number_from_text(text: str) -> tuple[float, int]:
    # Python reads 1_000 and the digits of any script, which a file's reader refuses.
    if "_" in text or not (text.isascii() or re.search("[0-9]", normalize("NFKC", text))):
        raise ValueError
    try:
        return (float(text) if text else np.nan), 0
    except ValueError:
        return _limit_from_text(text)


def _limit_from_text(text: str) -> tuple[float, int]:
    """Read a cell such as <0.5, ND (<0.5) or 90+ as its limit and its sign's code."""
    for pattern, sign in LIMIT_FORMS.items():
        text = re.sub(pattern, sign + r"\1", text)
    found = _LIMIT.fullmatch(text)
    if not found:
        raise ValueError
    limit = float(found["limit"])
    if not np.isfinite(limit):
        raise ValueError
    return limit, SIGN_CODES[found["sign"]]


def _date_from_cell(clock: dt.tzinfo | None, cell: Any) -> float:
    if isinstance(cell, str):
        cell = dt.datetime.fromisoformat(_require_spelling(DATE, cell))
    if not isinstance(cell, dt.date | np.datetime64):
        raise TypeError
    if isinstance(cell, dt.datetime):
        if clock and cell.tzinfo:
            cell = cell.astimezone(clock)
        cell = cell.replace(tzinfo=None)
    return float((np.datetime64(cell, "us") - _EPOCH) / np.timedelta64(1, "s"))


def _time_from_cell(cell: Any) -> float:
    if not isinstance(cell, dt.time):
        cell = dt.time.fromisoformat(_require_spelling(TIME, cell))
    return float(cell.hour * 3600 + cell.minute * 60 + cell.second + cell.microsecond / 1e6)


def _require_spelling(pattern: str, text: str) -> str:
    """Return the text if a file may spell it so. Python alone would also read 2024-W05 or 1230."""
    if not re.search(pattern, text):
        raise ValueError
    return text
