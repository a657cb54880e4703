"""A far value is an error only if it is alone, and nothing explains it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error as rmse

from uelm import MixtureImputer, UELMClassifier, UELMRegressor

RARE = np.arange(2000) % 125 == 0  # 16 rows


@pytest.fixture(params=["balanced", "fast"])
def preset(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_rare_large_targets_that_a_label_explains_are_learnt(preset, rng):
    plan = np.where(RARE, "enterprise", rng.choice(["free", "team"], 2000))
    X = pd.DataFrame({"plan": plan, "use": rng.normal(size=2000)})
    y = np.where(RARE, rng.normal(50_000, 3000, 2000), rng.normal(1000 + 100 * X["use"], 30))
    with warnings.catch_warnings(action="error"):
        predicted = UELMRegressor(preset, random_state=0).fit(X, y).predict(X)
    assert predicted[RARE].mean() == pytest.approx(50_000, rel=0.05)
    assert rmse(y[~RARE], predicted[~RARE]) < 40


@pytest.mark.filterwarnings("ignore:the model predicts")
def test_a_few_claims_among_zeros_keep_their_mean(preset, rng):
    X, y = rng.normal(size=(200, 2)), np.zeros(200)
    y[[3, 50, 90, 150]] = 300, 500, 4000, 9000
    model = UELMRegressor(preset, random_state=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(69, rel=0.1)


def test_spikes_that_define_a_class_are_learnt(preset, rng):
    train, test = rng.normal(size=(2, 2000, 3))
    train[RARE, 0], test[RARE, 0] = rng.uniform(40, 80, (2, 16))
    model = UELMClassifier(preset, random_state=0).fit(train, RARE)
    assert (model.predict(test) == RARE).all()


@pytest.mark.parametrize("column", [0, 2], ids=["input", "target"])
def test_a_lone_typo_does_no_harm_and_is_named(preset, rng, column):
    X = rng.normal(size=(1500, 2))
    table = np.column_stack([X, X[:, 0] + np.sin(X[:, 1]) + 0.1 * rng.normal(size=1500)])

    def error(train):
        model = UELMRegressor(preset, random_state=0).fit(train[:, :2], train[:, 2])
        return rmse(table[500:, 2], model.predict(X[500:]))

    mistyped = table[:500].copy()
    mistyped[7, column] = 1e5
    with pytest.warns(UserWarning, match=r"row 7 .*outliers='keep'"):
        assert error(mistyped) < 1.1 * error(table[:500])


@pytest.mark.filterwarnings("ignore:the model predicts", "ignore:A few targets")
def test_the_rule_can_be_turned_off_and_the_error_says_what_it_left_out(rng):
    X, y = rng.normal(size=(200, 2)), rng.normal(size=200)
    y[7] = 2000
    with pytest.warns(UserWarning, match="taken for errors"):
        wary = UELMRegressor("fast", random_state=0).fit(X, y)
    trusting = UELMRegressor("fast", outliers="keep", random_state=0).fit(X, y)
    assert [model.held_out_.left_out for model in (wary, trusting)] == [1, 0]
    means = [model.predict(X).mean() for model in (wary, trusting)]
    assert means == pytest.approx([0, 10], abs=2)


def test_the_imputer_keeps_outliers_on_request(rng):
    X = rng.normal(size=(200, 1))
    X[7] = 2000
    with pytest.warns(UserWarning, match="taken for errors"):
        wary = MixtureImputer(random_state=0).fit(X)
    trusting = MixtureImputer(outliers="keep", random_state=0).fit(X)
    assert abs(wary.transform([[np.nan]])) < 0.3 < 2 < trusting.transform([[np.nan]])


def test_far_targets_that_keep_each_other_company_draw_a_warning(rng):
    X, y = rng.normal(size=(300, 2)), rng.normal(size=300)
    y[[3, 9]] = 1000, 2000
    with warnings.catch_warnings(record=True, action="always") as caught:
        UELMRegressor("fast", random_state=0).fit(X, y)
    assert any("outweigh the rest: row 3, row 9" in str(warning.message) for warning in caught)
