"""An ordered map over a thread pool, with BLAS held to one thread meanwhile.

A caller opens a `threads` block, which sets the number of threads and limits BLAS. Any code inside
may then call `ordered_map`. Outside such a block, the map runs in the calling thread.
"""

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
from typing import Any, TypeVar, cast

import joblib
from threadpoolctl import OpenBLASController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAKE_SECONDS = 0.2  # a signal does not always wake a waiting thread, and on Windows never
_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=1)
# The pool that the running thread belongs to, if any.
_current_pool: ContextVar["_Pool | None"] = ContextVar("pool", default=None)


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
    """The number of threads that the enclosing `threads` block grants."""
    return thread_count(_n_jobs.get())


def _in_dask_task() -> bool:
    try:
        sys.modules["distributed"].get_worker()
    except (KeyError, AttributeError, ValueError):  # not imported, being imported, not a worker
        return False
    return True


@cache
def _blas(*, per_thread: bool) -> ThreadpoolController:
    """The BLAS libraries whose limit holds only for the thread that sets it, or else the others."""
    libraries = ThreadpoolController().select(user_api="blas")
    paths = [info["filepath"] for info in libraries.info() if _is_per_thread(info) == per_thread]
    return libraries.select(filepath=paths)


def _is_per_thread(info: dict[str, object]) -> bool:
    return info["internal_api"] == "mkl" or info.get("threading_layer") == "openmp"


def _limit_blas_in_this_thread() -> AbstractContextManager[object]:
    """Set the per-thread limits to 1 at once. Leaving the returned context restores them."""
    return cast(AbstractContextManager[object], _blas(per_thread=True).limit(limits=1))


class _SerialBlas:
    """Holds the process-wide BLAS libraries to one thread, until the last of its callers leaves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limits_before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limits_before = self._swap(repeat(1))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._swap(self._limits_before)

    @staticmethod
    def _swap(limits: Iterable[int]) -> list[int]:
        """Set each library's number of threads, and return the numbers that they had."""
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
        with _serial_blas, _limit_blas_in_this_thread():
            yield
    finally:
        _n_jobs.reset(token)


class _Pool(ThreadPoolExecutor):
    """A thread pool whose own threads may submit work to it, and wait for that work."""

    def __init__(self, count: int) -> None:
        super().__init__(count, "uelm", initializer=self._start_thread)
        self.most_ahead = 2 * count

    def _start_thread(self) -> None:
        _current_pool.set(self)
        _limit_blas_in_this_thread()

    def in_order(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield ``work(item)`` in order, with at most ``most_ahead`` later items submitted."""
        pending: deque[tuple[Item, Future[Result]]] = deque()
        try:
            for item in items:
                pending.append((item, self.submit(work, item)))
                if len(pending) > self.most_ahead:
                    yield self._pop_result(work, pending)
            while pending:
                yield self._pop_result(work, pending)
        finally:
            for _, future in pending:
                future.cancel()

    def _pop_result(
        self, work: Callable[[Item], Result], pending: deque[tuple[Item, Future[Result]]]
    ) -> Result:
        """Remove the first pending item, and return its result once it has one.

        One of the pool's own threads does not wait while it can take back an unstarted item, and
        work on that itself.
        """
        if _current_pool.get() is self:
            for k in range(len(pending)):
                _, first = pending[0]
                item, future = pending[k]
                if not first.done() and future.cancel():
                    finished: Future[Result] = Future()
                    finished.set_result(work(item))
                    pending[k] = item, finished
        _, future = pending.popleft()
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
    items = chain(head, rest)
    if len(head) < 2:
        yield from map(work, items)
        return
    pool = _current_pool.get()
    if pool:
        yield from pool.in_order(work, items)
        return
    n_threads = allowed_threads()
    if n_threads == 1:
        yield from map(work, items)
        return
    pool = _Pool(n_threads)
    try:
        yield from pool.in_order(work, items)
    finally:
        # A kernel cannot be stopped, and an interrupt must not wait for it.
        is_interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        pool.shutdown(wait=not is_interrupted, cancel_futures=True)


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """Run unlike jobs side by side, and return their results in order."""
    return list(ordered_map(lambda job: job(), jobs))


def row_slices(n_rows: int, size: int) -> list[slice]:
    """Cut the rows into consecutive slices of this size. The last may be shorter."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
