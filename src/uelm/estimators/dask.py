"""Dask arrays and frames: as training rows, and as tables that get lazy answers.

`dask_rows` matches the targets, weights and groups to the blocks of X, for a fit. `lazily` maps an
estimator's method over those blocks. Dask itself is imported only once a Dask table is given.
"""

import copy
import datetime as dt
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, islice, pairwise, zip_longest
from operator import call, getitem, itemgetter
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from uelm.columns.table import Table, as_array, as_table
from uelm.engine.dask_rows import (
    Client,
    DaskRows,
    Delayed,
    check_releases,
    compute,
    overlaps,
    shared,
    task,
)
from uelm.estimators.arguments import check_has_target, check_targets, make_batch
from uelm.logs.model import LogModel
from uelm.logs.parts import LogPart, next_part
from uelm.messages import InputWarning
from uelm.model.model import Model

Convert = Callable[[Any], NDArray[Any]]


def is_dask(value: object) -> bool:
    """Whether this is a Dask array, frame or series. Asking does not import Dask."""
    modules = (kind.__module__ for kind in type(value).__mro__)
    return any(module.startswith(("dask.array.", "dask.dataframe.")) for module in modules)


def in_memory(value: Any) -> Any:
    """The computed value of a Dask collection; anything else as it is."""
    return value.compute() if is_dask(value) else value


def is_frame(collection: Any) -> bool:
    """Whether a Dask collection is a frame or a series, and not an array."""
    return type(collection).__module__.startswith("dask.dataframe.")


def blocks_of(collection: Any) -> list[Delayed]:
    """Consecutive rows, with all their columns."""
    # Optimised one by one, X and y would each run a shuffle that they share, in different orders.
    if is_frame(collection):
        return list(collection.to_delayed(optimize_graph=False))
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def example_of(X: Any) -> Any:
    """A small table in memory that has the columns of X."""
    if X.ndim != 2 or not (is_frame(X) or np.isfinite(X.shape[1])):
        raise ValueError("Expected a 2D table with a known number of columns.")
    return X._meta_nonempty if is_frame(X) else np.zeros((1, X.shape[1]))


class _Argument(NamedTuple):
    """One argument of a fit, in blocks of consecutive rows."""

    blocks: list[Delayed]
    starts: list[int]  # each block's first row, and then the number of rows

    def between(self, start: int, stop: int, convert: Convert) -> Delayed:
        pieces = (
            task(partial(_piece, convert, rows), self.blocks[k])
            for k, rows in overlaps(self.starts, start, stop)
        )
        return task(_join, *pieces)


def dask_rows(X: Any, y: Any, weights: Any, groups: Any, *, classify: bool) -> DaskRows:
    """The other arguments, lazy or in memory, are matched to the rows of X by position."""
    as_table(example_of(X))  # refuses wrong columns before anything is computed
    check_has_target(y)
    client = _default_client()
    if client:
        check_releases(client)
    others = _measure({"X": X, "y": y, "sample_weight": weights, "groups": groups}, client)
    table = others.pop("X")
    parts = []
    lengths = []
    for block, (start, stop) in zip(table.blocks, pairwise(table.starts), strict=True):
        if start < stop:
            pieces = {
                name: other.between(start, stop, _converter(name, classify))
                for name, other in others.items()
            }
            columns = map(pieces.get, ("y", "sample_weight", "groups"))
            parts.append(task(partial(make_batch, classify=classify), block, *columns))
            lengths.append(stop - start)
    return DaskRows(parts, lengths, client)


def lazy_lifetimes(y: Any) -> Any:
    """A Dask collection of an event and a time, as two columns with the event first.

    The order is settled here for all blocks, since a few rows alone may not tell it.
    """
    import dask.array as da

    if not is_frame(y) and y.dtype.names:
        y = da.stack([y[field] for field in y.dtype.names], axis=1)
    if y.ndim != 2 or y.shape[1] != 2:
        raise ValueError("y must be a record array or two columns, of the event and the time.")
    first, second = np.asarray(y.max(axis=0).compute())
    if isinstance(first, str) or isinstance(second, str) or first <= max(second, 1):
        return y
    return y[list(y.columns[::-1])] if is_frame(y) else y[:, ::-1]


