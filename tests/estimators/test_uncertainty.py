from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from tests.tables import sensors
from uelm import UELMClassifier, UELMRegressor, ampute

PRESETS = ["balanced", "fast", "paper"]
COVARIANCE = 0.5 ** np.abs(np.subtract.outer(range(4), range(4)))
SLOPES, NOISE = np.array([2.0, -1.0, 0.5, 0.0]), 0.5
ROWS = np.array(
    [[0.5, -1, 1, 0.3], [np.nan, 1, 0, 0], [1, np.nan, np.nan, -1], [np.nan, np.nan, 0.5, np.nan]]
)


def coverage(model, X, y, level=0.9):
    bounds = model.predict_interval(X, level)
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


def given(row, known):
    """The mean and covariance of all four inputs, given those at the known positions."""
    gain = COVARIANCE[:, known] @ np.linalg.inv(COVARIANCE[np.ix_(known, known)])
    return gain @ row[known], COVARIANCE - gain @ COVARIANCE[known]


def observed(row):
    return np.flatnonzero(~np.isnan(row)).tolist()


@pytest.fixture(scope="module", params=PRESETS)
def linear(request):
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal(np.zeros(4), COVARIANCE, 20_000)
    y = X @ SLOPES + NOISE * rng.normal(size=len(X))
    return UELMRegressor(request.param, random_state=0).fit(ampute(X, 0.2, random_state=0), y)


def test_variance_of_a_linear_gaussian_model(linear):
    variances = [NOISE**2 + SLOPES @ given(row, observed(row))[1] @ SLOPES for row in ROWS]
    assert_allclose(linear.predict(ROWS, return_std=True)[1], np.sqrt(variances), rtol=0.1)


def test_values_of_measuring_in_a_linear_gaussian_model(linear):
    expected = np.zeros(ROWS.shape)
    for i, j in np.argwhere(np.isnan(ROWS)):
        covariance = given(ROWS[i], observed(ROWS[i]))[1]
        expected[i, j] = (SLOPES @ covariance[j]) ** 2 / covariance[j, j]
    values = linear.value_of_measuring(ROWS)
    assert_allclose(values, expected, rtol=0.1, atol=0.03)
    assert_array_equal(values[~np.isnan(ROWS)], 0)


def test_shapley_values_of_a_linear_gaussian_model(linear):
    expected = np.zeros(ROWS.shape)
    for i, j in np.argwhere(~np.isnan(ROWS)):
        others = [k for k in observed(ROWS[i]) if k != j]
        for size in range(len(others) + 1):
            for known in map(list, combinations(others, size)):
                gain = SLOPES @ (given(ROWS[i], [*known, j])[0] - given(ROWS[i], known)[0])
                expected[i, j] += gain / (len(others) + 1) / comb(len(others), size)
    assert_allclose(linear.explain(ROWS).values, expected, atol=0.08)


@pytest.mark.parametrize("p", [3, 14])
def test_explanations_add_up_for_mixed_columns(p):
    rng = np.random.default_rng(0)
    X, y = sensors(rng, 300, p)
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=rng.choice(list("abc"), 300))
    frame["day"] = pd.date_range("2020", periods=300)
    frame.iloc[0] = None
    regressor = UELMRegressor("fast", random_state=0).fit(frame, np.maximum(y, 0))
    classifier = UELMClassifier("fast", random_state=0).fit(frame, np.digitize(y, [-1, 1]))
    for model, answer in (regressor, regressor.predict), (classifier, classifier.predict_proba):
        values, base_values = model.explain(frame[:6])
        assert values.shape[:2] == (6, p + 2)
        assert_allclose(base_values + values.sum(axis=1), answer(frame[:6]), atol=1e-8)
        assert_allclose(model.explain(frame[3:4]).values[0], values[3], atol=1e-8)
        assert model.value_of_measuring(frame[:1])[0, :2].min() > 0


