"""What is asked of a table: which columns are inputs, which are targets, and of which task.

`pose_problem` finds the columns that the user's `Roles` name, checks that the roles fit together,
and returns a `Problem`, which turns any part of the table into a batch for the fit. Where the user
names no task, `holds_classes` guesses it from the target's values.

The last functions parse the flags that give a column some numbers, such as wind=360 or score=0:100.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.columns.kinds import FEW_LABELS
from uelm.columns.labels import as_text
from uelm.columns.limits import WITH_LIMITS, are_limits, exact_values
from uelm.columns.names import LabelCodes, match_names, resolve_column
from uelm.columns.table import as_array, as_table, labels, numbers, without_limits
from uelm.engine.rows import Batch
from uelm.files.reading import Scan
from uelm.messages import InputError, Note, listed, quoted
from uelm.options import Options, Task
from uelm.targets.lifetimes import are_events
from uelm.workflow.requests import Listener, Roles

_MOST_CODES = 10  # numbers that count up from 0 or 1; more are a count or a score
# A count's tail fades out, where a list of codes stops short.
_LAST_SHARE = 0.04  # the greatest share of the rows that a count's highest value has
_NEXT_ROWS = 10  # the most rows that the next value would have, if the tail fell on as it does
_NOISE = 3  # standard deviations, by which the rows of a count may rise again

_Value = TypeVar("_Value")


class Event(NamedTuple):
    """The column that says whether a time ended in the event."""

    column: str
    value: str | None = None  # that stands for the event, unless that is 1 or true

    def read(self, frame: pl.DataFrame) -> NDArray[Any]:
        """Return the events, for the library to check."""
        cells = as_array(frame[self.column])
        if self.value is None:
            return cells
        codes = LabelCodes([self.value])
        return np.array(
            [np.nan if text is None else codes[text] == 0 for text in labels(cells)], float
        )


@dataclass(frozen=True)
class Problem:
    """The role of each column, named as the table spells it, and the options for the fit."""

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    options: Options
    text_labels: bool = False  # pass classes as text, as the library takes no fraction or date
    weight: str | None = None
    group: str | None = None
    time: str | None = None  # orders the rows; the options name it only where history is used
    history: bool = False  # all rows stay, as a log's past
    keeps_unlabelled: bool = False  # rows without a target stay, to teach about the inputs
    event: Event | None = None  # which makes the target a survival time

    @property
    def required(self) -> list[str]:
        """The columns without which a row is left out or, in a log, only serves as history."""
        others = [self.weight] if self.history else [self.weight, self.group, self.time]
        targets = () if self.keeps_unlabelled else self.targets
        return [*targets, *filter(None, others)]

    def usable(self, frame: pl.DataFrame) -> Mask:
        """Mark the rows that have a value in every required column."""
        return _have_values(frame, self.required)

    def labelled(self, frame: pl.DataFrame) -> Mask:
        """Mark the rows that have every target."""
        return _have_values(frame, self.targets)

    def batch(self, frame: pl.DataFrame) -> Batch:
        """Split the usable rows, or all rows of a log, into the arrays that the fit takes."""
        self.refuse_limits(frame)
        if not self.history:
            frame = frame.filter(self.usable(frame))
        targets = [self._target(frame[name]) for name in self.targets]
        if self.event:
            targets.insert(0, self.event.read(frame))
        y = targets[0] if len(targets) == 1 else np.column_stack(targets)
        return Batch(
            X=as_table(frame[list(self.inputs)]),
            y=np.array(labels(y), dtype=object) if self.text_labels else y,
            weights=read_weights(frame, self.weight),
            groups=as_array(frame[self.group]) if self.group else None,
            times=as_array(frame[self.time]) if self.time and not self.group else None,
        )

    def refuse_limits(self, frame: pl.DataFrame) -> None:
        """Refuse a limit such as <0.5 in any column with a role, but a regression's target."""
        targets = () if self.options.task == "regression" else self.targets
        event = self.event and self.event.column
        for name in filter(None, (*targets, event, self.weight, self.group, self.time)):
            limits = frame[name].filter(are_limits(frame[name]))
            if len(limits):
                text = quoted(as_text(limits)[0])
                problem = (
                    f"{text} is a limit, which only an input or a regression's target can have"
                )
                raise InputError(problem, "correct it", column=name)

    def _target(self, values: pl.Series) -> NDArray[Any]:
        """Return a target's values, as objects if there are limits, or classes that may have holes.

        Holes must not turn the classes 0 and 1 into 0.0 and 1.0.
        """
        if self.options.task == "classification" and (self.history or values.has_nulls()):
            return np.array(values.to_list(), dtype=object)
        if not _has_limits(values):
            return as_array(values)
        cells = numbers(as_array(values))
        y = cells.values.astype(object)
        y[cells.censored] = cells.limit_texts()
        return y


