"""Seen cells keep their text, and filled cells take the form of their column."""

import datetime as dt
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from uelm import read_table
from uelm.cli import main

pytestmark = pytest.mark.usefixtures("small_imputers")

N_ROWS = 60
DRAWS = np.random.default_rng(0).integers(100, 1000, N_ROWS).tolist()
HOLES = [5, 17]


def day(n):
    return dt.datetime(2023, 1, 1) + dt.timedelta(days=n, minutes=n)


# Each makes a cell from a whole number, and gives the pattern of a filled cell.
COLUMNS = {
    "share": (lambda n: f"{n / 10}%", r"[\d.]+%"),
    "price": (lambda n: f"${n * 7:,}.50", r"[\d.]+"),
    "comma": (lambda n: f"{n // 10},{n % 10}", r"\d+(,\d+)?"),
    "grouped": (lambda n: f"1.{n},5", r"\d+(,\d+)?"),
    "born": (lambda n: f"{n % 9 + 1}/{n % 28 + 1}/{n % 40 + 50}", r"[1-9]\d?/[1-9]\d?/\d\d"),
    "dotted": (lambda n: f"{day(n):%d.%m.%Y %H:%M}", r"\d\d\.\d\d\.\d{4} \d\d:\d\d"),
    "british": (lambda n: f"{day(n):%d/%m/%Y}", r"\d\d/\d\d/\d{4}"),
    "named": (lambda n: f"{day(n):%d %b %Y}", r"\d\d \w{3} \d{4}"),
    "month": (lambda n: f"{day(n):%Y-%m}", r"\d{4}-\d\d(-\d\d)?"),
    "clock": (lambda n: f"{n % 12 + 1}:{n % 60:02} pm", r"\d\d:\d\d:\d\d"),
}
TABLE = pl.DataFrame(
    {
        name: [None if row in HOLES else spell(n) for row, n in enumerate(DRAWS)]
        for name, (spell, _) in COLUMNS.items()
    }
).with_columns(y=pl.Series([str(n) for n in DRAWS]))
IS_HOLE = TABLE["share"].is_null()


def texts(path):
    return pl.read_csv(path, infer_schema=False)


@pytest.mark.parametrize("part_bytes", [2**20, 2**11])
def test_in_csv(fit_fast, succeed, monkeypatch, part_bytes):
    monkeypatch.setattr("uelm.files.limits.PART_BYTES", part_bytes)
    fit_fast(TABLE, "--target", "y")
    succeed("predict", "m.uelm", "train.csv", "-o", "predicted.csv")
    assert_frame_equal(texts("predicted.csv").drop("prediction"), TABLE)
    succeed("impute", "train.csv", "--save", "i.uelm", "-o", "filled.csv")
    filled = texts("filled.csv")
    assert_frame_equal(filled.filter(~IS_HOLE), TABLE.filter(~IS_HOLE))
    for name, (_, pattern) in COLUMNS.items():
        assert all(re.fullmatch(pattern, cell) for cell in filled[name][HOLES]), name

    succeed("impute", "train.csv", "--imputer", "i.uelm", "-o", "typed.parquet")
    succeed("impute", "filled.csv", "--imputer", "i.uelm", "-o", "again.parquet")
    for path in "filled.csv", "again.parquet":
        assert_frame_equal(read_table(path), read_table("typed.parquet"), check_dtypes=False)


def test_text_in_parquet_is_filled_in_its_form(succeed, workspace):
    TABLE.write_parquet("rows.parquet")
    succeed("impute", "rows.parquet", "-o", "filled.parquet")
    succeed("impute", "rows.parquet", "-o", "filled.csv")
    filled = pl.read_parquet("filled.parquet")
    assert_frame_equal(filled.filter(~IS_HOLE), TABLE.filter(~IS_HOLE))
    assert_frame_equal(texts("filled.csv"), filled)
    for name, (_, pattern) in COLUMNS.items():
        assert all(re.fullmatch(pattern, cell) for cell in filled[name][HOLES]), name


def test_typed_output_keeps_only_short_years_as_text(succeed, workspace):
    TABLE.write_csv("rows.csv")
    for name in "out.csv", "out.parquet", "out.xlsx":
        succeed("impute", "rows.csv", "-o", name)
    born = texts("out.csv")["born"].to_list()
    stored = pl.read_parquet("out.parquet")
    assert stored["born"].to_list() == born
    assert stored["price", "british", "dotted"].dtypes == [pl.Float64, pl.Date, pl.Datetime]
    sheet = {name: cells for name, *cells in openpyxl.load_workbook("out.xlsx").active.columns}
    sheet = {name.value: [cell.value for cell in cells] for name, cells in sheet.items()}
    assert (sheet["born"], sheet["price"]) == (born, stored["price"].to_list())


def test_points_that_only_another_column_explains_are_left_out(succeed, workspace):
    Path("rows.csv").write_text("a;b;c\n1,5;1.234;7,586\n2,5;950;7,1\n3,5;12.500;7,2\n")
    succeed("impute", "rows.csv", "-o", "out.csv")
    assert texts("out.csv").row(0) == ("1,5", "1234", "7,586")
    assert read_table("out.csv").rows() == read_table("rows.csv").rows()


def test_stored_numbers_take_the_comma_of_the_text_beside_them(succeed, workspace):
    book = openpyxl.Workbook()
    for row in ["n", "x"], [1, "11,84"], [2, 1.5], [4, "2.867"], [7, 1.234]:
        book.active.append(row)
    book.save("rows.xlsx")
    succeed("impute", "rows.xlsx", "-o", "out.csv")
    assert texts("out.csv")["x"].to_list() == ["11,84", "1,5", "2.867", "1,234"]
    assert read_table("out.csv")["x"].to_list() == [11.84, 1.5, 2867, 1.234]


def test_a_marker_among_labels_keeps_its_text_until_it_is_filled(fit_fast, succeed):
    regions = ["EMEA", "APAC", "NA", "=1+1"] * (N_ROWS // 4)
    fit_fast(pl.DataFrame({"region": regions, "x": DRAWS[::-1], "y": DRAWS}), "--target", "y")
    predicted = succeed("predict", "m.uelm", "train.csv").table
    assert predicted["region"][:4].to_list() == ["EMEA", "APAC", "NA", "'=1+1"]
    succeed("predict", "m.uelm", "train.csv", "-o", "out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in regions]
    assert set(succeed("impute", "train.csv").table["region"]) == {"EMEA", "APAC", "'=1+1"}


@pytest.mark.parametrize(
    ("date_format", "suffix"),
    [("%y/%m/%d", "csv"), ("%Y%m%d", "csv"), ("%Y%m%d", "parquet"), ("%Y%m%d", "xlsx")],
)
def test_a_filled_date_takes_the_given_format(date_format, suffix, tmp_path):
    days = pd.Series(pd.date_range("2024-07-01", periods=60)).dt.strftime(date_format)
    days = days if "/" in date_format else days.astype("Int64")
    table = pd.DataFrame({"day": days.mask(days.index == 30), "count": range(60)})
    source, output = tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}"
    kind = {"xlsx": "excel"}.get(suffix, suffix)
    getattr(table, f"to_{kind}")(source, index=False)
    assert main(["impute", str(source), "--date-format", date_format, "-o", str(output)]) == 0
    assert getattr(pd, f"read_{kind}")(output)["day"].tolist() == days.tolist()
