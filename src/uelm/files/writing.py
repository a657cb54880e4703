"""Writing a table as CSV, Parquet or a workbook.

`write_table` takes the rows in pieces, and hands them to the writer that the destination's
extension names. CSV and Parquet are written a piece at a time, so they may have any size. CSV gets
each cell's text, and Parquet its value. A workbook is gathered in memory. Its cells have types but
few digits, so a column that they cannot hold is written as text.
"""

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from uelm._output import Destination, atomic_path, check_output, is_stdout
from uelm.cells import limit_text
from uelm.columns.kinds import LONG_DIGITS
from uelm.columns.labels import as_text, guard
from uelm.columns.limits import at_limits, exact_values, with_numbers
from uelm.files.echo import Echo, Form, limits_as_text
from uelm.messages import InputError, first_line, naming, terminal_safe

# The most that a workbook's sheet, and one of its cells, can hold.
_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767

_CELL_FORMATS: dict[object, str] = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}
_COLUMN_WIDTH = 18  # characters: a date with its time
# A whole number of 16 digits, or any number of more than the 17 that spell a float.
_TOO_MANY_DIGITS = r"^[-+]?(?:[0-9]{15,}[1-9]|[0.]*[1-9](?:\.?[0-9]){16,}\.?[1-9]0*)$"


def write_table(
    frames: pl.DataFrame | Iterable[pl.DataFrame | Echo], destination: Destination
) -> None:
    """Write frames with one schema as one table, in the format that the extension names.

    `None` or ``"-"`` is CSV on standard output. A file appears only once it is complete.
    """
    check_destination(destination)
    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    echoes = (piece if isinstance(piece, Echo) else Echo(piece) for piece in frames)
    if destination is None or is_stdout(destination):
        _print_csv(echoes)
        return
    write = _WRITERS[Path(destination).suffix.lower()]
    with atomic_path(destination) as path, naming(terminal_safe(os.fspath(destination))):
        write(echoes, path)


def check_destination(destination: Destination, *inputs: Destination) -> None:
    """Refuse a destination that `check_output` refuses, or whose extension names no format."""
    check_output(destination, *inputs)
    if destination and Path(destination).suffix.lower() not in _WRITERS:
        remedy = "end the name in .csv, .parquet or .xlsx"
        raise InputError("cannot be written", remedy, file=terminal_safe(os.fspath(destination)))


# CSV


def _csv_blocks(echoes: Iterator[Echo]) -> Iterator[bytes]:
    """Encode each piece as CSV. The first block starts with the header."""
    for index, echo in enumerate(echoes):
        names = echo.values.columns
        buffer = BytesIO()
        if index == 0:
            header = guard(pl.Series(names, dtype=pl.String))
            header.to_frame().transpose().write_csv(buffer, include_header=False)
        columns = {str(position): _for_csv(echo, name) for position, name in enumerate(names)}
        pl.DataFrame(columns).write_csv(buffer, include_header=False)
        yield buffer.getvalue()


def _for_csv(echo: Echo, name: str) -> pl.Series:
    """Return a column's text, with a guard on labels that a spreadsheet would take for formulas."""
    dtype = at_limits(echo.values[name]).dtype
    return echo.text(name) if dtype.is_numeric() or dtype.is_temporal() else guard(echo.text(name))


def _print_csv(echoes: Iterator[Echo]) -> None:
    """Write CSV to standard output. A terminal gets its control characters spelt out."""
    sys.stdout.flush()
    binary: BinaryIO | None = getattr(sys.stdout, "buffer", None)
    for block in _csv_blocks(echoes):
        if sys.stdout.isatty():
            sys.stdout.write("\n".join(map(terminal_safe, block.decode().split("\n"))))
        elif binary is None:
            sys.stdout.write(block.decode())
        else:
            binary.write(block)
    sys.stdout.flush()


