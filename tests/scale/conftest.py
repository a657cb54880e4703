import pytest

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

# A cluster watches itself many times a second, even while it waits for the other tests to end.
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
}


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes. Dask's defaults would listen on every interface."""
    with (
        dask.config.set(_QUIET),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as running,
    ):
        yield running


@pytest.fixture
def client(cluster):
    """Dask's default client, for one test."""
    with distributed.Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected


@pytest.fixture(params=["cluster", "threads"])
def _any_scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
