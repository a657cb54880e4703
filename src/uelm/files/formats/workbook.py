"""Excel workbooks, old and new."""

import io
import re
import zipfile
import zlib

import fastexcel
import polars as pl

from uelm.columns.names import match_names
from uelm.files import limits
from uelm.files.formats.headers import HEAD_ROWS
from uelm.files.formats.layout import count_footer, find_layout
from uelm.files.formats.raw import Cells, RawTable, Request, stripped, without_empty_rows
from uelm.files.formats.records import Record
from uelm.messages import InputError, Note, first_line, listed, quoted


def open_workbook(request: Request) -> RawTable:
    options = request.options
    grid, notes = _read_sheet(request.source.read_all(), options.sheet)
    skipped = options.skip_rows or 0
    rows = _rows(grid.slice(skipped, HEAD_ROWS))
    head = [Record(number, row) for number, row in enumerate(rows, skipped + 1)]
    layout = find_layout(head, options, request.expected)
    body = grid.slice(layout.first_line - 1)
    footer, footer_notes = count_footer(_rows(body.tail(HEAD_ROWS)), options)
    body = body.head(body.height - footer)
    numbers = pl.int_range(body.height, eager=True) + layout.first_line
    cells = without_empty_rows(Cells(request.source.name, body.get_columns(), numbers))
    return RawTable(layout.names, [cells], notes=[*notes, *layout.notes, *footer_notes])


def _rows(grid: pl.DataFrame) -> list[list[str]]:
    # One record is one row here, whatever line ends its cells hold.
    return [[(cell or "").replace("\n", " ") for cell in row] for row in grid.iter_rows()]


def _read_sheet(data: bytes, wanted: str | None) -> tuple[pl.DataFrame, list[Note]]:
    """The wanted sheet or, failing that, the first visible one that holds a table."""
    try:
        if data.startswith(b"PK"):
            _check_archive(data)
        book = fastexcel.read_excel(data)
        names = book.sheet_names if wanted is None else [_find_sheet(wanted, book.sheet_names)]
        name = next((name for name in names[:-1] if _holds_table(book, name)), None)
        name = name or (names[-1] if _holds_table(book, names[-1]) else names[0])
        several = f" of {len(book.sheet_names)}" if len(book.sheet_names) > 1 else ""
        return _grid(book, name), [Note(f"sheet {quoted(name)}{several}", several and "{sheet}")]
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        problem = f"is a damaged or locked workbook ({first_line(error)})"
        raise InputError(problem, "save it again") from None


def _check_archive(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if not any(re.match(r"xl[/\\]|content\.xml", member.filename) for member in members):
            raise InputError("is a zip archive but no workbook", "unpack it first")
        limits.check_unpacked(sum(member.file_size for member in members))
        for member in members:
            if member.filename.startswith("xl/worksheets/"):
                with archive.open(member) as sheet:
                    _check_extent(sheet.read(limits.GLANCE_BYTES))


def _check_extent(sheet_start: bytes) -> None:
    """The whole rectangle of a sheet is allocated, however few cells it has."""
    if corner := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet_start):
        columns = sum(26**place * (code - 64) for place, code in enumerate(corner[1][::-1]))
        limits.check_grid(int(corner[2]), columns)


def _find_sheet(wanted: str, names: list[str]) -> str:
    if found := match_names([wanted], names):
        return found[wanted]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{quoted(wanted)} is none of {listed(names, 12)}", option="sheet")


def _holds_table(book: fastexcel.ExcelReader, name: str) -> bool:
    if len(book.sheet_names) == 1:
        return True
    sheet = book.load_sheet(name, header_row=None, dtypes="string")
    return sheet.visible == "visible" and sheet.height > 1 and sheet.width > 1


def _grid(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Every cell as text, since a typed read turns stray text into null without a word."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width:
        return pl.DataFrame()
    limits.check_columns(sheet.width)
    floats = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float"))
    return pl.DataFrame(stripped(map(_exact, pl.DataFrame(sheet), floats)))


def _exact(text: pl.Series, floats: pl.Series) -> pl.Series:
    """Undo what the reading as text does: nine decimals, and a made-up day before a time."""
    rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    text = floats.cast(pl.String).zip_with(rounded, text)
    return text.str.strip_prefix("1899-12-31 ")
