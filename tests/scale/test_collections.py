"""The estimators on Dask arrays and frames, on a cluster and on Dask's own threads."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from benchmarks.synthetic import table
from uelm import UELMClassifier, UELMRegressor
from uelm.engine.rows import CHUNK_ROWS

N_ROWS = 2 * CHUNK_ROWS + 500
SMALL = {"preset": "fast", "n_neurons": 24, "n_components": 2, "random_state": 0}
X, y = table(N_ROWS, 4)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(X, columns=list("abcd")).assign(
        site=rng.choice(np.array(["north", "south", "east", None]), N_ROWS),
        day=pd.date_range("2020-01-01", periods=N_ROWS, freq="h"),
        y=y,
        grade=np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])],
        weight=rng.uniform(0.5, 2, N_ROWS),
        batch=np.arange(N_ROWS) // 50,
    )


INPUTS = ["a", "b", "c", "d", "site", "day"]


@pytest.fixture(scope="module")
def regressor():
    return UELMRegressor(**SMALL).fit(X, y)


@pytest.fixture(scope="module")
def classifier(frame):
    return UELMClassifier(**SMALL).fit(frame[INPUTS], frame.grade, frame.weight, frame.batch)


def assert_same_regressor(found, expected):
    assert_allclose(found.predict_interval(X[:200]), expected.predict_interval(X[:200]), atol=1e-7)


@pytest.mark.usefixtures("_any_scheduler")
def test_arrays_cut_in_different_places_give_the_model_of_threads(regressor):
    lazy = da.from_array(X, chunks=((5, 0, 9000, N_ROWS - 9005), 3))
    assert_same_regressor(clone(regressor).fit(lazy, da.from_array(y, chunks=7000)), regressor)


@pytest.mark.usefixtures("_any_scheduler")
def test_frames_with_weights_and_groups_give_the_model_of_threads(frame, classifier):
    lazy = dd.from_pandas(frame, npartitions=3)
    groups = lazy.batch.repartition(npartitions=2)
    found = clone(classifier).fit(lazy[INPUTS], lazy.grade, lazy.weight, groups)
    rows = frame[INPUTS][:200]
    assert_array_equal(found.classes_, classifier.classes_)
    assert found.feature_names_in_.tolist() == INPUTS
    assert_allclose(found.predict_proba(rows), classifier.predict_proba(rows), atol=1e-7)


@pytest.mark.usefixtures("client")
def test_unknown_chunk_sizes_and_a_target_in_memory():
    kept, lazy = y > -1, da.from_array(X, chunks=(6000, -1))
    targets = np.column_stack([y, y**2])[kept]
    found = UELMRegressor(**SMALL).fit(lazy[da.from_array(kept, chunks=6000)], targets)
    assert_same_regressor(found, UELMRegressor(**SMALL).fit(X[kept], targets))


@pytest.mark.usefixtures("client")
def test_a_shuffle_keeps_each_target_with_its_row(frame):
    lazy = dd.from_pandas(frame[:3000], npartitions=6).shuffle("batch")
    model = UELMRegressor(**SMALL).fit(lazy[["weight"]], 2 * lazy.weight)
    assert model.score(frame[["weight"]], 2 * frame.weight) > 0.99


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y[1:]}, f"X has {N_ROWS} rows, and y has {N_ROWS - 1}"),
        ({"y": None}, "y is None"),
        ({"groups": da.arange(7)}, "groups has 7"),
        ({"sample_weight": 2.0}, "sample_weight needs one entry for each row"),
        ({"sample_weight": -np.ones(N_ROWS)}, "weight is -1 in row"),
        ({"y": np.where(np.arange(N_ROWS) == 9000, np.inf, y)}, "NaN or infinity in row 9000"),
        ({"X": da.from_array(y)}, "2D table"),
        ({"X": da.zeros((0, 4)), "y": y[:0]}, "no rows"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    good = {"X": da.from_array(X, chunks=(6000, -1)), "y": y}
    with pytest.raises(ValueError, match=message):
        UELMRegressor(**SMALL).fit(**good | arguments)


def test_splits_by_row_number_are_refused():
    model = UELMRegressor(cv=[(np.arange(100), np.arange(100, 200))])
    with pytest.raises(ValueError, match="must be a splitter"):
        model.fit(da.from_array(X), y)


def assert_lazy_answers(model, method, lazy, rows, **options):
    found, expected = (getattr(model, method)(given, **options) for given in (lazy, rows))
    if isinstance(expected, tuple):
        assert type(found) is type(expected)
    else:
        found, expected = [found], [expected]
    for array, answer in zip(found, expected, strict=True):
        assert isinstance(array, da.Array)
        assert (array.shape[1:], array.dtype) == (answer.shape[1:], answer.dtype)
        if answer.dtype.kind == "f":
            assert_allclose(array.compute(), answer, atol=1e-9)
        else:
            assert_array_equal(array.compute(), answer)


@pytest.mark.usefixtures("_any_scheduler")
def test_a_regressor_answers_an_array_lazily(regressor):
    lazy = da.from_array(X[:30], chunks=((12, 0, 18), 3))
    for method in ("predict", "value_of_measuring", "explain"):
        assert_lazy_answers(regressor, method, lazy, X[:30])
    assert_lazy_answers(regressor, "predict", lazy, X[:30], return_std=True)
    assert_lazy_answers(regressor, "predict_interval", lazy, X[:30], coverage=0.7)
    assert regressor.predict(lazy).shape == (30,)


@pytest.mark.usefixtures("_any_scheduler")
def test_a_classifier_answers_a_frame_lazily(classifier, frame):
    rows = frame[INPUTS][:30]
    lazy = dd.from_pandas(rows, npartitions=3)
    for method in ("predict", "predict_proba", "predict_set", "value_of_measuring", "explain"):
        assert_lazy_answers(classifier, method, lazy, rows)
    joined = lazy.assign(grade=classifier.predict(lazy)).compute()
    assert_array_equal(joined.grade, classifier.predict(rows))


def test_mistakes_show_at_once_and_rows_are_read_later(regressor):
    def unreadable():
        raise OSError("the disk is gone")

    lazy = da.from_delayed(dask.delayed(unreadable)(), (10, 4), float)
    with pytest.raises(NotFittedError):
        UELMRegressor().predict(lazy)
    with pytest.raises(ValueError, match="3 features"):
        regressor.predict(lazy[:, :3])
    with pytest.raises(ValueError, match="coverage"):
        regressor.predict_interval(lazy, 90)
    predictions = regressor.predict(lazy)
    with pytest.raises(OSError, match="the disk is gone"):
        predictions.compute()


def test_a_bad_cell_is_placed_in_its_partition(regressor):
    rows = X[:20].copy()
    rows[13, 2] = np.inf
    with pytest.raises(ValueError, match="partition 1 of X: Column 'x2', row 3"):
        regressor.predict(da.from_array(rows, chunks=10)).compute()


def test_a_lazy_answer_outlives_a_new_fit():
    model = UELMRegressor(**SMALL).fit(X[:100], y[:100])
    expected, lazy = model.predict(X[:5]), model.predict(da.from_array(X[:5]))
    model.fit(X[:100], -y[:100])
    assert_allclose(lazy.compute(), expected)


def test_dask_is_not_imported_unless_it_is_used():
    code = (
        "import sys, uelm, uelm.engine.cluster\n"
        "uelm.UELMRegressor('paper').fit([[0], [1], [2], [3], [4]], range(5)).predict([[1]])\n"
        "print([name for name in ('dask', 'distributed') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
