"""Check what users pass to an estimator, and put it in the form that training takes."""

import warnings
from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import check_random_state

from uelm._typing import Floats, Ints, Seed
from uelm.encoding.table import Table, as_array, as_table
from uelm.engine.rows import Batch


def make_batch(
    X: Any, y: Any, weights: Any = None, groups: Any = None, times: Any = None, *, classify: bool
) -> Batch:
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
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")


def check_targets(y: Any, classify: bool) -> NDArray[Any]:
    return _labels(y) if classify else _targets(y)


def check_weights(weights: Any, n_rows: int) -> Floats:
    array = np.asarray(as_array(weights), dtype=np.float64)
    if array.ndim and array.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {array.shape}; expected ({n_rows},).")
    return np.broadcast_to(array, n_rows).copy()


def check_not_empty(table: Table) -> Table:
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


def categorical_positions(features: Any, table: Table) -> frozenset[int]:
    """``categorical_features`` as names, positions or a mask."""
    if features is None or (isinstance(features, str) and features == "from_dtype"):
        return frozenset()
    n_columns, chosen = len(table.columns), np.atleast_1d(features)
    if chosen.dtype == bool:
        if len(chosen) != n_columns:
            raise ValueError(f"categorical_features, as a mask, needs {n_columns} entries.")
        return frozenset(np.flatnonzero(chosen).tolist())
    known: dict[object, int] = {j: j for j in range(n_columns)}
    known |= {name: j for j, name in enumerate(table.names or ())}
    if unknown := [feature for feature in chosen.tolist() if feature not in known]:
        raise ValueError(f"categorical_features names {unknown[0]!r}, which is not a column of X.")
    return frozenset(known[feature] for feature in chosen.tolist())


def seed_from(random_state: Seed) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def cv_splits(cv: Any, classify: bool, batch: Batch) -> Iterable[tuple[Ints, Ints]]:
    rows = np.arange(len(batch))
    splitter = check_cv(cv, batch.y, classifier=classify)
    if isinstance(cv, Integral) and batch.groups is not None:
        splitter = GroupKFold(cv)
    return [(rows[a], rows[b]) for a, b in splitter.split(rows[:, None], batch.y, batch.groups)]


def forward_splits(times: NDArray[Any], n_splits: int = 4) -> list[tuple[Ints, Ints]]:
    """Cut the last two thirds of the rows into periods, each predicted from all earlier rows.

    The rows may come in any order, and rows of one time stay on one side.
    """
    if (np.equal(times, np.array(None)) if times.dtype == object else times != times).any():
        raise ValueError("A row has no time. Give every row one, or leave such rows out.")
    ranks = np.unique(times, return_inverse=True)[1]
    marks = np.quantile(ranks, np.linspace(1 / 3, 1, n_splits + 1)[:-1], method="higher")
    cuts = [*np.unique(np.maximum(marks, 1)), np.inf]
    periods = [(ranks < low, (low <= ranks) & (ranks < high)) for low, high in pairwise(cuts)]
    splits: list[tuple[Ints, Ints]] = [
        (np.flatnonzero(a), np.flatnonzero(b)) for a, b in periods if a.sum() > 1 and b.any()
    ]
    if not splits:
        raise ValueError("Too few different times to predict later rows from earlier ones.")
    return splits
