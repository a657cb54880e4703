"""The classic hidden layer: each neuron is an activation of a linear projection.

Box neurons: products of soft steps, each in a single input.

They hold the thresholds and sharp interactions that smooth neurons blur. A neuron splits a box in
two, and either half may be split again by a later neuron. Its output is
``P(in the box) · (P(below the threshold) - share)``, which is zero on average over the box. The
probabilities take each input as an independent normal with its conditional mean and variance,
and an input that is zero or one by its chance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, Inputs
from uelm.density.sources import Revealed
from uelm.kernels.compiler import inlined, kernel
from uelm.kernels.lanes import (
    Lanes,
    aligned_lanes,
    inverse_sqrt,
    lane_count,
    load,
    maximum,
    splat,
    sqrt,
    store,
)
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


@inlined
def activate(kind: int, a: Lanes) -> Lanes:
    if kind == PROBIT:
        return normal_cdf(a)
    if kind == SIGMOID:
        return sigmoid(a)
    return cos(a) if kind == COSINE else maximum(a, 0.0)


@inlined
def expect(kind: int, a: Lanes, v: Lanes) -> Lanes:
    """E[φ(u)], for u normal with mean a and variance v."""
    if kind == PROBIT:
        return normal_cdf(a * inverse_sqrt(1.0 + v))
    if kind == COSINE:
        return cos(a) * decay(0.5 * v)
    if kind == RELU:
        s = sqrt(v + 1e-16)
        return a * normal_cdf(a / s) + s * normal_pdf(a / s)
    total = splat(a, 0.0)
    for share, slope in _SIGMOID_AS_PROBITS:
        total += share * normal_cdf(a * inverse_sqrt(v + 1 / slope**2))
    return total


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
        belief, kind = inputs.belief, ACTIVATIONS[self.activation]
        if self.size and isinstance(inputs, Revealed):
            out[:, : self.size] = self._along(inputs, kind)[:, : self.size]
        elif self.size:
            values = np.asarray(belief.rows.values, out.dtype)
            _expected(belief, values, np.asarray(belief.moments, out.dtype), blocks, kind, out)
        return out[:, :used]

    def _along(self, inputs: Revealed, kind: int) -> Floats:
        (centres, moves, scores, n_shown, weights), dtype = inputs.paths, self.weights.dtype
        padded = np.hstack(list(self._blocks))
        p, flags = centres.shape[1], inputs.belief.rows.values[:: n_shown.shape[1]]
        starts = centres @ padded[:p] + (flags[:, p:] @ padded[p:-1] + padded[-1])[:, None]
        moves = (moves.astype(dtype).reshape(-1, p) @ padded[:p]).reshape(*scores.shape, -1)
        out = np.zeros((*n_shown.shape, padded.shape[1]), dtype)
        _expected_along(
            starts.astype(dtype), moves, scores, n_shown, weights, kind, lane_count(dtype), out
        )
        return out.reshape(len(inputs), -1)


def _in_blocks(matrix: Floats) -> Floats:
    """Regroup (rows, neurons) as (blocks, rows, lanes), padding with zeros."""
    width = lane_count(matrix.dtype)
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % width)))
    blocks = aligned_lanes((padded.shape[1] // width, len(matrix)), matrix.dtype)
    blocks[:] = padded.reshape(len(matrix), -1, width).swapaxes(0, 1)
    return blocks


@kernel
def _expected(
    belief: Belief, values: Floats, moments: Floats, blocks: Floats, kind: int, out: Floats
) -> None:
    """Under one atom a neuron's input is normal, with mean w·E[x] + b and variance w_Mᵀ C w_M.

    The belief's ``values`` and ``moments`` come in the weights' precision.
    """
    _, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, _, offset, _, has_covariance = belief
    (n, p), one = values.shape, np.uint64(1)
    for tile in range(0, n, _ROWS_PER_TILE):
        for block in range(len(blocks)):
            for place in range(tile, tile + _ROWS_PER_TILE if tile + _ROWS_PER_TILE < n else n):
                i = np.uint64(order[place])
                known, total = load(blocks, (block, p, 0)), splat(out, 0.0)
                d = np.uint64(n_holes[i])
                for j in range(p):
                    known += values[i, j] * load(blocks, (block, j, 0))
                for atom in range(first[i], first[i] + count[i]):
                    mean, variance, start = known, splat(out, 0.0), np.uint64(offset[atom])
                    cell = start + d
                    for a in range(d):
                        w = load(blocks, (block, holes[i, a], 0))
                        mean += moments[start + a] * w
                        if has_covariance:
                            inner = (0.5 * w) * moments[cell + a]
                            for b in range(a):
                                inner += moments[cell + b] * load(blocks, (block, holes[i, b], 0))
                            variance += inner * w
                            cell += a + one
                    if has_covariance and d:
                        total += weight[atom] * expect(kind, mean, maximum(2.0 * variance, 0.0))
                    else:
                        total += weight[atom] * activate(kind, mean)
                store(out, (i, block * blocks.shape[2]), total)


@kernel
def _expected_along(
    starts: Floats,
    moves: Floats,
    scores: Floats,
    n_shown: Ints,
    weights: Floats,
    kind: int,
    width: int,
    out: Floats,
) -> None:
    """`Paths`, as the neurons see them. Walking back, a variance only grows and cannot cancel."""
    n_runs, n_components, n_turns = scores.shape
    for run in range(n_runs):
        for k in range(n_components):
            for at in range(0, out.shape[2], width):
                mean, variance, turn = load(starts, (run, k, at)), splat(out, 0.0), n_turns
                for own in range(n_turns):
                    mean += scores[run, k, own] * load(moves, (run, k, own, at))
                for step in range(out.shape[1] - 1, -1, -1):
                    while turn > n_shown[run, step]:
                        turn -= 1
                        move = load(moves, (run, k, turn, at))
                        mean, variance = mean - scores[run, k, turn] * move, variance + move * move
                    if weights[run, k, step]:
                        share = weights[run, k, step] * expect(kind, mean, variance)
                        store(out, (run, step, at), load(out, (run, step, at)) + share)


_WIDTH = lane_count(np.float32)


@dataclass(frozen=True)
class Boxes:
    """Box 0 is the whole space. Neuron s leaves box 2s + 1 below its threshold and 2s + 2 above."""

    parents: Ints
    columns: Ints
    thresholds: Floats
    shares: Floats
    softness: float  # each step's own standard deviation

    @property
    def size(self) -> int:
        return len(self.parents)

    @cached_property
    def _n_open(self) -> int:
        """A power of two, past which no box is split again. Only so many are kept, in the cache."""
        waits = (2 * np.arange(1, self.size + 1) - self.parents)[self.parents > 0]
        return 1 << int(waits.max(initial=1)).bit_length()

    def expected(self, inputs: Inputs, spare: int = 0) -> Floats:
        """Each neuron's expected output, of shape (n, neurons + spare)."""
        means, variances = inputs.lanes
        out = np.empty((self.size + spare, means.shape[1]), np.float32)
        steps = self.parents, self.columns, self.thresholds, self.shares
        boxes, normals = (
            aligned_lanes((size,), np.float32) for size in (self._n_open, 2 * len(variances))
        )
        _expected_of_boxes(means, variances, steps, float(self.softness), boxes, normals, out)
        return out.T[: len(inputs)]


@kernel
def _expected_of_boxes(
    means: Floats,
    variances: Floats,
    steps: tuple[Ints, Ints, Floats, Floats],
    softness: float,
    boxes: Floats,
    normals: Floats,
    out: Floats,
) -> None:
    (parents, columns, thresholds, shares), last = steps, len(boxes) - 1
    for start in range(0, out.shape[1], _WIDTH):
        for j in range(len(variances)):
            store(normals, (2 * j, 0), load(means, (j, start)))
            store(normals, (2 * j + 1, 0), inverse_sqrt(load(variances, (j, start)) + softness**2))
        for s, j in enumerate(columns):
            if j < len(variances):
                distance = thresholds[s] - load(normals, (2 * j, 0))
                below = normal_cdf(distance * load(normals, (2 * j + 1, 0)))
            else:
                below = 1.0 - load(means, (j, start))
            inside = load(boxes, (parents[s] & last, 0)) if parents[s] else splat(out, 1.0)
            inside = (inside + 1.0) - 1.0  # deep boxes would otherwise turn denormal, which is slow
            store(boxes, (2 * s + 1 & last, 0), inside * below)
            store(boxes, (2 * s + 2 & last, 0), inside - inside * below)
            store(out, (s, start), inside * (below - shares[s]))
