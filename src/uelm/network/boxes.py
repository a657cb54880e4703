"""Box neurons: products of soft steps, each in a single input.

They hold the thresholds and sharp interactions that smooth neurons blur. A neuron splits a box in
two, and either half may be split again by a later neuron. Its output is
``P(in the box) · (P(below the threshold) - share)``, which is zero on average over the box. The
probabilities take each input as an independent normal with its conditional mean and variance.
"""

from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Inputs
from uelm.kernels.compiler import kernel
from uelm.kernels.lanes import aligned_lanes, lane_count, load, splat, sqrt, store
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

    def expected(self, inputs: Inputs, spare: int = 0) -> Floats:
        """Each neuron's expected output, of shape (n, neurons + spare)."""
        n = len(inputs)
        out = np.empty((self.size + spare, n + -n % _WIDTH), np.float32)
        steps = self.parents, self.columns, self.thresholds, self.shares
        _expected(*inputs.all_moments, steps, float(self.softness), out)
        return out.T[:n]


@kernel
def _expected(
    means: Floats,
    variances: Floats,
    steps: tuple[Ints, Ints, Floats, Floats],
    softness: float,
    out: Floats,
) -> None:
    (n, p), (parents, columns, thresholds, shares) = means.shape, steps
    centres, spreads = aligned_lanes(p, out), aligned_lanes(p, out)
    boxes = aligned_lanes(2 * len(parents) + 1, out)
    store(boxes, (0, 0), splat(out, 1.0))
    for start in range(0, n, _WIDTH):
        for lane in range(_WIDTH):
            row = min(start + lane, n - 1)
            for j in range(p):
                centres[j, lane], spreads[j, lane] = means[row, j], variances[row, j]
        for s in range(len(parents)):
            distance = thresholds[s] - load(centres, (columns[s], 0))
            below = normal_cdf(distance / sqrt(load(spreads, (columns[s], 0)) + softness**2))
            # Deep boxes would otherwise turn denormal, which is slow.
            inside = (load(boxes, (parents[s], 0)) + 1.0) - 1.0
            store(boxes, (2 * s + 1, 0), inside * below)
            store(boxes, (2 * s + 2, 0), inside - inside * below)
            store(out, (s, start), inside * (below - shares[s]))
