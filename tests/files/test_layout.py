"""One table, saved in many ways."""

import bz2
import gzip
import lzma

import pytest

from tests.files.conftest import noted, read, refused

NAMES = ["site", "temp", "load"]
ROWS = [("North", 12.5, 1250), ("Süd", -3.25, None), ("East", 7.0, 980), ("North", 0.5, 15)]
HEADER = "site,temp,load\n"
BODY = "North,12.5,1250\nSüd,-3.25,\nEast,7,980\nNorth,0.5,15\n"
PLAIN = HEADER + BODY
MARKED = PLAIN.replace(",\n", ",NA\n")


def each_line(template, text=PLAIN):
    return "".join(template.format(line, n=n) + "\n" for n, line in enumerate(text.splitlines()))


SAME_TABLE = {
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "spaces": MARKED.replace(",", " "),
    "aligned": each_line("  {} ", MARKED.replace(",", "    ")),
    "aligned with decimal commas": MARKED.replace(",", "  ").replace(".", ","),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "space after separators": PLAIN.replace(",", ", "),
    "all quoted": each_line('"{}"', PLAIN.replace(",", '","')),
    "space before quotes": each_line('"{}"', PLAIN.replace(",", '", "')),
    "windows line ends": PLAIN.replace("\n", "\r\n"),
    "mac line ends": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace("\n", "\r", 2).replace("980\n", "980\r\n"),
    "doubled returns": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.rstrip(),
    "utf-8 mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16 with no mark": PLAIN.encode("utf-16-be"),
    "cp1252": PLAIN.encode("cp1252"),
    "separate accents": PLAIN.replace("ü", "u\u0308"),
    "gzip": gzip.compress(PLAIN.encode(), mtime=0),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "title": "Plant readings\n\n" + PLAIN,
    "title with a comma": "Plant readings, March\n" + PLAIN,
    "padded title": "Plant readings,,\n,,\n" + PLAIN,
    "export details": "Exported:,2024-05-01\nRows:,4\nBy:,Ann\n\n" + PLAIN,
    "comments": "# by the logger, v2, rev b\n# ok\n" + PLAIN.replace("East", "# pause\nEast"),
    "header as a comment": "# " + PLAIN,
    "aligned header as a comment": "# " + MARKED.replace(",", " "),
    "group names": "Place,Readings,\n" + PLAIN,
    "units": HEADER + ",°C,kW\n" + BODY,
    "dashes for units": HEADER + "-,-,-\n" + BODY,
    "totals": PLAIN + "Total,16.75,2245\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "markdown": each_line("|{}|", (HEADER + "---,---,---\n" + BODY).replace(",", "|")),
    "empty rows": "\n" + PLAIN.replace("East", ",,\n\n  \nEast") + ",,\n\n",
    "empty last columns": each_line("{},,"),
    "separator after the header only": HEADER.replace("\n", ",\n") + BODY,
    "separator after the data only": HEADER + each_line("{},", BODY),
    "empty first column": each_line(",{}"),
    "row names": '"",' + HEADER + each_line('"{n}",{}', BODY),
    "row names with no header cell": HEADER + each_line('"r{n}",{}', BODY),
    "padded names": " site , temp ,load\xa0\n" + BODY,
    "padded cells": PLAIN.replace("East", " East\0").replace("980", "980\xa0"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_same_table(form):
    frame = read(SAME_TABLE[form])
    assert (frame.columns, frame.rows()) == (NAMES, ROWS)


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("semicolons", "semicolon-separated"),
        ("cp1252", "cp1252 (encoding)"),
        ("title", "2 rows above the table (skip_rows)"),
        ("units", "units in row 2 (units_row=False)"),
        ("totals", "1 row at the end, from 'Total' (skip_footer)"),
        ("empty rows", "3 empty rows"),
        ("empty last columns", "2 empty columns"),
        ("row names", "row names"),
        ("decimal commas", "decimal commas (decimal)"),
    ],
)
def test_inferences_are_noted(parse, form, note):
    assert note in noted(parse(SAME_TABLE[form]))


