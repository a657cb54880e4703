"""One network: the road from cells, through a belief about the holes, to its blocks of neurons.

::

    cells -> Encoded -> Belief -> Inputs -> each block's outputs -> their blend -> the boost

A `Network` is the structure, which is chosen first. A `Member` adds the fitted readouts, the
blend and any boosted trees, and so can predict. An ensemble averages several members.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Literal, NamedTuple, cast

import numpy as np

from uelm._shapes import Finite, Indices, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells, Past
from uelm.density.belief import Belief, Inputs
from uelm.density.points import RULES, certain, complete_rows, fixed_design
from uelm.density.sources import BeliefSource
from uelm.encoding.encoder import N_FOLDS, Encoder
from uelm.encoding.flags import HoleFlags, HolePatterns
from uelm.encoding.indicators import Indicators
from uelm.engine.threads import row_slices
from uelm.model.recall import EncodedPast, Recall
from uelm.network.block import Blend, Block
from uelm.network.trees import Boost, Uniforms
from uelm.targets.base import Target
from uelm.uncertainty.spread import VarianceParts

_MOST_INPUTS = 2**16 - 1  # the position of a hole has 16 bits
_MOST_ROWS = 2048  # hidden outputs for this many still fit the last-level cache
POINTS_FOR_VARIANCE = 8  # in each network; the ensemble's mean steadies them
_POINTS_FOR_MEASURING = 16

# Every network has smooth neurons. The linear block has none, and is for a target that asks for it.
BlockName = Literal["smooth", "boxes", "linear"]
ByBlock = dict[BlockName, Floats]


class Encoded(NamedTuple):
    """Some rows as one network reads them."""

    Z: Cells  # (n, inputs): standardised
    hole_flags: Floats  # (n, flags)
    values: Floats  # (n, columns), which the indicators read
    past: EncodedPast | None = None  # in a log

    def where(self, rows: Ints | slice) -> "Encoded":
        past = self.past.where(rows) if self.past else None
        return Encoded(self.Z[rows], self.hole_flags[rows], self.values[rows], past)


@dataclass(frozen=True, kw_only=True)
class Network:
    """An encoding, a density of the inputs and blocks of hidden neurons, without readouts."""

    encoder: Encoder
    hole_flags: HoleFlags
    source: BeliefSource  # the density, which gives the belief about a row's holes
    expectation: str  # the name of a rule in `RULES`
    blocks: dict[BlockName, Block]
    indicators: Indicators = field(default_factory=Indicators)
    # Of the outputs, for a unit of variance in each input.
    hole_shifts: Annotated[Floats | None, Finite("inputs")] = None
    recall: Recall | None = None  # in a log
    # Of each feature's effect, if some are monotone: 1, -1 or 0.
    directions: Annotated[Ints | None, Indices("features", into="2", least=-1)] = None

    @property
    def rows_at_once(self) -> int:
        return min(_MOST_ROWS, self.source.rows_at_once)

    def encode(
        self, cells: Cells, holes: Mask | None = None, folds: Ints | int = N_FOLDS
    ) -> Encoded:
        """Encode a matrix of cells. The flags read ``holes``, if given, and not the cells' own.

        Training rows pass their ``folds``, so that their categories are cross-fitted.
        """
        flags = self.hole_flags(cells.missing if holes is None else holes)
        past = None
        if self.recall:
            past = self.recall.read(cast(Past, cells.past), self.encoder.warp)
        return Encoded(self.encoder(cells, folds), flags, cells.values, past)

    def believe(self, encoded: Encoded) -> Belief:
        """Condition each row's holes on its observed inputs and, in a log, on its past.

        An input with a monotone effect counts as a hole, so that nothing here depends on its value.
        """
        Z = encoded.Z if self.directions is None else encoded.Z.hiding(self.directions != 0)
        return self.source.believe(Z, encoded.past.evidence if encoded.past else None)

    def withheld(self, encoded: Encoded) -> Floats | None:
        """Give the values that `believe` ignores, a censored one at its limit, and else NaN."""
        if self.directions is None:
            return None
        return np.where(self.directions, encoded.Z.at_limits(), np.nan)

    def inputs(self, encoded: Encoded) -> Inputs:
        """Make the atoms that the neurons are averaged over, under this network's rule."""
        withheld = self.withheld(encoded)
        if withheld is not None or np.isnan(encoded.Z.values).any():
            inputs = Inputs(RULES[self.expectation](self.believe(encoded)), withheld=withheld)
        else:
            inputs = Inputs(certain(encoded.Z.values))
        if self.recall and encoded.past:
            inputs = inputs.beside(self.recall.known(encoded.past.history, inputs))
        return self._with_flags_and_indicators(inputs, encoded)

    @property
    def can_reveal(self) -> bool:
        """Whether `revealed` may stand in for `inputs`."""
        return self.expectation == "exact" and not self.recall and self.directions is None

    def revealed(self, encoded: Encoded, n_steps: int) -> Inputs:
        """Make the inputs for runs of ``n_steps`` rows, whose cells are revealed one at a time.

        One Cholesky factor serves a whole run, which is far quicker than conditioning each row.
        """
        runs = encoded.Z.values.reshape(-1, n_steps, encoded.Z.shape[1])
        return self._with_flags_and_indicators(self.source.reveal(runs), encoded)

    def _with_flags_and_indicators(self, inputs: Inputs, encoded: Encoded) -> Inputs:
        flags = encoded.hole_flags
        chances = None
        if self.indicators.sources.size:
            chances = partial(self.indicators.expected, encoded.values)
        return replace(inputs.beside(flags), n_flags=flags.shape[1], indicators=chances)

    def in_slices(self, encoded: Encoded) -> Iterator[Inputs]:
        """Make the rows' inputs a slice at a time, so that memory stays bounded."""
        for rows in row_slices(len(encoded.Z), self.rows_at_once):
            yield self.inputs(encoded.where(rows))

    def block_outputs(self, encoded: Encoded, readouts: ByBlock) -> ByBlock:
        """Compute each block's outputs, of shape (n, outputs), a slice of rows at a time."""
        pieces = [self.block_outputs_at(inputs, readouts) for inputs in self.in_slices(encoded)]
        return {name: np.vstack([piece[name] for piece in pieces]) for name in readouts}

    def block_outputs_at(self, inputs: Inputs, readouts: ByBlock) -> ByBlock:
        """Compute each block's outputs from inputs that are already made."""
        shift = self.shift(inputs)
        return {
            name: block.predict(inputs, readouts[name]) + shift
            for name, block in self.blocks.items()
        }

    def shift(self, inputs: Inputs) -> Floats | float:
        """Give what the holes' variance adds to the outputs under a log link, and otherwise 0."""
        if self.hole_shifts is None:
            return 0.0
        _, variances = inputs.moments
        return variances @ self.hole_shifts[:, None]

    def trained(self, holes: Mask, patterns: HolePatterns | None) -> "Network":
        """Make the network ready for new rows, once its readouts are fitted.

        ``holes`` are the training rows', and ``patterns`` their model, by which a new row's flags
        are trusted or doubted.
        """
        flags = self.hole_flags.trained(holes, patterns)
        return replace(self, encoder=self.encoder.trained(), hole_flags=flags)

    def dimensions(self) -> Sizes:
        """Size the inputs, which are the features, the hole flags and a log's history."""
        n_features = len(self.encoder.features)
        n_flags = self.hole_flags.groups.shape[-1]
        n_recalled = self.recall.kept.size if self.recall else 0
        return {
            "features": n_features,
            "inputs": n_features + n_flags + n_recalled,
            "indicators": self.indicators.sources.size,
        }

    def validate(self, sizes: Sizes) -> None:
        require(sizes["features"] and sizes["inputs"] <= _MOST_INPUTS, "the number of inputs")
        require(self.expectation in RULES, "the expectation rule")


