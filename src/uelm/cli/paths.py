"""Checks on an output path, made before the work that would fill it."""

import os
from pathlib import Path

from uelm import files


def check_output(output: str | Path | None, *inputs: str | Path | None) -> None:
    """Refuse a file that cannot be written, or that is one of the command's inputs."""
    if output is None or str(output) == "-":
        return
    path = Path(output)
    if path.is_dir() or str(output).endswith(("/", os.sep)):
        raise ValueError(f"{output}: is a folder; name a file to write")
    if not path.parent.is_dir():
        raise ValueError(f"{output}: cannot be written, as its folder does not exist")
    if not _is_writable(path):
        raise ValueError(f"{output}: cannot be written; check the permissions")
    for source in map(Path, filter(None, inputs)):
        if source.is_file() and path.exists() and source.samefile(path):
            raise ValueError(f"{output}: is also an input; choose another name for -o")
        if source.is_dir() and path.suffix == ".parquet" and _lies_in(path, source):
            raise ValueError(f"{output}: would become part of the input; write it elsewhere")


def check_table_output(output: str | None, *inputs: str | None) -> None:
    """Also refuse an extension that names no format."""
    check_output(output, *inputs)
    files.check_destination(output)


def _is_writable(path: Path) -> bool:
    if path.exists() and not os.access(path, os.W_OK):
        return False
    # A file is replaced by a new one beside it, whereas a device is written in place.
    is_device = path.exists() and not path.is_file()
    return is_device or os.access(path.resolve().parent, os.W_OK)


def _lies_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())
