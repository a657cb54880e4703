"""What each column of a table in memory is, and that table as one matrix of cells.

`infer_schema` looks at the training table once, and gives a `Schema` with a `Column` for each of
its columns. The model keeps it, so that `Schema.read` turns every later table into `Cells` in the
same way: numbers as they are, labels as their codes, and dates and times as seconds.

polars is imported only for a column whose text Python itself cannot read.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import SIGN, Cells, Limits
from uelm.columns.compact import LENGTHS, compact_dates, digits_shown
from uelm.columns.kinds import LONG_DIGITS, MOSTLY, Kind, infer_kind, is_numeric_id, kind_of_labels
from uelm.columns.names import LabelCodes, resolve_column
from uelm.columns.spellings import ISO_DAY, LIMIT, frame_advice, is_limit_word
from uelm.columns.table import (
    Table,
    are_holes,
    as_array,
    dates,
    labels,
    numbers,
    times,
    without_limits,
)
from uelm.columns.zones import check_zones, is_zone_name, zone_name
from uelm.messages import InputError, InputWarning, quoted
from uelm.options import Options

_CELLS_PROBED = 200  # one by one, to tell the share of them that can be read
# Found in a label that is a band of values, such as <5, 90+ or 18-64.
_BAND = rf"{SIGN}|[0-9] *(?:[-+\N{{EN DASH}}]|to )"


@dataclass(frozen=True)
class Spelling:
    """How a column's text writes numbers and dates, so that one row alone is read like the rest."""

    decimal: str | None  # the decimal mark; None if no cell showed it
    day_first: bool | None  # None if no cell showed the order


@dataclass(frozen=True)
class Column:
    """What training found a column to be, and how its cells become floats."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # a category's labels, the commonest first
    spelling: Spelling | None = None  # for values that Python itself cannot read, such as "1,5"
    # The clock of its dates: empty if they had no zone, and None if the model's file does not say.
    zone: str | None = ""
    period: float | None = None  # after which a number, such as an angle, wraps round
    ranks: tuple[int, ...] = ()  # of the levels, if the column's type orders them
    digits: int = 0  # of dates that are written as numbers, such as 202401010030; else 0
    whole_seconds: bool = False  # times of day lose their fractions, as in older model files
    in_index: bool = False  # it is a level of a pandas index, and none of the frame's columns

    @cached_property
    def codes(self) -> LabelCodes:
        return LabelCodes(self.levels)

    @property
    def is_used(self) -> bool:
        return self.kind not in ("text", "empty")

    @property
    def written_kind(self) -> Kind:
        """The kind that a file's reader must give the column."""
        return "number" if self.digits else self.kind

    @property
    def takes_limits(self) -> bool:
        return self.kind == "number" and not self.period

    def read(self, values: NDArray[Any], zone: dt.tzinfo | None = None) -> Cells:
        """Convert this column's values to cells. ``zone`` is the one that the values came in.

        Raises `InputError`, with its row, for a value that does not fit the column's kind.
        """
        if self.kind == "category":
            return Cells(self._read_labels(labels(values)))
        if self.digits and values.dtype.kind != "M":
            as_numbers = replace(self, kind="number", digits=0).read(values)
            return Cells(compact_dates(as_numbers.values, self.digits))
        if self.kind == "date" and values.dtype == object:
            check_zones(values)
        if self.spelling and values.dtype == object:
            from uelm.columns.rules import read_text  # only such columns need polars

            parsed = read_text(
                labels(values), self.kind, self.spelling.decimal, self.spelling.day_first
            )
            values = as_array(parsed)
        if self.kind == "date":
            clock = self.zone or zone_name(zone) or "UTC"
            return Cells(dates(values, zone, None if self.zone is None else ZoneInfo(clock)))
        if self.kind == "time":
            seconds = times(values)
            return Cells(np.floor(seconds) if self.whole_seconds else seconds)
        cells = numbers(values) if self.is_used else Cells(np.full(len(values), np.nan))
        if cells.limits and not self.takes_limits:
            kind = "a cyclic column" if self.period else f"a {self.kind}"
            raise _misplaced_limit(cells.limit_texts()[0], kind, int(cells.censored.argmax()))
        return cells

    def _read_labels(self, names: list[str | None]) -> Floats:
        """The code of each label, with NaN at holes and new labels. A new limit is refused."""
        known = {name: self.codes[name] for name in set(names)}
        new = (name for name, code in known.items() if name and code < 0)
        limits = [name for name in new if re.search(LIMIT, name)]
        # Among bands, such as 18-64, it is one more label.
        if limits and not any(re.search(_BAND, level) for level in self.levels):
            row = min(map(names.index, limits))
            raise _misplaced_limit(str(names[row]), "a category", row)
        codes = np.fromiter(map(known.__getitem__, names), float, len(names))
        return np.where(codes < 0, np.nan, codes)

    def validate(self, sizes: Sizes) -> None:
        require(not self.zone or is_zone_name(self.zone), "a column's time zone")
        require(self.period is None or 0 < self.period < np.inf, "a period")
        require(self.digits in (0, *LENGTHS), "the digits of a date")


