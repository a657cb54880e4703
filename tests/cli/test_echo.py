"""Cells come out of `predict` and `impute` as they went in."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from python_calamine import CalamineWorkbook

pytestmark = pytest.mark.usefixtures("small_imputers")

N_ROWS = 60
RNG = np.random.default_rng(0)
BASE = pl.DataFrame({"x": RNG.normal(size=N_ROWS)}).with_columns(y=pl.col("x") * 2)
HOLE = pl.int_range(N_ROWS, eager=True) == 5
AS_TYPED = {
    "postcode": ["02134", "90210"],
    "phone": ["+447946000000", "+447946000001"],
    "price": ["250.00", "1.10"],
    "code": ["12e3", "13e3"],
    "long": ["-4234567890124456792", "-4234567890124456793"],
    "fine": ["0.12345678901234567891", "0.12345678901234567892"],
    "stamp": ["2024-03-01T23:30:00-05:00", "2024-07-01T08:00:00+02:00"],
    "element": ["Na", "K"],
    "flag": ["TRUE", "FALSE"],
    "elapsed": ["25:30", "3:15"],
}
TYPED = BASE.with_columns(**{n: pl.Series(cells * (N_ROWS // 2)) for n, cells in AS_TYPED.items()})


def as_strings(path):
    if path.endswith(".xlsx"):
        names, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
        return pl.DataFrame([list(map(str, row)) for row in rows], names, orient="row")
    return pl.read_csv(path, infer_schema=False) if ".csv" in path else pl.read_parquet(path)


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx"])
@pytest.mark.parametrize("command", ["predict", "impute"])
def test_carried_and_dropped_columns_keep_their_text(fit_fast, succeed, command, output):
    fit_fast(BASE, "--target", "y")
    TYPED.write_csv("rows.csv")
    dropped = [f"--drop={name}" for name in AS_TYPED]
    arguments = ["m.uelm", "rows.csv"] if command == "predict" else ["rows.csv", *dropped]
    succeed(command, *arguments, "-o", output)
    assert_frame_equal(as_strings(output)[list(AS_TYPED)], TYPED[list(AS_TYPED)])


@pytest.mark.parametrize("is_streamed", [False, True])
def test_used_columns_keep_their_text_in_csv(fit_fast, succeed, monkeypatch, is_streamed):
    holed = TYPED.with_columns(pl.when(~HOLE).then(pl.exclude("y")))
    fit_fast(holed, "--target", "y")
    if is_streamed:
        monkeypatch.setattr("uelm.files.limits.PART_BYTES", 2**11)
    succeed("predict", "m.uelm", "train.csv", "-o", "predicted.csv")
    succeed("impute", "train.csv", "-o", "filled.csv")
    before, filled = as_strings("train.csv"), as_strings("filled.csv")
    assert_frame_equal(as_strings("predicted.csv").drop("prediction"), before)
    assert_frame_equal(filled.filter(~HOLE), before.filter(~HOLE))
    assert all(filled[5, name] in AS_TYPED[name] for name in ("postcode", "long", "element"))
    assert filled[5, "elapsed"].count(":") == 2


def test_a_sheet_gets_as_text_what_its_cells_cannot_hold(succeed, workspace):
    TYPED.write_csv("rows.csv")
    succeed("impute", "rows.csv", "-o", "out.xlsx")
    names = ["postcode", "phone", "long", "fine", "stamp"]
    assert_frame_equal(as_strings("out.xlsx")[names], TYPED[names])
    assert as_strings("out.xlsx")["x"].cast(pl.Float64).equals(TYPED["x"])


def test_every_spelling_stays(succeed, workspace):
    Path("rows.csv").write_text("x;day;at\n1,5;31.01.2024;6:30 pm\n2;01.02.2024;7:00 am\n")
    expected = 'x,day,at\n"1,5",31.01.2024,6:30 pm\n2,01.02.2024,7:00 am\n'
    assert succeed("impute", "rows.csv").out == expected


def test_classes_are_predicted_as_they_were_typed(fit_fast, succeed):
    table = BASE.with_columns(y=pl.Series(np.where(BASE["x"] > 0, "250.00", "1.10")))
    fit_fast(table, "--target", "y", "--task", "classification")
    succeed("predict", "m.uelm", "train.csv", "-o", "out.csv")
    assert set(as_strings("out.csv")["prediction"]) == {"250.00", "1.10"}


def test_a_dropped_column_sways_no_number(succeed, workspace):
    Path("rows.csv").write_text(text := 'ph,symptoms\n7.586,"1,2"\n7.551,"2,3"\n7.263,1\n')
    assert succeed("impute", "rows.csv", "--drop", "symptoms").out == text


STORED = {
    "zoned": pl.Series([dt.datetime(2024, 3, 1, 23), dt.datetime(2024, 7, 1, 8)])
    .dt.replace_time_zone("America/Denver")
    .dt.cast_time_unit("ns"),
    "money": pl.Series([Decimal("1.50"), Decimal("12345678901234567.25")]),
    "wait": pl.Series([dt.timedelta(hours=25), dt.timedelta(seconds=1.5)], dtype=pl.Duration("ms")),
    "half": pl.Series([1.5, 2.25], dtype=pl.Float16),
    "single": pl.Series([0.1, 2.25], dtype=pl.Float32),
    "small": pl.Series([1, 200], dtype=pl.UInt8),
    "long": pl.Series([-4234567890124456792, -4234567890124456793]),
    "padded": pl.Series([" a", "b "]),
    "digits": pl.Series(["1.50", "2"]),
    "grade": pl.Series(["low", "high"], dtype=pl.Enum(["low", "high"])),
    "day": pl.Series([dt.date(2024, 1, 2), dt.date(2024, 5, 6)]),
    "at": pl.Series([dt.time(6, 30), dt.time(18)]),
    "flag": pl.Series([True, False]),
}


def test_parquet_keeps_its_types(fit_fast, succeed):
    alternating = np.arange(N_ROWS) % 2
    table = BASE.with_columns(**{name: pair.gather(alternating) for name, pair in STORED.items()})
    table = table.with_columns(pl.when(~HOLE).then(pl.exclude("y")))
    table.write_parquet("rows.parquet")
    fit_fast("rows.parquet", "--target", "y")
    succeed("predict", "m.uelm", "rows.parquet", "-o", "predicted.parquet")
    assert_frame_equal(pl.read_parquet("predicted.parquet").drop("prediction"), table)
    succeed("impute", "rows.parquet", "-o", "filled.parquet")
    filled = pl.read_parquet("filled.parquet")
    assert_frame_equal(filled.filter(~HOLE), table.filter(~HOLE), check_exact=True)
    assert None not in filled.row(5)
    assert succeed("impute", "rows.parquet").table["half"][:2].to_list() == [1.5, 2.25]


def test_draws_stay_within_a_small_type(succeed, workspace):
    levels = pl.Series([*range(216, 256), *[None] * 20], dtype=pl.UInt8)
    BASE.with_columns(level=levels).write_parquet("rows.parquet")
    succeed("impute", "rows.parquet", "--draws", 20, "-o", "out.parquet")
    drawn = pl.read_parquet("out.parquet")["level"]
    assert (drawn.dtype, drawn.null_count()) == (pl.UInt8, 0)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.xlsx", "x.uelm", "x.html"])
@pytest.mark.usefixtures("few_methods")
def test_a_full_disk_is_one_line_that_names_the_file(refuse, workspace, name):
    Path(name).symlink_to("/dev/full")
    BASE.write_csv("rows.csv")
    commands = {
        "x.uelm": ["fit", "--target=y"],
        "x.html": ["report", "--target=y", "--folds=2", "--preset=fast"],
    }
    error = refuse(*commands.get(name, ["impute"]), "rows.csv", "-o", name)
    assert error.startswith(f"error: {name}: ")
    assert "No space left" in error
