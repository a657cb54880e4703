"""What survives saving and loading."""

import datetime as dt
import enum
import json
import pickle
import subprocess
import sys
from dataclasses import fields, is_dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import uelm
from benchmarks.synthetic import table
from tests.model_files import make
from tests.model_files.make import plant_log
from uelm import UELMClassifier, UELMRegressor
from uelm.cli import main
from uelm.storage import archive
from uelm.storage.model_file import ModelFile

SMALL = {"preset": "fast", "n_neurons": 12, "n_components": 1}
X, y = table(120, 3)
METHODS = ("predict", "predict_interval", "predict_proba", "predict_set", "value_of_measuring")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.uelm"


@pytest.fixture
def reloaded(path):
    def save_and_load(estimator):
        estimator.save(path)
        return uelm.load(path)

    return save_and_load


@pytest.fixture(scope="module")
def model():
    return UELMRegressor(**SMALL, random_state=0).fit(X, y)


@pytest.mark.parametrize("preset", ["balanced", "fast", "paper"])
@pytest.mark.parametrize("task", ["one target", "two targets", "two classes", "three classes"])
def test_every_answer_is_identical(reloaded, preset, task):
    frame, quantity = plant_log()
    estimator, target = {
        "one target": (UELMRegressor, quantity),
        "two targets": (UELMRegressor, np.column_stack([quantity, -(quantity**2)])),
        "two classes": (UELMClassifier, quantity > 1),
        "three classes": (UELMClassifier, np.digitize(quantity, [1, 2])),
    }[task]
    original = estimator(preset, n_neurons=20, random_state=0).fit(frame, target)
    loaded, rows = reloaded(original), frame[:8]
    assert type(loaded) is estimator
    assert loaded.feature_names_in_.tolist() == frame.columns
    for method in filter(lambda name: hasattr(original, name), METHODS):
        expected = getattr(original, method)(rows)
        assert_array_equal(getattr(loaded, method)(rows), expected, strict=True)
    for found, expected in zip(loaded.explain(rows), original.explain(rows), strict=True):
        assert_array_equal(found, expected, strict=True)


def arrays_in(value):
    if is_dataclass(value):
        value = tuple(getattr(value, field.name) for field in fields(value))
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def test_arrays_come_back_as_the_kernels_were_compiled_for(reloaded, model):
    loaded = reloaded(model)
    assert not hasattr(loaded, "feature_names_in_")
    assert loaded.n_features_in_ == 3
    for found, expected in zip(arrays_in(loaded._model), arrays_in(model._model), strict=True):
        assert_array_equal(found, expected, strict=True)
        assert found.flags.carray  # C-ordered, aligned and writable


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([3, 200], np.uint8),
        np.array([-1.0, 2.0], np.float32),
        np.array(["né", "死"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        *(
            np.array(pair, object)
            for pair in [
                ("a", "b"),
                (1, 10**30),
                (np.int16(1), np.int16(2)),
                (b"\xff", b"a"),
                (Decimal("1.10"), Decimal(2)),
                (dt.date(2020, 1, 1), dt.date(2021, 1, 1)),
                (dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.datetime(2021, 1, 1, tzinfo=dt.UTC)),
                (dt.time(6), dt.time(18)),
                (dt.timedelta(days=1), dt.timedelta(microseconds=1)),
            ]
        ),
    ],
    ids=lambda labels: f"{labels.dtype}-{type(labels[0]).__name__}",
)
def test_labels_keep_their_type(reloaded, labels):
    original = UELMClassifier(**SMALL).fit(X, labels[(y > 0).astype(int)])
    found = reloaded(original).classes_
    assert_array_equal(found, original.classes_, strict=True)
    assert list(map(type, found)) == list(map(type, original.classes_))


def test_a_label_that_is_code_is_refused_and_leaves_no_file(path):
    class Grade(enum.Enum):
        LOW, HIGH = 0, 1

        def __lt__(self, other):
            return self.value < other.value

    model = UELMClassifier(**SMALL).fit(X, [Grade(int(value > 0)) for value in y])
    with pytest.raises(TypeError, match=r"cannot hold .*Grade"):
        model.save(path)
    assert not list(path.parent.iterdir())


