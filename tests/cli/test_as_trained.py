"""A saved model reads value labels and percentages as they were in training."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import uelm

N_ROWS = 120
RNG = np.random.default_rng(0)
SURVEY = pd.DataFrame({"mood": RNG.integers(1, 6, N_ROWS), "land": RNG.integers(1, 6, N_ROWS)})
SURVEY["y"] = 3 * SURVEY["mood"] + 5 * (SURVEY["land"] % 3) + RNG.normal(size=N_ROWS)
LABELS = {"mood": {1: "low", 5: "high"}, "land": {1: "Chad", 2: "other", 3: "other", 4: "Peru"}}
FEW = np.flatnonzero(SURVEY["mood"].isin([1, 5]) & SURVEY["land"].isin([2, 5]))


@pytest.fixture(params=["dta", "sav"])
def survey(request, workspace):
    """All rows, and a few whose moods all have labels."""
    write = getattr(pyreadstat, f"write_{request.param}")
    write(SURVEY, "all", variable_value_labels=LABELS)
    write(SURVEY.iloc[FEW], "few", variable_value_labels=LABELS)


@pytest.mark.parametrize("flags", [[], ["--categorical", "mood"]])
def test_a_few_rows_get_the_answers_that_they_get_among_all(survey, fit_fast, succeed, flags):
    fit_fast("all", "--target", "y", *flags)
    among_all = succeed("predict", "m.uelm", "all").table[FEW]
    few = succeed("predict", "m.uelm", "few").table
    assert few["mood", "land"].equals(among_all["mood", "land"])
    assert_allclose(few["prediction"], among_all["prediction"], rtol=1e-4)


def test_a_model_of_the_bare_codes(survey, fit_fast, succeed):
    fit_fast(pl.from_pandas(SURVEY), "--target", "y", "--categorical", "land")
    expected = succeed("predict", "m.uelm", "train.csv").table["prediction"][FEW]
    assert_allclose(succeed("predict", "m.uelm", "few").table["prediction"], expected, rtol=1e-4)


def test_a_model_without_names(survey, succeed):
    X = SURVEY[["mood", "land"]].to_numpy()
    model = uelm.UELMRegressor("fast", random_state=0).fit(X, SURVEY["y"])
    model.save("m.uelm")
    pyreadstat.write_dta(SURVEY.iloc[FEW, :2], "few", variable_value_labels=LABELS)
    predicted = succeed("predict", "m.uelm", "few").table["prediction"]
    assert_allclose(predicted, model.predict(X[FEW]), rtol=1e-4)


@pytest.mark.usefixtures("small_imputers")
def test_a_saved_imputer(survey, succeed):
    among_all = succeed("impute", "all", "--save", "i.uelm").table[FEW]
    assert succeed("impute", "few", "--imputer", "i.uelm").table.equals(among_all)


@pytest.mark.parametrize("target", ["mood", "land"])
def test_classes(survey, fit_fast, succeed, target):
    fit_fast("all", "--target", target, "--task", "classification")
    among_all = succeed("predict", "m.uelm", "all").table[target][FEW]
    assert succeed("predict", "m.uelm", "few").table[target].equals(among_all)
    result = succeed("update", "m.uelm", "few", "--recalibrate", "-o", "m.uelm")
    assert f"recalibrated on {len(FEW)} rows" in result.err


def test_python_is_right_or_refuses(survey):
    table, few = uelm.read_table("all"), uelm.read_table("few")
    model = uelm.UELMRegressor("fast", random_state=0)
    expected = model.fit(table[["land"]], table["y"]).predict(table[["land"]])[FEW]
    assert_allclose(model.predict(few[["land"]]), expected, rtol=1e-4)
    with pytest.raises(ValueError, match="is not a usable number"):
        model.fit(table[["mood"]], table["y"]).predict(few[["mood"]])


POINTS = RNG.integers(10, 90, N_ROWS)
RATES = pl.DataFrame({"rate": POINTS / 1000, "other": POINTS[::-1] / 100, "y": POINTS * 2.5})


def write_percentages(table, name, columns=("rate", "other")):
    table.write_excel(name, column_formats=dict.fromkeys(columns, "0.0%"))


@pytest.mark.usefixtures("small_imputers")
def test_a_saved_imputer_keeps_its_fractions_on_a_grid(succeed, workspace):
    hours = np.datetime64("2024-01-01T00", "us") + np.arange(N_ROWS) * np.timedelta64(1, "h")
    log = RATES.with_columns(time=hours)
    log.write_csv("log.csv")
    write_percentages(log, "log.xlsx")
    succeed("impute", "log.csv", "--time", "time", "--save", "i.uelm")
    filled = succeed("impute", "log.xlsx", "--imputer", "i.uelm", "--every", "30min").table
    assert_allclose(filled["rate"][::2], RATES["rate"])


def stored_cells(name, column):
    return [(cell.value, "%" in cell.number_format) for cell in sheet_of(name)[column][1:]]


def sheet_of(name):
    return openpyxl.load_workbook(name).active


@pytest.mark.parametrize(
    ("rates", "flags", "keeps_fractions"),
    [
        ([f"{n / 10}%" for n in POINTS], [], False),
        ([f"{n / 10:g}%" for n in POINTS], ["--categorical", "rate"], False),
        (POINTS / 1000, [], True),
        (POINTS / 1000, ["--categorical", "rate"], True),
    ],
)
def test_a_workbooks_percentages(fit_fast, succeed, rates, flags, keeps_fractions):
    fit_fast(pl.DataFrame({"rate": rates, "y": RATES["y"]}), "--target", "y", *flags)
    write_percentages(RATES, "rows.xlsx")
    result = succeed("predict", "m.uelm", "rows.xlsx")
    expected = succeed("predict", "m.uelm", "train.csv").table
    assert_allclose(result.table["prediction"], expected["prediction"], rtol=1e-4)
    assert result.table["other"].equals(RATES["other"])
    assert ("read 'rate' as fractions" in result.err) == keeps_fractions


@pytest.mark.parametrize("scale", [1, 100])
def test_a_model_or_an_imputer_from_python(succeed, workspace, scale):
    X = pl.DataFrame({"rate": POINTS * scale / 100, "twin": POINTS + RNG.normal(size=N_ROWS)})
    model = uelm.UELMRegressor("fast", random_state=0).fit(X[["rate"]], RATES["y"])
    model.save("m.uelm")
    uelm.MixtureImputer(n_estimators=2, random_state=0).fit(X).save("i.uelm")
    write_percentages(pl.DataFrame({"rate": POINTS / 100, "twin": None}), "rows.xlsx", ["rate"])
    predicted = succeed("predict", "m.uelm", "rows.xlsx").table["prediction"]
    assert_allclose(predicted, model.predict(X[["rate"]]), rtol=1e-4)
    filled = succeed("impute", "rows.xlsx", "--imputer", "i.uelm").table["twin"]
    assert_allclose(filled, POINTS, atol=3)


@pytest.mark.parametrize("trained_on", ["rows.xlsx", "fractions.csv"])
def test_a_target_of_percentages(fit_fast, succeed, trained_on):
    write_percentages(RATES, "rows.xlsx")
    RATES.write_csv("fractions.csv")
    fit_fast(trained_on, "--target", "rate")
    asked = "predict", "m.uelm", trained_on, "--interval", 0.8, "--recalibrate"
    assert succeed(*asked, "rows.xlsx").out == succeed(*asked, trained_on).out
    table = succeed("predict", "m.uelm", "rows.xlsx", "--interval", 0.8).table
    shown = table["rate"].cast(pl.String).str.strip_suffix("%").cast(pl.Float64)
    assert_allclose(table["prediction"], shown, rtol=0.2)


@pytest.mark.usefixtures("small_imputers")
def test_workbook_to_workbook_is_unchanged(fit_fast, succeed):
    write_percentages(RATES, "rows.xlsx")
    fit_fast("rows.xlsx", "--target", "y", "--drop", "other")
    for command in ["predict", "m.uelm"], ["impute", "--drop", "other"]:
        succeed(*command, "rows.xlsx", "-o", "out.xlsx")
        for column in "AB":
            assert stored_cells("out.xlsx", column) == stored_cells("rows.xlsx", column)
    assert succeed("impute", "rows.xlsx").table["other"][0] == f"{POINTS[-1]}%"


HOURS = pl.DataFrame({"hour": range(N_ROWS), "heat": 20 + POINTS / 16, "y": POINTS / 8 + 1})
LOG = "--target", "y", "--time", "hour"


@pytest.mark.parametrize(
    ("learning", "applying"),
    [
        (["fit", *LOG, "--preset", "fast", "-o"], ["predict", "m.uelm"]),
        (["fit", *LOG, "--history", "--preset", "fast", "-o"], ["update", "m.uelm", "-o", "n"]),
        (["impute", "--save"], ["impute", "--imputer", "m.uelm"]),
        (["forecast", *LOG, "--horizon", 1, "--save"], ["forecast", "--forecaster", "m.uelm"]),
        (
            ["forecast", *LOG, "--horizon", 1, "--every", 1, "--save"],
            ["forecast", "--forecaster", "m.uelm", "--every", 1],
        ),
    ],
    ids=["predict", "update", "impute", "forecast", "grid"],
)
@pytest.mark.usefixtures("small_imputers")
def test_a_later_file_with_decimal_commas(succeed, refuse, workspace, learning, applying):
    def answer(*arguments):
        result = succeed(*applying, *arguments)
        if applying[0] == "update":
            return succeed("predict", "n", "points.csv").out
        return [line.replace('"', "").replace(",", ".") for line in result.out.splitlines()]

    HOURS[:100].write_csv("train.csv")
    succeed(*learning, "m.uelm", "train.csv")
    for digits in 3, 4:
        HOURS.write_csv("points.csv", float_precision=digits)
        HOURS.write_csv("commas.csv", float_precision=digits, separator=";", decimal_comma=True)
        flags = []
        if digits == 3:
            error = refuse(*applying, "commas.csv")
            assert "could be a decimal mark or separate thousands; pass --decimal ','" in error
            flags = ["--decimal", ","]
        assert answer("commas.csv", *flags) == answer("points.csv")
