"""Remarks above the names, and rows below them that are no data."""

import csv
import io
from datetime import date, datetime

import pytest

from tests.files.conftest import noted, read, refused
from tests.files.test_formats import workbook
from uelm import read_table


@pytest.fixture(params=["commas", "quoted", "tabs", "workbook"])
def saved(request):
    def saved(rows):
        if request.param == "workbook":
            return workbook(data=rows)
        quoting = csv.QUOTE_NONNUMERIC if request.param == "quoted" else csv.QUOTE_MINIMAL
        delimiter = "\t" if request.param == "tabs" else ","
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
        return text.getvalue()

    return saved


@pytest.mark.parametrize("sensors", [1, 2, 6, 9])
@pytest.mark.parametrize("height", [1, 3, 30])
@pytest.mark.parametrize("processes", [["Avg"], ["Min", "Avg"]])
def test_logger_export(parse, saved, sensors, height, processes):
    names = ["TIMESTAMP", "RECORD", *(f"T{n}_Avg" for n in range(sensors))]
    data = [(datetime(2024, 1, 1, 1, n), n, *[n + 0.5] * sensors) for n in range(height)]
    rows = [
        ["TOA5", "Hill", "CR1000", "1234", "CR1000.Std.32", "CPU:met.CR1", "5678", "Table1"],
        names,
        ["TS", "RN", *["Deg C"] * sensors],
        ["", "", *(processes * sensors)[:sensors]],
        *data,
    ]
    found = parse(saved(rows))
    assert (found.frame.columns, found.frame.rows(), found.warnings) == (names, data, [])
    assert "descriptions in rows 3 to 4 (units_row=False)" in noted(found)


@pytest.mark.parametrize("width", [2, 3])
def test_survey_export(parse, saved, width):
    names = ["ResponseId", "Q1", "Q2"][:width]
    questions = ["Response ID", "How old are you,\nin years?", "Rate us"][:width]
    data = [(f"R_{n}x", 20 + n, n % 5)[:width] for n in range(8)]
    found = parse(saved([names, questions, [f'{{"ImportId":"{name}"}}' for name in names], *data]))
    assert (found.frame.columns, found.frame.rows(), found.warnings) == (names, data, [])


def test_widths_and_types_under_the_names(parse, saved):
    names = ["agency_cd", "site_no", "datetime", "01_00060", "01_00060_cd"]
    data = [("USGS", 1646500, date(2024, 1, n), 10.5 * n, "A") for n in range(1, 6)]
    remarks = [[f"# Remark {n}"] for n in range(30)]
    found = parse(saved([*remarks, names, ["5s", "15s", "10d", "14n", "10s"], *data]))
    assert (found.frame.columns, found.frame.rows(), found.warnings) == (names, data, [])


def test_many_rows_of_descriptions(parse, saved):
    described = [[f"first {n}x", f"second {n}x", f"third {n}x"] for n in range(12)]
    data = [(n, n + 0.5, 7) for n in range(3)]
    found = parse(saved([["a", "b", "c"], *described, *data]))
    assert (found.frame.columns, found.frame.rows()) == (["a", "b", "c"], data)


DATA = [["North", 1.5, 7], ["South", 2.5, 8], ["North", 3.5, 9], ["East", 4.5, 3]]


@pytest.mark.parametrize(
    "units",
    [",-,$", ",-,kg", ",€,%", "-,-,m/s", ",,$", ",EUR/t,", "name,-,£", ",\N{EN DASH},kg", ",$,$"],
)
@pytest.mark.parametrize("repeats", [1, 10])
def test_units_among_dashes_and_blanks(saved, units, repeats):
    data = saved([["site", "temp", "load"], units.split(","), *DATA * repeats])
    frame = read_table(io.BytesIO(data.encode() if isinstance(data, str) else data))
    assert frame.rows() == list(map(tuple, DATA * repeats))


@pytest.mark.parametrize("units", [[], [["", "°C", "kW"]]])
@pytest.mark.parametrize(
    "first",
    [
        *(["West", "oops", 5], ["West", "oops", ""], ["West", "unknown", "refused"]),
        *(["North", "low", "high"], ["West", "~0.5", "bdl"], ["West", "12..3", "4..5"]),
        *(["West", "oops", "-"], ["West", "$1..5", ""], ["", "unknown", "-"]),
    ],
)
def test_stray_words_in_the_first_row_are_an_error(saved, units, first):
    with refused(f"row {2 + len(units)}, column 'temp'"):
        read(saved([["site", "temp", "load"], *units, first, *DATA * 5]))


