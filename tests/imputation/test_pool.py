import numpy as np
import pandas as pd
import pytest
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
