"""Work on a running Dask cluster, for the commands that take a scheduler's address.

`workers` is the way in. It gives `Workers`, which map a function over a table's parts or make
`Rows` of them, on the cluster or, without an address, in this process.

Importing this module does not import Dask.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from uelm.engine.dask_rows import (
    Client,
    DaskRows,
    check_releases,
    compute,
    on_this_release,
    shared,
    task,
)
from uelm.engine.rows import Batch, Rows, StreamedRows
from uelm.engine.threads import Item, Result, row_slices, threads

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 30
# A part's record can outweigh its rows, so a long table's parts are joined, up to a bounded size.
_ENOUGH_PARTS = 1000
_MOST_JOINED = 8


@contextmanager
def connect(address: str) -> Iterator[Client]:
    """A client of the scheduler at this address. Every failure of the cluster is a ValueError."""
    if not find_spec("distributed"):
        raise ValueError("A cluster needs Dask. Install it with: pip install 'uelm[dask]'")
    import dask.config
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    # Networks travel inside the graph, since a lost worker would take scattered data with it.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
    with quiet, _open_client(address) as client:
        try:
            _check_workers(client, address)
            yield client
        except KilledWorker:
            raise ValueError(
                f"Workers at {address} died again and again on one task. They may need more "
                "memory; see their logs."
            ) from None
        except (CancelledError, CommClosedError):
            raise ValueError(f"The connection to the Dask scheduler {address} was lost.") from None


def _open_client(address: str) -> Client:
    from distributed import Client

    try:
        if not address.strip():
            raise ValueError("The address is empty.")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(
            f"Cannot reach a Dask scheduler at {address!r}. Start one with `dask scheduler`, and "
            "give the address that it prints, such as tcp://127.0.0.1:8786."
        ) from error


def _check_workers(client: Client, address: str) -> None:
    """Wait for a first worker, and refuse any that runs another release."""
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise ValueError(
            f"The Dask scheduler at {address} has no workers. Start some: dask worker {address}"
        ) from None
    check_releases(client)


class ClusterRows(DaskRows):
    """Rows that the workers load once and keep. They load a lost worker's parts again."""

    def __init__(self, client: Client, loaders: Sequence[Callable[[], Batch]]) -> None:
        n_joined = min(len(loaders) // _ENOUGH_PARTS + 1, _MOST_JOINED)
        runs = [loaders[run] for run in row_slices(len(loaders), n_joined)]
        parts = client.persist([task(partial(_load, run)) for run in runs])
        lengths = compute([task(len, part) for part in parts], client)
        super().__init__(parts, lengths, client)


def _load(loaders: Sequence[Callable[[], Batch]]) -> Batch:
    """Load some parts as one. Empty ones are left out, unless all are empty."""
    with threads(1):
        batches = [load() for load in loaders]
    return Batch.concatenate([batch for batch in batches if len(batch)] or batches[:1])


def cluster_map(
    client: Client, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, at most two items ahead for each worker thread."""
    shared_function = client.compute(shared(function))
    most_pending = 2 * max(1, sum(client.nthreads().values()))
    pending: deque[Any] = deque()
    for item in items:
        work = on_this_release(partial(_apply, item))
        pending.append(client.submit(work, shared_function, pure=False))
        if len(pending) > most_pending:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _apply(item: Item, function: Callable[[Item], Result]) -> Result:
    with threads(1):
        return function(item)


@dataclass(frozen=True)
class Workers:
    """Where the parts of a table are worked on: in this process, or on a cluster."""

    client: Client = None

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield ``work(item)`` for each item, in order."""
        if self.client is None:
            return map(work, items)
        return cluster_map(self.client, work, items)

    def rows(self, loaders: Sequence[Callable[[], Batch]]) -> Rows:
        """The rows of a table, each of whose parts one of the ``loaders`` reads."""
        if self.client is None:
            return StreamedRows(loaders)
        return ClusterRows(self.client, loaders)


@contextmanager
def workers(scheduler: str | None) -> Iterator[Workers]:
    """The workers of the scheduler at this address or, for None, this process."""
    if scheduler is None:
        yield Workers()
        return
    with connect(scheduler) as client:
        yield Workers(client)
