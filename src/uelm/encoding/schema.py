"""What each column is, and a table as one matrix of cells."""

import datetime as dt
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.encoding.cells import READERS, BadCellError, labels
from uelm.encoding.table import Table

_ID_NAME = re.compile(r"(?i:(^|[\W_])id|^index|^unnamed: 0)$|[a-z]I[dD]$")
_FEWEST_FOR_ID = 20  # fewer distinct values than this may all be categories


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # number, category, boolean, date or time; text and empty columns are left out
    levels: tuple[str, ...] = ()  # a category's labels, the commonest first

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @property
    def is_used(self) -> bool:
        return self.kind not in ("text", "empty")

    def read(self, values: NDArray[Any]) -> Floats:
        if self.kind == "category":
            return np.array([self._codes.get(name, np.nan) for name in labels(values)], dtype=float)
        return READERS[self.kind](values) if self.is_used else np.full(len(values), np.nan)


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]

    @cached_property
    def _all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    def read(self, table: Table, rows: Ints | int = 0) -> Floats:
        """Numbers, category codes and seconds, of shape (n, p), with NaN at holes and new labels.

        ``rows`` serves error messages: the rows' indices in the whole table, or the first one's.
        """
        if self._all_numbers and isinstance(table.columns, np.ndarray):
            cells = np.array(table.columns.T, dtype=np.float64, order="C")
        else:
            cells = np.empty((len(table), len(self.columns)))
            for j, column in enumerate(self.columns):
                try:
                    cells[:, j] = column.read(table.columns[j])
                except BadCellError as error:
                    raise _bad_cell(column, _row(rows, error.row), error.value) from None
        if np.isinf(cells).any():
            i, j = np.argwhere(np.isinf(cells))[0]
            raise _bad_cell(self.columns[j], _row(rows, i), "infinity")
        return cells

    def new_labels(self, table: Table) -> dict[str, list[str]]:
        """For each category column that has any, the labels that training never saw."""
        found = {
            column.name: sorted(filter(None, set(labels(table.columns[j])) - set(column.levels)))
            for j, column in enumerate(self.columns)
            if column.kind == "category"
        }
        return {name: new for name, new in found.items() if new}


def infer_schema(table: Table, categorical: frozenset[int] = frozenset()) -> Schema:
    """``categorical`` holds the positions of columns that are categories by decree."""
    return Schema(
        tuple(
            _infer_column(table.name(j), values, j in categorical, j in table.categorical)
            for j, values in enumerate(table.columns)
        )
    )


def _row(rows: Ints | int, position: int) -> int:
    return int(rows + position if isinstance(rows, int) else rows[position])


def _bad_cell(column: Column, row: int, value: object) -> ValueError:
    return ValueError(
        f"Column {column.name!r}, row {row}: {value!r} is not a usable {column.kind}. Correct it, "
        "make it a hole (NaN), or name the column in categorical_features."
    )


def _infer_column(name: str, values: NDArray[Any], declared: bool, typed: bool) -> Column:
    is_object = values.dtype == object
    seen = values[np.not_equal(values, np.array(None)) if is_object else values == values]
    if not len(seen):
        return Column(name, "empty")
    kind = "category" if declared or typed else _kind(seen)
    if kind == "category":
        counts = Counter(filter(None, labels(seen)))
        if not declared and len(counts) > max(_FEWEST_FOR_ID, 0.9 * len(seen)):
            return Column(name, "text")
        return Column(name, kind, tuple(sorted(counts, key=lambda level: (-counts[level], level))))
    if kind == "number" and not is_object and _ID_NAME.search(name):
        is_whole = (seen == np.round(seen)).all()
        if is_whole and _FEWEST_FOR_ID < len(seen) == len(np.unique(seen)):
            return Column(name, "text")
    return Column(name, kind)


def _kind(seen: NDArray[Any]) -> str:
    if seen.dtype != object:
        return {"b": "boolean", "M": "date"}.get(seen.dtype.kind, "number")
    types = set(map(type, seen))
    if types <= {bool, np.bool_}:
        return "boolean"
    if all(issubclass(kind, dt.date | np.datetime64) for kind in types):
        return "date"
    if types == {dt.time}:
        return "time"
    if not any(issubclass(kind, str | bytes) for kind in types):
        return "number" if _can_read("number", seen[:1]) else "category"
    # Text that mostly spells numbers or ISO dates is such a column, and its stray cells are errors.
    probe = seen[:: len(seen) // 200 + 1, None]
    for kind in ("number", "date"):
        if np.mean([_can_read(kind, cell) for cell in probe]) >= 0.9:
            return kind
    return "category"


def _can_read(kind: str, values: NDArray[Any]) -> bool:
    try:
        READERS[kind](values)
    except BadCellError:
        return False
    return True
