import operator
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from uelm import IncompleteGaussianMixture, MixtureImputer, read_table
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
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LIMITS = [0.007, -3.25, 0.0, 1e-300, 1e300, 1234567.891]


@pytest.fixture(scope="module")
def imputer():
    X = np.random.default_rng(0).normal(size=(100, 1))
    return MixtureImputer(n_estimators=1, n_components=1, random_state=0).fit(X)


def one_step(rows, weights, means, covariances):
    """The mixture after one step of EM, whose moments are the rows' under the given start."""
    mixture = IncompleteGaussianMixture(
        len(weights),
        weights_init=weights,
        means_init=means,
        precisions_init=np.linalg.inv(covariances),
        max_iter=1,
        reg_covar=0,
    )
    with pytest.warns(ConvergenceWarning):
        return mixture.fit(rows)


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("sign", SIGNS)
def test_a_cell_keeps_its_sign_and_its_limit(sign, limit):
    table = read_table(BytesIO(f"x\n1.5\n{sign} {limit:.12e}\n2.5\n".encode()))
    assert table[1, "x"] == f"{sign}{limit:.10g}"


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("sign", SIGNS)
def test_a_fill_lies_on_the_side_that_the_sign_allows(imputer, sign, limit):
    filled = imputer.transform([[f"{sign}{limit}"]]).item()
    assert np.isfinite(filled)
    is_at_limit = filled == pytest.approx(limit, rel=1e-10, abs=0)  # A limit keeps ten digits.
    assert SIGNS[sign](filled, limit) or ("=" in sign and is_at_limit)


@pytest.mark.parametrize(("cell", "nearest"), [("<3", 2), ("<=3", 3), (">3", 4), (">=3", 3)])
def test_only_a_sign_with_equality_allows_the_limit_itself(cell, nearest):
    counts = np.random.default_rng(0).normal(3, 4, (200, 1)).round()
    fitted = MixtureImputer(n_estimators=1, n_components=1, random_state=0).fit(counts)
    drawn = np.ravel(fitted.sample([[cell]] * 200, 1))
    assert (drawn.max() if "<" in cell else drawn.min()) == nearest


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
    weights = np.array([0.3, 0.7])
    means = np.array([[0.0, 0], [2, 1]])
    covariance = np.array([[1.0, 0.6], [0.6, 2.0]])
    complete = np.random.default_rng(0).normal(1, 1, (9, 2))
    stepped = one_step([["<0.5", nan], *complete.tolist()], weights, means, [covariance] * 2)

    # Each row's joint probability with each component, and its mean under that component.
    densities = [stats.multivariate_normal.pdf(complete, mean, covariance) for mean in means]
    joint = weights * np.vstack([stats.norm.cdf(0.5, means[:, 0]), np.transpose(densities)])
    shares = joint / joint.sum(axis=1, keepdims=True)
    shifts = stats.truncnorm.mean(-inf, 0.5 - means[:, 0])
    censored_means = means + np.outer(shifts, covariance[0])
    sums = shares[0][:, None] * censored_means + shares[1:].T @ complete
    assert_allclose(stepped.lower_bound_, np.log(joint.sum(axis=1)).mean(), rtol=1e-9)
    assert_allclose(stepped.weights_, shares.mean(axis=0), rtol=1e-9)
    assert_allclose(stepped.means_, sums / shares.sum(axis=0)[:, None], rtol=1e-9)


def test_a_limit_is_scored_by_the_mass_beyond_it():
    X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [3]], 30, axis=0)
    mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
    deviations = np.sqrt(mixture.covariances_[:, 0, 0])
    joint = mixture.weights_ * stats.norm.cdf(1.5, mixture.means_[:, 0], deviations)
    assert_allclose(mixture.score_samples([["<1.5", nan]]), np.log(joint.sum()))
    assert_allclose(mixture.predict_proba([["<1.5", nan]])[0], joint / joint.sum())


def test_several_limits_agree_with_rejection_sampling():
    covariance = 0.8 + 0.2 * np.eye(4)
    X = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 1_000_000)
    complete = X[:9]
    rows = [["<0", "<-0.3", ">-1.5", nan], *complete.tolist()]
    stepped = one_step(rows, [1.0], np.zeros((1, 4)), [covariance])

    # What the complete rows do not account for is the censored row's.
    means = len(rows) * stepped.means_[0] - complete.sum(axis=0)
    mean_squares = np.diag(stepped.covariances_[0]) + stepped.means_[0] ** 2
    variances = len(rows) * mean_squares - (complete**2).sum(axis=0) - means**2
    kept = X[(X[:, 0] < 0) & (X[:, 1] < -0.3) & (X[:, 2] > -1.5)]
    assert_allclose(means, kept.mean(axis=0), atol=0.01)
    assert_allclose(variances, kept.var(axis=0), rtol=0.05)  # propagation only approximates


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
