"""Reading a later file with what a model remembers."""

import io
import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from uelm.columns.schema import Column, Schema
from uelm.columns.table import as_table
from uelm.files.options import ReadOptions
from uelm.files.reading import scan
from uelm.files.writing import write_table
from uelm.messages import InputError

KINDS = {"Temp": "number", "site": "category"}


def scan_later(training, text, has_names=True, **given):
    """Read `text` as a model would that was trained on `training` and then saved."""
    remembered = ReadOptions.from_dict(json.loads(json.dumps(training.options.to_dict())))
    options = ReadOptions(**given).over(remembered)
    return scan(io.BytesIO(text.encode()), options, kinds=training.kinds if has_names else None)


def later(training, text, **choices):
    return scan_later(training, text, **choices).frame


def test_columns_match_in_any_order_and_case(parse):
    frame = parse("SITE,extra,temp \n1,x,2\n", kinds=KINDS).frame
    assert frame.to_dicts() == [{"site": "1", "extra": "x", "Temp": 2}]


def test_an_empty_column_keeps_its_kind(parse):
    kinds = {k: k for k in ("number", "category", "boolean", "date", "time", "text")}
    frame = parse(f"id,{','.join(kinds)}\n1,,,,,,\n", kinds=kinds).frame.drop("id")
    assert frame.dtypes == [pl.Float64, pl.Categorical, pl.Boolean, pl.Date, pl.Time, pl.String]


def test_kinds_are_never_guessed_anew(parse):
    with pytest.raises(InputError, match="row 2, column 'Temp': 'hot' is not a number"):
        parse("temp,site\nhot,a\ncold,b\n", kinds=KINDS)


def test_an_absent_column(parse):
    with pytest.raises(InputError, match=r"lacks the column 'Temp'.*'tmp'.*allow_absent"):
        parse("site,tmp\na,1\n", kinds=KINDS)
    table = parse("site,tmp\na,1\n", kinds=KINDS, allow_absent=True)
    assert table.frame.to_dicts() == [{"site": "a", "tmp": 1, "Temp": None}]
    assert (table.absent, table.carried) == (["Temp"], ["tmp"])
    with pytest.raises(InputError, match="none of the model's columns"):
        parse("a,b\n1,2\n", kinds=KINDS, allow_absent=True)


def test_a_models_names_show_where_the_header_is(parse):
    assert parse("1.5,7\n3,4\n", kinds={"1.5": "number", "7": "number"}).frame.rows() == [(3, 4)]
    unnamed = {"column_1": "category", "column_2": "category", "column_3": "number"}
    assert parse("a,b,\n", kinds=unnamed).frame.rows() == [("a", "b", None)]


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "007"],
        ["12345678901234567891", "1"],
        ["1.5", "<0.5"],
        ["01/02/2024", "NA"],
        ["1,234", "5"],
        ["1,5", "2"],
        ["250.00", "3.25"],
        ["1.1", "1.10"],
        ["+4912", "+4913"],
        ["12E3", "5%"],
    ],
)
def test_extra_and_dropped_columns_keep_their_text(cells, scanned_column):
    assert scanned_column(*cells, kinds={"n": "number"}) == cells
    assert scanned_column(*cells, drop=["X"]) == cells


def test_plain_extra_numbers_are_numbers(scanned_column):
    assert scanned_column("1.5", "-200", "", kinds={"n": "number"}, na_values=-200) == [
        1.5,
        -200,
        None,
    ]


def test_a_models_target_is_a_number_however_it_is_spelt(scanned_column):
    assert scanned_column("1,50", "2", kinds={"n": "number"}, targets=["X"]) == [1.5, 2]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_labels_match_across_formats(tmp_path, suffix, dtype):
    path = tmp_path / f"today{suffix}"
    frame = pl.DataFrame({"site": [1.0, 20.0, None], "flag": [True, False, True]})
    write_table(frame.cast({"site": dtype}), path)
    table = scan(path, kinds={"site": "category", "flag": "category"})
    columns = Column("site", "category", ("20", "1")), Column("flag", "category", ("FALSE", "TRUE"))
    assert_array_equal(
        Schema(columns).read(as_table(table.frame)).values, [[1, 1], [0, 0], [np.nan, 1]]
    )


def test_meanings_carry_over_but_not_the_layout(parse):
    training = parse(
        "Title\nx;day;land\n1,5;13/02/2024;NA\n-999;14/02/2024;US\n".encode("cp1252"),
        na_values=-999,
        separator=";",
        skip_rows=1,
    )
    frame = later(training, "x;day;land\n1,234;01/02/2024;NA\n-999;;\n")
    assert frame.rows() == [(1.234, date(2024, 2, 1), "NA"), (None, None, None)]
    frame = later(training, "x,day,land\n1.234,2024-02-01,NA\n-999,,\n")
    assert frame.rows() == [(1.234, date(2024, 2, 1), "NA"), (None, None, None)]


