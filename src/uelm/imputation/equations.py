"""One column's equations, each of which starts from what a mixture says of its cell.

A column as the chained equations see it: the values that are chosen whole, and its terms.

Rows whose holes are filled, and what a mixture says of each cell given the others.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_censored
from uelm.columns.schema import Schema
from uelm.density.belief import Mixture
from uelm.imputation.domains import FEWEST_ROWS, Domain, fit_domain, piles
from uelm.imputation.mixtures import Domains, ImputationModel, MixedEncoder
from uelm.imputation.subjects import Subjects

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


_INTERCEPT = 5.0  # as a term: the larger, the less it is penalised


class Conditional(NamedTuple):
    """One cell's distribution in some rows, component by component."""

    scores: Floats  # (n, K): the log-likelihoods of the other cells
    odds: Floats  # the same as probabilities
    means: Floats  # of a number
    spreads: Floats  # (K,)


def term_owners(variables: Sequence[Variable], has_subjects: bool) -> Ints:
    """The terms are each variable's, then their means over a subject's rows, and an intercept."""
    own = np.repeat(np.arange(len(variables)), [variable.n_terms for variable in variables])
    return np.append(np.tile(own, 1 + has_subjects), -1)


class Completed:
    """``gaussians`` are the mixture's over the variables, and ``members`` hold their bins."""

    def __init__(
        self,
        model: ImputationModel,
        gaussians: Mixture,
        variables: Sequence[Variable],
        Z: Floats,
        codes: Ints,
        members: list[Floats],
        subjects: Subjects | None,
        variances: Floats | None = None,
    ) -> None:
        self._model, self._gaussians, self._variables = model, gaussians, variables
        self._owners, self.subjects = term_owners(variables, False), subjects
        self.Z = Z[:, [own.place for own in variables if not own.is_category]]
        self._codes, self.members = codes, members
        variances = np.zeros(Z.shape) if variances is None else variances
        terms = [
            own.terms(np.empty(0), bins)
            if own.is_category
            else own.terms(Z[:, own.place], bins, variances[:, own.place])
            for own, bins in zip(variables, members, strict=True)
        ]
        terms = [*terms, *map(subjects.means, terms)] if subjects else terms
        self.terms = np.column_stack([*terms, np.full(len(Z), _INTERCEPT)])

    @cached_property
    def scores(self) -> Floats:
        """Each row's log-likelihood in each component, up to a constant. `put` keeps it current."""
        gaussians, evidence = self._gaussians, self._model.mixture.evidence(self._codes)
        pairs = zip(gaussians.means, gaussians.precisions_cholesky, strict=True)
        whitened = ((self.Z - mean) @ root for mean, root in pairs)
        distances = np.column_stack([np.einsum("ij,ij->i", own, own) for own in whitened])
        scores: Floats = gaussians.log_scales - distances / 2
        return scores if evidence is None else scores + evidence

    def given_others(self, k: int, rows: Ints | slice = slice(None)) -> Conditional:
        variable, scores = self._variables[k], self.scores[rows]
        if variable.is_category:
            own = self._model.mixture.log_shares[variable.place][self._codes[rows, variable.place]]
            return Conditional(
                scores - own, softmax(scores - own, axis=1), np.empty(0), np.empty(0)
            )
        precisions, Z = self._gaussians.precisions[:, k], self.Z[rows]
        slopes = Z @ precisions.T - (precisions * self._gaussians.means).sum(axis=1)
        variances = 1 / precisions[:, k]
        scores = scores + (slopes**2 * variances + np.log(variances)) / 2
        means = Z[:, k, None] - slopes * variances
        return Conditional(scores, softmax(scores, axis=1), means, np.sqrt(variances))

    def put(self, k: int, rows: Ints, values: Floats, before: Conditional) -> None:
        """``before`` is what `given_others` said of these cells."""
        variable = self._variables[k]
        if variable.is_category:
            self._codes[rows, variable.place] = codes = values.astype(np.intp)
            own = self._model.mixture.log_shares[variable.place][codes]
        else:
            self.Z[rows, k] = z = self._model.encoder.warp.of_column(variable.place, values)
            own = -(((z[:, None] - before.means) / before.spreads) ** 2) / 2 - np.log(
                before.spreads
            )
        self.scores[rows], self.members[k][rows] = before.scores + own, variable.members(values)
        places = np.flatnonzero(self._owners == k)
        z = np.empty(0) if variable.is_category else self.Z[rows, k]
        self.terms[rows[:, None], places] = variable.terms(z, self.members[k][rows])
        if self.subjects:
            self.terms[:, places + len(self._owners) - 1] = self.subjects.means(
                self.terms[:, places]
            )


