"""`explain` where holes tell something, and `effect`."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from uelm import UELMClassifier, UELMRegressor

N = 1500

# These tests blank columns and set them to one value, on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*(missing|stuck)")


@pytest.fixture(scope="module")
def table():
    """Inputs and a target. A hole in "debt" adds 4, and one in "age" tells nothing."""
    rng = np.random.default_rng(0)
    dose, debt, age = rng.normal(size=(3, N))
    grade = pd.Categorical(rng.choice(["high", "low", "mid"], N), ["low", "mid", "high"], True)
    is_open = rng.random(N) < 0.5
    lacks_debt = rng.random(N) < 0.25
    y = 2 * dose + 0.5 * debt + age + grade.codes + is_open + 4 * lacks_debt
    X = pd.DataFrame(
        {
            "dose": dose,
            "debt": np.where(lacks_debt, np.nan, debt),
            "age": np.where(rng.random(N) < 0.2, np.nan, age),
            "grade": grade,
            "is_open": is_open,
            "empty": np.nan,
        }
    )
    return X, y + rng.normal(0, 0.3, N)


@pytest.fixture(scope="module")
def model(table):
    with pytest.warns(UserWarning, match="'empty' has no value"):
        return UELMRegressor("fast", random_state=0).fit(*table)


@pytest.fixture(scope="module")
def log():
    """A model that has had labels of a higher level, and later rows that lack a high sensor."""
    rng = np.random.default_rng(0)
    step = np.arange(900)
    X = pd.DataFrame({"step": step, "slow": np.sin(step / 30), "fast": rng.normal(size=900)})
    y = 3 * X["slow"] + X["fast"] + rng.normal(0, 0.2, 900)
    model = UELMRegressor("fast", time="step", random_state=0).fit(X[:750], y[:750])
    model.update(X[750:795], y[750:795] + 0.6)
    later = X[795:805].copy()
    later.loc[800:, "slow"] = np.nan
    return model, later


def assert_adds_up_from_one_base(why, predictions):
    assert len(np.unique(why.base_values, axis=0)) == 1
    assert_allclose(why.base_values + why.values.sum(axis=1), predictions, atol=1e-5)


def test_a_telling_hole_is_credited_to_its_column(table, model):
    X = table[0][:60]
    why = model.explain(X)
    assert_adds_up_from_one_base(why, model.predict(X))
    assert_allclose(why.values[X["debt"].isna(), 1], 4, atol=0.6)
    assert_array_equal(why.values[X["age"].isna(), 2], 0)
    assert_array_equal(why.values[:, 5], 0)
    assert_allclose(model.explain(X[7:8]).base_values, why.base_values[0], rtol=1e-12)


def test_a_row_of_holes_and_a_limit_start_from_the_same_base(table, model):
    X = table[0][:2].astype(object)
    X.iloc[0] = None
    X.loc[1, "debt"] = "<-1"
    why = model.explain(X)
    assert_adds_up_from_one_base(why, model.predict(X))
    assert np.flatnonzero(why.values[0]).tolist() == [1]
    assert why.values[1, 1] < 0  # a limit is a low value, and no hole
    assert why.to_shap().display_data[:, 1].tolist() == ["missing", "<-1"]


def test_dask_gives_the_same_explanations(table, model):
    X = table[0][:20]
    values, bases = model.explain(dd.from_pandas(X, npartitions=2))
    assert_allclose(values.compute(), model.explain(X).values, atol=1e-5)
    assert np.ptp(bases.compute()) == 0


@pytest.mark.parametrize("n_columns", [5, 30])
def test_holes_that_tell_only_together_share_the_credit(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, n_columns))
    is_out = rng.random(N) < 0.3
    y = X.sum(axis=1) / 4 + 6 * is_out
    X[is_out, :2] = np.nan
    model = UELMRegressor("fast", expectation="exact", random_state=0).fit(X, y)
    why = model.explain(X[:12])
    assert_adds_up_from_one_base(why, model.predict(X[:12]))
    assert_allclose(why.values[is_out[:12], :2], 3, atol=0.4)


def test_a_log_credits_a_hole_with_its_past_and_the_time_with_the_labels(log):
    model, later = log
    why = model.explain(later)
    assert_adds_up_from_one_base(why, model.predict(later))
    assert_allclose(why.values[:, 1], 3, atol=0.6)  # seen or not, the sensor is near its top
    assert (why.values[:, 0] > 0.2).all()


@pytest.mark.parametrize("column", ["dose", "debt", "grade", "is_open"])
def test_an_effect_sums_up_the_predictions_with_the_column_set(table, model, column):
    X = table[0][:200]
    grid, mean, lower, upper = model.effect(X, column)
    curves = np.array([model.predict(X.assign(**{column: value})) for value in grid])
    assert_allclose(mean, curves.mean(axis=1), atol=1e-5)
    assert_allclose((curves <= lower[:, None] + 1e-5).mean(axis=1), 0.1, atol=0.006)
    assert_allclose((curves <= upper[:, None] + 1e-5).mean(axis=1), 0.9, atol=0.006)


def test_effects_find_the_truth(table, model):
    X = table[0][:300]
    debt = model.effect(X, 1)
    assert len(debt.grid) == 20
    assert np.polyfit(debt.grid, debt.mean, 1)[0] == pytest.approx(0.5, abs=0.1)
    grade = model.effect(X[:1], "grade")
    assert grade.grid.tolist() == ["low", "mid", "high"]
    assert_allclose(np.diff(grade.mean), 1, atol=0.25)


def test_classes_and_several_targets_add_an_axis(table):
    X, y = table[0].drop(columns="empty"), table[1]
    classifier = UELMClassifier("fast", random_state=0).fit(X, np.digitize(y, [1, 4]))
    mean = classifier.effect(X[:100], "dose", grid=[-1, 1]).mean
    assert_allclose(mean.sum(axis=1), 1)
    assert np.sign(mean[1] - mean[0])[[0, 2]].tolist() == [-1, 1]
    both = UELMRegressor("fast", random_state=0).fit(X, np.c_[y, -y])
    lazy = dd.from_pandas(X[:100], npartitions=2)
    assert_allclose(both.effect(lazy, "dose", grid=[0, 1]).mean.T @ [-1, 1], [2, -2], atol=0.2)


def test_dates_and_times_have_effects():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 1500, 600)
    hours = rng.integers(0, 12, 600)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    X = pd.DataFrame({"day": dates.tz_localize("Asia/Tokyo"), "at": list(map(dt.time, hours))})
    model = UELMRegressor("fast", random_state=0).fit(X, days / 500 + (hours > 5))
    by_day = model.effect(X, "day")
    assert np.isin(by_day.grid, dates).all()
    assert by_day.mean[-1] - by_day.mean[0] == pytest.approx(2.85, abs=0.3)
    in_utc = pd.Series(by_day.grid).dt.tz_localize("Asia/Tokyo").dt.tz_convert("UTC")
    assert_array_equal(model.effect(X, "day", grid=in_utc).mean, by_day.mean)
    by_hour = model.effect(X, "at")
    assert by_hour.grid.tolist() == list(map(dt.time, range(12)))
    assert by_hour.mean[-1] - by_hour.mean[0] == pytest.approx(1, abs=0.2)


def test_an_effect_in_a_log_moves_the_columns_past_too(log):
    model, later = log
    assert np.diff(model.effect(later, "slow", grid=[-0.5, 0.5]).mean) == pytest.approx(3, abs=0.3)
    with pytest.raises(ValueError, match="'step' is the time or the series"):
        model.effect(later, "step")


@pytest.mark.parametrize(
    ("column", "grid", "message"),
    [
        ("doze", None, "'doze'"),
        (6, None, "none of the 6 columns"),
        ("empty", None, "does not use column 'empty'"),
        ("debt", None, "no value in these rows; give the values to try as grid"),
        ("dose", [], "one value or more"),
        ("dose", 1.0, "must be a list"),
        ("dose", [1, np.nan], "holds a missing value"),
        ("dose", [np.inf], "holds 'inf'"),
        ("dose", ["<1"], "holds '<1', where 'dose' needs an exact number"),
        ("dose", ["much"], "does not suit 'dose'"),
        ("grade", ["top"], "holds 'top', where 'grade' needs one of"),
    ],
)
def test_an_effect_that_cannot_be_had_says_why(table, model, column, grid, message):
    X = table[0]
    with pytest.raises(ValueError, match=message):
        model.effect(X[X["debt"].isna()][:1], column, grid=grid)
