"""Draws that are compatible with an analysis, so that they keep its interactions and curves.

The method is that of Bartlett, Seaman, White and Carpenter (2015), "Multiple imputation of
covariates by fully conditional specification: accommodating the substantive model". A hole in
column j has the distribution

    p(x_j | other covariates, outcome)  ∝  p(x_j | other covariates) p(outcome | covariates).

The first factor is a chain that is blind to the outcome, and the second is the analysis's model.
That model also gets a main effect of each *auxiliary* column, which the formula leaves out, since
such a column may tell about the outcome or about which cells are missing.

A sweep draws some candidates for each hole from the first factor, adds the hole's present value,
and picks one of them in proportion to the second. That leaves the distribution above unchanged
however few the candidates are. The sweeps start from the imputer's ordinary draw, which has the
main effects already. So only the first of a run of sweeps visits the auxiliary columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.special import softmax

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.engine.threads import row_slices
from uelm.imputation.chain import Chain
from uelm.imputation.chain_fit import Weights, refit_chain
from uelm.imputation.domains import FEWEST_ROWS
from uelm.imputation.equations import CompletedRows, Variable
from uelm.imputation.formula import Columns, Factor, Term, column_factor, parse_formula
from uelm.imputation.mixtures import Domains, pick
from uelm.imputation.outcomes import Family, OutcomeModel, draw_outcome_model
from uelm.messages import InputError

_CANDIDATES = 24  # for each hole in each sweep
_SWEEPS = 4  # in a draw, and in a fit between two refits of the covariates' equations
_ROUNDS = 3  # of so many sweeps in a fit, which leave little of the start


@dataclass(frozen=True)
class Analysis:
    """The model that the user will fit, over the table's columns."""

    family: Family
    outcome: tuple[Factor, ...]  # the response, or else the time and the event
    # The two values of a binary response or of an event, rising; empty for a linear model.
    binary: Annotated[Floats, Finite("binary_values")]
    terms: tuple[Term, ...]
    auxiliary: tuple[Term, ...] = ()

    @cached_property
    def outcome_columns(self) -> list[int]:
        return sorted({j for factor in self.outcome for j in factor.columns})

    @cached_property
    def term_columns(self) -> set[int]:
        return {j for term in self.terms for j in term.columns}

    @cached_property
    def all_terms(self) -> list[Term]:
        return [*self.terms, *self.auxiliary]

    @cached_property
    def starts(self) -> list[int]:
        """Where each term's coefficients start, and last their number."""
        return [0, *np.cumsum([term.width for term in self.all_terms], dtype=int).tolist()]

    @property
    def can_draw_outcome(self) -> bool:
        """Whether a response tells the outcome's cell, being that cell or its logarithm."""
        j = self.outcome_columns[0]
        expressions = [f"x{j}", f"log(x{j})"] if self.family == "linear" else [f"x{j}"]
        return self.family != "cox" and self.outcome[0].expression in expressions

    def with_auxiliary(self, variables: Sequence[Variable]) -> "Analysis":
        """Add a main effect of each variable that the formula does not name."""
        named = {*self.outcome_columns, *self.term_columns}
        factors = [
            column_factor(variable.column, variable.points if variable.is_category else None)
            for variable in variables
            if variable.column not in named and (len(variable.points) or not variable.is_category)
        ]
        return replace(self, auxiliary=tuple(Term((factor,)) for factor in factors))

    def responses(self, cells: Floats) -> Floats:
        """The outcome's factors, of shape (1 or 2, n), with NaN where a row does not tell them."""
        responses = np.array([factor(cells.T) for factor in self.outcome])
        if self.family != "linear":
            responses[-1] = responses[-1] >= self.binary[-1]
        is_unknown = np.isnan(cells[:, self.outcome_columns]).any(axis=1)
        return np.where(is_unknown | ~np.isfinite(responses).all(axis=0), np.nan, responses)

    def predictor(self, model: OutcomeModel, columns: Columns) -> Floats:
        """The linear predictor, in the shape to which the terms' columns broadcast."""
        total = np.asarray(model.intercept)
        for term, start in zip(self.all_terms, self.starts, strict=False):
            index, product = term(columns)
            total = total + model.coefficients[start + index] * product
        return total

    def dimensions(self) -> Sizes:
        return {"binary_values": 0 if self.family == "linear" else 2}

    def validate(self, sizes: Sizes) -> None:
        require(len(self.outcome) == 1 + (self.family == "cox"), "the analysis's outcome")
        require(all(factor.columns for factor in self.outcome), "the analysis's outcome")


