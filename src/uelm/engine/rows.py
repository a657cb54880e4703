"""Training rows as a sequence of chunks: the one seam under threads, streaming and clusters.

A pass maps each chunk to a small record, and merges the records in order. Chunks start at multiples
of `CHUNK_ROWS` wherever the rows live, so every source gives the same sums.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import partial, reduce
from typing import Any, Self, TypeVar

import numpy as np

from uelm._typing import Floats, Ints
from uelm.engine.threads import ordered_map, row_slices
from uelm.messages import Cell, InputError

CHUNK_ROWS = 8192
_OBJECT_BYTES = 64  # a short string and the pointer to it
Record = TypeVar("Record")


@dataclass(frozen=True)
class Batch:
    """Some rows of a table, with what a fit needs to know of each.

    Each field is None, an array, or a table with ``[]`` and ``concatenate``.
    """

    X: Any
    y: Any
    weights: Any = None
    groups: Any = None  # rows with one label are never split between fitting and calibrating
    times: Any = None  # calibration then predicts later rows from earlier ones

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return type(self)(*(None if value is None else value[rows] for value in self._values()))

    def __sizeof__(self) -> int:
        """Dask goes by this to decide where a task runs, and when to spill rows to disk."""
        return _count_bytes(tuple(self._values()))

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        by_field = zip(*(batch._values() for batch in batches), strict=True)
        return cls(*map(_concatenate, by_field))

    def _values(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]


def weights_of(batch: Batch) -> Floats:
    """The rows' weights, which are ones if none were given."""
    return np.ones(len(batch)) if batch.weights is None else batch.weights


def _count_bytes(value: Any) -> int:
    """Estimate the memory of the arrays in a value, looking into dataclasses and tuples."""
    if isinstance(value, np.ndarray):
        return value.size * _OBJECT_BYTES if value.dtype.hasobject else value.nbytes
    if is_dataclass(value):
        value = tuple(vars(value).values())
    return sum(map(_count_bytes, value)) if isinstance(value, tuple) else 0


def _concatenate(pieces: Sequence[Any]) -> Any:
    """Join the values that one field has in several batches."""
    first = pieces[0]
    if first is None:
        return None
    if isinstance(first, np.ndarray):
        return np.concatenate(pieces)
    return first.concatenate(pieces)


class Rows(ABC):
    """A source of rows that can be passed over more than once."""

    @abstractmethod
    def reduce(
        self, work: Callable[[int, Batch], Record], merge: Callable[[Record, Record], Record]
    ) -> Record:
        """Merge ``work(first_row, chunk)`` over all chunks. ``merge`` may reuse its first input."""

    def take(self, indices: Ints) -> Batch:
        """The rows at these rising indices."""
        return Batch.concatenate(self.reduce(partial(_pick, indices), _join))


def _pick(indices: Ints, start: int, chunk: Batch) -> list[Batch]:
    """The rows at these indices of the table that lie in a chunk whose first row is ``start``."""
    low, high = np.searchsorted(indices, [start, start + len(chunk)])
    return [chunk[indices[low:high] - start]]


def _join(first: list[Batch], second: list[Batch]) -> list[Batch]:
    first.extend(second)
    return first


class MemoryRows(Rows):
    """Rows that are all in memory. The chunks of a pass are shared among threads."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def reduce(
        self, work: Callable[[int, Batch], Record], merge: Callable[[Record, Record], Record]
    ) -> Record:
        slices = row_slices(len(self.batch), CHUNK_ROWS)
        return reduce(merge, ordered_map(lambda rows: work(rows.start, self.batch[rows]), slices))

    def take(self, indices: Ints) -> Batch:
        return self.batch if len(indices) == len(self.batch) else self.batch[indices]


class StreamedRows(Rows):
    """Rows that are loaded anew, part by part, for each pass."""

    def __init__(self, parts: Sequence[Callable[[], Batch]]) -> None:
        self.parts = parts

    def reduce(
        self, work: Callable[[int, Batch], Record], merge: Callable[[Record, Record], Record]
    ) -> Record:
        def work_on(numbered_chunk: tuple[int, Batch]) -> Record:
            k, chunk = numbered_chunk
            return work(k * CHUNK_ROWS, chunk)

        chunks = in_chunks(load() for load in self.parts)
        return reduce(merge, ordered_map(work_on, enumerate(chunks)))


def in_chunks(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Cut and join the batches into chunks of `CHUNK_ROWS` rows. The last may be shorter."""
    pieces: list[Batch] = []
    room = CHUNK_ROWS
    for batch in batches:
        while len(batch):
            pieces.append(batch[:room])
            batch = batch[room:]
            room -= len(pieces[-1])
            if not room:
                yield Batch.concatenate(pieces)
                pieces = []
                room = CHUNK_ROWS
    if pieces:
        yield Batch.concatenate(pieces)


def refuse_bad_weights(weights: Floats, start: int = 0) -> None:
    """Raise for the first weight that is negative or not finite, counting rows from ``start``."""
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        problem = f"The weight is {weights[bad][0]:g} in"
        cells = [Cell(start + int(bad.argmax()))]
        raise InputError(problem, "weights must be finite and not negative", cells=cells)


def rows_that_count(weights: Floats) -> Ints:
    """Check a whole table's weights, and return the rows whose weight is not zero."""
    refuse_bad_weights(weights)
    if not weights.any():
        raise InputError("Every sample weight is zero; at least one must be positive.")
    return np.flatnonzero(weights)
