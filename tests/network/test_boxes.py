import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from uelm import ampute
from uelm.cells import Cells
from uelm.density.belief import Inputs, Mixture, find_holes
from uelm.density.conditioning import condition
from uelm.density.points import certain
from uelm.network.block import Block, filled
from uelm.training.box_growth import grow_boxes


def by_formula(boxes, means, variances):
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
    inputs = Inputs(condition(mixture, find_holes(Cells(ampute(X[:n], 0.3, random_state=1))))[0])
    assert_allclose(boxes.expected(inputs), by_formula(boxes, *inputs.moments), atol=2e-6)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_growth_finds_a_corner_among_noise(n_targets):
    X, Y, boxes = grown(3000, 8, 200, n_targets)
    assert boxes.size == 200
    assert (boxes.parents <= 2 * np.arange(200)).all()
    H = np.column_stack([boxes.expected(Inputs(certain(X))), np.ones(3000)])
    errors = Y[2000:] - H[2000:] @ np.linalg.lstsq(H[:2000], Y[:2000], rcond=1e-2)[0]
    assert (errors.var(axis=0) < 0.1 * Y.var(axis=0)).all()


def test_a_step_is_soft_over_a_small_part_of_a_standard_deviation():
    X = np.random.default_rng(0).normal(size=(3000, 1))
    boxes = grow_boxes(X, np.sign(X), np.ones(3000), 1, np.random.default_rng(0))
    near = boxes.thresholds + np.array([[-0.25], [-0.02], [0.02], [0.25]])
    below = boxes.expected(Inputs(certain(near)))[:, 0] + boxes.shares
    assert abs(boxes.thresholds[0]) < 0.05
    assert_allclose(below[[0, 3]], [1, 0], atol=1e-3)
    assert 0.55 < below[1] < 0.9
    assert 0.1 < below[2] < 0.45


def test_nothing_to_explain_grows_no_box():
    X = np.random.default_rng(0).normal(size=(50, 2))
    boxes = grow_boxes(X, np.zeros((50, 1)), np.ones(50), 10, np.random.default_rng(0))
    assert boxes.expected(Inputs(certain(X))).shape == (50, 0)


@pytest.mark.parametrize("n_targets", [1, 3, 7])
def test_a_block_predicts_what_its_design_says(n_targets):
    X, _, boxes = grown(100, 3)
    block, inputs = Block(boxes, np.array([1, 2, 3], np.float32)), Inputs(certain(X))
    readout = np.random.default_rng(0).normal(size=(boxes.size + 4, n_targets))
    design = filled(block.design(inputs, n_targets), np.zeros((100, n_targets)), np.full(100, 4.0))
    assert_allclose(block.predict(inputs, readout), design[:, :-n_targets] @ readout / 2, atol=1e-5)
