"""Passes over rows on two real worker processes."""

import os
import socket
from contextlib import contextmanager
from functools import partial
from itertools import count, islice, pairwise
from operator import getitem

import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

from benchmarks.synthetic import table
from uelm import UELMClassifier, UELMRegressor, __version__
from uelm.engine import cluster as cluster_module
from uelm.engine.cluster import ClusterRows, cluster_map, connect
from uelm.engine.rows import CHUNK_ROWS, Batch, MemoryRows, StreamedRows
from uelm.engine.threads import thread_count
from uelm.estimators.arguments import make_batch

# Workers cannot import this module, so whatever they run is a local function, which travels whole.

N_ROWS = 3 * CHUNK_ROWS + 77
CUTS = [0, 10, 10, 3000, CHUNK_ROWS, CHUNK_ROWS + 1, 2 * CHUNK_ROWS + 9, N_ROWS - 5, N_ROWS]
SMALL = {"n_neurons": 24, "n_components": 2, "random_state": 0}


def loaders_of(batch, cuts=CUTS):
    return [partial(getitem, batch[start:stop], slice(None)) for start, stop in pairwise(cuts)]


def sorted_table():
    X, y = table(N_ROWS, 4)
    return X[y.argsort()], np.sort(y)


@pytest.mark.parametrize(
    "cuts", [CUTS, [0, 5], [0, CHUNK_ROWS, 2 * CHUNK_ROWS], range(0, 9 * CHUNK_ROWS, 1201)]
)
def test_chunks_and_their_order_do_not_depend_on_the_parts(client, cuts, monkeypatch):
    monkeypatch.setattr(cluster_module, "_ENOUGH_PARTS", 25)  # the last case joins parts
    batch = Batch(np.arange(cuts[-1]), None)

    def describe(start, chunk):
        return [(start, len(chunk), int(chunk.X[0]), int(chunk.X.sum()))]

    def extend(first, second):
        first.extend(second)
        return first

    found = ClusterRows(client, loaders_of(batch, cuts)).reduce(describe, extend)
    assert found == MemoryRows(batch).reduce(describe, extend)


@pytest.mark.parametrize("preset", ["balanced", "fast", "paper"])
def test_threads_streaming_and_dask_agree_on_sorted_rows(client, preset):
    X, y = sorted_table()
    loaders = loaders_of(make_batch(X, y, classify=False))
    expected = UELMRegressor(preset, **SMALL).fit(X, y).predict_interval(X[::100])
    for rows in (StreamedRows(loaders), ClusterRows(client, loaders)):
        found = UELMRegressor(preset, **SMALL)._fit_rows(rows).predict_interval(X[::100])
        assert_allclose(found, expected, atol=1e-6)


def test_a_class_that_only_the_last_part_holds_is_found(client):
    X, y = sorted_table()
    labels = np.where(np.arange(N_ROWS) >= N_ROWS - 3, "rare", np.where(y > 0, "high", "low"))
    rows = ClusterRows(client, loaders_of(make_batch(X, labels, classify=True)))
    found = UELMClassifier("fast", **SMALL)._fit_rows(rows)
    expected = UELMClassifier("fast", **SMALL).fit(X, labels)
    assert found.classes_.tolist() == ["high", "low", "rare"]
    assert_allclose(found.predict_proba(X[::100]), expected.predict_proba(X[::100]), atol=1e-6)


def test_parts_are_loaded_once_and_only_on_the_workers(client, tmp_path):
    def load(number):
        (tmp_path / f"{number} {os.urandom(4).hex()}").write_text(str(os.getpid()))
        return Batch(np.arange(CHUNK_ROWS) + number * CHUNK_ROWS, None)

    rows = ClusterRows(client, [partial(load, number) for number in range(4)])
    for index in (3, 3 * CHUNK_ROWS):
        assert rows.take(np.array([index])).X.tolist() == [index]
    loads = [int(path.read_text()) for path in tmp_path.iterdir()]
    assert len(loads) == 4
    assert set(loads) <= set(client.run(os.getpid).values())


def test_a_failing_part_raises_its_own_error(client):
    def load():
        raise ValueError("part-7.parquet is cut short")

    with pytest.raises(ValueError, match=r"part-7\.parquet is cut short"):
        ClusterRows(client, [*loaders_of(Batch(np.arange(N_ROWS), None)), load])


