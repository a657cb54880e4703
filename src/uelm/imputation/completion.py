"""Write filled cells back into a user's table, leaving its other cells and its types alone.

The imputer works on floats: numbers, category codes and seconds. `complete` takes three steps back.
`_decode` turns the floats into values like training's, of which the imputer keeps *specimens*.
`_conform` suits those to the type that the column has in this table, and a writer for each frame
library puts them into the holes.
"""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Mask
from uelm.columns.schema import Column, Schema
from uelm.columns.table import Table, as_array, elapsed_text, labels, without_batch

_EPOCH = dt.datetime(1970, 1, 1)  # from which a date's seconds are counted
_DATE_LENGTH = len("YYYY-MM-DD")

Specimens = tuple[NDArray[Any], ...]  # an array of objects for each column


def collect_specimens(schema: Schema, table: Table) -> Specimens:
    """For each column, real cells to model new ones on.

    A category gives one of each level, another column of objects its first value, and the others
    a None.
    """

    def collect(column: Column, cells: NDArray[Any]) -> list[Any]:
        if column.kind == "category":
            by_label = dict(zip(labels(cells), cells.tolist(), strict=True))
            return [by_label[level] for level in column.levels]
        if column.is_used and cells.dtype == object:
            return [cells[np.isnan(column.read(cells).values).argmin()]]
        return [None]

    found = map(collect, schema.columns, table.columns)
    return tuple(np.fromiter(cells, object, len(cells)) for cells in found)


def plain_specimens(schema: Schema) -> Specimens:
    """Specimens for a table as a file's reader gives it, whatever types training's had."""
    return tuple(np.array(column.levels or [None], object) for column in schema.columns)


def fillable(schema: Schema, table: Table, cells: Floats) -> Mask:
    """The holes that can be filled. A label that training never saw is no hole, so it stays."""
    holes = np.isnan(cells) & [column.is_used for column in schema.columns]
    for j, column in enumerate(schema.columns):
        if column.kind == "category":
            uncoded = labels(table.columns[j][holes[:, j]])
            holes[holes[:, j], j] = [not label for label in uncoded]
    return holes


