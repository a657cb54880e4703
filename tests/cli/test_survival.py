import json

import polars as pl
import pytest
from numpy.testing import assert_allclose

import uelm

ROLES = ["--target", "days", "--event", "died"]


@pytest.fixture
def patients(workspace):
    return pl.read_csv("patients.csv")[:400]


def test_the_command_gives_what_python_gives(fit_fast, succeed, patients, small_parts):
    result = fit_fast("patients.csv", *ROLES)
    assert "Kaplan-Meier" in result.out
    whole = uelm.read_table("patients.csv")
    X = whole.drop("days", "died")
    model = uelm.UELMSurvival("fast", random_state=0).fit(X, whole["days", "died"])
    X[:20].write_csv("new.csv")
    flags = ["--at", 365, "--at", 30.5, "--explain", "--suggest"]
    table = succeed("predict", "m.uelm", "new.csv", *flags).table
    assert_allclose(table["prediction"], model.predict(X[:20]))
    assert_allclose(
        table["survival_365", "survival_30.5"], model.predict_survival(X[:20], [365, 30.5])
    )
    terms = table.select("base_value", "^contribution_.*$").sum_horizontal()
    assert_allclose(terms, 1 - table["survival_365"])
    facts = json.loads(succeed("inspect", "m.uelm", "--json").out)
    assert (facts["task"], facts["survival"]["last_follow_up"]) == ("survival", 2200)


def test_the_event_may_be_named(fit_fast, refuse, patients):
    expected = fit_fast(patients, *ROLES).out
    for dead, alive in ("Dead", "Alive"), (2, 1):
        coded = patients.with_columns(pl.col("died").replace_strict({1: dead, 0: alive}))
        assert fit_fast(coded, "--target", "days", "--event", f"died={dead}").out == expected
        assert "--event COLUMN=VALUE" in refuse("fit", "train.csv", *ROLES, "-o", "m.uelm")
    assert fit_fast(patients.with_columns(pl.col("died") == 1), *ROLES).out == expected


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("days", -3, "data row 8: the time is negative"),
        ("days", None, "data row 8: the time is missing"),
        ("died", None, "data row 8: the event is missing"),
        ("died", 2, "'died' holds '0', '1', '2'"),
    ],
)
def test_a_bad_cell_is_named(refuse, patients, column, value, message):
    patients.with_columns(patients[column].clone().scatter(7, value)).write_csv("bad.csv")
    assert message in refuse("fit", "bad.csv", *ROLES, "-o", "m.uelm")


def test_flags_that_do_not_suit_are_refused(fit_fast, refuse, patients, sensor_model):
    fit_fast(patients, *ROLES)
    assert "past the last follow-up" in refuse("predict", "m.uelm", "train.csv", "--at", 9999)
    assert "not for survival" in refuse("predict", "m.uelm", "train.csv", "--interval", 0.9)
    assert "has none" in refuse("update", "m.uelm", "train.csv", "--recalibrate", "-o", "n.uelm")
    assert "is for a survival model" in refuse("predict", sensor_model, "today.csv", "--at", 9)
    assert "is for survival" in refuse("evaluate", "train.csv", "--target", "days", "--at", 9)
    for flags in ["--loss", "gamma"], ["--task", "regression"], ["--time", "age", "--history"]:
        assert "not for survival" in refuse("fit", "train.csv", *ROLES, *flags, "-o", "n.uelm")
    no_event = ["--target", "days", "--event", "died=7"]
    assert "has an event" in refuse("fit", "train.csv", *no_event, "-o", "n.uelm")


def test_the_report(succeed, patients):
    patients.write_csv("few.csv")
    page = succeed("report", "few.csv", *ROLES, "--at", 365, "--preset", "fast", "--folds", 2).out
    for words in "Kaplan-Meier", "mean-filling", "Survival curves by risk group", "risk by 365":
        assert words in page