def _have_values(frame: pl.DataFrame, names: Sequence[str]) -> Mask:
    """Mark the rows that have a value in each of these columns."""
    return reduce(
        and_, (frame[name].is_not_null().to_numpy() for name in names), np.ones(frame.height, bool)
    )


def _has_limits(values: pl.Series) -> bool:
    return values.dtype == WITH_LIMITS


def pose_problem(
    table: Scan, roles: Roles, categorical: Sequence[str], listener: Listener
) -> Problem:
    """Find the named columns, leave out ids and free text, and settle the task.

    ``categorical`` names the columns that the user has declared to be labels.
    """
    problem = _find_columns(table, roles, categorical)
    ids = [name for name in problem.inputs if table.kinds[name] == "text"]
    if ids:
        listener.note(
            Note(
                f"left out {listed(ids)}, as ids or free text",
                "to use one, name it in {categorical}",
            )
        )
        problem = replace(problem, inputs=tuple(name for name in problem.inputs if name not in ids))
    _check_roles(table, problem)

    first_target = table.sample[problem.targets[0]].drop_nulls()
    task: Task
    if roles.asked_task:
        task = roles.asked_task
        _check_task(table, problem.targets, task)
    else:
        task = _guess_task(table, problem.targets, first_target, listener)
    are_plain_labels = first_target.dtype == pl.Boolean or _holds_whole_numbers(first_target)
    problem = replace(
        problem,
        text_labels=task == "classification" and not are_plain_labels,
        options=_with_task(problem.options, roles, problem.targets, task),
    )
    problem.refuse_limits(table.sample)
    return problem


def _guess_task(
    table: Scan, targets: Sequence[str], first_target: pl.Series, listener: Listener
) -> Task:
    """Pick the task from the first target's sampled values, check it, and tell the user."""
    is_single = len(targets) == 1
    task: Task = "classification" if is_single and holds_classes(first_target) else "regression"
    _check_task(table, targets, task)
    if table.kinds[first_target.name] == "text":
        fault = f"{quoted(first_target.name)} looks like ids or free text"
        remedy = "if it holds classes, pass {task:classification}"
        raise InputError(fault, remedy, option="target")
    remedy = ""
    if is_single and _holds_whole_numbers(first_target) and first_target.n_unique() <= FEW_LABELS:
        other_task = "regression" if task == "classification" else "classification"
        remedy = f"or pass {{task:{other_task}}}"
    listener.note(Note(f"task: {task} of {listed(targets)}", remedy))
    return task


def _with_task(options: Options, roles: Roles, targets: Sequence[str], task: Task) -> Options:
    """Add the task to the options, with the loss and the bounds that only a regression takes."""
    if task == "survival" and (roles.task or roles.history):
        raise InputError("is not for survival", option="task" if roles.task else "history")
    if task != "regression":
        if roles.bounds or roles.loss != "auto":
            option = "bounds" if roles.bounds else "loss"
            kind = "classes" if task == "classification" else task
            raise InputError(f"is for a numeric target, and not for {kind}", option=option)
        return replace(options, task=task)
    given = read_bounds(roles.bounds, targets)
    if not given:
        return replace(options, task=task, loss=roles.loss, bounds=None)
    ranges = [given.get(name, (None, None)) for name in targets]
    bounds = ranges if len(ranges) > 1 else ranges[0]
    return replace(options, task=task, loss=roles.loss, bounds=bounds)


