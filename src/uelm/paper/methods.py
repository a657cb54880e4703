"""Deletion, CMI, U-ELM and Monte Carlo: one network, and four ways to treat a hole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from uelm._typing import Floats
from uelm.columns.table import as_table
from uelm.density.belief import Belief, Inputs
from uelm.density.points import as_points, certain, complete_rows, conditional_mean, sigma_points
from uelm.engine.rows import Batch, MemoryRows
from uelm.engine.threads import row_slices
from uelm.model.member import Network
from uelm.network.block import filled
from uelm.network.readout import QRFactor
from uelm.options import Options
from uelm.targets import target_for
from uelm.training.examples import ExampleReader, Examples, fit_reader, survey
from uelm.training.presets import recipe_for
from uelm.training.structure import paper_network

MONTE_CARLO_DRAWS = 100


@dataclass(frozen=True)
class Setup:
    """What the methods share: the training rows, their scaling and Gaussian, the hidden weights."""

    reader: ExampleReader
    rows: Examples
    network: Network

    @classmethod
    def fit(cls, X: Floats, y: Floats, rng: np.random.Generator) -> Self:
        batch, indices = Batch(as_table(X), y), np.arange(len(y))
        options = Options(preset="paper")
        reader = fit_reader(batch, indices, survey(MemoryRows(batch), target_for(options)), options)
        rows, recipe = reader.read(batch, indices)[0], recipe_for(options)
        network = paper_network(reader, rows, recipe, recipe.n_neurons(len(y)), rng)
        return cls(reader, rows, network)


@dataclass(frozen=True)
class Treatment:
    believe: Callable[[Network, Floats, np.random.Generator], Belief]  # about rows of z-scores
    deletes: bool = False  # learns from complete rows only, and so needs no EM

    def summarise(self, setup: Setup, rng: np.random.Generator) -> QRFactor:
        """The training rows, reduced to the factor that the pseudoinverse needs."""
        rows, block = setup.rows, setup.network.blocks["smooth"]
        if self.deletes:
            rows = rows.where(np.flatnonzero(~np.isnan(rows.cells).any(axis=1)))
        first, *others = (
            QRFactor.of(filled(block.design(inputs, 1), rows.Y[piece], rows.weights[piece]), 1)
            for piece, inputs in self._inputs(setup.network, rows.cells, rng)
        )
        return sum(others, first)

    def predict(
        self, setup: Setup, readouts: Floats, X: Floats, rng: np.random.Generator
    ) -> Floats:
        """One column of predictions for each column of ``readouts``."""
        cells, block = setup.reader.schema.read(as_table(X)), setup.network.blocks["smooth"]
        pieces = self._inputs(setup.network, cells, rng)
        outputs = np.vstack([block.predict(inputs, readouts) for _, inputs in pieces])
        return setup.reader.target.decode(outputs)

    def _inputs(
        self, network: Network, cells: Floats, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Inputs]]:
        for piece in row_slices(len(cells), network.rows_at_once):
            encoded = network.encode(cells[piece])
            yield piece, Inputs(self.believe(network, encoded.Z, rng))


def solve(triangle: QRFactor, cutoff: float | None = None) -> Floats:
    """The pseudoinverse, without singular values below ``cutoff`` times the largest.

    None is the estimator's cutoff, which is MATLAB's.
    """
    if cutoff is None:
        return triangle.solve(0.0, intercept=False)
    hidden, targets = triangle.factor[:, :-2], triangle.factor[:, -1:]
    return np.vstack([np.linalg.lstsq(hidden, targets, rcond=cutoff)[0], [0.0]])


def random_points(belief: Belief, rng: np.random.Generator) -> Belief:
    """Equally weighted draws of each row's holes.

    They take the form of sigma points and go through the same kernel, so a draw costs what a sigma
    point costs.
    """
    holes, n_holes = belief.rows.holes, belief.rows.n_holes
    shape = len(holes), MONTE_CARLO_DRAWS, n_holes.max()
    scores = np.zeros(shape)
    used = np.broadcast_to(np.arange(shape[2]) < n_holes[:, None, None], shape)
    scores[used] = rng.standard_normal(MONTE_CARLO_DRAWS * n_holes.sum())
    filled = complete_rows(belief, np.zeros(shape[:2]), scores)
    draws = np.take_along_axis(filled, holes[:, None, : shape[2]], axis=2)[used]
    count = np.where(n_holes > 0, MONTE_CARLO_DRAWS, 1)
    return as_points(belief, count, np.repeat(1 / count, count), draws)


METHODS = {
    # Deletion has no answer for an incomplete test row. It gets column means: z-scores of zero.
    "deletion": Treatment(lambda network, Z, rng: certain(np.nan_to_num(Z)), deletes=True),
    "CMI": Treatment(lambda network, Z, rng: conditional_mean(network.source.believe(Z))),
    "U-ELM": Treatment(lambda network, Z, rng: sigma_points(network.source.believe(Z))),
    "Monte Carlo": Treatment(lambda network, Z, rng: random_points(network.source.believe(Z), rng)),
}
