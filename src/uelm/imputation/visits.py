"""Draw a study's visits as in wide format, with one row for each subject.

Many subjects that share a few times are no log: each visit has its own mean, spread and effect of
the treatment, which no dynamics that hold at all times can keep. So their draws come from a second
ensemble, over the wide table that `uelm.imputation.schedule` makes. Best guesses, and a subject's
further rows in one visit's window, are left to the gap filler.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.density.points import golden_fractions
from uelm.imputation.analysis import Analysis
from uelm.imputation.delta import shifted
from uelm.imputation.domains import FEWEST_ROWS
from uelm.imputation.ensemble import DrawKey, ImputationEnsemble
from uelm.imputation.formula import Term
from uelm.imputation.identities import Identities
from uelm.imputation.schedule import Schedule
from uelm.logs.clock import Stamps
from uelm.messages import InputError

_FEWEST_SUBJECTS = 1.5  # for each column in wide format
_MOST_COLUMNS = 300  # in wide format, whose time grows as their square


def most_wide_columns(n_subjects: int) -> int:
    """The number of columns at which wide format is of no more use."""
    return min(math.ceil(n_subjects / _FEWEST_SUBJECTS), _MOST_COLUMNS)


def wide_share(schedule: Schedule, stamps: Stamps) -> float:
    """The share of the draws that are made in wide format. The gap filler makes the others.

    It changes gradually, so that no pooled result jumps when a study gains a subject or a visit.
    It is 1 up to half the most columns, and falls to 0 at all of them. It also falls to 0 as the
    punctual rows fall from three quarters to a half, which times with no schedule reach by chance.
    """
    most_columns = most_wide_columns(len(np.unique(stamps.series)))
    by_size = 2 * (1 - len(schedule.sources) / most_columns)
    by_punctuality = 4 * schedule.punctuality(stamps) - 2
    return float(np.clip(min(by_size, by_punctuality), 0, 1))


def analyses_by_visit(
    analysis: Analysis, schedule: Schedule, long: Floats, grid: Ints, time: int
) -> list[Analysis]:
    """An analysis of the ``long`` table as analyses of the wide one, in the order of time.

    Each visit's outcome gets the terms at that visit, with coefficients of its own. Its auxiliary
    terms are the earlier visits' outcomes and terms, which carry the ties among a subject's rows.
    An outcome that is a trait has one analysis, with the terms of all visits. ``time`` is the
    long table's column of times.
    """
    named = {*analysis.outcome_columns, *analysis.term_columns}
    if named - {time, *schedule.places(0)} or time in analysis.outcome_columns:
        problem = "cannot name the subjects, nor have the time as its outcome"
        raise InputError(problem, "leave the subjects' random effects out", option="analysis")
    is_of_traits = set(analysis.outcome_columns) <= set(schedule.traits.tolist())
    if not is_of_traits and analysis.family == "cox":
        problem = "needs a time and an event that are the same in all of a subject's rows"
        raise InputError(problem, option="analysis")

    wide = schedule.widen(long, grid)
    analyses = []
    for visit, rows in enumerate(grid.T):
        texts = _column_texts(schedule.places(visit), wide)
        texts[time] = f"({np.median(long[rows[rows >= 0], time])})"
        analyses.append(_substituted(analysis, texts))
    if is_of_traits:
        terms = [term for at_visit in analyses for term in at_visit.terms]
        return [replace(analyses[0], terms=_distinct(terms))]

    chained = []
    earlier: list[Term] = []
    for at_visit in analyses:
        if at_visit.outcome_columns:
            responses = at_visit.responses(wide)[0]
            if np.count_nonzero(~np.isnan(responses)) >= FEWEST_ROWS:
                auxiliary = _distinct([*at_visit.terms, *earlier])[len(at_visit.terms) :]
                chained.append(replace(at_visit, auxiliary=auxiliary))
                earlier += [*at_visit.terms, Term(at_visit.outcome)]
    if not chained:
        problem = f"needs an outcome that varies among at least {FEWEST_ROWS} subjects at a visit"
        raise InputError(problem, option="analysis")
    return chained


def _column_texts(places: dict[int, int], wide: Floats) -> dict[int, str]:
    """What stands for each long column at one visit: its wide column, or its only value there.

    A column that the visit never has is left out.
    """
    texts = {}
    for j, place in places.items():
        values = np.unique(wide[~np.isnan(wide[:, place]), place])
        if len(values):
            texts[j] = f"x{place}" if len(values) > 1 else f"({values[0]})"
    return texts


def _substituted(analysis: Analysis, texts: dict[int, str]) -> Analysis:
    """The analysis over these texts, less any term or outcome that names another column."""
    terms = [
        Term(tuple(factor.substituted(texts) for factor in term.factors))
        for term in analysis.terms
        if term.columns <= texts.keys()
    ]
    has_outcome = set(analysis.outcome_columns) <= texts.keys()
    outcome = tuple(factor.substituted(texts) for factor in analysis.outcome if has_outcome)
    return replace(analysis, outcome=outcome, terms=_distinct(terms))


def _distinct(terms: list[Term]) -> tuple[Term, ...]:
    """The terms in their order, without repeats and without those that name no column."""
    by_text = {
        tuple((factor.expression, len(factor.levels)) for factor in term.factors): term
        for term in terms
        if term.columns
    }
    return tuple(by_text.values())


@dataclass(frozen=True)
class WideImputer:
    """The ensemble and the identities of the wide table."""

    schema: Schema
    ensemble: ImputationEnsemble
    identities: tuple[Identities, ...]

    def draw(self, cells: Cells, key: DrawKey) -> Floats:
        domains = self.ensemble.domains
        reach = self.ensemble.reach
        deduced = cells.values.copy()
        for identities in self.identities:
            identities.deduce(deduced, domains, reach)
        known = cells.with_values(deduced)
        drawn = self.ensemble.draw(known, key)
        for identities in self.identities:
            identities.enforce(known, drawn, domains, reach=reach, is_drawn=True)
        return drawn

    def dimensions(self) -> Sizes:
        return {"columns": len(self.schema.columns)}

    def validate(self, sizes: Sizes) -> None:
        self.ensemble.validate_against(self.schema, self.identities, has_subjects=False)


@dataclass(frozen=True)
class Visits:
    """Draws and shifts a long table's cells by way of wide format."""

    schedule: Schedule
    wide: WideImputer
    share: float  # of the draws, that are made in wide format

    def draw(self, cells: Cells, stamps: Stamps, key: DrawKey) -> Cells:
        """The cells, with draws in the holes of the rows that keep the schedule.

        They stay holes in a draw that is the gap filler's.
        """
        if golden_fractions(key.draw) >= self.share:
            return cells
        schedule = self.schedule
        grid = schedule.grid(stamps)
        drawn = self.wide.draw(schedule.widen_cells(cells, grid), key)
        long = schedule.lengthen(drawn, grid, cells.shape)
        return cells.with_values(np.where(np.isnan(cells.values), long, cells.values))

    def shifted(
        self, drawn: Floats, holes: Mask, shifts: Floats, stamps: Stamps, key: DrawKey
    ) -> Floats:
        """Shift the holes, so that later visits follow. Other cells are NaN.

        A visit that has no row counts as holes with no shift.
        """
        schedule = self.schedule
        grid = schedule.grid(stamps)
        wide = shifted(
            self.wide.ensemble,
            np.nan_to_num(schedule.widen(drawn, grid)),
            schedule.widen(holes, grid, 1) > 0,
            schedule.widen(shifts, grid, 0),
            key,
        )
        wide[:, [not column.is_used for column in self.wide.schema.columns]] = np.nan
        return np.where(holes, schedule.lengthen(wide, grid, drawn.shape), np.nan)

    def validate_against(self, long: Schema) -> None:
        """Require that each wide column is empty, or has the labels of its long one."""
        sources = self.schedule.sources.tolist()
        columns = self.wide.schema.columns
        require(len(sources) == len(columns) and len(self.schedule.times), "the visits' columns")
        for j, column in zip(sources, columns, strict=True):
            require(not column.is_used or column.levels == long.columns[j].levels, "a visit")
