"""Writing a table as CSV, Parquet or a workbook, a frame at a time."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl
import xlsxwriter

from uelm._output import Destination, atomic_path, check_output, is_stdout
from uelm.columns.labels import as_text, guard
from uelm.messages import InputError, naming, terminal_safe

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_CELL_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
_EXACT_DIGITS = 1e15  # below this, a float and a sheet hold every digit
_COLUMN_WIDTH = 18  # characters: a date with its time
_Frames = Iterator[pl.DataFrame]


def write_table(frames: pl.DataFrame | Iterable[pl.DataFrame], destination: Destination) -> None:
    """Write frames with one schema as one table, in the format that the extension names.

    `None` or ``"-"`` is CSV on standard output. A file appears only once it is complete.
    """
    check_destination(destination)
    stream = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
    if destination is None or is_stdout(destination):
        _print_csv(stream)
        return
    with atomic_path(destination) as path, naming(terminal_safe(os.fspath(destination))):
        _WRITERS[Path(destination).suffix.lower()](stream, path)


def check_destination(destination: Destination, *inputs: Destination) -> None:
    """Like `check_output`, and also refuse an extension that names no format."""
    check_output(destination, *inputs)
    if destination and Path(destination).suffix.lower() not in _WRITERS:
        remedy = "end the name in .csv, .parquet or .xlsx"
        raise InputError("cannot be written", remedy, file=terminal_safe(os.fspath(destination)))


def _csv_blocks(frames: _Frames) -> Iterator[bytes]:
    for index, frame in enumerate(frames):
        buffer = io.BytesIO()
        if not index:
            names = guard(pl.Series(frame.columns, dtype=pl.String))
            names.to_frame().transpose().write_csv(buffer, include_header=False)
        columns = [_for_csv(column.alias(str(p))) for p, column in enumerate(frame)]
        pl.DataFrame(columns).write_csv(
            buffer,
            include_header=False,
            datetime_format="%Y-%m-%d %H:%M:%S%.f",
            time_format="%H:%M:%S%.f",
        )
        yield buffer.getvalue()


def _for_csv(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        # Counts that were read as floats should not come back as 3.0.
        column = column.fill_nan(None)
        whole = ((column == column.floor()) & (column.abs() < _EXACT_DIGITS)).all()
        return column.cast(pl.Int64) if whole else column
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f%:z")
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, *_CELL_FORMATS):
        return column
    return guard(as_text(column))


def _print_csv(frames: _Frames) -> None:
    sys.stdout.flush()
    binary: BinaryIO | None = getattr(sys.stdout, "buffer", None)
    for block in _csv_blocks(frames):
        if sys.stdout.isatty():
            sys.stdout.write("\n".join(map(terminal_safe, block.decode().split("\n"))))
        elif binary is None:
            sys.stdout.write(block.decode())
        else:
            binary.write(block)
    sys.stdout.flush()


def _write_csv(frames: _Frames, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(_csv_blocks(frames))


def _write_parquet(frames: _Frames, path: Path) -> None:
    first, second = next(frames, pl.DataFrame()), next(frames, None)
    if second is None:
        first.write_parquet(path)
        return
    # polars cannot append to a Parquet file, but it can stream many files into one.
    with TemporaryDirectory(prefix=".uelm-", dir=path.parent) as folder:
        pieces = []
        for index, frame in enumerate(chain([first, second], frames)):
            pieces.append(Path(folder, f"{index}.parquet"))
            frame.write_parquet(pieces[-1], compression="lz4")
        pl.scan_parquet(pieces, glob=False, hive_partitioning=False).sink_parquet(path)


def _write_workbook(frames: _Frames, path: Path) -> None:
    frame = _one_sheet(frames)
    settings = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
    }
    with path.open("wb") as file, xlsxwriter.Workbook(file, settings) as book:
        sheet = book.add_worksheet()
        # Left to itself, XlsxWriter takes some strings for formulas or links.
        sheet.add_write_handler(str, type(sheet).write_string)
        styles = {dtype: book.add_format({"num_format": f}) for dtype, f in _CELL_FORMATS.items()}
        formats = [styles.get(dtype.base_type()) for dtype in frame.dtypes]
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        sheet.set_column(0, frame.width - 1, _COLUMN_WIDTH)
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(frame.iter_rows(), 1):
            for position, cell in enumerate(row):
                if cell is not None:
                    sheet.write(number, position, cell, formats[position])


def _one_sheet(frames: _Frames) -> pl.DataFrame:
    kept, rows = [], 1
    for frame in frames:
        rows += frame.height
        if rows > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
            raise InputError("the table is too large for a sheet", "write .csv or .parquet")
        kept.append(frame)
    whole = pl.concat(kept) if kept else pl.DataFrame()
    return pl.DataFrame([_for_sheet(column.alias("")).alias(column.name) for column in whole])


def _for_sheet(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None)
    # A sheet keeps 15 digits, and no day before 1900.
    too_long = column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= _EXACT_DIGITS).any()
    too_old = column.dtype in (pl.Date, pl.Datetime) and (column.dt.year() <= 1900).any()
    native = column.dtype.is_numeric() or column.dtype in (pl.Boolean, *_CELL_FORMATS)
    if native and not too_long and not too_old:
        return column
    text = as_text(column)
    if (text.str.len_chars() > _CELL_CHARACTERS).any():
        raise InputError("a text is too long for a sheet's cell", "write .csv or .parquet")
    return text


_WRITERS: dict[str, Callable[[_Frames, Path], None]] = {
    ".csv": _write_csv,
    ".txt": _write_csv,
    "": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}
