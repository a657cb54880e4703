"""Draws that are compatible with an analysis, so that they keep its interactions and curves.

The method is that of Bartlett, Seaman, White and Carpenter (2015), "Multiple imputation of
covariates by fully conditional specification: accommodating the substantive model". A hole in
column j has the distribution

    p(x_j | other covariates, outcome)  ∝  p(x_j | other covariates) p(outcome | covariates).

The first factor is a chain that is blind to the outcome, and the second is the analysis's model.
Visits in wide format have several outcomes. The second factor is then a product of models, each
of one outcome given the covariates and the outcomes before it.

A sweep draws some candidates for each hole from the first factor, adds the hole's present value,
and picks one of them in proportion to the second. That leaves the distribution above unchanged
however few the candidates are. The sweeps start from the imputer's ordinary draw, which has the
main effects already. So only the first of a run of sweeps visits the auxiliary columns.

A missing outcome tells nothing unless a later one is seen. If one is, it is swept like a covariate,
with candidates from its own model. Otherwise it is drawn last of all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.engine.threads import row_slices
from uelm.imputation.analysis import Analysis
from uelm.imputation.chain import Chain
from uelm.imputation.chain_fit import Weights, refit_chain
from uelm.imputation.equations import CompletedRows
from uelm.imputation.mixtures import Domains, pick
from uelm.imputation.outcomes import OutcomeModel, draw_outcome_model

_CANDIDATES = 24  # for each hole in each sweep
_SWEEPS = 4  # in a draw, and in a fit between two refits of the covariates' equations
_ROUNDS = 3  # of so many sweeps in a fit, which leave little of the start


@dataclass(frozen=True)
class Outcome:
    """An analysis, with one draw of its parameters."""

    analysis: Analysis
    model: OutcomeModel

    def draw(self, rows: Floats, domains: Domains, rng: np.random.Generator, size: int) -> Floats:
        """Draws of the outcome's cell in n completed rows, of shape (size, n).

        A row in which a term is not finite keeps its cell.
        """
        analysis = self.analysis
        j = analysis.outcome_columns[0]
        linear = analysis.predictor(self.model, rows.T) + np.zeros((size, len(rows)))
        values = self.model.draw(linear, rng)
        if analysis.family == "logistic":
            values = analysis.binary[values.astype(np.intp)]
        elif analysis.outcome[0].expression.startswith("log"):
            values = np.exp(values)
        return np.where(np.isfinite(linear), domains[j].nearest(values), rows[:, j])

    def log_likelihoods(
        self, responses: Floats, rows: Floats, j: int, candidates: Floats
    ) -> Floats:
        """The log-likelihood of n rows' responses under each of column j's candidates, (M, n).

        It is 0 where a response is missing, and -inf for a candidate at which a term is not finite.
        """
        columns = list(rows.T)
        columns[j] = candidates
        with np.errstate(all="ignore"):
            linear = self.analysis.predictor(self.model, columns) + np.zeros(candidates.shape)
            scores = self.model.log_likelihoods(responses, linear)
            scores = np.where(np.isnan(responses[0]), 0.0, scores)
            return np.where(np.isfinite(linear + scores), scores, -np.inf)

    def dimensions(self) -> Sizes:
        return {"design_columns": self.analysis.starts[-1]}

    def validate(self, sizes: Sizes) -> None:
        require(self.model.family == self.analysis.family, "the outcome's model")


@dataclass(frozen=True)
class CompatibleChain:
    """One member's two factors: a chain of the covariates alone, and the outcomes' models."""

    covariates: Chain
    outcomes: tuple[Outcome, ...]  # in the order of time

    @cached_property
    def _analyses(self) -> list[Analysis]:
        return [outcome.analysis for outcome in self.outcomes]

    @cached_property
    def _term_columns(self) -> set[int]:
        return {j for analysis in self._analyses for j in analysis.term_columns}

    def redraw(
        self, cells: Cells, drawn: Floats, domains: Domains, rng: np.random.Generator
    ) -> None:
        """Turn an ordinary draw of the cells into a compatible one, in place."""
        rows = self.covariates.completed(drawn, None)
        for sweep in range(_SWEEPS):
            self.sweep(rows, cells, drawn, domains, rng, with_auxiliary=sweep == 0)

        holes = cells.missing & self._are_redrawn(cells)[:, None]
        all_responses = _responses(self._analyses, cells, drawn)
        for outcome, responses in zip(self.outcomes, all_responses, strict=True):
            j = outcome.analysis.outcome_columns[0]
            holed = np.flatnonzero(holes[:, j] & np.isnan(responses[0]))
            if len(holed):
                [drawn[holed, j]] = outcome.draw(drawn[holed], domains, rng, size=1)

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
        """Draw the holes of the covariates once more, and of the outcomes that a seen one follows.

        ``drawn`` and its encoding ``rows`` are updated.
        """
        responses = _responses(self._analyses, cells, drawn)
        holes = np.isnan(cells.values) & self._are_redrawn(cells)[:, None]

        def choose(j: int, holed: Ints, proposed: Floats, first_outcome: int) -> None:
            candidates = np.vstack([drawn[holed, j], proposed])
            scores = np.zeros(candidates.shape)
            for v in range(first_outcome, len(self.outcomes)):
                seen = responses[v][:, holed]
                scores += self.outcomes[v].log_likelihoods(seen, drawn[holed], j, candidates)
            chances = softmax(np.maximum(scores.T, np.finfo(float).min / 2), axis=1)
            drawn[holed, j] = candidates[pick(chances, rng.random(len(holed))), range(len(holed))]

        for k, step in enumerate(self.covariates.steps):
            j = step.variable.column
            holed = np.flatnonzero(holes[:, j])
            is_due = with_auxiliary or j in self._term_columns
            if not (is_due and len(holed) and step.equations):
                continue
            given = rows.given_others(k, holed)
            proposed = self.covariates.propose(
                k, rows, holed, given, cells=cells[:, j], domains=domains, rng=rng, size=_CANDIDATES
            )
            choose(j, holed, proposed, first_outcome=0)
            rows.put(k, holed, drawn[holed, j], given)

        for v, outcome in enumerate(self.outcomes[:-1]):
            j = outcome.analysis.outcome_columns[0]
            holed = np.flatnonzero(holes[:, j] & ~np.isnan(responses[v][0]))
            if len(holed):
                proposed = outcome.draw(drawn[holed], domains, rng, size=_CANDIDATES)
                choose(j, holed, proposed, first_outcome=v + 1)

    def _are_redrawn(self, cells: Cells) -> Mask:
        """The rows that are drawn anew. The others keep their ordinary draw.

        Those have an outcome that is neither seen nor can be drawn, or a hole in a column of the
        formula that has no equation, such as an identity's total.
        """
        with_equation = {variable.column for variable in self.covariates.variables}
        without_equation = list(self._term_columns - with_equation)
        are_stuck = np.isnan(cells.values[:, without_equation]).any(axis=1)
        for analysis in self._analyses:
            outcome = cells[:, analysis.outcome_columns]
            lacking = outcome.censored if analysis.can_draw_outcome else np.isnan(outcome.values)
            are_stuck |= lacking.any(axis=1)
        return np.asarray(~are_stuck)


def _responses(analyses: Sequence[Analysis], cells: Cells, drawn: Floats) -> list[Floats]:
    """Each analysis's responses. A hole takes its drawn value if a later outcome is seen."""
    found: list[Floats] = []
    values = cells.values
    for analysis in reversed(analyses):
        if found:
            values = np.where(np.isnan(found[0][0])[:, None], cells.values, drawn)
        found.insert(0, analysis.responses(values))
    return found


