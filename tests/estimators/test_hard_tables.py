"""Tables that have broken imputers, mixtures, boosted trees or other ELM libraries."""

import datetime as dt
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.metrics import root_mean_squared_error as rmse

from tests.tables import sensors
from uelm import UELMClassifier, UELMRegressor, ampute


@pytest.fixture(params=["balanced", "fast"])
def model(request):
    return UELMRegressor(request.param, random_state=0)


@pytest.fixture(params=["balanced", "fast", "paper"])
def any_model(request):
    return UELMRegressor(request.param, random_state=0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_hole_that_training_never_had_is_recovered_from_its_twin(model, rng):
    a = rng.uniform(280, 320, 500)
    model.fit(np.column_stack([a, a + 0.1 * rng.normal(size=500)]), a)
    assert model.predict([[np.nan, 315]]) == pytest.approx(315, abs=0.5)


def test_an_empty_column_is_kept_by_name_and_has_no_effect(any_model, rng):
    X, y = sensors(rng)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(dead=np.nan)
    with pytest.warns(UserWarning, match="'dead' has no value"):
        any_model.fit(frame, y)
    assert any_model.feature_names_in_[-1] == "dead"
    assert_array_equal(any_model.predict(frame.assign(dead=7.0)), any_model.predict(frame))


def test_celsius_comes_back_from_fahrenheit(model, rng):
    celsius = rng.uniform(0, 40, 300)
    X = np.column_stack([celsius, 1.8 * celsius + 32, celsius])
    X[0, 0] = X[1, 1] = np.nan
    assert model.fit(X, celsius).predict([[np.nan, 77, np.nan]]) == pytest.approx(25, abs=0.1)


def test_a_stuck_column_that_moves_later_has_no_effect(any_model):
    X = np.array([[5, 1], [5, 2], [np.nan, 3], [5, 4]])
    moved, stuck = any_model.fit(X, [1, 2, 3, 4]).predict([[6, 2], [5, 2]])
    assert np.isfinite(moved)
    assert moved == pytest.approx(stuck)


def test_a_constant_target_gives_the_constant(any_model, rng):
    X, _ = sensors(rng)
    any_model.fit(X, np.full(len(X), 0.3))
    assert_array_equal(any_model.predict(X), 0.3)
    assert_allclose(any_model.predict_interval(X), 0.3, atol=1e-6)


def test_only_constant_columns_give_the_mean(any_model):
    assert any_model.fit(np.ones((8, 2)), np.arange(8)).predict([[3, 1]]) == pytest.approx(3.5)


def test_single_precision_and_units_change_nothing(any_model, rng):
    X, y = sensors(rng)
    pressure = (101325 + X).astype(np.float32)
    expected = any_model.fit(pressure.astype(float), y).predict(pressure.astype(float))
    assert_array_equal(any_model.fit(pressure, y).predict(pressure), expected)
    rescaled = pressure * np.array([1e-9, 1, 1e9, 1e3])
    assert rmse(any_model.fit(rescaled, y).predict(rescaled), expected) < 0.01


def test_half_a_column_exactly_equal(model, rng):
    X, y = sensors(rng, 1200, holes=0)
    X[::2, 0] = 0
    y, X = X[:, 0] + X[:, 2], ampute(X, 0.1, random_state=0)
    assert model.fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.9


@pytest.mark.parametrize(("n", "p"), [(10, 30), (500, 70), (120, 400)])
def test_any_shape_fits(any_model, rng, n, p):
    X = rng.normal(size=(n, 1)) + rng.normal(size=(n, p))
    y = X.mean(axis=1)
    if p > 3:
        X = ampute(X, 0.1, random_state=0)
        X[np.arange(n), np.arange(n) % p] = np.nan
    assert any_model.fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize(("n", "p"), [(2, 3), (3, 1)])
def test_the_fewest_rows_are_told_apart(any_model, rng, n, p):
    X = rng.normal(size=(n, 1)) + rng.normal(size=(n, p))
    y = X.mean(axis=1)
    predictions = any_model.fit(X, y).predict(X)
    assert_array_equal(predictions.argsort(), y.argsort())
    assert any_model.score(X, y) > 0.5


def test_two_sensors_never_observed_together(model, rng):
    truth = rng.normal(size=1500)
    X = truth[:, None] + 0.05 * rng.normal(size=(1500, 2))
    train = X[:1000].copy()
    train[:500, 0] = train[500:, 1] = np.nan
    assert rmse(truth[1000:], model.fit(train, truth[:1000]).predict(X[1000:])) < 0.1


def test_a_sensor_failing_alone_where_they_only_failed_together(model, rng):
    truth = rng.normal(size=2000)
    X = truth[:, None] + 0.2 * rng.normal(size=(2000, 4))
    train, y, later = X[:1500].copy(), truth[:1500].copy(), X[1500:].copy()
    train[:200, :3], y[:200] = np.nan, y[:200] + 3
    later[:, 0] = np.nan
    best = 0.2 / np.sqrt(3)
    assert rmse(truth[1500:], model.fit(train, y).predict(later)) < 1.25 * best


def test_a_hole_that_gives_the_target_away_is_learnt(model, rng):
    X, y = rng.normal(size=(600, 3)), rng.integers(2, size=600)
    X[y == 1, 0] = np.nan
    assert rmse(y[400:], model.fit(X[:400], y[:400]).predict(X[400:])) < 0.05


def test_fifty_noise_columns_are_nearly_ignored(model, rng):
    X, y = sensors(rng, 2500)
    noisy = np.hstack([X, ampute(rng.normal(size=(2500, 50)), 0.15, random_state=1)])
    errors = [rmse(y[1000:], model.fit(A[:1000], y[:1000]).predict(A[1000:])) for A in (X, noisy)]
    assert errors[1] < 1.06 * errors[0]


@pytest.mark.parametrize("seed", range(3))
def test_rare_positives_are_ranked_the_right_way_round(model, seed):
    X, risk = sensors(np.random.default_rng(seed), 6000)
    y = risk + np.random.default_rng(9).normal(size=6000) > 4.4
    assert 0.005 < y.mean() < 0.02
    classifier = UELMClassifier(model.preset, random_state=0).fit(X[:1000], y[:1000])
    assert roc_auc_score(y[1000:], classifier.predict_proba(X[1000:])[:, 1]) > 0.85


def test_a_class_with_one_row_fits(any_model, rng):
    X, y = sensors(rng, 60)
    labels = np.where(y > 0, "high", "low").astype(object)
    labels[0] = "odd"
    classifier = UELMClassifier(any_model.preset, random_state=0).fit(X, labels)
    assert classifier.classes_.tolist() == ["high", "low", "odd"]
    assert_allclose(classifier.predict_proba(X).sum(axis=1), 1)


def test_no_row_or_one_class_is_an_error_that_says_so():
    with pytest.raises(ValueError, match="no rows"):
        UELMRegressor().fit(np.empty((0, 2)), [])
    with pytest.raises(ValueError, match="only one class, 'a'"):
        UELMClassifier().fit([[1], [2], [3]], ["a"] * 3)


@pytest.mark.parametrize("place", ["'x0'", "the target"])
def test_a_wild_typo_is_named_and_barely_moves_the_others(model, rng, place):
    X, y = sensors(rng, 1000)
    clean = rmse(y[500:], model.fit(X[:500], y[:500]).predict(X[500:]))
    (y if place == "the target" else X[:, 0])[17] = 1e5
    with pytest.warns(UserWarning, match=f"row 17 in {place}"):
        model.fit(X[:500], y[:500])
    assert rmse(y[500:], model.predict(X[500:])) < 1.04 * clean


def test_a_long_tail_is_no_typo(model, rng):
    X = rng.lognormal(size=(1000, 3))
    with warnings.catch_warnings(action="error"):
        assert model.fit(X, X[:, 0]).score(X, X[:, 0]) > 0.97


def test_a_linear_trend_continues_past_the_training_range(model, rng):
    X = rng.uniform(0, 10, (500, 2))
    model.fit(X, 2 * X[:, 0] + 0.3 * rng.normal(size=500))
    assert model.predict([[13, 5]]) == pytest.approx(26, abs=1)


def test_absurd_values_give_finite_answers(any_model, rng):
    any_model.fit(*sensors(rng))
    rows = [[1e300, 0, np.nan, 0], [-1e300, 1e300, 1e308, -1e308]]
    assert np.isfinite(any_model.predict(rows)).all()
    assert np.isfinite(any_model.predict_interval(rows)).all()


def test_a_positive_target_stays_positive(model, rng):
    X, y = sensors(rng)
    model.fit(X, np.exp(y))
    assert model.predict(3 * X).min() >= 0
    assert model.predict_interval(3 * X).min() >= 0


def test_infinity_is_refused_by_column_and_row(any_model, rng):
    X, y = sensors(rng)
    frame = pd.DataFrame(X, columns=list("abcd"))
    any_model.fit(frame, y)
    frame.loc[31, "c"] = -np.inf
    for call in any_model.predict, lambda X: any_model.fit(X, y):
        with pytest.raises(ValueError, match=r"'c', row 31.*infinity"):
            call(frame)


SPELLINGS = {
    "None": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=9e9), mask=np.isnan(X)),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "object with pd.NA": lambda X: pd.DataFrame(np.where(np.isnan(X), np.array(pd.NA), X)),
    "arrow-backed": lambda X: pd.DataFrame(X).astype("float64[pyarrow]"),
    "polars NaN": pl.DataFrame,
    "polars null": lambda X: pl.DataFrame(X).fill_nan(None),
    "arrow": lambda X: pa.Table.from_pandas(pd.DataFrame(X, columns=list("abcd"))),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_of_a_hole_gives_one_result(rng, spell):
    X, y = sensors(rng, 100)
    model = UELMRegressor("fast", random_state=0)
    expected = model.fit(X, y).predict(X)
    assert_array_equal(model.fit(spell(X), y).predict(spell(X)), expected)


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_categories_are_matched_by_label(any_model, rng, dtype):
    kinds = rng.choice(["ash", "birch", "cedar", "oak"], 300)
    y = pd.Series(kinds).map({"ash": 4, "birch": 1, "cedar": 3, "oak": 2})
    any_model.fit(pd.DataFrame({"tree": kinds}, dtype=dtype), y)
    assert_allclose(any_model.predict(pl.DataFrame({"tree": ["oak", "ash"]})), [2, 4], atol=0.1)
    with pytest.warns(UserWarning, match="'tree'.*'elm'"):
        new, hole = any_model.predict(pd.DataFrame({"tree": ["elm", None]}, dtype=dtype))
    assert new == pytest.approx(hole)