@dataclass(frozen=True)
class Member:
    """A network with fitted readouts.

    Variances over the holes are taken over a fixed design of points, which a ``seed`` picks. So a
    row always gets the same answer.
    """

    network: Network
    readouts: ByBlock  # each of shape (neurons + linear terms + 1, outputs)
    blend: Blend
    boost: Boost | None = None

    def outputs(self, encoded: Encoded) -> Floats:
        """Estimate the working response. Any linear block's estimates follow as more columns."""
        return np.vstack([self.outputs_at(inputs) for inputs in self.network.in_slices(encoded)])

    def outputs_at(self, inputs: Inputs) -> Floats:
        """Compute `outputs` from inputs that are already made."""
        return self._combine(self.network.block_outputs_at(inputs, self.readouts), inputs)

    def variance_parts(self, cells: Cells, n_points: int, seed: int) -> VarianceParts:
        """Return the outputs, with their variance over the holes and that between the blocks."""

        def run(inputs: Inputs) -> tuple[Floats, Floats]:
            blocks = self.network.block_outputs_at(inputs, self.readouts)
            return self._combine(blocks, inputs), np.var(list(blocks.values()), axis=0)

        encoded = self.network.encode(cells)
        pieces = map(run, self.network.in_slices(encoded))
        outputs, disagreement = map(np.vstack, zip(*pieces, strict=True))
        over_holes = np.zeros_like(outputs)
        rows = np.flatnonzero(np.isnan(encoded.Z.values).any(axis=1))
        if len(rows):
            points = self._points(encoded.where(rows), n_points, seed)
            over_holes[rows] = self._run_at(points, encoded, rows).var(axis=1)
        return VarianceParts(outputs, over_holes, disagreement)

    def value_of_measuring(self, cells: Cells, target: Target, seed: int) -> Floats:
        """Compute Var over x_j of E[answer | observed cells, x_j]: (n, columns, answers)."""
        encoder = self.network.encoder
        encoded = self.network.encode(cells)
        points = self._points(encoded, _POINTS_FOR_MEASURING, seed)
        n_answers = target.decode(self.outputs(encoded.where(slice(1)))).shape[1]
        values = np.zeros((len(cells), len(self.network.hole_flags.groups), n_answers))
        for column in np.union1d(encoder.sources, encoder.partners):
            rows = np.flatnonzero(cells[:, column].missing)
            if not len(rows):
                continue
            # Measuring a column settles its inputs, but a pair's only if its other cell is there.
            reads_column = (encoder.sources == column) | (encoder.partners == column)
            others = np.where(encoder.sources == column, encoder.partners, encoder.sources)
            is_settled = reads_column & (
                (others == column) | ~np.isnan(cells.values[rows][:, others])
            )
            measured = np.where(is_settled[:, None], points[rows], encoded.Z.values[rows, None])
            outputs = self._run_at(measured, encoded, rows)
            answers = target.decode(outputs.reshape(-1, outputs.shape[-1]))
            values[rows, column] = answers.reshape(len(rows), -1, n_answers).var(axis=1)
        return values

    def _combine(self, blocks: ByBlock, inputs: Inputs) -> Floats:
        """Blend the blocks and boost them. The linear block's outputs go beside the result."""
        smooth = blocks["smooth"]
        outputs = self.blend(smooth, blocks["boxes"]) if "boxes" in blocks else smooth
        if self.boost:
            outputs = self.boost(outputs, Uniforms.of(inputs))
        return np.hstack([outputs, blocks["linear"]]) if "linear" in blocks else outputs

    def _points(self, encoded: Encoded, n_points: int, seed: int) -> Floats:
        """Complete each row in several ways from its belief, in the shape (n, points, inputs)."""
        design = fixed_design(n_points, encoded.Z.shape[1], seed)
        points = complete_rows(self.network.believe(encoded), *design)
        withheld = self.network.withheld(encoded)
        if withheld is None:
            return points
        return np.where(np.isnan(withheld[:, None]), points, withheld[:, None])

    def _run_at(self, points: Floats, encoded: Encoded, rows: Ints) -> Floats:
        """Compute the outputs (rows, points, outputs) at these rows' points.

        A censored input to which a point gives no value keeps its limit.
        """
        n_rows, n_points, n_inputs = points.shape
        copies = encoded.where(rows.repeat(n_points))
        variants = copies._replace(Z=copies.Z.with_values(points.reshape(-1, n_inputs)))
        return self.outputs(variants).reshape(n_rows, n_points, -1)

    def dimensions(self) -> Sizes:
        """Size the inputs, which the trees share with the network."""
        return self.network.dimensions()

    def validate(self, sizes: Sizes) -> None:
        blocks = self.network.blocks
        require("smooth" in blocks and blocks.keys() == self.readouts.keys(), "the set of blocks")
        for name, block in blocks.items():
            n_terms = block.neurons.size + len(block.linear_scales) + 1
            require(Finite(n_terms, "outputs").fits(self.readouts[name], sizes), "a readout")
