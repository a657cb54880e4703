"""Excel workbooks, old and new.

Reading a workbook's cell that is shown as 80% as 80, like the same cell in a text file.
"""

import io
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from uelm.columns.names import match_names
from uelm.columns.table import elapsed_text
from uelm.files import limits
from uelm.files.formats.headers import HEAD_ROWS, filled, shape, take_head
from uelm.files.formats.layout import count_footer, find_layout, judge_last_empty_rows
from uelm.files.formats.raw import (
    Cells,
    RawTable,
    Request,
    StoredNumber,
    mixed_column,
    without_empty_rows,
)
from uelm.files.formats.sheet_xml import (
    Formulas,
    PercentCells,
    check_archive,
    declared_rows,
    percent_cells_of_xls,
    percent_cells_of_xlsx,
    uncalculated_formulas,
)
from uelm.files.formats.text import Record
from uelm.files.options import ReadOptions
from uelm.messages import InputError, InputWarning, Note, counted, first_line, listed, quoted


class Percentages(NamedTuple):
    """How the columns with percentages are read. Each is known by its position."""

    columns: dict[int, Sequence[object]]  # the cells as they are shown
    fractions: list[int]  # these keep the numbers that the workbook stores
    notes: list[Note]
    warnings: list[InputWarning]


def read_percentages(
    request: Request,
    header: Sequence[str],
    columns: Sequence[Sequence[object]],
    percent_rows: Mapping[int, set[int]],
) -> Percentages:
    """``percent_rows`` holds, for each column that has any, the rows that show a percentage."""
    names = [name or f"column_{position + 1}" for position, name in enumerate(header)]
    trained = request.training.find(header) if request.training else {}
    dropped = match_names(request.dropped, names).values()
    categorical = match_names(request.options.categorical, names).values()
    shown: dict[int, Sequence[object]] = {}
    fractions, as_trained, mixed = [], [], []
    for position, rows in sorted(percent_rows.items()):
        name, cells, known = names[position], columns[position], trained.get(position)
        if name in dropped or (request.training and not known):
            fractions.append(position)
        elif known and known.holds_fractions:
            fractions.append(position)
            as_trained.append(name)
        else:
            are_labels = known.kind == "category" if known else name in categorical
            shown[position] = list(_as_shown(cells, rows, are_labels=are_labels))
            if any(_is_plain(cell) for row, cell in enumerate(cells) if row not in rows):
                mixed.append(name)
    notes, warnings = [], []
    if shown:
        which = listed([names[position] for position in shown], 3)
        notes.append(Note(f"read {which} as shown, so 5% is 5"))
    if as_trained:
        which = listed(as_trained, 3)
        notes.append(Note(f"read 5% as 0.05 in {which}, as training seems to have had fractions"))
    if mixed:
        problem = f"has plain numbers among the percentages of {listed(mixed, 3)}, read as shown"
        warnings.append(InputWarning(problem, "give a column's cells one format"))
    return Percentages(shown, fractions, notes, warnings)


def is_number(cell: object) -> bool:
    return type(cell) in (int, float)


def _is_plain(cell: object) -> bool:
    """Whether a cell, stored or typed as text, is a number other than 0 with no percent sign."""
    return bool(cell) and shape(str(cell)) == "number" and "%" not in str(cell)


def _as_shown(cells: Sequence[object], rows: set[int], *, are_labels: bool) -> Iterator[object]:
    """A column's cells: all numbers if it holds nothing else, and otherwise text such as 80%."""
    has_text = any(not is_number(cell) and shape(str(cell)) != "hole" for cell in cells)
    for row, cell in enumerate(cells):
        if row in rows and is_number(cell):
            percent = Decimal(repr(cell)).scaleb(2)  # in floats, 0.57 * 100 is not 57
            yield f"{percent.normalize():f}%" if are_labels or has_text else float(percent)
        else:
            yield cell if are_labels or has_text or is_number(cell) else ""


# Day 0 of either calendar, by the year in which a time of day past 24:00 then falls.
_EPOCHS = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, EOFError, OSError)


