"""Box neurons: products of soft steps, each in a single input.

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
from uelm.density.belief import Inputs
from uelm.kernels.compiler import kernel
from uelm.kernels.lanes import aligned_lanes, inverse_sqrt, lane_count, load, splat, store
from uelm.kernels.special import normal_cdf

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
        _expected(means, variances, steps, float(self.softness), boxes, normals, out)
        return out.T[: len(inputs)]


@kernel
def _expected(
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
