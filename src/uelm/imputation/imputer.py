"""The fitted imputer, and the order in which its parts fill a table.

`Imputer.filled` takes these steps, and `Imputer.complete` writes the result into the user's table:

1. Angles become sines and cosines, and outliers are hidden.
2. Holes that leave no choice are filled: a subject's traits, and what an identity determines.
3. For each draw, or once for the best guess, the ensemble imputes the rest. Before it, a log's gaps
   are filled from their neighbours in time or, where rows are independent, a hole may follow its
   row beyond the training data.
4. The identities are enforced, and a draw's holes are shifted if the user asks for that.
5. The angles are restored, and bounds and limits applied last of all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, cast

import numpy as np

from uelm._shapes import Indices, Shape, Sizes, require, within
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema, zone_warning
from uelm.columns.table import Table
from uelm.encoding.outliers import outside
from uelm.imputation.completion import Specimens, complete, fillable
from uelm.imputation.delta import shifted
from uelm.imputation.domains import Angles, refuse_excluded
from uelm.imputation.ensemble import DrawKey, ImputationEnsemble, follow_rows, or_best_guess
from uelm.imputation.gaps import GapFiller
from uelm.imputation.identities import Identities
from uelm.imputation.mixtures import Domains
from uelm.imputation.subjects import Traits
from uelm.imputation.visits import Visits
from uelm.logs.clock import Clock, Stamps, Timeline
from uelm.logs.lines import lone_in_time
from uelm.messages import InputError, InputWarning, listed, quoted


@dataclass(frozen=True, kw_only=True)
class Imputer:
    """All that a fit has learnt, as `MixtureImputer` and the command use it and save it."""

    schema: Schema
    n_rows: int  # that it has learnt from
    bounds: Annotated[Floats, Shape(2, "given_columns")]  # as they were given
    limited: Annotated[Ints, Indices("limited", into="given_columns")]  # that had censored cells
    specimens: Specimens  # cells of training, whose types the filled ones take
    angles: Angles
    ensemble: ImputationEnsemble  # this and all below are over the columns as `angles` widens them
    identities: tuple[Identities, ...]
    traits: Traits | None  # None unless a column names subjects or series
    clock: Clock | None  # this and the next are None unless the table is a log
    gaps: GapFiller | None
    visits: Visits | None  # None unless the log is of many subjects, who share a few times

    @property
    def n_components(self) -> int:
        return len(self.ensemble.members[0].mixture.gaussians.weights)

    @property
    def ties_rows(self) -> bool:
        """Whether a row's answer depends on other rows."""
        return bool(self.clock or self.traits)

    def drift_warnings(self, table: Table) -> dict[int, InputWarning]:
        """At most one warning for each column: of new labels, far values or another time zone."""
        names = [quoted(column.name) for column in self.schema.columns]
        zones = self.schema.other_zones(table)
        found = {j: zone_warning(names[j], zone) for j, zone in zones.items()}
        cells = self.schema.read(table)
        stamps = self.clock.stamps(self.schema, table) if self.clock else None
        are_far = self._outliers(self.angles.unwrap(cells).values, stamps)[:, : len(names)]
        for j in np.flatnonzero(are_far.any(axis=0)).tolist():
            example = cells.values[are_far[:, j], j][0]
            problem = f"{names[j]} has values far from all that were learnt, such as {example:g}"
            remedy = (
                "they stay, but tell nothing about their rows unless you fit with {outliers:'keep'}"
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
        cells = self.schema.read(table)
        holes = fillable(self.schema, table, cells.values) & cells.missing
        lengths = clock.gap_lengths(holes, Timeline.of(clock.stamps(self.schema, table)))
        return holes & (lengths * (clock.step if in_seconds else 1) > longest)

    def complete(
        self, X: Any, table: Table, keys: Sequence[DrawKey] = (), *, shifts: Floats | None = None
    ) -> Iterator[Any]:
        """Completed copies of X: a draw for each key, or else one best guess.

        ``table`` holds the cells of X. ``shifts`` holds a number for each cell, which is added to a
        hole's draws.
        """
        cells = self.schema.read(table)
        return self.written(X, table, cells, self.filled(table, cells, keys, shifts))

    def written(
        self,
        X: Any,
        table: Table,
        cells: Cells,
        fills: Iterable[Floats],
        *,
        wanted: Mask | bool = True,
    ) -> Iterator[Any]:
        """For each matrix that `filled` gives, a copy of X with its ``wanted`` holes filled."""
        holes = fillable(self.schema, table, cells.values) & wanted
        censored_columns = np.union1d(self.limited, np.flatnonzero(cells.censored.any(axis=0)))
        for filled in fills:
            numbers = {
                j: np.where(holes[:, j], filled[:, j], cells.values[:, j])
                for j in censored_columns.tolist()
            }
            yield complete(
                X, holes, filled, schema=self.schema, specimens=self.specimens, numbers=numbers
            )

    def filled(
        self,
        table: Table,
        cells: Cells,
        keys: Sequence[DrawKey | None] = (),
        shifts: Floats | None = None,
    ) -> Iterator[Floats]:
        """Completed matrices of cells: a draw for each key, and the best guess for None or no key.

        ``table`` gives the rows' times and subjects. An outlier is imputed like a hole, so a caller
        should take only the cells that it wants.
        """
        refuse_excluded(self.schema, cells, self.bounds)
        stamps = self.clock.stamps(self.schema, table) if self.clock else None
        subjects = self.traits.subjects(self.schema, table) if self.traits else None
        given = self.angles.unwrap(cells)
        given = given.hiding(self._outliers(given.values, stamps))
        if self.traits and subjects is not None:
            given = self.traits.copy_known(given, subjects)
        domains = self.ensemble.domains
        if self.gaps:
            columns = self.gaps.guesser.columns.tolist()
            domains = domains | {j: domains[j].giving_way(given.values[:, j]) for j in columns}
        reach = self.ensemble.reach
        deduced = given.values.copy() if self.identities else given.values
        for identities in self.identities:
            identities.deduce(deduced, domains, reach)
        given = given.with_values(deduced)

        paths = self._paths(given, stamps, keys, domains)
        for key, path in zip(or_best_guess(keys), paths, strict=True):
            impute = partial(
                self._impute,
                path=path,
                domains=domains,
                stamps=stamps,
                subjects=None if self.clock else subjects,  # a log's dynamics know each level
            )
            is_drawn = key is not None
            known = given if self.ties_rows else follow_rows(self.schema, self.ensemble, given, key)
            filled = self._impute_traits_first(impute, known, key, subjects)
            for identities in self.identities:
                identities.enforce(known, filled, domains, reach=reach, is_drawn=is_drawn)
            if key and shifts is not None:
                filled = self._shifted(
                    given, filled, shifts * cells.missing, key, subjects=subjects, stamps=stamps
                )
            filled = self.angles.wrap(filled, is_drawn=is_drawn)
            # An identity or a far row may ask for a value that a bound or a limit rules out.
            filled.clip(*self.bounds, out=filled)
            yield filled.clip(*cells.ranges()) if cells.limits else filled

    def _paths(
        self, cells: Cells, stamps: Stamps | None, keys: Sequence[DrawKey | None], domains: Domains
    ) -> Iterable[Floats | None]:
        """The cells with a log's gaps filled: by a draw for each key, or else by the best guess."""
        if not (self.gaps and stamps and cells.missing.any()):
            return [None for _ in or_best_guess(keys)]
        within_limits = self.ensemble.within_limits(cells)
        guesses = self.gaps.fill(self.ensemble.members, within_limits, stamps, domains)
        if not keys:
            return [guesses]
        uncensored = np.where(cells.censored, guesses, cells.values)
        draws = self.gaps.draws(uncensored, guesses, stamps, list(filter(None, keys)), domains)
        return (next(draws) if key else guesses for key in keys)

    def _impute_traits_first(
        self,
        impute: Callable[[Cells, DrawKey | None], Floats],
        cells: Cells,
        key: DrawKey | None,
        subjects: Ints | None,
    ) -> Floats:
        """Impute the cells, so that all of a subject's rows agree on its traits.

        Where no row tells a trait, a first pass settles it, and a second imputes the rest given it.
        """
        filled = impute(cells, key)
        traits = self.traits
        if not traits or subjects is None or not cells[:, traits.columns].missing.any():
            return filled
        settled = traits.share_filled(cells, filled, subjects, is_drawn=key is not None)
        return impute(settled, key._replace(stage=1) if key else None)

    def _shifted(
        self,
        known: Cells,
        drawn: Floats,
        shifts: Floats,
        key: DrawKey,
        *,
        subjects: Ints | None,
        stamps: Stamps | None,
    ) -> Floats:
        """Shift a draw, and mend its traits and identities, which move no shifted cell."""
        shifts = np.pad(shifts, ((0, 0), (0, len(self.angles.columns))))
        unshifted = drawn
        drawn = shifted(self.ensemble, unshifted, known.missing, shifts, key)
        if self.visits and stamps:
            by_subject = self.visits.shifted(unshifted, known.missing, shifts, stamps, key)
            drawn = np.where(np.isnan(by_subject), drawn, by_subject)
        if self.traits and subjects is not None and len(self.traits.columns):
            agreed = self.traits.share_filled(known, drawn, subjects, is_drawn=True).values
            drawn = np.where(np.isnan(agreed), drawn, agreed)
        fixed = known.with_values(np.where(shifts != 0, drawn, known.values))
        ensemble = self.ensemble
        for identities in self.identities:
            identities.enforce(fixed, drawn, ensemble.domains, reach=ensemble.reach, is_drawn=True)
        return drawn

    def _outliers(self, cells: Floats, stamps: Stamps | None) -> Mask:
        """The cells far from all of training's. In a log, such a cell must be alone in time too."""
        are_far = outside(cells, self.ensemble.fences)
        if self.gaps and stamps:
            for j in np.flatnonzero(are_far.any(axis=0)):
                are_far[:, j] = lone_in_time(are_far[:, j], ~np.isnan(cells[:, j]), stamps)
        return are_far

    def _impute(
        self,
        cells: Cells,
        key: DrawKey | None,
        *,
        path: Floats | None,
        domains: Domains,
        stamps: Stamps | None,
        subjects: Ints | None,
    ) -> Floats:
        """One draw or, without a key, the best guess.

        The gaps of a log are filled first, from the ``path``, and its censored cells from their
        rows after that. Before either, scheduled visits are
        drawn in wide format.
        """
        ensemble = self.ensemble
        exact = np.flatnonzero(~self.schema.numbers).tolist()  # these take no value in between
        if self.visits and stamps and key:
            cells = self.visits.draw(cells, stamps, key)
        if path is not None:
            holes = cells.missing
            filled = np.where(holes, path, cells.values)
            for j, domain in domains.items():
                new = holes[:, j] & ~np.isnan(filled[:, j])
                values = filled[new, j]
                is_exact = key or j in exact
                filled[new, j] = domain.nearest(values) if is_exact else domain.clip(values)
            cells = cells.with_values(filled)
        return ensemble.draw(cells, key, subjects) if key else ensemble.fill(cells, exact, subjects)

    def dimensions(self) -> Sizes:
        """Size the table that was given, and the wide one, whose columns the parts index."""
        n_given = len(self.schema.columns)
        return {"given_columns": n_given, "columns": n_given + self.angles.columns.size}

    def validate(self, sizes: Sizes) -> None:
        columns = self.schema.columns
        shapes = [(len(column.levels) or 1,) for column in columns]
        require([specimens.shape for specimens in self.specimens] == shapes, "the specimens")
        wide = self.angles.widen(self.schema)
        has_subjects = bool(self.traits and not self.clock)
        self.ensemble.validate_against(wide, self.identities, has_subjects)
        if self.traits:
            n_subjects = len(columns[self.traits.series].levels)
            require(len(self.traits.values) == n_subjects, "Traits.values")
        if self.clock:
            require(within(self.clock.columns, 0, len(columns)), "a column")
        if self.visits:
            self.visits.validate_against(wide)
        if self.gaps:
            self.gaps.guesser.forward.channels.validate_against(wide)
            self.gaps.guesser.backward.channels.validate_against(wide)
