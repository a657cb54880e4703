"""From a file and the roles of its columns to rows, and to a model."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from uelm._typing import Ints
from uelm.columns.names import fold
from uelm.engine.cluster import workers
from uelm.engine.rows import Batch
from uelm.files.options import ReadOptions
from uelm.files.parts import LoadedPart, Part
from uelm.files.reading import Scan, scan
from uelm.messages import InputError, InputWarning, Note, counted, naming, quoted, warn_about
from uelm.targets.log_link import POWERS
from uelm.training.fit import fit_model
from uelm.training.folds import split_by_time
from uelm.workflow.logs import note_if_log, with_series
from uelm.workflow.problem import Problem, pose_problem
from uelm.workflow.requests import Listener, Roles
from uelm.workflow.saved import SavedModel, reading_notes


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

    def naming(self) -> AbstractContextManager[None]:
        return naming(self.name, self.locate)

    def warn(self, findings: Iterable[InputWarning]) -> None:
        warn_about(finding.within(self.name, self.locate) for finding in findings)


def fit_file(
    data: str,
    roles: Roles,
    reading: ReadOptions,
    listener: Listener,
    *,
    preset: str,
    seed: int,
    n_jobs: int,
    scheduler: str | None,
) -> SavedModel:
    """Learn from a table that stays in its file."""
    with workers(scheduler) as pool:
        table, problem = open_problem(data, roles, reading, listener)
        if not problem.time:
            note_if_log(
                table.sample[list(problem.inputs)], listener, "to use that, pass {time:...}"
            )
        elif not problem.history:
            unused = "each row is predicted alone, so the rows' past goes unused"
            listener.note(Note(unused, "to use it, pass {history}"))
        censuses = pool.map(partial(_take_census, problem), table.parts)
        checked = listener.track("Checking every row", censuses, len(table.parts))
        kept = _count_kept(table.name, problem, checked, listener)
        rows = pool.rows([partial(_load_batch, problem, part) for part in table.parts])
        splitter = split_by_time if problem.time and not problem.history else None
        options = replace(
            problem.options, preset=preset, seed=seed, splitter=splitter, checks_cells=False
        )
        with kept.naming():
            model, findings = fit_model(rows, options, listener.step)
    kept.warn(findings)
    if roles.loss == "auto" and (loss := model.target.loss) in POWERS:
        chosen = f"loss: {loss}, with a log link, as held-out rows favour it"
        listener.note(Note(chosen, "or pass {loss:squared_error}"))
    notes = {"targets": list(problem.targets), **reading_notes(table)}
    notes |= {"group": problem.group, "time": None if problem.history else problem.time}
    warn_about(model.useless_warnings(problem.targets))
    arguments = {**options.to_arguments(), "preset": preset, "n_jobs": n_jobs}
    return SavedModel(model, arguments, notes=notes)


def open_file(data: str, reading: ReadOptions, listener: Listener, **choices: Any) -> Scan:
    """`scan`, saying what the reader inferred and what it suspects."""
    listener.step("Reading")
    table = scan(data, reading, **choices)
    listener.note(*table.notes, file=table.name)
    warn_about(table.warnings)
    return table


def open_problem(
    data: str, roles: Roles, reading: ReadOptions, listener: Listener
) -> tuple[Scan, Problem]:
    """Settle how a table is read and what is asked of it, without loading it."""
    # A time that is dropped from the inputs must still be read, to order the rows.
    unread = [name for name in roles.drop if fold(name) != fold(roles.time or "")]
    task = roles.asked_task
    asked = {"targets": roles.target, "has_classes": task and task == "classification"}
    reading = with_series(reading, roles.series)
    table = open_file(data, reading, listener, drop=unread, **asked)
    with naming(table.name):
        return table, pose_problem(table, roles, reading.categorical, listener)


def load_rows(table: Scan, problem: Problem, listener: Listener) -> tuple[Batch, Kept]:
    """The whole table in memory, saying which rows were left out."""
    census = _take_census(problem, LoadedPart(table.frame))
    return problem.batch(table.frame), _count_kept(table.name, problem, [census], listener)


def _load_batch(problem: Problem, part: Part) -> Batch:
    return problem.batch(part.load())


def _take_census(problem: Problem, part: Part) -> Census:
    frame = part.load()
    lacking = {name for name in problem.required if frame[name].has_nulls()}
    return Census(frame.height, np.flatnonzero(~problem.usable(frame)), lacking)


def _count_kept(name: str, problem: Problem, parts: Iterable[Census], listener: Listener) -> Kept:
    """Add up the parts, and say how many rows are left out."""
    n_rows, positions, lacking = 0, [], set()
    for part in parts:
        positions.append(part.left_out + n_rows)
        n_rows += part.n_rows
        lacking |= part.lacking
    left_out, names = np.concatenate(positions), " or ".join(map(quoted, sorted(lacking)))
    if len(left_out) == n_rows:
        raise InputError(f"every row lacks {names}, so there is nothing to learn from", file=name)
    if len(left_out) and problem.history:
        listener.note(
            Note(f"{counted(len(left_out), 'row')} with no value in {names} will serve as history")
        )
        left_out = left_out[:0]
    if len(left_out):
        listener.note(Note(f"left out {counted(len(left_out), 'row')} with no value in {names}"))
    return Kept(name, n_rows - len(left_out), left_out)
