"""An ordered map over a thread pool, with BLAS held to one thread meanwhile."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice, repeat
from typing import TypeVar, cast

import joblib
from threadpoolctl import OpenBLASController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAKE_SECONDS = 0.2  # a signal does not always wake a waiting thread, and on Windows never
_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=1)
_own_pool: ContextVar["_Pool | None"] = ContextVar("pool", default=None)  # in a pool's threads


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: -1 and None are the cores that this process may use, -2 one fewer."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    if _in_dask_task():  # the worker already runs one task on each of its cores
        return 1
    cores = joblib.cpu_count()
    # joblib tells its worker processes their share of the machine through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdecimal() and int(share) > 0:
        cores = min(cores, int(share))
    elif joblib.parallel.get_active_backend()[0].nesting_level:
        cores = 1
    return max(1, cores + 1 + (n_jobs or -1))


def allowed_threads() -> int:
    """Those that the enclosing `threads` block grants."""
    return thread_count(_n_jobs.get())


def _in_dask_task() -> bool:
    try:
        sys.modules["distributed"].get_worker()
    except (KeyError, AttributeError, ValueError):  # not imported, being imported, not a worker
        return False
    return True


@cache
def _blas(*, per_thread: bool) -> ThreadpoolController:
    """The libraries whose limit holds for the thread that sets it, or those with one for all."""
    libraries = ThreadpoolController().select(user_api="blas")
    paths = [own["filepath"] for own in libraries.info() if _is_per_thread(own) == per_thread]
    return libraries.select(filepath=paths)


def _is_per_thread(about: dict[str, object]) -> bool:
    return about["internal_api"] == "mkl" or about.get("threading_layer") == "openmp"


def _limit_own_blas() -> AbstractContextManager[object]:
    return cast(AbstractContextManager[object], _blas(per_thread=True).limit(limits=1))


class _SerialBlas:
    """A process-wide limit, which lifts only when the last of several callers leaves."""

    def __init__(self) -> None:
        self._lock, self._callers, self._before = threading.Lock(), 0, list[int]()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._before = self._swap(repeat(1))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._swap(self._before)

    @staticmethod
    def _swap(limits: Iterable[int]) -> list[int]:
        libraries = _blas(per_thread=False).lib_controllers
        before = [library.num_threads for library in libraries]
        for library, limit in zip(libraries, limits, strict=False):
            library.set_num_threads(limit)
        # threadpoolctl would heed no thread but this one, and the last to leave may be another.
        OpenBLASController.clear_controlling_thread()
        return before


_serial_blas = _SerialBlas()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Within this block, `ordered_map` uses ``n_jobs`` threads and BLAS uses one."""
    token = _n_jobs.set(n_jobs)
    try:
        with _serial_blas, _limit_own_blas():
            yield
    finally:
        _n_jobs.reset(token)


class _Pool(ThreadPoolExecutor):
    def __init__(self, count: int) -> None:
        super().__init__(count, "uelm", initializer=self._start_thread)
        self.most_ahead = 2 * count

    def _start_thread(self) -> None:
        _own_pool.set(self)
        _limit_own_blas()

    def in_order(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        pending: deque[tuple[Item, Future[Result]]] = deque()
        try:
            for item in items:
                pending.append((item, self.submit(work, item)))
                if len(pending) > self.most_ahead:
                    yield self._first(work, pending)
            while pending:
                yield self._first(work, pending)
        finally:
            for _, future in pending:
                future.cancel()

    def _first(
        self, work: Callable[[Item], Result], pending: deque[tuple[Item, Future[Result]]]
    ) -> Result:
        """One of the pool's own threads does not wait while it can take back an unstarted item."""
        for k in range(len(pending) if _own_pool.get() is self else 0):
            if not pending[0][1].done() and pending[k][1].cancel():
                pending[k] = pending[k][0], Future()
                pending[k][1].set_result(work(pending[k][0]))
        future = pending.popleft()[1]
        # `wait` would not see that the pool was shut down, and this item cancelled.
        while not future.done():
            wait([future], _WAKE_SECONDS)
        return future.result()


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield ``work(item)`` in order, reading only a few items ahead.

    A map inside a map offers its items to the same threads, so that none idles near the end.
    """
    rest = iter(items)
    head = list(islice(rest, 2))
    if len(head) > 1 and (pool := _own_pool.get()):
        yield from pool.in_order(work, chain(head, rest))
    elif len(head) > 1 and (count := allowed_threads()) > 1:
        pool = _Pool(count)
        try:
            yield from pool.in_order(work, chain(head, rest))
        finally:
            # A kernel cannot be stopped, and an interrupt must not wait for it.
            waits = not isinstance(sys.exception(), KeyboardInterrupt)
            pool.shutdown(wait=waits, cancel_futures=True)
    else:
        yield from map(work, chain(head, rest))


def row_slices(n_rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
