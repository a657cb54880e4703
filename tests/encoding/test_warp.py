import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.stats import skew

from uelm.cells import Cells
from uelm.encoding.warp import fit_warp, z_scores

NUMBERS = st.floats(-1e6, 1e6).map(lambda x: round(x, 6))


def test_the_kernel_interpolates_between_the_knots():
    X = np.random.default_rng(0).lognormal(size=(500, 70)).round(1)
    warp = fit_warp(Cells(X), 0.5)
    expected = [np.interp(x, *map_) for x, *map_ in zip(X.T, warp.knots, warp.images, strict=True)]
    assert_allclose(warp(X).T, expected, atol=1e-12)


@given(arrays(float, st.integers(1, 80), elements=NUMBERS), st.floats(0, 1))
def test_a_warp_is_finite_and_keeps_order_and_holes(column, strength):
    probes = np.sort(np.r_[column, column + 0.3, -1e300, 1e300, np.nan])
    images = fit_warp(Cells(column[:, None]), strength)(probes[:, None])[:, 0]
    assert np.isnan(images[-1])
    assert np.isfinite(images[:-1]).all()
    assert (np.diff(images[:-1]) >= -1e-9).all()


def test_a_skewed_column_is_bent_and_a_uniform_one_is_not():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=2000), rng.random(2000)])
    Z = fit_warp(Cells(X), 0.9)(X)
    assert skew(Z[:, 0]) < 0.1 * skew(X[:, 0])
    assert_allclose(Z[:, 1], z_scores(Cells(X))(X)[:, 1], atol=1e-9)


def test_z_scores_ignore_holes_and_run_straight():
    X = np.array([[1.0], [np.nan], [3.0]])
    assert_allclose(
        z_scores(Cells(X))(np.array([[-98.0], [2.0], [102.0]]))[:, 0], [-100, 0, 100], atol=1e-12
    )