def test_a_table_without_rows_is_refused(client):
    with pytest.raises(ValueError, match="no rows"):
        ClusterRows(client, loaders_of(Batch(np.arange(0), None), [0, 0]))


def test_a_map_keeps_the_order_and_reads_only_a_few_items_ahead(client):
    items = count()
    assert list(islice(cluster_map(client, lambda n: n * n, items), 9)) == [n * n for n in range(9)]
    assert next(items) <= 9 + 4


def test_a_dask_task_uses_one_core(client):
    def cores(_):
        with pytest.MonkeyPatch.context() as patch:  # as on a worker started without a nanny
            patch.delenv("OMP_NUM_THREADS")
            blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
            return thread_count(-1), blas

    assert list(cluster_map(client, cores, [0])) == [(1, {1})]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_workers_share_the_cores(backend):
    cores = joblib.cpu_count()
    counts = joblib.Parallel(2, backend)(joblib.delayed(thread_count)(-1) for _ in range(2))
    assert sum(counts) <= max(cores, 2)


def test_a_closed_port_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ValueError, match=f"Cannot reach .*{address}"), connect(address):
            pass


@pytest.mark.parametrize("address", ["", "pigeon://127.0.0.1:1", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_a_clear_error(address):
    with pytest.raises(ValueError, match="Cannot reach"), connect(address):
        pass


def test_a_missing_dask_names_the_extra(monkeypatch):
    monkeypatch.setattr(cluster_module, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"uelm\[dask\]"), connect("tcp://127.0.0.1:1"):
        pass


@contextmanager
def another_release(client):
    def pose_as(version):
        from uelm import _version

        _version.__version__ = version

    client.run(pose_as, "99.0")
    try:
        yield
    finally:
        client.run(pose_as, __version__)


def test_workers_of_another_release_are_refused(cluster, client):
    X = da.ones((10, 2))
    with another_release(client):
        with (
            pytest.raises(ValueError, match=r"runs uelm 99\.0"),
            connect(cluster.scheduler_address),
        ):
            pass
        with pytest.raises(ValueError, match=r"runs uelm 99\.0"):
            UELMRegressor().fit(X, X[:, 0])


def test_workers_of_another_release_are_refused_after_the_start_too(cluster, client):
    with connect(cluster.scheduler_address) as connection:
        rows = ClusterRows(connection, loaders_of(Batch(*sorted_table())))
        with another_release(client):
            with pytest.raises(ValueError, match=r"runs uelm 99\.0"):
                rows.take(np.arange(3))
            with pytest.raises(ValueError, match=r"runs uelm 99\.0"):
                list(cluster_map(connection, abs, [1]))


@pytest.fixture
def bare_scheduler():
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as running:
        yield running


def test_a_scheduler_without_workers_is_a_clear_error(bare_scheduler, monkeypatch):
    monkeypatch.setattr(cluster_module, "FIRST_WORKER_SECONDS", 0.2)
    address = bare_scheduler.scheduler_address
    with pytest.raises(ValueError, match="has no workers"), connect(address):
        pass


def test_a_scheduler_that_stops_is_a_clear_error(bare_scheduler, monkeypatch):
    def items():
        yield 1
        bare_scheduler.close()
        yield 2

    monkeypatch.setattr(cluster_module, "_check_workers", lambda client, address: None)
    address = bare_scheduler.scheduler_address
    with pytest.raises(ValueError, match="was lost"), connect(address) as client:
        list(cluster_map(client, abs, items()))


def test_a_worker_killed_in_the_last_pass_changes_nothing(client, tmp_path):
    X, y = sorted_table()
    victim = tmp_path / "victim"

    class DoomedRows(ClusterRows):
        def reduce(self, work, merge):
            is_readout = hasattr(work, "networks")

            def work_or_die(start, chunk):
                if is_readout and start == 2 * CHUNK_ROWS and not victim.exists():
                    victim.write_text(str(os.getpid()))
                    os._exit(1)
                return work(start, chunk)

            return super().reduce(work_or_die, merge)

    before = client.run(os.getpid).values()
    rows = DoomedRows(client, loaders_of(make_batch(X, y, classify=False)))
    found = UELMRegressor("fast", **SMALL)._fit_rows(rows)
    expected = UELMRegressor("fast", **SMALL).fit(X, y)
    assert int(victim.read_text()) in before
    assert_allclose(
        found.predict_interval(X[::100]), expected.predict_interval(X[::100]), atol=1e-6
    )
