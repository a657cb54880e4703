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
