"""Excel workbooks, old and new.

calamine reads the values of a sheet's cells, and `sheet_xml` what those do not tell. `layout` finds
the table among them, as it does in text. Each column then keeps the type that its cells share, or
becomes text. A cell that is shown as 80% is read as 80, like the same cell in a text file, unless a
model was trained on fractions.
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
    with_default_names,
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


class _Percentages(NamedTuple):
    """How the columns with percentages are read. Each is known by its position."""

    columns: dict[int, Sequence[object]]  # the cells as they are shown
    fractions: list[int]  # these keep the numbers that the workbook stores
    notes: list[Note]
    warnings: list[InputWarning]


def open_workbook(request: Request) -> RawTable:
    """Read the table on one sheet of a workbook."""
    sheet = _open_sheet(request)
    rows = sheet.cells.to_python()
    # The row and column at which calamine's cells start, counted from 1 as a spreadsheet does.
    top, left = (index + 1 for index in sheet.cells.start or (0, 0))
    start = (request.options.skip_rows or 0) + 1
    numbered = enumerate(rows[max(start - top, 0) :], max(start, top))
    head = take_head(Record(number, _row_as_text(row)) for number, row in numbered)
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
    percent_rows = _percent_rows(stored, sheet.percent_cells, first_row, left)
    percentages = _read_percentages(request, layout.names, stored, percent_rows)
    columns = [
        _column(percentages.columns.get(position, column)) for position, column in enumerate(stored)
    ]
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
        note = Note(f"sheet {quoted(sheet.name)}")
        if len(book.sheet_names) > 1:
            note = Note(f"sheet {quoted(sheet.name)} of {len(book.sheet_names)}", "{sheet}")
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
    while body and not filled(_row_as_text(body[-1])):
        body.pop()
    tail = body[-HEAD_ROWS - 2 * (options.skip_footer or 0) :]
    footer, notes = count_footer(list(map(_row_as_text, tail)), options)
    return body[: len(body) - footer], notes


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    """The sheet wanted by name or number or, if none is, the first visible one with a table."""
    names = book.sheet_names
    if wanted is None:
        for metadata in book.sheets_metadata:
            if metadata.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(metadata.name)
                if len(names) == 1 or (sheet.height > 1 and sheet.width > 1):
                    return sheet
        return book.get_sheet_by_index(0)
    found = match_names([wanted], names)
    if found:
        return book.get_sheet_by_name(found[wanted])
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return book.get_sheet_by_index(int(wanted) - 1)
    raise InputError(f"{quoted(wanted)} is none of {listed(names, 12)}", option="sheet")


def _merged_cells(sheet: CalamineSheet, lines: range) -> Iterator[InputWarning]:
    """A warning on the merged ranges that reach into the given rows, if there are any."""
    merged = []
    for (top, left), (bottom, right) in sorted(sheet.merged_cell_ranges or ()):
        if top + 1 < lines.stop and bottom + 1 >= lines.start:
            merged.append(f"{_address(top, left)}:{_address(bottom, right)}")
    if merged:
        problem = (
            f"merged cells were read as missing values, after the first of {listed(merged, 3)}"
        )
        yield InputWarning(problem, "unmerge them, and fill in each cell")


def _address(row: int, column: int) -> str:
    """A cell's name, such as AB3, from its position counted from 0."""
    letters = ""
    while column >= 0:
        letters = chr(ord("A") + column % 26) + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"


def _uncalculated(formulas: Formulas, lines: range) -> Iterator[InputWarning]:
    """Warnings on the formulas in the given rows that have no stored result."""
    for found, reading in (formulas.bare, "missing values"), (formulas.zeroed, "0"):
        cells = [f"{column}{row}" for column, row in found if row in lines]
        if cells:
            count = counted(len(cells), "formula")
            yield InputWarning(
                f"has {count} with no stored result, read as {reading}: {listed(cells, 3)}",
                "recalculate the workbook in a spreadsheet, and save it",
            )


