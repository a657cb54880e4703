"""Which of a file's columns make up the table, and what they are called.

A column with no name is called column_1, column_2 and so on by its position, unless it is empty or
holds row names, and is left out. For a saved model, the file's names are matched to the model's.
"""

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
    empty: list[int]  # the positions of the unnamed columns that are empty in the sample
    absent: list[str]  # the expected columns that the file lacks
    notes: list[Note]


def select_columns(
    header: Sequence[str], sample: Sequence[pl.Series], expected: Collection[str]
) -> Selection:
    """Choose and name the columns. Those that a model expects take the model's spelling."""
    header = unguard(pl.Series(header, dtype=pl.String)).to_list()
    names = [name or f"column_{position + 1}" for position, name in enumerate(header)]
    has_names = any(header)
    unnamed = [
        position
        for position, name in enumerate(names)
        if not header[position] and name not in expected
    ]
    empty = [position for position in unnamed if not sample[position].count()]
    if not has_names:
        # Names are positions here, so only the empty columns at the end can go.
        last_kept = max(set(range(len(names))) - set(empty), default=-1)
        empty = [position for position in empty if position > last_kept]

    notes = []
    left_out = set(empty)
    if empty:
        notes.append(Note(f"skipped {counted(len(empty), 'empty column')} with no name"))
    if has_names and 0 in unnamed and 0 not in empty and _are_row_names(sample[0]):
        left_out.add(0)
        notes.append(Note("skipped the row names in the first column"))
    kept = [position for position in range(len(names)) if position not in left_out]
    kept_names = [names[position] for position in kept]
    _check_distinct(kept_names)

    matches = match_names(expected, kept_names)
    model_names = {file_name: model_name for model_name, file_name in matches.items()}
    positions = {model_names.get(names[position], names[position]): position for position in kept}
    absent = [name for name in expected if name not in matches]
    return Selection(positions, empty, absent, notes)


def check_absent(selection: Selection, expected: Collection[str], *, allowed: bool) -> None:
    """Refuse a file that lacks all expected columns or, unless that is ``allowed``, any of them."""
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
        noun = "columns" if len(absent) > 1 else "column"
        raise InputError(
            f"lacks the {noun} {listed(absent)}{meant}",
            "add what is missing, or pass {allow_absent} to predict without",
        )


def _are_row_names(column: pl.Series) -> bool:
    """Whether a column looks like the index that R and pandas write with no name.

    Measurements and dates are worth keeping, so they do not count as one.
    """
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
