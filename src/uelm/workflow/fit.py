"""Learning a model from a table in a file.

`fit_file` opens the table, poses the problem, checks every row in one pass, and then hands the
parts to the library's fit. Rows that lack a required cell, such as their group, are left out;
`Kept` records which, so that a message can give a row's number in the file.

The other commands share the steps that open a file, and the note that a table looks like a log.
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
from uelm.columns.limits import exact_values
from uelm.columns.names import fold
from uelm.engine.cluster import workers
from uelm.engine.rows import Batch
from uelm.files.options import ReadOptions
from uelm.files.parts import LoadedPart, Part
from uelm.files.reading import Scan, numbers_of, scan
from uelm.fitting import fit_model
from uelm.messages import InputError, InputWarning, Note, counted, naming, quoted, warn_about
from uelm.targets.log_link import POWERS
from uelm.training.folds import split_by_time
from uelm.workflow.problem import Problem, pose_problem
from uelm.workflow.requests import Listener, Roles
from uelm.workflow.saved import SavedModel, reading_notes

# The signs that a table is a log.
_TIME_NAME = re.compile(r"(?i)time|date|^t$|step|cycle|tick|second|minute|hour|day|week|month|year")
_FEWEST_TIMES = 30  # distinct ones
_MOST_JUDGED_ROWS = 5000
_MOSTLY_RISING = 0.8  # of the steps; the others start a new series
_LEAST_SMOOTHNESS = 0.4  # of the median column; rows in random order have none


class Census(NamedTuple):
    """Which rows of a part can be learnt from."""

    n_rows: int
    left_out: Ints  # the positions in the part of those that cannot
    lacking: set[str]  # the columns that those rows lack
    n_unlabelled: int  # of the other rows, those that lack a target


@dataclass(frozen=True)
class Kept:
    """Which rows of a table the library is given, for placing its messages in the file."""

    name: str  # the file's
    n_rows: int  # that are kept
    left_out: Ints  # the positions in the table of the others, rising

    def locate(self, row: int) -> int:
        """Turn a position among the kept rows into a position in the table."""
        kept_before = self.left_out - np.arange(len(self.left_out))
        return row + int(np.searchsorted(kept_before, row, side="right"))

    def naming(self) -> AbstractContextManager[None]:
        """Return a context that places the library's errors at the file's rows."""
        return naming(self.name, self.locate)

    def warn(self, findings: Iterable[InputWarning]) -> None:
        """Issue the library's warnings, placed at the file's rows."""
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
    """Learn a model from a table that stays in its file.

    ``scheduler`` is the address of a Dask cluster to work on. ``n_jobs`` is only recorded among
    the model's arguments, since the caller sets the number of threads.
    """
    with workers(scheduler) as pool:
        table, problem = open_problem(data, roles, reading, listener)
        if not problem.event:  # survival takes no history
            _note_unused_past(table, problem, listener)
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
    if roles.loss == "auto" and model.target.loss in POWERS:
        chosen = f"loss: {model.target.loss}, with a log link, as it predicts held-out rows better"
        listener.note(Note(chosen, "or pass {loss:squared_error}"))
    notes: dict[str, Any] = {
        "targets": list(problem.targets),
        **reading_notes(table),
        # What rows were held out by.
        "group": problem.group,
        "time": None if problem.history else problem.time,
    }
    if problem.event:
        notes["event"] = problem.event.column
    warn_about(model.useless_warnings(problem.targets))
    if options.monotonic_cst and len(model.target.classes):
        label = quoted(str(model.target.classes[1]))
        for name, direction in options.monotonic_cst.items():
            change = "rise" if direction > 0 else "fall"
            listener.note(Note(f"the probability of {label} may only {change} with {quoted(name)}"))
    arguments = {**options.to_arguments(), "preset": preset, "n_jobs": n_jobs}
    return SavedModel(model, arguments, notes=notes)


def _note_unused_past(table: Scan, problem: Problem, listener: Listener) -> None:
    if not problem.time:
        inputs = table.sample[list(problem.inputs)]
        note_if_log(inputs, listener, "to use earlier rows, pass {time:...}")
    elif not problem.history:
        unused = "each row is predicted alone, without the rows before it"
        listener.note(Note(unused, "to use them, pass {history}"))


def open_file(data: str, reading: ReadOptions, listener: Listener, **choices: Any) -> Scan:
    """Scan a table, and report what the reader inferred and what it suspects.

    ``choices`` are further keywords for `scan`.
    """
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
    has_classes = (task == "classification") if task else None
    reading = with_series(reading, roles.series)
    table = open_file(
        data, reading, listener, drop=unread, targets=roles.target, has_classes=has_classes
    )
    with naming(table.name):
        return table, pose_problem(table, roles, reading.categorical, listener)


def load_rows(table: Scan, problem: Problem, listener: Listener) -> tuple[Batch, Kept]:
    """Load the whole table into memory, and say how many rows are left out."""
    census = _take_census(problem, LoadedPart(table.frame))
    return problem.batch(table.frame), _count_kept(table.name, problem, [census], listener)


def _load_batch(problem: Problem, part: Part) -> Batch:
    return problem.batch(part.load())


def _take_census(problem: Problem, part: Part) -> Census:
    """Load a part, which checks every cell, and find the rows that lack a required one."""
    frame = part.load()
    lacking = {name for name in problem.required if frame[name].has_nulls()}
    is_usable = problem.usable(frame)
    n_unlabelled = int(np.sum(is_usable & ~problem.labelled(frame)))
    return Census(frame.height, np.flatnonzero(~is_usable), lacking, n_unlabelled)


def _count_kept(name: str, problem: Problem, parts: Iterable[Census], listener: Listener) -> Kept:
    """Add up the parts' censuses, and say how many rows are left out. A log keeps them all."""
    n_rows = 0
    n_unlabelled = 0
    positions = []
    lacking: set[str] = set()
    for part in parts:
        positions.append(part.left_out + n_rows)
        n_rows += part.n_rows
        n_unlabelled += part.n_unlabelled
        lacking |= part.lacking
    left_out = np.concatenate(positions)
    names = " or ".join(map(quoted, sorted(lacking)))
    targets = " or ".join(map(quoted, problem.targets))
    if len(left_out) + n_unlabelled == n_rows:
        wanted = " or ".join(filter(None, [names, targets if n_unlabelled else ""]))
        raise InputError(f"every row lacks {wanted}, so there is nothing to learn from", file=name)
    if n_unlabelled and not problem.event:  # a missing time is an error, which the fit places
        unlabelled = f"{counted(n_unlabelled, 'row')} with no value in {targets}"
        listener.note(Note(f"{unlabelled} will teach only about the inputs"))
    if len(left_out):
        incomplete = f"{counted(len(left_out), 'row')} with no value in {names}"
        if problem.history:
            listener.note(Note(f"{incomplete} will serve as history"))
            left_out = left_out[:0]
        else:
            listener.note(Note(f"left out {incomplete}"))
    return Kept(name, n_rows - len(left_out), left_out)


