"""ARFF beyond its plainest form."""

from datetime import date, datetime, time

import pytest

from tests.files.conftest import read, refused

HEADER = "@relation r\n@attribute x real\n@attribute c {a, 'b c', 5%}\n@data\n"


@pytest.mark.parametrize(
    ("declared", "cell", "value"),
    [
        ('"yy-MM-dd"', "24-03-15", date(2024, 3, 15)),
        ("yy-MM-dd", "69-03-15", date(2069, 3, 15)),
        ("'dd/MM/yyyy' % European", "01/02/2024", date(2024, 2, 1)),
        ('"MM.dd.yyyy"', "01.02.2024", date(2024, 1, 2)),
        ('"yyyyMMdd"', "20240102", date(2024, 1, 2)),
        (
            "\"yyyy-MM-dd'T'HH:mm:ss.SSS\"",
            "2024-01-02T03:04:05.250",
            datetime(2024, 1, 2, 3, 4, 5, 250_000),
        ),
        ('"EEE, d MMM yy h:mm a"', "'Tue, 2 Jan 24 3:04 PM'", datetime(2024, 1, 2, 15, 4)),
        ('"HHmm"', "0930", time(9, 30)),
        ('"yyyy-MM-dd HH:mm:ss"', "2024-01-02", date(2024, 1, 2)),
        ("", "2024-01-02T03:04:05", datetime(2024, 1, 2, 3, 4, 5)),
    ],
)
def test_declared_dates(declared, cell, value):
    frame = read(f"@relation r\n@attribute d date {declared}\n@data\n{cell}\n?\nNA\n")
    assert frame["d"].to_list() == [value, None, None]


def test_a_date_in_another_format_is_named():
    with refused(r"line 4, column 'd': '12/31/2024'.*'dd/MM/yyyy'"):
        read("@relation r\n@attribute d date dd/MM/yyyy\n@data\n12/31/2024\n")


@pytest.mark.parametrize(
    "rows",
    [
        "1,a % note, it's long\n2,'b c'% note\n3,5% % note\n",
        "1,a%note\n2,b c\n3,5%\n",
        "1\ta\n2\t'b c'\n3\t\t5%\n",
        "1 a\n2 \t'b c'\n3 , 5%\n",
        "1\ta\t% note\n2\tb c\n3,\t5%\n",
    ],
)
def test_comments_and_separators(parse, rows):
    found = parse(HEADER + rows)
    assert (found.frame.rows(), found.warnings) == ([(1, "a"), (2, "b c"), (3, "5%")], [])


def test_comments_in_the_header_and_signs_in_text():
    header = "@relation r % r\n@attribute c {a, b} % {c}\n@attribute s string % s\n@data % d\n"
    frame = read(header + "a,'5 % off'\nb,a%20b\na,O'Brien % it's he\nb,{1}\n")
    assert frame["s"].to_list() == ["5 % off", "a%20b", "O'Brien", "{1}"]


@pytest.mark.parametrize("gap", [",", ", ", " ", "\t"])
def test_row_weights_are_a_column_but_no_input(parse, gap):
    text = f"{HEADER}1,a{gap}{{0.5}}\n2,'b c'\n3,?{gap}{{ 2 }} % note\n"
    found = parse(text)
    assert found.frame.rows() == [(1, "a", 0.5), (2, "b c", 1), (3, None, 2)]
    assert "row weights, which were read as the column 'row_weight'" in str(*found.warnings)
    assert found.used == found.frame.columns[:2]