class _Sheet(NamedTuple):
    """A sheet's cells, and what the workbook tells of them beside their values."""

    cells: CalamineSheet
    note: Note  # on which sheet it is
    formulas: Formulas
    percent_cells: PercentCells
    declared_rows: int


def open_workbook(request: Request) -> RawTable:
    sheet = _open_sheet(request)
    rows = sheet.cells.to_python()
    top, left = (index + 1 for index in sheet.cells.start or (0, 0))
    start = (request.options.skip_rows or 0) + 1
    numbered = enumerate(rows[max(start - top, 0) :], max(start, top))
    head = take_head(Record(number, _glance(row)) for number, row in numbered)
    layout = find_layout([Record(start, [""]), *head], request)

    first_row = max(layout.first_line, top)
    body, footer_notes = _without_footer(rows[first_row - top :], request.options)
    padding_notes: list[Note] = []
    if request.keeps_empty_rows and not footer_notes:
        end = max(sheet.declared_rows + 1, top + len(rows))
        is_data, padding_notes = judge_last_empty_rows(end - first_row - len(body))
        if is_data:
            body.append([""] * sheet.cells.width)
    lines = range(first_row, first_row + len(body))
    # Rows of bare formulas at the end look empty.
    reach = lines if footer_notes else range(lines.start, sys.maxsize)
    warnings = [*_merged_cells(sheet.cells, lines), *_uncalculated(sheet.formulas, reach)]
    if warnings and not body:
        raise InputError(warnings[0].problem, warnings[0].remedy)

    stored = list(zip(*body, strict=True)) or [()] * sheet.cells.width
    percent_rows = {}
    for position, column in enumerate(stored):
        formatted = (row - first_row for row in sheet.percent_cells.get(left + position, ()))
        found = {row for row in formatted if 0 <= row < len(column) and is_number(column[row])}
        if found:
            percent_rows[position] = found
    percentages = read_percentages(request, layout.names, stored, percent_rows)
    columns = [_column(percentages.columns.get(p, column)) for p, column in enumerate(stored)]
    for position in percentages.columns:
        if columns[position].dtype == pl.Int64:  # As in text, a percentage is no count.
            columns[position] = columns[position].cast(pl.Float64)
    cells = Cells(request.source.name, columns, pl.Series(lines, dtype=pl.Int64))
    return RawTable(
        layout.names,
        [cells if request.keeps_empty_rows else without_empty_rows(cells)],
        notes=[sheet.note, *layout.notes, *footer_notes, *padding_notes, *percentages.notes],
        warnings=[*layout.warnings, *warnings, *percentages.warnings],
        percentages=list(percentages.columns),
        fractions=percentages.fractions,
    )


def _open_sheet(request: Request) -> _Sheet:
    data = request.source.read_all()
    is_zipped = data.startswith(b"PK")
    try:
        if is_zipped:
            check_archive(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(book, request.options.sheet)
        limits.check_columns(sheet.width)
        several = f" of {len(book.sheet_names)}" if len(book.sheet_names) > 1 else ""
        note = Note(f"sheet {quoted(sheet.name)}{several}", several and "{sheet}")
        if not is_zipped:
            return _Sheet(sheet, note, Formulas(), percent_cells_of_xls(data, sheet.name), 0)
        return _Sheet(
            cells=sheet,
            note=note,
            formulas=uncalculated_formulas(data, sheet.name),
            percent_cells=percent_cells_of_xlsx(data, sheet.name),
            declared_rows=declared_rows(data, sheet.name),
        )
    except _DAMAGE as error:
        problem = f"is a damaged or locked workbook ({first_line(error)})"
        raise InputError(problem, "save it again") from None


def _without_footer(
    rows: Sequence[Sequence[object]], options: ReadOptions
) -> tuple[list[Sequence[object]], list[Note]]:
    """The rows without any empty ones or totals at their end, and a note on the totals."""
    body = list(rows)
    while body and not filled(_glance(body[-1])):
        body.pop()
    tail = body[-HEAD_ROWS - 2 * (options.skip_footer or 0) :]
    footer, notes = count_footer(list(map(_glance, tail)), options)
    return body[: len(body) - footer], notes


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
