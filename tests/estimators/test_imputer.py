import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import estimator_checks

from uelm import MixtureImputer, ampute

nan = np.nan


def fit(X, **arguments):
    return MixtureImputer(random_state=0, **arguments).fit(X)


def correlated(n, seed=0):
    return np.random.default_rng(seed).multivariate_normal([0, 0, 0], 0.8 + 0.2 * np.eye(3), n)


def parabola(n):
    x, noise = np.random.default_rng(0).uniform(-2, 2, (2, n))
    return np.column_stack([x, x**2 + 0.05 * noise])


def draws_for(imputer, row, n=4000):
    return np.vstack(imputer.sample(np.tile(row, (n // 10, 1)), 10))


@estimator_checks.parametrize_with_checks([MixtureImputer(n_estimators=2, random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
def test_feature_names_and_set_output(check):
    check("MixtureImputer", MixtureImputer(n_estimators=2, random_state=0))


def test_a_gaussian_gives_its_conditional_mean_and_covariance():
    imputer = fit(ampute(correlated(5000), 0.2, random_state=0))
    assert imputer.n_components_ == 1
    assert_allclose(imputer.transform([[1, nan, nan]]), [[1, 0.8, 0.8]], atol=0.03)
    drawn = draws_for(imputer, [1, nan, nan])[:, 1:]
    assert_allclose(drawn.mean(axis=0), 0.8, atol=0.05)
    assert_allclose(np.cov(drawn.T), [[0.36, 0.16], [0.16, 0.36]], atol=0.04)


def test_a_curve_is_followed_and_both_its_branches_are_drawn():
    imputer = fit(parabola(1000))
    assert_allclose(imputer.transform([[-1.5, nan], [0, nan]])[:, 1], [2.25, 0], atol=0.15)
    roots = draws_for(imputer, [nan, 2.25])[:, 0]
    assert np.mean(abs(abs(roots) - 1.5) < 0.2) > 0.9
    assert 0.35 < np.mean(roots > 0) < 0.65


def test_draws_carry_the_uncertainty_of_the_parameters():
    values = np.random.default_rng(0).normal(size=(50, 1))
    draws = fit(values, n_estimators=100).sample(np.full((5000, 1), nan), 100)
    spread = np.std([draw.mean() for draw in draws])
    assert spread == pytest.approx(values.std() / np.sqrt(50), rel=0.25)


def test_fahrenheit_gives_back_celsius_also_past_the_training_range():
    celsius = np.random.default_rng(0).uniform(-10, 30, 200)
    X = np.column_stack([celsius, 1.8 * celsius + 32, celsius])
    X[0, 0] = X[1, 1] = nan
    filled = fit(X).transform([[nan, 68, nan], [nan, 95, nan]])
    assert_allclose(filled, [[20, 68, 20], [35, 95, 35]], atol=0.1)


def test_two_sensors_that_were_never_observed_together():
    X = correlated(1000) * 0.05 + correlated(1000, seed=1)[:, :1]
    X[:500, 0] = X[500:, 1] = nan
    assert_allclose(fit(X).transform([[1, 1, nan], [1, nan, nan]]), 1, atol=0.1)


def test_only_possible_values_are_filled_in():
    rng = np.random.default_rng(0)
    z = rng.normal(size=400)
    grades = np.array([1, 2.5, 4, 10])[np.digitize(z, [-1, 0, 1])]
    X = np.column_stack([z, np.exp(z), -np.exp(z), rng.poisson(np.exp(z + 1)), z > 1, grades])
    rows = np.column_stack([np.linspace(-12, 12, 200), np.full((200, 5), nan)])
    imputer = fit(X)
    drawn = np.vstack(imputer.sample(rows))
    _, positive, negative, count, flag, grade = np.vstack([imputer.transform(rows), drawn]).T
    assert negative.max() < 0 < positive.min()
    assert count.min() == 0
    assert (flag.min(), flag.max(), grade.min(), grade.max()) == (0, 1, 1, 10)
    assert_array_equal(drawn[:, 3], drawn[:, 3].round())
    assert (set(drawn[:, 4]), set(drawn[:, 5])) == ({0, 1}, set(grades))


def test_a_rare_flag_keeps_its_share_and_its_effect():
    rng = np.random.default_rng(0)
    flag = rng.random(3000) < 0.05
    effect = rng.normal(3 * flag)
    drawn = draws_for(fit(np.column_stack([flag, effect])), [nan, nan], n=10_000)
    assert drawn[:, 0].mean() == pytest.approx(flag.mean(), abs=0.01)
    assert drawn[drawn[:, 0] == 1, 1].mean() == pytest.approx(effect[flag].mean(), abs=0.15)


def test_units_and_single_precision_do_not_matter():
    X, scales = ampute(parabola(300), 0.2, random_state=0), [1e-9, 1e9]
    assert_allclose(fit(X * scales).transform(X * scales), fit(X).transform(X) * scales, rtol=1e-6)
    single = (X + 101_325).astype(np.float32)
    double = single.astype(np.float64)
    assert_array_equal(fit(single).transform(single), np.float32(fit(double).transform(double)))


def test_a_wild_cell_is_named_kept_and_ignored():
    X = ampute(correlated(500), 0.2, random_state=0)
    X[7] = 0.5, 0.5, nan
    clean = fit(X).transform(X)
    X[7, 0] = 1e9
    with pytest.warns(UserWarning, match="row 7 in 'x0'"):
        filled = fit(X).transform(X)
    assert filled[7, 0] == 1e9
    assert_allclose(filled[:, 1:], clean[:, 1:], atol=0.12)


def test_stuck_and_empty_columns():
    X = pd.DataFrame({"stuck": [5, 5, nan, 5], "dead": nan, "x": [1.5, 2, 3, nan]})
    with pytest.warns(UserWarning, match="'dead' has no value"):
        imputer = fit(X)
    for filled in imputer.transform(X), *imputer.sample(X):
        assert filled["stuck"].tolist() == [5] * 4
        assert filled["dead"].isna().all()
    later = imputer.transform(X.assign(stuck=6, dead=1e6))
    assert later["x"].tolist() == imputer.transform(X)["x"].tolist()


@pytest.mark.parametrize("shape", [(2, 2), (10, 30), (500, 70)])
def test_few_rows_and_no_complete_one(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[np.arange(len(X)), np.arange(len(X)) % shape[1]] = nan
    imputer = fit(X, n_estimators=2)
    assert abs(np.array([imputer.transform(X), *imputer.sample(X, 2)])).max() < 10


def test_a_rows_answer_ignores_its_batch():
    X = ampute(parabola(15), 0.3, random_state=0)
    imputer = fit(parabola(400))
    filled = imputer.transform(np.vstack([X, [1e300, nan], [nan, nan]]))
    assert_array_equal(filled[:15], np.vstack([imputer.transform([row]) for row in X]))
    assert np.isfinite(filled).all()
    assert_allclose(filled[-1], parabola(400).mean(axis=0), atol=0.1)


def test_one_seed_gives_one_result_whatever_the_threads():
    rows = ampute(parabola(12_000), 0.4, random_state=0)
    one, two = (fit(rows[:400], n_estimators=3, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(one.transform(rows), two.transform(rows))
    assert_array_equal(one.sample(rows, 2), two.sample(rows, 2))
    assert not np.array_equal(*one.sample(rows, 2))
    assert not np.array_equal(one.sample(rows, 1), one.sample(rows, 1, random_state=1))


def test_bad_input_is_named():
    X = pd.DataFrame(correlated(30), columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="'b', row 0: 'infinity'"):
        fit(X.assign(b=np.inf))
    with pytest.raises(ValueError, match="no rows"):
        fit(X[:0])
    with pytest.raises(ValueError, match="n_draws"):
        fit(X).sample(X, 0)
    with pytest.raises(ValueError, match="same order"):
        fit(X).sample(X[["c", "b", "a"]])
