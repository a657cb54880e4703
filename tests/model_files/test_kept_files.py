"""Files that were written once. If one fails here, write a migration; do not write it again."""

import json
from dataclasses import fields, is_dataclass

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.model_files import make
from uelm.estimators.model_file import FORMAT_VERSION, load, load_with_notes
from uelm.estimators.records import RECORDS

NAMES = ("regressor", "classifier", "paper")


def kept(version, name):
    return make.FOLDER / f"format_{version}_{name}.uelm"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", NAMES)
def test_a_kept_file_gives_its_kept_answers(version, name):
    estimator, notes = load_with_notes(kept(version, name))
    expected = json.loads(kept(version, name).with_suffix(".json").read_text())
    assert notes == {"name": name}
    for method, answer in expected["answers"].items():
        found = getattr(estimator, method)(pl.DataFrame(expected["inputs"]))
        if found.dtype.kind == "f":  # hidden layers are single precision, and processors differ
            assert_allclose(found, answer, rtol=1e-3, atol=1e-3)
        else:
            assert found.tolist() == answer


def record_types(value):
    if is_dataclass(value):
        return {type(value)} | record_types(tuple(getattr(value, f.name) for f in fields(value)))
    return set().union(*map(record_types, value)) if isinstance(value, tuple) else set()


def test_the_kept_files_hold_every_record():
    models = tuple(load(kept(FORMAT_VERSION, name))._model for name in NAMES)
    assert record_types(models) == set(RECORDS.values())


def test_the_kept_files_are_small():
    assert np.max([path.stat().st_size for path in make.FOLDER.glob("format_*")]) < 60_000


def test_the_script_refuses_to_overwrite(tmp_path, monkeypatch):
    old = tmp_path / kept(FORMAT_VERSION, "paper").name
    old.write_text("kept")
    monkeypatch.setattr(make, "FOLDER", tmp_path)
    with pytest.raises(SystemExit, match="never replaced"):
        make.main()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
