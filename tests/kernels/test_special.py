import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy import special as exact
from scipy.stats import norm

from uelm.kernels import special
from uelm.kernels.lanes import lane_count, load, store

FUNCTIONS = (lambda x: np.exp(-abs(x)), exact.expit, exact.ndtr, norm.pdf, np.cos)


@njit
def evaluate(x):
    out, sizes = np.empty((5, *x.shape), x.dtype), np.abs(x)
    for i in range(len(x)):
        lanes = load(x, (i, 0))
        store(out, (0, i, 0), special.decay(load(sizes, (i, 0))))
        store(out, (1, i, 0), special.sigmoid(lanes))
        store(out, (2, i, 0), special.normal_cdf(lanes))
        store(out, (3, i, 0), special.normal_pdf(lanes))
        store(out, (4, i, 0), special.cos(lanes))
    return out


def in_lanes(values, dtype):
    return np.resize(values, (len(values), lane_count(dtype))).astype(dtype)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 2e-6)])
def test_functions_are_good_to_their_precision(dtype, error):
    x = np.linspace(-12, 12, 6400, dtype=dtype).reshape(-1, lane_count(dtype))
    for result, function in zip(evaluate(x), FUNCTIONS, strict=True):
        assert result.dtype == dtype
        assert_allclose(result, function(x.astype(float)), rtol=0, atol=error)


def test_decay_keeps_its_relative_precision():
    x = np.linspace(0, 41, 3200).reshape(-1, lane_count(np.float64))
    assert_allclose(evaluate(x)[0], np.exp(-x), rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_far_inputs_give_the_limits_and_no_denormals(dtype):
    x = in_lanes([-np.inf, -1e30, -800, -50, 50, 800, 1e30, np.inf], dtype)
    decay, sigmoid, cdf, pdf, _ = evaluate(x)
    assert_allclose(decay, 2.0**-60, rtol=1e-6)
    assert_allclose([sigmoid, cdf], [x > 0, x > 0], atol=1e-15)
    assert np.all((np.finfo(dtype).tiny < pdf) & (pdf < 1e-18))


def test_the_logarithm_is_good_over_the_whole_range():
    @njit
    def in_place(x):
        for i in range(len(x)):
            store(x, (i, 0), special.log(load(x, (i, 0))))
        return x

    x = np.r_[np.geomspace(1e-300, 1e300, 3200), np.linspace(0.5, 2, 3200)]
    x = x.reshape(-1, lane_count(np.float64))
    assert_allclose(in_place(x.copy()), np.log(x), rtol=1e-14, atol=1e-14)
