"""One network: the road from cells, through a belief about the holes, to its blocks of neurons."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_missing
from uelm.density.belief import Belief, Inputs
from uelm.density.points import RULES, certain, complete_rows, fixed_design
from uelm.density.sources import BeliefSource
from uelm.encoding.encoder import N_FOLDS, Encoder
from uelm.encoding.flags import HoleFlags, HolePatterns
from uelm.encoding.indicators import Indicators
from uelm.engine.threads import row_slices
from uelm.model.recall import Past, Recall
from uelm.network.block import Blend, Block
from uelm.targets.base import Target
from uelm.uncertainty.spread import VarianceParts

_MOST_ROWS = 2048  # hidden outputs for this many still fit the last-level cache
POINTS_FOR_VARIANCE = 8  # in each network; the ensemble's mean steadies them
_POINTS_FOR_MEASURING = 16

# Every network has smooth neurons. The linear block has none, and is for a target that asks for it.
BlockName = Literal["smooth", "boxes", "linear"]
ByBlock = dict[BlockName, Floats]


class Encoded(NamedTuple):
    Z: Floats  # with NaN at the holes
    hole_flags: Floats
    cells: Floats  # which the indicators read
    past: Past | None = None

    def where(self, rows: Ints | slice) -> "Encoded":
        return self.variants(self.Z[rows], rows)

    def variants(self, Z: Floats, rows: Ints | slice) -> "Encoded":
        """Other values for these rows, while the flags keep telling what is really missing."""
        past = self.past and self.past.where(rows)
        return Encoded(Z, self.hole_flags[rows], self.cells[rows], past)


@dataclass(frozen=True, kw_only=True)
class Network:
    encoder: Encoder
    hole_flags: HoleFlags
    source: BeliefSource
    expectation: str
    blocks: dict[BlockName, Block]
    indicators: Indicators = field(default_factory=Indicators)
    hole_shifts: Floats | None = None  # of the outputs, for a unit of variance in each input
    recall: Recall | None = None  # in a log

    @property
    def rows_at_once(self) -> int:
        return min(_MOST_ROWS, self.source.rows_at_once)

    def encode(
        self, cells: Floats, holes: Mask | None = None, folds: Ints | int = N_FOLDS
    ) -> Encoded:
        flags = self.hole_flags(is_missing(cells) if holes is None else holes)
        past = self.recall.read(cells, self.encoder.warp) if self.recall else None
        return Encoded(self.encoder(cells, folds), flags, cells, past)

    def believe(self, encoded: Encoded) -> Belief:
        return self.source.believe(encoded.Z, encoded.past and encoded.past.evidence)

    def inputs(self, encoded: Encoded) -> Inputs:
        """The atoms that the neurons are averaged over, under this network's rule."""
        Z, past, has_holes = encoded.Z, encoded.past, np.isnan(encoded.Z).any()
        inputs = Inputs(RULES[self.expectation](self.believe(encoded)) if has_holes else certain(Z))
        if self.recall and past:
            inputs = inputs.beside(self.recall.known(past.history, inputs))
        return self._marked(inputs, encoded)

    @property
    def can_reveal(self) -> bool:
        return self.expectation == "exact" and not self.recall

    def revealed(self, encoded: Encoded, n_steps: int) -> Inputs:
        """The same, and far sooner, for runs of so many rows in which holes only ever close."""
        runs = encoded.Z.reshape(-1, n_steps, encoded.Z.shape[1])
        return self._marked(self.source.reveal(runs), encoded)

    def _marked(self, inputs: Inputs, encoded: Encoded) -> Inputs:
        flags, indicators = encoded.hole_flags, self.indicators
        chances = partial(indicators.expected, encoded.cells) if indicators.sources.size else None
        return replace(inputs.beside(flags), n_flags=flags.shape[1], indicators=chances)

    def block_outputs(self, encoded: Encoded, readouts: ByBlock) -> ByBlock:
        pieces = row_slices(len(encoded.Z), self.rows_at_once)
        each = [self.block_outputs_at(self.inputs(encoded.where(own)), readouts) for own in pieces]
        return {name: np.vstack([own[name] for own in each]) for name in readouts}

    def block_outputs_at(self, inputs: Inputs, readouts: ByBlock) -> ByBlock:
        shift = self.shift(inputs)
        return {
            name: own.predict(inputs, readouts[name]) + shift for name, own in self.blocks.items()
        }

    def shift(self, inputs: Inputs) -> Floats | float:
        return 0.0 if self.hole_shifts is None else inputs.moments[1] @ self.hole_shifts[:, None]

    def trained(self, holes: Mask, patterns: HolePatterns | None) -> "Network":
        """For new rows, once the readouts have learnt from training's, which had these holes."""
        flags = self.hole_flags.trained(holes, patterns)
        return replace(self, encoder=self.encoder.trained(), hole_flags=flags)


