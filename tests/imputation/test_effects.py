"""Draws keep the effects that an analysis is after."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

from uelm import MixtureImputer
from uelm.imputation.regressions import Regression, solve

LEVELS = ["school", "college", "degree", "doctorate"]


def fit(X, sample_weight=None, **arguments):
    return MixtureImputer(n_estimators=6, random_state=0, **arguments).fit(
        X, sample_weight=sample_weight
    )


def survey(n, rng):
    """Six categories add up to a wage."""
    codes = rng.integers(4, size=(n, 6))
    table = pd.DataFrame(np.array(LEVELS)[codes], columns=list("abcdef"))
    return table.assign(wage=0.3 * codes.sum(axis=1) + rng.normal(0, 0.5, n)), codes


def effect(table, outcome="wage", model=sm.OLS):
    ranks = table[list("abcdef")].map(LEVELS.index).astype(float)
    return model(table[outcome].astype(float), sm.add_constant(ranks)).fit().params["a"]


@pytest.mark.parametrize(("lost", "driver"), [("wage", "a"), ("a", "wage")])
def test_many_weak_effects_stay_whole(lost, driver):
    rng = np.random.default_rng(0)
    whole, codes = survey(4000, rng)
    score = codes[:, 0] - 1.5 if driver == "a" else whole["wage"] - whole["wage"].mean()
    holed = whole.assign(**{lost: whole[lost].mask(rng.random(4000) < expit(score - 0.5))})
    drawn = np.mean([effect(draw) for draw in fit(holed).sample(holed, 6)])
    assert drawn == pytest.approx(effect(whole), rel=0.04)


def test_categories_shift_a_category():
    rng = np.random.default_rng(0)
    whole, codes = survey(6000, rng)
    whole = whole.drop(columns="wage").assign(
        owns=rng.random(6000) < expit(0.6 * (codes.sum(axis=1) - 9))
    )
    new = whole.assign(owns=None)
    drawn = np.mean([effect(draw, "owns", sm.Logit) for draw in fit(whole).sample(new, 6)])
    assert drawn == pytest.approx(effect(whole, "owns", sm.Logit), rel=0.08)


def test_the_best_guess_adds_the_effects_up():
    rng = np.random.default_rng(0)
    (train, _), (test, _) = survey(2000, rng), survey(2000, rng)
    misses = fit(train).transform(test.assign(wage=np.nan))["wage"] - test["wage"]
    assert misses.std() < 1.06 * 0.5


def test_a_straight_line_through_a_curve_is_kept_when_holes_follow_the_input():
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    y = x + np.abs(x - 1) ** 1.5 + rng.normal(size=8000)
    holed = np.column_stack([x, np.where(rng.random(8000) < expit(x - 0.7), np.nan, y)])
    slopes = [np.polyfit(*draw.T, 1)[0] for draw in fit(holed, n_components=1).sample(holed, 6)]
    assert np.mean(slopes) == pytest.approx(np.polyfit(x, y, 1)[0], abs=0.04)


def test_an_order_lets_thin_levels_borrow_from_their_neighbours():
    rng, names = np.random.default_rng(0), [f"{letter}-level" for letter in "qwertyuiop"]
    x = rng.normal(size=2120)
    ranks = np.clip(4.5 + 2.5 * x + rng.normal(0, 0.7, 2120), 0, 9).round().astype(int)

    def distance(ordered):
        grade = pd.Categorical.from_codes(ranks, names, ordered=ordered)
        table = pd.DataFrame({"x": x, "grade": grade})
        new = table[120:].assign(grade=pd.Categorical([None] * 2000, names, ordered=ordered))
        draws = fit(table[:120]).sample(new, 6)
        assert all(draw["grade"].dtype == grade.dtype for draw in draws)
        return np.mean([np.abs(draw["grade"].cat.codes - ranks[120:]) for draw in draws])

    assert distance(True) < 0.85 * distance(False)


def test_weights_count_by_their_ratios():
    rng = np.random.default_rng(0)
    is_heavy = rng.random(2000) < 0.5
    X = rng.normal(4.0 * is_heavy)[:, None]
    weights, holes = np.where(is_heavy, 9.0, 1.0), np.full((2000, 1), np.nan)
    imputer = fit(X, weights)
    assert np.mean(imputer.sample(holes, 6)) == pytest.approx(3.6, abs=0.1)
    assert imputer.transform(holes)[0, 0] == pytest.approx(3.6, abs=0.1)
    assert_allclose(fit(X, weights * 1e6).transform(holes), imputer.transform(holes))
    assert_allclose(fit(X, ~is_heavy).transform(holes), fit(X[~is_heavy]).transform(holes))
    with pytest.raises(ValueError, match="not negative"):
        fit(X, -weights)


def test_the_regressions_agree_with_statsmodels():
    rng, n = np.random.default_rng(0), 20_000
    terms = np.column_stack([rng.normal(size=(n, 3)) @ (np.eye(3) + 0.5), np.ones(n)])
    picks = (terms @ rng.normal(0, 0.5, (4, 3)) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    y = terms @ [1, -2, 3, 4] + rng.normal(size=n)
    weights = np.ones(n)
    owners = np.array([0, 1, 2, -1])
    choice = Regression(9, np.zeros((n, 3)), np.eye(3)[picks], weights, np.eye(3))
    [found] = solve(terms, owners, weights, [choice], is_logistic=True)
    expected = sm.MNLogit(picks, terms).fit(disp=False).params
    assert_allclose(found.coefficients[:, 1:] - found.coefficients[:, :1], expected, atol=0.01)
    number = Regression(1, np.zeros((n, 1)), y[:, None], weights * (terms[:, 0] > 0), np.eye(1))
    [found] = solve(terms, owners, weights, [number], is_logistic=False)
    expected = sm.WLS(y, terms[:, [0, 2, 3]], number.weights).fit().params
    assert_allclose(found.coefficients[:, 0], np.insert(expected, 1, 0), atol=0.01)
