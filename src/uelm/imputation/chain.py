"""Chained equations on top of a mixture.

The mixture knows curves, clusters and strong ties, but a category reaches the other columns only
through its components. So each hole is drawn again from an equation of its own, which starts from
the mixture's prediction and adds a direct effect of every other column.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_censored
from uelm.density.belief import cell_moments
from uelm.density.mixture import Mixture
from uelm.imputation.completed import Completed
from uelm.imputation.equations import Equation, Role, Step, residuals, truths
from uelm.imputation.mixtures import Domains, ImputationModel, pick
from uelm.imputation.ranges import mean_within, quantiles_within
from uelm.imputation.subjects import Subjects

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
