"""The joint model of a table's columns: what it expects of the holes, and its draws.

The model is a finite mixture. A component is a multivariate normal over the numbers, times an
independent categorical distribution for each category. `MixedEncoder` takes cells to the model's
scale, and `ImputationModel` conditions the mixture on each row's observed cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uelm._shapes import Indices, Sizes
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.density.belief import Belief, cell_moments, find_holes
from uelm.density.categories import MixedMixture, MixedRows
from uelm.density.conditioning import rows_per_belief
from uelm.density.evidence import Evidence
from uelm.density.points import complete_rows
from uelm.encoding.warp import Warp, fit_reversible_warp
from uelm.imputation.domains import Domain

_CUTOFF = 1e-6  # of the likeliest component's responsibility; no draw would pick a lighter one

Domains = Mapping[int, Domain]  # by column, for every column that can be filled


@dataclass(frozen=True)
class MixedEncoder:
    """Turns cells into standardised numbers, and category codes with -1 at holes.

    A column's *place* is its position in ``numbers`` or in ``categories``.
    """

    # The columns of the Gaussians; two-valued ones count, to keep their correlations.
    numbers: Annotated[Ints, Indices("numbers", into="columns")]
    categories: Annotated[Ints, Indices("categories", into="columns")]
    warp: Warp

    def __call__(self, cells: Cells, weights: Floats | None = None) -> MixedRows:
        codes = np.nan_to_num(cells.values[:, self.categories], nan=-1).astype(np.intp)
        Z = _at_least_one_column(cells[:, self.numbers]).rescaled(self.warp)
        return MixedRows(Z, codes, np.ones(len(cells)) if weights is None else weights)


def fit_mixed_encoder(
    cells: Cells, numbers: Ints, categories: Ints, strength: float
) -> MixedEncoder:
    """Fit the numbers' warp. The ``strength`` 0 gives z-scores, and more nears normal scores."""
    warp = fit_reversible_warp(_at_least_one_column(cells[:, numbers]), strength)
    return MixedEncoder(numbers, categories, warp)


def _at_least_one_column(numbers: Cells) -> Cells:
    """A Gaussian needs a column. One that is never observed changes nothing."""
    return numbers if numbers.shape[1] else Cells(np.full((len(numbers), 1), np.nan))


@dataclass(frozen=True)
class ImputationModel:
    """A fitted mixture with its encoder, so that it takes and gives cells in their own units."""

    encoder: MixedEncoder
    mixture: MixedMixture

    @property
    def rows_at_once(self) -> int:
        """The most rows that should be conditioned in one call."""
        n_components, n_numbers = self.mixture.gaussians.means.shape
        return rows_per_belief(n_numbers, n_components)

    def believe(self, cells: Cells, domains: Domains) -> Belief:
        """The distribution of each row's unknown numbers, given its observed cells.

        A censored cell lies between its limit and the other end of its domain.
        """
        Z, codes, _ = self.encoder(cells)
        rows = find_holes(Z)
        censored = Z.censored
        for place in np.flatnonzero(censored.any(axis=0)).tolist():
            j = self.encoder.numbers[place]
            has_limit = censored[:, place]
            ranges = domains[j].ranges(cells[has_limit, j])
            rows.ranges[:, has_limit, place] = self.encoder.warp.of_column(place, ranges)
        belief, _ = self.mixture.condition(rows, codes, _CUTOFF)
        return belief

    def expect(self, cells: Floats, evidence: Evidence) -> dict[int, Floats]:
        """The means of each number's holes, by column, given also noisy readings of them."""
        Z, codes, _ = self.encoder(Cells(cells))
        holes = np.isnan(cells)
        readings = evidence.mapped(lambda values: self.encoder(Cells(values)).Z.values)
        belief, _ = self.mixture.condition(find_holes(Z), codes, _CUTOFF, readings)
        means, variances = cell_moments(belief)
        warp = self.encoder.warp
        return {
            j: warp.undo_mean(place, means[holes[:, j], place], variances[holes[:, j], place])
            for place, j in enumerate(self.encoder.numbers.tolist())
        }

    def draw(self, cells: Cells, domains: Domains, rng: np.random.Generator) -> Floats:
        """Fill each row's holes jointly from one component, picked by its posterior probability."""
        belief = self.believe(cells, domains)
        n_rows, n_numbers = belief.rows.values.shape
        # The same quantile picks a row's component for its numbers and for its categories.
        quantiles = rng.random((n_rows, 1))
        scores = rng.normal(size=(n_rows, 1, n_numbers))
        Z = complete_rows(belief, quantiles, scores)[:, 0]
        components = pick(self.mixture.responsibilities(belief), quantiles[:, 0])

        drawn = cells.values.copy()
        holes = np.isnan(drawn)
        for place, j in enumerate(self.encoder.numbers.tolist()):
            holed = holes[:, j]
            if holed.any():
                values = self.encoder.warp.undo(place, Z[holed, place])
                drawn[holed, j] = domains[j].nearest(values, domains[j].ranges(cells[holed, j]))
        for j, level_shares in zip(self.encoder.categories, self.mixture.level_shares, strict=True):
            holed = holes[:, j]
            drawn[holed, j] = pick(level_shares.T[components[holed]], rng.random(holed.sum()))
        return drawn

    def dimensions(self) -> Sizes:
        return {"features": max(self.encoder.numbers.size, 1)}


def pick(weights: Floats, quantiles: Floats) -> Ints:
    """For each row of ``weights``, the column in which its cumulative share passes its quantile.

    Uniform quantiles give draws from categorical distributions. A row need not sum to one. The
    quantiles have the shape (rows,), or (draws, rows).
    """
    sums = weights.cumsum(axis=1)
    return np.asarray((sums[:, :-1] <= quantiles[..., None] * sums[:, -1:]).sum(axis=-1))
