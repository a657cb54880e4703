import threading
from itertools import count, islice

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from uelm.engine.threads import ordered_map, row_slices, thread_count, threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def thread_id(_):
    return threading.get_ident()


@pytest.mark.parametrize(
    ("n_jobs", "share", "expected"),
    [(3, "", 3), (-1, "", 8), (None, "", 8), (-2, "", 7), (-99, "", 1), (-1, "2", 2), (5, "2", 5)],
)
def test_thread_count(monkeypatch, n_jobs, share, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert thread_count(n_jobs) == expected


def test_results_keep_their_order_when_the_first_finishes_last():
    second_is_done = threading.Event()

    def work(item):
        if item == 0:
            assert second_is_done.wait(60)
        second_is_done.set()
        return item

    with threads(2):
        assert list(ordered_map(work, range(20))) == list(range(20))


def test_work_runs_in_line_outside_a_block():
    assert set(ordered_map(thread_id, range(5))) == {threading.get_ident()}


def test_a_map_inside_a_map_gets_the_help_of_an_idle_thread_and_starts_no_other():
    both = threading.Barrier(2, timeout=60)

    def meet(item):
        both.wait()
        return thread_id(item)

    with threads(2):
        nested = ordered_map(lambda n: {thread_id(n), *ordered_map(meet, range(n))}, [2, 0])
        assert len(set().union(*nested)) == 2


def test_maps_inside_maps_keep_their_order_while_every_thread_is_busy():
    def count_up(depth):
        return lambda i: list(ordered_map(count_up(depth - 1), range(7))) if depth else i

    with threads(2):
        assert count_up(3)(0) == [[list(range(7))] * 7] * 7


def test_only_a_few_items_are_read_ahead():
    source = count()
    with threads(2):
        assert list(islice(ordered_map(str, source), 3)) == ["0", "1", "2"]
    assert next(source) <= 8


def test_an_error_reaches_the_caller_and_leaves_no_thread():
    before = threading.active_count()
    with threads(2), pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda item: 1 / item, range(-5, 50)))
    assert threading.active_count() == before


def test_blas_is_serial_until_the_last_block_ends():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with threads(2):
            with threads(1):
                pass
            assert 1 in blas_threads()
        assert blas_threads() == before


def test_slices_cover_each_row_once():
    assert row_slices(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert row_slices(0, 2) == []


def test_blas_is_restored_when_the_first_thread_to_come_is_the_first_to_leave():
    inside, may_leave = threading.Event(), threading.Event()

    def overlap():
        with threads(1):
            inside.set()
            may_leave.wait(60)

    before, second = blas_threads(), threading.Thread(target=overlap)
    if before == {1}:
        pytest.skip("BLAS has one thread to begin with")
    with threads(1):
        second.start()
        inside.wait(60)
    meanwhile = blas_threads()
    may_leave.set()
    second.join()
    assert (meanwhile, blas_threads()) == ({1}, before)
