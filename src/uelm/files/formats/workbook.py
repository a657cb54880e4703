"""Excel workbooks, old and new."""

import io
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from xml.etree.ElementTree import ParseError

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from uelm.columns.names import match_names
from uelm.columns.table import elapsed_text
from uelm.files import limits
from uelm.files.formats.headers import HEAD_ROWS, filled, take_head
from uelm.files.formats.layout import count_footer, find_layout, judge_last_empty_rows
from uelm.files.formats.raw import (
    Cells,
    RawTable,
    Request,
    StoredNumber,
    mixed_column,
    without_empty_rows,
)
from uelm.files.formats.records import Record
from uelm.files.formats.sheet_xml import (
    Formulas,
    check_archive,
    declared_rows,
    uncalculated_formulas,
)
from uelm.messages import InputError, InputWarning, Note, counted, first_line, listed, quoted

# Day 0 of either calendar, by the year in which a time of day past 24:00 then falls.
_EPOCHS = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, EOFError, OSError)


def open_workbook(request: Request) -> RawTable:
    data = request.source.read_all()
    try:
        if is_zipped := data.startswith(b"PK"):
            check_archive(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(book, request.options.sheet)
        limits.check_columns(sheet.width)
        rows = sheet.to_python()
        formulas = uncalculated_formulas(data, sheet.name) if is_zipped else Formulas()
        last_row = declared_rows(data, sheet.name) if is_zipped else 0
    except _DAMAGE as error:
        problem = f"is a damaged or locked workbook ({first_line(error)})"
        raise InputError(problem, "save it again") from None
    top = sheet.start[0] + 1 if sheet.start else 1
    last_row = max(last_row, top + len(rows) - 1)
    start = (request.options.skip_rows or 0) + 1
    numbered = enumerate(rows[max(start - top, 0) :], max(start, top))
    head = take_head(Record(number, _glance(row)) for number, row in numbered)
    layout = find_layout([Record(start, [""]), *head], request)
    first_row = max(layout.first_line, top)
    body = rows[first_row - top :]
    while body and not filled(_glance(body[-1])):
        body.pop()
    tail = body[-HEAD_ROWS - 2 * (request.options.skip_footer or 0) :]
    footer, footer_notes = count_footer(list(map(_glance, tail)), request.options)
    body = body[: len(body) - footer]
    padding_notes: list[Note] = []
    if request.keeps_empty_rows and not footer_notes:
        n_empty = last_row - (first_row + len(body) - 1)
        is_data, padding_notes = judge_last_empty_rows(n_empty)
        if is_data:
            body.append([""] * sheet.width)
    lines = range(first_row, first_row + len(body))
    columns = [_column(cells) for cells in zip(*body, strict=True)] or [_column(())] * sheet.width
    cells = Cells(request.source.name, columns, pl.Series(lines, dtype=pl.Int64))
    # Rows of bare formulas at the end look empty.
    reach = lines if footer_notes else range(lines.start, sys.maxsize)
    warnings = [*_merged_cells(sheet, lines), *_uncalculated(formulas, reach)]
    if warnings and not body:
        raise InputError(warnings[0].problem, warnings[0].remedy)
    several = f" of {len(book.sheet_names)}" if len(book.sheet_names) > 1 else ""
    chosen = Note(f"sheet {quoted(sheet.name)}{several}", several and "{sheet}")
    return RawTable(
        layout.names,
        [cells if request.keeps_empty_rows else without_empty_rows(cells)],
        notes=[chosen, *layout.notes, *footer_notes, *padding_notes],
        warnings=[*layout.warnings, *warnings],
    )


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    """The wanted sheet or, failing that, the first visible one that holds a table."""
    names = book.sheet_names
    if wanted is None:
        for about in book.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(about.name)
                if len(names) == 1 or (sheet.height > 1 and sheet.width > 1):
                    return sheet
        return book.get_sheet_by_index(0)
    if found := match_names([wanted], names):
        return book.get_sheet_by_name(found[wanted])
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return book.get_sheet_by_index(int(wanted) - 1)
    raise InputError(f"{quoted(wanted)} is none of {listed(names, 12)}", option="sheet")


def _merged_cells(sheet: CalamineSheet, lines: range) -> Iterator[InputWarning]:
    merged = [
        f"{_address(*first)}:{_address(*last)}"
        for first, last in sorted(sheet.merged_cell_ranges or ())
        if first[0] + 1 < lines.stop and last[0] + 1 >= lines.start
    ]
    if merged:
        problem = f"merged cells were read as holes, after the first of {listed(merged, 3)}"
        yield InputWarning(problem, "unmerge them, and fill in each cell")


def _address(row: int, column: int) -> str:
    """A cell's name, such as AB3, from its position counted from 0."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def _uncalculated(formulas: Formulas, lines: range) -> Iterator[InputWarning]:
    for found, reading in (formulas.bare, "holes"), (formulas.zeroed, "0"):
        if cells := [f"{column}{row}" for column, row in found if row in lines]:
            count = counted(len(cells), "formula")
            yield InputWarning(
                f"has {count} with no stored result, read as {reading}: {listed(cells, 3)}",
                "recalculate the workbook in a spreadsheet, and save it",
            )


def _glance(row: Sequence[object]) -> list[str]:
    # One record is one row here, whatever line ends its cells hold.
    return [_spell(cell).replace("\n", " ").strip("\0\u200b\ufeff") for cell in row]


def _column(cells: Sequence[object]) -> pl.Series:
    if all(type(cell) is float or cell == "" for cell in cells):  # which spares the spelling
        numbers = pl.Series([None if cell == "" else cell for cell in cells], dtype=pl.Float64)
        if (numbers % 1 != 0).any():
            return numbers
    if time in set(map(type, cells)) and any(map(_is_past_midnight, cells)):
        cells = [_elapsed(cell) for cell in cells]
    values = [None if cell == "" else cell for cell in cells]
    types = {type(value) for value in values if value is not None}
    if types == {date, datetime}:  # A cell at midnight comes as a date.
        return pl.Series(values, dtype=pl.Datetime("us"), strict=False)
    if len(types) == 1 and types <= {bool, date, datetime, time, timedelta}:
        return pl.Series(values)
    return mixed_column([_spell(cell) for cell in cells])


def _is_past_midnight(cell: object) -> bool:
    return isinstance(cell, date) and cell.year in _EPOCHS and cell.month == 1


def _elapsed(cell: object) -> object:
    """The duration in a cell that is formatted as a time of day, even if it is longer than one."""
    if isinstance(cell, time):
        return datetime.combine(date.min, cell) - datetime.min
    if isinstance(cell, date) and _is_past_midnight(cell):
        return datetime.fromisoformat(cell.isoformat()) - _EPOCHS[cell.year]
    return cell


def _spell(cell: object) -> str:
    """A cell as text. An error, such as #DIV/0! or #SPILL!, comes as an empty one."""
    if isinstance(cell, float):
        return StoredNumber(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, int):
        return str(cell).lower() if isinstance(cell, bool) else StoredNumber(cell)
    if isinstance(cell, timedelta):
        return elapsed_text(cell)
    if isinstance(cell, datetime | time):
        return str(cell).removesuffix("000") if cell.microsecond else str(cell)
    return f"{cell} 00:00:00" if isinstance(cell, date) else str(cell)
