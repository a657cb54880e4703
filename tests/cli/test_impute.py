import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import uelm

pytestmark = pytest.mark.usefixtures("workspace")


def test_holes_are_filled_and_other_cells_kept(succeed):
    before = pl.read_csv("last_week.csv").drop("time")
    result = succeed("impute", "last_week.csv")
    after = result.table.drop("time")
    assert after.null_count().sum_horizontal().item() == 0
    assert all((after[column.name] == column).all() for column in before)
    assert set(after["catalyst"]) == {"cobalt", "nickel", "platinum"}
    assert f"filled {before.null_count().sum_horizontal().item()} missing values" in result.err


@pytest.mark.usefixtures("small_imputers")
def test_draws_are_stacked_and_differ_only_at_holes(succeed):
    holes = pl.read_csv("last_week.csv")["flow"].is_null()
    flags = ["impute", "last_week.csv", "--draws", 3]
    result = succeed(*flags)
    draws = result.table.partition_by("draw")
    assert [draw["draw"][0] for draw in draws] == [1, 2, 3]
    assert (draws[0]["flow"] != draws[1]["flow"]).equals(holes)
    assert succeed(*flags).out == result.out != succeed(*flags, "--seed", 1).out


@pytest.mark.usefixtures("small_imputers")
def test_dropped_and_empty_columns_pass_through(succeed, today):
    today.with_columns(spare=None).write_csv("t.csv")
    result = succeed("impute", "t.csv", "--drop", "moisture")
    assert result.table.columns == [*today.columns, "spare"]
    assert result.table["moisture"].equals(today["moisture"])
    assert "missing values remain in 'spare'" in result.warnings[-1]


@pytest.mark.usefixtures("small_imputers")
def test_declared_codes_get_a_code(succeed):
    codes = pl.Series([10, 50] * 40).scatter([0, 1, 2], None)
    pl.DataFrame({"code": codes, "x": range(80)}).write_csv("t.csv")
    assert set(succeed("impute", "t.csv", "--categorical", "code").table["code"]) == {10, 50}


@pytest.mark.usefixtures("small_imputers")
def test_impossible_draws_are_refused(refuse, today):
    today.with_columns(draw=1).write_csv("t.csv")
    assert "1 or more" in refuse("impute", "today.csv", "--draws", 0)
    assert "t.csv: --draws adds a column 'draw'" in refuse("impute", "t.csv", "--draws", 2)


@pytest.mark.usefixtures("small_imputers")
def test_a_saved_imputer_gives_the_same_here_and_in_python(succeed):
    first = succeed("impute", "last_week.csv", "--save", "i.uelm", "--bounds", "flow=0:")
    assert succeed("impute", "last_week.csv", "--imputer", "i.uelm").out == first.out
    imputer, today = uelm.load("i.uelm"), uelm.read_table("today.csv")
    assert imputer.bounds == {"flow": (0, None)}
    table = today.with_columns(pl.lit(None, pl.Float64).alias("yield"))[
        list(imputer.feature_names_in_)
    ]
    table.select(reversed(table.columns)).with_columns(note=pl.lit("007")).write_csv("new.csv")
    result = succeed("impute", "new.csv", "--imputer", "i.uelm")
    assert result.table["yield"].to_list() == pytest.approx(
        imputer.transform(table)["yield"].to_list()
    )
    assert result.out.splitlines()[1].endswith(",007")
    assert "An imputer" in succeed("inspect", "i.uelm").out


def test_an_imputer_from_python_reads_files(succeed):
    codes = np.arange(90) % 3
    X = np.column_stack([codes, codes * 10 + np.random.default_rng(0).normal(size=90)])
    uelm.MixtureImputer(categorical_features=[0], random_state=0).fit(X).save("i.uelm")
    Path("t.csv").write_text("code,x\n,20.5\n1,\n")
    code, x = succeed("impute", "t.csv", "--imputer", "i.uelm").table
    assert (code[0], x[1]) == (2, pytest.approx(10, abs=1))


