"""The commands on logs."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose

import uelm

DRYER = Path(__file__).parents[2] / "examples" / "dryer"
ROLES = ("--target", "moisture", "--time", "time", "--history", "--preset", "fast")


@pytest.fixture(scope="module")
def fitted(succeed, tmp_path_factory):
    path = tmp_path_factory.mktemp("dryer") / "m.uelm"
    return path, succeed("fit", DRYER / "log.csv", *ROLES, "-o", path)


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_dryer(fitted, tmp_path, monkeypatch):
    shutil.copytree(DRYER, tmp_path, dirs_exist_ok=True)
    shutil.copy(fitted[0], tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def log():
    return pl.read_csv(DRYER / "log.csv")


def test_fit_gives_the_model_of_python_and_names_the_delay(succeed, fitted):
    table, week = uelm.read_table("log.csv"), uelm.read_table("week.csv").drop("moisture")
    model = uelm.UELMRegressor("fast", time="time", random_state=0)
    expected = model.fit(table.drop("moisture"), table["moisture"]).predict(week)
    assert_allclose(succeed("predict", "m.uelm", "week.csv").table["prediction"], expected)
    assert "'feed_moisture' as it was 3" in fitted[1].out
    assert not fitted[1].warnings
    history = json.loads(succeed("inspect", "m.uelm", "--json").out)["history"]
    assert (history["step"], history["remembered_rows"]) == (3600, 1)
    assert "remembers 1 row of your data; to remove that, use uelm update --forget" in fitted[1].err


def test_update_gives_the_model_of_python_and_counts_rows_once(succeed):
    week, model = uelm.read_table("week.csv"), uelm.load("m.uelm")
    model.update(week.drop("moisture"), week["moisture"])
    for news in "84 new target values", "0 new target values":
        assert news in succeed("update", "m.uelm", "week.csv", "-o", "m.uelm").err
        written = succeed("predict", "m.uelm", "hour.csv", "--interval", 0.9).table
        assert_allclose(
            written["lower", "upper"], model.predict_interval(uelm.read_table("hour.csv"))
        )


def test_a_late_label_needs_only_its_time(succeed):
    succeed("update", "m.uelm", "week.csv", "-o", "m.uelm")  # the plant has drifted since training
    pl.read_csv("hour.csv").hstack(pl.read_csv("lab.csv")[["moisture"]]).write_csv("both.csv")
    succeed("update", "m.uelm", "both.csv", "-o", "prompt.uelm")
    assert "only remembered" in succeed("update", "m.uelm", "hour.csv", "-o", "m.uelm").err
    assert not succeed("update", "m.uelm", "lab.csv", "-o", "m.uelm").warnings
    late, prompt = (succeed("predict", path, "fault.csv").out for path in ("m.uelm", "prompt.uelm"))
    assert late == prompt


def test_a_refused_update_leaves_the_file(refuse, log):
    before = Path("m.uelm").read_bytes()
    log.with_columns(log["time"].scatter(4, None)).write_csv("bad.csv")
    log.drop("gas_flow").write_csv("narrow.csv")
    assert "data row 5: the row has no time" in refuse(
        "update", "m.uelm", "bad.csv", "-o", "m.uelm"
    )
    assert "--allow-absent" in refuse("update", "m.uelm", "narrow.csv", "-o", "m.uelm")
    assert "lacks 'lab'" in refuse("update", "m.uelm", "log.csv", "--target", "lab", "-o", "m.uelm")
    assert "names the model file" in refuse("update", "m.uelm", "log.csv", "-o", "out.csv")
    assert Path("m.uelm").read_bytes() == before


def test_a_model_without_history_saves_its_recalibration(succeed, refuse):
    succeed("fit", "log.csv", "--target", "moisture", "--preset", "fast", "-o", "rows.uelm")
    assert "--recalibrate" in refuse("update", "rows.uelm", "week.csv", "-o", "new.uelm")
    succeed("update", "rows.uelm", "week.csv", "--recalibrate", "-o", "new.uelm")
    ask = "hour.csv", "--interval", 0.9
    once = succeed("predict", "rows.uelm", *ask, "--recalibrate", "week.csv").out
    assert (
        succeed("predict", "new.uelm", *ask).out
        == once
        != succeed("predict", "rows.uelm", *ask).out
    )


def test_check_names_the_sensor_and_mend_makes_it_a_hole(succeed):
    succeed("update", "m.uelm", "week.csv", "-o", "m.uelm")
    checked, mended, plain = (
        succeed("predict", "m.uelm", "fault.csv", *flags) for flags in (["--check"], ["--mend"], [])
    )
    table = checked.table
    assert table["suspect"].to_list() == [None] * 12 + ["drum_temperature"] * 12
    assert_allclose((table["drum_temperature"] - table["expected"])[12:], 15, atol=2.5)
    assert ["'drum_temperature' seems to have drifted" in line for line in checked.warnings] == [
        True
    ]
    assert "pass --mend" in checked.warnings[0]
    assert mended.warnings[0].endswith("those values were taken as missing")
    assert table["prediction"].equals(plain.table["prediction"])
    faulty = pl.read_csv("fault.csv")
    faulty.with_columns(faulty["drum_temperature"].scatter(range(12, 24), None)).write_csv(
        "blank.csv"
    )
    assert mended.table["prediction"].equals(
        succeed("predict", "m.uelm", "blank.csv").table["prediction"]
    )
    assert mended.table["drum_temperature"].equals(table["drum_temperature"])


@pytest.mark.usefixtures("small_parts")
def test_a_log_in_parts_gets_the_answers_of_a_whole_one(succeed, refuse, log, monkeypatch):
    later = log.with_columns(pl.col("time").str.replace("2025", "2026"))
    pl.concat([later, later[::2].with_columns(pl.col("ambient") + 1)]).sort("time").write_csv(
        "later.csv"
    )
    later.reverse().write_csv("reversed.csv")
    whole = succeed("predict", "m.uelm", "later.csv").table
    assert succeed("predict", "m.uelm", "reversed.csv").table.height == log.height
    monkeypatch.setattr("uelm.workflow.predict._LOG_CELLS_AT_ONCE", 1)
    assert_allclose(
        succeed("predict", "m.uelm", "later.csv").table["prediction"],
        whole["prediction"],
        atol=1e-4,
    )
    assert "sort the rows by time" in refuse("predict", "m.uelm", "reversed.csv", "-o", "out.csv")


@pytest.mark.usefixtures("small_parts")
def test_a_fit_in_parts_gives_the_same_model(succeed):
    succeed("fit", "log.csv", *ROLES, "-o", "parts.uelm")
    assert (
        succeed("predict", "parts.uelm", "week.csv").out
        == succeed("predict", "m.uelm", "week.csv").out
    )


def test_series_classes_and_periods(succeed, log):
    is_wet = (pl.col("moisture") > 14).cast(pl.Int64)
    log.with_columns(
        moisture=is_wet, line=pl.int_range(pl.len()) // 720, vane=pl.col("gas_flow") % 360
    ).write_csv("two.csv")
    succeed("fit", "two.csv", *ROLES, "--series", "LINE", "--period", "vane=360", "-o", "m.uelm")
    succeed("update", "m.uelm", "two.csv", "-o", "m.uelm")
    assert set(succeed("predict", "m.uelm", "two.csv").table["prediction"].cast(str)) == {"0", "1"}
    assert (uelm.load("m.uelm").series, uelm.load("m.uelm").periods) == ("line", {"vane": 360})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--history", "--history needs the column that orders the rows; pass --time"),
        (
            "--time time --series ambient",
            "--series is for a time series; pass --time COLUMN --history",
        ),
        ("--time time --history --drop time", "--history needs 'time'"),
        ("--period ambient", "--period takes a column and a length"),
        ("--period ambient=0", "--period needs a positive number"),
        ("--period wind=360", "--period 'wind' is not a column"),
    ],
)
def test_flags_that_do_not_go_together(refuse, flags, message):
    assert message in refuse(
        "fit", "log.csv", "--target", "moisture", *flags.split(), "-o", "x.uelm"
    )


@pytest.mark.usefixtures("small_imputers")
def test_a_table_that_looks_like_a_log_is_pointed_out(succeed, log):
    log = log[:300]
    log.write_csv("log.csv")
    log.with_columns(log["time"].shuffle(0)).write_csv("strangers.csv")
    for command in ["impute"], ["fit", "--target", "moisture", "--preset", "fast", "-o", "x.uelm"]:
        assert "looks like a time series in the order of 'time'" in succeed(*command, "log.csv").err
        assert "looks like a time series" not in succeed(*command, "strangers.csv").err
        assert "looks like a time series" not in succeed(*command, "log.csv", "--time", "time").err


@pytest.mark.parametrize("longest", ["3", "3h", "180min"])
@pytest.mark.usefixtures("small_imputers")
def test_long_gaps_stay_empty_and_filled_cells_are_flagged(succeed, log, longest):
    lost = [
        0,
        1,
        2,
        10,
        11,
        12,
        20,
        21,
        22,
        23,
        30,
        33,
    ]  # and the two rows between the last are absent
    table = log[:200].select("time", pl.col("ambient").interpolate())
    table.with_columns(table["ambient"].scatter(lost, None)).filter(
        ~pl.int_range(200).is_in([31, 32])
    ).write_csv("gaps.csv")
    result = succeed("impute", "gaps.csv", "--time", "time", "--max-gap", longest, "--flag")
    assert result.table["filled_ambient"].arg_true().to_list() == lost[:6]
    assert result.table["ambient"].null_count() == 6
    assert "filled 6 missing values, and left 6 in longer gaps" in result.err
    assert not result.warnings


def test_impute_gives_the_draws_of_python(succeed):
    table = uelm.read_table("week.csv")
    expected = pl.concat(
        uelm.MixtureImputer(time="time", random_state=0).fit(table).sample(table, 2)
    )
    drawn = succeed("impute", "week.csv", "--time", "time", "--draws", 2).table
    assert_allclose(drawn.drop("draw", "time"), expected.drop("time"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-gap 3", "--max-gap is for a time series"),
        ("--time time --max-gap 3m", "such as 6h"),
        ("--time step --max-gap 3h", "where the times are numbers"),
        ("--flag", "--flag adds a column 'filled_ambient'"),
    ],
)
@pytest.mark.usefixtures("small_imputers")
def test_impute_refuses_what_it_cannot_mean(refuse, log, flags, message):
    log[:300].with_columns(step=pl.int_range(300), filled_ambient=1).write_csv("steps.csv")
    assert message in refuse("impute", "steps.csv", *flags.split())


def test_evaluate_backtests_with_history(succeed):
    scores = succeed("evaluate", "log.csv", *ROLES, "--folds", 2, "-o", "-").table
    errors = dict(scores.filter(metric="rmse", holes="all")["method", "error"].iter_rows())
    assert errors["fast"] < 0.75 * errors["row by row"] < errors["constant"]


@pytest.mark.usefixtures("few_methods")
def test_a_backtest_is_told_no_label_of_its_period(succeed, log):
    """Labels that lie above their predictions add to the absolute error all that they rise."""
    is_late = pl.int_range(pl.len()) > 1100
    errors = []
    for shift in 2, 3:
        log.with_columns(pl.col("moisture") + shift * is_late).write_csv("shifted.csv")
        scores = succeed("evaluate", "shifted.csv", *ROLES, "--folds", 2, "-o", "-").table
        score = scores.filter(metric="mae", holes="all", method="fast")
        errors.append(score["error"].item())
    share_late = log.filter(is_late)["moisture"].count() / score["rows"].item()
    assert errors[1] - errors[0] == pytest.approx(share_late, rel=1e-9)


@pytest.mark.parametrize(
    "flags", [[], ["--series", "line", "--group", "line", "--max-rows", "400"]]
)
@pytest.mark.parametrize("is_classes", [False, True])
@pytest.mark.usefixtures("few_methods")
def test_the_report_plots_the_series(succeed, log, flags, is_classes):
    target = pl.col("moisture") > 14 if is_classes else pl.col("moisture")
    log[:540].with_columns(target, line=pl.int_range(pl.len()) // 90).write_csv("lines.csv")
    page = succeed("report", "lines.csv", *ROLES, "--folds", 2, *flags).out
    assert "Through time" in page
    assert ("on the series" in page) == bool(flags)


def test_forget_drops_the_remembered_rows_and_needs_no_table(succeed):
    succeed("update", "m.uelm", "--forget", "-o", "shared.uelm")
    history = json.loads(succeed("inspect", "shared.uelm", "--json").out)["history"]
    assert history["remembered_rows"] == 0
    assert succeed("predict", "shared.uelm", "hour.csv").table["prediction"].is_finite().all()
