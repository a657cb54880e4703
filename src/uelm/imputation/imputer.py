"""The fitted imputer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from uelm._typing import Floats, Mask
from uelm.columns.schema import Schema, zone_warning
from uelm.columns.table import Table
from uelm.dynamics.clock import Clock, Moments, Stamps
from uelm.encoding.outliers import outside
from uelm.imputation.angles import Angles
from uelm.imputation.completion import Specimens, complete, fillable
from uelm.imputation.gaps import GapFiller
from uelm.imputation.mixtures import ImputationEnsemble
from uelm.messages import InputError, InputWarning, listed, quoted


@dataclass(frozen=True)
class Imputer:
    schema: Schema
    ensemble: ImputationEnsemble  # over the columns as `angles` widens them, and so are the gaps
    specimens: Specimens
    angles: Angles
    clock: Clock | None
    gaps: GapFiller | None

    def drift_warnings(self, table: Table) -> Iterator[InputWarning]:
        for j, zone in self.schema.other_zones(table).items():
            yield zone_warning(quoted(self.schema.columns[j].name), zone)
        for j, new in self.schema.new_labels(
            table, self.clock.columns if self.clock else ()
        ).items():
            name = quoted(self.schema.columns[j].name)
            problem = f"{name} has categories that training never saw ({listed(new)})"
            yield InputWarning(problem, "they stay, but tell nothing about their rows")

    def long_gaps(self, table: Table, longest: float, in_seconds: bool) -> Mask:
        """The holes of a log whose gap lacks more than so many steps, or seconds."""
        clock = cast(Clock, self.clock)
        if in_seconds and self.schema.columns[clock.time].kind == "number":
            raise InputError(
                "takes a number of steps where the times are numbers", option="max_gap"
            )
        holes = fillable(self.schema, table, self.schema.read(table))
        lengths = clock.gap_lengths(holes, Moments.of(clock.stamps(self.schema, table)))
        return holes & (lengths * (clock.step if in_seconds else 1) > longest)

    def complete(
        self,
        X: Any,
        table: Table,
        n_draws: int | None = None,
        seed: int = 0,
        wanted: Mask | bool = True,
    ) -> Iterator[Any]:
        """Copies of X, whose cells are ``table``: random draws or, without any, one best guess."""
        stamps = self.clock.stamps(self.schema, table) if self.clock else None
        cells = self.schema.read(table)
        holes, cells = fillable(self.schema, table, cells) & wanted, self.angles.unwrap(cells)
        cells[outside(cells, self.ensemble.fences)] = np.nan
        for filled in (
            self._draws(cells, stamps, n_draws, seed) if n_draws else [self._fill(cells, stamps)]
        ):
            yield complete(
                X, holes, self.angles.wrap(filled, bool(n_draws)), self.schema, self.specimens
            )

    def _fill(self, cells: Floats, stamps: Stamps | None) -> Floats:
        exact = np.flatnonzero(~self.schema.numbers).tolist()
        if self.gaps and stamps:
            cells = self._possible(
                self.gaps.fill(self.ensemble.members, cells, stamps), cells, exact
            )
        return self.ensemble.fill(cells, exact)

    def _draws(
        self, cells: Floats, stamps: Stamps | None, count: int, seed: int
    ) -> Iterator[Floats]:
        gaps, shown = self.gaps, cells
        centres = gaps.fill(self.ensemble.members, cells, stamps) if gaps and stamps else cells
        for index in range(count):
            if gaps and stamps:
                paths = gaps.draw(cells, centres, stamps, [seed, index])
                shown = self._possible(paths, cells, list(self.ensemble.domains))
            yield self.ensemble.draw(shown, seed, index)

    def _possible(self, filled: Floats, cells: Floats, exact: list[int]) -> Floats:
        for j, domain in self.ensemble.domains.items():
            new = np.isnan(cells[:, j]) & ~np.isnan(filled[:, j])
            filled[new, j] = (domain.nearest if j in exact else domain.clip)(filled[new, j])
        return filled
