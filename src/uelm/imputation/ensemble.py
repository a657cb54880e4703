"""The imputer's members together: their average fills a hole, and they take turns to draw it.

Each member is a chain with its own bootstrap weights, so draws from different members also differ
by the uncertainty of the parameters. That is what makes the imputations proper in Rubin's sense.

`follow_rows` fills the holes of rows that lie beyond the training data. A column's domain holds
patterns that training never broke: a least size, a few grades, a sign. They shape the fills of
ordinary rows. But a range that was only seen is no bound. Where a row's own cells lie outside their
training ranges, and a tight linear relation leads a hole outside its range too, the hole follows
the row. It changes its sign only if one of the row's cells has.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Shape, Sizes, require, within
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.density.belief import Mixture, cell_moments, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.encoding.outliers import outside
from uelm.engine.threads import ordered_map, row_slices
from uelm.imputation.chain import Chain
from uelm.imputation.compatible import CompatibleChain
from uelm.imputation.domains import Domain
from uelm.imputation.identities import Identities
from uelm.imputation.mixtures import ImputationModel
from uelm.imputation.subjects import Subjects, whole_subjects

# For a hole to follow its row beyond the training range:
_MOST_UNEXPLAINED = 0.1  # the share of its column's variance that the row may leave open
_LEAST_EXCESS = 3.0  # its standard deviations, by which its mean must lie outside the range


class DrawKey(NamedTuple):
    """What decides a draw's random numbers. All parts of one draw come from one chain."""

    seed: int
    draw: int  # the imputation's number
    part: int = 0  # of a table that comes in parts
    stage: int = 0  # 1 in the second pass, after the subjects' traits are settled


def or_best_guess(keys: Sequence[DrawKey | None]) -> Sequence[DrawKey | None]:
    """The keys or, if there are none, a single None, which stands for the best guess."""
    return keys if keys else (None,)


@dataclass(frozen=True)
class ImputationEnsemble:
    """The members, and what they share. The methods' ``subjects`` hold each row's code."""

    chains: tuple[Chain, ...]
    domains: dict[int, Domain]  # of every column that can be filled
    # A cell outside is an outlier, and tells nothing about its row.
    fences: Annotated[Floats, Shape(2, "columns")]
    compatible: tuple[CompatibleChain, ...] = ()  # one for each chain, if an analysis was given

    @cached_property
    def members(self) -> list[ImputationModel]:
        """Each member's mixture, without its equations."""
        return [chain.model for chain in self.chains]

    @cached_property
    def reach(self) -> Floats:
        """The least and the greatest plausible value of each column, (2, p): mostly its fences.

        A column of a few grades has no useful fences, and may pass its range by as much again. One
        of two values may not pass them.
        """
        reach = self.fences.copy()
        for j, domain in self.domains.items():
            if len(domain.grades):
                margin = domain.high - domain.low if len(domain.grades) > 2 else 0.0
                reach[:, j] = domain.low - margin, domain.high + margin
        return reach

    def fill(self, cells: Cells, exact: Collection[int], subjects: Ints | None = None) -> Floats:
        """The cells with best guesses: conditional means and likeliest levels, over all members.

        In the ``exact`` columns, a mean is moved to the nearest possible value.
        """

        def fill_chunk(_: int, chunk: Cells, grouping: Subjects | None) -> Floats:
            totals = self.chains[0].expect(chunk, self.domains, grouping)
            for chain in self.chains[1:]:
                guesses = chain.expect(chunk, self.domains, grouping)
                totals = {j: totals[j] + guess for j, guess in guesses.items()}
            filled = chunk.values.copy()
            for j, total in totals.items():
                holes = np.isnan(filled[:, j])
                if total.ndim == 2:  # the probabilities of a category's levels
                    filled[holes, j] = total.argmax(axis=1)
                    continue
                domain = self.domains[j]
                means = total / len(self.chains)
                ranges = domain.ranges(chunk[holes, j])
                if j in exact:
                    filled[holes, j] = domain.nearest(means, ranges)
                else:
                    filled[holes, j] = means.clip(*ranges)
            return filled

        return self._by_chunks(cells, subjects, fill_chunk)

    def within_limits(self, cells: Cells) -> Floats:
        """The cells with best guesses for the censored ones, and with their holes left."""
        result = cells.values.copy()
        rows = np.flatnonzero(cells.censored.any(axis=1))
        result[rows] = np.where(cells[rows].censored, self.fill(cells[rows], ()), result[rows])
        return result

    def draw(self, cells: Cells, key: DrawKey, subjects: Ints | None = None) -> Floats:
        """One imputation, from the member whose turn it is. The seed shuffles the turns."""
        turns = np.random.default_rng(key.seed).permutation(len(self.chains))
        member = int(turns[key.draw % len(turns)])

        def draw_chunk(number: int, chunk: Cells, grouping: Subjects | None) -> Floats:
            rng = np.random.default_rng([*key, number + 1])
            drawn = self.chains[member].draw(chunk, self.domains, grouping, rng)
            if self.compatible:
                self.compatible[member].redraw(chunk, drawn, self.domains, rng)
            return drawn

        return self._by_chunks(cells, subjects, draw_chunk)

    def _by_chunks(
        self,
        cells: Cells,
        subjects: Ints | None,
        work: Callable[[int, Cells, Subjects | None], Floats],
    ) -> Floats:
        """Replace the rows that have holes by ``work(chunk's number, chunk, its subjects)``.

        A subject's complete rows go along, since they tell its random intercepts.
        """
        size = self.members[0].rows_at_once
        holed = np.flatnonzero(np.isnan(cells.values)[:, list(self.domains)].any(axis=1))
        if subjects is None:
            chunks = [holed[part] for part in row_slices(len(holed), size)]
        else:
            needed = np.flatnonzero(np.isin(subjects, subjects[holed]))
            chunks = [needed[part] for part in whole_subjects(subjects[needed], size)]

        def run(number: int) -> Floats:
            rows = chunks[number]
            grouping = None if subjects is None else Subjects.of(subjects[rows])
            return work(number, cells[rows], grouping)

        result = cells.values.copy()
        for rows, chunk in zip(chunks, ordered_map(run, range(len(chunks))), strict=True):
            result[rows] = chunk
        for j, domain in self.domains.items():  # what is left is a constant column's
            holes = np.isnan(result[:, j])
            ranges = domain.ranges(cells[holes, j])
            result[holes, j] = np.full(holes.sum(), domain.low).clip(*ranges)
        return result

    def validate(self, sizes: Sizes) -> None:
        require(self.chains, "the number of mixtures")
        require(len(self.compatible) in (0, len(self.chains)), "the number of outcomes' models")
        require(within(list(self.domains), 0, sizes["columns"]), "a column")

    def validate_against(
        self, schema: Schema, identities: Sequence[Identities], has_subjects: bool
    ) -> None:
        """Require that the members and these identities suit the imputer's columns."""
        for chain in self.chains:
            chain.validate_against(schema, self.domains, has_subjects)
        for member in self.compatible:
            member.covariates.validate_against(schema, self.domains, has_subjects=False)
            for outcome in member.outcomes:
                require(set(outcome.analysis.outcome_columns) <= self.domains.keys(), "the outcome")
        for group in identities:
            require(set(group.columns) <= self.domains.keys(), "an identity's column")


