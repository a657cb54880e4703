"""The rows between the names and the data: units, descriptions, types and the like.

A row of data may hold stray words too. Left in, it ends in an error that names the cell, so a row
is skipped only on evidence, and with a warning where the evidence is thin.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from uelm.columns.spellings import CURRENCY
from uelm.files.formats.headers import Body, filled, is_mistyped, is_remark, is_value, shape
from uelm.files.formats.records import Record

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
