"""Making the commands that load, change and save one model file take turns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from uelm.messages import InputError

_PATIENCE = 600  # seconds


@contextmanager
def sole_writer(output: str, note: Callable[[str], None]) -> Iterator[None]:
    """Keep other updates from a file until the block ends, after waiting for any that has it.

    Saving replaces the file, so the lock is on a hidden one beside it, wherever a link leads. The
    system releases the lock of a process that is killed. ``note`` tells the user of a wait.
    """
    if Path(output).exists() and not Path(output).is_file():  # a device or a pipe
        yield
        return
    path = Path(output).resolve()
    lock = FileLock(path.with_name(f".{path.name[:50]}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        note(f"waiting for another update of {output}")
        try:
            lock.acquire(timeout=_PATIENCE)
        except Timeout:
            problem = f"is still held by another update after {_PATIENCE} seconds"
            raise InputError(problem, "try again when that has ended", file=output) from None
    try:
        yield
    finally:
        lock.release()
