"""A row that is all holes gets its answer, like any other."""

from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

from uelm import read_table

pytestmark = pytest.mark.usefixtures("small_imputers")

RNG = np.random.default_rng(0)
TRAIN = pl.DataFrame(RNG.normal(5, size=(60, 2)).round(2), ["a", "b"]).with_columns(
    y=pl.col("a") + pl.col("b")
)
SEEN = [(4.5, 5.5), (6.5, 4.25), (5.5, 3.5), (3.5, 6.5)]
EMPTY = (None, None)


def write_rows(name, rows, header=("a", "b")):
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in header, *rows:
            book.active.append(row)
        book.save(name)
    else:
        separator = "\t" if name.endswith(".tsv") else ","
        lines = (separator.join(str(cell or "") for cell in row) for row in (header, *rows) if row)
        Path(name).write_text("\n".join(lines) + "\n")


@pytest.fixture
def fitted(fit_fast, succeed):
    fit_fast(TRAIN, "--target", "y")
    succeed("impute", "train.csv", "--drop", "y", "--save", "i.uelm")


@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv", "rows.xlsx"])
def test_first_inside_or_last(fitted, succeed, name):
    for place in 0, 2, 4:
        rows = [*SEEN[:place], EMPTY, *SEEN[place:]]
        write_rows(name, rows)
        predicted = succeed("predict", "m.uelm", name).table
        assert predicted["a", "b"].rows() == rows
        assert predicted[place, "prediction"] == pytest.approx(TRAIN["y"].mean(), abs=0.5)
        for flags in [], ["--imputer", "i.uelm"]:
            filled = succeed("impute", name, *flags).table.rows()
            assert None not in filled.pop(place)
            assert filled == SEEN
        assert read_table(name).rows() == SEEN


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
def test_the_only_row(fitted, succeed, name):
    write_rows(name, [EMPTY])
    assert succeed("predict", "m.uelm", name).table["a", "b"].rows() == [EMPTY]


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
@pytest.mark.parametrize("count", [2, 700])
def test_several_at_the_end_are_padding(fitted, succeed, monkeypatch, name, count):
    monkeypatch.setattr("uelm.files.limits.GLANCE_BYTES", 2**9)
    rows = [*SEEN[:2], EMPTY, EMPTY, *SEEN[2:]]
    write_rows(name, rows + [EMPTY] * count)
    result = succeed("predict", "m.uelm", name)
    assert result.table["a", "b"].rows() == rows
    assert f"skipped {count} empty rows at the end" in result.err


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_blank_lines_are_no_rows(fitted, succeed, end):
    lines = ["a,b", "", "4.5,5.5", "  ", '"",""', "", "6.5,4.25", "", ",", "", ""]
    Path("rows.csv").write_bytes(end.join(lines).encode())
    predicted = succeed("predict", "m.uelm", "rows.csv").table
    assert predicted["a", "b"].rows() == [SEEN[0], EMPTY, SEEN[1], EMPTY]


def test_in_a_file_of_several_parts(fitted, succeed, monkeypatch):
    monkeypatch.setattr("uelm.files.limits.PART_BYTES", 2**6)
    write_rows("rows.csv", rows := [EMPTY, *SEEN, EMPTY] * 20)
    assert succeed("predict", "m.uelm", "rows.csv").table["a", "b"].rows() == rows
    assert succeed("impute", "rows.csv").table.count().row(0) == (120, 120)


def test_with_no_header(succeed, workspace):
    write_rows("rows.csv", [EMPTY, *SEEN], header=())
    assert succeed("impute", "rows.csv").table.count().row(0) == (5, 5)


def test_row_names_are_still_left_out(succeed, workspace):
    rows = [(f"r{number}", *row) for number, row in enumerate(SEEN)]
    write_rows("rows.csv", [*rows[:2], (None, *EMPTY), *rows[2:]], header=("", "a", "b"))
    assert succeed("impute", "rows.csv").table.count().to_dicts() == [{"a": 5, "b": 5}]


def test_a_log_has_no_place_for_one(fit_fast, succeed):
    log = TRAIN.with_row_index("t", offset=1)
    write_rows("log.csv", [*log.rows()[:9], (None,) * 4, *log.rows()[9:]], header=log.columns)
    fit_fast("log.csv", "--target", "y", "--time", "t", "--history")
    assert succeed("predict", "m.uelm", "log.csv").table.height == 60
    assert succeed("impute", "log.csv", "--time", "t", "--save", "i.uelm").table.height == 60
    assert succeed("impute", "log.csv", "--imputer", "i.uelm").table.height == 60
