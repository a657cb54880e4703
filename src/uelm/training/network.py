"""One network: the road from cells, through a belief about the holes, to its blocks of neurons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.density.belief import Belief, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.mixture import Mixture
from uelm.density.points import RULES, certain
from uelm.encoding.encoder import N_FOLDS, Encoder
from uelm.encoding.flags import HoleFlags
from uelm.engine.threads import row_slices
from uelm.network.blend import Blend
from uelm.network.block import Block
from uelm.network.inputs import Inputs

_NEGLIGIBLE = 0.02  # a component's responsibility, beside the likeliest one's
_MOST_ROWS = 2048  # hidden outputs for this many still fit the last-level cache


class Encoded(NamedTuple):
    Z: Floats  # with NaN at the holes
    hole_flags: Floats

    def variants(self, Z: Floats, rows: Ints | slice) -> "Encoded":
        """Other values for these rows, while the flags keep telling what is really missing."""
        return Encoded(Z, self.hole_flags[rows])


@dataclass(frozen=True)
class Network:
    encoder: Encoder
    hole_flags: HoleFlags
    mixture: Mixture
    expectation: str
    blocks: tuple[Block, ...]  # smooth neurons; then, if any, boxes; then, for classes, no neurons
    harm: Floats  # what a unit of variance in each input adds to a row's error, beside the noise

    @property
    def rows_at_once(self) -> int:
        n_components, n_columns = self.mixture.means.shape
        return min(_MOST_ROWS, rows_per_belief(n_columns, n_components))

    def encode(
        self, cells: Floats, holes: Mask | None = None, folds: Ints | int = N_FOLDS
    ) -> Encoded:
        flags = self.hole_flags(np.isnan(cells) if holes is None else holes)
        return Encoded(self.encoder(cells, folds), flags)

    def believe(self, Z: Floats) -> Belief:
        return condition(self.mixture, find_holes(Z), _NEGLIGIBLE)[0]

    def average_over(self, Z: Floats) -> Inputs:
        """The atoms that the neurons are averaged over, under this network's rule."""
        return Inputs(RULES[self.expectation](self.believe(Z)) if np.isnan(Z).any() else certain(Z))

    def inputs(self, encoded: Encoded) -> Inputs:
        return self.average_over(encoded.Z).beside(encoded.hole_flags)

    def block_outputs(self, encoded: Encoded, readouts: tuple[Floats, ...]) -> Floats:
        """Of shape (n, targets, blocks)."""
        if len(encoded.Z) > self.rows_at_once:
            slices = row_slices(len(encoded.Z), self.rows_at_once)
            pieces = (encoded.variants(encoded.Z[rows], rows) for rows in slices)
            return np.concatenate([self.block_outputs(piece, readouts) for piece in pieces])
        inputs, pairs = self.inputs(encoded), zip(self.blocks, readouts, strict=True)
        return np.stack([block.predict(inputs, readout) for block, readout in pairs], axis=-1)

    def reliability(self, inputs: Inputs) -> Floats:
        """A row's weight in the readout: noise / (noise + the variance that its holes add)."""
        if not self.harm.any():
            return np.ones(len(inputs))
        return 1 / (1 + inputs.moments[1] @ self.harm)


@dataclass(frozen=True)
class Member:
    """A network with fitted readouts."""

    network: Network
    readouts: tuple[Floats, ...]  # one for each block
    blend: Blend

    def outputs(self, encoded: Encoded) -> Floats:
        """One for each target and then, from a third block, as many of a linear model."""
        blocks = self.network.block_outputs(encoded, self.readouts)
        return np.hstack([self.blend(blocks[..., :2]), blocks[..., 2:].reshape(len(blocks), -1)])
