"""Reading a workbook's cell that is shown as 80% as 80, like the same cell in a text file."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from uelm.columns.names import match_names
from uelm.files.formats.headers import shape
from uelm.files.formats.raw import Request
from uelm.messages import InputWarning, Note, listed


class Percentages(NamedTuple):
    """How the columns with percentages are read. Each is known by its position."""

    columns: dict[int, Sequence[object]]  # the cells as they are shown
    fractions: list[int]  # these keep the numbers that the workbook stores
    notes: list[Note]
    warnings: list[InputWarning]


def read_percentages(
    request: Request,
    header: Sequence[str],
    columns: Sequence[Sequence[object]],
    percent_rows: Mapping[int, set[int]],
) -> Percentages:
    """``percent_rows`` holds, for each column that has any, the rows that show a percentage."""
    names = [name or f"column_{position + 1}" for position, name in enumerate(header)]
    trained = request.training.find(header) if request.training else {}
    dropped = match_names(request.dropped, names).values()
    categorical = match_names(request.options.categorical, names).values()
    shown: dict[int, Sequence[object]] = {}
    fractions, as_trained, mixed = [], [], []
    for position, rows in sorted(percent_rows.items()):
        name, cells, known = names[position], columns[position], trained.get(position)
        if name in dropped or (request.training and not known):
            fractions.append(position)
        elif known and known.holds_fractions:
            fractions.append(position)
            as_trained.append(name)
        else:
            are_labels = known.kind == "category" if known else name in categorical
            shown[position] = list(_as_shown(cells, rows, are_labels=are_labels))
            if any(_is_plain(cell) for row, cell in enumerate(cells) if row not in rows):
                mixed.append(name)
    notes, warnings = [], []
    if shown:
        which = listed([names[position] for position in shown], 3)
        notes.append(Note(f"read {which} as shown, so 5% is 5"))
    if as_trained:
        which = listed(as_trained, 3)
        notes.append(Note(f"read 5% as 0.05 in {which}, as training seems to have had fractions"))
    if mixed:
        problem = f"has plain numbers among the percentages of {listed(mixed, 3)}, read as shown"
        warnings.append(InputWarning(problem, "give a column's cells one format"))
    return Percentages(shown, fractions, notes, warnings)


def is_number(cell: object) -> bool:
    return type(cell) in (int, float)


def _is_plain(cell: object) -> bool:
    """Whether a cell, stored or typed as text, is a number other than 0 with no percent sign."""
    return bool(cell) and shape(str(cell)) == "number" and "%" not in str(cell)


def _as_shown(cells: Sequence[object], rows: set[int], *, are_labels: bool) -> Iterator[object]:
    """A column's cells: all numbers if it holds nothing else, and otherwise text such as 80%."""
    has_text = any(not is_number(cell) and shape(str(cell)) != "hole" for cell in cells)
    for row, cell in enumerate(cells):
        if row in rows and is_number(cell):
            percent = Decimal(repr(cell)).scaleb(2)  # in floats, 0.57 * 100 is not 57
            yield f"{percent.normalize():f}%" if are_labels or has_text else float(percent)
        else:
            yield cell if are_labels or has_text or is_number(cell) else ""
