from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from uelm._shapes import check_record
from uelm.network.trees import Trees, Uniforms
from uelm.training.tree_growth import Grower, Search, bin_inputs, ordered_values

# The first tree splits input 0 and, above that, input 1. The second splits the flag alone.
TREES = Trees(
    columns=np.array([[0, 1], [2, 0]], np.int32),
    thresholds=np.array([[0.2, -0.5], [0.5, 0]], np.float32),
    is_leaf=np.array([[[1, 0], [1, 1]], [[1, 1], [1, 1]]], bool),
    leaves=np.array([[[1, 99], [2, 4]], [[0, 1], [99, 99]]], np.float32),
    loadings=np.array([[1, -1], [0, 3]], np.float32),
)
SIZES = {"inputs": 3, "outputs": 2}


def test_the_expectation_is_the_mean_over_draws_of_the_holes():
    rng = np.random.default_rng(0)
    means = np.c_[rng.normal(size=(70, 2)), rng.choice([0, 0.3, 1], 70)].astype(np.float32)
    widths = np.c_[2 * (rng.random((70, 2)) < 0.5), np.ones(70)].astype(np.float32)
    x, z, flag = (means + widths * rng.uniform(-0.5, 0.5, (20_000, 70, 3))).T
    first = np.where(x <= 0.2, 1, np.where(z <= -0.5, 2, 4))
    by_draws = np.stack([first, 3 * (flag > 0.5) - first], axis=1).mean(axis=2)
    assert_allclose(TREES(Uniforms(means, widths).lanes(), 70), by_draws, atol=0.04)


@pytest.mark.parametrize(
    ("field", "place", "value"),
    [
        ("columns", (0, 1), 3),
        ("columns", (0, 1), -1),
        ("is_leaf", (0, 0, 0), False),
        ("is_leaf", (0, 1, 0), False),
        ("is_leaf", (0, 1, 1), False),
        ("leaves", (0, 0, 0), np.nan),
    ],
)
def test_a_bad_index_or_value_is_refused(field, place, value):
    check_record(TREES, SIZES)
    array = getattr(TREES, field).copy()
    array[place] = value
    with pytest.raises(ValueError, match="does not fit"):
        check_record(replace(TREES, **{field: array}), SIZES)


def test_each_split_is_the_best_of_its_box():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(400, 2)), rng.integers(4, size=400)[:, None] == np.arange(3)]
    errors = np.c_[np.sign(X[:, 0] * X[:, 1]), 2 * X[:, 3]] + rng.normal(size=(400, 2))
    weights = rng.uniform(0.5, 1.5, 400)
    binned = bin_inputs(X, list(map(ordered_values, X.T[:2])), sources=np.zeros(3, int))
    tree, n_splits = Grower(binned, 2, Search(9, 1.0, 1.0), rng)(errors, weights, 9)

    def gain(inside, j, edge):
        below = inside & (binned.bins[:, j] <= edge)
        weight, whole = weights @ below, weights @ inside
        excess = (weights * (below - inside * weight / whole)) @ errors
        has_rows = min(weight, whole - weight) >= 3
        return has_rows * excess @ excess / (weight * (1 - weight / whole) + 3)

    boxes = [np.ones(400, bool)]
    for parent, j, edge in zip(tree.parents, tree.columns, tree.edges, strict=True):
        inside = boxes[parent]
        best = max(gain(inside, *split) for split in np.ndindex(5, 63))
        assert gain(inside, j, edge) == pytest.approx(best)
        boxes += [inside & (binned.bins[:, j] <= edge), inside & (binned.bins[:, j] > edge)]
    assert n_splits == 9
    assert 3 in tree.columns
