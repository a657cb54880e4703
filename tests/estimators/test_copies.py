"""Every row counts, yet copies must not make a model look better than it is."""

from functools import partial
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import KFold

from uelm import MixtureImputer, UELMClassifier, UELMRegressor, study
from uelm.engine.rows import StreamedRows
from uelm.estimators.arguments import make_batch

N_ROWS = 300
ONCE = np.arange(N_ROWS)
TWICE = np.tile(ONCE, 2)
pytestmark = pytest.mark.filterwarnings("ignore:the model predicts")


@pytest.fixture(scope="module")
def diabetes(data_dir):
    table = pd.read_csv(data_dir / "complete" / "diabetes.csv")
    return table.drop(columns="target").to_numpy(float), table["target"].to_numpy(float)


def noisy(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6))
    return X, X[:, 0] + rng.normal(size=n)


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
    model = UELMRegressor(random_state=0).fit(X[rows] * changes, y[rows])
    lower, upper = model.predict_interval(later).T
    assert rmse(truth, model.predict(later)) < 1.05 * best
    assert 0.85 < np.mean((lower <= truth) & (truth <= upper)) < 0.97
    assert model.held_out_.rmse == pytest.approx(best, rel=0.15)


def test_an_oversampled_class_counts_as_a_weighted_one_does():
    X, y = noisy(2400)
    rare, rows = y > 1.5, np.arange(400)
    repeated, weights = np.r_[rows, np.repeat(rows[rare[rows]], 5)], np.where(rare, 6, 1)
    weighted = UELMClassifier(random_state=0).fit(X[rows], rare[rows], weights[rows])
    model = UELMClassifier(random_state=0).fit(X[repeated], rare[repeated])
    best, loss = (
        log_loss(rare[400:], fitted.predict_proba(X[400:]), sample_weight=weights[400:])
        for fitted in (weighted, model)
    )
    assert loss < 1.05 * best
    assert model.held_out_.log_loss == pytest.approx(loss, rel=0.2)


def test_a_pasted_table_of_few_labels_gets_an_honest_error(data_dir):
    table = pd.read_csv(data_dir / "native_clf" / "titanic.csv").sample(frac=1, random_state=0)
    y, twice = table.pop("target").to_numpy(), np.tile(np.arange(800), 2)
    model = UELMClassifier(random_state=0).fit(table.iloc[twice], y[twice])
    loss = log_loss(y[800:], model.predict_proba(table[800:]))
    assert model.held_out_.log_loss == pytest.approx(loss, rel=0.15)


def test_copies_stay_on_one_side_of_a_users_splits():
    X, y = noisy(N_ROWS)
    model = UELMRegressor("fast", cv=KFold(3, shuffle=True, random_state=0), random_state=0)
    model.fit(X[TWICE], y[TWICE])
    assert 0.9 < model.held_out_.rmse < 1.2
    assert model.held_out_.rows == len(TWICE)


def test_streamed_copies_share_a_fold_although_they_lie_in_other_parts():
    X, y = noisy(N_ROWS)
    batch = make_batch(X[TWICE], y[TWICE], classify=False)
    parts = [partial(getitem, batch, slice(start, start + 100)) for start in range(0, 600, 100)]
    streamed = UELMRegressor("fast", random_state=0)._fit_rows(StreamedRows(parts))
    in_memory = UELMRegressor("fast", random_state=0).fit(X[TWICE], y[TWICE])
    assert_allclose(streamed.predict(X), in_memory.predict(X), atol=1e-6)
    assert 0.9 < streamed.held_out_.rmse < 1.2


def test_copies_in_a_dask_table_share_a_fold():
    da = pytest.importorskip("dask.array")
    X, y = noisy(N_ROWS)
    model = UELMRegressor("fast", random_state=0).fit(da.from_array(X[TWICE], 100), y[TWICE])
    assert 0.9 < model.held_out_.rmse < 1.2


def test_copies_outside_the_sample_share_the_fold_of_one_inside():
    X, y = noisy(2000)
    rows = np.tile(np.arange(1000), 12)
    model = UELMRegressor("fast", random_state=0).fit(X[rows], y[rows])
    error = rmse(y[1000:], model.predict(X[1000:]))
    assert error < 1.1
    assert model.held_out_.rmse == pytest.approx(error, rel=0.08)


def test_a_study_tests_every_row_and_no_copy_of_a_training_row():
    X, y = noisy(N_ROWS)
    once, twice = (
        study(X[rows], y[rows], presets=["fast"], folds=3).scores.filter(metric="rmse", holes="all")
        for rows in (ONCE, TWICE)
    )
    assert twice["rows"][0] == len(TWICE)
    assert_allclose(twice["error"][0], once["error"][0], rtol=0.01)
    assert_allclose(twice["error_se"][0], once["error_se"][0], rtol=0.05)
    assert twice["error"].min() > 0.9  # the noise, which no method can learn


