"""Open a table for imputation, with an imputer that is learnt from it or was saved before."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from uelm._typing import Ints
from uelm.columns.labels import are_limits
from uelm.columns.names import resolve_column
from uelm.columns.table import as_table
from uelm.files.options import ReadOptions
from uelm.files.reading import Scan
from uelm.imputation.fit import fit_imputer
from uelm.imputation.imputer import Imputer
from uelm.messages import InputError, InputWarning, Note, listed, naming, warn_about
from uelm.options import Options
from uelm.workflow.assignments import read_bounds, read_periods
from uelm.workflow.fit import open_file
from uelm.workflow.logs import note_if_log, with_series
from uelm.workflow.matching import Names, arranged, by_position
from uelm.workflow.problem import check_weight
from uelm.workflow.requests import Learning, Listener
from uelm.workflow.saved import SavedImputer, reading_notes

# Each mixture takes its own sample of these, and only a log or subjects need every row.
_MOST_ROWS, _MOST_CELLS = 100_000, 10_000_000


class Overview(NamedTuple):
    """What one pass over a table finds."""

    sample: pl.DataFrame  # in the table's order
    rows: Ints  # of the sample, in the table
    n_rows: int
    holed: set[str]  # the columns that have holes or limits


@dataclass(frozen=True)
class OpenTable:
    table: Scan
    ties_rows: bool  # whether a row's answer depends on others, so that all are read at once
    listener: Listener

    @cached_property
    def overview(self) -> Overview:
        parts, rng = self.table.parts, np.random.default_rng(0)
        most = None if self.ties_rows else min(_MOST_ROWS, _MOST_CELLS // len(self.table.kinds))
        sample, rows, keys = self.table.sample.clear(), np.empty(0, np.intp), np.empty(0)
        n_rows, holed = 0, set()
        for part in self.listener.track("Checking every row", parts, len(parts)):
            frame = part.load()
            holed |= {own.name for own in frame if lacks_value(own).any()}
            sample, keys = pl.concat([sample, frame]), np.append(keys, rng.random(frame.height))
            rows, n_rows = np.append(rows, n_rows + np.arange(frame.height)), n_rows + frame.height
            if most and len(rows) > most:
                kept = np.sort(np.argpartition(keys, most)[:most])
                sample, rows, keys = sample[kept], rows[kept], keys[kept]
        return Overview(sample, rows, n_rows, holed)


@dataclass(frozen=True)
class Learner:
    columns: list[str]
    weight: str | None
    orders: dict[int, list[str]]  # of the columns that the file stores as ordered labels
    options: Options

    def __call__(self, frame: pl.DataFrame) -> tuple[Imputer, list[InputWarning]]:
        table = replace(as_table(frame[self.columns]), orders=self.orders)
        weights = (
            frame[self.weight].cast(pl.Float64).fill_null(0).to_numpy() if self.weight else None
        )
        return fit_imputer(table, self.options, weights)


@dataclass(frozen=True)
class Imputation:
    """A table, and the imputer for it."""

    source: OpenTable
    saved: SavedImputer
    names: Names
    learner: Learner | None = None  # None for an imputer that was saved before

    def arranged(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The imputer's columns, with labels as plain text."""
        own = arranged(frame, self.names, self.saved.columns)
        return own.cast({pl.Categorical: pl.String})


def lacks_value(column: pl.Series) -> pl.Series:
    return column.is_null() | are_limits(column)


def learn_imputer(
    data: str, reading: ReadOptions, asked: Learning, seed: int, listener: Listener
) -> Imputation:
    reading = with_series(reading, asked.series)
    ties_rows = bool(asked.time or asked.series)  # then a row with neither has no place
    table = open_file(data, reading, listener, drop=asked.drop, keeps_empty_rows=not ties_rows)
    if not ties_rows:
        note_if_log(
            table.sample[table.used], listener, "to fill its gaps from both sides, pass {time}"
        )
    with naming(table.name):
        learner = _learner(table, reading, asked, seed)
    source = OpenTable(table, ties_rows, listener)
    sample, rows, n_rows, _ = source.overview
    if len(rows) < n_rows:
        listener.note(Note(f"learning from {len(rows):,} of {n_rows:,} rows, drawn at random"))
    listener.step("Learning the columns")
    with naming(table.name, rows.item):
        imputer, findings = learner(sample)
    warn_about(finding.within(table.name, rows.item) for finding in findings)
    saved = SavedImputer(imputer, learner.options.to_arguments(), notes=reading_notes(table))
    return Imputation(source, saved, _used(saved, learner.columns), learner)


def apply_imputer(
    data: str, reading: ReadOptions, saved: SavedImputer, listener: Listener
) -> Imputation:
    kinds = saved.kinds if saved.has_feature_names else None
    table = open_file(
        data,
        saved.options(reading),
        listener,
        kinds=kinds,
        allow_absent=True,
        training=saved.training(),
        keeps_empty_rows=not saved.model.ties_rows,
    )
    with naming(table.name):
        if table.absent:
            raise InputError(f"lacks {listed(table.absent)}", "add it, even if it is empty")
        names = (
            [c.name for c in saved.columns] if kinds else by_position(saved, table, (), listener)
        )
    return Imputation(OpenTable(table, saved.model.ties_rows, listener), saved, _used(saved, names))


def _used(saved: SavedImputer, names: list[str]) -> Names:
    return [name if own.is_used else None for name, own in zip(names, saved.columns, strict=True)]


def _learner(table: Scan, reading: ReadOptions, asked: Learning, seed: int) -> Learner:
    weight = asked.weight and resolve_column(asked.weight, table.used, "weight")
    check_weight(table, weight)
    if not (columns := [name for name in table.used if name != weight]):
        raise InputError("no column is left to fill")
    declared = {resolve_column(own, table.kinds, "categorical") for own in reading.categorical}
    options = Options(
        seed=seed,
        categorical_features=[name for name in columns if name in declared],
        time=asked.time,
        series=asked.series,
        periods=read_periods(asked.period, columns),
        outliers="keep" if asked.keep_outliers else "auto",
        bounds=read_bounds(asked.bounds, columns) or None,
    )
    orders = {j: table.orders[name] for j, name in enumerate(columns) if name in table.orders}
    return Learner(columns, weight, orders, options)
