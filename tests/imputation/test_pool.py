from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from uelm import pool

# SAS/STAT User's Guide, the MIANALYZE procedure, "Reading Means and Standard Errors from a DATA=
# Data Set": the mean oxygen intake of 31 men, in five imputations.
MEANS = np.array([47.0120, 47.2407, 47.4995, 47.1485, 47.0042])
VARIANCES = np.array([0.95984, 0.93540, 1.00766, 0.95439, 0.96528]) ** 2


def test_the_published_example():
    pooled = pool(MEANS, VARIANCES, df=30)
    found = pooled.estimate, pooled.std_error, pooled.lower, pooled.upper
    assert_allclose(found, [47.180993, 0.990266, 45.1466, 49.2154], atol=1e-4)
    assert pooled.df == pytest.approx(26.298, abs=1e-3)
    # SAS takes this fraction at the large-sample degrees of freedom.
    assert pool(MEANS, VARIANCES).missing_information == pytest.approx(0.051977, abs=2e-5)


def test_an_end_of_the_interval_has_the_p_value_of_five_percent():
    lower = pool(MEANS, VARIANCES, df=30).lower
    assert pool(MEANS - lower, VARIANCES, df=30).p_value == pytest.approx(0.05)


@pytest.mark.filterwarnings("error")
def test_equal_draws_give_the_complete_analysis():
    pooled = pool([[0.1, 2.0]] * 3, [[4.0, 1.0]] * 3)
    assert_allclose(pooled.upper, [0.1 + 2 * 1.959964, 2 + 1.959964])
    assert (pooled.df.tolist(), pooled.missing_information.tolist()) == ([np.inf] * 2, [0, 0])


def test_pandas_lends_its_names():
    draws = [pd.Series({"a": 1.0, "b": b}) for b in (2.0, 4.0)]
    for given in draws, pd.DataFrame(draws):
        assert pool(given, given).estimate.to_dict() == {"a": 1, "b": 3}
    with pytest.raises(ValueError, match="same coefficients"):
        pool([draws[0], draws[1][::-1]], draws)
    with pytest.raises(ValueError, match="same coefficients"):
        pool(draws, [draw[::-1] for draw in draws])


@pytest.mark.parametrize(
    ("estimates", "variances", "df", "message"),
    [
        ([[1.0, 2.0]], [[1.0, 1.0]], None, "at least two draws"),
        ([], [], None, "at least two draws"),
        ([[1.0], [2.0]], [[1.0, 1.0]] * 2, None, "shape"),
        ([1.0, 2.0], [1.0, -1.0], None, "negative"),
        ([1.0, np.nan], [1.0, 1.0], None, "estimates is not finite in draw 1"),
        ([[1.0], [1.0, 2.0]], [1.0, 1.0], None, "equally many"),
        ([1.0, 2.0], [1.0, 1.0], 0, "df must be"),
    ],
)
def test_bad_input_is_named(estimates, variances, df, message):
    with pytest.raises(ValueError, match=message):
        pool(estimates, variances, df)


def five_tables():
    """Tables that differ in a few cells, and that R can be given without any random numbers."""
    i = np.arange(90)
    signal = np.sin(i * 1.7)
    noise = np.cos(i * 2.9)
    for draw in range(5):
        columns = {
            "x": signal + (i % 4 == 0) * np.cos(i * (draw + 1.3)),
            "stage": np.array(list("abc"))[(i + draw * (i % 7 == 0)) % 3],
            "y": signal + noise + (i % 3) / 4,
            "days": np.exp(noise - signal / 2),
            "died": (signal + 2 * np.sin(i * 5.3) > -0.5) * 1,
        }
        yield pd.DataFrame(columns)


def linear(table):
    return smf.ols("y ~ x + stage", table).fit()


def logistic(table):
    return smf.logit("died ~ x + stage", table).fit(disp=0)


def cox(table):
    return smf.phreg("days ~ x + stage", table, status=table["died"].to_numpy()).fit()


def lifelines_cox(table):
    fitter = pytest.importorskip("lifelines").CoxPHFitter()
    return fitter.fit(table, "days", "died", formula="x + stage")


def like_lifelines(table):
    """What a fitter of lifelines shows, which cannot be installed beside pandas 3."""
    fit = cox(table)
    params = pd.Series(fit.params, fit.model.exog_names)
    return SimpleNamespace(
        params_=params, variance_matrix_=fit.cov_params(), event_observed=table["died"]
    )


# From R's mice 3.19.0, with lm, glm and coxph: pool's estimate, standard error, df and p-value for
# x, and then D1's statistic, df2, p-value and riv for the stage.
MICE_LINEAR = 0.8414515, 0.1250084, 34.43034, 9.237328e-8, 2.426619, 50.47267, 0.0985757, 0.1542498
MICE_LOGISTIC = 0.6555285, 0.3222989, 56.63916, 0.0466538, 0.0237935, 83.71924, 0.976494, 0.0095303
MICE_COX = 0.8492485, 0.2461330, 36.46043, 0.00143116, 0.0233917, 19.57963, 0.976907, 0.3534629


@pytest.mark.parametrize(
    ("analyse", "expected"),
    [
        (linear, MICE_LINEAR),
        (logistic, MICE_LOGISTIC),
        (cox, MICE_COX),
        (like_lifelines, MICE_COX),
        (lifelines_cox, MICE_COX),
    ],
)
def test_fitted_models_are_pooled_and_tested_as_in_mice(analyse, expected):
    pooled = pool([analyse(table) for table in five_tables()])
    row = pooled.summary().loc["x", ["estimate", "std_error", "df", "p_value"]]
    test = pooled.test(["stage[T.b]", "stage[T.c]"])
    found = *row, test.statistic, test.df_denominator, test.p_value, test.variance_increase
    assert_allclose(found, expected, rtol=2e-4)


def test_ratios_are_on_request():
    summary = pool(map(cox, five_tables())).summary(exponentiate=True)
    expected = np.exp([0.8492485, 0.3502863, 1.3482106])
    assert_allclose(summary.loc["x", ["ratio", "lower", "upper"]], expected, rtol=1e-5)


def test_a_mixed_model_gives_its_fixed_effects():
    fits = [smf.mixedlm("y ~ x", table, groups="stage").fit() for table in five_tables()]
    assert list(pool(fits).summary().index) == ["Intercept", "x"]


def test_a_test_of_two_draws_or_of_equal_ones_has_degrees_of_freedom():
    first, second, *_ = map(linear, five_tables())
    assert 0 < pool([first, second]).test("x").df_denominator < first.df_resid
    assert pool([first] * 9).test("x").statistic == pytest.approx(first.tvalues["x"] ** 2)


def test_what_cannot_be_pooled_or_tested_is_named():
    with pytest.raises(ValueError, match="no variances"):
        pool([1.0, 2.0])
    with pytest.raises(ValueError, match="pool the fitted models"):
        pool(MEANS, VARIANCES).test("x")
    with pytest.raises(ValueError, match="got 'stage'"):
        pool(map(linear, five_tables())).test(["x", "stage"])