@dataclass(frozen=True)
class Schema:
    """The columns of a training table, in order, by which later tables are read."""

    columns: tuple[Column, ...]

    @cached_property
    def numbers(self) -> Mask:
        """A mask of the columns that are numbers."""
        return np.array([column.kind == "number" for column in self.columns])

    @property
    def given(self) -> tuple[Column, ...]:
        """The columns of the user's table, without the levels of an index, which follow them."""
        return tuple(column for column in self.columns if not column.in_index)

    @property
    def index_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.in_index)

    def read(self, table: Table, rows: Ints | None = None) -> Cells:
        """Numbers, category codes and seconds, of shape (n, p), with NaN at holes and new labels.

        ``rows`` serves error messages: the rows' indices in the whole table.
        """
        if self.numbers.all() and isinstance(table.columns, np.ndarray):
            cells = Cells(np.array(table.columns.T, dtype=np.float64, order="C"))
        else:
            cells = self._read_columns(table, rows)
        if np.isinf(cells.values).any():
            i, j = np.argwhere(np.isinf(cells.values))[0]
            fault = InputError(f"'infinity' is not a usable {self.columns[j].kind}", row=i)
            raise _locate_error(fault, self.columns[j], table.columns[j], rows)
        return cells

    def _read_columns(self, table: Table, rows: Ints | None) -> Cells:
        shape = len(table), len(self.columns)
        values = np.empty(shape)
        limits = None
        for j, column in enumerate(self.columns):
            try:
                cells = column.read(table.columns[j], table.zone(j))
            except InputError as error:
                raise _locate_error(error, column, table.columns[j], rows) from None
            values[:, j] = cells.values
            if cells.limits:
                limits = limits or Limits(np.full(shape, np.nan), np.zeros(shape, np.int8))
                limits.values[:, j] = cells.limits.values
                limits.signs[:, j] = cells.limits.signs
        return Cells(values, limits)

    def without(self, j: int) -> "Schema":
        """A copy in which column ``j`` keeps its place, but is not used."""
        unused = Column(self.columns[j].name, "empty")
        return Schema((*self.columns[:j], unused, *self.columns[j + 1 :]))

    def new_labels(self, table: Table, unwatched: Sequence[int] = ()) -> dict[int, list[str]]:
        """For each category column that has any, the labels that training never saw, sorted.

        The columns at the positions in ``unwatched`` are skipped.
        """
        found = {}
        for j, column in enumerate(self.columns):
            if column.kind != "category" or j in unwatched:
                continue
            distinct = set(labels(table.columns[j]))
            new = sorted(label for label in distinct if label and column.codes[label] < 0)
            if new:
                found[j] = new
        return found

    def other_zones(self, table: Table) -> dict[int, str]:
        """Find the columns of dates that have a zone where training had none, or the reverse.

        Each one's position maps to the name of its zone in ``table``, which is "" for none.
        """
        found = {}
        for j, column in enumerate(self.columns):
            if column.kind != "date" or column.zone is None:
                continue
            zone = table.zone(j)
            if bool(zone) != bool(column.zone) and not are_holes(table.columns[j]).all():
                found[j] = zone_name(zone)
        return found

    def unused_warnings(self) -> Iterator[InputWarning]:
        """Warn of each column that is left out for being empty, an id or free text."""
        for column in self.columns:
            name = f"Column {quoted(column.name)}"
            if column.kind == "empty":
                yield InputWarning(f"{name} has no value in training, and is not used")
            elif column.kind == "text":
                problem = f"{name} looks like an id or free text, and is not used"
                yield InputWarning(problem, "to use it, name it in {categorical_features}")


