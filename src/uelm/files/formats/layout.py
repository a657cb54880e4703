"""Where the table lies among titles, units and totals, judged from its first and last rows."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from uelm.columns.names import tidy
from uelm.files import limits
from uelm.files.formats import headers
from uelm.files.formats.headers import Body, filled, find_subheaders, is_header, is_remark, is_value
from uelm.files.formats.raw import Request
from uelm.files.formats.text import Record
from uelm.files.options import ReadOptions
from uelm.messages import InputError, InputWarning, Note, counted, listed, quoted

_TOTAL = re.compile(r"(?i)(?:grand )?totals?:?|sum:?|summe:?|gesamt:?")


class Layout(NamedTuple):
    """The header's cells, or empty names where there is none, and where the data start."""

    names: list[str]
    first_line: int
    notes: list[Note]
    warnings: Sequence[InputWarning] = ()


def find_layout(head: Sequence[Record], request: Request) -> Layout:
    """Judge the first records, which follow any rows that ``skip_rows`` has left out."""
    options, expected = request.options, request.expected
    rows = [record for record in head if filled(record.cells)]
    if not rows:
        raise InputError("is empty", "check {skip_rows}" if options.skip_rows else "")
    body = Body(rows)
    top = 0
    if options.skip_rows is None:
        top = _count_remarks(rows, body, options, expected)
        top += _find_top(rows[top:], body, options, expected)
    first = rows[top]
    has_header = options.header
    if has_header is None:
        has_header = is_header(first.cells, body, expected)
    # With no title and no header above them, empty rows are the first rows of data.
    start = head[0].line if request.keeps_empty_rows and not (top or has_header) else first.line
    above = start - head[0].line + (options.skip_rows or 0)
    notes = [Note(f"skipped {counted(above, 'row')} above the table", "{skip_rows}")] * (above > 0)
    if not has_header:
        return Layout([""] * body.width, start, [*notes, Note("no header", "{header:True}")])
    limits.check_columns(len(first.cells))
    names = [tidy(cell) for cell in first.cells]
    names[0] = names[0].removeprefix("# ")
    skipped, doubtful = find_subheaders(rows[top + 1 :], body, options.units_row)
    last = skipped[-1] if skipped else first
    if len(skipped) == 1:
        notes.append(Note(f"skipped the units in row {last.line}", "{units_row:False}"))
    elif skipped:
        span = f"rows {skipped[0].line} to {last.line}"
        notes.append(Note(f"skipped the units and descriptions in {span}", "{units_row:False}"))
    warnings = [
        InputWarning(
            f"was skipped, since {listed(filled(row.cells), 3)} seem to describe the columns",
            "if the row is data, correct its words",
            place=f"row {row.line}",
        )
        for row in doubtful
    ]
    return Layout(names, last.line + 1 + "".join(last.cells).count("\n"), notes, warnings)


def count_footer(tail: Sequence[list[str]], options: ReadOptions) -> tuple[int, list[Note]]:
    """How many of the last rows, blank ones included, are no data; and a note on them."""
    positions = [position for position, row in enumerate(tail) if filled(row)]
    count = options.skip_footer
    if count is None:
        count = _count_footer([tail[position] for position in positions])
    if count >= len(positions):
        return len(tail), []
    kept = positions[-1 - count] + 1
    if not count:
        return len(tail) - kept, []
    start = quoted(filled(tail[positions[-count]])[0])
    note = Note(f"skipped {counted(count, 'row')} at the end, from {start}", "{skip_footer}")
    return len(tail) - kept, [note]


def judge_last_empty_rows(count: int) -> tuple[bool, list[Note]]:
    """Whether the empty rows that end a table are data. One is; several are a sheet's padding."""
    if count > 1:
        return False, [Note(f"skipped {counted(count, 'empty row')} at the end")]
    return count == 1, []


def _count_footer(rows: list[list[str]]) -> int:
    width = headers.commonest_length(rows[::-1]) if rows else 0
    remarks = takewhile(lambda row: is_remark(row) and len(row) != width, reversed(rows))
    count = len(list(remarks))
    labels = [filled(row)[0] for row in rows[: len(rows) - count]]
    is_total = len(labels) > 2 and _TOTAL.fullmatch(labels[-1]) and labels[-1] not in labels[:-1]
    return count + bool(is_total and any(map(is_value, rows[-1 - count])))


def _count_remarks(
    rows: list[Record], body: Body, options: ReadOptions, expected: Collection[str]
) -> int:
    """How many opening remarks are surely neither the header nor data, whatever they hold."""
    end = headers.remarks_end(rows)
    known = (headers.count_known(row.cells, expected) > len(expected) / 2 for row in rows[:end])
    if not end or options.header is False or any(known):
        return 0
    if body.shapes:
        return end if is_header(rows[end].cells, body, expected) else 0
    # Among words alone, a remark with a name for each column may be the header.
    if not rows[end - 1].cells[0].startswith("# "):
        return 0
    return end if body.width == 1 < end else end - 1


def _find_top(
    rows: list[Record], body: Body, options: ReadOptions, expected: Collection[str]
) -> int:
    """The position of the header or, failing that, of the first row of data."""
    before_data = len(list(takewhile(lambda row: not body.is_data(row.cells), rows)))
    known = [headers.count_known(row.cells, expected) for row in rows[: before_data + 1]]
    if options.header is not False and max(known) > len(expected) / 2:
        return known.index(max(known))
    named = [
        position
        for position, row in enumerate(rows[:before_data])
        if body.is_full(row.cells) and headers.names_values(row.cells, body)
    ]
    if named and options.header is not False:
        return max(named, key=lambda position: _rank(rows, position, body))
    titles = len(list(takewhile(lambda row: _is_title(row.cells, body), rows[:-1])))
    if options.header is not False and is_header(rows[titles].cells, body, expected):
        return titles
    # With no header below it, a row that is merely sparse is data.
    return next((p for p in range(titles) if _could_be_data(rows[p].cells, body)), titles)


def _rank(rows: list[Record], position: int, body: Body) -> tuple[bool, bool, int, bool]:
    """Of several rows of words, the header fits the data, names most columns and sits on them."""
    line, cells = rows[position]
    fits = len(filled(cells)) <= body.width and len(cells) >= body.used
    # A sheet pads every row to one width. A logger's details still show by their numbers.
    fits &= len(filled(cells)) <= body.used or not any(map(is_value, cells))
    words = {cell for cell in filled(cells) if not is_value(cell) and not cell.endswith(":")}
    joined = position + 1 < len(rows) and rows[position + 1].line == line + 1
    return fits, not (is_remark(cells) and cells[0].strip() != "#"), len(words), joined


def _is_title(row: list[str], body: Body) -> bool:
    if is_remark(row) and len(row) != body.width:
        return True
    return not body.is_full(row) and headers.shape(filled(row)[0]) == "word"


def _could_be_data(row: list[str], body: Body) -> bool:
    return len(row) == body.width and all(map(is_value, body.above_values(row).values()))
