"""Numbers, holes, dates and labels."""

from datetime import UTC, date, datetime, time

import polars as pl
import pytest

from tests.files.conftest import noted, read, refused


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", ".5", "-.25", "3.", "1e3", "+2"], [1.5, 0.5, -0.25, 3, 1000, 2]),
        (["1,5", "1,234", "1,5E3"], [1.5, 1.234, 1500]),
        (["1,234.5", "1,234", "1,23,456"], [1234.5, 1234, 123456]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1 234,5", "1\xa0234", "1\u202f234"], [1234.5, 1234, 1234]),
        (["1'234.5", "2"], [1234.5, 2]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["12%", "3.5 %"], [12, 3.5]),
        (["$5", "-$2.50", "3 €", "($4)", "USD 7"], [5, -2.5, 3, -4, 7]),
        (["\N{MINUS SIGN}3", "(4)", "5-", " 6 "], [-3, -4, -5, 6]),
        (["\uff11\uff12", "3"], [12, 3]),
    ],
)
def test_numbers(column, cells, values):
    assert column(*cells) == values


def test_ambiguous_comma_needs_an_option(column):
    with refused(r"row 3, column 'x'.*'1,234'.*decimal.*thousands"):
        column("5", "1,234")
    assert column("5", "1,234", decimal=",") == [5, 1.234]
    assert column("5", "1,234", thousands=",") == [5, 1234]
    assert column("5", "1.234", thousands=".") == [5, 1234]


def test_other_columns_settle_an_ambiguous_one():
    assert read("a;b;c\n1,5;1,234;1.234\n").row(0) == (1.5, 1.234, 1234)
    assert read("a;b\n1.5;1,234\n").row(0) == (1.5, 1234)


def test_guesses_about_numbers_are_noted(parse):
    assert "points for decimal marks" in noted(parse("a;b\n1.234;5\n"))
    assert "5% is 5" in noted(parse("a;b\n12%;5\n"))


@pytest.mark.parametrize("stray", ["<<0.5", "12..3", "about 3", "7,5", "2\u00b2", "1 2", "inf"])
def test_a_stray_among_numbers_is_an_error(column, stray):
    with refused(r"row 4, column 'x'.*na_values.*categorical"):
        column("1.5", "2.5", stray, "4.5")
    assert column("1.5", "2.5", stray, "4.5", na_values=stray) == [1.5, 2.5, None, 4.5]
    assert len(column("1.5", "2.5", stray, "4.5", categorical="X")) == 4


@pytest.mark.parametrize(
    "cells", [["~0.5", "~0.1", "~0.2", "~1", "3"], ["ND"] * 30 + [f"{n}.5" for n in range(12)]]
)
def test_many_strays_do_not_make_categories(column, cells):
    with refused("is not a number"):
        column("1", *cells)


@pytest.mark.parametrize(
    "marker", ["", " ", "NA", "n/a", "NaN", "NULL", "?", ".", "-", "#N/A", "#div/0!"]
)
def test_markers_are_holes_in_every_kind(column, marker):
    for cell in ("1.5", "red", "true", "2024-01-31", "10:30"):
        first, hole, last = column(cell, marker, cell)
        assert first == last is not None
        assert hole is None


def test_markers_that_are_labels(column):
    assert column("None", "mild", "NA") == ["None", "mild", None]
    assert column("1", "None") == [1, None]
    assert column("US", "NA", "DE", "") == ["US", "NA", "DE", None]
    assert column("US", "NA", "DE", na_values="NA") == ["US", None, "DE"]
    assert column("+", "-", "?") == ["+", "-", None]
    assert column("Iron", "Na", not_na="x=Na") == ["Iron", "Na"]


