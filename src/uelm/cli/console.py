"""What the user sees. Results go to standard output, and all else to standard error.

Text from a user's file passes through here, so nothing is ever read as markup or control codes.
"""

import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from rich.cells import cell_len

from uelm._output import atomic_path, is_stdout
from uelm.messages import Finding, Note, Terms, terminal_safe
from uelm.workflow.requests import Listener

if TYPE_CHECKING:
    import polars as pl

    from uelm.files.echo import Echo

_PATIENCE = 1.0  # seconds of work before a bar appears
_OTHER_FLAGS = {
    "categorical_features": "--categorical",
    "groups": "--group",
    "limits": "--limit",
    "MixtureImputer": "uelm impute",
    "outliers:'keep'": "--keep-outliers",
    "output": "-o",
    "periods": "--period",
    "time:...": "--time COLUMN --history",
    "UELMClassifier": "--task classification",
    "UELMRegressor": "--task regression",
}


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


def note_written(output: str | None) -> None:
    if not is_stdout(output):
        note(f"wrote {output}")


def write_page(page: str, output: str) -> None:
    if is_stdout(output):
        # Character references are right whatever the encoding of the pipe.
        sys.stdout.write(page.encode("ascii", "xmlcharrefreplace").decode())
        return
    with atomic_path(output) as path:
        path.write_text(page, encoding="utf-8")
    note_written(output)


class Flags(Terms):
    """The command's terms: flags, and rows of data counted from 1."""

    counting = ""

    def option(self, name: str, value: str = "") -> str:
        if whole := _OTHER_FLAGS.get(f"{name}:{value}"):
            return whole
        flag = _OTHER_FLAGS.get(name, f"--{name.replace('_', '-')}")
        if value in ("", "True", "False"):
            return flag.replace("--", "--no-") if value == "False" else flag
        return flag + ("=" if value.startswith("-") else " ") + value

    def row(self, row: int) -> str:
        return f"data row {row + 1}"


def spelt(message: object) -> str:
    return message.spell(Flags()) if isinstance(message, Finding) else str(message)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print Python's warnings as plain lines, each once."""
    say = cache(lambda text: note(f"warning: {text}"))
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: say(spelt(message))
        yield


class Terminal(Listener):
    """Notes, and a bar that appears on a terminal once the work has lasted."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        console = Console(stderr=True, soft_wrap=True)
        self._display = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self._task = self._display.add_task("", total=None)
        self._timer = threading.Timer(_PATIENCE, self._display.start)
        if sys.stderr.isatty():
            self._timer.start()

    def note(self, *notes: Note, file: str = "") -> None:
        note(f"{file}: " * bool(file) + "; ".join(map(spelt, notes)))

    def step(self, description: str, done: int = 0, total: int | None = None) -> None:
        [task] = self._display.tasks
        task.total, task.finished_time = None if total == 1 else total, None  # None makes it pulse
        self._display.update(self._task, description=terminal_safe(description), completed=done)

    def write(self, frames: Iterable["pl.DataFrame | Echo"], output: str | None) -> None:
        from uelm.files.writing import write_table

        def announced() -> Iterator["pl.DataFrame | Echo"]:
            for frame in frames:
                if is_stdout(output) and sys.stdout.isatty():
                    self.close()  # The rows themselves show the progress from here on.
                yield frame

        write_table(announced(), output)
        note_written(output)

    def close(self) -> None:
        """Remove the bar, and leave no trace of it."""
        self._timer.cancel()
        if self._timer.is_alive():
            self._timer.join()
        self._display.live.stop()


@contextmanager
def working(n_jobs: int = -1) -> Iterator[Terminal]:
    """For the length of a command's work. It says so, once, if numba finds no kernel on disk."""
    from numba.core import event

    from uelm.engine.threads import threads

    first = threading.Lock()

    class Compiling(event.Listener):
        def on_start(self, _: event.Event) -> None:
            if first.acquire(blocking=False):
                note("compiling numerical kernels, which later runs will reuse")

        def on_end(self, _: event.Event) -> None:
            pass

    compiling = event.install_listener("numba:compile", Compiling())
    with compiling, threads(n_jobs), closing(Terminal()) as terminal:
        yield terminal
