"""Mixtures whose average fills a row's holes, and which take turns to draw them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, cell_moments, find_holes
from uelm.density.categories import MixedMixture
from uelm.density.conditioning import rows_per_belief
from uelm.density.evidence import Evidence, sharpen
from uelm.density.points import complete_rows
from uelm.engine.threads import ordered_map, row_slices
from uelm.imputation.encoder import Domain, MixedEncoder

_CUTOFF = 1e-6  # of the likeliest component's responsibility; no draw would pick a lighter one


@dataclass(frozen=True)
class ImputationModel:
    encoder: MixedEncoder
    mixture: MixedMixture

    @property
    def rows_at_once(self) -> int:
        n_components, n_numbers = self.mixture.gaussians.means.shape
        return rows_per_belief(n_numbers, n_components)

    def believe(self, cells: Floats, evidence: Evidence | None = None) -> Belief:
        Z, codes, _ = self.encoder(cells)
        belief = self.mixture.condition(find_holes(Z), codes, _CUTOFF)[0]
        if evidence:
            sharpen(belief, evidence.mapped(lambda values: self.encoder(values).Z), _CUTOFF)
        return belief

    def expect(self, cells: Floats, evidence: Evidence | None = None) -> dict[int, Floats]:
        """For each column's holes, their means (holes,) or their levels' odds (holes, levels)."""
        belief, holes, result = self.believe(cells, evidence), np.isnan(cells), {}
        (means, variances), shares = cell_moments(belief), self.mixture.responsibilities(belief)
        for position, j in enumerate(self.encoder.numbers.tolist()):
            place = holes[:, j], position
            result[j] = self.encoder.warp.undo_mean(position, means[place], variances[place])
        for j, table in zip(self.encoder.categories, self.mixture.level_shares, strict=True):
            result[j] = shares[holes[:, j]] @ table.T
        return result

    def draw_binary(
        self, cells: Floats, j: int, grades: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draw a two-valued column. Rounding a normal draw instead would distort a rare value."""
        position = int(np.searchsorted(self.encoder.numbers, j))
        means = self.encoder.warp.undo(position, cell_moments(self.believe(cells))[0][:, position])
        return grades[(rng.uniform(grades[0], grades[1], len(cells)) < means).astype(np.intp)]

    def draw(self, cells: Floats, rng: np.random.Generator) -> Floats:
        """Fill each row from one component, picked by its responsibility."""
        belief, drawn, n = self.believe(cells), cells.copy(), len(cells)
        quantiles, scores = rng.random((n, 1)), rng.normal(size=(n, 1, belief.rows.values.shape[1]))
        Z = complete_rows(belief, quantiles, scores)[:, 0]
        components = _pick(self.mixture.responsibilities(belief), quantiles)
        for position, j in enumerate(self.encoder.numbers):
            drawn[:, j] = self.encoder.warp.undo(position, Z[:, position])
        for j, table in zip(self.encoder.categories, self.mixture.level_shares, strict=True):
            holes = np.isnan(cells[:, j])
            drawn[holes, j] = _pick(table.T[components[holes]], rng.random((holes.sum(), 1)))
        return np.where(np.isnan(cells), drawn, cells)


def _pick(probabilities: Floats, quantiles: Floats) -> Ints:
    return np.asarray((probabilities.cumsum(axis=1)[:, :-1] <= quantiles).sum(axis=1))


@dataclass(frozen=True)
class ImputationEnsemble:
    members: tuple[ImputationModel, ...]
    domains: dict[int, Domain]  # of every column that can be filled
    fences: Floats  # (2, p): a cell outside is an outlier, and tells nothing about its row

    def fill(self, cells: Floats, exact: list[int]) -> Floats:
        """Conditional means and likeliest levels; the ``exact`` columns get a possible value."""
        return self._by_chunks(cells, lambda _, chunk: self._fill(chunk, exact))

    def draw(self, cells: Floats, seed: int, index: int) -> Floats:
        turns = np.random.default_rng(seed).permutation(len(self.members))
        member = self.members[turns[index % len(turns)]]
        return self._by_chunks(cells, partial(self._draw, member, [seed, index]))

    def _by_chunks(self, cells: Floats, work: Callable[[int, Floats], Floats]) -> Floats:
        """Replace the rows that have holes by ``work(chunk's start, chunk)``."""
        holed = np.flatnonzero(np.isnan(cells)[:, list(self.domains)].any(axis=1))
        result = cells.copy() if len(holed) else cells
        slices = row_slices(len(holed), self.members[0].rows_at_once)
        chunks = ordered_map(lambda rows: work(rows.start, result[holed[rows]]), slices)
        for rows, chunk in zip(slices, chunks, strict=True):
            result[holed[rows]] = chunk
        return result

    def _fill(self, cells: Floats, exact: list[int]) -> Floats:
        totals = self.members[0].expect(cells)
        for member in self.members[1:]:
            totals = {j: totals[j] + part for j, part in member.expect(cells).items()}
        for j, domain in self.domains.items():
            if j not in totals:  # the column is constant
                values = np.array(domain.low)
            elif totals[j].ndim == 2:
                values = totals[j].argmax(axis=1)
            else:
                values = (domain.nearest if j in exact else domain.clip)(
                    totals[j] / len(self.members)
                )
            cells[np.isnan(cells[:, j]), j] = values
        return cells

    def _draw(self, member: ImputationModel, key: list[int], start: int, cells: Floats) -> Floats:
        """Two-valued columns come first, one by one, so that the later draws agree with them."""
        rng = np.random.default_rng([*key, start + 1])
        for j in member.encoder.numbers.tolist():
            holes, grades = np.isnan(cells[:, j]), self.domains[j].grades
            if len(grades) == 2 and holes.any():
                cells[holes, j] = member.draw_binary(cells[holes], j, grades, rng)
        drawn = member.draw(cells, rng)
        for j, domain in self.domains.items():
            drawn[:, j] = domain.nearest(drawn[:, j])
        return drawn
