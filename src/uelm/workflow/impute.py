"""Opening a table whose holes are to be filled.

`learn_imputer` and `apply_imputer` open the table, with an imputer that is learnt from it or was
saved before. Either returns an `Imputation`, which `filling` carries out. With a
time or a series, a row's fills depend on other rows, so the whole table is held at once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from uelm._typing import Ints
from uelm.columns.limits import are_limits, stacked
from uelm.columns.names import resolve_column
from uelm.columns.table import as_table
from uelm.files.options import ReadOptions
from uelm.files.reading import Scan
from uelm.imputation.fit import fit_imputer
from uelm.imputation.imputer import Imputer
from uelm.messages import (
    InputError,
    InputWarning,
    Note,
    listed,
    naming,
    warn_about,
)
from uelm.options import Options
from uelm.workflow.fit import note_if_log, with_series
from uelm.workflow.gridding import open_log
from uelm.workflow.matching import Names, arranged, by_position, used_names
from uelm.workflow.problem import check_weight, read_bounds, read_periods, read_weights
from uelm.workflow.requests import Gridding, Learning, Listener
from uelm.workflow.saved import SavedImputer, reading_notes

# The size of the sample that an imputer is learnt from. Each mixture takes its own sample of that,
# and only a log or subjects need every row.
_MOST_ROWS = 100_000
_MOST_CELLS = 10_000_000


class Overview(NamedTuple):
    """What one pass over a table finds."""

    sample: pl.DataFrame  # in the table's order
    rows: Ints  # the positions in the table of the sample's rows
    n_rows: int
    incomplete: set[str]  # the columns that have holes or limits


@dataclass(frozen=True)
class OpenTable:
    """A table that is to be filled, with an overview that is taken only if it is needed."""

    table: Scan
    ties_rows: bool  # whether a row's answer depends on others, so that all are read at once
    listener: Listener

    @cached_property
    def overview(self) -> Overview:
        """A uniform sample of the rows, and the incomplete columns, from one pass.

        It is a reservoir sample: each row gets a random key, and those with the least keys stay.
        """
        parts = self.table.parts
        rng = np.random.default_rng(0)
        most = None if self.ties_rows else min(_MOST_ROWS, _MOST_CELLS // len(self.table.kinds))
        sample = self.table.sample.clear()
        rows = np.empty(0, np.intp)
        keys = np.empty(0)
        n_rows = 0
        incomplete: set[str] = set()
        for part in self.listener.track("Checking every row", parts, len(parts)):
            frame = part.load()
            incomplete |= {column.name for column in frame if lacks_value(column).any()}
            sample = stacked([sample, frame])
            keys = np.append(keys, rng.random(frame.height))
            rows = np.append(rows, n_rows + np.arange(frame.height))
            n_rows += frame.height
            if most and len(rows) > most:
                kept = np.sort(np.argpartition(keys, most)[:most])
                sample = sample[kept]
                rows = rows[kept]
                keys = keys[kept]
        return Overview(sample, rows, n_rows, incomplete)


@dataclass(frozen=True)
class Learner:
    """Fits an imputer to rows of one table. A report calls it again, with some cells hidden."""

    columns: list[str]  # that the imputer is offered
    weight: str | None
    orders: dict[int, list[str]]  # of the columns that the file stores as ordered labels
    options: Options

    def __call__(self, frame: pl.DataFrame) -> tuple[Imputer, list[InputWarning]]:
        table = replace(as_table(frame[self.columns]), orders=self.orders)
        return fit_imputer(table, self.options, read_weights(frame, self.weight))


@dataclass(frozen=True)
class Imputation:
    """A table, and the imputer for it."""

    source: OpenTable
    saved: SavedImputer
    names: Names
    learner: Learner | None = None  # None for an imputer that was saved before

    @property
    def numbers(self) -> dict[str, int]:
        """The imputer's position of each column of numbers, by the file's name. Not of angles."""
        pairs = enumerate(zip(self.names, self.saved.columns, strict=True))
        return {name: j for j, (name, column) in pairs if name and column.takes_limits}

    def arranged(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Pick the imputer's columns from a frame, with labels as plain text."""
        columns = arranged(frame, self.names, self.saved.columns)
        return columns.cast({pl.Categorical: pl.String})


