"""Chains whose average fills a row's holes, and which take turns to draw them.

Fill the holes of rows that lie beyond the training data.

A column's domain holds patterns that training never broke: a least size, a few grades, a sign.
They shape the fills of ordinary rows. But a range that was only seen is no bound. Where a row's own
cells lie outside their training ranges, and a tight linear relation leads a hole outside its range
too, the hole follows the row. It changes its sign only if one of the row's cells has.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import is_censored, is_missing
from uelm.columns.schema import Schema
from uelm.density.belief import Mixture, cell_moments, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.encoding.outliers import outside
from uelm.engine.threads import ordered_map, row_slices
from uelm.imputation.chain import Chain
from uelm.imputation.domains import Domain
from uelm.imputation.mixtures import ImputationModel
from uelm.imputation.subjects import Subjects, whole_subjects


class DrawKey(NamedTuple):
    """What decides a draw's random numbers. All parts of one draw come from one chain."""

    seed: int
    draw: int
    part: int = 0  # of a table that comes in parts
    stage: int = 0


def or_best_guess(keys: Sequence[DrawKey]) -> Sequence[DrawKey | None]:
    """None stands for the best guess, which is what no key at all asks for."""
    return keys if keys else (None,)


@dataclass(frozen=True)
class ImputationEnsemble:
    """Where ``subjects`` are given, they hold each row's code."""

    chains: tuple[Chain, ...]
    domains: dict[int, Domain]  # of every column that can be filled
    fences: Floats  # (2, p): a cell outside is an outlier, and tells nothing about its row

    @cached_property
    def members(self) -> list[ImputationModel]:
        return [chain.model for chain in self.chains]

    @cached_property
    def reach(self) -> Floats:
        """The plausible range of each column, (2, p): its fences, or else its two values.

        A column of a few grades has no useful fences, and may pass its range by as much again.
        """
        reach = self.fences.copy()
        for j, domain in self.domains.items():
            if len(domain.grades):
                margin = domain.high - domain.low if len(domain.grades) > 2 else 0.0
                reach[:, j] = domain.low - margin, domain.high + margin
        return reach

    def fill(self, cells: Floats, exact: Collection[int], subjects: Ints | None = None) -> Floats:
        """Conditional means and likeliest levels; the ``exact`` columns get a possible value."""

        def fill(_: int, chunk: Floats, own: Subjects | None) -> Floats:
            totals = self.chains[0].expect(chunk, self.domains, own)
            for chain in self.chains[1:]:
                parts = chain.expect(chunk, self.domains, own)
                totals = {j: totals[j] + part for j, part in parts.items()}
            for j, total in totals.items():
                holes, domain = np.isnan(chunk[:, j]), self.domains[j]
                means, ranges = total / len(self.chains), domain.ranges(chunk[holes, j])
                if total.ndim == 2:
                    chunk[holes, j] = total.argmax(axis=1)
                else:
                    chunk[holes, j] = (
                        domain.nearest(means, ranges) if j in exact else means.clip(*ranges)
                    )
            return chunk

        return self._by_chunks(cells, subjects, fill)

    def within_limits(self, cells: Floats) -> Floats:
        """With the censored cells filled, and the holes left."""
        result, rows = cells.copy(), np.flatnonzero(is_censored(cells).any(axis=1))
        result[rows] = np.where(is_censored(cells[rows]), self.fill(cells[rows], ()), cells[rows])
        return result

    def draw(self, cells: Floats, key: DrawKey, subjects: Ints | None = None) -> Floats:
        turns = np.random.default_rng(key.seed).permutation(len(self.chains))
        chain = self.chains[int(turns[key.draw % len(turns)])]

        def draw(number: int, chunk: Floats, own: Subjects | None) -> Floats:
            return chain.draw(chunk, self.domains, own, np.random.default_rng([*key, number + 1]))

        return self._by_chunks(cells, subjects, draw)

    def _by_chunks(
        self,
        cells: Floats,
        subjects: Ints | None,
        work: Callable[[int, Floats, Subjects | None], Floats],
    ) -> Floats:
        """Replace the rows that have holes by ``work(chunk's number, chunk, its subjects)``."""
        result, size = cells.copy(), self.members[0].rows_at_once
        holed = np.flatnonzero(np.isnan(cells)[:, list(self.domains)].any(axis=1))
        if subjects is None:
            chunks = [holed[own] for own in row_slices(len(holed), size)]
        else:
            holed = np.flatnonzero(np.isin(subjects, subjects[holed]))
            chunks = [holed[own] for own in whole_subjects(subjects[holed], size)]

        def run(number: int) -> Floats:
            rows = chunks[number]
            return work(
                number, cells[rows], None if subjects is None else Subjects.of(subjects[rows])
            )

        for rows, chunk in zip(chunks, ordered_map(run, range(len(chunks))), strict=True):
            result[rows] = chunk
        for j, domain in self.domains.items():  # what is left is a constant column's
            holes = np.isnan(result[:, j])
            result[holes, j] = np.full(holes.sum(), domain.low).clip(
                *domain.ranges(result[holes, j])
            )
        return result


