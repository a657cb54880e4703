"""What every format is given and what it returns, with the helpers that they share.

A format takes a `Request` and returns a `RawTable`: names, and chunks from which `Cells` can be
fetched. The cells are strings, or of the types that the file stores. Their kinds are settled later.

Some cells have two readings: a code of Stata or SPSS is a number or a label, and a workbook's 80%
is 80 or 0.8. A request's `Training` says which reading a saved model needs.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Protocol, TypeVar

import polars as pl

from uelm.columns.kinds import Kind
from uelm.columns.names import match_names
from uelm.files import limits
from uelm.files.options import ReadOptions
from uelm.files.source import Source
from uelm.messages import InputWarning, Note

_Item = TypeVar("_Item")

_LONG_ID = "[0-9]{16}"  # more digits than a float is sure to hold
_TWO_READINGS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"  # such as 1.234, whose point may part thousands
_PADDING = " \t\r\n\x00\xa0\u2009\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True)
class TrainedColumn:
    """One input or target, as it was in training."""

    name: str
    kind: Kind
    levels: Sequence[str]  # a category's labels
    holds_fractions: bool  # 80% would have been 0.8, and not 80


@dataclass(frozen=True)
class Training:
    """The columns of the table that a model was trained on."""

    inputs: Sequence[TrainedColumn]
    targets: Sequence[TrainedColumn] = ()
    has_names: bool = True  # if not, a file has the inputs in their order

    def find(self, header: Sequence[str]) -> dict[int, TrainedColumn]:
        """The trained column at each position of a file's header that has one."""
        names = with_default_names(header)
        named = [*self.inputs, *self.targets] if self.has_names else self.targets
        by_name = {column.name: column for column in named}
        matches = match_names(by_name, names)
        found = {names.index(spelling): by_name[name] for name, spelling in matches.items()}
        if self.has_names:
            return found
        positions = [position for position in range(len(names)) if position not in found]
        if len(positions) > len(self.inputs) and any(header):  # Row names are no input.
            positions = [position for position in positions if header[position]]
        return found | dict(zip(positions, self.inputs, strict=False))


@dataclass(frozen=True)
class Request:
    """What a format is asked to open."""

    source: Source
    options: ReadOptions
    expected: Collection[str] = ()  # the names that a model knows, which show where the header is
    keeps_empty_rows: bool = False  # a row of empty cells is a row of holes; a blank line never is
    training: Training | None = None  # of the saved model that the table is read for
    dropped: Collection[str] = ()  # the columns that are only carried through


@dataclass(frozen=True)
class Shortcut:
    """The columns whose sample was plain numbers, which a format may parse itself for speed.

    ``holes`` maps the position of each to its only marker of a hole, which may be empty.
    """

    holes: Mapping[int, str] = field(default_factory=dict)
    decimal_comma: bool = False


@dataclass(frozen=True)
class Cells:
    """Rows of a table, as strings or in the types that the file stores."""

    file: str
    columns: list[pl.Series]
    rows: pl.Series  # the number by which a user finds each in the file
    empty_rows: int = 0  # how many were left out
    # The columns with their padding, from a format whose strings are written back untouched.
    stored: list[pl.Series] | None = None

    def cells(self, shortcut: Shortcut) -> "Cells":
        """These cells themselves, so that cells in memory can serve as a `Chunk`."""
        return self

    def slices(self, size: int | None) -> Iterator["Cells"]:
        """The rows in pieces of at most ``size``, or in one piece if it is `None`."""
        size = size or len(self.rows) or 1
        for start in range(0, len(self.rows), size):
            columns = [column.slice(start, size) for column in self.columns]
            stored = None
            if self.stored is not None:
                stored = [column.slice(start, size) for column in self.stored]
            yield Cells(self.file, columns, self.rows.slice(start, size), stored=stored)


class Chunk(Protocol):
    """Rows that can be fetched alone, in any process."""

    def cells(self, shortcut: Shortcut) -> Cells: ...


