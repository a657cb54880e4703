"""CSV, its relatives and aligned text."""

import re
from dataclasses import replace
from itertools import islice

from uelm.files import limits
from uelm.files.formats.cutting import cut, first_span
from uelm.files.formats.decoding import Text, check_line_lengths, open_text
from uelm.files.formats.layout import HEAD_ROWS, Layout, count_footer, find_layout
from uelm.files.formats.raw import RawTable, Request, spread
from uelm.files.formats.records import Record, is_spaced, records, whole_records
from uelm.files.formats.separators import describe, find_separator
from uelm.files.formats.shapes import filled
from uelm.files.formats.text_chunk import TextChunk
from uelm.files.options import ReadOptions

_GLANCE_BYTES = 2**18


def open_delimited(request: Request) -> RawTable:
    options = request.options
    text = open_text(request.source, options.encoding)
    lines = _head_lines(text, options.skip_rows or 0)
    separator, head = _split_head(text, lines, options)
    layout = find_layout(head, options, request.expected)
    names = _aligned_names(layout, head, lines)
    start = sum(map(len, lines[: layout.first_line - 1]))
    stop, footer_notes = _find_end(text, start, separator, options)

    required = max((p + 1 for p, name in enumerate(names) if name), default=len(names))
    chunks = [
        TextChunk(text, span, separator, len(names), required, text.source.size)
        for span in cut(text.source, separator, start, stop, layout.first_line)
    ]
    sampled = spread(chunks) if len(chunks) > 1 else []
    samples = [_start_of(chunk, limits.SAMPLE_BYTES // len(sampled)) for chunk in sampled]
    notes = [describe(separator), *text.notes, *layout.notes, *footer_notes]
    return RawTable(names, chunks, samples, notes, separator, text.source.on_disk)


def _head_lines(text: Text, skipped: int) -> list[bytes]:
    """Whole lines from the start of the file: enough to judge by, even if they are long."""
    size = _GLANCE_BYTES
    while True:
        data = text.source.read(0, size)
        check_line_lengths(data, 1)
        lines = data.splitlines(keepends=True)
        if len(data) < size:
            return lines
        if len(lines) > skipped + (20 if size < limits.MAX_LINE_BYTES else 3):
            return lines[:-1]
        size *= 4


def _split_head(text: Text, lines: list[bytes], options: ReadOptions) -> tuple[str, list[Record]]:
    hint = re.fullmatch(r'(?i)"?sep=([ -~\t])"?[\s;,]*', text.decode(b"".join(lines[:1])))
    skipped = max(options.skip_rows or 0, bool(hint))
    head = text.decode(b"".join(lines[skipped:]), skipped + 1)
    separator = options.separator_text or (hint[1] if hint else find_separator(head))
    found = whole_records(head, separator, skipped + 1)
    rows = list(islice((record for record in found if filled(record.cells)), HEAD_ROWS))
    if not rows:
        rows = list(records(head, separator, skipped + 1))  # Raises for an unclosed quote.
    elif is_spaced(separator) and rows[0].cells[0] == "#":
        rows[0] = _without_hash(rows[0], rows[-1])
    # The layout counts the rows above the table from the first record.
    return separator, [Record(skipped + 1, [""]), *rows]


def _without_hash(first: Record, other: Record) -> Record:
    """NumPy writes a header as a comment."""
    return (
        Record(first.line, first.cells[1:]) if len(first.cells) == len(other.cells) + 1 else first
    )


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


def _find_end(
    text: Text, start: int, separator: str, options: ReadOptions
) -> tuple[int, list[str]]:
    """The offset at which the data end."""
    size = text.source.size
    offset = max(start, size - (limits.MAX_LINE_BYTES if options.skip_footer else _GLANCE_BYTES))
    lines = text.source.read(offset).splitlines(keepends=True)[offset > start :]
    lines = lines[-HEAD_ROWS - 2 * (options.skip_footer or 0) :]
    lenient = replace(text, errors="replace")
    tail = [_cells_of(lenient.decode(line), separator) for line in lines]
    count, notes = count_footer(tail, options)
    return size - sum(map(len, lines[len(lines) - count :])), notes


def _cells_of(line: str, separator: str) -> list[str]:
    # The last line of a quoted cell is no record by itself, but it is not blank either.
    return next(whole_records(line, separator), Record(0, [line])).cells


def _start_of(chunk: TextChunk, size: int) -> TextChunk:
    start, line = chunk.span.start, chunk.span.first_line
    stop = start + chunk.span.size
    span = first_span(chunk.text.source, chunk.separator, start, stop, line, size)
    return replace(chunk, span=span)