# In standard deviations, about a fit's noise; and in log odds, so that no far component is woken.
_MOST_TILT, _MOST_TILTED = 0.5, 1.0

# Which bin a cell is in; a number's value; and its value if it is on none of its piles.
Role = Literal["choice", "mean", "amount"]


@dataclass(frozen=True)
class Equation:
    coefficients: Floats  # (terms, outputs)
    reliance: float
    trust: float  # the share of its departure from the mixture that is no noise
    level_variances: Floats  # of a subject's level in each output
    dispersion: float = 1.0  # a number's residual variance, within subjects
    scale: float = 1.0  # of a number's draws, over the mixture's own
    is_damped: bool = True  # a best guess then moves less where its row or a limit pins it down

    def __call__(self, offsets: Floats, terms: Floats) -> Floats:
        if self.coefficients.shape[1] > 1:
            return self.reliance * offsets + terms @ self.coefficients
        # BLAS would round a row's sum by the size of its batch.
        sums: Floats = np.einsum("ij,j->i", terms, self.coefficients[:, 0])
        return self.reliance * offsets + sums[:, None]

    def shrunk(self) -> "Equation":
        """For a best guess, which noise only harms. A draw needs the effects whole."""
        reliance = 1 + self.trust * (self.reliance - 1)
        return replace(self, coefficients=self.trust * self.coefficients, reliance=reliance)

    def reshaped(self, odds: Floats, given: Conditional, predicted: Floats) -> Conditional:
        """A number's mixture, with this equation's spread and the ``predicted`` mean.

        The components' odds take up what they can of the move, so that a sharp branch stays put.
        """
        centres = (odds * given.means).sum(axis=1, keepdims=True)
        offsets, spreads = self.scale * (given.means - centres), self.scale * given.spreads
        deviations = np.sqrt((odds * (offsets**2 + spreads**2)).sum(axis=1, keepdims=True))
        tilts = ((predicted - centres) / deviations).clip(-_MOST_TILT, _MOST_TILT) / deviations
        scores = np.log(odds + 1e-300) + (tilts * offsets).clip(-_MOST_TILTED, _MOST_TILTED)
        odds = softmax(scores, axis=1)
        means = predicted + offsets - (odds * offsets).sum(axis=1, keepdims=True)
        return Conditional(scores, odds, means, spreads)


@dataclass(frozen=True)
class Step:
    """One variable's equations."""

    variable: Variable
    bin_shares: Floats  # (bins, components)
    equations: dict[Role, Equation]

    @property
    def roles(self) -> list[Role]:
        own = self.variable
        has: dict[Role, bool] = {
            "choice": own.n_bins > 1,
            "mean": not own.is_category,
            "amount": bool(own.rest),
        }
        return [role for role in has if has[role]]

    def odds(self, role: Role, given: Conditional) -> Floats:
        """Of the components. One that sits on a pile says nothing of the amounts."""
        if role != "amount":
            return given.odds
        odds = given.odds * self.bin_shares[-1]
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def offsets(self, role: Role, given: Conditional) -> Floats:
        if role == "choice":
            return np.asarray(np.log(given.odds @ self.bin_shares.T))
        return np.asarray((self.odds(role, given) * given.means).sum(axis=1, keepdims=True))


def truths(role: Role, rows: Completed, k: int, known: Mask) -> tuple[Floats, Mask]:
    """What an equation is to predict, and the rows that it is about."""
    if role == "choice":
        return rows.members[k], known
    return rows.Z[:, k, None], known & (rows.members[k][:, -1] > 0) if role == "amount" else known


def residuals(role: Role, linear: Floats, truth: Floats, counts: Mask) -> tuple[Floats, Floats]:
    """And the slopes of the means. Both are zero in the rows that do not count."""
    means = softmax(linear, axis=1) if role == "choice" else linear
    slopes = means * (1 - means) if role == "choice" else np.ones_like(means)
    return (truth - means) * counts[:, None], slopes * counts[:, None]
