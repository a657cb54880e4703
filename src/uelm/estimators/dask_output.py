"""An estimator's answers for a Dask array or frame, as lazy Dask arrays."""

import copy
from collections.abc import Callable
from functools import partial
from operator import getitem
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from uelm.encoding.table import Table
from uelm.engine.dask_rows import Delayed, shared, task
from uelm.estimators.dask_input import blocks_of, is_frame
from uelm.uncertainty.shapley import Explanation

Answer = TypeVar("Answer")


def lazily(method: Callable[..., Answer], X: Any, example: Table, *options: Any) -> Answer:
    """Map a bound method over the blocks of X. ``example`` has the same columns, in memory."""
    # The copy is safe from a later fit, and leaves it to Dask to keep the cores busy.
    estimator = copy.copy(cast(Any, method).__self__).set_params(n_jobs=1)
    method = getattr(estimator, method.__name__)
    # One row of holes tells the answer's shape, and whether the options are valid.
    probe = method(Table((np.full(1, np.nan),) * len(example.columns), example.names), *options)
    on_workers = shared(partial(_answer, method, options, probe))
    answers = [task(_call, on_workers, k, block) for k, block in enumerate(blocks_of(X))]
    lengths = [np.nan] * len(answers) if is_frame(X) else X.chunks[0]
    if not isinstance(probe, tuple):
        return cast(Answer, _as_array(answers, lengths, probe))
    arrays = (
        _as_array([task(getitem, answer, i) for answer in answers], lengths, like)
        for i, like in enumerate(probe)
    )
    return cast(Answer, Explanation(*arrays) if isinstance(probe, Explanation) else tuple(arrays))


def _answer(method: Callable[..., Any], options: tuple[Any, ...], probe: Any, block: Any) -> Any:
    if len(block):
        return method(block, *options)
    return [part[:0] for part in probe] if isinstance(probe, tuple) else probe[:0]


def _call(answer: Callable[[Any], Any], position: int, block: Any) -> Any:
    try:
        return answer(block)
    except ValueError as error:  # it counts rows from the start of the block
        raise ValueError(f"In partition {position} of X: {error}") from None


def _as_array(blocks: list[Delayed], lengths: list[float], like: NDArray[Any]) -> Any:
    import dask.array as da

    pieces = [
        da.from_delayed(block, (n_rows, *like.shape[1:]), meta=like[:0])
        for block, n_rows in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(pieces)
