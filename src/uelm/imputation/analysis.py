"""The model that a user will fit to the draws: its family, its outcome and its terms.

`uelm.imputation.compatible` makes draws that suit it. For that, the model also gets a main effect
of each *auxiliary* column, which the formula leaves out, since such a column may tell about the
outcome or about which cells are missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats
from uelm.columns.schema import Schema
from uelm.imputation.domains import FEWEST_ROWS
from uelm.imputation.formula import Columns, Factor, Term, column_factor, parse_formula
from uelm.imputation.outcomes import Family, OutcomeModel
from uelm.imputation.variables import Variable
from uelm.messages import InputError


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
        """Add a main effect of each variable that no term names yet."""
        named = {j for term in self.all_terms for j in term.columns}
        factors = [
            column_factor(variable.column, variable.points if variable.is_category else None)
            for variable in variables
            if variable.column not in named and (len(variable.points) or not variable.is_category)
        ]
        return replace(self, auxiliary=(*self.auxiliary, *(Term((each,)) for each in factors)))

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