def test_a_later_file_may_show_other_conventions(parse):
    training = parse("x;y;day\n1,5;2;13/02/2024\n")
    assert later(training, "x;y;day\n1.234;2.5;02/13/2024\n").row(0) == (
        1.234,
        2.5,
        date(2024, 2, 13),
    )
    assert later(training, "x,y,day\n1.234,2,2024-02-13\n")[0, "x"] == 1.234


def test_a_hole_in_training_stays_a_hole(parse):
    training = parse("n,land\n1,Peru\n2,US\n3,NA\n")
    assert later(training, "n,land\n1,US\n2,NA\n")["land"].to_list() == ["US", None]


def test_flags_lie_over_remembered_options(parse):
    training = parse("x;day\n1,5;02/13/2024\n-9;02/14/2024\n", na_values=-9)
    text = "x;day\n1,234;01/02/2024\n-9;\nnil;\n"
    frame = later(training, text, thousands=",", na_values="nil")
    assert frame.rows() == [(1234, date(2024, 1, 2)), (None, None), (None, None)]


def one_cell(separator, cell):
    return f'n{separator}x\n1{separator}"{cell}"\n'


# Models without names for their columns, and logs on a grid, are read without the model's kinds.
with_and_without_names = pytest.mark.parametrize("has_names", [True, False])


@with_and_without_names
@pytest.mark.parametrize(
    ("trained", "cell", "value"),
    [
        ((";", "1,5"), (";", "20,126"), 20.126),
        ((";", "1.000,5"), (";", "20.126"), 20126),
        ((",", "1.000,5"), (",", "20.126"), 20126),
        ((",", "1,000.5"), (",", "20,126"), 20126),
        ((";", "1.000,5"), (",", "20.126"), 20.126),
        ((",", "1.5"), (";", "20.126"), 20.126),
        ((",", "1.5"), (";", "20,5"), 20.5),
        ((";", "1,5"), (";", "20.5"), 20.5),
        ((",", "13/02/2024"), (",", "01/02/2024"), date(2024, 2, 1)),
        ((",", "13/02/2024"), (",", "02/13/2024"), date(2024, 2, 13)),
    ],
)
def test_a_later_cell_that_its_file_or_training_settles(parse, trained, cell, value, has_names):
    assert later(parse(one_cell(*trained)), one_cell(*cell), has_names=has_names)[0, "x"] == value


@with_and_without_names
@pytest.mark.parametrize(
    ("trained", "cell", "option", "value"),
    [
        ((",", "1.5"), (";", "20,126"), {"decimal": ","}, 20.126),
        (("\t", "1.5"), ("\t", "20,126"), {"decimal": ","}, 20.126),
        ((",", "1.5"), (",", "20,126"), {"thousands": ","}, 20126),
        ((",", "1,000.5"), (";", "20,126"), {"decimal": ","}, 20.126),
        ((";", "1,5"), (",", "20,126"), {"thousands": ","}, 20126),
        ((";", "1,5"), (";", "20.126"), {"decimal": "."}, 20.126),
        ((";", "1.000,5"), ("\t", "20.126"), {"thousands": "."}, 20126),
        ((",", "02/13/2024"), (";", "01/02/2024"), {"day_first": True}, date(2024, 2, 1)),
    ],
)
def test_a_later_cell_that_only_the_user_can_settle(parse, trained, cell, option, value, has_names):
    training = parse(one_cell(*trained))
    [name] = option
    with pytest.raises(InputError, match=f"row 2, column 'x': .* could .*{name}="):
        later(training, one_cell(*cell), has_names=has_names)
    assert later(training, one_cell(*cell), has_names=has_names, **option)[0, "x"] == value


def test_a_flag_beats_what_other_columns_show(parse):
    training = parse("x,y\n1.5,2\n")
    with pytest.raises(InputError, match=r"'2\.5' is not a number"):
        later(training, "x;y\n2.5;20,126\n", decimal=",")


def test_an_order_that_only_training_showed_is_noted(parse):
    training = parse(one_cell(",", "13/02/2024"))
    notes = map(str, scan_later(training, one_cell(",", "01/02/2024")).notes)
    assert "day before month, as in training (day_first=False)" in notes
    assert len(scan_later(training, one_cell(",", "2024-02-01")).notes) == 1


@pytest.mark.parametrize("date_format", ["%m/%d/%y", "%y/%m/%d"])
def test_a_new_order_of_the_day_beats_a_remembered_format(parse, date_format):
    training = parse(one_cell(",", "03/04/05"), date_format=date_format)
    assert later(training, one_cell(",", "01/02/24"), day_first=True)[0, "x"] == date(2024, 2, 1)


def test_a_format_for_one_column_and_an_order_for_another_are_both_remembered(parse):
    text = "made,sold\n45/07/20,03/08/2024\n46/07/21,04/08/2024\n"
    training = parse(text, date_format="%y/%m/%d", day_first=True)
    assert later(training, text).row(0) == (date(2045, 7, 20), date(2024, 8, 3))
