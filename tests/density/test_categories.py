import numpy as np
from numpy.testing import assert_allclose

from tests import reference
from uelm.cells import Cells
from uelm.density.belief import find_holes
from uelm.density.categories import MixedMixture, MixedRows, fit_mixed_mixture


def test_observed_levels_multiply_the_likelihood():
    rng = np.random.default_rng(0)
    gaussians, Z = reference.random_problem(0, 3, 2, 0.3)
    level_shares = tuple(rng.dirichlet(np.ones(levels), 2).T for levels in (3, 5))
    codes, mixture = rng.integers(-1, [3, 5], (len(Z), 2)), MixedMixture(gaussians, level_shares)
    belief, scores = mixture.condition(find_holes(Cells(Z)), codes)
    for i, row in enumerate(Z):
        evidence = sum(
            np.log(table[k]) for table, k in zip(level_shares, codes[i], strict=True) if k >= 0
        )
        expected = reference.posterior(gaussians, row, evidence)
        assert_allclose(mixture.responsibilities(belief)[i], expected.weights)
        assert_allclose(scores[i], expected.log_likelihood, atol=1e-12)


def test_each_component_learns_its_own_die():
    rng = np.random.default_rng(0)
    level_shares = np.array([[0.7, 0.3, 0.0], [0.1, 0.1, 0.8]])
    sides = rng.integers(2, size=4000)
    codes = rng.multinomial(1, level_shares[sides]).argmax(axis=1)[:, None]
    codes[::5] = -1
    data = MixedRows(Cells(rng.normal(6 * sides - 3)[:, None]), codes, np.ones(4000))
    single = fit_mixed_mixture(data, np.array([3]), 1, rng)
    assert_allclose(single.level_shares[0][:, 0], level_shares.mean(axis=0), atol=0.03)
    grown = fit_mixed_mixture(data, np.array([3]), 2, rng)
    order = grown.gaussians.means[:, 0].argsort()
    assert_allclose(grown.level_shares[0].T[order], level_shares, atol=0.03)
    assert_allclose(grown.gaussians.means[order, 0], [-3, 3], atol=0.1)
