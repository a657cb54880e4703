"""Splitting delimited text into records, forgiving what people and spreadsheets do to it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from uelm.messages import InputError

# Runs of blanks part the cells. With "aligned" it takes two, so that a cell may hold one.
_GAPS = {" ": r"[ \t]+", "  ": r"[ \t]{2,}|\t"}


class Record(NamedTuple):
    """A row of cells, and the line of the file on which it starts."""

    line: int
    cells: list[str]


class _UnclosedQuoteError(InputError):
    """A quoted cell runs to the end of the text."""


def is_spaced(separator: str) -> bool:
    return separator in _GAPS


def records(text: str, separator: str, line: int = 1) -> Iterator[Record]:
    """Every record, blank ones included. A quote counts only where it opens a cell."""
    position = 0
    while position < len(text):
        end = text.find("\n", position)
        end = len(text) if end < 0 else end
        if '"' in (plain := text[position:end]):
            cells, end = _quoted_cells(text, position, separator, line)
        elif is_spaced(separator):
            cells = re.split(_GAPS[separator], plain.strip(" \t"))
        else:
            cells = plain.split(separator)
        yield Record(line, cells)
        line += 1 + text.count("\n", position, end)
        position = end + 1


def whole_records(text: str, separator: str, line: int = 1) -> Iterator[Record]:
    """The records of a text that may have been cut inside a quoted cell."""
    with suppress(_UnclosedQuoteError):
        yield from records(text, separator, line)


def _quoted_cells(text: str, position: int, separator: str, line: int) -> tuple[list[str], int]:
    cells = []
    pattern = _cell_pattern(separator)
    while match := pattern.match(text, position):
        if match["unclosed"]:
            place = f"line {line}"
            raise _UnclosedQuoteError("a quote is never closed", "close or delete it", place=place)
        cells.append(match["bare"] or (match["quoted"] or "").replace('""', '"'))
        position = match.end()
        if not match["gap"]:
            break
    return cells, position


@cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    spaced = is_spaced(separator)
    gap = _GAPS[separator] if spaced else re.escape(separator)
    blanks = " " if separator == "\t" else r"[ \t]"
    line_end = rf"{blanks}*+(?=\n|\Z)"
    inside = r'(?:[^"]++|"")*+'
    bare = rf"(?:(?!{gap})[^\n])*+" if spaced else rf"[^{gap}\n]*+"
    padding = "" if spaced else f"{blanks}*+"
    return re.compile(
        rf'{blanks}*+(?:"(?P<quoted>{inside})"{padding}|(?P<unclosed>"{inside}\Z)|(?P<bare>{bare}))'
        rf"(?:{line_end}|(?P<gap>{gap}))"
    )
