import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from tests import reference
from uelm.cells import Cells
from uelm.density.belief import Mixture, cell_moments, find_holes, responsibilities
from uelm.density.conditioning import condition
from uelm.density.sources import leave_out


def assert_literal(mixture, X, error, evidence=None):
    belief, scores = condition(mixture, find_holes(Cells(X)), evidence=evidence)
    (means, variances), shares = cell_moments(belief), responsibilities(belief, len(mixture.means))
    for i, row in enumerate(X):
        expected = reference.posterior(mixture, row, 0 if evidence is None else evidence[i])
        for actual, part in zip((*reference.unpack(belief, i), scores[i]), expected, strict=True):
            assert_allclose(actual, part, rtol=error, atol=error)
        mean, covariance = reference.moments(expected)
        assert_allclose(shares[i], expected.weights, rtol=0, atol=error)
        assert_allclose([means[i], variances[i]], [mean, np.diag(covariance)], rtol=0, atol=error)


@given(reference.problems)
def test_holes_are_listed_in_order(problem):
    _, X = problem
    rows = find_holes(Cells(X))
    assert_array_equal(rows.values, np.nan_to_num(X))
    for row, holes, count in zip(X, rows.holes, rows.n_holes, strict=True):
        assert_array_equal(holes[:count], np.flatnonzero(np.isnan(row)))
    assert_array_equal(rows.order, np.argsort(np.isnan(X).sum(axis=1), kind="stable"))


@given(reference.problems)
def test_conditioning_agrees_with_the_covariance_form(problem):
    assert_literal(*problem, error=1e-10)


@pytest.mark.parametrize("name", reference.HARD_PROBLEMS)
def test_wide_and_nearly_singular_problems(name):
    problem, error = reference.HARD_PROBLEMS[name]
    assert_literal(*problem, error)


def test_evidence_reweights_the_components():
    mixture, X = reference.random_problem(0, 4, 3, 0.4)
    assert_literal(mixture, X, 1e-10, np.random.default_rng(0).normal(size=(len(X), 3)))


@pytest.mark.parametrize("cutoff", [0.2, 1.0])
def test_a_cutoff_drops_unlikely_components_but_keeps_the_likelihood(cutoff):
    mixture, X = reference.random_problem(0, 5, 4, 0.3)
    belief, scores = condition(mixture, find_holes(Cells(X)), cutoff)
    for i, row in enumerate(X):
        weights, means, _, score = reference.posterior(mixture, row)
        kept = weights >= cutoff * weights.max()
        assert_allclose(reference.unpack(belief, i)[0], weights[kept] / weights[kept].sum())
        assert_allclose(reference.unpack(belief, i)[1], means[kept], atol=1e-12)
        assert scores[i] == pytest.approx(score)


def test_a_row_gets_the_same_bits_alone():
    mixture, X = reference.random_problem(0, 7, 3, 0.3, n_rows=100)
    alone = [cell_moments(condition(mixture, find_holes(Cells(row[None])))[0])[0] for row in X]
    assert_array_equal(
        cell_moments(condition(mixture, find_holes(Cells(X)))[0])[0], np.vstack(alone)
    )


def test_leading_columns_are_the_marginal():
    mixture, X = reference.random_problem(0, 5, 2, 0.2)
    X[:, 3:] = np.nan
    marginal = condition(mixture.leading(3), find_holes(Cells(X[:, :3])))[1]
    assert_allclose(marginal, condition(mixture, find_holes(Cells(X)))[1], atol=1e-12)


def test_a_singular_covariance_names_the_remedy():
    singular = Mixture(np.ones(1), np.zeros((1, 2)), np.ones((1, 2, 2)))
    with pytest.raises(ValueError, match="reg_covar"):
        condition(singular, find_holes(Cells(np.zeros((1, 2)))))


def test_leaving_a_cell_out_agrees_with_dense_densities():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(2, 4, 6))
    mixture = Mixture(np.array([0.3, 0.7]), rng.normal(size=(2, 4)), roots @ roots.mT)
    row = np.array([0.5, np.nan, -1.0, 2.0])

    def density(columns, value=row[0]):
        point = np.r_[value, row[1:]][columns]
        block = np.ix_(columns, columns)
        components = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
        return sum(
            weight * multivariate_normal.pdf(point, mean[columns], covariance[block])
            for weight, mean, covariance in components
        )

    found = leave_out(mixture, row[None])
    given = density([0, 2, 3]) / density([2, 3])
    assert found.surprises[0, 0] == pytest.approx(-np.log(given * np.sqrt(2 * np.pi)))
    grid = np.linspace(-25, 25, 201)
    mean = np.average(grid, weights=[density([0, 2, 3], value) for value in grid])
    assert found.means[0, 0] == pytest.approx(mean)