def test_sentinels_match_by_value_and_by_column(column):
    assert column("-200", "-200,0", "1,5", na_values=-200) == [None, None, 1.5]
    assert column("-9.0", "1", na_values=-9, categorical="x") == [None, "1"]
    assert read("a,b\n0,0\n1,2\n", na_values="B=0").rows() == [(0, None), (1, 2)]
    with refused("na_values 'c' is not a column"):
        read("a,b\n0,0\n", na_values="c=0")


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "1/31/24", "31-01-2024"),
        *("31.01.2024", "31.01.24", "31 Jan 2024", "31-JAN-24", "January 31, 2024", "31jan2024"),
        "2024-01-31 00:00:00",
    ],
)
def test_dates(column, spelling):
    assert column(spelling, "", "2023-12-25") == [date(2024, 1, 31), None, date(2023, 12, 25)]


@pytest.mark.parametrize(
    "spelling",
    ["2024-01-31 15:04", "2024-01-31T15:04:00.000", "1/31/2024 3:04 PM", "31.1.2024, 15:04"],
)
def test_dates_with_times(column, spelling):
    assert column(spelling, "2023-12-25") == [datetime(2024, 1, 31, 15, 4), datetime(2023, 12, 25)]


@pytest.mark.parametrize(
    "spelling", ["2024-01-31T15:04:00Z", "2024-01-31 17:04:00+02:00", "2024-01-31 15:04:00 UTC"]
)
def test_times_with_a_zone_are_in_utc_even_beside_a_bare_day(column, spelling):
    expected = [datetime(2024, 1, 31, 15, 4, tzinfo=UTC), datetime(2023, 12, 25, tzinfo=UTC)]
    assert column(spelling, "2023-12-25") == expected


def test_times_and_months(column):
    assert column("18:30", "18.30.00", "6:30 pm", "18:30:00") == [time(18, 30)] * 4
    assert column("2024-03", "Mar 2024") == [date(2024, 3, 1)] * 2


def test_day_and_month_that_could_swap(column):
    with refused(r"'01/02/2024'.*day_first"):
        column("01/02/2024")
    assert column("01/02/2024", day_first=True) == [date(2024, 2, 1)]
    assert column("01/02/2024", day_first=False) == [date(2024, 1, 2)]
    assert column("01/02/2024", "13/02/2024")[0] == date(2024, 2, 1)
    assert read("a,b\n01/02/2024,02/13/2024\n")[0, "a"] == date(2024, 1, 2)


@pytest.mark.parametrize("stray", ["02/13/2024", "30/02/2024", "soon"])
def test_a_stray_among_dates_is_an_error(column, stray):
    with refused(f"row 4, column 'x': '{stray}' is not a date"):
        column("13/02/2024", "14/02/2024", stray)


@pytest.mark.parametrize(
    ("cells", "kind", "dtype"),
    [
        (["1", "2"], "number", pl.Int64),
        (["1", "2.0"], "number", pl.Float64),
        (["", "NA"], "number", pl.Float64),
        (["00000", "00000", "02208"], "number", pl.Int64),
        (["02134", "02134", "90210"], "category", pl.Categorical),
        (["+447946000000", "+447946000001"], "text", pl.String),
        (["-4234567890124456792", "-4234567890124456793"], "text", pl.String),
        (["9", "10", "other"] * 2, "category", pl.Categorical),
        (["25:30", "3:15"], "number", pl.Float64),
        (["23:30", "3:15"], "time", pl.Time),
        (["007", "008"], "text", pl.String),
        (["12345678901234567891", "5"], "text", pl.String),
        (["TRUE", "false"], "boolean", pl.Boolean),
        (["true", "false", "maybe"], "category", pl.Categorical),
        (["yes", "no"], "category", pl.Categorical),
        (["1.2.10", "1.3.11"], "category", pl.Categorical),
        ([f"name {n}" for n in range(30)], "text", pl.String),
    ],
)
def test_kinds(parse, cells, kind, dtype):
    table = parse("n,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert (table.kinds["x"], table.frame["x"].dtype) == (kind, dtype)
