import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import uelm

pytestmark = pytest.mark.usefixtures("workspace")


def test_rows_come_back_in_order_with_the_librarys_answers(succeed, sensor_model, today):
    result = succeed("predict", sensor_model, "today.csv", "--interval", 0.9, "--suggest")
    table, model, X = result.table, uelm.load(sensor_model), uelm.read_table("today.csv")
    values = model.value_of_measuring(X)
    best = [X.columns[row.argmax()] if row.any() else None for row in values]

    assert table.columns == [*today.columns, "prediction", "lower", "upper", "measure_next"]
    assert_frame_equal(table[today.columns].drop("time"), today.drop("time"))
    np.testing.assert_allclose(table["prediction"], model.predict(X))
    np.testing.assert_allclose(table["lower", "upper"], model.predict_interval(X, 0.9))
    assert table["measure_next"].to_list() == best
    assert result.warnings == []


def test_contributions_add_up(succeed, sensor_model, today, monkeypatch):
    monkeypatch.setattr("uelm.workflow.predict._EXPLAINED_AT_ONCE", 10)
    table = succeed("predict", sensor_model, "today.csv", "--explain").table
    parts = table[["base_value", *(f"contribution_{name}" for name in today.columns)]]
    assert table.height == today.height
    np.testing.assert_allclose(parts.sum_horizontal(), table["prediction"])


def test_classes_get_probabilities_sets_and_explanations(fit_fast, succeed):
    fit_fast("sensors.csv", "--target", "catalyst", "--drop", "time")
    flags = ["--interval", 0.9, "--suggest", "--explain", "--recalibrate", "last_week.csv"]
    flags.append("--no-per-class")
    table = succeed("predict", "m.uelm", "last_week.csv", *flags).table.drop_nulls("catalyst")
    classes = ["cobalt", "nickel", "platinum"]
    probabilities = table[[f"probability_{label}" for label in classes]].to_numpy()
    covered = table["prediction_set"].str.split("|").list.contains(table["catalyst"])
    parts = table.select("base_value", "^contribution_.*$").sum_horizontal()

    assert table["prediction"].to_list() == [classes[i] for i in probabilities.argmax(axis=1)]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(parts, probabilities.max(axis=1))
    assert 0.9 <= covered.mean() < 0.95


def test_several_targets_append_their_names(fit_fast, succeed):
    fit_fast("sensors.csv", "--target", "yield", "--target", "ph")
    table = succeed(
        "predict", "m.uelm", "today.csv", "--interval", 0.8, "--suggest", "--explain"
    ).table
    for target, typical in ("yield", 72), ("ph", 6.8):
        prediction = table[f"prediction_{target}"]
        parts = table.select(f"base_value_{target}", f"^contribution_.*_{target}$")
        assert prediction.mean() == pytest.approx(typical, rel=0.1)
        assert prediction.is_between(table[f"lower_{target}"], table[f"upper_{target}"]).all()
        assert f"measure_next_{target}" in table.columns
        assert f"reason_3_{target}" in table.columns
        np.testing.assert_allclose(parts.sum_horizontal(), prediction)


def test_recalibrating_widens_intervals_after_drift(succeed, sensor_model):
    pl.read_csv("last_week.csv").with_columns(pl.col("yield") + 12).write_csv("drifted.csv")
    stored = sensor_model.read_bytes()
    flags = ["predict", sensor_model, "today.csv", "--interval", 0.9]
    before, after = succeed(*flags).table, succeed(*flags, "--recalibrate", "drifted.csv").table
    assert after["prediction"].equals(before["prediction"])
    assert (after["upper"] - after["lower"]).mean() > 24
    assert sensor_model.read_bytes() == stored


def test_parts_do_not_change_the_output(succeed, sensor_model, request):
    whole = succeed("predict", sensor_model, "sensors.csv", "--interval", 0.9).table
    request.getfixturevalue("small_parts")
    cut = succeed("predict", sensor_model, "sensors.csv", "--interval", 0.9).table
    assert_frame_equal(cut, whole)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_extension_picks_the_format(succeed, sensor_model, name):
    expected = succeed("predict", sensor_model, "today.csv").table["prediction"]
    assert succeed("predict", sensor_model, "today.csv", "-o", name).out == ""
    np.testing.assert_allclose(uelm.read_table(name)["prediction"], expected)


def test_standard_input(succeed, sensor_model, workspace, monkeypatch):
    text = (workspace / "today.csv").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    piped = succeed("predict", sensor_model, "-", "-o", "-")
    assert piped.out == succeed("predict", sensor_model, "today.csv").out


def test_a_clash_offers_a_prefix(succeed, refuse, sensor_model):
    succeed("predict", sensor_model, "today.csv", "-o", "once.csv")
    assert "--prefix" in refuse("predict", sensor_model, "once.csv")
    twice = succeed("predict", sensor_model, "once.csv", "--prefix", "new_").table
    assert twice["new_prediction"].equals(twice["prediction"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--interval 90", "between 0 and 1"),
        ("--interval 0.99999", "calibration rows, and this model has"),
        ("--recalibrate last_week.csv", "add --interval"),
        ("--interval 0.9 --recalibrate today.csv", "today.csv: lacks 'yield'"),
        ("--target yield", "only for --recalibrate"),
    ],
)
def test_impossible_questions_are_refused(refuse, sensor_model, flags, message):
    assert message in refuse("predict", sensor_model, "today.csv", *flags.split())


def test_swapped_arguments_are_refused(refuse, sensor_model):
    assert "today.csv is not a uelm model" in refuse("predict", "today.csv", sensor_model)


def test_model_from_a_frame_in_python(succeed, refuse):
    labels = np.tile(["TRUE", "1.0", "NA", "none"], 30)
    frame = pl.DataFrame(
        {"id": [f"r{i}" for i in range(120)], "c": labels, "y": np.arange(120) % 4}
    )
    with pytest.warns(UserWarning, match="looks like an id"):
        model = uelm.UELMRegressor("fast", random_state=0).fit(frame.drop("y"), frame["y"])
    model.save("m.uelm")
    frame.drop("id").write_csv("t.csv")
    result = succeed("predict", "m.uelm", "t.csv")
    np.testing.assert_allclose(result.table["prediction"], model.predict(frame.drop("y")))

    flags = ["predict", "m.uelm", "t.csv", "--interval", 0.9, "--recalibrate", "t.csv"]
    assert "name each with --target" in refuse(*flags)
    assert "recalibrated on 120 rows" in succeed(*flags, "--target", "y").err


def test_model_from_an_array_matches_columns_by_position(succeed, refuse, sensors):
    numbers = sensors.select("temperature", "flow", "moisture")
    X, y = numbers.to_numpy(), (sensors["yield"] > 72).to_numpy()
    model = uelm.UELMClassifier("fast", random_state=0).fit(X, y)
    model.save("m.uelm")
    numbers.write_csv("t.csv", null_value="NA")
    table = succeed("predict", "m.uelm", "t.csv", "--suggest", "--explain").table

    np.testing.assert_allclose(table["probability_true"], model.predict_proba(X)[:, 1])
    assert set(table["measure_next"]) == {*numbers.columns, None}
    assert "contribution_flow" in table.columns
    assert "exactly its 3, in their order" in refuse("predict", "m.uelm", "today.csv")