@pytest.mark.usefixtures("small_imputers")
def test_files_of_the_wrong_kind_and_flags_that_contradict_are_refused(
    succeed, refuse, sensor_model
):
    succeed("impute", "last_week.csv", "--save", "i.uelm")
    assert "uelm impute --imputer" in refuse("predict", "i.uelm", "today.csv")
    assert "holds a model" in refuse("impute", "today.csv", "--imputer", sensor_model)
    assert "lacks 'yield'" in refuse("impute", "today.csv", "--imputer", "i.uelm")
    assert "--time is for learning" in refuse(
        "impute", "today.csv", "--imputer", "i.uelm", "--time", "time"
    )
    assert "is also an input" in refuse("impute", "today.csv", "--report", "today.csv")
    assert "file of its own" in refuse("impute", "today.csv", "-o", "o.csv", "--save", "o.csv")
    assert "column 'flow', data row 1" in refuse("impute", "last_week.csv", "--bounds", "flow=:-1")


@pytest.mark.usefixtures("small_imputers")
def test_a_large_file_is_learnt_from_a_sample_and_filled_in_parts(
    succeed, small_parts, monkeypatch, sensors
):
    monkeypatch.setattr("uelm.workflow.impute._MOST_ROWS", 300)
    result = succeed(
        "impute", "sensors.csv", "--draws", 2, "--flag", "--save", "i.uelm", "-o", "d.parquet"
    )
    assert f"learning from 300 of {sensors.height:,} rows" in result.err
    assert f"filled {sensors.null_count().sum_horizontal().item():,} missing values" in result.err
    draws = pl.read_parquet("d.parquet")
    assert draws["draw"].to_list() == [1] * sensors.height + [2] * sensors.height
    assert draws["filled_flow"].sum() == 2 * sensors["flow"].null_count()
    assert not draws["flow"].has_nulls()
    in_parts = succeed("impute", "sensors.csv", "--imputer", "i.uelm").table
    whole = uelm.load("i.uelm").transform(uelm.read_table("sensors.csv"))
    assert in_parts["flow"].to_list() == pytest.approx(whole["flow"].to_list())


@pytest.mark.usefixtures("small_imputers")
def test_weights_subjects_and_a_stored_order_reach_the_imputer(succeed):
    rng, subject = np.random.default_rng(0), np.arange(200) // 4
    size = pl.Series(rng.choice(["s", "m", "l"], 200), dtype=pl.Enum(["s", "m", "l"]))
    trait = pl.Series(subject * 1.5).scatter([0, 7], None)
    pl.DataFrame({"who": subject, "trait": trait, "size": size, "w": subject < 40}).cast(
        {"w": pl.Float64}
    ).write_parquet("t.parquet")
    filled = succeed(
        "impute", "t.parquet", "--series", "who", "--weight", "w", "--save", "i.uelm"
    ).table
    assert filled["trait"].to_list() == (subject * 1.5).tolist()
    imputer = uelm.load("i.uelm")._model
    size = imputer.schema.columns[2]
    assert (imputer.n_rows, dict(zip(size.levels, size.ranks, strict=True))) == (
        160,
        {"s": 0, "m": 1, "l": 2},
    )


def test_the_report_shows_every_column_and_honest_coverage(succeed, sensors):
    sensors[:1000].rename({"flow": "<b>flow</b>"}).write_csv("t.csv")
    succeed("impute", "t.csv", "--report", "r.html", "-o", "o.csv")
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.count("<img") == sensors.width
    assert "&lt;b&gt;flow" in page
    assert "<b>flow" not in page
    assert "never saw them" in page
    assert "their spread" not in page
    assert 86 <= int(re.search(r"<dt>(\d+)%</dt>", page)[1]) <= 95


@pytest.mark.usefixtures("small_imputers")
def test_the_report_tells_when_a_saved_imputer_no_longer_fits(succeed, sensors):
    succeed("impute", "last_week.csv", "--save", "i.uelm")
    sensors[:1000].with_columns(pl.col("flow") * 3).write_csv("t.csv")
    succeed("impute", "t.csv", "--imputer", "i.uelm", "--report", "r.html")
    assert "these draws are too narrow" in Path("r.html").read_text(encoding="utf-8")
