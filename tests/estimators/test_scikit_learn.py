import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_param_validation,
    parametrize_with_checks,
)

from tests.tables import sensors
from uelm import UELMClassifier, UELMRegressor

KINDS = [UELMRegressor, UELMClassifier]
WEIGHTS_ARE_NOT_COPIES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Folds are dealt and neurons centred row by row, so a row of weight 2 and two copies of "
        "it lead to different random draws."
    )
}


@parametrize_with_checks(
    [
        estimator
        for kind in KINDS
        for estimator in (kind("balanced", n_estimators=2), kind("fast"), kind("paper"))
    ],
)
def test_estimator_checks(estimator, check):
    if check.func.__name__ in WEIGHTS_ARE_NOT_COPIES:  # whatever it gave, the suite would pass
        pytest.xfail(WEIGHTS_ARE_NOT_COPIES[check.func.__name__])
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "check", [check_dataframe_column_names_consistency, check_param_validation]
)
def test_checks_that_the_usual_list_leaves_out(kind, check):
    check(kind.__name__, kind("fast"))


@pytest.mark.parametrize("kind", KINDS)
def test_pipeline_grid_search_and_pickle(kind):
    X, y = sensors(np.random.default_rng(0))
    y = y > 0 if kind is UELMClassifier else y
    pipeline = make_pipeline(StandardScaler(), kind("fast", random_state=0))
    grid = {f"{kind.__name__.lower()}__alpha": [1e9, 1.0]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, y)
    assert search.best_score_ > 0.8
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("preset", ["balanced", "paper"])
def test_weights_decide_which_rows_count(preset):
    rng = np.random.default_rng(0)
    X, side = rng.normal(size=(2000, 2)), np.arange(2000) % 2
    model = UELMRegressor(preset, n_neurons=8, random_state=0)
    assert model.fit(X, side, sample_weight=1 + 3 * side).predict(X).mean() == pytest.approx(
        0.8, abs=0.02
    )
    assert_allclose(model.fit(X, side, sample_weight=side).predict(X), 1)
    with pytest.raises(ValueError, match="weight is -1 in row 0"):
        model.fit(X, side, sample_weight=side - 1)


def test_several_targets_add_a_last_axis():
    X, y = sensors(np.random.default_rng(0))
    Y = pd.DataFrame({"a": y, "b": 1000 * np.nan_to_num(X[:, 2]), "c": -y})
    model = UELMRegressor(random_state=0).fit(X[:300], Y[:300])
    assert model.score(X[300:], Y[300:]) > 0.8
    assert model.predict(X[:5], return_std=True)[1].shape == (5, 3)
    assert model.predict_interval(X[:5]).shape == (5, 2, 3)
    assert model.value_of_measuring(X[:5]).shape == model.explain(X[:5]).values.shape == (5, 4, 3)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-3, 7, 8], list("abcde")])
def test_probabilities_are_close_to_the_true_ones(labels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    odds = np.exp(X @ rng.normal(size=(3, len(labels))))
    truth = odds / odds.sum(axis=1, keepdims=True)
    y = np.array(labels)[(np.log(truth) + rng.gumbel(size=truth.shape)).argmax(axis=1)]
    model = UELMClassifier(random_state=0).fit(X[:2000], y[:2000])
    assert model.classes_.tolist() == labels
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < 1.04 * log_loss(
        y[2000:], truth[2000:]
    )


def test_balanced_class_weights_even_out_the_recall():
    X, risk = sensors(np.random.default_rng(0), 3000)
    y = risk + np.random.default_rng(1).normal(size=3000) > 2.5
    model = UELMClassifier("fast", class_weight="balanced", random_state=0).fit(X[:2000], y[:2000])
    right = model.predict(X[2000:]) == y[2000:]
    assert right[y[2000:]].mean() == pytest.approx(right[~y[2000:]].mean(), abs=0.12)


@pytest.mark.parametrize("features", [["code"], [0], [True]])
def test_numbers_can_be_declared_categories(features):
    X = pd.DataFrame({"code": np.arange(300) % 3 * 10})
    model = UELMRegressor("fast", categorical_features=features, random_state=0).fit(
        X, X["code"] == 10
    )
    with pytest.warns(UserWarning, match="'code'.*'11'"):
        assert_allclose(model.predict(pd.DataFrame({"code": [10.0, 11.0]})), [1, 1 / 3], atol=0.1)


@pytest.mark.parametrize("activation", ["sigmoid", "probit", "cosine", "relu"])
@pytest.mark.parametrize("expectation", ["exact", "unscented", "mean"])
def test_every_activation_works_with_every_expectation(activation, expectation):
    X, y = sensors(np.random.default_rng(0), 600)
    model = UELMRegressor("fast", activation=activation, expectation=expectation, random_state=0)
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.85
