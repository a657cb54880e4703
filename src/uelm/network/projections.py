"""The classic hidden layer: each neuron is an activation of a linear projection."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, Inputs
from uelm.kernels.compiler import kernel
from uelm.kernels.lanes import aligned_lanes, lane_count, load, maximum, splat, sqrt, store
from uelm.kernels.special import cos, decay, normal_cdf, normal_pdf, sigmoid

SIGMOID, PROBIT, COSINE, RELU = range(4)
ACTIVATIONS = {"sigmoid": SIGMOID, "probit": PROBIT, "cosine": COSINE, "relu": RELU}

# sigmoid(x) = Σ share · Φ(slope · x) to within 1.1e-7; a least-squares fit on 0 <= x <= 30.
_SIGMOID_AS_PROBITS = (
    (0.008779785631, 0.268812792703),
    (0.106001103229, 0.365238885838),
    (0.312336287243, 0.492860111264),
    (0.375415265118, 0.664229946948),
    (0.177863807356, 0.891999473188),
    (0.019603751423, 1.205144099187),
)
_ROWS_PER_TILE = 32  # rows that pass over one block of weights while it is in the first-level cache


@kernel
def activate(kind: int, inputs: Floats, n: int) -> None:
    """Replace each of the first n rows of lanes a by φ(a)."""
    if kind == SIGMOID:
        for i in range(n):
            store(inputs, (i, 0), sigmoid(load(inputs, (i, 0))))
    elif kind == PROBIT:
        for i in range(n):
            store(inputs, (i, 0), normal_cdf(load(inputs, (i, 0))))
    elif kind == COSINE:
        for i in range(n):
            store(inputs, (i, 0), cos(load(inputs, (i, 0))))
    else:
        for i in range(n):
            store(inputs, (i, 0), maximum(load(inputs, (i, 0)), 0.0))


@kernel
def expect(kind: int, means: Floats, variances: Floats, n: int) -> None:
    """Replace each of the first n means a by E[φ(u)], for u normal with mean a and variance v."""
    if kind == SIGMOID:
        for i in range(n):
            a, v, total = load(means, (i, 0)), load(variances, (i, 0)), splat(means, 0.0)
            for share, slope in _SIGMOID_AS_PROBITS:
                total += share * normal_cdf(a / sqrt(v + 1 / slope**2))
            store(means, (i, 0), total)
    elif kind == PROBIT:
        for i in range(n):
            a, v = load(means, (i, 0)), load(variances, (i, 0))
            store(means, (i, 0), normal_cdf(a / sqrt(1.0 + v)))
    elif kind == COSINE:
        for i in range(n):
            a, v = load(means, (i, 0)), load(variances, (i, 0))
            store(means, (i, 0), cos(a) * decay(0.5 * v))
    else:
        for i in range(n):
            s = sqrt(load(variances, (i, 0)) + 1e-16)
            z = load(means, (i, 0)) / s
            store(means, (i, 0), s * (z * normal_cdf(z) + normal_pdf(z)))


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
    values, holes, n_holes, _, _ = belief.rows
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
