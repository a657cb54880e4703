"""Where a result goes: checked before the work, and replaced in one step after it.

`check_output` refuses a bad destination before any time is spent. `atomic_path` has the result
written beside its destination and then renamed, so that a failure leaves an older file as it was.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from uelm.messages import InputError, terminal_safe

Destination = str | os.PathLike[str] | None  # None and "-" are standard output


def is_stdout(output: Destination) -> bool:
    return output is None or os.fspath(output) == "-"


def check_output(output: Destination, *inputs: Destination) -> None:
    """Refuse a file that cannot be written, or that is one of the inputs."""
    if output is None or is_stdout(output):
        return
    path = Path(output)
    refusal = partial(InputError, file=terminal_safe(os.fspath(output)))
    if path.is_dir() or os.fspath(output).endswith(("/", os.sep)):
        raise refusal("is a folder", "name a file to write")
    if not path.parent.is_dir():
        raise refusal("cannot be written, as its folder does not exist")
    if not _is_writable(path):
        raise refusal("cannot be written", "check the permissions")
    for source in map(Path, filter(None, inputs)):
        if source.is_file() and path.exists() and source.samefile(path):
            raise refusal("is also an input", "choose another name for {output}")
        if path.suffix == ".parquet" and source.resolve() in path.resolve().parents:
            raise refusal("would become part of the input", "write it elsewhere")


def check_further_outputs(
    named: dict[str, str | None], output: str | None, *inputs: str | None
) -> None:
    """Refuse further outputs that cannot be written, or that share a file with another.

    ``named`` maps each option to the file that it names, or to None if it was not given.
    """
    taken = [] if is_stdout(output) else [Path(output or "").resolve()]
    for option, name in named.items():
        if name is None:
            continue
        if name in ("", "-") or Path(name).resolve() in taken:
            raise InputError("needs a file of its own", option=option)
        check_output(name, *inputs)
        taken.append(Path(name).resolve())


def _is_writable(path: Path) -> bool:
    if path.exists() and not os.access(path, os.W_OK):
        return False
    # A file is replaced by a new one beside it, whereas a device is written in place.
    is_device = path.exists() and not path.is_file()
    return is_device or os.access(path.resolve().parent, os.W_OK)


@contextmanager
def atomic_path(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `destination` when the block ends without an error.

    The temporary file lies beside the destination and has its suffix. A device or a pipe, such as
    ``/dev/null``, cannot be replaced and is yielded itself.
    """
    named = Path(destination)
    if named.is_dir():
        raise IsADirectoryError(f"{named} is a folder; name a file to write")
    if named.exists() and not named.is_file():
        with _naming_failure(named):
            yield named
        return
    final = named.resolve()  # A symbolic link stays a link.
    temporary = _create_beside(final, named)
    try:
        with _naming_failure(named):
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        if final.exists():
            shutil.copymode(final, temporary)
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _naming_failure(named: Path) -> Iterator[None]:
    """Add the destination's name to an OSError that lacks one, as from a full disk."""
    try:
        yield
    except OSError as error:
        if error.filename is not None or isinstance(error, ConnectionError):
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(named)) from None


def _create_beside(final: Path, named: Path) -> Path:
    """Create an empty, hidden file in the folder of ``final``. Errors show the path ``named``."""
    # The modes of `tempfile` ignore the umask, and would make the result private.
    temporary = final.with_name(f".{final.stem[:50]}.{secrets.token_hex(4)}.tmp{final.suffix}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(f"cannot write {named}: {error.strerror}") from None
    return temporary
