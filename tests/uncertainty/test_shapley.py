import numpy as np
import pytest
from numpy.testing import assert_allclose

from uelm.uncertainty.shapley import MOST_EXACT, shapley


def explain(function, cells):
    def value(shown, rows, _):
        return function(np.where(shown, cells[rows], 0))[:, None]

    bases = function(np.zeros(cells.shape))[:, None]
    return shapley(value, ~np.isnan(cells), bases)


@pytest.mark.parametrize("p", [2, MOST_EXACT, 30])
def test_a_product_of_two_is_shared_equally_at_any_width(p):
    cells = np.random.default_rng(0).normal(size=(5, p))
    values = explain(lambda X: 7 + X.sum(axis=1) + X[:, 0] * X[:, 1], cells)
    expected = cells + (np.arange(p) < 2) * cells[:, :1] * cells[:, 1:2] / 2
    assert_allclose(values[..., 0], expected, atol=1e-12)


def test_a_product_of_three_is_exact_for_few_columns_and_holes_get_nothing():
    values = explain(lambda X: X[:, :3].prod(axis=1), np.array([[1.0, 2, 3, 4, np.nan]]))
    assert_allclose(values[0, :, 0], [2, 2, 2, 0, 0], atol=1e-12)