def infer_schema(table: Table, options: Options) -> Schema:
    """Find each column's kind, as the options declare it or as its cells show it."""
    declared = _categorical_positions(options.categorical_features, table)
    if options.series is not None:
        declared.add(position(table, options.series, "series"))
    periods = {
        position(table, column, "periods"): period
        for column, period in (options.periods or {}).items()
    }
    time = None if options.time is None else position(table, options.time, "time")
    columns = []
    for j, values in enumerate(table.columns):
        column = _infer_column(
            table.name(j), values, declared=j in declared, typed=j in table.categorical
        )
        if j == time and column.kind == "text" and values.dtype.kind in "fiu":
            column = Column(column.name, "number")  # a counter, though it looks like an id
        if j in periods:
            column = _with_period(column, periods[j])
        elif column.kind == "date":
            column = replace(column, zone=zone_name(table.zone(j)))
        else:
            column = _with_ranks(column, table.orders.get(j, ()))
        columns.append(replace(column, in_index=j >= table.n_given))
    if time is not None:
        _read_digits_as_dates(columns, table, time)
    return Schema(tuple(columns))


def _read_digits_as_dates(columns: list[Column], table: Table, time: int) -> None:
    """Change a log's time to a column of dates, if its numbers spell them.

    A time of day that has no other date may have it in any column of numbers such as 20240101.
    """
    kinds = [column.kind for column in columns]
    lacks_date = kinds[time] == "time" and "date" not in kinds
    for j in range(len(columns)) if lacks_date else [time]:
        if kinds[j] != "number" or columns[j].period or not _can_read(columns[j], table.columns[j]):
            continue
        digits = digits_shown(columns[j].read(table.columns[j]).values)
        if digits and (j == time or digits == len("YYYYMMDD")):
            columns[j] = replace(columns[j], kind="date", digits=digits)


def position(table: Table, column: Any, option: str) -> int:
    """The position of a column that the argument ``option`` gives by name, or by number from 0."""
    if isinstance(column, str):
        names = [table.name(j) for j in range(len(table.columns))]
        return names.index(resolve_column(column, names, option))
    if not isinstance(column, Integral) or not 0 <= int(column) < len(table.columns):
        problem = f"names {column!r}, which is none of the {len(table.columns)} columns' positions"
        raise InputError(problem, option=option)
    return int(column)


def zone_warning(name: str, zone: str) -> InputWarning:
    """The warning for a column that `Schema.other_zones` found, given its name and new zone."""
    if zone:
        problem = f"{name} is read as the time in {zone}, but training's times had no zone"
        return InputWarning(problem, "check that they followed the same clock")
    problem = f"{name} has no time zone, and is taken to follow the clock of training's times"
    return InputWarning(problem, "give it its zone if it does not")


def _misplaced_limit(cell: str, kind: str, row: int) -> InputError:
    return InputError(f"{quoted(cell)} is a limit, which {kind} cannot have", row=row)


def _locate_error(
    error: InputError, column: Column, values: NDArray[Any], rows: Ints | None
) -> InputError:
    """Give an error about one of these values its column, its row and a remedy for a frame."""
    cell = values[error.row or 0]
    if column.kind == "number" and is_limit_word(cell):
        remedy = frame_advice(cell) + "; if nothing was measured, make it a missing value"
    elif error.remedy and "{" not in error.remedy:  # It names no option of the file reader.
        remedy = error.remedy
    elif column.kind == "category":
        remedy = "correct it, or make it a missing value"
    else:
        remedy = (
            "correct it, make it a missing value, or fit with the column in {categorical_features}"
        )
    row = error.row if rows is None else int(rows[error.row or 0])
    return replace(error, remedy=remedy, column=column.name, row=row)


def _with_ranks(column: Column, order: Sequence[str | None]) -> Column:
    """Give each level its rank in ``order``, if that holds all of them."""
    if not set(order) >= set(column.levels):
        return column
    ranks = {level: rank for rank, level in enumerate(order)}
    return replace(column, ranks=tuple(ranks[level] for level in column.levels))


def _with_period(column: Column, period: Any) -> Column:
    if not isinstance(period, Real) or not 0 < float(period) < np.inf:
        problem = f"needs a positive number for {quoted(column.name)}, such as 360; got {period!r}"
        raise InputError(problem, option="periods")
    if column.kind not in ("number", "empty"):
        problem = f"needs numbers, and {quoted(column.name)} is a {column.kind} column"
        raise InputError(problem, option="periods")
    return replace(column, period=float(period))


