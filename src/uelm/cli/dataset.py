"""From a file and the roles of its columns to inputs, targets and a task."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from uelm._typing import Ints
from uelm.cli import console
from uelm.cli.library import library_messages
from uelm.cli.options import Reading, Roles
from uelm.cli.problem import Problem, pose_problem
from uelm.files import Part, Scan, Table, TableError, scan
from uelm.files.names import counted, fold, quoted


class Census(NamedTuple):
    """Which rows of a part can be learnt from."""

    n_rows: int
    left_out: Ints
    lacking: set[str]  # the columns that those rows lack


@dataclass(frozen=True)
class Kept:
    """The rows of a table that the library is given."""

    name: str
    n_rows: int
    left_out: Ints

    def locate(self, row: int) -> int:
        """A kept row's position in the table."""
        kept_before = self.left_out - np.arange(len(self.left_out))
        return row + int(np.searchsorted(kept_before, row, side="right"))

    def messages(self) -> AbstractContextManager[None]:
        """Within this block, the library's messages name the file and count its rows."""
        return library_messages(self.name, self.locate)


@dataclass(frozen=True)
class Dataset:
    """A table in memory, ready for an estimator."""

    X: pl.DataFrame
    y: NDArray[Any]
    weights: NDArray[Any] | None
    groups: NDArray[Any] | None
    times: NDArray[Any] | None
    problem: Problem
    kept: Kept


def load_dataset(data: str, roles: Roles, reading: Reading) -> Dataset:
    """Read a whole table, saying what was inferred, which rows were left out, and the task."""
    table, problem = open_problem(data, roles, reading)
    with console.progress("Reading"):
        frame = pl.concat([part.load() for part in table.parts])
    kept = count_kept(table.name, [_census(problem, frame)])
    return Dataset(*problem.split(frame), problem, kept)


def open_problem(data: str, roles: Roles, reading: Reading) -> tuple[Scan, Problem]:
    """Settle how a table is read and what is asked of it, without loading it."""
    # A time that is dropped from the inputs must still be read, to order the rows.
    unread = [name for name in roles.drop if fold(name) != fold(roles.time or "")]
    with console.progress("Reading"):
        table = scan(data, reading.options, drop=unread)
    announce(table)
    return table, pose_problem(table, roles, reading.categorical)


def announce(table: Scan | Table) -> None:
    """Say what the reader inferred, and what it suspects."""
    for line in table.notes:
        console.note(line)
    for line in table.warnings:
        console.warn(line)


def take_census(problem: Problem, part: Part) -> Census:
    return _census(problem, part.load())


def count_kept(name: str, parts: Iterable[Census]) -> Kept:
    """Add up the parts, and say how many rows are left out."""
    n_rows, positions, lacking = 0, [], set()
    for part in parts:
        positions.append(part.left_out + n_rows)
        n_rows += part.n_rows
        lacking |= part.lacking
    left_out, names = np.concatenate(positions), " or ".join(map(quoted, sorted(lacking)))
    if len(left_out) == n_rows:
        raise TableError(f"every row lacks {names}, so there is nothing to learn from", file=name)
    if len(left_out):
        console.note(f"left out {counted(len(left_out), 'row')} with no value in {names}")
    return Kept(name, n_rows - len(left_out), left_out)


def _census(problem: Problem, frame: pl.DataFrame) -> Census:
    lacking = {name for name in problem.required if frame[name].has_nulls()}
    return Census(frame.height, np.flatnonzero(~problem.usable(frame)), lacking)
