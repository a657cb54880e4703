import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from uelm import IncompleteGaussianMixture
from uelm.censoring import at_limits, censored, limit_texts, ranges_of
from uelm.density.belief import Mixture, cell_moments, find_holes, responsibilities
from uelm.density.conditioning import condition
from uelm.density.evidence import truncated_moments, truncated_quantiles

inf, nan = np.inf, np.nan
RANGES = np.array(
    [
        (-inf, inf),
        (-inf, 0),
        (-inf, -3),
        (1.5, inf),
        (-1, 2),
        (0.5, 0.6),
        (-9, -8),
        (12, inf),
        (-inf, -25),
    ]
).T


def below(limit):
    return censored([limit], ["<"])[0]


@pytest.mark.parametrize("limit", [0.007, -3.25, 0.0, 1e-300, 1e300, 1234567.891])
@pytest.mark.parametrize("sign", ["<", "<=", ">", ">="])
def test_a_cell_keeps_its_sign_and_its_limit(sign, limit):
    cell = censored([limit], [sign])
    assert limit_texts(cell) == [f"{sign}{limit:.10g}"]
    assert_allclose(at_limits(cell), limit, rtol=1e-10)
    low, high = ranges_of(cell)[:, 0]
    assert (low == -inf, high == inf) == ("<" in sign, ">" in sign)
    assert "=" in sign or not low <= limit <= high


def test_moments_and_quantiles_agree_with_scipy():
    log_masses, means, variances = truncated_moments(*RANGES.copy())
    assert_allclose(means, stats.truncnorm.mean(*RANGES), rtol=1e-10, atol=1e-12)
    assert_allclose(variances, stats.truncnorm.var(*RANGES), rtol=1e-6)
    assert_allclose(
        log_masses, stats.norm.logpdf(means) - stats.truncnorm.logpdf(means, *RANGES), atol=1e-9
    )
    for level in 0.001, 0.3, 0.999:
        found = truncated_quantiles(np.full(RANGES.shape[1], level), *RANGES.copy())
        assert_allclose(found, stats.truncnorm.ppf(level, *RANGES), rtol=1e-8)


def test_far_tails_join_the_near_ones():
    near, far = truncated_moments(np.array([29.9999, 30.0001]), np.full(2, inf)).T
    assert_allclose(near, far, rtol=1e-4)
    assert np.isfinite(truncated_moments(np.array([1e9, 1e200]), np.full(2, inf))).all()


def test_one_limit_gives_the_exact_posterior():
    covariance = np.array([[1.0, 0.6], [0.6, 2.0]])
    mixture = Mixture(
        np.array([0.3, 0.7]), np.array([[0.0, 0], [2, 1]]), np.array([covariance] * 2)
    )
    belief, log_likelihood = condition(mixture, find_holes(np.array([[below(0.5), nan]])))
    joint = mixture.weights * stats.norm.cdf(0.5, [0, 2])
    shares, shifts = joint / joint.sum(), stats.truncnorm.mean(-inf, [0.5, -1.5])
    assert_allclose(log_likelihood, np.log(joint.sum()))
    assert_allclose(responsibilities(belief, 2)[0], shares)
    assert_allclose(
        cell_moments(belief)[0][0], shares @ (mixture.means + np.outer(shifts, [1, 0.6]))
    )


def test_several_limits_agree_with_rejection_sampling():
    covariance = 0.8 + 0.2 * np.eye(4)
    row = np.r_[censored([0, -0.3, -1.5], ["<", "<", ">"]), nan]
    belief = condition(
        Mixture(np.ones(1), np.zeros((1, 4)), covariance[None]), find_holes(row[None])
    )[0]
    X = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 1_000_000)
    kept = X[(X[:, 0] < 0) & (X[:, 1] < -0.3) & (X[:, 2] > -1.5)]
    means, variances = cell_moments(belief)
    assert_allclose(means[0], kept.mean(axis=0), atol=0.01)
    assert_allclose(variances[0], kept.var(axis=0), rtol=0.05)  # propagation only approximates


def test_em_finds_scipys_censored_estimate():
    rng = np.random.default_rng(0)
    values, limits = rng.normal(10, 2, 500), rng.choice([9.0, 10.5], 500)
    cells = [
        [f"<{limit}" if value < limit else value]
        for value, limit in zip(values, limits, strict=True)
    ]
    fitted = IncompleteGaussianMixture(tol=1e-12, reg_covar=0, max_iter=1000).fit(cells)
    data = stats.CensoredData.left_censored(np.maximum(values, limits), values < limits)
    assert_allclose(
        [fitted.means_[0, 0], fitted.covariances_[0, 0, 0] ** 0.5], stats.norm.fit(data), rtol=1e-4
    )
