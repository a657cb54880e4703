import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import reference
from uelm.cells import Cells
from uelm.density.fitting import measure_units


@pytest.mark.parametrize("n_columns", [1, 70])
def test_moments_are_those_of_the_observed_cells(n_columns):
    X = reference.random_problem(0, n_columns, 2, 0.3)[1] + 1e6
    weights = np.arange(len(X)) % 3 + 1
    units, repeated = measure_units(X, weights.astype(float)), X.repeat(weights, axis=0)
    means, deviations = np.nanmean(repeated, axis=0), np.nanstd(repeated, axis=0)
    assert_allclose([units.centres, units.deviations], [means, deviations], rtol=1e-9)
    assert_allclose(units.shares, np.isfinite(repeated).mean(axis=0))
    assert_allclose(units.z_scores(Cells(X)).values, (X - means) / deviations, atol=1e-8)


def test_constant_and_empty_columns():
    units = measure_units(np.array([[0.1, np.nan]] * 7), np.ones(7))
    assert_array_equal(units.deviations, [0, 0])
    assert_allclose(units.z_scores(Cells(np.array([[1.1, 4.0]]))).values, [[1, np.nan]])
