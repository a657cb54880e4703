"""Where the bytes come from: a file, standard input or an open stream, packed or not.

`open_source` turns any of these into a `Source`. A plain file stays on disk, so it may have any
size. A stream or a packed file is read into memory, up to a limit.
"""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO

from uelm.files import limits
from uelm.messages import InputError, first_line, terminal_safe

Readable = str | os.PathLike[str] | IO[bytes]

_Unpacker = Callable[[BinaryIO], io.BufferedIOBase]

# The pattern of each kind of archive's first bytes, and what opens it.
_PACKINGS: dict[bytes, _Unpacker] = {
    rb"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    rb"BZh\d1AY&SY": bz2.BZ2File,
    rb"\xfd7zXZ\x00": lzma.LZMAFile,
}


@dataclass(frozen=True)
class Source:
    """Bytes that can be read at any offset: those of a file, or some in memory.

    The path may also be that of a folder, whose files a format opens itself.
    """

    name: str
    content: Path | bytes

    @property
    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    @property
    def on_disk(self) -> bool:
        return isinstance(self.content, Path)

    @property
    def is_folder(self) -> bool:
        return isinstance(self.content, Path) and self.content.is_dir()

    def open(self) -> BinaryIO:
        if isinstance(self.content, Path):
            return self.content.open("rb")
        return io.BytesIO(self.content)

    def read(self, start: int = 0, count: int = -1) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(count)

    def read_all(self) -> bytes:
        """Read every byte, unless they are too many to hold in memory."""
        limits.check_unpacked(self.size)
        return self.read()


def name_of(readable: Readable) -> str:
    """Return the name by which messages call a source."""
    if isinstance(readable, str | os.PathLike):
        name = os.fspath(readable)
        return "standard input" if name == "-" else terminal_safe(name)
    return terminal_safe(str(getattr(readable, "name", "the stream")))


def open_source(readable: Readable) -> Source:
    """Open a path, ``"-"`` or a stream. An archive is known by its first bytes, and unpacked."""
    source = Source(name_of(readable), _content(readable))
    if source.is_folder:
        return source
    magic = source.read(0, 16)  # longer than any signature
    for pattern, unpacker in _PACKINGS.items():
        if re.match(pattern, magic):
            return Source(source.name, _unpack(source, unpacker))
    return source


def _content(readable: Readable) -> Path | bytes:
    """Return the path of a file or a folder, or else all bytes of a stream or a pipe."""
    if not isinstance(readable, str | os.PathLike):
        return _drain(readable)
    if os.fspath(readable) == "-":
        return _drain(sys.stdin.buffer)
    path = Path(readable).expanduser()
    if path.is_file() or path.is_dir():
        return path.resolve()  # A worker may have another working folder.
    with path.open("rb") as pipe:
        return _drain(pipe)


def _drain(stream: IO[bytes]) -> bytes:
    """Read a binary stream to its end, or refuse it once it passes the limit on memory."""
    if isinstance(stream, io.TextIOBase) or not hasattr(stream, "read"):
        raise TypeError("a table is read from a path, '-' or a file opened in binary mode")
    buffer = io.BytesIO()
    while block := stream.read(limits.PART_BYTES):
        limits.check_unpacked(buffer.tell() + len(block))
        buffer.write(block)
    return buffer.getvalue()


def _unpack(source: Source, unpacker: _Unpacker) -> bytes:
    try:
        with source.open() as file, unpacker(file) as unpacked:
            # Measure first, holding nothing: a small archive can unpack to any size.
            size = 0
            while block := unpacked.read(limits.GLANCE_BYTES):
                size += len(block)
                limits.check_unpacked(size)
            unpacked.seek(0)
            return unpacked.read(size)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"is a damaged archive ({first_line(error)})", "fetch it again") from None
