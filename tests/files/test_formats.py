"""Workbooks, Parquet, ARFF, JSON Lines, standard input, and the limits on each."""

import gzip
import io
import subprocess
import sys
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

from tests.files.conftest import noted, read
from uelm import read_table
from uelm.files import limits
from uelm.files.options import ReadOptions
from uelm.files.reading import scan
from uelm.messages import InputError


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def test_workbook_keeps_types_and_digits():
    rows = [
        (0.1234567890123456, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), time(3, 4), True, "007"),
        (1.5e-12, date(2024, 2, 1), datetime(2024, 1, 3), time(0, 0), False, "008"),
    ]
    data = workbook(data=[["Title"], [], list("abcdef"), rows[0], [], rows[1]])
    assert read(data).rows() == rows


def test_workbook_with_typed_in_numbers():
    data = workbook(data=[["a", "b"], [1.234, "2,5"], ["1.234,5", "#DIV/0!"], ["n/a", 3]])
    assert read(data).rows() == [(1.234, 2.5), (1234.5, None), (None, 3)]


def test_late_text_in_a_workbook_is_an_error(parse):
    data = workbook(data=[["a", "b"], *([n, 0.5] for n in range(1500)), [1, "~0.5"]])
    with pytest.raises(InputError, match=r"row 1502, column 'b': '~0\.5'"):
        parse(data)


def test_choice_of_sheet(parse):
    data = workbook(Notes=[["Read me"]], First=[["a", "b"], [1, 2]], Last=[["c", "d"], [3, 5]])
    assert "sheet 'First' of 3 (sheet)" in noted(parse(data))
    assert read(data, sheet="last").columns == ["c", "d"]
    assert read_table(io.BytesIO(data), sheet=3).columns == ["c", "d"]
    with pytest.raises(InputError, match="sheet 'Other' is none of 'Notes', 'First', 'Last'"):
        parse(data, sheet="Other")


def test_parquet_types(parse):
    frame = pl.DataFrame(
        {
            "small": pl.Series([1, None], dtype=pl.UInt8),
            "float": pl.Series([-99.9, float("nan")], dtype=pl.Float32),
            "money": [Decimal("1.50"), None],
            "wait": [timedelta(minutes=1), None],
            "when": [datetime(2024, 1, 2, 3, tzinfo=UTC), None],
            "code": pl.Series(["1", None], dtype=pl.Enum(["1"])),
            "list": [[1, 2], None],
            "__index_level_0__": [5, 9],
        }
    )
    table = parse(parquet(frame), na_values=-99.9)
    first = (1, None, 1.5, 60, datetime(2024, 1, 2, 3, tzinfo=UTC), "1", "[1, 2]")
    assert table.frame.rows() == [first, (None,) * 7]
    assert list(table.kinds.values()) == ["number"] * 4 + ["date", "category", "text"]


def test_arff(parse):
    table = parse(
        "% A comment\n@RELATION r\n@attribute 'the size' NUMERIC\n@attribute grade {1, 2, NA}\n"
        "@attribute note string\n@attribute day date 'yyyy-MM-dd'\n@data\n"
        "1.5, 1, 'it\\'s, fine', 2024-01-31\n% pause\n?,NA,?,?\n"
    )
    assert table.frame.columns == ["the size", "grade", "note", "day"]
    assert table.frame.rows() == [
        (1.5, "1", "it's, fine", date(2024, 1, 31)),
        (None, "NA", None, None),
    ]


@pytest.mark.parametrize("template", ["{}\n\n{}\n", "[{},\n{}]"])
def test_json(template):
    text = template.format('{"x": 1.234, "id": 12345678901234567891}', '{"ok": true, "x": null}')
    assert read(text).rows() == [(1.234, "12345678901234567891", None), (None, None, True)]


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


FAULTS = {
    "line 2: bad JSON": '{"x": 1}\n{"x": \n',
    "'x' appears twice": '{"x": 1, "x": 2}\n',
    "row 2: each row must be an object": '{"x": 1}\n[2]\n',
    "line 4: 2 cells where": "@relation r\n@attribute x real\n@data\n1,2\n",
    "line 4: sparse ARFF": "@relation r\n@attribute x real\n@data\n{0 1}\n",
    "line 2: expected a numeric": "@relation r\n@attribute x relational\n@data\n",
    "damaged or locked workbook": workbook(data=[["a"], [1]])[:500],
    "is empty": workbook(data=[]),
    "unpack it first": zipped("table.csv", "a,b\n1,2\n"),
    "cannot be read as Parquet": parquet(pl.DataFrame({"a": [1]}))[:-9],
    "no rows": parquet(pl.DataFrame({"a": [1]}).clear()),
    "row 2, column 'a': 'inf' is infinite": parquet(pl.DataFrame({"a": [1.0, float("inf")]})),
    "10,001 columns": ",".join(["1"] * 10_001),
    "line 2: the row is longer": "a,b\n" + "x" * (limits.MAX_LINE_BYTES + 1),
    "spans 1,048,576 rows": zipped(
        "xl/worksheets/sheet1.xml", '<dimension ref="A1:XFD1048576"/><c r="XFD1048576"><v>1</v></c>'
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(parse, message):
    with pytest.raises(InputError, match=message):
        parse(FAULTS[message])


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped("xl/a.xml", data), bytes])
def test_limit_on_unpacked_size(parse, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="more than the limit"):
        parse(pack(b"1,2\n" * 1000))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a,b\n1,2\n"))))
    table = scan("-")
    assert (table.name, table.frame.rows()) == ("standard input", [(1, 2)])


def test_content_decides_whatever_the_name(tmp_path):
    path = tmp_path / "données [1]*.XLS"
    for content in (b"a\tb\n1\t2\n", parquet(pl.DataFrame({"a": [1], "b": [2]}))):
        path.write_bytes(content)
        assert read_table(path).rows() == [(1, 2)]


def test_sources_that_are_no_tables(tmp_path):
    with pytest.raises(InputError, match=r"lost\.csv: No such file"):
        read_table(tmp_path / "lost.csv")
    with pytest.raises(InputError, match=r"no \.parquet file"):
        read_table(tmp_path)
    with pytest.raises(TypeError, match="binary mode"):
        read_table(io.StringIO("a,b"))


@pytest.mark.parametrize(
    "options",
    [
        *({"separator": "ab"}, {"decimal": ";"}, {"decimal": ",", "thousands": ","}),
        *({"encoding": "rot13"}, {"skip_rows": -1}, {"header": "yes"}, {"format": "doc"}),
    ],
)
def test_bad_options_are_named(parse, options):
    with pytest.raises(InputError, match=next(iter(options))):
        parse("a,b\n1,2\n", **options)


def test_unknown_stored_option():
    with pytest.raises(InputError, match="unknown reading option 'colour'"):
        ReadOptions.from_dict({"colour": "red"})


def test_imports_stay_light():
    script = (
        "import sys, uelm.files.options; assert 'polars' not in sys.modules\n"
        "import uelm.files.writing; uelm.read_table('-')\n"
        "assert not {'sklearn', 'numba', 'pandas', 'pyarrow'} & set(sys.modules)"
    )
    data = workbook(data=[["a", "b"], [1, 2]])
    assert subprocess.run([sys.executable, "-c", script], input=data, check=False).returncode == 0
