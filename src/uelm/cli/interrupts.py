"""Ending a run at once on Ctrl-C, with no temporary file left behind."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from uelm.cli import console

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GRACE = 0.5  # seconds that any one step of cleaning up may take


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """On a signal, unwind the block and then end the process.

    A thread inside a kernel cannot be stopped, and its pool would wait for it, as would Python on
    leaving. So the signal is repeated until the block has unwound, and the exit skips that wait.
    """
    # Importing polars sets a handler under which a waiting thread never wakes; ours must follow it.
    import polars  # noqa: F401

    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        sys.unraisablehook = lambda _: None  # The compiler's callbacks would print a traceback.
        threading.Timer(_GRACE, os.kill, (os.getpid(), number)).start()
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in _heeded()}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_IGN if received else handler)
        if received:
            console.note("interrupted")
            os._exit(128 + received[0])


def _heeded() -> list[int]:
    """Only the main thread has signals, and a background job is meant to ignore some."""
    if threading.current_thread() is not threading.main_thread():
        return []
    return [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