def _default_client() -> Client:
    try:
        return sys.modules["distributed"].get_client()
    except (KeyError, ValueError):
        return None


def _measure(given: dict[str, Any], client: Client) -> dict[str, _Argument]:
    """Count the rows of every block in one round. A cluster keeps the blocks from here on."""
    blocks = {name: _blocks(name, value) for name, value in given.items() if value is not None}
    flat = list(chain(*blocks.values()))
    flat = client.persist(flat, optimize_graph=False) if client else flat
    counted = zip(flat, compute([task(len, block) for block in flat], client), strict=True)
    measured: dict[str, _Argument] = {}
    for name, argument in blocks.items():
        kept, lengths = zip(*islice(counted, len(argument)), strict=True)
        measured[name] = _Argument(list(kept), [0, *accumulate(lengths)])
        if sum(lengths) != measured["X"].starts[-1]:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {measured['X'].starts[-1]} rows, "
                f"and {name} has {sum(lengths)}."
            )
    return measured


def _blocks(name: str, value: Any) -> list[Delayed]:
    if not isinstance(value, Sized) or getattr(value, "ndim", 1) == 0:
        raise ValueError(f"With a Dask table, {name} needs one entry for each row; got {value!r}.")
    return blocks_of(value) if is_dask(value) else [shared(value)]


def _converter(name: str, classify: bool) -> Convert:
    return partial(check_targets, classify=classify) if name == "y" else as_array


def _piece(convert: Convert, rows: slice, block: Any) -> NDArray[Any]:
    return convert(getattr(block, "iloc", block)[rows])


def _join(*pieces: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate(pieces)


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
        blank = Table(_blank_row(model), example.names, index_names=example.index_names)
        probe = getattr(estimator, method.__name__)(blank, *options)
    no_rows = [array[:0] for array in _listed(probe)]
    question = shared(_Question(estimator, method.__name__, options, no_rows))

    blocks = blocks_of(X)
    is_log = isinstance(model, LogModel)
    if is_log:
        turns = _in_turn(shared(model), blocks)
        answers = [task(_answer_turn, question, turn, k) for k, turn in enumerate(turns)]
    else:
        answers = [task(call, question, block, k) for k, block in enumerate(blocks)]

    if is_frame(X):
        # A log's partition cannot be answered alone, so its rows look their answers up.
        answerer = _lookup(blocks, answers) if is_log else question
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
    """Where a log's filter stands after one block."""

    part: LogPart | None  # the latest that has rows
    is_empty: bool


def _in_turn(model: Delayed, blocks: list[Delayed]) -> list[Delayed]:
    """Only the filter passes from block to block. The networks still run side by side."""
    tables = [task(_stamped, model, k, block) for k, block in enumerate(blocks)]
    turns: list[Delayed] = []
    for k, (rows, later) in enumerate(zip_longest(tables, tables[1:])):
        turns.append(task(_take_turn, model, k, turns[-1] if k else None, rows, later))
    return turns


def _stamped(model: LogModel, position: int, block: Any) -> Table | None:
    if not len(block):
        return None
    with _in_partition(position):
        table = as_table(block, model.schema.index_names)
        model.memory.dynamics.clock.stamps(model.schema, table)  # refuses a row without a time
    return table


def _take_turn(
    model: LogModel, position: int, earlier: _Turn | None, rows: Table | None, later: Table | None
) -> _Turn:
    part = earlier and earlier.part
    if rows:
        with _in_partition(position):
            part = next_part(model, part, rows, later)
    return _Turn(part, not rows)


def _answer_turn(question: _Question, turn: _Turn, position: int) -> Arrays:
    if turn.is_empty or turn.part is None:
        return question.no_rows
    estimator = copy.copy(question.estimator)
    estimator._model = replace(estimator._model, memory=turn.part.memory)
    arrays = replace(question, estimator=estimator)(turn.part.table, position)
    return [array[turn.part.asked] for array in arrays]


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