def _find_columns(table: Scan, roles: Roles, categorical: Sequence[str]) -> Problem:
    """Look up the columns that the roles name. All others are inputs; the task stays open."""

    def find(option: str, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(resolve_column(name, table.kinds, option) for name in names))

    def find_one(option: str, name: str | None) -> str | None:
        return None if name is None else resolve_column(name, table.kinds, option)

    targets = find("target", roles.target)
    weight = find_one("weight", roles.weight)
    group = find_one("group", roles.group)
    series = find_one("series", roles.series)
    event = _find_event(table, roles.event) if roles.event else None
    not_inputs = {
        *targets,
        event and event.column,
        weight,
        *find("drop", roles.drop),
        *table.raw.aside,
    }
    if group != series:  # A log's series stays an input, even if rows are held out by it.
        not_inputs.add(group)
    inputs = tuple(name for name in table.kinds if name not in not_inputs)
    declared = [name for name in find("categorical", categorical) if name in inputs]
    time = find_one("time", roles.time)
    options = Options(
        categorical_features=declared or None,
        time=time if roles.history else None,
        series=series,
        periods=read_periods(roles.period, inputs),
        outliers="keep" if roles.keep_outliers else "auto",
        informative_holes=not roles.no_informative_holes,
        monotonic_cst=_read_directions(roles, inputs),
    )
    return Problem(
        inputs,
        targets,
        options,
        weight=weight,
        group=group,
        time=time,
        history=roles.history,
        keeps_unlabelled=not roles.history,
        event=event,
    )


def _read_directions(roles: Roles, inputs: Sequence[str]) -> dict[str, int] | None:
    """Give 1 to each input that the answer may only rise with, and -1 where it may only fall."""
    rising = [resolve_column(name, inputs, "increasing") for name in roles.increasing]
    falling = [resolve_column(name, inputs, "decreasing") for name in roles.decreasing]
    both = [name for name in rising if name in falling]
    if both:
        raise InputError(f"names {listed(both)}, which is to increase too", option="decreasing")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None


def _find_event(table: Scan, given: str) -> Event:
    """Parse COLUMN or COLUMN=VALUE, and refuse a column that needs a value and has none."""
    name, _, value = given.rpartition("=")
    if name and not match_names([given], list(table.kinds)):
        return Event(resolve_column(name, table.kinds, "event"), value)
    name = resolve_column(given, table.kinds, "event")
    cells = as_array(table.sample[name].drop_nulls())
    if (
        table.kinds[name] not in ("number", "boolean")
        or not are_events(without_limits(cells)).all()
    ):
        values = listed(sorted(set(cast(list[str], labels(cells)))))
        problem = (
            f"needs the two values 0 and 1, or false and true, and {quoted(name)} holds {values}"
        )
        raise InputError(problem, "name the event's, as in {event:COLUMN=VALUE}", option="event")
    return Event(name)


def check_weight(table: Scan, name: str | None) -> None:
    """Refuse a column of weights that does not hold numbers."""
    if name and table.kinds[name] != "number":
        raise InputError(f"needs numbers, unlike {quoted(name)}", option="weight")


def read_weights(frame: pl.DataFrame, name: str | None) -> Floats | None:
    """Return the rows' weights, if a column is named for them. A hole weighs nothing."""
    return exact_values(frame[name]).cast(pl.Float64).fill_null(0).to_numpy() if name else None


def _check_roles(table: Scan, problem: Problem) -> None:
    """Refuse roles that contradict each other, or that their columns' kinds cannot play."""
    series = cast(str | None, problem.options.series)
    event = problem.event and problem.event.column
    for name in problem.targets:
        if name in (event, problem.weight, problem.group, problem.time, series, *table.carried):
            raise InputError(f"{quoted(name)} is a target, and can have no other role")
    if not problem.inputs:
        raise InputError("no column is left to predict from", "check {drop} and {separator}")
    check_weight(table, problem.weight)
    if problem.time and table.kinds[problem.time] not in ("date", "time", "number"):
        raise InputError(f"needs dates or numbers, unlike {quoted(problem.time)}", option="time")
    if series and not problem.history:
        raise InputError("is for a time series", "pass {time:...} too", option="series")
    if problem.history and not problem.time:
        raise InputError("needs the column that orders the rows", "pass {time}", option="history")
    if problem.history:
        for name in filter(None, (problem.time, series)):
            if name not in problem.inputs:
                fault = f"needs {quoted(name)}, which can have no other role"
                raise InputError(fault, option="history")
    if problem.time and problem.group and not problem.history:
        raise InputError("rows are held out by time or by group", "pass only {time} or {group}")