def _write_csv(echoes: Iterator[Echo], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(_csv_blocks(echoes))


# Parquet


def _for_parquet(echo: Echo) -> pl.DataFrame:
    return pl.DataFrame([limits_as_text(echo.typed(name)) for name in echo.values.columns])


def _write_parquet(echoes: Iterator[Echo], path: Path) -> None:
    frames = map(_for_parquet, echoes)
    first = next(frames, pl.DataFrame())
    second = next(frames, None)
    if second is None:
        with _disk_errors():
            first.write_parquet(path)
        return
    # polars cannot append to a Parquet file, but it can stream many files into one.
    with TemporaryDirectory(prefix=".uelm-", dir=path.parent) as folder:
        pieces = []
        for index, frame in enumerate(chain([first, second], frames)):
            pieces.append(Path(folder, f"{index}.parquet"))
            with _disk_errors():
                frame.write_parquet(pieces[-1], compression="lz4")
        with _disk_errors():
            scans = (
                pl.scan_parquet(piece, glob=False, hive_partitioning=False) for piece in pieces
            )
            # A column is text in the pieces in which it has limits, and so becomes text in all.
            pl.concat(scans, how="vertical_relaxed").sink_parquet(path)


@contextmanager
def _disk_errors() -> Iterator[None]:
    """Raise polars' errors as `OSError`, since it reports a full disk as an error of its own."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise OSError(first_line(error)) from None


# Workbooks


class _EveryDigit(float):
    """A float that is formatted in full. XlsxWriter would write 16 digits, and some need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def _write_workbook(echoes: Iterator[Echo], path: Path) -> None:
    echo = _one_sheet(echoes)
    columns = [_for_sheet(echo, name).alias(name) for name in echo.values.columns]
    formats = [_number_format(column, echo.form(column.name)) for column in columns]
    packed = BytesIO()
    # XlsxWriter leaves its temporary files behind when a write fails.
    with TemporaryDirectory(prefix=".uelm-", dir=path.parent) as folder:
        settings = {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": folder}
        book = xlsxwriter.Workbook(packed, settings)
        _add_sheet(book, pl.DataFrame(columns), formats)
        try:
            book.close()
        except FileCreateError as error:
            cause: OSError = error.args[0]
            # Let go of the unfinished archive now, or it complains when the program ends.
            traceback.clear_frames(cause.__traceback__)
            raise cause from None
    path.write_bytes(packed.getbuffer())


def _add_sheet(book: xlsxwriter.Workbook, frame: pl.DataFrame, formats: list[str | None]) -> None:
    """Add a sheet with a bold, frozen header. ``formats`` has each column's number format."""
    sheet = book.add_worksheet()
    # Left to itself, XlsxWriter takes some strings for formulas or links.
    sheet.add_write_handler(str, type(sheet).write_string)
    styles = [book.add_format({"num_format": code}) if code else None for code in formats]
    sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
    sheet.set_column(0, frame.width - 1, _COLUMN_WIDTH)
    sheet.freeze_panes(1, 0)
    for number, row in enumerate(frame.iter_rows(), 1):
        for position, cell in enumerate(row):
            if isinstance(cell, dict) and cell["limit_sign"]:
                sheet.write(number, position, limit_text(cell["number"], cell["limit_sign"]))
            elif isinstance(cell, dict):
                sheet.write(number, position, _EveryDigit(cell["number"]), styles[position])
            elif cell is not None:
                exact = _EveryDigit(cell) if type(cell) is float else cell
                sheet.write(number, position, exact, styles[position])


def _one_sheet(echoes: Iterator[Echo]) -> Echo:
    """Join the pieces, or refuse them as soon as they outgrow a sheet."""
    kept = []
    n_rows = 1  # the header
    for echo in echoes:
        n_rows += echo.values.height
        if n_rows > _SHEET_ROWS or echo.values.width > _SHEET_COLUMNS:
            raise InputError("the table is too large for a sheet", "write .csv or .parquet")
        kept.append(echo)
    return Echo.joined(kept or [Echo(pl.DataFrame())])


def _number_format(column: pl.Series, form: Form) -> str | None:
    """Return the code by which a sheet shows a column, or `None` for the default."""
    column = exact_values(column)
    if column.dtype.is_numeric() and (form.is_percent or form.is_fraction):
        is_whole = ((column * 100).round(6).fill_nan(0) % 1 == 0).all()
        return "0%" if is_whole else "0.00%"
    return _CELL_FORMATS.get(column.dtype.base_type())


def _for_sheet(echo: Echo, name: str) -> pl.Series:
    """Return a column as typed values if a sheet holds them without loss, and else as text."""
    column = echo.typed(name).alias("")
    if column.dtype.is_float():
        column = column.fill_nan(None)
    values = at_limits(column)
    if _has_cell_type(values) and not _is_too_long(values, echo.texts.get(name)):
        return with_numbers(column, _as_fractions(values)) if echo.form(name).is_percent else column
    text = echo.text(name)
    if column.dtype in (pl.String, pl.Categorical):  # A sheet needs no guard against formulas.
        text = column.cast(pl.String).fill_null(text)
    if (text.str.len_chars() > _CELL_CHARACTERS).any():
        raise InputError("a text is too long for a sheet's cell", "write .csv or .parquet")
    return text


def _as_fractions(percentages: pl.Series) -> pl.Series:
    """Turn percentages into the fractions that a sheet stores, by moving the point in the text.

    Dividing by 100 could change the last digit.
    """
    values = percentages.cast(pl.Float64)
    fractions = (values.cast(pl.String) + "e-2").cast(pl.Float64, strict=False)
    return fractions.fill_null(values / 100)


def _has_cell_type(column: pl.Series) -> bool:
    """Whether a sheet has a type for a column.

    It knows no zone, no day before 1900 and no negative time.
    """
    if column.dtype in (pl.Date, pl.Datetime):
        if getattr(column.dtype, "time_zone", None):
            return False
        return not (column.dt.year() <= 1900).any()
    if column.dtype == pl.Duration:
        return not (column.to_physical() < 0).any()
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Time)


def _is_too_long(column: pl.Series, text: pl.Series | None) -> bool:
    """Whether some number of a column has more digits than a sheet keeps."""
    if column.dtype.is_integer():
        return (column.cast(pl.Float64).abs() >= LONG_DIGITS).any()
    if column.dtype.is_decimal():
        text = as_text(column).str.replace(r"\.0*$", "")
    return text is not None and text.str.contains(_TOO_MANY_DIGITS).any()


# By the destination's extension.
_WRITERS: dict[str, Callable[[Iterator[Echo], Path], None]] = {
    ".csv": _write_csv,
    ".txt": _write_csv,
    "": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}
