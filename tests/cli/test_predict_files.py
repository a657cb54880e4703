"""A file to predict is read as the model expects, and compared with what training saw."""

import numpy as np
import polars as pl
import pytest

import uelm

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def predict(succeed, sensor_model):
    def predict(frame, *flags):
        frame.write_csv("new.csv")
        return succeed("predict", sensor_model, "new.csv", *flags)

    return predict


def test_order_letter_case_and_extra_columns_do_not_matter(predict, today):
    other = today[today.columns[::-1]].rename(str.upper).with_columns(note=pl.lit("<0.5"))
    table = predict(other).table
    assert table["prediction"].equals(predict(today).table["prediction"])
    assert set(table["note"]) == {"<0.5"}


@pytest.mark.parametrize("name", ["flow", "catalyst", "time"])
def test_absent_column_is_an_error_or_like_an_empty_one(predict, refuse, sensor_model, today, name):
    empty = predict(today.with_columns(pl.lit(None).alias(name))).table
    absent = predict(today.drop(name), "--allow-absent")
    error = refuse("predict", sensor_model, "new.csv")

    assert absent.table.equals(empty.drop(name))
    assert f"lacks '{name}'" in absent.warnings[0]
    assert f"new.csv: lacks the column '{name}'" in error
    assert "--allow-absent" in error


@pytest.mark.parametrize(
    ("flag", "value"), [("--na-values", "-999"), ("--not-na", "NA"), ("--limit", "ND=<0.5")]
)
def test_a_mistyped_column_in_an_option_is_refused(refuse, sensor_model, flag, value):
    error = refuse("predict", sensor_model, "today.csv", flag, f"presure={value}")
    assert f"{flag} 'presure' is not a column; did you mean 'pressure'?" in error


def test_an_option_may_name_a_column_of_training_that_the_file_lacks(
    fit_fast, succeed, sensors, today
):
    flags = "--target", "yield", "--drop", "batch", "--na-values", "batch=0"
    fit_fast(sensors.with_columns(batch=1), *flags)
    today.drop("flow").write_csv("new.csv")
    sensors.rename({"yield": "lab"}).write_csv("recent.csv")
    command = "predict", "m.uelm", "new.csv", "--allow-absent"
    named = [f"--na-values={column}=0" for column in ("batch", "flow", "yield")]
    assert succeed(*command, *named).out == succeed(*command).out

    command += "--interval", "0.9", "--recalibrate", "recent.csv", "--target", "lab"
    assert succeed(*command, "--na-values=lab=0").out == succeed(*command).out


def test_kinds_are_never_guessed_anew(fit_fast, succeed, refuse, workspace):
    frame = pl.DataFrame({"grade": ["1", "2", "x", "y"] * 25, "size": 1.5, "y": [5, 9, 0, 0] * 25})
    fit_fast(frame, "--target", "y", "--categorical", "grade")
    (workspace / "new.csv").write_text("grade,size\n2,1.5\n1.0,1.5\n")
    table = succeed("predict", "m.uelm", "new.csv").table
    np.testing.assert_allclose(table["prediction"], [9, 5], atol=0.5)
    (workspace / "new.csv").write_text("grade,size\n2,big\n")
    assert "row 2, column 'size': 'big' is not a number" in refuse("predict", "m.uelm", "new.csv")


def test_sentinels_and_decimal_commas_are_remembered(fit_fast, succeed, sensors, today, workspace):
    sensors.write_csv("train.csv", separator=";", decimal_comma=True, null_value="-999")
    fit_fast("train.csv", "--target", "yield", "--na-values", "-999")
    today.write_csv("new.csv", null_value="-999")
    marked, blank = (succeed("predict", "m.uelm", name) for name in ("new.csv", "today.csv"))
    assert marked.out == blank.out

    (workspace / "new.csv").write_text("pressure;flow\n4,125;55\n")
    (workspace / "plain.csv").write_text("pressure,flow\n4.125,55\n")
    comma, point = (
        succeed("predict", "m.uelm", name, "--allow-absent").table
        for name in ("new.csv", "plain.csv")
    )
    assert (comma["pressure"][0], comma["prediction"][0]) == ("4,125", point["prediction"][0])


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_formulas_and_markup_stay_text(fit_fast, succeed, workspace, name):
    frame = pl.DataFrame({"x": [0.5, 1.5] * 30, "y": ["=1+1", "<b>"] * 30})
    fit_fast(frame, "--target", "y")
    succeed("predict", "m.uelm", "train.csv", "-o", name)
    assert uelm.read_table(name)["prediction"].to_list() == frame["y"].to_list()
    assert b",=1+1" not in (workspace / name).read_bytes()


def test_rows_like_those_of_training_draw_no_warning(succeed, sensor_model):
    assert succeed("predict", sensor_model, "last_week.csv").warnings == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pressure": 420.0}, "'pressure' lies far outside its training range"),
        ({"flow": 55.0}, "'flow' seems stuck on 55 in"),
        ({"ph": None}, "'ph' is missing in"),
        ({"catalyst": "iron"}, "'catalyst' has labels that training never saw ('iron')"),
        (
            dict.fromkeys(["catalyst", "temperature", "pressure", "flow", "moisture", "ph"]),
            "far more missing values than training had in 900 rows, from data row 601",
        ),
    ],
)
def test_drift_is_reported_once_for_all_parts(predict, sensors, small_parts, change, message):
    later = pl.int_range(pl.len()) >= 600
    changed = sensors.with_columns(
        pl.when(later).then(pl.lit(value)).otherwise(name).alias(name)
        for name, value in change.items()
    )
    result = predict(changed)
    assert result.table.height == sensors.height
    assert sum(message in line for line in result.warnings) == 1
    assert all(line.startswith("warning: new.csv: ") for line in result.warnings)


def test_a_new_label_counts_as_a_hole(predict, today):
    new = predict(today.with_columns(catalyst=pl.lit("iron")))
    hole = predict(today.with_columns(catalyst=None))
    assert new.table["prediction"].equals(hole.table["prediction"])
    assert set(new.table["catalyst"]) == {"iron"}
    assert len(new.warnings) == 1
