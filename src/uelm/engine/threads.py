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
# Pool threads start with the default, so a map inside a map runs in line.
_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=1)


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


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield ``work(item)`` in order, reading only a few items ahead."""
    rest = iter(items)
    head = list(islice(rest, 2))
    count = allowed_threads() if len(head) > 1 else 1
    if count == 1:
        yield from map(work, chain(head, rest))
        return
    pool = ThreadPoolExecutor(count, "uelm", initializer=_limit_own_blas)
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(head, rest):
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * count:
                yield _result(pending.popleft())
        while pending:
            yield _result(pending.popleft())
    finally:
        # A kernel cannot be stopped, and an interrupt must not wait for it.
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _result(future: Future[Result]) -> Result:
    while not wait([future], _WAKE_SECONDS).done:
        pass
    return future.result()


def row_slices(n_rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
