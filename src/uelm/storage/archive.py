"""The container of a model file: an npz of one JSON header and numbered arrays, with a checksum.

The zip comment, which ends the file, is the SHA-256 of every byte before it. `pack` makes such
a file, and `Archive` reads one. The reader trusts nothing: it tests every size and type before it
allocates, and never unpickles.
"""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

MOST_BYTES = 2**31 - 1  # of the file, and of its contents unpacked
MOST_HEADER_BYTES = 2**27
MOST_ARRAYS = 2**18

_HEADER = "uelm.json"
_NAME_START = 30  # where a zip file holds the name of its first entry
_DIGEST_BYTES = 64  # in hexadecimal
_ARRAY_KINDS = "biufUSMm"  # booleans, numbers, text, dates and durations, but no objects


class RefusedError(ValueError):
    """A file cannot be read or written. The message is a sentence that lacks the file's name."""


def damaged(reason: object) -> RefusedError:
    """Make the error for a file that starts like a model file, but is not a sound one."""
    return RefusedError(f"is damaged ({reason}). Copy it again, or fit the model again.")


def pack(header: dict[str, Any], arrays: Sequence[NDArray[Any]]) -> bytes:
    """Return the bytes of a model file with this header and these arrays."""
    entries = {_HEADER: json.dumps(header, allow_nan=False, separators=(",", ":")).encode()}
    entries |= {f"{number}.npy": _npy_bytes(array) for number, array in enumerate(arrays)}
    _check_sizes([len(content) for content in entries.values()])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():  # undated, so equal models give equal files
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
        archive.comment = bytes(_DIGEST_BYTES)  # room for the checksum
    body = buffer.getvalue()[:-_DIGEST_BYTES]
    return body + _digest(body)


def is_model_file(path: str | PathLike[str]) -> bool:
    """Whether the file starts like a model file, be it whole or not. A pipe is left unread."""
    with suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return _has_signature(file.read(_NAME_START + len(_HEADER)))
    return False


class Archive:
    """A model file, read into memory.

    The header can be read before the checksum is tested, to learn the file's version.
    """

    def __init__(self, path: Path) -> None:
        self._content = _read_bounded(path)
        with _as_damage():
            self._zip = zipfile.ZipFile(io.BytesIO(self._content))
        self._entries = self._zip.infolist()
        _check_sizes([entry.file_size for entry in self._entries] or [0])

    def header(self) -> Any:
        """Parse the header, which may be any JSON value. The checksum is not tested."""
        with _as_damage():
            return json.loads(self._unpack(self._entries[0]))

    def arrays(self) -> list[NDArray[Any]]:
        """Test the checksum of the whole file, and return its arrays."""
        if _digest(self._content[:-_DIGEST_BYTES]) != self._content[-_DIGEST_BYTES:]:
            raise damaged("it was changed after it was saved")
        with _as_damage():
            return [_npy_array(self._unpack(entry)) for entry in self._entries[1:]]

    def _unpack(self, entry: zipfile.ZipInfo) -> bytes:
        """Unpack no more than the entry's declared size, which `_check_sizes` has passed.

        zipfile stops there only for these compressions, and only if it is asked for that size.
        """
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("an unknown compression")
        with self._zip.open(entry) as file:
            return file.read(entry.file_size)


def _read_bounded(path: Path) -> bytes:
    """Read a whole file, unless its start shows it to be foreign, or it is too large."""
    with path.open("rb") as file:
        start = file.read(_NAME_START + len(_HEADER))
        if not _has_signature(start):
            raise RefusedError("is not a uelm model file. `uelm fit` and `model.save` write those.")
        if path.stat().st_size > MOST_BYTES:
            raise _too_large(f"{MOST_BYTES:,} bytes")
        return start + file.read()


def _has_signature(start: bytes) -> bool:
    """Whether these bytes start a zip file whose first entry is the header."""
    return start.startswith(b"PK\3\4") and start[_NAME_START:] == _HEADER.encode()


def _check_sizes(sizes: Sequence[int]) -> None:
    """Refuse too large a model, given the unpacked sizes of its header and then of each array."""
    header_size, *array_sizes = sizes
    if sum(sizes) > MOST_BYTES:
        raise _too_large(f"{MOST_BYTES:,} bytes unpacked")
    if header_size > MOST_HEADER_BYTES:
        raise _too_large(f"{MOST_HEADER_BYTES:,} bytes of names, labels and notes")
    if len(array_sizes) > MOST_ARRAYS:
        raise _too_large(f"{MOST_ARRAYS:,} arrays")


def _too_large(limit: str) -> RefusedError:
    return RefusedError(f"is too large: a model file holds at most {limit}.")


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


@contextmanager
def _as_damage() -> Iterator[None]:
    """Report whatever the readers of zip, JSON and npy raise as a damaged file."""
    try:
        yield
    except zipfile.BadZipFile:
        raise damaged("it was cut short or changed") from None
    except (ValueError, IndexError, EOFError, OverflowError, RuntimeError, zlib.error) as error:
        raise damaged(error) from None


def _npy_bytes(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    npy.write_array(buffer, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


@lru_cache(maxsize=256)
def _npy_header(content: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Parse the start of an npy entry. That is slow, and many of a model's arrays share a shape."""
    file = io.BytesIO(content)
    npy.read_magic(file)
    try:
        return npy.read_array_header_1_0(file)
    except Exception:  # NumPy lets through whatever Python's own parser raises
        raise ValueError("an array has no readable header") from None


def _npy_array(content: bytes) -> NDArray[Any]:
    """Read an npy entry. Unlike `numpy.load`, test the declared shape before allocating."""
    start = 10 + int.from_bytes(content[8:10], "little")  # after the magic, a length and the header
    shape, is_fortran, dtype = _npy_header(content[:start])
    if is_fortran or dtype.kind not in _ARRAY_KINDS or not dtype.itemsize:
        raise ValueError(f"an array has the type {dtype}, or is not in C order")
    if math.prod(shape) * dtype.itemsize != len(content) - start:
        raise ValueError(f"an array does not have its declared shape {shape}")
    stored = np.frombuffer(content, dtype, offset=start).reshape(shape)
    return stored.astype(dtype.newbyteorder("="))  # a writable copy, which is what kernels expect
