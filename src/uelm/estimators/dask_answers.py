"""An estimator's answers about a Dask table, as lazy Dask arrays."""

import copy
import datetime as dt
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from operator import call, getitem
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from uelm.columns.table import Table, as_table
from uelm.engine.dask_rows import Delayed, shared, task
from uelm.estimators.dask_tables import blocks_of, is_frame
from uelm.messages import InputWarning
from uelm.model.model import Model
from uelm.model.parts import LogPart, next_part

Answer = TypeVar("Answer")


def lazily(
    method: Callable[..., Answer], X: Any, example: Table, model: Model, *options: Any
) -> Answer:
    """Map a bound method over the blocks of X. ``example`` has the same columns, in memory."""
    # The copy is safe from a later fit, and leaves it to Dask to keep the cores busy.
    estimator = copy.copy(cast(Any, method).__self__).set_params(n_jobs=1)
    method = getattr(estimator, method.__name__)
    # One row of holes tells the answer's shape, and whether the options are valid.
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        probe = method(Table(_blank_row(model), example.names), *options)
    on_workers, blocks = shared(partial(_answer, method, options, probe)), blocks_of(X)
    blocks = _in_turn(shared(model), blocks) if model.memory else blocks
    answers = [task(call, on_workers, k, block) for k, block in enumerate(blocks)]
    lengths = [np.nan] * len(answers) if is_frame(X) else X.chunks[0]
    if not isinstance(probe, tuple):
        return cast(Answer, _as_array(answers, lengths, probe))
    arrays = (
        _as_array([task(getitem, answer, i) for answer in answers], lengths, like)
        for i, like in enumerate(probe)
    )
    return cast(Answer, tuple(arrays))


def _blank_row(model: Model) -> tuple[NDArray[Any], ...]:
    """Holes, but for a time and a series where a log needs them."""
    row: list[NDArray[Any]] = [np.full(1, np.nan)] * len(model.schema.columns)
    for j in model.clock_columns:
        kind = model.schema.columns[j].kind
        row[j] = np.array([{"date": np.datetime64(0, "s"), "time": dt.time()}.get(kind, 0.0)])
    return tuple(row)


class _Turn(NamedTuple):
    part: LogPart | None  # the latest that has rows
    is_empty: bool


def _in_turn(model: Delayed, blocks: list[Delayed]) -> list[Delayed]:
    """Only the filter passes from block to block. The networks still run side by side."""
    tables = [task(_stamped, model, k, block) for k, block in enumerate(blocks)]
    turns: list[Delayed] = []
    for k, (rows, later) in enumerate(zip_longest(tables, tables[1:])):
        turns.append(task(_take_turn, model, k, turns[-1] if k else None, rows, later))
    return turns


def _stamped(model: Model, position: int, block: Any) -> Table | None:
    if not len(block):
        return None
    with _in_partition(position):
        model.stamps(table := as_table(block))
    return table


def _take_turn(
    model: Model, position: int, earlier: _Turn | None, rows: Table | None, later: Table | None
) -> _Turn:
    part = earlier and earlier.part
    with _in_partition(position):
        return _Turn(next_part(model, part, rows, later) if rows else part, not rows)


def _answer(
    method: Callable[..., Any], options: tuple[Any, ...], probe: Any, position: int, block: Any
) -> Any:
    if block.is_empty if isinstance(block, _Turn) else not len(block):
        return _rows_of(probe, slice(0))
    with _in_partition(position):
        if not (isinstance(block, _Turn) and (part := block.part)):
            return method(block, *options)
        estimator = copy.copy(cast(Any, method).__self__)
        estimator._model = replace(estimator._model, memory=part.memory)
        return _rows_of(getattr(estimator, method.__name__)(part.table, *options), part.own)


def _rows_of(answer: Any, rows: slice) -> Any:
    return [part[rows] for part in answer] if isinstance(answer, tuple) else answer[rows]


@contextmanager
def _in_partition(position: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:  # it counts rows from the start of the block
        raise ValueError(f"In partition {position} of X: {error}") from None


def _as_array(blocks: list[Delayed], lengths: list[float], like: NDArray[Any]) -> Any:
    import dask.array as da

    pieces = [
        da.from_delayed(block, (n_rows, *like.shape[1:]), meta=like[:0])
        for block, n_rows in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(pieces)
