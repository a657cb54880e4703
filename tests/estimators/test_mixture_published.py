"""EM against published maximum-likelihood estimates.

Their log-likelihoods leave out the 2π term, and their estimates are not fully converged.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from uelm import IncompleteGaussianMixture


def columns(*texts):
    return np.array([text.replace("NA", "nan").split() for text in texts], dtype=float).T


# Schafer (1997), with the estimates that the R package norm2 prints.
CHOLESTEROL = columns(
    "270 236 210 142 280 272 160 220 226 242 186 266 206 318 "
    "294 282 234 224 276 282 360 310 280 278 288 288 244 236",
    "218 234 214 116 200 276 146 182 238 288 190 236 244 258 "
    "240 294 220 200 220 186 352 202 218 248 278 248 270 242",
    "156  NA 242  NA  NA 256 142 216 248  NA 168 236  NA 200 "
    "264  NA 264  NA 188 182 294 214  NA 198  NA 256 280 204",
)
# The fitness data of SAS PROC MI, with estimates quoted second-hand from its listing.
FITNESS = columns(
    "44.609 11.37 178  45.313 10.07 185  54.297  8.65 156  59.571    NA  NA  49.874  9.22  NA "
    "44.811 11.63 176      NA 11.95 176      NA 10.85  NA  39.442 13.08 174  60.055  8.63 170 "
    "50.541    NA  NA  37.388 14.03 186  44.754 11.12 176  47.273    NA  NA  51.855 10.33 166 "
    "49.156  8.95 180  40.836 10.95 168  46.672 10.00  NA  46.774 10.25  NA  50.388 10.08 168 "
    "39.407 12.63 174  46.080 11.17 156  45.441  9.63 164      NA  8.92  NA  45.118 11.08  NA "
    "39.203 12.88 168  45.790 10.47 186  50.545  9.93 148  48.673  9.40 186  47.920 11.50 170 "
    "47.467 10.50 170"
).reshape(-1, 3)
# These two are from Little and Rubin (1987), with the estimates of the R package mvnmle.
APPLES = columns(
    " 8  6 11 22 14 17 18 24 19 23 26 40  4  4  5  6  8 10",
    "59 58 56 53 50 45 43 42 39 38 30 27 NA NA NA NA NA NA",
)
CEMENT = columns(
    " 7  1 11 11  7 11  3  1  2 NA NA NA NA",
    "26 29 56 31 52 55 71 31 54 NA NA NA NA",
    " 6 15  8  8  6  9 17 22 18  4 23  9  8",
    "60 52 20 47 33 22 NA NA NA NA NA NA NA",
    "78.5 74.3 104.3 87.6 95.9 109.2 102.7 72.5 93.1 115.9 83.8 113.3 109.4",
)
# Murray (1977).
SADDLE = columns("1 1 -1 -1 2 2 -2 -2 NA NA NA NA", "1 -1 1 -1 NA NA NA NA 2 2 -2 -2")

ESTIMATES = {
    "cholesterol": (
        CHOLESTEROL,
        [253.9286, 230.6429, 222.2371],
        "2194.9949  1454.6173 2127.158  835.3973 1515.458 1952.2182",
        -615.9902 / 2,
    ),
    "fitness": (
        FITNESS,
        [47.104077, 10.554858, 171.381669],
        "27.797931  -6.457975 2.015514  -18.031298 3.516287 97.766857",
        -254.482800 / 2,
    ),
    "apples": (APPLES, [14.7222656, 49.3332484], "89.5341497 -90.6965323 114.6947003", -74.2174761),
    "cement": (
        CEMENT,
        [6.6551660, 49.9652580, 11.7692305, 27.0470905, 95.4230768],
        "21.825569  20.864341 238.012411  -24.900389 -15.817377 37.869824 "
        "-11.473449 -252.072290 -9.599213 294.183033 "
        "46.953038 195.603621 -47.556216 -190.598484 208.904871",
        -86.9783238,
    ),
}


def converged(X, **arguments):
    return IncompleteGaussianMixture(reg_covar=0, tol=1e-13, max_iter=20_000, **arguments).fit(X)


def diagonal_start(X):
    variances = np.nanvar(X, axis=0, ddof=1)
    return {"means_init": [np.nanmean(X, axis=0)], "precisions_init": [np.diag(1 / variances)]}


def published_form(mean_log_likelihood, X):
    return np.multiply(mean_log_likelihood, len(X)) + np.isfinite(X).sum() * np.log(2 * np.pi) / 2


def steps_from_diagonal(X, n_steps):
    model = IncompleteGaussianMixture(reg_covar=0, tol=0, max_iter=n_steps, **diagonal_start(X))
    with pytest.warns(ConvergenceWarning):
        return model.fit(X)


@pytest.mark.parametrize("name", ESTIMATES)
def test_the_default_start_reaches_the_published_estimates(name):
    X, mean, triangle, log_likelihood = ESTIMATES[name]
    model = converged(X)
    assert model.converged_
    assert_allclose(model.means_[0], mean, rtol=2e-5)
    lower = model.covariances_[0][np.tril_indices(len(mean))]
    assert_allclose(lower, columns(triangle).ravel(), rtol=2e-5)
    assert_allclose(published_form(model.score(X), X), log_likelihood, rtol=2e-7)


def test_fifteen_steps_give_every_digit_that_norm2_prints():
    model = steps_from_diagonal(CHOLESTEROL, 15)
    mean, covariance = model.means_[0], model.covariances_[0]
    assert_allclose(mean, ESTIMATES["cholesterol"][1], rtol=0, atol=5e-5)
    assert_allclose(covariance[:, 0], [2194.9949, 1454.6173, 835.3973], rtol=0, atol=5e-5)
    path = (
        "-323.5527 -310.3163 -308.5807 -308.1113 -308.0162 -307.9990 -307.9958 -307.9952 -307.9951"
    )
    reached = published_form(model.lower_bounds_[:9], CHOLESTEROL)
    assert_allclose(reached, columns(path).ravel(), rtol=0, atol=5e-5)


def test_the_estimates_imply_norm2s_regression():
    model = converged(CHOLESTEROL)
    mean, covariance = model.means_[0], model.covariances_[0]
    slopes = np.linalg.solve(covariance[:2, :2], covariance[:2, 2])
    assert_allclose(slopes, [-0.1673990, 0.8269102], rtol=2e-5)
    assert_allclose(mean[2] - slopes @ mean[:2], 74.0236337, rtol=2e-5)
    assert_allclose(covariance[2, 2] - slopes @ covariance[:2, 2], 838.9239, rtol=2e-5)


def test_the_likelihood_follows_the_path_that_sas_prints():
    path = "289.544782 263.549489 255.851312 254.616428 254.494971 254.483973 254.482920 "
    path += "254.482813 254.482801 254.482800"
    reached = -2 * published_form(steps_from_diagonal(FITNESS, 10).lower_bounds_, FITNESS)
    assert_allclose(reached, columns(path).ravel(), rtol=0, atol=1e-6)


def test_a_diagonal_start_stays_on_murrays_saddle():
    model = converged(SADDLE, **diagonal_start(SADDLE))
    assert_allclose(model.covariances_[0], 2.5 * np.eye(2), atol=1e-6)
    assert_allclose(-2 * published_form(model.score(SADDLE), SADDLE), 30.660652, atol=1e-6)


def test_the_default_start_escapes_murrays_saddle():
    model = converged(SADDLE)
    assert_allclose(abs(model.covariances_[0]), np.array([[8, 4], [4, 8]]) / 3, rtol=2e-5)
    assert_allclose(-2 * published_form(model.score(SADDLE), SADDLE), 30.542540, atol=1e-6)
    assert abs(IncompleteGaussianMixture().fit(SADDLE).covariances_[0, 0, 1]) > 1.2
