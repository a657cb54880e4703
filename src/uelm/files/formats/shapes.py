"""A quick look at single cells, enough to tell a title or a header from data."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from uelm.files.cells.holes import VALUE_MARKERS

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


@lru_cache(maxsize=4096)
def _short_shape(text: str) -> Shape:
    if text.lower() in VALUE_MARKERS:
        return "hole"
    return next((name for name, pattern in _SHAPES.items() if pattern.fullmatch(text)), "word")


def shape(cell: str) -> Shape:
    text = cell.strip()
    return _short_shape(text) if len(text) < 50 else "word"


def is_value(cell: str) -> bool:
    return shape(cell) in _SHAPES


def filled(cells: Sequence[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


def is_remark(cells: Sequence[str]) -> bool:
    """Whether a line is a comment, or the fence of a code block."""
    first = cells[0].strip()
    return first.startswith(("#", "//", "```")) and shape(first) != "hole"


def commonest_length(rows: Sequence[Sequence[str]]) -> int:
    """The usual number of cells. Titles come first, so a tie goes to the later rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]
