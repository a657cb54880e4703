"""A column as the chained equations see it: the values that are chosen whole, and its terms."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import is_censored
from uelm.columns.schema import Schema
from uelm.imputation.domains import FEWEST_ROWS, Domain, fit_domain, piles
from uelm.imputation.encoder import MixedEncoder
from uelm.imputation.mixtures import Domains

_MOST_LEVELS = 256  # of all categories together: the equations cost as the square of their number
_MOST_ORDERED = 50  # levels; with more, the order is only the alphabet's
_ROWS_PER_BEND = 20  # for each number
# Prior deviations, beside a free level's: from one ordered level to the next, and from that trend.
_TREND, _DEPARTURE = 2.0, 0.5


@dataclass(frozen=True)
class Variable:
    """Its *bins* are its points and then, if other values are possible, one for the rest."""

    column: int
    place: int  # among the mixture's numbers, or among its categories
    is_category: bool
    points: Floats  # rising: a number's grades or piles, or the codes of the commonest labels
    ranks: Floats  # of the points, standardised, if they are ordered and there is no rest
    has_rest: bool
    rest: Domain | None = None  # of a number that has piles
    bends: bool = False  # a second term lets its effect curve, and go on straight in the tails

    @property
    def n_bins(self) -> int:
        return len(self.points) + self.has_rest

    def bins(self, cells: Floats) -> Ints:
        """Without a rest, a new value goes to the nearest point."""
        places = np.searchsorted((self.points[1:] + self.points[:-1]) / 2, cells)
        if not (self.has_rest and len(self.points)):
            return places
        return np.where(self.points[places] == cells, places, len(self.points))

    def members(self, cells: Floats) -> Floats:
        """Of shape (n, bins), with a one for each cell's bin."""
        return np.asarray(self.bins(cells)[:, None] == np.arange(self.n_bins), float)

    def terms(self, z: Floats, members: Floats, variances: Floats | float = 0.0) -> Floats:
        """What other columns' equations read. For a hole, pass its moments and its bins' odds."""
        indicators = members[:, : len(self.points)]
        if not self.is_category:
            return np.column_stack(
                [z, *[np.sqrt(z * z + variances + 1)] * self.bends, *[indicators] * self.has_rest]
            )
        if len(self.ranks):
            return np.column_stack([indicators @ self.ranks, _DEPARTURE * indicators])
        return indicators

    @property
    def n_terms(self) -> int:
        return int(self.terms(np.empty(0), np.empty((0, self.n_bins))).shape[1])

    @property
    def prior(self) -> Floats:
        """The covariance of one term's effects on the bins. Ordered ones keep near a parabola."""
        if len(self.ranks) > 2:
            steps = self.ranks * np.arange(self.n_bins).std()
            shapes = np.array([_TREND * steps, (steps**2 - np.mean(steps**2)) / 2])
            return np.asarray(shapes.T @ shapes + _DEPARTURE**2 * np.eye(self.n_bins))
        return np.eye(self.n_bins)


def find_variables(
    schema: Schema,
    cells: Floats,
    encoder: MixedEncoder,
    domains: Domains,
    bounds: Floats,
    left_out: Collection[int],
) -> tuple[Variable, ...]:
    """The numbers come first."""
    numbers = (
        _number(j, place, cells[:, j], domains[j], bounds[:, j], schema.columns[j].takes_limits)
        for place, j in enumerate(encoder.numbers.tolist())
        if j not in left_out
    )
    may_bend = len(cells) >= _ROWS_PER_BEND * len(encoder.numbers)
    counts = [
        np.bincount(own[~np.isnan(own)].astype(np.intp), minlength=len(schema.columns[j].levels))
        for j, own in zip(encoder.categories, cells.T[encoder.categories], strict=True)
    ]
    too_few = np.sort(np.concatenate([np.zeros(_MOST_LEVELS + 1), *counts]))[-_MOST_LEVELS - 1]
    categories = (
        _category(j, place, counts[place], too_few, schema.columns[j].ranks)
        for place, j in enumerate(encoder.categories.tolist())
    )
    return (*(replace(own, bends=may_bend and own.has_rest) for own in numbers), *categories)


def _number(
    j: int, place: int, cells: Floats, domain: Domain, bounds: Floats, may_pile: bool
) -> Variable:
    if len(grades := domain.grades):
        return Variable(j, place, False, grades, _standardised(np.arange(len(grades))), False)
    seen = cells[~np.isnan(cells)]
    others = seen[~np.isin(seen, points := piles(seen, [0.0, *bounds]))]
    if not (may_pile and len(points) and len(others) >= FEWEST_ROWS) or is_censored(cells).any():
        return Variable(j, place, False, np.empty(0), np.empty(0), True)
    halfway = (bounds + np.array([others.min(), others.max()])) / 2
    rest = fit_domain("number", others, np.where(np.isin(bounds, points), halfway, bounds))
    return Variable(j, place, False, points, np.empty(0), True, rest)


def _category(j: int, place: int, counts: Ints, too_few: float, ranks: tuple[int, ...]) -> Variable:
    if 0 < len(ranks) <= _MOST_ORDERED:
        codes = np.arange(len(ranks), dtype=float)
        return Variable(j, place, True, codes, _standardised(np.array(ranks)), False)
    codes = np.flatnonzero(counts > too_few).astype(float)
    return Variable(j, place, True, codes, np.empty(0), len(codes) < len(counts))


def _standardised(ranks: Ints) -> Floats:
    return np.asarray((ranks - ranks.mean()) / ranks.std())