def test_many_categories_are_learnt_and_useless_ones_are_not(model, rng):
    codes, effects = rng.integers(200, size=(2, 4000)), rng.normal(size=200)
    X = pd.DataFrame({"town": codes[0], "noise": codes[1]}).map("c{}".format)
    y = effects[codes[0]] + 0.5 * rng.normal(size=4000)
    assert rmse(y[3000:], model.fit(X[:3000], y[:3000]).predict(X[3000:])) < 0.56


def test_dates_give_calendar_features_and_are_never_extrapolated(model, rng):
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.uniform(0, 900, 1500), unit="D")
    y = (when.day_of_week >= 5) + np.sin(when.hour / 24 * 2 * np.pi) + (when.year - 2020)
    X = pd.DataFrame({"when": when}).mask(rng.random((1500, 1)) < 0.02)
    assert model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9
    assert model.predict(pd.DataFrame({"when": pd.date_range("2200", periods=50)})).max() < 5


def test_times_of_day_and_booleans_are_used(model, rng):
    hours, on = rng.integers(24, size=400).tolist(), (rng.random(400) < 0.5).tolist()
    X = pl.DataFrame({"at": [None, *map(dt.time, hours[1:])], "on": [*on[:-1], None]})
    y = np.cos(np.array(hours) / 24 * 2 * np.pi) + on
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.97


