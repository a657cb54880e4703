"""Which character parts the cells."""

from itertools import islice

from uelm.files.formats.records import is_spaced, whole_records
from uelm.files.formats.shapes import commonest_length, filled, is_remark, is_value, shape
from uelm.files.options import SEPARATORS

ONE_COLUMN = "\x1f"
_LINES, _CELLS = 60, 40
# Text is full of blanks, so they must explain the lines clearly better than anything else.
_HANDICAP = 0.3


def find_separator(text: str) -> str:
    """The separator that gives the most even rows and the most cells that are values."""
    present = [separator for separator in SEPARATORS.values() if separator[0] in text]
    scores = {separator: _score(text, separator) for separator in present}
    best = max(scores, key=scores.__getitem__, default=",")
    if scores.get(best, 0) <= 0 or _is_one_column(text, best):
        return ONE_COLUMN
    return best


def describe(separator: str) -> str:
    names = {text: name for name, text in SEPARATORS.items()} | {"  ": "space"}
    if separator == ONE_COLUMN:
        return "one column"
    return f"{names.get(separator, repr(separator))}-separated"


def _rows(text: str, separator: str) -> list[list[str]]:
    rows = (record.cells for record in whole_records(text, separator))
    return list(islice((row for row in rows if filled(row) and not is_remark(row)), _LINES))


def _score(text: str, separator: str) -> float:
    rows = _rows(text, separator)
    width = commonest_length(rows[len(rows) // 2 :]) if rows else 0
    if width < 2:
        # Rows cut short, or an unclosed quote, should end in an error and not in one column.
        return 0.01 if (not rows or len(rows[0]) > 1) and not is_spaced(separator) else 0
    even = [row for row in rows if len(row) == width]
    cells = [cell for row in even for cell in row[:_CELLS]]
    values = sum(shape(cell) != "word" for cell in cells) / len(cells)
    if not is_spaced(separator):
        return len(even) / len(rows) + values
    return len(even) / len(rows) + values - _HANDICAP if values or even == rows else 0


def _is_one_column(text: str, separator: str) -> bool:
    """Whether one name stands above values that merely contain the separator, as 1,5 does."""
    rows = _rows(text, separator)
    if len(rows) < 2 or len(rows[0]) > 1:
        return False
    lines = [separator.join(row) for row in rows[1:]]
    return all(shape(line) == "hole" or (is_value(line) and line.count(",") < 2) for line in lines)
