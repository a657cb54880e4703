"""Whether a row holds names, units, a remark or data, judged by a quick look at single cells.

Each cell has a `shape`. A *value* is a number, a date or time, or a Boolean; any other cell is a
hole or a *word*. `Body` learns from the *head*, a file's first rows, which columns hold values.
`is_header` compares a row with that, and `layout` uses the verdicts to place the table.

`find_subheaders` finds the rows between the names and the data: units, descriptions, types and the
like. A row of data may hold stray words too. Left in, it ends in an error that names the cell, so
a row is skipped only on evidence, and with a warning where the evidence is thin.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import dropwhile, pairwise, takewhile
from typing import Literal

from uelm.columns.names import fold
from uelm.columns.spellings import CURRENCY, VALUE_MARKERS
from uelm.files import limits
from uelm.files.formats.text import Record

Shape = Literal["hole", "number", "timestamp", "boolean", "word"]

_SIGNS = "[-+\N{MINUS SIGN}($€£<>]{0,2} ?"
_DIGITS = r"(?:\d+(?:[.,'\xa0\u202f]\d+| \d{3})*[.,]?|[.,]\d+)"
_SHAPES: dict[Shape, re.Pattern[str]] = {
    "timestamp": re.compile(
        r"(?:\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?[- ]?[a-z]{3,9}[- ]?\d{2,4}|\d{4}-\d\d"
        r"|[a-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d)"
        r"(?:[ T:](?:[-+\d:. ]|(?<=:\d\d:\d\d),(?=\d))*(?:[ap]m|z|utc)?)?",
        re.IGNORECASE,
    ),
    "number": re.compile(rf"{_SIGNS}{_DIGITS}(?:[eE][-+]?\d+)? ?[-%)$€£]?(?<!,)|-?[iI]nf"),
    "boolean": re.compile("true|false", re.IGNORECASE),
}
# What people and instruments write in place of a value.
_NO_VALUE = re.compile(
    r"(?i)[<>≤≥].*|(?:unknown|missing|refused|declined|absent|pending|invalid|error|err|fail(?:ed)?"
    r"|fault|offline|tb[cd]|bdl|n\.?d\.?|not \w+|no (?:data|answer|value|reading)|don't know)"
)
_UNIT_SIGN = re.compile(rf"[\[({{°%‰]|{CURRENCY}\D*$")  # how only a unit starts
_DASHES = re.compile(":?[-\N{EN DASH}\N{EM DASH}]+:?|={2,}")

HEAD_ROWS = 200  # below any remarks; the later half shows the data, so titles may fill the earlier
_LONGEST_VALUE = 49  # characters; a longer cell is a word, and is not worth caching
_TELLING_VALUES = 3  # so many columns do not turn from words to values in one row of data
_SHORTEST_SPECTRUM = 12  # so many numbers are hardly ever in order by chance
_LONG_SCALE = 6  # so many evenly spaced numbers are names, even above whole numbers


def shape(cell: str) -> Shape:
    """What a cell looks like. The rules that type a column are stricter."""
    text = cell.strip()
    return _shape(text) if len(text) <= _LONGEST_VALUE else "word"


@lru_cache(maxsize=4096)
def _shape(text: str) -> Shape:
    if text.lower() in VALUE_MARKERS:
        return "hole"
    return next((name for name, pattern in _SHAPES.items() if pattern.fullmatch(text)), "word")


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or time, or a Boolean."""
    return shape(cell) in _SHAPES


def filled(cells: Sequence[str]) -> list[str]:
    """The cells that are not blank, without their padding."""
    return list(filter(None, map(str.strip, cells)))


def is_remark(cells: Sequence[str]) -> bool:
    """Whether a line is a comment, or the fence of a code block."""
    first = cells[0].strip()
    return first.startswith(("#", "//", "```")) and shape(first) != "hole"


def is_mistyped(cell: str) -> bool:
    """Whether a word has only digits and signs, as 12..3 has."""
    return re.fullmatch(r"\W*\d[\W\d]*", cell) is not None