@pytest.mark.parametrize(
    ("text", "names", "height"),
    [
        (BODY, ["column_1", "column_2", "column_3"], 4),
        ("A title\n" + BODY, ["column_1", "column_2", "column_3"], 4),
        ("bob,,\nal,1,2\ncy,3,5\n", ["column_1", "column_2", "column_3"], 3),
        ("1,,3\n4,,7\n", ["column_1", "column_2", "column_3"], 2),
        ("1,2,3\n4,5,6\n", ["column_1", "column_2", "column_3"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        ("2019,5.5\n2020,6.5\n2021,7\n", ["column_1", "column_2"], 3),
        ("a,y\nb,n\na,y\na,y\nb,n\n", ["column_1", "column_2"], 5),
        ("colour,size\nred,big\nblue,big\n", ["colour", "size"], 2),
        ("land,2019,2020\nPeru,5,6\nChad,7,9\n", ["land", "2019", "2020"], 2),
        ("land,2019\nPeru,5\nChad,7\n", ["land", "2019"], 2),
        ("0,1,2\n.5,.25,3\n.1,.7,2\n", ["0", "1", "2"], 2),
        ("Na,Mg\n1,2\n3,5\n", ["Na", "Mg"], 2),
        ("#,x\n1,2\n2,5\n", ["#", "x"], 2),
        ("x,y\n1,2\n", ["x", "y"], 1),
        ("x,y\nNA,NA\n", ["x", "y"], 1),
        ("x,,z\n1,2,3\n4,5,7\n", ["x", "column_2", "z"], 2),
        (",x\n2024-01-01,2\n2024-01-02,5\n", ["column_1", "x"], 2),
        ('"two\nlines",y\n1,2\n3,5\n', ["two lines", "y"], 2),
        ("*,^a$\n1,x\n3,y\n", ["*", "^a$"], 2),
        ("name\nAnn Lee\nBo Ek\n", ["name"], 2),
        ("x\n1,5\n\n2,25\n", ["x"], 3),
        ("when\n2024-01-01 10:00\n2024-01-02 11:00\n", ["when"], 2),
        ("car name   mpg\nford gt    12\nvw up      50\n", ["car name", "mpg"], 2),
        ("tags,n\na;b,1\nc;d,2\n", ["tags", "n"], 2),
    ],
)
def test_header_and_columns(text, names, height):
    frame = read(text)
    assert (frame.columns, frame.height) == (names, height)


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("1.5,2.5\n3,4\n", {"header": True}, [(3, 4)]),
        ("a,b\nc,d\n", {"header": False}, [("a", "b"), ("c", "d")]),
        ("9,9\nx,y\n1,2\n", {"skip_rows": 1}, [(1, 2)]),
        ("x,y\n1,2\nSource: us\n", {"skip_footer": 1}, [(1, 2)]),
        ("x,y\nBP,1\nEni,2\nTotal,3\n", {"skip_footer": 0}, [("BP", 1), ("Eni", 2), ("Total", 3)]),
        ("x,y\nm,m\n1,2\n", {"units_row": True}, [(1, 2)]),
        ("x:y\n1:2\n", {"separator": ":"}, [(1, 2)]),
        ("x\ty\n1\t2\n", {"separator": "tab"}, [(1, 2)]),
        ("x,y\nДж,2\n".encode("cp1251"), {"encoding": "cp1251"}, [("Дж", 2)]),
        ("x,y\n表,2\n".encode("shift_jis"), {"encoding": "shift_jis"}, [("表", 2)]),
    ],
)
def test_options_override_inference(parse, text, options, rows):
    assert parse(text, **options).frame.rows() == rows


def test_wavelengths_are_a_header():
    names = [f"{900.5 + 1.25 * step}" for step in range(12)]
    readings = ",".join(["0.5", "0.25"] * 6)
    assert read(f"{','.join(names)}\n{readings}\n{readings}\n").columns == names


def test_stray_quotes_are_text():
    frame = read('size,n\n5" pipe,1\n"a" b,2\n7" pipe,3\n')
    assert frame["size"].to_list() == ['5" pipe', '"a" b', '7" pipe']


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("East,7,980", "East,7"), "line 4: 2 cells where the table has 3"),
        (PLAIN.replace("East,7,980", "East,7,9,80"), "line 4: 4 cells where the table has 3"),
        (PLAIN.replace("12.5,1250", "12.5"), "line 2: 2 cells"),
        (PLAIN + "West,1", "line 6: 2 cells"),
        ('a,b,c\n"x,y",1,2\n"z,w",3\n', "line 3: 2 cells"),
        ("a,b\nx,x\ny,\rz", "line 4: 1 cell"),
        ("a,b\nx,x\ny\nz,,", "line 3: 1 cell"),
        ("id,x\n1,2,5\n2,3,7\n", "line 2: 3 cells"),
        ("1,2\n3,4,5\n6,7,9\n", "line 1: 2 cells"),
        (PLAIN + '"West,1,2\n', "line 6: a quote is never closed"),
        ('a,"b\n1,2\n', "line 1: a quote is never closed"),
        ('a,b\n"x\ny",1\nz,2\nw,bad', "row 5, column 'b'"),
        ("a,b,a\n1,2,3\n", "2 columns are named 'a'"),
        ("name,age\nbo,unknown\nal,3\ncy,4\n", "row 2, column 'age'"),
        ("1,abc,3\n4,5,7\n8,9,1\n", "row 1, column 'column_2'.*header"),
        ("", "is empty"),
        (HEADER, "has no rows of data"),
        ("<!DOCTYPE html><html></html>", "is a web page"),
        (bytes(range(256)), "is not a table"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "damaged archive"),
    ],
)
def test_faults_are_named(text, message):
    with refused(message) as caught:
        read(text)
    assert "\n" not in str(caught.value)


def test_a_given_encoding_is_strict():
    with refused(r"line 3.*encoding"):
        read(PLAIN.encode("cp1252"), encoding="utf-8")
