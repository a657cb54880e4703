"""What is asked of a table: which columns are inputs, which are targets, and of which task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from uelm._typing import Mask
from uelm.cli import console
from uelm.cli.options import Roles
from uelm.encoding.cells import labels
from uelm.encoding.table import as_array
from uelm.files import Scan, TableError, resolve_column, suspected_ids
from uelm.files.errors import naming
from uelm.files.names import listed, quoted

_MOST_CODES = 10


class Columns(NamedTuple):
    """The arguments of `make_batch`."""

    X: pl.DataFrame
    y: NDArray[Any]  # (n,), or (n, q) for several targets
    weights: NDArray[Any] | None
    groups: NDArray[Any] | None
    times: NDArray[Any] | None


@dataclass(frozen=True)
class Problem:
    """Names of columns, as the table spells them."""

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    classify: bool = False
    text_labels: bool = False  # the library takes no fraction or date for a class
    categorical: tuple[str, ...] = ()  # the inputs that the user declared so
    weight: str | None = None
    group: str | None = None
    time: str | None = None

    @property
    def required(self) -> list[str]:
        """The columns without which a row is left out."""
        return [*self.targets, *filter(None, (self.weight, self.group, self.time))]

    def usable(self, frame: pl.DataFrame) -> Mask:
        return reduce(and_, (frame[name].is_not_null() for name in self.required)).to_numpy()

    def split(self, frame: pl.DataFrame) -> Columns:
        """The usable rows, by role."""
        frame = frame.filter(self.usable(frame))
        targets = [as_array(frame[name]) for name in self.targets]
        y = targets[0] if len(targets) == 1 else np.column_stack(targets)
        others = (self.weight, self.group, self.time)
        return Columns(
            frame[list(self.inputs)],
            np.array(labels(y), dtype=object) if self.text_labels else y,
            *(as_array(frame[name]) if name else None for name in others),
        )


def pose_problem(table: Scan, roles: Roles, categorical: Sequence[str]) -> Problem:
    """Find the named columns, pick the task and say which."""
    with naming(table.name):
        problem = _without_ids(table, _find_columns(table, roles, categorical))
        _check_roles(table, problem)
        first = table.sample[problem.targets[0]].drop_nulls()
        guess = len(problem.targets) == 1 and _holds_classes(first)
        classify = roles.task == "classification" if roles.task else guess
        _check_task(table, problem.targets, classify)
        if not roles.task and table.kinds[first.name] == "text":
            raise TableError(
                f"--target {quoted(first.name)} looks like ids or free text; "
                "if it holds classes, pass --task classification"
            )
    if not roles.task:
        console.note(_describe_task(problem.targets, first, classify))
    is_plain = first.dtype == pl.Boolean or _holds_whole_numbers(first)
    return replace(problem, classify=classify, text_labels=classify and not is_plain)


def _find_columns(table: Scan, roles: Roles, categorical: Sequence[str]) -> Problem:
    def find(flag: str, *names: str | None) -> tuple[str, ...]:
        found = (resolve_column(n, table.kinds, flag=flag) for n in names if n is not None)
        return tuple(dict.fromkeys(found))

    def find_one(flag: str, name: str | None) -> str | None:
        return next(iter(find(flag, name)), None)

    targets = find("--target", *roles.target)
    weight, group = find_one("--weight", roles.weight), find_one("--group", roles.group)
    others = (*targets, weight, group, *find("--drop", *roles.drop))
    inputs = tuple(name for name in table.kinds if name not in others)
    return Problem(
        inputs,
        targets,
        categorical=tuple(name for name in find("--categorical", *categorical) if name in inputs),
        weight=weight,
        group=group,
        time=find_one("--time", roles.time),
    )


def _without_ids(table: Scan, problem: Problem) -> Problem:
    """The library would take a code such as 007 for a number."""
    texts = [name for name in problem.inputs if table.kinds[name] == "text"]
    if ids := suspected_ids(table.sample[texts]):
        console.note(f"left out {listed(ids)}, as ids or free text (or pass --categorical)")
    return replace(problem, inputs=tuple(name for name in problem.inputs if name not in ids))


def _check_roles(table: Scan, problem: Problem) -> None:
    for name in problem.targets:
        if name in (problem.weight, problem.group, problem.time, *table.carried):
            raise TableError(f"{quoted(name)} is a target, and can have no other role")
    if not problem.inputs:
        raise TableError("no column is left to predict from; check --drop and --separator")
    if problem.weight and table.kinds[problem.weight] != "number":
        raise TableError(f"--weight needs numbers, and {quoted(problem.weight)} holds others")
    if problem.time and table.kinds[problem.time] not in ("date", "time", "number"):
        raise TableError(f"--time needs dates or numbers, and {quoted(problem.time)} has neither")
    if problem.time and problem.group:
        raise TableError("rows are held out by --time or by --group; pass one of them")


def _check_task(table: Scan, targets: Sequence[str], classify: bool) -> None:
    if classify and len(targets) > 1:
        raise TableError("classification takes one --target; fit a model for each")
    for name in targets:
        if not classify and table.kinds[name] not in ("number", "boolean"):
            raise TableError(
                f"regression needs numbers, and {quoted(name)} is a {table.kinds[name]} column; "
                "for classes, make it the only --target and pass --task classification"
            )


def _holds_whole_numbers(values: pl.Series) -> bool:
    return values.dtype.is_numeric() and (values == values.floor()).all()


def _holds_classes(values: pl.Series) -> bool:
    """Labels do. So do two numbers, or a few that count up from 0 or 1, if they recur."""
    if not values.dtype.is_numeric():
        return not values.dtype.is_temporal()
    distinct = values.unique().sort()
    if not 2 <= len(distinct) <= min(_MOST_CODES, len(values) / 2):
        return False
    counts_up = distinct[0] in (0, 1) and (distinct.diff().drop_nulls() == 1).all()
    return _holds_whole_numbers(distinct) and (len(distinct) == 2 or counts_up)


def _describe_task(targets: Sequence[str], values: pl.Series, classify: bool) -> str:
    task = "classification" if classify else "regression"
    other = "regression" if classify else "classification"
    in_doubt = len(targets) == 1 and _holds_whole_numbers(values) and values.n_unique() <= 20
    return f"task: {task} of {listed(targets)}" + f" (or pass --task {other})" * in_doubt