def complete(
    X: Any,
    holes: Mask,
    cells: Floats,
    *,
    schema: Schema,
    specimens: Specimens,
    numbers: dict[int, Floats],
) -> Any:
    """A copy of X, of the same type, whose ``holes`` hold these ``cells``.

    ``numbers`` holds, by position, the whole of each column that may have censored cells. It
    replaces a column that is not numeric for the sake of its limits.
    """
    fillings = {
        j: _decode(schema.columns[j], specimens[j], cells[holes[:, j], j])
        for j in np.flatnonzero(holes.any(axis=0)).tolist()
    }
    frame = nw.from_native(without_batch(X), eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        array = _complete_array(as_array(X), holes, fillings)
        for j, values in numbers.items():
            array[:, j] = values
        if numbers and array.dtype == object and schema.numbers.all():
            return array.astype(float)
        return array

    columns = {
        j: nw.new_series("", values, backend=frame.implementation).to_native()
        for j, values in numbers.items()
        if not frame[:, j].dtype.is_numeric()
    }
    for j in fillings.keys() - columns.keys():
        columns[j] = _complete_series(frame[:, j], holes[:, j], fillings[j])
    if frame.implementation.is_pandas_like():
        X = X.copy()
        for j, column in columns.items():
            X.isetitem(j, column.set_axis(X.index))
        return X
    series = [
        nw.from_native(column, series_only=True).alias(frame.columns[j])
        for j, column in columns.items()
    ]
    return frame.with_columns(series).to_native() if series else frame.clone().to_native()


def _decode(column: Column, specimens: NDArray[np.object_], cells: Floats) -> NDArray[Any]:
    """Codes, numbers and seconds as the values that they stand for."""
    if column.kind == "category":
        return specimens[cells.astype(np.intp)]
    if column.kind == "boolean":
        return cells > 0.5
    specimen = specimens[0]
    if column.kind == "number":
        if isinstance(specimen, str) and ":" in specimen:  # a duration, written as text
            spans = (dt.timedelta(seconds=round(seconds)) for seconds in cells)
            return np.array([elapsed_text(span) for span in spans], object)
        if not isinstance(specimen, dt.timedelta | np.timedelta64 | Decimal):
            return cells
    return np.array([_to_object(column, specimen, cell) for cell in cells.tolist()], dtype=object)


def _to_object(column: Column, specimen: object, cell: float) -> object:
    """One cell as a decimal, a duration, a time, a date or a timestamp, as its specimen is."""
    if isinstance(specimen, Decimal):
        return Decimal(cell).quantize(specimen)
    span = dt.timedelta(seconds=cell)
    if column.kind == "number":
        return span
    timestamp = _EPOCH + span
    if column.kind == "time":
        return timestamp.time()
    if type(specimen) is dt.date or (isinstance(specimen, str) and len(specimen) <= _DATE_LENGTH):
        return timestamp.date()
    zone = ZoneInfo(column.zone) if column.zone else getattr(specimen, "tzinfo", None)
    return timestamp.replace(tzinfo=zone)


def _complete_array(array: NDArray[Any], holes: Mask, fillings: dict[int, NDArray[Any]]) -> Any:
    """A filled copy of the array. One of floats turns into objects if a filling is no number."""
    has_objects = any(not isinstance(new[0], Real | np.bool_) for new in fillings.values())
    result = array.astype(object if has_objects and array.dtype.kind == "f" else array.dtype)
    for j, new in fillings.items():
        result[holes[:, j], j] = new
    return result


def _complete_series(series: nw.Series[Any], holes: Mask, new: NDArray[Any]) -> Any:
    """The column with the ``new`` values in its holes, as a series of its own library."""
    library = series.implementation.to_native_namespace()
    if holes.all() and _is_placeholder(series.dtype, new[0]):
        return nw.new_series(series.name, new.tolist(), backend=library).to_native()
    native = series.to_native()
    if library.__name__ == "polars":
        return _write_polars(library, native, holes, _conform(new, series.dtype))
    if library.__name__ == "pyarrow":
        return _write_arrow(library, native, holes, _conform(new, series.dtype))
    values = new.tolist() if native.dtype == object else _conform(new, series.dtype)
    return _write_pandas(library, native, holes, values)


def _is_placeholder(dtype: Any, value: object) -> bool:
    """Whether this is only the type that a library gives to a column of nothing but holes."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return bool(dtype == nw.Unknown or (dtype.is_float() and not is_number))


def _conform(new: NDArray[Any], dtype: Any) -> Any:
    """The new values in a form that a column of this type takes without complaint."""
    if dtype.is_integer():
        if all(isinstance(value, Integral) for value in new):
            return [int(value) for value in new]
        limits = np.iinfo(str(dtype).lower().replace("128", "64"))
        return [min(max(round(float(value)), limits.min), limits.max) for value in new]
    if dtype.is_float():
        return new.astype(np.float64)
    if dtype == nw.Decimal:
        return [round(Decimal(value), dtype.scale) for value in new.tolist()]
    if dtype == nw.String:
        return labels(new)
    if dtype == nw.Datetime and isinstance(new[0], dt.datetime):
        return _in_zone(new, dtype.time_zone)
    return new.tolist()


def _in_zone(timestamps: NDArray[Any], zone: str | None) -> list[dt.datetime]:
    """Timestamps for a column in this time zone, or in none. Naive ones are taken to be in it.

    They go through UTC, since a local time may be skipped or repeated when the clocks change.
    """
    if not zone:
        return [timestamp.replace(tzinfo=None) for timestamp in timestamps]
    if timestamps[0].tzinfo:
        tzinfo = timestamps[0].tzinfo
    elif ":" in zone:  # it ends in an offset, such as +01:00
        tzinfo = dt.datetime.strptime(zone[-6:], "%z").tzinfo
    else:
        tzinfo = ZoneInfo(zone)
    return [timestamp.replace(tzinfo=tzinfo).astimezone(dt.UTC) for timestamp in timestamps]


def _write_pandas(pd: Any, series: Any, holes: Mask, new: Any) -> Any:
    if series.dtype == "category":
        known = series.cat.categories
        lacking = [label for label in dict.fromkeys(new) if label not in known]
        series = series.cat.add_categories(lacking)
    added = pd.Series(new, dtype=object).astype(series.dtype)
    return pd.concat([series, added]).iloc[_sources(holes)].set_axis(series.index)


def _write_polars(pl: Any, series: Any, holes: Mask, new: Any) -> Any:
    if series.dtype == pl.Enum:
        levels = list(dict.fromkeys([*series.dtype.categories, *new]))
        series = series.cast(pl.String).cast(pl.Enum(levels))
    return pl.concat([series, pl.Series(new).cast(series.dtype)]).gather(_sources(holes))


def _write_arrow(pa: Any, column: Any, holes: Mask, new: Any) -> Any:
    added = pa.array(new, column.type)
    return pa.chunked_array([*column.chunks, added]).take(_sources(holes))


def _sources(holes: Mask) -> NDArray[np.intp]:
    """Where each cell comes from, in a column that has its new values appended."""
    return np.where(holes, len(holes) + holes.cumsum() - 1, np.arange(len(holes)))
