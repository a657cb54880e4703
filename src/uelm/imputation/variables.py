"""The columns as the chained equations see them.

As a response, a `Variable` has *bins*, the values that are chosen whole. As a predictor it has
*terms*, its columns of the design matrix. n counts rows.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from uelm._shapes import Shape
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.imputation.domains import FEWEST_ROWS, Domain, find_point_masses, fit_domain
from uelm.imputation.mixtures import Domains, MixedEncoder

_MOST_LEVELS = 256  # of all categories together: the equations cost as the square of their number
_MOST_ORDERED = 50  # levels; with more, the order is only the alphabet's
_ROWS_PER_BEND = 20  # that each number needs, for the numbers' effects to be allowed to curve
# Prior standard deviations of an ordered variable's effects, relative to an unordered level's.
_TREND = 2.0  # from one level to the next
_DEPARTURE = 0.5  # of a level from that trend


@dataclass(frozen=True)
class Variable:
    """A column as the equations see it.

    Its *bins* are its points and then, if other values are possible, one for the rest. So a
    continuous number has one bin, and an amount that is often zero has two.
    """

    column: int
    place: int  # among the mixture's numbers, or among its categories
    is_category: bool
    # Rising: a number's grades or point masses, or the commonest labels' codes.
    points: Annotated[Floats, Shape("points")]
    # Of the points, standardised, if they are ordered and there is no rest.
    ranks: Annotated[Floats, Shape("ranks")]
    has_rest: bool  # whether values other than the points are possible
    rest: Domain | None = None  # of those other values, for a number that has point masses
    bends: bool = False  # a second term lets its effect curve, and go on straight in the tails

    @property
    def n_bins(self) -> int:
        return len(self.points) + self.has_rest

    def bins(self, cells: Floats) -> Ints:
        """Each cell's bin. Without a rest, a new value goes to the nearest point."""
        nearest = np.searchsorted((self.points[1:] + self.points[:-1]) / 2, cells)
        if not (self.has_rest and len(self.points)):
            return nearest
        return np.where(self.points[nearest] == cells, nearest, len(self.points))

    def indicators(self, cells: Floats) -> Floats:
        """Dummy variables of shape (n, bins), with a one for each cell's bin."""
        return np.asarray(self.bins(cells)[:, None] == np.arange(self.n_bins), float)

    def terms(self, z: Floats, indicators: Floats, variances: Floats | float = 0.0) -> Floats:
        """The variable's columns of the design matrix, which the other variables' equations read.

        A category gives its points' dummies. If it is ordered, its rank comes first, and the
        dummies are scaled down so that they are penalised more. A number gives z, then
        sqrt(z² + 1) if it bends, and then its point masses' dummies.

        For a hole that is not drawn, pass its mean as z, its variance, and its bins' probabilities.
        """
        dummies = indicators[:, : len(self.points)]
        if self.is_category and len(self.ranks):
            return np.column_stack([dummies @ self.ranks, _DEPARTURE * dummies])
        if self.is_category:
            return dummies
        columns = [z]
        if self.bends:
            columns.append(np.sqrt(z * z + variances + 1))
        if self.has_rest:
            columns.append(dummies)
        return np.column_stack(columns)

    @cached_property
    def n_terms(self) -> int:
        return int(self.terms(np.empty(0), np.empty((0, self.n_bins))).shape[1])

    @property
    def prior(self) -> Floats:
        """The prior covariance of one term's effects on this variable's bins, (bins, bins).

        The effects on ordered bins keep near a parabola in the rank, so that a level with few rows
        borrows from its neighbours.
        """
        if len(self.ranks) > 2:
            steps = self.ranks * np.arange(self.n_bins).std()
            shapes = np.array([_TREND * steps, (steps**2 - np.mean(steps**2)) / 2])
            return np.asarray(shapes.T @ shapes + _DEPARTURE**2 * np.eye(self.n_bins))
        return np.eye(self.n_bins)


