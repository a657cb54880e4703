"""Repeated measurements: rows that belong to one subject.

`Subjects` sums and averages over each subject's rows, for the equations' random intercepts.
`Traits` are the columns that never vary within a subject, such as a blood group: the level-2
variables of a multilevel model. Their holes are copied from the subject's other rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from uelm._shapes import Indices, Shape
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.logs.clock import series_of

_LEAST_EVIDENCE = np.log(1000)  # against a column's never varying within subjects by chance


class Subjects(NamedTuple):
    """The grouping of rows in which each subject's rows follow one another."""

    starts: Ints  # each subject's first row
    of_row: Ints  # each row's subject, counted from zero in order of appearance

    @classmethod
    def of(cls, codes: Ints) -> Self:
        """Group rows by their subjects' codes, of which equal ones must be adjacent."""
        is_first = np.diff(codes, prepend=-1) != 0
        return cls(np.flatnonzero(is_first), is_first.cumsum() - 1)

    def sums(self, values: Floats) -> Floats:
        """The sum of each subject's rows of ``values``, with a row for each subject."""
        return np.add.reduceat(values, self.starts)

    def means(self, values: Floats) -> Floats:
        """A matrix like ``values``, in which each row is replaced by its subject's mean."""
        return np.asarray(self.sums(values) / np.bincount(self.of_row)[:, None])[self.of_row]


def whole_subjects(codes: Ints, size: int) -> Iterator[Ints]:
    """Chunks of at most ``size`` rows, sorted by subject. Only a larger subject is cut."""
    order = np.argsort(codes, kind="stable")
    borders = np.append(Subjects.of(codes[order]).starts, len(codes))
    start = 0
    while start < len(codes):
        last_border = borders[np.searchsorted(borders, start + size, "right") - 1]
        stop = last_border if last_border > start else start + size
        yield order[start:stop]
        start = stop


@dataclass(frozen=True)
class Traits:
    """The columns that never varied within a subject in training, and their values there.

    The methods' ``subjects`` hold each row's code, in any order.
    """

    series: Annotated[int, Indices(into="given_columns")]  # the column that names the subjects
    columns: Annotated[Ints, Indices("traits", into="columns")]
    values: Annotated[Floats, Shape("subjects", "traits")]  # with NaN where none was seen

    def subjects(self, schema: Schema, table: Table) -> Ints:
        """Each row's subject, as a code. Subjects that training never saw get codes too."""
        _, codes = series_of(schema, table, self.series)
        return codes

    def copy_known(self, cells: Cells, subjects: Ints) -> Cells:
        """Fill each trait's hole that another row of its subject tells, here or in training.

        Training tells nothing about a subject whose rows here contradict it: the name may have
        been given anew, or the traits are none.
        """
        least, greatest = _extremes(cells.values[:, self.columns], subjects)[:, subjects]
        # A new subject's label is a hole, and picks the last row.
        padded = np.vstack([self.values, np.full(len(self.columns), np.nan)])
        in_training = padded[np.nan_to_num(cells.values[:, self.series], nan=-1).astype(np.intp)]
        contradicts = ((least < in_training) | (greatest > in_training)).any(axis=1)
        in_training[contradicts] = np.nan
        agreed = np.where(least == greatest, least, np.nan)
        return self._fill(cells, np.where(np.isnan(least), in_training, agreed))

    def share_filled(
        self, cells: Cells, filled: Floats, subjects: Ints, *, is_drawn: bool
    ) -> Cells:
        """Fill all of a subject's holes in a trait with one of the values that ``filled`` has.

        That is the first row's value if they are draws, and otherwise their lower median.
        """
        counts = np.bincount(subjects)
        starts = counts.cumsum() - counts
        chosen = []
        for values in filled.T[self.columns]:
            if is_drawn:
                rows = np.argsort(subjects, kind="stable")[starts]
            else:
                rows = np.lexsort((values, subjects))[starts + (counts - 1) // 2]
            chosen.append(values[rows])
        return self._fill(cells, np.column_stack(chosen)[subjects])

    def _fill(self, cells: Cells, traits: Floats) -> Cells:
        """A copy of the cells whose holes take the values of ``traits``, where those are known."""
        result = cells.values.copy()
        given = cells[:, self.columns]
        result[:, self.columns] = np.where(given.missing, traits, given.values)
        return cells.with_values(result)


def find_traits(schema: Schema, cells: Floats, series: int) -> Traits:
    """Find the columns that never vary within a subject, if chance cannot explain that.

    If two subjects share a value with the probability q, then r repeated measurements would all
    agree by chance with the probability q ** r, which must be below one in a thousand. A trait may
    also be given on each subject's first row alone. A lone value lands there by chance with the
    probability of one over the subject's rows. So the rows should be in the order of time.
    """
    subjects = cells[:, series].astype(np.intp)
    least, greatest = _extremes(cells, subjects, len(schema.columns[series].levels))
    _, first_rows = np.unique(subjects, return_index=True)
    log_sizes = np.log(np.bincount(subjects)[subjects[first_rows]])

    def is_trait(j: int) -> bool:
        values = least[~np.isnan(least[:, j]), j]
        if j == series or not len(values) or (least[:, j] < greatest[:, j]).any():
            return False
        is_seen = ~np.isnan(cells[:, j])
        if is_seen.sum() == is_seen[first_rows].sum():
            return bool(log_sizes @ is_seen[first_rows] > _LEAST_EVIDENCE)
        _, counts = np.unique(values, return_counts=True)
        agreement = np.sum((counts / len(values)) ** 2)
        n_repeats = is_seen.sum() - len(values)
        return bool(-np.log(agreement) * n_repeats > _LEAST_EVIDENCE)

    columns = np.array([j for j in range(cells.shape[1]) if is_trait(j)], np.intp)
    return Traits(series, columns, least[:, columns])


def _extremes(cells: Floats, subjects: Ints, n_subjects: int = 0) -> Floats:
    """Each subject's least and greatest value in each column, of shape (2, subjects, columns)."""
    extremes = np.full((2, n_subjects or subjects.max() + 1, cells.shape[1]), np.nan)
    least, greatest = extremes
    np.fmin.at(least, subjects, cells)
    np.fmax.at(greatest, subjects, cells)
    return extremes
