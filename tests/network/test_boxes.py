import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from uelm import ampute
from uelm.density.belief import find_holes
from uelm.density.conditioning import condition
from uelm.density.mixture import Mixture
from uelm.density.points import certain
from uelm.network.block import Block
from uelm.network.box_growth import SOFTNESS, grow_boxes
from uelm.network.inputs import Inputs


def literal(boxes, means, variances):
    inside, outputs = [np.ones(len(means))], []
    for parent, j, threshold, share in zip(
        boxes.parents, boxes.columns, boxes.thresholds, boxes.shares, strict=True
    ):
        below = norm.cdf(threshold, means[:, j], np.sqrt(variances[:, j] + boxes.softness**2))
        outputs.append(inside[parent] * (below - share))
        inside += [inside[parent] * below, inside[parent] * (1 - below)]
    return np.column_stack(outputs)


def grown(n, p, size=40, n_targets=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    Y = np.column_stack([(X[:, 0] > 0.5) * (X[:, 1] > k - 0.3) for k in range(n_targets)])
    return X, Y, grow_boxes(X, Y - Y.mean(axis=0), np.ones(n), size, rng)


@pytest.mark.parametrize(("n", "p"), [(1, 3), (64, 3), (150, 70)])
def test_the_kernel_agrees_with_the_formula(n, p):
    X, _, boxes = grown(300, p)
    mixture = Mixture(np.ones(1), np.zeros((1, p)), (np.eye(p) + 0.5)[None])
    inputs = Inputs(condition(mixture, find_holes(ampute(X[:n], 0.3, random_state=1)))[0])
    assert_allclose(boxes.expected(inputs), literal(boxes, *inputs.moments), atol=2e-6)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_growth_finds_a_corner_among_noise(n_targets):
    X, Y, boxes = grown(3000, 8, 200, n_targets)
    assert boxes.size == 200
    assert (boxes.parents <= 2 * np.arange(200)).all()
    assert boxes.softness == SOFTNESS
    H = np.column_stack([boxes.expected(Inputs(certain(X))), np.ones(3000)])
    errors = Y[2000:] - H[2000:] @ np.linalg.lstsq(H[:2000], Y[:2000], rcond=1e-2)[0]
    assert (errors.var(axis=0) < 0.1 * Y.var(axis=0)).all()


def test_nothing_to_explain_grows_no_box():
    X = np.random.default_rng(0).normal(size=(50, 2))
    boxes = grow_boxes(X, np.zeros((50, 1)), np.ones(50), 10, np.random.default_rng(0))
    assert boxes.expected(Inputs(certain(X))).shape == (50, 0)


@pytest.mark.parametrize("n_targets", [1, 3, 7])
def test_a_block_predicts_what_its_design_says(n_targets):
    X, _, boxes = grown(100, 3)
    block, inputs = Block(boxes, np.array([1, 2, 3], np.float32)), Inputs(certain(X))
    readout = np.random.default_rng(0).normal(size=(boxes.size + 4, n_targets))
    design = block.design(inputs, np.zeros((100, n_targets)), np.full(100, 4.0))
    assert_allclose(block.predict(inputs, readout), design[:, :-n_targets] @ readout / 2, atol=1e-5)
