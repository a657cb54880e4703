"""Errors, warnings and notes, which carry their facts and are put into words only when shown.

Each is a `Finding`: a problem, its place and a remedy. The words depend on the reader's `Terms`.
Python callers read the names of arguments, and rows from 0. The command passes other terms, so its
users read flags, and rows from 1. The last functions format names and numbers for a message.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from string import Formatter
from typing import NamedTuple, Self

# Control characters, and the marks that reorder a line or break it.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_QUOTE = 60  # characters
_CELLS_NAMED = 5  # in one message; the rest are counted


class Terms:
    """How a message names options and rows. This class has Python's terms."""

    counting = " (rows count from 0)"  # follows a list of cells

    def option(self, name: str, value: str = "") -> str:
        return f"{name}={value}" if value else name

    def row(self, row: int) -> str:
        return f"row {row}"


class Cell(NamedTuple):
    """The place of one cell that a message lists."""

    row: int
    column: str = ""  # as it is shown


@dataclass(eq=False)
class Finding(Exception):
    """Something about a user's input: what, where, and the way out.

    ``remedy`` names options in braces, as in ``"pass {header:False} or check {skip_rows}"``. So it
    holds no text of the user's, which belongs in ``problem``.

    >>> print(InputError("'x' is no number", "list it in {na_values}", column="rain", row=3))
    Column 'rain', row 3: 'x' is no number; list it in na_values
    """

    problem: str
    remedy: str = ""
    _: KW_ONLY
    file: str = ""
    place: str = ""  # in the file, as an editor shows it, such as "line 4"
    column: str | None = None
    row: int | None = None  # among the rows of data, from 0
    option: str = ""  # the one at fault, which is the subject of the problem
    cells: Sequence[Cell] = ()  # listed after the problem

    def __post_init__(self) -> None:
        self.args = (self.problem,)  # with which pickle calls the class

    def __str__(self) -> str:
        return self.spell(Terms())

    def spell(self, terms: Terms) -> str:
        """Put the finding into words: its place, the problem, any cells, and the remedy."""
        parts = [
            self._spell_place(terms),
            terms.option(self.option) if self.option else "",
            self.problem,
            self._spell_cells(terms),
        ]
        return self._join(" ".join(filter(None, parts)), self._spell_remedy(terms))

    def within(self, file: str, locate: Callable[[int], int] = int) -> Self:
        """A copy that is placed in a file, unless it already names one.

        ``locate(i)`` is the file's row for what was row i to the code that made the finding.
        """
        row = None if self.row is None else locate(self.row)
        cells = [Cell(locate(cell.row), cell.column) for cell in self.cells]
        return replace(self, file=self.file or file, row=row, cells=cells)

    def _spell_place(self, terms: Terms) -> str:
        parts = [self.file, self.place]
        if self.column is not None:
            parts.append(f"column {quoted(self.column)}")
        if self.row is not None:
            parts.append(terms.row(self.row))
        place = ", ".join(filter(None, parts))
        if not place:
            return ""
        if not self.file:  # A file's name keeps its letter case.
            place = place[0].upper() + place[1:]
        return f"{place}:"

    def _spell_cells(self, terms: Terms) -> str:
        if not self.cells:
            return ""
        named = [
            f"{terms.row(row)} in {column}" if column else terms.row(row)
            for row, column in self.cells
        ]
        return _and_more(named, _CELLS_NAMED) + terms.counting

    def _spell_remedy(self, terms: Terms) -> str:
        """The remedy, with each ``{name}`` or ``{name:value}`` written as the reader's option."""
        remedy = ""
        for text, name, value, _ in Formatter().parse(self.remedy):
            remedy += text
            if name:
                remedy += terms.option(name, value or "")
        return remedy

    def _join(self, fact: str, remedy: str) -> str:
        return f"{fact}; {remedy}" if remedy else fact


class InputError(Finding, ValueError):
    """Input that cannot be used as it stands."""


class InputWarning(Finding, UserWarning):
    """Input that can be used, but may not mean what it seems."""

    def warn(self) -> None:
        warnings.warn(self, stacklevel=2)


class Note(Finding):
    """A remark on what was inferred. Its remedy is the option that overrides the inference."""

    def _join(self, fact: str, remedy: str) -> str:
        return f"{fact} ({remedy})" if remedy else fact


@contextmanager
def naming(file: str, locate: Callable[[int], int] = int) -> Iterator[None]:
    """Place the errors of a block in a file, so that the code inside need not know it."""
    try:
        yield
    except InputError as error:
        raise error.within(file, locate) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(error.strerror or first_line(error), file=file) from error


def warn_about(findings: Iterable[InputWarning], depth: int = 1) -> None:
    """Issue warnings that point at the user's line of code.

    ``depth`` is the number of the package's frames between that line and this function.
    """
    for finding in findings:
        warnings.warn(finding, stacklevel=depth + 2)


def first_line(error: BaseException) -> str:
    """The first line of a library's message, cut to a length that suits one of ours."""
    return str(error).strip().partition("\n")[0][:200]


def terminal_safe(text: str) -> str:
    r"""Text with its control characters spelt out, so that printing it cannot steer a terminal.

    >>> print(terminal_safe("\x1b[31mred"))
    \x1b[31mred
    """
    return _UNSAFE.sub(lambda match: repr(match[0])[1:-1], text)


def quoted(text: str) -> str:
    """A cell or a name for a message: quoted, safe and short."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def listed(names: Sequence[str], most: int = 5) -> str:
    """Quote the first ``most`` names for a message, and count the rest."""
    return _and_more(list(map(quoted, names)), most)


def _and_more(items: Sequence[str], most: int) -> str:
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,500 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """A share as a percentage. One that is small but not zero never reads as 0.0%."""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
