"""Writing a table as CSV, Parquet or a workbook, a frame at a time."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from uelm._output import Destination, atomic_path, check_output, is_stdout
from uelm.columns.labels import are_limits, as_text, guard
from uelm.files.echo import Echo
from uelm.files.sheets import write_workbook
from uelm.messages import InputError, first_line, naming, terminal_safe

_Frames = Iterator[Echo]


def write_table(
    frames: pl.DataFrame | Iterable[pl.DataFrame | Echo], destination: Destination
) -> None:
    """Write frames with one schema as one table, in the format that the extension names.

    `None` or ``"-"`` is CSV on standard output. A file appears only once it is complete.
    """
    check_destination(destination)
    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    stream = (own if isinstance(own, Echo) else Echo(own) for own in frames)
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
    for index, echo in enumerate(frames):
        frame, buffer = echo.values, io.BytesIO()
        if not index:
            names = guard(pl.Series(frame.columns, dtype=pl.String))
            names.to_frame().transpose().write_csv(buffer, include_header=False)
        columns = {str(p): _for_csv(echo, name) for p, name in enumerate(frame.columns)}
        pl.DataFrame(columns).write_csv(buffer, include_header=False)
        yield buffer.getvalue()


def _for_csv(echo: Echo, name: str) -> pl.Series:
    dtype = echo.values[name].dtype
    return echo.text(name) if dtype.is_numeric() or dtype.is_temporal() else guard(echo.text(name))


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


def _for_parquet(echo: Echo) -> pl.DataFrame:
    columns = map(echo.typed, echo.values.columns)
    return pl.DataFrame([as_text(c) if are_limits(c).any() else c for c in columns])


def _write_parquet(echoes: _Frames, path: Path) -> None:
    frames = map(_for_parquet, echoes)
    first, second = next(frames, pl.DataFrame()), next(frames, None)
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
            scans = (pl.scan_parquet(own, glob=False, hive_partitioning=False) for own in pieces)
            # A column is text in the pieces in which it has limits, and so becomes text in all.
            pl.concat(scans, how="vertical_relaxed").sink_parquet(path)


@contextmanager
def _disk_errors() -> Iterator[None]:
    """polars reports a full disk as an error of its own."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise OSError(first_line(error)) from None


_WRITERS: dict[str, Callable[[_Frames, Path], None]] = {
    ".csv": _write_csv,
    ".txt": _write_csv,
    "": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": write_workbook,
}
