"""Chains whose average fills a row's holes, and which take turns to draw them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import is_censored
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
