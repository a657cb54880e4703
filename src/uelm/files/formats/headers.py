"""Whether a row holds names, a remark or data, judged by a quick look at single cells.

The rows between the names and the data: units, descriptions, types and the like.

A row of data may hold stray words too. Left in, it ends in an error that names the cell, so a row
is skipped only on evidence, and with a warning where the evidence is thin.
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

Shape = Literal["hole", "number", "moment", "truth", "word"]

_SIGNS = "[-+\N{MINUS SIGN}($€£<>]{0,2} ?"
_DIGITS = r"(?:\d+(?:[.,'\xa0\u202f]\d+| \d{3})*[.,]?|[.,]\d+)"
_SHAPES: dict[Shape, re.Pattern[str]] = {
    "moment": re.compile(
        r"(?:\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?[- ]?[a-z]{3,9}[- ]?\d{2,4}|\d{4}-\d\d"
        r"|[a-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d)(?:[ T:][-+\d:. ]*(?:[ap]m|z|utc)?)?",
        re.IGNORECASE,
    ),
    "number": re.compile(rf"{_SIGNS}{_DIGITS}(?:[eE][-+]?\d+)? ?[-%)$€£]?(?<!,)|-?[iI]nf"),
    "truth": re.compile("true|false", re.IGNORECASE),
}
_LONGEST_VALUE = 49  # characters; a longer cell is a word, and is not worth caching
HEAD_ROWS = 200  # below any remarks; the later half shows the data, so titles may fill the earlier
_TELLING_VALUES = 3  # so many columns do not turn from words to values in one row of data
_SPECTRUM = 12  # numbers that are hardly ever in order by chance
_LONG_SCALE = 6  # evenly spaced numbers that are names even above whole numbers


def shape(cell: str) -> Shape:
    return _shape(text) if len(text := cell.strip()) <= _LONGEST_VALUE else "word"


@lru_cache(maxsize=4096)
def _shape(text: str) -> Shape:
    if text.lower() in VALUE_MARKERS:
        return "hole"
    return next((name for name, pattern in _SHAPES.items() if pattern.fullmatch(text)), "word")


def is_value(cell: str) -> bool:
    return shape(cell) in _SHAPES


def filled(cells: Sequence[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


def is_remark(cells: Sequence[str]) -> bool:
    """Whether a line is a comment, or the fence of a code block."""
    first = cells[0].strip()
    return first.startswith(("#", "//", "```")) and shape(first) != "hole"


def is_mistyped(cell: str) -> bool:
    """Whether a word has only digits and signs, as 12..3 has."""
    return re.fullmatch(r"\W*\d[\W\d]*", cell) is not None


def take_head(records: Iterable[Record]) -> list[Record]:
    """The first records that hold something. Remarks do not count, so any number may lead."""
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
    """The position of the row below the opening remarks, which may have a title. 0 if none."""
    start = int(len(filled(head[0].cells)) == 1 < len(filled(head[-1].cells)))
    for position, (_, cells) in enumerate(head[start:], start):
        # Ranks and colours start with the same sign.
        if not is_remark(cells) or re.match(r"\s*#(?:\d|[0-9a-fA-F]{6}$)", cells[0]):
            return position if position and is_remark(head[position - 1].cells) else 0
    return 0


def commonest_length(rows: Sequence[Sequence[str]]) -> int:
    """The usual number of cells. Titles come first, so a tie goes to the later rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


