import numpy as np
import pytest

from uelm.cells import Cells
from uelm.density.belief import Mixture, find_holes
from uelm.density.conditioning import condition
from uelm.density.em import OneGaussianStep, split_rows, summarise


@pytest.mark.parametrize("n_columns", [1, 5, 16, 37])
@pytest.mark.parametrize("missing", [0, 0.2, 0.9])
def test_its_sums_are_those_of_the_general_step(n_columns, missing):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(4500, n_columns)), rng.random(4500)
    X[rng.random(X.shape) < missing] = np.nan
    root = rng.normal(size=(n_columns, n_columns + 3))
    gaussian = Mixture(np.ones(1), rng.normal(size=(1, n_columns)), (root @ root.T)[None])
    found = OneGaussianStep(split_rows(Cells(X), weights, 1))(gaussian)
    expected = summarise(gaussian, *condition(gaussian, find_holes(Cells(X))), weights)
    for name, value in vars(expected).items():
        np.testing.assert_allclose(getattr(found, name), value, rtol=1e-9, atol=1e-7)
