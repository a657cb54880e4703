"""From a file and the roles of its columns to rows, and to a model.

What `fit` and `impute` share about logs: their series, and the signs that a table is one.
"""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from uelm._typing import Floats, Ints
from uelm.columns.names import fold
from uelm.engine.cluster import workers
from uelm.engine.rows import Batch
from uelm.files.options import ReadOptions
from uelm.files.parts import LoadedPart, Part
from uelm.files.reading import Scan, numbers_of, scan
from uelm.messages import InputError, InputWarning, Note, counted, naming, quoted, warn_about
from uelm.targets.log_link import POWERS
from uelm.training.fit import fit_model
from uelm.training.folds import split_by_time
from uelm.workflow.problem import Problem, pose_problem
from uelm.workflow.requests import Listener, Roles
from uelm.workflow.saved import SavedModel, reading_notes

_TIME_NAME = re.compile(r"(?i)time|date|^t$|step|cycle|tick|second|minute|hour|day|week|month|year")
_FEWEST_ROWS, _MOST_ROWS = 30, 5000
_MOSTLY_RISING = 0.8  # of the steps; the others start a new series
_LEAST_LIKENESS = 0.4  # of neighbouring rows in the typical column, where strangers have none


def with_series(reading: ReadOptions, series: str | None) -> ReadOptions:
    """A series' names are labels, however much they look like numbers or ids."""
    return replace(reading, categorical=(*reading.categorical, series)) if series else reading


def note_if_log(sample: pl.DataFrame, listener: Listener, remedy: str) -> None:
    if time := _likely_time(sample):
        listener.note(Note(f"the table looks like a log in the order of {quoted(time)}", remedy))


def _likely_time(sample: pl.DataFrame) -> str | None:
    """A column in whose order the rows are much like their neighbours."""
    numbers = numbers_of(sample := sample[:_MOST_ROWS])
    dates = [own.name for own in sample if own.dtype in (pl.Date, pl.Datetime, pl.Time)]
    for name in *dates, *filter(_TIME_NAME.search, numbers):
        times = sample[name].to_physical().cast(pl.Float64).to_numpy()
        if len(np.unique(times)) < _FEWEST_ROWS:
            continue
        orders = [np.argsort(times, kind="stable")] * (name in dates)
        orders += [np.arange(len(times))] * int(np.mean(np.diff(times) >= 0) > _MOSTLY_RISING)
        others = [own for other, own in numbers.items() if other != name]
        for order in orders if others else ():
            if np.median([_likeness(own[order]) for own in others]) > _LEAST_LIKENESS:
                return name
    return None


def _likeness(column: Floats) -> float:
    """One less the distance between neighbours over that between strangers."""
    seen = column[~np.isnan(column)]
    strangers = np.abs(np.diff(np.random.default_rng(0).permutation(seen))).sum()
    return float(1 - np.abs(np.diff(seen)).sum() / strangers) if strangers else 0.0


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
