"""Rows that are copies of others must not make a model look better than it is."""

import warnings
from functools import partial
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import KFold

from uelm import MixtureImputer, UELMClassifier, UELMRegressor
from uelm.engine.rows import StreamedRows
from uelm.estimators.arguments import make_batch
from uelm.evaluation.study import Study

N_ROWS = 300
ONCE = np.arange(N_ROWS)
TWICE = np.tile(ONCE, 2)
COPIES = "are copies or near copies of others"


@pytest.fixture(scope="module")
def diabetes(data_dir):
    table = pd.read_csv(data_dir / "complete" / "diabetes.csv")
    return table.drop(columns="target").to_numpy(float), table["target"].to_numpy(float)


def noisy(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6))
    return X, X[:, 0] + rng.normal(size=n)


def printed_error(model):
    return model._model.calibration.holdout.errors[0]


@pytest.mark.filterwarnings("ignore:.* seems stuck")  # later rows repeat values that jitter hid
@pytest.mark.parametrize(
    ("rows", "jitter"),
    [(TWICE, 0), (np.random.default_rng(0).integers(N_ROWS, size=N_ROWS), 0), (TWICE, 1e-4)],
    ids=["twice", "bootstrap", "fourth digit"],
)
def test_copies_give_the_model_of_the_rows_once(diabetes, rows, jitter):
    X, y = diabetes
    distinct, later, truth = np.unique(rows), X[N_ROWS:], y[N_ROWS:]
    best = rmse(truth, UELMRegressor(random_state=0).fit(X[distinct], y[distinct]).predict(later))
    changes = 1 + jitter * np.random.default_rng(0).normal(size=X[rows].shape)
    with pytest.warns(UserWarning, match=COPIES):
        model = UELMRegressor(random_state=0).fit(X[rows] * changes, y[rows])
    lower, upper = model.predict_interval(later).T
    assert rmse(truth, model.predict(later)) < 1.05 * best
    assert 0.85 < np.mean((lower <= truth) & (truth <= upper)) < 0.97
    assert printed_error(model) == pytest.approx(best, rel=0.15)


def test_an_oversampled_class_gives_honest_probabilities():
    X, y = noisy(2400)
    rare, rows = y > 1.5, np.arange(400)
    repeated = np.r_[rows, np.repeat(rows[rare[rows]], 5)]
    once = UELMClassifier(random_state=0).fit(X[rows], rare[rows])
    with pytest.warns(UserWarning, match=COPIES):
        model = UELMClassifier(random_state=0).fit(X[repeated], rare[repeated])
    losses = [log_loss(rare[400:], own.predict_proba(X[400:])) for own in (once, model)]
    assert losses[1] < 1.05 * losses[0]
    assert printed_error(model) == pytest.approx(losses[1], rel=0.3)


def test_copies_stay_on_one_side_of_a_users_splits():
    X, y = noisy(N_ROWS)
    model = UELMRegressor("fast", cv=KFold(3, shuffle=True, random_state=0), random_state=0)
    with pytest.warns(UserWarning, match=f"300 of 600 rows {COPIES}"):
        model.fit(X[TWICE], y[TWICE])
    assert 0.9 < printed_error(model) < 1.2


def test_streamed_copies_count_once_although_they_lie_in_other_parts():
    X, y = noisy(N_ROWS)
    batch = make_batch(X[TWICE], y[TWICE], classify=False)
    parts = [partial(getitem, batch, slice(start, start + 100)) for start in range(0, 600, 100)]
    with pytest.warns(UserWarning, match=COPIES):
        streamed = UELMRegressor("fast", random_state=0)._fit_rows(StreamedRows(parts))
    once = UELMRegressor("fast", random_state=0).fit(X, y)
    assert_allclose(streamed.predict(X), once.predict(X), atol=1e-6)


def test_copies_in_a_dask_table_count_once():
    da = pytest.importorskip("dask.array")
    X, y = noisy(N_ROWS)
    with pytest.warns(UserWarning, match=COPIES):
        model = UELMRegressor("fast", random_state=0).fit(da.from_array(X[TWICE], 100), y[TWICE])
    assert 0.9 < printed_error(model) < 1.2


def test_an_evaluation_tests_no_copy_of_a_training_row():
    X, y = noisy(N_ROWS)
    study = Study.of(make_batch(X[TWICE], y[TWICE], classify=False), ("y",), task="regression")
    assert sorted(study.rows.y) == sorted(y)


def test_the_imputer_does_not_memorise_copies():
    X = noisy(N_ROWS)[0]
    holed = np.where(np.eye(6)[ONCE % 6], np.nan, noisy(N_ROWS, seed=1)[0])
    with pytest.warns(UserWarning, match=COPIES):
        imputer = MixtureImputer(random_state=0).fit(X[TWICE])
    assert_allclose(
        imputer.transform(holed), MixtureImputer(random_state=0).fit(X).transform(holed)
    )


def few_categories(rng):
    X = rng.integers(3, size=(1000, 4))
    return X, (X[:, 0] + rng.normal(size=1000)).round()


def dense_curve(rng):
    x = rng.uniform(-2, 2, 1000)
    return np.column_stack([x, x**2]), x**3


def idling_machine(rng):
    X, y = noisy(1000)
    busy = rng.random(1000) < 0.7
    return X * busy[:, None], y * busy


@pytest.mark.parametrize("table", [few_categories, dense_curve, idling_machine])
def test_rows_that_coincide_by_nature_all_count(table):
    X, y = table(np.random.default_rng(0))
    with warnings.catch_warnings(action="error"):
        model = UELMRegressor("fast", random_state=0).fit(X, y)
    assert model._model.calibration.holdout.n_left_out == 0
