"""`monotonic_cst`, by brute force: every row is predicted along a fine grid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uelm
from uelm import UELMClassifier, UELMRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the grids are unlike training
SIGNS = {"debt": 1, "years": -1}
SMALL = {"n_estimators": 2, "n_neurons": 64, "random_state": 0}
GRID = np.r_[-1e6, -30, np.linspace(-4, 4, 161), 30, 1e6]


def loans(n_rows, seed=0):
    """The truth breaks both constraints in places, and every column hints at the others."""
    rng = np.random.default_rng(seed)
    debt, years, income = rng.normal(size=(3, n_rows)) + rng.normal(size=n_rows)
    years = years.round()
    site = np.where(debt + rng.normal(size=n_rows) > 0, "a", rng.choice(["b", "c"], n_rows))
    y = debt + np.sin(3 * debt) * income - years / 2 + 2 * (years == 1) + (site == "b")
    X = pd.DataFrame({"debt": debt, "years": years, "income": income, "site": site})
    X = X.mask(rng.random(X.shape) < 0.2)
    return X, y + X["income"].isna().to_numpy() + rng.normal(0, 0.3, n_rows)


X, Y = loans(1200)
ROWS, _ = loans(60, seed=1)


def curves(predict, column):
    rows = ROWS.loc[ROWS.index.repeat(len(GRID))].assign(**{column: np.tile(GRID, len(ROWS))})
    return predict(rows).reshape(len(ROWS), len(GRID))


def assert_monotone(predict):
    for column, sign in SIGNS.items():
        steps = sign * np.diff(curves(predict, column))
        assert steps.min() >= 0
        assert (steps.sum(axis=1) > 0).mean() > 0.9


@pytest.fixture(scope="module")
def model():
    return UELMRegressor(**SMALL, monotonic_cst=SIGNS).fit(X, Y)


def test_every_row_is_monotone_and_would_not_be_otherwise(model):
    assert_monotone(model.predict)
    free = UELMRegressor(**SMALL).fit(X, Y)
    assert np.diff(curves(free.predict, "debt")).min() < -0.1


@pytest.mark.parametrize(
    ("arguments", "y"),
    [
        ({"loss": "poisson"}, np.random.default_rng(0).poisson(np.exp(Y / 3))),
        ({"preset": "fast"}, np.array(["<0" if value < 0 else value for value in Y], object)),
        ({"preset": "paper"}, Y),
    ],
    ids=["log link", "limits", "paper"],
)
def test_other_targets_and_presets(arguments, y):
    assert_monotone(UELMRegressor(**SMALL, **arguments, monotonic_cst=SIGNS).fit(X, y).predict)


def test_the_second_class_rises():
    model = UELMClassifier(**SMALL, monotonic_cst=np.array([1, -1, 0, 0]))
    model.fit(X, np.where(Y > 1, "late", "early"))
    assert_monotone(lambda rows: model.predict_proba(rows)[:, 1])


def test_all_columns_may_be_constrained_and_a_line_stays_a_line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    model = UELMRegressor(**SMALL, monotonic_cst=[1, -1])
    model.fit(X[:200], X[:200] @ [1, -2] + rng.normal(0, 0.3, 200))
    assert np.std(model.predict(X[200:]) - X[200:] @ [1, -2]) < 0.2


def test_two_unlike_groups_leave_the_effect_whole():
    rng = np.random.default_rng(0)
    groups = np.arange(400) % 2
    x = rng.normal(size=(400, 1)) * (1 + 2 * groups[:, None])
    model = UELMRegressor(**SMALL, monotonic_cst=[1])
    model.fit(x, x[:, 0] + rng.normal(0, 0.3, 400), groups=groups)
    assert np.diff(model.predict([[-1], [1]]))[0] == pytest.approx(2, abs=0.3)


def test_a_constraint_against_the_data_leaves_no_effect():
    x = np.linspace(0, 1, 300)[:, None]
    answers = UELMRegressor(**SMALL, monotonic_cst=[-1]).fit(x, x[:, 0]).predict(x)
    assert np.diff(answers).max() <= 0
    assert np.ptp(answers) < 0.05


def test_reasons_intervals_and_files_follow(model, tmp_path):
    assert model.feature_importances_.argmax() == 0
    values, bases = model.explain(ROWS[:8])
    assert_allclose(bases + values.sum(axis=1), model.predict(ROWS[:8]), atol=1e-9)
    assert model.value_of_measuring(ROWS[:1].assign(debt=np.nan))[0, 0] > 0.2
    new_X, new_y = loans(1000, seed=2)
    lower, upper = model.predict_interval(new_X, 0.9).T
    assert 0.86 < np.mean((lower <= new_y) & (new_y <= upper)) < 0.95
    model.save(tmp_path / "model.uelm")
    loaded = uelm.load(tmp_path / "model.uelm")
    assert loaded.monotonic_cst == SIGNS
    assert_array_equal(loaded.predict(ROWS), model.predict(ROWS))


def test_zeros_constrain_nothing():
    fits = [UELMRegressor(**SMALL, monotonic_cst=given) for given in (None, [0, 0, 0, 0])]
    assert_array_equal(*(fit.fit(X[:200], Y[:200]).predict(ROWS) for fit in fits))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"monotonic_cst": {"site": 1}}, "'site' is a category"),
        ({"monotonic_cst": {"years": 1}, "categorical_features": ["years"]}, "is a category"),
        ({"monotonic_cst": {"dept": 1}}, "'dept'"),
        ({"monotonic_cst": {7: 1}}, "none of the 4"),
        ({"monotonic_cst": {"debt": 2}}, "and not 2"),
        ({"monotonic_cst": {"debt": 1, 0: -1}}, "two ways"),
        ({"monotonic_cst": [1, 0]}, "each of the 4 columns"),
        ({"monotonic_cst": {"debt": 1}, "periods": {"debt": 360}}, "is cyclic"),
        ({"monotonic_cst": {"debt": 1}, "time": "years"}, "in a time series"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(arguments, message):
    with pytest.raises(ValueError, match=f"monotonic_cst.*{message}"):
        UELMRegressor(**arguments).fit(X, Y)


def test_several_targets_or_classes_are_refused():
    for kind, y in (UELMRegressor, np.c_[Y, Y]), (UELMClassifier, np.digitize(Y, [0, 1])):
        with pytest.raises(ValueError, match="one quantity or two classes"):
            kind(monotonic_cst=SIGNS).fit(X, y)