def _row_as_text(row: Sequence[object]) -> list[str]:
    """A row as `layout` judges it: on one line, whatever line ends its cells hold."""
    return [_spell(cell).replace("\n", " ").strip("\0\u200b\ufeff") for cell in row]


def _column(cells: Sequence[object]) -> pl.Series:
    """A column in the type that its cells share, or else as text. An empty cell is a hole."""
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
    """Whether a cell may be a time of day past 24:00, which comes as a date near the epoch."""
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


def _percent_rows(
    columns: Sequence[Sequence[object]], percent_cells: PercentCells, top: int, left: int
) -> dict[int, set[int]]:
    """For each column that has any, the positions of the numbers that are shown as percentages.

    The columns start at the sheet's row ``top`` and column ``left``, both counted from 1.
    """
    percent_rows = {}
    for position, column in enumerate(columns):
        formatted = (row - top for row in percent_cells.get(left + position, ()))
        found = {row for row in formatted if 0 <= row < len(column) and _is_number(column[row])}
        if found:
            percent_rows[position] = found
    return percent_rows


def _read_percentages(
    request: Request,
    header: Sequence[str],
    columns: Sequence[Sequence[object]],
    percent_rows: Mapping[int, set[int]],
) -> _Percentages:
    """Decide for each column with percentages whether 80% is 80 or 0.8.

    It is 80, unless the column is only carried through or a model had fractions in it.
    """
    names = with_default_names(header)
    trained_columns = request.training.find(header) if request.training else {}
    dropped = match_names(request.dropped, names).values()
    categorical = match_names(request.options.categorical, names).values()
    shown: dict[int, Sequence[object]] = {}
    fractions = []
    trained_on_fractions = []
    mixed = []
    for position, rows in sorted(percent_rows.items()):
        name = names[position]
        cells = columns[position]
        trained = trained_columns.get(position)
        if name in dropped or (request.training and not trained):
            fractions.append(position)
        elif trained and trained.holds_fractions:
            fractions.append(position)
            trained_on_fractions.append(name)
        else:
            are_labels = trained.kind == "category" if trained else name in categorical
            shown[position] = list(_as_shown(cells, rows, are_labels=are_labels))
            if any(_is_plain_number(cell) for row, cell in enumerate(cells) if row not in rows):
                mixed.append(name)

    notes = []
    if shown:
        which = listed([names[position] for position in shown], 3)
        notes.append(Note(f"read {which} as shown, so 5% is 5"))
    if trained_on_fractions:
        which = listed(trained_on_fractions, 3)
        notes.append(
            Note(f"read {which} as fractions, as training seems to have had, so 5% is 0.05")
        )
    warnings = []
    if mixed:
        problem = f"has plain numbers among the percentages of {listed(mixed, 3)}, read as shown"
        warnings.append(InputWarning(problem, "give a column's cells one format"))
    return _Percentages(shown, fractions, notes, warnings)


def _as_shown(cells: Sequence[object], rows: set[int], *, are_labels: bool) -> Iterator[object]:
    """A column's cells, with those in ``rows`` multiplied by 100.

    Among labels or other text, these become text such as 80%. Otherwise they stay numbers, and the
    markers of holes become empty cells, so that the column is all numbers.
    """
    has_text = any(not _is_number(cell) and shape(str(cell)) != "hole" for cell in cells)
    as_text = are_labels or has_text
    for row, cell in enumerate(cells):
        if row in rows and _is_number(cell):
            percent = Decimal(repr(cell)).scaleb(2)  # in floats, 0.57 * 100 is not 57
            yield f"{percent.normalize():f}%" if as_text else float(percent)
        else:
            yield cell if as_text or _is_number(cell) else ""


def _is_number(cell: object) -> bool:
    """Whether a cell is stored as a number. A Boolean is none."""
    return type(cell) in (int, float)


def _is_plain_number(cell: object) -> bool:
    """Whether a cell, stored or typed as text, is a number other than 0 with no percent sign."""
    return bool(cell) and shape(str(cell)) == "number" and "%" not in str(cell)
