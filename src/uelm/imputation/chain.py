"""Chained equations on top of a mixture.

The mixture knows curves, clusters and strong ties, but a category reaches the other columns only
through its components. So each hole is drawn again from an equation of its own, which starts from
the mixture's prediction and adds a direct effect of every other column.

Draws within a range, by truncation.

A limit tells something new about a cell, so its distribution is simply cut there. A bound does
not: the values that the mean was learnt from already kept it. So a distribution that is cut at a
bound is also tilted back to its mean, as that of a truncated normal's own fit would be.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_censored
from uelm.density.belief import Mixture, cell_moments
from uelm.density.evidence import truncated_moments, truncated_quantiles
from uelm.encoding.warp import Warp
from uelm.imputation.domains import OPEN, Domain
from uelm.imputation.equations import Completed, Equation, Role, Step, residuals, truths
from uelm.imputation.mixtures import Domains, ImputationModel, pick
from uelm.imputation.subjects import Subjects

_LEAST_ROOM = 0.25  # of the truncated mean's distance from a bound: the nearest that a mean comes
_TILTING_STEPS, _LONGEST_TILT = 6, 1.5  # of Newton's method; in inverse standard deviations
_CLOSE_ENOUGH = 0.005  # standard deviations


def inside(means: Floats, spreads: Floats, ranges: Floats) -> Floats:
    """These normals' means, moved in wherever they lie beyond a bound or close to it."""
    spreads = spreads + 1e-12 * np.abs(means) + 1e-300
    return _with_room(
        means, means + spreads * truncated_moments(*(ranges - means) / spreads)[1], ranges
    )


def mean_within(
    warp: Warp, place: int, means: Floats, variances: Floats, cells: Floats, domain: Domain
) -> Floats:
    """Of holes and censored cells in their own units, given the moments of their images."""
    ranges = domain.ranges(cells)
    limits = np.where(is_censored(cells), ranges, np.array(OPEN)[:, None])
    values = warp.undo_mean(place, means, variances, limits)
    if not domain.is_cut:
        return values
    lows, highs = (warp.undo(place, means + side * np.sqrt(variances)) for side in (-1, 1))
    return inside(values, (highs - lows) / 2, ranges)


def _with_room(means: Floats, truncated: Floats, ranges: Floats) -> Floats:
    return np.asarray(means.clip(*(1 - _LEAST_ROOM) * ranges + _LEAST_ROOM * truncated))


def quantiles_within(
    odds: Floats, means: Floats, spreads: Floats, ranges: Floats, has_limit: Mask, levels: Floats
) -> Floats:
    """Of each row's mixture of normals, (n, K). ``levels`` (2, n) pick a component and a value."""
    scores, shifted = np.log(odds + 1e-300), means.copy()
    spreads = np.broadcast_to(spreads, means.shape)
    shares, centres, variances = _cut(scores, shifted, spreads, ranges)
    wanted = np.where(has_limit, centres, _with_room((odds * means).sum(axis=1), centres, ranges))
    for _ in range(_TILTING_STEPS):
        gaps = (wanted - centres) / np.sqrt(variances)
        if not len(own := np.flatnonzero(np.abs(gaps) > _CLOSE_ENOUGH)):
            break
        tilts = (gaps.clip(-_LONGEST_TILT, _LONGEST_TILT) / np.sqrt(variances))[own, None]
        moves = tilts * spreads[own] ** 2
        scores[own] += tilts * (shifted[own] + moves / 2)
        shifted[own] += moves
        shares[own], centres[own], variances[own] = _cut(
            scores[own], shifted[own], spreads[own], ranges[:, own]
        )
    chosen = np.arange(len(means)), pick(shares, levels[0])
    ends = (ranges - shifted[chosen]) / spreads[chosen]
    return np.asarray(shifted[chosen] + spreads[chosen] * truncated_quantiles(levels[1], *ends))


def _cut(
    scores: Floats, means: Floats, spreads: Floats, ranges: Floats
) -> tuple[Floats, Floats, Floats]:
    """The components' shares of what is left within the range, and its mean and variance."""
    ends = ((ranges[..., None] - means) / spreads).reshape(2, -1)
    masses, shifts, rests = truncated_moments(*ends).reshape(3, *means.shape)
    shares, centres = softmax(scores + masses, axis=1), means + spreads * shifts
    mean = (shares * centres).sum(axis=1)
    variance = (shares * (rests * spreads**2 + (centres - mean[:, None]) ** 2)).sum(axis=1)
    return shares, mean, variance + 1e-300


_SWEEPS = 4  # the mixture's joint draw leaves only weak ties to mend, and those mix at once


