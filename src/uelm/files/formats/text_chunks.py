"""Cutting delimited text into chunks of whole records, and fetching their cells.

polars reads a regular chunk. It pads short rows, takes a stray quote for an opening one and names
no line, so whatever it cannot read, or might misread, goes record by record.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from uelm.files import limits
from uelm.files.formats.decoding import Text
from uelm.files.formats.headers import filled, is_remark
from uelm.files.formats.raw import Cells, Shortcut, stripped, text_cells, without_empty_rows
from uelm.files.formats.records import Record, is_spaced, records, whole_records
from uelm.messages import InputError, counted, naming

_STEP = 2**17  # bytes; small enough for the temporary arrays to stay in the cache


@dataclass(frozen=True, kw_only=True)
class TextChunk:
    """A range of bytes, in rows of `width` cells of which `required` must be there."""

    text: Text
    file_size: int
    separator: str
    width: int
    required: int
    start: int
    stop: int
    first_line: int
    keeps_empty_rows: bool
    lines: int = 0
    regular: bool = False  # every quote opens, closes or doubles, so all CSV parsers agree

    def cut(self, size: int) -> Iterator["TextChunk"]:
        """Chunks of the whole records in about `size` bytes, and of one at least."""
        start, line, tried = self.start, self.first_line, size
        while start < self.stop:
            block = self.text.source.read(start, min(tried, self.stop - start))
            limits.check_line_lengths(block, line)
            is_last = tried >= self.stop - start
            # A return at the very end may be half of a Windows line end.
            end = len(block) if is_last else block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            regular = _is_regular(block, end, self.separator)
            if not regular and not is_last:
                end = _last_record_end(block[:end], self.separator)
            if end:
                lines = _count_byte(block, "\n" if b"\n" in block else "\r", end)
                lines += not block.endswith((b"\n", b"\r"), 0, end)
                stop = start + end
                yield replace(
                    self, start=start, stop=stop, first_line=line, lines=lines, regular=regular
                )
                start, line, tried = stop, line + lines, size
            elif tried > limits.MAX_LINE_BYTES:
                raise limits.line_too_long(line)
            else:
                tried *= 2

    def cells(self, shortcut: Shortcut) -> Cells:
        with naming(self.text.source.name):
            if self.text.source.size != self.file_size:
                raise InputError("changed while it was being read", "run the command again")
            data = self.text.source.read(self.start, self.stop - self.start)
            if self.regular and not is_spaced(self.separator):
                utf8 = self._as_utf8(data)
                cells = self._with_polars(utf8, shortcut) if shortcut.holes else None
                # Once markers are null, a row of them can no longer be told from an empty row.
                if cells and not self._wanted_rows(cells).empty_rows:
                    return cells
                if cells := self._with_polars(utf8, Shortcut()):
                    return self._wanted_rows(cells)
            return self._by_record(self.text.decode(data, self.first_line))

    def _wanted_rows(self, cells: Cells) -> Cells:
        return cells if self.keeps_empty_rows else without_empty_rows(cells)

    def _as_utf8(self, data: bytes) -> bytes:
        """The bytes as polars needs them: it overlooks a lone return, and a last empty cell."""
        data += b"" if data.endswith((b"\n", b"\r")) else b"\n"
        if data.isascii() and not (b"\r" in data and re.search(rb"\r(?!\n)", data)):
            return data
        return self.text.decode(data, self.first_line).encode()

    def _with_polars(self, data: bytes, shortcut: Shortcut) -> Cells | None:
        types = {
            str(p): pl.Float64 if p in shortcut.holes else pl.String for p in range(self.width)
        }
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema=types,
                null_values={str(p): hole for p, hole in shortcut.holes.items() if hole} or None,
                decimal_comma=shortcut.decimal_comma,
            )
        except (pl.exceptions.PolarsError, OSError):
            return None
        # With decimal commas, polars still reads 1.234 as a fraction.
        points = shortcut.decimal_comma and _count_byte(data, ".") != _count_in_text(frame, ".")
        if points or self._has_short_rows(data, frame):
            return None
        rows = pl.int_range(frame.height, eager=True) + self.first_line
        if frame.height < self.lines:  # Some quoted cells hold line ends.
            frame = frame.with_columns(pl.col(pl.String).str.replace_all("\r\n?", "\n"))
            ends = pl.sum_horizontal(rows * 0, pl.col(pl.String).str.count_matches("\n"))
            rows += frame.select(ends.cum_sum() - ends).to_series()
        return Cells(self.text.source.name, stripped(frame), rows)

    def _has_short_rows(self, data: bytes, frame: pl.DataFrame) -> bool:
        """Only a count of separators tells a padded row from one that ends in holes."""
        if not frame.to_series(-1).has_nulls():
            return False
        inside = _count_in_text(frame, self.separator) if b'"' in data else 0
        return _count_byte(data, self.separator) - inside != frame.height * (self.width - 1)

    def _by_record(self, text: str) -> Cells:
        found = list(records(text, self.separator, self.first_line))
        rows = {row.line: self._fitted(row) for row in found if self._is_row(row.cells)}
        cells = self._wanted_rows(text_cells(self.text.source.name, rows, self.width))
        return replace(cells, empty_rows=len(found) - len(cells.rows))

    def _is_row(self, cells: list[str]) -> bool:
        """Whether a record is neither a blank line nor a comment."""
        if len(cells) == self.width:
            return True
        is_blank = len(cells) == 1 and not filled(cells)
        is_comment = is_remark(cells) and not cells[0][1:2].isalnum()
        return not (is_blank or is_comment)

    def _fitted(self, record: Record) -> list[str]:
        line, cells = record
        if len(cells) == self.width:
            return cells
        if filled(cells[self.width :]) or (len(cells) < self.required and filled(cells)):
            raise InputError(
                f"{counted(len(cells), 'cell')} where the table has {self.required}",
                "correct the row, or check {separator}, {skip_rows} and {skip_footer}",
                place=f"line {line}",
            )
        return (cells + [""] * self.width)[: self.width]


def _count_byte(data: bytes, byte: str, end: int = -1) -> int:
    """Like `bytes.count`, but several times as fast."""
    codes = np.frombuffer(data, np.uint8, end)
    steps = range(0, len(codes), _STEP)
    return sum(int(np.count_nonzero(codes[step : step + _STEP] == ord(byte))) for step in steps)


def _count_in_text(frame: pl.DataFrame, character: str) -> int:
    return sum(text.str.join().item().count(character) for text in frame.select(pl.col(pl.String)))


def _is_regular(block: bytes, end: int, separator: str) -> bool:
    if block.find(b'"', 0, end) < 0:
        return True
    if is_spaced(separator):
        return False
    codes = np.frombuffer(block, np.uint8, end)
    borders = f'{separator}"\r\n'.encode()
    inside = 0
    for step in range(0, end, _STEP):
        quotes = np.flatnonzero(codes[step : step + _STEP] == ord('"')) + step
        # Clipping makes a quote at either end of the block its own neighbour.
        before = codes.take(quotes[inside::2] - 1, mode="clip")
        after = codes.take(quotes[1 - inside :: 2] + 1, mode="clip")
        if (before.tobytes() + after.tobytes()).translate(None, borders):
            return False
        inside = (inside + len(quotes)) % 2
    return not inside


def _last_record_end(block: bytes, separator: str) -> int:
    text = b"\n".join([*block.splitlines(), b""]).decode("latin-1")
    whole = sum(1 + "".join(row.cells).count("\n") for row in whole_records(text, separator))
    return sum(map(len, block.splitlines(keepends=True)[:whole]))