def test_the_imputer_does_not_memorise_copies():
    X, later = noisy(N_ROWS)[0], noisy(1200, seed=1)[0]
    holes = np.eye(6, dtype=bool)[np.arange(len(later)) % 6]
    holed = np.where(holes, np.nan, later)
    imputer = MixtureImputer(random_state=0).fit(X[np.tile(ONCE, 4)])
    draws = np.array(imputer.sample(holed, 19))
    covered = (draws.min(axis=0) < later) & (later < draws.max(axis=0))
    assert imputer.n_components_ == 1
    assert rmse(later[holes], imputer.transform(holed)[holes]) < 1.05
    assert covered[holes].mean() == pytest.approx(0.9, abs=0.03)


def sales(rng, rate, effect):
    """3,000 separate sales of 300 products, and whether something came of each."""
    products = pd.DataFrame(
        {
            "price": rng.lognormal(3, 1, 300).round(2),
            "weight": rng.lognormal(size=300).round(1),
            "brand": rng.choice(list("abcdefgh"), 300),
            "size": rng.integers(1, 6, 300),
            "rating": rng.uniform(1, 5, 300).round(1),
        }
    )
    risks = expit(np.log(rate / (1 - rate)) + effect * rng.normal(size=300))
    sold = rng.integers(300, size=3000)
    return products.iloc[sold].reset_index(drop=True), rng.random(3000) < risks[sold]


@pytest.mark.parametrize("effect", [0, 1.5], ids=["alike", "products differ"])
class TestSeparateSales:
    def test_keep_their_risk(self, effect):
        X, returned = sales(np.random.default_rng(0), 0.03, effect)
        risks = UELMClassifier(random_state=0).fit(X, returned).predict_proba(X)[:, 1]
        assert risks.mean() == pytest.approx(returned.mean(), rel=0.15)

    def test_keep_their_mean_cost(self, effect):
        rng = np.random.default_rng(0)
        X, has_cost = sales(rng, 0.1, effect)
        costs = has_cost * rng.lognormal(3, 0.5, len(X))
        predicted = UELMRegressor(random_state=0).fit(X, costs).predict(X)
        assert predicted.mean() == pytest.approx(costs.mean(), rel=0.1)

    def test_keep_their_imputed_rate(self, effect):
        rng = np.random.default_rng(0)
        X, returned = sales(rng, 0.1, effect)
        hidden = rng.random(len(X)) < 0.3
        table = X.assign(returned=np.where(hidden, np.nan, returned))
        imputer = MixtureImputer(random_state=0).fit(table)
        drawn = [draw["returned"][hidden].mean() for draw in imputer.sample(table, 10)]
        filled = imputer.transform(table)["returned"][hidden]
        assert_allclose([np.mean(drawn), filled.mean()], table["returned"].mean(), rtol=0.15)


def test_loans_with_their_numbers_cut_into_thirds_keep_their_risk(data_dir):
    table = pd.read_csv(data_dir / "native_clf" / "hmeq.csv")
    y = table.pop("target")
    for name in table.select_dtypes("number"):
        table[name] = pd.qcut(table[name], 3, labels=False, duplicates="drop")
    model = UELMClassifier(random_state=0).fit(table, y)
    shares = y.value_counts(normalize=True)[model.classes_]
    assert_allclose(model.predict_proba(table).mean(axis=0), shares, atol=0.015)


def few_categories(rng):
    X = rng.integers(3, size=(1000, 4))
    return X, (X[:, 0] + rng.normal(size=1000)).round(), 1.1


def price_list(rng):
    item = rng.integers(40, size=1000)
    return np.column_stack([item, item**2]), rng.normal(size=40)[item], 0.2


def dense_curve(rng):
    x = rng.uniform(-2, 2, 1000)
    return np.column_stack([x, x**2]), x**3, 0.05


def idling_machine(rng):
    X, y = noisy(1000)
    busy = rng.random(1000) < 0.7
    return X * busy[:, None], np.where(busy, y, -10), 1.2


@pytest.mark.parametrize("table", [few_categories, price_list, dense_curve, idling_machine])
def test_rows_that_coincide_by_nature_are_learnt_from_each_other(table):
    X, y, most_error = table(np.random.default_rng(0))
    assert UELMRegressor(random_state=0).fit(X, y).held_out_.rmse < most_error
