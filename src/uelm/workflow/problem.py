"""What is asked of a table: which columns are inputs, which are targets, and of which task.

Whether a target holds classes or a quantity, where the user does not say.

Flags that give a column some numbers, such as wind=360 or score=0:100.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from uelm._typing import Ints, Mask
from uelm.columns.kinds import FEW_LABELS
from uelm.columns.labels import are_limits, as_text
from uelm.columns.names import resolve_column
from uelm.columns.table import as_array, as_table, labels
from uelm.engine.rows import Batch
from uelm.files.reading import Scan
from uelm.messages import InputError, Note, listed, quoted
from uelm.options import Options, Task
from uelm.targets.base import refuse_censored
from uelm.workflow.requests import Listener, Roles

_MOST_CODES = 10  # numbers that count up from 0 or 1; more are a count or a score
# A count's tail fades out, where a list of codes stops short: its greatest value has at most this
# share of the rows, and the tail's fall leaves the next value at most this many.
_LAST_SHARE, _NEXT_ROWS = 0.04, 10
_NOISE = 3  # standard deviations, by which the rows of a count may rise again


def holds_whole_numbers(values: pl.Series) -> bool:
    return values.dtype.is_numeric() and (values == values.floor()).all()


def holds_classes(values: pl.Series) -> bool:
    """Labels do. So do two numbers, or a few codes that run up from 0 or 1, if they recur."""
    if not values.dtype.is_numeric():
        return not values.dtype.is_temporal()
    distinct, rows = np.unique(values.cast(pl.Float64).to_numpy(), return_counts=True)
    if not (
        2 <= len(distinct) <= min(_MOST_CODES, len(values) / 2) and holds_whole_numbers(values)
    ):
        return False
    runs_up = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return len(distinct) == 2 or (bool(runs_up) and not (distinct[0] == 0 and _fade_out(rows)))


def _fade_out(rows: Ints) -> bool:
    """Whether the rows of 0, 1, 2 and so on fall from one peak to nothing. Zero may be another."""
    tail = rows[1 + rows[1:].argmax() :]
    falls = (np.diff(tail) < _NOISE * np.sqrt(tail[1:] + tail[:-1])).all()
    return bool(
        falls and rows[-1] <= _LAST_SHARE * rows.sum() and rows[-1] ** 2 <= _NEXT_ROWS * rows[-2]
    )


Value = TypeVar("Value")


def read_periods(given: Iterable[str], columns: Collection[str]) -> dict[str, float] | None:
    return _by_column(given, columns, "periods", "a length, such as wind=360", float) or None


def read_costs(given: Iterable[str], columns: Collection[str]) -> dict[str, float]:
    return _by_column(given, columns, "cost", "a cost above 0, such as mri=400", _positive)


def read_bounds(
    given: Iterable[str], columns: Collection[str]
) -> dict[str, tuple[float | None, float | None]]:
    return _by_column(given, columns, "bounds", "a range, such as score=0:100", _range)


def _by_column(
    given: Iterable[str],
    columns: Collection[str],
    option: str,
    wanted: str,
    read: Callable[[str], Value],
) -> dict[str, Value]:
    found = {}
    for text in given:
        try:
            name, written = text.rsplit("=", 1)
            value = read(written)
        except ValueError:
            problem = f"takes a column and {wanted}, not {quoted(text)}"
            raise InputError(problem, option=option) from None
        found[resolve_column(name, columns, option)] = value
    return found


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def _range(text: str) -> tuple[float | None, float | None]:
    low, high = (own.strip() for own in text.split(":"))
    if not float(low or "-inf") < float(high or "inf"):
        raise ValueError(text)
    return float(low) if low else None, float(high) if high else None


@dataclass(frozen=True)
class Problem:
    """Names of columns, as the table spells them."""

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    options: Options
    text_labels: bool = False  # the library takes no fraction or date for a class
    weight: str | None = None
    group: str | None = None
    time: str | None = None  # orders the rows; the options name it only where history is used
    history: bool = False  # rows without a target stay, as a log's past

    @property
    def required(self) -> list[str]:
        """The columns without which a row is left out or, in a log, only serves as history."""
        others = [self.weight] if self.history else [self.weight, self.group, self.time]
        return [*self.targets, *filter(None, others)]

    def usable(self, frame: pl.DataFrame) -> Mask:
        return reduce(and_, (frame[name].is_not_null() for name in self.required)).to_numpy()

    def batch(self, frame: pl.DataFrame) -> Batch:
        """The usable rows, or all of a log's, by role."""
        self.refuse_limits(frame)
        frame = frame if self.history else frame.filter(self.usable(frame))
        targets = [self._target(frame[name]) for name in self.targets]
        y = targets[0] if len(targets) == 1 else np.column_stack(targets)
        return Batch(
            X=as_table(frame[list(self.inputs)]),
            y=np.array(labels(y), dtype=object) if self.text_labels else y,
            weights=frame[self.weight].cast(pl.Float64).fill_null(0).to_numpy()
            if self.weight
            else None,
            groups=as_array(frame[self.group]) if self.group else None,
            times=as_array(frame[self.time]) if self.time and not self.group else None,
        )

    def refuse_limits(self, frame: pl.DataFrame) -> None:
        """Only an input may be censored."""
        for name in filter(None, (*self.targets, self.weight, self.group, self.time)):
            if len(limits := frame[name].filter(are_limits(frame[name]))):
                if name in self.targets:
                    refuse_censored(limits.to_numpy(), None, name)
                problem = f"{quoted(as_text(limits)[0])} is a limit, which only an input can have"
                raise InputError(problem, "correct it", column=name)

    def _target(self, values: pl.Series) -> NDArray[Any]:
        """A hole must not turn the classes 0 and 1 into 0.0 and 1.0."""
        has_holes = self.history and self.options.task == "classification"
        return np.array(values.to_list(), dtype=object) if has_holes else as_array(values)


