"""A log on Dask gives the model and the answers of memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.tables import plant
from uelm import UELMRegressor
from uelm.cli import main

N = 1800


@pytest.fixture(scope="module")
def log():
    """Three stations side by side, in order of time."""
    rng = np.random.default_rng(0)
    X, y = plant(rng, 900, delay=2, holes=0)
    X = X.iloc[np.arange(len(X)).repeat(3)].reset_index(drop=True).assign(site=[*"xyz"] * len(X))
    sensors = X[[*"abcd"]] + rng.normal(0, 0.1, (len(X), 4))
    return X.assign(**sensors.mask(rng.random(sensors.shape) < 0.3)), y.repeat(3)


def fit(X, y):
    return UELMRegressor("fast", time="time", series="site", random_state=0).fit(X, y)


@pytest.fixture(scope="module")
def model(log):
    return fit(log[0][:N], log[1][:N])


@pytest.mark.usefixtures("client")
def test_a_cluster_fits_and_answers_as_memory_does(log, model):
    X, y = log
    lazy, later = (
        fit(dd.from_pandas(X[:N], npartitions=4), y[:N]),
        dd.from_pandas(X[N:], chunksize=100),
    )
    assert_allclose(lazy.predict(later).compute(), model.predict(X[N:]), atol=1e-4)


def test_the_stations_draw_on_each_other(log, model):
    """Without this, the other tests would not show that partitions share their neighbours."""
    X = log[0][N:]
    is_first = (X["site"] == "x").to_numpy()
    among_others = model.predict(X)[is_first]
    alone = model.predict(X[is_first])
    assert np.abs(among_others - alone).mean() > 0.01


def test_empty_partitions_and_answers_in_pairs(log, model):
    X = log[0][N:]
    later = dd.from_pandas(X, chunksize=90)
    times = X["time"].iloc[[180, 360]].tolist()
    lazy, rows = (
        table[(table["time"] < times[0]) | (table["time"] >= times[1])] for table in (later, X)
    )
    for found, expected in zip(model.predict(lazy, True), model.predict(rows, True), strict=True):
        assert_allclose(found.compute(), expected, rtol=0.05, atol=1e-4)


def test_partitions_out_of_order_are_refused(log, model):
    backwards = dd.from_pandas(log[0][N:][::-1].reset_index(drop=True), npartitions=3)
    with pytest.raises(ValueError, match=r"In partition 1.*sort the rows by time"):
        model.predict(backwards).compute()


def test_the_commands_on_a_cluster(log, model, cluster, tmp_path, monkeypatch):
    (X, y), on_cluster = log, f"--scheduler {cluster.scheduler_address}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uelm.files.limits.PART_BYTES", 2**14)
    monkeypatch.setattr("uelm.workflow.predict._LOG_CELLS_AT_ONCE", 1)
    X.assign(y=y)[:N].to_csv("log.csv", index=False)
    X[N:].to_csv("later.csv", index=False)
    roles = "--target y --time time --history --series site --preset fast"
    assert main(f"fit log.csv {roles} -o m.uelm {on_cluster}".split()) == 0
    assert main(f"predict m.uelm later.csv -o out.csv {on_cluster}".split()) == 0
    assert_allclose(pd.read_csv("out.csv")["prediction"], model.predict(X[N:]), atol=1e-4)
