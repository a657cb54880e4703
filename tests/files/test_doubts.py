"""Cells that could mean two things, and the evidence that may settle them."""

import io

import polars as pl
import pytest
import xlsxwriter

from tests.files.conftest import noted, read, refused

PH = [7.586, 7.551, 7.263]


def beside_ph(*cells, separator):
    rows = (f'{ph}{separator}"{cell}"\n' for ph, cell in zip(PH, cells, strict=True))
    return f"ph{separator}symptoms\n{''.join(rows)}"


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("cells", [("1,2", "2,3", "1"), ("11,84", "0,5", "1")])
def test_a_dropped_column_sways_no_mark(parse, separator, cells):
    table = parse(beside_ph(*cells, separator=separator), drop=["symptoms"])
    assert table.frame.rows() == list(zip(PH, cells, strict=True))
    assert table.options.decimal is None


def test_a_dropped_column_sways_no_order_of_dates(parse):
    with refused("day and month could swap"):
        parse("a,b\n01/02/2024,31/01/2024\n", drop=["b"])


def test_a_column_that_may_hold_lists_rescales_no_other():
    assert read(beside_ph("1,2", "2,3", "1", separator=","))["ph"].to_list() == PH
    with refused(r"the point in '7\.586' could be.*decimal='\.'"):
        read(beside_ph("1,2", "2,3", "1", separator=";"))


def test_sure_decimal_commas_make_points_thousands(parse):
    table = parse(beside_ph("11,84", "0,5", "1", separator=";"))
    assert table.frame["ph"].to_list() == [7586, 7551, 7263]


@pytest.mark.parametrize("options", [{}, {"thousands": "."}])
def test_a_workbooks_text_is_read_as_from_csv(parse, options):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        book.add_worksheet().write_column(0, 0, ["x", "11,84", "2.867", "950", 1.234, 0.5])
    assert parse(data.getvalue(), **options).frame["x"].to_list() == [11.84, 2867, 950, 1.234, 0.5]


def test_sodium_is_a_label_and_its_capitals_are_a_hole(column):
    assert column("HR", "Na", "K", "NA", "Glucose") == ["HR", "Na", "K", None, "Glucose"]
    assert column("HR", "Na", na_values="Na") == ["HR", None]
    assert column("1", "Na", "2") == [1, None, 2]


GRADES = ["9", "10", "11", "12"] * 20


def test_grades_with_a_word_that_recurs_are_labels(parse):
    table = parse("\n".join(["grade", *GRADES, "other", "other", "other"]))
    assert table.kinds == {"grade": "category"}
    assert "the numbers in 'grade' are labels" in noted(table)


@pytest.mark.parametrize("strays", [["12..3"], ["other"], ["other", "other", "12..3"]])
def test_a_lone_stray_among_grades_is_an_error(column, strays):
    with refused("is not a number"):
        column(*GRADES, *strays)


def test_a_word_that_recurs_among_many_values_is_an_error(column):
    with refused("'error' is not a number"):
        column(*map(str, range(100)), "error", "error")


def test_a_target_is_read_as_what_is_asked_of_it(column, scanned_column):
    padded = [f"{n:03}" for n in range(1, 31)]
    assert column(*padded) == padded
    assert scanned_column(*padded, targets=["x"]) == list(range(1, 31))
    assert scanned_column("1.10", "1.1", targets=["x"], has_classes=True) == ["1.10", "1.1"]
    with refused("'other' is not a number"):
        scanned_column(*GRADES, "other", "other", targets=["x"], has_classes=False)


def test_elapsed_time_is_seconds(column, scanned_column):
    assert column("25:30", "3:15:01.5", "-0:30", "NA") == [91_800, 11_701.5, -1800, None]
    assert scanned_column("3:15", kinds={"x": "number"}) == [11_700]
    with refused("'3:15' is not a number"):
        scanned_column("1", "2", "3:15", kinds={"x": "number"})


def test_a_spreadsheets_newer_errors_are_holes(column):
    assert column("1", "#SPILL!", "#CALC!") == [1, None, None]


def test_a_stored_day_beyond_the_calendar_is_an_error():
    data = io.BytesIO()
    pl.DataFrame({"day": pl.Series([0, 2**31 - 1]).cast(pl.Date)}).write_parquet(data)
    with refused("row 2, column 'day'"):
        read(data.getvalue())
