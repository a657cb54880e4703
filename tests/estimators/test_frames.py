"""What Python callers pass, and what they are told about it."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.model_selection import KFold

from tests.tables import sensors
from uelm import MixtureImputer, UELMClassifier, UELMRegressor
from uelm.cli import main

CELLS, Y = sensors(np.random.default_rng(0))
X = pd.DataFrame(CELLS, columns=list("abcd"))


@pytest.fixture
def model():
    return UELMRegressor("fast", random_state=0)


def test_postcodes_are_labels():
    codes = pd.Series(np.where(Y > 0, "02134", "90210")).mask(np.arange(len(Y)) % 10 == 0)
    filled = MixtureImputer(random_state=0).fit_transform(X.assign(postcode=codes))
    assert set(filled["postcode"]) == {"02134", "90210"}


@pytest.mark.parametrize("dtype", ["category", "Int64"])
def test_a_target_of_integers_is_scored_in_any_type(dtype):
    y = pd.Series((Y > 0).astype(int)).astype(dtype)
    classifier = UELMClassifier("fast", random_state=0).fit(X, y)
    assert classifier.score(X, y) == np.mean(classifier.predict(X) == (Y > 0)) > 0.8


def test_a_record_batch_keeps_its_names(model):
    batch = pa.RecordBatch.from_pandas(X)
    assert list(model.fit(batch, Y).feature_names_in_) == list("abcd")
    assert (model.predict(batch) == model.predict(X)).all()
    filled = MixtureImputer(random_state=0).fit_transform(batch)
    assert filled.column_names == list("abcd")


def test_the_advice_for_one_row_as_a_series_works(model):
    with pytest.raises(ValueError, match=r"X\.iloc\[\[0\]\]"):
        model.fit(X, Y).predict(X.iloc[0])
    assert model.predict(X.iloc[[0]]) == pytest.approx(model.predict(X)[:1])


def test_the_advice_for_a_spent_generator_works(model):
    model.set_params(cv=KFold(2).split(X)).fit(X, Y)
    with pytest.raises(ValueError, match=r"list\(splits\)"):
        model.fit(X, Y)
    assert model.set_params(cv=list(KFold(2).split(X))).fit(X, Y).fit(X, Y).score(X, Y) > 0.7


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ({"id": np.arange(400) // 5}, "'id' looks like an id that repeats.* pass it as groups"),
        ({"depth": np.where(Y > 2, -999, Y)}, "-999 may stand for a missing value in 'depth'"),
        ({"site": np.where(Y > 0, "North", "north")}, "'North', 'north' count as different labels"),
        ({"day": np.where(Y > 0, "01/02/2024", "03/04/2024")}, "'day' is read as labels"),
    ],
)
def test_a_fit_gives_the_commands_warnings(model, extra, warning):
    with pytest.warns(UserWarning, match=warning):
        model.fit(X.assign(**extra), Y)


def test_a_prediction_gives_the_commands_warnings(model):
    with pytest.warns(UserWarning, match="'b' lies far outside its training range") as caught:
        model.fit(X, Y).predict(X.assign(b=X["b"] * 1000))
    assert caught[0].filename == __file__


_FORKING = """
import multiprocessing, sys, uelm
table = uelm.read_table("examples/sensors.csv")
X = table.drop("yield")
model = uelm.UELMRegressor("fast", random_state=0).fit(X, table["yield"])
expected = model.predict(X)
child = multiprocessing.get_context("fork").Process(
    target=lambda: sys.exit(not (model.predict(X) == expected).all()), daemon=True
)
child.start()
child.join(60)
sys.exit(child.exitcode != 0)
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_predicts_a_frame_that_was_read_before(request):
    subprocess.run([sys.executable, "-c", _FORKING], cwd=request.config.rootpath, check=True)


SETTINGS = np.array([0.1, 0.1 + 0.2, 1 / 3, 2.7, 1234.56789, 1e-5, 3 - 4e-16])


@pytest.mark.parametrize("widths", [(np.float64, np.float32), (np.float32, np.float64)])
def test_declared_levels_match_in_either_float_width(tmp_path, widths):
    levels = np.arange(210) % len(SETTINGS)
    first, later = (pd.DataFrame({"setting": SETTINGS[levels].astype(width)}) for width in widths)
    model = UELMRegressor("fast", categorical_features=["setting"]).fit(first, levels)
    expected = model.predict(first)
    assert np.ptp(expected) > 3
    np.testing.assert_allclose(model.predict(later), expected)

    saved, rows = tmp_path / "m.uelm", tmp_path / "rows.parquet"
    model.save(saved)
    later.to_parquet(rows)
    assert main(["predict", str(saved), str(rows), "-o", str(tmp_path / "out.csv")]) == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], expected, atol=1e-4)


def test_long_numbers_that_name_things_stay_apart():
    batches = pd.DataFrame({"batch": ["20240131.1", "20240201.1"] * 20})
    model = UELMRegressor("fast", categorical_features=["batch"]).fit(batches, [0, 1] * 20)
    with pytest.warns(UserWarning, match=r"'20240131\.2'"):
        model.predict(pd.DataFrame({"batch": ["20240131.2"]}))
