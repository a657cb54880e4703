"""What every format hands over: names, and rows of raw cells in chunks.

What a saved model knows of its columns, for the formats whose cells have two readings.

A code of Stata or SPSS is a number or a label, and a workbook's 80% is 80 or 0.8.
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
        names = [name or f"column_{position + 1}" for position, name in enumerate(header)]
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


_Item = TypeVar("_Item")
_LONG_ID = "[0-9]{16}"  # more digits than a float is sure to hold
_TWO_READINGS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
_PADDING = " \t\r\n\x00\xa0\u2009\u200b\u202f\u3000\ufeff"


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
    """Columns whose sample was plain numbers, which a format may parse itself for speed."""

    holes: Mapping[int, str] = field(default_factory=dict)  # by position, each one's only marker
    decimal_comma: bool = False


@dataclass(frozen=True)
class Cells:
    """Rows of a table, as strings or in the types that the file stores."""

    file: str
    columns: list[pl.Series]
    rows: pl.Series  # the number by which a user finds each in the file
    empty_rows: int = 0
    stored: list[pl.Series] | None = None  # untouched, where even a string is a type to be kept

    def cells(self, shortcut: Shortcut) -> "Cells":
        """Cells in memory are their own chunk."""
        return self

    def slices(self, size: int | None) -> Iterator["Cells"]:
        for start in range(0, len(self.rows), size := size or len(self.rows) or 1):
            columns = [column.slice(start, size) for column in self.columns]
            stored = self.stored and [column.slice(start, size) for column in self.stored]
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
    declared: Mapping[str, Kind] = field(default_factory=dict)
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # declared, so never holes
    warnings: Sequence[InputWarning] = ()
    aside: Collection[str] = ()  # columns about the rows, such as weights, which are no inputs
    # The positions of the columns that a workbook shows as percentages, by how 80% was read.
    percentages: Collection[int] = ()  # as 80
    fractions: Collection[int] = ()  # as 0.8


def spread(items: Sequence[_Item]) -> list[_Item]:
    """A few items at even steps, so that a sorted file is sampled fairly. One needs no sample."""
    count = min(len(items), limits.SAMPLED_PARTS) if len(items) > 1 else 0
    return [items[step * (len(items) - 1) // max(count - 1, 1)] for step in range(count)]


def joined(pieces: Sequence[Cells]) -> Cells:
    """Several pieces as one, under the name of the first one's file."""
    columns, stored = (
        [pl.concat(column) for column in zip(*each, strict=True)]
        for each in ([p.columns for p in pieces], [p.stored or () for p in pieces])
    )
    rows, n_empty = pl.concat([p.rows for p in pieces]), sum(p.empty_rows for p in pieces)
    return Cells(pieces[0].file, columns, rows, n_empty, stored or None)


def text_cells(file: str, rows: Mapping[int, Sequence[str | None]], width: int) -> Cells:
    """Numbered rows of equal length, as columns of strings."""
    columns = zip(*rows.values(), strict=True) if rows else [()] * width
    series = stripped(pl.Series(column, dtype=pl.String) for column in columns)
    return Cells(file, series, pl.Series(list(rows), dtype=pl.Int64))


class StoredNumber(str):
    """The digits of a cell that its file stores as a number, and not as text."""


def mixed_column(cells: Sequence[str | None]) -> pl.Series:
    """Numbers if the file stores every cell so, or else text in which those have one reading."""
    text = stripped([pl.Series(cells, dtype=pl.String)])[0]
    stored = pl.Series([type(cell) is StoredNumber for cell in cells], dtype=pl.Boolean)
    if stored.any() and stored.sum() == text.count():
        if not text.str.contains("^-?[0-9]+$").all():
            return text.cast(pl.Float64)
        if not text.str.contains(_LONG_ID).any():
            return text.cast(pl.Int64)
    # As text, 1.234 may be a thousand and more.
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
