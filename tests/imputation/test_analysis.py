import numpy as np
import pandas as pd
import polars as pl
import pytest

import uelm
from benchmarks import compatible_suite as suite
from uelm import MixtureImputer
from uelm.cli import main


def draws_of(table, analysis, n_draws=2):
    imputer = MixtureImputer(n_estimators=n_draws, analysis=analysis, random_state=0)
    return imputer.fit(table).sample(table, n_draws)


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"lab value": rng.lognormal(size=300), "age": rng.normal(size=300)})
    table["stage"] = rng.choice(["I", "II", "III"], 300)
    table["y"] = np.exp(table["age"] + rng.normal(size=300))
    table["status"] = rng.choice(["alive", "dead"], 300)
    return table.mask(rng.random(table.shape) < 0.15)


@pytest.mark.parametrize("name", ["linear", "logistic", "cox"])
def test_an_interaction_and_a_square_are_kept(name, monkeypatch):
    monkeypatch.setattr(suite, "N_ROWS", 12_000 if name == "logistic" else 5000)
    design = suite.DESIGNS[name]
    whole, holed = design.make(np.random.default_rng(0))
    draws = draws_of(holed, design.arguments["analysis"])
    found = sum(design.analyse(draw)["estimate"] for draw in draws) / len(draws)
    ratios = (found / design.analyse(whole)["estimate"])[list(design.truth)]
    assert ratios.between(0.87, 1.13).all(), ratios


def test_a_missing_outcome_is_drawn_from_the_analysis_and_from_the_other_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b", "other"])
    y = table["a"] * table["b"] + table["other"] + rng.normal(scale=0.2, size=600)
    [draw] = draws_of(table.assign(y=y.mask(table.index < 200)), "y ~ a * b", 1)
    assert (draw["y"] - y)[:200].std() < 0.4


@pytest.mark.parametrize(
    "analysis",
    [
        "np.log(y) ~ log(`lab value`) * stage + I(age / Q('lab value')**2)",
        "status ~ C(stage, Treatment('II')) * age + I((age > 0) * age)",
        "I(stage == 'III') ~ age:status - 1",
        "Surv(y, status == 'dead') ~ age * stage",
        "sqrt(y) ~ 1",
    ],
)
def test_holes_of_every_kind_are_filled_and_a_saved_imputer_draws_the_same(
    trial, analysis, tmp_path
):
    imputer = MixtureImputer(n_estimators=1, analysis=analysis, random_state=0).fit(trial)
    [draw] = imputer.sample(trial, 1)
    assert draw.notna().all(axis=None)
    assert (draw[["y", "lab value"]] > 0).all(axis=None)
    pd.testing.assert_frame_equal(draw.mask(trial.isna()), trial)
    imputer.save(tmp_path / "saved.uelm")
    pd.testing.assert_frame_equal(uelm.load(tmp_path / "saved.uelm").sample(trial, 1)[0], draw)


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        ("y ~ agee", "'agee' is not a column; did you mean 'age'"),
        ("y ~ bs(age, df=4)", r"does not support 'bs\(age, df=4\)'"),
        ("y ~ I(age ^ 2)", r"with \*\* for powers"),
        ("y ~ print(age)", "does not support 'print"),
        ("y ~ log(age)", r"'log\(age\)', which is not finite"),
        ("y ~ age + (1 | stage)", "cannot be read"),
        ("age + y", "needs one outcome"),
        ("y ~ age:y", "its outcome in the term"),
        ("stage ~ age", "'stage' has labels"),
        ("Surv(y, status) ~ age", "'status' has labels"),
        ("Surv(y, status == 'gone') ~ age", "the label 'gone'"),
        ("Surv(y, age) ~ stage", "an event with two values"),
    ],
)
def test_a_faulty_formula_is_named(trial, analysis, message):
    with pytest.raises(ValueError, match=message):
        MixtureImputer(analysis=analysis).fit(trial)


def test_rows_must_be_independent(trial):
    with pytest.raises(ValueError, match="independent subjects"):
        MixtureImputer(analysis="y ~ age", series="stage").fit(trial.dropna())


def test_the_command_takes_an_analysis(tmp_path, capsys):
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    y = np.where(np.arange(200) < 50, np.nan, a * b + np.cos(np.arange(200)) / 20)
    pl.DataFrame({"a": a, "b": b, "y": y}).fill_nan(None).write_csv(tmp_path / "in.csv")
    command = ["impute", str(tmp_path / "in.csv"), "--draws", "1", "--analysis"]
    assert main([*command, "y ~ a * b", "-o", str(tmp_path / "out.csv")]) == 0
    assert np.abs(pl.read_csv(tmp_path / "out.csv")["y"].to_numpy() - a * b).max() < 0.2
    assert main([*command, "y ~ c"]) != 0
    assert "--analysis 'c' is not a column" in capsys.readouterr().err
