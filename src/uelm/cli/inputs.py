"""Reading a table for a saved model, to predict it or to recalibrate on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from uelm.cli import console
from uelm.cli.dataset import announce, count_kept, take_census
from uelm.cli.options import Reading
from uelm.cli.problem import Problem
from uelm.cli.saved import SavedModel
from uelm.encoding.table import Table, as_array
from uelm.files import Scan, TableError, resolve_column, scan
from uelm.files.names import counted, listed, quoted
from uelm.files.parts import LoadedPart


@dataclass(frozen=True)
class Inputs:
    """Where a model's columns are in one table."""

    saved: SavedModel
    sources: tuple[str | None, ...]  # None for a column that the model does not use
    absent: tuple[str, ...]

    def table(self, frame: pl.DataFrame) -> Table:
        holes = np.full(frame.height, np.nan)
        columns = tuple(as_array(frame[name]) if name else holes for name in self.sources)
        names = tuple(column.name for column in self.saved.columns)
        return Table(columns, names if self.saved.has_names else None)


def open_for_model(
    saved: SavedModel, data: str, reading: Reading, allow_absent: bool, targets: Sequence[str] = ()
) -> tuple[Scan, Inputs]:
    kinds = saved.kinds | dict.fromkeys(targets, saved.target_kind) if saved.has_names else None
    with console.progress("Reading"):
        options = saved.options(reading.options)
        table = scan(data, options, kinds=kinds, allow_absent=allow_absent or bool(targets))
    announce(table)
    if lacking := [name for name in table.absent if name in targets or not allow_absent]:
        raise TableError(f"lacks {listed(lacking)}, which --recalibrate needs", file=table.name)
    if table.absent:
        console.warn(f"{table.name}: lacks {listed(table.absent)}, taken as missing in every row")
    names = [c.name for c in saved.columns] if kinds else _by_position(saved, table, targets)
    sources = (name if c.is_used else None for name, c in zip(names, saved.columns, strict=True))
    return table, Inputs(saved, tuple(sources), tuple(table.absent))


def _by_position(saved: SavedModel, table: Scan, targets: Sequence[str]) -> list[str]:
    """The columns for a model that was fitted on an array."""
    found = [resolve_column(t, table.kinds, flag="--target", file=table.name) for t in targets]
    names = [name for name in table.kinds if name not in found]
    if len(names) != len(saved.columns):
        raise TableError(
            f"has {counted(len(names), 'column')}; the model was fitted without column names, "
            f"and needs exactly its {len(saved.columns)}, in their order",
            file=table.name,
        )
    for name, column in zip(names, saved.columns, strict=True):
        if column.kind == "number" and table.kinds[name] not in ("number", "boolean"):
            raise TableError(f"the model expects numbers in {quoted(name)}", file=table.name)
    console.note("the model has no column names, so columns are matched by position")
    return names


def renew_calibration(
    saved: SavedModel, labelled: str, targets: Sequence[str], reading: Reading, allow_absent: bool
) -> None:
    """Recalibrate the model in memory. Its file stays as it is."""
    if len(targets := targets or saved.target_names) != len(saved.targets):
        count = counted(len(saved.targets), "target")
        raise ValueError(f"--recalibrate needs the model's {count} named with --target")
    table, inputs = open_for_model(saved, labelled, reading, allow_absent, targets)
    found = tuple(resolve_column(name, table.kinds, flag="--target") for name in targets)
    as_text = saved.target_kind in ("category", "text")
    problem = Problem(tuple(table.kinds), found, bool(saved.classes), as_text)
    frame = pl.concat([part.load() for part in table.parts])
    kept = count_kept(table.name, [take_census(problem, LoadedPart(frame))])
    rows = problem.split(frame)
    with kept.messages(), console.progress("Recalibrating"):
        saved.estimator.recalibrate(inputs.table(rows.X), rows.y)
    console.note(f"recalibrated on {counted(kept.n_rows, 'row')}")