class Body:
    """What data rows look like: the later rows of the head are taken to be data."""

    def __init__(self, head: Sequence[Record]) -> None:
        # The last remark may be the header.
        rest = head[max(remarks_end(head) - 1, 0) :][:HEAD_ROWS]
        later = [record.cells for record in rest[len(rest) // 2 :]]
        # In a short table, the rows of names and units may reach into the later half.
        valued = next((p for p, row in enumerate(later) if any(map(is_value, row))), 0)
        wordy = all("word" in map(shape, row[1:]) for row in later[:valued])
        if wordy and sum(map(is_value, later[valued])) >= _TELLING_VALUES:
            later = later[valued:]
        self.width = commonest_length(later)
        limits.check_columns(self.width)
        self.rows = [row for row in later if len(row) == self.width]
        columns = list(zip(*self.rows, strict=True))
        self.used = sum(bool(filled(column)) for column in columns)
        self.shapes: dict[int, Shape] = {}  # of the columns of values, that is, not of words
        for position, column in enumerate(columns):
            counts = Counter(map(shape, column))
            words, _ = counts.pop("word", 0), counts.pop("hole", 0)
            if counts and counts.total() >= words:
                self.shapes[position] = counts.most_common(1)[0][0]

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


def is_header(row: list[str], body: Body, expected: Collection[str]) -> bool:
    if count_known(row, expected) > len(expected) / 2:
        return True
    is_spectrum = _is_ordered(row) and not any(map(_is_ordered, body.rows))
    if names_values(row, body) or _is_scale(row, body) or is_spectrum:
        return True
    unnamed = expected and all(re.fullmatch(r"column_\d+", name) for name in expected)
    if body.shapes or unnamed:
        return False
    # In a table of words alone, labels recur and names do not.
    others = [other for other in body.rows if other is not row]
    repeats = sum(a in b for a, b in zip(row, zip(*others, strict=True), strict=False))
    return repeats <= len(row) / 2


def count_known(row: list[str], expected: Collection[str]) -> int:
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
    cells = {p: cell.strip() for p, cell in enumerate(row) if is_value(cell)}
    if not cells or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells.values()):
        return False
    below = [[other[p].strip() for p in cells if p < len(other)] for other in body.rows]
    values = [cell for other in below for cell in other if is_value(cell)]
    if all(map(_is_year, cells.values())) and values:
        words = {cell for cell in row if shape(cell) == "word"}
        named = len(cells) > 1 or (bool(words) and all(map(words.isdisjoint, body.rows)))
        return named and sum(map(_is_year, values)) < len(values) / 2
    unlike = len(cells) >= _LONG_SCALE or not all(cell.isdigit() for cell in values)
    return _is_even(list(cells.values())) and unlike and not any(map(_is_even, below))


def _is_ordered(row: list[str]) -> bool:
    """Whether a row holds many numbers in order, such as wavelengths."""
    numbers = [float(c.replace(",", ".")) for c in filled(row) if re.fullmatch(r"\d+([.,]\d+)?", c)]
    rising = {b > a for a, b in pairwise(numbers)}
    return len(set(numbers)) == len(numbers) >= _SPECTRUM and len(rising) == 1


def _is_year(cell: str) -> bool:
    return re.fullmatch("(?:19|20)[0-9]{2}", cell) is not None


def _is_even(cells: list[str]) -> bool:
    if len(cells) < 3 or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0


# What people and instruments write in place of a value.
_NO_VALUE = re.compile(
    r"(?i)[<>≤≥].*|(?:unknown|missing|refused|declined|absent|pending|invalid|error|err|fail(?:ed)?"
    r"|fault|offline|tb[cd]|bdl|n\.?d\.?|not \w+|no (?:data|answer|value|reading)|don't know)"
)
_UNIT_SIGN = re.compile(rf"[\[({{°%‰]|{CURRENCY}\D*$")  # how only a unit starts
_DASHES = re.compile(":?[-\N{EN DASH}\N{EM DASH}]+:?|={2,}")


def find_subheaders(
    below: Sequence[Record], body: Body, units_row: bool | None
) -> tuple[list[Record], list[Record]]:
    """The rows under the names that are no data, and those among them that might be."""
    if units_row is False:
        return [], []
    given = list(below[:1]) if units_row else []
    rows = [r for r in below[len(given) :] if len(r.cells) == body.width or not is_remark(r.cells)]
    wordy = list(takewhile(lambda row: _has_words(row.cells, body), rows))
    data = [row.cells for row in rows[len(wordy) :]]
    block = list(takewhile(lambda row: data and not _is_like_data(row.cells, data, body), wordy))
    # Whatever lies above a sure row is no data either.
    end = max((p + 1 for p, row in enumerate(block) if _is_sure(row.cells, body)), default=0)
    above, rest = block[:end], block[end:] if end or given else []
    after = list(takewhile(lambda row: _is_one_word(row.cells, body), rest))
    doubtful = [row for row in above if _is_doubtful(row.cells, body)]
    doubtful += [row for row in after if not _is_indented(row.cells)]
    return [*given, *above, *after], doubtful


def _is_rule(row: list[str]) -> bool:
    """Dashes stand for "no unit", or rule off the header."""
    return len(row) > 1 and all(map(_DASHES.fullmatch, filled(row)))


def _has_words(row: list[str], body: Body) -> bool:
    return _is_rule(row) or not all(map(is_value, body.above_values(row).values()))


def _is_like_data(row: list[str], data: list[list[str]], body: Body) -> bool:
    """Whether a row says that it lacks a value, or has a word or a label that the data have too."""
    if _is_rule(row):
        return any(set(filled(row)).intersection(filled(other)) for other in data)
    words = {cell for cell in body.above_values(row).values() if not is_value(cell)}
    if any(map(_NO_VALUE.fullmatch, words)) or not all(map(words.isdisjoint, map(filled, data))):
        return True
    labels = _labels(row, body)
    return bool(labels) and any(labels & _labels(other, body) for other in data)


def _labels(row: list[str], body: Body) -> set[tuple[int, str]]:
    """The words in columns of words, with one spelling for ids such as P17 and P4."""
    words = ((p, cell) for p, cell in enumerate(row) if p not in body.shapes)
    return {(p, re.sub("[0-9]+", "0", cell.strip())) for p, cell in words if shape(cell) == "word"}


def _is_sure(row: list[str], body: Body) -> bool:
    units = set(body.above_values(row).values())
    # Widths with a letter for the type, such as 15s and 10d.
    codes = len(row) > 1 and all(re.fullmatch(r"\d+[A-Za-z]", cell.strip()) for cell in row)
    if _is_rule(row) or codes:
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
    cells = body.above_values(row).values()
    return not _is_sure(row, body) and (len(row) < body.width or any(map(is_value, cells)))


def _is_one_word(row: list[str], body: Body) -> bool:
    """Whether a row has nothing but a word such as Avg, or has it above every column of values."""
    cells = body.above_values(row)
    if _is_doubtful(row, body) or any(map(is_mistyped, cells.values())):
        return False
    return len(set(filled(row))) == 1 or len(cells) == len(body.shapes) > 1


def _is_indented(row: list[str]) -> bool:
    """Whether a row leaves the first columns blank, as those of time and id, and fills the rest."""
    rest = list(dropwhile(lambda cell: not cell.strip(), row))
    gaps = dropwhile(str.strip, rest)
    return len(rest) < len(row) and not filled(list(gaps))
