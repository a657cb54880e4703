"""The reader against tables and bytes that nobody chose."""

import csv
import io
from datetime import date
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files.conftest import noted
from uelm.files import limits
from uelm.files.formats import delimited
from uelm.files.formats.text import records
from uelm.files.options import ReadOptions
from uelm.files.reading import scan
from uelm.messages import InputError

LABELS = st.text('abé ,;|"\n\t', max_size=6).map(lambda text: f"q{text}z")
CELLS = [
    st.integers(-(10**12), 10**12),
    st.integers(-(10**6), 10**6).map(lambda n: n + 0.25),
    st.dates(date(1900, 1, 1), date(2100, 1, 1)),
    st.booleans(),
    LABELS,
]


@st.composite
def tables(draw):
    """Rows that start with a number, so that none is empty."""
    cells = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    row = st.tuples(st.integers(0, 99), *(st.none() | cell for cell in cells))
    return draw(st.lists(row, min_size=1, max_size=12))


@settings(max_examples=120)
@given(
    rows=tables(),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    hole=st.sampled_from(["", "NA", "?"]),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Readings\n\n"]),
    part_bytes=st.sampled_from([60, 10**6]),
)
def test_any_saved_table_reads_back(
    rows, separator, mark, hole, end, quoting, encoding, title, part_bytes
):
    def spell(cell):
        return hole if cell is None else str(cell).replace(".", mark)

    names = [f"name{position}" for position in range(len(rows[0]))]
    writer = csv.writer(
        text := io.StringIO(), delimiter=separator, lineterminator=end, quoting=quoting
    )
    writer.writerows([names, *(map(spell, row) for row in rows)])
    with patch.object(limits, "PART_BYTES", part_bytes):
        frame = scan(io.BytesIO((title + text.getvalue()).encode(encoding))).frame
    assert (frame.columns, frame.rows()) == (names, rows)


@given(st.lists(st.lists(st.text('ab,"\n', max_size=4), min_size=1, max_size=4), max_size=4))
def test_records_agree_with_the_standard_library(rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    assert [record.cells for record in records(text.getvalue(), ",")] == rows


def outcome_of(data):
    try:
        options = ReadOptions(separator=",", skip_rows=0, skip_footer=0, units_row=False)
        return scan(io.BytesIO(data), options, kinds={"a": "text", "b": "text"}).frame.rows()
    except InputError as error:
        return str(error)


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*'x,," \n\r', '""', '"x"', "\r\n", "x,x\n"]), max_size=12))
def test_the_fast_and_the_careful_parser_agree(scraps):
    data = ("a,b\nx,x\n" + "".join(scraps)).encode()
    with patch.object(delimited, "_is_regular", return_value=False):
        careful = outcome_of(data)
    assert outcome_of(data) == careful


SCRAPS = [*',,,;\t "\n\n\n\r#%-.1207aé\0{}', "NA", "1,5", "1/2/2024", "10:30", "Total", "sep=;\n"]
STARTS = ["", "", "a,b\n", "a,b\n1,2\n", '{"a":', "@relation r\n@attribute a real\n@data\n", "PAR1"]


@settings(max_examples=300)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(SCRAPS), max_size=25))
def test_any_text_gives_a_table_or_a_one_line_error(start, scraps):
    try:
        table = scan(io.BytesIO((start + "".join(scraps)).encode()))
    except InputError as error:
        outcome = str(error)
    else:
        assert table.frame.height > 0
        assert list(table.kinds) == table.frame.columns
        outcome = f"{table.name}: {noted(table)}"
    assert outcome.startswith("the stream")
    assert outcome.isprintable()
