"""A log's times in files, and updates of one model at once."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from uelm.workflow.locking import sole_writer
from uelm.workflow.saved import SavedModel, load_as

TIMES = pd.date_range("2024-01-31 20:00", periods=240, freq="10min")
TENTHS = pd.date_range("2024-01-31 23:59:50", periods=240, freq="100ms")
WITH_COMMAS = TENTHS.strftime("%H:%M:%S,%f").str[:-5]
HOLDER = """
from uelm.workflow.locking import sole_writer
with sole_writer("m.uelm", print):
    print("held", flush=True)
    input()
"""


def write_log(name, rows=slice(None), **clock):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, len(TIMES))).cumsum(axis=1).round(3)
    log = pd.DataFrame({**clock, "a": np.where(rng.random(len(a)) < 0.1, np.nan, a), "y": a + b})
    log[rows].to_csv(name, sep=";", index=False)
    return name


def remembered_rows():
    return load_as(SavedModel, "m.uelm").facts()["history"]["remembered_rows"]


@pytest.mark.parametrize(
    ("clock", "step"),
    [
        ({"t": TIMES.strftime("%Y%m%d%H%M")}, 600),
        ({"t": TIMES.strftime("%H:%M")}, 600),
        ({"day": TIMES.strftime("%Y%m%d"), "t": TIMES.strftime("%H:%M")}, 600),
        ({"day": TENTHS.strftime("%d.%m.%Y"), "t": WITH_COMMAS}, 0.1),
        ({"t": TENTHS.strftime("%Y-%m-%d ") + WITH_COMMAS}, 0.1),
    ],
    ids=["compact", "time of day", "compact day", "tenths apart", "tenths"],
)
@pytest.mark.usefixtures("small_imputers")
def test_times_are_read_rightly_and_written_as_typed(fit_fast, succeed, clock, step):
    fit_fast(write_log("log.csv", slice(-1), **clock), "--target", "y", "--time", "t", "--history")
    last = write_log("last.csv", slice(-1, None), **clock)
    assert succeed("predict", "m.uelm", last).table["t"].cast(str).to_list() == [clock["t"][-1]]
    succeed("update", "m.uelm", last, "-o", "m.uelm")
    pages = load_as(SavedModel, "m.uelm").model.memory.series[""]
    instants = np.concatenate([page.moments[:, 0] for page in pages])
    assert_allclose(np.diff(instants), step, atol=1e-5)
    assert len(instants) > 1

    filled = succeed("impute", "log.csv", "--time", "t", "--save", "i.uelm")
    again = succeed("impute", "log.csv", "--imputer", "i.uelm")
    assert filled.table["t"].cast(str).to_list() == list(clock["t"][:-1])
    assert again.out == filled.out


def test_times_of_day_in_parts_get_the_answers_of_the_whole(fit_fast, succeed, monkeypatch):
    clock = TIMES.strftime("%H:%M")
    fit_fast(write_log("log.csv", slice(60), t=clock), "--target", "y", "--time", "t", "--history")
    later = write_log("later.csv", slice(60, None), t=clock)
    whole = succeed("predict", "m.uelm", later)
    monkeypatch.setattr("uelm.files.limits.PART_BYTES", 2**9)
    monkeypatch.setattr("uelm.workflow.predict._LOG_CELLS_AT_ONCE", 1)
    in_parts = succeed("predict", "m.uelm", later)
    assert_allclose(in_parts.table[:, -1], whole.table[:, -1], rtol=1e-5)
    assert "no date" not in in_parts.err


@pytest.fixture
def log_model(fit_fast):
    fit_fast(write_log("log.csv", slice(200), t=TIMES), "--target", "y", "--time", "t", "--history")
    write_log("first.csv", slice(200, 210), t=TIMES)
    write_log("second.csv", slice(210, 240), t=TIMES)


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_two_updates_at_once_both_count(log_model):
    Path("link.uelm").symlink_to("m.uelm")
    before = remembered_rows()
    with sole_writer("m.uelm", print):
        updates = [
            subprocess.Popen(
                [sys.executable, "-m", "uelm", "update", model, data, "-o", model],
                stderr=subprocess.PIPE,
                text=True,
            )
            for model, data in [("m.uelm", "first.csv"), ("link.uelm", "second.csv")]
        ]
        for update in updates:
            assert "waiting for another update" in update.stderr.readline()
    for update in updates:
        _, messages = update.communicate()
        assert update.returncode == 0, messages
    assert remembered_rows() == before + 40
    assert Path("link.uelm").is_symlink()


def test_an_update_gives_up_and_a_killed_one_leaves_no_lock(
    log_model, succeed, refuse, monkeypatch
):
    monkeypatch.setattr("uelm.workflow.locking._PATIENCE", 0.1)
    update = "update", "m.uelm", "first.csv", "-o", "m.uelm"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        holder.stdout.readline()
        assert "m.uelm: is still held by another update" in refuse(*update)
        holder.kill()
    succeed(*update)
