"""Which of a file's columns make up the table, and what they are called."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from uelm.columns.labels import as_text, unguard
from uelm.columns.names import match_names, nearest
from uelm.columns.spellings import DATE
from uelm.messages import InputError, Note, counted, listed, quoted


@dataclass(frozen=True)
class Selection:
    """The position of each named column, and what was left out or not found."""

    positions: dict[str, int]
    empty: list[int]
    absent: list[str]
    notes: list[Note]


def select_columns(
    header: Sequence[str], sample: Sequence[pl.Series], expected: Collection[str]
) -> Selection:
    """Name the columns, with a model's spelling for those that it expects."""
    header = unguard(pl.Series(header, dtype=pl.String)).to_list()
    names = [name or f"column_{position + 1}" for position, name in enumerate(header)]
    spare = [p for p, name in enumerate(header) if not name and names[p] not in expected]
    empty = [position for position in spare if not sample[position].count()]
    if not any(header):
        # Names are positions here, so only the empty columns at the end can go.
        empty = [p for p in empty if all(later in empty for later in range(p, len(header)))]
    notes = [Note(f"skipped {counted(len(empty), 'empty column')} with no name")] if empty else []
    left_out = set(empty)
    if 0 in spare and 0 not in empty and any(header) and _are_row_names(sample[0]):
        left_out.add(0)
        notes.append(Note("skipped the row names in the first column"))
    kept = [position for position in range(len(names)) if position not in left_out]
    _check_distinct([names[position] for position in kept])

    found = match_names(expected, [names[position] for position in kept])
    spelling = {theirs: ours for ours, theirs in found.items()}
    positions = {spelling.get(names[position], names[position]): position for position in kept}
    return Selection(positions, empty, [name for name in expected if name not in found], notes)


def check_absent(selection: Selection, expected: Collection[str], *, allowed: bool) -> None:
    absent = selection.absent
    extra = [name for name in selection.positions if name not in expected]
    if absent and len(absent) == len(expected):
        raise InputError(
            f"has none of the model's columns ({listed(absent)}) but {listed(extra)}",
            "check the file, {header} and {separator}",
        )
    if absent and not allowed:
        close = nearest(absent[0], extra)
        meant = f" (rename {quoted(close)} if it is meant)" if close else ""
        raise InputError(
            f"lacks the column{'s' * (len(absent) > 1)} {listed(absent)}{meant}",
            "add what is missing, or pass {allow_absent} to predict without",
        )


def _are_row_names(column: pl.Series) -> bool:
    """R and pandas write an index with no name. Measurements and dates are worth keeping."""
    text = as_text(column)
    measured = text.str.contains(r"^-?[0-9]*[.,][0-9]+$") | text.str.contains(DATE)
    return not text.has_nulls() and text.is_unique().all() and not measured.any()


def _check_distinct(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{count} columns are named {quoted(name)}",
                "rename one, or check {skip_rows} and {header:False}",
                place="header",
            )
