import json

import numpy as np
import polars as pl
import pytest

import uelm
from uelm.files.reading import scan

pytestmark = pytest.mark.usefixtures("workspace")


def inputs_of(path="m.uelm"):
    return uelm.load(path).feature_names_in_.tolist()


def test_error_is_printed_beside_that_of_the_mean(fit_fast, sensors):
    result = fit_fast("sensors.csv", "--target", "yield")
    error, constant = map(float, result.out.splitlines()[-1].split()[-2:])
    assert "predicting the mean" in result.out
    assert constant == pytest.approx(sensors["yield"].std(), rel=0.1)
    assert 1 < error < constant / 2  # The simulation's noise is 1.


def test_a_model_that_loses_to_the_mean_is_called_out(fit_fast):
    reversing = [0.1, 9.9] * 80 + [9.9, 0.1] * 20
    frame = pl.DataFrame({"t": [1] * 160 + [2] * 40, "x": [0.5, 1.5] * 100, "y": reversing})
    result = fit_fast(frame, "--target", "y", "--time", "t", "--drop", "t")
    assert result.warnings == ["warning: the model predicts 'y' no better than a constant does"]


def test_command_and_library_give_one_model(sensor_model):
    table = uelm.read_table("sensors.csv")
    X = table.drop("yield")
    expected = uelm.UELMRegressor("fast", random_state=0).fit(X, table["yield"]).predict(X)
    np.testing.assert_allclose(uelm.load(sensor_model).predict(X), expected, rtol=1e-9)


def test_parts_and_threads_do_not_change_the_model(fit_fast, sensor_model, small_parts):
    fit_fast("sensors.csv", "--target", "yield", "--jobs", 3)
    X = uelm.read_table("today.csv")
    assert len(scan("sensors.csv").parts) > 3
    np.testing.assert_allclose(uelm.load("m.uelm").predict(X), uelm.load(sensor_model).predict(X))


@pytest.mark.parametrize(
    ("values", "flags", "task"),
    [
        (["low", "high"], [], "classification"),
        ([True, False], [], "classification"),
        ([-1, 1], [], "classification"),
        ([1, 2, 3], [], "classification"),
        ([3, 4, 5, 6, 7, 8], [], "regression"),
        ([0.5, 1.5, 4.0], [], "regression"),
        ([0, 1], ["--task", "regression"], "regression"),
        ([0.5, 1.5, 4.0], ["--task", "classification"], "classification"),
        ([10, 20, 50], ["--categorical", "y"], "classification"),
    ],
)
def test_task_follows_the_target(fit_fast, succeed, values, flags, task):
    frame = pl.DataFrame({"x": np.arange(20 * len(values)) % len(values) + 0.5, "y": values * 20})
    said = fit_fast(frame, "--target", "y", *flags).err
    assert json.loads(succeed("inspect", "m.uelm", "--json").out)["task"] == task
    assert (f"task: {task} of 'y'" in said) == ("--task" not in flags)
    if task == "classification":
        assert succeed("predict", "m.uelm", "train.csv").table["prediction"].equals(frame["y"])


def test_rows_without_a_target_are_counted_and_shift_no_row_number(fit_fast, sensors, small_parts):
    holed = sensors["yield"].clone().scatter(range(0, 1000, 10), None)
    typo = sensors["flow"].clone().scatter(1200, 1e9)
    result = fit_fast(sensors.with_columns(holed, typo), "--target", "yield")
    assert "100 rows with no value in 'yield' will teach only about the inputs" in result.err
    [warning] = result.warnings
    assert warning.endswith(": data row 1201 in 'flow'; if they are true, pass --keep-outliers")


def test_a_part_with_no_target_at_all_is_passed_over(succeed, fit_fast, sensors, small_parts):
    holed = sensors["yield"].clone().scatter(range(800), None)
    fit_fast(sensors.with_columns(holed), "--target", "yield")
    assert json.loads(succeed("inspect", "m.uelm", "--json").out)["rows"] == 700


