import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from uelm import ampute

X = np.random.default_rng(0).normal(size=(6000, 6))
COLUMNS = {"x": X[:200, 0], "n": np.arange(200), "s": ["a", "b"] * 100, "b": X[:200, 1] > 0}
every_mechanism = pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
every_unit = pytest.mark.parametrize("per", ["cell", "row"])


def holes_of(rate=0.3, **arguments):
    return np.isnan(ampute(X, rate, random_state=0, **arguments))


def dependence(holes):
    """Entry (i, j): the mean of column i over the rows where column j is a hole."""
    return X.T @ holes / np.maximum(holes.sum(axis=0), 1)


@every_mechanism
@pytest.mark.parametrize("rate", [0, 0.1, 0.6])
def test_the_rate_is_the_share_of_cells(mechanism, rate):
    assert holes_of(rate, mechanism=mechanism).mean() == pytest.approx(rate, abs=0.008)


@every_mechanism
@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_the_rate_is_the_share_of_rows(mechanism, rate):
    counts = holes_of(rate, mechanism=mechanism, per="row").sum(axis=1)
    assert np.count_nonzero(counts) == round(rate * len(X))
    assert set(counts[counts > 0]) == ({1, 2, 3} if rate else set())


@every_unit
def test_mcar_holes_depend_on_nothing(per):
    assert abs(dependence(holes_of(per=per))).max() < 0.15


@pytest.mark.parametrize(("per", "n_staying"), [("cell", 2), ("row", 1)])
def test_mar_holes_depend_only_on_columns_that_stay(per, n_staying):
    holes = holes_of(mechanism="mar", per=per)
    stays, means = ~holes.any(axis=0), dependence(holes)
    assert stays.sum() == n_staying
    assert means[stays][:, ~stays].max(axis=0).min() > 0.4
    assert abs(means[~stays]).max() < 0.15


@every_unit
def test_mnar_holes_hide_high_values(per):
    assert np.diag(dependence(holes_of(mechanism="mnar", per=per))).min() > 0.4


@every_mechanism
@every_unit
def test_the_input_and_the_remaining_cells_stay(mechanism, per):
    table = X[:50].copy()
    table[0, 0] = np.nan
    before = table.copy()
    first, second = (ampute(table, 0.3, mechanism=mechanism, per=per, random_state=1) for _ in "ab")
    assert_array_equal(table, before)
    assert_array_equal(first, second)
    assert_array_equal(first, np.where(np.isnan(first) | np.isnan(table), np.nan, table))


@every_mechanism
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_keep_their_library_and_get_the_same_holes(make, mechanism):
    holed = ampute(make(COLUMNS), 0.3, mechanism=mechanism, random_state=0)
    assert type(holed) is type(make(COLUMNS))
    numeric = np.column_stack([COLUMNS["x"], COLUMNS["n"], [0, 1] * 100, COLUMNS["b"]])
    expected = np.isnan(ampute(numeric, 0.3, mechanism=mechanism, random_state=0))
    assert_array_equal((holed if make is pd.DataFrame else holed.to_pandas()).isna(), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rate": 1.5}, "between 0 and 1"),
        ({"mechanism": "other"}, "mechanism must be"),
        ({"per": "column"}, "per 'cell' or 'row'"),
        ({"X": X[:, 0]}, "rows and columns"),
        ({"X": X[:, :1], "mechanism": "mar"}, "two columns"),
        ({"rate": 0.9, "mechanism": "mar"}, "at most 0.67"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ampute(**{"X": X, "rate": 0.2} | arguments)
