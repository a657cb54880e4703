import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

from tests import reference
from uelm import IncompleteGaussianMixture
from uelm.cells import Cells
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.fitting import split_gaussian, standard_normal


def one_step(mixture, chunks, prior):
    return run_em(mixture, chunks, prior, max_iter=1, tol=0)


def assert_literal(mixture, X, error):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    fit = one_step(mixture, split_rows(Cells(X), weights, len(mixture.weights)), Prior())
    expected, _, log_likelihood = reference.em_step(mixture, X, weights)
    assert_allclose(fit.log_likelihoods, [log_likelihood], rtol=error, atol=error)
    assert_allclose(fit.mixture.weights, expected.weights, rtol=0, atol=error)
    chosen = expected.weights > 1e-2  # a component that no row chose keeps its mean on purpose
    for name in "means", "covariances":
        actual, literal = getattr(fit.mixture, name), getattr(expected, name)
        assert_allclose(actual[chosen], literal[chosen], rtol=0, atol=error)


@settings(max_examples=50)
@given(reference.problems)
def test_a_step_agrees_with_the_literal_one(problem):
    assert_literal(*problem, error=1e-8)


@pytest.mark.parametrize("name", reference.HARD_PROBLEMS)
def test_wide_and_nearly_singular_problems(name):
    problem, error = reference.HARD_PROBLEMS[name]
    assert_literal(*problem, error)


def test_rows_beyond_one_queue_are_all_counted():
    assert_literal(*reference.random_problem(0, 3, 2, 0.3, n_rows=300), error=1e-10)


def test_sums_of_chunks_are_the_sums_of_the_whole():
    mixture, X = reference.random_problem(0, 4, 2, 0.3, n_rows=90)
    pieces = [split_rows(Cells(part), np.ones(30), 2)[0] for part in np.split(X, 3)]
    parts, whole = (
        one_step(mixture, c, Prior()) for c in (pieces, split_rows(Cells(X), np.ones(90), 2))
    )
    assert_allclose(parts.mixture.covariances, whole.mixture.covariances, rtol=1e-12)


def test_a_prior_counts_as_rows_and_adds_its_floor():
    X = np.random.default_rng(0).normal(size=(30, 2))
    fit = one_step(
        standard_normal(2), split_rows(Cells(X), np.ones(30), 1), Prior(0.1, 10, 4 * np.eye(2))
    )
    assert_allclose(fit.mixture.covariances[0], 0.75 * np.cov(X.T, bias=True) + 1.1 * np.eye(2))


def test_the_start_links_columns_that_were_never_observed_together():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(400, 1)) + 0.1 * rng.normal(size=(400, 3))
    Z[:200, 0] = Z[200:, 1] = np.nan
    covariance = IncompleteGaussianMixture().fit(Z).covariances_[0]
    assert covariance[0, 1] > 0.9 * np.sqrt(covariance[0, 0] * covariance[1, 1])
    assert np.linalg.eigvalsh(covariance)[0] > 0


def test_splitting_finds_separate_clusters():
    rng = np.random.default_rng(0)
    Z = np.repeat([[-1.0, -1.0], [1.0, 1.0]], [100, 300], axis=0) + rng.normal(0, 0.05, (400, 2))
    split = split_gaussian(standard_normal(2), split_rows(Cells(Z), np.ones(400), 2), 2, rng)
    order = split.weights.argsort()
    assert_allclose(split.weights[order], [0.25, 0.75], atol=0.01)
    assert_allclose(split.means[order], [[-1, -1], [1, 1]], atol=0.02)
