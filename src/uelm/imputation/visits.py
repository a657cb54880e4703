"""Draw a study's visits as in wide format, with one row for each subject.

Many subjects that share a few times are no log: each visit has its own mean, spread and effect of
the treatment, which no dynamics that hold at all times can keep. So their draws come from a second
ensemble. Its columns are the traits, and then the measures of each visit in turn. Best guesses, and
rows at other times, are left to the gap filler.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Finite, Indices, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Column, Schema
from uelm.imputation.delta import shifted
from uelm.imputation.ensemble import DrawKey, ImputationEnsemble
from uelm.imputation.identities import Identities
from uelm.logs.clock import Stamps

_LEAST_ATTENDANCE = (
    0.25  # the share of the subjects that have a row at a time, for it to be a visit
)
_SUBJECTS_PER_COLUMN = 2  # in wide format, at least
_MOST_COLUMNS = 200


@dataclass(frozen=True)
class Schedule:
    """The visits' times, and the columns of the long table that the wide one is made of.

    A *grid*, of shape (subjects, visits), holds each visit's row in the long table, or -1.
    """

    times: Annotated[Floats, Finite("visits")]  # rising
    traits: Annotated[Ints, Indices("visit_traits", into="columns")]
    measures: Annotated[Ints, Indices("measures", into="columns")]

    @property
    def sources(self) -> Ints:
        """For each wide column, the long one that it comes from."""
        return np.concatenate([self.traits, np.tile(self.measures, len(self.times))])

    def grid(self, stamps: Stamps) -> Ints:
        """The grid of the subjects that have a visit. Of two rows at one time, it takes one."""
        rows = np.flatnonzero(np.isin(stamps.instants, self.times))
        subjects, of_row = np.unique(stamps.series[rows], return_inverse=True)
        grid = np.full((len(subjects), len(self.times)), -1)
        grid[of_row, np.searchsorted(self.times, stamps.instants[rows])] = rows
        return grid

    def widen(self, long: NDArray[Any], grid: Ints, absent: float = np.nan) -> NDArray[Any]:
        """A long matrix in wide format, with ``absent`` at the visits that have no row."""
        measures = np.where(grid[..., None] < 0, absent, long[:, self.measures][grid])
        return np.hstack([long[:, self.traits][grid.max(axis=1)], *measures.swapaxes(0, 1)])

    def widen_cells(self, cells: Cells, grid: Ints) -> Cells:
        return Cells.of(self.widen(cells.at_limits(), grid), self.widen(cells.signs, grid, 0))

    def lengthen(self, wide: Floats, grid: Ints, shape: tuple[int, ...]) -> Floats:
        """A long matrix of this shape, with NaN in the cells that wide format does not have."""
        long = np.full(shape, np.nan)
        traits, measures = np.hsplit(wide, [len(self.traits)])
        for rows, visit in zip(grid.T, np.hsplit(measures, len(self.times)), strict=True):
            came = rows >= 0
            long[np.ix_(rows[came], self.traits)] = traits[came]
            long[np.ix_(rows[came], self.measures)] = visit[came]
        return long

    def schema(self, long: Schema, wide_cells: Cells) -> Schema:
        """The wide table's schema. A measure that a visit never has is an empty column."""
        are_empty = wide_cells.missing.all(axis=0)
        columns = (long.columns[j] for j in self.sources.tolist())
        return Schema(
            tuple(
                Column(column.name, "empty") if is_empty else replace(column, in_index=False)
                for column, is_empty in zip(columns, np.ravel(are_empty), strict=True)
            )
        )


def find_schedule(stamps: Stamps, traits: Ints, measures: Ints) -> Schedule | None:
    """The schedule, if most rows keep one, and there are subjects enough for wide format."""
    n_subjects = len(np.unique(stamps.series))
    times, counts = np.unique(stamps.instants, return_counts=True)
    schedule = Schedule(times[counts >= _LEAST_ATTENDANCE * n_subjects], traits, measures)
    most_columns = min(n_subjects / _SUBJECTS_PER_COLUMN, _MOST_COLUMNS)
    if len(schedule.times) < 2 or not len(measures) or len(schedule.sources) > most_columns:
        return None
    n_scheduled = np.count_nonzero(schedule.grid(stamps) >= 0)
    return schedule if 2 * n_scheduled > len(stamps.series) else None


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
        domains = self.ensemble.domains
        require(not self.ensemble.compatible, "the visits' ensemble")
        for chain in self.ensemble.chains:
            chain.validate_against(self.schema, domains, has_subjects=False)
        for identities in self.identities:
            require(set(identities.columns) <= domains.keys(), "an identity's column")


@dataclass(frozen=True)
class Visits:
    """Draws and shifts a long table's cells by way of wide format."""

    schedule: Schedule
    wide: WideImputer

    def draw(self, cells: Cells, stamps: Stamps, key: DrawKey) -> Cells:
        """The cells, with draws in the holes of the rows that keep the schedule."""
        schedule = self.schedule
        grid = schedule.grid(stamps)
        drawn = self.wide.draw(schedule.widen_cells(cells, grid), key)
        long = schedule.lengthen(drawn, grid, cells.shape)
        return cells.with_values(np.where(np.isnan(cells.values), long, cells.values))

    def shifted(
        self, drawn: Floats, holes: Mask, shifts: Floats, stamps: Stamps, key: DrawKey
    ) -> Floats:
        """Shift the holes, so that later visits follow. Cells that wide format lacks are NaN.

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
        return schedule.lengthen(wide, grid, drawn.shape)

    def validate_against(self, long: Schema) -> None:
        """Require that each wide column is empty, or has the labels of its long one."""
        sources = self.schedule.sources.tolist()
        columns = self.wide.schema.columns
        require(len(sources) == len(columns) and len(self.schedule.times), "the visits' columns")
        for j, column in zip(sources, columns, strict=True):
            require(not column.is_used or column.levels == long.columns[j].levels, "a visit")
