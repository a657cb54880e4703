"""Where the table lies among titles, units and totals, judged from its first and last rows.

Delimited text and workbooks share these rules. `find_layout` finds the header and the first row of
data, and `count_footer` the rows below the data. The tests of single rows are in `headers`.
"""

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
    """Find the names and the start of the data.

    ``head`` holds the first records after any rows that ``skip_rows`` has left out.
    """
    options = request.options
    rows = [record for record in head if filled(record.cells)]
    if not rows:
        raise InputError("is empty", "check {skip_rows}" if options.skip_rows else "")
    body = Body(rows)
    top = 0
    if options.skip_rows is None:
        top = _count_remarks(rows, body, options, request.expected)
        top += _find_top(rows[top:], body, options, request.expected)
    first = rows[top]
    has_header = options.header
    if has_header is None:
        has_header = is_header(first.cells, body, request.expected)

    # With no title and no header above them, empty rows are the first rows of data.
    start = head[0].line if request.keeps_empty_rows and not (top or has_header) else first.line
    n_above = start - head[0].line + (options.skip_rows or 0)
    notes = []
    if n_above > 0:
        notes.append(Note(f"skipped {counted(n_above, 'row')} above the table", "{skip_rows}"))
    if not has_header:
        return Layout([""] * body.width, start, [*notes, Note("no header", "{header:True}")])

    limits.check_columns(len(first.cells))
    names = [tidy(cell) for cell in first.cells]
    names[0] = names[0].removeprefix("# ")
    subheaders, doubtful = find_subheaders(rows[top + 1 :], body, options.units_row)
    last = first
    if subheaders:
        notes.append(_note_on_subheaders(subheaders))
        last = subheaders[-1]
    warnings = [_warning_on_subheader(row) for row in doubtful]
    return Layout(names, last.line + last.n_lines, notes, warnings)


def _note_on_subheaders(rows: Sequence[Record]) -> Note:
    if len(rows) == 1:
        return Note(f"skipped the units in row {rows[0].line}", "{units_row:False}")
    span = f"rows {rows[0].line} to {rows[-1].line}"
    return Note(f"skipped the units and descriptions in {span}", "{units_row:False}")


def _warning_on_subheader(row: Record) -> InputWarning:
    return InputWarning(
        f"was skipped, since {listed(filled(row.cells), 3)} seem to describe the columns",
        "if the row is data, correct its words",
        place=f"row {row.line}",
    )


def _count_remarks(
    rows: list[Record], body: Body, options: ReadOptions, expected: Collection[str]
) -> int:
    """How many opening remarks are surely neither the header nor data, whatever they hold."""
    end = headers.remarks_end(rows)
    if not end or options.header is False:
        return 0
    if any(headers.has_most_names(row.cells, expected) for row in rows[:end]):
        return 0
    if body.shapes:
        return end if is_header(rows[end].cells, body, expected) else 0
    # Among words alone, a remark with a name for each column may be the header.
    if not rows[end - 1].cells[0].startswith("# "):
        return 0
    return end if body.width == 1 and end > 1 else end - 1


def _find_top(
    rows: list[Record], body: Body, options: ReadOptions, expected: Collection[str]
) -> int:
    """The position of the header or, failing that, of the first row of data.

    The header is the row with most of a model's names; or else the best of the rows that have
    words where the data have values; or else the first row below the titles.
    """
    may_have_header = options.header is not False
    if may_have_header:
        before_data = len(list(takewhile(lambda row: not body.is_data(row.cells), rows)))
        n_known = [headers.count_known(row.cells, expected) for row in rows[: before_data + 1]]
        if max(n_known) > len(expected) / 2:
            return n_known.index(max(n_known))
        candidates = [
            position
            for position, row in enumerate(rows[:before_data])
            if body.is_full(row.cells) and headers.names_values(row.cells, body)
        ]
        if candidates:
            return max(candidates, key=lambda position: _rank_as_header(rows, position, body))
    n_titles = len(list(takewhile(lambda row: _is_title(row.cells, body), rows[:-1])))
    if may_have_header and is_header(rows[n_titles].cells, body, expected):
        return n_titles
    # With no header below it, a row that is merely sparse is data.
    for position in range(n_titles):
        if _could_be_data(rows[position].cells, body):
            return position
    return n_titles


def _rank_as_header(rows: list[Record], position: int, body: Body) -> tuple[bool, bool, int, bool]:
    """A key by which the header is the greatest of several rows of words.

    In order of weight, it fits the data's width, is no remark, has the most distinct names, and has
    no blank line below it.
    """
    line, cells = rows[position]
    texts = filled(cells)
    fits = len(texts) <= body.width and len(cells) >= body.used
    # A sheet pads every row to one width. A logger's details still show by their numbers.
    if len(texts) > body.used and any(map(is_value, cells)):
        fits = False
    is_comment = is_remark(cells) and cells[0].strip() != "#"  # A lone # is a column's name.
    names = {text for text in texts if not is_value(text) and not text.endswith(":")}
    touches_next = position + 1 < len(rows) and rows[position + 1].line == line + 1
    return fits, not is_comment, len(names), touches_next


def _is_title(row: list[str], body: Body) -> bool:
    """Whether a row is a remark of another width than the data, or a sparse row led by a word."""
    if is_remark(row) and len(row) != body.width:
        return True
    return not body.is_full(row) and headers.shape(filled(row)[0]) == "word"


def _could_be_data(row: list[str], body: Body) -> bool:
    return len(row) == body.width and all(map(is_value, body.above_values(row).values()))


def count_footer(tail: Sequence[list[str]], options: ReadOptions) -> tuple[int, list[Note]]:
    """How many of the last rows, blank ones included, are no data, and a note on any not blank."""
    positions = [position for position, row in enumerate(tail) if filled(row)]
    count = options.skip_footer
    if count is None:
        count = _count_totals_and_remarks([tail[position] for position in positions])
    if count >= len(positions):
        return len(tail), []
    kept = positions[-1 - count] + 1
    if not count:
        return len(tail) - kept, []
    start = quoted(filled(tail[positions[-count]])[0])
    note = Note(f"skipped {counted(count, 'row')} at the end, from {start}", "{skip_footer}")
    return len(tail) - kept, [note]


def judge_last_empty_rows(count: int) -> tuple[bool, list[Note]]:
    """Whether the empty rows that end a table are data, and a note if some are skipped.

    A single one is a row of holes. Several are a sheet's padding.
    """
    if count > 1:
        return False, [Note(f"skipped {counted(count, 'empty row')} at the end")]
    return count == 1, []


def _count_totals_and_remarks(rows: list[list[str]]) -> int:
    """How many of the last rows, none of them blank, are closing remarks or a row of totals."""
    width = headers.commonest_length(rows[::-1]) if rows else 0
    remarks = takewhile(lambda row: is_remark(row) and len(row) != width, reversed(rows))
    n_remarks = len(list(remarks))
    rest = rows[: len(rows) - n_remarks]
    labels = [filled(row)[0] for row in rest]
    is_total = len(labels) > 2 and _TOTAL.fullmatch(labels[-1]) and labels[-1] not in labels[:-1]
    if is_total and any(map(is_value, rest[-1])):
        return n_remarks + 1
    return n_remarks