def test_rows_without_a_group_are_left_out_and_shift_no_row_number(fit_fast, sensors, small_parts):
    batch = (pl.int_range(1500, eager=True) // 50).scatter(range(0, 1000, 10), None)
    typo = sensors["flow"].clone().scatter(1200, 1e9)
    result = fit_fast(
        sensors.with_columns(typo, batch=batch), "--target", "yield", "--group", "batch"
    )
    assert "left out 100 rows with no value in 'batch'" in result.err
    assert "data row 1201 in 'flow'" in result.err


def test_later_rows_may_all_lack_their_target(fit_fast, sensors):
    holed = sensors["yield"].clone().scatter(range(300, 1500), None)
    result = fit_fast(sensors.with_columns(holed), "--target", "yield", "--time", "time")
    assert "200 unseen rows, later in 'time'" in result.out


def test_classes_keep_their_spelling_beside_holes(fit_fast, succeed, sensors, small_parts):
    good = (sensors["yield"] > 70).cast(pl.Int64).scatter(range(0, 400, 3), None)
    fit_fast(sensors.with_columns(good), "--target", "yield")
    assert json.loads(succeed("inspect", "m.uelm", "--json").out)["classes"] == ["0", "1"]


def test_columns_with_a_role_are_not_inputs(fit_fast, sensors):
    frame = sensors.with_columns(w=1.0, batch=pl.int_range(pl.len()) // 50, code=pl.int_range(1500))
    frame = frame.with_columns(pl.col("code").cast(pl.String).str.zfill(6))
    flags = ["--weight", "W", "--group", "batch", "--drop", "ph", "--drop", "time"]
    result = fit_fast(frame, "--target", "Yield", *flags)
    assert inputs_of() == sensors.drop("yield", "ph", "time").columns
    assert "left out 'code', as ids" in result.err


def test_weights_decide_between_contradicting_rows(fit_fast, succeed):
    x = np.tile(np.linspace(0, 1, 100), 2)
    frame = pl.DataFrame({"x": x, "y": x + np.repeat([0, 10], 100), "w": np.repeat([9, 1], 100)})
    fit_fast(frame, "--target", "y", "--weight", "w")
    predictions = succeed("predict", "m.uelm", "train.csv").table["prediction"]
    assert (predictions - x).mean() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("flag", ["--group", "--time"])
def test_holding_out_subjects_or_the_future_exposes_a_leak(fit_fast, flag):
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(30), 20)
    frame = pl.DataFrame({"s": subject, "x": subject % 30 + 0.5, "y": rng.normal(size=30)[subject]})
    leaky = fit_fast(frame, "--target", "y", "--categorical", "x")
    honest = fit_fast(frame, "--target", "y", "--categorical", "x", flag, "s")
    assert float(honest.out.split()[-2]) > 3 * float(leaky.out.split()[-2])
    assert ("s" in inputs_of()) == (flag == "--time")


def test_a_dropped_time_still_orders_the_rows(fit_fast):
    result = fit_fast("sensors.csv", "--target", "yield", "--time", "time", "--drop", "Time")
    assert "later in 'time'" in result.out
    assert "time" not in inputs_of()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target yeild", "sensors.csv: --target 'yeild' is not a column; did you mean 'yield'?"),
        ("--target yield --drop flw", "did you mean 'flow'?"),
        ("--target yield --drop yield", "'yield' is a target, and can have no other role"),
        ("--target yield --weight catalyst", "--weight needs numbers"),
        ("--target yield --time catalyst", "--time needs dates or numbers"),
        ("--target yield --time time --group catalyst", "pass only --time or --group"),
        ("--target yield --target catalyst", "'catalyst' is a category column"),
        ("--target yield --target ph --task classification", "pass --target once"),
        ("--target time", "regression needs numbers"),
    ],
)
def test_impossible_roles_are_refused(refuse, flags, message):
    assert message in refuse("fit", "sensors.csv", *flags.split(), "-o", "m.uelm")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("x,y\n1,\n2,\n", [], "every row lacks 'y'"),
        ("x,y\n1,2\n", [], "two rows or more"),
        ("y\n1\n2\n", [], "no column is left"),
        ("x,y\n1,a\n2,a\n3,a\n", [], "only one class, 'a'"),
        ("x,y,w\n1,,1\n2,3,1\n3,4,-1\n", ["--weight", "w"], "The weight is -1 in data row 3"),
    ],
)
def test_hopeless_tables_are_refused_by_name(refuse, workspace, text, flags, message):
    (workspace / "t.csv").write_text(text)
    error = refuse("fit", "t.csv", "--target", "y", *flags, "-o", "m.uelm")
    assert error.startswith("error: t.csv: ")
    assert message in error


def test_an_id_that_repeats_draws_a_warning_that_names_the_group(fit_fast, sensors):
    visits = sensors.with_columns(id=pl.int_range(pl.len()) // 5)
    assert "--group" in fit_fast(visits, "--target", "yield").warnings[0]
    assert not fit_fast(visits, "--target", "yield", "--group", "id").warnings


def test_the_printed_error_counts_every_row_or_says_which_it_left_out(fit_fast, sensors):
    table = sensors.with_columns(sensors["yield"].clone().scatter(9, 1e7))
    wary = fit_fast(table, "--target", "yield")
    assert "data row 10 in the target" in wary.warnings[0]
    assert "leaving out 1 target taken for errors" in wary.out
    assert "leaving out" not in fit_fast(table, "--target", "yield", "--keep-outliers").out


def test_time_without_history_says_that_the_past_goes_unused(fit_fast):
    note = "without the rows before it (to use them, pass --history)"
    table = pl.DataFrame({"t": range(60), "x": [n % 7 for n in range(60)]})
    table = table.with_columns(y=pl.col("x") * 1.5)
    assert note in fit_fast(table, "--target", "y", "--time", "t").err
    assert note not in fit_fast(table, "--target", "y").err
    assert note not in fit_fast(table, "--target", "y", "--time", "t", "--history").err
