"""A pass over rows as a Dask graph: one task for each part, then a tree of merges."""

import pickle
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from itertools import accumulate, pairwise
from typing import Any, TypeAlias, cast

import numpy as np

from uelm._version import __version__
from uelm.engine.rows import CHUNK_ROWS, Batch, Record, Rows, in_chunks
from uelm.engine.threads import threads

# Dask is optional and slow to import, so functions import it when they run.
Client: TypeAlias = Any
Delayed: TypeAlias = Any

_FAN_IN = 4  # records in one merge; each can take tens of megabytes


class DaskRows(Rows):
    """Consecutive parts of known lengths, each a delayed `Batch`.

    A chunk belongs to the part in which it starts, and borrows its last rows from the next parts.
    Without a client, Dask's own default scheduler runs the graph.
    """

    def __init__(
        self, parts: Sequence[Delayed], lengths: Sequence[int], client: Client = None
    ) -> None:
        self.parts, self.client = parts, client
        self.starts = [0, *accumulate(lengths)]
        if not self.starts[-1]:
            raise ValueError("The table has no rows.")

    def reduce(
        self, work: Callable[[int, Batch], Record], merge: Callable[[Record, Record], Record]
    ) -> Record:
        records = list(self._summaries(shared(work), merge))
        while len(records) > 1:
            groups = (records[i : i + _FAN_IN] for i in range(0, len(records), _FAN_IN))
            records = [task(_merge, merge, *group) for group in groups]
        return cast(Record, pickle.loads(compute(records, self.client)[0]))

    def _summaries(self, work: Delayed, merge: Callable[..., Any]) -> Iterator[Delayed]:
        for part, (start, stop) in zip(self.parts, pairwise(self.starts), strict=True):
            first, last = (row + -row % CHUNK_ROWS for row in (start, stop))
            if first < stop:
                borrowed = (
                    task(_copy_head, self.parts[k], rows.stop)
                    for k, rows in overlaps(self.starts, stop, min(last, self.starts[-1]))
                )
                yield task(_summarise, work, merge, first, first - start, part, *borrowed)


def overlaps(starts: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, slice]]:
    """The parts that hold these rows, each with its own slice. ``starts`` ends with the total.

    >>> list(overlaps([0, 4, 4, 10], 3, 6))
    [(0, slice(3, 4, None)), (2, slice(0, 2, None))]
    """
    while start < stop:
        k = bisect_right(starts, start) - 1
        end = min(stop, starts[k + 1])
        yield k, slice(start - starts[k], end - starts[k])
        start = end


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    from dask.delayed import delayed

    return delayed(on_this_release(function), traverse=False)(*arguments)


def on_this_release(function: Callable[..., Any]) -> Callable[..., Any]:
    """Each task checks its worker, since one of another release may join at any time."""
    return partial(_guard(), function)


def check_releases(client: Client) -> None:
    """Ask the workers that are there now, some of which might not even unpack a task."""
    for worker, found in client.run(on_this_release(int), on_error="return").items():
        if isinstance(found, ImportError | ValueError):
            raise ValueError(f"The worker {worker} needs uelm {__version__}, and says: {found}")


@cache
def _guard() -> Callable[..., Any]:
    expected = __version__

    # A local function travels whole, so it also runs on a release that does not have it.
    def uelm(function: Callable[..., Any], *arguments: Any) -> Any:
        from uelm import _version

        if (found := _version.__version__) != expected:
            raise ValueError(f"a worker runs uelm {found}; install {expected} there, or stop it")
        return function(*arguments)

    return uelm


def shared(value: Any) -> Delayed:
    """A value that each worker receives once, however many of its tasks need it."""
    from dask.delayed import delayed

    return delayed(value, traverse=False)


def compute(tasks: Sequence[Delayed], client: Client) -> list[Any]:
    import dask.base

    return list(dask.base.compute(*tasks, scheduler=client, optimize_graph=False))


def _copy_head(part: Batch, n_rows: int) -> Batch:
    return part[np.arange(n_rows)]  # a slice would keep the whole part in memory


# Records lie on the workers as bytes. A merge that reuses its argument then spoils nothing that a
# retry needs, and the scheduler knows their true size.
def _summarise(
    work: Callable[[int, Batch], Record],
    merge: Callable[[Record, Record], Record],
    first_row: int,
    n_lent: int,
    part: Batch,
    *borrowed: Batch,
) -> bytes:
    chunks = enumerate(in_chunks([part[n_lent:], *borrowed]))
    with threads(1):
        records = (work(first_row + k * CHUNK_ROWS, chunk) for k, chunk in chunks)
        return pickle.dumps(reduce(merge, records))


def _merge(merge: Callable[[Record, Record], Record], *records: bytes) -> bytes:
    with threads(1):
        return pickle.dumps(reduce(merge, map(pickle.loads, records)))
