"""Opening a table for a saved model, and finding the model's columns in it.

Columns are matched by name or, for a model that was fitted on an array, by position. A `Matcher`
opens the table, and its `ModelColumns` then arrange any part of it as the model expects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from uelm.columns.names import resolve_column
from uelm.columns.schema import Column
from uelm.columns.table import Table, as_table
from uelm.files.options import ReadOptions
from uelm.files.reading import Scan
from uelm.logs.model import LogModel
from uelm.messages import InputError, InputWarning, Note, counted, listed, naming, quoted
from uelm.workflow.fit import open_file
from uelm.workflow.requests import Listener
from uelm.workflow.saved import SavedImputer, SavedModel

Names = Sequence[str | None]  # the file's name of each of a model's columns, if it is used


@dataclass(frozen=True)
class ModelColumns:
    """Where a model's columns are in one table."""

    saved: SavedModel
    names: tuple[str | None, ...]  # None for a column that the model does not use

    def table(self, frame: pl.DataFrame) -> Table:
        """Arrange some of the file's rows as the table that the model reads."""
        return as_table(arranged(frame, self.names, self.saved.columns))


def arranged(frame: pl.DataFrame, names: Names, columns: Sequence[Column]) -> pl.DataFrame:
    """Pick a model's columns from a frame, in order, and call them "0", "1" and so on.

    A column whose name is `None` is all holes.
    """
    holes = pl.repeat(np.nan, frame.height, eager=True)
    by_number = {}
    for position, (name, column) in enumerate(zip(names, columns, strict=False)):
        values = frame[name] if name else holes
        by_number[str(position)] = _as_trained(values, column)
    return pl.DataFrame(by_number)


def used_names(names: Sequence[str], columns: Sequence[Column]) -> tuple[str | None, ...]:
    """Replace with `None` the name of each column that a model does not use."""
    pairs = zip(names, columns, strict=True)
    return tuple(name if column.is_used else None for name, column in pairs)


def _as_trained(values: pl.Series, column: Column) -> pl.Series:
    """Give dates in UTC, with no zone, to a model whose file records no zone for the column.

    Such a model was given every file's dates so in training.
    """
    if column.zone is None and values.dtype == pl.Datetime:
        return values.cast(pl.Datetime("us"))
    return values


@dataclass(frozen=True)
class Matcher:
    """Opens tables as a saved model's training table was read."""

    saved: SavedModel
    reading: ReadOptions  # the user's, which are laid over those that the model remembers
    listener: Listener
    allow_absent: bool = False  # an input that a file lacks is all holes, and not an error
    named_targets: Sequence[str] = ()  # the user's names for them in a table to recalibrate on

    def open(
        self,
        data: str,
        targets: Sequence[str] = (),
        *,
        may_lack_targets: bool = False,
        keeps_empty_rows: bool = False,
    ) -> tuple[Scan, ModelColumns]:
        """Scan a table, and find the model's columns in it.

        ``targets`` names the columns of labels, for a command that learns from the table.
        """
        saved = self.saved
        kinds = saved.kinds | dict.fromkeys(targets, saved.target_kind)
        expected = kinds if saved.has_feature_names else None
        table = open_file(
            data,
            saved.options(self.reading, [*saved.target_names, *self.named_targets]),
            self.listener,
            kinds=expected,
            allow_absent=self.allow_absent or bool(targets),
            targets=saved.quantities,
            keeps_empty_rows=keeps_empty_rows,
            training=saved.training(targets),
        )
        absent_targets = [name for name in table.absent if name in targets]
        absent_inputs = [name for name in table.absent if name not in targets]
        # The results of a laboratory come with nothing but their times.
        is_log = isinstance(saved.model, LogModel)
        if is_log and targets and set(absent_inputs) == set(saved.measured):
            absent_inputs = []
        with naming(table.name):
            if absent_targets and not may_lack_targets:
                raise InputError(f"lacks {listed(absent_targets)}", "{recalibrate} needs that")
            if absent_inputs and not self.allow_absent:
                raise InputError(f"lacks {listed(absent_inputs)}", "add it, or pass {allow_absent}")
            if expected:
                names = [column.name for column in saved.columns]
            else:
                names = by_position(saved, table, targets, self.listener)
        if absent_inputs:
            problem = f"lacks {listed(absent_inputs)}, taken as missing in every row"
            InputWarning(problem, file=table.name).warn()
        return table, ModelColumns(saved, used_names(names, saved.columns))


def by_position(
    saved: SavedModel | SavedImputer, table: Scan, targets: Sequence[str], listener: Listener
) -> list[str]:
    """Return the file's name for each column of a model that was fitted without names.

    The file must hold exactly the model's columns, in order, besides any ``targets``.
    """
    target_names = [resolve_column(target, table.kinds, "target") for target in targets]
    names = [name for name in table.kinds if name not in target_names]
    if len(names) != len(saved.columns):
        raise InputError(
            f"has {counted(len(names), 'column')}; the model was fitted without column names, "
            f"and needs exactly its {len(saved.columns)}, in their order",
        )
    for name, column in zip(names, saved.columns, strict=True):
        if column.written_kind == "number" and table.kinds[name] not in ("number", "boolean"):
            raise InputError(f"the model expects numbers in {quoted(name)}")
    listener.note(Note("the model has no column names, so columns are matched by position"))
    return names
