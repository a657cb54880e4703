"""Cells such as <0.5, in files."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

from uelm import read_table

pytestmark = pytest.mark.usefixtures("workspace", "small_imputers")


@pytest.fixture
def lab(workspace):
    """Only the last rows have limits."""
    rng = np.random.default_rng(0)
    level = np.sort(rng.lognormal(size=2000))[::-1].round(4)
    cells = np.where(level < 0.1, "<0.10", level.astype(str))
    table = pl.DataFrame({"level": cells, "x": rng.normal(size=2000), "y": np.log(level).round(3)})
    table.write_csv("lab.csv")
    return table


def test_inspect_counts_them_apart_from_holes(succeed, lab):
    level, x, _ = json.loads(succeed("inspect", "lab.csv", "--json").out)["columns"]
    count = (lab["level"] == "<0.10").sum()
    assert (level["kind"], level["missing"], level["censored"], x["censored"]) == (
        "number",
        0,
        count,
        0,
    )
    assert "censored" in succeed("inspect", "lab.csv").out


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n<0.5,1\n2.5,2\n>=1000,3\n",
        "a;b\n< 0,5;1\n2,5;2\n≥1.000;3\n",
        'a,b\n<$0.50,1\n$2.50,2\n">=$1,000",3\n',
    ],
)
def test_spellings(text):
    Path("t.csv").write_text(text, encoding="utf-8")
    assert read_table("t.csv")["a"].to_list() == ["<0.5", "2.5", ">=1000"]


def test_a_limit_may_still_be_declared_a_hole(lab):
    assert read_table("lab.csv", na_values="<0.10")["level"].dtype == pl.Float64


@pytest.mark.parametrize("in_parts", [False, True])
def test_predict_uses_them_and_writes_them_back(succeed, fit_fast, lab, in_parts, request):
    if in_parts:
        request.getfixturevalue("small_parts")
    fit_fast("lab.csv", "--target", "y")
    written, is_low = succeed("predict", "m.uelm", "lab.csv").table, lab["level"] == "<0.10"
    assert written["level"].equals(lab["level"])
    assert written["prediction"].filter(is_low).max() < -2
    for name in "out.parquet", "out.xlsx":
        succeed("predict", "m.uelm", "lab.csv", "-o", name)
        assert read_table(name)["level"].equals(read_table("lab.csv")["level"])
    assert openpyxl.load_workbook("out.xlsx").active["A2"].value == float(lab["level"][0])


@pytest.mark.parametrize("source", ["lab.csv", "lab.parquet", "lab.xlsx"])
def test_impute_fills_and_flags_them(succeed, lab, source):
    lab.write_parquet("lab.parquet")
    lab.write_excel("lab.xlsx")
    result, is_low = succeed("impute", source, "--flag"), lab["level"] == "<0.10"
    assert result.table["filled_level"].equals(is_low)
    assert result.table["level"].filter(is_low).is_between(0, 0.1, "none").all()
    assert f"filled 0 missing values and {is_low.sum()} censored cells" in result.err


def test_a_target_may_have_them_in_some_parts_only(fit_fast, succeed, sensors, small_parts):
    ordered = sensors.sort("yield")
    level = pl.when(pl.col("yield") > 75).then(pl.lit(">75")).otherwise(pl.col("yield").cast(str))
    result = fit_fast(ordered.with_columns(level.alias("yield")), "--target", "yield")
    assert "task: regression" in result.err
    predictions = succeed("predict", "m.uelm", "train.csv").table["prediction"]
    is_above = ordered["yield"] > 75
    assert abs((predictions - ordered["yield"]).filter(is_above).mean()) < 1


def test_a_logs_target_and_a_weight_may_not(refuse, lab):
    error = refuse(
        "fit", "lab.csv", "--target", "level", "--time", "x", "--history", "-o", "m.uelm"
    )
    assert "'<0.1' is a limit, and a time series needs exact targets" in error
    assert "only an input" in refuse(
        "fit", "lab.csv", "--target", "y", "--weight", "level", "-o", "m.uelm"
    )


def test_evaluate_takes_them(succeed, lab):
    assert (
        "fast"
        in succeed("evaluate", "lab.csv", "--target", "y", "--preset", "fast", "--folds", 2).out
    )


@pytest.fixture
def worded(lab):
    """The same table with ND for each limit, and which rows have one."""
    lab.with_columns(pl.col("level").replace("<0.10", "ND")).write_csv("worded.csv")
    return lab["level"] == "<0.10"


def test_the_advice_for_a_word_names_the_flag(refuse, worded):
    assert "--limit 'ND=<0.5'" in refuse("inspect", "worded.csv")
    assert "--limit cannot be 'ND'" in refuse("inspect", "worded.csv", "--limit", "ND")


def test_a_model_remembers_the_limit_of_a_word(succeed, fit_fast, worded):
    fit_fast("worded.csv", "--target", "y", "--limit", "level=nd=<0.1", "--limit", "<LOD=<=0.2")
    from_words = succeed("predict", "m.uelm", "worded.csv").table["prediction"]
    assert from_words.equals(succeed("predict", "m.uelm", "lab.csv").table["prediction"])
    assert from_words.filter(worded).max() < -2


def test_an_imputer_remembers_the_limit_of_a_word_until_it_is_given_another(succeed, worded):
    succeed("impute", "worded.csv", "--limit", "ND=<0.1", "--save", "i.uelm")
    again = succeed("impute", "worded.csv", "--imputer", "i.uelm").table
    assert again["level"].filter(worded).is_between(0.01, 0.1, "none").all()
    lower = succeed("impute", "worded.csv", "--imputer", "i.uelm", "--limit", "ND=<0.01").table
    assert lower["level"].filter(worded).max() < 0.01


def test_a_limit_overrides_a_remembered_hole(succeed, worded):
    succeed("impute", "worded.csv", "--na-values", "ND", "--save", "i.uelm")
    table = succeed("impute", "worded.csv", "--imputer", "i.uelm", "--limit", "ND=<0.01").table
    assert table["level"].filter(worded).max() < 0.01


def test_a_limit_keeps_every_digit():
    Path("t.csv").write_text("a,b\n>=1234567.8912345,1\n2.5,2\n", encoding="utf-8")
    assert read_table("t.csv")["a"].to_list() == [">=1234567.8912345", "2.5"]


def test_parts_with_and_without_them_are_imputed_together(succeed, lab, small_parts):
    filled, is_low = succeed("impute", "lab.csv").table["level"], lab["level"] == "<0.10"
    assert filled.filter(is_low).is_between(0, 0.1, "none").all()
    assert filled.filter(~is_low).equals(lab["level"].filter(~is_low).cast(pl.Float64))
