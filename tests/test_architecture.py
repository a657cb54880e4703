"""A preset, a kind of target and a source of belief are each added in one place."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

from tests.tables import sensors
from uelm.cells import Cells
from uelm.columns.table import as_table
from uelm.density.belief import find_holes
from uelm.density.conditioning import condition
from uelm.density.fitting import standard_normal
from uelm.density.sources import SOURCES, BeliefSource, leave_out
from uelm.engine.rows import Batch, MemoryRows
from uelm.fitting import fit_model
from uelm.options import Options
from uelm.storage.model_file import ModelFile
from uelm.targets import TARGETS
from uelm.targets.quantities import Quantities
from uelm.training.presets import PRESETS


def fit_and_reload(tmp_path, X, y, **arguments):
    model, _ = fit_model(MemoryRows(Batch(as_table(X), y)), Options(**arguments))
    ModelFile(model, arguments).save(tmp_path / "m.uelm")
    return ModelFile.load(tmp_path / "m.uelm").model


def test_a_preset_reaches_the_estimators_and_the_commands(tmp_path):
    X, y = sensors(np.random.default_rng(0), 100)
    pl.DataFrame(X).with_columns(y=y).write_csv(tmp_path / "t.csv")
    script = """
import dataclasses, uelm
from uelm.training.presets import PRESETS
PRESETS["tiny"] = dataclasses.replace(PRESETS["fast"], neurons=(8, 8, 8), description="small")
from uelm.cli import main
from uelm.evaluation import methods
methods.BASELINES = methods.BASELINES[-1:]  # the constant
assert main("fit t.csv --target y --preset tiny -o m.uelm".split()) == 0
assert uelm.load("m.uelm").preset == "tiny"
main("evaluate t.csv --target y --preset tiny --folds 2".split())
"""
    assert "tiny: small" in subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    )


@dataclass(frozen=True)
class Negated(Quantities):
    @staticmethod
    def suits(options):
        return options.loss == "negated"

    def encode(self, y):
        return -super().encode(y)

    def decode(self, outputs):
        return super().decode(-outputs)


def test_a_kind_of_target_is_fitted_calibrated_and_saved(tmp_path, monkeypatch):
    monkeypatch.setitem(TARGETS, "negated", Negated)
    X, y = sensors(np.random.default_rng(0), 1500)
    model = fit_and_reload(tmp_path, X[:700], y[:700], preset="fast", loss="negated")
    lower, upper = model.region(Cells(X[700:]), 0.9)[..., 0].T
    assert np.corrcoef(model.ensemble.outputs(Cells(X))[:, 0], y)[0, 1] < -0.9
    assert np.mean((lower <= y[700:]) & (y[700:] <= upper)) == pytest.approx(0.9, abs=0.05)


@dataclass(frozen=True)
class Independent(BeliefSource):
    rows_at_once = 100

    @classmethod
    def fit(cls, *rows, **choices):
        return cls()

    def believe(self, Z, evidence):
        return condition(standard_normal(Z.shape[1]), find_holes(Z))[0]

    def leave_out(self, Z):
        return leave_out(standard_normal(Z.shape[1]), Z)


def test_a_source_of_belief_is_fitted_asked_and_saved(tmp_path, monkeypatch):
    monkeypatch.setitem(SOURCES, "independent", Independent)
    monkeypatch.setitem(PRESETS, "independent", replace(PRESETS["fast"], source="independent"))
    X = np.random.default_rng(0).normal(size=(500, 1)) + [0, 1e-3] * np.random.default_rng(
        1
    ).normal(size=(500, 2))
    twin = Cells(np.array([[np.nan, 1.0]]))
    worths = [
        fit_and_reload(tmp_path, X, X[:, 0], preset=preset).ensemble.value_of_measuring(twin)[
            0, 0, 0
        ]
        for preset in ("fast", "independent")
    ]
    assert worths[0] < 0.001 < 0.1 < worths[1]  # only the mixture knows that the twin tells all
