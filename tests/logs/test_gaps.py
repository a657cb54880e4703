"""The imputer on logs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.tables import hours, plant, rmse, wandering
from uelm import MixtureImputer
from uelm.imputation import gaps

SENSORS = list("abcd")


def imputer(**roles):
    return MixtureImputer(n_estimators=2, n_components=4, random_state=0, **roles)


@pytest.fixture(scope="module")
def truth():
    return plant(np.random.default_rng(0), holes=0)[0]


@pytest.fixture(scope="module")
def holed(truth):
    """Single holes, and outages of the two slow sensors together."""
    hidden = np.random.default_rng(1).random((len(truth), 4)) < 0.15
    hidden[np.arange(len(truth)) % 100 >= 85, :2] = True
    return truth.assign(**truth[SENSORS].mask(hidden))


@pytest.fixture(scope="module")
def fitted(holed):
    return imputer(time="time").fit(holed)


def error(filled, holed, truth, columns=SENSORS):
    holes = holed[columns].isna().to_numpy()
    return rmse(filled[columns].to_numpy()[holes], truth[columns].to_numpy()[holes])


def test_gaps_are_filled_better_than_by_lines_or_by_rows(fitted, holed, truth):
    filled = fitted.transform(holed)
    peers = holed[SENSORS].interpolate(limit_direction="both"), imputer().fit_transform(holed)
    assert error(filled, holed, truth) < 0.9 * min(error(peer, holed, truth) for peer in peers)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)


def test_the_order_of_the_rows_does_not_matter(fitted, holed):
    shuffled = fitted.transform(holed.sample(frac=1, random_state=0)).sort_index()
    assert_allclose(shuffled[SENSORS], fitted.transform(holed)[SENSORS], atol=1e-9)


def test_draws_are_whole_paths_that_cover_the_truth(fitted, holed, truth):
    draws = np.array([draw[SENSORS] for draw in fitted.sample(holed, 100)])
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    inside = ((low <= truth[SENSORS]) & (truth[SENSORS] <= high)).to_numpy()
    assert 0.85 <= inside[holed[SENSORS].isna()].mean() <= 0.95
    within = np.arange(1, len(truth)) % 100 > 85
    steps = np.diff(draws[:, :, 0], axis=1)[:, within].std()
    assert steps == pytest.approx(truth["a"].diff().std(), rel=0.3)


def test_windows_join_without_a_seam(fitted, holed, monkeypatch):
    whole = fitted.transform(holed), *fitted.sample(holed, 1)
    monkeypatch.setattr(gaps, "_MOST_ROWS", 600)
    for uncut, cut in zip(whole, [fitted.transform(holed), *fitted.sample(holed, 1)], strict=True):
        assert 0 < error(cut, holed, uncut) < 0.05  # where two different draws are 0.4 apart


def test_where_order_tells_nothing_it_does_no_harm(holed, truth):
    strangers = holed.assign(time=np.random.default_rng(0).permutation(holed["time"]))
    both = [model.fit_transform(strangers) for model in (imputer(time="time"), imputer())]
    assert error(both[0], holed, truth) < 1.03 * error(both[1], holed, truth)


def test_a_daily_cycle_goes_on_through_an_outage():
    rng, n = np.random.default_rng(0), 1500
    wave = np.sin(2 * np.pi * np.arange(n) / 24) + 0.5 * (np.arange(n) % 24 == 8)
    truth = pd.DataFrame({"time": hours(n), "a": wave + 0.1 * wandering(rng, n, 5)})
    holed = truth.assign(a=truth["a"].mask(np.arange(n) % 300 > 230))
    assert error(imputer(time="time").fit_transform(holed), holed, truth, ["a"]) < 0.17


def test_stations_side_by_side_inform_each_other():
    rng, n = np.random.default_rng(0), 700
    weather = wandering(rng, n, 8)
    truth = pd.concat(
        (
            pd.DataFrame(
                {"time": hours(n), "site": site, "a": weather + site + rng.normal(0, 0.1, n)}
            )
            for site in range(3)
        ),
        ignore_index=True,
    )
    holed = truth.assign(a=truth["a"].mask(np.arange(3 * n) % 330 > 290))
    filled = imputer(time="time", series="site").fit_transform(holed)
    assert error(filled, holed, truth, ["a"]) < 0.3


def test_hundreds_of_short_series_keep_their_own_levels():
    rng = np.random.default_rng(0)
    patient = np.arange(300).repeat(6)
    truth = pd.DataFrame({"patient": patient, "time": np.tile(np.arange(6), 300)})
    truth["a"] = rng.normal(size=300)[patient] + rng.normal(0, 0.2, len(truth))
    holed = truth.assign(a=truth["a"].mask(rng.random(len(truth)) < 0.3))
    fitted = imputer(time="time", series="patient").fit(holed[:1200])
    assert error(fitted.transform(holed[1200:]), holed[1200:], truth[1200:], ["a"]) < 0.3


@pytest.mark.parametrize("roles", [{}, {"time": "time"}])
def test_an_angle_is_filled_across_north(roles):
    rng, n = np.random.default_rng(0), 800
    turn = 30 * wandering(rng, n, 30)
    truth = pd.DataFrame({"time": hours(n), "wind": turn % 360, "vane": turn + rng.normal(0, 2, n)})
    holed = truth.assign(wind=truth["wind"].mask(rng.random(n) < 0.2))
    fitted = imputer(periods={"wind": 360}, **roles).fit(holed)
    for filled in fitted.transform(holed), *fitted.sample(holed, 1):
        assert filled["wind"].between(0, 360).all()
        assert np.abs((filled["wind"] - truth["wind"] + 180) % 360 - 180).max() < 25


def test_a_label_that_lasts_is_carried_through_its_gap(holed):
    rng = np.random.default_rng(0)
    modes = pd.Series(rng.choice(["idle", "run", "clean"], 30).repeat(50))
    shown = holed.assign(mode=modes.mask(rng.random(len(modes)) < 0.2))
    assert (imputer(time="time").fit_transform(shown)["mode"] == modes).mean() > 0.99


def test_absent_rows_count_as_time_that_passed(fitted, holed):
    emptied = holed.copy()
    emptied.loc[300:320, SENSORS] = np.nan
    absent = fitted.transform(holed.drop(range(300, 321)))
    assert_allclose(absent[SENSORS], fitted.transform(emptied).loc[absent.index, SENSORS], atol=0.1)


@pytest.mark.parametrize("n_rows", [2, 3, 12])
def test_a_tiny_log_is_filled(truth, n_rows):
    tiny = truth[:n_rows].copy()
    tiny.loc[1, "a"] = np.nan
    assert imputer(time="time").fit_transform(tiny).notna().all(axis=None)


def test_a_row_without_a_time_is_named(holed):
    with pytest.raises(ValueError, match="'time', row 7: the row has no time"):
        imputer(time="time").fit(holed.assign(time=holed["time"].mask(holed.index == 7)))


def hide(truth, columns, share=0.15, seed=0):
    hidden = np.random.default_rng(seed).random((len(truth), len(columns))) < share
    return truth.assign(**truth[columns].mask(hidden))


def line_error(holed, truth, column="a"):
    lines = holed.set_index("time")[column].interpolate("index", limit_direction="both")
    return error(holed.assign(**{column: lines.to_numpy()}), holed, truth, [column])


def test_a_small_series_beside_a_large_one_keeps_its_scale():
    rng, n = np.random.default_rng(0), 300
    sizes = np.repeat([10.0, 10_000.0], n)
    values = sizes * (1 + 0.05 * wandering(rng, 2 * n, 10))
    truth = pd.DataFrame({"tag": sizes.astype(str), "time": np.tile(np.arange(n), 2), "a": values})
    holed = hide(truth, ["a"])
    fitted = imputer(time="time", series="tag").fit(holed)
    small = error(fitted.transform(holed)[:n], holed[:n], truth[:n], ["a"])
    assert small < 1.1 * line_error(holed[:n], truth[:n])
    assert all(draw["a"][:n].between(7, 13).all() for draw in fitted.sample(holed, 5))


@pytest.mark.parametrize("pace", ["a burst", "two loggers"])
def test_each_stretch_has_its_own_pace(pace):
    rng, n = np.random.default_rng(0), 1200
    if pace == "a burst":
        seconds = np.where((np.arange(n) > 300) & (np.arange(n) < 900), 1, 3600).cumsum()
    else:
        seconds = np.tile([3599, 1], n // 2).cumsum()
    walk = (rng.normal(size=n) * np.sqrt(np.diff(seconds, prepend=0) / 3600)).cumsum()
    truth = pd.DataFrame({"time": seconds, "a": walk})
    holed = hide(truth, ["a"])
    filled = imputer(time="time").fit_transform(holed)
    assert error(filled, holed, truth, ["a"]) < 1.1 * line_error(holed, truth)


@pytest.mark.parametrize("dated", [True, False])
def test_a_peak_each_december_is_kept_as_sales_grow(dated):
    months = np.arange(120)
    sales = 100 * 1.01**months * np.where(months % 12 == 11, 1.8, 1)
    sales *= np.random.default_rng(0).normal(1, 0.02, len(months))
    times = pd.date_range("2010-01-01", periods=120, freq="MS") if dated else 2010 + months / 12
    truth = pd.DataFrame({"time": times, "a": sales})
    holed = truth.assign(a=truth["a"].mask(np.isin(months, [23, 40, 95, 107])))
    fitted = imputer(time="time").fit(holed)
    assert_allclose(fitted.transform(holed)["a"], sales, rtol=0.08)
    assert_allclose(fitted.sample(holed, 1)[0]["a"], sales, rtol=0.2)
    assert_allclose(fitted.transform(holed[100:112])["a"], sales[100:112], rtol=0.15)


def test_growth_is_followed_through_a_long_gap():
    years = np.arange(80)
    values = 1.1**years * np.random.default_rng(0).normal(1, 0.01, len(years))
    truth = pd.DataFrame({"time": years, "a": values})
    holed = truth.assign(a=truth["a"].mask((years > 50) & (years < 70)))
    assert_allclose(imputer(time="time").fit_transform(holed)["a"], values, rtol=0.1)


def test_solar_power_is_zero_at_night():
    rng, n = np.random.default_rng(0), 24 * 40
    sun = np.maximum(np.sin(2 * np.pi * (np.arange(n) % 24 - 6) / 24), 0).round(6)
    truth = pd.DataFrame({"time": hours(n), "a": 900 * sun * rng.uniform(0.3, 1, n)})
    holed = hide(truth, ["a"])
    holed.loc[300:360, "a"] = np.nan
    fitted = imputer(time="time").fit(holed)
    for filled in fitted.transform(holed), *fitted.sample(holed, 3):
        assert (filled["a"][sun == 0] == 0).all()
        assert filled["a"][300:360].max() > 400


def test_draws_of_rain_are_dry_as_often_as_days_are():
    rng, n = np.random.default_rng(0), 3000
    is_wet = wandering(rng, n, 1.5) > 0.52
    truth = pd.DataFrame({"time": np.arange(n), "a": is_wet * rng.gamma(0.8, 6, n)})
    holed = hide(truth, ["a"])
    holes = holed["a"].isna()
    fitted = imputer(time="time").fit(holed)
    draws = np.array([draw["a"][holes] for draw in fitted.sample(holed, 20)])
    assert np.mean(draws == 0) == pytest.approx(1 - is_wet.mean(), abs=0.06)
    assert draws.mean() == pytest.approx(truth["a"].mean(), rel=0.25)


@pytest.fixture(scope="module")
def meter():
    rng, n = np.random.default_rng(0), 1000
    use = rng.exponential(size=n) * (rng.random(n) < 0.7)
    set_point = rng.uniform(50, 90, 10).round(1).repeat(n // 10)
    truth = pd.DataFrame({"time": hours(n), "a": 500 + use.cumsum(), "b": set_point})
    holed = hide(truth.assign(c=set_point + rng.normal(size=n)), ["a", "b"], 0.3)
    holed.loc[420:450, ["a", "b"]] = np.nan
    return truth, holed, imputer(time="time").fit(holed)


def test_a_meter_never_falls_and_a_set_point_stays(meter):
    truth, holed, fitted = meter
    is_between_equals = holed["b"].ffill() == holed["b"].bfill()
    for filled in fitted.transform(holed), *fitted.sample(holed, 3):
        assert filled["a"].is_monotonic_increasing
        assert filled["b"][is_between_equals].equals(truth["b"][is_between_equals])


def test_patterns_and_ranges_give_way_to_later_rows(meter):
    truth, holed, fitted = meter
    later = truth.assign(a=1e6 - truth["a"], b=truth["b"] - 200, c=holed["c"] - 200)
    holed = later.assign(**later[["a", "b"]].mask(holed[["a", "b"]].isna()))
    filled = fitted.transform(holed)
    for column in "ab":
        assert error(filled, holed, later, [column]) < 1.25 * line_error(holed, later, column)


def test_sums_over_long_gaps_allow_for_slow_changes_and_centre_on_the_fill():
    rng = np.random.default_rng(0)
    slow = np.repeat(rng.normal(size=60), 100)
    y = 0.5 * np.roll(slow, 50) + rng.normal(size=6000)
    in_gap = np.arange(6000) % 200 >= 120
    log = pd.DataFrame({"time": np.arange(6000), "y": np.where(in_gap, np.nan, y)})
    fitted = imputer(time="time").fit(log)
    draws = np.array([draw.y for draw in fitted.sample(log, 100)])
    sums = draws[:, in_gap].reshape(100, 30, 80).sum(axis=2)
    scores = (y[in_gap].reshape(30, 80).sum(axis=1) - sums.mean(axis=0)) / sums.std(axis=0)
    assert 0.7 < np.sqrt(np.mean(scores**2)) < 1.4
    filled_sums = fitted.transform(log).y[in_gap].to_numpy().reshape(30, 80).sum(axis=1)
    assert (np.abs(sums.mean(axis=0) - filled_sums) < 0.4 * sums.std(axis=0)).all()
