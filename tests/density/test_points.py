import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from tests import reference
from uelm.cells import Cells
from uelm.density import points
from uelm.density.belief import find_holes
from uelm.density.conditioning import condition

SINGULAR = [[[1.0, 1.0], [1.0, 1.0]], [[0.0]]]


def belief_with(covariance):
    """One row of holes only, believed to be normal about 3 with this covariance."""
    d = len(covariance)
    mixture, X = reference.random_problem(0, d, 1, rate=1.0, n_rows=1)
    moments = np.r_[np.full(d, 3.0), np.array(covariance)[np.tril_indices(d)]]
    return condition(mixture, find_holes(Cells(X)))[0]._replace(moments=moments)


def assert_literal_sigma_points(mixture, X, error):
    belief = points.sigma_points(condition(mixture, find_holes(Cells(X)))[0])
    for i, row in enumerate(X):
        expected = reference.sigma_points(mixture, row) if np.isnan(row).any() else ([1], [row])
        for actual, part in zip(reference.unpack(belief, i)[:2], expected, strict=True):
            assert_allclose(actual, part, rtol=0, atol=error)


def assert_literal_completions(mixture, X, error):
    rng = np.random.default_rng(0)
    quantiles, scores = rng.random((len(X), 3)), rng.normal(size=(len(X), 3, X.shape[1]))
    completed = points.complete_rows(condition(mixture, find_holes(Cells(X)))[0], quantiles, scores)
    for i, row in enumerate(X):
        holes, (weights, means, covariances, _) = np.isnan(row), reference.posterior(mixture, row)
        for s, k in enumerate(np.searchsorted(weights.cumsum(), quantiles[i])):
            expected, factor = means[k].copy(), np.linalg.cholesky(covariances[k][holes][:, holes])
            expected[holes] += factor @ scores[i, s, : holes.sum()]
            assert_allclose(completed[i, s], expected, rtol=0, atol=error)


@settings(max_examples=40)
@given(reference.problems)
def test_points_agree_with_the_literal_ones(problem):
    assert_literal_sigma_points(*problem, error=1e-9)
    assert_literal_completions(*problem, error=1e-9)


@pytest.mark.parametrize("name", reference.HARD_PROBLEMS)
def test_wide_and_nearly_singular_problems(name):
    problem, error = reference.HARD_PROBLEMS[name]
    assert_literal_sigma_points(*problem, error)
    assert_literal_completions(*problem, error)


@settings(max_examples=30)
@given(reference.problems)
def test_the_mean_rule_gives_one_point_at_the_conditional_mean(problem):
    mixture, X = problem
    belief = points.conditional_mean(condition(mixture, find_holes(Cells(X)))[0])
    for i, row in enumerate(X):
        weights, means, _ = reference.unpack(belief, i)
        assert_array_equal(weights, [1])
        assert_allclose(means, [reference.moments(reference.posterior(mixture, row))[0]], atol=1e-9)


@pytest.mark.parametrize("covariance", SINGULAR)
def test_singular_covariances_have_sigma_points(covariance):
    d = len(covariance)
    weights, placed, _ = reference.unpack(points.sigma_points(belief_with(covariance)), 0)
    assert_allclose(weights, np.full(2 * d + 1, 1 / (2 * d + 1)))
    assert_allclose(weights @ placed, 3)
    carried = np.multiply(covariance, 2 * d / (2 * d + 1))
    assert_allclose(((placed - 3).T * weights) @ (placed - 3), carried, atol=1e-12)


@pytest.mark.parametrize("covariance", SINGULAR)
def test_singular_covariances_can_be_completed(covariance):
    design = points.fixed_design(16, len(covariance), seed=0)
    offsets = points.complete_rows(belief_with(covariance), *design)[0] - 3
    assert_allclose(offsets.T @ offsets / 16, covariance, atol=1e-12)


def test_the_fixed_design_has_the_moments_of_a_standard_normal():
    (quantiles,), (scores,) = points.fixed_design(32, 40, seed=0)
    assert_allclose(scores.mean(axis=0), 0, atol=1e-12)
    assert_allclose(scores.var(axis=0), 1)
    assert_allclose(scores[:, :16].T @ scores[:, :16] / 32, np.eye(16), atol=1e-12)
    assert_array_equal(np.histogram(quantiles, 16, (0, 1))[0], 2)
