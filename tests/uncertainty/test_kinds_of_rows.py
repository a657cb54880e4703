"""Intervals, quantiles and label sets hold for each kind of row, and not only on average."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import uelm
from tests.model_files.make import FOLDER
from uelm import UELMClassifier, UELMRegressor
from uelm.uncertainty.calibration import Conformal

N = 4000  # rows that train; those that follow test


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.asarray((lower <= y) & (y <= upper))


def sites(n_rows=4 * N):
    """Ten sites, of which the last has six times the noise."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    X["site"] = rng.choice(list("ABCDEFGHIJ"), n_rows)
    is_noisy = (X["site"] == "J").to_numpy()
    y = 2 * X["a"] + X["b"] + np.where(is_noisy, 3, 0.5) * rng.normal(size=n_rows)
    return X, y.to_numpy(), is_noisy


@pytest.mark.parametrize("preset", ["fast", "balanced"])
def test_a_noisy_site_gets_its_own_width(preset, tmp_path):
    X, y, is_noisy = sites()
    UELMRegressor(preset, random_state=0).fit(X[:N], y[:N]).save(tmp_path / "m.uelm")
    model = uelm.load(tmp_path / "m.uelm")
    X, y, is_noisy = X[N:], y[N:], is_noisy[N:]
    hits = covered(model, X, y)
    _, deviations = model.predict(X, return_std=True)
    under = y <= model.predict_quantiles(X, [0.95])[:, 0]
    for rows, noise in (is_noisy, 3), (~is_noisy, 0.5):
        assert hits[rows].mean() == pytest.approx(0.9, abs=0.035)
        assert under[rows].mean() == pytest.approx(0.95, abs=0.025)
        assert np.median(deviations[rows]) == pytest.approx(noise, rel=0.15)


def test_recalibrating_keeps_each_sites_width():
    X, y, is_noisy = sites()
    model = UELMRegressor("fast", random_state=0).fit(X[:N], y[:N])
    y = y + (y - 2 * X["a"] - X["b"]).to_numpy()  # twice the noise
    hits = covered(model.recalibrate(X[N : N + 1000], y[N : N + 1000]), X[2 * N :], y[2 * N :])
    assert hits[is_noisy[2 * N :]].mean() == pytest.approx(0.9, abs=0.04)


def test_a_log_gives_a_noisy_state_its_own_width():
    X, y, is_noisy = sites(2 * N)
    X["time"] = np.arange(len(X))
    model = UELMRegressor("fast", time="time", random_state=0).fit(X[:N], y[:N])
    model.update(X[N : N + 500], y[N : N + 500])
    later = slice(N + 500, None)
    assert covered(model, X[later], y[later])[is_noisy[later]].mean() > 0.83


def test_columns_that_tell_nothing_leave_the_width_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 60))
    y = X[:, 0] + rng.normal(size=3000)
    model = UELMRegressor("fast", random_state=0).fit(X[:1000], y[:1000])
    _, deviations = model.predict(X[1000:], return_std=True)
    assert np.log(deviations).std() < 0.1
    assert covered(model, X[1000:], y[1000:]).mean() == pytest.approx(0.9, abs=0.03)


def test_intervals_cover_the_population_that_the_weights_describe():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4 * N, 2))
    is_noisy = rng.random(4 * N) < np.repeat([1 / 7, 1 / 2], [N, 3 * N])
    y = X[:, 0] + np.where(is_noisy, 3, 0.5) * rng.normal(size=4 * N)
    weights = np.where(is_noisy[:N], 6.0, 1.0)
    model = UELMRegressor("fast", random_state=0).fit(X[:N], y[:N], weights)
    assert covered(model, X[N:], y[N:]).mean() == pytest.approx(0.9, abs=0.025)
    _, deviations = model.predict(X[N:], return_std=True)
    assert deviations.mean() == pytest.approx(np.std(y[N:] - X[N:, 0]), rel=0.1)


