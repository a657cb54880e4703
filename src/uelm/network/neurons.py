"""The two kinds of hidden neurons, and their expected outputs under a belief.

`Projections` are the classic, smooth hidden layer: each neuron is an activation of a linear
projection. `Boxes` are products of soft steps in single inputs, and hold the thresholds and sharp
interactions that smooth neurons blur.

Both have a ``size`` and a method ``expected``. The kernels of projections put a neuron in each
vector lane, and that of boxes a row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from uelm._shapes import Finite, Indices, Positive, Shape, Sizes, require, within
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
_SINGLE_LANES = lane_count(np.float32)


@inlined
def activate(activation: int, x: Lanes) -> Lanes:
    """Apply the activation that has this code in `ACTIVATIONS`."""
    if activation == PROBIT:
        return normal_cdf(x)
    if activation == SIGMOID:
        return sigmoid(x)
    return cos(x) if activation == COSINE else maximum(x, 0.0)


@inlined
def expect(activation: int, mean: Lanes, variance: Lanes) -> Lanes:
    """Return the expected activation of a normal input.

    For the mean a and the variance v = s², with the normal's Φ and φ::

        probit     Φ(a / √(1 + v))
        cosine     cos(a) · exp(-v / 2)
        ReLU       a · Φ(a / s) + s · φ(a / s)
        sigmoid    Σ share · Φ(a / √(v + 1 / slope²)), over the probits that approximate it
    """
    if activation == PROBIT:
        return normal_cdf(mean * inverse_sqrt(1.0 + variance))
    if activation == COSINE:
        return cos(mean) * decay(0.5 * variance)
    if activation == RELU:
        deviation = sqrt(variance + 1e-16)
        return mean * normal_cdf(mean / deviation) + deviation * normal_pdf(mean / deviation)
    total = splat(mean, 0.0)
    for share, slope in _SIGMOID_AS_PROBITS:
        total += share * normal_cdf(mean * inverse_sqrt(variance + 1 / slope**2))
    return total


@dataclass(frozen=True)
class Projections:
    """Neurons activation(x · weights + biases), computed in the weights' precision."""

    weights: Annotated[Floats, Finite("inputs", "neurons")]
    biases: Annotated[Floats, Finite("neurons")]
    activation: str  # a key of `ACTIVATIONS`

    @property
    def size(self) -> int:
        return len(self.biases)

    def only(self, neurons: Ints) -> "Projections":
        return Projections(
            self.weights.take(neurons, axis=1), self.biases[neurons], self.activation
        )

    @cached_property
    def _blocks(self) -> Floats:
        """The weights and then the biases, of shape (blocks, p + 1, lanes), padded with zeros."""
        matrix = np.vstack([self.weights, self.biases])
        width = lane_count(matrix.dtype)
        padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % width)))
        blocks = aligned_lanes((padded.shape[1] // width, len(matrix)), matrix.dtype)
        blocks[:] = padded.reshape(len(matrix), -1, width).swapaxes(0, 1)
        return blocks

    def expected(self, inputs: Inputs, spare: int = 0) -> Floats:
        """Return each neuron's expected output, and then ``spare`` columns for the caller to fill.

        The result has the shape (n, neurons + spare), and may have gaps between its rows.
        """
        blocks = self._blocks
        n_blocks, _, width = blocks.shape
        n_columns = self.size + spare
        out = np.empty((len(inputs), max(n_blocks * width, n_columns)), blocks.dtype)
        activation = ACTIVATIONS[self.activation]
        if self.size and isinstance(inputs, Revealed):
            out[:, : self.size] = self._expected_of_revealed(inputs, activation)[:, : self.size]
        elif self.size:
            values = np.asarray(inputs.belief.rows.values, out.dtype)
            moments = np.asarray(inputs.belief.moments, out.dtype)
            _expected_of_projections(inputs.belief, values, moments, blocks, activation, out)
        return out[:, :n_columns]

    def _expected_of_revealed(self, inputs: Revealed, activation: int) -> Floats:
        """Project the paths onto the neurons, and return outputs (runs · steps, padded neurons)."""
        paths = inputs.paths
        dtype = self.weights.dtype
        p = paths.means.shape[1]
        n_runs, n_steps = paths.n_shown.shape
        padded = np.hstack(list(self._blocks))
        input_weights = padded[:p]
        flag_weights = padded[p:-1]
        biases = padded[-1]

        flags = inputs.belief.rows.values[::n_steps, p:]  # which stay the same along a run
        prior_means = paths.means @ input_weights + (flags @ flag_weights + biases)[:, None]
        slopes = paths.directions.astype(dtype).reshape(-1, p) @ input_weights
        out = np.zeros((n_runs, n_steps, padded.shape[1]), dtype)
        _expected_along_paths(
            prior_means.astype(dtype),
            slopes.reshape(*paths.innovations.shape, -1),
            paths.innovations,
            paths.n_shown,
            paths.weights,
            activation,
            lane_count(dtype),
            out,
        )
        return out.reshape(len(inputs), -1)

    def validate(self, sizes: Sizes) -> None:
        require(self.activation in ACTIVATIONS, "the activation")


@kernel
def _expected_of_projections(  # noqa: PLR0917
    belief: Belief, values: Floats, moments: Floats, blocks: Floats, activation: int, out: Floats
) -> None:
    """Write each neuron's expected output to ``out``, of shape (n, at least blocks · lanes).

    Under an atom with the means m and the covariance C for the holes M, the input of a neuron with
    the weights w and the bias b is normal::

        mean = b + w_O · x_O + w_M · m        variance = w_Mᵀ C w_M

    The belief's ``values`` and ``moments`` come in the weights' precision.
    """
    _, holes, n_holes, order, _ = belief.rows
    _, first, count, weight, _, offset, _, has_covariance = belief
    n, p = values.shape
    one = np.uint64(1)
    for tile in range(0, n, _ROWS_PER_TILE):
        for block in range(len(blocks)):
            for place in range(tile, tile + _ROWS_PER_TILE if tile + _ROWS_PER_TILE < n else n):
                i = np.uint64(order[place])
                known = load(blocks, (block, p, 0))  # the bias, and then the observed cells' part
                total = splat(out, 0.0)
                d = np.uint64(n_holes[i])
                for j in range(p):
                    known += values[i, j] * load(blocks, (block, j, 0))
                for atom in range(first[i], first[i] + count[i]):
                    half_variance = splat(out, 0.0)  # from the lower triangle and half the diagonal
                    start = np.uint64(offset[atom])
                    mean = known
                    row_start = start + d  # of row a of the packed C
                    for a in range(d):
                        w = load(blocks, (block, holes[i, a], 0))
                        mean += moments[start + a] * w
                        if has_covariance:
                            inner = (0.5 * w) * moments[row_start + a]
                            for b in range(a):
                                covariance = moments[row_start + b]
                                inner += covariance * load(blocks, (block, holes[i, b], 0))
                            half_variance += inner * w
                            row_start += a + one
                    if has_covariance and d:
                        total += weight[atom] * expect(
                            activation, mean, maximum(2.0 * half_variance, 0.0)
                        )
                    else:
                        total += weight[atom] * activate(activation, mean)
                store(out, (i, block * blocks.shape[2]), total)


@kernel
def _expected_along_paths(  # noqa: PLR0917
    prior_means: Floats,
    slopes: Floats,
    innovations: Floats,
    n_shown: Ints,
    weights: Floats,
    activation: int,
    width: int,
    out: Floats,
) -> None:
    """Add the neurons' expected outputs along some `Paths` to ``out`` (runs, steps, neurons).

    ``prior_means`` (runs, K, neurons) are the means of the neurons' inputs while no cell is shown,
    and ``slopes`` (runs, K, turns, neurons) what each innovation e adds to them. After m turns::

        mean = prior mean + Σ e_t · slope_t over t < m        variance = Σ slope_t² over t >= m

    The steps are walked backward, so that a variance only grows and cannot cancel.
    """
    n_runs, n_components, n_turns = innovations.shape
    for run in range(n_runs):
        for k in range(n_components):
            for neuron in range(0, out.shape[2], width):
                mean = load(prior_means, (run, k, neuron))
                variance = splat(out, 0.0)
                turn = n_turns
                for t in range(n_turns):
                    mean += innovations[run, k, t] * load(slopes, (run, k, t, neuron))
                for step in range(out.shape[1] - 1, -1, -1):
                    while turn > n_shown[run, step]:
                        turn -= 1
                        slope = load(slopes, (run, k, turn, neuron))
                        mean -= innovations[run, k, turn] * slope
                        variance += slope * slope
                    if weights[run, k, step]:
                        term = weights[run, k, step] * expect(activation, mean, variance)
                        store(out, (run, step, neuron), load(out, (run, step, neuron)) + term)


@dataclass(frozen=True)
class Boxes:
    """Neurons that each split a box in two, by a soft step in one input.

    Box 0 is the whole space. Neuron s splits its parent into box 2s + 1, below its threshold, and
    box 2s + 2, above it, and later neurons may split those again. Its output, which is zero on
    average over the parent, is::

        P(in the parent) · (P(below) - share)
        P(below) = Φ((threshold - mean) / √(variance + softness²))

    This takes each input as an independent normal with its conditional mean and variance. An input
    that is zero or one is below the threshold with the probability that it is zero.
    """

    parents: Annotated[Ints, Shape("neurons")]  # the box that each neuron splits
    columns: Annotated[Ints, Indices("neurons", into="inputs + indicators")]  # that it splits on
    thresholds: Annotated[Floats, Finite("neurons")]
    shares: Annotated[Floats, Finite("neurons")]  # of the parent's training rows, those below
    softness: Annotated[float, Positive()]  # the standard deviation that blurs each step

    @property
    def size(self) -> int:
        return len(self.parents)

    @cached_property
    def _ring_size(self) -> int:
        """How many of the latest boxes the kernel keeps: few, so that they stay in the cache.

        It is a power of two, and no box is split after so many newer ones have been made.
        """
        newest_boxes = 2 * np.arange(1, self.size + 1)
        ages = (newest_boxes - self.parents)[self.parents > 0]
        return 1 << int(ages.max(initial=1)).bit_length()

    def expected(self, inputs: Inputs, spare: int = 0) -> Floats:
        """Return each neuron's expected output, and then ``spare`` columns for the caller to fill.

        The result has the shape (n, neurons + spare), and lies in memory column by column.
        """
        means, variances = inputs.lanes
        out = np.empty((self.size + spare, means.shape[1]), np.float32)
        splits = self.parents, self.columns, self.thresholds, self.shares
        ring = aligned_lanes((self._ring_size,), np.float32)
        normals = aligned_lanes((2 * len(variances),), np.float32)
        _expected_of_boxes(means, variances, splits, float(self.softness), ring, normals, out)
        return out.T[: len(inputs)]

    def validate(self, sizes: Sizes) -> None:
        require(within(self.parents, 0, 2 * np.arange(self.size) + 1), "a box's parent")


@kernel
def _expected_of_boxes(  # noqa: PLR0917
    means: Floats,
    variances: Floats,
    splits: tuple[Ints, Ints, Floats, Floats],
    softness: float,
    ring: Floats,
    normals: Floats,
    out: Floats,
) -> None:
    """Write each box neuron's expected output to a row of ``out``, of shape (neurons, padded n).

    ``means`` and ``variances`` are `Inputs.lanes`. For the rows in the lanes, ``normals[2j]`` holds
    the mean of input j and ``normals[2j + 1]`` its 1 / √(variance + softness²). ``ring`` holds the
    probability of being in each recent box, at the box's number modulo the ring's length.
    """
    parents, columns, thresholds, shares = splits
    ring_mask = len(ring) - 1
    for start in range(0, out.shape[1], _SINGLE_LANES):
        for j in range(len(variances)):
            store(normals, (2 * j, 0), load(means, (j, start)))
            store(normals, (2 * j + 1, 0), inverse_sqrt(load(variances, (j, start)) + softness**2))
        for s, j in enumerate(columns):
            if j < len(variances):
                distance = thresholds[s] - load(normals, (2 * j, 0))
                below = normal_cdf(distance * load(normals, (2 * j + 1, 0)))
            else:  # a flag or an indicator
                below = 1.0 - load(means, (j, start))
            inside = load(ring, (parents[s] & ring_mask, 0)) if parents[s] else splat(out, 1.0)
            inside = (inside + 1.0) - 1.0  # deep boxes would otherwise turn denormal, which is slow
            store(ring, ((2 * s + 1) & ring_mask, 0), inside * below)
            store(ring, ((2 * s + 2) & ring_mask, 0), inside - inside * below)
            store(out, (s, start), inside * (below - shares[s]))
