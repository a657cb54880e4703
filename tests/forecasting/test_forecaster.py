"""Forecasts through public names: their accuracy, their intervals, their times and bad input."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import uelm
from uelm import UELMForecaster

HORIZON = 4
N_DAYS = 140
WEEK = np.array([0, 1, 1, 2, 5, 9, -4.0])


def shops(n_shops, seed=0):
    """Daily sales of any size, with a weekly shape, offers, holes and absent rows."""
    rng = np.random.default_rng(seed)
    day = np.tile(np.arange(N_DAYS), n_shops)
    sizes = np.repeat(10.0 ** rng.integers(4, size=n_shops), N_DAYS)
    offer = rng.random(len(day)) < 0.2
    sales = sizes * (20 + WEEK[day % 7] + 6 * offer + rng.normal(size=len(day)))
    log = pd.DataFrame(
        {
            "shop": np.repeat([f"shop {seed}-{k}" for k in range(n_shops)], N_DAYS),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "offer": offer,
            "sales": np.where(rng.random(len(day)) < 0.1, np.nan, sales),
        }
    )
    is_past = day < N_DAYS - HORIZON
    is_absent = (rng.random(len(day)) < 0.05) & (day < N_DAYS - HORIZON - 1)
    truth = pd.DataFrame({"sales": sales, "size": sizes})[~is_past].reset_index(drop=True)
    return log[is_past & ~is_absent], log[~is_past].drop(columns="sales"), truth


@pytest.fixture(scope="module")
def fitted():
    roles = {"time": "day", "series": "shop", "known_ahead": ["offer"]}
    return UELMForecaster("sales", HORIZON, **roles, random_state=0).fit(shops(6)[0])


def one_series(times, values, horizon=2, **arguments):
    log = pd.DataFrame({"time": times, "y": values})
    return UELMForecaster("y", horizon, time="time", random_state=0, **arguments).fit(log), log


def test_new_series_of_any_size_are_forecast_near_their_noise_with_honest_intervals(fitted):
    log, future, truth = shops(1000, seed=1)
    forecast = fitted.predict(log, future).set_index(["shop", "day"])
    forecast = forecast.loc[pd.MultiIndex.from_frame(future[["shop", "day"]])].reset_index()
    errors = (forecast.prediction - truth.sales) / truth["size"]
    assert np.sqrt(np.mean(errors**2)) < 1.6  # the noise is 1, and the offers add 2.4
    is_covered = truth.sales.between(forecast.lower, forecast.upper).to_numpy()
    assert_allclose(is_covered.reshape(-1, HORIZON).mean(axis=0), 0.9, atol=0.06)


def test_the_backtest_is_beside_the_last_value_and_the_last_season(fitted):
    backtest = fitted.backtest_
    assert fitted.cycles_ == [7]
    assert (backtest.forecast < backtest.last_season).all()
    assert (backtest.last_season < backtest.last_value).all()


def test_the_order_of_rows_the_other_series_and_the_library_change_nothing(fitted):
    log, future, _ = shops(3, seed=1)
    expected = fitted.predict(log, future)
    assert list(expected) == ["shop", "day", "prediction", "lower", "upper"]
    shuffled = fitted.predict(log.sample(frac=1, random_state=0), future[::-1])
    pd.testing.assert_frame_equal(shuffled, expected)
    alone = fitted.predict(log[log.shop == log.shop.iloc[0]], future)
    pd.testing.assert_frame_equal(alone, expected[:HORIZON], rtol=1e-5)
    in_polars = fitted.predict(pl.from_pandas(log), pl.from_pandas(future))
    pd.testing.assert_frame_equal(in_polars.to_pandas(), expected, check_dtype=False)


def test_a_saved_forecaster_answers_alike_and_holds_no_series(fitted, tmp_path):
    log, future, _ = shops(2)
    fitted.save(tmp_path / "f.uelm")
    loaded = uelm.load(tmp_path / "f.uelm")
    pd.testing.assert_frame_equal(loaded.predict(log, future), fitted.predict(log, future))
    assert loaded.get_params() == clone(fitted).get_params()
    assert "shop 0-" not in repr(loaded._model)


def test_a_gap_at_the_end_widens_the_interval_of_a_random_walk():
    walk = np.random.default_rng(0).normal(size=300).cumsum()
    forecaster, log = one_series(np.arange(300), walk)
    near = forecaster.predict(log)
    far = forecaster.predict(log.assign(y=log.y.mask(log.time >= 200)))
    assert far.time.tolist() == near.time.tolist() == [300, 301]
    assert 7 < (far.upper - far.lower)[0] / (near.upper - near.lower)[0] < 14
    assert (forecaster.backtest_.forecast < 1.01 * forecaster.backtest_.last_value).all()


@pytest.mark.parametrize("values", [[5.0], [1.0, 7, 3, -2]], ids=["constant", "repeating"])
def test_it_falls_back_on_a_last_value_or_season_that_is_exact(values):
    forecaster, log = one_series(np.arange(48), np.resize(values, 48))
    forecast = forecaster.predict(log)[["prediction", "lower", "upper"]]
    assert_allclose(forecast.T, np.tile(np.resize(values, 2), (3, 1)), atol=1e-6)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-01-01", periods=42, freq="MS"),
        pd.date_range(end="2023-04-30", periods=42, freq="ME"),
        pd.date_range("2010-01-01", periods=42, freq="QS"),
        pd.date_range(end="2024-03-12", periods=42, freq="B"),
        pd.date_range("2024-01-07", periods=42, freq="W"),
        pd.date_range(end="2024-04-01", periods=42, freq="D", tz="Europe/London"),
        pd.date_range(end="2024-10-27 02:00", periods=42, freq="h", tz="Europe/London"),
    ],
    ids=["months", "month ends", "quarters", "weekdays", "weeks", "days", "hours"],
)
def test_the_next_times_follow_the_calendar(times):
    log = pd.DataFrame({"y": np.arange(42.0)}, index=times)[:40].drop(times[9])
    forecast = UELMForecaster("y", 2, time="index", random_state=0).fit(log).predict(log)
    assert forecast["index"].tolist() == times[40:].tolist()
    assert_allclose(forecast.prediction, [40, 41], atol=0.7)


def test_a_target_that_is_seldom_read_keeps_its_trend():
    steps = np.arange(300)
    forecaster, log = one_series(steps, np.where(steps % 12, np.nan, steps - 100.0))
    assert_allclose(forecaster.predict(log).prediction, [200, 201], atol=1)


def test_dates_stay_dates_and_a_quantity_keeps_its_sign():
    days = [dt.date(2024, 1, 1) + dt.timedelta(days=k) for k in range(60)]
    log = pl.DataFrame({"day": days, "rain": np.random.default_rng(0).exponential(size=60) ** 3})
    forecast = UELMForecaster("rain", time="day", outliers="keep").fit(log).predict(log)
    assert forecast["day"].to_list() == [dt.date(2024, 3, 1)]
    assert forecast["lower"].min() >= 0


def test_a_series_of_one_reading_gets_a_wide_interval_about_it(fitted):
    log, future, _ = shops(1, seed=1)
    last = log.dropna()[-1:]
    young = fitted.predict(last, future.assign(offer=last.offer.iloc[0]))
    assert_allclose(young.prediction, last.sales.iloc[0], rtol=0.5)
    old = fitted.predict(log, future)
    assert ((young.upper - young.lower) > 2 * (old.upper - old.lower)).all()


def test_a_lone_typo_is_named_and_not_forecast_from(fitted):
    log, future, _ = shops(1, seed=1)
    is_last = log.day == log.day.max()
    with pytest.warns(UserWarning, match="Lone values.*in 'sales'"):
        forecast = fitted.predict(log.assign(sales=log.sales.mask(is_last, 1e9)), future)
    expected = fitted.predict(log.assign(sales=log.sales.mask(is_last)), future)
    pd.testing.assert_frame_equal(forecast, expected)


def test_one_future_serves_all_series_and_its_holes_are_named(fitted):
    log, future, _ = shops(2)
    calendar = future[:HORIZON][["offer", "day"]].assign(offer=[True, False, None, False])
    with pytest.warns(UserWarning, match="no known value of 'offer' for 2 forecasts"):
        forecast = fitted.predict(log, calendar)
    assert forecast.notna().all(axis=None)


def test_bad_input_is_refused_with_its_cause(fitted):
    log, future, _ = shops(2)
    with pytest.raises(ValueError, match="future must give 'offer'"):
        fitted.predict(log)
    with pytest.raises(ValueError, match="future lacks 'offer'"):
        fitted.predict(log, future.drop(columns="offer"))
    with pytest.raises(ValueError, match="at any time that is to be forecast"):
        fitted.predict(log, log)
    with pytest.raises(ValueError, match="no value in the series 'shop 0-1'"):
        fitted.predict(log.assign(sales=log.sales.mask(log.shop == "shop 0-1")), future)
    with pytest.raises(ValueError, match=r"too short.*6 values"):
        one_series(np.arange(6), np.arange(6.0))
    with pytest.raises(ValueError, match="time must name"):
        UELMForecaster("sales").fit(log)
    with pytest.raises(ValueError, match="target needs a column of numbers"):
        UELMForecaster("shop", time="day").fit(log)
    with pytest.raises(TypeError, match="data frame"):
        UELMForecaster(1, time=0).fit(np.ones((50, 2)))


def test_a_long_horizon_on_a_short_log_has_pairs_of_every_stretch_held_out():
    forecaster, log = one_series(np.arange(240), np.sin(np.arange(240) / 3), horizon=110)
    assert len(forecaster.backtest_.forecast) == len(forecaster.predict(log).dropna()) == 110


def test_a_horizon_longer_than_the_log_can_try_is_extrapolated_with_a_warning():
    with pytest.warns(UserWarning, match="too short to try forecasts over 10 steps"):
        forecaster, log = one_series(np.arange(20), np.sin(np.arange(20)), horizon=30)
    assert forecaster.predict(log).notna().sum().tolist() == [30] * 4
