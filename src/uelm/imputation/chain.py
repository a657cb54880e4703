"""Chained equations on top of a mixture: one member of the imputer.

The mixture knows curves, clusters and strong ties, but a category reaches the other columns only
through its components. So after the mixture has drawn a row's holes jointly, each hole is drawn
again from an equation of its own, as in fully conditional specification (van Buuren, 2007). The
equation starts from the mixture's prediction and adds a direct effect of every other column.
Unlike in mice, the equations are not refitted between sweeps: the uncertainty of their parameters
comes from each member's bootstrap weights.

`Chain` makes the draws and the best guesses. In shapes, n counts rows.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax

from uelm._shapes import Sizes, require, within
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.density.belief import Mixture, cell_moments
from uelm.imputation.domains import Domain
from uelm.imputation.equations import (
    CompletedRows,
    Conditional,
    Equation,
    Role,
    Step,
    residuals_and_slopes,
)
from uelm.imputation.mixtures import Domains, ImputationModel, pick
from uelm.imputation.ranges import means_in_units, quantiles_within
from uelm.imputation.subjects import Subjects
from uelm.imputation.variables import Variable, term_owners

_SWEEPS = 4  # the mixture's joint draw leaves only weak ties to mend, and those mix at once
_CANDIDATES = 48  # for each hole of a tilted variable


@dataclass(frozen=True)
class Chain:
    """A mixture, and a step with the equations of each variable. ``k`` always indexes the steps."""

    model: ImputationModel
    steps: tuple[Step, ...]  # without any, the chain is the mixture alone

    @property
    def variables(self) -> list[Variable]:
        return [step.variable for step in self.steps]

    @cached_property
    def _gaussians(self) -> Mixture:
        """The mixture's marginal distribution of the numbers that have a step."""
        places = [variable.place for variable in self.variables if not variable.is_category]
        return self.model.mixture.gaussians.only(np.array(places, np.intp))

    def completed(self, drawn: Floats, subjects: Subjects | None) -> CompletedRows:
        """Encode rows whose holes have been drawn, for the equations to read."""
        Z, codes, _ = self.model.encoder(Cells(drawn))
        variables = self.variables
        return CompletedRows(
            self.model,
            self._gaussians,
            variables,
            Z=Z.values,
            codes=codes,
            indicators=[variable.indicators(drawn[:, variable.column]) for variable in variables],
            subjects=subjects,
        )

    def draw(
        self, cells: Cells, domains: Domains, subjects: Subjects | None, rng: np.random.Generator
    ) -> Floats:
        """One imputation of the cells: the mixture's joint draw, and then the equations' sweeps."""
        drawn = self.model.draw(cells, domains, rng)
        self.sweep(self.completed(drawn, subjects), cells, drawn, domains, rng)
        return drawn

    def sweep(
        self,
        rows: CompletedRows,
        cells: Cells,
        drawn: Floats,
        domains: Domains,
        rng: np.random.Generator,
        *,
        n_sweeps: int = _SWEEPS,
    ) -> None:
        """Visit the variables in turn, and draw their holes again given all the other cells.

        ``cells`` still has its holes. ``drawn`` is the current imputation and ``rows`` is its
        encoding; both are updated in place.
        """
        columns = [variable.column for variable in self.variables]
        holes = np.isnan(cells.values)
        # A hole that depends on no other hole needs only one draw.
        are_tied = (holes[:, columns].sum(axis=1) > 1) | bool(rows.subjects)
        for sweep in range(n_sweeps):
            for k, j in enumerate(columns):
                holed = np.flatnonzero(holes[:, j] if sweep == 0 else holes[:, j] & are_tied)
                if len(holed) and self.steps[k].equations:
                    given = rows.given_others(k, holed)
                    [drawn[holed, j]] = self.propose(
                        k, rows, holed, given, cells=cells[:, j], domains=domains, rng=rng
                    )
                    rows.put(k, holed, drawn[holed, j], given)

    def propose(
        self,
        k: int,
        rows: CompletedRows,
        holed: Ints,
        given: Conditional,
        *,
        cells: Cells,
        domains: Domains,
        rng: np.random.Generator,
        size: int = 1,
    ) -> Floats:
        """Draws of variable k in the rows ``holed``, of shape (size, holes).

        ``cells`` is the variable's whole column, with its holes, and ``given`` is what the mixture
        says of the holes. With a tilt, the equations' draws are candidates, among which it picks.
        """
        step = self.steps[k]
        draw = partial(self._untilted, k, rows, holed, given, cells=cells, domains=domains, rng=rng)
        if not step.tilt:
            return draw(size=size)
        candidates = draw(size=_CANDIDATES)
        terms = rows.terms[holed]
        log_factors = step.tilt.log_factors(candidates.T, step.means(given, terms), terms)
        chosen = pick(softmax(log_factors, axis=1), rng.random((size, len(holed))))
        return np.take_along_axis(candidates, chosen, axis=0)

    def _untilted(
        self,
        k: int,
        rows: CompletedRows,
        holed: Ints,
        given: Conditional,
        *,
        cells: Cells,
        domains: Domains,
        rng: np.random.Generator,
        size: int,
    ) -> Floats:
        """Draws from variable k's equations alone, with the arguments of `propose`.

        The draw has two parts. A logistic equation first picks a bin: a label, a grade or a point
        mass, which settles the value, or else "the rest". A cell among the rest then gets a rare
        label or a number.
        """
        step = self.steps[k]
        variable = step.variable

        def predict(role: Role) -> Floats:
            equation = step.equations[role]
            known = ~np.isnan(cells.values)
            intercepts = self._random_intercepts(k, role, equation, rows, known=known, rng=rng)
            return equation(step.offsets(role, given), rows.terms[holed]) + intercepts[holed]

        values = np.full((size, len(holed)), np.nan)
        if "choice" in step.equations:
            bins = pick(softmax(predict("choice"), axis=1), rng.random(values.shape))
            bin_values = np.append(variable.points, np.nan)
            values = np.where(cells[holed].censored, np.nan, bin_values[bins])

        rest = np.isnan(values).any(axis=0)
        if not rest.any():
            return values
        others: Floats | Ints
        if variable.is_category:
            level_shares = self.model.mixture.level_shares[variable.place]
            chances = given.probabilities[rest] @ level_shares.T
            chances[:, variable.points.astype(np.intp)] = 0
            others = pick(chances, rng.random((size, rest.sum())))
        else:
            role: Role = "amount" if variable.rest else "mean"
            predictive = step.equations[role].predictive(
                step.component_probabilities(role, given), given, predict(role)
            )
            domain = variable.rest or domains[variable.column]
            levels = rng.random((2, size, rest.sum()))
            others = self._draw_numbers(
                variable.place, predictive.where(rest), cells[holed[rest]], domain, levels
            )
        values[:, rest] = np.where(np.isnan(values[:, rest]), others, values[:, rest])
        return values

    def _draw_numbers(
        self,
        place: int,
        predictive: Conditional,
        cells: Cells,
        domain: Domain,
        levels: Floats,
    ) -> Floats:
        """Possible values for n holes or censored cells, from uniform ``levels`` (2, draws, n)."""
        warp = self.model.encoder.warp
        ranges = domain.ranges(cells)
        has_limit = cells.censored
        # The whole number at a bound gets all that is rounded to it.
        unrounded = ranges + np.outer([-0.5, 0.5], np.where(has_limit, 0.0, domain.step))
        z = quantiles_within(
            predictive.probabilities,
            predictive.means,
            predictive.spreads,
            ranges=warp.of_column(place, unrounded),
            has_limit=has_limit,
            levels=levels,
        )
        return domain.nearest(warp.undo(place, z), ranges)

    def _random_intercepts(
        self,
        k: int,
        role: Role,
        equation: Equation,
        rows: CompletedRows,
        *,
        known: Mask,
        rng: np.random.Generator | None = None,
    ) -> Floats:
        """The random intercept of each row's subject, (n, outputs), given its known cells.

        With the intercepts' variance t, the dispersion s, and the sums r and w of the subject's
        residuals and slopes, the posterior is normal with the variance v = t / (1 + t w / s) and
        the mean v r / s. For a number that mean is the best linear unbiased predictor, and for a
        choice it is one Newton step from zero. With ``rng`` the intercept is drawn, and without it
        the mean is returned.
        """
        if not (rows.subjects and equation.level_variances.any()):
            return np.zeros((len(known), 1))
        linear = equation(self.steps[k].offsets(role, rows.given_others(k)), rows.terms)
        responses, counted = rows.responses(role, k, known)
        residuals, slopes = residuals_and_slopes(role, linear, responses, counted)
        prior = equation.level_variances
        variances = prior / (1 + prior * rows.subjects.sums(slopes) / equation.dispersion)
        intercepts = variances * rows.subjects.sums(residuals) / equation.dispersion
        if rng:
            intercepts = rng.normal(intercepts, np.sqrt(variances))
        return np.asarray(intercepts)[rows.subjects.of_row]

    def expect(
        self, cells: Cells, domains: Domains, subjects: Subjects | None
    ) -> dict[int, Floats]:
        """The best guesses for the holes, by column.

        A number gets its holes' means, of shape (holes,), and a category its levels' probabilities,
        (holes, levels). Nothing is drawn: the mixture gives its expectations, and each equation,
        shrunk toward the mixture, corrects them once.
        """
        encoder = self.model.encoder
        mixture = self.model.mixture
        holes = np.isnan(cells.values)
        belief = self.model.believe(cells, domains)
        means, variances = cell_moments(belief)
        responsibilities = mixture.responsibilities(belief)
        guesses: dict[int, Floats] = {}
        for j, level_shares in zip(encoder.categories.tolist(), mixture.level_shares, strict=True):
            guesses[j] = responsibilities[holes[:, j]] @ level_shares.T

        rows = CompletedRows(
            self.model,
            self._gaussians,
            self.variables,
            Z=means,
            codes=encoder(cells).codes,
            indicators=[
                step.expected_indicators(cells.values, responsibilities) for step in self.steps
            ],
            subjects=subjects,
            variances=variances,
        )
        for k, step in enumerate(self.steps):
            variable = step.variable
            role: Role = "choice" if variable.is_category else "mean"
            holed = holes[:, variable.column]
            if role not in step.equations or not holed.any():
                continue
            equation = step.equations[role].shrunk()
            if variable.is_category:
                offsets = np.log(rows.indicators[k][holed])
            else:
                offsets = rows.Z[holed, k, None]
            change = equation(offsets, rows.terms[holed]) - offsets
            change += self._random_intercepts(k, role, equation, rows, known=~holed)[holed]
            if variable.is_category:
                guesses[variable.column] = _reweighted(variable, guesses[variable.column], change)
            elif equation.is_damped:
                damping = np.minimum(variances[holed, variable.place] / equation.dispersion, 1)
                means[holed, variable.place] += damping * change[:, 0]
            else:
                means[holed, variable.place] += change[:, 0]

        for place, j in enumerate(encoder.numbers.tolist()):
            holed = holes[:, j]
            guesses[j] = means_in_units(
                encoder.warp,
                place,
                means[holed, place],
                variances[holed, place],
                cells=cells[holed, j],
                domain=domains[j],
            )
        return guesses

    def dimensions(self) -> Sizes:
        return {"components": self.model.mixture.gaussians.weights.size}

    def validate(self, sizes: Sizes) -> None:
        are_categories = [variable.is_category for variable in self.variables]
        require(are_categories == sorted(are_categories), "the equations' order")
        encoder = self.model.encoder
        for variable in self.variables:
            columns = encoder.categories if variable.is_category else encoder.numbers
            is_placed = 0 <= variable.place < len(columns)
            require(
                is_placed and columns[variable.place] == variable.column, "an equation's column"
            )

    def validate_against(self, schema: Schema, domains: Domains, has_subjects: bool) -> None:
        """Require that the mixture and the equations suit the imputer's columns and subjects."""
        encoder = self.model.encoder
        require({*encoder.numbers, *encoder.categories} <= domains.keys(), "a mixture's column")
        n_levels = [len(schema.columns[j].levels) for j in encoder.categories]
        require(self.model.mixture.n_levels.tolist() == n_levels, "the levels' shares")
        n_terms = len(term_owners(self.variables, has_subjects))
        for step in self.steps:
            if step.tilt:
                require(within(step.tilt.predictors, 0, n_terms), "a tilt's terms")
            for equation in step.equations.values():
                require(len(equation.coefficients) == n_terms, "Equation.coefficients")


def _reweighted(variable: Variable, probabilities: Floats, change: Floats) -> Floats:
    """A category's probabilities (n, levels) after this change (n, bins) of its bins' logits."""
    levels = np.arange(probabilities.shape[1], dtype=float)
    weights = probabilities * softmax(change, axis=1)[:, variable.bins(levels)]
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
