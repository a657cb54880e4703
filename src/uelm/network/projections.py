"""The classic hidden layer: each neuron is an activation of a linear projection."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief
from uelm.engine.compiler import kernel
from uelm.engine.lanes import aligned_lanes, lane_count, load, maximum, splat, store
from uelm.network.activations import ACTIVATIONS, activate, expect
from uelm.network.inputs import Inputs

_ROWS_PER_TILE = 32  # rows that pass over one block of weights while it is in the first-level cache


@dataclass(frozen=True)
class Projections:
    """Neurons φ(x · weights + biases), computed in the weights' precision."""

    weights: Floats  # (p, neurons)
    biases: Floats  # (neurons,)
    activation: str

    @property
    def size(self) -> int:
        return len(self.biases)

    @cached_property
    def _blocks(self) -> Floats:
        return _in_blocks(np.vstack([self.weights, self.biases]))

    def expected(self, inputs: Inputs, spare: int = 0) -> Floats:
        """Each neuron's expected output, of shape (n, neurons + spare)."""
        blocks, used = self._blocks, self.size + spare
        out = np.empty((len(inputs), max(len(blocks) * blocks.shape[2], used)), blocks.dtype)
        _expected(inputs.belief, blocks, ACTIVATIONS[self.activation], out)
        return out[:, :used]


def _in_blocks(matrix: Floats) -> Floats:
    """Regroup (rows, neurons) as (blocks, rows, lanes), padding with zeros."""
    width = lane_count(matrix.dtype)
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % width)))
    blocks = aligned_lanes(padded.size // width, padded).reshape(-1, len(matrix), width)
    blocks[:] = padded.reshape(len(matrix), -1, width).swapaxes(0, 1)
    return blocks


@kernel
def _expected(belief: Belief, blocks: Floats, kind: int, out: Floats) -> None:
    order, width = belief.rows.order, blocks.shape[2]
    means = aligned_lanes(_ROWS_PER_TILE * belief.count.max(), blocks)
    variances = aligned_lanes(len(means), blocks)
    start, n_complete = 0, np.count_nonzero(belief.rows.n_holes == 0)
    while start < len(order):
        # Complete rows never share a tile with others, or their rounding would depend on the batch.
        is_complete = start < n_complete
        tile = order[start : min(start + _ROWS_PER_TILE, n_complete if is_complete else len(order))]
        start += len(tile)
        for block in range(len(blocks)):
            n_atoms = _project(belief, tile, blocks[block], means, variances)
            if belief.has_covariance and not is_complete:
                expect(kind, means, variances, n_atoms)
            else:
                activate(kind, means, n_atoms)
            _average(belief, tile, means, out, block * width)


@kernel
def _project(belief: Belief, tile: Ints, weights: Floats, means: Floats, variances: Floats) -> int:
    """Under one atom a neuron's input is normal, with mean w·E[x] + b and variance w_Mᵀ C w_M."""
    values, holes, n_holes, _ = belief.rows
    _, first, count, _, _, offset, moments, has_covariance = belief
    p, slot = values.shape[1], 0
    for i in tile:
        known, d = load(weights, (p, 0)), np.uint64(n_holes[i])
        for j in range(p):
            known += values[i, j] * load(weights, (j, 0))
        for atom in range(first[i], first[i] + count[i]):
            mean, variance = known, splat(weights, 0.0)
            start = np.uint64(offset[atom])
            cell = start + d
            for a in range(d):
                w = load(weights, (holes[i, a], 0))
                mean += moments[start + a] * w
                if has_covariance:
                    inner = (0.5 * moments[cell + a]) * w
                    for b in range(a):
                        inner += moments[cell + b] * load(weights, (holes[i, b], 0))
                    variance += inner * w
                    cell += a + np.uint64(1)
            store(means, (slot, 0), mean)
            store(variances, (slot, 0), maximum(2.0 * variance, 0.0))
            slot += 1
    return slot


@kernel
def _average(belief: Belief, tile: Ints, outputs: Floats, out: Floats, column: int) -> None:
    slot = 0
    for i in tile:
        total = splat(out, 0.0)
        for atom in range(belief.first[i], belief.first[i] + belief.count[i]):
            total += belief.weight[atom] * load(outputs, (slot, 0))
            slot += 1
        store(out, (i, column), total)
