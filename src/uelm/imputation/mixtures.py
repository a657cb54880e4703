"""One mixture over a table's columns: what it expects of the holes, and its draws.

Cells as standardised numbers and category codes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import is_censored
from uelm.density.belief import Belief, cell_moments, find_holes
from uelm.density.categories import MixedMixture, MixedRows
from uelm.density.conditioning import rows_per_belief
from uelm.density.evidence import Evidence
from uelm.density.points import complete_rows
from uelm.encoding.warp import Warp, fit_reversible_warp
from uelm.imputation.domains import Domain


@dataclass(frozen=True)
class MixedEncoder:
    numbers: Ints  # the columns of the Gaussians; two-valued ones count, to keep their correlations
    categories: Ints
    warp: Warp

    def __call__(self, cells: Floats, weights: Floats | None = None) -> MixedRows:
        codes = np.nan_to_num(cells[:, self.categories], nan=-1).astype(np.intp)
        Z = self.warp(_or_one_hole(cells[:, self.numbers]))
        return MixedRows(Z, codes, np.ones(len(cells)) if weights is None else weights)


def fit_mixed_encoder(
    cells: Floats, numbers: Ints, categories: Ints, strength: float
) -> MixedEncoder:
    warp = fit_reversible_warp(_or_one_hole(cells[:, numbers]), strength)
    return MixedEncoder(numbers, categories, warp)


def _or_one_hole(numbers: Floats) -> Floats:
    """A Gaussian needs a column. One that is never observed changes nothing."""
    return numbers if numbers.shape[1] else np.full((len(numbers), 1), np.nan)


_CUTOFF = 1e-6  # of the likeliest component's responsibility; no draw would pick a lighter one

Domains = Mapping[int, Domain]  # of every column that can be filled


@dataclass(frozen=True)
class ImputationModel:
    encoder: MixedEncoder
    mixture: MixedMixture

    @property
    def rows_at_once(self) -> int:
        n_components, n_numbers = self.mixture.gaussians.means.shape
        return rows_per_belief(n_numbers, n_components)

    def believe(self, cells: Floats, domains: Domains) -> Belief:
        """A censored cell lies between its limit and the other end of its domain."""
        Z, codes, _ = self.encoder(cells)
        rows, limited = find_holes(Z), is_censored(Z)
        for place in np.flatnonzero(limited.any(axis=0)).tolist():
            own, j = limited[:, place], self.encoder.numbers[place]
            ranges = domains[j].ranges(cells[own, j])
            rows.ranges[:, own, place] = self.encoder.warp.of_column(place, ranges)
        return self.mixture.condition(rows, codes, _CUTOFF)[0]

    def expect(self, cells: Floats, evidence: Evidence) -> dict[int, Floats]:
        """The means of each number's holes, given readings of them."""
        (Z, codes, _), holes = self.encoder(cells), np.isnan(cells)
        readings = evidence.mapped(lambda values: self.encoder(values).Z)
        belief = self.mixture.condition(find_holes(Z), codes, _CUTOFF, readings)[0]
        moments = np.array(cell_moments(belief))
        return {
            j: self.encoder.warp.undo_mean(place, *moments[:, holes[:, j], place])
            for place, j in enumerate(self.encoder.numbers.tolist())
        }

    def draw(self, cells: Floats, domains: Domains, rng: np.random.Generator) -> Floats:
        """Fill each row from one component, picked by its responsibility."""
        belief, drawn, n = self.believe(cells, domains), cells.copy(), len(cells)
        quantiles, scores = rng.random((n, 1)), rng.normal(size=(n, 1, belief.rows.values.shape[1]))
        Z, holes = complete_rows(belief, quantiles, scores)[:, 0], np.isnan(cells)
        components = pick(self.mixture.responsibilities(belief), quantiles[:, 0])
        for place, j in enumerate(self.encoder.numbers.tolist()):
            if (own := holes[:, j]).any():
                values = self.encoder.warp.undo(place, Z[own, place])
                drawn[own, j] = domains[j].nearest(values, domains[j].ranges(cells[own, j]))
        for j, table in zip(self.encoder.categories, self.mixture.level_shares, strict=True):
            drawn[holes[:, j], j] = pick(
                table.T[components[holes[:, j]]], rng.random(holes[:, j].sum())
            )
        return drawn


def pick(odds: Floats, quantiles: Floats) -> Ints:
    """One column of each row."""
    sums = odds.cumsum(axis=1)
    return np.asarray((sums[:, :-1] <= quantiles[:, None] * sums[:, -1:]).sum(axis=1))