def read_analysis(formula: str, schema: Schema, cells: Floats) -> Analysis:
    """The analysis that a formula describes. An outcome of two values makes it logistic."""
    outcome, terms = parse_formula(formula, schema, cells)
    analysis = Analysis("linear", tuple(outcome), np.empty(0), tuple(terms))
    has_columns = all(factor.columns for factor in outcome)
    responses = analysis.responses(cells)[-1] if has_columns else np.empty(0)
    seen = responses[~np.isnan(responses)]
    values = np.unique(seen)
    if len(outcome) == 2 and len(seen) >= FEWEST_ROWS:
        if values.tolist() == [1]:
            values = np.array([0.0, 1.0])  # no time is censored
        if len(values) != 2:
            problem = f"needs an event with two values, and it has {len(values)}"
            remedy = "name the event, as in Surv(days, status == 2)"
            raise InputError(problem, remedy, option="analysis")
        return replace(analysis, family="cox", binary=values)
    if len(seen) < FEWEST_ROWS or len(values) < 2:
        problem = f"needs an outcome that varies, and is seen in at least {FEWEST_ROWS} rows"
        raise InputError(problem, option="analysis")
    return replace(analysis, family="logistic", binary=values) if len(values) == 2 else analysis


@dataclass(frozen=True)
class CompatibleChain:
    """One member's two factors: a chain of the covariates alone, and the outcome's model."""

    analysis: Analysis
    covariates: Chain
    model: OutcomeModel

    def redraw(
        self, cells: Cells, drawn: Floats, domains: Domains, rng: np.random.Generator
    ) -> None:
        """Turn an ordinary draw of the cells into a compatible one, in place."""
        rows = self.covariates.completed(drawn, None)
        for sweep in range(_SWEEPS):
            self.sweep(rows, cells, drawn, domains, rng, with_auxiliary=sweep == 0)

        j = self.analysis.outcome_columns[0]
        holed = np.flatnonzero(cells.missing[:, j] & self._are_redrawn(cells))
        if len(holed) and self.analysis.can_draw_outcome:
            linear = self.analysis.predictor(self.model, drawn[holed].T) + np.zeros(len(holed))
            values = self.model.draw(linear, rng)
            if self.model.family == "logistic":
                values = self.analysis.binary[values.astype(np.intp)]
            elif self.analysis.outcome[0].expression.startswith("log"):
                values = np.exp(values)
            drawn[holed, j] = np.where(
                np.isfinite(linear), domains[j].nearest(values), drawn[holed, j]
            )

    def sweep(
        self,
        rows: CompletedRows,
        cells: Cells,
        drawn: Floats,
        domains: Domains,
        rng: np.random.Generator,
        *,
        with_auxiliary: bool,
    ) -> None:
        """Draw each covariate's holes once more. ``drawn`` and its encoding ``rows`` are updated.

        Where the outcome is missing, all candidates are equally likely.
        """
        analysis = self.analysis
        responses = analysis.responses(cells.values)
        holes = np.isnan(cells.values) & self._are_redrawn(cells)[:, None]
        for k, step in enumerate(self.covariates.steps):
            j = step.variable.column
            holed = np.flatnonzero(holes[:, j])
            is_due = with_auxiliary or j in analysis.term_columns
            if not (is_due and len(holed) and step.equations):
                continue
            given = rows.given_others(k, holed)
            proposed = self.covariates.propose(
                k, rows, holed, given, cells=cells[:, j], domains=domains, rng=rng, size=_CANDIDATES
            )
            candidates = np.vstack([drawn[holed, j], proposed])

            columns = list(drawn[holed].T)
            columns[j] = candidates
            with np.errstate(all="ignore"):  # a candidate may be one that has no logarithm
                linear = analysis.predictor(self.model, columns) + np.zeros(candidates.shape)
                scores = self.model.log_likelihoods(responses[:, holed], linear)
            scores = np.where(np.isnan(responses[0, holed]), 0.0, scores)
            scores = np.where(np.isfinite(linear + scores), scores, np.finfo(float).min / 2)
            chosen = pick(softmax(scores.T, axis=1), rng.random(len(holed)))
            drawn[holed, j] = candidates[chosen, np.arange(len(holed))]
            rows.put(k, holed, drawn[holed, j], given)

    def _are_redrawn(self, cells: Cells) -> Mask:
        """The rows that are drawn anew. The others keep their ordinary draw.

        Those have an outcome that is neither seen nor can be drawn, or a hole in a column of the
        formula that has no equation, such as an identity's total.
        """
        analysis = self.analysis
        with_equation = {variable.column for variable in self.covariates.variables}
        without_equation = analysis.term_columns - with_equation
        outcome = cells[:, analysis.outcome_columns]
        is_lacking = outcome.censored if analysis.can_draw_outcome else np.isnan(outcome.values)
        is_stuck = np.isnan(cells.values[:, list(without_equation)])
        return np.asarray(~(is_lacking.any(axis=1) | is_stuck.any(axis=1)))

    def dimensions(self) -> Sizes:
        return {"design_columns": self.analysis.starts[-1]}

    def validate(self, sizes: Sizes) -> None:
        require(self.model.family == self.analysis.family, "the outcome's model")


