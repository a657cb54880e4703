"""Sizes past which a file is refused, and the sizes in which a large one is read.

These are limits on resources. For cells such as ``<0.5``, see `uelm.cells`.
"""

from uelm.messages import InputError

MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 4 * 2**20
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_GRID_CELLS = 100_000_000

GLANCE_BYTES = 2**18  # of a file's start or end: enough to judge it by, and it stays in the cache
# A large file is read in parts of about this many bytes or cells, as suits its format.
PART_BYTES = 8 * 2**20
PART_CELLS = 2_000_000
# The kinds of its columns are settled from the start of this many parts, spread over the file.
# The sizes are those of the whole sample.
SAMPLED_PARTS = 16
SAMPLE_BYTES = 2**19
SAMPLE_CELLS = 200_000


def check_columns(count: int) -> None:
    """Refuse a table with too many columns."""
    if count > MAX_COLUMNS:
        raise InputError(
            f"has {count:,} columns, and the limit is {MAX_COLUMNS:,}",
            "check {separator}, and that each row is one observation",
        )


def check_grid(rows: int, columns: int) -> None:
    """Refuse a sparse source whose few cells span a huge rectangle."""
    if rows * columns > MAX_GRID_CELLS:
        raise InputError(
            f"spans {rows:,} rows and {columns:,} columns; the limit is {MAX_GRID_CELLS:,} cells",
            "delete stray cells, or save the table as CSV",
        )


def check_unpacked(size: int) -> None:
    """Refuse a source that would take too many bytes in memory."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"unpacks to more than the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB in memory",
            "save it as a plain UTF-8 CSV file, which may have any size",
        )


def line_too_long(line: int) -> InputError:
    return InputError(
        f"the row is longer than the limit of {MAX_LINE_BYTES / 2**20:g} MiB",
        "look for a quote that is never closed",
        place=f"line {line}",
    )


def check_line_lengths(data: bytes, first_line: int = 1) -> None:
    """Refuse an endless line, by looking for a line end in each stretch of the limit's length."""
    start = 0
    while len(data) - start > MAX_LINE_BYTES:
        stop = start + MAX_LINE_BYTES + 1
        end = max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop))
        if end < 0:
            raise line_too_long(first_line + data.count(b"\n", 0, start))
        start = end + 1