@pytest.mark.parametrize("units", [[], [["", "°C", "kW"]]])
@pytest.mark.parametrize("hole", ["", "NA"])
def test_holes_in_the_first_row_are_data(saved, units, hole):
    frame = read(saved([["site", "temp", "load"], *units, ["West", hole, hole], *DATA]))
    assert (frame.height, frame.row(0)) == (5, ("West", None, None))


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ([["", "°C", "kW"], ["West", "oops", "oops"]], "row 3"),
        ([["depth", 10, "top"], ["", "°C", "kW"]], "row 2"),
    ],
)
def test_a_doubtful_row_is_skipped_with_a_warning(parse, saved, rows, place):
    found = parse(saved([["site", "temp", "load"], *rows, *DATA]))
    assert found.frame.rows() == list(map(tuple, DATA))
    assert [warning.place for warning in found.warnings] == [place]


def test_a_row_with_an_id_like_the_others_is_data():
    with refused("row 3, column 'a': 'broken'"):
        read("id,a,b\n,m,kg\nP1,broken,stuck\n" + "".join(f"P{n},1,2\n" for n in range(2, 30)))


def test_a_short_row_below_the_units_is_an_error():
    with refused("line 3: 1 cell where"):
        read("a,b\nm,kg\nlost\n1,2\n5,7\n8,1\n")


def test_no_row_is_skipped_when_told(parse):
    found = parse("a,b\nm,kg\nx,y\n1,2\n3,4\n", units_row=False, categorical=["a", "b"])
    assert found.frame["a"].to_list() == ["m", "x", "1", "3"]


REMARKS = ["# plain words", "# latitude,45.2", '# a size, "5 inch', "#", "# a, b, c; d", "#key,1"]
TABLES = {
    "values": (["site", "rain"], lambda n: (f"s{n % 2}", n + 0.5)),
    "years": (["land", "2019", "2020"], lambda n: (f"s{n}", n, 7)),
    "one column": (["rain"], lambda n: (n + 0.5,)),
}


@pytest.mark.parametrize(("remarks", "height"), [(72, 20), (500, 5), (30_000, 2)])
@pytest.mark.parametrize("table", TABLES)
def test_any_number_of_remarks(parse, remarks, height, table):
    names, row = TABLES[table]
    data = [row(n) for n in range(height)]
    lines = [REMARKS[n % len(REMARKS)] for n in range(remarks)]
    found = parse("\n".join([*lines, *(",".join(map(str, cells)) for cells in [names, *data])]))
    assert (found.frame.columns, found.frame.rows()) == (names, data)
    assert f"skipped {remarks:,} rows above" in noted(found)


@pytest.mark.parametrize(
    ("table", "names", "rows"),
    [
        ("# x y\n1 2\n3 5\n", ["x", "y"], [(1, 2), (3, 5)]),
        ("x y\n1 2\n3 5\n", ["x", "y"], [(1, 2), (3, 5)]),
        ("# x,y\n1,2\n3,5\n", ["x", "y"], [(1, 2), (3, 5)]),
        ("1,2\n3,5\n", ["column_1", "column_2"], [(1, 2), (3, 5)]),
        ("hue,size\nred,big\nblue,big\n", ["hue", "size"], [("red", "big"), ("blue", "big")]),
        ("hue\nred\nred\n", ["hue"], [("red",), ("red",)]),
    ],
)
@pytest.mark.parametrize("title", ["", "# Readings\n"])
def test_what_follows_many_remarks(title, table, names, rows):
    frame = read(title + "# one more remark here\n" * 300 + table)
    assert (frame.columns, frame.rows()) == (names, rows)


@pytest.mark.parametrize("labels", [["#1", "#2", "#3"], ["#ff0000", "#00ff00"], ["#cat", "#dog"]])
@pytest.mark.parametrize("header", ["tag,n\n", ""])
def test_data_that_start_with_a_hash(labels, header):
    rows = [(label, 5) for label in labels * 150] + [("plain", 7)]
    assert read(header + "".join(f"{a},{b}\n" for a, b in rows)).rows() == rows
