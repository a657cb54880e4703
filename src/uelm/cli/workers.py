"""Where the parts of a table are worked on: in this process, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from uelm.engine.rows import Batch, Rows, StreamedRows

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    client: Any = None  # Dask's, if there is a cluster

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if self.client is None:
            return map(work, items)
        from uelm.engine.cluster import cluster_map

        return cluster_map(self.client, work, items)

    def rows(self, loaders: Sequence[Callable[[], Batch]]) -> Rows:
        if self.client is None:
            return StreamedRows(loaders)
        from uelm.engine.cluster import ClusterRows

        return ClusterRows(self.client, loaders)


@contextmanager
def workers(scheduler: str | None) -> Iterator[Workers]:
    if scheduler is None:
        yield Workers()
        return
    from uelm.engine.cluster import connect

    with connect(scheduler) as client:
        yield Workers(client)
