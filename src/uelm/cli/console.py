"""What the user sees. Results go to standard output, and all else to standard error.

Text from a user's file passes through here, so nothing is ever read as markup or control codes.
"""

import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TypeVar

from rich.cells import cell_len

from uelm.files import terminal_safe

Item = TypeVar("Item")
_PATIENCE = 1.0  # seconds of work before a bar appears


def show(line: str = "") -> None:
    """Print one line of a result."""
    print(terminal_safe(line))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, n_left: int = 1) -> None:
    """Print aligned columns: the first `n_left` flush left, and the others flush right."""
    lines = [[terminal_safe(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [c + gaps[j] if j < n_left else gaps[j] + c for j, c in enumerate(line)]
        print("  ".join(cells).rstrip())


def note(line: str) -> None:
    print(terminal_safe(line), file=sys.stderr, flush=True)


def warn(line: str) -> None:
    note(f"warning: {line}")


def note_written(output: str | None) -> None:
    if output not in (None, "-"):
        note(f"wrote {output}")


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


@contextmanager
def plain_warnings(reword: Callable[[str], str] = str) -> Iterator[None]:
    """Print Python's warnings as plain lines, each once."""
    said: set[str] = set()

    def say(message: Warning | str, *_: object, **__: object) -> None:
        if (text := reword(str(message))) not in said:
            said.add(text)
            warn(text)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = say
        yield


class Bar:
    """A progress bar on standard error. It appears on a terminal, once the work has lasted."""

    def __init__(self, description: str, total: float | None) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        console = Console(stderr=True, soft_wrap=True)
        self._display = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self._task = self._display.add_task(terminal_safe(description), total=total)
        self._timer = threading.Timer(_PATIENCE, self._display.start)
        if sys.stderr.isatty():
            self._timer.start()

    def describe(self, description: str) -> None:
        self._display.update(self._task, description=terminal_safe(description))

    def advance(self, amount: float = 1) -> None:
        self._display.advance(self._task, amount)

    def update(self, done: float, total: float) -> None:
        self._display.update(self._task, completed=done, total=total)

    def track(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self.advance()
            yield item

    def close(self) -> None:
        """Remove the bar, and leave no trace of it."""
        self._timer.cancel()
        if self._timer.is_alive():
            self._timer.join()
        self._display.live.stop()


def progress(description: str, total: float | None = None) -> AbstractContextManager[Bar]:
    """A bar for the length of a block. Without a total, or with a single step, it pulses."""
    return closing(Bar(description, None if total == 1 else total))