def learn_imputer(
    data: str,
    reading: ReadOptions,
    gridding: Gridding,
    asked: Learning,
    listener: Listener,
    *,
    seed: int,
) -> Imputation:
    """Open a table, and learn an imputer from it or, if it is large, from a sample."""
    reading = with_series(reading, asked.series)
    ties_rows = bool(asked.time or asked.series)  # then a row with neither has no place
    # A tag's period is needed before the columns are known, so its name must be exact.
    angles = [text.rpartition("=")[0] for text in asked.period]
    periods = read_periods(asked.period, angles) if gridding.every else None
    clock = Options(time=asked.time, series=asked.series, periods=periods)
    table = open_log(
        data, reading, gridding, clock, listener, drop=asked.drop, keeps_empty_rows=not ties_rows
    )
    if not ties_rows:
        remedy = "to fill its gaps from the rows before and after, pass {time}"
        note_if_log(table.sample[table.used], listener, remedy)
    with naming(table.name):
        learner = _make_learner(table, reading, asked, seed)
    source = OpenTable(table, ties_rows, listener)
    sample, rows, n_rows, _ = source.overview
    if len(rows) < n_rows:
        listener.note(Note(f"learning from {len(rows):,} of {n_rows:,} rows, drawn at random"))
    listener.step("Learning the columns")
    with naming(table.name, rows.item):
        imputer, findings = learner(sample)
    warn_about(finding.within(table.name, rows.item) for finding in findings)
    saved = SavedImputer(imputer, learner.options.to_arguments(), notes=reading_notes(table))
    return Imputation(source, saved, used_names(learner.columns, saved.columns), learner)


def _make_learner(table: Scan, reading: ReadOptions, asked: Learning, seed: int) -> Learner:
    """Turn the flags into the columns and the options of an imputer's fit."""
    weight = resolve_column(asked.weight, table.used, "weight") if asked.weight else None
    check_weight(table, weight)
    columns = [name for name in table.used if name != weight]
    if not columns:
        raise InputError("no column is left to fill")
    declared = {resolve_column(name, table.kinds, "categorical") for name in reading.categorical}
    options = Options(
        seed=seed,
        categorical_features=[name for name in columns if name in declared],
        time=asked.time,
        series=asked.series,
        periods=read_periods(asked.period, columns),
        outliers="keep" if asked.keep_outliers else "auto",
        bounds=read_bounds(asked.bounds, columns) or None,
        analysis=asked.analysis,
    )
    orders = {j: table.orders[name] for j, name in enumerate(columns) if name in table.orders}
    return Learner(columns, weight, orders, options)


def apply_imputer(
    data: str, reading: ReadOptions, gridding: Gridding, saved: SavedImputer, listener: Listener
) -> Imputation:
    """Open a table for an imputer that was saved before, and find the imputer's columns in it."""
    kinds = saved.kinds if saved.has_feature_names else None
    table = open_log(
        data,
        saved.options(reading),
        gridding,
        saved.clock_options(saved.model.clock),
        listener,
        kinds=kinds,
        allow_absent=True,
        training=saved.training(),
        keeps_empty_rows=not saved.model.ties_rows,
    )
    with naming(table.name):
        if table.absent:
            raise InputError(f"lacks {listed(table.absent)}", "add it, even if it is empty")
        if kinds:
            names = [column.name for column in saved.columns]
        else:
            names = by_position(saved, table, (), listener)
    source = OpenTable(table, saved.model.ties_rows, listener)
    return Imputation(source, saved, used_names(names, saved.columns))


def lacks_value(column: pl.Series) -> pl.Series:
    """Mark the cells that are holes or limits."""
    return column.is_null() | are_limits(column)
