"""A log's rows in order and in memory, wherever they live, and the blocks that are held out."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema, infer_schema
from uelm.columns.table import Table
from uelm.engine.rows import Batch, Rows, refuse_bad_weights, weights_of
from uelm.logs.clock import Clock, Stamps, Timeline, find_clock
from uelm.messages import InputError
from uelm.options import Options
from uelm.training.folds import MOST_HELD_ROWS

_MOST_CELLS = 20_000_000  # of a log, that a fit holds in memory
_STRETCHES = 16  # that stand for a longer log
_TYPED_ROWS = 20_000  # that tell what the clock's columns hold
_FEWEST_BLOCKS = 4
_PERIODS = 6  # of the forward validation
_FIRST_PERIODS = 2  # which are only learnt from


class LogRows(NamedTuple):
    """The rows that a fit holds, sorted by series and then by time."""

    n_rows: int  # of the whole table
    indices: Ints  # in that table
    batch: Batch
    schema: Schema
    clock: Clock
    stamps: Stamps


def gather_log(rows: Rows, options: Options) -> LogRows:
    """Fetch and sort a log's rows: all of them or, if they are too many, some stretches of time."""
    n_rows = rows.reduce(_count, operator.add)
    n_columns = len(rows.take(np.arange(1)).X.columns)
    most_rows = _MOST_CELLS // n_columns
    if n_rows > most_rows:
        indices = _spaced_stretches(rows, n_rows, most_rows, options)
    else:
        indices = np.arange(n_rows)
    batch = rows.take(indices)
    schema, clock = _schema_and_clock(batch.X, options)
    stamps = clock.stamps(schema, batch.X)
    timeline = Timeline.of(stamps)
    order = np.argsort(timeline.of_row, kind="stable")
    return LogRows(
        n_rows, indices[order], batch[order], schema, clock.fitted(timeline), stamps.where(order)
    )


def _spaced_stretches(rows: Rows, n_rows: int, most_rows: int, options: Options) -> Ints:
    """The rows of evenly spaced stretches of time, the last of which ends with the log."""
    sample = rows.take(np.arange(0, n_rows, n_rows // _TYPED_ROWS + 1))
    schema, clock = _schema_and_clock(sample.X, options)
    instants = np.concatenate(rows.reduce(partial(_instants, schema, clock), operator.iadd))
    latest_first = np.argsort(instants, kind="stable")[::-1]
    spacing = n_rows // _STRETCHES + 1
    is_kept = np.arange(n_rows) % spacing < most_rows // _STRETCHES
    return np.sort(latest_first[is_kept])


def _schema_and_clock(table: Table, options: Options) -> tuple[Schema, Clock]:
    schema = infer_schema(table, options)
    clock = find_clock(schema, table, options)
    if clock is None:
        problem = "needs a column that orders each series' rows"
        raise InputError(problem, "pass {time} too", option="series")
    return schema, clock


def _count(start: int, batch: Batch) -> int:
    refuse_bad_weights(weights_of(batch), start)
    return len(batch)


def _instants(schema: Schema, clock: Clock, start: int, batch: Batch) -> list[Floats]:
    return [clock.stamps(schema, batch.X, start).instants]


class Blocks(NamedTuple):
    """Labelled rows that are held out together, since neighbouring rows give each other away."""

    codes: Ints  # each row's block
    are_series: bool  # or else they are stretches of time
    splits: list[tuple[Mask, Mask]]  # the rows that train and test, for choosing the history


def holds_out_series(stamps: Stamps, labelled: Ints, responses: Floats, side_by_side: bool) -> bool:
    """Whether the rows to be asked about are likely to be those of new series.

    They are if most series have ended, as batches and worn-out engines do, or if each has only one
    label, as a patient has one outcome. Otherwise the series are a fleet, whose members go on.
    """
    series = stamps.series[labelled]  # which is sorted
    if len(np.unique(series)) < _FEWEST_BLOCKS:
        return False
    label_changes = np.diff(responses, axis=0).any(axis=1) & (np.diff(series) == 0)
    is_late = stamps.instants >= np.quantile(np.unique(stamps.instants), 1 - 1 / _PERIODS)
    have_ended = len(np.unique(stamps.series[is_late])) < len(stamps.names) / 2
    return not label_changes.any() or (have_ended and not side_by_side)


def cut_blocks(stamps: Stamps, n_networks: int, are_series: bool) -> Blocks:
    """Make a block of each series, or else cut by time."""
    n_rows = len(stamps.instants)
    if are_series:
        codes = stamps.series
        folds = stamps.series % (_PERIODS - _FIRST_PERIODS)
        splits = [(folds != k, folds == k) for k in np.unique(folds)]
    else:
        share_before = np.searchsorted(np.sort(stamps.instants), stamps.instants) / n_rows
        n_blocks = max(n_networks, _FEWEST_BLOCKS, n_rows // (2 * MOST_HELD_ROWS))
        codes = (share_before * n_blocks).astype(np.intp)
        periods = (share_before * _PERIODS).astype(np.intp)
        splits = [(periods < k, periods == k) for k in range(_FIRST_PERIODS, _PERIODS)]
    if not np.ptp(codes):  # all labels are of one time
        codes = np.arange(n_rows)
    return Blocks(codes, are_series, usable_splits(splits))


def usable_splits(splits: list[tuple[Mask, Mask]]) -> list[tuple[Mask, Mask]]:
    """Those with two rows or more to train on, and one or more to test."""
    return [(train, test) for train, test in splits if train.sum() > 1 and test.any()]
