import operator
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from uelm.network.readout import Gram, QRFactor


def problem(n_rows=60, n_columns=8, seed=0):
    rng = np.random.default_rng(seed)
    H = rng.normal(3, 1, (n_rows, n_columns))
    return H, H @ rng.normal(size=(n_columns, 2)) + rng.normal(5, 1, (n_rows, 2))


def design(H, Y):
    return np.column_stack([H, np.ones(len(H)), Y])


@pytest.mark.parametrize("record", [Gram, QRFactor])
@given(
    seed=st.integers(0, 999),
    n_columns=st.sampled_from([1, 8, 70]),
    cuts=st.lists(st.integers(0, 60), max_size=4),
    alpha=st.floats(1e-2, 1e3),
)
def test_merged_chunks_give_weighted_ridge_regression(record, seed, n_columns, cuts, alpha):
    (H, Y), weights = problem(60, n_columns, seed), np.linspace(0, 3, 60)
    chunks = np.split(design(H, Y) * np.sqrt(weights)[:, None], sorted(cuts))
    merged = reduce(operator.add, (record.of(chunk, 2) for chunk in chunks))
    ridge = Ridge(alpha, solver="svd").fit(H, Y, weights)
    assert_allclose(merged.solve(alpha), np.vstack([ridge.coef_.T, ridge.intercept_]), atol=1e-7)


@pytest.mark.parametrize("shape", [(60, 8), (5, 20)])
def test_no_penalty_is_the_pseudoinverse(shape):
    H, Y = problem(*shape)
    H[:, 1] = H[:, 0]
    solution = QRFactor.of(design(H, Y), 2).solve(0, intercept=False)
    assert_allclose(solution, np.vstack([np.linalg.pinv(H) @ Y, [0, 0]]), atol=1e-10)


def test_the_triangle_does_not_square_the_condition_number():
    H = np.vander(np.linspace(0, 1, 100), 12)  # its condition number is above 1e8
    solution = QRFactor.of(design(H, H.sum(axis=1)), 1).solve(0, intercept=False)
    assert_allclose(solution[:-1], 1, atol=1e-6)


def test_a_gram_matrix_knows_its_errors_and_its_scale():
    H, Y = problem()
    gram = Gram.of(design(H, Y), 2)
    solution = gram.solve(1.0)
    residuals = H @ solution[:-1] + solution[-1] - Y
    assert_allclose(gram.squared_errors(solution), (residuals**2).sum(axis=0))
    assert gram.scale == pytest.approx(len(H) * H.var(axis=0).mean())


def test_a_singular_single_precision_gram_matrix_still_fits():
    H, Y = problem()
    repeated = np.tile(H, 6)
    solution = Gram.of(design(repeated, Y).astype(np.float32), 2).solve(0)
    fitted = Ridge(1e-9).fit(H, Y).predict(H)
    assert_allclose(repeated @ solution[:-1] + solution[-1], fitted, atol=0.05)


def test_a_penalty_that_only_just_cancels_rounding_does_not_blow_up():
    design = np.random.default_rng(0).normal(size=(200, 5))
    design[:, 1], design[:, 3] = design[:, 0], 1
    products, twins = design.T @ design, np.array([1.0, -1, 0, 0, 0]) / np.sqrt(2)
    products -= 1e-3 * np.outer(twins, twins)
    products[0, 4] += 1e-3
    assert np.abs(Gram(products, 1).solve(1.00001e-3)).max() < 1
