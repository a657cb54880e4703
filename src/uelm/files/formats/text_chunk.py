"""Fetching the cells of a span of delimited text.

polars reads a regular span. Anything it cannot read, or might misread, goes record by record,
which is slower and can name the line at fault.
"""

import re
from dataclasses import dataclass, replace

import polars as pl

from uelm.files.errors import TableError, naming
from uelm.files.formats.cutting import Span, count_byte
from uelm.files.formats.decoding import Text
from uelm.files.formats.raw import Cells, Shortcut, stripped, text_cells, without_empty_rows
from uelm.files.formats.records import Record, is_spaced, records
from uelm.files.formats.shapes import filled, is_remark
from uelm.files.names import counted


@dataclass(frozen=True)
class TextChunk:
    """A span of a file whose rows have `width` cells, of which `required` must be there."""

    text: Text
    span: Span
    separator: str
    width: int
    required: int
    file_size: int

    def cells(self, shortcut: Shortcut) -> Cells:
        with naming(self.text.source.name):
            if self.text.source.size != self.file_size:
                raise TableError("changed while it was being read; run the command again")
            data = self.text.source.read(self.span.start, self.span.size)
            if self.span.regular and not is_spaced(self.separator):
                utf8 = self._as_utf8(data)
                if shortcut.holes and (cells := self._with_numbers(utf8, shortcut)):
                    return cells
                if cells := self._with_polars(utf8, Shortcut()):
                    return without_empty_rows(cells)
            return self._by_record(self.text.decode(data, self.span.first_line))

    def _as_utf8(self, data: bytes) -> bytes:
        """The bytes as polars needs them: it overlooks a lone return, and a last empty cell."""
        data += b"" if data.endswith((b"\n", b"\r")) else b"\n"
        if data.isascii() and not (b"\r" in data and re.search(rb"\r(?!\n)", data)):
            return data
        return self.text.decode(data, self.span.first_line).encode()

    def _with_numbers(self, data: bytes, shortcut: Shortcut) -> Cells | None:
        cells = self._with_polars(data, shortcut)
        # Once markers are null, a row of them can no longer be told from an empty row.
        if cells is None or without_empty_rows(cells).empty_rows:
            return None
        # With decimal commas, polars still reads 1.234 as a fraction.
        if shortcut.decimal_comma and count_byte(data, ".") != _count_in_text(cells.columns, "."):
            return None
        return cells

    def _with_polars(self, data: bytes, shortcut: Shortcut) -> Cells | None:
        try:
            columns = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema={
                    str(position): pl.Float64 if position in shortcut.holes else pl.String
                    for position in range(self.width)
                },
                null_values={str(p): hole for p, hole in shortcut.holes.items() if hole} or None,
                decimal_comma=shortcut.decimal_comma,
            ).get_columns()
        except (pl.exceptions.PolarsError, OSError):
            return None
        if self._has_short_rows(data, columns):
            return None
        rows = pl.int_range(len(columns[0]), eager=True) + self.span.first_line
        if len(rows) < self.span.lines:
            rows, columns = rows + _line_ends_above(columns), list(map(_plain_line_ends, columns))
        return Cells(self.text.source.name, stripped(columns), rows)

    def _has_short_rows(self, data: bytes, columns: list[pl.Series]) -> bool:
        """polars pads a short row with nulls, which only a count of separators reveals."""
        if not columns[-1].has_nulls():
            return False
        inside = _count_in_text(columns, self.separator) if b'"' in data else 0
        return count_byte(data, self.separator) - inside != len(columns[0]) * (self.width - 1)

    def _by_record(self, text: str) -> Cells:
        found = list(records(text, self.separator, self.span.first_line))
        kept = [record for record in found if not self._is_comment(record.cells)]
        rows = [self._fitted(record) for record in kept]
        lines = [record.line for record in kept]
        cells = without_empty_rows(text_cells(self.text.source.name, rows, lines, self.width))
        return replace(cells, empty_rows=len(found) - len(cells.rows))

    def _is_comment(self, cells: list[str]) -> bool:
        return len(cells) != self.width and is_remark(cells) and not cells[0][1:2].isalnum()

    def _fitted(self, record: Record) -> list[str]:
        line, cells = record
        if len(cells) == self.width:
            return cells
        if filled(cells[self.width :]) or (len(cells) < self.required and filled(cells)):
            raise TableError(
                f"{counted(len(cells), 'cell')} where the table has {self.required}; "
                "correct the row, or check --separator, --skip-rows and --skip-footer",
                f"line {line}",
            )
        return (cells + [""] * self.width)[: self.width]


def _count_in_text(columns: list[pl.Series], character: str) -> int:
    texts = (column for column in columns if column.dtype == pl.String)
    return sum(text.str.join().item().count(character) for text in texts)


def _line_ends_above(columns: list[pl.Series]) -> pl.Series:
    """For each row, the line ends inside the quoted cells of earlier rows."""
    counts = pl.zeros(len(columns[0]), pl.Int64, eager=True)
    for column in columns:
        if column.dtype == pl.String:
            counts += column.str.count_matches("\n", literal=True).fill_null(0)
    return counts.cum_sum() - counts


def _plain_line_ends(column: pl.Series) -> pl.Series:
    return column.str.replace_all("\r\n?", "\n") if column.dtype == pl.String else column