def take_head(records: Iterable[Record]) -> list[Record]:
    """The first `HEAD_ROWS` records that are not blank.

    Remarks are kept but not counted, so any number of them may lead.
    """
    head: list[Record] = []
    others = 0
    for record in records:
        if filled(record.cells):
            head.append(record)
            others += not is_remark(record.cells)
        if others == HEAD_ROWS:
            break
    return head


def remarks_end(head: Sequence[Record]) -> int:
    """The position of the row below the opening remarks, or 0 if there are none.

    A title may stand above the remarks.
    """
    has_title = len(filled(head[0].cells)) == 1 and len(filled(head[-1].cells)) > 1
    start = 1 if has_title else 0
    for position, (_, cells) in enumerate(head[start:], start):
        # Ranks and colours, such as #1 and #ff0000, start with the same sign as a remark.
        if not is_remark(cells) or re.match(r"\s*#(?:\d|[0-9a-fA-F]{6}$)", cells[0]):
            return position if position and is_remark(head[position - 1].cells) else 0
    return 0


def commonest_length(rows: Sequence[Sequence[str]]) -> int:
    """The usual number of cells. Titles come first, so a tie goes to the later rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


class Body:
    """What a table's rows of data look like, judged from the later half of its head.

    Attributes
    ----------
    width : int
        The usual number of cells in a row.
    rows : list of list of str
        The rows that were judged and have that many.
    used : int
        The number of columns in which any of them has something.
    shapes : dict of int to Shape
        The commonest shape in each column of values, by position. Columns of words are absent.
    """

    def __init__(self, head: Sequence[Record]) -> None:
        later = _later_rows(head)
        self.width = commonest_length(later)
        limits.check_columns(self.width)
        self.rows = [row for row in later if len(row) == self.width]
        columns = list(zip(*self.rows, strict=True))
        self.used = sum(bool(filled(column)) for column in columns)
        self.shapes: dict[int, Shape] = {}
        for position, column in enumerate(columns):
            counts = Counter(map(shape, column))
            n_words = counts.pop("word", 0)
            counts.pop("hole", 0)
            if counts and counts.total() >= n_words:
                self.shapes[position] = counts.most_common(1)[0][0]

    def above_values(self, row: list[str]) -> dict[int, str]:
        """The cells of a row that lie in columns of values and are no holes, by position."""
        cells = {position: row[position] for position in self.shapes if position < len(row)}
        return {position: cell.strip() for position, cell in cells.items() if shape(cell) != "hole"}

    def is_full(self, row: list[str]) -> bool:
        """Whether a row has something in over half as many columns as the data have."""
        # The first cell always counts, since the header of an index is often left blank.
        return len(filled(row[1:])) + 1 > self.used / 2

    def is_data(self, row: list[str]) -> bool:
        """Whether a row is as wide as the data, mostly filled, and has values of their shapes."""
        cells = self.above_values(row)
        alike = all(shape(cell) == self.shapes[position] for position, cell in cells.items())
        return len(row) == self.width and self.is_full(row) and bool(cells) and alike


def _later_rows(head: Sequence[Record]) -> list[list[str]]:
    """The rows of the head that are taken to be data: the later half of those below any remarks."""
    start = max(remarks_end(head) - 1, 0)  # The last remark may be the header.
    rest = head[start : start + HEAD_ROWS]
    later = [record.cells for record in rest[len(rest) // 2 :]]
    # In a short table, the rows of names and units may reach into the later half.
    with_values = (position for position, row in enumerate(later) if any(map(is_value, row)))
    first = next(with_values, 0)
    has_words_above = all("word" in map(shape, row[1:]) for row in later[:first])
    if has_words_above and sum(map(is_value, later[first])) >= _TELLING_VALUES:
        return later[first:]
    return later


def is_header(row: list[str], body: Body, expected: Collection[str]) -> bool:
    """Whether a row names the columns. ``expected`` holds the names that a model knows, if any."""
    if has_most_names(row, expected):
        return True
    is_spectrum = _is_ordered(row) and not any(map(_is_ordered, body.rows))
    if names_values(row, body) or _is_scale(row, body) or is_spectrum:
        return True
    are_default_names = all(re.fullmatch(r"column_\d+", name) for name in expected)
    if body.shapes or (expected and are_default_names):
        return False
    # In a table of words alone, labels recur and names do not.
    others = [other for other in body.rows if other is not row]
    columns = zip(*others, strict=True)
    repeats = sum(cell in column for cell, column in zip(row, columns, strict=False))
    return repeats <= len(row) / 2


def has_most_names(row: list[str], expected: Collection[str]) -> bool:
    """Whether a row holds over half of the names that a model knows."""
    return count_known(row, expected) > len(expected) / 2


def count_known(row: list[str], expected: Collection[str]) -> int:
    """How many of the names that a model knows are in a row, in any letter case."""
    return len(set(map(fold, row)) & set(map(fold, expected))) if expected else 0


def names_values(row: list[str], body: Body) -> bool:
    """Whether a row has words where the data have values."""
    cells = body.above_values(row).values()
    # A mistyped number is no name, but a range such as 18-24 is.
    words = sum(not is_value(cell) and not is_mistyped(cell) for cell in cells)
    ranges = sum(re.fullmatch(r"\d+ ?- ?\d+|\d+\+", cell) is not None for cell in cells)
    return words + ranges > sum(map(is_value, cells))


def _is_scale(row: list[str], body: Body) -> bool:
    """Whether a row names its columns by years, or by evenly spaced whole numbers."""
    cells = {position: cell.strip() for position, cell in enumerate(row) if is_value(cell)}
    if not cells or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells.values()):
        return False
    below = []
    for other in body.rows:
        below.append([other[position].strip() for position in cells if position < len(other)])
    values = [cell for other in below for cell in other if is_value(cell)]
    if all(map(_is_year, cells.values())) and values:
        # A single year is a name only beside words that the data lack.
        words = {cell for cell in row if shape(cell) == "word"}
        are_names = len(cells) > 1 or (bool(words) and all(map(words.isdisjoint, body.rows)))
        return are_names and sum(map(_is_year, values)) < len(values) / 2
    is_unlike_data = len(cells) >= _LONG_SCALE or not all(cell.isdigit() for cell in values)
    return (
        _rises_evenly(list(cells.values()))
        and is_unlike_data
        and not any(map(_rises_evenly, below))
    )


def _is_ordered(row: list[str]) -> bool:
    """Whether a row holds many distinct numbers that only rise or only fall, as wavelengths do."""
    texts = [cell for cell in filled(row) if re.fullmatch(r"\d+([.,]\d+)?", cell)]
    numbers = [float(text.replace(",", ".")) for text in texts]
    directions = {after > before for before, after in pairwise(numbers)}
    return len(set(numbers)) == len(numbers) >= _SHORTEST_SPECTRUM and len(directions) == 1


def _is_year(cell: str) -> bool:
    return re.fullmatch("(?:19|20)[0-9]{2}", cell) is not None


def _rises_evenly(cells: list[str]) -> bool:
    """Whether the cells are three or more whole numbers that rise in equal steps."""
    if len(cells) < 3 or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0


def find_subheaders(
    below: Sequence[Record], body: Body, units_row: bool | None
) -> tuple[list[Record], list[Record]]:
    """The rows under the names that are to be skipped, and those among them that might be data.

    ``below`` is the head from the row under the names on. ``units_row`` is the user's word on
    whether the first of them holds units.
    """
    if units_row is False:
        return [], []
    given = list(below[:1]) if units_row else []
    rows = [
        row
        for row in below[len(given) :]
        if len(row.cells) == body.width or not is_remark(row.cells)
    ]
    with_words = list(takewhile(lambda row: _has_words(row.cells, body), rows))
    data = [row.cells for row in rows[len(with_words) :]]
    if not data:
        return given, []
    candidates = list(takewhile(lambda row: not _is_like_data(row.cells, data, body), with_words))

    # Whatever lies above a sure subheader is no data either.
    end = 0
    for position, row in enumerate(candidates):
        if _is_sure_subheader(row.cells, body):
            end = position + 1
    above = candidates[:end]
    # Below a subheader, weaker evidence will do.
    after = []
    if above or given:
        after = list(takewhile(lambda row: _is_one_word(row.cells, body), candidates[end:]))

    doubtful = [row for row in above if _is_doubtful(row.cells, body)]
    doubtful += [row for row in after if not _is_indented(row.cells)]
    return [*given, *above, *after], doubtful


def _is_dashes(row: list[str]) -> bool:
    """Whether a row has only dashes, which stand for "no unit" or rule off the header."""
    return len(row) > 1 and all(map(_DASHES.fullmatch, filled(row)))


def _has_words(row: list[str], body: Body) -> bool:
    """Whether a row has only dashes, or has a word in some column of values."""
    return _is_dashes(row) or not all(map(is_value, body.above_values(row).values()))


def _is_like_data(row: list[str], data: list[list[str]], body: Body) -> bool:
    """Whether a row says that it lacks a value, or has a word or a label that the data have too."""
    if _is_dashes(row):
        return any(set(filled(row)).intersection(filled(other)) for other in data)
    words = {cell for cell in body.above_values(row).values() if not is_value(cell)}
    if any(map(_NO_VALUE.fullmatch, words)) or not all(map(words.isdisjoint, map(filled, data))):
        return True
    labels = _labels(row, body)
    return bool(labels) and any(labels & _labels(other, body) for other in data)


def _labels(row: list[str], body: Body) -> set[tuple[int, str]]:
    """The words in columns of words, with their positions. Ids such as P17 and P4 become alike."""
    return {
        (position, re.sub("[0-9]+", "0", cell.strip()))
        for position, cell in enumerate(row)
        if position not in body.shapes and shape(cell) == "word"
    }


def _is_sure_subheader(row: list[str], body: Body) -> bool:
    """Whether a row can only be a subheader: of dashes, of type codes, or of units."""
    units = set(body.above_values(row).values())
    # Widths with a letter for the type, such as 15s and 10d.
    are_codes = len(row) > 1 and all(re.fullmatch(r"\d+[A-Za-z]", cell.strip()) for cell in row)
    if _is_dashes(row) or are_codes:
        return True
    if any(map(is_value, units)):
        return False
    words = [unit for unit in units if not unit[0].isdigit()]
    if len(words) > 1 or all(map(_UNIT_SIGN.match, units)):
        return True
    # A single word is a stray in the first row of data, unless only dashes stand beside it.
    others = [cell for cell in filled(row) if cell not in words]
    return bool(others) and all(map(_DASHES.fullmatch, others))


def _is_doubtful(row: list[str], body: Body) -> bool:
    """Whether a row that is no sure subheader is too short, or has a value as the data do."""
    cells = body.above_values(row).values()
    return not _is_sure_subheader(row, body) and (
        len(row) < body.width or any(map(is_value, cells))
    )


def _is_one_word(row: list[str], body: Body) -> bool:
    """Whether a row has nothing but a word such as Avg, or has it above every column of values."""
    cells = body.above_values(row)
    if _is_doubtful(row, body) or any(map(is_mistyped, cells.values())):
        return False
    return len(set(filled(row))) == 1 or len(cells) == len(body.shapes) > 1


def _is_indented(row: list[str]) -> bool:
    """Whether a row leaves the first columns blank, as those of time and id, and fills the rest."""
    rest = list(dropwhile(lambda cell: not cell.strip(), row))
    from_next_blank = list(dropwhile(str.strip, rest))
    return len(rest) < len(row) and not filled(from_next_blank)
