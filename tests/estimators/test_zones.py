"""One instant gets one answer, in whichever zone and by whichever road it comes."""

import copy
import datetime as dt
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import uelm
from uelm.cli import main
from uelm.columns.schema import Schema
from uelm.columns.zones import on_clock

# Across the night on which Denver's clocks go forward.
TIMES = pd.Series(pd.date_range("2024-03-04", periods=400, freq="47min", tz="America/Denver"))
LOAD = np.sin(2 * np.pi * (TIMES.dt.hour + TIMES.dt.minute / 60) / 24).to_numpy()
DENVER = pd.DataFrame({"time": TIMES})


@pytest.fixture(scope="module")
def model():
    return uelm.UELMRegressor("fast", random_state=0).fit(DENVER, LOAD)


def in_zone(zone):
    return pd.DataFrame({"time": TIMES.dt.tz_convert(zone)})


def test_calendar_features_follow_the_local_clock(model):
    assert_allclose(model.predict(DENVER), LOAD, atol=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "X",
    [
        in_zone("UTC"),
        in_zone(dt.timezone(dt.timedelta(hours=5.5))),
        in_zone("Asia/Tokyo").astype(object),
        in_zone("Asia/Tokyo").map(pd.Timestamp.isoformat),
        pl.from_pandas(in_zone("Europe/Oslo")),
        pa.table(in_zone("Europe/Oslo")),
    ],
    ids=["UTC", "offset", "objects", "text", "polars", "Arrow"],
)
def test_the_same_instants_in_another_zone(model, X):
    assert_allclose(model.predict(X), model.predict(DENVER), atol=1e-9)


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv"])
@pytest.mark.parametrize("zone", ["America/Denver", "UTC"])
def test_the_command_and_the_reader_agree_with_python(model, tmp_path, monkeypatch, name, zone):
    monkeypatch.chdir(tmp_path)
    model.save("m.uelm")
    getattr(in_zone(zone), f"to_{name.partition('.')[2]}")(name, index=False)
    assert main(["predict", "m.uelm", name, "-o", "out.parquet"]) == 0
    assert_allclose(pl.read_parquet("out.parquet")["prediction"], model.predict(DENVER), atol=1e-9)
    assert_allclose(uelm.load("m.uelm").predict(uelm.read_table(name)), model.predict(DENVER))


def test_times_without_a_zone_follow_trainings_clock_with_a_warning(model):
    with pytest.warns(UserWarning, match="'time' has no time zone"):
        assert_allclose(model.predict(in_zone("America/Denver").map(naive)), model.predict(DENVER))


def test_a_zone_that_training_lacked_draws_a_warning():
    model = uelm.UELMRegressor("fast", random_state=0).fit(DENVER.map(naive), LOAD)
    with pytest.warns(UserWarning, match="'time' is read as the time in America/Denver"):
        assert_allclose(model.predict(DENVER), LOAD, atol=0.05)


def naive(moment):
    return moment.tz_localize(None)


def test_a_filled_time_is_the_same_instant_in_any_zone():
    table = DENVER.assign(count=np.arange(400.0))
    imputer = uelm.MixtureImputer(random_state=0).fit(table)
    table.loc[50, "time"] = pd.NaT
    tokyo = table.assign(time=table["time"].dt.tz_convert("Asia/Tokyo"))
    here, there = (imputer.transform(frame)["time"] for frame in (table, tokyo))
    assert abs(here[50] - TIMES[50]) < pd.Timedelta(hours=1)
    assert here[50] == there[50]
    assert there.dtype == tokyo["time"].dtype


@pytest.mark.parametrize("name", ["America/Denver", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_the_clock_is_right_through_every_change(name):
    instants = pd.date_range("2023-01-01", "2024-01-01", freq="17min", tz="UTC", unit="s")
    shown = instants.tz_convert(name).tz_localize(None)
    assert_allclose(on_clock(instants.asi8.astype(float), ZoneInfo(name)), shown.asi8, rtol=0)


def test_a_model_whose_file_names_no_clock_reads_times_as_it_always_did(model, tmp_path):
    """Frames on their own clock, and files in UTC."""
    first = copy.copy(model)
    columns = tuple(replace(column, zone=None) for column in model._model.schema.columns)
    first._model = replace(model._model, schema=Schema(columns))
    first.save(path := tmp_path / "m.uelm")
    DENVER.to_parquet(rows := tmp_path / "rows.parquet")
    assert main(["predict", str(path), str(rows), "-o", str(tmp_path / "out.parquet")]) == 0
    in_utc = pl.read_parquet(tmp_path / "out.parquet")["prediction"]
    assert_allclose(uelm.load(path).predict(DENVER), model.predict(DENVER))
    assert_allclose(in_utc, first.predict(in_zone("UTC").map(naive)), atol=1e-9)