@pytest.mark.parametrize(
    ("name", "values"), [("note", [f"call back {i}" for i in range(400)]), ("user_id", range(400))]
)
def test_ids_and_free_text_are_left_out(any_model, rng, name, values):
    X, y = sensors(rng)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(**{name: values})
    with pytest.warns(UserWarning, match=f"'{name}' looks like an id"):
        any_model.fit(frame, y)
    shuffled = frame.assign(**{name: list(values)[::-1]})
    assert_array_equal(any_model.predict(shuffled), any_model.predict(frame))


def test_a_stray_word_among_numbers_is_an_error():
    X = pd.DataFrame({"dose": [*range(30), "~0.5"]})
    with pytest.raises(ValueError, match=r"'dose', row 30: '~0\.5'"):
        UELMRegressor().fit(X, range(31))


def test_columns_in_another_order_are_refused(rng):
    X, y = sensors(rng)
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        UELMRegressor("fast").fit(frame, y).predict(frame[list("bacd")])


@pytest.mark.parametrize("method", ["predict", "predict_interval", "value_of_measuring"])
def test_a_row_alone_gets_its_answer_in_a_batch(any_model, rng, method):
    X, y = sensors(rng)
    answer = getattr(any_model.fit(X, y), method)
    together = answer(np.vstack([X[:12], 1e6 * X]))[:12]
    assert_allclose(np.concatenate([answer(row[None]) for row in X[:12]]), together, atol=1e-9)


def test_a_row_of_holes_gets_the_prior_prediction(model, rng):
    X, y = sensors(rng, 1000)
    mean, deviation = model.fit(X, y).predict(np.full((1, 4), np.nan), return_std=True)
    assert mean == pytest.approx(y.mean(), abs=0.15 * y.std())
    assert deviation == pytest.approx(y.std(), rel=0.3)


@pytest.mark.parametrize("hole", [np.nan, None])
def test_a_target_without_any_value_is_refused(hole):
    for estimator in UELMRegressor(), UELMClassifier():
        with pytest.raises(ValueError, match="No row has a target"):
            estimator.fit([[1], [2], [3], [4]], [hole] * 4)
        with pytest.raises(ValueError, match="two rows or more with a target"):
            estimator.fit([[1], [2], [3], [4]], [hole, hole, 1, hole])


def test_one_seed_gives_one_result_with_any_number_of_threads(any_model, rng):
    X, y = sensors(rng, 17_000)
    any_model.set_params(n_neurons=64)
    results = [any_model.set_params(n_jobs=n).fit(X, y).predict_interval(X[:3000]) for n in (1, 2)]
    assert_array_equal(*results)