def fit_compatible_chain(
    analyses: Sequence[Analysis],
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
    mixture is the member's own, with the outcomes integrated out.
    """
    chunks = row_slices(len(cells), chain.model.rows_at_once)
    drawn = np.vstack([chain.draw(cells[chunk], domains, None, rng) for chunk in chunks])
    outcome_columns = {j for analysis in analyses for j in analysis.outcome_columns}
    steps = tuple(step for step in chain.steps if step.variable.column not in outcome_columns)
    covariates = Chain(chain.model, steps)
    rows = covariates.completed(drawn, None)
    analyses = [analysis.with_auxiliary(covariates.variables) for analysis in analyses]

    def draw_outcomes() -> tuple[Outcome, ...]:
        return tuple(
            _draw_outcome(analysis, drawn, responses, weights.given, rng)
            for analysis, responses in zip(
                analyses, _responses(analyses, cells, drawn), strict=True
            )
        )

    with_holes = np.flatnonzero(np.isnan(cells.values).any(axis=0))
    holed = [k for k, step in enumerate(steps) if step.variable.column in with_holes]
    for _ in range(_ROUNDS if holed else 0):
        covariates = refit_chain(covariates, holed, rows, weights)
        for sweep in range(_SWEEPS):
            member = CompatibleChain(covariates, draw_outcomes())
            member.sweep(rows, cells, drawn, domains, rng, with_auxiliary=sweep == 0)
    covariates = refit_chain(covariates, range(len(steps)), rows, weights)
    return CompatibleChain(covariates, draw_outcomes())


def _draw_outcome(
    analysis: Analysis, drawn: Floats, responses: Floats, weights: Floats, rng: np.random.Generator
) -> Outcome:
    """Draw the analysis's parameters, given those of the completed rows that have a response."""
    blocks = [term.design(drawn) for term in analysis.all_terms]
    design = np.hstack([np.empty((len(drawn), 0)), *blocks])
    counted = np.isfinite(design).all(axis=1) & ~np.isnan(responses[0])
    model = draw_outcome_model(
        analysis.family,
        design[counted],
        responses[:, counted],
        n_auxiliary=sum(term.width for term in analysis.auxiliary),
        weights=weights[counted],
        rng=rng,
    )
    return Outcome(analysis, model)