def _check_task(table: Scan, targets: Sequence[str], task: Task) -> None:
    """Refuse several targets for a classifier, and any but numbers for a regression."""
    if task == "classification" and len(targets) > 1:
        raise InputError("a classifier has one target", "pass {target} once")
    if task == "survival" and (len(targets) > 1 or table.kinds[targets[0]] != "number"):
        problem = "takes one column of numbers for survival: the time to the event"
        raise InputError(problem, option="target")
    for name in targets:
        if task == "regression" and table.kinds[name] not in ("number", "boolean"):
            raise InputError(
                f"regression needs numbers, and {quoted(name)} is a {table.kinds[name]} column",
                "for classes, make it the only {target} and pass {task:classification}",
            )


def holds_classes(values: pl.Series) -> bool:
    """Guess whether a target's observed values are classes, and not a quantity.

    Labels are classes, and dates and limits are not. Whole numbers are classes if they recur, and
    are either just two, or a few codes that run up from 0 or 1 without a gap. Numbers from 0 whose
    frequencies fade out are a count, though.
    """
    if not values.dtype.is_numeric():
        return not (values.dtype.is_temporal() or _has_limits(values))
    distinct, frequencies = np.unique(values.cast(pl.Float64).to_numpy(), return_counts=True)
    are_few = 2 <= len(distinct) <= min(_MOST_CODES, len(values) / 2)
    if not (are_few and _holds_whole_numbers(values)):
        return False
    if len(distinct) == 2:
        return True
    runs_up = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    if not runs_up:
        return False
    is_count = distinct[0] == 0 and _fade_out(frequencies)
    return not is_count


def _holds_whole_numbers(values: pl.Series) -> bool:
    return values.dtype.is_numeric() and (values == values.floor()).all()


def _fade_out(frequencies: Ints) -> bool:
    """Whether the frequencies of 0, 1, 2 and so on fall from one peak to nothing.

    Zero may be another peak. A rise from one frequency a to the next, b, is put down to chance
    while it is small beside sqrt(a + b), the standard deviation of a difference of Poisson counts.
    """
    peak = 1 + frequencies[1:].argmax()
    tail = frequencies[peak:]
    falls = (np.diff(tail) < _NOISE * np.sqrt(tail[1:] + tail[:-1])).all()
    before_last, last = frequencies[-2:]
    last_is_rare = last <= _LAST_SHARE * frequencies.sum()
    # At the rate of the last fall, the next value would have last**2 / before_last rows.
    next_is_rare = last**2 <= _NEXT_ROWS * before_last
    return bool(falls and last_is_rare and next_is_rare)


def read_periods(given: Iterable[str], columns: Collection[str]) -> dict[str, float] | None:
    """Parse flags such as wind=360 into each column's period, or `None` if there are none."""
    return _by_column(given, columns, "periods", "a length, such as wind=360", float) or None


def read_costs(given: Iterable[str], columns: Collection[str]) -> dict[str, float]:
    """Parse flags such as mri=400 into the cost of measuring each column."""
    return _by_column(given, columns, "cost", "a cost above 0, such as mri=400", _parse_positive)


def read_bounds(
    given: Iterable[str], columns: Collection[str]
) -> dict[str, tuple[float | None, float | None]]:
    """Parse flags such as score=0:100 into each column's range. An empty end is `None`."""
    return _by_column(given, columns, "bounds", "a range, such as score=0:100", _parse_range)


def _by_column(
    given: Iterable[str],
    columns: Collection[str],
    option: str,
    wanted: str,
    parse: Callable[[str], _Value],
) -> dict[str, _Value]:
    """Parse an option's entries of the form COLUMN=VALUE.

    ``parse`` raises `ValueError` for a bad value, and ``wanted`` describes a good one to the user.
    """
    found = {}
    for text in given:
        try:
            name, written = text.rsplit("=", 1)
            value = parse(written)
        except ValueError:
            problem = f"takes a column and {wanted}, not {quoted(text)}"
            raise InputError(problem, option=option) from None
        found[resolve_column(name, columns, option)] = value
    return found


def _parse_positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def _parse_range(text: str) -> tuple[float | None, float | None]:
    low, high = (end.strip() for end in text.split(":"))
    if not float(low or "-inf") < float(high or "inf"):
        raise ValueError(text)
    return float(low) if low else None, float(high) if high else None
