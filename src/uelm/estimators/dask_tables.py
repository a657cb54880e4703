"""Dask arrays and frames as training rows."""

import sys
from collections.abc import Callable, Sized
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm.columns.table import as_array, as_table
from uelm.engine.dask_rows import (
    Client,
    DaskRows,
    Delayed,
    check_releases,
    compute,
    overlaps,
    shared,
    task,
)
from uelm.estimators.arguments import check_has_target, check_targets, make_batch

Convert = Callable[[Any], NDArray[Any]]


def is_dask(value: object) -> bool:
    modules = (kind.__module__ for kind in type(value).__mro__)
    return any(module.startswith(("dask.array.", "dask.dataframe.")) for module in modules)


def in_memory(value: Any) -> Any:
    return value.compute() if is_dask(value) else value


def is_frame(collection: Any) -> bool:
    return type(collection).__module__.startswith("dask.dataframe.")


def blocks_of(collection: Any) -> list[Delayed]:
    """Consecutive rows, with all their columns."""
    # Optimised one by one, X and y would each run a shuffle that they share, in different orders.
    if is_frame(collection):
        return list(collection.to_delayed(optimize_graph=False))
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def example_of(X: Any) -> Any:
    """A small table in memory that has the columns of X."""
    if X.ndim != 2 or not (is_frame(X) or np.isfinite(X.shape[1])):
        raise ValueError("Expected a 2D table with a known number of columns.")
    return X._meta_nonempty if is_frame(X) else np.zeros((1, X.shape[1]))


class _Argument(NamedTuple):
    blocks: list[Delayed]
    starts: list[int]  # each block's first row, and then the number of rows

    def between(self, start: int, stop: int, convert: Convert) -> Delayed:
        pieces = (
            task(partial(_piece, convert, rows), self.blocks[k])
            for k, rows in overlaps(self.starts, start, stop)
        )
        return task(_join, *pieces)


def dask_rows(X: Any, y: Any, weights: Any, groups: Any, *, classify: bool) -> DaskRows:
    """The other arguments, lazy or in memory, are matched to the rows of X by position."""
    as_table(example_of(X))  # refuses wrong columns before anything is computed
    check_has_target(y)
    if client := _default_client():
        check_releases(client)
    others = _measure({"X": X, "y": y, "sample_weight": weights, "groups": groups}, client)
    table, parts, lengths = others.pop("X"), [], []
    for block, (start, stop) in zip(table.blocks, pairwise(table.starts), strict=True):
        if start < stop:
            own = {
                name: other.between(start, stop, _converter(name, classify))
                for name, other in others.items()
            }
            columns = map(own.get, ("y", "sample_weight", "groups"))
            parts.append(task(partial(make_batch, classify=classify), block, *columns))
            lengths.append(stop - start)
    return DaskRows(parts, lengths, client)


def _default_client() -> Client:
    try:
        return sys.modules["distributed"].get_client()
    except (KeyError, ValueError):
        return None


def _measure(given: dict[str, Any], client: Client) -> dict[str, _Argument]:
    """Count the rows of every block in one round. A cluster keeps the blocks from here on."""
    blocks = {name: _blocks(name, value) for name, value in given.items() if value is not None}
    flat = list(chain(*blocks.values()))
    flat = client.persist(flat, optimize_graph=False) if client else flat
    counted = zip(flat, compute([task(len, block) for block in flat], client), strict=True)
    measured: dict[str, _Argument] = {}
    for name, own in blocks.items():
        kept, lengths = zip(*islice(counted, len(own)), strict=True)
        measured[name] = _Argument(list(kept), [0, *accumulate(lengths)])
        if sum(lengths) != measured["X"].starts[-1]:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {measured['X'].starts[-1]} rows, "
                f"and {name} has {sum(lengths)}."
            )
    return measured


def _blocks(name: str, value: Any) -> list[Delayed]:
    if not isinstance(value, Sized) or getattr(value, "ndim", 1) == 0:
        raise ValueError(f"With a Dask table, {name} needs one entry for each row; got {value!r}.")
    return blocks_of(value) if is_dask(value) else [shared(value)]


def _converter(name: str, classify: bool) -> Convert:
    return partial(check_targets, classify=classify) if name == "y" else as_array


def _piece(convert: Convert, rows: slice, block: Any) -> NDArray[Any]:
    return convert(getattr(block, "iloc", block)[rows])


def _join(*pieces: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate(pieces)
