"""What the user sees. Results go to standard output, and all else to standard error.

Text from a user's file passes through here, so nothing is ever read as markup or control codes.
"""

import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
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
# The flags that are not simply an argument's name with hyphens. A key of the form "name:value"
# stands for the argument with that value.
_OTHER_FLAGS = {
    "categorical_features": "--categorical",
    "groups": "--group",
    "limits": "--limit",
    "monotonic_cst": "--increasing or --decreasing",
    "outliers:'keep'": "--keep-outliers",
    "output": "-o",
    "periods": "--period",
    "predict": "uelm predict",
    "sample_weight": "--weight",
    "task:'survival'": "--event COLUMN",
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
        cells = []
        for j, cell in enumerate(line):
            padding = " " * (widths[j] - cell_len(cell))
            cells.append(cell + padding if j < n_left else padding + cell)
        print("  ".join(cells).rstrip())


def note(line: str) -> None:
    """Print one line to standard error."""
    print(terminal_safe(line), file=sys.stderr, flush=True)


def note_written(output: str | None) -> None:
    """Say which file was written, unless the result went to standard output."""
    if not is_stdout(output):
        note(f"wrote {output}")


def write_page(page: str, output: str) -> None:
    """Write an HTML page to a file or to standard output."""
    if is_stdout(output):
        # Character references are right whatever the encoding of the pipe.
        sys.stdout.write(page.encode("ascii", "xmlcharrefreplace").decode())
        return
    with atomic_path(output) as path:
        path.write_text(page, encoding="utf-8")
    note_written(output)


class Flags(Terms):
    """The command's terms: flags, and rows of data counted from 1.

    Several commands can give one message. ``command_for(flags)`` names another command, such as
    "uelm fit", for flags that the running one lacks, and is empty for the rest.
    """

    counting = ""

    def __init__(self, command_for: Callable[[set[str]], str] = lambda flags: "") -> None:
        self._command_for = command_for

    def option(self, name: str, value: str = "") -> str:
        text = self._as_flag(name, value)
        command = self._command_for(set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", text)))
        return f"{command} {text}" if command else text

    def _as_flag(self, name: str, value: str) -> str:
        flag_with_value = _OTHER_FLAGS.get(f"{name}:{value}")
        if flag_with_value:
            return flag_with_value
        flag = _OTHER_FLAGS.get(name, f"--{name.replace('_', '-')}")
        if value in ("", "True"):
            return flag
        if value == "False":
            return flag.replace("--", "--no-")
        if value.strip("'").isidentifier():  # Python needs the quotes, and a shell does not.
            value = value.strip("'")
        # After a space, a value such as -200 would look like a flag.
        return f"{flag}={value}" if value.startswith("-") else f"{flag} {value}"

    def row(self, row: int) -> str:
        return f"data row {row + 1}"


_terms = Flags()  # those of the running command


def use_terms(terms: Flags) -> None:
    """Put all further messages into these terms."""
    global _terms
    _terms = terms


def message_text(message: object) -> str:
    """The text of an error, a warning or a note, in the command's terms if it is a `Finding`."""
    return message.spell(_terms) if isinstance(message, Finding) else str(message)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print Python's warnings as plain lines, each once."""
    print_once = cache(lambda text: note(f"warning: {text}"))
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: print_once(message_text(message))
        yield


class Terminal(Listener):
    """The command's listener. It prints notes and, on a terminal, a bar once work has lasted."""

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
        text = "; ".join(map(message_text, notes))
        note(f"{file}: {text}" if file else text)

    def step(self, description: str, done: int = 0, total: int | None = None) -> None:
        [task] = self._display.tasks
        task.total = None if total == 1 else total  # None makes the bar pulse
        task.finished_time = None
        self._display.update(self._task, description=terminal_safe(description), completed=done)

    def write(self, frames: Iterable["pl.DataFrame | Echo"], output: str | None) -> None:
        """Write the parts of a table as they come, to a file or to standard output."""
        from uelm.files.writing import write_table

        def frames_without_bar() -> Iterator["pl.DataFrame | Echo"]:
            for frame in frames:
                if is_stdout(output) and sys.stdout.isatty():
                    self.close()  # The rows themselves show the progress from here on.
                yield frame

        write_table(frames_without_bar(), output)
        note_written(output)

    def close(self) -> None:
        """Remove the bar, and leave no trace of it."""
        self._timer.cancel()
        if self._timer.is_alive():
            self._timer.join()
        self._display.live.stop()


@contextmanager
def working(n_jobs: int = -1) -> Iterator[Terminal]:
    """Set the number of threads for a command's work, and yield the `Terminal` that reports it.

    If numba finds no compiled kernel on disk, a note says so, once.
    """
    from numba.core import event

    from uelm.engine.threads import threads

    announced = threading.Lock()  # taken by the first thread that compiles, and never released

    class Compiling(event.Listener):
        def on_start(self, _: event.Event) -> None:
            if announced.acquire(blocking=False):
                note("compiling the numerical code, which later runs will reuse")

        def on_end(self, _: event.Event) -> None:
            pass

    compiling = event.install_listener("numba:compile", Compiling())
    with compiling, threads(n_jobs), closing(Terminal()) as terminal:
        yield terminal
