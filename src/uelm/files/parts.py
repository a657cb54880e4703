"""A table in parts, each of which holds consecutive rows and can be loaded alone.

A `StoredPart` is a chunk of raw cells with the `TableRules` that turn it into typed columns. All
parts of a table share those rules, and so have one schema, but for the columns in which only some
have limits. A `LoadedPart` is typed already.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Protocol

import polars as pl

from uelm.columns.limits import stacked
from uelm.columns.rules import Rule
from uelm.files.echo import Echo, Form, echo_stored, echo_text
from uelm.files.formats.raw import Cells, Chunk, Shortcut
from uelm.messages import InputError

_MOST_LOADERS = 8  # parts in memory at once, beside the frames that they become


class Part(Protocol):
    """Some consecutive rows of a table. It can be pickled, and loaded alone in any process."""

    def load(self) -> pl.DataFrame: ...


@dataclass(frozen=True)
class TableRules:
    """All that it takes to turn raw cells into the table."""

    present: Sequence[Rule]  # the file's columns
    absent: Sequence[Rule]  # a model's columns that the file lacks
    empty: Sequence[int]  # the unnamed columns that were left out because they seemed empty
    shortcut: Shortcut  # the columns of numbers that the format may parse itself

    def apply(self, cells: Cells) -> pl.DataFrame:
        """Turn raw cells into typed columns. The absent columns come last, as holes."""
        for position in self.empty:
            _check_empty(cells, position)
        columns = [_typed(cells, rule) for rule in self.present]
        holes = pl.repeat(None, len(cells.rows), dtype=pl.String, eager=True)
        return pl.DataFrame(columns + [rule.apply(holes) for rule in self.absent])

    def echo(self, cells: Cells, frame: pl.DataFrame, forms: Mapping[str, Form]) -> Echo:
        """Prepare raw cells for being written out. ``frame`` is what `apply` made of them."""
        values = []
        texts = {}
        for rule in self.present:
            original = (cells.stored or cells.columns)[rule.position]
            read = frame[rule.name]
            if cells.stored or original.dtype != pl.String:
                values.append(echo_stored(original, read, rule))
            else:
                column, text = echo_text(original, read, rule, forms[rule.name])
                values.append(column)
                texts[rule.name] = text
        return Echo(pl.DataFrame(values), texts, forms)


@dataclass(frozen=True)
class StoredPart:
    """Rows that stay raw, in their file or in memory, until they are asked for."""

    chunk: Chunk
    rules: TableRules
    forms: Mapping[str, Form] = field(default_factory=dict)  # only an echo needs them

    def load(self) -> pl.DataFrame:
        return self.rules.apply(self.chunk.cells(self.rules.shortcut))

    def load_with_echo(self) -> tuple[pl.DataFrame, Echo]:
        """Return the rows as they are read, and as they are to be written out again."""
        cells = self.chunk.cells(Shortcut())  # A real shortcut would lose the numbers' text.
        frame = self.rules.apply(cells)
        return frame, self.rules.echo(cells, frame, self.forms)


@dataclass(frozen=True)
class LoadedPart:
    """Rows that are typed already, and in memory."""

    frame: pl.DataFrame

    def load(self) -> pl.DataFrame:
        return self.frame


def _typed(cells: Cells, rule: Rule) -> pl.Series:
    """Apply one column's rule, and place any error by its file, row and column."""
    try:
        return rule.apply(cells.columns[rule.position])
    except InputError as error:
        # In a table with no names, a first row that does not fit may be a header or a title.
        if rule.name == f"column_{rule.position + 1}" and not error.row:
            error.remedy += "; if the row is not data, see {header} and {skip_rows}"
        place = f"row {cells.rows[error.row or 0]}"
        raise replace(error, file=cells.file, place=place, column=rule.name, row=None) from None


def _check_empty(cells: Cells, position: int) -> None:
    """Refuse a value in an unnamed column that was empty in the sample."""
    rows = cells.rows.filter(cells.columns[position].is_not_null())
    if len(rows):
        raise InputError(
            "a value in a column with no name",
            "name the column, or delete the value",
            file=cells.file,
            place=f"row {rows[0]}, column {position + 1}",
        )


def load_all(parts: Sequence[Part]) -> pl.DataFrame:
    """Load the parts on several threads, and stack them in order."""
    # polars spreads the parsing over the cores, and threads overlap the steps around it.
    with ThreadPoolExecutor(min(pl.thread_pool_size(), _MOST_LOADERS)) as pool:
        frames: list[pl.DataFrame] = list(pool.map(lambda part: part.load(), parts))
    return stacked(frames)