@dataclass(frozen=True)
class Member:
    """A network with fitted readouts. A ``seed`` picks the fixed points at which it is run."""

    network: Network
    readouts: ByBlock
    blend: Blend

    def outputs(self, encoded: Encoded) -> Floats:
        """One for each target and then, if there is one, as many of the linear block."""
        return self._combine(self.network.block_outputs(encoded, self.readouts))

    def outputs_at(self, inputs: Inputs) -> Floats:
        return self._combine(self.network.block_outputs_at(inputs, self.readouts))

    def variance_parts(self, cells: Floats, n_points: int, seed: int) -> VarianceParts:
        encoded = self.network.encode(cells)
        blocks = self.network.block_outputs(encoded, self.readouts)
        outputs = self._combine(blocks)
        over_holes = np.zeros_like(outputs)
        if len(rows := np.flatnonzero(np.isnan(encoded.Z).any(axis=1))):
            points = self._points(encoded.where(rows), n_points, seed)
            over_holes[rows] = self._run_at(points, encoded, rows).var(axis=1)
        return VarianceParts(outputs, over_holes, np.var(list(blocks.values()), axis=0))

    def value_of_measuring(self, cells: Floats, target: Target, seed: int) -> Floats:
        """Var over x_j of E[answer | observed cells, x_j], of shape (n, columns, answers)."""
        encoded, encoder = self.network.encode(cells), self.network.encoder
        points = self._points(encoded, _POINTS_FOR_MEASURING, seed)
        n_answers = target.decode(self.outputs(self.network.encode(cells[:1]))).shape[1]
        values = np.zeros((len(cells), len(self.network.hole_flags.groups), n_answers))
        for column in np.union1d(encoder.sources, encoder.partners):
            if len(rows := np.flatnonzero(is_missing(cells[:, column]))):
                others = np.where(encoder.sources == column, encoder.partners, encoder.sources)
                told = (encoder.sources == column) | (encoder.partners == column)
                told = told & ((others == column) | ~np.isnan(cells[rows][:, others]))
                revealed = np.where(told[:, None], points[rows], encoded.Z[rows, None])
                outputs = self._run_at(revealed, encoded, rows)
                answers = target.decode(outputs.reshape(-1, outputs.shape[-1]))
                values[rows, column] = answers.reshape(len(rows), -1, n_answers).var(axis=1)
        return values

    def _combine(self, blocks: ByBlock) -> Floats:
        smooth = blocks["smooth"]
        outputs = self.blend(smooth, blocks["boxes"]) if "boxes" in blocks else smooth
        return np.hstack([outputs, blocks["linear"]]) if "linear" in blocks else outputs

    def _points(self, encoded: Encoded, n_points: int, seed: int) -> Floats:
        design = fixed_design(n_points, encoded.Z.shape[1], seed)
        return complete_rows(self.network.believe(encoded), *design)

    def _run_at(self, points: Floats, encoded: Encoded, rows: Ints) -> Floats:
        """The outputs (rows, points, targets) for points of shape (rows, points, inputs)."""
        variants = encoded.variants(
            points.reshape(-1, points.shape[-1]), rows.repeat(points.shape[1])
        )
        return self.outputs(variants).reshape(*points.shape[:2], -1)
