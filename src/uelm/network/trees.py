"""Boosted trees, and their expected outputs under a belief.

A seen cell takes one branch of a split. A hole takes both, each with the chance that its belief
gives that side. For that chance, each hole is taken as independent and uniform, with its
conditional mean and variance::

    P(below) = 1/2 + (threshold - mean) / width, held between 0 and 1;  width = √(12 · variance)

A hole flag is itself a chance, of being 1. With a width of 1, the same formula gives its P(below).
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from uelm._shapes import Finite, Indices, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.density.belief import Inputs
from uelm.kernels.compiler import inlined, kernel
from uelm.kernels.lanes import Lanes, aligned_lanes, lane_count, load, maximum, minimum, store

_LANES = lane_count(np.float32)
_NO_WIDTH = 1e-20  # of a seen cell, so that it can be divided by


class Uniforms(NamedTuple):
    """The uniform distribution that stands for each input of some rows."""

    means: Floats  # (n, inputs), in single precision
    widths: Floats  # (n, inputs): 0 for a seen cell

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        means, variances = inputs.moments
        widths = np.sqrt(12 * variances.astype(np.float32))
        widths[:, widths.shape[1] - inputs.n_flags :] = 1
        means = means.astype(np.float32)
        if inputs.withheld is not None:
            cells = np.nonzero(~np.isnan(inputs.withheld))
            means[cells] = inputs.withheld[cells]
            widths[cells] = 0
        return cls(means, widths)

    def lanes(self) -> Floats:
        """The means and the inverse widths, as (blocks of rows, inputs, 2, lanes)."""
        n_rows, n_inputs = self.means.shape
        n_blocks = -(-n_rows // _LANES)
        lanes = aligned_lanes((n_blocks, n_inputs, 2), np.float32)
        padded = np.zeros((n_blocks * _LANES, n_inputs), np.float32)
        for k, numbers in enumerate((self.means, 1 / (self.widths + _NO_WIDTH))):
            padded[:n_rows] = numbers
            lanes[:, :, k] = padded.reshape(n_blocks, _LANES, n_inputs).mT
        return lanes


@dataclass(frozen=True)
class Trees:
    """A sum of trees. Each gives one number, and its loadings spread that over the outputs.

    A tree's splits come in preorder: the root, the splits on its side at or below the threshold,
    and those on its side above it. The last axis of ``is_leaf`` and ``leaves`` has those two sides.
    A smaller tree is padded with splits that end in two leaves, to which nothing leads.
    """

    columns: Annotated[Ints, Indices("trees", "splits", into="inputs")]
    thresholds: Annotated[Floats, Finite("trees", "splits")]
    is_leaf: Annotated[Mask, Shape("trees", "splits", 2)]
    leaves: Annotated[Floats, Finite("trees", "splits", 2)]
    loadings: Annotated[Floats, Finite("trees", "outputs")]

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __call__(self, lanes: Floats, n_rows: int) -> Floats:
        """Give the expected outputs (n, outputs) of rows that come as `Uniforms.lanes`."""
        out = np.zeros((self.loadings.shape[1], len(lanes) * _LANES), np.float32)
        stack = aligned_lanes((self.columns.shape[1],), np.float32)
        splits = self.columns, self.thresholds, self.is_leaf, self.leaves
        _add_expected(lanes, splits, self.loadings, stack, out)
        return out.T[:n_rows].astype(np.float64)

    def validate(self, sizes: Sizes) -> None:
        # From the last split back, each takes its branches off a stack and puts itself on.
        heights = np.cumsum(np.count_nonzero(self.is_leaf, axis=2)[:, ::-1] - 1, axis=1)
        require(sizes["splits"] and (heights > 0).all(), "a tree's branch")


@dataclass(frozen=True)
class Boost:
    """A network's last stage: a share of its outputs, plus trees.

    Trees level off past the training rows. So a linear term in each input's excess over its range
    carries on that part of a trend which the network gave up.
    """

    network_share: Annotated[float, Finite()]
    ranges: Annotated[Floats, Finite(2, "inputs")]
    slopes: Annotated[Floats, Finite("inputs", "outputs")]
    trees: Trees | None = None  # None until they are grown

    def __call__(self, network_outputs: Floats, inputs: Uniforms) -> Floats:
        excess = inputs.means - inputs.means.clip(*self.ranges)
        # Unlike BLAS, einsum rounds a row in the same way wherever it lies in its batch.
        linear = np.einsum("ij,jk->ik", excess.astype(float), self.slopes)
        by_trees = self.trees(inputs.lanes(), len(linear)) if self.trees else 0.0
        return np.asarray(self.network_share * network_outputs + linear + by_trees)

    def weighted(self, weight: float) -> "Boost":
        """Go only this share of the way from the network's own outputs."""
        trees = self.trees and replace(
            self.trees, loadings=np.float32(weight) * self.trees.loadings
        )
        network_share = 1 + weight * (self.network_share - 1)
        return Boost(network_share, self.ranges, weight * self.slopes, trees)


@kernel
def _add_expected(
    lanes: Floats,
    splits: tuple[Ints, Floats, Mask, Floats],
    loadings: Floats,
    stack: Floats,
    out: Floats,
) -> None:
    """Add each tree's expected outputs to ``out``, of shape (outputs, padded n).

    A tree is summed from its last split back to its root. A split's value is the mean of its two
    sides, each a leaf or a value that it takes off the ``stack``, and goes on that in turn. The
    stack stays in the first-level cache, and with a case for each kind of split the lanes stay in
    registers.
    """
    columns, thresholds, is_leaf, leaves = splits
    for tree in range(len(columns)):
        for block in range(len(lanes)):
            top = -1
            for s in range(columns.shape[1] - 1, -1, -1):
                split = block, columns[tree, s], thresholds[tree, s]
                lower = leaves[tree, s, 0]
                upper = leaves[tree, s, 1]
                if is_leaf[tree, s, 0] and is_leaf[tree, s, 1]:
                    top += 1
                    store(stack, (top, 0), _mean(lanes, split, lower, upper))
                elif is_leaf[tree, s, 0]:
                    store(stack, (top, 0), _mean(lanes, split, lower, load(stack, (top, 0))))
                elif is_leaf[tree, s, 1]:
                    store(stack, (top, 0), _mean(lanes, split, load(stack, (top, 0)), upper))
                else:
                    top -= 1
                    mean = _mean(lanes, split, load(stack, (top + 1, 0)), load(stack, (top, 0)))
                    store(stack, (top, 0), mean)
            for c in range(len(out)):
                total = load(out, (c, block * _LANES))
                store(out, (c, block * _LANES), total + loadings[tree, c] * load(stack, (top, 0)))


@inlined
def _mean(lanes: Floats, split: tuple[int, int, float], lower: Lanes, upper: Lanes) -> Lanes:
    """Weigh a split's two sides by their chances, for one block of rows.

    In this form no step falls when a side rises, so rounding keeps a monotone tree monotone.
    """
    block, column, threshold = split
    distance = threshold - load(lanes, (block, column, 0, 0))
    below = 0.5 + distance * load(lanes, (block, column, 1, 0))
    below = minimum(maximum(below, 0.0), 1.0)
    return below * lower + (1.0 - below) * upper
