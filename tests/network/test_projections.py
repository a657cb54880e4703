from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from tests import reference
from uelm.cells import Cells
from uelm.density.belief import Inputs, find_holes
from uelm.density.conditioning import condition
from uelm.density.points import RULES, certain
from uelm.density.sources import reveal
from uelm.kernels.lanes import lane_count, load, store
from uelm.network.neurons import ACTIVATIONS, Projections, activate, expect

every_activation = pytest.mark.parametrize("name", ACTIVATIONS)


@njit
def through(kind, means, variances):
    """The plain activations, and the expected ones."""
    out = np.empty((2, *means.shape))
    for i in range(len(means)):
        store(out, (0, i, 0), activate(kind, load(means, (i, 0))))
        store(out, (1, i, 0), expect(kind, load(means, (i, 0)), load(variances, (i, 0))))
    return out


def layer(n_columns, n_neurons, name, dtype=np.float64):
    matrix = np.random.default_rng(0).uniform(-1, 1, (n_columns + 1, n_neurons)).astype(dtype)
    return Projections(matrix[:-1], matrix[-1], name)


def outputs(neurons, mixture, X, rule):
    belief = RULES[rule](condition(mixture, find_holes(Cells(X)))[0])
    return neurons.expected(Inputs(belief))


def plain(neurons, X):
    return reference.ACTIVATIONS[neurons.activation](X @ neurons.weights + neurons.biases)


def assert_exact(mixture, X, name, error):
    neurons = layer(X.shape[1], 2, name)
    arguments = neurons.weights, neurons.biases, name
    expected = [reference.expected_outputs(mixture, row, *arguments) for row in X]
    assert_allclose(outputs(neurons, mixture, X, "exact"), expected, rtol=0, atol=error)


def assert_unscented(mixture, X, neurons, error):
    placed = (reference.sigma_points(mixture, row) for row in X)
    expected = [weights @ plain(neurons, points) for weights, points in placed]
    assert_allclose(outputs(neurons, mixture, X, "unscented"), expected, rtol=0, atol=error)


@every_activation
def test_expectations_agree_with_quadrature(name):
    grid = np.meshgrid([-30, -6, -2.5, -0.4, 0, 1, 4, 15], [0, 1e-12, 1e-3, 0.3, 1, 5, 40, 400])
    means, variances = (np.reshape(axis, (-1, lane_count(np.float64))) for axis in grid)
    expected = np.vectorize(reference.expected_activation)(name, means, variances)
    assert_allclose(through(ACTIVATIONS[name], means, variances)[1], expected, rtol=0, atol=1e-6)


@every_activation
def test_activations_agree_with_numpy(name):
    inputs = np.linspace(-40, 40, 640).reshape(-1, lane_count(np.float64))
    expected = reference.ACTIVATIONS[name](inputs)
    assert_allclose(through(ACTIVATIONS[name], inputs, 0 * inputs)[0], expected, rtol=0, atol=1e-13)


@every_activation
@settings(max_examples=12)
@given(reference.problems)
def test_the_exact_rule_agrees_with_quadrature(name, problem):
    mixture, X = problem
    assert_exact(mixture, X[:6], name, 1e-6)


@settings(max_examples=40)
@given(reference.problems, st.sampled_from(list(ACTIVATIONS)), st.sampled_from([1, 32, 75]))
def test_the_unscented_rule_averages_over_sigma_points(problem, name, n_neurons):
    mixture, X = problem
    assert_unscented(mixture, X, layer(X.shape[1], n_neurons, name), 1e-9)


@every_activation
@pytest.mark.parametrize("case", reference.HARD_PROBLEMS)
def test_wide_and_nearly_singular_problems(name, case):
    (mixture, X), error = reference.HARD_PROBLEMS[case]
    assert_exact(mixture, X[:6], name, 1e-6)
    assert_unscented(mixture, X[:6], layer(X.shape[1], 40, name), error)


@every_activation
@pytest.mark.parametrize("rule", RULES)
def test_complete_rows_give_the_plain_layer(name, rule):
    (mixture, X), neurons = reference.random_problem(0, 5, 3, rate=0), layer(5, 50, name)
    assert_allclose(outputs(neurons, mixture, X, rule), plain(neurons, X), atol=1e-13)
    known = neurons.expected(Inputs(certain(X)))
    assert_allclose(known, plain(neurons, X), atol=1e-13)


@every_activation
@pytest.mark.parametrize("rule", RULES)
def test_a_hole_without_variance_gives_the_plain_activation(name, rule):
    (mixture, X), neurons = reference.random_problem(0, 1, 1, 1.0, n_rows=1), layer(1, 9, name)
    belief = condition(mixture, find_holes(Cells(X)))[0]._replace(moments=np.array([3.0, 0.0]))
    actual = neurons.expected(Inputs(RULES[rule](belief)))
    assert_allclose(actual, plain(neurons, np.array([[3.0]])), rtol=0, atol=1e-6)


@every_activation
def test_single_precision_follows_double(name):
    mixture, X = reference.random_problem(0, 8, 3, 0.3, n_rows=70)
    single = outputs(layer(8, 130, name, np.float32), mixture, X, "exact")
    assert single.dtype == np.float32
    assert_allclose(single, outputs(layer(8, 130, name), mixture, X, "exact"), rtol=0, atol=1e-5)


@pytest.mark.parametrize("rule", RULES)
def test_a_row_gets_the_same_bits_alone(rule):
    (mixture, X), neurons = reference.random_problem(0, 6, 2, 0.2, 70), layer(6, 40, "sigmoid")
    alone = [outputs(neurons, mixture, row[None], rule) for row in X]
    assert_array_equal(outputs(neurons, mixture, X, rule), np.vstack(alone))


@every_activation
@pytest.mark.parametrize("cutoff", [0.0, 0.02])
def test_revealing_cells_in_turn_is_conditioning_on_each_step(name, cutoff):
    (mixture, X), rng = reference.random_problem(0, 7, 3, 0.2, n_rows=5), np.random.default_rng(0)
    turns = np.array([rng.permutation(7) for _ in X])
    runs = np.where(turns[:, None] < np.arange(8)[:, None], X[:, None], np.nan)
    flags, neurons = rng.random((5, 2)).repeat(8, axis=0), layer(9, 21, name)
    anew = Inputs(condition(mixture, find_holes(Cells(runs.reshape(-1, 7))), cutoff)[0]).beside(
        flags
    )
    revealed = replace(reveal(mixture, cutoff, runs).beside(flags), n_flags=2)
    assert_allclose(revealed.moments, anew.moments, atol=1e-9)
    assert_allclose(neurons.expected(revealed), neurons.expected(anew), atol=1e-6)
