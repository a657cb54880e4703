"""The compiled filter and smoother, beside dense Gaussian conditioning and statsmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from tests.tables import wandering
from uelm.logs.autoregression import Autoregression, fit_autoregression
from uelm.logs.kalman import run_filter, run_smoother

N_ROWS, P = 14, 3


def random_covariance(rng, size):
    root = rng.normal(size=(size, 2 * size))
    return root @ root.T / size


@pytest.fixture(params=[(1, 0.3), (2, 0.5), (3, 0.9), (2, 0.0), (2, 1.0)], ids=str)
def case(request):
    (order, share), rng = request.param, np.random.default_rng(0)
    coefficients = rng.normal(0, 0.25, (P, (order + 2) * P))
    model = Autoregression(
        coefficients, random_covariance(rng, P), random_covariance(rng, order * P)
    )
    return model, np.where(rng.random((N_ROWS, P)) < share, np.nan, rng.normal(size=(N_ROWS, P)))


def dense_prior(model, regressors):
    """The mean and covariance of the first lags and of every row, as one vector."""
    n_lagged = model.order * P
    size = n_lagged + N_ROWS * P
    system, noise, shifts = np.eye(size), np.zeros((size, size)), np.zeros(size)
    noise[:n_lagged, :n_lagged] = model.lag_covariance
    for t in range(N_ROWS):
        row = slice(n_lagged + t * P, n_lagged + (t + 1) * P)
        system[row, t * P : row.start] = -model.coefficients[:, :n_lagged]
        noise[row, row], shifts[row] = model.noise, model.coefficients[:, n_lagged:] @ regressors[t]
    inverse = np.linalg.inv(system)
    return inverse @ shifts, inverse @ noise @ inverse.T


def dense_posterior(model, regressors, Z):
    mean, covariance = dense_prior(model, regressors)
    values = np.r_[np.full(model.order * P, np.nan), Z.ravel()]
    seen = ~np.isnan(values)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return mean + gain @ (values - mean)[seen], covariance - gain @ covariance[seen]


def test_the_smoother_conditions_on_every_row(case):
    model, Z = case
    smoothed = run_smoother(model.recursion, model.start, Z)
    mean, covariance = dense_posterior(model, smoothed.regressors, Z)
    assert_allclose(smoothed.means.ravel(), mean, atol=1e-8)
    assert_allclose(smoothed.variances.ravel(), np.diag(covariance), atol=1e-8)
    windows = [slice(t * P, (t + model.order + 1) * P) for t in range(N_ROWS)]
    assert_allclose(smoothed.covariances, sum(covariance[w, w] for w in windows), atol=1e-7)


def test_paths_have_the_joint_covariance(case):
    model, Z = case
    smoothed = run_smoother(model.recursion, model.start, Z)
    units = np.eye(smoothed.means.size).reshape(-1, *smoothed.means.shape)
    root = np.array([smoothed.deviations(unit).ravel() for unit in units])
    assert_allclose(root.T @ root, dense_posterior(model, smoothed.regressors, Z)[1], atol=1e-8)


def test_the_filter_conditions_on_the_rows_so_far(case):
    model, Z = case
    filtered, _ = run_filter(model.recursion, model.start, Z)
    for t in range(N_ROWS):
        so_far = np.where(np.arange(N_ROWS)[:, None] <= t, Z, np.nan)
        mean, covariance = dense_posterior(model, filtered.regressors, so_far)
        row = slice((model.order + t) * P, (model.order + t + 1) * P)
        assert_allclose(filtered.means[t], mean[row], atol=1e-8)
        assert_allclose(filtered.variances[t], np.diag(covariance)[row], atol=1e-8)


def test_both_agree_with_statsmodels(case):
    model, Z = case
    filtered, _ = run_filter(model.recursion, model.start, Z)
    smoothed, size = run_smoother(model.recursion, model.start, Z), model.order * P
    shifts = np.zeros((size, N_ROWS + 1))
    shifts[-P:, :-1] = model.coefficients[:, size:] @ filtered.regressors.T
    peer = KalmanSmoother(k_endog=P, k_states=size, k_posdef=P, tolerance=0)
    peer.bind(np.vstack([np.full(P, np.nan), Z]))
    peer["design"], peer["selection"] = np.eye(size)[-P:], np.eye(size)[:, -P:]
    peer["transition"] = np.vstack([np.eye(size)[P:], model.coefficients[:, :size]])
    peer["state_cov"], peer["state_intercept"] = model.noise, shifts
    peer.initialize_known(np.zeros(size), model.lag_covariance)
    theirs = peer.smooth()
    for ours, means, covariances in (
        (filtered, theirs.filtered_state, theirs.filtered_state_cov),
        (smoothed, theirs.smoothed_state, theirs.smoothed_state_cov),
    ):
        assert_allclose(ours.means[-N_ROWS:], means[-P:, 1:].T, atol=1e-7)
        assert_allclose(ours.variances[-N_ROWS:], np.diagonal(covariances)[1:, -P:], atol=1e-7)


def test_the_filter_goes_on_from_its_state(case):
    model, Z = case
    first, state = run_filter(model.recursion, model.start, Z[:5])
    rest, whole = (
        run_filter(model.recursion, *arguments)[0]
        for arguments in [(state, Z[5:]), (model.start, Z)]
    )
    assert_allclose(np.vstack([first.means, rest.means]), whole.means, atol=1e-12)


def test_a_cell_is_scored_against_all_else_so_far(case):
    model, Z = case
    judged, _ = run_filter(model.recursion, model.start, Z, np.full(P, np.inf))
    assert (np.isnan(judged.scores) == np.isnan(Z)).all()
    for t, j in np.argwhere(~np.isnan(Z)):
        without = Z[: t + 1].copy()
        without[t, j] = np.nan
        belief, _ = run_filter(model.recursion, model.start, without)
        score = (Z[t, j] - belief.means[t, j]) / np.sqrt(belief.variances[t, j])
        assert_allclose(
            [judged.expected[t, j], judged.scores[t, j]], [belief.means[t, j], score], atol=1e-9
        )


def test_em_finds_the_noise_of_holed_series():
    rng = np.random.default_rng(0)
    Z = np.column_stack([wandering(rng, 8000, memory) for memory in (2, 10)])
    model = fit_autoregression([np.where(rng.random(Z.shape) < 0.3, np.nan, Z)])
    assert_allclose(np.diag(model.noise), [1 - 0.5**2, 1 - 0.9**2], rtol=0.06)
