"""CSV, its relatives and aligned text: the separator, the names, and where the data lie.

Cutting delimited text into chunks of whole records, and fetching their cells.

polars reads a regular chunk. It pads short rows, takes a stray quote for an opening one and names
no line, so whatever it cannot read, or might misread, goes record by record.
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


_ONE_COLUMN = "\x1f"  # a separator that no text holds
_SEPARATOR_NAMES = {text: name for name, text in SEPARATORS.items()} | {"  ": "space"}
_ENOUGH_LINES, _ENOUGH_LONG_LINES = 20, 3  # to find a header by; the second, of megabytes each
_SCORED_ROWS, _SCORED_CELLS = 60, 40  # which bound the time that each separator's trial takes
_BLANKS_HANDICAP = 0.3  # text is full of blanks, so they must explain the lines clearly better
_LAST_RESORT = 0.01  # a score below any other that counts


def open_delimited(request: Request) -> RawTable:
    options = request.options
    text = open_text(request.source, options.encoding)
    lines = _head_lines(text, options.skip_rows or 0)
    separator, head = _split_head(text, lines, options)
    layout = find_layout(head, request)
    names = _aligned_names(layout, head, lines)
    start = sum(map(len, lines[: layout.first_line - 1]))
    stop, footer_notes = _find_end(text, start, separator, request)
    body = TextChunk(
        text=text,
        file_size=text.source.size,
        separator=separator,
        width=len(names),
        required=max((p + 1 for p, name in enumerate(names) if name), default=len(names)),
        start=start,
        stop=stop,
        first_line=layout.first_line,
        keeps_empty_rows=request.keeps_empty_rows,
    )
    chunks = list(body.cut(limits.PART_BYTES))
    sampled = spread(chunks)
    samples = [next(chunk.cut(limits.SAMPLE_BYTES // len(sampled))) for chunk in sampled]
    name = _SEPARATOR_NAMES.get(separator, repr(separator))
    parted = Note("one column" if separator == _ONE_COLUMN else f"{name}-separated")
    notes = [parted, *text.notes, *layout.notes, *footer_notes]
    on_disk, warnings = text.source.on_disk, [*text.warnings, *layout.warnings]
    return RawTable(names, chunks, samples, notes, separator, on_disk, warnings=warnings)


def _head_lines(text: Text, skipped: int) -> list[bytes]:
    """Whole lines from the start of the file: enough to judge by, even if they are long."""
    size = limits.GLANCE_BYTES
    while True:
        limits.check_line_lengths(data := text.source.read(0, size))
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
    hint = re.fullmatch(r'(?i)"?sep=([ -~\t])"?[\s;,]*', text.decode(b"".join(lines[:1])))
    skipped = max(options.skip_rows or 0, bool(hint))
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
    """NumPy writes a header as a comment, whose sign would count as a cell between blanks."""
    end = max(headers.remarks_end(rows), 1)
    if end > 1 and not any(map(is_value, rows[end].cells)):
        return
    for _, cells in rows[max(end - 2, 0) : end]:  # Units may follow it.
        if cells[: -len(rows[-1].cells)] == ["#"]:
            del cells[0]
            return


def _with_remarks_closed(head: str) -> str:
    """The text without the lone quotes of its opening remarks, which would swallow the table."""
    end = match.end() if (match := re.match(r"(?:(?:#[^,;|\t\n].*|#|//.*)?\n)+", head)) else 0
    lines = head[:end].split("\n")
    return "\n".join(x.replace('"', "") if x.count('"') % 2 else x for x in lines) + head[end:]


def _find_separator(text: str) -> str:
    """The separator that gives the most even rows and the most cells that are values."""
    trials = {s: _trial_rows(text, s) for s in SEPARATORS.values() if s[0] in text}
    scores = {separator: _score(rows, separator) for separator, rows in trials.items()}
    best = max(scores, key=scores.__getitem__, default=",")
    return _ONE_COLUMN if scores.get(best, 0) <= 0 or _is_one_column(trials[best], best) else best


def _trial_rows(text: str, separator: str) -> list[list[str]]:
    rows = (record.cells for record in whole_records(text, separator))
    return list(islice((row for row in rows if filled(row) and not is_remark(row)), _SCORED_ROWS))


def _score(rows: list[list[str]], separator: str) -> float:
    width = headers.commonest_length(rows[len(rows) // 2 :]) if rows else 0
    if width < 2:
        # Rows cut short, or an unclosed quote, should end in an error and not in one column.
        return _LAST_RESORT if (not rows or len(rows[0]) > 1) and not is_spaced(separator) else 0
    even = [row for row in rows if len(row) == width]
    cells = [cell for row in even for cell in row[:_SCORED_CELLS]]
    values = sum(shape(cell) != "word" for cell in cells) / len(cells)
    if not is_spaced(separator):
        return len(even) / len(rows) + values
    return len(even) / len(rows) + values - _BLANKS_HANDICAP if values or even == rows else 0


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
    """The offset at which the data end."""
    stop = text.source.size
    row_ends = []
    empty_line = re.compile(rb'(?:\s|""|%b)*+' % re.escape(separator.encode()))
    for line in _lines_backwards(text, start):
        if not empty_line.fullmatch(line):
            break
        if b'"' in line or (separator.encode() in line and not is_spaced(separator)):
            row_ends.append(stop)
        stop -= len(line)
    stop, notes = _find_footer(text, start, stop, separator, request.options)
    if notes or not request.keeps_empty_rows:
        return stop, notes
    is_data, notes = judge_last_empty_rows(len(row_ends))
    return (row_ends[0] if is_data else stop), notes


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
