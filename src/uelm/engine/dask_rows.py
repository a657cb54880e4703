"""A pass over rows as a Dask graph: one task for each part, then a tree of merges.

`DaskRows` builds the graph. `task`, `shared` and `compute` wrap Dask for it and for other graphs,
and every task checks that its worker runs this release of uelm.
"""

import pickle
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from itertools import accumulate, pairwise
from typing import Any, TypeAlias, cast

import numpy as np

from uelm._version import __version__
from uelm.engine.rows import CHUNK_ROWS, Batch, Record, Rows, in_chunks
from uelm.engine.threads import row_slices, threads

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
        self.parts = parts
        self.client = client
        self.starts = [0, *accumulate(lengths)]  # each part's first row, and then the total
        if not self.starts[-1]:
            raise ValueError("The table has no rows.")

    def reduce(
        self, work: Callable[[int, Batch], Record], merge: Callable[[Record, Record], Record]
    ) -> Record:
        records = list(self._part_records(shared(work), merge))
        while len(records) > 1:
            groups = (records[group] for group in row_slices(len(records), _FAN_IN))
            records = [task(_merge, merge, *group) for group in groups]
        [pickled] = compute(records, self.client)
        return cast(Record, pickle.loads(pickled))

    def _part_records(self, work: Delayed, merge: Callable[..., Any]) -> Iterator[Delayed]:
        """For each part in which a chunk starts, a task that gives the record of its chunks."""
        n_rows = self.starts[-1]
        for part, (start, stop) in zip(self.parts, pairwise(self.starts), strict=True):
            first_row = _next_chunk_start(start)
            if first_row >= stop:
                continue
            chunks_stop = min(_next_chunk_start(stop), n_rows)
            borrowed = [
                task(_copy_head, self.parts[k], rows.stop)
                for k, rows in overlaps(self.starts, stop, chunks_stop)
            ]
            n_lent = first_row - start
            yield task(_summarise, work, merge, first_row, n_lent, part, *borrowed)


def _next_chunk_start(row: int) -> int:
    """The first row, from this one on, at which a chunk starts."""
    return row + (-row) % CHUNK_ROWS


def overlaps(starts: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, slice]]:
    """Yield the parts that hold rows ``start`` to ``stop``, each with its own slice of them.

    ``starts`` holds each part's first row, and then the total.

    >>> list(overlaps([0, 4, 4, 10], 3, 6))
    [(0, slice(3, 4, None)), (2, slice(0, 2, None))]
    """
    while start < stop:
        k = bisect_right(starts, start) - 1
        end = min(stop, starts[k + 1])
        yield k, slice(start - starts[k], end - starts[k])
        start = end


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A delayed call of the function, on a worker of this release."""
    from dask.delayed import delayed

    return delayed(on_this_release(function), traverse=False)(*arguments)


def on_this_release(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it first checks which release of uelm its worker runs.

    Each task does so, since a worker of another release may join at any time.
    """
    return partial(_guard(), function)


def check_releases(client: Client) -> None:
    """Raise if a worker that is there now lacks this release, as it might not unpack a task."""
    for worker, reply in client.run(on_this_release(int), on_error="return").items():
        if isinstance(reply, ImportError | ValueError):
            raise ValueError(f"The worker {worker} needs uelm {__version__}, and says: {reply}")


@cache
def _guard() -> Callable[..., Any]:
    expected = __version__

    # A local function travels whole, so it also runs on a release that does not have it.
    def uelm(function: Callable[..., Any], *arguments: Any) -> Any:
        from uelm import _version

        found = _version.__version__
        if found != expected:
            raise ValueError(f"a worker runs uelm {found}; install {expected} there, or stop it")
        return function(*arguments)

    return uelm


def shared(value: Any) -> Delayed:
    """A value that each worker receives once, however many of its tasks need it."""
    from dask.delayed import delayed

    return delayed(value, traverse=False)


def compute(tasks: Sequence[Delayed], client: Client) -> list[Any]:
    """Run the tasks on the client or, if it is None, on Dask's default scheduler."""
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
    """Merge the records of a part's chunks, of which the first starts at the table's ``first_row``.

    The part's first ``n_lent`` rows end an earlier part's chunk, and ``borrowed`` ends its last.
    """
    chunks = enumerate(in_chunks([part[n_lent:], *borrowed]))
    with threads(1):
        records = (work(first_row + k * CHUNK_ROWS, chunk) for k, chunk in chunks)
        return pickle.dumps(reduce(merge, records))


def _merge(merge: Callable[[Record, Record], Record], *records: bytes) -> bytes:
    with threads(1):
        return pickle.dumps(reduce(merge, map(pickle.loads, records)))
