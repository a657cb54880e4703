"""Where the table lies among titles, units and totals, judged from its first and last rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from uelm.files import limits
from uelm.files.errors import TableError
from uelm.files.formats.records import Record
from uelm.files.formats.shapes import Shape, commonest_length, filled, is_remark, is_value, shape
from uelm.files.names import counted, fold, quoted, tidy
from uelm.files.options import ReadOptions

HEAD_ROWS = 200
_TOTAL = re.compile(r"(?i)(?:grand )?totals?:?|sum:?|summe:?|gesamt:?")


@dataclass(frozen=True)
class Layout:
    """The header's cells, or empty names where there is none, and where the data start."""

    names: list[str]
    first_line: int
    notes: list[str]


@dataclass(frozen=True)
class _Body:
    """What data rows look like: the later rows of the head are taken to be data."""

    rows: list[list[str]]
    width: int
    used: int
    shapes: dict[int, Shape]
    """For the columns of values, that is, not of words."""

    @classmethod
    def of(cls, head: Sequence[Record]) -> "_Body":
        rows = [record.cells for record in head[len(head) // 2 :]]
        width = commonest_length(rows)
        limits.check_columns(width)
        rows = [row for row in rows if len(row) == width]
        shapes, used = {}, 0
        for position, column in enumerate(zip(*rows, strict=True)):
            used += bool(filled(column))
            counts = Counter(map(shape, column))
            words, _ = counts.pop("word", 0), counts.pop("hole", 0)
            if counts and counts.total() >= words:
                shapes[position] = counts.most_common(1)[0][0]
        return cls(rows, width, used, shapes)

    def above_values(self, row: list[str]) -> dict[int, str]:
        """The cells of a row that lie in columns of values and are no holes."""
        cells = {position: row[position] for position in self.shapes if position < len(row)}
        return {position: cell.strip() for position, cell in cells.items() if shape(cell) != "hole"}

    def is_full(self, row: list[str]) -> bool:
        # The header of an index is often left blank.
        return len(filled(row[1:])) + 1 > self.used / 2

    def is_data(self, row: list[str]) -> bool:
        cells = self.above_values(row)
        alike = all(shape(cell) == self.shapes[position] for position, cell in cells.items())
        return len(row) == self.width and self.is_full(row) and bool(cells) and alike


def find_layout(head: Sequence[Record], options: ReadOptions, expected: Collection[str]) -> Layout:
    """Judge the first records, which follow any rows that --skip-rows has left out."""
    rows = [record for record in head if filled(record.cells)]
    if not rows:
        raise TableError("is empty" + (" below --skip-rows" if options.skip_rows else ""))
    body = _Body.of(rows)
    top = 0 if options.skip_rows is not None else _find_top(rows, body, options, expected)
    first = rows[top]
    above = first.line - head[0].line + (options.skip_rows or 0)
    notes = [f"skipped {counted(above, 'row')} above the table (--skip-rows)"] if above else []
    has_header = options.header
    if has_header is None:
        has_header = _is_header(first.cells, body, expected)
    if not has_header:
        return Layout([""] * body.width, first.line, [*notes, "no header (--header)"])
    limits.check_columns(len(first.cells))
    names = [tidy(cell) for cell in first.cells]
    names[0] = names[0].removeprefix("# ")
    below = rows[top + 1 :]
    if below and _is_units_row(below[0].cells, below[1:], body, options.units_row):
        notes.append(f"skipped the units in row {below[0].line} (--no-units-row)")
        first = below[0]
    return Layout(names, first.line + 1 + "".join(first.cells).count("\n"), notes)


def count_footer(tail: Sequence[list[str]], options: ReadOptions) -> tuple[int, list[str]]:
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
    note = f"skipped {counted(count, 'row')} at the end, from {start} (--skip-footer)"
    return len(tail) - kept, [note]


def _count_footer(rows: list[list[str]]) -> int:
    remarks = takewhile(lambda row: is_remark(row) and len(row) != len(rows[0]), reversed(rows))
    count = len(list(remarks))
    labels = [filled(row)[0] for row in rows[: len(rows) - count]]
    is_total = len(labels) > 2 and _TOTAL.fullmatch(labels[-1]) and labels[-1] not in labels[:-1]
    return count + bool(is_total and any(map(is_value, rows[-1 - count])))


def _find_top(
    rows: list[Record], body: _Body, options: ReadOptions, expected: Collection[str]
) -> int:
    """The position of the header or, failing that, of the first row of data."""
    before_data = len(list(takewhile(lambda row: not body.is_data(row.cells), rows)))
    known = [_count_known(row.cells, expected) for row in rows[: before_data + 1]]
    if options.header is not False and max(known) > len(expected) / 2:
        return known.index(max(known))
    headers = [
        position
        for position, row in enumerate(rows[:before_data])
        if body.is_full(row.cells) and _names_values(row.cells, body)
    ]
    if headers and options.header is not False:
        return max(headers, key=lambda position: _rank(rows, position, body))
    titles = len(list(takewhile(lambda row: _is_title(row.cells, body), rows[:-1])))
    if options.header is not False and _is_header(rows[titles].cells, body, expected):
        return titles
    # With no header below it, a row that is merely sparse is data.
    return next((p for p in range(titles) if _could_be_data(rows[p].cells, body)), titles)


def _rank(rows: list[Record], position: int, body: _Body) -> tuple[bool, bool, int, bool]:
    """Of several rows of words, the header fits the data, names most columns and sits on them."""
    line, cells = rows[position]
    fits = len(filled(cells)) <= body.width and len(cells) >= body.used
    words = {cell for cell in filled(cells) if not is_value(cell) and not cell.endswith(":")}
    joined = position + 1 < len(rows) and rows[position + 1].line == line + 1
    return fits, not (is_remark(cells) and cells[0].strip() != "#"), len(words), joined


def _is_title(row: list[str], body: _Body) -> bool:
    if is_remark(row) and len(row) != body.width:
        return True
    return not body.is_full(row) and shape(filled(row)[0]) == "word"


def _could_be_data(row: list[str], body: _Body) -> bool:
    return len(row) == body.width and all(map(is_value, body.above_values(row).values()))


def _count_known(row: list[str], expected: Collection[str]) -> int:
    return len(set(map(fold, row)) & set(map(fold, expected))) if expected else 0


def _is_header(row: list[str], body: _Body, expected: Collection[str]) -> bool:
    if _count_known(row, expected) > len(expected) / 2:
        return True
    if _names_values(row, body) or _is_scale(row, body):
        return True
    unnamed = expected and all(re.fullmatch(r"column_\d+", name) for name in expected)
    if body.shapes or unnamed:
        return False
    # In a table of words alone, labels recur and names do not.
    others = [other for other in body.rows if other is not row]
    repeats = sum(a in b for a, b in zip(row, zip(*others, strict=True), strict=False))
    return repeats <= len(row) / 2


def _names_values(row: list[str], body: _Body) -> bool:
    """Whether a row has words where the data have values."""
    cells = body.above_values(row).values()
    # A mistyped number, such as 12..3, is no name, but a range such as 18-24 is.
    words = sum(not is_value(cell) and not re.fullmatch(r"\W*\d[\W\d]*", cell) for cell in cells)
    ranges = sum(re.fullmatch(r"\d+ ?- ?\d+|\d+\+", cell) is not None for cell in cells)
    return words + ranges > sum(map(is_value, cells))


def _is_scale(row: list[str], body: _Body) -> bool:
    """Whether a row names its columns by years, or by evenly spaced whole numbers."""
    cells = {p: cell.strip() for p, cell in enumerate(row) if is_value(cell)}
    if not cells or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells.values()):
        return False
    below = [[other[p].strip() for p in cells if p < len(other)] for other in body.rows]
    values = [cell for other in below for cell in other if is_value(cell)]
    if all(map(_is_year, cells.values())) and values:
        named = len(cells) > 1 or _are_new_words(row, body)
        return named and sum(map(_is_year, values)) < len(values) / 2
    unlike = len(cells) > 5 or not all(cell.isdigit() for cell in values)
    return _is_even(list(cells.values())) and unlike and not any(map(_is_even, below))


def _are_new_words(row: list[str], body: _Body) -> bool:
    words = {cell for cell in row if shape(cell) == "word"}
    return bool(words) and not any(words.intersection(other) for other in body.rows)


def _is_year(cell: str) -> bool:
    return re.fullmatch("(?:19|20)[0-9]{2}", cell) is not None


def _is_even(cells: list[str]) -> bool:
    if len(cells) < 3 or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0


def _is_units_row(row: list[str], below: list[Record], body: _Body, given: bool | None) -> bool:
    if given is not None:
        return given
    # Dashes stand for "no unit", or rule off the header.
    dashes = len(row) > 1 and all(re.fullmatch(":?-+:?", cell) for cell in filled(row))
    units = set(filled(row) if dashes else body.above_values(row).values())
    if not below or not units or any(is_value(unit) or unit[0] in "<>" for unit in units):
        return False
    if any(units.intersection(filled(other.cells)) for other in below):
        return False
    # A single word, such as "unknown", is more likely a stray in the first row of data.
    words = [unit for unit in units if not unit[0].isdigit()]
    return dashes or len(words) > 1 or all(unit[0] in "[(°%" for unit in units)
