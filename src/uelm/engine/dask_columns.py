"""Dask arrays of answers that stay with their rows when they are assigned to a Dask frame.

Dask joins an array to a frame by position, and computes the frame once for each of the two. A
shuffle, which most merges and sorts involve, orders the rows anew each time. But ``assign`` also
takes a callable, and the arrays here are callable: they then answer the very partitions that
receive the column.

Importing this module imports Dask.
"""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from types import EllipsisType
from typing import Any, cast

import dask.array as da
import dask.dataframe as dd
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.utils import key_split
from numpy.typing import NDArray

from uelm.engine.dask_rows import Delayed, on_this_release

Select = Callable[[Any], NDArray[Any]]  # takes an array's chunk from the answer to a partition


class AssignableArray(da.Array):
    """A Dask array with one entry for each row of a frame. `assignable` makes one."""

    _answers: Any  # an expression with the answer to each of the frame's partitions
    _select: Select
    _first_name: str  # writing into a Dask array renames it

    def __getitem__(self, index: Any) -> Any:
        """Index the array. A part that keeps every row is assignable too."""
        part = _plain(self)[index]
        if self._was_changed() or not _keeps_rows(index, self.ndim):
            return part
        return assignable(part, self._answers, partial(_select_part, self._select, index))

    def __call__(self, table: Any) -> Any:
        """This array as a column of ``table``. The table's ``assign`` calls it."""
        if not isinstance(table, dd.DataFrame):  # pandas calls what is callable, too
            return _plain(self)
        if self.ndim != 1:
            raise ValueError("A column takes a 1D array; pick one, as in answers[:, 0].")
        if self._was_changed() or not _have_same_rows(table, self._answers):
            return _by_position(_plain(self), table)
        append = on_this_release(partial(_append_column, self.name, self._select))
        meta = table._meta.assign(**{self.name: self._meta})
        joined = table.map_partitions(append, self._answers, meta=meta)
        # The optimiser rewrites the two sides of an assignment separately: `head` takes a short cut
        # through a sort, say. So the table, which is assign's private copy, must come from the same
        # step as the column.
        table._expr = joined[list(table.columns)].expr
        return joined[self.name]

    def _was_changed(self) -> bool:
        """Whether the array was written into, so that `_answers` no longer gives its values."""
        return bool(self.name != self._first_name)


def answers_by_partition(frame: Any, answerer: Delayed) -> Any:
    """An expression that calls ``answerer`` on each partition. It is only for `assignable`."""
    # The optimiser takes the columns of a step's meta for those that it reads, and would give a
    # step that seems to read fewer a shuffle to itself.
    answer = on_this_release(_answer_partition)
    return frame.map_partitions(answer, answerer, meta=frame._meta, enforce_metadata=False)


def assignable(array: Any, answers: Any, select: Select) -> AssignableArray:
    """Make ``array`` assignable to the frame that ``answers`` come from.

    ``answers`` is a result of `answers_by_partition`, from which ``select`` takes the same chunks
    as ``array`` has.
    """
    bound = AssignableArray(  # type: ignore[no-untyped-call]
        array.dask, array.name, array.chunks, meta=array._meta
    )
    bound._answers = answers
    bound._select = select
    bound._first_name = array.name
    return bound


def is_shuffled(block: Delayed) -> bool:
    """Whether the block's graph has a shuffle that orders rows as they happen to arrive.

    Dask's shuffles on disk and between workers do, and each waits at a task named as a barrier.
    """
    return any(key_split(key) in ("barrier", "shuffle-barrier") for key in block.dask)


def _plain(array: AssignableArray) -> da.Array:
    """The array as an ordinary one of Dask's, which is not callable."""
    return da.Array(array.dask, array.name, array.chunks, meta=array._meta)


def _have_same_rows(table: Any, other: Any) -> bool:
    """Whether two frames come from one frame, by steps that work within each partition."""
    # Dask also calls two readings of one file aligned, though it may cut them differently.
    steps = {step._name for step in table.expr.walk()}
    share_a_step = any(step._name in steps for step in other.expr.walk())
    return share_a_step and bool(are_co_aligned(table.expr, other.expr))


def _by_position(array: da.Array, table: Any) -> Any:
    """Make a column of ``table`` by position, as Dask does from any array."""
    if array.npartitions != table.npartitions:
        raise ValueError(
            "These answers cannot be matched to the table's rows. Predict on columns of the table "
            "itself, and assign the answers unchanged; or persist() the table first."
        )
    return dd.from_dask_array(array, index=table.index)


def _keeps_rows(index: Any, ndim: int) -> bool:
    """Whether an index, such as ``[:, 1]`` or ``[..., 0]``, picks the same cells of every row."""
    if not isinstance(index, tuple) or not index:
        return False
    is_basic = all(isinstance(entry, Integral | slice | EllipsisType) for entry in index)
    if not is_basic:
        return False
    if index[0] is Ellipsis:
        return len(index) <= ndim  # so the ellipsis stands for the rows at least
    return bool(index[0] == slice(None))


def _select_part(select: Select, index: Any, answer: Any) -> NDArray[Any]:
    return cast(NDArray[Any], select(answer)[index])


def _answer_partition(rows: Any, answerer: Callable[[Any], Any]) -> Any:
    return answerer(rows)


def _append_column(name: str, select: Select, rows: Any, answer: Any) -> Any:
    return rows.assign(**{name: select(answer)})