@dataclass(frozen=True)
class RawTable:
    """A table that has been found but not yet typed."""

    names: Sequence[str]  # empty for a column with no name
    chunks: Sequence[Chunk]
    samples: Sequence[Chunk] = ()  # a bounded part of the rows, where there are several chunks
    notes: Sequence[Note] = ()
    separator: str | None = None  # None where the format stores numbers itself, and not as text
    on_disk: bool = False  # whether the chunks point into files, rather than into memory
    has_nulls: bool = False  # the format marks its own missing cells, so NA among labels is a label
    declared: Mapping[str, Kind] = field(default_factory=dict)  # the kinds that the file states
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # declared, so never holes
    warnings: Sequence[InputWarning] = ()
    aside: Collection[str] = ()  # columns about the rows, such as weights, which are no inputs
    # The positions of the columns that a workbook shows as percentages, by how 80% was read.
    percentages: Collection[int] = ()  # as 80
    fractions: Collection[int] = ()  # as 0.8


class StoredNumber(str):
    """The digits of a cell that its file stores as a number, and not as text."""


def with_default_names(header: Sequence[str]) -> list[str]:
    """The names of a header, with column_1, column_2 and so on for those that are empty."""
    return [name or f"column_{position + 1}" for position, name in enumerate(header)]


def spread(items: Sequence[_Item]) -> list[_Item]:
    """A sample of the items at even steps, which is fair to a sorted file.

    It is empty for a single item, which is read whole.
    """
    if len(items) <= 1:
        return []
    count = min(len(items), limits.SAMPLED_PARTS)
    return [items[step * (len(items) - 1) // max(count - 1, 1)] for step in range(count)]


def joined(pieces: Sequence[Cells]) -> Cells:
    """Several pieces as one, under the name of the first one's file."""
    columns = _concatenated([piece.columns for piece in pieces])
    stored = _concatenated([piece.stored or () for piece in pieces])
    rows = pl.concat([piece.rows for piece in pieces])
    empty_rows = sum(piece.empty_rows for piece in pieces)
    return Cells(pieces[0].file, columns, rows, empty_rows, stored or None)


def _concatenated(tables: Sequence[Sequence[pl.Series]]) -> list[pl.Series]:
    return [pl.concat(column) for column in zip(*tables, strict=True)]


def text_cells(file: str, rows: Mapping[int, Sequence[str | None]], width: int) -> Cells:
    """Rows of ``width`` cells, each under its number in the file, as columns of strings."""
    columns = zip(*rows.values(), strict=True) if rows else [()] * width
    series = stripped(pl.Series(column, dtype=pl.String) for column in columns)
    return Cells(file, series, pl.Series(list(rows), dtype=pl.Int64))


def mixed_column(cells: Sequence[str | None]) -> pl.Series:
    """A column from cells of which each is text, a `StoredNumber` or `None`.

    It holds numbers if the file stores every cell as one, unless they are long ids. Otherwise it
    holds text, in which the stored numbers are spelt so that they have only one reading.
    """
    text = stripped([pl.Series(cells, dtype=pl.String)])[0]
    stored = pl.Series([type(cell) is StoredNumber for cell in cells], dtype=pl.Boolean)
    if stored.any() and stored.sum() == text.count():
        if not text.str.contains("^-?[0-9]+$").all():
            return text.cast(pl.Float64)
        if not text.str.contains(_LONG_ID).any():
            return text.cast(pl.Int64)
    # As text, the point in 1.234 may part thousands, but that in 1.2340 cannot.
    return (text + "0").zip_with(stored & text.str.contains(_TWO_READINGS), text)


def stripped(columns: Iterable[pl.Series]) -> list[pl.Series]:
    """The columns with no padding on their strings, and null where nothing else was there."""
    frame = pl.DataFrame([column.alias(str(position)) for position, column in enumerate(columns)])
    text = pl.col(pl.String)
    frame = frame.with_columns(text.str.strip_chars(_PADDING))
    return frame.with_columns(pl.when(text != "").then(text)).get_columns()


def without_empty_rows(cells: Cells) -> Cells:
    """Drop the rows with nothing in them. In a table of one column, those are its holes."""
    if len(cells.columns) == 1 or not all(column.has_nulls() for column in cells.columns):
        return cells
    filled = reduce(or_, (column.is_not_null() for column in cells.columns))
    columns = [column.filter(filled) for column in cells.columns]
    return Cells(cells.file, columns, cells.rows.filter(filled), int((~filled).sum()))
