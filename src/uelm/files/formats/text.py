"""Turning a file's bytes into text, and delimited text into records.

`open_text` settles the encoding and returns a `Text`, which decodes any range of whole lines, so
that a large file can be read in parts. `records` splits text into rows of cells, and forgives what
people and spreadsheets do to it, such as stray quotes and blanks around quoted cells.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import chardet

from uelm.files import limits
from uelm.files.source import Source
from uelm.messages import InputError, InputWarning, Note

# Given every code page, the detector misreads files of mostly digits.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# In these encodings, a byte that looks like a separator, a quote or a line end is one.
_CUTTABLE = r"utf-8|ascii|cp125\d|iso8859-\d+|mac-\w+|koi8-\w"
_PAGE = 1024  # bytes, which hold whole units of UTF-16 and UTF-32

# A file is binary if too many of its first bytes are control characters.
_CONTROLS_JUDGED = 4096  # bytes
_CONTROLS_IN_TEXT = 0.01  # as a share of them; random bytes hold 8%

# The patterns of the separators that are runs of blanks. That of aligned text takes two blanks, so
# that a cell may hold one.
_GAPS = {" ": r"[ \t]+", "  ": r"[ \t]{2,}|\t"}


@dataclass(frozen=True)
class Text:
    """A source with its encoding, in which ASCII bytes stand for themselves."""

    source: Source
    encoding: str
    errors: str = "strict"  # as in `bytes.decode`
    notes: Sequence[Note] = ()
    warnings: Sequence[InputWarning] = ()

    def decode(self, data: bytes, first_line: int = 1) -> str:
        """Some of the source's bytes as text, with line feeds and no byte order mark.

        ``first_line`` is the line of the file on which they start, for the message of an error.
        """
        try:
            text = data.decode(self.encoding, self.errors).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            line = first_line + data.count(b"\n", 0, error.start)
            problem = f"the text is not {self.encoding}"
            raise InputError(problem, "pass the right {encoding}", place=f"line {line}") from None
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def open_text(source: Source, given: str | None) -> Text:
    """A source as text, in the given encoding or else in the one that is detected.

    An encoding whose bytes cannot be cut at line ends, such as UTF-16, is recoded to UTF-8 in
    memory. Text that is detected as no Unicode is read as cp1252, with a warning.
    """
    encoding = codecs.lookup(given or _detect(source)).name.removesuffix("-sig")
    notes = [] if encoding == "utf-8" else [Note(encoding, "{encoding}")]
    if not re.fullmatch(_CUTTABLE, encoding):
        recoded = Text(source, encoding).decode(source.read_all()).encode()
        return Text(Source(source.name, recoded), "utf-8", notes=notes)
    start = source.read(0, _CONTROLS_JUDGED)
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", start)) > 2 + len(start) * _CONTROLS_IN_TEXT:
        raise InputError("is not a table in a known format", "save it as CSV, xlsx or Parquet")
    if given or encoding == "utf-8":
        return Text(source, encoding, notes=notes)
    remedy = "if its letters look wrong, pass its {encoding}, such as cp1250, cp1251 or shift_jis"
    warning = InputWarning("is not UTF-8, and was read as cp1252 (Western European)", remedy)
    return Text(source, encoding, "replace", notes, [warning])


def _detect(source: Source) -> str:
    """The encoding of a source, judged around its first byte beyond ASCII, however late that is."""
    start = max(_ascii_length(source) // _PAGE - 1, 0) * _PAGE
    found = chardet.detect(source.read(start, 3 * _PAGE), include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "ascii"  # It names none for text with control characters.
    return "utf-8" if encoding == "ascii" else encoding


def _ascii_length(source: Source) -> int:
    """The number of bytes before the first that is not ASCII, or 0 if there is no such byte."""
    with source.open() as file:
        for block in iter(partial(file.read, limits.GLANCE_BYTES), b""):
            if not block.isascii():
                return file.tell() - len(block.lstrip(bytes(range(128))))
    return 0


class Record(NamedTuple):
    """A row of cells, and the line of the file on which it starts."""

    line: int
    cells: list[str]

    @property
    def n_lines(self) -> int:
        """The number of lines that the record takes, as a quoted cell may hold line ends."""
        return 1 + "".join(self.cells).count("\n")


class _UnclosedQuoteError(InputError):
    """A quoted cell runs to the end of the text."""


def is_spaced(separator: str) -> bool:
    """Whether a separator stands for a run of blanks, and not for one character."""
    return separator in _GAPS


def records(text: str, separator: str, line: int = 1) -> Iterator[Record]:
    """Every record of a text that starts on the given line, blank ones included.

    A quote counts only where it opens a cell.
    """
    position = 0
    while position < len(text):
        end = text.find("\n", position)
        if end < 0:
            end = len(text)
        plain = text[position:end]
        if '"' in plain:
            cells, end = _quoted_cells(text, position, separator, line)
        elif is_spaced(separator):
            cells = re.split(_GAPS[separator], plain.strip(" \t"))
        else:
            cells = plain.split(separator)
        yield Record(line, cells)
        line += 1 + text.count("\n", position, end)
        position = end + 1


def whole_records(text: str, separator: str, line: int = 1) -> Iterator[Record]:
    """The records of a text that may have been cut inside a quoted cell, up to that cell's row."""
    with suppress(_UnclosedQuoteError):
        yield from records(text, separator, line)


def _quoted_cells(text: str, position: int, separator: str, line: int) -> tuple[list[str], int]:
    """The cells of the record that starts at a position, and the position at which it ends."""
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
    """The pattern of one cell and what ends it.

    The cell is in the group ``quoted``, ``unclosed`` or ``bare``. The group ``gap`` holds the
    separator after it, and is unset at the end of a record.
    """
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
