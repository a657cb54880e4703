"""An estimator's answers about a Dask table, as lazy Dask arrays."""

import copy
import datetime as dt
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from operator import call, getitem, itemgetter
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
Arrays = list[NDArray[Any]]  # what a method returns: one array, or those of a tuple


def lazily(
    method: Callable[..., Answer], X: Any, example: Table, model: Model, *options: Any
) -> Answer:
    """Map a bound method over the blocks of X. ``example`` has the same columns, in memory."""
    # The copy is safe from a later fit, and leaves it to Dask to keep the cores busy.
    estimator = copy.copy(cast(Any, method).__self__).set_params(n_jobs=1)
    # One row of holes tells the answer's shape, and whether the options are valid.
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        blank = Table(_blank_row(model), example.names)
        probe = getattr(estimator, method.__name__)(blank, *options)
    no_rows = [array[:0] for array in _listed(probe)]
    question = shared(_Question(estimator, method.__name__, options, no_rows))

    blocks = blocks_of(X)
    if model.memory:
        turns = _in_turn(shared(model), blocks)
        answers = [task(_answer_turn, question, turn, k) for k, turn in enumerate(turns)]
    else:
        answers = [task(call, question, block, k) for k, block in enumerate(blocks)]

    if is_frame(X):
        # A log's partition cannot be answered alone, so its rows look their answers up.
        answerer = _lookup(blocks, answers) if model.memory else question
        arrays = _frame_arrays(X, answers, answerer, no_rows)
    else:
        arrays = _arrays(answers, X.chunks[0], no_rows)
    return cast(Answer, tuple(arrays) if isinstance(probe, tuple) else arrays[0])


@dataclass(frozen=True, eq=False)
class _Question:
    """A method of a fitted estimator with its options, to call on one block after another."""

    estimator: Any
    method: str
    options: tuple[Any, ...]
    no_rows: Arrays  # the answer to an empty block

    def __call__(self, block: Any, position: int | None = None) -> Arrays:
        if not len(block):
            return self.no_rows
        with _in_partition(position):
            return _listed(getattr(self.estimator, self.method)(block, *self.options))


def _listed(answer: Any) -> Arrays:
    return list(answer) if isinstance(answer, tuple) else [answer]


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


def _answer_turn(question: _Question, turn: _Turn, position: int) -> Arrays:
    if turn.is_empty or turn.part is None:
        return question.no_rows
    estimator = copy.copy(question.estimator)
    estimator._model = replace(estimator._model, memory=turn.part.memory)
    arrays = replace(question, estimator=estimator)(turn.part.table, position)
    return [array[turn.part.own] for array in arrays]


class _AnswersByRow:
    """The answers to a whole log, found by a hash of the row, which holds its series and time."""

    def __init__(self, *blocks: tuple[NDArray[np.uint64], Arrays]) -> None:
        hashes, answers = zip(*blocks, strict=True)
        self.hashes, rows = np.unique(np.concatenate(hashes), return_index=True)
        self.arrays = [np.concatenate(pieces)[rows] for pieces in zip(*answers, strict=True)]

    def __call__(self, block: Any) -> Arrays:
        hashes = _row_hashes(block)
        rows = np.searchsorted(self.hashes, hashes)
        if (rows == len(self.hashes)).any() or (self.hashes[rows] != hashes).any():
            raise ValueError("The cells of X change each time that it is computed; persist() it.")
        return [array[rows] for array in self.arrays]


def _lookup(blocks: list[Delayed], answers: list[Delayed]) -> Delayed:
    hashed = [task(_hashed, block, answer) for block, answer in zip(blocks, answers, strict=True)]
    return task(_AnswersByRow, *hashed)


def _hashed(block: Any, answer: Arrays) -> tuple[NDArray[np.uint64], Arrays]:
    return _row_hashes(block), answer


def _row_hashes(block: Any) -> NDArray[np.uint64]:
    from pandas.util import hash_pandas_object

    return np.asarray(hash_pandas_object(block, index=False))


@contextmanager
def _in_partition(position: int | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:  # it counts rows from the start of the block
        partition = "a partition" if position is None else f"partition {position}"
        raise ValueError(f"In {partition} of X: {error}") from None


def _frame_arrays(X: Any, answers: list[Delayed], answerer: Delayed, no_rows: Arrays) -> list[Any]:
    """Arrays that can be assigned to a frame, for which ``answerer`` answers any rows of X."""
    from uelm.engine.dask_columns import answers_by_partition, assignable, is_shuffled

    # What is computed from these arrays is a plain one, which Dask joins to a frame by position.
    # After a shuffle that would be wrong, and one chunk too many makes Dask refuse it.
    if is_shuffled(answers[0]):
        answers = [*answers, shared(no_rows)]
    arrays = _arrays(answers, [np.nan] * len(answers), no_rows)
    by_partition = answers_by_partition(X, answerer)
    return [assignable(array, by_partition, itemgetter(i)) for i, array in enumerate(arrays)]


def _arrays(answers: list[Delayed], lengths: Sequence[float], no_rows: Arrays) -> list[Any]:
    """A Dask array for each of the arrays in an answer, with a chunk for each block."""
    import dask.array as da

    arrays = []
    for i, empty in enumerate(no_rows):
        chunks = [
            da.from_delayed(task(getitem, answer, i), (n_rows, *empty.shape[1:]), meta=empty)
            for answer, n_rows in zip(answers, lengths, strict=True)
        ]
        arrays.append(da.concatenate(chunks))
    return arrays
