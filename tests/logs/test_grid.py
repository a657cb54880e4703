"""`on_grid`: tags, quality, averaging, the calendar and refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from uelm import on_grid

LONG = {"long": ("tag", "value"), "good": ("quality", "Good")}


def export():
    rows = [
        ("00:00", "flow", "1.0", "Good"),
        ("00:05", "flow", "2.0", "GOOD"),
        ("00:07", "flow", "I/O Timeout", "Bad"),
        ("00:01", "state", "Run", "Good"),
        ("00:09", "state", "Stop", "Good"),
        ("00:31", "flow", "4.0", "Good"),
        ("00:32", "lead", "<0.5", "Good"),
        ("00:12", "lead", "0.7", "Good"),
        ("00:12", "dead", "0", "Bad"),
    ]
    table = pd.DataFrame(rows, columns=["time", "tag", "value", "quality"])
    return table.assign(time=pd.to_datetime("2024-01-01 " + table.time), unit="any")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_tags_become_columns_and_bad_or_absent_readings_holes(convert):
    given = convert(export())
    result = on_grid(given, "time", "10min", **LONG)
    assert type(result) is type(given)
    result = result if convert is pd.DataFrame else result.to_pandas()
    assert result.time.tolist() == pd.date_range("2024-01-01", periods=4, freq="10min").tolist()
    assert result.drop(columns="time").astype(object).fillna("").to_dict("list") == {
        "flow": [1.5, "", "", 4.0],
        "state": ["Stop", "", "", ""],
        "lead": ["", "0.7", "", "<0.5"],
        "dead": ["", "", "", ""],
    }


@pytest.mark.parametrize(("every", "rule"), [("15min", "15min"), ("1d", "D"), ("1mo", "MS")])
@pytest.mark.parametrize("zone", [None, "Europe/Paris", "Asia/Kolkata"])
def test_it_agrees_with_resampling_through_both_changes_of_the_clocks(every, rule, zone):
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.choice(250 * 86400, 5000, replace=False))
    times = pd.Timestamp("2024-03-10 05:00", tz=zone) + pd.to_timedelta(seconds, "s")
    log = pd.DataFrame({"y": rng.normal(size=5000)}, index=times.rename("time"))
    result = on_grid(log, every=every)
    expected = log.resample(rule).mean()
    assert result.index.tolist() == expected.index.tolist()
    assert_allclose(result.y, expected.y)


def test_a_jittering_logger_goes_to_the_nearest_times():
    times = pd.date_range("2024-01-01", periods=50, freq="10min")
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-9, 9, 50), "s")
    result = on_grid(pd.DataFrame({"time": times + jitter, "count": range(50)}))
    pd.testing.assert_frame_equal(result, pd.DataFrame({"time": times, "count": range(50)}))


@pytest.mark.parametrize(
    ("times", "every"),
    [
        (pd.date_range("2024-01-31", periods=5, freq="ME"), "1mo"),
        (pd.date_range("2024-01-01 00:30", periods=5, freq="h"), pd.Timedelta(hours=1)),
        (pd.Index([1, 3, 5, 7, 9]), 2),
    ],
)
def test_regular_times_stay_and_each_series_keeps_its_own_span(times, every):
    log = pd.DataFrame({"time": times[[4, 1, 0, 2]], "site": [7, 7, 8, 8], "y": [1, 2, 3, 4]})
    result = on_grid(log, every=every, series="site")
    assert result.site.tolist() == [7, 7, 7, 7, 8, 8, 8]
    assert result.time.tolist() == times[[1, 2, 3, 4, 0, 1, 2]].tolist()
    assert_allclose(result.y, [2, np.nan, np.nan, 1, 3, np.nan, 4])


def test_a_date_and_a_time_of_day_become_the_column_that_was_named():
    log = pd.DataFrame({"Date": ["2024-01-01", "2024-01-02"], "Time": ["23:00", "01:00"], "y": 1})
    result = on_grid(log, "Time", "1 hour")
    assert list(result) == ["Time", "y"]
    assert result.Time.tolist() == pd.date_range("2024-01-01 23:00", periods=3, freq="h").tolist()


def test_a_sentinel_is_named_before_a_mean_hides_it():
    y = np.where(np.arange(200) % 50, np.sin(np.arange(200)), -999)
    with pytest.warns(UserWarning, match="-999"):
        on_grid(pl.DataFrame({"time": np.arange(200), "y": y}), every=10)


def test_angles_are_averaged_round_the_circle():
    log = pl.DataFrame({"time": [0, 5, 10], "wind": [350, 20, 90]})
    assert_allclose(on_grid(log, every=10, periods={"wind": 360})["wind"], [5, 90])


def test_an_hour_that_a_clock_without_a_zone_repeats_is_named():
    times = pd.date_range("2024-10-27", periods=6, freq="h", tz="Europe/Paris").tz_localize(None)
    with pytest.warns(UserWarning, match="1 reading had the time of another.*a time zone"):
        on_grid(pd.DataFrame({"time": times, "y": range(6)}), every="1h")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"every": "1ms"}, "every would make 1,920,001 rows out of 9"),
        ({"every": "10 parsecs"}, "every takes a number, or a time in"),
        ({"every": 10}, "every needs a unit"),
        ({"every": "0s"}, "more than zero"),
        ({"good": ("quality", "OK")}, "good matches no row; the column holds 'Bad'"),
        ({"long": "tag"}, "long takes a pair"),
        ({"long": ("tags", "value")}, "did you mean 'tag'"),
        ({"periods": {"wind": 360}}, "names 'wind', which is no column or tag"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        on_grid(export(), **LONG | arguments)
