"""Fill the holes of a table in a file, part by part.

Open a table for imputation, with an imputer that is learnt from it or was saved before.
"""

import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from uelm._typing import Ints
from uelm.columns.labels import are_limits
from uelm.columns.names import resolve_column
from uelm.columns.table import as_table
from uelm.columns.zones import DAY
from uelm.files.echo import Echo
from uelm.files.options import ReadOptions
from uelm.files.reading import Scan
from uelm.imputation.completion import plain_specimens
from uelm.imputation.ensemble import DrawKey, or_best_guess
from uelm.imputation.fit import fit_imputer
from uelm.imputation.imputer import Imputer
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
from uelm.options import Options
from uelm.workflow.fit import note_if_log, open_file, with_series
from uelm.workflow.matching import Names, arranged, by_position
from uelm.workflow.problem import check_weight, read_bounds, read_periods
from uelm.workflow.requests import Filling, Learning, Listener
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


_DRAW, _FILLED = "draw", "filled_"
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY}


@dataclass
class _Tally:
    """What the first draw has met."""

    counts: Counter[str] = field(default_factory=Counter)
    unfilled: dict[str, None] = field(default_factory=dict)  # columns, in their order
    findings: dict[int, InputWarning] = field(default_factory=dict)


def impute_file(job: Imputation, asked: Filling) -> Iterator[Echo]:
    """One best guess, or some numbered draws. A large file is read once for each draw."""
    table, listener, tally = job.source.table, job.source.listener, _Tally()
    longest, parts = _read_gap(asked, job.saved.model), table.echoing_parts()
    flagged = [name for name in table.used if asked.flag and name in job.source.overview.holed]
    keys = [DrawKey(asked.seed, draw) for draw in range(asked.draws or 0)]
    with naming(table.name):
        _check_new_names(table, "draws", [_DRAW] * bool(keys))
        _check_new_names(table, "flag", [_FILLED + name for name in flagged])
    groups = [parts] if job.source.ties_rows else [[part] for part in parts]
    passes = [[key] for key in keys] if len(groups) > 1 and keys else [keys]
    for own in passes:
        first_row, step = 0, f"Draw {own[0].draw + 1}" if len(passes) > 1 else "Filling holes"
        for number, group in enumerate(listener.track(step, groups, len(groups))):
            frames, echoes = zip(*(part.load_with_echo() for part in group), strict=True)
            if (frame := pl.concat(frames)).is_empty():
                continue
            with naming(table.name, partial(operator.add, first_row)):
                part_keys = [key._replace(part=number) for key in own]
                for key, filled in _fill(job, frame, part_keys, longest, tally):
                    yield _echo(Echo.joined(echoes), frame, filled, flagged, key)
            first_row += frame.height
    warn_about(finding.within(table.name) for finding in tally.findings.values())
    limits = f" and {counted(tally.counts['limits'], 'censored cell')}" * bool(
        tally.counts["limits"]
    )
    left_empty = f", and left {tally.counts['long']:,} in longer gaps" * bool(longest)
    listener.note(Note(f"filled {counted(tally.counts['holes'], 'hole')}{limits}{left_empty}"))
    if tally.unfilled:
        kept = "ids, free text and empty columns stay as they are"
        InputWarning(f"holes remain in {listed(list(tally.unfilled))}: {kept}").warn()


def _fill(
    job: Imputation,
    frame: pl.DataFrame,
    keys: Sequence[DrawKey],
    longest: tuple[float, bool] | None,
    tally: _Tally,
) -> Iterator[tuple[DrawKey | None, pl.DataFrame]]:
    """The imputer's columns, completed and under the file's names."""
    imputer = replace(job.saved.model, specimens=plain_specimens(job.saved.model.schema))
    cells = as_table(X := job.arranged(frame))
    too_long = imputer.long_gaps(cells, *longest) if longest else np.zeros(X.shape, bool)
    names = {str(j): name for j, name in enumerate(job.names) if name}
    if not keys or not keys[0].draw:
        used = frame[list(names.values())]
        tally.counts["holes"] += sum(own.null_count() for own in used) - int(too_long.sum())
        tally.counts["limits"] += sum(int(are_limits(own).sum()) for own in used)
        tally.counts["long"] += int(too_long.sum())
        offered = job.learner.columns if job.learner else []
        tally.unfilled |= dict.fromkeys(
            n for n in offered if n not in used and frame[n].has_nulls()
        )
        tally.findings = imputer.drift_warnings(cells) | tally.findings
    for key, filled in zip(
        or_best_guess(keys), imputer.complete(X, cells, keys, ~too_long), strict=True
    ):
        yield key, filled[list(names)].rename(names)


def _echo(
    echo: Echo,
    frame: pl.DataFrame,
    filled: pl.DataFrame,
    flagged: Sequence[str],
    key: DrawKey | None,
) -> Echo:
    after = frame.with_columns(filled)
    flags = [(lacks_value(frame[n]) & ~lacks_value(after[n])).alias(_FILLED + n) for n in flagged]
    echo = echo.filled(frame, filled)
    values = echo.values.hstack(flags)
    if key:
        values = values.insert_column(0, pl.lit(key.draw + 1).alias(_DRAW))
    return replace(echo, values=values)


def _check_new_names(table: Scan, option: str, names: Sequence[str]) -> None:
    if taken := [name for name in names if name in table.kinds]:
        raise InputError(f"adds a column {quoted(taken[0])}", "rename the table's", option=option)


def _read_gap(asked: Filling, imputer: Imputer) -> tuple[float, bool] | None:
    """The longest gap to fill, and whether that is in seconds."""
    if asked.max_gap is None:
        return None
    if not imputer.clock:
        raise InputError("is for a log", "pass {time} too", option="max_gap")
    if not (
        found := re.fullmatch(rf"\s*([0-9]*\.?[0-9]+)\s*({'|'.join(_SECONDS)})?\s*", asked.max_gap)
    ):
        problem = f"takes a number of steps, or a time in {', '.join(_SECONDS)}, such as 6h"
        raise InputError(f"{problem}; got {quoted(asked.max_gap)}", option="max_gap")
    return float(found[1]) * _SECONDS.get(found[2], 1), bool(found[2])
