"""What a workbook stores beside plain cells, and stored numbers in JSON."""

import io
import json
import re
import zipfile
from datetime import date, datetime, time
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import xlsxwriter

from tests.files.conftest import read
from tests.files.test_formats import workbook
from uelm import read_table
from uelm.files import limits
from uelm.files.formats import open_table
from uelm.files.formats.raw import Request, Shortcut
from uelm.files.options import ReadOptions
from uelm.files.source import open_source
from uelm.messages import InputError


def raw_columns(data):
    table = open_table(Request(open_source(io.BytesIO(data)), ReadOptions()))
    return dict(zip(table.names, table.chunks[0].cells(Shortcut()).columns, strict=True))


def written(fill, **options):
    """A sheet with the columns n and x and three rows, whose x is up to `fill`."""
    with xlsxwriter.Workbook(buffer := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["n", 1, 2, 3])
        sheet.write(0, 1, "x")
        fill(sheet, lambda code: book.add_format({"num_format": code}))
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["workbook", "json"])
@pytest.mark.parametrize(
    ("cells", "dtype", "expected"),
    [
        ([1.234, None, 2], pl.Float64, [1.234, None, 2]),
        ([1, None, -2], pl.Int64, [1, None, -2]),
        (["11,84", "2.867", "950"], pl.String, ["11,84", "2.867", "950"]),
        (["11,84", "2.867", 1.234], pl.String, ["11,84", "2.867", "1.2340"]),
        ([-12.345, 1.25, "n/a"], pl.String, ["-12.3450", "1.25", "n/a"]),
        ([1234567890123456, 7, 8], pl.String, ["1234567890123456", "7", "8"]),
        ([True, 1, "007"], pl.String, ["true", "1", "007"]),
    ],
)
def test_stored_numbers_differ_from_text(form, cells, dtype, expected):
    if form == "json":
        data = json.dumps([{"n": n, "x": cell} for n, cell in enumerate(cells)]).encode()
    else:
        data = workbook(data=[["n", "x"], *enumerate(cells)])
    column = raw_columns(data)["x"]
    assert (column.dtype, column.to_list()) == (dtype, expected)


def test_a_stored_number_stays_whatever_the_marks():
    data = workbook(data=[["a", "b"], [1.234, 1.234], [2.867, "11,84"]])
    assert read(data, thousands=".").rows() == [(1.234, 1.234), (2.867, 11.84)]


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize("code", ["[h]:mm", "[hh]:mm:ss", "hh:mm"])
def test_elapsed_time(date_1904, code):
    days = [25.5 / 24, 3.25 / 24, 1]
    data = written(
        lambda sheet, style: sheet.write_column(1, 1, days, style(code)), date_1904=date_1904
    )
    assert read(data)["x"].to_list() == [25.5 * 3600, 3.25 * 3600, 24 * 3600]


def test_long_negative_and_fine_durations():
    days = [100, -0.125, 1.25 / 86_400]
    data = written(lambda sheet, style: sheet.write_column(1, 1, days, style("[h]:mm:ss")))
    assert read(data)["x"].to_list() == [2400 * 3600, -3 * 3600, 1.25]


@pytest.mark.parametrize("date_1904", [False, True])
def test_either_calendar(date_1904):
    days = [date(2024, 1, 2), date(1999, 12, 31), date(2024, 2, 29)]
    timestamps = [
        datetime(2024, 1, 2, 3, 4, 5, 250_000),
        datetime(2024, 1, 3),
        datetime(1950, 1, 1, 9),
    ]

    def fill(sheet, style):
        sheet.write_column(1, 1, [0.75, 0, 0.125], style("hh:mm"))
        sheet.write_column(0, 2, ["day", *days], style("yyyy-mm-dd"))
        sheet.write_column(0, 3, ["timestamp", *timestamps], style("yyyy-mm-dd hh:mm"))

    frame = read(written(fill, date_1904=date_1904))
    assert frame["x"].to_list() == [time(18), time(0), time(3)]
    assert (frame["day"].to_list(), frame["timestamp"].to_list()) == (days, timestamps)


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#GETTING_DATA"])
def test_any_error_is_a_hole(error):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=[["n", "x"], [1, 1.5], [2, error]])))
    book.active["B3"].data_type = "e"
    book.save(buffer := io.BytesIO())
    assert read(buffer.getvalue()).rows() == [(1, 1.5), (2, None)]


@pytest.mark.parametrize("column", [0, 200, 16_383])
def test_a_formatted_cell_in_the_last_row_is_ignored(column):
    def fill(sheet, style):
        sheet.write_column(1, 1, [4, 5, 7])
        sheet.write_blank(1_048_575, column, None, style("0.0"))

    assert read(written(fill)).rows() == [(1, 4), (2, 5), (3, 7)]


def test_merged_cells_in_the_data_draw_a_warning(parse):
    def fill(sheet, style):
        sheet.merge_range("B2:B3", "North", style("@"))
        sheet.write("B4", "South")
        sheet.merge_range("Z4:AB4", "", style("@"))

    found = parse(written(fill))
    assert found.frame["x"].to_list() == ["North", None, "South"]
    assert len(found.warnings) == 1
    assert "merged cells were read as missing values" in str(found.warnings[0])
    assert "'B2:B3', 'Z4:AB4'" in str(found.warnings[0])


def test_a_merged_title_draws_none(parse):
    book = openpyxl.load_workbook(
        io.BytesIO(workbook(data=[["Title"], ["a", "b"], [1, 2], [3, 5]]))
    )
    book.active.merge_cells("A1:B1")
    book.save(buffer := io.BytesIO())
    found = parse(buffer.getvalue())
    assert (found.frame.rows(), found.warnings) == ([(1, 2), (3, 5)], [])