def follow_rows(
    schema: Schema, ensemble: ImputationEnsemble, cells: Cells, key: DrawKey | None
) -> Cells:
    """Fill the holes that follow their row beyond the training range, and leave the others.

    They get their mean under a linear model or, given a key, a draw from it.
    """
    model = ensemble.members[0]  # its numbers are plain z-scores, with knots at their extremes
    columns = model.encoder.numbers
    warp = model.encoder.warp
    if not len(columns):
        return cells
    numbers = cells[:, columns]
    is_beyond = outside(numbers.values, warp.knots[:, [0, -1]].T).any(axis=1)
    rows = np.flatnonzero(is_beyond & numbers.missing.any(axis=1))
    if not len(rows):
        return cells
    numbers = numbers[rows]

    means, variances = _linear_moments(model.mixture.gaussians, numbers.rescaled(warp))
    deviations = np.sqrt(variances)
    excess = np.abs(means - means.clip(warp.images[:, 0], warp.images[:, -1]))
    is_tight = variances < _MOST_UNEXPLAINED
    follows = numbers.missing & is_tight & (excess > _LEAST_EXCESS * deviations)
    values = warp.undo_all(np.random.default_rng(key).normal(means, deviations) if key else means)

    domains = [ensemble.domains[j] for j in columns.tolist()]
    signs = np.array([(domain.floor, domain.ceiling) for domain in domains]).T
    breaks_a_sign = outside(numbers.values, signs).any(axis=1, keepdims=True)
    values = np.where(breaks_a_sign, values, values.clip(*signs))

    result = cells.values.copy()
    for place, (j, domain) in enumerate(zip(columns.tolist(), domains, strict=True)):
        if j >= len(schema.columns):  # an angle's cosine
            continue
        column = schema.columns[j]
        is_date = column.kind == "date"
        if (column.takes_limits or is_date) and len(domain.grades) != 2:
            found = values[follows[:, place], place]
            if domain.is_whole and (key or is_date):
                step = domain.step or 1.0
                found = np.round(found / step) * step
            result[rows[follows[:, place]], j] = found
    return cells.with_values(result)


def overall_gaussian(mixture: Mixture) -> Mixture:
    """One Gaussian with the mixture's mean and covariance."""
    mean = mixture.weights @ mixture.means
    offsets = mixture.means - mean
    within_components = np.tensordot(mixture.weights, mixture.covariances, 1)
    between_components = (offsets.T * mixture.weights) @ offsets
    return Mixture(np.ones(1), mean[None], (within_components + between_components)[None])


def _linear_moments(mixture: Mixture, Z: Cells) -> tuple[Floats, Floats]:
    """Each cell's mean and variance given its row, under a Gaussian of the mixture's moments."""
    gaussian = overall_gaussian(mixture)
    moments = []
    for chunk in row_slices(len(Z), rows_per_belief(Z.shape[1], 1)):
        belief, _ = condition(gaussian, find_holes(Z[chunk]))
        moments.append(cell_moments(belief))
    means, variances = np.concatenate(moments, axis=1)
    return means, variances
