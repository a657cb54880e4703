"""Replace a file in one step, so that a failed or killed run never leaves half of one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
        yield named
        return
    final = named.resolve()  # A symbolic link stays a link.
    temporary = _create_beside(final, named)
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if final.exists():
            shutil.copymode(final, temporary)
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def _create_beside(final: Path, named: Path) -> Path:
    # The modes of `tempfile` ignore the umask, and would make the result private.
    temporary = final.with_name(f".{final.stem[:50]}.{secrets.token_hex(4)}.tmp{final.suffix}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(f"cannot write {named}: {error.strerror}") from None
    return temporary
