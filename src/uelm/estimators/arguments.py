"""Check what users pass to an estimator, and put it in the form that training takes."""

import datetime as dt
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import check_random_state

from uelm._typing import Floats, Ints, Seed
from uelm.columns.frames import named_levels
from uelm.columns.schema import Schema
from uelm.columns.table import Table, as_array, as_table, index_levels, labels
from uelm.engine.rows import Batch
from uelm.messages import InputError, listed
from uelm.targets.base import has_label
from uelm.targets.lifetimes import are_events


def training_table(X: Any, time: str | int | None, series: str | int | None) -> Table:
    """X as a table, with any levels of its pandas index that ``time`` and ``series`` name."""
    return as_table(X, named_levels(X, time, series))


def check_index(X: Any, names: Sequence[str]) -> None:
    """Refuse a table whose index lacks one of the levels that training read."""
    lacking = [name for name in names if name not in index_levels(X)]
    if lacking and not isinstance(X, Table):
        problem = f"The model reads {listed(lacking)} from a pandas index, and X has no such index"
        raise InputError(problem, "index it as the training table was")


def with_absent_columns(X: Any, schema: Schema, clock_columns: Sequence[int]) -> Any:
    """Widen a frame that has only a log's time and series to all columns, with holes in the rest.

    Anything else is returned as it is.
    """
    names = [column.name for column in schema.given]
    clock_names = {names[j] for j in clock_columns if j < len(names)}
    if not hasattr(X, "columns") or isinstance(X, Table) or set(map(str, X.columns)) != clock_names:
        return X
    frame = nw.from_native(X, eager_only=True)
    holes = [nw.lit(np.nan).alias(name) for name in names if name not in clock_names]
    return frame.with_columns(holes).select(names).to_native()


def make_batch(
    X: Any, y: Any, weights: Any = None, groups: Any = None, times: Any = None, *, classify: bool
) -> Batch:
    """Check a fit's arguments, and gather them as one batch of rows."""
    check_has_target(y)
    table = as_table(X)
    batch = Batch(
        table,
        check_targets(y, classify),
        None if weights is None else check_weights(weights, len(table)),
        None if groups is None else as_array(groups),
        None if times is None else as_array(times),
    )
    for name, part in ("y", batch.y), ("groups", batch.groups):
        if part is not None and part.shape[:1] != (len(table),):
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {len(table)} rows, "
                f"and {name} has the shape {part.shape}."
            )
    return batch


def check_has_target(y: Any) -> None:
    """Refuse a fit without a target, in the words that scikit-learn's checks expect."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")


def check_targets(y: Any, classify: bool) -> NDArray[Any]:
    """The targets as an array: one column of labels, or one or more of numbers."""
    return _labels(y) if classify else _targets(y)


def check_lifetimes(y: Any) -> NDArray[Any]:
    """A record array or two columns, of an event and a time, as columns with the event first."""
    fields = getattr(getattr(y, "dtype", None), "names", None)
    if fields:
        columns = [as_array(y[field]) for field in fields]
    else:
        columns = list(as_table(y).columns) if np.ndim(y) == 2 or hasattr(y, "columns") else []
    if len(columns) != 2:
        raise ValueError("y must be a record array or two columns, of the event and the time.")
    events, times = columns
    if not are_events(events).all():
        # If neither column holds events, an error will speak of the one with fewer values.
        has_fewer_values = len(set(labels(times))) < len(set(labels(events)))
        if are_events(times).all() or has_fewer_values:
            events, times = times, events
    if times.dtype.kind in "mM" or any(isinstance(cell, dt.timedelta) for cell in times[:1]):
        raise InputError("The time must be a plain number", "give it in a unit, such as days")
    return np.column_stack([events, times])


def check_weights(weights: Any, n_rows: int) -> Floats:
    """One weight for each row, from an array or from a single number."""
    array = np.asarray(as_array(weights), dtype=np.float64)
    if array.ndim and array.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {array.shape}; expected ({n_rows},).")
    return np.broadcast_to(array, n_rows).copy()


def check_not_empty(table: Table) -> Table:
    """Return the table, unless it has no rows."""
    if not len(table):
        raise ValueError("X has no rows: found 0 sample(s), while a minimum of 1 is required.")
    return table


def _targets(y: Any) -> NDArray[Any]:
    array = np.column_stack(list(as_table(y).columns)) if hasattr(y, "columns") else as_array(y)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(
            f"y must be one column or a table of targets; got the shape {array.shape}."
        )
    return array


def _labels(y: Any) -> NDArray[Any]:
    array = y if type(y) is np.ndarray and y.dtype.kind == "U" else _targets(y)
    if array.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
            DataConversionWarning,
            stacklevel=5,
        )
    elif array.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels; got the shape {array.shape}.")
    return array.ravel()


def seed_from(random_state: Seed) -> int:
    """An integer seed. A generator, or None, gives a new one each time."""
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def cv_splits(cv: Any, classify: bool, batch: Batch) -> Iterable[tuple[Ints, Ints]]:
    """The training and test rows of each split that an estimator's ``cv`` asks for."""
    rows = np.arange(len(batch))
    y = batch.y
    if classify and not has_label(y).all():  # the unlabelled rows are a stratum of their own
        y = np.array([f"{label!r}" for label in labels(y)])
    splitter = check_cv(cv, y, classifier=classify)
    if isinstance(cv, Integral) and batch.groups is not None:
        splitter = GroupKFold(cv)
    splits = [(rows[a], rows[b]) for a, b in splitter.split(rows[:, None], y, batch.groups)]
    if not splits:
        raise ValueError("cv gave no split. A generator serves one fit only; pass list(splits).")
    return splits