def _categorical_positions(features: Any, table: Table) -> set[int]:
    """The positions that `categorical_features` selects, as a mask, by name or by number."""
    if features is None or (isinstance(features, str) and features == "from_dtype"):
        return set()
    n_columns = table.n_given
    chosen = np.atleast_1d(features)
    if chosen.dtype == bool:
        if len(chosen) != n_columns:
            raise ValueError(f"categorical_features, as a mask, needs {n_columns} entries.")
        return set(np.flatnonzero(chosen).tolist())
    known: dict[object, int] = {j: j for j in range(n_columns)}
    known |= {name: j for j, name in enumerate(table.names or ())}
    known |= {name: j for j, name in enumerate(table.index_names, n_columns)}
    unknown = [feature for feature in chosen.tolist() if feature not in known]
    if unknown:
        raise ValueError(f"categorical_features names {unknown[0]!r}, which is not a column of X.")
    return {known[feature] for feature in chosen.tolist()}


def _infer_column(name: str, values: NDArray[Any], *, declared: bool, typed: bool) -> Column:
    """Infer one column's kind from the types of its cells or, failing that, from their text.

    A column that the user ``declared`` categorical is a category whatever it holds. One that is
    ``typed`` as categorical in its frame holds labels, which may still turn out to be ids.
    """
    values = without_limits(values)
    seen = values[~are_holes(values)]
    if not len(seen):
        return Column(name, "empty")
    kind = None if declared or typed else _kind_of_type(name, seen)
    if kind:
        return Column(name, kind)

    counts = Counter(filter(None, labels(seen)))
    if declared:
        kind = "category"
    elif typed:
        kind = kind_of_labels(counts)
    else:
        kind = infer_kind(counts)
    if kind == "number":  # Reading will name a word such as ND, however common it is.
        words = set(filter(is_limit_word, counts))
        if words:
            seen = seen[[cell not in words for cell in seen]]
    if kind == "date":
        _check_date_text(name, values)
    if kind in ("number", "boolean", "date", "time"):
        column = _column_that_reads(Column(name, kind), seen)
        if column:
            return column
        problem = f"Column {quoted(name)} is read as labels, as its text is not clearly a {kind}"
        InputWarning(problem, "convert it, or name it in {categorical_features}").warn()
        kind = kind_of_labels(counts)
    levels = sorted(counts, key=lambda level: (-counts[level], level))
    return Column(name, kind, tuple(levels) if kind == "category" else ())


def _check_date_text(name: str, values: NDArray[Any]) -> None:
    """Refuse dates as text that would be misread, rather than let them pass for labels."""
    try:
        check_zones(values)
    except InputError as error:
        raise replace(error, column=name) from None
    cells = labels(values)
    if not all(re.match(ISO_DAY, cell) for cell in cells if cell):
        from uelm.columns.rules import check_short_years  # only such columns need polars

        check_short_years(cells, name)


def _kind_of_type(name: str, seen: NDArray[Any]) -> Kind | None:
    """The kind that the types of the observed cells imply, or None if their text must tell."""
    types = set(map(type, seen if seen.dtype == object else seen[:1]))
    if types <= {bool, np.bool_}:
        return "boolean"
    if all(issubclass(cls, dt.date | np.datetime64) for cls in types):
        return "date"
    if types == {dt.time}:
        return "time"
    if any(issubclass(cls, str | bytes) for cls in types):
        return None
    if all(issubclass(cls, int | np.integer) for cls in types) and _has_long_digits(seen):
        return None
    if seen.dtype.kind in "fiu" and is_numeric_id(name, seen):
        return "text"
    return "number" if _can_read(Column(name, "number"), seen[:1]) else None


def _has_long_digits(whole: NDArray[Any]) -> bool:
    """Whether some whole number is so long that a float may lose its last digit."""
    return bool((abs(whole.astype(float)) >= LONG_DIGITS).any())


def _column_that_reads(plain: Column, seen: NDArray[Any]) -> Column | None:
    """The ``plain`` column, with a `Spelling` if it needs one to read these values.

    The result is None if too many cannot be read either way. A file would be refused then, but a
    frame has no options that could settle an ambiguous spelling.
    """
    if _can_read(plain, seen):
        return plain
    from uelm.columns.rules import spelling_shown

    decimal, day_first = spelling_shown(labels(seen))
    with_spelling = replace(plain, spelling=Spelling(decimal, day_first))
    if _can_read(with_spelling, seen):
        return with_spelling
    # Among plain values, reading will name the strays.
    stride = len(seen) // _CELLS_PROBED + 1
    readable_share = np.mean([_can_read(plain, cell) for cell in seen[::stride, None]])
    return plain if readable_share >= MOSTLY else None


def _can_read(column: Column, values: NDArray[Any]) -> bool:
    try:
        column.read(values)
    except InputError:
        return False
    return True
