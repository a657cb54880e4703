"""``uelm forecast``, and the flags of ``impute`` for a grid and for intervals."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from uelm import UELMForecaster

TIMES = pd.date_range("2024-01-01", periods=240, freq="h")
GRID = "--every 1h --long tag=value --good quality=Good --decimal ,"


@pytest.fixture
def plant(workspace):
    rng = np.random.default_rng(0)
    heat = 20 + 5 * np.sin(np.arange(240) * np.pi / 12) + rng.normal(size=240)
    log = pd.DataFrame({"time": TIMES, "heat": heat, "flow": 2 * heat + rng.normal(size=240)})
    log = log.round({"heat": 3, "flow": 3})
    log.drop(range(50, 60)).to_csv("plant.csv", index=False)

    # As a European historian writes it, with decimal commas and words for bad readings.
    export = log.melt("time", var_name="tag").assign(quality="Good")
    export["value"] = [f"{value:.3f}".replace(".", ",") for value in export.value]
    export.loc[export.time.isin(TIMES[50:60]), ["value", "quality"]] = "Comm Fail", "Bad"
    export.to_csv("export.csv", index=False, sep=";")
    return log


@pytest.fixture
def uelm(succeed, workspace):
    return lambda command: succeed(*command.split())


def table(result):
    return pd.read_csv(io.StringIO(result.out), parse_dates=["time"])


def test_the_command_the_library_an_export_and_a_saved_forecaster_agree(uelm, refuse, plant):
    roles = "--target flow --time time --horizon 3"
    result = uelm(f"forecast plant.csv {roles} --save f.uelm --plot next.svg")
    assert "step: 1h; cycles: 24 steps" in result.err
    assert "last season" in result.err
    assert "90% interval" in Path("next.svg").read_text()
    log = plant.drop(range(50, 60))
    expected = UELMForecaster("flow", 3, time="time", random_state=0).fit(log).predict(log)
    for each in result, uelm(f"forecast export.csv {GRID} --forecaster f.uelm"):
        pd.testing.assert_frame_equal(table(each), expected, check_dtype=False, rtol=1e-5)
    assert "A forecaster of 'flow', 3 steps ahead" in uelm("inspect f.uelm").out
    assert "apply it with uelm forecast --forecaster" in refuse("predict", "f.uelm", "plant.csv")


def test_columns_known_ahead_come_from_a_file(uelm, refuse, plant):
    plant[:-2].to_csv("past.csv", index=False)
    plant[-2:][["heat", "time"]].to_csv("future.csv", index=False)
    command = "forecast past.csv --target flow --time time --horizon 2 --known-ahead heat"
    assert "pass --future too" in refuse(*command.split())
    forecast = table(uelm(f"{command} --future future.csv"))
    assert_allclose(forecast.prediction, 2 * plant.heat[-2:], atol=1.5)


def test_impute_counts_absent_times_and_fills_an_export_with_intervals(uelm, plant):
    assert "10 times absent" in uelm("impute plant.csv --time time").err
    result = uelm(f"impute export.csv --time time {GRID} --interval 0.9")
    assert "absent" not in result.err
    filled = table(result)
    assert filled.time.tolist() == TIMES.tolist()
    for name in "flow", "lower_flow", "upper_flow":
        assert_allclose(filled[name].drop(range(50, 60)), plant.flow.drop(range(50, 60)))
    gap = filled[50:60]
    assert plant.flow[50:60].between(gap.lower_flow, gap.upper_flow).sum() >= 8
    assert (gap.upper_flow - gap.lower_flow).between(4, 14).all()  # the noise alone makes 7.4


def test_intervals_of_independent_rows_cover_as_asked(uelm):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 600))
    is_hole = rng.random(600) < 0.5
    pd.DataFrame({"x": x, "y": np.where(is_hole, np.nan, x + noise)}).to_csv("t.csv", index=False)
    filled = pd.read_csv(io.StringIO(uelm("impute t.csv --interval 0.8").out))
    assert list(filled) == ["x", "y", "lower_y", "upper_y"]
    is_covered = (filled.lower_y <= x + noise) & (x + noise <= filled.upper_y)
    assert is_covered[is_hole].mean() == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("forecast plant.csv --target flow --time time", "--horizon is required"),
        ("forecast plant.csv --forecaster f.uelm --horizon 2", "is for learning a forecaster"),
        ("forecast plant.csv --plot next.doc", "ends in .png, .svg or .pdf"),
        ("impute plant.csv --every 1h", "pass --time too"),
        ("impute export.csv --time time --long tag=value", "pass --every too"),
        ("impute export.csv --time time --every 1h --long tag", "--long takes TAG=VALUE"),
        (f"impute export.csv --time time {GRID} --na-values typo=0", "'typo' is not a column"),
        ("impute plant.csv --time time --every 1ms", "would make 860,400,001 rows"),
        ("impute plant.csv --interval 0.9 --draws 2", "is for a single imputation"),
        (
            "impute export.csv --time time --every 1h --long tag=value --decimal ,",
            "row 52, column 'heat': 'Comm Fail' is not a number",
        ),
    ],
)
def test_mistakes_are_named(refuse, plant, command, message):
    assert message in refuse(*command.split())
