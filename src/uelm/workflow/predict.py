"""Read a table for a saved model: to stream it through the model, or to recalibrate on it."""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np
import polars as pl

from uelm.columns.names import resolve_column
from uelm.columns.schema import Column
from uelm.columns.table import Table, as_table
from uelm.engine.cluster import workers
from uelm.files.echo import Echo
from uelm.files.options import ReadOptions
from uelm.files.parts import StoredPart
from uelm.files.reading import Scan
from uelm.messages import (
    InputError,
    InputWarning,
    Note,
    counted,
    listed,
    naming,
    quoted,
    warn_about,
)
from uelm.model.drift import Signs, drift_warnings, find_signs
from uelm.workflow.answers import answer_columns
from uelm.workflow.fit import load_rows, open_file
from uelm.workflow.problem import Problem
from uelm.workflow.requests import Listener, Questions
from uelm.workflow.saved import SavedModel

_EXPLAINED_AT_ONCE = 512  # rows; explaining is slow enough to deserve a bar that moves


@dataclass(frozen=True)
class ModelColumns:
    """Where a model's columns are in one table."""

    saved: SavedModel
    names: tuple[str | None, ...]  # None for a column that the model does not use

    def table(self, frame: pl.DataFrame) -> Table:
        holes = pl.repeat(np.nan, frame.height, eager=True)
        found = (frame[name] if name else holes for name in self.names)
        columns = (_as_trained(*pair) for pair in zip(found, self.saved.columns, strict=True))
        return as_table(pl.DataFrame({str(j): column for j, column in enumerate(columns)}))


def _as_trained(values: pl.Series, column: Column) -> pl.Series:
    """A model whose file names no clock was given every file's dates in UTC."""
    is_unknown = column.zone is None and values.dtype == pl.Datetime
    return values.cast(pl.Datetime("us")) if is_unknown else values


@dataclass(frozen=True)
class Predictor:
    saved: SavedModel
    reading: ReadOptions
    listener: Listener
    allow_absent: bool = False

    def recalibrated(self, labelled: str, targets: Sequence[str]) -> Self:
        """The model's file stays as it is."""
        saved = self.saved
        if len(targets := targets or saved.target_names) != len(saved.targets):
            count = counted(len(saved.targets), "target")
            raise InputError(f"the model has {count}", "it must be named with {target}")
        table, columns = self._open(labelled, targets)
        found = tuple(resolve_column(name, table.kinds, "target") for name in targets)
        problem = Problem(found, found, saved.model.target.task, saved.target_kind == "category")
        rows, kept = load_rows(table, problem, self.listener)
        self.listener.step("Recalibrating")
        with kept.naming():
            X = columns.table(table.frame.filter(problem.usable(table.frame)))
            model = saved.model.recalibrated(saved.model.schema.read(X), rows.y)
        self.listener.note(Note(f"recalibrated on {counted(kept.n_rows, 'row')}"))
        return replace(self, saved=replace(saved, model=model))

    def predict(self, data: str, asked: Questions, scheduler: str | None) -> Iterator[Echo]:
        """The table with its answers, part by part. Then warn about rows unlike training's."""
        model, signs = self.saved.model, []
        if asked.coverage is not None:  # too few rows may have calibrated it to promise this much
            model.calibration.conformal.thresholds(np.zeros(1, np.intp), asked.coverage)
        table, columns = self._open(data)
        parts = table.echoing_parts(_EXPLAINED_AT_ONCE if asked.explain else None)
        with workers(scheduler) as pool, naming(table.name):
            results = pool.map(partial(_predict_part, columns, asked), parts)
            for echo, own in filter(None, self.listener.track("Predicting", results, len(parts))):
                signs.append(own)
                yield echo
        present = [None if name in table.absent else name for name in columns.names]
        findings = drift_warnings(model.profile, reduce(operator.add, signs), present)
        warn_about(finding.within(table.name) for finding in findings)

    def _open(self, data: str, targets: Sequence[str] = ()) -> tuple[Scan, ModelColumns]:
        saved, listener = self.saved, self.listener
        kinds = saved.kinds | dict.fromkeys(targets, saved.target_kind)
        expected = kinds if saved.has_feature_names else None
        choices = {"allow_absent": self.allow_absent or bool(targets), "targets": saved.quantities}
        table = open_file(data, saved.options(self.reading), listener, kinds=expected, **choices)
        names = [column.name for column in saved.columns]
        with naming(table.name):
            if lacking := [n for n in table.absent if n in targets or not self.allow_absent]:
                raise InputError(f"lacks {listed(lacking)}", "{recalibrate} needs that")
            names = names if expected else _by_position(saved, table, targets, listener)
        if table.absent:
            problem = f"lacks {listed(table.absent)}, taken as missing in every row"
            InputWarning(problem, file=table.name).warn()
        used = (name if c.is_used else None for name, c in zip(names, saved.columns, strict=True))
        return table, ModelColumns(saved, tuple(used))


def _by_position(
    saved: SavedModel, table: Scan, targets: Sequence[str], listener: Listener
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


def _predict_part(
    columns: ModelColumns, asked: Questions, part: StoredPart
) -> tuple[Echo, Signs] | None:
    (frame, echo), model = part.load_with_echo(), columns.saved.model
    if frame.is_empty():
        return None
    cells = model.schema.read(table := columns.table(frame))
    shown = echo.values
    answers = answer_columns(columns.saved, cells, columns.names, asked)
    added = [own.alias(asked.prefix + own.name) for own in answers]
    [(name, count)] = Counter([*shown.columns, *(own.name for own in added)]).most_common(1)
    if count > 1:
        raise InputError(
            f"the output would have two columns named {quoted(name)}",
            "set the added ones apart, as with {prefix:new_}",
        )
    return Echo(shown.hstack(added), echo.texts), find_signs(
        model.schema, model.profile, table, cells
    )
