"""Cutting delimited text into stretches of whole records, in one quick pass over the bytes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uelm.files import limits
from uelm.files.formats.decoding import check_line_lengths
from uelm.files.formats.records import UnclosedQuoteError, is_spaced, records
from uelm.files.source import Source

_STEP = 2**17  # Small enough for the temporary arrays to stay in the cache.


@dataclass(frozen=True)
class Span:
    """A range of bytes that holds whole records."""

    start: int
    size: int
    first_line: int
    lines: int
    regular: bool
    """Every quote opens, closes or doubles, so any CSV parser reads the range alike."""


def cut(source: Source, separator: str, start: int, stop: int, line: int) -> Iterator[Span]:
    while start < stop:
        span = first_span(source, separator, start, stop, line, limits.PART_BYTES)
        yield span
        start, line = start + span.size, line + span.lines


def first_span(source: Source, separator: str, start: int, stop: int, line: int, size: int) -> Span:
    """The whole records in about `size` bytes from `start`, and at least one."""
    while True:
        block = source.read(start, min(size, stop - start))
        check_line_lengths(block, line)
        is_last = size >= stop - start
        end = len(block) if is_last else _last_line_end(block)
        regular = _is_regular(block, end, separator)
        if not regular and not is_last:
            end = _last_record_end(block[:end], separator)
        if end or is_last:
            return Span(start, end, line, _count_lines(block, end), regular)
        if size > limits.MAX_LINE_BYTES:
            raise limits.line_too_long(line)
        size *= 2


def count_byte(data: bytes, byte: str, end: int = -1) -> int:
    """Like `bytes.count`, but several times as fast."""
    codes = np.frombuffer(data, np.uint8, end)
    steps = range(0, len(codes), _STEP)
    return sum(int(np.count_nonzero(codes[step : step + _STEP] == ord(byte))) for step in steps)


def _count_lines(block: bytes, end: int) -> int:
    unfinished = not block.endswith((b"\n", b"\r"), 0, end)
    return count_byte(block, "\n" if b"\n" in block else "\r", end) + unfinished


def _last_line_end(block: bytes) -> int:
    # A return at the very end may be half of a Windows line end.
    return block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1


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
    lines = block.splitlines(keepends=True)
    text = b"\n".join(block.splitlines()).decode("latin-1") + "\n"
    try:
        for _ in records(text, separator):
            pass
    except UnclosedQuoteError as error:
        return sum(map(len, lines[: error.line - 1]))
    return len(block)
