"""CSV, its relatives and aligned text.

`open_delimited` judges a file by its two ends: the separator and the names by its first lines, and
any totals by its last. It cuts the bytes between them into `TextChunk`s of whole records, each of
which can be read alone.

polars reads a regular chunk. It pads short rows, takes a stray quote for an opening one and names
no line, so whatever it cannot read, or might misread, goes record by record through `text.records`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from uelm.files import limits
from uelm.files.formats import headers
from uelm.files.formats.headers import HEAD_ROWS, filled, is_remark, is_value, shape
from uelm.files.formats.layout import Layout, count_footer, find_layout, judge_last_empty_rows
from uelm.files.formats.raw import (
    Cells,
    RawTable,
    Request,
    Shortcut,
    spread,
    stripped,
    text_cells,
    without_empty_rows,
)
from uelm.files.formats.text import Record, Text, is_spaced, open_text, records, whole_records
from uelm.files.options import SEPARATORS, ReadOptions
from uelm.messages import InputError, Note, counted, naming

ONE_COLUMN = "\x1f"  # a separator that no text holds
_SEPARATOR_NAMES = {text: name for name, text in SEPARATORS.items()} | {"  ": "space"}
_SEPARATOR_HINT = re.compile(r'(?i)"?sep=([ -~\t])"?[\s;,]*')  # a first line that Excel honours
_OPENING_REMARKS = re.compile(r"(?:(?:#[^,;|\t\n].*|#|//.*)?\n)+")

_ENOUGH_LINES = 20  # to find a header by
_ENOUGH_LONG_LINES = 3  # if they are of megabytes each

# These two bound the time that each separator's trial takes.
_SCORED_ROWS = 60
_SCORED_CELLS = 40
_BLANKS_HANDICAP = 0.3  # text is full of blanks, so they must explain the lines clearly better
_LAST_RESORT = 0.01  # a score below any other that counts

_STEP = 2**17  # bytes scanned at once; few enough for the temporary arrays to stay in the cache


def open_delimited(request: Request) -> RawTable:
    """Find the separator, the names and the data of a text file, and cut the data into chunks."""
    options = request.options
    text = open_text(request.source, options.encoding)
    lines = _head_lines(text, options.skip_rows or 0)
    separator, head = _split_head(text, lines, options)
    layout = find_layout(head, request)
    names = _aligned_names(layout, head, lines)
    start = sum(map(len, lines[: layout.first_line - 1]))
    stop, footer_notes = _find_end(text, start, separator, request)
    # A row may lack the cells to the right of the last name.
    named = [position for position, name in enumerate(names) if name]
    required = named[-1] + 1 if named else len(names)
    body = TextChunk(
        text=text,
        file_size=text.source.size,
        separator=separator,
        width=len(names),
        required=required,
        start=start,
        stop=stop,
        first_line=layout.first_line,
        keeps_empty_rows=request.keeps_empty_rows,
    )
    chunks = list(body.cut(limits.PART_BYTES))
    sampled = spread(chunks)
    samples = [next(chunk.cut(limits.SAMPLE_BYTES // len(sampled))) for chunk in sampled]
    return RawTable(
        names,
        chunks,
        samples,
        notes=[_note_on_separator(separator), *text.notes, *layout.notes, *footer_notes],
        separator=separator,
        on_disk=text.source.on_disk,
        warnings=[*text.warnings, *layout.warnings],
    )


def _note_on_separator(separator: str) -> Note:
    if separator == ONE_COLUMN:
        return Note("one column")
    return Note(f"{_SEPARATOR_NAMES.get(separator, repr(separator))}-separated")


def _head_lines(text: Text, skipped: int) -> list[bytes]:
    """Whole lines from the start of the file: enough to judge by, even if they are long."""
    size = limits.GLANCE_BYTES
    while True:
        data = text.source.read(0, size)
        limits.check_line_lengths(data)
        lines = data.splitlines(keepends=True)
        if len(data) < size:
            return lines
        if size < limits.MAX_LINE_BYTES:
            others = sum(not line.startswith((b"#", b'"#', b"//")) for line in lines[skipped:])
            if others > _ENOUGH_LINES:
                return lines[:-1]
        elif len(lines) > skipped + _ENOUGH_LONG_LINES:
            return lines[:-1]
        size *= 4


def _split_head(text: Text, lines: list[bytes], options: ReadOptions) -> tuple[str, list[Record]]:
    """The separator, and the first records below the rows that are skipped."""
    hint = _SEPARATOR_HINT.fullmatch(text.decode(b"".join(lines[:1])))
    skipped = max(options.skip_rows or 0, 1 if hint else 0)
    head = _with_remarks_closed(text.decode(b"".join(lines[skipped:]), skipped + 1))
    separator = options.separator_text or (hint[1] if hint else _find_separator(head))
    rows = headers.take_head(whole_records(head, separator, skipped + 1))
    if not rows:
        rows = list(records(head, separator, skipped + 1))  # Raises for an unclosed quote.
    elif is_spaced(separator):
        _uncomment_header(rows)
    # The layout counts the rows above the table from the first record.
    return separator, [Record(skipped + 1, [""]), *rows]


def _uncomment_header(rows: list[Record]) -> None:
    """Delete, in place, the # before a header whose names are parted by blanks.

    NumPy writes a header as a comment, and its sign would count as a cell.
    """
    end = max(headers.remarks_end(rows), 1)
    if end > 1 and not any(map(is_value, rows[end].cells)):
        return
    width = len(rows[-1].cells)
    for _, cells in rows[max(end - 2, 0) : end]:  # Units may follow the header.
        if cells[:-width] == ["#"]:
            del cells[0]
            return


def _with_remarks_closed(head: str) -> str:
    """The text without the lone quotes of its opening remarks, which would swallow the table."""
    remarks = _OPENING_REMARKS.match(head)
    if not remarks:
        return head
    lines = remarks[0].split("\n")
    closed = [line.replace('"', "") if line.count('"') % 2 else line for line in lines]
    return "\n".join(closed) + head[remarks.end() :]


def _find_separator(text: str) -> str:
    """The separator that gives the most even rows and the most cells that are values."""
    present = [separator for separator in SEPARATORS.values() if separator[0] in text]
    trials = {separator: _trial_rows(text, separator) for separator in present}
    scores = {separator: _score(rows, separator) for separator, rows in trials.items()}
    best = max(scores, key=scores.__getitem__, default=",")
    if scores.get(best, 0) <= 0 or _is_one_column(trials[best], best):
        return ONE_COLUMN
    return best


def _trial_rows(text: str, separator: str) -> list[list[str]]:
    """The first rows that a separator gives, other than blank ones and remarks."""
    rows = (record.cells for record in whole_records(text, separator))
    return list(islice((row for row in rows if filled(row) and not is_remark(row)), _SCORED_ROWS))


def _score(rows: list[list[str]], separator: str) -> float:
    """How well a separator explains the rows that it gives. At 0 or less it is ruled out.

    The score is the share of rows that have the usual width, plus the share of their cells that are
    values or holes.
    """
    width = headers.commonest_length(rows[len(rows) // 2 :]) if rows else 0
    if width < 2:
        # Rows cut short, or an unclosed quote, should end in an error and not in one column.
        return _LAST_RESORT if (not rows or len(rows[0]) > 1) and not is_spaced(separator) else 0
    even = [row for row in rows if len(row) == width]
    cells = [cell for row in even for cell in row[:_SCORED_CELLS]]
    share_of_values = sum(shape(cell) != "word" for cell in cells) / len(cells)
    score = len(even) / len(rows) + share_of_values
    if not is_spaced(separator):
        return score
    return score - _BLANKS_HANDICAP if share_of_values or even == rows else 0


def _is_one_column(rows: list[list[str]], separator: str) -> bool:
    """Whether one name stands above values that merely contain the separator, as 1,5 does."""
    if len(rows) < 2 or len(rows[0]) > 1:
        return False
    lines = [separator.join(row) for row in rows[1:]]
    return all(shape(line) == "hole" or (is_value(line) and line.count(",") < 2) for line in lines)


def _aligned_names(layout: Layout, head: list[Record], lines: list[bytes]) -> list[str]:
    """One name for each cell of a row, where the header has one less or some more."""
    names = layout.names
    rows = [record for record in head[1:] if record.line >= layout.first_line]
    lengths = {len(record.cells) for record in rows}
    if len(lengths) != 1 or not any(names):
        return names
    length = lengths.pop()
    if not any(names[length:]) and not any(filled(row.cells[len(names) :]) for row in rows):
        return (names + [""] * length)[:length]
    # R's `write.table` starts each row with a quoted name, and gives it no header.
    if length == len(names) + 1 and all(lines[row.line - 1].startswith(b'"') for row in rows):
        return ["", *names]
    return names


def _find_end(text: Text, start: int, separator: str, request: Request) -> tuple[int, list[Note]]:
    """The offset at which the data end, before any footer and empty lines, and notes on those."""
    stop = text.source.size
    empty_row_ends = []  # of lines such as ",,", the last one first; a blank line is no row
    empty_line = re.compile(rb'(?:\s|""|%b)*+' % re.escape(separator.encode()))
    for line in _lines_backwards(text, start):
        if not empty_line.fullmatch(line):
            break
        if b'"' in line or (separator.encode() in line and not is_spaced(separator)):
            empty_row_ends.append(stop)
        stop -= len(line)
    stop, notes = _find_footer(text, start, stop, separator, request.options)
    if notes or not request.keeps_empty_rows:
        return stop, notes
    is_data, notes = judge_last_empty_rows(len(empty_row_ends))
    return (empty_row_ends[0] if is_data else stop), notes


def _lines_backwards(text: Text, start: int) -> Iterator[bytes]:
    """The lines from the last one back to the offset ``start``, or to one that is very long."""
    stop = text.source.size
    while lines := _last_lines(text, start, stop, limits.GLANCE_BYTES):
        yield from reversed(lines)
        stop -= sum(map(len, lines))


def _last_lines(text: Text, start: int, stop: int, reach: int) -> list[bytes]:
    """The whole lines between two offsets that lie in the last ``reach`` bytes."""
    offset = max(start, stop - reach)
    if offset >= stop:
        return []
    lines = text.source.read(offset, stop - offset).splitlines(keepends=True)
    return lines if offset == start else lines[1:]


def _find_footer(
    text: Text, start: int, stop: int, separator: str, options: ReadOptions
) -> tuple[int, list[Note]]:
    """The offset at which any totals and closing remarks begin, and a note on them."""
    reach = limits.MAX_LINE_BYTES if options.skip_footer else limits.GLANCE_BYTES
    lines = _last_lines(text, start, stop, reach)
    lines = lines[-HEAD_ROWS - 2 * (options.skip_footer or 0) :]
    decoded = map(replace(text, errors="replace").decode, lines)
    # The last line of a quoted cell is no record by itself, but it is not blank either.
    tail = [next(whole_records(line, separator), Record(0, [line])).cells for line in decoded]
    count, notes = count_footer(tail, options)
    return stop - sum(map(len, lines[len(lines) - count :])), notes


@dataclass(frozen=True, kw_only=True)
class TextChunk:
    """A range of a file's bytes that holds whole records."""

    text: Text
    file_size: int  # when the file was opened, to notice a change
    separator: str
    width: int  # cells in a row
    required: int  # how many of them a row must have
    start: int
    stop: int
    first_line: int
    keeps_empty_rows: bool
    # `cut` finds these two.
    lines: int = 0
    regular: bool = False  # every quote opens, closes or doubles, so all CSV parsers agree

    def cut(self, size: int) -> Iterator["TextChunk"]:
        """Cut this range into chunks of about ``size`` bytes, each with one record at least."""
        start = self.start
        line = self.first_line
        reach = size
        while start < self.stop:
            block = self.text.source.read(start, min(reach, self.stop - start))
            limits.check_line_lengths(block, line)
            is_last = reach >= self.stop - start
            end = len(block) if is_last else _last_line_end(block)
            regular = _is_regular(block, end, self.separator)
            if not regular and not is_last:
                end = _last_record_end(block[:end], self.separator)
            if end:
                lines = _count_lines(block, end)
                stop = start + end
                yield replace(
                    self, start=start, stop=stop, first_line=line, lines=lines, regular=regular
                )
                start = stop
                line += lines
                reach = size
            elif reach > limits.MAX_LINE_BYTES:
                raise limits.line_too_long(line)
            else:
                reach *= 2

    def cells(self, shortcut: Shortcut) -> Cells:
        """Read the chunk by the fastest way that is sure to be right.

        In turn, these are polars with the shortcut's columns as numbers, polars with every column
        as strings, and one record at a time.
        """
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
                cells = self._with_polars(utf8, Shortcut())
                if cells:
                    return self._wanted_rows(cells)
            return self._by_record(self.text.decode(data, self.first_line))

    def _wanted_rows(self, cells: Cells) -> Cells:
        return cells if self.keeps_empty_rows else without_empty_rows(cells)

    def _as_utf8(self, data: bytes) -> bytes:
        """The bytes as polars needs them: it overlooks a lone return, and a last empty cell."""
        if not data.endswith((b"\n", b"\r")):
            data += b"\n"
        if data.isascii() and not (b"\r" in data and re.search(rb"\r(?!\n)", data)):
            return data
        return self.text.decode(data, self.first_line).encode()

    def _with_polars(self, data: bytes, shortcut: Shortcut) -> Cells | None:
        """The cells as polars reads them, or `None` if it fails or may have misread them."""
        types = {
            str(position): pl.Float64 if position in shortcut.holes else pl.String
            for position in range(self.width)
        }
        markers = {str(position): marker for position, marker in shortcut.holes.items() if marker}
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema=types,
                null_values=markers or None,
                decimal_comma=shortcut.decimal_comma,
            )
        except (pl.exceptions.PolarsError, OSError):
            return None
        # With decimal commas, polars still reads 1.234 as a fraction.
        if shortcut.decimal_comma and _count_byte(data, ".") != _count_in_text(frame, "."):
            return None
        if self._has_short_rows(data, frame):
            return None
        rows = pl.int_range(frame.height, eager=True) + self.first_line
        if frame.height < self.lines:  # Some quoted cells hold line ends.
            frame = frame.with_columns(pl.col(pl.String).str.replace_all("\r\n?", "\n"))
            ends = pl.sum_horizontal(rows * 0, pl.col(pl.String).str.count_matches("\n"))
            rows += frame.select(ends.cum_sum() - ends).to_series()
        return Cells(self.text.source.name, stripped(frame), rows)

    def _has_short_rows(self, data: bytes, frame: pl.DataFrame) -> bool:
        """Whether polars has padded some row.

        Only a count of separators tells a padded row from one that ends in holes.
        """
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
        """A record's cells, padded or trimmed to the table's width where nothing is lost by it."""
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


