import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from uelm import unscented_transform

both_rules = pytest.mark.parametrize("rule", ["scaled", "paper"])


@pytest.mark.parametrize(("rule", "share"), [("scaled", 1), ("paper", 4 / 5)])
def test_a_sum_and_a_quadratic(rule, share):
    def f(point):
        x, y = point
        return x + y, 0.1 * x**2 + y**2

    mean, covariance = unscented_transform(f, [0, 0], [[32, 15], [15, 40]], rule=rule)
    assert_allclose(mean, [0, 43.2 * share], atol=1e-12)
    assert covariance[0, 0] == pytest.approx(102 * share)


@both_rules
@given(seed=st.integers(0, 999), d=st.sampled_from([1, 2, 3, 4, 70]), rank=st.integers(0, 70))
def test_linear_functions_of_any_rank(rule, seed, d, rank):
    rng = np.random.default_rng(seed)
    root, A, centre = rng.normal(size=(d, rank)), rng.normal(size=(3, d)), rng.normal(size=d)
    mean, covariance = unscented_transform(lambda x: A @ x + 1, centre, root @ root.T, rule=rule)
    share = 1 if rule == "scaled" else 2 * d / (2 * d + 1)
    assert_allclose(mean, A @ centre + 1, atol=1e-9)
    assert_allclose(covariance, share * A @ root @ root.T @ A.T, atol=1e-8)


def test_the_square_of_one_normal_is_exact():
    mean, covariance = unscented_transform(lambda x: x[0] ** 2, 3.0, 2.0)
    assert_allclose(mean, [3**2 + 2])
    assert_allclose(covariance, [[4 * 3**2 * 2 + 2 * 2**2]])


@pytest.mark.parametrize("d", [2, 3, 10, 70])
def test_a_variance_is_never_lost(d):
    _, covariance = unscented_transform(lambda x: x @ x, np.zeros(d), np.eye(d))
    assert covariance[0, 0] >= 2 * d


@both_rules
def test_singular_covariances(rule):
    mean, covariance = unscented_transform(np.tanh, [0.5], [[0]], rule=rule)
    assert_allclose([mean[0], covariance[0, 0]], [np.tanh(0.5), 0], atol=1e-15)
    mean, covariance = unscented_transform(np.diff, [1, 3], [[1, 1], [1, 1]], rule=rule)
    assert_allclose([mean[0], covariance[0, 0]], [2, 0], atol=1e-12)


@both_rules
def test_the_order_of_the_columns_does_not_matter(rule):
    centre, spread = np.array([1, 2, 0.5]), np.array([[2, 1, 0], [1, 3, 1], [0, 1, 1]])
    forward = unscented_transform(np.sin, centre, spread, rule=rule)
    backward = unscented_transform(np.sin, np.flip(centre), np.flip(spread), rule=rule)
    for one, other in zip(forward, backward, strict=True):
        assert_allclose(one, np.flip(other))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rule": "other"}, "rule must be"),
        ({"mean": [0, 0, 0]}, "shapes"),
        ({"mean": [0, np.nan]}, "finite"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariance": [[1, 2], [2, 1]]}, "semi-definite"),
        ({"f": np.diag}, "a number or a vector"),
        ({"f": lambda x: np.nan if x[0] < 0 else 1}, r"not finite at \[-1.73"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        unscented_transform(**{"f": np.sin, "mean": [0, 0], "covariance": np.eye(2)} | arguments)
