"""What is raised for a table that cannot be read as it stands."""

from collections.abc import Iterator
from contextlib import contextmanager


class TableError(ValueError):
    """A fault in a user's table, told in one line: where it is, and the way out."""

    def __init__(self, problem: str, place: str = "", file: str = "") -> None:
        super().__init__(problem, place, file)
        self.problem, self.place, self.file = problem, place, file

    def __str__(self) -> str:
        where = ", ".join(filter(None, (self.file, self.place)))
        return f"{where}: {self.problem}" if where else self.problem


class CellError(ValueError):
    """A fault at a position in a column, raised by code that knows neither file nor row."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.index, self.problem = index, problem


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Add the file's name to the errors of a block, so that the code inside need not carry it."""
    try:
        yield
    except TableError as error:
        raise TableError(error.problem, error.place, error.file or file) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TableError(error.strerror or first_line(error), file=file) from error


def first_line(error: BaseException) -> str:
    """The gist of a library's message."""
    return str(error).strip().partition("\n")[0][:200]