def with_series(reading: ReadOptions, series: str | None) -> ReadOptions:
    """Have a log's series read as labels, however much their names look like numbers or ids."""
    return replace(reading, categorical=(*reading.categorical, series)) if series else reading


def note_if_log(sample: pl.DataFrame, listener: Listener, remedy: str) -> None:
    """Tell the user if a table that was given no time column looks like a log."""
    time = _likely_time(sample[:_MOST_JUDGED_ROWS])
    if time:
        listener.note(
            Note(f"the table looks like a time series in the order of {quoted(time)}", remedy)
        )


def _likely_time(sample: pl.DataFrame) -> str | None:
    """Find a column in whose order the rows are much like their neighbours.

    The candidates are dates and times, and numbers whose name suggests a time. The rows are tried
    in the order of a date, and in the file's own order if the candidate mostly rises in it.
    """
    numbers = numbers_of(sample)
    dates = [column.name for column in sample if column.dtype in (pl.Date, pl.Datetime, pl.Time)]
    for name in *dates, *filter(_TIME_NAME.search, numbers):
        times = exact_values(sample[name]).to_physical().cast(pl.Float64).to_numpy()
        others = [column for other_name, column in numbers.items() if other_name != name]
        if len(np.unique(times)) < _FEWEST_TIMES or not others:
            continue
        orders = []
        if name in dates:
            orders.append(np.argsort(times, kind="stable"))
        if np.mean(np.diff(times) >= 0) > _MOSTLY_RISING:
            orders.append(np.arange(len(times)))
        for order in orders:
            if np.median([_smoothness(column[order]) for column in others]) > _LEAST_SMOOTHNESS:
                return name
    return None


def _smoothness(column: Floats) -> float:
    """Return 1 - sum |x[i+1] - x[i]| / (the same sum after a shuffle), over the seen values.

    It is near 1 for a column that moves slowly, and near 0 for one in random order.
    """
    seen = column[~np.isnan(column)]
    shuffled = np.random.default_rng(0).permutation(seen)
    shuffled_variation = np.abs(np.diff(shuffled)).sum()
    if not shuffled_variation:
        return 0.0
    return float(1 - np.abs(np.diff(seen)).sum() / shuffled_variation)