@dataclass(frozen=True)
class Chain:
    model: ImputationModel
    steps: tuple[Step, ...]  # without any, it is the mixture alone

    @cached_property
    def _gaussians(self) -> Mixture:
        places = [own.variable.place for own in self.steps if not own.variable.is_category]
        return self.model.mixture.gaussians.only(np.array(places, np.intp))

    def completed(self, drawn: Floats, subjects: Subjects | None) -> Completed:
        (Z, codes, _), variables = self.model.encoder(drawn), [own.variable for own in self.steps]
        members = [own.members(drawn[:, own.column]) for own in variables]
        return Completed(self.model, self._gaussians, variables, Z, codes, members, subjects)

    def draw(
        self, cells: Floats, domains: Domains, subjects: Subjects | None, rng: np.random.Generator
    ) -> Floats:
        drawn = self.model.draw(cells, domains, rng)
        self.sweep(self.completed(drawn, subjects), cells, drawn, domains, rng)
        return drawn

    def sweep(
        self,
        rows: Completed,
        cells: Floats,
        drawn: Floats,
        domains: Domains,
        rng: np.random.Generator,
        count: int = _SWEEPS,
    ) -> None:
        """Draw each hole that has an equation again, so often, into ``rows`` and ``drawn``."""
        columns, holes = [own.variable.column for own in self.steps], np.isnan(cells)
        are_tied = (holes[:, columns].sum(axis=1) > 1) | bool(rows.subjects)
        for turn in range(count):
            for k, j in enumerate(columns):
                own = np.flatnonzero(holes[:, j] & (are_tied | (not turn)))
                if len(own) and self.steps[k].equations:
                    drawn[own, j] = self._redraw(k, rows, own, cells[:, j], domains, rng)

    def _redraw(
        self,
        k: int,
        rows: Completed,
        own: Ints,
        cells: Floats,
        domains: Domains,
        rng: np.random.Generator,
    ) -> Floats:
        step, given = self.steps[k], rows.given_others(k, own)
        variable, values = step.variable, np.full(len(own), np.nan)

        def predict(role: Role) -> Floats:
            equation = step.equations[role]
            levels = self._levels(k, role, equation, rows, ~np.isnan(cells), rng)[own]
            return equation(step.offsets(role, given), rows.terms[own]) + levels

        if "choice" in step.equations:
            bins = pick(softmax(predict("choice"), axis=1), rng.random(len(own)))
            values = np.where(
                is_censored(cells[own]), np.nan, np.append(variable.points, np.nan)[bins]
            )
        if (rest := np.isnan(values)).any() and variable.is_category:
            odds = given.odds[rest] @ self.model.mixture.level_shares[variable.place].T
            odds[:, variable.points.astype(np.intp)] = 0
            values[rest] = pick(odds, rng.random(rest.sum()))
        elif rest.any():
            role: Role = "amount" if variable.rest else "mean"
            domain, warp = variable.rest or domains[variable.column], self.model.encoder.warp
            shape = step.equations[role].reshaped(step.odds(role, given), given, predict(role))
            open_cells = cells[own[rest]]
            ranges, has_limit = domain.ranges(open_cells), is_censored(open_cells)
            # The whole number at a bound gets all that is rounded to it.
            reach = ranges + np.outer([-0.5, 0.5], domain.step * ~has_limit)
            z = quantiles_within(
                shape.odds[rest],
                shape.means[rest],
                shape.spreads,
                warp.of_column(variable.place, reach),
                has_limit,
                rng.random((2, rest.sum())),
            )
            values[rest] = domain.nearest(warp.undo(variable.place, z), ranges)
        rows.put(k, own, values, given)
        return values

    def _levels(
        self,
        k: int,
        role: Role,
        equation: Equation,
        rows: Completed,
        known: Mask,
        rng: np.random.Generator | None = None,
    ) -> Floats:
        """Each row's subject's random intercept given its known cells: its mean, or a draw."""
        if not (rows.subjects and equation.level_variances.any()):
            return np.zeros((len(known), 1))
        linear = equation(self.steps[k].offsets(role, rows.given_others(k)), rows.terms)
        misses, slopes = map(
            rows.subjects.sums, residuals(role, linear, *truths(role, rows, k, known))
        )
        prior = equation.level_variances
        variances = prior / (1 + prior * slopes / equation.dispersion)
        levels = variances * misses / equation.dispersion
        return np.asarray(rng.normal(levels, np.sqrt(variances)) if rng else levels)[
            rows.subjects.of_row
        ]

    def expect(
        self, cells: Floats, domains: Domains, subjects: Subjects | None
    ) -> dict[int, Floats]:
        """For each column's holes, their means (holes,) or their levels' odds (holes, levels)."""
        (encoder, mixture), holes = (self.model.encoder, self.model.mixture), np.isnan(cells)
        belief = self.model.believe(cells, domains)
        (means, variances), shares = cell_moments(belief), mixture.responsibilities(belief)
        pairs = zip(encoder.categories.tolist(), mixture.level_shares, strict=True)
        result: dict[int, Floats] = {j: shares[holes[:, j]] @ table.T for j, table in pairs}
        variables = [own.variable for own in self.steps]
        members = [
            np.where(
                holes[:, own.column, None],
                shares @ step.bin_shares.T,
                own.members(cells[:, own.column]),
            )
            for own, step in zip(variables, self.steps, strict=True)
        ]
        codes = encoder(cells).codes
        rows = Completed(
            self.model, self._gaussians, variables, means, codes, members, subjects, variances
        )
        for k, (variable, step) in enumerate(zip(variables, self.steps, strict=True)):
            role: Role = "choice" if variable.is_category else "mean"
            if role not in step.equations or not (own := holes[:, variable.column]).any():
                continue
            equation = step.equations[role].shrunk()
            offsets = np.log(members[k][own]) if variable.is_category else rows.Z[own, k, None]
            change = equation(offsets, rows.terms[own]) - offsets
            change += self._levels(k, role, equation, rows, ~own)[own]
            if variable.is_category:
                levels = np.arange(result[variable.column].shape[1], dtype=float)
                odds = result[variable.column] * softmax(change, axis=1)[:, variable.bins(levels)]
                result[variable.column] = odds / odds.sum(axis=1, keepdims=True)
            elif not equation.is_damped:
                means[own, variable.place] += change[:, 0]
            else:
                looseness = np.minimum(variances[own, variable.place] / equation.dispersion, 1)
                means[own, variable.place] += looseness * change[:, 0]
        for place, j in enumerate(encoder.numbers.tolist()):
            moments = means[holes[:, j], place], variances[holes[:, j], place]
            result[j] = mean_within(
                encoder.warp, place, *moments, cells[holes[:, j], j], domains[j]
            )
        return result