def fit_compatible_chain(
    analysis: Analysis,
    chain: Chain,
    cells: Cells,
    *,
    domains: Domains,
    weights: Weights,
    rng: np.random.Generator,
) -> CompatibleChain:
    """Learn both factors by data augmentation, starting from an ordinary member's draw.

    Whether a covariate is missing may depend on the outcome, so its equation cannot be learnt from
    the rows where it is seen. It is learnt from all rows as they are completed at the time. The
    mixture is the member's own, with the outcome integrated out.
    """
    chunks = row_slices(len(cells), chain.model.rows_at_once)
    drawn = np.vstack([chain.draw(cells[chunk], domains, None, rng) for chunk in chunks])
    responses = analysis.responses(cells.values)
    outcome = analysis.outcome_columns
    steps = tuple(step for step in chain.steps if step.variable.column not in outcome)
    covariates = Chain(chain.model, steps)
    rows = covariates.completed(drawn, None)

    def draw_model() -> OutcomeModel:
        blocks = [term.design(drawn) for term in analysis.all_terms]
        design = np.hstack([np.empty((len(drawn), 0)), *blocks])
        counted = np.isfinite(design).all(axis=1) & ~np.isnan(responses[0])
        return draw_outcome_model(
            analysis.family,
            design[counted],
            responses[:, counted],
            n_auxiliary=sum(term.width for term in analysis.auxiliary),
            weights=weights.given[counted],
            rng=rng,
        )

    with_holes = np.flatnonzero(np.isnan(cells.values).any(axis=0))
    holed = [k for k, step in enumerate(steps) if step.variable.column in with_holes]
    for _ in range(_ROUNDS if holed else 0):
        covariates = refit_chain(covariates, holed, rows, weights)
        for sweep in range(_SWEEPS):
            member = CompatibleChain(analysis, covariates, draw_model())
            member.sweep(rows, cells, drawn, domains, rng, with_auxiliary=sweep == 0)
    covariates = refit_chain(covariates, range(len(steps)), rows, weights)
    return CompatibleChain(analysis, covariates, draw_model())
