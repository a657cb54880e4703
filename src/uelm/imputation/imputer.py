"""The fitted imputer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_censored, is_missing, ranges_of
from uelm.columns.schema import Schema, zone_warning
from uelm.columns.table import Table
from uelm.dynamics.clock import Clock, Moments, Stamps
from uelm.encoding.outliers import outside
from uelm.imputation.completion import Specimens, complete, fillable
from uelm.imputation.domains import Angles, refuse_excluded
from uelm.imputation.ensemble import DrawKey, ImputationEnsemble, follow_rows, or_best_guess
from uelm.imputation.gaps import GapFiller
from uelm.imputation.identities import Identities
from uelm.imputation.subjects import Traits
from uelm.messages import InputError, InputWarning, listed, quoted


@dataclass(frozen=True, kw_only=True)
class Imputer:
    schema: Schema
    n_rows: int  # that it has learnt from
    bounds: Floats  # (2, columns), as they were given
    limited: Ints  # the columns that had censored cells
    specimens: Specimens
    angles: Angles
    ensemble: ImputationEnsemble  # this and all below are over the columns as `angles` widens them
    identities: tuple[Identities, ...]
    traits: Traits | None
    clock: Clock | None
    gaps: GapFiller | None

    @property
    def n_components(self) -> int:
        return len(self.ensemble.members[0].mixture.gaussians.weights)

    @property
    def ties_rows(self) -> bool:
        """Whether a row's answer depends on other rows."""
        return bool(self.clock or self.traits)

    def drift_warnings(self, table: Table) -> dict[int, InputWarning]:
        """By column."""
        names = [quoted(column.name) for column in self.schema.columns]
        found = {
            j: zone_warning(names[j], zone) for j, zone in self.schema.other_zones(table).items()
        }
        cells = self.schema.read(table)
        are_far = outside(self.angles.unwrap(cells.copy()), self.ensemble.fences)[:, : len(names)]
        for j in np.flatnonzero(are_far.any(axis=0)).tolist():
            example = cells[are_far[:, j], j][0]
            problem = f"{names[j]} has values far from all that were learnt, such as {example:g}"
            remedy = (
                "they stay, but tell nothing about their rows unless you pass {outliers:'keep'}"
            )
            found[j] = InputWarning(problem, remedy)
        unwatched = [self.traits.series] if self.traits else []
        for j, new in self.schema.new_labels(table, unwatched).items():
            problem = f"{names[j]} has categories that training never saw ({listed(new)})"
            found[j] = InputWarning(problem, "they stay, but tell nothing about their rows")
        return found

    def long_gaps(self, table: Table, longest: float, in_seconds: bool) -> Mask:
        """The holes of a log whose gap lacks more than so many steps, or seconds."""
        clock = cast(Clock, self.clock)
        if in_seconds and self.schema.columns[clock.time].kind == "number":
            raise InputError(
                "takes a number of steps where the times are numbers", option="max_gap"
            )
        holes = fillable(self.schema, table, cells := self.schema.read(table)) & is_missing(cells)
        lengths = clock.gap_lengths(holes, Moments.of(clock.stamps(self.schema, table)))
        return holes & (lengths * (clock.step if in_seconds else 1) > longest)

    def complete(
        self, X: Any, table: Table, keys: Sequence[DrawKey] = (), wanted: Mask | bool = True
    ) -> Iterator[Any]:
        """Copies of X, whose cells are ``table``: a draw for each key, or else one best guess."""
        cells = self.schema.read(table)
        holes = fillable(self.schema, table, cells) & wanted
        limited = np.union1d(self.limited, np.flatnonzero(is_censored(cells).any(axis=0)))
        for filled in self.filled(table, cells, keys):
            numbers = {
                j: np.where(holes[:, j], filled[:, j], cells[:, j]) for j in limited.tolist()
            }
            yield complete(X, holes, filled, self.schema, self.specimens, numbers)

    def filled(self, table: Table, cells: Floats, keys: Sequence[DrawKey] = ()) -> Iterator[Floats]:
        """The same for a matrix of cells. ``table`` gives their times and subjects."""
        refuse_excluded(self.schema, cells, self.bounds)
        stamps = self.clock.stamps(self.schema, table) if self.clock else None
        subjects = self.traits.subjects(self.schema, table) if self.traits else None
        given = self.angles.unwrap(cells.copy())
        given[outside(given, self.ensemble.fences)] = np.nan
        if self.traits and subjects is not None:
            given = self.traits.known(given, subjects)
        domains, reach = self.ensemble.domains, self.ensemble.reach
        for own in self.identities:
            own.deduce(given, domains, reach)
        with_levels = None if self.clock else subjects  # a log's dynamics know the levels
        centres = self._centres(given, stamps) if self.gaps and stamps else given
        for key in or_best_guess(keys):
            once = partial(self._once, centres=centres, stamps=stamps, subjects=with_levels)
            known = given if self.ties_rows else follow_rows(self.schema, self.ensemble, given, key)
            filled = self._with_traits(once, known, key, subjects)
            for own in self.identities:
                own.enforce(known, filled, domains, reach=reach, is_drawn=bool(key))
            filled = self.angles.wrap(filled, bool(key))
            # An identity or a far row may ask for a value that a bound or a limit rules out.
            yield filled.clip(*self.bounds).clip(*ranges_of(cells))

    def _with_traits(
        self,
        once: Callable[[Floats, DrawKey | None], Floats],
        cells: Floats,
        key: DrawKey | None,
        subjects: Ints | None,
    ) -> Floats:
        """A trait that no row tells is settled first, so that all its subject's rows agree."""
        traits, filled = self.traits, once(cells, key)
        if not (traits and subjects is not None and is_missing(cells[:, traits.columns]).any()):
            return filled
        return once(
            traits.shared(cells, filled, subjects, bool(key)), key and key._replace(stage=1)
        )

    def _centres(self, cells: Floats, stamps: Stamps) -> Floats:
        gaps, ensemble = cast(GapFiller, self.gaps), self.ensemble
        return gaps.fill(ensemble.members, ensemble.within_limits(cells), stamps, ensemble.domains)

    def _once(
        self,
        cells: Floats,
        key: DrawKey | None,
        centres: Floats,
        stamps: Stamps | None,
        subjects: Ints | None,
    ) -> Floats:
        """The gaps of a log are filled first, and its censored cells from their rows after that."""
        ensemble, exact = self.ensemble, np.flatnonzero(~self.schema.numbers).tolist()
        if self.gaps and stamps:
            gaps, found = is_missing(cells), centres
            if key:
                shown = np.where(is_censored(cells), centres, cells)
                found = self.gaps.draw(shown, centres, stamps, key, ensemble.domains)
            cells = np.where(gaps, found, cells)
            for j, domain in ensemble.domains.items():
                new = gaps[:, j] & ~np.isnan(cells[:, j])
                cells[new, j] = (domain.nearest if key or j in exact else domain.clip)(
                    cells[new, j]
                )
        return ensemble.draw(cells, key, subjects) if key else ensemble.fill(cells, exact, subjects)