def pose_problem(
    table: Scan, roles: Roles, categorical: Sequence[str], listener: Listener
) -> Problem:
    """Find the named columns, pick the task and say which."""
    problem = _find_columns(table, roles, categorical)
    if ids := [name for name in problem.inputs if table.kinds[name] == "text"]:
        listener.note(Note(f"left out {listed(ids)}, as ids or free text", "or pass {categorical}"))
        problem = replace(problem, inputs=tuple(name for name in problem.inputs if name not in ids))
    _check_roles(table, problem)
    problem.refuse_limits(table.sample)
    first = table.sample[problem.targets[0]].drop_nulls()
    is_single = len(problem.targets) == 1
    task = roles.asked_task or (
        "classification" if is_single and holds_classes(first) else "regression"
    )
    _check_task(table, problem.targets, task)
    is_whole = holds_whole_numbers(first)
    if not roles.asked_task:
        if table.kinds[first.name] == "text":
            fault = f"{quoted(first.name)} looks like ids or free text"
            remedy = "if it holds classes, pass {task:classification}"
            raise InputError(fault, remedy, option="target")
        other = "regression" if task == "classification" else "classification"
        in_doubt = is_single and is_whole and first.n_unique() <= FEW_LABELS
        remedy = f"or pass {{task:{other}}}" if in_doubt else ""
        listener.note(Note(f"task: {task} of {listed(problem.targets)}", remedy))
    is_plain = first.dtype == pl.Boolean or is_whole
    return replace(
        problem,
        text_labels=task == "classification" and not is_plain,
        options=_with_task(problem.options, roles, problem.targets, task),
    )


def _with_task(options: Options, roles: Roles, targets: Sequence[str], task: Task) -> Options:
    """The options with the task, and with the flags that only a regression takes."""
    if task == "classification":
        if roles.bounds or roles.loss != "auto":
            option = "bounds" if roles.bounds else "loss"
            raise InputError("is for a quantity, and not for classes", option=option)
        return replace(options, task=task)
    given = read_bounds(roles.bounds, targets)
    pairs = [given.get(name, (None, None)) for name in targets]
    bounds = (pairs if len(pairs) > 1 else pairs[0]) if given else None
    return replace(options, task=task, loss=roles.loss, bounds=bounds)


def _find_columns(table: Scan, roles: Roles, categorical: Sequence[str]) -> Problem:
    def find(option: str, *names: str | None) -> tuple[str, ...]:
        found = (resolve_column(n, table.kinds, option) for n in names if n is not None)
        return tuple(dict.fromkeys(found))

    def find_one(option: str, name: str | None) -> str | None:
        return next(iter(find(option, name)), None)

    targets = find("target", *roles.target)
    weight, group = find_one("weight", roles.weight), find_one("group", roles.group)
    series = find_one("series", roles.series)
    others = (*targets, weight, None if group == series else group, *find("drop", *roles.drop))
    inputs = tuple(name for name in table.kinds if name not in (*others, *table.raw.aside))
    declared = [name for name in find("categorical", *categorical) if name in inputs]
    time = find_one("time", roles.time)
    options = Options(
        categorical_features=declared or None,
        time=time if roles.history else None,
        series=series,
        periods=read_periods(roles.period, inputs),
        outliers="keep" if roles.keep_outliers else "auto",
        informative_holes=not roles.no_informative_holes,
    )
    return Problem(
        inputs, targets, options, weight=weight, group=group, time=time, history=roles.history
    )


def check_weight(table: Scan, name: str | None) -> None:
    if name and table.kinds[name] != "number":
        raise InputError(f"needs numbers, unlike {quoted(name)}", option="weight")


def _check_roles(table: Scan, problem: Problem) -> None:
    series = cast(str | None, problem.options.series)
    for name in problem.targets:
        if name in (problem.weight, problem.group, problem.time, series, *table.carried):
            raise InputError(f"{quoted(name)} is a target, and can have no other role")
    if not problem.inputs:
        raise InputError("no column is left to predict from", "check {drop} and {separator}")
    check_weight(table, problem.weight)
    if problem.time and table.kinds[problem.time] not in ("date", "time", "number"):
        raise InputError(f"needs dates or numbers, unlike {quoted(problem.time)}", option="time")
    if series and not problem.history:
        raise InputError("is for a log", "pass {time:...} too", option="series")
    if problem.history and not problem.time:
        raise InputError("needs the column that orders the rows", "pass {time}", option="history")
    for name in filter(None, (problem.time, series)) if problem.history else ():
        if name not in problem.inputs:
            raise InputError(
                f"needs {quoted(name)}, which can have no other role", option="history"
            )
    if problem.time and problem.group and not problem.history:
        raise InputError("rows are held out by time or by group", "pass one of them")


def _check_task(table: Scan, targets: Sequence[str], task: Task) -> None:
    if task == "classification" and len(targets) > 1:
        raise InputError("a classifier has one target", "it takes one {target}")
    for name in targets:
        if task == "regression" and table.kinds[name] not in ("number", "boolean"):
            raise InputError(
                f"regression needs numbers, and {quoted(name)} is a {table.kinds[name]} column",
                "for classes, make it the only {target} and pass {task:classification}",
            )