def find_variables(
    schema: Schema,
    cells: Cells,
    encoder: MixedEncoder,
    *,
    domains: Domains,
    bounds: Floats,
    left_out: Collection[int],
) -> tuple[Variable, ...]:
    """The variables of the encoder's numbers, but for those left out, and of its categories."""
    variables = []
    may_bend = len(cells) >= _ROWS_PER_BEND * len(encoder.numbers)
    for place, j in enumerate(encoder.numbers.tolist()):
        if j in left_out:
            continue
        variable = _number_variable(
            j,
            place,
            cells[:, j],
            domain=domains[j],
            bounds=bounds[:, j],
            may_have_masses=schema.columns[j].takes_limits,
        )
        variables.append(replace(variable, bends=may_bend and variable.has_rest))

    counts = []
    for j in encoder.categories:
        codes = cells.values[~cells[:, j].missing, j].astype(np.intp)
        counts.append(np.bincount(codes, minlength=len(schema.columns[j].levels)))
    # The count of the commonest label that gets no bin, or zero if there is room for all.
    too_few = np.sort(np.concatenate([np.zeros(_MOST_LEVELS + 1), *counts]))[-_MOST_LEVELS - 1]
    for place, j in enumerate(encoder.categories.tolist()):
        ranks = schema.columns[j].ranks
        variables.append(_category_variable(j, place, counts[place], too_few, ranks))
    return tuple(variables)


def _number_variable(
    j: int, place: int, cells: Cells, *, domain: Domain, bounds: Floats, may_have_masses: bool
) -> Variable:
    """A number is graded, or continuous, or continuous with point masses at zero or its bounds."""
    continuous = Variable(
        j, place, is_category=False, points=np.empty(0), ranks=np.empty(0), has_rest=True
    )
    if len(domain.grades):
        ranks = _standardised(np.arange(len(domain.grades)))
        return replace(continuous, points=domain.grades, ranks=ranks, has_rest=False)
    seen = cells.values[~np.isnan(cells.values)]
    masses = find_point_masses(seen, [0.0, *bounds])
    others = seen[~np.isin(seen, masses)]
    has_masses = may_have_masses and len(masses) and len(others) >= FEWEST_ROWS
    if not has_masses or cells.limits:
        return continuous
    # Where a bound has a point mass, the other values stop halfway to it.
    halfway = (bounds + np.array([others.min(), others.max()])) / 2
    rest = fit_domain("number", Cells(others), np.where(np.isin(bounds, masses), halfway, bounds))
    return replace(continuous, points=masses, rest=rest)


def _category_variable(
    j: int, place: int, counts: Ints, too_few: float, ranks: tuple[int, ...]
) -> Variable:
    """Every ordered level gets a bin, and an unordered one if its count exceeds ``too_few``."""
    if 0 < len(ranks) <= _MOST_ORDERED:
        codes = np.arange(len(ranks), dtype=float)
        scores = _standardised(np.array(ranks))
        return Variable(j, place, is_category=True, points=codes, ranks=scores, has_rest=False)
    codes = np.flatnonzero(counts > too_few).astype(float)
    has_rest = len(codes) < len(counts)
    return Variable(j, place, is_category=True, points=codes, ranks=np.empty(0), has_rest=has_rest)


def _standardised(ranks: Ints) -> Floats:
    return np.asarray((ranks - ranks.mean()) / ranks.std())


def term_owners(variables: Sequence[Variable], has_subjects: bool) -> Ints:
    """For each column of the design matrix, the index of the variable that it comes from.

    The matrix holds each variable's terms, then, with subjects, those terms' means over each
    subject's rows, and last the intercept, whose owner is -1.
    """
    owners = np.repeat(np.arange(len(variables)), [variable.n_terms for variable in variables])
    return np.append(np.tile(owners, 2) if has_subjects else owners, -1)
