"""Choose box neurons by how much of the remaining error each explains.

This is stochastic gradient boosting of trees (Friedman, 2002). Each round grows one small tree, and
takes a part of its values off the errors. Only the splits are kept: each is a neuron, whose weight
the readout sets.
"""

import numpy as np

from uelm._typing import Floats, Ints
from uelm.kernels.compiler import kernel
from uelm.network.neurons import Boxes
from uelm.training.tree_growth import Grower, Search, Tree, bin_inputs, ordered_values

_SOFTNESS = 0.05  # standard deviations: about a bin, within which an edge is arbitrary
_NO_SOURCES = np.empty(0, np.int64)

_LEAF_ROWS = 32  # boxes nest until they hold about this many rows
_DEPTH_RANGE = (2, 4)
_MOST_RATE = 0.8  # so that later rounds find some error left
_TOTAL_RATE = 8.0  # the rounds' rates add up to about this
# The shares of the columns and of the rows that a round tries, so that rounds differ.
_COLUMN_SHARE = 0.75
_ROW_SHARE = 0.7


def grow_boxes(
    X: Floats,
    Y: Floats,
    weights: Floats,
    size: int,
    rng: np.random.Generator,
    *,
    sources: Ints = _NO_SOURCES,
) -> Boxes:
    """Grow at most ``size`` neurons for complete inputs X (n, p) and centred targets Y (n, q).

    The last inputs are indicators, and ``sources`` names the column behind each of them. Those of
    one column exclude each other.
    """
    ordered = [ordered_values(column) for column in X.T[: X.shape[1] - len(sources)]]
    binned = bin_inputs(X, ordered, sources=sources)
    depth = int(np.clip(np.log2(len(X) / _LEAF_ROWS), *_DEPTH_RANGE))
    rate = min(_MOST_RATE, _TOTAL_RATE * 2**depth / size)
    search = Search(2**depth - 1, _ROW_SHARE, _COLUMN_SHARE)
    grow = Grower(binned, Y.shape[1], search, rng)

    errors = np.array(Y, order="C")
    parents, columns, edges = np.empty((3, size), np.int64)
    shares = np.empty(size)
    n_grown = 0
    for _ in range(size):
        tree, n_splits = grow(errors, weights, size - n_grown)
        _take_off(tree, rate, binned.bins, errors)
        neurons = slice(n_grown, n_grown + n_splits)
        # Every round starts from box 0, and its other boxes follow those of the earlier rounds.
        parents[neurons] = np.where(tree.parents, tree.parents + 2 * n_grown, 0)[:n_splits]
        columns[neurons] = tree.columns[:n_splits]
        edges[neurons] = tree.edges[:n_splits]
        shares[neurons] = tree.shares[:n_splits]
        n_grown += n_splits
        if n_grown == size:
            break
    thresholds = binned.edges[columns[:n_grown], edges[:n_grown]]
    return Boxes(parents[:n_grown], columns[:n_grown], thresholds, shares[:n_grown], _SOFTNESS)


@kernel
def _take_off(tree: Tree, rate: float, bins: Ints, errors: Floats) -> None:
    """Reduce each row's errors by ``rate`` times the values of its leaf."""
    _, columns, edges, _, splits, values = tree
    for i in range(len(bins)):
        box = 0
        while splits[box] >= 0:
            s = np.uint64(splits[box])
            box = 2 * np.int64(s) + 1 + (bins[i, np.uint64(columns[s])] > edges[s])
        for c in range(errors.shape[1]):
            errors[i, c] -= rate * values[box, c]
