"""The pieces in which a table is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from uelm.files.cells.rules import Rule
from uelm.files.errors import CellError, TableError
from uelm.files.formats.raw import Cells, Chunk, Shortcut
from uelm.files.names import quoted


class Part(Protocol):
    """Some consecutive rows of a table. It can be pickled, and loaded alone in any process."""

    def load(self) -> pl.DataFrame: ...


@dataclass(frozen=True)
class Plan:
    """All that it takes to turn raw cells into the table."""

    rules: Sequence[Rule]
    absent: Sequence[Rule]
    """A model's columns that the file lacks."""
    empty: Sequence[int]
    """The positions of unnamed columns that were left out because they seemed empty."""
    shortcut: Shortcut

    def apply(self, cells: Cells) -> pl.DataFrame:
        for position in self.empty:
            _check_empty(cells, position)
        columns = [_typed(cells, rule) for rule in self.rules]
        holes = pl.repeat(None, len(cells.rows), dtype=pl.String, eager=True)
        return pl.DataFrame(columns + [rule.apply(holes) for rule in self.absent])


@dataclass(frozen=True)
class StoredPart:
    """Rows that stay in their file until they are asked for."""

    chunk: Chunk
    plan: Plan

    def load(self) -> pl.DataFrame:
        return self.plan.apply(self.chunk.cells(self.plan.shortcut))


@dataclass(frozen=True)
class LoadedPart:
    """Rows in memory."""

    frame: pl.DataFrame

    def load(self) -> pl.DataFrame:
        return self.frame


def _typed(cells: Cells, rule: Rule) -> pl.Series:
    try:
        return rule.apply(cells.columns[rule.position])
    except CellError as error:
        place = f"row {cells.rows[error.index]}, column {quoted(rule.name)}"
        could_be_header = rule.name == f"column_{rule.position + 1}" and not error.index
        hint = "; if the row is no data, see --header and --skip-rows" if could_be_header else ""
        raise TableError(error.problem + hint, place, cells.file) from None


def _check_empty(cells: Cells, position: int) -> None:
    rows = cells.rows.filter(cells.columns[position].is_not_null())
    if len(rows):
        problem = "a value in a column with no name; name the column, or delete the value"
        raise TableError(problem, f"row {rows[0]}, column {position + 1}", cells.file)
