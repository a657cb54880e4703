"""Open a table for a saved model, and find the model's columns in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from uelm.columns.names import resolve_column
from uelm.columns.schema import Column
from uelm.columns.table import Table, as_table
from uelm.files.options import ReadOptions
from uelm.files.reading import Scan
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
        return as_table(arranged(frame, self.names, self.saved.columns))


def arranged(frame: pl.DataFrame, names: Names, columns: Sequence[Column]) -> pl.DataFrame:
    """The named columns, called by their positions, with holes for those that have no name."""
    holes = pl.repeat(np.nan, frame.height, eager=True)
    found = map(_as_trained, (frame[name] if name else holes for name in names), columns)
    return pl.DataFrame({str(j): column for j, column in enumerate(found)})


def _as_trained(values: pl.Series, column: Column) -> pl.Series:
    """A model whose file names no clock was given every file's dates in UTC."""
    is_unknown = column.zone is None and values.dtype == pl.Datetime
    return values.cast(pl.Datetime("us")) if is_unknown else values


@dataclass(frozen=True)
class Matcher:
    saved: SavedModel
    reading: ReadOptions
    listener: Listener
    allow_absent: bool = False

    def open(
        self,
        data: str,
        targets: Sequence[str] = (),
        *,
        may_lack_targets: bool = False,
        keeps_empty_rows: bool = False,
    ) -> tuple[Scan, ModelColumns]:
        saved, listener = self.saved, self.listener
        kinds = saved.kinds | dict.fromkeys(targets, saved.target_kind)
        expected = kinds if saved.has_feature_names else None
        table = open_file(
            data,
            saved.options(self.reading),
            listener,
            kinds=expected,
            allow_absent=self.allow_absent or bool(targets),
            targets=saved.quantities,
            keeps_empty_rows=keeps_empty_rows,
            training=saved.training(targets),
        )
        names, absent = [column.name for column in saved.columns], table.absent
        with naming(table.name):
            if not may_lack_targets and (lacking := [n for n in absent if n in targets]):
                raise InputError(f"lacks {listed(lacking)}", "{recalibrate} needs that")
            absent = [name for name in absent if name not in targets]
            # The results of a laboratory come with nothing but their times.
            if saved.model.memory and targets and set(absent) == set(saved.measured):
                absent = []
            if absent and not self.allow_absent:
                raise InputError(f"lacks {listed(absent)}", "add it, or pass {allow_absent}")
            names = names if expected else by_position(saved, table, targets, listener)
        if absent:
            problem = f"lacks {listed(absent)}, taken as missing in every row"
            InputWarning(problem, file=table.name).warn()
        used = (name if c.is_used else None for name, c in zip(names, saved.columns, strict=True))
        return table, ModelColumns(saved, tuple(used))


def by_position(
    saved: SavedModel | SavedImputer, table: Scan, targets: Sequence[str], listener: Listener
) -> list[str]:
    """The columns for a model that was fitted on an array."""
    found = [resolve_column(t, table.kinds, "target") for t in targets]
    names = [name for name in table.kinds if name not in found]
    if len(names) != len(saved.columns):
        raise InputError(
            f"has {counted(len(names), 'column')}; the model was fitted without column names, "
            f"and needs exactly its {len(saved.columns)}, in their order",
        )
    for name, column in zip(names, saved.columns, strict=True):
        if column.kind == "number" and table.kinds[name] not in ("number", "boolean"):
            raise InputError(f"the model expects numbers in {quoted(name)}")
    listener.note(Note("the model has no column names, so columns are matched by position"))
    return names
