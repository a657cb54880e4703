"""The preset against the paper's equations, written out literally."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm
from scipy.special import expit

from tests.tables import sensors
from uelm import IncompleteGaussianMixture, UELMRegressor


def hidden_outputs(model, X, train):
    neurons = model._model.ensemble.members[0].network.blocks["smooth"].neurons
    assert max(np.abs(neurons.weights).max(), np.abs(neurons.biases).max()) <= 1
    Z = (X - np.nanmean(train, axis=0)) / np.nanstd(train, axis=0)
    return expit(Z @ neurons.weights + neurons.biases)


def conditional(model, row, train):
    """The holes' mean and covariance, on the scale of z-scores (eq. 14, 15)."""
    mixture = model._model.ensemble.members[0].network.source.mixture
    z, m = (row - np.nanmean(train, axis=0)) / np.nanstd(train, axis=0), np.isnan(row)
    mean, covariance = mixture.means[0], mixture.covariances[0]
    gain = covariance[np.ix_(m, ~m)] @ np.linalg.inv(covariance[np.ix_(~m, ~m)])
    return mean[m] + gain @ (z - mean)[~m], covariance[np.ix_(m, m)] - gain @ covariance[
        np.ix_(~m, m)
    ]


def sigma_rows(model, row, train, spread=True):
    holes = np.isnan(row)
    if not holes.any():
        return row[None]
    mean, covariance = conditional(model, row, train)
    root = spread * sqrtm(holes.sum() * covariance)
    points = np.vstack([mean, mean + root, mean - root])
    rows = np.tile(row, (len(points), 1))
    rows[:, holes] = points * np.nanstd(train, axis=0)[holes] + np.nanmean(train, axis=0)[holes]
    return rows


@pytest.mark.parametrize("n_rows", [60, 400, 9000])
@pytest.mark.parametrize("alpha", [None, 0.5])
def test_without_holes_it_is_a_plain_elm(n_rows, alpha):
    X, y = sensors(np.random.default_rng(0), n_rows, p=8, holes=0)
    Y = np.column_stack([y, X[:, 2] ** 2])
    model = UELMRegressor("paper", alpha=alpha, random_state=0).fit(X, Y)
    H, new = hidden_outputs(model, X, X), X[:50] + 0.1
    inverse = np.linalg.solve(H.T @ H + alpha * np.eye(100), H.T) if alpha else np.linalg.pinv(H)
    expected = hidden_outputs(model, new, X) @ inverse @ (Y - Y.mean(axis=0)) + Y.mean(axis=0)
    assert_allclose(model.predict(new), expected, atol=1e-7)


@pytest.mark.parametrize("expectation", ["unscented", "mean"])
def test_with_holes_it_follows_the_equations(expectation):
    X, y = sensors(np.random.default_rng(0), 300, p=6, holes=0.25)
    model = UELMRegressor("paper", expectation=expectation, random_state=0).fit(X, y)
    points = [sigma_rows(model, row, X, spread=expectation == "unscented") for row in X]
    H = np.array([hidden_outputs(model, rows, X).mean(axis=0) for rows in points])  # eq. 18
    assert_allclose(model.predict(X), H @ np.linalg.pinv(H) @ (y - y.mean()) + y.mean(), atol=1e-7)
    at_points = [model.predict(rows).mean() for rows in points[:40]]  # eq. 23
    assert_allclose(model.predict(X[:40]), at_points, atol=1e-8)


def test_its_gaussian_is_the_maximum_likelihood_one():
    X, y = sensors(np.random.default_rng(0), 500, holes=0.25)
    mixture = UELMRegressor("paper").fit(X, y)._model.ensemble.members[0].network.source.mixture
    best = IncompleteGaussianMixture(tol=1e-10, max_iter=500).fit(X / np.nanstd(X, axis=0))
    assert_allclose(mixture.covariances, best.covariances_, atol=5e-3)
