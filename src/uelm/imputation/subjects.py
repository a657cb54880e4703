"""Rows that belong to one subject: their sums, and the traits that never vary among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import is_missing
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.dynamics.clock import series_of

_LEAST_EVIDENCE = np.log(1000)  # against a column's never varying within subjects by chance


class Subjects(NamedTuple):
    """Of rows that are sorted by subject."""

    starts: Ints
    of_row: Ints

    @classmethod
    def of(cls, codes: Ints) -> Self:
        is_first = np.diff(codes, prepend=-1) != 0
        return cls(np.flatnonzero(is_first), is_first.cumsum() - 1)

    def sums(self, values: Floats) -> Floats:
        """With a row for each subject."""
        return np.add.reduceat(values, self.starts)

    def means(self, values: Floats) -> Floats:
        """Each row gets its subject's."""
        return np.asarray(self.sums(values) / np.bincount(self.of_row)[:, None])[self.of_row]


def whole_subjects(codes: Ints, size: int) -> Iterator[Ints]:
    """Chunks of about this many rows, sorted by subject. Only a larger subject is cut."""
    order = np.argsort(codes, kind="stable")
    starts, first = np.append(Subjects.of(codes[order]).starts, len(codes)), 0
    while first < len(codes):
        last = starts[np.searchsorted(starts, first + size, "right") - 1]
        yield order[first : (first := last if last > first else first + size)]


@dataclass(frozen=True)
class Traits:
    series: int  # the column that names the subjects
    columns: Ints
    values: Floats  # (training's subjects, traits), with NaN where none was seen

    def subjects(self, schema: Schema, table: Table) -> Ints:
        return series_of(schema, table, self.series)[1]

    def known(self, cells: Floats, subjects: Ints) -> Floats:
        """With each hole that another row of its subject tells, among these or in training.

        Training tells nothing about a subject whose rows here contradict it: the name may have
        been given anew, or the traits are none.
        """
        own, labels = cells[:, self.columns], cells[:, self.series]
        least, greatest = _extremes(own, subjects)[:, subjects]
        remembered = np.vstack([self.values, np.full(len(self.columns), np.nan)])
        told = remembered[np.nan_to_num(labels, nan=-1).astype(np.intp)]
        told[((least < told) | (greatest > told)).any(axis=1)] = np.nan
        told = np.where(np.isnan(least), told, np.where(least == greatest, least, np.nan))
        return self._with(cells, told)

    def shared(self, cells: Floats, filled: Floats, subjects: Ints, is_drawn: bool) -> Floats:
        """With one of the filled values for all holes of a subject: a draw, or the median guess."""
        counts = np.bincount(subjects)
        middles = counts.cumsum() - counts + (0 if is_drawn else (counts - 1) // 2)
        chosen = [
            own[np.lexsort((subjects,) if is_drawn else (own, subjects))][middles]
            for own in filled.T[self.columns]
        ]
        return self._with(cells, np.column_stack(chosen)[subjects])

    def _with(self, cells: Floats, traits: Floats) -> Floats:
        result, own = cells.copy(), cells[:, self.columns]
        result[:, self.columns] = np.where(is_missing(own) & ~np.isnan(traits), traits, own)
        return result


def find_traits(schema: Schema, cells: Floats, series: int) -> Traits:
    subjects = cells[:, series].astype(np.intp)
    least, greatest = _extremes(cells, subjects, len(schema.columns[series].levels))

    def is_trait(j: int) -> bool:
        values = least[~np.isnan(least[:, j]), j]
        if j == series or not len(values) or (least[:, j] < greatest[:, j]).any():
            return False
        agreement = np.sum((np.unique(values, return_counts=True)[1] / len(values)) ** 2)
        n_repeats = np.count_nonzero(~np.isnan(cells[:, j])) - len(values)
        return bool(-np.log(agreement) * n_repeats > _LEAST_EVIDENCE)

    columns = np.array(list(filter(is_trait, range(cells.shape[1]))), np.intp)
    return Traits(series, columns, least[:, columns])


def _extremes(cells: Floats, subjects: Ints, n_subjects: int = 0) -> Floats:
    """Each subject's least and greatest value in each column."""
    result = np.full((2, n_subjects or subjects.max() + 1, cells.shape[1]), np.nan)
    values = np.where(np.isnan(cells), np.nan, cells)  # without the limits
    np.fmin.at(result[0], subjects, values)
    np.fmax.at(result[1], subjects, values)
    return result