def test_formulas_with_no_result_draw_a_warning(parse):
    bare = [["a", "b"], [1, "=A2*2"], [2, 4], [3, "=A4*2"]]
    data = workbook(Notes=[["=1+1"]], Bare=bare, Plain=[["a", "b"], [1, 2]])
    found = parse(data)
    assert found.frame["b"].to_list() == [None, 4, None]
    assert "2 formulas with no stored result, read as missing values: 'B2', 'B4'" in str(
        *found.warnings
    )
    assert parse(data, sheet="Plain").warnings == []
    with pytest.raises(InputError, match="2 formulas with no stored result"):
        parse(workbook(data=[["a", "b"], ["=1", "=2"]]))


def test_formulas_with_a_zero_for_a_result_draw_a_warning(parse):
    found = parse(written(lambda sheet, style: sheet.write_column(1, 1, ["=A2", "=A3", "=A4"])))
    assert "3 formulas with no stored result, read as 0: 'B2'" in str(*found.warnings)


def test_formulas_with_results_draw_none(parse):
    def fill(sheet, style):
        for row in 1, 2, 3:
            sheet.write_formula(row, 1, f"=A{row + 1}*2", None, row * 2)

    found = parse(written(fill))
    assert (found.frame["x"].to_list(), found.warnings) == ([2, 4, 6], [])


def with_sheet_edited(data, edit):
    """A workbook whose first sheet's XML has gone through `edit`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, edit(content) if name.endswith("sheet1.xml") else content)
    return buffer.getvalue()


def with_prefixes(xml):
    return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")


@pytest.mark.parametrize("edit", [bytes, with_prefixes])
@pytest.mark.parametrize("block_bytes", [7, 8, 9, 2**18])
def test_a_lone_formula_is_found_however_the_xml_is_cut(monkeypatch, edit, block_bytes):
    monkeypatch.setattr(limits, "GLANCE_BYTES", block_bytes)
    data = with_sheet_edited(workbook(data=[["a", "b"], [1, 2], [3, "=A3"]]), edit)
    with pytest.warns(
        UserWarning, match="1 formula with no stored result, read as missing values: 'B3'"
    ):
        read_table(io.BytesIO(data))


@pytest.mark.parametrize(
    "edit", [bytes, with_prefixes, lambda xml: re.sub(rb"<dimension [^>]*>", b"", xml)]
)
def test_a_stray_value_far_away_is_refused(edit):
    data = written(lambda sheet, style: sheet.write(999_999, 199, 1))
    with pytest.raises(InputError, match="spans 1,000,000 rows and 200 columns"):
        read_table(io.BytesIO(with_sheet_edited(data, edit)))


def test_a_control_character_does_not_stop_the_scans():
    def edit(xml):
        xml = re.sub(rb"<dimension [^>]*>", b"", xml)
        return re.sub(rb'<c r="A2".*?</c>', b'<c r="A2" t="str"><v>x\x0by</v></c>', xml)

    data = with_sheet_edited(workbook(data=[["a", "b"], ["x", 2], ["z", "=B2"]]), edit)
    with pytest.warns(UserWarning, match="1 formula with no stored result"):
        assert read_table(io.BytesIO(data)).rows() == [("x\x0by", 2), ("z", None)]


def test_rows_keep_their_numbers_below_a_blank_corner(parse):
    data = workbook(data=[[], [], [None, "a", "b"], [None, 1, 2], [None, 3, 4], [None, 5, "~1"]])
    for options in {}, {"skip_rows": 1}, {"skip_rows": 2}:
        with pytest.raises(InputError, match="row 6, column 'b'"):
            parse(data, **options)


def read_x(cells, code, **options):
    data = written(lambda sheet, style: sheet.write_column(1, 1, cells, style(code)))
    return read_table(io.BytesIO(data), **options)["x"].to_list()


@pytest.mark.parametrize("code", ["0%", "0.00%", "0.0 %", '[Red]0.0%;-0%;"-"'])
def test_a_percentage_is_read_as_it_is_shown(code):
    assert read_x([0.8, 0.57, -0.01234], code) == [80, 57, -1.234]


@pytest.mark.parametrize("code", ['0.0"%"', r"0.0\%", "0.0_%", "0.0"])
def test_a_percent_sign_that_scales_nothing(code):
    assert read_x([0.8, 0.57, 12], code) == [0.8, 0.57, 12]


def test_percentages_beside_text():
    assert read_x([0.01234, "n/a", 0.125], "0%", decimal=",") == [1.234, None, 12.5]
    assert read_x([0.8, "75%", 0.125], "0%") == [80, 75, 12.5]
    assert read_x([0.8, 0.8, 1], "0%", categorical="x") == ["80%", "80%", "100%"]


@pytest.mark.parametrize("cell", [0.75, "0.75"])
def test_plain_numbers_among_percentages_draw_a_warning(cell):
    def fill(sheet, style):
        sheet.write_column(1, 1, [0.8, 0.5], style("0%"))
        sheet.write(3, 1, cell)

    with pytest.warns(UserWarning, match="plain numbers among the percentages of 'x'"):
        assert read_table(io.BytesIO(written(fill)))["x"].to_list() == [80, 50, 0.75]


def test_percentages_of_an_old_workbook():
    frame = read_table(Path(__file__).with_name("percentages.xls"))
    assert frame.rows() == [(80, 0.8, 0.8), (57, 0.57, 0.57), (12.5, 0.125, 0.125)]