def test_parameters_are_kept(reloaded):
    weights = {np.int64(0): 2.0, 1: np.float32(0.5)}
    options = {"cv": 2, "categorical_features": [2], "random_state": np.int64(7), "alpha": 0.5}
    original = UELMClassifier(**SMALL, **options, class_weight=weights).fit(X.round(), 1 * (y > 0))
    assert reloaded(original).get_params() == original.get_params()


@pytest.mark.parametrize("generator", [np.random.RandomState(0), np.random.default_rng(0)])
def test_parameters_that_are_code_become_none(reloaded, generator):
    frame = pd.DataFrame(X.round(), columns=list("abc"))
    options = {"cv": KFold(2), "random_state": generator, "categorical_features": frame.columns[:1]}
    loaded = reloaded(UELMRegressor(**SMALL, **options).fit(frame, y))
    assert (loaded.cv, loaded.random_state, list(loaded.categorical_features)) == (
        None,
        None,
        ["a"],
    )


def test_notes_last_until_the_next_fit(model, path):
    notes = {"targets": ["yield"], "options": {"separator": ";", "header": None, "array": 0}}
    ModelFile(model._model, model.get_params(), False, notes).save(path)
    loaded = pickle.loads(pickle.dumps(uelm.load(path))).recalibrate(*table(50, 3, seed=1))
    loaded.save(path)
    assert ModelFile.load(path).notes == notes
    loaded.fit(X, y).save(path)
    assert ModelFile.load(path).notes == {}


def test_saving_again_gives_the_same_bytes(reloaded, model, path):
    loaded, first = reloaded(model), path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


def test_numpy_reads_the_file_without_pickle(model, path):
    model.save(path)
    with np.load(path, allow_pickle=False) as npz:
        assert npz["uelm.json"].startswith(b'{"format":3,')
        assert all(isinstance(npz[name], np.ndarray) for name in npz.files[1:])


def test_a_model_file_is_known_by_its_content(model, tmp_path, capsys):
    model.save(tmp_path / "model.csv")
    np.savez(tmp_path / "other.npz", X)
    assert main(["inspect", str(tmp_path / "model.csv"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["task"] == "regression"
    refusals_as_data = {"other.npz": "not a workbook", "absent": "No such file", ".": "no .parquet"}
    for name, refusal in refusals_as_data.items():
        assert main(["inspect", str(tmp_path / name)]) == 1
        assert refusal in capsys.readouterr().err


def test_an_unfitted_model_is_not_saved(path):
    with pytest.raises(NotFittedError):
        UELMRegressor().save(path)


def test_a_model_too_large_to_load_is_not_saved(model, path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match=r"model\.uelm is too large"):
        model.save(path)
    assert not list(path.parent.iterdir())


DIE_WHILE_SAVING = """
import os, pathlib, sys, uelm

def write_half(path, content):
    with path.open("wb", buffering=0) as file:
        file.write(content[: len(content) // 2])
    os._exit(9)  # like a kill, this runs no clean-up

pathlib.Path.write_bytes = write_half
uelm.load(sys.argv[1]).set_params(verbose=1).save(sys.argv[1])
"""


def test_a_kill_during_saving_leaves_the_old_file(model, path):
    model.save(path)
    old = path.read_bytes()
    assert subprocess.run([sys.executable, "-c", DIE_WHILE_SAVING, path]).returncode == 9
    assert path.read_bytes() == old


def test_an_imputer_comes_back_whole(tmp_path):
    imputer, table = make.fitted_estimators()["imputer"], make.study()
    imputer.save(tmp_path / "i.uelm")
    loaded = uelm.load(tmp_path / "i.uelm")
    assert (type(loaded), loaded.get_params()) == (type(imputer), imputer.get_params())
    assert loaded.transform(table).equals(imputer.transform(table))
    assert loaded.sample(table, 1)[0].equals(imputer.sample(table, 1)[0])
