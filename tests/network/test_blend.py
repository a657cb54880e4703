import numpy as np
import pytest
from numpy.testing import assert_allclose

from uelm.network.block import fit_blend


@pytest.mark.parametrize(("deviations", "share"), [((1, 1), 0.5), ((1, 2), 0.8), ((3, 0), 0.0)])
def test_blocks_share_by_the_inverse_of_their_variances(deviations, share):
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(5000, 1))
    outputs = Y[..., None] + rng.normal(size=(5000, 1, 2)) * deviations
    assert fit_blend(*outputs.transpose(2, 0, 1), Y, np.ones(5000)).share == pytest.approx(
        share, abs=0.02
    )


def test_an_unheard_of_gap_leaves_the_boxes_alone():
    outputs = np.random.default_rng(0).normal(size=(1000, 1, 2))
    blend = fit_blend(*outputs.transpose(2, 0, 1), np.zeros((1000, 1)), np.ones(1000))
    usual, unheard_of = blend(np.array([[2.2], [500.0]]), np.full((2, 1), 2.0))
    assert_allclose([usual[0], unheard_of[0]], [2.1, 2.0], atol=0.01)