_TIGHT = 0.1  # the share of a column's variance that the rest of the row may leave open
_CLEARLY = 3.0  # standard deviations of the hole, by which it must lie outside its range


def follow_rows(
    schema: Schema, ensemble: ImputationEnsemble, cells: Floats, key: DrawKey | None
) -> Floats:
    """The cells with such holes filled: by their conditional mean or, given a key, by a draw."""
    model = ensemble.members[0]  # its numbers are plain z-scores, with knots at their extremes
    columns, warp = model.encoder.numbers, model.encoder.warp
    if not len(columns):
        return cells
    numbers = cells[:, columns]
    is_beyond = outside(numbers, warp.knots[:, [0, -1]].T).any(axis=1)
    rows = np.flatnonzero(is_beyond & is_missing(numbers).any(axis=1))
    if not len(rows):
        return cells
    numbers = numbers[rows]

    means, variances = _linear_moments(model.mixture.gaussians, warp(numbers))
    deviations = np.sqrt(variances)
    excess = np.abs(means - means.clip(warp.images[:, 0], warp.images[:, -1]))
    follows = is_missing(numbers) & (variances < _TIGHT) & (excess > _CLEARLY * deviations)
    values = warp.undo_all(np.random.default_rng(key).normal(means, deviations) if key else means)

    domains = [ensemble.domains[j] for j in columns.tolist()]
    signs = np.array([(domain.floor, domain.ceiling) for domain in domains]).T
    breaks_a_sign = outside(numbers, signs).any(axis=1, keepdims=True)
    values = np.where(breaks_a_sign, values, values.clip(*signs))

    result = cells.copy()
    for place, (j, domain) in enumerate(zip(columns.tolist(), domains, strict=True)):
        column = schema.columns[j] if j < len(schema.columns) else None  # None is an angle's cosine
        is_date = column is not None and column.kind == "date"
        if column and (column.takes_limits or is_date) and len(domain.grades) != 2:
            found = values[follows[:, place], place]
            if domain.is_whole and (key or is_date):
                step = domain.step or 1.0
                found = np.round(found / step) * step
            result[rows[follows[:, place]], j] = found
    return result


def _linear_moments(mixture: Mixture, Z: Floats) -> tuple[Floats, Floats]:
    """Each cell's mean and variance given its row, under the mixture's overall covariance."""
    mean = mixture.weights @ mixture.means
    offsets = mixture.means - mean
    within = np.tensordot(mixture.weights, mixture.covariances, 1)
    between = (offsets.T * mixture.weights) @ offsets
    gaussian = Mixture(np.ones(1), mean[None], (within + between)[None])
    chunks = row_slices(len(Z), rows_per_belief(Z.shape[1], 1))
    moments = [cell_moments(condition(gaussian, find_holes(Z[chunk]))[0]) for chunk in chunks]
    means, variances = np.concatenate(moments, axis=1)
    return means, variances
