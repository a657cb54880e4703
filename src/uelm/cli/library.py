"""The library as the command's users should hear it: in flags, and in the rows of their file."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

from uelm.cli import console
from uelm.files import TableError

_PHRASES = {
    " (rows count from 0)": "",
    "declare it categorical": "name it in --categorical",
    "make it a hole (NaN)": "make it a hole",
    "categorical_features": "--categorical",
    "use UELMClassifier": "pass --task classification",
    "Use UELMRegressor": "Pass --task regression",
    "sample weight": "weight",
    " sample(s)": "",
}
# Quoted names and cells are matched too, so that they are passed over.
_TERMS = re.compile(rf"'[^']*'|\brow (\d+)|{'|'.join(map(re.escape, _PHRASES))}")


@contextmanager
def library_messages(file: str, locate: Callable[[int], int] = int) -> Iterator[None]:
    """Reword the library's errors and warnings, and say when it stops to compile.

    `locate` maps a row of those that the library was given to its position in the table.
    """

    def replace(term: re.Match[str]) -> str:
        return f"data row {locate(int(term[1])) + 1}" if term[1] else _PHRASES.get(term[0], term[0])

    def reword(message: str) -> str:
        return f"{file}: {_TERMS.sub(replace, message)}"

    with console.plain_warnings(reword), compiling_noted():
        try:
            yield
        except TableError:
            raise
        except ValueError as error:
            raise TableError(reword(str(error))) from error


class _FirstCompilation(event.Listener):
    def __init__(self) -> None:
        self._first = threading.Lock()

    def on_start(self, _: event.Event) -> None:
        if self._first.acquire(blocking=False):
            console.note("compiling numerical kernels, which later runs will reuse")

    def on_end(self, _: event.Event) -> None:
        pass


_FIRST_COMPILATION = _FirstCompilation()


@contextmanager
def compiling_noted() -> Iterator[None]:
    """Say so, once, if numba finds no compiled kernel on disk."""
    with event.install_listener("numba:compile", _FIRST_COMPILATION):
        yield