@pytest.mark.parametrize("preset", PRESETS)
def test_intervals_cover_rows_with_few_and_with_many_holes(preset):
    X, y = sensors(np.random.default_rng(0), 12_000, holes=0.25)
    model = UELMRegressor(preset, random_state=0).fit(X[:4000], y[:4000])
    X, y, n_holes = X[4000:], y[4000:], np.isnan(X[4000:]).sum(axis=1)
    for rows in n_holes == 0, n_holes == 1, n_holes > 1:
        assert coverage(model, X[rows], y[rows]) == pytest.approx(0.9, abs=0.04)
    assert coverage(model, X, y, 0.5) == pytest.approx(0.5, abs=0.04)


def test_a_few_rows_on_which_the_networks_differ_do_not_narrow_every_interval():
    # With so little noise, the networks differ by many times its size in the outermost rows.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(17_000, 4))
    y = X @ [1, 2, 3, 4] + 0.001 * rng.normal(size=len(X))
    model = UELMRegressor(random_state=0).fit(X[:15_000], y[:15_000])
    assert coverage(model, X[15_000:], y[15_000:]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("preset", PRESETS)
def test_label_sets_cover(preset):
    X, y = sensors(np.random.default_rng(0), 6000, holes=0.3)
    labels = np.digitize(y + np.random.default_rng(1).normal(size=6000), [-1.5, 0, 1.5])
    sets = UELMClassifier(preset, random_state=0).fit(X[:3000], labels[:3000]).predict_set(X[3000:])
    assert sets.any(axis=1).all()
    assert sets[np.arange(3000), labels[3000:]].mean() == pytest.approx(0.9, abs=0.03)


def test_recalibrating_restores_coverage_and_keeps_the_predictions():
    X, y = sensors(np.random.default_rng(0), 3000)
    model = UELMRegressor("fast", random_state=0).fit(X[:1000], y[:1000])
    drifted, before = y + 0.5, model.predict(X)
    assert coverage(model, X[2000:], drifted[2000:]) < 0.5
    model.recalibrate(X[1000:2000], drifted[1000:2000])
    assert coverage(model, X[2000:], drifted[2000:]) == pytest.approx(0.9, abs=0.04)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_keep_intervals_honest_for_new_subjects(cv):
    rng = np.random.default_rng(0)
    subject = np.arange(4000) // 20
    X, y = rng.normal(size=(200, 3))[subject], rng.normal(size=200)[subject]
    y, model = y + 0.1 * rng.normal(size=4000), UELMRegressor("fast", random_state=0)
    assert coverage(model.fit(X[:2000], y[:2000]), X[2000:], y[2000:]) < 0.6
    model.set_params(cv=cv).fit(X[:2000], y[:2000], groups=subject[:2000])
    assert 0.8 < coverage(model, X[2000:], y[2000:]) < 0.97


def test_time_series_splits_see_the_drift():
    rng, spell = np.random.default_rng(0), np.arange(9000) // 20  # a new state every 20 rows
    X = rng.normal(size=(450, 2))[spell] + 0.001 * rng.normal(size=(9000, 2))
    y = rng.normal(size=450)[spell] + 0.05 * rng.normal(size=9000)
    model = UELMRegressor("fast", random_state=0)
    assert coverage(model.fit(X[:3000], y[:3000]), X[3000:], y[3000:]) < 0.6
    model.set_params(cv=TimeSeriesSplit(4)).fit(X[:3000], y[:3000])
    assert 0.8 < coverage(model, X[3000:], y[3000:]) < 0.97


@pytest.mark.parametrize("level", [0, 1, 90, -0.1, np.nan, "0.9"])
def test_a_coverage_outside_zero_to_one_is_refused(level):
    X, y = sensors(np.random.default_rng(0), 30)
    with pytest.raises(ValueError, match="between 0 and 1"):
        UELMRegressor("fast").fit(X, y).predict_interval(X, level)


def test_a_coverage_that_too_few_rows_support_is_refused():
    X, y = sensors(np.random.default_rng(0), 19)
    model = UELMClassifier("fast").fit(X, y > 0)
    assert model.predict_set(X, 0.95).shape == (19, 2)
    with pytest.raises(ValueError, match="at least 99 calibration rows, and this model has 19"):
        model.predict_set(X, 0.99)
