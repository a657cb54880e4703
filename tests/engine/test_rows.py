import operator
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from uelm.columns.table import as_table
from uelm.engine.rows import CHUNK_ROWS, Batch, MemoryRows, StreamedRows
from uelm.engine.threads import threads

N_ROWS = 3 * CHUNK_ROWS + 17
WHOLE = Batch(np.random.default_rng(0).normal(size=(N_ROWS, 2)), np.arange(N_ROWS))


def streamed(cuts):
    bounds = pairwise([0, *sorted(cuts), N_ROWS])
    return StreamedRows([lambda a=a, b=b: WHOLE[a:b] for a, b in bounds])


def describe(rows):
    return rows.reduce(lambda start, c: [(start, c.y[0], len(c), c.X.sum())], operator.add)


def test_chunks_start_at_multiples_of_the_chunk_size():
    starts, firsts, sizes, _ = zip(*describe(MemoryRows(WHOLE)), strict=True)
    assert starts == firsts == tuple(range(0, N_ROWS, CHUNK_ROWS))
    assert sizes == (CHUNK_ROWS,) * 3 + (17,)


@given(
    cuts=st.lists(st.integers(0, N_ROWS) | st.just(CHUNK_ROWS), max_size=6),
    n_jobs=st.integers(1, 3),
)
def test_neither_the_parts_nor_the_threads_change_a_pass(cuts, n_jobs):
    expected = describe(MemoryRows(WHOLE))
    with threads(n_jobs):
        assert describe(streamed(cuts)) == describe(MemoryRows(WHOLE)) == expected


@pytest.mark.parametrize("rows", [MemoryRows(WHOLE), streamed([5, 9000])])
@pytest.mark.parametrize("indices", [[0], [CHUNK_ROWS - 1, CHUNK_ROWS, N_ROWS - 1], range(N_ROWS)])
def test_take_picks_rows_by_their_global_index(rows, indices):
    taken = rows.take(np.array(indices))
    assert_array_equal(taken.y, indices)
    assert_array_equal(taken.X, WHOLE.X[indices])
    assert taken.weights is None


def test_batches_of_tables_are_cut_and_joined():
    table = as_table(np.array([[1, "a"], [2, "b"], [3, None]], dtype=object))
    batch = Batch(table, np.arange(3), groups=np.array([7, 8, 9]))
    joined = Batch.concatenate([batch[2:], batch[np.array([0])]])
    assert joined.X.columns[1].tolist() == [None, "a"]
    assert joined.groups.tolist() == [9, 7]