def coverages_of_weighted_sets(seed):
    """Train where hard rows are rare and weigh more, and test where they are half of the rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4 * N, 2))
    is_hard = rng.random(4 * N) < np.repeat([1 / 7, 1 / 2], [N, 3 * N])
    y = (X[:, 0] + np.where(is_hard, 2, 0.1) * rng.normal(size=4 * N) > 0).astype(int)
    model = UELMClassifier("fast", random_state=0).fit(X[:N], y[:N], np.where(is_hard[:N], 6, 1))
    sets = [model.predict_set(X[N:], per_class=per_class) for per_class in (False, True)]
    return [each[np.arange(3 * N), y[N:]].mean() for each in sets]


def test_sets_cover_the_population_that_the_weights_describe():
    # One table's coverage has a standard deviation of 0.013.
    overall, per_class = np.transpose([coverages_of_weighted_sets(seed) for seed in range(8)])
    assert per_class[0] == pytest.approx(0.905, abs=0.025)
    assert [overall.mean(), per_class.mean()] == pytest.approx([0.905, 0.905], abs=0.025)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("base", [-2.0, -1.0])
def test_quantiles_are_right_for_costs_that_are_mostly_zero(loss, base):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6 * N, 3))
    has_cost = rng.random(6 * N) < expit(base + 0.5 * X[:, 0])
    y = has_cost * rng.lognormal(5 + 0.3 * X[:, 1], 0.8)
    model = UELMRegressor("fast", loss=loss, random_state=0).fit(X[:N], y[:N])
    shares = (y[N:, None] <= model.predict_quantiles(X[N:], [0.95, 0.99])).mean(axis=0)
    assert shares[0] == pytest.approx(0.95, abs=0.012)
    assert shares[1] == pytest.approx(0.99, abs=0.006)


def dated(n_days, rise):
    """Rows in the order of their dates, of which the first two thirds span ``n_days``."""
    rng = np.random.default_rng(0)
    ages = np.linspace(0, 1.5, 3000)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((ages * n_days).astype(int), "D")
    X = pd.DataFrame({"day": days, "a": rng.normal(size=3000)})
    return X, (rise * ages + X["a"] + 0.3 * rng.normal(size=3000)).to_numpy()


@pytest.mark.parametrize("n_days", [200, 1500])
def test_intervals_widen_past_the_dates_of_a_trend(n_days):
    X, y = dated(n_days, rise=10)
    model = UELMRegressor("fast", random_state=0).fit(X[:2000], y[:2000])
    with pytest.warns(UserWarning, match="'day' has a trend .* intervals widen"):
        assert covered(model, X[2000:], y[2000:]).mean() > 0.8
    with warnings.catch_warnings(action="error"):
        model.predict_interval(X[:2010])


def test_later_dates_without_a_trend_change_nothing():
    X, y = dated(200, rise=0)
    model = UELMRegressor("fast", random_state=0).fit(X[:2000], y[:2000])
    with warnings.catch_warnings(action="error"):
        widths = np.diff(model.predict_interval(X))
    assert widths[2000:].mean() == pytest.approx(widths[:2000].mean(), rel=0.1)


@pytest.mark.filterwarnings("ignore:'day' has a trend")
def test_recalibrating_on_later_dates_moves_the_edge():
    X, y = dated(200, rise=10)
    model = UELMRegressor("fast", random_state=0).fit(X[:2000], y[:2000])
    model.recalibrate(X[2000::2], y[2000::2])
    with warnings.catch_warnings(action="error"):
        assert covered(model, X[2001::2], y[2001::2]).mean() == pytest.approx(0.9, abs=0.05)


def test_a_class_of_four_rows_is_held_where_it_is_plausible():
    rng = np.random.default_rng(0)
    y = np.r_[[2] * 4, rng.integers(2, size=296), np.arange(900) % 3]
    X = np.array([[-2, 0], [2, 0], [2, 3]])[y] + rng.normal(size=(len(y), 2))
    sets = UELMClassifier("fast", random_state=0).fit(X[:300], y[:300]).predict_set(X[300:])
    assert sets[y[300:] == 2, 2].mean() > 0.85
    assert sets[y[300:] == 0, 2].mean() < 0.5


def test_a_classs_threshold_has_no_jump_as_its_rows_grow():
    def least_probability(n_rows):
        strata = (np.arange(200) < n_rows).astype(int)
        shares = np.array([0.95, 0.05])
        conformal = Conformal(np.full((200, 1), -0.4), 0 * strata, strata=strata, shares=shares)
        return -conformal.class_thresholds(2, 0.9)[1]

    expected = np.r_[np.geomspace(0.1 * 0.05, 0.4, 10), 0.4, 0.4]
    assert_allclose([least_probability(n) for n in range(12)], expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_without_its_rows_classes_rules_out_only_what_is_unlikely():
    model = uelm.load(FOLDER / "format_1_two_classes.uelm")
    X = np.random.default_rng(0).normal(0, 3, (200, model.n_features_in_))
    X = pd.DataFrame(X, columns=model.feature_names_in_)
    sets, chances = model.predict_set(X), model.predict_proba(X)
    assert sets[chances > 0.1].all()
    assert not sets.all()


@pytest.mark.parametrize("per_class", [False, True])
def test_misses_in_a_log_enlarge_the_sets(per_class):
    """The second class's probabilities keep falling, so that past scores alone lag behind."""
    rng = np.random.default_rng(0)
    strata = (rng.random(3000) < 0.3).astype(int)
    falling = np.exp(-np.arange(3000) / 400 * strata)
    scores = -(rng.uniform(0.5, 1, 3000) * falling)[:, None]
    holes = 0 * strata
    conformal = Conformal(scores[:300], holes[:300], strata=strata[:300], shares=np.r_[0.7, 0.3])
    hits = []
    for rows in np.arange(300, 3000).reshape(-1, 10):
        if per_class:
            thresholds = conformal.class_thresholds(2, 0.9)[strata[rows]]
        else:
            thresholds = conformal.thresholds(holes[rows], 0.9)[:, 0]
        hits += list(scores[rows, 0] <= thresholds)
        conformal = conformal.followed_by(scores[rows], holes[rows], strata[rows])
    counted = strata[300:] >= per_class
    assert np.mean(np.array(hits)[counted]) == pytest.approx(0.9, abs=0.03)
