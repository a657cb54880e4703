"""A log's rows in order and in memory, wherever they live, and the blocks that are held out."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema, infer_schema
from uelm.columns.table import Table
from uelm.dynamics.clock import MANY_SERIES, Clock, Moments, Stamps, find_clock
from uelm.engine.rows import Batch, Rows, refuse_bad_weights, weights_of
from uelm.messages import InputError
from uelm.options import Options
from uelm.training.folds import MOST_HELD_ROWS

_MOST_CELLS = 20_000_000  # of a log, that a fit holds in memory
_STRETCHES = 16  # that stand for a longer log
_TYPED_ROWS = 20_000  # that tell what the clock's columns hold
_PERIODS = 6  # of the forward validation
_FIRST_PERIODS = 2  # which are only learnt from


class LogRows(NamedTuple):
    """By series, and then by time."""

    n_rows: int  # of the whole table
    indices: Ints  # in it
    batch: Batch
    schema: Schema
    clock: Clock
    stamps: Stamps


def gather_log(rows: Rows, options: Options) -> LogRows:
    n_rows = rows.reduce(_count, operator.add)
    indices, most = np.arange(n_rows), _MOST_CELLS // len(rows.take(np.arange(1)).X.columns)
    if n_rows > most:
        some = rows.take(indices[:: n_rows // _TYPED_ROWS + 1]).X
        clock = _find_clock(schema := infer_schema(some, options), some, options)
        instants = np.concatenate(rows.reduce(partial(_instants, schema, clock), operator.iadd))
        from_last = np.argsort(instants, kind="stable")[::-1]
        indices = np.sort(from_last[indices % (n_rows // _STRETCHES + 1) < most // _STRETCHES])
    batch = rows.take(indices)
    clock = _find_clock(schema := infer_schema(batch.X, options), batch.X, options)
    moments = Moments.of(stamps := clock.stamps(schema, batch.X))
    order = np.argsort(moments.of_row, kind="stable")
    return LogRows(
        n_rows, indices[order], batch[order], schema, clock.fitted(moments), stamps.where(order)
    )


def _find_clock(schema: Schema, table: Table, options: Options) -> Clock:
    if clock := find_clock(schema, table, options):
        return clock
    raise InputError(
        "needs a column that orders each series' rows", "pass {time} too", option="series"
    )


def _count(start: int, batch: Batch) -> int:
    refuse_bad_weights(weights_of(batch), start)
    return len(batch)


def _instants(schema: Schema, clock: Clock, start: int, batch: Batch) -> list[Floats]:
    return [clock.stamps(schema, batch.X, start).instants]


class Blocks(NamedTuple):
    """Labelled rows that are held out together, since neighbouring rows give each other away."""

    codes: Ints
    are_series: bool  # or stretches of time
    splits: list[tuple[Mask, Mask]]  # for choosing the history


def cut_blocks(stamps: Stamps, n_networks: int, side_by_side: bool) -> Blocks:
    ranks = np.searchsorted(np.sort(stamps.instants), stamps.instants) / len(stamps.instants)
    n_blocks = max(n_networks, 4, len(ranks) // (2 * MOST_HELD_ROWS))
    are_series = len(np.unique(stamps.series)) >= MANY_SERIES and not side_by_side
    if are_series:
        codes, hands = stamps.series, stamps.series % (_PERIODS - _FIRST_PERIODS)
        splits = [(hands != k, hands == k) for k in np.unique(hands)]
    else:
        codes, periods = (ranks * n_blocks).astype(np.intp), (ranks * _PERIODS).astype(np.intp)
        splits = [(periods < k, periods == k) for k in range(_FIRST_PERIODS, _PERIODS)]
    if not np.ptp(codes):  # all labels are of one time
        codes = np.arange(len(codes))
    return Blocks(codes, are_series, [(a, b) for a, b in splits if a.sum() > 1 and b.any()])