def _last_line_end(block: bytes) -> int:
    """The offset just past the last line end of a block, or 0 if it has none."""
    end = block.rfind(b"\n")
    if end < 0:
        end = block.rfind(b"\r", 0, -1)  # A return at the very end may be half of a Windows one.
    return end + 1


def _count_lines(block: bytes, end: int) -> int:
    """The number of lines in ``block[:end]``, of which the last may lack its line end."""
    count = _count_byte(block, "\n" if b"\n" in block else "\r", end)
    return count if block.endswith((b"\n", b"\r"), 0, end) else count + 1


def _count_byte(data: bytes, byte: str, end: int = -1) -> int:
    """Count a byte in all of the data, or up to ``end``, several times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8, end)
    steps = range(0, len(codes), _STEP)
    return sum(int(np.count_nonzero(codes[step : step + _STEP] == ord(byte))) for step in steps)


def _count_in_text(frame: pl.DataFrame, character: str) -> int:
    """Count a character in a frame's columns of strings."""
    return sum(text.str.join().item().count(character) for text in frame.select(pl.col(pl.String)))


def _is_regular(block: bytes, end: int, separator: str) -> bool:
    """Whether each quote in ``block[:end]`` opens a cell, closes one or is half of a doubled quote.

    If so, the quotes open and close by turns. Each opening one follows a separator, a line end or
    a quote, and each closing one comes before one of those.
    """
    if block.find(b'"', 0, end) < 0:
        return True
    if is_spaced(separator):
        return False
    codes = np.frombuffer(block, np.uint8, end)
    borders = f'{separator}"\r\n'.encode()
    inside = 0  # 1 if the step starts within quotes, so that its first quote is a closing one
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
    """The offset just past the last whole record of a block that may end inside a quoted cell."""
    text = b"\n".join([*block.splitlines(), b""]).decode("latin-1")
    n_lines = sum(record.n_lines for record in whole_records(text, separator))
    return sum(map(len, block.splitlines(keepends=True)[:n_lines]))
